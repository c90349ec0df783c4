import asyncio
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import numpy
import pandas
import pytest
import saltline
from conftest import ROOT, run, wait_until

TIME = datetime(2025, 3, 14, 9, 26, 53, 589793, timezone.utc)
NANOS = 1_741_944_413_589_793_000


def test_it_is_installed_outside_the_checkout():
    assert not saltline.__file__.startswith(str(ROOT / "sdk")) and saltline._native.__file__.endswith(".abi3.so")


def test_times_and_values_of_other_types(gateway):
    metrics = {
        "narrow": numpy.float32(21.3),
        "wide": numpy.float64(0.1),
        "count": numpy.uint64(2**64 - 1),
        "on": numpy.True_,
        "word": numpy.str_("eco"),
        "price": Decimal("0.35"),
    }
    with saltline.Client(gateway.mqtt, "spool") as client:
        client.write_point("a", TIME.astimezone(timezone(timedelta(hours=-7))), {**metrics, "x": None, "y": pandas.NA})
        client.write_point("a", pandas.Timestamp(NANOS + 1, tz="Asia/Kolkata"), {"on": False})
        client.flush()
    first = {"narrow": 21.3, "wide": 0.1, "count": 2**64 - 1, "on": True, "word": "eco", "price": 0.35}
    assert gateway.points("a") == {NANOS: first, NANOS + 1: {"on": False}}
    reader = saltline.Reader(gateway.http)
    assert [point.time for point in reader.range("a", TIME, saltline.Timestamp(nanos=NANOS + 1))] == [TIME]
    assert reader.latest("a")["on"] == saltline.Point("a", NANOS + 1, {"on": False})
    assert (reader.devices(), reader.devices(prefix="b"), len(reader.last_hour("a"))) == (["a"], [], 0)


@pytest.mark.parametrize(
    ("moment", "metrics", "error", "words"),
    [
        (TIME.replace(tzinfo=None), {"v": 1}, saltline.InvalidPointError, "no zone"),
        (pandas.Timestamp("2025-03-14"), {"v": 1}, saltline.InvalidPointError, "no zone"),
        (pandas.NaT, {"v": 1}, saltline.InvalidPointError, "no zone"),
        (1_741_944_413, {"v": 1}, TypeError, "aware datetime"),
        (TIME.replace(year=1971), {"v": 1}, saltline.InvalidPointError, "before 2000"),
        (TIME.replace(year=9999), {"v": 1}, saltline.InvalidPointError, "after 2262"),
        (TIME, {"v": 2**64}, saltline.InvalidPointError, "64 bits"),
        (TIME, {"v": Decimal(1) / 3}, saltline.InvalidPointError, "round it"),
        (TIME, {"v": [1]}, TypeError, "'v' must be"),
        (TIME, {}, saltline.InvalidPointError, "no metrics"),
    ],
)
def test_bad_points_name_their_cause(gateway, moment, metrics, error, words):
    with saltline.Client(gateway.mqtt, "spool") as client:
        with pytest.raises(error, match=words):
            client.write_point("a", moment, metrics)
        assert client.stats().queued == 0


def test_a_refused_point_is_reported_once_and_can_be_discarded(gateway):
    with saltline.Client(gateway.mqtt, "spool") as client:
        for device in "ab":
            client.write_point(device, TIME.replace(year=2200), {"v": 1})
        with pytest.raises(saltline.RefusedError) as caught:
            client.flush()
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.points, error.code, error.latest.time.year) == (2, "time_in_future", 2200)
        client.flush()
        assert client.discard_refused(client.refused_points(1)) == 1
        assert [point.device for point in client.refused_points()] == ["b"]
        with pytest.raises(saltline.SpoolLockedError):
            saltline.Client(gateway.mqtt, "spool")
    with pytest.raises(saltline.ClosedError):
        client.write_now("a", {"v": 1})
    with pytest.raises(saltline.ReadError) as caught:
        saltline.Reader(gateway.http).last_hour("a")
    assert caught.value.status == 404


@pytest.mark.parametrize("ending", ["", "sys.exit(3)", "raise ValueError", "client.sync(); os.kill(os.getpid(), 9)"])
def test_points_outlive_the_end_of_their_program(gateway, ending):
    gateway.stop()
    program = f"""if True:
        import os, sys, saltline, threading, time
        client = saltline.Client("{gateway.mqtt}", "spool", sync_interval=3600)
        threading.Thread(target=lambda kept=client: time.sleep(99), daemon=True).start()
        client.write_now("a", dict(v=1))
        {ending}"""
    subprocess.run([sys.executable, "-c", program], timeout=60)
    gateway.start()
    with saltline.Client(gateway.mqtt, "spool") as client:
        client.flush()
    assert gateway.values("a", "v") == [1]


def test_a_write_during_the_exit_is_kept_too(gateway):
    program = f"""if True:
        import atexit, os
        atexit.register(lambda: (client.write_now("a", dict(v=1)), os._exit(0)))
        import saltline
        client = saltline.Client("{gateway.mqtt}", "spool", sync_interval=3600)"""
    assert run(sys.executable, "-c", program) == ""
    with saltline.Client(gateway.mqtt, "spool") as client:
        client.flush()
    assert gateway.values("a", "v") == [1]


def test_a_cancelled_flush_leaves_its_error_for_the_next(gateway):
    with saltline.Client(gateway.mqtt, "spool") as client:
        gateway.process.send_signal(signal.SIGSTOP)
        client.write_point("a", TIME.replace(year=2200), {"v": 1})
        with pytest.raises(asyncio.TimeoutError):
            asyncio.run(asyncio.wait_for(client.flush_async(600), 0.2))
        gateway.process.send_signal(signal.SIGCONT)
        wait_until(lambda: client.stats().refused)
        with pytest.raises(saltline.RefusedError):
            client.flush()


