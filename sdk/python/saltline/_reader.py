"""Reading points."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, overload

from . import _native
from ._model import Point, Tls, Value
from ._waiting import wait, wait_async

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Time = datetime | _native.Timestamp


class Points(Sequence[Point]):
    """A device's points: newest first as a sequence, and oldest first as a frame.

    A frame has the column "time", and one for each metric.
    """

    def __init__(self, device: str, batches: _native.Batches) -> None:
        self.device = device
        self._batches = batches

    def to_arrow(self) -> "pyarrow.Table":
        import pyarrow

        return pyarrow.table(self)

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas
        import pyarrow

        table = self.to_arrow()
        frame = table.to_pandas()
        # By default pandas makes floats of integers with gaps, which rounds large ones.
        exact = {pyarrow.int64(): pandas.Int64Dtype(), pyarrow.uint64(): pandas.UInt64Dtype()}
        exact[pyarrow.bool_()] = pandas.BooleanDtype()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count and column.type in exact:
                frame[name] = column.to_pandas(types_mapper=exact.get)
        return frame

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(_Stream(self))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._batches.arrow_stream()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Point]:
        return iter(self._points)

    @overload
    def __getitem__(self, index: int) -> Point: ...
    @overload
    def __getitem__(self, index: slice) -> list[Point]: ...
    def __getitem__(self, index: int | slice) -> Point | list[Point]:
        return self._points[index]

    def __repr__(self) -> str:
        return f"<{len(self)} points of {self.device!r}>"

    @cached_property
    def _length(self) -> int:
        return len(self._batches)

    @cached_property
    def _points(self) -> list[Point]:
        return [Point(self.device, *row) for row in reversed(self._batches.rows())]


class _Stream:
    """Polars would read a sequence row by row."""

    def __init__(self, points: Points) -> None:
        self.__arrow_c_stream__ = points.__arrow_c_stream__


class Reader:
    """Queries a gateway over HTTP. `timeout` is how many seconds it may be silent."""

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        tls: Tls | None = None,
        allow_plaintext: bool = False,
        timeout: float = 30,
    ) -> None:
        self._settings = (url, token, tls, allow_plaintext, timeout)
        self._own = _native.Queries(*self._settings)

    def last_hour(self, device_id: str, *, metrics: Sequence[str] = ()) -> Points:
        """The device's points from an hour ago on, by the gateway's clock. With `metrics`, only those."""
        return Points(device_id, wait(self._queries.points(device_id, None, metrics)))

    async def last_hour_async(self, device_id: str, *, metrics: Sequence[str] = ()) -> Points:
        return Points(device_id, await wait_async(self._queries.points(device_id, None, metrics)))

    def range(
        self, device_id: str, start: Time | None = None, end: Time | None = None, *, metrics: Sequence[str] = ()
    ) -> Points:
        """The device's points from `start` up to but not including `end`. Either can be left open."""
        return Points(device_id, wait(self._queries.points(device_id, (start, end), metrics)))

    async def range_async(
        self, device_id: str, start: Time | None = None, end: Time | None = None, *, metrics: Sequence[str] = ()
    ) -> Points:
        return Points(device_id, await wait_async(self._queries.points(device_id, (start, end), metrics)))

    def latest(self, device_id: str) -> dict[str, Point]:
        """For each of the device's metrics, a point with its newest value alone."""
        return _latest(device_id, wait(self._queries.latest(device_id)))

    async def latest_async(self, device_id: str) -> dict[str, Point]:
        return _latest(device_id, await wait_async(self._queries.latest(device_id)))

    def devices(self, *, prefix: str | None = None, tags: Mapping[str, str] | None = None) -> list[str]:
        """The ids of all devices, or of those that start with `prefix` and have all of `tags`."""
        return wait(self._queries.devices(prefix, list((tags or {}).items())))

    async def devices_async(self, *, prefix: str | None = None, tags: Mapping[str, str] | None = None) -> list[str]:
        return await wait_async(self._queries.devices(prefix, list((tags or {}).items())))

    @property
    def _queries(self) -> _native.Queries:
        # Its thread stays with the parent of a fork.
        if self._own.is_inherited():
            self._own = _native.Queries(*self._settings)
        return self._own


def _latest(device: str, rows: Mapping[str, tuple[int, Value]]) -> dict[str, Point]:
    return {name: Point(device, nanos, {name: value}) for name, (nanos, value) in rows.items()}
