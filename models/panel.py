"""A panel judges the sensors that were learnt together, through several views."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from faultwatch.models.kernels import Array, Index
from faultwatch.models.lens import Lens, Response
from faultwatch.models.signals import ages
from faultwatch.models.views import Fault, Stack, View

KNOWN_FAULT = 2.0
"""The highest score that a labelled fault's model gives. How far out a reading lies is for the
views to say."""

FADE = 4
"""How steeply a new sensor loses its say as the older ones leave the states it was seen in."""


@dataclass(frozen=True)
class Panel:
    """The views and labelled faults of a group of sensors.

    Attributes
    ----------
    judged : the sensors that it can raise an alarm for; the last of the lens's channels.
    views : the first looks at the present reading alone.
    gate : for sensors that were added later, a panel over the older ones. Where its score is
        above 1 the machine is in a state that the new sensors were never seen in.
    """

    lens: Lens
    judged: Index
    views: list[View]
    faults: list[Fault]
    gate: "Panel | None" = None

    @cached_property
    def stack(self) -> Stack:
        return Stack(self.views)

    def scores(self, Z: Array, age: Index | None, skip: int) -> tuple[Array, Array]:
        """The scores (views then faults, rows) and features of the channels `Z[skip:]`.

        `skip` is at least the lens's window. `age` is None if no scored row is near a gap.
        """
        window = self.lens.window
        deviations, regime = self.lens.deviations(Z[skip - window :])
        features, incomplete = self.lens.features(deviations, age)
        scores = self.stack.scores(features, incomplete)
        if regime is not None:
            switched = regime[1:] != regime[:-1]
            if switched.any():
                scores *= ages(switched)[window:] >= self.stack.steady
        if self.faults:
            known = [
                fault.scores(fault.metric.whiten(features[:, fault.inputs]))
                for fault in self.faults
            ]
            scores = np.vstack([scores, np.minimum(known, KNOWN_FAULT)])
        if self.lens.response is not None:
            scores /= self._settling(self.lens.response, Z[skip - window :])
        if self.gate is not None:
            leeway = self.leeway(Z, skip - window)
            scores[0] /= leeway[window:]
            scores[1:] /= sliding_window_view(leeway, window + 1).max(axis=1)
        return scores, features

    def _settling(self, response: Response, Z: Array) -> Array | float:
        """A factor on every tolerance while a set point moves to or from unseen values.

        It is the score that the move would get if nothing had followed it yet.
        """
        unseen = response.unseen(self.lens.select(Z))
        if not unseen.any():
            return 1.0
        moved = np.ptp(sliding_window_view(unseen, self.lens.window + 1, axis=0), axis=-1)
        return np.maximum(moved @ self._unfollowed, 1.0)

    @cached_property
    def _unfollowed(self) -> Array:
        """For each context channel, about the score of a unit move that no sensor follows."""
        assert self.lens.response is not None
        slopes = self.lens.response.slopes[: len(self.lens.response.slack)]
        return np.max(
            [
                np.linalg.norm(slopes @ view.metric.matrix[-len(self.judged) :], axis=1)
                / view.threshold
                for view in self.views
            ],
            axis=0,
        )

    def leeway(self, Z: Array, skip: int) -> Array:
        """The factor by which the gate widens every tolerance, for each row of `Z[skip:]`."""
        if self.gate is None:
            return np.ones(len(Z) - skip)
        return np.maximum(self.gate.scores(Z, None, skip)[0][0], 1.0) ** FADE
