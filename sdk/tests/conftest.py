"""A real gateway for each test. `sdk/tests/run.sh` builds and installs all that these tests use."""

import json
import os
import re
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ["SALTLINE_TEST_PROGRAMS"])
C_PREFIX = Path(os.environ["SALTLINE_TEST_C_PREFIX"])
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SANITIZERS = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return outcome


class Gateway:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.mqtt_port = self.http_port = 0

    def start(self, *arguments):
        log = self.folder / "gateway.log"
        ports = [f"--mqtt=127.0.0.1:{self.mqtt_port}", f"--http=127.0.0.1:{self.http_port}"]
        with log.open("w") as output:
            command = [PROGRAMS / "saltline", "serve", "--data", self.folder / "data", *ports, *arguments]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        self.ready = wait_until(lambda: re.search(r"ready on .*\n", log.read_text()))[0]
        self.mqtt_port, self.http_port = self.port("mqtt"), self.port("http")
        self.mqtt, self.http = f"mqtt://127.0.0.1:{self.mqtt_port}", f"http://127.0.0.1:{self.http_port}"

    def port(self, scheme):
        return int(re.search(rf"{scheme}://127.0.0.1:(\d+)", self.ready)[1])

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def call(self, path, body=None):
        with urllib.request.urlopen(f"{self.http}/api/v1{path}", body, timeout=60) as answer:
            return json.loads(answer.read() or "null")

    def points(self, device):
        """By time in nanoseconds, oldest first."""
        try:
            page = self.call(f"/devices/{urllib.parse.quote(device, safe='')}/points?from=0&epoch=ns&order=asc")
        except urllib.error.HTTPError as error:
            assert error.code == 404
            return {}
        return {point["ts"]: point["metrics"] for point in page["points"]}

    def values(self, device, metric):
        return [metrics[metric] for metrics in self.points(device).values()]


@pytest.fixture
def stopped_gateway(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gateway = Gateway(tmp_path)
    yield gateway
    gateway.stop()


@pytest.fixture
def gateway(stopped_gateway):
    stopped_gateway.start()
    return stopped_gateway


@pytest.fixture(scope="session")
def micro_library(tmp_path_factory):
    path = tmp_path_factory.mktemp("micro") / "micro.so"
    run("cc", "-std=c99", "-O1", "-shared", "-fPIC", *WARNINGS, ROOT / "sdk/micro/src/saltline_micro.c", "-o", path)
    return path
