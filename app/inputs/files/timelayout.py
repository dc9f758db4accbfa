"""Decide which columns, or which titles, give the time."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files import stamps, titles, vocabulary
from faultwatch.app.inputs.files.columns import Columns
from faultwatch.app.inputs.files.header import Header, is_time_name
from faultwatch.app.inputs.files.numbers import is_value
from faultwatch.app.inputs.files.options import FileOptions
from faultwatch.app.inputs.files.vocabulary import plain
from faultwatch.app.times import SECOND


class TimeLayout(Columns):
    def __init__(self, header: Header) -> None:
        super().__init__(header)
        self.time: int | None = None
        self.clock: int | None = None  # the time of day, where `time` holds only the date
        self._month_and_day: list[int] = []  # where `time` holds only the year
        self._minute_and_second: list[int] | None = None  # where `clock` holds only the hour
        self.fraction: int | None = None  # what is to be added to a time in whole seconds
        self.fraction_unit = 1000  # in microseconds
        self.numeric_time: str | None = None  # what a time column of plain numbers counts
        self.start: tuple[int, str] | None = None  # a title's line and time, which rows count from
        self.interval: float | None = None  # between rows, where no column counts from the start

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
            dateless = self.start or any(map(stamps.has_clock, self._cells[time]))
            if not dateless and self._holds_days(time):
                self._find_clock(time, clocks)
            for c in self.time_columns:
                self._take(c)
            self._find_fraction()
        for c in list(self._free):
            if c in dated or c in clocks or c in counted:
                self._drop(c, "it holds times (choose the time column with --time-column)")
            elif is_time_name(names[c]) and self._rises(c) and self._may_count_time(c):
                self._drop(c, "it counts time")

    def _find_fraction(self) -> None:
        c = max(self.time_columns) + 1
        name = plain(self.header.names[c]) if c in self._free else ""
        unit = (
            1000 if name in vocabulary.MILLISECOND_NAMES else SECOND if name in ("sec", "s") else 0
        )
        found = [titles.duration(cell, unit) for cell in self._cells[c]] if unit else [None]
        if not all(part is not None and 0 <= part < SECOND for part in found):
            return
        # Under so short a name it may be a sensor, unless it stands still or tells rows apart.
        times = {tuple(row[t] for t in self.time_columns) for row in self.header.body}
        if len(name) > 3 or len(set(found)) == 1 or len(times) < len(self.header.body):
            self.fraction, self.fraction_unit = self._take(c), unit
            self.notes.append(f"Added {self.header.names[c]!r} to the times.")

    def _find_elapsed(self) -> bool:
        """Whether a title gives a start, and either a column or an interval counts from it."""
        start, names = titles.start(self.header.titles), self.header.names
        if start is None:
            return False
        for c in self._free[:2]:
            named = vocabulary.ELAPSED_NAME.fullmatch(plain(re.split(r"[(\[]", names[c])[0]))
            cells = self._cells[c]
            # A time of day does not begin at zero, unless the start does too.
            counts = self._rises(c) or (len(cells) > 1 and titles.duration(cells[0], 1) == 0)
            if (named or is_time_name(names[c])) and counts:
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


def _is_recent(cell: str) -> bool:
    return len(cell) >= 10 and cell[:10].isdigit() and cell[0] in "12"
