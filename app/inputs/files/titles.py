"""What the rows around a header state about the times: their zone, pattern, start and interval."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files import stamps
from faultwatch.app.inputs.files.rows import Row
from faultwatch.app.inputs.files.vocabulary import plain
from faultwatch.app.times import MICROSECOND, SECOND

_ZONE = re.compile(
    r"\b(?:time[ _]?zone|zeitzone|tz|utc[ _]offset|times?(?:tamps)? (?:are|is)(?= in (?:utc|gmt|\w+/)))\b"
    r"\W*?([\w(+−-].*)",
    re.IGNORECASE,
)
_PATTERN = re.compile(r"\b(?:(dd?)[/.-]mm?|mm?[/.-]dd?)[/.-]yy", re.IGNORECASE)
_START = re.compile(
    r"(?:\w*(?:start|begin|trigger)(?:ed)?(?:date|time|and|at)*|date|time|datetime)"
)
_INTERVAL = re.compile(r"deltax|deltat|dt|(?:sampl(?:e|ing)|log(?:ging)?)?(?:interval|period)")
_DURATION = re.compile(r"(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?) ?([a-zµ]*)", re.IGNORECASE)
_UNITS = {"us": 1, "µs": 1, "ms": 1000, "msec": 1000, "milliseconds": 1000}
_UNITS |= dict.fromkeys(("s", "sec", "secs", "second", "seconds"), SECOND)
_UNITS |= dict.fromkeys(("min", "mins", "minute", "minutes"), 60 * SECOND)
_UNITS |= dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600 * SECOND)


def microseconds_in(text: str) -> int:
    """The unit of time that a text such as 'Elapsed (min)' names. Seconds, if it names none."""
    words = re.findall(r"[a-zµ]+", text.lower())
    return next((_UNITS[word] for word in reversed(words) if word in _UNITS), SECOND)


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
        if offset is not None:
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


def day_first(titles: list[Row]) -> bool | None:
    """The order in a pattern such as 'dd/MM/yyyy hh:mm'."""
    found = (_PATTERN.search(cell) for _, row in titles for cell in row)
    return next((bool(match[1]) for match in found if match), None)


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
        with suppress(IndexError):
            if match := _DURATION.fullmatch(values[0]):
                step = float(match[1].replace(",", ".")) * microseconds_in(match[2] or name)
                return step if 1 <= step <= 366 * stamps.DAY else None
    return None
