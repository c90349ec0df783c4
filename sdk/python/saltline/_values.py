"""Times and values that are not of a built-in type. The native part calls these."""

import numbers
import sys
from datetime import datetime, timedelta
from decimal import Decimal

from ._errors import InvalidPointError
from ._model import EPOCH, Value


def nanos_of(time: object) -> int:
    if not isinstance(time, datetime):
        raise TypeError(f"a time must be an aware datetime or a saltline.Timestamp, not {type(time).__name__}")
    if time.tzinfo is None or time.utcoffset() is None:
        raise InvalidPointError(
            f"the time {time} has no zone; use datetime.now(timezone.utc), or astimezone() for local time"
        )
    # A pandas.Timestamp has nanoseconds too.
    return (time - EPOCH) // timedelta(microseconds=1) * 1000 + int(getattr(time, "nanosecond", 0))


def plain(name: str, value: object) -> Value | None:
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and value is pandas.NA:
        return None
    if numpy and isinstance(value, numpy.bool_):
        return bool(value)
    if numpy and isinstance(value, numpy.float32 | numpy.float16):
        # The number that it prints as: widened directly, 21.3 would become 21.299999237060547.
        return float(numpy.format_float_scientific(numpy.float32(value)))
    if isinstance(value, numbers.Integral) and not (numpy and isinstance(value, numpy.timedelta64)):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Decimal):
        if not value.is_finite() or Decimal(repr(float(value))) == value:
            return float(value)
        if abs(value) < 2**64 and value == int(value):
            return int(value)
        raise InvalidPointError(f"the value of {name!r} has more digits than a float keeps; round it")
    raise TypeError(f"the value of {name!r} must be a number, a boolean, text or None, not {type(value).__name__}")
