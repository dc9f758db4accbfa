"""From a row's values to its distances from health, and its slack."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from faultwatch.models import jit
from faultwatch.models.arrays import Array, Mask
from faultwatch.models.novelty.extrapolation import ABSURD, AGAINST, FAMILIAR
from faultwatch.models.novelty.residuals import BINS, STATE_WIDTH
from faultwatch.models.novelty.window import (
    ABOVE,
    BELOW,
    SIGNAL,
    VALUE,
)
from faultwatch.models.preprocessing.signals import LARGEST, is_multiple, wrap

compiled = jit.compiler()
register_jitable(wrap)
register_jitable(is_multiple)


@register_jitable
def clip(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    return low if value < low else high if value > high else value


@compiled
def signals(parts: Any, X: Array, steps: Array, first: int, out: Array) -> None:
    """For the rows from `first` on. A counter's lone fall is a reset or a blip of the meter."""
    centre, scale, counters, per_second, period, lowest, highest, _, _, gap = parts
    for row in range(first, len(X)):
        for j in range(X.shape[1]):
            value = X[row, j]
            if counters[j]:
                falls, value = 0, np.nan  # a bit for each of the last three steps
                for at in range(max(row - 2, 1), row + 1):
                    value = clip(X[at, j], -LARGEST, LARGEST) - clip(
                        X[at - 1, j], -LARGEST, LARGEST
                    )
                    falls = 2 * falls + (value < 0)
                if falls & 3 == 1 or falls >> 1 == 1 or not 0 < steps[row] <= gap:
                    value = np.nan
                elif per_second[j]:
                    value /= steps[row]
            value = clip(value, lowest[j], highest[j])
            if period[j]:
                value = wrap(value, centre[j], period[j])
            out[row, j] = (value - centre[j]) / scale[j]


@compiled
def familiar(parts: Any, Z: Array, out: Array) -> None:
    low, high = parts[0], parts[1]
    for row in range(len(Z)):
        for j in range(Z.shape[1]):
            held = clip(Z[row, j], low[j], high[j])
            out[row, j] = np.nan if abs(Z[row, j] - held) > ABSURD else held


