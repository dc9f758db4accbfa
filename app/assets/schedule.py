"""A model's life: when an asset learns, and when it is fitted again.

Refits fall due only at counts of readings that are known beforehand (`readings_to_next_check`).
A client that pauses there until training ends gets the same models in any batches.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from faultwatch.app.arrays import Flags
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period, Request
from faultwatch.app.db.database import SYSTEM
from faultwatch.app.times import EARLIEST, SECOND, Times, describe_duration
from faultwatch.models.preprocessing.signals import usual_interval

FIRST_MODEL = 200
LEARNING_READINGS = 1000
SENSOR_SAMPLES = 400
FEWEST_SAMPLES = 5  # a name seen less often may be a typo, and gets no weight
# A new sensor's period ends without its samples after this many of the asset's readings.
SENSOR_PATIENCE = 10_000
GROWTH = 1.25
# From this many readings or values on a fit is dear and a little more data is no news: refits are rarer.
MATURE_READINGS, MATURE_CELLS = 5000, 100_000
MATURE_GROWTH = 1.6
# A pause counts as learning time only up to this, or five of the asset's usual intervals.
LONGEST_STEP = 3600 * SECOND


def learning_period(asset: Asset) -> Period | None:
    """The open period in which the whole asset is learning."""
    for period in reversed(asset.state.periods):
        if period.end is None and period.kind != "sensor":
            return period
    return None


def period_at(asset: Asset, time: int, sensors: Sequence[str] = ()) -> Period | None:
    """The period in which the whole asset, or else one of these new sensors, was learning at this time."""
    found = [p for p in asset.state.periods if p.kind != "pinned" and p.start <= time <= p.until]
    own = [p for p in found if p.kind == "sensor" and asset.sensors[p.key or 0].name in sensors]
    return next((p for p in reversed(found) if p.kind != "sensor"), own[0] if own else None)


def recent_interval(asset: Asset) -> float:
    """The usual time between the last few scans, or 0."""
    return usual_interval(np.array(asset.state.gaps), 0)


def note_scans(asset: Asset, times: Times, history: bool) -> None:
    state = asset.state
    if not history and (state.scanned or EARLIEST) <= state.backfilled:
        state.gaps = []  # the pace of imported history says nothing of live readings
    newest = [*([] if state.scanned is None else [state.scanned]), *times[-4:].tolist()]
    state.gaps = [*state.gaps, *(b - a for a, b in pairwise(newest))][-3:]
    state.scanned = newest[-1]


def stop_choosing(asset: Asset) -> None:
    """Live readings must not go unwatched, so it learns its history as any other asset would."""
    asset.state.choosing = False
    if can_refit(asset):
        asset.want_model("first model", SYSTEM)


def phase(asset: Asset) -> str:
    if asset.model is None:
        return "warming_up"
    return "learning" if learning_period(asset) else "monitoring"


def can_refit(asset: Asset) -> bool:
    """Whether there has been enough to learn from."""
    if asset.state.choosing:
        return False
    enough = any(p.kind == "pinned" or p.readings >= FIRST_MODEL for p in asset.state.periods)
    pinning = any(request.ranges and not request.refusal for request in asset.state.requests)
    borrows = asset.state.siblings and any(
        s.in_use and s.role == "monitored" for s in asset.sensors
    )
    return enough or pinning or bool(borrows) or (asset.model is not None and not is_young(asset))


def is_young(asset: Asset) -> bool:
    """Whether it is in its first learning period, with too few readings for a model of its own."""
    period = asset.state.periods[0]
    return period.kind == "baseline" and period.end is None and period.readings < FIRST_MODEL


def trusted_readings(asset: Asset) -> int:
    """Its first readings are taken as healthy, unless its siblings' baselines can judge them."""
    return 0 if asset.state.siblings else FIRST_MODEL


