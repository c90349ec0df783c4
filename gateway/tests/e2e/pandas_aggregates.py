"""Loads real weather and irregular freezers into a gateway, corrects them, or compares its aggregates with pandas."""

import io
import json
import sys
import urllib.parse
import urllib.request
from decimal import Decimal

import numpy as np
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


def freezer(seed, start):
    """Three days of sparse readings, two busy hours and a silence, by epoch second. Some values are text."""
    random = np.random.default_rng(seed)
    sparse = np.cumsum(random.exponential(500, 520).astype(int) + 1)
    seconds = np.union1d(sparse, random.choice(np.arange(36_000, 43_200), 5500))
    silence = random.integers(60_000, 200_000)
    seconds = seconds[(seconds < silence) | (seconds > silence + 30_000)]
    is_busy = (seconds >= 36_000) & (seconds < 43_200)
    temp = pd.Series(random.integers(-2400, -1000, len(seconds)) / 100, start + seconds, dtype=object)
    temp[~is_busy & (random.random(len(seconds)) < 0.03)] = "error"
    frame = pd.DataFrame({"temp": temp[is_busy | (random.random(len(seconds)) < 0.6)]}, index=temp.index)
    frame["watts"] = pd.Series(random.random(len(seconds)) * 300, temp.index)[is_busy]
    frame["power"] = pd.Series(random.choice(["ON", "OFF"], len(seconds)), temp.index)[frame["temp"].isna()]
    return frame


def send(device, frame):
    points = frame.rename_axis("ts").reset_index().to_dict("records")
    call(f"devices/{device}/points", [{k: v for k, v in row.items() if pd.notna(v)} for row in points], "POST")


def by_second(frame, metric, seconds, hold):
    """One device's readings of a metric, and what holds, in each second."""
    values = frame[metric].dropna()
    times = pd.Series(frame.index, frame.index)
    stretch = (times.diff() > hold).cumsum()
    own = pd.DataFrame({"value": values, "stretch": stretch[values.index]})
    before, after = own.reindex(seconds, method="ffill"), own.reindex(seconds, method="bfill")
    is_heard = seconds - times.reindex(seconds, method="ffill") < hold
    holds = is_heard & (before["stretch"] == stretch.reindex(seconds, method="ffill"))
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    held = numbers.reindex(seconds, method="ffill").where(holds)
    has_line = held.notna() & numbers.reindex(seconds, method="bfill").notna() & (before["stretch"] == after["stretch"])
    line = np.interp(seconds, numbers.index, numbers.fillna(0))
    rises = (numbers.diff() > 0) | (values == "ON") & (values.shift() == "OFF")
    changes = (values != values.shift()) & values.shift().notna()
    columns = {"reading": numbers, "any": values.notna(), "changes": changes, "rises": rises}
    return pd.DataFrame(columns).astype(float).reindex(seconds).assign(
        previous=held,
        linear=pd.Series(line, seconds).where(has_line),
        covered=holds,
        duration=holds & ((before["value"] == "ON") if metric == "power" else (held > -15)),
    )


