"""InfluxDB line protocol."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from faultwatch.app import limits, metrics
from faultwatch.app.arrays import Floats
from faultwatch.app.errors import InvalidError
from faultwatch.app.ingest.batch import NO_TIME, Batch
from faultwatch.app.times import EARLIEST, LATEST, Times

NANOSECONDS = {
    **dict.fromkeys(("n", "ns"), 1),
    **dict.fromkeys(("u", "us"), 10**3),
    **{"ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9},
}

# The limit for one line. Lines are also read about this much at a time, so that memory stays flat.
PART_BYTES = 2**20

_KEY = r"(?:[^\\,= \n]|\\.)++"
_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
# A string's value may hold spaces and line ends, so lines are not simply what lies between them.
_FIELDS = rf'(?:[^\\" \n]++|\\.|(?<=[^\\]=){_STRING}(?=[, \t\n]|\Z)|(?<!=)")++'
# The head, fields and time of a line; or nothing, for a comment; or the whole of a bad line.
_LINE = re.compile(
    rf"^[ \t]*+(?:#.*|((?:[^\\ \n]++|\\.)++) ++({_FIELDS})(?: ++(\S++))?[^\S\n]*+$|(.*))",
    re.MULTILINE,
)
_VALUE = re.compile(rf"=(?<!\\=)({_STRING}|[^,=\n]*+(?:(?<=\\)=[^,=\n]*+)*+)")
_EQUALS = re.compile(r"(?<!\\)=")
_KEYS = re.compile(rf"{_KEY}=(?:,{_KEY}=)*+")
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

    def names(self, head: str) -> tuple[str, str] | None:
        """The asset, and what goes before each field's name. None if the tags cannot be read."""
        match = _SERIES.fullmatch(head)
        if match is None:
            return None
        tags = dict(_TAG.findall(match[2]))
        asset = tags.pop(self.asset_tag, None)
        # Commas and equals signs stay escaped, or two series could come to one name.
        parts = [f"{key}={value}" for key, value in sorted(tags.items()) if key not in self.drop]
        if "measurement" not in self.drop or not (asset or parts):
            parts.insert(0, match[1])
        series = ",".join(parts).replace("\\ ", " ")
        if asset is None:
            return series, ""
        return _ESCAPE.sub(r"\1", asset), f"{series}." if series else ""


def to_batch(body: bytes, precision: str, naming: Naming) -> Batch:
    """A reading's index is its line's, counted from 0."""
    if precision not in NANOSECONDS:
        raise InvalidError(f"`precision` must be one of {', '.join(NANOSECONDS)}.", "precision")
    # Bytes that are not UTF-8 then spoil only the names that hold them.
    text = body.decode("utf-8-sig", "surrogateescape").rstrip()
    text = text.replace("\r\n", "\n") if "\r" in text else text
    batch = Batch(text.count("\n") + 1)
    heads, fields, stamps, bad = zip(*_LINE.findall(text), strict=True)
    index = np.arange(len(heads))
    if len(heads) < batch.size:
        index[1:] += np.cumsum([part.count("\n") for part in fields[:-1]], dtype=np.int64)
    for row, line in enumerate(bad if any(bad) else ()):
        if line.strip():
            batch.rejected[int(index[row])] = f"{line[:80]!r:.80}: {_SHAPE}."
    sizes = np.fromiter(map(len, fields), np.int64, len(fields))
    batch.reject(index[sizes > PART_BYTES], f"The limit for one line is {PART_BYTES // 2**20} MiB.")

    rows = np.flatnonzero((sizes > 0) & (sizes <= PART_BYTES))
    for part in np.split(rows, np.flatnonzero(np.diff(sizes[rows].cumsum() // PART_BYTES)) + 1):
        for keys, alike, cells in _by_keys(_pick(fields, part)):
            own = part[alike]
            lines = _Lines(index[own], _pick(heads, own), _pick(stamps, own), cells)
            _add(batch, keys, lines, NANOSECONDS[precision], naming)
    return batch


class _Lines(NamedTuple):
    """Lines with the same keys. `cells` has their values as text, line after line."""

    places: Times
    heads: Sequence[str]
    stamps: Sequence[str]
    cells: list[str]


def _pick(items: Sequence[str], rows: Times) -> Sequence[str]:
    return items if len(rows) == len(items) else [items[row] for row in rows.tolist()]


def _by_keys(fields: Sequence[str]) -> Iterator[tuple[str, Times, list[str]]]:
    """For each text that lines have around their values, as in `a=,b=`: those lines, and their values."""
    pieces = _VALUE.split("\n".join(fields))
    shapes, cells = "=".join(pieces[::2]).split("\n")[: len(fields)], pieces[1::2]
    rows: dict[str, list[int]] = {}
    for row, shape in enumerate(shapes):
        rows.setdefault(shape, []).append(row)
    counts = {shape: len(_EQUALS.findall(shape)) for shape in rows}
    starts = [0, *accumulate(map(counts.__getitem__, shapes))] if len(rows) > 1 else []
    for shape, own in rows.items():
        found = (
            [c for row in own for c in cells[starts[row] : starts[row + 1]]] if starts else cells
        )
        yield shape, np.array(own), found


def _add(batch: Batch, shape: str, lines: _Lines, unit: int, naming: Naming) -> None:
    if not _KEYS.fullmatch(shape):
        return batch.reject(lines.places, f"Its fields cannot be read: {_SHAPE}.")
    keys = [_ESCAPE.sub(r"\1", key) for key in re.findall(rf"({_KEY})=", shape)]
    problems: dict[int, str] = {}
    keys, values = _values(keys, lines.cells, problems)
    if not keys:
        return None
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
    return None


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
            strings = [len(cell) > 1 and cell[0] == '"' == cell[-1] for cell in column]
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
        if 10**16 <= int(numbers.min()) * unit <= int(numbers.max()) * unit < 2**63:
            return numbers * unit // 1000
    return np.array([_time(stamp, unit, row, problems) for row, stamp in enumerate(stamps)])


def _time(stamp: str, unit: int, row: int, problems: dict[int, str]) -> int:
    if not stamp:
        return NO_TIME
    try:
        micros = int(stamp) * unit // 1000
        # Today's time in a coarser unit, taken for nanoseconds, would fold readings into one.
        if EARLIEST <= micros <= LATEST and not (unit == 1 and 10**6 <= micros < 10**13):
            return micros
    except ValueError:
        pass
    problems[row] = (
        f"{str(stamp)!r:.40} is not a time in the unit of `precision`, which is ns unless it is set"
    )
    return NO_TIME
