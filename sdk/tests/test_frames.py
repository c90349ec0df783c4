import os
from datetime import datetime, timezone

import duckdb
import numpy
import pandas
import polars
import pyarrow
import pytest
import saltline

TIMES = pandas.date_range("2025-03-14", periods=4, freq="1001ns", tz="Europe/Berlin")
FRAME = pandas.DataFrame(
    {
        "time": TIMES,
        "device": pandas.Categorical(["a", "b", "a", "a"]),
        "temp": numpy.float32([21.3, 1, numpy.nan, 22]),
        "total": pandas.array([2**53 + 1, 1, None, 3], "Int64"),
        "on": [True, True, False, True],
        "mode": ["eco", "", None, "0042"],
    }
)


def write(gateway, frame, *arguments, **options):
    with saltline.Client(gateway.mqtt, "spool") as client:
        client.write_dataframe(frame, *arguments, **options)
        client.flush(120)


@pytest.mark.parametrize(
    "convert",
    [
        lambda it: it,
        lambda it: it.set_index("time"),
        lambda it: it.set_index("device"),
        polars.from_pandas,
        pyarrow.table,
    ],
)
def test_a_frame_comes_back_as_it_was(gateway, convert):
    write(gateway, convert(FRAME))
    points = saltline.Reader(gateway.http).range("a")
    expected = {
        "time": list(TIMES[[0, 2, 3]]),
        "mode": ["eco", None, "0042"],
        "on": [True, False, True],
        "temp": [21.3, None, 22.0],
        "total": [2**53 + 1, None, 3],
    }
    tables = [points.to_arrow(), points.to_polars().to_arrow(), pyarrow.Table.from_pandas(points.to_pandas())]
    assert all(table.to_pydict() == expected for table in tables)
    assert duckdb.sql("select max(total) from points").fetchall() == [(2**53 + 1,)]
    assert [point.nanos for point in points] == [time.value for time in TIMES[[3, 2, 0]]]
    frame = points.to_pandas()
    frame.loc[0, "temp"] = 0
    assert gateway.values("b", "mode") == [""] and points.to_pandas()["temp"][0] == 21.3


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (FRAME.assign(time=TIMES.tz_localize(None)), "no zone"),
        (FRAME.assign(time=range(4)), "not times"),
        (FRAME.assign(time=[*TIMES[:3], pandas.NaT]), "row 3 has no time"),
        (FRAME.assign(device=["a", None, "a", "a"]), "row 1 has no device"),
        (FRAME.assign(other=TIMES), '"other" holds'),
        (FRAME.assign(other=[1, "a", 2, 3]), "column other"),
        (FRAME.drop(columns="device"), "device_id"),
        (FRAME.rename(columns={"time": "ts"}), "time_column"),
        (FRAME.rename(columns={"on": "_saltline.on"}), "row 0.*reserved"),
    ],
)
def test_a_bad_frame_says_why_and_writes_nothing(gateway, frame, words):
    with saltline.Client(gateway.mqtt, "spool") as client:
        with pytest.raises(saltline.InvalidPointError, match=words):
            client.write_dataframe(frame)
        assert client.stats().queued == 0


def test_a_frame_waits_in_the_spool(gateway):
    gateway.stop()
    with saltline.Client(gateway.mqtt, "spool") as client:
        client.write_dataframe(FRAME.drop(columns="device"), "c")
    gateway.start()
    with saltline.Client(gateway.mqtt, "spool") as client:
        client.flush()
    assert gateway.values("c", "on") == list(FRAME["on"])


def test_a_metric_of_several_types_gets_a_column_for_each(gateway):
    values = [1.5, 2, 2**60 + 1, 2**64 - 1, -(2**60), "error", True]
    with saltline.Client(gateway.mqtt, "spool") as client:
        for second, value in enumerate(values):
            metrics = {"v": value, "v:text": 1, "time": 2, "count": [0, 2**64 - 1][second % 2]}
            client.write_point("a", datetime(2025, 1, 1, 0, 0, second, tzinfo=timezone.utc), metrics)
        client.flush()
    table = saltline.Reader(gateway.http).range("a").to_arrow()
    columns = {name: table[name].drop_null().to_pylist() for name in table.column_names[1:]}
    assert columns == {
        "count": [0, 2**64 - 1] * 3 + [0],
        "'time": [2] * 7,
        "v": [2**60 + 1, -(2**60)],
        "v:double": [1.5, 2.0],
        "v:uint64": [2**64 - 1],
        "v:bool": [True],
        "'v:text": ["error"],
        "v:text": [1] * 7,
    }
    assert saltline.Reader(gateway.http).range("a", metrics=["count"]).to_arrow().column_names == ["time", "count"]


def test_a_year_of_real_weather_goes_through_a_spool_far_smaller_than_it(gateway):
    frame = pandas.read_csv(os.environ["SALTLINE_TEST_DATA"] + "/nyc-airport-weather/weather.csv")
    frame["time"] = pandas.to_datetime(frame.pop("time_hour"), utc=True).dt.as_unit("ns")
    with saltline.Client(gateway.mqtt, "spool", spool_bytes_max=64 << 10, wait_when_full=60) as client:
        client.write_dataframe(frame, device_column="origin")
        client.flush(120)
    for origin, rows in frame.groupby("origin"):
        read = saltline.Reader(gateway.http).range(origin).to_pandas()
        rows = rows.drop(columns="origin").reset_index(drop=True)
        pandas.testing.assert_frame_equal(read[rows.columns].astype(rows.dtypes), rows, check_exact=True)
