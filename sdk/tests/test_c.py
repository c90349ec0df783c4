import os

import pytest
from conftest import C_PREFIX, ROOT, SANITIZERS, WARNINGS, run

WITH_LIBRARY = {**os.environ, "PKG_CONFIG_PATH": f"{C_PREFIX}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{C_PREFIX}/lib"}


@pytest.mark.parametrize("library", ["-lsaltline", "-l:libsaltline.a"])
def test_every_call_is_clean_under_the_sanitizers(gateway, library):
    flags = run("pkg-config", "--cflags", "--libs", "--static", "saltline", env=WITH_LIBRARY)
    run("cc", *WARNINGS, *SANITIZERS, ROOT / "sdk/c/tests/calls.c", *flags.replace("-lsaltline", library).split())
    gateway.call("/devices/valve/commands", b'{"open":true}')
    assert run("./a.out", gateway.mqtt, env=WITH_LIBRARY) == ""
    assert gateway.values("threads", "n") == list(range(4000))


def test_the_example_builds_with_cmake(gateway):
    run("cmake", "-S", ROOT / "sdk/c/example", "-B", "build", f"-DCMAKE_PREFIX_PATH={C_PREFIX}")
    run("cmake", "--build", "build")
    run("build/pump", gateway.mqtt, "3")
    assert gateway.values("pump-1", "bar") == [1.8] * 3
