"""One asset's part in ingest: store its readings, score them, and update its alarms."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from faultwatch.app.alarms import anomalies, instruments, limits
from faultwatch.app.alarms.judge import Judge
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import labels, schedule
from faultwatch.app.assets.records import Asset, add_sensors
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows as stored
from faultwatch.app.db import summaries
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Record, Rows
from faultwatch.app.ingest import late, liveness
from faultwatch.app.ingest.batch import ACCEPTED, NO_TIME, Outcome
from faultwatch.app.ingest.merging import merge
from faultwatch.app.scoring import registry, scans
from faultwatch.app.scoring.conditioning import SensorRules
from faultwatch.app.scoring.registry import Model
from faultwatch.app.scoring.stream import Stream
from faultwatch.app.times import EARLIEST, Times

LATE_PAGE = 5000


class Monitor:
    """An asset with what ingest keeps of it between requests. Good while its revision stands."""

    def __init__(self, tx: Tx, asset: Asset, model: Model | None = None) -> None:
        self.asset = asset
        reuse = model is not None and model.version == asset.model
        self.model = model if reuse else registry.load(tx, asset, asset.model)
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
        # Every sensor goes to the model as it is.
        self._direct = (
            (model is None or model.slots == list(range(asset.width)))
            and self.rules.all_in_use
            and bool(self.rules.monitored.any())
            and not (self.rules.running or self.unlearnt)
        )
        self._muted_until = max((end for _, end in self.muted), default=EARLIEST)
        # Roughly, in bytes: a wide model is mostly square matrices.
        self.size = 10_000 + 500 * asset.width
        if model:
            self.size += 20_000 + 3000 * len(model.slots) + 40 * len(model.slots) ** 2
        self._stream: Stream | None = None
        self._pending: Rows | None = None

    def register(self, tx: Tx, names: Sequence[str]) -> None:
        if new := [name for name in names if name not in self.slots]:
            add_sensors(tx, self.asset, new)
            self._configure()

    def take(
        self, tx: Tx, times: Times, values: Floats, index: Times, outcome: Outcome, quiet: bool
    ) -> list[Record]:
        """Take readings in time order. Returns those rows that the caller is to append."""
        settled = self.asset.state.settled
        if times[0] <= settled:
            old = int(times.searchsorted(settled, "right"))
            self._take_late(tx, quiet, times[:old], values[:old], index[:old], outcome)
            if old == len(times):
                return []
            times, values, index = times[old:], values[old:], index[old:]
        present = values == values
        partial = self.model is not None and not quiet and not present.any(axis=0).all()
        overtaken = partial and late.note_overtaking(
            self._judge(tx, quiet), times, present, self._heard(tx)
        )
        if overtaken or (self.asset.state.lateness and late.forget_lateness(self.asset)):
            self._configure()
        return self._take_new(self._judge(tx, quiet), times, values, index, outcome)

    def stamp(self, tx: Tx, time: int) -> int:
        """A reading's own time, or the server's if it has none."""
        return max(tx.now, (self.asset.last_time or 0) + 1) if time == NO_TIME else time

    def calm_stream(self, time: int) -> Stream | None:
        """The stream, if a plain reading at this time would need no more than `admit`."""
        state, stream = self.asset.state, self._stream
        busy = (
            self._pending is not None or state.anomaly.excursions or state.broken or state.lateness
        )
        fresh = time > state.settled and time > self._muted_until and 0 not in state.samples
        return stream if self._direct and fresh and not busy and stream and stream.is_calm else None

    def admit(self, tx: Tx, row: Rows) -> None:
        """Count a whole reading that is no outlier, and that the stream has passed over."""
        asset, state, previous = self.asset, self.asset.state, self.asset.last_time
        state.settled = row.times.item()
        if self.model:
            asset.score = row.scores.item()
        state.samples = [count + 1 for count in state.samples]
        for sensor in self.limited:
            limits.follow(self._judge(tx, quiet=False), sensor, row, None)
        self._count_scans(row.times, None, quiet=False)
        self._account(tx, row)
        self.note_arrival(tx, previous, state.settled)

    def note_arrival(self, tx: Tx, previous: int | None, first: int) -> None:
        interval = self.rules.interval if self.model else 0
        liveness.note_arrival(self.asset, tx.now, previous, first, interval, self.chosen_age)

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
        self, judge: Judge, times: Times, values: Floats, index: Times, outcome: Outcome
    ) -> list[Record]:
        tx, asset = judge.tx, self.asset
        stream, pending = self._open(tx), self._pending
        place: Any = slice(None)
        if pending is None and (len(times) == 1 or (times[1:] > times[:-1]).all()):
            readings = Rows(times, values, np.empty(len(times)), np.empty(len(times)))
            outcome.status[index], new = ACCEPTED, np.ones(len(times), bool)
        else:
            merged = merge(pending or Rows.empty(asset.width), times, values)
            readings, place, new = merged.rows, merged.place, merged.new
            outcome.status[index] = merged.status
            if not merged.changed.any():
                outcome.scores[index] = readings.scores[place]
                outcome.models[index] = readings.models[place]
                return []
        self._count_samples(readings, pending)

        found = self.rules.scans(readings)
        running = self._score(judge, stream, found)
        outcome.scores[index], outcome.models[index] = (
            readings.scores[place],
            readings.models[place],
        )
        if pending is not None:
            stored.upsert(tx, asset.id, readings[~new])
        opened = ~found.any(~new)
        if opened.any():
            counted = judge.unmuted(found.rows.times, running)
            scan_times = found.rows.times[opened]
            self._count_scans(scan_times, None if counted is None else counted[opened], judge.quiet)
        fresh = readings if pending is None else readings[new]
        if not len(fresh):
            return []
        self._account(tx, fresh)
        return list(stored.encode(repeat(asset.id), fresh))

    def _score(self, judge: Judge, stream: Stream, found: scans.Scans) -> Flags | None:
        """Returns where the machine runs. A last scan that is incomplete drives no anomaly yet."""
        asset, rows, readings = self.asset, found.rows, found.readings
        waiting = not judge.quiet and self._is_incomplete(rows.values[-1])
        complete = found.first(len(rows) - 1) if waiting else len(readings)
        running = self._follow(judge, stream, rows[: len(rows) - waiting]) if complete else None
        if complete:
            asset.state.settled = int(readings.times[complete - 1])
        if waiting:
            last = stream.fork().score(rows[-1:])[0].running
            running = last if running is None or last is None else np.append(running, last)
        found.share_scores()
        self._pending = readings[np.arange(complete, len(readings))] if waiting else None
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
        if asset.state.broken or conditioned.silent or conditioned.stuck:
            instruments.follow(judge, rows, conditioned)
        return running

    def _count_scans(self, times: Times, counted: Flags | None, quiet: bool) -> None:
        schedule.advance(self.asset, times, counted, self.rules.interval if self.model else None)
        schedule.note_scans(self.asset, times, quiet)

    def _account(self, tx: Tx, fresh: Rows) -> None:
        asset, state = self.asset, self.asset.state
        first, last = fresh.times.item(0), fresh.times.item(-1)
        known = asset.span if asset.readings else (first, last)
        asset.first_time, asset.last_time = min(known[0], first), max(known[1], last)
        asset.readings += len(fresh)
        state.unsummarised += len(fresh)
        if state.unsummarised > summaries.BLOCK and state.settled > state.summarised:
            # A scan that is still waiting stays out, since it may yet change.
            block = Rows.join([stored.read(tx, asset.id, asset.width, state.summarised + 1), fresh])
            block = block[np.argsort(block.times, kind="stable")][
                : (block.times <= state.settled).sum()
            ]
            summaries.store(tx, asset.id, block)
            state.summarised = int(block.times[-1])
            state.unsummarised -= len(block)

    def _take_late(
        self, tx: Tx, quiet: bool, times: Times, values: Floats, index: Times, outcome: Outcome
    ) -> None:
        asset = self.asset
        while len(times):
            limit = min(LATE_PAGE, 2 * len(times))
            known = stored.read(tx, asset.id, asset.width, int(times[0]), int(times[-1]), limit)
            count = len(times)
            if len(known) == limit:
                count = int(times.searchsorted(known.times[-1], "right"))
            merged = merge(known, times[:count], values[:count])
            rows, here = merged.rows, index[:count]
            if merged.changed.any():
                arrived = rows.values == rows.values
                arrived[~merged.new] &= rows.values[~merged.new].view(
                    np.int64
                ) != known.values.view(np.int64)
                judge, heard = self._judge(tx, quiet), self._heard(tx)
                self._count_samples(rows, known)
                opened = late.rescore(judge, self.model, self.limited, rows, arrived, heard)
                late.note_senders(judge, rows.times, arrived, heard)
                self._store_late(tx, rows[merged.changed], rows.times[merged.new])
                schedule.count_late(asset, np.intersect1d(opened, rows.times[merged.new]))
            outcome.status[here] = merged.status
            outcome.scores[here] = rows.scores[merged.place]
            outcome.models[here] = rows.models[merged.place]
            times, values, index = times[count:], values[count:], index[count:]

    def _heard(self, tx: Tx) -> Floats:
        """The time of each sensor's newest value."""
        heard = np.broadcast_to(self._open(tx).conditioner.last_times, self.asset.width)
        if self._pending is None:
            return heard
        return np.where(np.isnan(self._pending.values).all(axis=0), heard, self._pending.times[0])

    def _store_late(self, tx: Tx, rows: Rows, new_times: Times) -> None:
        asset, state = self.asset, self.asset.state
        stored.upsert(tx, asset.id, rows)
        first, last = int(rows.times[0]), int(rows.times[-1])
        if first <= state.summarised:
            summaries.rebuild(tx, asset.id, asset.width, first, min(last, state.summarised))
        state.unsummarised += int((new_times > state.summarised).sum())
        asset.readings += len(new_times)
        asset.first_time = min(first, first if asset.first_time is None else asset.first_time)
        self._configure()

    def _count_samples(self, rows: Rows, known: Rows | None) -> None:
        state = self.asset.state
        present = rows.values == rows.values
        added = present[0] if len(rows) == 1 else present.sum(axis=0)
        if known is not None:
            added = added - (known.values == known.values).sum(axis=0)
        if self.unlearnt or 0 in state.samples:
            self._welcome(rows.times, present, np.flatnonzero(added).tolist())
        state.samples = list(map(int.__add__, state.samples, added.tolist()))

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
