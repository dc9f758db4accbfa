"""Read the value and label columns, and say at the end which series are sensors."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from faultwatch.app import limits
from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.inputs.files import quality, vocabulary
from faultwatch.app.inputs.files.header import tidy, unit_in
from faultwatch.app.inputs.files.layout import Layout
from faultwatch.app.inputs.files.numbers import Tally
from faultwatch.app.inputs.files.options import FileOptions
from faultwatch.app.inputs.files.spool import Records
from faultwatch.app.inputs.files.vocabulary import plain

Columns = Sequence[Sequence[str]]

MAX_LABELS = 1000


@dataclass
class Sensors:
    places: NDArray[np.intp]  # by series and value column: the sensor's number, or -1
    names: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[tuple[int, str]] = field(default_factory=list)


class ValueReader:
    def __init__(self, layout: Layout, mark: str, options: FileOptions) -> None:
        self._layout = layout
        self._mark = mark
        self._limit = options.max_sensors
        self._series: dict[tuple[str, ...], int] = {}
        self._tallies: list[list[Tally]] = []
        self._units: dict[int, str] = {}
        self._bad_quality = 0

    def fill(self, records: Records, columns: Columns) -> None:
        self._read(records, columns)
        for column, test, judged in self._layout.qualities:
            bad = np.ix_(quality.bad(columns[column], test), np.isin(self._layout.values, judged))
            self._bad_quality += records["values"][bad].size
            records["values"][bad] = np.nan

    def _read(self, records: Records, columns: Columns) -> None:
        layout, lines = self._layout, records["line"].tolist()
        if not layout.series:
            for place, tally in enumerate(self._tallies[self._number(())]):
                cells = columns[layout.values[place]]
                records["values"][:, place] = tally.read(lines, cells, self._mark)
            return
        groups = defaultdict(list)
        for row, key in enumerate(zip(*(columns[c] for c in layout.series), strict=True)):
            groups[key].append(row)
        for key, rows in groups.items():
            number = self._number(tuple(map(tidy, key)))
            records["series"][rows] = number
            own_lines = [lines[row] for row in rows]
            for place, tally in enumerate(self._tallies[number]):
                cells = [columns[layout.values[place]][row] for row in rows]
                records["values"][rows, place] = tally.read(own_lines, cells, self._mark)
            if layout.unit is not None and not self._units.get(number):
                self._units[number] = tidy(columns[layout.unit][rows[0]])

    def _number(self, key: tuple[str, ...]) -> int:
        if key not in self._series:
            # Some may turn out to be text, so the exact limit has to wait for the end.
            if len(self._series) * len(self._layout.values) > 4 * self._limit:
                raise self._too_many()
            self._series[key] = len(self._series)
            self._tallies.append([Tally() for _ in self._layout.values])
        return self._series[key]

    def _too_many(self) -> TooLargeError:
        return TooLargeError(
            f"The file has more than {self._limit:,} sensors: split it into several assets, or "
            "leave some out with --exclude."
        )

    def _names(self) -> list[list[str]]:
        """By series and value column: 'pressure' in a wide file, perhaps 'pump-1.pressure' here."""
        layout = self._layout
        columns = [layout.header.names[c] for c in layout.values]
        if not layout.series:
            return [columns] * len(self._series)
        owners = [plain(layout.header.names[c]) in vocabulary.OWNER_NAMES for c in layout.series]
        generic = len(columns) == 1 and plain(columns[0]) in vocabulary.VALUE_NAMES
        by_column = len(columns) > 1 or (all(owners) and not generic)
        # An owner that every row shares is the asset itself, and no part of a sensor's name.
        kept = [
            at
            for at, owner in enumerate(owners)
            if len({key[at] for key in self._series}) > 1 or not (owner or by_column)
        ]
        return [
            [
                ".".join(filter(None, [*(key[at] for at in kept), column * by_column]))
                or ".".join(filter(None, key))
                or column
                for column in columns
            ]
            for key in self._series
        ]

    def sensors(self) -> Sensors:
        layout = self._layout
        found = Sensors(np.full((len(self._series), len(layout.values)), -1, np.intp))
        unmatched = set(layout.excluded)
        words: Counter[str] = Counter()
        text, empty, markers = [], [], []
        for number, own_names in enumerate(self._names()):
            for place, tally in enumerate(self._tallies[number]):
                column, name = layout.values[place], own_names[place]
                if name in layout.excluded:
                    unmatched.discard(name)
                elif layout.series and vocabulary.MARKER.fullmatch(name):
                    markers.append(name)
                elif tally.has_other_mark:
                    raise InvalidError(self._garbled(name, *tally.unreadable[0]), "decimal")
                elif tally.is_sensor:
                    while name in found.names:
                        name += "'"
                    found.places[number, place] = len(found.names)
                    unit = self._units.get(number) or layout.header.units[column] or unit_in(name)
                    self._admit(found, name, unit, tally)
                    words += tally.words
                elif tally.text:
                    text.append(name)
                elif tally.words or name != f"column {column + 1}":
                    empty.append(name)
        if unmatched:
            raise InvalidError(
                f"There is no column or sensor {min(unmatched)!r}: give --exclude one of "
                f"{found.names[:40]}.",
                "exclude",
            )
        reasons = "text, not numbers", "no values", "the logger's own markers"
        for names, reason in zip((text, empty, markers), reasons, strict=True):
            if names:
                found.notes.append(f"Left out {_listed(names)}: {reason}.")
        if words:
            seen = _listed([word for word, _ in words.most_common()])
            found.notes.append(f"Took {seen} as missing, in {words.total():,} of the cells.")
        if self._bad_quality:
            found.notes.append(f"Took values of bad quality as missing: {self._bad_quality:,}.")
        return found

    def _admit(self, found: Sensors, name: str, unit: str, tally: Tally) -> None:
        if len(found.names) == self._limit:
            raise self._too_many()
        if tally.other_unit:
            line, cell = tally.other_unit
            raise InvalidError(
                f"Line {line}: {name!r} is {cell!r}, but earlier values are in {tally.unit}: "
                "export the numbers unformatted, or --exclude the column."
            )
        if problem := limits.name_problem(name):
            raise InvalidError(
                f"The column name {name!r:.60} {problem}. Rename it, or --exclude it."
            )
        found.names.append(name)
        if unit or tally.unit:
            found.units[name] = tally.unit or unit
        found.problems += [(line, self._garbled(name, line, c)) for line, c in tally.unreadable]

    def _garbled(self, name: str, line: int, cell: str) -> str:
        return (
            f"Line {line}: {cell!r:.60} in {name!r} is not a number with the decimal mark "
            f"{self._mark!r}: correct it, check --decimal, or --exclude the column."
        )


class LabelReader:
    """Numbers the labels. 0 is healthy, and `names` holds what each number stands for."""

    def __init__(self, column: str) -> None:
        self._column = column
        self.names: list[str | None] = [None]

    def read(self, lines: Sequence[int], cells: Sequence[str]) -> list[int]:
        numbers = {}
        for cell in dict.fromkeys(cells):
            name = _fault_name(cell)
            if name not in self.names:
                if len(self.names) > MAX_LABELS:
                    raise InvalidError(
                        f"Line {lines[cells.index(cell)]}: with {cell!r:.40}, {self._column!r} has "
                        f"more than {MAX_LABELS:,} different labels: check --labels.",
                        "labels",
                    )
                self.names.append(name)
            numbers[cell] = self.names.index(name)
        return [numbers[cell] for cell in cells]

    def note(self) -> str:
        faults = [name or "unnamed" for name in self.names[1:]]
        return f"Faults in {self._column!r}: {_listed(faults) or 'none'}."


def _fault_name(cell: str) -> str | None:
    name = tidy(cell)
    word = name.lower()
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        if word in vocabulary.HEALTHY or word in ("", "-", "none", "null", "na", "n/a"):
            return None
        return "" if word in vocabulary.FAULTY else name
    if number == 0 or np.isnan(number):
        return None
    return "" if number == 1 else f"{number:.15g}"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
    return ", ".join(f"{name!r:.80}" for name in names[:10]) + more
