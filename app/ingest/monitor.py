"""One asset's part in ingest: store its readings, score them, and update its alarms."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from faultwatch.app.alarms import learning
from faultwatch.app.alarms.judge import Judge
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset, add_sensors
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows as stored
from faultwatch.app.db import summaries
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Record, Rows
from faultwatch.app.ingest import liveness
from faultwatch.app.ingest.batch import ACCEPTED, NO_TIME, Outcome
from faultwatch.app.ingest.merging import merge
from faultwatch.app.scoring import registry
from faultwatch.app.scoring.conditioning import SensorRules
from faultwatch.app.scoring.registry import Model
from faultwatch.app.scoring.stream import Stream
from faultwatch.app.times import EARLIEST, SECOND, Times
from faultwatch.app.tracking.limits import OFF_READINGS

# How long the newest reading waits for its missing sensors before it drives alarms.
MERGE_WAIT = 3 * SECOND
LATE_PAGE = 5000


class Monitor:
    """An asset with what ingest keeps of it between requests. Good while its revision stands."""

    def __init__(self, tx: Tx, asset: Asset, model: Model | None = None) -> None:
        self.asset = asset
        reuse = model is not None and model.version == asset.model
        self.model = model if reuse else registry.load(tx, asset, asset.model)
        sql = "SELECT start_time, end_time FROM labels WHERE asset_id = ? AND kind <> 'fault'"
        self.muted: list[tuple[int, int]] = tx.run(sql, (asset.id,)).fetchall()
        self._configure()

    def _configure(self) -> None:
        asset = self.asset
        self.rules = SensorRules(asset, self.model.profile if self.model else None)
        self.names = tuple(sensor.name for sensor in asset.sensors)
        self.slots = {name: slot for slot, name in enumerate(self.names)}
        self.limited = [s for s in asset.sensors if s.in_use and (s.low, s.high) != (None, None)]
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
        judge = self._judge_for(tx, quiet)
        settled = self.asset.state.settled
        if times[0] <= settled:
            old = int(times.searchsorted(settled, "right"))
            self._take_late(judge, times[:old], values[:old], index[:old], outcome)
            if old == len(times):
                return []
            times, values, index = times[old:], values[old:], index[old:]
        return self._take_new(judge, times, values, index, outcome)

    def stamp(self, tx: Tx, time: int) -> int:
        """A reading's own time, or the server's if it has none."""
        return max(tx.now, (self.asset.last_time or 0) + 1) if time == NO_TIME else time

    def calm_stream(self, time: int) -> Stream | None:
        """The stream, if a plain reading at this time would need no more than `admit`."""
        state, stream = self.asset.state, self._stream
        busy = self._pending is not None or state.anomaly.excursions or state.silent or state.stuck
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
            self._judge_for(tx, quiet=False).limits(sensor, row, None)
        self._account(tx, row, None)
        self.note_arrival(tx, previous, state.settled)

    def note_arrival(self, tx: Tx, previous: int | None, first: int) -> None:
        interval = self.rules.interval if self.model else None
        liveness.note_arrival(self.asset, tx.now, previous, first, interval, self.chosen_age)

    def settle(self, tx: Tx) -> None:
        """The newest reading has waited long enough for its other sensors."""
        stream = self._open(tx)
        if self._pending is not None:
            judge = self._judge_for(tx, quiet=False)
            counted = judge.counted(self._pending.times, self._judge(judge, stream, self._pending))
            for sensor in self.limited:
                judge.limits(sensor, self._pending, counted)
        self._pending = self.asset.pending_until = None

    def catch_up(self, tx: Tx, start: int, quiet: bool) -> None:
        """Raise alarms from readings that came before there was a model. Their rows stay as they are."""
        asset = self.asset
        judge, stream = (
            self._judge_for(tx, quiet),
            Stream.open(tx, asset, self.rules, self.model, start),
        )
        for rows in stored.pages(tx, asset.id, asset.width, start, asset.state.settled, LATE_PAGE):
            if scored := stream.score(rows)[1]:
                judge.anomalies(scored)

    def _take_new(
        self, judge: Judge, times: Times, values: Floats, index: Times, outcome: Outcome
    ) -> list[Record]:
        tx, asset = judge.tx, self.asset
        stream, pending = self._open(tx), self._pending
        place: Any = slice(None)
        if pending is None and (len(times) == 1 or (times[1:] > times[:-1]).all()):
            rows = fresh = Rows(times, values, np.empty(len(times)), np.empty(len(times)))
            outcome.status[index] = ACCEPTED
            merged = None
        else:
            merged = merge(pending or Rows.empty(asset.width), times, values)
            rows, place, outcome.status[index] = merged.rows, merged.place, merged.status
            if not merged.changed.any():
                outcome.scores[index], outcome.models[index] = (
                    rows.scores[place],
                    rows.models[place],
                )
                return []
        self._count_samples(rows, pending)

        waiting = not judge.quiet and self._is_incomplete(rows.values[-1])
        if waiting:
            self._pending, asset.pending_until = rows[[-1]], tx.now + MERGE_WAIT
            running = self._judge(judge, stream, rows[:-1]) if len(rows) > 1 else None
            last = stream.fork().score(self._pending)[0].running
            rows.scores[-1:], rows.models[-1:] = self._pending.scores, self._pending.models
            running = last if running is None or last is None else np.append(running, last)
        else:
            self._pending = asset.pending_until = None
            running = self._judge(judge, stream, rows)
        outcome.scores[index], outcome.models[index] = rows.scores[place], rows.models[place]
        counted = judge.counted(rows.times, running)
        # Whether the machine runs is not known until the reading's switch has come.
        known = slice(-1 if waiting and self.rules.running else None)
        for sensor in self.limited:
            judge.limits(sensor, rows[known], None if counted is None else counted[known])

        if merged is not None:
            stored.upsert(tx, asset.id, rows[merged.changed & ~merged.new])
            fresh, counted = rows[merged.new], None if counted is None else counted[merged.new]
            if not len(fresh):
                return []
        self._account(tx, fresh, counted)
        return list(stored.encode(repeat(asset.id), fresh))

    def _judge(self, judge: Judge, stream: Stream, rows: Rows) -> Flags | None:
        conditioned, scored = stream.score(rows)
        state = self.asset.state
        state.settled = int(rows.times[-1])
        if scored:
            self.asset.score = scored.assessment.scores.item(-1)
            judge.anomalies(scored)
        if state.silent or state.stuck or conditioned.silent or conditioned.stuck:
            judge.instruments(rows, conditioned, judge.counted(rows.times, conditioned.running))
        return conditioned.running

    def _account(self, tx: Tx, fresh: Rows, counted: Flags | None) -> None:
        asset, state = self.asset, self.asset.state
        if asset.first_time is None:
            asset.first_time = int(fresh.times[0])
        if schedule.advance(
            asset, fresh.times, counted, self.rules.interval if self.model else None
        ):
            learning.learn_lasting(tx, asset)
        asset.readings += (count := len(fresh.times))
        asset.last_time = fresh.times.item(-1)
        state.unsummarised += count
        if state.unsummarised > summaries.BLOCK:
            # The newest reading stays out, since it may yet be merged.
            start = state.summarised + 1
            block = Rows.join([stored.read(tx, asset.id, asset.width, start), fresh])[:-1]
            summaries.store(tx, asset.id, block)
            state.summarised, state.unsummarised = int(block.times[-1]), 1

    def _take_late(
        self, judge: Judge, times: Times, values: Floats, index: Times, outcome: Outcome
    ) -> None:
        tx, asset = judge.tx, self.asset
        while len(times):
            limit = min(LATE_PAGE, 2 * len(times))
            known = stored.read(tx, asset.id, asset.width, int(times[0]), int(times[-1]), limit)
            count = (
                len(times)
                if len(known) < limit
                else int(times.searchsorted(known.times[-1], "right"))
            )
            merged = merge(known, times[:count], values[:count])
            if merged.changed.any():
                self._count_samples(merged.rows, known)
                self._rescore(judge, merged.rows, merged.changed)
                self._store_late(tx, merged.rows[merged.changed], merged.rows.times[merged.new])
            here = index[:count]
            outcome.status[here] = merged.status
            outcome.scores[here] = merged.rows.scores[merged.place]
            outcome.models[here] = merged.rows.models[merged.place]
            times, values, index = times[count:], values[count:], index[count:]

    def _rescore(self, judge: Judge, rows: Rows, changed: Flags) -> None:
        """Score the changed readings, and no others, in the light of those around them."""
        tx, asset = judge.tx, self.asset
        # Earlier readings come along, so that a fault sent one reading at a time still adds up.
        end = int(rows.times[0]) - 1
        lead = stored.read(tx, asset.id, asset.width, end=end, limit=OFF_READINGS, newest=True)
        both = Rows.join([lead, rows])
        stream = Stream.open(tx, asset, self.rules, self.model, int(both.times[0]))
        conditioned, scored = stream.score(both)
        news = np.append(np.zeros(len(lead), bool), changed)
        rows.scores[changed], rows.models[changed] = both.scores[news], both.models[news]
        if scored:
            judge.anomalies(scored, late=both.times[news])
        counted = judge.counted(both.times, conditioned.running)
        for sensor in self.limited:
            judge.limits(sensor, both, news if counted is None else news & counted)

    def _store_late(self, tx: Tx, rows: Rows, new_times: Times) -> None:
        asset, state = self.asset, self.asset.state
        stored.upsert(tx, asset.id, rows)
        first, last = int(rows.times[0]), int(rows.times[-1])
        if first <= state.summarised:
            summaries.rebuild(tx, asset.id, asset.width, first, min(last, state.summarised))
        state.unsummarised += int((new_times > state.summarised).sum())
        asset.readings += len(new_times)
        asset.first_time = min(first, first if asset.first_time is None else asset.first_time)
        schedule.count_late(asset, new_times)
        self._stream = None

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
        if self.model is None:
            return self.rules.running is not None and bool(missing[self.rules.running[0]])
        missing[self.asset.state.silent] = False
        return bool((missing & np.isfinite(self.rules.silent_after)).any())

    def _open(self, tx: Tx) -> Stream:
        if self._stream is None:
            asset, after = self.asset, self.asset.state.settled + 1
            self._stream = Stream.open(tx, asset, self.rules, self.model, after)
            waiting = asset.last_time is not None and asset.last_time >= after
            self._pending = stored.read(tx, asset.id, asset.width, after) if waiting else None
        return self._stream

    def _judge_for(self, tx: Tx, quiet: bool) -> Judge:
        return Judge(tx, self.asset, quiet, self.muted, self.rules.interval)
