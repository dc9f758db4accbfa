"""From the last rows' distances to the checks' ratios, and the scores of labelled faults."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from faultwatch.models import jit
from faultwatch.models.arrays import Array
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
)
from faultwatch.models.novelty.window import (
    ABOVE,
    BELOW,
    DEPTH,
    DISTANCE,
    LONG_LEVEL,
    LONG_SHIFT,
    QUICK_LEVEL,
    QUICK_SHIFT,
    ROOM_ABOVE,
    ROOM_BELOW,
    SIGNAL,
    STEP,
    TERMS,
)

compiled = jit.compiler()
CHECKS = len(ROWS_NEEDED)


@register_jitable
def median(a: float, b: float, c: float, d: float, e: float) -> float:
    """The middle two of the first four bound it."""
    one, other = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return min(max(e, min(one, other)), max(one, other))


@compiled
def smooth(
    parts: Any, planes: Array, steps: Array, interval: float, first: int, last: int, out: Array
) -> None:
    """What these rows add to the means, as (rows, terms, sensors). Four rows come before the first.

    A median of five removes spikes of one or two readings. NaN counts as healthy. After a wait of
    several intervals, a larger step is no sign of noise.
    """
    _, high, _, _, _, valley, bounds, largest_step, middle = parts
    for j in range(planes.shape[2]):
        r0 = r1 = r2 = r3 = z0 = z1 = z2 = z3 = b0 = b1 = b2 = b3 = a0 = a1 = a2 = a3 = before = 0.0
        for row in range(first - 4, last):
            found, level = planes[DISTANCE, row, j], planes[SIGNAL, row, j]
            r, z = (found, level) if level == level else (0.0, middle[j])
            b, a = planes[BELOW, row, j], planes[ABOVE, row, j]
            if row >= first:
                shift = out[row, QUICK_SHIFT, j] = median(r0, r1, r2, r3, r)
                place = out[row, QUICK_LEVEL, j] = median(z0, z1, z2, z3, z)
                out[row, ROOM_BELOW, j] = median(b0, b1, b2, b3, b)
                out[row, ROOM_ABOVE, j] = median(a0, a1, a2, a3, a)
                out[row, LONG_SHIFT, j] = min(max(shift, bounds[0, 0, j]), bounds[1, 0, j])
                out[row, LONG_LEVEL, j] = min(max(place, bounds[0, 1, j]), bounds[1, 1, j])
                step, depth = abs(found - before), min(level - valley[0, j], valley[1, j] - level)
                step = min(step if step == step else high[NOISE, j], largest_step[j])
                out[row, STEP, j] = step * (steps[row] <= 3 * interval)
                out[row, DEPTH, j] = depth if depth > 0 else 0.0
            r0, r1, r2, r3, z0, z1, z2, z3 = r1, r2, r3, r, z1, z2, z3, z
            b0, b1, b2, b3, a0, a1, a2, a3, before = b1, b2, b3, b, a1, a2, a3, a, found


@compiled
def _mean(terms: Array, row: int, span: int, start: int, out: Array) -> None:
    """Of the `span` rows up to this one, for as many columns from `start` on as `out` has.

    It is summed afresh, four rows at a time. A running total would lose its digits after one huge value.
    """
    share = 1 / span
    for i in range(len(out)):
        out[i] = 0.0
    for at in range(row - span + 1, row + 1, 4):
        a, b, c, d = (
            terms[at, start:],
            terms[at + 1, start:],
            terms[at + 2, start:],
            terms[at + 3, start:],
        )
        for i in range(len(out)):
            out[i] += (a[i] + b[i] + (c[i] + d[i])) * share


@compiled
def statistics(
    planes: Array, terms: Array, first: int, sustained: bool, out: Array, room: Array
) -> None:
    """For the rows from `first` on: `out` (rows, checks, sensors), and their slack (2, rows, sensors).

    Slack is `sustained` for a window after its cause, since a machine follows its set points late.
    """
    d, flat = planes.shape[2], terms.reshape(len(terms), -1)
    long, short = np.empty((QUICK_SHIFT, d)), np.empty((TERMS - ROOM_BELOW, d))
    longs, shorts = long.reshape(-1), short.reshape(-1)
    for row in range(len(out)):
        at = first + row
        _mean(flat, at, np.intp(LONG), np.intp(0), longs)
        _mean(flat, at, np.intp(SHORT), ROOM_BELOW * d, shorts)
        for j in range(d):
            out[row, LEAP, j], out[row, READING, j] = planes[SIGNAL, at, j], planes[DISTANCE, at, j]
            out[row, SHIFT, j] = short[QUICK_SHIFT - ROOM_BELOW, j]
            out[row, LEVEL, j] = short[QUICK_LEVEL - ROOM_BELOW, j]
            out[row, SLOW_SHIFT, j], out[row, SLOW_LEVEL, j] = (
                long[LONG_SHIFT, j],
                long[LONG_LEVEL, j],
            )
            out[row, NOISE, j], out[row, BETWEEN, j] = long[STEP, j], long[DEPTH, j]
            for side in range(2):
                lasting = max(short[side, j], long[ROOM_BELOW + side, j]) * sustained
                room[side, row, j] = max(planes[BELOW + side, at, j], lasting)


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
def recurrences(parts: Any, found: Array, out: Array) -> None:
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
