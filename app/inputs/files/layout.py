"""Decide what each column is for, from the header and the first rows."""

from collections import Counter
from itertools import pairwise

from faultwatch.app.inputs.files import quality, vocabulary
from faultwatch.app.inputs.files.header import Header, tidy
from faultwatch.app.inputs.files.numbers import is_value
from faultwatch.app.inputs.files.options import FileOptions
from faultwatch.app.inputs.files.timelayout import TimeLayout
from faultwatch.app.inputs.files.vocabulary import plain


class Layout(TimeLayout):
    """Column numbers by role. In a wide file `series` is empty."""

    def __init__(self, header: Header, options: FileOptions) -> None:
        super().__init__(header)
        self.series: list[int] = []
        self.unit: int | None = None

        self.label = self._take(self._named(options.labels, "--labels")) if options.labels else None
        named = options.asset_column
        self.machine = self._take(self._named(named, "--asset-column")) if named else None
        # What --exclude names and is no column may yet be a series of a long file.
        self.excluded = [name for name in options.exclude if self._find(name) is None]
        for name in options.exclude:
            self._take(self._find(name))
        self._find_time(options)
        written = header.cells or header.names
        tests = {c: quality.bad_value_test(written[c], self._cells[c]) for c in self._free}
        sensors = [c for c, test in tests.items() if not test]
        judges = {c: test for c, test in tests.items() if test and self._judged_by(c, sensors, 1)}
        for c in judges:
            if self._cells[c]:  # one that is blank so far may yet be a sensor
                self._drop(c, "it holds a status, and values that it marks as bad are missing")
        self._find_series()
        self._leave_out_bookkeeping()
        self.values = self._free
        # Each column of qualities, what marks a bad value in it, and the columns that it is about.
        self.qualities = [
            (c, test, self._judged_by(c, self.values, len(judges))) for c, test in judges.items()
        ]

    def is_untimed_data(self, row: list[str]) -> bool:
        """With no time to go by: whether a row is a reading, and no total or remark."""
        if vocabulary.SUMMARY.match(row[0]) and not self.is_text(0):
            return False
        return any(is_value(row[c]) for c in self.values if c < len(row))

    def _find_series(self) -> None:
        """A long file has a column that says which sensor each row's value belongs to."""
        if self.time is None:
            return
        unit = self._called(vocabulary.UNIT_NAMES)
        aside = {*unit, *self._called(vocabulary.QUALITY_NAMES | vocabulary.REMARK_NAMES)}
        texts = [
            c
            for c in self._free
            if c not in aside
            and self.is_text(c)
            and 2 * len(self._cells[c]) > len(self.header.body)
        ]
        numeric = [c for c in self._free if c not in aside and not self.is_text(c)]
        value = [c for c in self._called(vocabulary.VALUE_NAMES) if c in numeric]
        series = [
            c
            for c in self._called(vocabulary.SERIES_NAMES | vocabulary.OWNER_NAMES)
            if c in texts or (self._is_id(c) and (value or self._tells_apart([c])))
        ]
        others = [c for c in texts if c not in series]
        if not self._tells_apart(series):
            extra = [c for c in others if self._tells_apart([*series, c])]
            if value and not series and not extra:
                extra = others if len(numeric) == 1 else self._called(vocabulary.GENERAL_NAMES)
            series += extra[:1]
        if not series:
            if others and len(numeric) == 1:
                name = self.header.names[others[0]]
                self.notes.append(f"If {name!r} names each row's sensor, rename it to 'tag'.")
            return
        owned = set(series) <= set(self._called(vocabulary.OWNER_NAMES))
        self.series = sorted(series, key=lambda c: (plain(self.header.names[c]) == "field", c))
        for c in series:
            self._take(c)
        if not value and len(numeric) == 1:
            value = [c for c in numeric if c in self._free]
        # Rows of several machines are wide rows, even if one of their sensors is called State.
        if value and not (owned and len(set(numeric) - set(series)) > 1):
            self.unit = self._take(unit[0]) if unit else None
            for c in [c for c in self._free if c not in value]:
                self._drop(c, f"the values are in {self.header.names[value[0]]!r}")

    def _judged_by(self, column: int, values: list[int], judges: int) -> list[int]:
        """'Flow quality' is about the flow. A bare 'Quality' is about the row, or if there are
        several, about the value to its left."""
        names = self.header.names
        subject = quality.subject(self.header.cells[column])
        if subject:
            own = [c for c in values if plain(names[c]).startswith(subject)]
            return [min(own, key=lambda c: (len(names[c]), abs(c - column)))] if own else []
        return values if judges == 1 else [c for c in values if c < column][-1:]

    def _is_id(self, column: int) -> bool:
        return bool(self._cells[column]) and all(map(str.isdigit, self._cells[column]))

    def _tells_apart(self, columns: list[int]) -> bool:
        """Whether times repeat, and these columns are what differs between such rows."""
        stamp = self.time_columns + ([] if self.fraction is None else [self.fraction])
        body = self.header.body
        times = len({tuple(row[c] for c in stamp) for row in body})
        pairs = len({tuple(row[c] for c in (*stamp, *columns)) for row in body})
        names = len({tuple(row[c] for c in columns) for row in body})
        return times <= 0.75 * len(body) and pairs >= 0.9 * len(body) and names <= 0.5 * len(body)

    def _leave_out_bookkeeping(self) -> None:
        for c in list(self._free):
            if self._is_row_counter(c):
                self._drop(c, "it counts rows")
            elif self._is_flag(c):
                self._drop(c, f"it holds flags about {self.header.cells[c]!r}")
        for c in self._called(vocabulary.QUALITY_NAMES | vocabulary.REMARK_NAMES):
            if any(cell.count(",") > 1 for cell in self._cells[c]):
                self._drop(c, "it holds lists")
        if self.header.names[-3:] == ["score", "outlier", "model"]:
            for c in [c for c in self._free if c >= len(self.header.names) - 3]:
                self._drop(c, "it is Faultwatch's own result")
        for c in self._called(vocabulary.LABEL_NAMES):
            name = self.header.names[c]
            if self.label is not None:
                self._drop(c, "it looks like another column of labels")
            elif not self.is_text(c):
                self.notes.append(
                    f"{name!r} is read as a sensor, but looks like labels: "
                    f"add --labels {name} or --exclude {name}."
                )

    def _is_flag(self, column: int) -> bool:
        """Whether it holds single digits, under a header that is another column's whole name."""
        names, cells = self.header.names, self._cells[column]
        twin = bool(self.header.cells) and tidy(self.header.cells[column]) in names[:column]
        return twin and bool(cells) and all(len(cell) == 1 for cell in cells)

    def _is_row_counter(self, column: int) -> bool:
        name = self.header.names[column]
        cells = [cell.removesuffix(".0") for cell in self._cells[column]]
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
