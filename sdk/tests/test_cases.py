"""Every SDK stores the same points for cases.json. The Rust one is tested in gateway/tests/e2e/sdk.rs."""

import ctypes as c
import json
from collections import defaultdict

import numpy
import pytest
import saltline
from board import Board, c_metrics
from conftest import C_PREFIX, ROOT

CASES = json.loads((ROOT / "sdk/tests/cases.json").read_text())


def in_python(gateway, _):
    kinds = {"f64": float, "f32": numpy.float32, "i64": int, "u64": int, "bool": "true".__eq__, "text": str}
    with saltline.Client(gateway.mqtt, "spool") as client:
        for case in CASES:
            metrics = {name: kinds[kind](text) for name, kind, text in case["write"]}
            client.write_point(case["device"], saltline.Timestamp(nanos=case["nanos"]), metrics)
        client.flush()


def in_c(gateway, _):
    class Metric(c.Structure):
        _fields_ = [("name", c.c_char_p), ("kind", c.c_uint32), ("bits", c.c_uint64), ("text", c.c_char_p)]

    library, client = c.CDLL(C_PREFIX / "lib/libsaltline.so"), c.c_void_p()
    assert library.saltline_open(c.byref(client), gateway.mqtt.encode(), b"spool", None) == 0
    for case in CASES:
        metrics = c_metrics(library, Metric, case["write"])
        assert library.saltline_write_point(client, case["device"].encode(), c.c_int64(case["nanos"]), *metrics) == 0
    assert (library.saltline_flush(client, 60_000), library.saltline_close(client)) == (0, 0)


def on_a_microcontroller(gateway, library):
    board = Board(library, gateway)
    for case in CASES:
        board.write_with_room(case["device"], case["nanos"], case["write"])
    board.drain()


@pytest.mark.parametrize("write", [in_python, in_c, on_a_microcontroller])
def test_the_cases_are_stored_as_they_say(gateway, micro_library, write):
    write(gateway, micro_library)
    expected = defaultdict(lambda: defaultdict(dict))
    for case in CASES:
        if case["stored"]:
            expected[case["device"]][case["nanos"]].update(case["stored"])
    for device, points in expected.items():
        read = {point.nanos: point.metrics for point in saltline.Reader(gateway.http).range(device)}
        # As JSON, in which 1, 1.0 and true differ.
        spellings = {json.dumps(one, sort_keys=True) for one in (points, read, gateway.points(device))}
        assert len(spellings) == 1, spellings
