"""A message's payload as readings, in the shape that POST /readings takes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from faultwatch.app import metrics
from faultwatch.app.errors import InvalidError
from faultwatch.app.ingest.batch import SAME_READING
from faultwatch.app.inputs import json_readings, line_protocol
from faultwatch.app.times import format_time

_WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0, "null": None}
_TIME_KEY = re.compile(r"time|ts|timestamp|datetime|last_?seen|unixtime", re.IGNORECASE)
# Digits with a leading zero, or very many of them, are a serial number.
_DECIMAL = re.compile(r"-?(?:0|[1-9]\d{0,8})(?:\.\d+)?")
_LONGEST_LIST = 16  # channels or phases. A longer one is a waveform or a log.


def read(payload: bytes, names: dict[str, str], naming: line_protocol.Naming) -> list[Any]:
    """`names` are the topic's. An item that is an InvalidError stands for a line that is no reading."""
    asset, sensor = names.get("asset"), names.get("sensor")
    if payload.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] not in (b"{", b"["):
        if sensor is None:
            return list(_lines(payload, replace(naming, asset=asset)))
        text = payload.decode().strip().strip('"').lower()
        value = _WORDS[text] if text in _WORDS else float(text)
        return [{"asset": asset, "values": {sensor: value}}]
    document = json_readings.load(payload)
    if asset is None and _is_by_device(document):
        return [_reading(item, name, None) for name, items in document.items() for item in items]
    items = document if isinstance(document, list) else [document]
    return [_reading(item, asset, sensor) for item in items]


def _is_by_device(document: Any) -> bool:
    """Whether it is a gateway's {"pump-1": [reading, …], …}."""
    lists = document.values() if isinstance(document, dict) else ()
    return bool(lists) and all(isinstance(items, list) for items in lists)


def _reading(item: Any, asset: str | None, sensor: str | None) -> Any:
    if not isinstance(item, dict):
        return item
    if "values" in item or asset is None:
        if "ts" in item and "time" not in item:
            item["time"] = item.pop("ts")
        # A device may send its state, as text, beside its numbers.
        if isinstance(values := item.get("values"), dict):
            pairs = ((k, _WORDS.get(v.lower(), v) if _is_text(v) else v) for k, v in values.items())
            numbers = {key: value for key, value in pairs if not _is_text(value)}
            metrics.SKIPPED_FIELDS.inc(len(values) - len(numbers) if numbers else 0)
            item["values"] = numbers or values
        return item if asset is None else {"asset": asset} | item
    leaves = list(_leaves(item, () if sensor is None else (sensor,)))
    # A time deep inside is that of some event, and not of the message.
    stamps = [(len(path), value) for path, value in leaves if _TIME_KEY.fullmatch(path[-1])]
    depth = 2 + (sensor is not None)
    times = (_certain(value) for deep, value in sorted(stamps, key=lambda x: x[0]) if deep <= depth)
    if sensor is not None and "value" in item and not isinstance(item["value"], dict | list):
        if str(item.get("quality", item.get("status"))).lower().startswith("bad"):
            return InvalidError("Its quality is bad.")
        leaves = [((sensor,), item["value"])]
    values = {
        ".".join(path): number
        for path, value in leaves
        if not (path != (sensor,) and (_TIME_KEY.fullmatch(path[-1]) or path[-1].endswith("_ts")))
        and (number := _number(value)) is not None
    }
    if not values:
        return InvalidError("It holds no number.")
    return {"asset": asset, "time": next(filter(None, times), None), "values": values}


def _is_text(value: Any) -> bool:
    """A word, and no attempt at a number."""
    return isinstance(value, str) and not re.fullmatch(
        r"[\d\s,+-]*\.?\d+(?:[eE][+-]?\d+)?\s*", value
    )


def _leaves(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(node, list):
        node = dict(enumerate(node)) if len(node) <= _LONGEST_LIST else {}
    if not isinstance(node, dict):
        yield path, node
        return
    for key, inner in node.items():
        yield from _leaves(inner, (*path, str(key)))


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        return float(value) if _DECIMAL.fullmatch(value) else _WORDS.get(value.lower())
    return value


def _certain(stamp: Any) -> str | float | None:
    """The time, if it is a Unix time or has an offset, and its clock has been set."""
    if isinstance(stamp, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(stamp)
            return stamp if moment.tzinfo and moment.year > 2001 else None
    with suppress(TypeError, ValueError, OverflowError):
        number = float(stamp)
        return next(
            (number / unit for unit in (1, 1e3, 1e6, 1e9) if 1e9 < number / unit < 5e9), None
        )
    return None


def _lines(payload: bytes, naming: line_protocol.Naming) -> Iterator[Any]:
    batch = line_protocol.to_batch(payload, "auto", naming)
    found: dict[int, Any] = {line: InvalidError(why) for line, why in batch.rejected.items()}
    for block in batch.blocks:
        columns = block.index.tolist(), block.assets, block.times.tolist(), block.values.tolist()
        for line, asset, time, values in zip(*columns, strict=True):
            found[line] = {
                "asset": asset,
                "time": format_time(time) if time > SAME_READING else None,
                "values": dict(zip(block.sensors, values, strict=True)),
            }
    return (found[line] for line in sorted(found))
