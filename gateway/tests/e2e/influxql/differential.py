"""Writes the same lines to InfluxDB and to a gateway, asks both seeded queries, and compares the answers.

usage: differential.py INFLUXDB_URL GATEWAY_URL [COUNT [SEED]]

What docs/grafana.md lists as a difference is not asked.
"""

import http.client
import json
import math
import random
import sys
import urllib.parse

from generator import Generator, lines


class Server:
    def __init__(self, url):
        self.connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=90)

    def post(self, path, parameters, body, accept="application/json"):
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": accept}
        self.connection.request("POST", f"{path}?{urllib.parse.urlencode(parameters)}", body.encode(), headers)
        response = self.connection.getresponse()
        return response.status, response.read().decode()

    def ask(self, query, parameters, accept="application/json"):
        return self.post("/query", {"db": "plant", **parameters}, urllib.parse.urlencode({"q": query}), accept)


def without_telemetry(series):
    """That measurement is the gateway's own."""
    if series.get("name") == "telemetry":
        return []
    if series.get("name") in ("measurements", None):
        series["values"] = [row for row in series["values"] if not row[0].startswith("telemetry")]
    return [series] if series["values"] else []


def results(status, text):
    """Each statement's series, or only that it failed. Rows of one time come in no promised order."""
    if status != 200:
        return [f"status {status}"]
    documents = [json.loads(line) for line in text.splitlines()]
    found = []
    for result in (result for document in documents for result in document["results"]):
        series = [kept for one in result.get("series", []) for kept in without_telemetry(one)]
        for one in series:
            if one["columns"][0] == "time":
                runs = {}
                for row in one["values"]:
                    runs.setdefault(row[0], []).append(row)
                one["times"] = [row[0] for row in one["values"]]
                one["values"] = [row for run in runs.values() for row in sorted(run, key=rough)]
        found.append("error" if "error" in result else [result["statement_id"], result.get("partial"), series])
    return found


def joined(pieces):
    """InfluxDB gives the series of `integral` in pieces, and in the order of a hash table."""
    series = {}
    for piece in pieces:
        series.setdefault(f"{piece['name']} {piece.get('tags')} {piece['columns']}", []).extend(piece["values"])
    return series


def rough(row):
    return [f"{value:+.6e}" if type(value) in (int, float) else repr(value) for value in row]


def difference(ours, theirs, place=""):
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        pairs = ((ours[key], theirs[key], f"{place}.{key}") for key in ours)
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        pairs = ((one, other, f"{place}[{at}]") for at, (one, other) in enumerate(zip(ours, theirs)))
    else:
        kinds = {type(ours), type(theirs)}
        # The gateway's sums are exact, and InfluxDB's are rounded at each step.
        are_close = float in kinds and kinds <= {int, float} and math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-7)
        if are_close or (ours == theirs and len(kinds) == 1):
            return None
        return f"at {place}:\n  ours:   {str(ours)[:400]}\n  theirs: {str(theirs)[:400]}"
    return next(filter(None, (difference(*pair) for pair in pairs)), None)


def table(text):
    def cell(text):
        try:
            return float(text) if "." in text else int(text)
        except ValueError:
            return text

    return [[cell(text) for text in line.split(",")] for line in text.splitlines()]


def main():
    influxdb, gateway = Server(sys.argv[1]), Server(sys.argv[2])
    count, seed = map(int, (sys.argv[3:] + ["2400", "1"][len(sys.argv) - 3 :]))
    for server in (influxdb, gateway):
        # In one shard, since InfluxDB applies SLIMIT to each.
        assert server.ask("CREATE DATABASE plant WITH SHARD DURATION 5200w NAME autogen", {})[0] == 200
        status, text = server.post("/write", {"db": "plant", "precision": "ms"}, lines())
        assert status == 204, text

    generator, faults, with_rows = Generator(random.Random(seed)), 0, 0
    for _ in range(count):
        query, parameters, is_csv = generator.request()
        if is_csv:
            ours, theirs = (table(server.ask(query, parameters, "text/csv")[1]) for server in (gateway, influxdb))
        else:
            ours, theirs = (results(*server.ask(query, parameters)) for server in (gateway, influxdb))
            if "integral" in query:
                ours, theirs = ([[*found[0][:2], joined(found[0][2])]] for found in (ours, theirs))
        with_rows += bool(theirs) and (is_csv or (isinstance(theirs[0], list) and bool(theirs[0][2])))
        if fault := difference(ours, theirs):
            faults += 1
            print(f"{query}\n  {parameters} {fault}", file=sys.stderr)
    print(f"{count} queries, {with_rows} with rows, {faults} with different answers")
    assert with_rows > count * 0.7, "too many answers are empty to show much"
    sys.exit(faults > 0)


main()
