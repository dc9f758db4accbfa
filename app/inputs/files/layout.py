"""Decide what each column is for, from the header and the first rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files import stamps, vocabulary
from faultwatch.app.inputs.files.header import Header, is_time_name, tidy
from faultwatch.app.inputs.files.numbers import is_value
from faultwatch.app.inputs.files.options import FileOptions
from faultwatch.app.inputs.files.vocabulary import plain


class Layout:
    """Column numbers by role. In a wide file `series` is empty."""

    def __init__(self, header: Header, options: FileOptions) -> None:
        self.header = header
        self.notes: list[str] = []
        self.time: int | None = None
        self.clock: int | None = None  # the time of day, where `time` holds only the date
        self.milliseconds: int | None = None
        self.numeric_time = False
        self.series: list[int] = []
        self.unit: int | None = None
        self.quality: int | None = None
        self._free = list(range(len(header.names)))
        self._cells = [[row[c] for row in header.body if row[c]] for c in self._free]

        self.label = self._take(self._named(options.labels, "--labels")) if options.labels else None
        # What --exclude names and is no column may yet be a series of a long file.
        self.excluded = [name for name in options.exclude if self._find(name) is None]
        for name in options.exclude:
            self._take(self._find(name))
        self._find_time(options)
        self._find_series()
        self._leave_out_bookkeeping()
        self.values = self._free

    def time_cells(self, columns: Sequence[Sequence[str]]) -> Sequence[str]:
        assert self.time is not None
        if self.clock is None:
            return columns[self.time]
        return list(map(stamps.join, columns[self.time], columns[self.clock]))

    def is_text(self, column: int) -> bool:
        cells = [cell for cell in self._cells[column] if cell.lower() not in vocabulary.STATUS]
        return bool(cells) and not any(map(is_value, cells[:: len(cells) // 100 + 1]))

    def _find(self, name: str) -> int | None:
        names = self.header.names
        for same in (lambda text: text, lambda text: tidy(text).casefold()):
            for spellings in (names, self.header.cells):
                for column, own in enumerate(spellings):
                    if same(own) == same(name):
                        return column
        return None

    def _named(self, name: str, option: str) -> int:
        column = self._find(name)
        if column is None:
            raise InvalidError(
                f"There is no column {name!r}: give {option} one of {self.header.names[:40]}.",
                option.strip("-").replace("-", "_"),
            )
        return column

    def _take(self, column: int | None) -> int | None:
        if column in self._free:
            self._free.remove(column)
        return column

    def _drop(self, column: int, reason: str) -> None:
        self._take(column)
        self.notes.append(f"Left out {self.header.names[column]!r}: {reason}.")

    def _called(self, words: frozenset[str]) -> list[int]:
        return [c for c in self._free if plain(self.header.names[c]) in words]

    def _mostly(self, column: int, test: Callable[[str], bool]) -> bool:
        cells = self._cells[column]
        cells = cells[:: len(cells) // 12 + 1]
        return bool(cells) and 2 * sum(map(test, cells)) >= len(cells)

    def _find_time(self, options: FileOptions) -> None:
        names, rows = self.header.names, len(self.header.body)
        dated = [c for c in self._free if self._mostly(c, stamps.is_stamp)]
        clocks = [c for c in self._free if self._mostly(c, stamps.is_clock)]
        counted = [
            c
            for c in self._free
            if self._mostly(c, stamps.is_numeric_time if is_time_name(names[c]) else _is_unix)
            and (is_time_name(names[c]) or (c == 0 and names[c] == "column 1"))
        ]

        def rank(c: int) -> tuple[bool, ...]:
            cells = self._cells[c]
            zoned = stamps.has_offset(cells[0]) or stamps.header_offset(names[c]) is not None
            fine = bool(clocks) or c in counted or any(map(stamps.has_clock, cells))
            varies = len(set(cells)) > 1 or (bool(clocks) and not stamps.has_clock(cells[0]))
            return 2 * len(cells) > rows, fine, varies, c in dated, zoned

        if options.time_column:
            chosen = self._named(options.time_column, "--time-column")
            if chosen in clocks and dated:
                clocks, chosen = [chosen], min(dated, key=lambda c: abs(c - chosen))
            self.time = chosen
        elif dated or counted:
            self.time = max(dated + counted, key=rank)
        elif not options.untimed:
            raise self._no_time()
        else:
            self.notes.append(
                "No column holds dates, so the rows are taken as one a second from 2000-01-01."
            )
        if (time := self.time) is not None:
            self._take(time)
            self.numeric_time = time not in dated
            if clocks and not any(map(stamps.has_clock, self._cells[time])):
                self.clock = self._take(min(clocks, key=lambda c: (abs(c - time), -c)))
            extra = self._called(vocabulary.MILLISECOND_NAMES)
            if extra and extra[0] - 1 in (time, self.clock):
                self.milliseconds = self._take(extra[0])
        for c in list(self._free):
            if c in dated or c in clocks or c in counted:
                self._drop(c, "it holds times (choose the time column with --time-column)")
            elif is_time_name(names[c]) and len(plain(names[c])) > 3 and self._rises(c):
                self._drop(c, "it counts time")

    def _rises(self, column: int) -> bool:
        try:
            numbers = [float(cell.replace(",", ".")) for cell in self._cells[column]]
        except ValueError:
            return False
        return len(set(numbers)) > 1 and numbers in (sorted(numbers), sorted(numbers)[::-1])

    def _no_time(self) -> InvalidError:
        names = self.header.names
        column = next((c for c in self._free if is_time_name(names[c])), 0)
        example = (self._cells[column] or [""])[0]
        return InvalidError(
            f"No column holds dates and times ({names[column]!r} starts with {example!r:.60}). "
            "Write them like 2026-05-01 10:00:00, or name a column of Unix times with "
            "--time-column.",
            "time_column",
        )

    def _find_series(self) -> None:
        """A long file has a column that says which sensor each row's value belongs to."""
        if self.time is None:
            return
        unit, quality = self._called(vocabulary.UNIT_NAMES), self._called(vocabulary.QUALITY_NAMES)
        aside = {*unit, *quality, *self._called(vocabulary.REMARK_NAMES)}
        texts = [
            c
            for c in self._free
            if c not in aside
            and self.is_text(c)
            and 2 * len(self._cells[c]) > len(self.header.body)
        ]
        value = [c for c in self._called(vocabulary.VALUE_NAMES) if not self.is_text(c)]
        named = [
            c
            for c in self._called(vocabulary.SERIES_NAMES | vocabulary.OWNER_NAMES)
            if c in texts
            or (all(map(str.isdigit, self._cells[c])) and (value or self._tells_apart([c])))
        ]
        others = [c for c in texts if c not in named and c not in value]
        series = named
        if not self._tells_apart(named):
            extra = next((c for c in others if self._tells_apart([*named, c])), None)
            if extra is not None:
                series = [*named, extra]
            elif value and not named:
                numeric = [c for c in self._free if c not in aside and not self.is_text(c)]
                series = others[:1] if len(numeric) == 1 else self._called(frozenset({"name"}))
        self.series = sorted(series, key=lambda c: (plain(self.header.names[c]) == "field", c))
        if not series:
            return
        for c in series:
            self._take(c)
        value = [c for c in value if c in self._free]
        if value:
            self.unit = self._take(unit[0]) if unit else None
            self.quality = self._take(quality[0]) if quality else None
            for c in [c for c in self._free if c not in value]:
                self._drop(c, f"the values are in {self.header.names[value[0]]!r}")

    def _tells_apart(self, columns: list[int]) -> bool:
        """Whether times repeat, and these columns are what differs between such rows."""
        stamp = [c for c in (self.time, self.clock, self.milliseconds) if c is not None]
        body = self.header.body
        times = len({tuple(row[c] for c in stamp) for row in body})
        pairs = len({tuple(row[c] for c in (*stamp, *columns)) for row in body})
        names = len({tuple(row[c] for c in columns) for row in body})
        return 4 * times <= 3 * len(body) and 10 * pairs >= 9 * len(body) and names < len(body)

    def _leave_out_bookkeeping(self) -> None:
        for c in list(self._free):
            if self._is_row_counter(c):
                self._drop(c, "it counts rows")
        for c in self._called(vocabulary.LABEL_NAMES):
            name = self.header.names[c]
            if self.label is not None:
                self._drop(c, "it looks like another column of labels")
            elif not self.is_text(c):
                self.notes.append(
                    f"{name!r} is read as a sensor, but looks like labels: "
                    f"add --labels {name} or --exclude {name}."
                )

    def _is_row_counter(self, column: int) -> bool:
        name, cells = self.header.names[column], self._cells[column]
        if not cells or not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
            return False
        if name == "#" or plain(name) in vocabulary.ROW_NAMES:
            return True
        numbers = list(map(int, cells))
        steps = Counter(b - a for a, b in pairwise(numbers))
        counts = len(numbers) > 1 and (
            max(steps[1], steps[-1]) >= 0.8 * (len(numbers) - 1)
            or sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers)))
        )
        if plain(name) in vocabulary.COUNTER_NAMES or (name == "column 1" and self.header.cells):
            return counts or (plain(name) not in ("n", "no") and len(set(numbers)) == len(numbers))
        # Under any other name it must stand before the time and start at the beginning.
        before = self.time is not None and column < self.time
        return counts and before and min(numbers) < 2 and not vocabulary.ACCUMULATOR.search(name)


def _is_unix(cell: str) -> bool:
    return stamps.is_numeric_time(cell) and cell[:10].isdigit() and len(cell) > 9
