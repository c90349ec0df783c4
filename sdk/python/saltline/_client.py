"""Writing points."""

import asyncio
import json
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from multiprocessing import util as multiprocessing_util
from typing import Any

from . import _native
from ._errors import DiskError, InvalidPointError
from ._model import Path, Point, Tls
from ._waiting import wait, wait_async


@dataclass(frozen=True)
class Command:
    """A command for a device."""

    device: str
    id: str | None
    """The id that its sender was given. None for a message that was published on the topic directly."""
    payload: bytes

    def json(self) -> Any:
        return json.loads(self.payload)


@dataclass(frozen=True)
class Stats:
    """Where a client's points are, counted since it was opened."""

    queued: int
    refused: int
    stored: int
    rejected: int
    superseded: int
    discarded: int
    dropped: int
    lost: int
    retried: int
    spool_bytes: int
    damaged_bytes: int
    """Bytes of the spool that failed their checksums when it was opened."""
    connected: bool
    obstacle: str | None
    """What last kept points from being stored."""
    command_obstacle: str | None


class Client(_native.Writer):
    """Writes points to a gateway, through a spool folder that holds them until they are stored.

    It works while the gateway is down, and serves any number of devices and threads. Durations are in seconds.
    """

    def __init__(
        self,
        url: str,
        spool: Path,
        *,
        token: str | None = None,
        credentials: tuple[str, str] | None = None,
        tls: Tls | None = None,
        allow_plaintext: bool = False,
        client_id: str | None = None,
        backfill: bool = False,
        spool_bytes_max: int = 256 << 20,
        wait_when_full: float = 0,
        drop_oldest: bool = False,
        sync_interval: float = 1,
        send_interval: float = 0,
        time_tolerance: float = 1,
        clock_synced_file: Path | None = None,
        on_command: Mapping[str, Callable[[Command], object]] | None = None,
    ) -> None:
        settings = dict(locals())
        # Absolute, so that a program can change its working folder.
        settings["spool"] = os.path.abspath(spool)
        settings["on_command"] = {device: _with_command(handle) for device, handle in (on_command or {}).items()}
        del settings["self"]
        self._open(settings)
        # Unlike atexit, this also runs when a process of multiprocessing ends.
        multiprocessing_util.Finalize(self, _sync_at_exit, (weakref.ref(self),), exitpriority=0)

    def write_dataframe(
        self,
        frame: object,
        device_id: str | None = None,
        *,
        device_column: str | None = None,
        time_column: str = "time",
    ) -> None:
        """Queues a point for each row of a pandas, polars or Arrow frame. Every other column is a metric.

        The rows are all of `device_id`, or else name their devices in `device_column`, which is "device" by default.
        A pandas frame's times may be its index.
        """
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(frame, pandas.DataFrame):
            frame = _arrow_table(frame, time_column)
        if not hasattr(frame, "__arrow_c_stream__"):
            raise TypeError(f"a frame must be of pandas, polars or Arrow, not {type(frame).__name__}")
        self._write_frame(frame, device_id, device_column, time_column)

    def flush(self, timeout: float = 30) -> None:
        """Sends everything now, and returns only once the gateway has stored all written since the last flush."""
        wait(self._flush(timeout))

    async def flush_async(self, timeout: float = 30) -> None:
        await wait_async(self._flush(timeout))

    def sync(self) -> None:
        """Returns once all that was written would survive a power cut. It does not wait for the gateway."""
        wait(self._sync())

    async def sync_async(self) -> None:
        await wait_async(self._sync())

    def stats(self) -> Stats:
        return Stats(**self._stats())

    def refused_points(self, limit: int = 1000) -> list[Point]:
        """The points that the gateway refuses for now, and the client keeps trying."""
        return [Point(*row) for row in self._refused_points(limit)]

    def discard_refused(self, points: Iterable[Point] | None = None) -> int:
        """Gives up on these refused points, or on all, and returns how many."""
        return self._discard_refused(None if points is None else {(point.device, point.nanos) for point in points})

    def close(self) -> None:
        """Syncs the spool, and leaves what is unsent for the next client of that folder."""
        self._close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


def _with_command(handle: Callable[[Command], object]) -> Callable[[str, str | None, bytes], None]:
    def call(device: str, command_id: str | None, payload: bytes) -> None:
        outcome = handle(Command(device, command_id, payload))
        if asyncio.iscoroutine(outcome):
            outcome.close()
            raise TypeError("on_command needs a plain function; pass a coroutine to asyncio.run_coroutine_threadsafe")

    return call


def _arrow_table(frame: Any, time_column: str) -> object:
    import pandas
    import pyarrow

    if time_column not in frame.columns and isinstance(frame.index, pandas.DatetimeIndex):
        frame = frame.rename_axis(time_column)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    try:
        return pyarrow.Table.from_pandas(frame, preserve_index=False)
    except pyarrow.ArrowException as error:
        raise InvalidPointError(f"each column must hold one type of value: {error}") from error


def _sync_at_exit(reference: "weakref.ref[Client]") -> None:
    client = reference()
    try:
        if client is not None:
            client._prepare_for_exit()
    except DiskError as error:
        print(f"saltline: points were lost at exit: {error}", file=sys.stderr)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.after_fork)
