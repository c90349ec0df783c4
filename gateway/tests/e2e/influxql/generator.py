"""Irregular lines around a clock change, and queries of the kinds that dashboards ask of them."""

import json
import random
from datetime import UTC, datetime

MINUTE, HOUR = 60_000, 3_600_000
# Berlin's clocks go back 27 hours later.
START = int(datetime(2023, 10, 27, 22, tzinfo=UTC).timestamp()) * 1000
LENGTH = 54 * HOUR

# Each way in which a line's tags become a device and labels.
SERIES = {
    "climate": [
        "device=ahu-1,site=north",
        "device=ahu-2,site=north",
        "device=ahu-10,site=south",
        "device=lab,floor=2,site=south",
        "device=lab,floor=3,site=south",
        "device=spare",
    ],
    "cpu": ["core=0,host=pi\\ 1", "core=1,host=pi\\ 1", "core=0,host=pi\\,2", ""],
    "net.if": ["device_id=gw-1,port=eth0", "device_id=gw-1,port=eth1", "device_id=gw-2,port=a\\=b"],
    "meter": ["device=meter", "device=m-2", "device=m-3"],
}
TAGS = {
    "climate": {
        "device": ["ahu-1", "ahu-2", "ahu-10", "lab", "spare"],
        "site": ["north", "south"],
        "floor": ["2", "3"],
    },
    "cpu": {"host": ["pi 1", "pi,2"], "core": ["0", "1"]},
    "net.if": {"device_id": ["gw-1", "gw-2"], "port": ["eth0", "eth1", "a=b"]},
    "meter": {"device": ["meter", "m-2", "m-3"]},
}
# The series of this one have their points at the same times.
ALIGNED = "meter"
STEPS = ["7m", "10m", "30m", "1h", "90m", "2h", "6h", "1d", "1w", "1200s", "1800000ms"]


def lines():
    """No two points have the same `temp`, so none has to be picked among equals. `level` has few values."""
    chance, all_lines = random.Random(7), []
    temperatures = iter(chance.sample(range(-20_000, 60_000), 20_000))
    for measurement, tag_sets in SERIES.items():
        for number, tags in enumerate(tag_sets):
            time, total = START + chance.randrange(4 * HOUR), 0
            while time < START + LENGTH - number * 2 * HOUR:
                total = total + chance.randrange(500) if chance.random() > 0.03 else 0
                fields = {
                    "temp": next(temperatures) / 1000,
                    "level": chance.choice([0.5, 2.25, 7, -3, 0]),
                    "total": f"{total}i",
                    "on": chance.choice(["true", "false"]),
                    "state": json.dumps(chance.choice(["eco", "eco", "heat", 'a "b", c', "é"]), ensure_ascii=False),
                    "rare.one": chance.randrange(1000) / 8,
                }
                shares = {
                    "temp": 0.95,
                    "level": 0.8,
                    "total": 0.9,
                    "on": 0.5,
                    "state": 0.4,
                    "rare.one": 0.1 * (number % 2),
                }
                kept = ",".join(f"{key}={value}" for key, value in fields.items() if chance.random() < shares[key])
                stamp = (
                    time // (20 * MINUTE) * 20 * MINUTE if measurement == ALIGNED else time // 1000 * 1000 + 1 + number
                )
                all_lines += [f"{measurement}{',' * bool(tags)}{tags} {kept} {stamp}"] * bool(kept)
                time += chance.choice(
                    [1, 5, 20, 20, 20, 40, 300 * (chance.random() < 0.2)]
                ) * MINUTE + chance.randrange(2000, MINUTE)
    # Some come late.
    all_lines.sort(key=lambda _: chance.random() < 0.1)
    return "\n".join(all_lines)


