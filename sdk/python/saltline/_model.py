"""What the client and the reader share."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from os import PathLike

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)

Value = bool | int | float | str
Path = str | PathLike[str]


@dataclass(frozen=True, slots=True)
class Point:
    """What a device reported at one time."""

    device: str
    nanos: int
    """Its time, in nanoseconds since 1970."""
    metrics: dict[str, Value]

    @property
    def time(self) -> datetime:
        """Its time in UTC, cut to the microsecond."""
        return EPOCH + timedelta(microseconds=self.nanos // 1000)


@dataclass(frozen=True)
class Tls:
    """PEM files: the authorities to trust in place of the system's, and a certificate to show in place of a token."""

    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
