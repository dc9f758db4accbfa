"""Times that count from a start in a title: by a column, or by a fixed interval."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files import stamps, titles
from faultwatch.app.inputs.files.layout import Layout
from faultwatch.app.inputs.files.rows import Row
from faultwatch.app.inputs.files.timecolumn import NO_TIME, StampReader
from faultwatch.app.times import EARLIEST, EPOCH, LATEST, MICROSECOND, SECOND, Times, format_time

_MOST_TITLES = 100


class Elapsed:
    """Takes rows in file order. Where the titles come again with another start, it counts from there."""

    def __init__(
        self, layout: Layout, order: str | None, zone: ZoneInfo, offset: int | None
    ) -> None:
        assert layout.start
        self._layout, self._order, self._zone, self._offset = layout, order, zone, offset
        names, units, column = layout.header.names, layout.header.units, layout.time
        self._unit = (
            SECOND if column is None else titles.unit_of(f"{names[column]} {units[column]}")
        )
        self._keys = {row[0] for _, row in layout.header.titles if re.search(r"[^\W\d]", row[0])}
        self._titles: list[Row] = []
        self._stated, self._origin, self._count = layout.start[1], self._read(*layout.start), 0
        by = f"{(layout.interval or 0) / SECOND:g} s a row"
        if column is not None:
            by = f"{names[column]!r}, in units of {self._unit / SECOND:g} s"
        self.note = (
            f"Counted times by {by}, from {format_time(self._origin)} on line {layout.start[0]}."
        )

    def read(self, batch: list[Row]) -> tuple[list[Row], Times]:
        """The rows that are no titles, and their times: NO_TIME for those that have none."""
        rows, times = [], []
        for line, row in batch:
            if row[0].strip() in self._keys:
                self._titles = [*self._titles[-_MOST_TITLES:], (line, [c.strip() for c in row])]
                continue
            rows.append((line, row))
            if (passed := self._passed(row)) is None:
                times.append(NO_TIME)
                continue
            if self._titles and (new := titles.start(self._titles)) and new[1] != self._stated:
                self._stated, self._origin = new[1], self._read(*new) - round(passed)
            self._titles, self._count = [], self._count + 1
            time = self._origin + passed
            times.append(self._origin + round(passed) if EARLIEST <= time <= LATEST else NO_TIME)
        return rows, np.array(times, np.int64)

    def _passed(self, row: list[str]) -> float | None:
        layout = self._layout
        if layout.time is not None:
            return titles.duration("".join(row[layout.time : layout.time + 1]), self._unit)
        return self._count * (layout.interval or 0) if layout.is_untimed_data(row) else None

    def _read(self, line: int, cell: str) -> int:
        text, order = stamps.split(cell)[0], self._order
        days, today = stamps.days_by_order(text), (datetime.now(UTC) - EPOCH).days
        # 26-05-13 is in 2026 or 2013. A logger's file is more likely recent.
        if "-" in text and days.get(order, today) < days.get(stamps.YEAR_FIRST, 0) <= today:
            order = stamps.YEAR_FIRST
        times, local = StampReader(order, self._zone, None).read([line], [cell])
        if (time := times.item()) == NO_TIME:
            raise InvalidError(
                f"Line {line}: {cell!r:.60} is not a time like the others: correct it."
            )
        if not local.item():
            return time
        if self._offset is not None:
            return time - self._offset
        wall = stamps.WALL_EPOCH + time * MICROSECOND
        return (wall.replace(tzinfo=self._zone) - EPOCH) // MICROSECOND
