"""How the templates write numbers, times, names and links."""

import math
from collections.abc import Sequence
from urllib.parse import quote

from markupsafe import Markup

from faultwatch.app.times import SECOND, describe_duration, format_time

KINDS = {
    "anomaly": "Unusual behaviour",
    "limit": "Limit crossed",
    "silent": "No readings",
    "stuck": "Stuck sensor",
    "unfamiliar": "Unfamiliar conditions",
}
TRENDS = {"worsening": "↗ Worsening", "steady": "→ Steady", "recovering": "↘ Recovering"}
PHASES = {"warming_up": "Warming up", "learning": "Learning", "monitoring": "Monitoring"}
LABELS = {"fault": "Real fault", "normal": "Normal", "ignore": "Ignored"}
ROLES = {"monitored": "Monitored", "context": "Context only", "ignored": "Ignored"}
TIME_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "–"
    plain = 10 ** (digits - 1) <= abs(value) < 1e9
    return (f"{value:,.0f}" if plain else f"{value:.{digits}g}").replace("-", "−")


def score(value: float | None) -> str:
    if value is None or value >= 100:
        return number(value, 3)
    return f"{value:.{2 if value < 10 else 1}f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def moment(micros: int) -> Markup:
    """In UTC, until the page's script rewrites it in the reader's zone."""
    text = format_time(micros)
    return Markup('<time datetime="{}">{} UTC</time>').format(text, text[:19].replace("T", " "))


def duration(micros: int) -> str:
    return describe_duration(max(micros, 0) / SECOND)


def in_best_unit(seconds: float | None) -> tuple[str, int]:
    """For a form: the amount, and the length of the largest unit that divides it."""
    if seconds is None:
        return "", 1
    unit = max((n for n in TIME_UNITS.values() if seconds and seconds % n == 0), default=1)
    return f"{seconds / unit:.12g}", unit


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def segment(name: str) -> str:
    return quote(name, safe="")


def sparkline(scores: Sequence[float], width: int, height: int) -> str:
    """SVG points. The threshold is at half the height, and higher scores are squeezed above it."""
    step = width / max(len(scores) - 1, 1)
    levels = (s / 2 if s <= 1 else 0.5 + min(math.log10(s) / 3, 0.5) for s in scores)
    return " ".join(f"{i * step:.1f},{height * (1 - y):.1f}" for i, y in enumerate(levels))