def compare_held(season, first, last, metric, every, hold, fill, joined):
    functions = "time_avg,integral,covered,changes,rises,stddev,p50,p99.9,avg,max"
    query = {"prefix": season, "metric": metric, "from": first, "to": last, "every": every, "hold": f"{hold}s"}
    query |= {"fn": functions, "fill": fill, "timezone": "Europe/Berlin", "epoch": "s", "format": "csv"}
    if metric != "watts":
        query |= {"fn": f"{functions},duration", "where": "power=ON" if metric == "power" else "temp>-15"}
    answer = call("aggregate?" + urllib.parse.urlencode(query | ({"group_by": ""} if joined else {})))
    ours = pd.read_csv(io.BytesIO(answer), float_precision="round_trip")

    seconds = pd.Index(np.arange(first, last))
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("Europe/Berlin")
    starts = local.normalize().as_unit("s").astype("int64") if every == "1d" else seconds // 1800 * 1800
    starts = seconds // 3600 * 3600 if every == "1h" else starts
    devices = {name: by_second(frame, metric, seconds, hold) for name, frame in freezers.items() if season in name}
    for rows in devices.values():
        rows["ts"] = starts
        is_empty = rows.groupby("ts")["any"].transform("count") == 0
        rows["stand_in"] = rows[fill].where(is_empty & (rows["ts"].diff() != 0))
    for name, rows in ({"": pd.concat(devices.values(), ignore_index=True)} if joined else devices).items():
        buckets = rows.groupby("ts")
        filled = rows["reading"].fillna(rows["stand_in"]).groupby(rows["ts"])
        theirs = buckets[["covered", "changes", "rises", "duration"]].sum().astype(float)
        theirs = theirs.where((theirs["covered"] > 0), axis=0).assign(
            time_avg=buckets["previous"].mean(),
            integral=buckets["previous"].sum(min_count=1) / 3600,
            stddev=buckets["reading"].std(),
            **{"p50": filled.median(), "p99.9": filled.quantile(0.999), "avg": filled.mean(), "max": filled.max()},
        )
        found = (ours if joined else ours[ours["device"] == name]).set_index("ts")[query["fn"].split(",")]
        options = {"check_dtype": False, "check_index_type": False, "rtol": 1e-11, "atol": 1e-9}
        pd.testing.assert_frame_equal(found, theirs[found.columns], **options, obj=f"{name} {query}")

        # Without steps and spreads, stored summaries answer.
        brief = {**query, "fn": "time_avg,integral,covered"} | ({"group_by": ""} if joined else {"device": name})
        brief.pop("where", None)
        answer = io.BytesIO(call("aggregate?" + urllib.parse.urlencode(brief)))
        summarized = pd.read_csv(answer, float_precision="round_trip").set_index("ts")[found.columns[:3]]
        pd.testing.assert_frame_equal(summarized, found[summarized.columns], check_exact=True, obj=f"{brief}")


def compare_freezers():
    for season, start in SEASONS.items():
        whole, part = (start - 5000, start + 270_000), (start + 39_999, start + 150_001)
        compare_held(season, *whole, "temp", "1d", 86_400, "previous", joined=True)
        compare_held(season, *part, "temp", "30m", 1200, "linear", joined=season == "spring")
        compare_held(season, *whole, "temp", "1h", 900, "previous", joined=False)
        compare_held(season, *part, "power", "1d", 7200, "previous", joined=False)
        compare_held(season, *whole, "watts", "1h", 7200 if season == "spring" else 4, "linear", joined=False)


# The days before Berlin's clocks change.
SEASONS = {"spring": 1_743_206_400, "autumn": 1_761_350_400}
freezers = {f"{season}-{n}": freezer(start + n, start) for season, start in SEASONS.items() for n in (1, 2)}
# At first some points are missing and some are wrong, all outside the busy hours of the first device.
late = {name: (frame.index % 7 < 2) & (frame["watts"].isna() | ("2" in name)) for name, frame in freezers.items()}

if step == "load":
    for name, frame in freezers.items():
        wrong = frame[late[name] & (frame.index % 7 == 0)]
        send(name, pd.concat([frame[~late[name]], wrong.mask(wrong.notna(), 99)]))
    load(nyc, "nyc")
    load(beijing, "beijing")
elif step == "correct":
    for name, frame in freezers.items():
        send(name, frame[late[name]])
    compare_held("spring", SEASONS["spring"], SEASONS["spring"] + 150_000, "temp", "1h", 600, "linear", joined=False)
else:
    compare_freezers()
    days = compare(nyc, "nyc", "1d", "D", "America/New_York")
    lengths = days.query("device == 'JFK' and metric == 'temp'")["ts"].diff() / 3600
    assert {23, 24, 25} <= set(lengths), "the days do not span both clock changes"
    compare(nyc, "nyc", "1d", "D", "America/New_York", joined=True)
    compare(nyc, "nyc", "6h", "6h", "UTC")
    compare(nyc, "nyc", "1mo", "MS", "America/New_York")
    compare(beijing, "beijing", "1d", "D", "Asia/Shanghai")
    compare(beijing, "beijing", "1d", "D", "Europe/London")
    compare(beijing, "beijing", "1mo", "MS", "UTC")
