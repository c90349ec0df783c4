"""Reads an export's CSV, JSON Lines and Parquet files, and compares them with the points that were stored."""

import json
import sys
from pathlib import Path

import duckdb
import pyarrow.parquet

csv_file, lines_file, parquet_file, stored = sys.argv[1:]
stored = json.loads(stored)
TWINS = {"Temp:1": "Temp", "temp:2": "temp"}
db = duckdb.connect(config={"autoinstall_known_extensions": False})


def rows(query, file):
    cursor = db.execute(query, [file])
    names = [column[0] for column in cursor.description]
    return [{name: value for name, value in zip(names, row) if value is not None} for row in cursor.fetchall()]


def unmarked(text):
    return text.removeprefix("'")


def csv_value(text):
    try:
        return json.loads(text)
    except ValueError:
        return unmarked(text)


def check(points):
    # Python takes True for 1, so booleans are told apart.
    def typed(points):
        return [{**p, "metrics": {k: (v, isinstance(v, bool)) for k, v in p["metrics"].items()}} for p in points]

    assert typed(points) == typed(stored), points


check([
    {"device": unmarked(row.pop("device")), "ts": row.pop("ts"),
     "metrics": {unmarked(TWINS.get(name, name)): csv_value(text) for name, text in row.items()}}
    for row in rows("from read_csv(?, all_varchar = true)", csv_file)
])
check([json.loads(row["json"]) for row in rows("from read_ndjson_objects(?)", lines_file)])

table = pyarrow.parquet.read_table(parquet_file)
metrics = json.loads(table.schema.metadata[b"saltline.metrics"])
assert str(table["ts"].type) == "timestamp[us, tz=UTC]"
assert table["ts"].cast("int64").to_pylist() == [nanos // 1000 for nanos in table["ts_ns"].to_pylist()]
check([
    {"device": row.pop("device"), "ts": f"2025-03-14T09:00:{nanos % 10**10 / 1e9:012.9f}".rstrip("0").rstrip(".") + "Z",
     "metrics": {metrics[name]: value for name, value in row.items()}}
    for row, nanos in zip(
        rows("select * exclude (ts, ts_ns) from read_parquet(?)", parquet_file), table["ts_ns"].to_pylist()
    )
])

# With no options, as a user would begin. DuckDB refuses JSON that has `Temp` beside `temp`.
lines = Path(lines_file)
lines.write_text(lines.read_text().replace('"Temp":', '"Other":'))
for reader, file in [("read_csv", csv_file), ("read_json", lines_file), ("read_parquet", parquet_file)]:
    assert rows(f"select count(ts) as n from {reader}(?)", file) == [{"n": len(stored)}]

# DuckDB ignores letter case, so it must find neither `Temp` nor `temp`.
for reader, file in [("read_csv", csv_file), ("read_parquet", parquet_file)]:
    try:
        sys.exit(f"{reader} answers {rows(f'select temp from {reader}(?)', file)}")
    except duckdb.BinderException:
        pass
