"""The arithmetic of scoring, as loops that Numba compiles. Training and the service both use these.

Each loop takes a part of the model as the tuple that the part's `arrays` gives, and the part's
class says what it computes. Arrays are (rows, sensors) and contiguous. Results go into `out`.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from faultwatch.models import jit
from faultwatch.models.arrays import Array, Mask
from faultwatch.models.faults.model import ALIKE, HIGHEST
from faultwatch.models.novelty.checks import (
    BETWEEN,
    LEAP,
    LEVEL,
    LONG,
    NOISE,
    READING,
    ROWS_NEEDED,
    SHIFT,
    SHORT,
    SLOW_LEVEL,
    SLOW_SHIFT,
    WINDOW,
)
from faultwatch.models.novelty.extrapolation import ABSURD, FAMILIAR
from faultwatch.models.novelty.residuals import BINS, STATE_WIDTH
from faultwatch.models.preprocessing.signals import LARGEST, is_multiple, wrap

compiled = jit.compiler()
register_jitable(wrap)
register_jitable(is_multiple)

# The planes of what is kept for each row: its values, its signals, and so on.
VALUE, SIGNAL, DISTANCE, BELOW, ABOVE = range(5)
CHECKS = len(ROWS_NEEDED)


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


@compiled
def inputs(parts: Any, Z: Array, missing: Mask, out: Array) -> None:
    """Each row solves x = x @ slopes for its missing sensors, by Gaussian elimination."""
    mean, slopes, low, high = parts[:4]
    d = Z.shape[1]
    unknown, factors, x = np.empty(d, np.intp), np.empty((0, 0)), np.empty(d)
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
                    for b in range(pivot + 1, count):
                        factors[a, b] -= factor * factors[pivot, b]
        for a in range(count):
            total = 0.0
            for j in range(d):
                total += (out[row, j] - mean[j]) * slopes[j, unknown[a]]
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
        for j in range(d):
            predicted[j] = 0.0
        for i in range(d):
            centred = given[row, i] - mean[i]
            for j in range(d):
                predicted[j] += centred * slopes[i, j]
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
    for row in range(first, planes.shape[1]):
        anything = False
        for j in range(d):
            at = planes[SIGNAL, row, witness[j]]
            away = max(at - seen_high[j], seen_low[j] - at)
            extra = unseen[j] * min(away / FAMILIAR, 1.0) if away > 0 else 0.0
            planes[BELOW, row, j] = planes[ABOVE, row, j] = extra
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
            for j in range(d if doubt or over or under else 0):
                shared = doubt * abs(slopes[i, j]) * applies[j]
                planes[BELOW, row, j] += shared + over * fall[i, j] + under * rise[i, j]
                planes[ABOVE, row, j] += shared + over * rise[i, j] + under * fall[i, j]


@compiled
def _medians(values: Array, d: int, out: Array) -> None:
    """Of every five rows, which removes spikes of one or two readings. Rows lie end to end."""
    # Slices, and not sums in the index, let the compiler use vector instructions.
    a, b, c, e, newest = values, values[d:], values[2 * d :], values[3 * d :], values[4 * d :]
    for i in range(len(out)):
        # The middle two of the four earlier rows bound the median.
        one, other = max(min(a[i], b[i]), min(c[i], e[i])), min(max(a[i], b[i]), max(c[i], e[i]))
        out[i] = min(max(newest[i], min(one, other)), max(one, other))


@compiled
def _sums(values: Array, d: int, span: int) -> None:
    """Each row becomes the sum of `span` rows from it on, a power of two. Rows lie end to end.

    Sums are built by doubling. A running total would lose its digits after one huge value.
    """
    width, size = d, len(values)
    while width < span * d:
        size -= width
        later = values[width:]
        for i in range(size):
            values[i] += later[i]
        width *= 2


@compiled
def statistics(parts: Any, found: Array, Z: Array, regular: Mask, out: Array) -> None:
    """For all rows but the first `WINDOW`. `out` is (rows, checks, sensors)."""
    _, high, _, _, _, valley, bounds, largest_step, middle = parts
    n, d = Z.shape
    both, quick = np.empty((n, 2, d)), np.empty((n - 4, 2, d))
    # Rows are the inner loops here, since a few sensors would make them too short to be quick.
    for j in range(d):
        usual = middle[j]
        for row in range(n):
            residual, z = found[row, j], Z[row, j]
            both[row, 0, j], both[row, 1, j] = (residual, z) if z == z else (0.0, usual)
    _medians(both.reshape(-1), 2 * d, quick.reshape(-1))
    slow, before, now, levels, regular = (
        np.empty((n - 4, 4, d)),
        found[3:],
        found[4:],
        Z[4:],
        regular[4:],
    )
    for j in range(d):
        usual, most, floor, ceiling = high[NOISE, j], largest_step[j], valley[0, j], valley[1, j]
        least_shift, most_shift = bounds[0, j], bounds[1, j]
        least_level, most_level = bounds[0, d + j], bounds[1, d + j]
        for row in range(n - 4):
            step, z = abs(now[row, j] - before[row, j]), levels[row, j]
            depth = min(z - floor, ceiling - z)
            slow[row, 0, j] = min(max(quick[row, 0, j], least_shift), most_shift)
            slow[row, 1, j] = min(max(quick[row, 1, j], least_level), most_level)
            slow[row, 2, j] = min(step if step == step else usual, most) * regular[row]
            slow[row, 3, j] = depth if depth > 0 else 0.0
    quick, now, levels = quick[LONG - SHORT :], found[WINDOW:], Z[WINDOW:]
    _sums(quick.reshape(-1), 2 * d, SHORT)
    _sums(slow.reshape(-1), 4 * d, LONG)
    for row in range(n - WINDOW):
        for j in range(d):
            out[row, LEAP, j], out[row, READING, j] = levels[row, j], now[row, j]
            out[row, SHIFT, j], out[row, LEVEL, j] = (
                quick[row, 0, j] / SHORT,
                quick[row, 1, j] / SHORT,
            )
            out[row, SLOW_SHIFT, j], out[row, SLOW_LEVEL, j] = (
                slow[row, 0, j] / LONG,
                slow[row, 1, j] / LONG,
            )
            out[row, NOISE, j], out[row, BETWEEN, j] = (
                slow[row, 2, j] / LONG,
                slow[row, 3, j] / LONG,
            )


@compiled
def ratios(parts: Any, found: Array, room: Array, out: Array) -> None:
    """`room` (2, rows, sensors) is the slack below and above. `out` is (2, rows, checks, sensors)."""
    low, high, below, above, drift = parts[:5]
    for row in range(len(found)):
        for check in range(CHECKS):
            for j in range(found.shape[2]):
                under = low[check, j] - found[row, check, j] - room[0, row, j]
                over = found[row, check, j] - high[check, j] - room[1, row, j]
                excess, limit = (
                    (over, above[check, j]) if over > under else (under, below[check, j])
                )
                excess = excess if excess > 0 else 0.0
                out[0, row, check, j] = excess / limit
                out[1, row, check, j] = excess / (limit + drift[check, j])


@compiled
def sustain(room: Array, out: Array) -> None:
    """Slack for the statistics, from that of their readings. It outlasts its cause by one window,
    since a machine follows its set points with a delay."""
    n, d = room.shape
    slow, quick = np.empty((n - 4) * d), np.empty((n - 4 - LONG + SHORT) * d)
    _medians(room.reshape(-1), d, slow)
    for i in range(len(quick)):
        quick[i] = slow[(LONG - SHORT) * d + i]
    _sums(quick, d, SHORT)
    _sums(slow, d, LONG)
    for row in range(n - WINDOW):
        for j in range(d):
            lasting = max(quick[row * d + j] / SHORT, slow[row * d + j] / LONG)
            out[row, j] = max(out[row, j], lasting)


@compiled
def fault_point(parts: Any, fault: int, found: Array, out: Array) -> float:
    """One row's statistics (checks, sensors) in a fault's coordinates, and their cosine with it."""
    places, mean, whitening, signature = parts[:4]
    d, c = found.shape[1], len(out)
    for b in range(c):
        out[b] = 0.0
    for a in range(c):
        value = found[places[fault, a] // d, places[fault, a] % d] - mean[fault, a]
        for b in range(c if value == value else 0):
            out[b] += value * whitening[fault, a, b]
    along = length = size = 0.0
    for b in range(c):
        along += out[b] * signature[fault, b]
        length += out[b] * out[b]
        size += signature[fault, b] * signature[fault, b]
    return along / max(math.sqrt(length * size), 1e-300) if size else 1.0


@compiled
def _recurrences(parts: Any, found: Array, out: Array) -> None:
    """Raise the `lasting` and `severity` of each fault's sensor to its GRKneg score."""
    references, gamma, weights, bias, sensor = parts[4:]
    point = np.empty(references.shape[2])
    for fault in range(len(bias)):
        for row in range(len(found)):
            if not fault_point(parts, fault, found[row], point) > ALIKE:
                continue
            score = bias[fault]
            for r in range(references.shape[1]):
                distance = 0.0
                for b in range(len(point)):
                    distance += (point[b] - references[fault, r, b]) ** 2
                for s in range(gamma.shape[1]):
                    score += weights[fault, s, r] * math.exp(-gamma[fault, s] * distance)
            for plane in (1, 2):
                out[plane, row, sensor[fault]] = max(
                    out[plane, row, sensor[fault]], min(score, HIGHEST)
                )


