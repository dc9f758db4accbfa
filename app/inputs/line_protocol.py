"""InfluxDB line protocol."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from faultwatch.app import limits, metrics
from faultwatch.app.errors import InvalidError
from faultwatch.app.ingest.batch import NO_TIME, Batch
from faultwatch.app.times import EARLIEST, LATEST, Times

NANOSECONDS = {
    **dict.fromkeys(("n", "ns"), 1),
    **dict.fromkeys(("u", "us"), 10**3),
    **{"ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9},
}

UNIFORM_LINES = 50

_KEY = r"(?:[^\\,= \n]|\\.)++"
_STRING = r'"(?:[^"\\]|\\[\s\S])*+"'
_HEAD = r"(?:[^\\ \n]|\\.)++"
_FIELD = re.compile(rf"({_KEY})=({_STRING}|[^, \n\r]++)")
_LINE = re.compile(rf"({_HEAD}) +({_FIELD.pattern}(?:,{_FIELD.pattern})*+)(?: +(\S+))? *")
# A string's value may hold line ends, so lines are not simply what lies between them.
_LINES = re.compile(
    rf"^(?:[ \t]*#.*|(?:[^\\=\n]++|\\.|={_STRING}(?=[, \n\r]|\Z)|.)*+)$", re.MULTILINE
)
_SERIES = re.compile(rf"((?:[^\\,]|\\.)++)((?:,{_KEY}=(?:[^\\,]|\\.)++)*+)")
_TAG = re.compile(rf",({_KEY})=((?:[^\\,]|\\.)++)")
_COMMAS = str.maketrans(" =", ",,")
_ESCAPE = re.compile(r"\\([,= ])")
_BOOLEANS = {
    **dict.fromkeys(("t", "T", "true", "True", "TRUE"), 1.0),
    **dict.fromkeys(("f", "F", "false", "False", "FALSE"), 0.0),
}
_SHAPE = "a line looks like `pump,asset=pump-1 pressure=3.1,current=11.8 1777629600000000000`"


@dataclass(frozen=True)
class Naming:
    asset_tag: str = "asset"
    drop: Collection[str] = ()  # tags, and `measurement`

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


@dataclass(slots=True)
class _Group:
    """Lines with the same fields. `stamps` and `cells` are lists of text, or arrays of numbers."""

    index: list[int] = field(default_factory=list)
    heads: list[str] = field(default_factory=list)
    stamps: Any = field(default_factory=list)
    cells: Any = field(default_factory=list)


def to_batch(body: bytes, precision: str, naming: Naming) -> Batch:
    """A reading's index is its line's, counted from 0."""
    if precision not in NANOSECONDS:
        raise InvalidError(f"`precision` must be one of {', '.join(NANOSECONDS)}.", "precision")
    # Bytes that are not UTF-8 then spoil only the names that hold them.
    text = body.decode("utf-8-sig", "surrogateescape").rstrip()
    text = text.replace("\r\n", "\n") if "\r" in text else text
    batch = Batch(text.count("\n") + 1)
    for keys, group in (_uniform(text, batch.size) or _grouped(text, batch)).items():
        if keys:
            _add(batch, keys, group, NANOSECONDS[precision], naming)
    return batch


def _uniform(text: str, count: int) -> dict[tuple[str, ...], _Group] | None:
    """A short cut for many plain lines that all have the fields of the first."""
    if count < UNIFORM_LINES or not (first := _split_plain(text[: text.index("\n")])):
        return None
    if (
        '"' in text
        or "\\" in text
        or "#" in text
        or len(keys := first[1]) > limits.SENSORS_AN_ASSET
    ):
        return None
    whole = [cell.endswith("i") for cell in first[2]]
    fields = ",".join(
        re.escape(key) + ("=-?+[0-9]++i" if integer else "=[-+.0-9eE]++")
        for key, integer in zip(keys, whole, strict=True)
    )
    heads = re.findall(rf"^(\S++) {fields} [0-9]++$", text, re.MULTILINE)
    if len(heads) < count:
        return None
    text = text.translate(_COMMAS)
    lines = (text.replace("i,", ",") if any(whole) else text).split("\n")
    kinds = np.dtype([("cells", float, (len(keys),)), ("stamp", np.int64)])
    try:
        table = np.loadtxt(lines, kinds, delimiter=",", usecols=[*range(-2 * len(keys), 0, 2), -1])
    except ValueError:
        return None
    return {keys: _Group(list(range(count)), heads, table["stamp"], table["cells"].ravel())}


def _grouped(text: str, batch: Batch) -> dict[tuple[str, ...], _Group]:
    groups: dict[tuple[str, ...], _Group] = {}
    for index, line in enumerate(_lines(text)):
        if not (line := line.strip()) or line[0] == "#":
            continue
        try:
            head, keys, cells, stamp = _split_plain(line) or _split(line)
        except ValueError as error:
            batch.rejected[index] = f"{line!r:.80}: {error}."
            continue
        if (group := groups.get(keys)) is None:
            group = groups[keys] = _Group()
        group.index.append(index)
        group.heads.append(head)
        group.stamps.append(stamp)
        group.cells += cells
    return groups


_Parts = tuple[str, tuple[str, ...], list[str], str | None]


def _lines(text: str) -> list[str]:
    """One entry for each line of text. A string that holds line ends leaves blanks after its line."""
    if '"' not in text:
        return text.split("\n")
    lines: list[str] = []
    for line in _LINES.findall(text):
        whole = "\n" in line and _LINE.fullmatch(line.strip())  # or else its quote was a stray one
        lines += [line, *[""] * line.count("\n")] if whole else line.split("\n")
    return lines


def _split(line: str) -> _Parts:
    match = _LINE.fullmatch(line)
    if match is None:
        raise ValueError(_SHAPE)
    fields = _FIELD.findall(match[2])
    numbers = [(key, cell) for key, cell in fields if not (cell[0] == '"' == cell[-1] and cell[1:])]
    metrics.SKIPPED_FIELDS.inc(len(fields) - len(numbers))
    return match[1], tuple(key for key, _ in numbers), [cell for _, cell in numbers], match[7]


def _split_plain(line: str) -> _Parts | None:
    """A short cut for the usual line, with no escapes or strings. None leaves it to `_split`."""
    parts = line.split(" ")
    if len(parts) != 3 or '"' in line or "\\" in line:
        return None
    pieces = parts[1].replace("=", ",=,").split(",")
    if len(pieces) % 3 or pieces[1::3].count("=") * 3 != len(pieces):
        return None
    return parts[0], tuple(pieces[::3]), pieces[2::3], parts[2]


def _add(batch: Batch, keys: tuple[str, ...], group: _Group, unit: int, naming: Naming) -> None:
    width = len(keys)
    problems: dict[int, str] = {}
    try:
        values = np.asarray(group.cells, np.float64)
    except ValueError:
        values = np.array([_number(c, i // width, problems) for i, c in enumerate(group.cells)])
    times = _times(group.stamps, unit, problems)

    names: dict[str, tuple[str, str] | None] = {
        head: naming.names(head) for head in set(group.heads)
    }
    by_prefix: dict[str, tuple[list[int], list[str]]] = {}
    if len(names) == 1 and not problems and (named := names[group.heads[0]]):
        by_prefix[named[1]] = list(range(len(times))), [named[0]] * len(times)
    for row, head in enumerate([] if by_prefix else group.heads):
        if (named := names[head]) is None:
            problems[row] = f"its tags cannot be read: {_SHAPE}"
        elif row not in problems:
            rows, assets = by_prefix.get(named[1]) or by_prefix.setdefault(named[1], ([], []))
            rows.append(row)
            assets.append(named[0])

    index = np.array(group.index)
    for row, problem in problems.items():
        batch.rejected[group.index[row]] = f"{group.heads[row]!r:.80}: {problem}."
    fields = [_ESCAPE.sub(r"\1", key) for key in keys]
    for prefix, (rows, assets) in by_prefix.items():
        # A dot inside a field's name is marked, or `a` with `b.c` would be `a.b` with `c`.
        sensors = tuple(prefix + name.replace(".", "\\.") if prefix else name for name in fields)
        which = slice(None) if len(rows) == len(times) else np.array(rows)
        if len(set(sensors)) < width or "" in keys:
            batch.reject(index[which], "Each field needs a name, and one of its own.")
        else:
            batch.add(assets, sensors, times[which], values.reshape(-1, width)[which], index[which])


def _number(cell: str, row: int, problems: dict[int, str]) -> float:
    try:
        if cell[-1:] in ("i", "u"):
            return float(int(cell[:-1]))
        return _BOOLEANS[cell] if cell in _BOOLEANS else float(cell)
    except (ValueError, OverflowError):
        problems[row] = f"{cell!r:.40} is not a number, a boolean or a quoted string"
        return np.nan


def _times(stamps: Any, unit: int, problems: dict[int, str]) -> Times:
    with suppress(TypeError, ValueError, OverflowError):
        numbers = np.asarray(stamps, np.int64)
        if 10**16 <= int(numbers.min()) * unit <= int(numbers.max()) * unit < 2**63:
            return numbers * unit // 1000
    return np.array([_time(stamp, unit, row, problems) for row, stamp in enumerate(stamps)])


def _time(stamp: str | None, unit: int, row: int, problems: dict[int, str]) -> int:
    if stamp is None:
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
