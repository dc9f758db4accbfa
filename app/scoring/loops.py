"""Conditioning and scoring as loops that Numba compiles: for one asset's readings, or across a fleet.

A stream comes as the tuple that `Stream.arrays` gives. `conditioning.py` has the rules.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numba.typed import List

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.scoring import conditioning as c
from faultwatch.app.scoring.profiles import ERROR_CODES
from faultwatch.app.scoring.stream import KEPT, SCORE_UNIT, SOURCES
from faultwatch.app.times import EARLIEST, SECOND, Times
from faultwatch.app.tracking.excursions import is_near
from faultwatch.models import jit
from faultwatch.models.loops import assess
from faultwatch.models.novelty.window import PLANES, TERMS, VALUE
from faultwatch.models.preprocessing.signals import is_multiple
from faultwatch.models.scorer import WINDOW

compiled = jit.compiler(*SOURCES)
register_jitable(is_near)


@register_jitable
def is_error_code(value: float) -> bool:
    found = abs(value) >= 1e30
    for code in ERROR_CODES:
        found |= abs(value) == code
    return found


@compiled
def error_codes(values: Floats, out: Flags) -> None:
    for i in range(len(values)):
        out[i] = abs(values[i]) > 100 and is_error_code(values[i])


@compiled
def condition(
    rules: Floats, memory: Floats, times: Times, raw: Floats, out: Floats, flags: Any
) -> None:
    """Move `memory` past these readings. `out` gets what a model may see, and `flags` the reasons."""
    width = raw.shape[1]
    for row in range(len(times)):
        time, pause = times[row], times[row] - memory[c.TIME, 0]
        memory[c.TIME, 0] = time
        # Sensors outside their range: those that read no error code, and those of them that are pinned.
        away = fixed = fine = finer = 0
        for j in range(width):
            value, previous, flag = raw[row, j], memory[c.LAST, j], 0
            if value == value:
                memory[c.LAST, j], memory[c.LAST_TIME, j] = value, time
                flag = c.REPEATED if value == previous else c.MOVED if previous == previous else 0
            if flag & c.MOVED:  # two equal, large steps on one grid are rounding
                move, last = abs(value - previous), abs(memory[c.MOVE, j])
                large = 16 * move > rules[c.HIGH, j] - rules[c.LOW, j]
                on_grid = large and abs(move - last) < 1e-4 * move and is_multiple(value, move)
                memory[c.MOVE, j] = move if on_grid else -move
            if value == value or pause > rules[c.SILENT_AFTER, j]:
                memory[c.HEARD, j] = time
            held = memory[c.LAST, j]
            if held < rules[c.LOW, j] or held > rules[c.HIGH, j]:
                flag |= c.OUTSIDE | (c.CODE if is_error_code(held) else 0)
            counted = flag & (c.OUTSIDE | c.CODE) == c.OUTSIDE and rules[c.IN_USE, j] > 0
            away += counted
            fixed += counted and not flag & c.MOVED
            flags[row, j] = flag
            finer |= flag & c.REPEATED
        # When most sensors have lost digits, a repeat that the rounding explains is no freeze.
        if finer:
            finer = 0
            for j in range(width):
                finer += rules[c.FINE, j] == rules[c.FINE, j]
                fine += is_multiple(memory[c.LAST, j], rules[c.FINE, j])

        left, running = 0, True
        for j in range(width):
            flag, held = flags[row, j], memory[c.LAST, j]
            outside, can_freeze = flag & c.OUTSIDE > 0, rules[c.FROZEN_AFTER, j] > 0
            if flag & c.MOVED:
                memory[c.REPEATS, j] = memory[c.RAILED, j] = 0
            elif flag & c.REPEATED and can_freeze:
                rounded = 2 * fine > finer and is_multiple(held, rules[c.COARSE, j])
                rounded = (rounded or memory[c.MOVE, j] > 0) and not outside
                memory[c.REPEATS, j] += not rounded
            repeats = memory[c.REPEATS, j]
            # Sensors that are pinned together, or a zero while others move too, are a machine that
            # has tripped. So is whatever the `running_when` sensor reads, short of an error code.
            is_switch = rules[c.ABOVE, j] == rules[c.ABOVE, j]
            alone = (away if held == 0 else fixed) <= 1 and not is_switch
            codes, recent = np.int64(0), np.int64(memory[c.CODES, j])
            if raw[row, j] == raw[row, j] and rules[c.NEEDED, j] and (recent or flag & c.CODE):
                memory[c.CODES, j] = recent = (
                    2 * recent + (flag & c.CODE > 0)
                ) % 2**c.LATEST_VALUES
            for bit in range(c.LATEST_VALUES if flag & c.CODE else 0):
                codes += recent >> bit & 1
            if codes >= c.STUCK_CODES or (outside and repeats >= c.STUCK_SAMPLES and alone):
                memory[c.RAILED, j] = 1
            railed = outside and memory[c.RAILED, j] > 0
            memory[c.RAILED_AGO, j] = 0 if railed else memory[c.RAILED_AGO, j] + 1
            frozen = repeats >= rules[c.FROZEN_AFTER, j] - 1 and not outside
            flag |= c.FROZEN * frozen | c.STUCK * (
                railed or (frozen and repeats >= rules[c.STUCK_AFTER, j])
            )

            age = time - memory[c.LAST_TIME, j]
            flag |= c.OVERDUE * (
                time - memory[c.HEARD, j] > rules[c.SILENT_AFTER, j] and held == held
            )
            flag |= c.REPORTING * (age <= rules[c.SILENT_AFTER, j])
            usable = age <= rules[c.MAX_AGE, j] and memory[c.RAILED_AGO, j] > WINDOW
            out[row, j] = held if usable and rules[c.IN_USE, j] else np.nan
            left += out[row, j] == out[row, j] and not frozen
            if is_switch:  # a broken switch stops nothing
                if held <= rules[c.ABOVE, j] and not flag & (c.OVERDUE | c.STUCK):
                    memory[c.STOPPED_AT, 0] = time
                running = time - memory[c.STOPPED_AT, 0] > rules[c.SETTLE, j]
            flags[row, j] = flag
        for j in range(width):
            if flags[row, j] & c.FROZEN and left:  # a whole frozen reading is scored as it is
                out[row, j] = np.nan
            flags[row, j] |= c.RUNNING * running


@compiled
def extend(window: Any, at: int, layout: Any, times: Times, values: Floats, flags: Any) -> int:
    """Put those of these conditioned readings at which the machine runs into a window, from row `at`.

    Returns the row after them.
    """
    (planes, _, steps, seconds), (columns, restarts, interval, pause) = window, layout
    for row in range(len(times)):
        if flags[row, 0] & c.RUNNING:
            for j in range(len(columns)):
                planes[VALUE, at, j] = values[row, columns[j]]
            seconds[at] = times[row] / SECOND
            # Each end of maintenance counts as a pause, so that no window reaches across it.
            for restart in restarts:
                seconds[at] += pause * (restart < times[row])
            step = seconds[at] - seconds[at - 1]
            steps[at] = step if step == step else interval
            at += 1
    return at


@compiled
def conclude(scores: Floats, found: Floats) -> bool:
    """Round the scores as they are stored. Returns whether any sensor is near a limit."""
    near = False
    for row in range(len(scores)):
        scores[row] = np.rint(scores[row] * SCORE_UNIT) / SCORE_UNIT
        for j in range(found.shape[2]):
            near |= is_near(found[2, row, j], found[0, row, j], found[3, row, j])
    return near


@compiled
def _copy(source: Floats, target: Floats, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@compiled
def keep(window: Any, end: int, into: Any) -> None:
    """Copy the `KEPT` rows before `end` to the start of a window, which may be the same."""
    start, cells = end - KEPT, KEPT * window[0].shape[2]
    for plane in range(PLANES):
        _copy(window[0][plane][start:].reshape(-1), into[0][plane].reshape(-1), cells)
    _copy(window[1][start:].reshape(-1), into[1].reshape(-1), TERMS * cells)
    for row in range(KEPT):
        into[2][row], into[3][row] = window[2][start + row], window[3][start + row]


@compiled
def new_fleet(entry: Any) -> Any:
    fleet = List()
    fleet.append(entry)
    return fleet


@compiled
def enrol(fleet: Any, number: int, entry: Any) -> None:
    if number < len(fleet):
        fleet[number] = entry
    else:
        fleet.append(entry)


@compiled
def take_calm(
    fleet: Any, marks: Any, numbers: Times, times: Times, values: Floats, now: int, out: Floats
) -> None:
    """Score the readings of many assets, each until one that would set anything in motion.

    `numbers` has each reading's place in `fleet` and `marks`, or -1. `out` gets the asset's id, the
    time, the score and the model of each reading that is taken, and 0 for the id of any other.
    A time before `EARLIEST` stands for none.
    """
    for row in range(len(times)):
        out[row, 0] = 0
        if numbers[row] >= 0:
            marks[numbers[row]].previous = marks[numbers[row]].newest
    for row in range(len(times)):  # an asset whose readings are out of order is left whole
        if numbers[row] >= 0:
            mark = marks[numbers[row]]
            time = max(now, mark.previous + 1) if times[row] < EARLIEST else times[row]
            # The journal keeps times as float64, which is exact until the year 2255.
            mark.calm &= max(mark.previous, mark.muted_until) < time < 2**53
            mark.previous = time

    stamp = np.empty(1, np.int64)
    for row in range(len(times)):
        if numbers[row] < 0 or not marks[numbers[row]].calm:
            continue
        mark, (stream, order) = marks[numbers[row]], fleet[numbers[row]]
        rules, memory, width = stream[0], stream[1].copy(), len(order)
        raw, held, flags = (
            np.empty((1, width)),
            np.empty((1, width)),
            np.empty((1, width), np.uint16),
        )
        stamp[0] = max(now, mark.newest + 1) if times[row] < EARLIEST else times[row]
        for j in range(width):
            raw[0, j] = values[row, order[j]] if order[j] >= 0 else np.nan
        condition(rules, memory, stamp, raw, held, flags)
        running = flags[0, 0] & c.RUNNING > 0
        mark.calm = running != mark.stopped
        for j in range(width):
            # Nothing waits for a sensor that has never reported, such as one that only its type has.
            expected = memory[c.LAST, j] == memory[c.LAST, j] or rules[c.SILENT_AFTER, j] < np.inf
            expected |= rules[c.ABOVE, j] == rules[c.ABOVE, j]
            missing = raw[0, j] != raw[0, j] and rules[c.NEEDED, j] > 0 and expected
            beyond = raw[0, j] > rules[c.HIGH_LIMIT, j] or (
                running and raw[0, j] < rules[c.LOW_LIMIT, j]
            )
            mark.calm &= not (missing or beyond or flags[0, j] & c.STUCK)
        if not mark.calm:
            continue
        _, _, window, end, layout, model = stream
        score = np.nan
        if running and len(layout[0]):
            if end[0] == len(window[2]):
                keep(window, end[0], window)
                end[0] = KEPT
            last = extend(window, end[0], layout, stamp, held, flags)
            scores, found, _ = assess(
                model, window, end[0], last, np.zeros(len(layout[0]), np.bool_)
            )
            if conclude(scores, found):
                mark.calm = False
                continue
            end[0], score = last, scores[0]
        for i in range(len(memory)):
            for j in range(width):
                stream[1][i, j] = memory[i, j]
        mark.newest = stamp[0]
        out[row, 0], out[row, 1], out[row, 2] = mark.asset, stamp[0], score
        out[row, 3] = mark.version if score == score else np.nan
