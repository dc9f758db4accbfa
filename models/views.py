"""Fitted one-class SVMs, as plain arrays: novelty views, and GRKneg models of labelled faults."""

from dataclasses import dataclass

import numpy as np

from faultwatch.models.kernels import Array, Index, squared_distances
from faultwatch.models.metric import Metric


@dataclass(frozen=True)
class View:
    """One way to look at the recent readings, and the one-class SVM that guards it.

    Its novelty is −2σ² log Σ αᵢ k(xᵢ, x): a soft squared distance to the support vectors, which
    keeps growing where the plain decision function goes flat. Its score is
    √(novelty − offset) / threshold.

    Attributes
    ----------
    inputs : which of the panel's features it reads. The last ones are the judged sensors'.
    rising : whether only inputs above their mean count.
    steady : it is silent until the machine has been in one regime for this many earlier rows.
    vectors, alpha, width : the support vectors in whitened coordinates, their weights, and σ.
    """

    name: str
    inputs: Index
    metric: Metric
    rising: bool
    steady: int
    vectors: Array
    alpha: Array
    width: float
    offset: float
    threshold: float

    def coordinates(self, features: Array) -> Array:
        inputs = features[:, self.inputs]
        return self.metric.whiten(np.maximum(inputs, self.metric.mean) if self.rising else inputs)


def expansion(vectors: Array, alpha: Array, width: float) -> tuple[Array, Array]:
    """Slopes and intercepts with log αᵢ k(xᵢ, x) = slopeᵢ · x + interceptᵢ − ‖x‖² / 2σ²."""
    intercepts = np.log(alpha) - np.square(vectors).sum(axis=1) / (2 * width**2)
    return vectors / width**2, intercepts[:, None]


def novelty(points: Array, slopes: Array, intercepts: Array, width: Array | float) -> Array:
    """−2σ² log Σ αᵢ k(xᵢ, x) for the columns x of `points`; leading axes run over views."""
    terms = slopes @ points
    terms += intercepts
    largest = np.maximum.reduce(terms, axis=-2, keepdims=True)
    terms -= largest
    np.exp(terms, out=terms)
    log_sum = np.log(np.add.reduce(terms, axis=-2))
    log_sum += largest[..., 0, :]
    return np.add.reduce(points * points, axis=-2) - 2 * width * width * log_sum


class Stack:
    """A panel's views padded to one shape, so that a few matrix products score them all."""

    def __init__(self, views: list[View]) -> None:
        inputs = max(len(view.inputs) for view in views)
        coordinates = max(view.vectors.shape[1] for view in views)
        vectors = max(len(view.vectors) for view in views)
        self.views = views
        self.inputs = np.zeros((len(views), inputs), dtype=np.intp)
        self.mean = np.zeros((len(views), inputs, 1))
        self.floor = np.full((len(views), inputs, 1), -np.inf)
        self.matrix = np.zeros((len(views), coordinates, inputs))
        self.slopes = np.zeros((len(views), vectors, coordinates))
        self.intercepts = np.empty((len(views), vectors, 1))
        for number, view in enumerate(views):
            i, (v, c) = len(view.inputs), view.vectors.shape
            self.inputs[number, :i] = view.inputs
            self.mean[number, :i, 0] = view.metric.mean
            self.floor[number] = 0 if view.rising else -np.inf
            self.matrix[number, :c, :i] = view.metric.matrix.T
            # Padding repeats support vectors and shares out their weight.
            repeated = np.arange(vectors) % v
            alpha = (view.alpha / np.bincount(repeated))[repeated]
            self.slopes[number, :, :c], self.intercepts[number] = expansion(
                view.vectors[repeated], alpha, view.width
            )
        self.width, self.offset, self.threshold, self.steady = (
            np.array([[getattr(view, name)] for view in views], dtype=float)
            for name in ("width", "offset", "threshold", "steady")
        )

    def scores(self, features: Array, incomplete: bool) -> Array:
        """(views, rows). `incomplete` says that `features` may hold NaN."""
        centred = features.T.take(self.inputs, axis=0)
        centred -= self.mean
        np.maximum(centred, self.floor, out=centred)
        if incomplete:
            for view, block in zip(self.views, centred, strict=True):
                view.metric.complete(block[: len(view.inputs)].T)
                block[len(view.inputs) :] = 0
        excess = novelty(self.matrix @ centred, self.slopes, self.intercepts, self.width)
        excess -= self.offset
        return np.sqrt(np.maximum(excess, 0.0)) / self.threshold


@dataclass(frozen=True)
class Fault:
    """What one labelled fault looks like: GRKneg models, averaged and collapsed to weights.

    Attributes
    ----------
    view : the number of the view in whose coordinates it was learnt.
    inputs, metric : that view's, less the sensors that the fault predates.
    references : (R, c) in the metric's coordinates.
    widths, weights : (S,) kernel widths, and (S, R) each reference's weight at each.
    bias : added to the weighted sum, which makes it a score whose threshold is 1.
    signature : (c,) where the labelled readings lie on average.
    """

    name: str | None
    view: int
    inputs: Index
    metric: Metric
    references: Array
    widths: Array
    weights: Array
    bias: float
    signature: Array

    def scores(self, points: Array) -> Array:
        distances = squared_distances(points, self.references)
        total = np.full(len(points), self.bias)
        for width, weights in zip(self.widths, self.weights, strict=True):
            total += np.exp(np.maximum(distances / (-2 * width**2), -700)) @ weights
        return total
