"""What can go wrong. The native part raises these by name."""

from ._model import Point, Value


class Error(Exception):
    """The base of them all."""


class ConfigError(Error, ValueError):
    """An address or a setting is not valid."""


class InvalidPointError(Error, ValueError):
    """The point is not valid, and was not written."""


class SpoolFullError(Error):
    """The spool is at its cap, and the point was not written."""


class SpoolLockedError(Error):
    """Another client has this spool folder open."""


class DiskError(Error):
    """The spool cannot be read or written. An open client keeps trying."""


class ClosedError(Error):
    """The client is closed, or belongs to the process that this one was forked from."""


class _FlushError(Error):
    def __init__(self, message: str, points: int = 0) -> None:
        super().__init__(message)
        self.points = points


class FlushTimeoutError(_FlushError, TimeoutError):
    """A flush ran out of time. So many `points` are still in the spool, and the client keeps trying."""


class LostError(_FlushError):
    """So many `points` were dropped from a full spool, or lost to damage."""


class _RefusalError(_FlushError):
    def __init__(
        self, message: str, points: int = 0, code: str = "", latest: tuple[str, int, dict[str, Value]] | None = None
    ) -> None:
        super().__init__(message, points)
        self.code = code
        self.latest = Point(*latest) if latest else None


class RefusedError(_RefusalError):
    """The gateway refuses so many `points` for now, the `latest` for this `code`. The client keeps trying them."""


class RejectedError(_RefusalError):
    """So many `points` are invalid for good, the `latest` for this `code`. The gateway's reject log has them."""


class ReadError(Error):
    """A query has no answer. `status` is the gateway's, if it gave one: 404 for a device that it has never seen."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
