"""What the rows around a header state about the times: their zone, pattern, start and interval."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files import stamps
from faultwatch.app.inputs.files.rows import Row
from faultwatch.app.inputs.files.vocabulary import plain
from faultwatch.app.times import MICROSECOND, SECOND

# A key and its value, or a sentence. A sensor called Tz is neither.
_ZONE = re.compile(
    r"(?:\b(?:time[ _]?zone|zeitzone|utc[ _]offset)\s*[:=]|^\W*(?:time[ _]?zone|zeitzone|utc[ _]offset)\b"
    r"|^\W*tz\s*[:=]|\btimes?(?:tamps)? (?:are|is)(?= in (?:utc|gmt|\w+/)))\W*?([\w(+−-].*)",
    re.IGNORECASE,
)
_PATTERNS = {
    stamps.YEAR_FIRST: re.compile(r"\byy[/.-]mm?[/.-]dd?", re.IGNORECASE),
    stamps.DAY_FIRST: re.compile(r"\bdd?[/.-]mm?[/.-]yy", re.IGNORECASE),
    stamps.MONTH_FIRST: re.compile(r"\bmm?[/.-]dd?[/.-]yy", re.IGNORECASE),
}
_START = re.compile(
    r"(?:\w*(?:start|begin|trigger)(?:ed)?(?:date|time|and|at)*|date|time|datetime)"
)
_INTERVAL = re.compile(r"deltax|deltat|dt|(?:sampl(?:e|ing)|log(?:ging)?)?(?:interval|period)")
_HOURS = re.compile(r"(\d{1,6}):(\d\d):(\d\d(?:\.\d*)?)")
_DURATION = re.compile(r"([+-]?\d+(?:\.\d*)?(?:e[+-]?\d+)?) ?([a-zµ]*)", re.IGNORECASE)
_UNITS = {"us": 1, "µs": 1, "ms": 1000, "msec": 1000, "milliseconds": 1000}
_UNITS |= dict.fromkeys(("s", "sec", "secs", "second", "seconds"), SECOND)
_UNITS |= dict.fromkeys(("min", "mins", "minute", "minutes"), 60 * SECOND)
_UNITS |= dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600 * SECOND)
_UNITS |= dict.fromkeys(("d", "day", "days"), stamps.DAY)


def unit_of(name: str) -> int:
    """The microseconds in the unit that a name such as 'Elapsed (min)' gives. Seconds, if it gives none."""
    words = re.findall(r"[a-zµ]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())
    return next((_UNITS[word] for word in reversed(words) if word in _UNITS), SECOND)


def duration(text: str, unit: int) -> float | None:
    """The microseconds in '1.5', which is in this unit, or in '5 min' or '00:05:00'."""
    text = text.strip().replace(",", ".")
    if match := _HOURS.fullmatch(text):
        return (int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3])) * SECOND
    if (match := _DURATION.fullmatch(text)) and (not match[2] or match[2].lower() in _UNITS):
        return float(match[1]) * _UNITS.get(match[2].lower(), unit)
    return None


def zone(titles: list[Row], given: ZoneInfo) -> ZoneInfo | int | None:
    """The zone, or the fixed offset, in a row such as '# Time zone: Europe/Helsinki'."""
    for line, row in titles:
        if not (match := _ZONE.search(" ".join(filter(None, row))[:300])):
            continue
        stated = match[1]
        found = stamps.header_zone(stated) or _city(stated)
        offset = stamps.header_offset(stated)
        # An offset that the given zone has in winter or in summer is a way of naming that zone.
        if found or (given.key != "UTC" and offset in (None, *_offsets(given))):
            return found
        # Windows puts the winter's offset before a zone's name.
        if offset is not None and not re.match(r"\(.*\d\) *\w", stated):
            return offset
        raise InvalidError(
            f"Line {line} gives the time zone as {stated!r:.60}, which may mean several: name it, "
            "such as --timezone America/Chicago, or --timezone Etc/UTC.",
            "timezone",
        )
    return None


def _offsets(zone: ZoneInfo) -> list[int]:
    moments = (datetime.now(zone) + timedelta(days) for days in (0, 120, 240))
    return [(moment.utcoffset() or timedelta()) // MICROSECOND for moment in moments]


def _city(text: str) -> ZoneInfo | None:
    """Windows writes '(UTC+01:00) Amsterdam, Berlin', and means summer time too."""
    cities = {key.rpartition("/")[2]: key for key in sorted(available_timezones()) if "/" in key}
    for words in text.partition(")")[2].split(","):
        if (key := cities.get(words.strip().replace(" ", "_"))) and not key.startswith("Etc"):
            return ZoneInfo(key)
    return None


def date_order(titles: list[Row]) -> str | None:
    """The order in a pattern such as 'dd/MM/yyyy hh:mm'."""
    text = " ".join(cell for _, row in titles for cell in row)
    return next((order for order, pattern in _PATTERNS.items() if pattern.search(text)), None)


def _statements(titles: list[Row], key: re.Pattern[str]) -> list[tuple[int, str, list[str]]]:
    """The line, key and values of each 'key,value' or 'key: value' row that has such a key."""
    found = []
    for line, row in titles:
        name, *rest = re.split(r"[:=]", row[0], maxsplit=1)
        if key.fullmatch(plain(re.split(r"[(\[]", name)[0])):
            found.append((line, name, [cell.strip() for cell in (*rest, *row[1:]) if cell.strip()]))
    return found


def start(titles: list[Row]) -> tuple[int, str] | None:
    """The line and the time at which recording began, from one row or from a date and a time."""
    rows = _statements(titles, _START)
    # A bare 'Date' may be that of the export, so a row that says 'start' comes first.
    for candidates in ([r for r in rows if not plain(r[1]).startswith(("date", "time"))], rows):
        cells = [(line, cell) for line, _, values in candidates for cell in values[:2]]
        dates = [(line, cell) for line, cell in cells if stamps.is_stamp(cell)]
        clocks = [cell for _, cell in cells if stamps.is_clock(cell.replace(",", "."))]
        if dates and stamps.split(dates[0][1])[1]:
            return dates[0]
        if dates and clocks:
            return dates[0][0], stamps.join(dates[0][1], clocks[0])
    return None


def interval(titles: list[Row]) -> float | None:
    """The microseconds between rows."""
    for _, name, values in _statements(titles, _INTERVAL):
        # Its unit may be in the next cell.
        cells = values[: 1 + "".join(values[1:2]).isalpha()]
        if (step := duration(" ".join(cells), unit_of(name))) and 1 <= step <= 366 * stamps.DAY:
            return step
    return None
