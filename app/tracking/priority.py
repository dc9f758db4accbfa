"""Which alarm comes first. docs/monitoring.md states the rule."""

from collections.abc import Mapping
from typing import Any

NAMES = ("low", "medium", "high")
LOW, MEDIUM, HIGH = range(3)
# An anomaly has gone far at this score, and a limit when it is passed by this share of itself.
FAR_SCORE, FAR_SHARE = 8.0, 0.25
# Below this score a trend may be noise about the threshold.
TREND_SCORE = 2.0


def of(alarm: Mapping[str, Any], criticality: str) -> int:
    """`alarm` has the columns of its record."""
    kind, peak = alarm["kind"], alarm.get("peak_score") or 0
    worse = alarm.get("worsened") or (alarm.get("trend") == "worsening" and peak >= TREND_SCORE)
    weight = NAMES.index(criticality) - MEDIUM
    if alarm.get("provisional") or kind == "unfamiliar":  # it may be a state that is only new
        points = LOW + (1 + weight) * bool(worse)
    elif kind in ("silent", "stuck"):
        points = LOW + weight
    else:
        points = MEDIUM + weight + _is_far(alarm, peak) + bool(worse)
    return min(max(points, LOW), HIGH)


def _is_far(alarm: Mapping[str, Any], peak: float) -> bool:
    if alarm["kind"] == "anomaly":
        return peak >= FAR_SCORE
    value, limit = alarm["sensors"][0]["observed"], alarm["sensors"][0]["expected"]
    return bool(limit) and abs(value - limit) >= FAR_SHARE * abs(limit)
