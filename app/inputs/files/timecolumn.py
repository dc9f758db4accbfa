"""Read a whole column of times: first the order of its dates, then each cell."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files.stamps import (
    DAY,
    DAY_FIRST,
    EXCEL,
    EXCEL_EPOCH_DAYS,
    MONTH_FIRST,
    NUMERIC,
    ORDERS,
    UNIX,
    WALL_EPOCH,
    YEAR_FIRST,
    days_by_order,
    offset,
    split,
    time_of_day,
)
from faultwatch.app.times import EARLIEST, EPOCH, LATEST, MICROSECOND, Times, from_unix

NO_TIME = np.iinfo(np.int64).min


class DateSurvey:
    """Looks for dates that can be read in only one order."""

    def __init__(self, day_first: bool | None, pattern: str | None = None) -> None:
        """`pattern` is what the header says. A spreadsheet may have rewritten the dates since, so
        it counts only if they all fit it."""
        self._pattern = pattern
        self._stated = None if day_first is None else DAY_FIRST if day_first else MONTH_FIRST
        self._dates: dict[str, tuple[int, str]] = {}
        self.settled = False

    def look(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        for line, cell in zip(lines, cells, strict=True):
            day = split(cell)[0]
            if day in self._dates or not (found := days_by_order(day)):
                continue
            if None in found:
                if not self._dates:
                    self.settled = True
                    return
                continue
            self._dates[day] = (line, cell.strip())
        fits = self._fits()
        enough = 3 if fits.pop(YEAR_FIRST, None) else 1
        self.settled = len(fits) < 2 and len(self._dates) >= enough

    def _fits(self) -> dict[str, list[int]]:
        orders = [self._stated] if self._stated else list(ORDERS)
        return {
            order: [days_by_order(day)[order] for day in self._dates]
            for order in orders
            if all(order in days_by_order(day) for day in self._dates)
        }

    def decide(self) -> str | None:
        if self._stated or not self._dates:
            return self._stated
        fits = self._fits()
        if self._pattern in fits:
            return self._pattern
        by_year = fits.pop(YEAR_FIRST, None)
        # 26-05-01 and 26-05-02 are a day apart, not a year.
        if by_year and all(30 * np.ptp(by_year) < np.ptp(days) for days in fits.values()):
            return YEAR_FIRST
        if not fits:  # the dates disagree, and reading them will say where
            only = (days_by_order(day).keys() - {YEAR_FIRST} for day in self._dates)
            return next((orders.pop() for orders in only if len(orders) == 1), DAY_FIRST)
        if len(fits) == 1:
            return next(iter(fits))
        for day, (line, cell) in self._dates.items():
            found = days_by_order(day)
            if found[DAY_FIRST] != found[MONTH_FIRST] and not re.search(r"\d\.\s?\d+\.", day):
                first, second = (
                    f"{WALL_EPOCH + timedelta(found[order]):%d %B}".lstrip("0") for order in fits
                )
                raise InvalidError(
                    f"Line {line}: {cell!r} could be {first} or {second}, and no other date "
                    "settles it: add --day-first or --month-first.",
                    "day_first",
                )
        return DAY_FIRST  # either both orders agree, or the dates have dots: no one writes m.d.y


class StampReader:
    """Reads a time column. Each time comes back as UTC, or as a wall-clock time if it is local."""

    def __init__(self, order: str | None, zone: ZoneInfo, numeric: str | None) -> None:
        self._order = order
        self._zone = zone
        self._numeric = numeric
        self.spellings: set[str] = set()

    def read(self, lines: Sequence[int], cells: Sequence[str]) -> tuple[Times, NDArray[np.bool_]]:
        """Microseconds (NO_TIME where unreadable), and which of them are local."""
        times, local = self._read_uniform(cells) or self._read_each(lines, cells)
        times[(times < EARLIEST) | (times > LATEST)] = NO_TIME
        return times, local

    def _read_uniform(self, cells: Sequence[str]) -> tuple[Times, NDArray[np.bool_]] | None:
        """The fast way, for a batch of Unix times, or of one date spelling with ISO clocks."""
        with suppress(ValueError, TypeError, OverflowError, KeyError):
            if self._numeric == UNIX:
                numbers = np.fromiter(map(float, cells), np.float64, len(cells))
                seconds = (numbers > 1e8) & (numbers < 1e11)
                if np.all(seconds | ((numbers > 3e11) & (numbers < 1e13))):
                    self.spellings.add(f"as {UNIX}")
                    return from_unix(numbers), np.zeros(len(cells), bool)
            elif not self._numeric:
                if self._order:
                    cells = self._with_iso_dates(cells, self._order)
                if all(cell[4:5] == "-" and cell[13:14] in ":" for cell in cells):
                    moments = list(map(datetime.fromisoformat, cells))
                    epoch = WALL_EPOCH if moments[0].tzinfo is None else EPOCH
                    times = [(moment - epoch) // MICROSECOND for moment in moments]
                    return np.array(times, np.int64), np.full(len(cells), epoch is WALL_EPOCH)
        return None

    def _with_iso_dates(self, cells: Sequence[str], order: str) -> Sequence[str]:
        if cells[0][4:5] == "-":
            return cells
        halves = [cell.partition(" ") for cell in cells]
        dates = {
            text: f"{WALL_EPOCH + timedelta(days_by_order(text)[order]):%Y-%m-%d} "
            for text in {half[0] for half in halves}
        }
        self.spellings.add(f"with the {order}")
        return [dates[text] + clock for text, _, clock in halves]

    def _read_each(
        self, lines: Sequence[int], cells: Sequence[str]
    ) -> tuple[Times, NDArray[np.bool_]]:
        times, local = zip(*map(self._read_cell, lines, cells, strict=True), strict=True)
        return np.array(times, np.int64), np.array(local, bool)

    def _read_cell(self, line: int, cell: str) -> tuple[int, bool]:
        text, clock = split(cell)
        found = days_by_order(text)
        if not found:
            return self._read_number(cell.strip()) if self._numeric else (NO_TIME, False)
        day = found.get(None)
        if day is None:
            day = found.get(self._order)
            if day is None:
                return self._refuse_order(line, cell, found)
            self.spellings.add(f"with the {self._order}")
        if not clock:
            return day * DAY, True
        micros = time_of_day(clock)
        if micros is None:
            return NO_TIME, False
        micros += day * DAY
        if clock[6] or clock[8]:
            return micros - offset(*clock.group(8, 9, 10)), False
        if clock[7]:
            return micros - self._named_offset(line, cell, clock[7].upper(), day), False
        return micros, True

    def _refuse_order(self, line: int, cell: str, found: dict[str | None, int]) -> tuple[int, bool]:
        if found.keys() == {YEAR_FIRST}:
            return NO_TIME, False
        raise InvalidError(
            f"Line {line}: {cell!r} does not fit the other dates or the option given"
            + (f" ({self._order})" if self._order else "")
            + ": spell all dates one way, and check --day-first or --month-first.",
            "day_first",
        )

    def _read_number(self, cell: str) -> tuple[int, bool]:
        if len(cell) > 30 or not NUMERIC.fullmatch(cell):
            return NO_TIME, False
        number = float(cell.replace(",", "."))
        self.spellings.add(f"as {self._numeric}")
        if self._numeric == EXCEL:
            if not 1 < number < 1e5:
                return NO_TIME, False
            return round((number - EXCEL_EPOCH_DAYS) * 86_400_000) * 1000, True
        if not (1e8 if self._numeric == UNIX else 0) <= number < 1e19:
            return NO_TIME, False
        if number < 1e14:
            return int(from_unix(np.array([number]))[0]), False
        whole = int(cell) if cell.isdigit() else math.floor(number)
        return (whole if number < 1e17 else whole // 1000), False

    def _named_offset(self, line: int, cell: str, name: str, day: int) -> int:
        """CST and IST each name several zones, so a name counts only if it is the zone's own."""
        named = _zone_names(self._zone, min(max(day, -25_000), 100_000) // 30).get(name)
        if named is None:
            raise InvalidError(
                f"Line {line}: {name} in {cell!r} is not a name that {self._zone.key} uses: give "
                "the plant's zone, such as --timezone America/Chicago.",
                "timezone",
            )
        return named


@lru_cache(maxsize=256)
def _zone_names(zone: ZoneInfo, month: int) -> dict[str | None, int]:
    around = (datetime.fromtimestamp((month + n) * 30 * 86_400, UTC) for n in (-6, 6, -3, 3, 1, 0))
    moments = [moment.astimezone(zone) for moment in around]
    return {m.tzname(): (m.utcoffset() or timedelta()) // MICROSECOND for m in moments}
