"""Driving an asset's alarms from its scored readings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Flags, Floats, Rows
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.services import alarms, anomalies, instruments, life
from faultwatch.app.services.asset import Asset, Sensor
from faultwatch.app.services.episodes import GROSS, OFF_READINGS, Delays, Episode, Event, Tracker
from faultwatch.app.services.gauges import Conditioned
from faultwatch.app.services.stream import Scored
from faultwatch.app.times import SECOND, Times

Opening = Callable[[int, Episode], dict[str, Any]]


@dataclass(slots=True)
class Watch:
    tx: Tx
    asset: Asset
    quiet: bool  # imported history notifies nobody
    muted: list[tuple[int, int]]  # labelled ranges, in which nothing alarms
    interval: float

    def heeded(self, times: Times, running: Flags | None) -> Flags | None:
        """Which readings may raise and clear alarms, and count as learning. None is all."""
        for start, end in self.muted:
            if end >= times[0] and start <= times[-1]:
                outside = (times < start) | (times > end)
                running = outside if running is None else running & outside
        return running

    def anomalies(self, scored: Scored, late: Times | None = None) -> None:
        """`late`: these readings are old, and only those at the given times are news."""
        state = self.asset.state
        tracker = state.anomaly if late is None else Tracker()
        scores = scored.scores
        if tracker.episode is None and (scores[0] if len(scores) == 1 else scores.max()) <= 1:
            return
        if state.excused:
            scores = np.where(scores <= state.excused, 0.0, scores)
        # A reading with every sensor missing says nothing, either way.
        informative = np.asarray(~np.isnan(scored.frame[-len(scores) :]).all(axis=1))
        rows = np.arange(len(scores))[self.heeded(scored.times, informative)]

        def opening(row: int, episode: Episode) -> dict[str, Any]:
            return anomalies.opening(self.asset, scored, int(rows[row]), episode)

        def review(row: int, episode: Episode) -> None:
            anomalies.review(self.tx, self.asset, scored, int(rows[row]), episode, self.quiet)

        # While learning, scores are expected to stray from the baseline's.
        usual = None if life.learning_period(self.asset) else scored.model.usual
        times, scores = scored.times[rows], scores[rows]
        self._follow("anomaly", tracker, times, scores, late, opening, review, usual)

    def limits(self, sensor: Sensor, rows: Rows, heeded: Flags | None) -> None:
        """Values are checked as they arrive, with no model and no wait for the rest of the reading."""
        values = rows.values[:, sensor.slot]
        keep = values == values if heeded is None else (values == values) & heeded
        times, values = rows.times[keep], values[keep]
        if not len(times):
            return
        tracker = self.asset.state.limits.setdefault(sensor.name, Tracker())
        old = 0 if tracker.latest is None else int(times.searchsorted(tracker.latest, "right"))
        if old:
            self._limit(sensor, Tracker(), times[:old], values[:old], times[:old])
        if old < len(times):
            self._limit(sensor, tracker, times[old:], values[old:], None)
            tracker.latest = int(times[-1])

    def instruments(self, rows: Rows, conditioned: Conditioned, heeded: Flags | None) -> None:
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
            if heeded is not None:
                on = on & heeded[:, None]
                # A sensor that reports is not silent, whatever the machine is doing.
                off = off if kind == "silent" else off & heeded[:, None]
            instruments.follow(
                self.tx, self.asset, kind, rows.times, rows.values, on, off, self.quiet
            )

    def _limit(
        self, sensor: Sensor, tracker: Tracker, times: Times, values: Floats, late: Times | None
    ) -> None:
        bounds = np.clip(values, sensor.low, sensor.high)
        if tracker.episode is None and (bounds == values).all():
            return

        def opening(row: int, _: Episode) -> dict[str, Any]:
            observed, limit = float(values[row]), float(bounds[row])
            return {
                "sensors": [
                    {"name": sensor.name, "share": 1.0, "observed": observed, "expected": limit}
                ]
            }

        # A limit needs no on-delay unless one is set.
        beyond = GROSS if self.asset.settings.on_delay is None else 2.0
        self._follow("limit", tracker, times, beyond * (bounds != values), late, opening, None)

    def _follow(
        self,
        kind: str,
        tracker: Tracker,
        times: Times,
        scores: Floats,
        late: Times | None,
        opening: Opening,
        review: Callable[[int, Episode], None] | None,
        usual: float | None = None,
    ) -> None:
        settings = self.asset.settings
        on, off = (
            d if d is None else int(d * SECOND) for d in (settings.on_delay, settings.off_delay)
        )
        values: dict[str, Any] = {}

        def findings(episode: Episode) -> dict[str, Any]:
            return anomalies.findings(episode) if kind == "anomaly" else {}

        standing = tracker.episode.alarm if tracker.episode else None
        delays = Delays(on, off, self.interval, usual) if kind == "anomaly" else Delays(on, off)
        for event, row, episode in tracker.follow(times, scores, delays):
            if event is Event.RAISE:
                values = opening(row, episode)
                values |= {"start_time": episode.start, "raised_time": int(times[row])}
                if late is None:
                    episode.alarm = alarms.raise_alarm(
                        self.tx, self.asset, kind, quiet=self.quiet, **values
                    )
            elif event is Event.REVIEW:
                if review:
                    review(row, episode)
            elif late is not None:
                self._file_late(kind, episode, values | findings(episode), late)
            elif episode.alarm:
                alarms.update(self.tx, episode.alarm, kind=kind, **findings(episode))
                alarms.clear(self.tx, episode.alarm, episode.last, int(times[row]))

        if (last := tracker.episode) and last.raised:
            if late is not None:
                self._file_late(kind, last, values | findings(last), late)
            elif last.alarm:
                alarms.update(self.tx, last.alarm, kind=kind, **findings(last))
                if last.alarm == standing and not self.quiet and not last.calm:
                    alarms.go_live(self.tx, last.alarm)

    def _file_late(self, kind: str, episode: Episode, values: dict[str, Any], news: Times) -> None:
        """An episode among old readings is an alarm that has cleared, or part of one that we have."""
        if not ((news >= episode.start) & (news <= episode.last)).any():
            return
        margin = int(OFF_READINGS * self.interval)
        near = alarms.overlaps(episode.start - margin, episode.last + margin)
        for known in alarms.find(self.tx, self.asset, table.c.kind == kind, near):
            if kind == "anomaly" or known.sensors[0]["name"] == values["sensors"][0]["name"]:
                wider = {"start_time": min(known.start_time, episode.start)}
                if known.end_time is not None:
                    wider["end_time"] = max(known.end_time, episode.last)
                if kind == "anomaly":
                    wider["peak_score"] = max(known.peak_score, episode.peak)
                return alarms.update(self.tx, known.id, **wider)
        values |= {"end_time": episode.last, "cleared_time": episode.last + 1, "quiet": self.quiet}
        alarms.raise_alarm(self.tx, self.asset, kind, **values)
