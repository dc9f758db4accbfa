"""What the anomaly tracker works with: a model's evidence, one sensor's excursion, and an anomaly."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.times import Times
from faultwatch.models.scorer import Assessment

# Severities are ratios to a limit. Above NEAR a sensor is followed, and above DEADBAND it keeps
# its alarm going. In between, a reading counts only in part towards the off-delay, so that a fault
# which hovers about the limit is one alarm.
NEAR = 0.5
DEADBAND = 0.8
HOVERING = 0.1
# The relative change in severity that counts as a trend, and the most readings to look back over.
TREND = 0.12
TREND_READINGS = 1000

Kind = Literal["anomaly", "unfamiliar"]


@dataclass
class Excursion:
    """One sensor away from its normal. Counts are in the tracker's `readings`."""

    start: int  # the time at which it set out
    opened: int
    since: int = 0  # when it last came near its limit, or leapt
    level: float = 0.0  # its severity, smoothed
    evidence: float = 0.0
    out_since: int = 0  # the time of the first reading in `evidence`
    allowance: float = 0.0  # the part of its severity that came slowly enough to be drift
    calm: float = 0.0
    calm_since: int = 0
    noticed: float = 0.0  # its level when people last heard of it
    noticed_at: int = 0

    def discount(self, strict: float, lasting: float) -> float:
        """Its severity less the allowance, which is at most the model's room for drift."""
        return max(lasting, strict - self.allowance)


@dataclass
class Visit:
    """How far an anomaly has been found to be a state that is known to be harmless."""

    accepted: int | None = None  # the time of the latest reading that matched
    outliers: int = 0  # the anomaly's count at that reading
    next_fit: int = 0  # the count at which it is worth another fit
    changed_until: int | None = None  # after maintenance: the last reading that was taken on trust
    changed_by: float = 0.0  # and the score that the change itself brought


@dataclass
class Anomaly:
    """The sensors that are out for one reason. It is an alarm for as long as it has `members`."""

    kind: Kind
    start: int
    last: int  # the time of the latest reading that was out
    members: list[str]
    # Every sensor that it has had or blamed. If one of them goes out again, that is no new fault.
    involved: list[str] = field(default_factory=list)
    grew: int = 0  # the tracker's count when it was raised, or last gained a sensor
    readings: int = 0
    outliers: int = 0
    next_review: int = 0
    score: float = 0.0
    peak: float = 0.0
    recent: float = 0.0  # its score, smoothed over a short and a long part of its life
    earlier: float = 0.0
    noticed: float = 0.0  # its score when people last saw or heard of it, after its first call
    raised: int = 0  # the time at which it had lasted long enough
    worsened: int | None = None  # the time at which it first got clearly worse
    drift: bool = False  # its first sensor crept out, or is still within its room for drift
    # It has shown only on a running machine, so a stop says nothing of whether it is over.
    needs_running: bool = False
    # Why it ended, if the machine was not seen to come back from it.
    ended_by: Literal["pause", "instrument", "another fault", "unfinished"] | None = None

    # What the alarm has made of it.
    alarm: int | None = None
    resumes: int | None = None  # an `unfamiliar` alarm that has asked the same question lately
    leaders: list[str] = field(default_factory=list)  # the sensors that began it
    weights: dict[str, float] = field(default_factory=dict)
    # For each sensor a typical reading of its lasting shift, or else its worst: observed,
    # expected, and how many spreads that is.
    sightings: dict[str, list[float]] = field(default_factory=dict)
    verdicts: dict[str, int] = field(default_factory=dict)
    closest: dict[str, int] = field(default_factory=dict)  # for each fault's name, the likest label
    # While it is a state that learning may take in, it is no alarm.
    visit: Visit | None = None
    side: float = (
        0.0  # once it is labelled a fault: 1 if its first sensor reads high, and -1 if low
    )

    @property
    def resembles(self) -> str | None:
        return max(self.verdicts, key=self.verdicts.__getitem__, default="") or None

    @property
    def trend(self) -> str:
        if self.recent > (1 + TREND) * self.earlier:
            return "worsening"
        fading = self.recent < (1 - TREND) * self.earlier or self.recent < DEADBAND
        return "recovering" if fading else "steady"


@dataclass(frozen=True)
class Evidence:
    """What a model makes of some readings. Columns are the sensors in `names`.

    `without` assesses one row again, with some sensors not believed about the others. A row may be
    neither `running` nor `stopped`, as on a machine whose baseline shows no stops.
    """

    times: Times
    names: list[str]
    context: Flags
    pace: Floats
    assessment: Assessment
    without: Callable[[int, frozenset[str]], tuple[Floats, Floats]]
    running: Flags
    stopped: Flags
    stuck: Flags | None  # (rows, sensors)
    coded: Flags | None  # the same, for error codes
    learning: bool  # the model is provisional

    def only(self, cells: Flags) -> Evidence:
        """The same, saying nothing outside these (rows, sensors)."""
        found = self.assessment
        severity = np.where(cells, found.severity, np.nan)
        outlier, leap = found.outlier * cells, found.leap * cells
        masked = found._replace(severity=severity, outlier=outlier, leap=leap)
        return replace(self, assessment=masked)


def is_near(severity: Any, outlier: Any, leap: Any) -> Any:
    """Where there is anything for the tracker to do. For arrays, and for plain numbers."""
    return (severity > NEAR) | (outlier > 1) | (leap > 1)
