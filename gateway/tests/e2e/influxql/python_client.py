"""Writes to the gateway at the given port and reads back, with the client of InfluxDB 1."""

import sys

from influxdb import DataFrameClient, InfluxDBClient
from influxdb.exceptions import InfluxDBClientError

client = InfluxDBClient("127.0.0.1", int(sys.argv[1]), database="plant")
assert client.ping()
client.create_database("plant")
tags = [{"device": "pump 1", "site": "north"}, {"device": "pump,2", "site": "south"}]
points = [
    {"measurement": "flow rate", "tags": tags[n % 2], "time": 1_700_000_000 + n, "fields": {"n": n, "note": f'"{n}"'}}
    for n in range(100)
]
assert client.write_points(points, time_precision="s")

assert client.get_list_database() == [{"name": "plant"}]
assert client.get_list_measurements() == [{"name": "flow rate"}, {"name": "telemetry"}]
assert client.get_list_retention_policies()[0]["name"] == "autogen"
assert client.get_list_series(measurement="flow rate", tags={"site": "north"}) == [
    "flow\\ rate,device=pump\\ 1,site=north"
]

for method in ("GET", "POST"):
    found = client.query('SELECT * FROM "flow rate" WHERE n = $n', bind_params={"n": 3}, method=method)
    assert list(found.get_points()) == [{"time": "2023-11-14T22:13:23Z", "n": 3, "note": '"3"', **tags[1]}]

sums, count = client.query('SELECT sum(n) FROM "flow rate" GROUP BY site; SELECT count(note) FROM "flow rate"')
assert [point["sum"] for point in sums.get_points(tags={"site": "south"})] == [2500]
assert next(count.get_points())["count"] == 100

chunks = list(client.query('SELECT n FROM "flow rate"', chunked=True, chunk_size=30, epoch="s"))
assert len(chunks) == 4 and [point["n"] for chunk in chunks for point in chunk.get_points()] == list(range(100))

frame = DataFrameClient("127.0.0.1", int(sys.argv[1]), database="plant").query('SELECT n FROM "flow rate"')["flow rate"]
assert frame["n"].sum() == 4950 and frame.index[0].timestamp() == 1_700_000_000

for refused, cause in [("DROP DATABASE plant", "DROP DATABASE"), ('SELECT sample(n, 2) FROM "flow rate"', "sample()")]:
    try:
        client.query(refused)
    except InfluxDBClientError as error:
        assert cause in str(error), error
    else:
        raise AssertionError(f"{refused} was not refused")