@compiled
def assess(
    model: Any, planes: Array, steps: Array, first: int, without: Mask
) -> tuple[Array, Array, Array]:
    """Fill in the planes of the rows from `first` on, which have only their values, and judge them.

    At least `WINDOW` rows come before. Returns the scores; (4, rows, sensors) with the other fields
    of an `Assessment`; and the statistics.
    """
    scaling, regression, svm, outside, checks, faults, sequential = model
    interval, gap, context = scaling[8], scaling[9], outside[8]
    n, d = planes.shape[1] - first, planes.shape[2]
    held, given, missing = np.empty((n, d)), np.empty((n, d)), np.empty((n, d), np.bool_)
    Z, found = planes[SIGNAL][first:], planes[DISTANCE][first:]
    signals(scaling, planes[VALUE], steps, first, planes[SIGNAL])
    familiar(outside, Z, held)
    for row in range(n):
        for j in range(d):
            missing[row, j] = without[j] or held[row, j] != held[row, j]
    inputs(regression, held, missing, given)
    residuals(regression, Z, given, found)
    distances(svm, found, given, missing, found)
    slack(model, planes, first, held, missing)

    start = first - WINDOW
    regular, room = np.empty(n + WINDOW, np.bool_), np.empty((2, n, d))
    for row in range(n + WINDOW):
        regular[row] = steps[start + row] <= 3 * interval
    summary, both = np.empty((n, CHECKS, d)), np.empty((2, n, CHECKS, d))
    statistics(checks, planes[DISTANCE][start:], planes[SIGNAL][start:], regular, summary)
    for side in range(2):
        plane, anything = planes[BELOW + side][start:], False
        for row in range(n + WINDOW):
            for j in range(d):
                anything |= plane[row, j] > 0
                room[side, max(row - WINDOW, 0), j] = plane[row, j]
        if anything and sequential:
            sustain(plane, room[side])

    # After one pause each check waits until its window has filled. With several in one window the
    # readings simply come less often, and all are ready.
    ready, pauses, since = np.empty(n, np.bool_), 0, 0
    for row in range(1 - WINDOW, n):
        since = 0 if steps[first + row] > gap else since + 1
        pauses += (since == 0) - int(row > 0 and steps[start + row] > gap)
        if row >= 0:
            ready[row] = pauses != 1 or since >= ROWS_NEEDED[SHIFT]
            for check in range(CHECKS if pauses == 1 else 0):
                for j in range(d if since < ROWS_NEEDED[check] else 0):
                    summary[row, check, j] = checks[1][check, j]
    ratios(checks, summary, room, both)

    scores, out = np.zeros(n), np.empty((4, n, d))
    for row in range(n):
        for j in range(d):
            strict = lenient = 0.0
            for check in range(SHIFT, CHECKS):
                strict = max(strict, both[0, row, check, j])
                lenient = max(lenient, both[1, row, check, j])
            out[0, row, j], out[3, row, j] = both[1, row, READING, j], both[1, row, LEAP, j]
            out[1, row, j], out[2, row, j] = lenient, strict
    _recurrences(faults, summary, out)
    for row in range(n):
        for j in range(d):
            known = Z[row, j] == Z[row, j]
            if known and not context[j]:
                scores[row] = max(scores[row], out[0, row, j], out[1, row, j])
            if not (known and ready[row]):
                out[2, row, j] = np.nan
    return scores, out, summary
