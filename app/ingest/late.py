"""Judging readings that are older than their asset's newest, so that arrival does not change the verdict."""

from collections.abc import Sequence

import numpy as np

from faultwatch.app.alarms import anomalies, instruments, limits
from faultwatch.app.alarms.judge import Judge
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets.records import Asset, Sensor
from faultwatch.app.db import rows as stored
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring import scans
from faultwatch.app.scoring.profiles import HOLD_INTERVALS
from faultwatch.app.scoring.registry import Model
from faultwatch.app.scoring.stream import Stream
from faultwatch.app.times import EARLIEST, LATEST, SECOND, Times
from faultwatch.app.tracking.delays import LATENESS, OFF_READINGS
from faultwatch.models.scorer import WINDOW

# A sensor is expected to be late for this long after it last was.
MEMORY = 86400 * SECOND


def live_after(judge: Judge) -> int:
    """Late readings after this time are live, and the others are history."""
    return LATEST if judge.quiet else judge.asset.span[1] - LATENESS


def rescore(
    judge: Judge,
    model: Model | None,
    limited: Sequence[Sensor],
    late: Rows,
    arrived: Flags,
    heard: Floats,
) -> Times:
    """Score the readings that have changed, in the light of those around them, and update alarms.

    `arrived` marks the values that are new, and `heard` has each sensor's newest time before these.
    Returns the times of the scans that hold nothing but new values.
    """
    tx, asset, rules = judge.tx, judge.asset, judge.rules
    # Earlier readings come along, so that a fault sent one reading at a time still adds up.
    lead = scans.before(
        tx, asset.id, asset.width, int(late.times[0]), OFF_READINGS, rules.scan_interval
    )
    found = rules.scans(Rows.join([lead, late, _following(judge, int(late.times[-1]))]))
    own = slice(len(lead), len(lead) + len(late))
    news = np.zeros(found.readings.values.shape, bool)
    news[own] = arrived
    rows, news = found.rows, found.any(news)

    conditioned, scored = Stream.open(tx, asset, rules, model, int(rows.times[0])).score(rows)
    found.share_scores()
    changed = arrived.any(axis=1)
    late.scores[changed] = found.readings.scores[own][changed]
    late.models[changed] = found.readings.models[own][changed]

    present, after = rows.values == rows.values, live_after(judge)
    if scored:
        cells = np.ix_(rows.times.searchsorted(scored.times), np.array(scored.model.slots))
        anomalies.follow_late(judge, scored, news[cells], present[cells], after)
    for sensor in limited:
        if news[:, sensor.slot].any():
            # What is later than a sensor's newest value is live, however far the others have gone on.
            since = after if judge.quiet else int(min(after, max(heard[sensor.slot], EARLIEST)))
            limits.follow_late(
                judge, sensor, rows, conditioned.running, news[:, sensor.slot], since
            )
    instruments.follow(
        judge, rows, conditioned, news & (rows.times[:, None] > np.fmax(heard, after))
    )
    return rows.times[(news == present).all(axis=1) & news.any(axis=1)]


def note_senders(judge: Judge, times: Times, arrived: Flags, heard: Floats) -> None:
    """Sensors that send live readings, however late, are not silent. Their lateness is kept."""
    asset, live = judge.asset, arrived & (times > live_after(judge))[:, None]
    slots, newest = np.flatnonzero(live.any(axis=0)).tolist(), asset.span[1]
    if not slots:
        return
    asset.seen, asset.patience = judge.tx.now, asset.state.patience
    for slot in slots:
        if heard[slot] < heard.max():
            _expect(asset, slot, newest - int(times[live[:, slot].argmax()]), newest)
    if asset.state.slots("silent"):
        instruments.heard_late(judge.tx, asset, slots)


def note_overtaking(judge: Judge, times: Times, present: Flags, heard: Floats) -> bool:
    """New readings that have none of the newest reading's sensors come from another sender.

    So those sensors are only behind, and these were not silent. Returns whether that is so.
    """
    asset, sent, newest = judge.asset, present.any(axis=0), heard == heard.max()
    behind = min(times.item(-1) - heard.max(), LATENESS)
    if (
        (sent & newest).any()
        or not np.isfinite(heard[sent]).any()
        or behind < 2 * judge.rules.interval
    ):
        return False
    for slot in np.flatnonzero(newest).tolist():
        _expect(asset, slot, int(behind), times.item(-1))
    for slot in set(asset.state.slots("silent")).intersection(np.flatnonzero(sent).tolist()):
        _expect(asset, slot, int(min(heard.max() - heard[slot], LATENESS)), times.item(-1))
    instruments.heard_late(judge.tx, asset, np.flatnonzero(sent).tolist())
    return True


def _expect(asset: Asset, slot: int, behind: int, time: int) -> None:
    """Keep a sensor's lateness with a quarter to spare, for as long as it comes near that."""
    name = asset.sensors[slot].name
    known = asset.state.lateness.get(name, (0, 0))[0]
    if 2 * behind > known:
        asset.state.lateness[name] = max(behind + behind // 4, known), time


def forget_lateness(asset: Asset) -> bool:
    """Returns whether any sensor has been on time for long enough to be expected so."""
    if not asset.state.lateness:
        return False
    state, oldest = asset.state, asset.span[1] - MEMORY
    before, state.lateness = (
        state.lateness,
        {n: x for n, x in state.lateness.items() if x[1] > oldest},
    )
    return before != state.lateness


def _following(judge: Judge, time: int) -> Rows:
    """Enough of the readings that follow without a gap to show that a fault ended at this time."""
    asset = judge.asset
    rows = stored.read(
        judge.tx, asset.id, asset.width, time + 1, asset.state.settled, WINDOW + 2 * OFF_READINGS
    )
    gaps = np.diff(rows.times, prepend=time) > HOLD_INTERVALS * judge.rules.interval
    return rows[: gaps.argmax()] if gaps.any() else rows
