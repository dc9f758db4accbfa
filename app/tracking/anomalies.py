"""Follows each sensor's severity, and groups the sensors that go out together into anomalies.

The result does not depend on how readings are batched.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from faultwatch.app.arrays import Flags
from faultwatch.app.times import SECOND, Times
from faultwatch.app.tracking.delays import OFF_READINGS, STALE, Delays, Event
from faultwatch.app.tracking.excursions import (
    DEADBAND,
    HOVERING,
    NEAR,
    TREND_READINGS,
    Anomaly,
    Evidence,
    Excursion,
    Kind,
    is_near,
)

# With no on-delay set, a sensor alarms when its squared severities add up to this: after 8 marginal
# readings, or 2 at twice the limit.
EVIDENCE = 8.0
# The readings that the smoothed statistics take to reach their level. Sensors that set out within
# half as many of one another belong to one fault.
TOGETHER = 32
# An alarm calls again when one of its sensors is this many times as far out as when last noticed.
WORSE = 2.0
# A sensor that is no further out than this when it has lasted long enough did not go there by a leap.
GENTLE = 1.5
# An alarm's sensors are ranked over this many readings at a time.
REVIEW_READINGS = 8
# A context that is unfamiliar again this soon, as on every hot afternoon, stays one question.
RECURRENCE = 3 * 86400 * SECOND


@dataclass
class Tracker:
    readings: int = 0  # counted only while something is being followed
    latest: int = 0  # the time of the last of those
    excursions: dict[str, Excursion] = field(default_factory=dict)
    anomalies: list[Anomaly] = field(default_factory=list)
    # Severities that raise nothing, because a model that knows them is on its way.
    excused: dict[str, float] = field(default_factory=dict)
    # The size and time of each sensor's last alarm on one reading. A like one must last, to alarm.
    leaps: dict[str, tuple[float, int]] = field(default_factory=dict)
    question: Anomaly | None = None  # the last `unfamiliar` alarm that cleared
    idle: int = 0  # readings since the machine was last running

    def find(self, alarm: int) -> Anomaly | None:
        return next((anomaly for anomaly in self.anomalies if anomaly.alarm == alarm), None)

    def for_old_readings(self) -> Tracker:
        """A tracker with no alarms, which allows the drift that this one has followed."""
        drifted = {
            name: Excursion(0, -TOGETHER, allowance=excursion.allowance)
            for name, excursion in self.excursions.items()
        }
        return Tracker(excursions=drifted, excused=dict(self.excused))

    def adopt(self, anomaly: Anomaly, finder: Tracker) -> None:
        """Go on with an anomaly that another tracker has followed up to the newest reading."""
        shift = self.readings - finder.readings
        anomaly.grew += shift
        for name in anomaly.members:
            excursion = self.excursions[name] = finder.excursions[name]
            excursion.opened += shift
            excursion.since += shift
            excursion.noticed_at += shift
        self.anomalies.append(anomaly)
        self.latest = max(self.latest, finder.latest)

    def join_drift(self, anomaly: Anomaly) -> bool:
        """Make an anomaly that has no alarm yet a part of a standing drift, if there is one."""
        for drift in [x for x in self._drifts() if x is not anomaly and x.kind == anomaly.kind]:
            drift.members += anomaly.members
            drift.involved = sorted({*drift.involved, *anomaly.members})
            self.anomalies.remove(anomaly)
            return True
        return False

    def _drifts(self) -> list[Anomaly]:
        return [a for a in self.anomalies if a.drift and not (a.side or a.visit)]

    def holding(self, names: list[str]) -> Anomaly | None:
        """The anomaly that has any of these sensors."""
        return next((a for a in self.anomalies if not set(a.members).isdisjoint(names)), None)

    def last_out(self, names: list[str], earliest: int) -> Times:
        """When each of these sensors was last known to be out, or `earliest` if that is later."""
        times = {n: self.excursions[n].calm_since for a in self.anomalies for n in a.members}
        return np.array([max(times.get(name, earliest), earliest) for name in names])

    def forget(self, anomaly: Anomaly) -> None:
        self.anomalies.remove(anomaly)
        for name in anomaly.members:
            self.excursions.pop(name, None)

    def excuse(self, anomaly: Anomaly) -> None:
        """Its sensors, and any on their way out, may stay as they are until the next model."""
        others = self.accounted_for(anomaly)
        for name, excursion in self.excursions.items():
            if name not in others:
                self.excused[name] = WORSE * max(excursion.level, anomaly.score, 1)

    def notice(self, anomaly: Anomaly) -> None:
        """Someone has seen it as it is now, so worse is measured from here."""
        anomaly.noticed = max(anomaly.noticed, anomaly.score, 1)
        for name in anomaly.members:
            excursion = self.excursions[name]
            excursion.noticed = max(excursion.noticed, excursion.level)
            # It may still be at its onset, and gets a few more readings to reach its level.
            excursion.noticed_at = min(excursion.noticed_at, self.readings - 3 * TOGETHER // 2)

    def accounted_for(self, but: Anomaly | None = None) -> frozenset[str]:
        """The sensors that are known to be wrong, and so explain what their neighbours seem to do."""
        others = (a for a in self.anomalies if a is not but and a.kind == "anomaly")
        return frozenset(self.excused).union(*(a.members + a.leaders[:1] for a in others))

    def follow(
        self, evidence: Evidence, rows: Times, delays: Delays
    ) -> Iterator[tuple[Event, int, Anomaly]]:
        """Go through these rows of the evidence, and yield each event with its row."""
        found = evidence.assessment
        near = is_near(found.severity, found.outlier, found.leap)
        columns = {name: column for column, name in enumerate(evidence.names)}
        for row, any_near in zip(
            rows.tolist(), np.ravel(near[rows].any(axis=1)).tolist(), strict=True
        ):
            if not (any_near or self.excursions):
                continue
            time = evidence.times.item(row)
            if self.latest and time - self.latest > max(STALE, 100 * delays.interval):
                for anomaly in self.anomalies:
                    anomaly.ended_by = "pause"
                    yield Event.CLEAR, row, anomaly
                self.anomalies, self.excursions = [], {}
            self.readings, self.latest = self.readings + 1, time
            self.idle = 0 if evidence.running[row] else self.idle + 1
            for column in np.flatnonzero(near[row]).tolist() if any_near else ():
                if (name := evidence.names[column]) not in self.excursions:
                    self.excursions[name] = Excursion(time, self.readings, self.readings)
                self.excursions[name].start = min(self.excursions[name].start or time, time)
            yield from self._step(evidence, columns, row, near[row], delays)

    def _step(
        self, evidence: Evidence, columns: dict[str, int], row: int, near: Flags, delays: Delays
    ) -> Iterator[tuple[Event, int, Anomaly]]:
        time = self.latest
        severities = {
            name: self._severity(evidence, row, name, columns[name]) if name in columns else 0.0
            for name in self.excursions
        }
        for anomaly in list(self.anomalies):
            if evidence.stuck is not None and self._is_instrument(anomaly, evidence, row):
                yield Event.CLEAR, row, anomaly
                continue
            wrong = self.accounted_for(anomaly).difference(anomaly.members)
            for name in anomaly.members:
                if (
                    evidence.coded is not None
                    and name in columns
                    and evidence.coded[row, columns[name]]
                ):
                    severities[name] = np.nan  # an error code says nothing of how the fault goes
                if wrong and severities[name] > NEAR:
                    own = self._apart_from(wrong, evidence, row, name, columns[name])
                    severities[name] = min(severities[name], own)
            if self._needs_running(anomaly, severities) and evidence.stopped[row]:
                continue
            if event := self._continue(anomaly, severities, delays):
                yield event, row, anomaly

        members = {name for anomaly in self.anomalies for name in anomaly.members}
        # The furthest out goes first, as it may explain the rest.
        waiting = sorted(
            self.excursions.keys() - members, key=lambda n: (-_or_zero(severities[n]), n)
        )
        for name in waiting:
            excursion, column = self.excursions[name], columns.get(name)
            if column is None or (evidence.stuck is not None and evidence.stuck[row, column]):
                del self.excursions[name]
                continue
            severity, leap = severities[name], self._leap(evidence, row, name, column)
            if severity > 1 and (wrong := self.accounted_for() - {name}):
                severity = min(severity, self._apart_from(wrong, evidence, row, name, column))
            if leap:
                severity = max(evidence.assessment.outlier.item(row, column), 1)
            if leap or self._has_lasted(excursion, severity, delays):
                kind: Kind = "unfamiliar" if evidence.context[column] else "anomaly"
                if raised := self._admit(name, kind, severity, leap, evidence.learning):
                    raised.needs_running = kind == "anomaly" and bool(evidence.running[row])
                    # A refit that leaves a drift out makes its severity jump, though it has not.
                    raised.drift |= not leap and evidence.assessment.lasting.item(row, column) <= 1
                    yield Event.RAISE, row, raised
            elif severity <= 1:
                strict, pace = evidence.assessment.severity.item(row, column), evidence.pace[column]
                change = max(strict - NEAR / 2, 0) - excursion.allowance
                excursion.allowance += float(min(max(change, -pace), pace))
                if not (near[column] or excursion.evidence or excursion.allowance > NEAR / 2):
                    del self.excursions[name]
                elif self.readings - excursion.opened > TOGETHER and not excursion.evidence:
                    excursion.start, excursion.opened = time, self.readings

    def _is_instrument(self, anomaly: Anomaly, evidence: Evidence, row: int) -> bool:
        """Drop the members that went out only by getting stuck. Returns whether none is left.

        A sensor that was out well before it railed stays, since the fault may have driven it there.
        """
        for column in np.flatnonzero(evidence.stuck[row]) if evidence.stuck is not None else ():
            name = evidence.names[column]
            since = self.excursions[name].since if name in anomaly.members else -np.inf
            if self.readings - since <= TOGETHER + REVIEW_READINGS:
                anomaly.members.remove(name)
        if not anomaly.members:
            anomaly.ended_by = "instrument"
            self.anomalies.remove(anomaly)
        return not anomaly.members

    def _needs_running(self, anomaly: Anomaly, severities: dict[str, float]) -> bool:
        """Whether a stop hides it. One that is still out when the windows have filled shows anyway."""
        if self.idle > 2 * TOGETHER and any(severities[n] > 1 for n in anomaly.members):
            anomaly.needs_running = False
        return anomaly.needs_running

    def _severity(self, evidence: Evidence, row: int, name: str, column: int) -> float:
        """NaN where the reading says nothing about the sensor."""
        strict = evidence.assessment.severity.item(row, column)
        if strict != strict:
            return strict
        if strict <= self.excused.get(name, 0):
            return 0.0
        lasting = evidence.assessment.lasting.item(row, column)
        return self.excursions[name].discount(strict, lasting)

    def _apart_from(
        self, wrong: frozenset[str], evidence: Evidence, row: int, name: str, column: int
    ) -> float:
        """A sensor's severity, when those that are known to be `wrong` are not believed about it."""
        strict, lasting = (values.item(column) for values in evidence.without(row, wrong))
        return self.excursions[name].discount(strict, lasting)

    def _leap(self, evidence: Evidence, row: int, name: str, column: int) -> bool:
        size = evidence.assessment.leap.item(row, column)
        if size <= 1 or name in self.excused:
            return False
        before, when = self.leaps.get(name, (0.0, 0))
        if size <= WORSE * before and self.latest - when <= STALE:
            return False
        self.leaps[name] = size, self.latest
        return True

    def _has_lasted(self, excursion: Excursion, severity: float, delays: Delays) -> bool:
        if severity != severity:
            return False
        if severity < NEAR or severity > WORSE * excursion.level:
            excursion.since = self.readings
        excursion.level += (severity - excursion.level) / REVIEW_READINGS
        if severity <= 1:
            excursion.evidence = max(excursion.evidence - 1, 0)
            return False
        if not excursion.evidence:
            excursion.out_since = self.latest
        excursion.evidence = min(excursion.evidence + min(severity, 2) ** 2, EVIDENCE)
        if delays.on is None:
            return excursion.evidence >= EVIDENCE
        return self.latest - excursion.out_since >= delays.on

    def _admit(
        self, name: str, kind: Kind, severity: float, leap: bool, learning: bool
    ) -> Anomaly | None:
        """Make a sensor a member of the anomaly that it belongs to. Returns that, if it is new."""
        excursion = self.excursions[name]
        if leap:
            excursion.since = self.readings
        excursion.calm, excursion.calm_since = 0, self.latest
        excursion.level = excursion.noticed = severity
        excursion.noticed_at = self.readings
        alike = [anomaly for anomaly in self.anomalies[::-1] if anomaly.kind == kind]
        homes = [anomaly for anomaly in alike if name in anomaly.involved or kind == "unfamiliar"]
        homes += [anomaly for anomaly in alike if excursion.since <= anomaly.grew + TOGETHER / 2]
        # A machine that is warming up or running in drifts in many sensors, and that is one question.
        creeping = self.readings - excursion.since > TOGETHER and not leap
        if learning and (creeping or (severity < GENTLE and not leap)):
            homes += [drift for drift in self._drifts() if drift.kind == kind]
        for anomaly in homes[:1]:
            if excursion.since > anomaly.grew + TOGETHER:  # a move of its own may yet be news
                excursion.noticed, excursion.noticed_at = 1.0, self.readings - 2 * TOGETHER
            elif name not in anomaly.involved:
                anomaly.grew = self.readings
                if anomaly.noticed:  # and so is one that goes much further than people have seen
                    excursion.noticed, excursion.noticed_at = (
                        anomaly.noticed,
                        self.readings - 2 * TOGETHER,
                    )
            anomaly.members.append(name)
            anomaly.involved = sorted({*anomaly.involved, name})
            return None
        anomaly = Anomaly(kind, excursion.start, self.latest, [name], [name], self.readings)
        anomaly.readings = anomaly.outliers = self.readings - excursion.opened + 1
        anomaly.score = anomaly.peak = anomaly.recent = anomaly.earlier = severity
        anomaly.raised, anomaly.drift = self.latest, creeping
        asked = self.question if kind == "unfamiliar" else None
        if asked and name in asked.involved and self.latest - asked.last < RECURRENCE:
            anomaly.resumes, anomaly.involved = asked.alarm, asked.involved
        self.anomalies.append(anomaly)
        return anomaly

    def _continue(
        self, anomaly: Anomaly, severities: dict[str, float], delays: Delays
    ) -> Event | None:
        known = {name: s for name in anomaly.members if (s := severities[name]) == s}
        if not known:
            return None
        worse = False
        for name, severity in known.items():
            excursion = self.excursions[name]
            excursion.level += (severity - excursion.level) / REVIEW_READINGS
            if _is_back(excursion, severity, self.latest, delays):
                anomaly.members.remove(name)
                excursion.evidence = 0
            elif self.readings - excursion.noticed_at < 2 * TOGETHER and (
                excursion.level < WORSE**3 * excursion.noticed or anomaly.readings < TOGETHER
            ):
                excursion.noticed = max(excursion.noticed, excursion.level)
            elif excursion.level >= WORSE * max(excursion.noticed, 1):
                worse = anomaly.kind == "anomaly"
        if not anomaly.members:
            self.anomalies.remove(anomaly)
            if anomaly.kind == "unfamiliar":
                self.question = anomaly
            return Event.CLEAR

        _note_score(anomaly, max(known.values()), self.latest)
        if worse:
            self.notice(anomaly)
            anomaly.worsened = anomaly.worsened or self.latest
            for name in anomaly.members:
                self.excursions[name].noticed_at = self.readings
            return Event.WORSE
        if anomaly.score <= 1 or anomaly.outliers < anomaly.next_review:
            return None
        longest = TOGETHER // 2 if anomaly.side or anomaly.visit else 2 * TOGETHER
        wait = min(max(REVIEW_READINGS, anomaly.outliers // 4), longest)
        anomaly.next_review = anomaly.outliers + wait
        return Event.REVIEW


def _is_back(excursion: Excursion, severity: float, time: int, delays: Delays) -> bool:
    if severity > DEADBAND:
        excursion.calm, excursion.calm_since = 0, max(excursion.calm_since, time)
        return False
    excursion.calm += 1 if severity < NEAR else HOVERING
    if delays.off is not None:
        return time - excursion.calm_since >= delays.off
    return excursion.calm >= OFF_READINGS


def _note_score(anomaly: Anomaly, score: float, time: int) -> None:
    anomaly.readings += 1
    anomaly.score, anomaly.peak = score, max(anomaly.peak, score)
    if score > 1:
        anomaly.last, anomaly.outliers = max(anomaly.last, time), anomaly.outliers + 1
    # A trend is judged at the pace of the alarm's own life. Its first rise is only the onset.
    # With a third of its life as memory, a straight ramp passed for steady up to 40% of the time.
    memory = min(anomaly.readings / 2, TREND_READINGS)
    if anomaly.readings <= TOGETHER:
        anomaly.recent = score
        anomaly.earlier = max(anomaly.earlier, score)
    else:
        anomaly.recent += (score - anomaly.recent) / min(max(memory / 6, 4), TOGETHER)
        anomaly.earlier += (score - anomaly.earlier) / memory


def _or_zero(value: float) -> float:
    return value if value == value else 0.0
