"""What the compiled loops keep of each row, so that a new row needs no earlier one worked out again."""

from typing import NamedTuple, Self

import numpy as np

from faultwatch.models.arrays import Array

# The planes: a row's values, its signals, their distances from health, and their slack.
VALUE, SIGNAL, DISTANCE, BELOW, ABOVE = range(PLANES := 5)
# The terms that a row adds to the long means (the first six) and to the short ones (the last four).
LONG_SHIFT, LONG_LEVEL, STEP, DEPTH, ROOM_BELOW, ROOM_ABOVE, QUICK_SHIFT, QUICK_LEVEL = range(
    TERMS := 8
)


class Window(NamedTuple):
    planes: Array  # (planes, rows, sensors)
    terms: Array  # (rows, terms, sensors)
    steps: Array  # (rows,) the seconds since the row before
    seconds: Array  # (rows,) for a caller who works out the steps as it goes

    @classmethod
    def blank(cls, rows: int, sensors: int) -> Self:
        """Rows that have no values. Their terms are still to be worked out."""
        planes = np.zeros((PLANES, rows, sensors))
        planes[:BELOW] = np.nan
        return cls(planes, np.zeros((rows, TERMS, sensors)), np.zeros(rows), np.full(rows, np.nan))

    @classmethod
    def empty(cls, rows: int, sensors: int) -> Self:
        shapes = [(PLANES, rows, sensors), (rows, TERMS, sensors), (rows,), (rows,)]
        return cls(*[np.empty(shape) for shape in shapes])
