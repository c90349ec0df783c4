"""The Python SDK beside the packages questdb and influxdb-client, which both write to a QuestDB server.

usage: python bench/python.py [--saltline PROGRAM] [--peers FOLDER] [--points COUNT] [--runs COUNT]

A write is timed until its server has acknowledged all of it. Only Saltline's acknowledgement follows a sync.
"""

import argparse
import io
import itertools
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import numpy
import pandas
import questdb
import saltline
from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.client.write_api import SYNCHRONOUS

Row = tuple[datetime, dict[str, float]]
Work = Callable[[str], object]


def make_frame(points: int) -> pandas.DataFrame:
    """Ten random walks with two decimals, at 1 Hz."""
    steps = numpy.random.default_rng(1).integers(-5, 6, (points, 10))
    frame = pandas.DataFrame((2150 + steps.cumsum(axis=0)) / 100, columns=[f"m{place}" for place in range(10)])
    frame["time"] = pandas.date_range("2025-01-01", periods=points, freq="s", tz="UTC", unit="ns")
    return frame


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def server(command: list[str | Path], probe: str, variables: dict[str, str]) -> Iterator[None]:
    process = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT)
    try:
        for _ in range(600):
            try:
                urllib.request.urlopen(probe, timeout=5).close()
                break
            except OSError:
                time.sleep(0.1)
        yield
    finally:
        process.kill()
        process.wait()


def saltline_works(mqtt: str, http: str, spool: Path, rows: list[Row], frame: pandas.DataFrame) -> dict[str, Work]:
    client, reader = saltline.Client(f"mqtt://{mqtt}", spool, wait_when_full=60), saltline.Reader(f"http://{http}")

    def points(device: str) -> None:
        for moment, metrics in rows:
            client.write_point(device, moment, metrics)
        client.flush(600)

    def frames(device: str) -> None:
        client.write_dataframe(frame, device)
        client.flush(600)

    return {"points": points, "frame": frames, "read": lambda device: reader.range(device).to_pandas()}


def questdb_works(address: str, rows: list[Row], frame: pandas.DataFrame) -> dict[str, Work]:
    def points(table: str) -> None:
        with questdb.Sender.from_conf(f"http::addr={address};") as sender:
            for moment, metrics in rows:
                sender.row(table, symbols={"device": "a"}, columns=cast(Any, metrics), at=moment)

    def frames(table: str) -> None:
        with questdb.Sender.from_conf(f"http::addr={address};") as sender:
            sender.dataframe(frame, table_name=table, at="time")

    # The package's own queries are made for a later server, so this is the server's Parquet export, read by pandas.
    def read(table: str) -> pandas.DataFrame:
        with urllib.request.urlopen(f"http://{address}/exp?fmt=parquet&query={table}") as answer:
            return pandas.read_parquet(io.BytesIO(answer.read()))

    return {"points": points, "frame": frames, "read": read}


def influx_works(address: str, rows: list[Row], frame: pandas.DataFrame) -> dict[str, Work]:
    client = InfluxDBClient(f"http://{address}", token="none", org="none", timeout=600_000)
    writer, indexed = client.write_api(SYNCHRONOUS), frame.set_index("time")

    def points(table: str) -> None:
        for first in range(0, len(rows), 5000):
            some = rows[first : first + 5000]
            records = [{"measurement": table, "tags": {"device": "a"}, "time": at, "fields": it} for at, it in some]
            writer.write("none", record=records)

    def frames(table: str) -> None:
        writer.write("none", record=indexed, data_frame_measurement_name=table)

    return {"points": points, "frame": frames}


def await_rows(address: str, table: str, count: int) -> None:
    """QuestDB applies its log after it has answered, and that work must not slow the next client."""
    for _ in range(6000):
        with urllib.request.urlopen(f"http://{address}/exec?query=select+count()+from+{table}") as answer:
            if json.load(answer)["dataset"] == [[count]]:
                return
        time.sleep(0.05)
    raise RuntimeError(f"{table} never got its {count} rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--saltline", type=Path, default="target/release/saltline")
    parser.add_argument("--peers", type=Path, default="target/peers")
    parser.add_argument("--points", type=int, default=1_000_000, help="in a frame; single points are a tenth")
    parser.add_argument("--runs", type=int, default=3, help="after one to warm up")
    options = parser.parse_args()
    frame = make_frame(options.points)
    head = frame.head(options.points // 10)
    moments = [moment.to_pydatetime() for moment in head["time"]]
    rows: list[Row] = list(zip(moments, head.drop(columns="time").to_dict("records"), strict=True))
    mqtt, http, quest = free_address(), free_address(), free_address()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        serve = [options.saltline, "serve", "--data", folder / "data", "--mqtt", mqtt, "--http", http]
        stack.enter_context(server(serve, f"http://{http}/readyz", {}))
        java = ["java", "-XX:+UseParallelGC", "-p", options.peers / "questdb.jar", "-m"]
        off = {f"QDB_{name}_ENABLED": "false" for name in ("HTTP_MIN", "PG", "LINE_TCP", "LINE_UDP", "TELEMETRY")}
        java += ["io.questdb/io.questdb.ServerMain", "-d", folder]
        stack.enter_context(server(java, f"http://{quest}/ping", off | {"QDB_HTTP_NET_BIND_TO": quest}))
        # The slowest gets a tenth of each job, as only its rate counts.
        clients = {
            "saltline": (saltline_works(mqtt, http, folder / "spool", rows, frame), 1),
            "questdb": (questdb_works(quest, rows, frame), 1),
            "influxdb-client": (influx_works(quest, rows[: len(rows) // 10], head), 10),
        }
        print("| Points a second | " + " | ".join(clients) + " | Ratio to the faster peer |\n|---|---|---|---|---|")
        for job, count in {"points": len(rows), "frame": len(frame), "read": len(frame)}.items():
            rates: dict[str, list[float]] = {name: [] for name, (works, _) in clients.items() if job in works}
            for run, name in itertools.product(range(options.runs + 1), rates):
                (works, share), table = clients[name], f"{name[:4]}_{job.replace('read', 'frame')}_{run}"
                started = time.perf_counter()
                answer = works[job](table)
                rates[name].append(count // share / (time.perf_counter() - started))
                if isinstance(answer, pandas.DataFrame):
                    assert answer["m9"].equals(frame["m9"])
                elif name != "saltline":
                    await_rows(quest, table, count // share)
            medians = {name: statistics.median(all_runs[1:]) for name, all_runs in rates.items()}
            cells = [f"{medians[name]:,.0f}" if name in medians else "" for name in clients]
            print(f"| {job} | {' | '.join(cells)} | {medians.pop('saltline') / max(medians.values()):.2f} |")


if __name__ == "__main__":
    main()
