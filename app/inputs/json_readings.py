"""Readings as JSON, from HTTP or MQTT."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from pydantic_core import from_json

from faultwatch.app import limits
from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.ingest.batch import NO_TIME, Batch, check_size
from faultwatch.app.times import EARLIEST, EPOCH, SECOND, Times, from_unix, parse_time

Timezones = Callable[[str], str]
# Also the limit for one reading, which the most sensors with the longest names do not reach.
PART_BYTES = 2**20
_BOM = b"\xef\xbb\xbf"
_MARKS = np.isin(np.arange(256), list(b'"{}[],'))
_NESTING = np.isin(np.arange(256), list(b"{[")).astype(int) - np.isin(np.arange(256), list(b"}]"))
_KEYS = {"asset", "time", "values"}
_SHAPE = 'A reading looks like {"asset": "pump-1", "time": "2026-05-01T10:00:00Z", "values": {"pressure": 3.1}}.'


def parse(body: bytes, timezones: Timezones, asset: str | None = None) -> Batch:
    """A request's body. A long list is read a part at a time, so that memory stays flat."""
    body = body.removeprefix(_BOM)
    if len(body) <= PART_BYTES:
        return to_batch(load(body), timezones, asset)
    parts = _parts(body)
    batches = [to_batch(load(b"[%b]" % body[start:end]), timezones, asset) for start, end in parts]
    return Batch.join(batches)


def _parts(body: bytes) -> list[tuple[int, int]]:
    """Where to cut a long list between its items. Raises as soon as they prove too many or too large."""
    # With escapes blanked, every other quote opens a string.
    text = np.frombuffer(body.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    start, end = len(body) - len(body.lstrip()), len(body.rstrip()) - 1
    if body[start : start + 1] != b"[":
        raise (
            _too_long()
            if body[start : start + 1] == b"{"
            else InvalidError(f"The body is not a list. {_SHAPE}", "body")
        )
    if body[end:][:1] != b"]":
        raise InvalidError(f"The body is not JSON: its list does not end. {_SHAPE}", "body")
    parts, count, start = [], 1, start + 1
    while True:
        window = text[start : min(start + PART_BYTES, end)]
        marks = np.flatnonzero(_MARKS[window])
        kinds = window[marks]
        outside = np.cumsum(kinds == ord('"')) % 2 == 0
        depth = np.cumsum(_NESTING[kinds] * outside)
        commas = marks[(kinds == ord(",")) & outside & (depth == 0)]
        count += len(commas)
        check_size(count)
        if start + len(window) >= end:
            return [*parts, (start, end)]
        if not len(commas):
            raise _too_long()
        parts.append((start, start + int(commas[-1])))
        start += int(commas[-1]) + 1


def _too_long() -> TooLargeError:
    return TooLargeError(f"The limit for one reading is {PART_BYTES // 2**20} MiB.", "body")


def load(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(_BOM), allow_inf_nan=True)
    except ValueError as error:
        raise InvalidError(f"The body is not JSON: {error}. {_SHAPE}", "body") from None


def to_batch(document: Any, timezones: Timezones, asset: str | None = None) -> Batch:
    """`asset` is for readings that name none. `timezones` is asked only about times with no offset."""
    items = document if isinstance(document, list) else [document]
    batch = Batch(len(items))
    shapes: dict[tuple[str, ...], list[int]] = {}
    for index, item in enumerate(items):
        try:
            if len(item) != 3 or "time" not in item or type(item["asset"]) is not str:
                _complete(item, asset)
            shapes.setdefault(tuple(item["values"].keys()), []).append(index)
        except InvalidError as error:
            batch.rejected[index] = str(error)
        except TypeError, KeyError, AttributeError:
            batch.rejected[index] = f"`asset` or `values` is missing or of the wrong type. {_SHAPE}"

    for sensors, indices in shapes.items():
        group = items if len(indices) == len(items) else [items[i] for i in indices]
        try:
            times, values = (
                _quick_times([item["time"] for item in group]),
                _values(group, len(sensors)),
            )
        except TypeError, ValueError, OverflowError:
            indices, times = _one_by_one(batch, items, indices, timezones)
            group = [items[i] for i in indices]
            values = _values(group, len(sensors))
        batch.add(
            [item["asset"] for item in group], sensors, times, values, np.array(indices, np.int64)
        )
    return batch


def _complete(item: dict[str, Any], asset: str | None) -> None:
    # A mistyped `time` must not pass for a reading with none.
    if unknown := sorted(item.keys() - _KEYS):
        raise InvalidError(f"{unknown[0]!r:.60} is not a field of a reading. {_SHAPE}")
    item.setdefault("time", None)
    if not isinstance(item.setdefault("asset", asset), str):
        raise TypeError


def _values(group: list[Any], width: int) -> np.ndarray:
    cells = chain.from_iterable([item["values"].values() for item in group])
    return np.fromiter(cells, np.float64, len(group) * width).reshape(len(group), width)


def _quick_times(stamps: list[Any]) -> Times:
    """The times, if they are all of one plain kind. Anything else raises, for a closer look."""
    kinds = set(map(type, stamps))
    if kinds == {type(None)}:
        return np.array([NO_TIME] * len(stamps))
    if kinds <= {int, float}:
        times = from_unix(np.array(stamps, np.float64))
        first, last = times.min(), times.max()
    else:
        # A float holds these seconds to the microsecond until the year 2106.
        seconds = [
            (moment - EPOCH).total_seconds() for moment in map(datetime.fromisoformat, stamps)
        ]
        times = np.rint(np.array(seconds) * SECOND).astype(np.int64)
        first, last = min(seconds) * SECOND, max(seconds) * SECOND
    if first < EARLIEST or last > 2**32 * SECOND:
        raise ValueError
    return times


def _one_by_one(
    batch: Batch, items: list[Any], indices: list[int], timezones: Timezones
) -> tuple[list[int], Times]:
    zone_of = cache(lambda asset: "UTC" if limits.name_problem(asset) else timezones(asset))
    good, times = [], []
    for index in indices:
        item = items[index]
        try:
            for name, value in item["values"].items():
                _check_value(name, value)
            stamp = item["time"]
            zone = zone_of(item["asset"]) if isinstance(stamp, str) else "UTC"
            times.append(NO_TIME if stamp is None else parse_time(stamp, zone))
            good.append(index)
        except InvalidError as error:
            batch.rejected[index] = str(error)
    return good, np.array(times, np.int64)


def _check_value(name: str, value: Any) -> None:
    try:
        if value is not None:
            float(value)
    except TypeError, ValueError, OverflowError:
        raise InvalidError(
            f"The value of {name!r:.60}, {value!r:.60}, is not a number: send a number, true, false or null."
        ) from None
