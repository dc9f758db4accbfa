"""Decide what each column is for, from the header and the first rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files import quality, stamps, titles, vocabulary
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
        self._month_and_day: list[int] = []  # where `time` holds only the year
        self._minute_and_second: list[int] | None = None  # where `clock` holds only the hour
        self.milliseconds: int | None = None
        self.numeric_time: str | None = None  # what a time column of plain numbers counts
        self.series: list[int] = []
        self.unit: int | None = None
        self.start: tuple[int, str] | None = None  # a title's line and time, which rows count from
        self.interval: float | None = None  # between rows, where no column counts from the start
        self._free = list(range(len(header.names)))
        self._cells = [[row[c] for row in header.body if row[c]] for c in self._free]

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
        judges = {c: test for c, test in tests.items() if test}
        for c in judges:
            if self._cells[c]:  # one that is blank so far may yet be a sensor
                self._drop(c, "it holds a status, and values that it marks as bad are missing")
        self._find_series()
        self._leave_out_bookkeeping()
        self.values = self._free
        # Each column of qualities, what marks a bad value in it, and the columns that it is about.
        self.qualities = [(c, test, self._judged_by(c, len(judges))) for c, test in judges.items()]

    def time_cells(self, columns: Sequence[Sequence[str]]) -> Sequence[str]:
        assert self.time is not None
        days = columns[self.time]
        if self._month_and_day:
            parts = (columns[c] for c in self._month_and_day)
            days = list(map("-".join, zip(days, *parts, strict=True)))
        if self.clock is None:
            return days
        clocks = columns[self.clock]
        if self._minute_and_second is not None:
            parts = (columns[c] for c in self._minute_and_second)
            clocks = [
                ":".join(part.strip().zfill(2) for part in (*row, "0")[:3]) if all(row) else ""
                for row in zip(clocks, *parts, strict=True)
            ]
        return list(map(stamps.join, days, map(stamps.spell_clock, clocks), strict=True))

    @property
    def time_columns(self) -> list[int]:
        parts = [self.time, *self._month_and_day, self.clock, *(self._minute_and_second or ())]
        return [c for c in parts if c is not None]

    @property
    def needs_zone(self) -> bool:
        """Whether its times are a wall clock's."""
        if self.start:
            return not stamps.has_offset(self.start[1])
        if self.time is None or self.numeric_time in (stamps.UNIX, stamps.ELAPSED):
            return False
        return not all(map(stamps.has_offset, self._cells[self.clock or self.time][:20]))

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
        # 10.05.30 is a time of day, and no date, if it follows a column of bare dates.
        dotted = [
            c
            for c in self._free
            if c - 1 in dated
            and not any(map(stamps.has_clock, self._cells[c - 1]))
            and all(map(stamps.is_clock, map(stamps.undot_clock, self._cells[c])))
            and self._mostly(c, lambda cell: not is_value(cell))
        ]
        dated = [c for c in dated if c not in dotted]
        clocks = [c for c in self._free if self._mostly(c, stamps.is_clock) or c in dotted]
        counted = [c for c in self._free if self._kind_of_number(c) and self._may_be_time(c)]

        def rank(c: int) -> tuple[bool, ...]:
            cells = self._cells[c]
            zoned = stamps.has_offset(cells[0]) or stamps.header_offset(names[c]) is not None
            fine = bool(clocks) or c in counted or any(map(stamps.has_clock, cells))
            varies = len(set(cells)) > 1 or (bool(clocks) and not stamps.has_clock(cells[0]))
            return 2 * len(cells) > rows, fine, varies, c in dated, zoned

        if options.time_column:
            chosen = self._named(options.time_column, "--time-column")
            if dated and self._mostly(chosen, lambda c: stamps.is_clock(stamps.undot_clock(c))):
                clocks, chosen = [chosen], min(dated, key=lambda c: abs(c - chosen))
            self.time = chosen
        elif dated or counted:
            self._check_one_clock(dated)
            self.time = max(dated + counted, key=rank)
        elif len(calendar := self._called_in_turn("year", "month", "day")) == 3:
            dated, self.time, self._month_and_day = calendar, calendar[0], calendar[1:]
        elif self._find_elapsed():
            pass
        elif not options.untimed or any(
            is_time_name(names[c]) and self.is_text(c) and c not in clocks for c in self._free
        ):
            raise self._no_time()
        else:
            self.notes.append(
                "No column holds dates, so the rows are taken as one a second from 2000-01-01."
            )
        if (time := self.time) is not None:
            self._take(time)
            if time not in dated:
                counts = self.start or (time not in counted and not self._kind_of_number(time))
                self.numeric_time = stamps.ELAPSED if counts else self._kind_of_number(time)
                self.start = titles.start(self.header.titles) if counts else None
            if not any(map(stamps.has_clock, self._cells[time])) and self._holds_days(time):
                self._find_clock(time, clocks)
            for c in self.time_columns:
                self._take(c)
            extra = self._called(vocabulary.MILLISECOND_NAMES)
            beside = extra and extra[0] - 1 in (time, self.clock)
            if beside and all(len(cell) < 4 and cell.isdecimal() for cell in self._cells[extra[0]]):
                self.milliseconds = self._take(extra[0])
        for c in list(self._free):
            if c in dated or c in clocks or c in counted:
                self._drop(c, "it holds times (choose the time column with --time-column)")
            elif is_time_name(names[c]) and self._rises(c) and self._may_count_time(c):
                self._drop(c, "it counts time")

    def _find_elapsed(self) -> bool:
        """Whether a title gives a start, and either a column or an interval counts from it."""
        start, names = titles.start(self.header.titles), self.header.names
        if start is None:
            return False
        for c in self._free[:2]:
            named = vocabulary.ELAPSED_NAME.fullmatch(plain(re.split(r"[(\[]", names[c])[0]))
            if (named or is_time_name(names[c])) and self._rises(c):
                self.time, self.start = c, start
                return True
        self.interval = titles.interval(self.header.titles)
        self.start = start if self.interval else None
        return bool(self.interval)

    def _check_one_clock(self, dated: list[int]) -> None:
        """Some trend exports give every sensor a time column of its own, to its left."""
        names = self.header.names
        paired = [c for c in dated if c + 1 in self._free and self._mostly(c + 1, is_value)]
        for first, second in pairwise(paired):
            row = next((row for row in self.header.body if row[first] != row[second]), None)
            if row and second == first + 2 and stamps.has_clock(row[first] or row[second]):
                raise InvalidError(
                    f"{names[first]!r} and {names[second]!r} hold different times "
                    f"({row[first]!r:.40} and {row[second]!r:.40}), each beside its own values: "
                    "export them with one time column, or choose one for all with --time-column.",
                    "time_column",
                )

    def _holds_days(self, column: int) -> bool:
        return not self.numeric_time or self._mostly(column, lambda cell: len(cell) in (5, 8))

    def _find_clock(self, time: int, clocks: list[int]) -> None:
        clocks = clocks or [
            c
            for c in self._free
            if is_time_name(self.header.names[c])
            and abs(c - time) == 1
            and len(self.header.names[c]) > 3
            and self._mostly(c, lambda cell: stamps.is_clock(stamps.spell_clock(cell)))
        ]
        if clocks:
            self.clock = min(clocks, key=lambda c: (abs(c - time), -c))
        elif parts := self._called_in_turn("hour", "minute", "second"):
            self.clock, self._minute_and_second = parts[0], parts[1:]

    def _called_in_turn(self, *words: str) -> list[int]:
        """The columns with these names, up to the first that is absent."""
        found = (self._called(frozenset([word])) for word in words)
        return [columns[0] for columns in takewhile(bool, found)]

    def _kind_of_number(self, column: int) -> str | None:
        if not self._mostly(column, stamps.is_numeric_time):
            return None
        return stamps.EXCEL if self._mostly(column, stamps.is_excel_day) else stamps.UNIX

    def _may_be_time(self, column: int) -> bool:
        """Whether numbers in the range of times are times, and not a meter or seconds of a day."""
        name, cells = self.header.names[column], self._cells[column]
        if self._kind_of_number(column) == stamps.EXCEL:
            return is_time_name(name) and ("dat" in name.lower() or not "".join(cells).isdigit())
        return is_time_name(name) or (name == "column 1" and self._mostly(column, _is_recent))

    def _may_count_time(self, column: int) -> bool:
        """T is a temperature, but t at the head of a file with no other time is not."""
        name = self.header.names[column]
        return len(plain(name.split()[0])) > 3 or (column == 0 and self.time is None)

    def _rises(self, column: int) -> bool:
        try:
            numbers = [float(c.replace(",", ".")) for c in self._cells[column] if is_value(c)]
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

    def _judged_by(self, column: int, judges: int) -> list[int]:
        """'Flow quality' is about the flow. A bare 'Quality' is about the row, or if there are
        several, about the value to its left."""
        names = self.header.names
        subject = quality.NAME.sub("", plain(self.header.cells[column]))
        if subject:
            own = [c for c in self.values if plain(names[c]).startswith(subject)]
            return [min(own, key=lambda c: (len(names[c]), abs(c - column)))] if own else []
        return self.values if judges == 1 else [c for c in self.values if c < column][-1:]

    def _is_id(self, column: int) -> bool:
        return bool(self._cells[column]) and all(map(str.isdigit, self._cells[column]))

    def _tells_apart(self, columns: list[int]) -> bool:
        """Whether times repeat, and these columns are what differs between such rows."""
        stamp = self.time_columns + ([] if self.milliseconds is None else [self.milliseconds])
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


def _is_recent(cell: str) -> bool:
    return len(cell) >= 10 and cell[:10].isdigit() and cell[0] in "12"
