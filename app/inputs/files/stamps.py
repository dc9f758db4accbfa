"""The spellings that loggers and spreadsheets use for one time, in one cell."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from faultwatch.app.times import EPOCH, SECOND

MINUTE = 60 * SECOND
DAY = 86_400 * SECOND
WALL_EPOCH = EPOCH.replace(tzinfo=None)
EXCEL_EPOCH_DAYS = 25_569

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"
UNIX, EXCEL, ELAPSED = "Unix times", "Excel day numbers", "seconds from 1970"
ORDERS = {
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
_DOTTED_CLOCK = re.compile(
    r"(.{6,}[ T_]|\d{4}-\d\d-\d\d-)(\d\d?)[.-](\d\d)(?:[.-](\d\d(?:[.,]\d+)?))?"
)
_DOTS = re.compile(
    r"([0-2]?\d[.-][0-5]\d[.-][0-5]\d|[0-2]\d\.[0-5]\d(?![.,]))((?:[.,]\d+)?(?: ?[AaPp][Mm])?)"
)
_BARE_HOUR = re.compile(r"(.{6,} \d\d?)( ?[AaPp][Mm])")
_COMPACT = re.compile(r"((?:19|20)\d{6})(?:[T _-]?(\d\d)(\d\d)(\d\d(?:\.\d+)?)?(Z|[+-]\d{4})?)?")
NUMERIC = re.compile(r"\d+(?:[.,]\d+)?(?:[eE][+-]?\d\d?)?")
_FILLER = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|at)\b"
    r"|(?<=\d)(?:st|nd|rd|th|t)\b|(?<=sep)t\b"
)
_HEADER_OFFSET = re.compile(
    rf"(?:(?:utc|gmt)(?![a-z]|\s*\d)\s*|(?=[+−-]\d\d:\d\d))(?:{_OFFSET})?", re.IGNORECASE
)


def offset(sign: str | None, hours: str | None, minutes: str | None) -> int:
    return (1 if sign == "+" else -1) * (int(hours or 0) * 60 + int(minutes or 0)) * MINUTE


def header_offset(name: str) -> int | None:
    """The offset in a header such as 'Date Time, GMT-04:00'."""
    match = _HEADER_OFFSET.search(name)
    return offset(*match.groups()) if match else None


def header_zone(name: str) -> ZoneInfo | None:
    """The zone in a header such as 'Time (Europe/Berlin)'."""
    for key in re.findall(r"[A-Z][a-z]+(?:/[A-Z][A-Za-z_-]{1,30}){1,2}", name):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(key)
    return None


def split(cell: str) -> tuple[str, re.Match[str] | None]:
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
def days_by_order(text: str) -> dict[str | None, int]:
    """Days since 1970 under each order that fits. The key is None where order is no question."""
    parts = re.findall(r"\d+|[a-z]+", _FILLER.sub(" ", text.lower()))
    if len(parts) == 1 and len(parts[0]) == 8 and _COMPACT.fullmatch(parts[0]):
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if len(parts) != 3 or (
        text.count(",") and "".join(parts).isdigit() and "," in text.strip(", ")
    ):
        return {}
    found: dict[str | None, int] = {}
    for order, formats in ((None, _PLAIN_FORMATS), *ORDERS.items()):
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
    if len(cell) < 6 or ";" in cell or "|" in cell or (NUMERIC.fullmatch(cell.lstrip("-"))):
        return False
    day, clock = split(cell)
    spaced = not clock and re.fullmatch(r"[\d.,+-]+\s[\d\s.,+-]+", day) and ". " not in day
    return not spaced and bool(days_by_order(day))


def is_clock(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(cell))


def has_clock(cell: str) -> bool:
    """Whether the cell has a time of day, other than the midnight that pads a bare date."""
    clock = split(cell)[1]
    return bool(clock and time_of_day(clock))


def has_offset(cell: str) -> bool:
    clock = split(cell)[1]
    return bool(clock and (clock[6] or clock[8]))


def undot_clock(cell: str) -> str:
    """14:30:00 for 14.30.00, 14-30-00 or 14.30."""
    match = _DOTS.fullmatch(cell)
    return re.sub(r"[.-]", ":", match[1]) + match[2] if match else cell


def spell_clock(cell: str) -> str:
    """A time of day that was saved with no colons: 14.30.00, 143000, 1430, or Excel's share of a day."""
    cell = undot_clock(cell.strip())
    if len(cell) in (3, 4) and cell.isdigit():
        return f"{cell[:-2]}:{cell[-2:]}"
    if len(cell) == 6 and cell.isdigit():
        return f"{cell[:2]}:{cell[2:4]}:{cell[4:]}"
    if re.fullmatch(r"0([.,]\d+)?(e0)?", cell):
        milliseconds = round(float(cell.replace(",", ".")) * 86_400_000)
        return (WALL_EPOCH + timedelta(milliseconds=milliseconds)).time().isoformat()
    return cell


def join(day: str, clock: str) -> str:
    """One cell from a date column and a time column. With either half blank it is unreadable."""
    if not clock.strip():
        return f"{day} (no time of day)" if day.strip() else ""
    if len(day) == 5 and day.isdecimal():
        day = f"{WALL_EPOCH + timedelta(int(day) - EXCEL_EPOCH_DAYS):%Y-%m-%d}"
    return f"{split(day)[0].strip(' T')} {clock.strip()}"


def is_numeric_time(cell: str) -> bool:
    """Whether the cell could be a Unix time, an Excel day number or 20260501100000."""
    if not NUMERIC.fullmatch(cell):
        return False
    number = float(cell.replace(",", "."))
    compact = bool(_COMPACT.fullmatch(cell) and days_by_order(split(cell)[0]))
    return compact or is_excel_day(cell) or any(3e8 < number / 1000**n < 4e9 for n in range(4))


def is_excel_day(cell: str) -> bool:
    """Whether the cell could be Excel's number for a day between 1990 and 2050."""
    return bool(NUMERIC.fullmatch(cell)) and 32_874 < float(cell.replace(",", ".")) < 55_000


def time_of_day(clock: re.Match[str]) -> int | None:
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
