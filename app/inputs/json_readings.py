"""Readings as JSON, from HTTP or MQTT."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple
from pydantic_core import from_json

from faultwatch.app import limits
from faultwatch.app.errors import InvalidError
from faultwatch.app.ingest.batch import NO_TIME, Batch, check_sensors
from faultwatch.app.times import EARLIEST, EPOCH, SECOND, Times, from_unix, parse_time

Timezones = Callable[[str], str]
UNIFORM_BYTES = 8000
_KEYS = {"asset", "time", "values"}
_SHAPE = 'A reading looks like {"asset": "pump-1", "time": "2026-05-01T10:00:00Z", "values": {"pressure": 3.1}}.'


def parse(body: bytes, timezones: Timezones, asset: str | None = None) -> Batch:
    """A request's body. A long list whose readings are all alike skips the dictionaries."""
    if len(body) > UNIFORM_BYTES:
        with suppress(InvalidError, TypeError, ValueError, LookupError, OverflowError):
            return _uniform(body)
    return to_batch(load(body), timezones, asset)


def load(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=True)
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
        except (TypeError, KeyError, AttributeError):
            batch.rejected[index] = f"`asset` or `values` is missing or of the wrong type. {_SHAPE}"

    for sensors, indices in shapes.items():
        group = items if len(indices) == len(items) else [items[i] for i in indices]
        try:
            times, values = (
                _quick_times([item["time"] for item in group]),
                _values(group, len(sensors)),
            )
        except (TypeError, ValueError, OverflowError):
            indices, times = _one_by_one(batch, items, indices, timezones)
            group = [items[i] for i in indices]
            values = _values(group, len(sensors))
        batch.add(
            [item["asset"] for item in group], sensors, times, values, np.array(indices, np.int64)
        )
    return batch


def _uniform(body: bytes) -> Batch:
    """Raises unless every reading is well formed, and has the sensors of the first."""
    sensors = tuple(from_json(body[: body.index(b"}") + 1], allow_partial=True)[0]["values"])
    items = _decoder(sensors).decode(body)
    batch, count = Batch(len(items)), len(items)
    cells = chain.from_iterable([astuple(item.values) for item in items])
    values = np.fromiter(cells, np.float64, count * len(sensors)).reshape(count, len(sensors))
    times = _quick_times([item.time for item in items])
    batch.add([item.asset for item in items], sensors, times, values, np.arange(count))
    return batch


@lru_cache(256)
def _decoder(sensors: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    check_sensors(sensors)
    struct: Any = partial(msgspec.defstruct, forbid_unknown_fields=True, gc=False)
    names = {f"s{slot}": name for slot, name in enumerate(sensors)}
    values = struct("Values", [(field, float | bool | None) for field in names], rename=names)
    reading = struct(
        "Reading", [("asset", str), ("values", values), ("time", str | int | float | None, None)]
    )
    return msgspec.json.Decoder(list[reading])  # type: ignore[valid-type]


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
    except (TypeError, ValueError, OverflowError):
        raise InvalidError(
            f"The value of {name!r:.60}, {value!r:.60}, is not a number: send a number, true, false or null."
        ) from None
