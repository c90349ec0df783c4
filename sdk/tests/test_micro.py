import random
import re
import time
from pathlib import Path

import numpy
from board import FULL, INVALID, OK, REFUSED, REJECTED, STALE, Board
from conftest import ROOT, SANITIZERS, WARNINGS, run

TIME = 1_700_000_000 * 10**9
SOURCE = ROOT / "sdk/micro/src/saltline_micro.c"
BATCH, RECEIPT = (ROOT / "sdk/tests/golden.txt").read_text().split()
BOARD_TEST = ["-std=c99", *WARNINGS, f'-DGOLDEN_BATCH="{BATCH}"', f'-DGOLDEN_RECEIPT="{RECEIPT}"', "-o", "board"]
CORTEX_M3 = ["arm-none-eabi-gcc", "--specs=picolibc.specs", "-mcpu=cortex-m3", "-mthumb", "-Os"]


def test_golden_bytes_and_power_cuts_under_the_sanitizers(tmp_path):
    run("cc", "-O1", *SANITIZERS, *BOARD_TEST, ROOT / "sdk/micro/tests/board.c", cwd=tmp_path)
    assert "passed" in run(tmp_path / "board")


def test_golden_bytes_and_power_cuts_on_an_emulated_cortex_m3(tmp_path):
    memory = "-Wl,--defsym=__flash=0,--defsym=__flash_size=256k,--defsym=__ram=0x20000000,--defsym=__ram_size=64k"
    run(*CORTEX_M3, "--oslib=semihost", memory, *BOARD_TEST, ROOT / "sdk/micro/tests/board.c", cwd=tmp_path)
    qemu = "qemu-system-arm -M mps2-an385 -nographic -nic none -monitor none -serial none -semihosting-config enable=on"
    client_bytes = int(re.search(r"a client of (\d+)", run(*qemu.split(), "-kernel", tmp_path / "board"))[1])

    # With all that it needs of the C library and of the compiler's.
    run(*CORTEX_M3, "-fstack-usage", "-c", SOURCE, "-o", "micro.o", cwd=tmp_path)
    run(*CORTEX_M3, "-nostdlib", "-r", "-Wl,--no-gc-sections", "micro.o", "-lc", "-lgcc", "-o", "whole.o", cwd=tmp_path)
    own, whole = (
        line.split() for line in run("arm-none-eabi-size", "micro.o", "whole.o", cwd=tmp_path).splitlines()[1:]
    )
    code, data, zeroed = int(whole[0]), int(own[1]), int(own[2])
    # Nothing recurses, and no chain of calls has over six of its functions.
    frames = sorted(int(line.split("\t")[1]) for line in (tmp_path / "micro.su").read_text().splitlines())
    print(f"{code} bytes of code, a client of {client_bytes}, a stack of at most {sum(frames[-6:])}")
    assert run("arm-none-eabi-nm", "-u", tmp_path / "whole.o") == ""
    assert code < 8192 and data + zeroed + client_bytes + sum(frames[-6:]) + 1024 < 2048


def test_receipts_are_recognised_at_every_length(gateway, micro_library):
    board, lengths = Board(micro_library, gateway, 8192), [*range(300), *range(950, 1100), 2000, 3500]
    for length in lengths:
        assert board.write("a", TIME + length, [("t", "text", "x" * length)]) == OK
        board.drain()
    assert gateway.values("a", "t") == ["x" * length for length in lengths]


def test_floats_are_stored_as_they_print(gateway, micro_library):
    board, generator = Board(micro_library, gateway), numpy.random.default_rng(1)
    anywhere = generator.integers(0x2F80_0000, 0x5B00_0000, 20_000, numpy.uint32).view(numpy.float32)
    floats = [*anywhere, *numpy.float32(generator.integers(-99999, 99999, 5000) / 100)]
    floats += [numpy.float32(2.0**power) for power in range(-32, 56)]
    extremes = numpy.float32([1e-45, 3e-39, -1e-20, 3.4e38, -0.0])
    for place, value in enumerate([*floats, *extremes]):
        board.write_with_room("a", TIME + place, [("v", "f32", float(value))])
    board.drain()
    assert list(map(float, gateway.values("a", "v"))) == [*(float(str(one)) for one in floats), *map(float, extremes)]


