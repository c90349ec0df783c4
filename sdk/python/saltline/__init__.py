"""Write sensor readings to a Saltline gateway without losing them, and read them back.

with saltline.Client("mqtt://localhost:1883", "spool") as client:
    client.write_point("boiler-1", datetime.now(UTC), {"temp": 71.5, "mode": "eco"})
    client.flush(timeout=5)
frame = saltline.Reader("http://localhost:8183").last_hour("boiler-1").to_pandas()
"""

from ._client import Client, Command, Stats
from ._errors import (
    ClosedError,
    ConfigError,
    DiskError,
    Error,
    FlushTimeoutError,
    InvalidPointError,
    LostError,
    ReadError,
    RefusedError,
    RejectedError,
    SpoolFullError,
    SpoolLockedError,
)
from ._model import Point, Tls, Value
from ._native import Timestamp
from ._reader import Points, Reader

__all__ = [
    "Client",
    "ClosedError",
    "Command",
    "ConfigError",
    "DiskError",
    "Error",
    "FlushTimeoutError",
    "InvalidPointError",
    "LostError",
    "Point",
    "Points",
    "ReadError",
    "Reader",
    "RefusedError",
    "RejectedError",
    "SpoolFullError",
    "SpoolLockedError",
    "Stats",
    "Timestamp",
    "Tls",
    "Value",
]
