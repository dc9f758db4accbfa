"""Chooses, by cross-validation, between a line, a line with a curve, and a curve alone."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from faultwatch.models.arrays import Array, Index
from faultwatch.models.novelty.support import SOURCE, Svm

CURVE_GAIN = 0.85
"""A curve must lower the held-out error to this share of the straight line's."""


class Line(NamedTuple):
    """One sensor's regression, with its residuals: as fitted, and with each row's fold held out."""

    sensor: int
    mean: Array
    slopes: Array
    fitted: Array
    held_out: Array

    def residuals(self, Z: Array) -> Array:
        return Z[:, self.sensor] - self.mean[self.sensor] - (Z - self.mean) @ self.slopes


class Choice(NamedTuple):
    line: Line
    partner: int
    curved: bool


def choices(line: Line, flat: Line, after_line: Array, alone: Array) -> list[Choice]:
    """The line comes first. The arrays say how much a curve in each column explains, after the
    line and after the `flat` one. Curves that promise little are not tried."""
    found = [Choice(line, line.sensor, False)]
    for ratios, before, least in ((after_line, line, 0.1), (alone, flat, 0.5)):
        ratios = np.where(np.arange(len(ratios)) == line.sensor, 0, ratios)
        if ratios.max() > least:
            found.append(Choice(before, int(ratios.argmax()), True))
    return found


@dataclass(frozen=True)
class Folds:
    """A baseline, split for cross-validation.

    Attributes
    ----------
    columns : (d, n) its signals.
    held_out : the rows of each fold.
    training, sources : for each fold and then for the final model, the rows to solve on, and the
        filled rows from before a new sensor.
    task, mu : the baseline's task, and the kernel's factor between the tasks.
    """

    columns: Array
    held_out: list[Index]
    training: list[Index]
    sources: list[Array | None]
    task: int
    mu: float

    @classmethod
    def split(
        cls, Z: Array, fold: Index, sample: Index, sources: list[Array | None], task: int, mu: float
    ) -> Self:
        held_out = [np.flatnonzero(fold == number) for number in range(len(sources) - 1)]
        training = [sample[fold[sample] != number] for number in range(len(sources))]
        return cls(Z.T.copy(), held_out, training, sources, task, mu)

    def solve(self, choice: Choice, without: int = -1) -> Svm:
        rows, source = self.training[without], self.sources[without]
        svm = Svm(choice.curved, self.mu)
        svm.add(self.columns[choice.partner][rows], choice.line.fitted[rows], self.task)
        if source is not None and choice.curved:
            svm.add(source[:, choice.partner], choice.line.residuals(source), SOURCE)
        return svm

    def best(self, choices: list[Choice]) -> tuple[Choice, Array]:
        """The winner, and its held-out distances.

        A curve that is worse than the line on both the first fold and the last is given up. On
        real plants that loses one winner in 200, and it spares wide models most of their trials.
        """
        first, *middle, last = [k for k, rows in enumerate(self.held_out) if len(rows)]
        trials: list[tuple[float, Choice, Array]] = []
        for choice in choices:
            unseen = choice.line.held_out.copy()
            ends = np.array([self._hold_out(choice, k, unseen) for k in (first, last)])
            if not trials:
                straight = ends
            elif (ends > straight).all():
                continue
            for k in middle:
                self._hold_out(choice, k, unseen)
            cost = np.abs(unseen).mean() / (CURVE_GAIN if choice.curved else 1)
            trials.append((cost, choice, unseen))
        return min(trials, key=lambda trial: trial[0])[1:]

    def _hold_out(self, choice: Choice, fold: int, unseen: Array) -> float:
        """Turns this fold's residuals into distances, in place, and returns their mean size."""
        rows = self.held_out[fold]
        unseen[rows] = self.solve(choice, fold)(self.columns[choice.partner][rows], unseen[rows])
        return float(np.abs(unseen[rows]).mean())