def test_many_devices_and_names_that_come_and_go(gateway, micro_library):
    board, generator, written = Board(micro_library, gateway, 60_000), random.Random(1), {}
    for place in range(3000):
        device, names = f"d{generator.randrange(300)}", generator.sample(range(400), generator.randint(1, 5))
        metrics = {f"m{name}" + "x" * (name % 100 == 0) * 250: generator.randrange(-9999, 9999) for name in names}
        board.write_with_room(device, TIME + place, [(name, "i64", value) for name, value in metrics.items()])
        written.setdefault(device, {})[TIME + place] = metrics
    board.drain()
    assert {device: gateway.points(device) for device in written} == written


def test_only_its_own_receipt_frees_a_batch_and_uptimes_get_their_times(gateway, micro_library):
    board, before = Board(micro_library, gateway, 512), time.time_ns()
    count = 0
    while (status := board.write("a", None, [("n", "i64", count)])) == OK:
        count += 1
    after = time.time_ns()
    assert status == FULL and board.exchange() == OK and gateway.points("a") == {}

    late = board.send(board.poll())
    assert board.poll() is None
    board.call("resend")
    again = board.send(board.poll())
    assert (board.receive(late), board.receive(again), board.receive(again)) == (STALE, OK, STALE)
    board.drain()
    assert gateway.values("a", "n") == list(range(count))
    assert all(before - 10**9 < nanos < after + 10**9 for nanos in gateway.points("a"))


def test_a_late_receipt_tells_no_time_and_an_earlier_uptime_is_kept(gateway, micro_library):
    board = Board(micro_library, gateway)
    for seconds in (3600, -3540):
        board.booted -= seconds
        assert board.write("a", None, [("n", "i64", seconds)]) == OK
    board.booted -= 3540
    receipt = board.send(board.poll())
    board.booted -= 2
    assert board.receive(receipt) == REFUSED
    board.drain()
    earlier, later = gateway.points("a")
    assert gateway.values("a", "n") == [-3540, 3600] and later - earlier > 3500 * 10**9


def test_a_quota_keeps_the_batch_and_a_wrong_time_does_not(stopped_gateway, micro_library):
    gateway = stopped_gateway
    gateway.start("--max-devices=1")
    board, one = Board(micro_library, gateway), [("n", "i64", 1)]
    assert {board.write("a", 5, one), board.write("", TIME, one), board.write("a", TIME, one * 2)} == {INVALID}
    assert board.write("a", TIME, [("t", "text", "x" * 1000)]) == INVALID
    assert board.write("a", TIME, one) == board.write("a", 2 * TIME, one) == OK
    assert board.exchange() == REJECTED and board.is_drained()

    assert board.write("b", TIME, one) == board.write("b", TIME, [("_saltline.n", "i64", 1)]) == OK
    assert [board.exchange() for _ in range(3)] == [REFUSED] * 3 and not board.is_drained()
    assert [reject["code"] for reject in gateway.call("/rejects")["rejects"]] == ["too_many_devices", "time_in_future"]


def test_it_builds_with_cmake_and_from_cpp(tmp_path):
    run("cmake", "-S", ROOT / "sdk/micro", "-B", tmp_path)
    run("cmake", "--build", tmp_path)
    Path(tmp_path / "a.cpp").write_text("#include <saltline_micro.h>\nint main() { return saltline_int(0, 0).bits; }")
    run("c++", *WARNINGS, "-I", SOURCE.parent, "a.cpp", "libsaltline_micro.a", cwd=tmp_path)
    run(tmp_path / "a.out")
