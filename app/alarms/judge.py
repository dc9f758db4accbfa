"""Driving an asset's alarms from its scored readings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwatch.app.alarms import attribution, instruments
from faultwatch.app.alarms import records as alarms
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset, Sensor
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.scoring.conditioning import Conditioned
from faultwatch.app.scoring.stream import Scored
from faultwatch.app.times import SECOND, Times
from faultwatch.app.tracking.anomalies import Anomaly, is_near
from faultwatch.app.tracking.limits import OFF_READINGS, Delays, Event, LimitTracker


@dataclass(slots=True)
class Judge:
    tx: Tx
    asset: Asset
    quiet: bool  # imported history notifies nobody
    muted: list[tuple[int, int]]  # labelled ranges, in which nothing alarms
    interval: float

    def counted(self, times: Times, running: Flags | None) -> Flags | None:
        """Which readings may raise and clear alarms, and count as learning. None is all."""
        for start, end in self.muted:
            if end >= times[0] and start <= times[-1]:
                outside = (times < start) | (times > end)
                running = outside if running is None else running & outside
        return running

    def anomalies(self, scored: Scored, late: Times | None = None) -> None:
        """`late`: these readings are old, and only those at the given times are news."""
        tracker = self.asset.state.anomaly
        if not (tracker.excursions or is_near(scored.assessment).any()):
            return
        if late is not None:
            tracker = tracker.for_old_readings()
        standing = {anomaly.alarm for anomaly in tracker.anomalies}
        counted = self.counted(scored.times, None)
        rows = np.arange(len(scored.times)) if counted is None else np.flatnonzero(counted)
        openings: dict[int, dict[str, Any]] = {}

        def record(anomaly: Anomaly) -> None:
            found = attribution.findings(anomaly)
            if late is not None:
                self._file_late(anomaly.kind, openings[id(anomaly)] | found, anomaly.last, late)
            elif anomaly.alarm:
                alarms.update(self.tx, anomaly.alarm, **found)

        for event, row, anomaly in tracker.follow(attribution.evidence(scored), rows, self._delays):
            time = scored.times.item(row)
            if event is Event.CLEAR:
                record(anomaly)
                if anomaly.alarm:
                    alarms.clear(self.tx, anomaly.alarm, anomaly.last, time)
                continue
            attribution.review(tracker, anomaly, scored, row)
            if event is Event.RAISE:
                period = schedule.learning_period(self.asset)
                openings[id(anomaly)] = values = {
                    "start_time": anomaly.start,
                    "raised_time": time,
                    "model": scored.model.version,
                    "provisional": period is not None and time >= period.start,
                    **attribution.findings(anomaly),
                }
                if anomaly.resumes and alarms.resume(self.tx, anomaly.resumes):
                    anomaly.alarm = anomaly.resumes
                elif late is None:
                    anomaly.alarm = self._raise(anomaly.kind, values)
            elif event is Event.WORSE and anomaly.alarm:
                record(anomaly)
                alarms.escalate(self.tx, anomaly.alarm, "got clearly worse", self.quiet)

        for anomaly in tracker.anomalies:
            record(anomaly)
            goes_on = anomaly.alarm in standing and anomaly.score > 1 and not anomaly.resumes
            if anomaly.alarm and goes_on and not self.quiet:
                alarms.go_live(self.tx, anomaly.alarm)

    def limits(self, sensor: Sensor, rows: Rows, counted: Flags | None) -> None:
        """Values are checked as they arrive, with no model and no wait for the rest of the reading."""
        values = rows.values[:, sensor.slot]
        keep = values == values if counted is None else (values == values) & counted
        times, values = rows.times[keep], values[keep]
        if not len(times):
            return
        tracker = self.asset.state.limits.setdefault(sensor.name, LimitTracker())
        old = 0 if tracker.latest is None else int(times.searchsorted(tracker.latest, "right"))
        if old:
            self._limit(sensor, LimitTracker(), times[:old], values[:old], times[:old])
        if old < len(times):
            self._limit(sensor, tracker, times[old:], values[old:], None)
            tracker.latest = int(times[-1])

    def instruments(self, rows: Rows, conditioned: Conditioned, counted: Flags | None) -> None:
        state = self.asset.state
        for kind, standing, masks in (
            ("silent", state.silent, conditioned.silent),
            ("stuck", state.stuck, conditioned.stuck),
        ):
            if not standing and (masks is None or not masks[0].any()):
                continue
            on, off = masks or (np.zeros(rows.values.shape, bool), np.ones(rows.values.shape, bool))
            if kind == "silent" and self.quiet:
                on = np.zeros_like(on)
            if counted is not None:
                on = on & counted[:, None]
                # A sensor that reports is not silent, whatever the machine is doing.
                off = off if kind == "silent" else off & counted[:, None]
            instruments.follow(
                self.tx, self.asset, kind, rows.times, rows.values, on, off, self.quiet
            )

    def _limit(
        self,
        sensor: Sensor,
        tracker: LimitTracker,
        times: Times,
        values: Floats,
        late: Times | None,
    ) -> None:
        bounds = np.clip(values, sensor.low, sensor.high)
        if tracker.episode is None and (bounds == values).all():
            return
        standing = tracker.episode.alarm if tracker.episode else None
        opening: dict[str, Any] = {}
        for event, row, episode in tracker.follow(times, bounds != values, self._delays):
            if event is Event.RAISE:
                seen = {"observed": values.item(row), "expected": bounds.item(row)}
                opening = {"start_time": episode.start, "raised_time": times.item(row)}
                opening["sensors"] = [{"name": sensor.name, "share": 1.0, **seen}]
                if late is None:
                    episode.alarm = self._raise("limit", opening)
            elif late is not None:
                self._file_late("limit", opening, episode.last, late)
            elif episode.alarm:
                alarms.clear(self.tx, episode.alarm, episode.last, times.item(row))

        if (last := tracker.episode) and last.raised:
            if late is not None:
                self._file_late("limit", opening, last.last, late)
            elif last.alarm and last.alarm == standing and not self.quiet and not last.calm:
                alarms.go_live(self.tx, last.alarm)

    @property
    def _delays(self) -> Delays:
        chosen = self.asset.settings.on_delay, self.asset.settings.off_delay
        on, off = (delay if delay is None else int(delay * SECOND) for delay in chosen)
        return Delays(on, off, self.interval)

    def _raise(self, kind: str, values: dict[str, Any]) -> int:
        return alarms.raise_alarm(self.tx, self.asset, kind, quiet=self.quiet, **values)

    def _file_late(self, kind: str, values: dict[str, Any], end: int, news: Times) -> None:
        """An episode among old readings is an alarm that has cleared, or part of one that we have."""
        start = values["start_time"]
        if not ((news >= start) & (news <= end)).any():
            return
        margin = int(OFF_READINGS * self.interval)
        near = alarms.overlaps(start - margin, end + margin)
        for known in alarms.find(self.tx, self.asset, table.c.kind == kind, near):
            if attribution.blamed(known.sensors) & attribution.blamed(values["sensors"]):
                wider = {"start_time": min(known.start_time, start)}
                if known.end_time is not None:
                    wider["end_time"] = max(known.end_time, end)
                if kind == "anomaly":
                    wider["peak_score"] = max(known.peak_score, values["peak_score"])
                return alarms.update(self.tx, known.id, **wider)
        self._raise(kind, values | {"end_time": end, "cleared_time": end + 1})
