"""Writes to the gateway at the given URL with the official InfluxDB client."""

import sys
from datetime import datetime, timezone

from influxdb_client import InfluxDBClient, Point, WritePrecision
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

START = 1_700_000_000

for gzip in (False, True):
    with InfluxDBClient(url=sys.argv[1], token="unused", org="plant", enable_gzip=gzip) as client:
        assert client.ping()
        assert (client.health().status, client.ready().status) == ("pass", "ready")
        device = f"pump 1,gzip={gzip}"
        writer = client.write_api(write_options=SYNCHRONOUS)
        point = Point("flow rate").tag("device", device).field("n", 2**62 + 1).field("big", 1e23).field("on", True)
        point.field("note", 'a "b"\n\\c').time(datetime.fromtimestamp(START, timezone.utc))
        writer.write("plant", record=point)

        try:
            writer.write("plant", record=["m v=1", "m v=oops"])
        except ApiException as error:
            assert error.status == 400 and "line 2" in error.message, error
        else:
            raise AssertionError("the bad line was not reported")

        # The default writer sends batches from a thread of its own.
        with client.write_api() as batching:
            for n in range(2500):
                point = Point("m").tag("device", f"batched-{gzip}").field("n", n)
                batching.write("plant", record=point.time((START + n) * 1000, WritePrecision.MS))