@register_jitable(inline="always")
def _predict(mean: Array, slopes: Array, given: Array, out: Array) -> None:
    """(given − mean) @ slopes, summed in an order that is the same in any batch."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(out)):
        centred = given[i] - mean[i]
        for j in range(len(out)):
            out[j] += centred * slopes[i, j]


@compiled
def inputs(parts: Any, Z: Array, missing: Mask, out: Array) -> None:
    """Each row solves x = x @ slopes for its missing sensors, by Gaussian elimination."""
    mean, slopes, low, high = parts[:4]
    d = Z.shape[1]
    unknown, factors = np.empty(d, np.intp), np.empty((0, 0))
    x, predicted = np.empty(d), np.empty(d)
    for row in range(len(Z)):
        count, same = 0, row > 0
        for j in range(d):
            out[row, j] = mean[j] if missing[row, j] else clip(Z[row, j], low[j], high[j])
            same = same and missing[row, j] == missing[row - 1, j]
            unknown[count] = j
            count += missing[row, j]
        if count == 0 or count == d:
            continue
        if not same:
            factors = np.empty((count, count))
            for a in range(count):
                for b in range(count):
                    factors[a, b] = 1.001 * (a == b) - slopes[unknown[b], unknown[a]]
                for pivot in range(a):
                    factor = factors[a, pivot] = factors[a, pivot] / factors[pivot, pivot]
                    # A loop over slices, from 0, is one that the compiler can vectorise.
                    rest, above = factors[a, pivot + 1 :], factors[pivot, pivot + 1 :]
                    for b in range(len(rest)):
                        rest[b] -= factor * above[b]
        _predict(mean, slopes, out[row], predicted)
        for a in range(count):
            total = predicted[unknown[a]]
            for b in range(a):
                total -= factors[a, b] * x[b]
            x[a] = total
        for a in range(count - 1, -1, -1):
            for b in range(a + 1, count):
                x[a] -= factors[a, b] * x[b]
            x[a] /= factors[a, a]
            j = unknown[a]
            out[row, j] = clip(mean[j] + x[a], low[j], high[j])


@compiled
def residuals(parts: Any, Z: Array, given: Array, out: Array) -> None:
    mean, slopes, _, _, _, applies = parts
    d = Z.shape[1]
    predicted = np.empty(d)
    for row in range(len(Z)):
        _predict(mean, slopes, given[row], predicted)
        for j in range(d):
            out[row, j] = Z[row, j] - mean[j] - predicted[j] * applies[j]


@compiled
def distances(parts: Any, found: Array, given: Array, missing: Mask, out: Array) -> None:
    """`out` may be `found`, the residuals."""
    partner, sharpness, counts, position, residual, slope, log_alpha = parts
    terms = np.empty(position.shape[1])
    for j in range(found.shape[1]):
        for row in range(len(found)):
            own, at = found[row, j], given[row, partner[j]]
            if counts[j] < 2 or own != own:
                out[row, j] = own - residual[j, 0]
                continue
            # With no partner to go by, any point of the curve is healthy.
            known, largest = 0.0 if missing[row, partner[j]] else 1.0, -np.inf
            for m in range(counts[j]):
                along = (at - position[j, m]) * known * sharpness[j]
                across = (own - residual[j, m]) * (1 / STATE_WIDTH)
                terms[m] = log_alpha[j, m] - (along * along + across * across) / 2
                largest = max(largest, terms[m])
            total = first = second = 0.0
            for m in range(counts[j]):
                if terms[m] >= largest - 25:  # the others weigh less than 1e-10 of it
                    weight = math.exp(terms[m] - largest)
                    along = clip((at - position[j, m]) * known, -2 / BINS, 2 / BINS)
                    healthy = residual[j, m] + slope[j, m] * along
                    total += weight
                    first += weight * healthy
                    second += weight * healthy * healthy
            # Halfway between two states their pulls cancel, so their disagreement counts too.
            mean, scatter = own - first / total, second / total - (first / total) ** 2
            size = math.sqrt(mean * mean + max(scatter - STATE_WIDTH**2, 0.0))
            out[row, j] = math.copysign(size, mean)


@compiled
def slack(model: Any, planes: Array, first: int, held: Array, missing: Mask) -> None:
    """Room for a known cause: unfamiliar context, an unseen state, rounding, a missing neighbour."""
    scale, rounding = model[0][1], model[0][7]
    _, slopes, low, high, error, applies = model[1]
    _, _, rise, fall, witness, seen_low, seen_high, unseen, _ = model[3]
    d = planes.shape[2]
    shared = np.empty(d)  # the doubt that each sensor takes on from those that predict it
    for row in range(first, first + len(held)):
        anything = False
        for j in range(d):
            at = planes[SIGNAL, row, witness[j]]
            away = max(at - seen_high[j], seen_low[j] - at)
            extra = unseen[j] * min(away / FAMILIAR, 1.0) if away > 0 else 0.0
            planes[BELOW, row, j] = planes[ABOVE, row, j] = extra
            shared[j] = 0.0
            anything = anything or planes[SIGNAL, row, j] == planes[SIGNAL, row, j]
        for i in range(d):
            step = 0.0  # the coarsest that it lies on; the finest comes first
            for k in range(rounding.shape[1]):
                if not is_multiple(planes[VALUE, row, i], rounding[i, k]):
                    break
                step = rounding[i, k]
            planes[BELOW, row, i] += step / 2 / scale[i]
            planes[ABOVE, row, i] += step / 2 / scale[i]
            doubt = error[i] if missing[row - first, i] else step / 2 / scale[i]
            doubt = min(doubt, high[i] - low[i]) * anything
            excess = planes[SIGNAL, row, i] - held[row - first, i]
            over, under = excess if excess > 0 else 0.0, -excess if excess < 0 else 0.0
            for j in range(d if doubt else 0):
                shared[j] += doubt * abs(slopes[i, j])
            for j in range(d if over or under else 0):
                planes[BELOW, row, j] += over * fall[i, j] + under * rise[i, j]
                planes[ABOVE, row, j] += over * rise[i, j] + under * fall[i, j]
            # Its followers go on while it is held at the edge, which misleads those that they predict.
            for f in range(d if over or under else 0):
                carried = excess * min(rise[i, f], fall[i, f]) / AGAINST
                carried = clip(
                    carried if rise[i, f] > fall[i, f] else -carried, -FAMILIAR, FAMILIAR
                )
                for j in range(d if carried else 0):
                    misled = carried * slopes[f, j] * applies[j]
                    planes[BELOW if misled > 0 else ABOVE, row, j] += abs(misled)
        for j in range(d):
            planes[BELOW, row, j] += shared[j] * applies[j]
            planes[ABOVE, row, j] += shared[j] * applies[j]
