"""Fitted one-class SVMs, as plain arrays: novelty views, and GRKneg models of labelled faults."""

from copy import copy
from dataclasses import dataclass
from typing import Any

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
    spike : the score that spikes reach in this plant, or 1. They are outliers, but their scores
        are damped to about 2, so that they do not pass for gross ones.
    lone : the score for each unit of the largest single coordinate, if that is higher; or 0.
        Among many sensors, the noise of the rest would hide one that has gone far.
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
    spike: float
    lone: float = 0.0

    def coordinates(self, features: Array) -> Array:
        inputs = features[:, self.inputs]
        return self.metric.whiten(np.maximum(inputs, self.metric.mean) if self.rising else inputs)


def expansion(vectors: Array, alpha: Array, width: float) -> Array:
    """Rows tᵢ for which log αᵢ k(xᵢ, x) = tᵢ · (x, 1, ‖x‖²)."""
    curvature = np.full(len(vectors), -0.5 / width**2)
    intercepts = np.log(alpha) + curvature * np.square(vectors).sum(axis=1)
    return np.c_[vectors / width**2, intercepts, curvature]


def log_kernel_sum(table: Array, points: Array) -> Array:
    """log Σ αᵢ k(xᵢ, x) for the columns x of `points`. Leading axes run over views."""
    lengths = np.add.reduce(points * points, axis=-2, keepdims=True)
    terms = table @ np.concatenate((points, lengths**0, lengths), axis=-2)
    shift: Array | float = 0.0
    if np.minimum.reduce(terms[..., 0, :], axis=None) < -500:  # far out, the sum would underflow
        shift = terms.max(axis=-2)
        terms = np.maximum(terms - shift[..., None, :], -500)
    return np.log(np.add.reduce(np.exp(terms, out=terms), axis=-2)) + shift


class _Tables:
    """Several stacks' tables, which multiply like one padded array without being copied to one."""

    def __init__(self, tables: list[Array]) -> None:
        self.tables = tables

    def __matmul__(self, points: Array) -> Array:
        vectors = max(table.shape[1] for table in self.tables)
        terms = np.full((*points.shape[:2], vectors, points.shape[3]), -np.inf)
        for table, own, out in zip(self.tables, points, terms, strict=True):
            np.matmul(table, own, out=out[:, : table.shape[1]])
        return terms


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
        self.table: Any = np.zeros((len(views), vectors, coordinates + 2))
        for number, view in enumerate(views):
            i, (v, c) = len(view.inputs), view.vectors.shape
            self.inputs[number, :i] = view.inputs
            self.mean[number, :i, 0] = view.metric.mean
            self.floor[number] = 0 if view.rising else -np.inf
            self.matrix[number, :c, :i] = view.metric.matrix.T
            # Padding repeats support vectors and shares out their weight.
            repeated = np.arange(vectors) % v
            alpha = (view.alpha / np.bincount(repeated))[repeated]
            table = expansion(view.vectors[repeated], alpha, view.width)
            self.table[number, :, :c], self.table[number, :, -2:] = table[:, :c], table[:, c:]
        width, offset, threshold, self.steady, self.spike, self.lone = (
            np.array([[getattr(view, name)] for view in views], dtype=float)
            for name in ("width", "offset", "threshold", "steady", "spike", "lone")
        )
        self.damped, self.crowded = bool((self.spike > 1).any()), bool(self.lone.any())
        self.slope, self.offset = -2 * (width / threshold) ** 2, offset / threshold**2

    @staticmethod
    def join(stacks: "list[Stack]") -> "Stack":
        """Stacks with the same inputs, as one whose arrays have a leading axis over them."""
        joined = copy(stacks[0])
        for name in ("mean", "matrix", "slope", "offset"):
            setattr(joined, name, np.array([getattr(stack, name) for stack in stacks]))
        joined.damped = any(stack.damped for stack in stacks)
        if joined.damped:
            joined.spike = np.array([stack.spike for stack in stacks])
        joined.crowded = any(stack.crowded for stack in stacks)
        if joined.crowded:
            joined.lone = np.array([stack.lone for stack in stacks])
        joined.table = _Tables([stack.table for stack in stacks])
        return joined

    def scores(self, features: Array, incomplete: bool) -> Array:
        """(views, rows). `incomplete` says that `features` may hold NaN."""
        centred = features.swapaxes(-1, -2).take(self.inputs, axis=-2)
        centred -= self.mean
        np.maximum(centred, self.floor, out=centred)
        if incomplete:
            for view, block in zip(self.views, centred, strict=True):
                view.metric.complete(block[: len(view.inputs)].T)
                block[len(view.inputs) :] = 0
        points = self.matrix @ centred
        squares = self.slope * log_kernel_sum(self.table, points) - self.offset
        scores = np.sqrt(np.maximum(squares, 0.0))
        if self.crowded:
            scores = np.maximum(scores, self.lone * np.abs(points).max(axis=-2))
        return np.minimum(scores, 1 + scores / self.spike) if self.damped else scores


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
