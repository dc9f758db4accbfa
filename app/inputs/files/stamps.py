"""Read cells as times, in the spellings that loggers and spreadsheets use."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.errors import InvalidError
from faultwatch.app.times import EARLIEST, EPOCH, LATEST, MICROSECOND, SECOND, Times, from_unix

NO_TIME = np.iinfo(np.int64).min
MINUTE = 60 * SECOND
DAY = 86_400 * SECOND
WALL_EPOCH = EPOCH.replace(tzinfo=None)
EXCEL_EPOCH_DAYS = 25_569

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"
_NUMERIC_FORMATS = {
    DAY_FIRST: ("%d %m %Y", "%d %m %y"),
    MONTH_FIRST: ("%m %d %Y", "%m %d %y"),
    YEAR_FIRST: ("%y %m %d",),
}
_PLAIN_FORMATS = (
    *("%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d"),
    *("%d %B %Y", "%d %B %y", "%B %d %Y"),
)

_OFFSET = r"([+−-])(\d\d?)(?::?(\d\d))?"
_CLOCK = re.compile(
    r"(?<![\d+])(\d\d?):(\d\d)(?::(\d\d)(?:[.,:](\d+))?)?(?:\s*([ap])\.?\s?m\b\.?)?"
    rf"\s*(?:(z|utc|gmt)\b|([a-z]{{3,4}})\b(?=\s*(?:\d{{4}})?$))?\s*(?:{_OFFSET})?",
    re.IGNORECASE,
)
_DOTTED_CLOCK = re.compile(r"(.{6,}[ T_])(\d\d?)[.-](\d\d)(?:[.-](\d\d(?:[.,]\d+)?))?")
_BARE_HOUR = re.compile(r"(.{6,} \d\d?)( ?[AaPp][Mm])")
_COMPACT = re.compile(r"((?:19|20)\d{6})(?:[T _-]?(\d\d)(\d\d)(\d\d(?:\.\d+)?)?(Z|[+-]\d{4})?)?")
_NUMERIC = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d\d?)?")
_FILLER = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|at)\b"
    r"|(?<=\d)(?:st|nd|rd|th|t)\b|(?<=sep)t\b"
)
_HEADER_OFFSET = re.compile(rf"(?<![a-z])(?:utc|gmt)(?![a-z])\s*(?:{_OFFSET})?", re.IGNORECASE)


def _offset(sign: str | None, hours: str | None, minutes: str | None) -> int:
    return (1 if sign == "+" else -1) * (int(hours or 0) * 60 + int(minutes or 0)) * MINUTE


def header_offset(name: str) -> int | None:
    """The offset in a header such as 'Date Time, GMT-04:00'."""
    match = _HEADER_OFFSET.search(name)
    return _offset(*match.groups()) if match else None


def _split(cell: str) -> tuple[str, re.Match[str] | None]:
    """A cell's date, and its time of day if it has one."""
    if len(cell) > 80:
        return "", None
    if ":" not in cell:
        cell = cell.strip()
        if match := _COMPACT.fullmatch(cell):
            day, hour, minute, second, zone = match.groups("")
            cell = f"{day[:4]}-{day[4:6]}-{day[6:]}"
            cell += f" {hour}:{minute}:{second or '00'}{zone}" if hour else ""
        elif match := _DOTTED_CLOCK.fullmatch(cell):
            cell = "{}{}:{}:{}".format(*match.groups("00"))
        elif match := _BARE_HOUR.fullmatch(cell):
            cell = f"{match[1]}:00{match[2]}"
    clock = _CLOCK.search(cell)
    if not clock:
        return cell, None
    return f"{cell[: clock.start()]} {cell[clock.end() :]}", clock


@lru_cache(maxsize=4096)
def _days(text: str) -> dict[str | None, int]:
    """Days since 1970 under each order that fits. The key is None where order is no question."""
    parts = re.findall(r"\d+|[a-z]+", _FILLER.sub(" ", text.lower()))
    if len(parts) != 3 or (
        text.count(",") and "".join(parts).isdigit() and "," in text.strip(", ")
    ):
        return {}
    found: dict[str | None, int] = {}
    for order, formats in ((None, _PLAIN_FORMATS), *_NUMERIC_FORMATS.items()):
        for pattern in formats:
            with suppress(ValueError):
                day = datetime.strptime(" ".join(parts), pattern).date()  # noqa: DTZ007
                found[order] = (day - date(1970, 1, 1)).days
                break
        if None in found:
            break
    return found


def is_stamp(cell: str) -> bool:
    """Whether the cell spells a date, with or without a time of day."""
    if len(cell) < 6 or ";" in cell or "|" in cell or (_NUMERIC.fullmatch(cell.lstrip("-"))):
        return False
    day, clock = _split(cell)
    spaced = not clock and re.fullmatch(r"[\d.,+-]+\s[\d\s.,+-]+", day) and ". " not in day
    return not spaced and bool(_days(day))


def is_clock(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(cell))


def has_clock(cell: str) -> bool:
    """Whether the cell has a time of day, other than the midnight that pads a bare date."""
    clock = _split(cell)[1]
    return bool(clock and _time_of_day(clock))


def has_offset(cell: str) -> bool:
    clock = _split(cell)[1]
    return bool(clock and (clock[6] or clock[8]))


def join(day: str, clock: str) -> str:
    """One cell from a date column and a time column. With either half blank it is unreadable."""
    if not clock.strip():
        return f"{day} (no time of day)" if day.strip() else ""
    return f"{_split(day)[0].strip(' T')} {clock.strip()}"