def test_forked_children_have_ids_of_their_own(gateway):
    def child(name):
        with saltline.Client(gateway.mqtt, name) as client, pytest.raises(saltline.RefusedError):
            client.write_point(name, TIME.replace(year=2200), {"v": 1})
            client.flush()

    child("parent")
    processes = [multiprocessing.get_context("fork").Process(target=child, args=(name,)) for name in "abc"]
    [process.start() for process in processes]
    [process.join(60) for process in processes]
    assert len({reject["sender"] for reject in gateway.call("/rejects")["rejects"]}) == 4


@pytest.mark.parametrize("call", ["client.flush(600)", "fill()", "saltline.Reader(http, timeout=600).last_hour('a')"])
def test_a_wait_lets_other_threads_run_and_answers_ctrl_c(gateway, call):
    gateway.process.send_signal(signal.SIGSTOP)
    program = f"""if True:
        import os, signal, saltline, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        http = "{gateway.http}"
        client = saltline.Client("{gateway.mqtt}", "spool", spool_bytes_max=4096, wait_when_full=600)
        def fill():
            for _ in range(999):
                client.write_now("a", dict(v=os.urandom(99).hex()))
        client.write_now("a", dict(v=1))
        try:
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            {call}
        except KeyboardInterrupt:
            print("interrupted")"""
    assert run(sys.executable, "-c", program) == "interrupted\n"


def test_a_forked_child_fails_clearly_and_can_have_a_client_of_its_own(gateway):
    client, reader = saltline.Client(gateway.mqtt, "spool"), saltline.Reader(gateway.http)
    client.write_point("parent", TIME, {"v": 1})
    client.flush()
    kept = []

    def child():
        with pytest.raises(saltline.ClosedError, match="fork"):
            client.write_point("child", TIME, {"v": 1})
        client.close()
        assert len(reader.range("parent")) == 1
        kept.append(saltline.Client(gateway.mqtt, "own", sync_interval=3600))
        kept[0].write_point("child", TIME, {"v": 2})

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    with pytest.raises(saltline.SpoolLockedError):
        saltline.Client(gateway.mqtt, "spool")
    client.close()
    with saltline.Client(gateway.mqtt, "own") as heir:
        heir.flush()
    assert gateway.values("child", "v") == [2]


def test_many_threads_share_a_client_with_a_small_spool(gateway):
    def write(device):
        for number in range(3000):
            client.write_now(device, {"n": number, "noise": os.urandom(8).hex()})

    with saltline.Client(gateway.mqtt, "spool", spool_bytes_max=32 << 10, wait_when_full=60) as client:
        threads = [threading.Thread(target=write, args=(str(device),)) for device in range(8)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        client.flush()
    assert all(gateway.values(str(device), "n") == list(range(3000)) for device in range(8))


def test_asyncio_goes_on_during_a_flush_and_can_cancel_it(gateway):
    async def main():
        async with saltline.Client(gateway.mqtt, "spool") as client:
            gateway.process.send_signal(signal.SIGSTOP)
            client.write_now("a", {"v": 1})
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.flush_async(600), 0.2)
            asyncio.get_running_loop().call_later(0.1, gateway.process.send_signal, signal.SIGCONT)
            await asyncio.gather(*(client.flush_async() for _ in range(100)))
        saltline.Client(gateway.mqtt, "spool").close()
        reader = saltline.Reader(gateway.http)
        return await asyncio.gather(*(reader.last_hour_async("a") for _ in range(100)))

    answers = asyncio.run(main())
    assert {len(points) for points in answers} == {1} and abs(answers[0][0].nanos - time.time_ns()) < 60 * 10**9


def test_a_command_counts_as_delivered_only_once_its_function_has_returned(gateway):
    def states():
        return [command["state"] for command in gateway.call("/devices/valve/commands")["commands"]]

    def fail(command):
        seen.put(command)
        raise ValueError("on purpose")

    seen, sent = queue.Queue(), gateway.call("/devices/valve/commands", b'{"open":true}')
    with saltline.Client(gateway.mqtt, "spool", on_command={"valve": fail}):
        assert seen.get(timeout=60).json() == {"open": True}
    assert states() == ["pending"]
    with saltline.Client(gateway.mqtt, "spool", on_command={"valve": seen.put}):
        assert seen.get(timeout=60).id == sent["id"]
        wait_until(lambda: states() == ["delivered"])


def test_tls_and_a_token(stopped_gateway):
    gateway, names = stopped_gateway, "subjectAltName=DNS:localhost"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -keyout key -out cert"
    run(*make.split(), "-addext", names, "-addext", "basicConstraints=CA:FALSE")
    gateway.start("--auth=required", "--tls-cert=cert", "--tls-key=key", "--mqtts=127.0.0.1:0", "--https=127.0.0.1:0")
    mqtts, https = (f"{scheme}://localhost:{gateway.port(scheme)}" for scheme in ("mqtts", "https"))
    options = {"token": (gateway.folder / "data/admin-token").read_text(), "tls": saltline.Tls(ca="cert")}
    with saltline.Client(mqtts, "spool", **options) as client:
        client.write_point("a", TIME, {"v": 1})
        client.flush()
    assert len(saltline.Reader(https, **options).range("a")) == 1
    with pytest.raises(saltline.ConfigError, match="allow_plaintext"):
        saltline.Client("mqtt://gateway.invalid", "spool", token="secret")