def waiting_for(asset: Asset) -> str:
    period = learning_period(asset)
    if asset.model is None:
        missing = FIRST_MODEL - (period.readings if period else 0)
        if asset.state.choosing:
            return "Waiting for someone to choose its healthy stretch, or for live readings."
        if asset.training:
            return "Training its first model."
        if asset.training_error or missing <= 0:
            return "Waiting for readings that a model can be fitted to."
        pace = ""
        if period and period.readings > 1 and period.elapsed:
            wait = missing * period.elapsed / (period.readings - 1) / SECOND
            pace = f", about {describe_duration(wait)} at its present rate"
        return f"Needs {missing} more readings for its first model{pace}."
    if period is None:
        return "The baseline is frozen: only labels, new sensors and maintenance change the model."
    needs = []
    if (readings := LEARNING_READINGS - period.readings) > 0:
        needs.append(f"{readings} more readings")
    if (seconds := asset.settings.learning_period - period.elapsed / SECOND) > 0:
        needs.append(f"another {describe_duration(seconds)} of running")
    borrows = asset.state.siblings and period.kind == "baseline"
    return "It starts from its siblings. " * bool(borrows) + (
        f"Needs {' and '.join(needs) or 'one more reading'}; until then its alarms are provisional."
    )


def hold_notice(asset: Asset) -> str:
    """What to tell someone whose change will have no effect yet. Empty if no version is held."""
    waits = f"Version {asset.model} is held, so nothing changes until the hold is released."
    return waits if asset.held else ""


def with_notice(asset: Asset, answer: dict[str, Any]) -> dict[str, Any]:
    return answer | {"message": hold_notice(asset)} if asset.held else answer


def progress(asset: Asset, period: Period) -> float:
    """The share of this learning period that has gone."""
    if period.end is not None:
        return 1.0
    by_time = period.elapsed / max(length(asset), 1)
    by_count = period.readings / _needed(period)
    return min(by_time if asset.settings.learning_period else 1.0, by_count, 1.0)