def is_numeric_time(cell: str) -> bool:
    """Whether the cell could be a Unix time, an Excel day number or 20260501100000."""
    if not _NUMERIC.fullmatch(cell):
        return False
    number = float(cell.replace(",", "."))
    compact = bool(_COMPACT.fullmatch(cell) and _days(_split(cell)[0]))
    return compact or _is_excel(number) or any(3e8 < number / 1000**n < 4e9 for n in range(4))


def _is_excel(number: float) -> bool:
    return 32_874 < number < 55_000  # 1990 to 2050


def _time_of_day(clock: re.Match[str]) -> int | None:
    hours, minutes, seconds, fraction, half = clock.group(1, 2, 3, 4, 5)
    hour, minute, second = int(hours), int(minutes), int(seconds or 0)
    if half:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if half in "pP" else 0)
    micros = ((hour * 60 + minute) * 60 + second) * SECOND
    if fraction:
        micros += int(fraction[:6].ljust(6, "0"))
    return micros if minute < 60 and second < 60 and micros <= DAY else None


class DateSurvey:
    """Looks for dates that can be read in only one order."""

    def __init__(self, day_first: bool | None) -> None:
        self._stated = None if day_first is None else DAY_FIRST if day_first else MONTH_FIRST
        self._dates: dict[str, tuple[int, str]] = {}
        self.settled = False

    def look(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        for line, cell in zip(lines, cells, strict=True):
            day = _split(cell)[0]
            if day in self._dates or not (found := _days(day)):
                continue
            if None in found:
                if not self._dates:
                    self.settled = True
                    return
                continue
            self._dates[day] = (line, cell.strip())
        fits = self._fits()
        self.settled = len(fits) < 2 and bool(self._dates)

    def _fits(self) -> dict[str, list[int]]:
        orders = [self._stated] if self._stated else list(_NUMERIC_FORMATS)
        return {
            order: [_days(day)[order] for day in self._dates]
            for order in orders
            if all(order in _days(day) for day in self._dates)
        }

    def decide(self) -> str | None:
        if self._stated or not self._dates:
            return self._stated
        fits = self._fits()
        by_year = fits.pop(YEAR_FIRST, None)
        # 26-05-01 and 26-05-02 are a day apart, not a year.
        if by_year and all(30 * np.ptp(by_year) < np.ptp(days) for days in fits.values()):
            return YEAR_FIRST
        if not fits:  # the dates disagree, and reading them will say where
            only = (_days(day).keys() - {YEAR_FIRST} for day in self._dates)
            return next((orders.pop() for orders in only if len(orders) == 1), DAY_FIRST)
        if len(fits) == 1:
            return next(iter(fits))
        for day, (line, cell) in self._dates.items():
            found = _days(day)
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

    def __init__(self, order: str | None, zone: ZoneInfo, numeric: bool) -> None:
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
        """The fast way, for a batch that is all ISO 8601 or all Unix seconds."""
        with suppress(ValueError, TypeError, OverflowError):
            if self._numeric:
                numbers = np.fromiter(map(float, cells), np.float64, len(cells))
                seconds = (numbers > 1e8) & (numbers < 1e11)
                if np.all(seconds | ((numbers > 3e11) & (numbers < 1e13))):
                    self.spellings.add("as Unix times")
                    return from_unix(numbers), np.zeros(len(cells), bool)
            elif all(cell[4:5] == "-" and cell[13:14] in ":" for cell in cells):
                moments = list(map(datetime.fromisoformat, cells))
                epoch = WALL_EPOCH if moments[0].tzinfo is None else EPOCH
                times = np.array([(moment - epoch) // MICROSECOND for moment in moments], np.int64)
                return times, np.full(len(cells), epoch is WALL_EPOCH)
        return None

    def _read_each(
        self, lines: Sequence[int], cells: Sequence[str]
    ) -> tuple[Times, NDArray[np.bool_]]:
        times, local = zip(*map(self._read_cell, lines, cells), strict=True)
        return np.array(times, np.int64), np.array(local, bool)

    def _read_cell(self, line: int, cell: str) -> tuple[int, bool]:
        text, clock = _split(cell)
        found = _days(text)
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
        micros = _time_of_day(clock)
        if micros is None:
            return NO_TIME, False
        micros += day * DAY
        if clock[6] or clock[8]:
            return micros - _offset(*clock.group(8, 9, 10)), False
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
        if len(cell) > 30 or not _NUMERIC.fullmatch(cell):
            return NO_TIME, False
        number = float(cell.replace(",", "."))
        if _is_excel(number):
            self.spellings.add("as Excel day numbers")
            return round((number - EXCEL_EPOCH_DAYS) * 86_400_000) * 1000, True
        if not 1e8 < number < 1e19:
            return NO_TIME, False
        self.spellings.add("as Unix times")
        if number < 1e14:
            return int(from_unix(np.array([number]))[0]), False
        whole = int(cell) if cell.isdigit() else math.floor(number)
        return (whole if number < 1e17 else whole // 1000), False

    def _named_offset(self, line: int, cell: str, name: str, day: int) -> int:
        """CST and IST each name several zones, so a name counts only if it is the zone's own."""
        offset = _zone_names(self._zone, min(max(day, -25_000), 100_000) // 30).get(name)
        if offset is None:
            raise InvalidError(
                f"Line {line}: {name} in {cell!r} is not a name that {self._zone.key} uses: give "
                "the plant's zone, such as --timezone America/Chicago.",
                "timezone",
            )
        return offset


@lru_cache(maxsize=256)
def _zone_names(zone: ZoneInfo, month: int) -> dict[str | None, int]:
    around = (datetime.fromtimestamp((month + n) * 30 * 86_400, UTC) for n in (-6, 6, -3, 3, 1, 0))
    moments = [moment.astimezone(zone) for moment in around]
    return {m.tzname(): (m.utcoffset() or timedelta()) // MICROSECOND for m in moments}
