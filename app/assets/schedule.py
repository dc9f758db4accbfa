"""A model's life: when an asset learns, and when it is fitted again.

Refits fall due only at counts of readings that are known beforehand (`readings_to_next_check`).
A client that pauses there until training ends gets the same models in any batches.
"""

import math

import numpy as np

from faultwatch.app.arrays import Flags
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period
from faultwatch.app.db.database import SYSTEM
from faultwatch.app.times import EARLIEST, SECOND, Times, describe_duration

FIRST_MODEL = 200
LEARNING_READINGS = 1000
SENSOR_SAMPLES = 400
FEWEST_SAMPLES = 5  # a name seen less often may be a typo, and gets no weight
# A new sensor's period ends without its samples after this many of the asset's readings.
SENSOR_PATIENCE = 10_000
GROWTH = 1.25
# From this many readings on a fit is dear and a little more data is no news: refits are rarer.
MATURE_READINGS = 5000
MATURE_GROWTH = 1.6
# The first readings after maintenance show how the machine now is, and are learnt as they come.
CHANGE_READINGS = 40
# A pause counts as learning time only up to this, or five of the asset's usual intervals.
LONGEST_STEP = 3600 * SECOND


def learning_period(asset: Asset) -> Period | None:
    """The open period in which the whole asset is learning."""
    for period in reversed(asset.state.periods):
        if period.end is None and period.kind != "sensor":
            return period
    return None


def phase(asset: Asset) -> str:
    if asset.model is None:
        return "warming_up"
    return "learning" if learning_period(asset) else "monitoring"


def can_refit(asset: Asset) -> bool:
    """Whether there has been enough to learn from."""
    enough = any(p.kind == "pinned" or p.readings >= FIRST_MODEL for p in asset.state.periods)
    return enough or asset.model is not None


def waiting_for(asset: Asset) -> str:
    period = learning_period(asset)
    if asset.model is None:
        missing = FIRST_MODEL - (period.readings if period else 0)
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
    return (
        f"Needs {' and '.join(needs) or 'one more reading'}; until then its alarms are provisional."
    )


def progress(asset: Asset, period: Period) -> float:
    """The share of this learning period that has gone."""
    if period.end is not None:
        return 1.0
    by_time = period.elapsed / max(asset.settings.learning_period * SECOND, 1)
    by_count = period.readings / _needed(period)
    return min(by_time if asset.settings.learning_period else 1.0, by_count, 1.0)


def readings_to_next_check(asset: Asset) -> int | None:
    """No refit falls due within fewer readings than this. None when nothing is learning."""
    counts = []
    for period in asset.state.periods:
        if period.end is None:
            slowness = max(period.watched // max(period.readings, 1), 1)  # of a sensor
            counts.append(slowness * (max(period.next_check, _first_fit(period)) - period.readings))
            if period.elapsed and period.watched > 1:
                left = asset.settings.learning_period * SECOND - period.elapsed
                by_time = math.ceil(left * (period.watched - 1) / period.elapsed)
                counts.append(max(by_time, slowness * (_needed(period) - period.readings)))
    return max(min(counts), 1) if counts else None


def advance(asset: Asset, times: Times, counted: Flags | None, interval: float | None) -> bool:
    """Count new, in-order readings. Returns whether the asset's own period came to a check."""
    periods = [period for period in asset.state.periods if period.end is None]
    if not periods:
        return False
    previous = int(times[0]) if asset.last_time is None else asset.last_time
    if interval is None:  # there is no model yet to have measured it
        own = periods[0].elapsed / max(periods[0].watched, 1)
        interval = float(np.median(np.diff(times))) if len(times) > 2 else own
    longest = max(LONGEST_STEP, 5 * interval)
    if len(times) == 1 and counted is None:
        steps = [min(int(times[0]) - previous, longest)]
    else:
        steps = np.minimum(np.diff(times, prepend=previous), longest)[
            slice(None) if counted is None else counted
        ].tolist()
        times = times if counted is None else times[counted]
    checked = False
    for period in periods:
        skip = 0 if not steps or times[0] >= period.start else int(times.searchsorted(period.start))
        if steps[skip:] and _count(asset, period, times[skip:], steps[skip:]):
            checked |= period.kind != "sensor"
    return checked


def count_late(asset: Asset, times: Times) -> None:
    """Backfilled readings are learnt too, but they are no time spent watching."""
    if period := learning_period(asset):
        period.readings += int((times >= period.start).sum())
        _check(asset, period)


def close(asset: Asset, period: Period, end: int) -> None:
    period.end = end
    if period.kind == "baseline":  # history that is imported later stays out of it
        period.start = min(asset.span[0], end)


def reopen(asset: Asset, period: Period) -> None:
    """Go on learning, if this was the asset's latest period."""
    own = [p for p in asset.state.periods if p.kind != "sensor"]
    if period is own[-1] and period.kind != "pinned":
        period.end = None
        if period.kind == "baseline":
            period.start = EARLIEST


def _count(asset: Asset, period: Period, times: Times, steps: list[float]) -> bool:
    before = period.readings, period.elapsed
    period.elapsed += int(sum(steps))
    period.watched += len(steps)
    if period.kind == "sensor":
        period.readings = asset.state.samples[period.key or 0] - period.earlier
    else:
        period.readings += len(steps)
    length = asset.settings.learning_period * SECOND
    given_up = period.kind == "sensor" and period.watched >= SENSOR_PATIENCE
    if period.elapsed < length or not (given_up or period.readings >= _needed(period)):
        return _check(asset, period)
    if period.readings < FEWEST_SAMPLES:
        asset.state.periods.remove(period)
        return False
    by_time = int(np.searchsorted(before[1] + np.cumsum(steps), length))
    by_count = len(steps) - 1 if period.kind == "sensor" else _needed(period) - before[0] - 1
    close(asset, period, int(times[min(max(by_time, by_count), len(times) - 1)]))
    _refit(asset, period, "learning ended")
    return False


def _check(asset: Asset, period: Period) -> bool:
    if period.readings < period.next_check:
        return False
    period.next_fit = max(period.next_fit, _first_fit(period))
    if period.readings >= period.next_fit:
        _refit(asset, period, "more readings" if asset.model else "first model")
    while period.next_fit <= period.readings:
        quick = period.kind != "baseline" and period.next_fit < 320
        growth = GROWTH if period.next_fit < MATURE_READINGS else MATURE_GROWTH
        period.next_fit = int(period.next_fit * (2 if quick else growth))
    step = 25 * 2 ** max(int(math.log2(max(period.readings, 1) / 1250)), 0)
    period.next_check = min(period.next_fit, (period.readings // step + 1) * step)
    return True


def _refit(asset: Asset, period: Period, reason: str) -> None:
    if period.kind == "sensor":
        sensor = asset.sensors[period.key or 0]
        if not sensor.in_use:
            return
        reason = f"more samples of {sensor.name}"
    elif period.kind == "change":
        reason = f"{reason} after maintenance"
    asset.want_model(reason, SYSTEM)


def _first_fit(period: Period) -> int:
    return FIRST_MODEL if period.kind == "baseline" else FEWEST_SAMPLES


def _needed(period: Period) -> int:
    return SENSOR_SAMPLES if period.kind == "sensor" else LEARNING_READINGS
