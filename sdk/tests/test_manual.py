"""The program at the top of each SDK's page, run as it stands there."""

import re
import sys
from pathlib import Path

import pytest
from conftest import PROGRAMS, ROOT, WARNINGS, run
from test_c import WITH_LIBRARY


@pytest.fixture
def gateway(stopped_gateway):
    stopped_gateway.mqtt_port, stopped_gateway.http_port = 1883, 8183
    stopped_gateway.start()
    return stopped_gateway


def program(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_rust(gateway):
    assert program("sdk.md", "rust") in (ROOT / "examples/src/bin/first-point.rs").read_text()
    assert "71.5" in run(PROGRAMS / "first-point")


def test_python(gateway):
    assert "71.5" in run(sys.executable, "-c", program("sdk-python.md", "python"))


def test_c(gateway):
    Path("boiler.c").write_text(program("sdk-c.md", "c"))
    run("sh", "-ec", re.search(r"^cc boiler.c .*", program("sdk-c.md", "sh"), re.MULTILINE)[0], env=WITH_LIBRARY)
    assert gateway.values("boiler-1", "temp") == [71.5]


def test_microcontrollers(gateway):
    Path("boiler.c").write_text(program("sdk-micro.md", "c"))
    source, host = ROOT / "sdk/micro/src", ROOT / "sdk/micro/tests"
    run("cc", *WARNINGS, "-I", source, "-I", host, "boiler.c", source / "saltline_micro.c", "-lmosquitto")
    run("./a.out")
    assert gateway.values("boiler-1", "temp") == [71.5]
