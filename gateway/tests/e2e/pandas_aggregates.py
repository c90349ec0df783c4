"""Loads the NYC and Beijing weather files into a gateway, or compares its aggregates of them with pandas."""

import io
import json
import sys
import urllib.parse
import urllib.request
from decimal import Decimal

import pandas as pd

step, url, data = sys.argv[1:]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
FUNCTIONS = ["count", "sum", "min", "max", "mean", "first", "last"]


def call(path, body=None, method="GET"):
    body = None if body is None else json.dumps(body).encode()
    return opener.open(urllib.request.Request(f"{url}/api/v1/{path}", body, method=method)).read()


nyc = pd.read_csv(f"{data}/nyc-airport-weather/weather.csv", float_precision="round_trip")
nyc = nyc.assign(device=nyc["origin"], ts=pd.to_datetime(nyc["time_hour"]))
nyc = nyc[["device", "ts", "temp", "wind_speed", "wind_gust", "pressure"]]
beijing = pd.read_csv(f"{data}/beijing-pm25/PRSA_data_2010.1.1-2014.12.31.csv", float_precision="round_trip")
local = pd.to_datetime(beijing[["year", "month", "day", "hour"]]).dt.tz_localize("Asia/Shanghai")
beijing = beijing.assign(device="beijing", ts=local)[["device", "ts", "pm2.5", "TEMP", "Iws", "cbwd"]]


def load(frame, city):
    for device, rows in frame.groupby("device"):
        rows = rows.drop(columns="device").assign(ts=rows["ts"].map(pd.Timestamp.isoformat))
        points = [{name: value for name, value in row.items() if pd.notna(value)} for row in rows.to_dict("records")]
        call(f"devices/{device}/points", points, "POST")
        call(f"devices/{device}/tags", {"city": city}, "PUT")


def counter_steps(values: pd.Series) -> pd.DataFrame:
    """What each of one device's values adds to `increase` and `resets`, as docs/queries.md words it."""
    numbers = [Decimal(f"{value:.9f}") for value in values]

    def falls_far(level: Decimal, number: Decimal) -> bool:
        return level > 0 and number * 10 <= level * 9

    is_kept = [True] * len(numbers)
    for fall, (level, low) in enumerate(zip(numbers, numbers[1:]), start=1):
        if falls_far(level, low):
            longest = 100 if level >= 10 else 5 if level % 1 else 0
            ahead = enumerate(numbers[fall : fall + longest + 1])
            length, back = next(((at, number) for at, number in ahead if number > max(low, level / 10)), (0, low))
            if not falls_far(level, back) and (level + low) / 2 < back < 2 * level:
                is_kept[fall : fall + length] = [False] * length
    kept = pd.Series(numbers, values.index)[is_kept]
    resets = pd.Series([False, *map(falls_far, kept, kept.iloc[1:])], kept.index)
    steps = pd.DataFrame({"increase": values[is_kept].diff().mask(resets, values), "resets": resets.astype(int)})
    return steps.reindex(values.index).fillna(0)


def compare(frame, city, every, frequency, zone, joined=False):
    query = {"tag": f"city:{city}", "from": 0, "every": every, "timezone": zone, "epoch": "s", "format": "csv"}
    query |= {"fn": ",".join([*FUNCTIONS, "increase"])} | ({"group_by": "city"} if joined else {})
    answer = io.BytesIO(call("aggregate?" + urllib.parse.urlencode(query)))
    ours = pd.read_csv(answer, float_precision="round_trip").rename(columns={"avg": "mean", "city": "device"})
    frame = frame.assign(ts=frame["ts"].dt.tz_convert(zone)).sort_values(["ts", "device"])
    for metric in frame.columns[2:]:
        found = ours[ours["metric"] == metric]
        rows = frame[["device", "ts", metric]].dropna()
        if metric == "cbwd":
            assert found["skipped"].sum() == len(rows) and found["count"].isna().all()
            continue
        rows = rows.join(pd.concat(counter_steps(values) for _, values in rows.groupby("device")[metric]))
        rows = rows.assign(device=city if joined else rows["device"])
        buckets = rows.groupby(["device", pd.Grouper(key="ts", freq=frequency)])
        theirs = buckets[metric].agg(FUNCTIONS).join(buckets[["increase", "resets"]].sum())
        theirs = theirs[theirs["count"] > 0].reset_index()
        theirs["ts"] = theirs["ts"].map(lambda time: int(time.timestamp()))
        assert len(theirs) >= 12
        found = found[theirs.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, theirs, check_dtype=False, rtol=0, atol=1e-7, obj=f"{metric} {query}")
    return ours


if step == "load":
    load(nyc, "nyc")
    load(beijing, "beijing")
else:
    days = compare(nyc, "nyc", "1d", "D", "America/New_York")
    lengths = days.query("device == 'JFK' and metric == 'temp'")["ts"].diff() / 3600
    assert {23, 24, 25} <= set(lengths), "the days do not span both clock changes"
    compare(nyc, "nyc", "1d", "D", "America/New_York", joined=True)
    compare(nyc, "nyc", "6h", "6h", "UTC")
    compare(nyc, "nyc", "1mo", "MS", "America/New_York")
    compare(beijing, "beijing", "1d", "D", "Asia/Shanghai")
    compare(beijing, "beijing", "1d", "D", "Europe/London")
    compare(beijing, "beijing", "1mo", "MS", "UTC")
