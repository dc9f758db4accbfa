"""InfluxDB line protocol."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from faultwatch.app import limits, metrics
from faultwatch.app.arrays import Floats
from faultwatch.app.errors import InvalidError
from faultwatch.app.ingest.batch import NO_TIME, SAME_READING, Batch
from faultwatch.app.times import EARLIEST, LATEST, Times

NANOSECONDS = {
    **dict.fromkeys(("n", "ns", "nanosecond"), 1),
    **dict.fromkeys(("u", "us", "microsecond"), 10**3),
    **dict.fromkeys(("ms", "millisecond"), 10**6),
    **dict.fromkeys(("s", "second"), 10**9),
    **{"m": 60 * 10**9, "h": 3600 * 10**9, "auto": 0},  # the last goes by each time's size
}

# The limit for one line. Lines are also read about this much at a time, so that memory stays flat.
PART_BYTES = 2**20

_KEY = r"(?:[^\\,= \n]|\\.)++"
_SERIES = re.compile(rf"((?:[^\\,]|\\.)++)((?:,{_KEY}=(?:[^\\,]|\\.)++)*+)")
_TAG = re.compile(rf",({_KEY})=((?:[^\\,]|\\.)++)")
_ESCAPE = re.compile(r"\\([,= ])")
_BOOLEANS = {
    **dict.fromkeys(("t", "T", "true", "True", "TRUE"), 1.0),
    **dict.fromkeys(("f", "F", "false", "False", "FALSE"), 0.0),
}
_SHAPE = "a line looks like `pump,asset=pump-1 pressure=3.1,current=11.8 1777629600000000000`"


@dataclass(frozen=True)
class Naming:
    asset_tag: str = "asset"
    drop: tuple[str, ...] = ()  # tags, and `measurement`
    asset: str | None = None  # of lines that have no such tag

    def names(self, head: str) -> tuple[str, str] | None:
        """The asset, and what goes before each field's name. None if the tags cannot be read."""
        match = _SERIES.fullmatch(head)
        if match is None:
            return None
        tags = dict(_TAG.findall(match[2]))
        tag = tags.pop(self.asset_tag, None)
        asset = _ESCAPE.sub(r"\1", tag) if tag else self.asset
        # Commas and equals signs stay escaped, or two series could come to one name.
        parts = [f"{key}={value}" for key, value in sorted(tags.items()) if key not in self.drop]
        if "measurement" not in self.drop or not (asset or parts):
            parts.insert(0, match[1])
        series = ",".join(parts).replace("\\ ", " ")
        if asset is None:
            return series, ""
        return asset, f"{series}." if series else ""


def to_batch(body: bytes, precision: str, naming: Naming) -> Batch:
    """A reading's index is its line's, counted from 0."""
    if precision not in NANOSECONDS:
        raise InvalidError(f"`precision` must be one of {', '.join(NANOSECONDS)}.", "precision")
    from faultwatch.app.inputs import line_scanner as scanner  # Numba is slow to import

    body = body.removeprefix(b"\xef\xbb\xbf").rstrip()
    batch = Batch(body.count(b"\n") + 1)  # it refuses too many lines before they are copied again
    body = (body.replace(b"\r\n", b"\n") if b"\r" in body else body) + b"\n"
    text = np.frombuffer(body, np.uint8)
    out = np.empty((4, 2 * min(len(body), PART_BYTES) + 8), np.uint8)
    found, at, number = np.empty((batch.size, 3), np.int64), 0, 0
    while at < len(body):
        sizes = np.zeros(4, np.int64)
        at, number, count = scanner.scan(text, at, number, PART_BYTES, out, sizes, found)
        index, starts, values = found[:count].T.copy()
        for row in np.flatnonzero(values < 0).tolist():
            line = body[starts[row] : starts[row] + 80].partition(b"\n")[0].decode(errors="replace")
            why = _SHAPE if values[row] == scanner.BAD else "the limit for one line is 1 MiB"
            batch.rejected[int(index[row])] = f"{line!r:.80}: {why}."
        # Bytes that are not UTF-8 spoil only the names that hold them.
        heads, keys, cells, stamps = (
            part[:size].tobytes().decode(errors="surrogateescape").split("\n")[:-1]
            for part, size in zip(out, sizes.tolist(), strict=True)
        )
        lines = _Lines(index[values >= 0], heads, stamps, cells)
        for shape, alike in _by_keys(keys, values[values >= 0], lines):
            _add(batch, shape, alike, NANOSECONDS[precision], naming)
    if len(batch.blocks) > 1:
        _join_untimed(batch)
    return batch


def _join_untimed(batch: Batch) -> None:
    """An asset's untimed lines make one reading, until a field comes again."""
    lines = [
        (int(block.index[row]), block, row)
        for block in batch.blocks
        for row in np.flatnonzero(block.times == NO_TIME).tolist()
    ]
    fields: dict[str, set[str]] = {}
    for _, block, row in sorted(lines, key=itemgetter(0)):
        known = fields.setdefault(block.assets[row], set())
        if known and known.isdisjoint(block.sensors):
            block.times[row] = SAME_READING
        else:
            known.clear()
        known.update(block.sensors)


