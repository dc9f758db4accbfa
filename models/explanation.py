"""Why a reading scored as it did: each sensor's share, and the value that was expected."""

from dataclasses import dataclass

import numpy as np

from faultwatch.models.kernels import Array
from faultwatch.models.panel import Panel

HEALTHY_RANGE = 3.0
"""In standard deviations: the band around an expected value, and how far it can be pulled."""

ALIKE = 0.75
"""The cosine above which two departures from health count as the same kind."""


@dataclass(frozen=True)
class Explanation:
    """Each array is (rows, sensors).

    Attributes
    ----------
    shares : each sensor's part in the score. A row sums to 1.
    expected : what the sensor would read if it were healthy, given the others. For a sensor
        that the model does not judge, and a counter with no reading before it, this is the reading.
    spread : the half-width of the healthy band around `expected`.
    """

    shares: Array
    expected: Array
    spread: Array


def _gains(points: Array, directions: Array) -> Array:
    """How much of each point's squared length goes if one sensor alone is corrected."""
    return np.square(points @ directions.T) / np.square(directions).sum(axis=1)


def blame(panel: Panel, scores: Array, features: Array) -> Array:
    """(rows, judged sensors): shares in the view behind each row's highest score."""
    judged = len(panel.judged)
    views = np.array([*range(len(panel.views)), *(fault.view for fault in panel.faults)])
    loudest = views[scores.argmax(axis=0)]
    gains = np.empty((len(features), judged))
    for number in np.unique(loudest):
        view, rows = panel.views[number], loudest == number
        gains[rows] = _gains(view.coordinates(features[rows]), view.metric.matrix[-judged:])
    gains += 1e-12
    gains[np.isnan(features[:, panel.views[0].inputs[-judged:]])] = 0
    return gains / np.maximum(gains.sum(axis=1, keepdims=True), 1e-300)


def expect(panel: Panel, Z: Array, features: Array) -> tuple[Array, Array]:
    """The expected signals of the judged sensors in the rows `Z`, and each one's spread."""
    judged, view = len(panel.judged), panel.views[0]
    centred = view.metric.complete(features[:, view.inputs] - view.metric.mean)
    directions = view.metric.matrix[-judged:, -judged:]
    points = (centred @ view.metric.matrix)[:, -judged:]
    unwhiten = np.linalg.inv(directions)
    lengths = np.square(directions).sum(axis=1)

    # Correct the worst sensor first, or its fault would leak into what the others expect.
    rows, worst = np.arange(len(points)), _gains(points, directions).argmax(axis=1)
    error = (points * directions[worst]).sum(axis=1) / lengths[worst]
    error[np.square(error) * lengths[worst] < HEALTHY_RANGE**2] = 0
    corrected = points - error[:, None] * directions[worst]
    errors = corrected @ directions.T / lengths
    errors[rows, worst] += error

    # When many sensors go wrong together they vouch for each other, but only so far.
    residuals = points @ unwhiten
    reach = HEALTHY_RANGE * np.sqrt(np.square(unwhiten).sum(axis=0))
    expected = (centred + view.metric.mean)[:, -judged:] - residuals
    expected += np.clip(residuals - errors, -reach, reach)
    channels = panel.lens.select(Z)
    if (regimes := panel.lens.regimes) is not None:
        expected += regimes.offsets[regimes.assign(channels), -judged:]
    spread = HEALTHY_RANGE / np.sqrt(lengths)
    if (response := panel.lens.response) is not None:
        spread = spread + response.unseen(channels) @ response.slack
        context = channels[:, : len(response.slack)]
        beyond = np.nan_to_num(context - np.clip(context, response.seen[0], response.seen[-1]))
        expected += beyond @ response.slopes[: len(response.slack)]
    return expected, spread


def likeness(panel: Panel, features: Array) -> list[tuple[float, str]]:
    """The named faults that a stretch of rows resembles, each with its cosine."""
    found = []
    for fault in panel.faults:
        if fault.name is not None:
            here = fault.metric.whiten(features[:, fault.inputs]).mean(axis=0)
            sizes = np.linalg.norm(here), np.linalg.norm(fault.signature)
            cosine = float(here @ fault.signature / max(sizes[0] * sizes[1], 1e-300))
            if cosine > ALIKE and sizes[0] > min(sizes[1] / 3, HEALTHY_RANGE):
                found.append((cosine, fault.name))
    return found
