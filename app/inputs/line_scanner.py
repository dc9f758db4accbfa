"""The grammar of line protocol, as a compiled loop that sorts each line's bytes into four texts.

A string's value may hold spaces and line ends, so lines are not simply what lies between those.
"""

from pathlib import Path
from typing import Any

from faultwatch.models import jit

compiled = jit.compiler(Path(__file__))

# Each text gets a line for every good line, and CELLS one for every value. KEYS is like `a=,b=,`.
HEADS, KEYS, CELLS, STAMPS = range(4)
# What is noted of every line that is not blank: its number, where it starts, and its values.
NUMBER, START, VALUES = range(3)
BAD, TOO_LONG = -1, -2
END, SPACE, TAB, COMMA, EQUALS, QUOTE, ESCAPE, HASH = b'\n \t,="\\#'


@compiled
def _copy(text: Any, at: int, limit: int, stops: Any, out: Any, sizes: Any, which: int) -> int:
    """Up to a space, a line end or one of two `stops` that is not escaped. Returns where that is."""
    size = sizes[which]
    while at < limit and text[at] not in (END, SPACE, stops[0], stops[1]):
        if text[at] == ESCAPE and at + 1 < limit and text[at + 1] != END:
            out[which, size], size, at = ESCAPE, size + 1, at + 1
        out[which, size], size, at = text[at], size + 1, at + 1
    out[which, size], sizes[which] = END, size + 1
    return at


@compiled
def _skip(text: Any, at: int, limit: int) -> int:
    while at < limit and (text[at] == SPACE or text[at] == TAB):
        at += 1
    return at


@compiled
def _line(text: Any, at: int, limit: int, out: Any, sizes: Any) -> tuple[int, int]:
    """Returns where it got to, and the number of values, or BAD. `text[limit]` exists."""
    at, values = _skip(text, _copy(text, at, limit, (END, END), out, sizes, HEADS), limit), 0
    while True:
        start, at = at, _copy(text, at, limit, (COMMA, EQUALS), out, sizes, KEYS)
        if at in (start, limit) or text[at] != EQUALS:
            return at, BAD
        out[KEYS, sizes[KEYS] - 1], out[KEYS, sizes[KEYS]] = EQUALS, COMMA
        sizes[KEYS], values, start = sizes[KEYS] + 1, values + 1, at + 1
        if text[start] == QUOTE:
            at = start + 1
            while at < limit and text[at] != QUOTE:
                at += 1 + (text[at] == ESCAPE)
            if at >= limit:
                return start, BAD
            out[CELLS, sizes[CELLS]], out[CELLS, sizes[CELLS] + 1] = QUOTE, END
            sizes[CELLS], at = sizes[CELLS] + 2, at + 1
        else:
            at = _copy(text, start, limit, (COMMA, TAB), out, sizes, CELLS)
        if at == start or text[at] not in (COMMA, SPACE, TAB, END):
            return at, BAD
        if text[at] != COMMA:
            break
        at += 1
    out[KEYS, sizes[KEYS]], sizes[KEYS] = END, sizes[KEYS] + 1
    at = _copy(text, _skip(text, at, limit), limit, (TAB, TAB), out, sizes, STAMPS)
    at = _skip(text, at, limit)
    return at, values if text[at] == END else BAD


@compiled
def scan(
    text: Any, at: int, number: int, most: int, out: Any, sizes: Any, lines: Any
) -> tuple[int, int, int]:
    """Read on from `at`, line `number`, for about `most` bytes, which is also the limit for a line.

    `text` ends with a line end. Returns where to go on, that line's number, and the rows of `lines`.
    """
    stop, count = min(at + most, len(text)), 0
    while at < stop:
        start = end = _skip(text, at, len(text))
        while text[end] != END:
            end += 1
        if text[start] != END and text[start] != HASH:
            before = sizes[0], sizes[1], sizes[2], sizes[3]
            reached, values = end, TOO_LONG
            if end - start <= most:
                reached, values = _line(text, start, min(start + most, len(text) - 1), out, sizes)
            lines[count, NUMBER], lines[count, START], lines[count, VALUES] = number, start, values
            count += 1
            if values < 0:
                sizes[0], sizes[1], sizes[2], sizes[3] = before
            while values >= 0 and end < reached:  # its strings held line ends
                end += 1
                number += text[end] == END
        at, number = end + 1, number + 1
    return at, number, count
