"""Readings as JSON, from HTTP or MQTT."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from itertools import chain, repeat
from operator import floordiv, itemgetter, sub
from typing import Any

import numpy as np
from pydantic_core import from_json

from faultwatch.app import limits
from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.ingest.batch import NO_TIME, Batch, check_size
from faultwatch.app.times import EARLIEST, EPOCH, LATEST, MICROSECOND, Times, from_unix, parse_time

Timezones = Callable[[str], str]
# Also the limit for one reading, which the most sensors with the longest names do not reach.
PART_BYTES = 2**20
_BOM = b"\xef\xbb\xbf"
_MARKS = np.isin(np.arange(256), list(b'"{}[],'))
_NESTING = np.isin(np.arange(256), list(b"{[")).astype(int) - np.isin(np.arange(256), list(b"}]"))
_ASSET, _TIME, _VALUES = map(itemgetter, ("asset", "time", "values"))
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
    parts: list[tuple[int, int]] = []
    count, start = 1, start + 1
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
    last, alike = None, []
    for index, item in enumerate(items):
        try:
            if len(item) != 3 or "time" not in item or type(item["asset"]) is not str:
                _complete(item, asset)
            # Comparing with the last is quicker than hashing, as the decoder shares equal keys.
            if (sensors := tuple(item["values"].keys())) != last:
                last, alike = sensors, shapes.setdefault(sensors, [])
            alike.append(index)
        except InvalidError as error:
            batch.rejected[index] = str(error)
        except TypeError, KeyError, AttributeError:
            batch.rejected[index] = f"`asset` or `values` is missing or of the wrong type. {_SHAPE}"

    for sensors, indices in shapes.items():
        group = items if len(indices) == len(items) else [items[i] for i in indices]
        try:
            times, values = _quick_times(list(map(_TIME, group))), _values(group, len(sensors))
        except TypeError, ValueError, OverflowError:
            indices, times = _one_by_one(batch, items, indices, timezones)
            group = [items[i] for i in indices]
            values = _values(group, len(sensors))
        batch.add(list(map(_ASSET, group)), sensors, times, values, np.array(indices, np.int64))
    return batch


def _complete(item: dict[str, Any], asset: str | None) -> None:
    # A mistyped `time` must not pass for a reading with none.
    if unknown := sorted(item.keys() - _KEYS):
        raise InvalidError(f"{unknown[0]!r:.60} is not a field of a reading. {_SHAPE}")
    item.setdefault("time", None)
    if not isinstance(item.setdefault("asset", asset), str):
        raise TypeError


def _values(group: list[Any], width: int) -> np.ndarray:
    cells = chain.from_iterable(map(dict.values, map(_VALUES, group)))
    return np.fromiter(cells, np.float64, len(group) * width).reshape(len(group), width)


def _quick_times(stamps: list[Any]) -> Times:
    """The times, if they are all of one plain kind. Anything else raises, for a closer look."""
    if type(stamps[0]) is str:
        # A time with no offset cannot be subtracted from one that has.
        spans = map(sub, map(datetime.fromisoformat, stamps), repeat(EPOCH))
        micros = list(map(floordiv, spans, repeat(MICROSECOND)))
    elif (kinds := set(map(type, stamps))) == {type(None)}:
        return np.array([NO_TIME] * len(stamps))
    elif kinds <= {int, float}:
        micros = from_unix(np.array(stamps, np.float64)).tolist()
    else:
        raise TypeError
    if min(micros) < EARLIEST or max(micros) > LATEST:
        raise ValueError
    return np.array(micros, np.int64)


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