class _Lines(NamedTuple):
    """`cells` has their values as text, line after line. A string is a lone quote there."""

    places: Times
    heads: list[str]
    stamps: list[str]
    cells: list[str]


def _by_keys(keys: list[str], counts: Times, lines: _Lines) -> Iterator[tuple[str, _Lines]]:
    if keys and keys.count(keys[0]) == len(keys):
        yield keys[0], lines
        return
    rows: dict[str, list[int]] = {}
    for row, shape in enumerate(keys):
        rows.setdefault(shape, []).append(row)
    starts = [0, *counts.cumsum().tolist()]
    for shape, own in rows.items():
        cells = [cell for row in own for cell in lines.cells[starts[row] : starts[row + 1]]]
        heads, stamps = ([column[row] for row in own] for column in (lines.heads, lines.stamps))
        yield shape, _Lines(lines.places[own], heads, stamps, cells)


def _add(batch: Batch, shape: str, lines: _Lines, unit: int, naming: Naming) -> None:
    keys = [_ESCAPE.sub(r"\1", key) for key in re.findall(rf"({_KEY})=,", shape)]
    problems: dict[int, str] = {}
    keys, values = _values(keys, lines.cells, problems)
    if not keys:
        return
    times = _times(lines.stamps, unit, problems)

    names = {head: _names(naming, head) for head in set(lines.heads)}
    by_prefix: dict[str, tuple[list[int], list[str]]] = {}
    for row, head in enumerate(lines.heads):
        if (named := names[head]) is None:
            problems[row] = f"its tags cannot be read: {_SHAPE}"
        elif row not in problems:
            rows, assets = by_prefix.get(named[1]) or by_prefix.setdefault(named[1], ([], []))
            rows.append(row)
            assets.append(named[0])
    for row, problem in problems.items():
        batch.rejected[int(lines.places[row])] = f"{lines.heads[row][:80]!r:.80}: {problem}."
    for prefix, (rows, assets) in by_prefix.items():
        # A dot inside a field's name is marked, or `a` with `b.c` would be `a.b` with `c`.
        sensors = tuple(prefix + key.replace(".", "\\.") if prefix else key for key in keys)
        which = slice(None) if len(rows) == len(times) else np.array(rows)
        if len(set(sensors)) < len(keys):
            batch.reject(lines.places[which], "Each field needs a name of its own.")
        else:
            batch.add(assets, sensors, times[which], values[which], lines.places[which])


def _names(naming: Naming, head: str) -> tuple[str, str] | None:
    """A fleet sends the same heads at every scan. Long ones are not kept."""
    return (_known_names if len(head) <= 2 * limits.NAME_LENGTH else Naming.names)(naming, head)


_known_names = lru_cache(2 * limits.ASSETS_A_REQUEST)(Naming.names)


def _values(
    keys: list[str], cells: list[str], problems: dict[int, str]
) -> tuple[list[str], Floats]:
    """The keys that have numbers, and a column for each. Strings are skipped."""
    columns = {}
    for place in range(len(keys)):
        column = cells[place :: len(keys)]
        try:
            columns[place] = np.array(column, np.float64)
        except ValueError:
            strings = [cell == '"' for cell in column]
            metrics.SKIPPED_FIELDS.inc(sum(strings))
            if not all(strings):
                pairs = enumerate(zip(column, strings, strict=True))
                columns[place] = np.array(
                    [np.nan if s else _number(c, row, problems) for row, (c, s) in pairs]
                )
    return [keys[place] for place in columns], np.array(list(columns.values())).T.copy()


def _number(cell: str, row: int, problems: dict[int, str]) -> float:
    try:
        if cell[-1:] in ("i", "u"):
            return float(int(cell[:-1]))
        return _BOOLEANS[cell] if cell in _BOOLEANS else float(cell)
    except ValueError, OverflowError:
        problems[row] = f"{cell!r:.40} is not a number, a boolean or a quoted string"
        return np.nan


def _times(stamps: Sequence[str], unit: int, problems: dict[int, str]) -> Times:
    with suppress(TypeError, ValueError, OverflowError):
        numbers = np.asarray(stamps, np.int64)
        least, most = int(numbers.min()), int(numbers.max())
        common = unit or _unit_of(most)
        if (
            common == (unit or _unit_of(least))
            and 10**16 <= least * common <= most * common < 2**63
        ):
            return numbers * common // 1000
    return np.array([_time(stamp, unit, row, problems) for row, stamp in enumerate(stamps)])


def _unit_of(stamp: int) -> int:
    """InfluxDB 3's rule for `precision=auto`."""
    return next((unit for unit in (10**9, 10**6, 10**3) if abs(stamp) * unit < 5 * 10**18), 1)


def _time(stamp: str, unit: int, row: int, problems: dict[int, str]) -> int:
    if not stamp:
        return NO_TIME
    try:
        micros = int(stamp) * (unit or _unit_of(int(stamp))) // 1000
        # Today's time in a coarser unit, taken for nanoseconds, would fold readings into one.
        if EARLIEST <= micros <= LATEST and not (unit == 1 and 10**6 <= micros < 10**13):
            return micros
    except ValueError:
        pass
    problems[row] = (
        f"{str(stamp)!r:.40} is not a time in the unit of `precision`, which is ns unless it is set"
    )
    return NO_TIME