class Generator:
    def __init__(self, chance):
        self.chance = chance
        self.measurement, self.bound = "", {}

    def pick(self, *options):
        return self.chance.choice(options)

    def maybe(self, share, text):
        return text if self.chance.random() < share else ""

    def request(self):
        """A query, its parameters, and whether to ask for CSV."""
        self.measurement, self.bound = self.pick("climate", *SERIES), {}
        kinds = {self.buckets: 30, self.whole: 12, self.raw: 14, self.transformed: 14, self.selected: 10}
        kinds |= {self.nested: 12, self.show: 7, self.several: 1, self.faulty: 1}
        kind = self.chance.choices(list(kinds), list(kinds.values()))[0]
        query, parameters = kind(), self.pick({"epoch": "ms"}, {"epoch": "ms"}, {"epoch": "ns"}, {})
        if self.bound:
            parameters = {**parameters, "params": json.dumps(self.bound)}
        if kind == self.buckets and self.chance.random() < 0.05:
            parameters = {**parameters, "chunked": "true", "chunk_size": self.pick(1, 7, 100)}
        return query, parameters, kind in (self.buckets, self.whole) and self.chance.random() < 0.04

    def name(self, name, cast):
        plain = name.isalpha() and name != "on"
        return self.pick(f'"{name}"', f'"{name}"::{cast}', name if plain else f'"{name}"')

    def field(self, *names):
        return self.name(self.pick(*(names or ("temp", "temp", "level", "rare.one"))), "field")

    def key(self):
        return self.pick(*TAGS[self.measurement])

    def source(self):
        return self.pick("", "", '"autogen".', "plant..", '"plant"."autogen".') + f'"{self.measurement}"'

    def literal(self, value):
        if self.chance.random() < 0.1:
            self.bound[f"p{len(self.bound)}"] = value
            return f"$p{len(self.bound) - 1}"
        return f"'{value}'" if isinstance(value, str) else str(value).lower()

    def on_tag(self):
        key = self.key()
        values = TAGS[self.measurement][key]
        name, value = self.name(key, "tag"), self.pick(*values)
        listed = "|".join(one.replace("-", "\\-") for one in self.chance.sample(values, 2))
        return self.pick(
            lambda: f"{name} = {self.literal(value)}",
            lambda: f"{name} {self.pick('!=', '<>')} {self.literal(self.pick(value, value, ''))}",
            lambda: f"{name} {self.pick('=~', '=~', '!~')} /^({listed})$/",
            lambda: f"{name} =~ /{self.pick(value[:2], '(?i)' + value[-1].upper() + '$', '.*', '.+')}/",
            lambda: f"\"absent\"::tag {self.pick('!=', '!=', '=')} 'x'",
        )()

    def on_field(self):
        return self.pick(
            lambda: f"{self.field('temp')} {self.pick('<', '<=', '>', '>=')} {self.literal(self.pick(20, 3.5, 41))}",
            lambda: f"{self.field('level')} {self.pick('=', '!=', '>=')} {self.literal(self.pick(7, 0.5, -3))}",
            lambda: f"{self.field('state')} {self.pick('=', '!=')} {self.literal('eco')}",
            lambda: f"{self.field('state')} {self.pick('=~', '!~')} /^[eh]/",
            lambda: f"{self.field('on')} = {self.literal(self.pick(True, False))}",
            lambda: f"{self.field('total')} % 2 = 0",
            lambda: "temp > level * 2 + 1",
        )()

    def times(self):
        start = START + self.pick(self.chance.randrange(-2, 40) * HOUR, self.chance.randrange(40 * HOUR))
        end = start + self.pick(3 * HOUR, 8 * HOUR, self.chance.randrange(HOUR, 30 * HOUR))
        texts = [datetime.fromtimestamp(time // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") for time in (start, end)]
        return self.pick(
            *[f"time >= {start}ms and time <= {end}ms"] * 4,
            f"time > {start * 1_000_000} AND time < {end // 1000}s",
            f"time >= '{texts[0]}' AND '{texts[1]}' > time",
            f"time >= '{texts[1]}' - 1h30m - 2h AND time < '{texts[1].replace('T', ' ')[:-1]}'",
        )

    def where(self, needs_times=True, on_fields=True):
        parts = [
            self.pick(self.on_tag, self.on_tag, self.on_field if on_fields else self.on_tag)()
            for _ in range(self.pick(0, 0, 1, 1, 2, 3))
        ]
        condition = "".join(f" {self.pick('AND', 'OR')} " * (at > 0) + part for at, part in enumerate(parts))
        both = [self.pick(f"({condition})", f"({condition})", condition)] * bool(parts)
        both += [self.times()] * (needs_times or self.chance.random() < 0.7)
        return f" WHERE {' AND '.join(both)}" if both else ""

    def group(self, step=""):
        keys = self.pick(
            [],
            [],
            [self.name(self.key(), "tag")],
            [f'"{key}"' for key in TAGS[self.measurement]][:2],
            ["*"],
            ["/^[dh]/"],
        )
        parts = [f"time({step})"] * bool(step) + keys
        return f" GROUP BY {', '.join(parts)}" if parts else ""

    def fill(self):
        return self.pick(
            "", *(f" fill({fill})" for fill in ("null", "null", "none", "0", "-1.5", "previous", "linear"))
        )

    def tail(self, can_descend=True, can_limit=True):
        order = self.maybe(0.25, " ORDER BY time " + self.pick("ASC", "DESC" if can_descend else "ASC"))
        return order + self.maybe(0.2 * can_limit, f" LIMIT {self.pick(1, 3, 10)}" + self.maybe(0.4, " OFFSET 2"))

    def aggregate(self):
        return self.pick(
            *[
                lambda: f"{self.pick('mean', 'mean', 'sum', 'min', 'max', 'first', 'last', 'count', 'spread')}({self.field()})"
            ]
            * 5,
            lambda: f"{self.pick('median', 'stddev')}({self.field()})",
            lambda: f"percentile({self.field('temp')}, {self.pick(95, 50, 99.9)})",
            lambda: f"count(distinct({self.field('level', 'temp')}))",
            lambda: f"mode({self.field('temp')})",
            lambda: f"{self.pick('mean', 'count')}({self.field('total')})",
        )()

    def column(self, value):
        return self.pick(
            *[value] * 6,
            lambda: f"{value()} {self.pick('/ 100', '* 1.8 + 32', '* -1', '- 2', '/ 0')}",
            lambda: f"({value()} {self.pick('+', '-', '*')} {value()}) / 2",
            lambda: f"{self.pick('abs', 'sin', 'atan')}({value()} * 0.5)",
            lambda: f'{value()} AS "as {self.chance.randrange(1000)}"',
        )()

    def aggregates(self):
        others = [
            lambda: f"{self.pick('last', 'first', 'count')}({self.field('state', 'on')})",
            lambda: f"{self.pick('max', 'min', 'mode')}({self.field('on')})",
            lambda: f"{self.pick('mean', 'count', 'sum')}({self.pick('/^te/', '/e/')})",
        ]
        value = self.pick(*[lambda: self.column(self.aggregate)] * 5, lambda: self.pick(*others)())
        return ", ".join(value() for _ in range(self.pick(1, 1, 2, 3)))

    def buckets(self):
        step = self.pick(*STEPS)
        zone = self.maybe(
            0.3 * (step not in ("7m", "90m")),
            f" tz('{self.pick('Europe/Berlin', 'Asia/Kathmandu', 'America/Chicago')}')",
        )
        step += self.maybe(0.1 * (not zone), f", {self.pick('5m', '-15m', '3h')}")
        group = self.group(step)
        series = self.maybe(0.1 * ("*" in group), f" SLIMIT {self.pick(1, 2)}" + self.maybe(0.5, " SOFFSET 1"))
        where, columns = self.where(on_fields=not series), self.aggregates()
        if "Berlin" in zone and step == "2h":
            # InfluxDB's other functions disagree with its own buckets in the repeated hour.
            columns = "mean(temp)"
        return f"SELECT {columns} FROM {self.source()}{where}{group}{self.fill()}{self.tail('Berlin' not in zone)}{series}{zone}"

    def whole(self):
        source = self.pick(
            *[self.source()] * 6,
            f"/^({self.measurement}|cpu)$/",
            f'"{self.measurement}", meter' * (self.measurement != "meter") or "/^[cm]/",
        )
        columns = self.pick(
            *[self.aggregates()] * 6,
            "mean(*)",
            "count(*)",
            "last(*)",
            "max(*)",
            "sum(total), spread(total), max(total)",
        )
        return f"SELECT {columns} FROM {source}{self.where(False)}{self.group()}"

    def raw(self):
        def value():
            return self.field("temp", "level", "total", "rare.one")

        columns = ", ".join(self.column(value) for _ in range(self.pick(1, 2)))
        columns = self.pick(
            columns, columns, "*", "*::field", f'{columns}, "{self.key()}", state, "on"', "/^t/", "time, temp, nothing"
        )
        tail = self.tail(can_limit=self.measurement != ALIGNED)
        return f"SELECT {columns} FROM {self.source()}{self.where()}{self.group()}{tail}" + self.maybe(
            0.1, " tz('Europe/Berlin')"
        )

    def transform(self, value):
        return self.pick(
            f"{self.pick('derivative', 'non_negative_derivative')}({value}{self.pick('', ', 1s', ', 1h')})",
            f"{self.pick('difference', 'cumulative_sum')}({value})",
            f"non_negative_difference({value})",
            f"moving_average({value}, {self.pick(2, 3, 10)})",
            f"elapsed({value}{self.pick('', ', 1s', ', 1m')})",
        )

    def transformed(self):
        if self.chance.random() < 0.3:
            columns = [self.transform(self.field("temp", "total")) for _ in range(self.pick(1, 1, 2))]
            group = " GROUP BY *" if self.measurement == ALIGNED else self.group()
            return f"SELECT {', '.join(columns)} FROM {self.source()}{self.where()}{group}{self.tail()}"

        def value():
            inner = f"{self.pick('mean', 'max', 'last', 'sum', 'median', 'count')}({self.field('temp', 'temp', 'rare.one')})"
            return self.pick(*[self.transform(inner)] * 5, f"cumulative_sum({self.transform(inner)})")

        columns = self.column(value) + self.maybe(0.3, f", {self.aggregate()}")
        return f"SELECT {columns} FROM {self.source()}{self.where()}{self.group(self.pick(*STEPS))}{self.fill()}{self.tail()}"

    def selected(self):
        step, temp = self.pick("", self.pick(*STEPS)), self.field("temp")
        beside = self.pick("", "", f', "{self.key()}"', ", level, state", ", *::tag")
        rank, count = self.pick("top", "bottom"), self.pick(1, 3, 5)
        group = self.group(step)
        if self.chance.random() < 0.2 and self.measurement != ALIGNED:
            columns = f"integral({temp}{self.pick('', ', 1h')})"
            return f"SELECT {columns} FROM {self.source()}{self.where()}{group}"
        if self.chance.random() < 0.15:
            # InfluxDB settles ties in one way only among a dozen points or fewer.
            column = f"mode({self.field('level', 'state')})"
            return f"SELECT {column} FROM {self.source()}{self.where()} GROUP BY time(1h), *{self.fill()}"
        columns = self.pick(
            f"{self.pick('max', 'min', 'first', 'last')}({temp}){beside}",
            f"percentile({temp}, {self.pick(90, 66)}){beside}",
            f"{rank}({temp}, {count}){beside}",
            f'{rank}({temp}, "{self.key()}", {count})',
            f"distinct({self.field('level', 'state', 'on')})",
        )
        return f"SELECT {columns} FROM {self.source()}{self.where(bool(step))}{group}{self.tail(not columns.startswith(rank), can_limit=False)}"

    def nested(self):
        key, where = f'"{self.key()}"', self.where()
        inner_step, outer_step = self.pick(("10m", "1h"), ("30m", "30m"), ("1h", "6h"))
        function = self.pick("mean", "max", "sum", "count", "last", "spread", "median")
        value = self.pick("mean(temp)", "max(level)", "count(temp)", "last(temp) * 2")
        fill = self.pick("", " fill(none)", " fill(0)", " fill(previous)")
        bucketed = f"(SELECT {value} AS x FROM {self.source()}{where} GROUP BY time({inner_step}), {key})"
        filled = bucketed[:-1] + fill + ")"
        unbounded = f"(SELECT {value} AS x FROM {self.source()} GROUP BY time({inner_step}), {key})"
        whole = f"(SELECT {value.replace('max', 'sum').replace('last', 'mean')} AS x FROM {self.source()}{where} GROUP BY {key})"
        rates = (
            f"(SELECT non_negative_derivative(max(total), 1s) AS x FROM {self.source()} GROUP BY time({inner_step}), *)"
        )
        points = f"(SELECT temp - level AS x, level, {key} FROM {self.source()}{where})"
        other = f"(SELECT min(temp) AS y FROM {self.source()} GROUP BY time({inner_step}), {key})"
        by_key, times = self.maybe(0.5, f", {key}"), self.times()
        return self.pick(
            f"SELECT {function}(x) FROM {self.pick(bucketed, whole, points)}" + self.maybe(0.3, f" GROUP BY {key}"),
            f"SELECT {function}(x) FROM {self.pick(unbounded, rates)} WHERE {times} GROUP BY time({outer_step}){by_key}{self.fill()}",
            f"SELECT {function}(x) FROM (SELECT {value} AS x FROM {self.source()} GROUP BY *) WHERE {times} GROUP BY time({outer_step})",
            f"SELECT {self.pick('*', 'x', f'x * 2, {key}')} FROM {self.pick(bucketed, whole)}"
            + self.maybe(0.5, " WHERE x > 3"),
            f"SELECT x FROM {filled} WHERE {key} != '{self.pick(*TAGS[self.measurement][key[1:-1]])}' GROUP BY {key}",
            f"SELECT x, level FROM {points}"
            + self.maybe(0.5, " WHERE level > 0")
            + self.maybe(0.3, " ORDER BY time DESC"),
            f"SELECT top(x, {key}, 2) FROM (SELECT mean(temp) AS x FROM {self.source()}{where} GROUP BY {key})",
            f"SELECT {self.transform('x')} FROM {filled} GROUP BY {key}",
            f"SELECT {self.transform('sum(x)')} FROM {unbounded} WHERE {times} GROUP BY time({outer_step}){by_key}",
            f"SELECT sum(x) - sum(y) FROM {unbounded}, {other} WHERE {times} GROUP BY time({outer_step}){by_key}",
            f"SELECT y FROM (SELECT sum(x) AS y FROM {unbounded} GROUP BY time({outer_step})) WHERE {times}",
            f"SELECT max(y) FROM (SELECT sum(x) AS y FROM {bucketed} GROUP BY time({outer_step}) fill(none))",
        )

    def show(self):
        source, key = f" FROM {self.source()}", self.key()
        where = self.maybe(
            0.5, f" WHERE {self.on_tag()}" + self.maybe(0.3, f" {self.pick('AND', 'OR')} {self.on_tag()}")
        )
        limit = self.maybe(0.3, " LIMIT 2" + self.maybe(0.5, " OFFSET 1"))
        keys = self.pick(f'= "{key}"', f'= "{key}"', f'!= "{key}"', "=~ /e/", "!~ /^d/", f'IN ("{key}", site)')
        value = self.pick(*TAGS[self.measurement][key])
        return self.pick(
            f"SHOW TAG VALUES{self.maybe(0.7, source)} WITH KEY {keys}{where}{limit}",
            f"SHOW TAG VALUES ON plant{source} WITH KEY {keys}{where or ' WHERE time > 0'}",
            f"SHOW TAG KEYS{self.maybe(0.7, source)}{where}{limit}",
            f"SHOW SERIES{source}{where}{limit}",
            f"SHOW SERIES{where}",
            f"SHOW FIELD KEYS{self.maybe(0.7, source)} LIMIT {self.pick(1, 3, 5)}",
            "SHOW MEASUREMENTS"
            + self.pick(
                limit,
                " WITH MEASUREMENT =~ /(?i)C/ LIMIT 100",
                " WITH MEASUREMENT = cpu",
                f" WHERE \"{key}\" = '{value}'",
            ),
            "SHOW DATABASES",
        )

    def several(self):
        return f"{self.whole()}; {self.raw()};{self.show()}"

    def faulty(self):
        return self.pick(
            "SELECT mean(temp), level FROM climate",
            "SELECT temp FROM climate WHERE time > 0 GROUP BY time(1h)",
            "SELECT mean(state) FROM climate",
            "SELECT derivative(mean(temp)) FROM climate",
            "SELECT top(temp, 2), max(level) FROM climate",
            "SELECT nothing(temp) FROM climate",
            "SELECT temp FROM other..climate",
            "SELECT temp FROM week.climate",
            "SELECT temp FROM climate WHERE time != 5",
            "SELECT temp FROM climate ORDER BY temp",
            "SELECT FROM climate",
            "SELECT temp FROM climate WHERE site = $site",
        )