def readings_to_next_check(asset: Asset) -> int | None:
    """No refit falls due within fewer readings than this. None when nothing is learning."""
    counts = []
    for period in asset.state.periods:
        if period.end is None:
            slowness = max(period.watched // max(period.readings, 1), 1)  # of a sensor
            counts.append(
                slowness * (max(period.next_check, _first_fit(asset, period)) - period.readings)
            )
            if period.elapsed and period.watched > 1:
                left = length(asset) - period.elapsed
                by_time = math.ceil(left * (period.watched - 1) / period.elapsed)
                counts.append(max(by_time, slowness * (_needed(period) - period.readings)))
    return max(min(counts), 1) if counts else None


def advance(asset: Asset, times: Times, counted: Flags | None, interval: float | None) -> None:
    """Count new, in-order scans. `interval` is None while there is no model to have measured it."""
    periods = [period for period in asset.state.periods if period.end is None]
    if not periods:
        return
    state = asset.state
    gaps = np.diff(times, prepend=times[0] if state.scanned is None else state.scanned)
    longest = max(LONGEST_STEP, 5 * (interval or usual_interval(gaps[1:], recent_interval(asset))))
    if counted is not None:
        times, gaps = times[counted], gaps[counted]
    steps = np.minimum(gaps, longest).tolist()
    for period in periods:
        skip = 0 if not steps or times[0] >= period.start else int(times.searchsorted(period.start))
        if steps[skip:]:
            _count(asset, period, times[skip:], steps[skip:])


def count_late(asset: Asset, times: Times) -> None:
    """Backfilled readings are learnt too, but they are no time spent watching."""
    if period := learning_period(asset):
        period.readings += int((times >= period.start).sum())
        _check(asset, period)


def length(asset: Asset) -> int:
    """Of a learning period, in microseconds of running."""
    return int(asset.settings.learning_period * SECOND)


def frozen_periods(asset: Asset) -> list[Period]:
    """Those that stay when a range is added. A first learning period that is still open does not."""
    return [p for p in asset.state.periods if p.kind == "change" or p.end is not None]


def pin(asset: Asset, request: Request) -> None:
    """Make a request's ranges the baseline, or add them to it."""
    if not request.ranges:
        return
    state, kept = asset.state, frozen_periods(asset) if request.add else []
    # A new sensor keeps what it has learnt after the ranges.
    end = request.ranges[-1][1]
    kept += [p for p in state.periods if p.kind == "sensor" and min(p.until, request.newest) > end]
    pinned = [Period("pinned", start, end) for start, end in request.ranges]
    state.periods = pinned + [p for p in state.periods if p in kept and p not in pinned]


def close(asset: Asset, period: Period, end: int) -> None:
    period.end = end
    if period.kind == "baseline":  # history that is imported later stays out of it
        period.start = min(asset.span[0], end)


def reopen(asset: Asset, period: Period) -> bool:
    """Go on learning, if this was the asset's latest period. Returns whether it was."""
    own = [p for p in asset.state.periods if p.kind != "sensor"]
    if period is not max(own, key=lambda p: p.order) or period.kind == "pinned":
        return False
    period.end = None
    if period.kind == "baseline":
        period.start = EARLIEST
    return True


def _count(asset: Asset, period: Period, times: Times, steps: list[float]) -> None:
    before = period.readings, period.elapsed
    period.elapsed += int(sum(steps))
    period.watched += len(steps)
    if period.kind == "sensor":
        period.readings = asset.state.samples[period.key or 0] - period.earlier
    else:
        period.readings += len(steps)
    given_up = period.kind == "sensor" and period.watched >= SENSOR_PATIENCE
    if period.elapsed < length(asset) or not (given_up or period.readings >= _needed(period)):
        return _check(asset, period)
    if period.readings < FEWEST_SAMPLES:
        asset.state.periods.remove(period)
        return None
    by_time = int(np.searchsorted(before[1] + np.cumsum(steps), length(asset)))
    by_count = len(steps) - 1 if period.kind == "sensor" else _needed(period) - before[0] - 1
    close(asset, period, int(times[min(max(by_time, by_count), len(times) - 1)]))
    _refit(asset, period, "learning ended")
    return None


def _check(asset: Asset, period: Period) -> None:
    if period.readings < period.next_check:
        return
    if period.fit_due:
        period.fit_due = False
        asset.want_model("a state is learnt", SYSTEM)
    period.next_fit = max(period.next_fit, _first_fit(asset, period))
    if period.readings >= period.next_fit:
        _refit(asset, period, "more readings" if asset.model else "first model")
    while period.next_fit <= period.readings:
        quick = period.next_fit < (FIRST_MODEL // 2 if period.kind == "baseline" else 320)
        young = period.next_fit < min(MATURE_READINGS, MATURE_CELLS / max(asset.width, 1))
        growth = GROWTH if young else MATURE_GROWTH
        period.next_fit = int(period.next_fit * (2 if quick else growth))
    step = 25 * 2 ** max(int(math.log2(max(period.readings, 1) / 1250)), 0)
    period.next_check = min(period.next_fit, (period.readings // step + 1) * step)


def _refit(asset: Asset, period: Period, reason: str) -> None:
    if asset.state.choosing:
        return
    if period.kind == "sensor":
        sensor = asset.sensors[period.key or 0]
        if not sensor.in_use:
            return
        reason = f"more samples of {sensor.name}"
    elif period.kind == "change":
        reason = f"{reason} after maintenance"
    asset.want_model(reason, SYSTEM)


def _first_fit(asset: Asset, period: Period) -> int:
    return max(trusted_readings(asset) * (period.kind == "baseline"), FEWEST_SAMPLES)


def _needed(period: Period) -> int:
    return SENSOR_SAMPLES if period.kind == "sensor" else LEARNING_READINGS
