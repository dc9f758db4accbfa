"""How the templates write numbers, times, names and links."""

import math
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from markupsafe import Markup, escape

from faultwatch.app import numbers
from faultwatch.app.times import SECOND, describe_duration, format_time, parse_time
from faultwatch.app.tracking.priority import FAR_SCORE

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
PRIORITIES = {"low": "Low", "medium": "Medium", "high": "High"}
VIEWS = {
    "open": "Open alarms",
    "unacknowledged": "Unacknowledged",
    "active": "Active",
    "shelved": "Shelved",
    "unlabelled": "Not labelled yet",
    "cleared": "Cleared",
    "all": "All, with history",
}
OUTCOMES = {
    "real": "Real faults",
    "normal": "Normal",
    "ignored": "Ignored",
    "acknowledged": "Only acknowledged",
    "unanswered": "Unanswered",
}
UNDOING = {
    "label": "The label is deleted, and the model is retrained without it.",
    "maintenance": "The model is retrained as if this maintenance had not happened.",
    "model": "The version from before it is used again, with its baseline, and is held.",
}
# An alarm that has lasted this long is not learnt as healthy without a question.
LONG_ALARM = 86400 * SECOND


def score(value: float | None) -> str:
    if value is None or value >= 100:
        return numbers.write(value, digits=3)
    return f"{value:.{2 if value < 10 else 1}f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def moment(micros: int, rough: bool = False) -> Markup:
    """In UTC, until the page's script rewrites it in the reader's zone. A `rough` one has no seconds."""
    text = format_time(micros)
    shown = text[: 16 if rough else 19].replace("T", " ")
    return Markup('<time datetime="{}"{}>{} UTC</time>').format(text, " data-rough" * rough, shown)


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


def local(text: str) -> Markup:
    """An event of an alarm's life, with its time ready for the reader's zone."""
    found = re.fullmatch(r"(.* until )([\d-]+ [\d:]+) UTC", text)
    return escape(found[1]) + moment(parse_time(found[2])) if found else escape(text)


def prose(text: str) -> str:
    """A sentence of the API's, without the marks around the names of its fields."""
    return text.replace(", by its `running_when` setting", "").replace("`", "")


def part(settings: Any, name: str) -> Any:
    return dict(settings)[name]


def before_learning(alarm: dict[str, Any], now: int) -> str:
    """What "this is normal" would teach, if the alarm is long or severe enough to ask. Else empty."""
    end = alarm["end"] if alarm["end"] is not None else alarm["newest"] or now
    long, peak = end - alarm["start"] >= LONG_ALARM, alarm["peak_score"] or 0
    if alarm["kind"] not in ("anomaly", "unfamiliar") or not (long or peak >= FAR_SCORE):
        return ""
    shifts = [
        f"{s['name']} at {numbers.write(s['observed'], s['expected'])}, "
        f"where {numbers.write(s['expected'], s['observed'])} was expected"
        for s in alarm["sensors"][:3]
        if s["observed"] is not None and (s["share"] >= 0.2 or s is alarm["sensors"][0])
    ]
    return (
        f"{alarm['asset']} would learn all {duration(end - alarm['start'])} of this alarm as healthy: "
        f"{'; '.join(shifts)}."
        + f" Its score reached {score(peak)}, against a threshold of 1." * bool(peak)
        + " It would not alarm on that again."
    )


def sparkline(scores: Sequence[float], width: int, height: int) -> str:
    """SVG points. The threshold is at half the height, and higher scores are squeezed above it."""
    step = width / max(len(scores) - 1, 1)
    levels = (s / 2 if s <= 1 else 0.5 + min(math.log10(s) / 3, 0.5) for s in scores)
    return " ".join(f"{i * step:.1f},{height * (1 - y):.1f}" for i, y in enumerate(levels))
