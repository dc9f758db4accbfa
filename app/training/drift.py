"""Finds the sensors that have set out in one direction and not come back, so that this is not learnt.

Each refit would otherwise take in a little more of a drift, and no model would ever alarm on it.
"""

import numpy as np

from faultwatch.app import spans
from faultwatch.app.arrays import Floats
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.times import LATEST, SECOND
from faultwatch.app.training.dataset import Dataset
from faultwatch.models.novelty.checks import LONG, SHORT, SLOW_LEVEL, SLOW_SHIFT
from faultwatch.models.scorer import Scorer

# A period's first readings are taken as they are: a range has to start somewhere. The baseline's
# are those of its first model.
FIRST_READINGS = 2 * LONG
PAGE = 4096


def hold_back(data: Dataset, asset: Asset, scorer: Scorer, slots: list[int]) -> None:
    """End each period's learning where one of its sensors left for a level that it has not come
    back from. A model, of these slots, says what the others explain."""
    times, weights = data.keywords["times"], data.keywords["weights"]
    periods = [period for period in asset.state.periods if period.kind != "pinned"]
    if not periods:
        return
    columns = {slot: column for column, slot in enumerate(data.slots)}
    X = np.full((len(times), len(slots)), np.nan)
    for place, slot in enumerate(slots):
        X[:, place] = data.X[:, columns[slot]] if slot in columns else np.nan
    means = _slow_means(scorer, X, times)
    pinned = [(p.start, p.until) for p in asset.state.periods if p.kind == "pinned"]
    for period in periods:
        inside = (times >= period.start / SECOND) & (times <= period.until / SECOND) & (data.y == 1)
        answered = [end for _, end in data.normal + pinned if end <= period.until]
        trusted = max([period.accepted, *answered]) / SECOND
        first = max(schedule.trusted_readings(asset) * (period.kind == "baseline"), FIRST_READINGS)
        for place, slot in enumerate(slots):
            rows = np.flatnonzero(inside & ~np.isnan(X[:, place]))
            if len(rows) <= first or (period.kind == "sensor" and period.key != slot):
                continue
            least = max(times[rows[first - 1]], trusted)
            rows = rows[LONG:][rows[LONG:] % SHORT == 0]
            for series in means[rows // SHORT, :, place].T:
                left = _departure(series, int(times[rows].searchsorted(least)))
                if left is not None and period.kind == "sensor":
                    until = data.keywords["learn_until"]
                    until[columns[slot]] = min(until[columns[slot]], times[rows[left]])
                elif left is not None:
                    weights[inside & (times > times[rows[left]]) & (weights == 1)] = 0


def end_at_departure(data: Dataset, asset: Asset, scorer: Scorer) -> bool:
    """`hold_back` for a first model, whose baseline then ends there. Returns whether it does."""
    before = data.keywords["weights"].copy()
    hold_back(data, asset, scorer, data.slots)
    if not len(held := np.flatnonzero(data.keywords["weights"] != before)):
        return False
    end = data.recipe["newest"] = round(data.keywords["times"][held[0] - 1] * SECOND)
    data.recipe["ranges"] = spans.without(data.recipe["ranges"], [(end + 1, LATEST)])
    return True


def _slow_means(scorer: Scorer, X: Floats, times: Floats) -> Floats:
    """(every eighth row, 2, sensors): the slow means of each sensor and of its residual."""
    parts = []
    for start in range(0, len(X), PAGE):
        rows = slice(max(start - scorer.window, 0), start + PAGE)
        statistics = scorer.summarise(X[rows], times[rows], start - rows.start)
        parts.append(statistics[::SHORT, [SLOW_LEVEL, SLOW_SHIFT]])
    return np.concatenate(parts)


def _departure(series: Floats, earliest: int) -> int | None:
    """Where a series was last at its mean so far, if it now lies a whole range outside what came before."""
    if earliest >= len(series) - 1:
        return None
    means = series.cumsum() / np.arange(1, len(series) + 1)
    side = np.sign(series[-1] - means[-1])
    left = max(int(np.flatnonzero(side * (series - means) <= 0)[-1]), earliest)
    before = side * series[: left + 1]
    return left if side * series[-1] > before.max() + np.ptp(before) else None
