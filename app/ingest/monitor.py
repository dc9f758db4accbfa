"""One asset's part in ingest: store its readings, score them, and update its alarms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faultwatch.app.alarms import anomalies, chatter, instruments, limits
from faultwatch.app.alarms.judge import Judge
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import labels, readings, schedule
from faultwatch.app.assets.records import Asset, add_sensors
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Record, Rows
from faultwatch.app.ingest import late, liveness
from faultwatch.app.ingest.batch import ACCEPTED, Outcome
from faultwatch.app.ingest.merging import merge
from faultwatch.app.scoring import registry, scans
from faultwatch.app.scoring.conditioning import SensorRules
from faultwatch.app.scoring.stream import Stream, page_size
from faultwatch.app.times import EARLIEST, Times


class Monitor:
    """An asset with what ingest keeps of it between requests. Good while its revision stands."""

    def __init__(self, tx: Tx, asset: Asset) -> None:
        self.asset = asset
        self.model = registry.load(tx, asset, asset.model)
        self.muted = labels.ranges(tx, asset, "normal", "ignore")
        self._configure()

    def _configure(self) -> None:
        asset = self.asset
        self.rules = SensorRules(asset, self.model.profile if self.model else None)
        self.names = tuple(sensor.name for sensor in asset.sensors)
        self.slots = {name: slot for slot, name in enumerate(self.names)}
        self.limited = [s for s in asset.sensors if s.has_limits]
        self.chosen_age = min(
            (s.max_age for s in asset.sensors if s.in_use and s.max_age), default=None
        )
        self.unlearnt: set[int] = set()
        if model := self.model:
            learnt = {
                slot
                for slot, ratio in zip(model.slots, model.scorer.sigma_ratio, strict=True)
                if ratio <= 1
            }
            learnt |= {period.key or 0 for period in asset.state.periods if period.kind == "sensor"}
            self.unlearnt = {s.slot for s in asset.sensors if s.in_use} - learnt
        # Roughly, in bytes: a wide model is mostly square matrices.
        self.size = 10_000 + 800 * asset.width
        if model:
            self.size += 30_000 + 10_000 * len(model.slots) + 24 * len(model.slots) ** 2
        self._stream: Stream | None = None
        self._pending: Rows | None = None

    def register(self, tx: Tx, names: Sequence[str]) -> None:
        if new := [name for name in names if name not in self.slots]:
            add_sensors(tx, self.asset, new)
            self._configure()

    def by_slot(self, parts: Sequence[tuple[tuple[str, ...], Floats]]) -> Floats:
        """Values under the names of their sensors, as one matrix with a column for each slot."""
        if all(names == self.names for names, _ in parts):
            return parts[0][1] if len(parts) == 1 else np.concatenate([part for _, part in parts])
        values, row = np.full((sum(len(part) for _, part in parts), self.asset.width), np.nan), 0
        for names, part in parts:
            values[row : row + len(part), [self.slots[name] for name in names]] = part
            row += len(part)
        return values

    def take(
        self, tx: Tx, times: Times, values: Floats, index: Times, outcome: Outcome, quiet: bool
    ) -> None:
        """Take readings in time order."""
        asset, previous, start = self.asset, self.asset.last_time, 0
        while start < len(times):
            # A page ends where the late readings do, and never between readings of one time.
            end = min(start + page_size(asset.width), len(times))
            is_late = times[start] <= asset.state.settled
            last = min(times[end - 1], asset.state.settled) if is_late else times[end - 1]
            page = slice(start, start := int(times.searchsorted(last, "right")))
            take = self._take_late if is_late else self._take_new
            take(tx, quiet, times[page], values[page], index[page], outcome)
        if quiet:
            asset.state.backfilled = max(asset.state.backfilled, times.item(-1))
        elif asset.last_time != previous:
            first = times.item(0 if previous is None else times.searchsorted(previous, "right"))
            self._note_arrival(tx.now, previous, first)

    def calm_stream(self) -> Stream | None:
        """The stream, if a whole reading that is near no limit would need no more than `admit`."""
        state = self.asset.state
        crossed = [tracker.crossing for tracker in state.limits.values()]
        busy = any(
            [state.anomaly.excursions, state.broken, state.lateness, state.chatter, *crossed]
        )
        unscored_stops = self.rules.running and not (self._stream and self._stream.model)
        return None if busy or unscored_stops or self._pending is not None else self._stream

    def mark(self) -> tuple[int, ...]:
        """What the pass over the fleet must know of it, as a record of `stream.MARK`."""
        asset, muted_until = self.asset, max((end for _, end in self.muted), default=EARLIEST)
        return (
            1,
            asset.id,
            asset.model or 0,
            asset.state.stopped,
            muted_until,
            asset.state.settled,
            0,
        )

    def admit(self, tx: Tx, rows: Rows, arrived: int) -> list[Record]:
        """Count calm readings that have been scored. Returns what the caller is to insert."""
        asset, previous, score = self.asset, self.asset.last_time, rows.scores.item(-1)
        asset.state.settled, asset.score = rows.times.item(-1), score if score == score else None
        self._count_samples(rows, None)
        self._count_scans(
            rows.times, rows.scores == rows.scores if self.rules.running else None, False
        )
        records = readings.append(tx, asset, rows)
        self._note_arrival(arrived, previous, rows.times.item(0))
        return records

    def _note_arrival(self, now: int, previous: int | None, first: int) -> None:
        if self.asset.state.choosing:
            schedule.stop_choosing(self.asset)
        interval = self.rules.interval if self.model else 0
        liveness.note_arrival(self.asset, now, previous, first, interval, self.chosen_age)

    def settle(self, tx: Tx) -> None:
        """The newest scan has waited long enough for its other sensors."""
        stream = self._open(tx)
        if self._pending is not None:
            judge, rows = self._judge(tx, quiet=False), self.rules.scans(self._pending).rows
            self.asset.state.settled = int(self._pending.times[-1])
            running = self._follow(judge, stream, rows)
            for sensor in self.limited:
                limits.follow(judge, sensor, rows, running)
        self._pending = self.asset.pending_until = None

    def _take_new(
        self, tx: Tx, quiet: bool, times: Times, values: Floats, index: Times, outcome: Outcome
    ) -> None:
        asset = self.asset
        if self._has_new_sender(tx, quiet, times, values) or late.forget_lateness(asset):
            self._configure()
        judge, stream, pending = self._judge(tx, quiet), self._open(tx), self._pending
        place: Any = slice(None)
        if pending is None and not np.count_nonzero(times[1:] == times[:-1]):
            rows = Rows(times, values, np.empty(len(times)), np.empty(len(times)))
            outcome.status[index], new, changed = ACCEPTED, np.ones(len(times), bool), True
        else:
            merged = merge(pending or Rows.empty(asset.width), times, values)
            rows, place, new, changed = (
                merged.rows,
                merged.place,
                merged.new,
                bool(merged.changed.any()),
            )
            outcome.status[index] = merged.status
        if changed:
            self._count_samples(rows, pending)
            found = self.rules.scans(rows)
            running = self._score(judge, stream, found)
            if np.count_nonzero(opened := ~found.any(~new)):
                counted = judge.unmuted(found.rows.times, running)
                self._count_scans(
                    found.rows.times[opened], None if counted is None else counted[opened], quiet
                )
            old = 0 if pending is None else int(rows.times.searchsorted(pending.times[-1], "right"))
            if old:
                readings.overwrite(tx, asset, rows[:old])
            if old < len(rows):
                stored.insert(tx, readings.append(tx, asset, rows[old:]))
        outcome.scores[index], outcome.models[index] = rows.scores[place], rows.models[place]

    def _has_new_sender(self, tx: Tx, quiet: bool, times: Times, values: Floats) -> bool:
        if quiet or self.model is None or not np.count_nonzero(missing := values != values):
            return False
        return late.note_overtaking(self._judge(tx, quiet), times, ~missing, self._heard(tx))

    def _score(self, judge: Judge, stream: Stream, found: scans.Scans) -> Flags | None:
        """Returns where the machine runs. A last scan that is incomplete drives no anomaly yet."""
        asset, rows, sent = self.asset, found.rows, found.readings
        waiting = not judge.quiet and self._is_incomplete(rows.values[-1])
        complete = found.first(len(rows) - 1) if waiting else len(sent)
        running = self._follow(judge, stream, rows[: len(rows) - waiting]) if complete else None
        if complete:
            asset.state.settled = int(sent.times[complete - 1])
        if waiting:
            last = stream.fork().score(rows[-1:])[0].running
            running = last if running is None or last is None else np.append(running, last)
        found.share_scores()
        self._pending = sent[np.arange(complete, len(sent))] if waiting else None
        asset.pending_until = judge.tx.now + scans.WAIT if waiting else None

        # Whether the machine runs is not known until the scan's switch has come.
        unknown = waiting and bool(np.isnan(rows.values[-1, self.rules.switch]).any())
        if known := len(rows) - unknown:
            for sensor in self.limited:
                limits.follow(
                    judge, sensor, rows[:known], None if running is None else running[:known]
                )
        return running

    def _follow(self, judge: Judge, stream: Stream, rows: Rows) -> Flags | None:
        conditioned, scored = stream.score(rows)
        asset, running = self.asset, conditioned.running
        asset.score = None if np.isnan(rows.scores[-1]) else rows.scores.item(-1)
        asset.state.stopped = running is not None and not running[-1]
        if scored:
            anomalies.follow(judge, scored)
        instruments.follow(judge, rows, conditioned)
        chatter.expire(judge.tx, asset, rows.times.item(-1))
        return running

    def _count_scans(self, times: Times, counted: Flags | None, quiet: bool) -> None:
        schedule.advance(self.asset, times, counted, self.rules.interval if self.model else None)
        schedule.note_scans(self.asset, times, quiet)

    def _take_late(
        self, tx: Tx, quiet: bool, times: Times, values: Floats, index: Times, outcome: Outcome
    ) -> None:
        asset = self.asset
        while len(times):
            limit = 2 * len(times)
            known = stored.read(tx, asset.id, asset.width, int(times[0]), int(times[-1]), limit)
            count = len(times)
            if len(known) == limit:
                count = int(times.searchsorted(known.times[-1], "right"))
            merged = merge(known, times[:count], values[:count])
            rows, here = merged.rows, index[:count]
            if merged.changed.any():
                arrived = rows.values == rows.values
                before, after = known.values.view(np.int64), rows.values[~merged.new].view(np.int64)
                arrived[~merged.new] &= before != after
                judge, heard = self._judge(tx, quiet), self._heard(tx)
                self._count_samples(rows, known)
                opened = late.rescore(judge, self.model, self.limited, rows, arrived, heard)
                late.note_senders(judge, rows.times, arrived, heard)
                readings.overwrite(tx, asset, rows[merged.changed])
                self._configure()
                schedule.count_late(asset, np.intersect1d(opened, rows.times[merged.new]))
            outcome.status[here] = merged.status
            outcome.scores[here] = rows.scores[merged.place]
            outcome.models[here] = rows.models[merged.place]
            times, values, index = times[count:], values[count:], index[count:]

    def _heard(self, tx: Tx) -> Floats:
        """The time of each sensor's newest value."""
        heard = self._open(tx).heard
        if self._pending is None:
            return heard
        return np.where(np.isnan(self._pending.values).all(axis=0), heard, self._pending.times[0])

    def _count_samples(self, rows: Rows, known: Rows | None) -> None:
        state = self.asset.state
        present = rows.values == rows.values
        added = present[0] if len(rows) == 1 else present.sum(axis=0)
        if known is not None:
            added = added - (known.values == known.values).sum(axis=0)
        if self.unlearnt or 0 in state.samples:
            self._welcome(rows.times, present, np.flatnonzero(added).tolist())
        state.samples = list(map(int.__add__, state.samples, added.tolist(), strict=True))

    def _welcome(self, times: Times, present: Flags, slots: list[int]) -> None:
        """Note each sensor's first sample, and start learning those that the model lacks."""
        asset, state = self.asset, self.asset.state
        for slot in slots:
            if slot in self.unlearnt or not state.samples[slot]:
                first = int(times[present[:, slot].argmax()])
                if not state.samples[slot] and (asset.readings or first > times[0]):
                    state.joined[self.names[slot]] = first
                if slot in self.unlearnt:
                    self.unlearnt.remove(slot)
                    state.periods.append(
                        Period("sensor", first, key=slot, earlier=state.samples[slot])
                    )

    def _is_incomplete(self, values: Floats) -> bool:
        missing = values != values
        if not np.count_nonzero(missing):
            return False
        missing[self.asset.state.slots("silent")] = False
        if self.model is None:
            expected = (np.array(self.asset.state.samples) > 0) | self.rules.switch
        else:
            expected = np.isfinite(self.rules.silent_after) & ~self.rules.late
        return bool((missing & expected).any())

    def _open(self, tx: Tx) -> Stream:
        if self._stream is None:
            asset, after = self.asset, self.asset.state.settled + 1
            self._stream = Stream.open(tx, asset, self.rules, self.model, after)
            waiting = asset.last_time is not None and asset.last_time >= after
            self._pending = stored.read(tx, asset.id, asset.width, after) if waiting else None
        return self._stream

    def _judge(self, tx: Tx, quiet: bool) -> Judge:
        return Judge(tx, self.asset, self.rules, self.muted, quiet)
