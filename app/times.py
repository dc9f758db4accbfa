"""Times: Unix microseconds inside, RFC 3339 outside."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.errors import InvalidError

Times = NDArray[np.int64]
Clock = Callable[[], int]

SECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
EARLIEST = (datetime(1900, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND
LATEST = (datetime(9999, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND

_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")


def system_clock() -> int:
    return time.time_ns() // 1000


def from_unix(numbers: NDArray[np.float64]) -> Times:
    """Unix seconds, or milliseconds from 1e11 up. Nonsense lands outside EARLIEST to LATEST."""
    numbers = np.clip(np.nan_to_num(numbers, nan=1e15), -1e12, 1e15)
    unit = np.where(numbers >= 1e11, 1000, SECOND)
    whole = np.floor(numbers)
    return whole.astype(np.int64) * unit + np.rint((numbers - whole) * unit).astype(np.int64)


def parse_time(value: object, timezone: str = "UTC", field: str = "time") -> int:
    """Read RFC 3339 or a Unix time. A time with no offset is in `timezone`."""
    try:
        if isinstance(value, str) and not _NUMBER.fullmatch(value):
            micros = (
                _localise(datetime.fromisoformat(value.upper()), timezone, field) - EPOCH
            ) // MICROSECOND
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            micros = int(from_unix(np.array([float(value)]))[0])
        else:
            raise ValueError(value)
    except ValueError, OverflowError:
        raise InvalidError(
            f"{field} {value!r:.60} is not a time: use RFC 3339, such as 2026-05-01T10:00:00Z "
            "(in a URL, write + as %2B), or Unix seconds.",
            field,
        ) from None
    if not EARLIEST <= micros <= LATEST:
        raise InvalidError(
            f"{field} {value!r:.60} is outside the years 1900 to 9998: "
            "Unix times are in seconds or milliseconds.",
            field,
        )
    return micros


def parse_range(
    start: object, end: object, timezone: str, fields: tuple[str, str] = ("from", "to")
) -> tuple[int, int]:
    """Either end may be None, for a range that is open there."""
    first = EARLIEST if start is None else parse_time(start, timezone, fields[0])
    last = LATEST if end is None else parse_time(end, timezone, fields[1])
    if first > last:
        raise InvalidError(f"`{fields[0]}` is after `{fields[1]}`: swap them.", fields[0])
    return first, last


def _localise(moment: datetime, timezone: str, field: str) -> datetime:
    if moment.tzinfo:
        return moment
    local = moment.replace(tzinfo=ZoneInfo(timezone))
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise InvalidError(
            f"{field} {moment.isoformat()} is ambiguous or does not exist in {timezone}, "
            "where the clocks change then: add its offset, such as +01:00.",
            field,
        )
    return local


def to_datetime(micros: int) -> datetime:
    return EPOCH + micros * MICROSECOND


def format_time(micros: int) -> str:
    return f"{to_datetime(micros):%Y-%m-%dT%H:%M:%S.%f}Z"


def format_times(micros: Times) -> list[str]:
    return np.datetime_as_string(micros.astype("datetime64[us]"), timezone="UTC").tolist()


def describe_duration(seconds: float) -> str:
    """A rough duration for a sentence, such as '3 days'."""
    for name, length in (("year", 31_557_600), ("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {name}s"
    return "1 second" if round(seconds) == 1 else f"{seconds:.0f} seconds"
