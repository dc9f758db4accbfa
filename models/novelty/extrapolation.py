"""Slack for sensors while the machine is somewhere that they were never seen.

That happens when a context sensor leaves its healthy range, and when the machine enters a state
that a new sensor's learning period missed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwatch.models.arrays import Array, Index, Mask, plain
from faultwatch.models.jit import loops

ABSURD = 20.0
"""A context value this many ranges out is a broken instrument, and explains nothing. The furthest
real set point in the benchmark's plants lies 7 out."""

FOLLOWS = 0.1
"""The share of a sensor's variance that a context sensor must explain, to earn it the full slack."""

BEND, MOST_BEND = 2.0, 5.0
"""A follower may go this many times as far as a straight line says: twice for a close follower (a
cube law needs 1.6), and up to five times where the baseline shows the slope only loosely."""

AGAINST = 0.3
"""Its slack on the other side. Its neighbours may follow further than it does."""

FAMILIAR = 0.3
"""How many ranges beyond its known values a sensor is still believed about the others. Further out,
context is unfamiliar, and an older sensor means a state in which a new one was not learnt."""

UNSEEN_STATE = 12.0
"""The ceiling, in its own ranges, on a new sensor's slack in such a state. Within that it may read
anything from zero to twice its usual value."""


@dataclass(frozen=True)
class Extrapolation:
    """Attributes
    ----------
    context : (d,) the context sensors.
    low, high : (d,) their healthy range; infinite for other sensors.
    rise, fall : (context, follower) the slack above and below, for each range that a context
        sensor lies above its own. Below its range, the two swap.
    witness : (d,) for a new sensor, the older one that best shows a state which it has not seen.
    seen_low, seen_high : (d,) the witness's values that it has seen, with a margin.
    unseen : (d,) its slack beyond those; 0 for a sensor that has seen every state.
    """

    context: Mask
    low: Array
    high: Array
    rise: Array
    fall: Array
    witness: Index
    seen_low: Array
    seen_high: Array
    unseen: Array

    @classmethod
    def none(cls, context: Mask, low: Array, high: Array) -> Extrapolation:
        """No slack yet. `low` and `high` are every sensor's healthy range."""
        d = len(context)
        low, high = np.where(context, low, -np.inf), np.where(context, high, np.inf)
        (rise, fall), (seen_low, seen_high, unseen) = np.zeros((2, d, d)), np.zeros((3, d))
        return cls(
            context, low, high, rise, fall, np.zeros(d, np.intp), seen_low, seen_high, unseen
        )

    def arrays(self) -> tuple[Any, ...]:
        states = self.witness, self.seen_low, self.seen_high, self.unseen
        return plain(self.low, self.high, self.rise, self.fall, *states, self.context)

    def familiar(self, Z: Array) -> Array:
        """The signals with context held to its healthy range, and missing where it is absurd."""
        found = np.empty(Z.shape)
        loops().familiar(self.arrays(), *plain(Z), found)
        return found


def fit_followers(context: Array, others: Array) -> tuple[Array, Array]:
    """`rise` and `fall`, from healthy rows of the context sensors and of the others."""
    context, others = context - context.mean(axis=0), others - others.mean(axis=0)
    among = context.T @ context
    among += np.diag(0.05 * np.diag(among) + 1e-6)  # context sensors often repeat one another
    slopes = np.linalg.solve(among, context.T @ others)
    explained = np.square(slopes) * np.square(context).sum(axis=0)[:, None]
    share = explained / (explained + np.square(others - context @ slopes).sum(axis=0) + 1e-12)
    bend = np.minimum(BEND / np.maximum(share, 1e-3) ** 2, MOST_BEND)
    sizes = np.abs(slopes) * np.minimum(share / FOLLOWS, 1)
    return sizes * np.where(slopes > 0, bend, AGAINST), sizes * np.where(slopes > 0, AGAINST, bend)


def fit_witness(before: Array, since: Array) -> tuple[int, float, float] | None:
    """The column of the older sensors that most often left, before a new sensor came, the values
    that it has had since; and those values. None if the new sensor has seen every state."""
    low, high = since.min(axis=0) - FAMILIAR, since.max(axis=0) + FAMILIAR
    away = np.fmax(np.maximum(before - high, low - before), 0).clip(max=FAMILIAR).mean(axis=0)
    best = int(away.argmax())
    return (best, float(low[best]), float(high[best])) if away[best] > FAMILIAR / 100 else None
