"""Fits each sensor's linear regression on the others."""

from typing import NamedTuple

import numpy as np

from faultwatch.models.arrays import Array, Index

RIDGES = (1e-4, 1e-2, 0.3, np.inf)
"""Each sensor takes the one that predicts held-out rows best. The last is no regression at all,
which wins where sensors only happened to drift together."""

PARSIMONY = 1.05
"""A weaker ridge must lower the held-out error by this factor."""


class Lines(NamedTuple):
    """`slopes` is (inputs, outputs). `held_out` (rows, outputs) has the residual of each row under
    the regression that was fitted without its fold."""

    mean: Array
    slopes: Array
    held_out: Array


def fit_lines(Z: Array, fold: Index, outputs: Index, steps: Array, extra: Array) -> Lines:
    """Regresses the columns `outputs` of `Z` on all of its other columns.

    `steps` has each column's resolution. `extra` holds further rows, each less the mean of its
    own state, which teach slopes and are never held out.
    """
    mean = Z.mean(axis=0)
    centred = Z - mean
    products = centred.T @ centred + extra.T @ extra
    # A quantised sensor hides up to half a step. One with two or three values is a switch.
    floor = np.square(steps) / 12 * (steps < 0.5) + 1e-6

    def slopes(covariance: Array, ridge: float) -> Array:
        if ridge == np.inf:
            return np.zeros((Z.shape[1], len(outputs)))
        noise = ridge * np.abs(np.diag(covariance)) + floor
        # Column j of the inverse covariance holds the regression of j on all the rest.
        found = np.linalg.inv(covariance + np.diag(noise))[:, outputs]
        found /= -found[outputs, np.arange(len(outputs))]
        found[outputs, np.arange(len(outputs))] = 0
        return np.asarray(found, float)

    held_out = np.empty((len(RIDGES), len(Z), len(outputs)))
    for number in np.unique(fold):
        rows = centred[fold == number]
        count = max(len(Z) - len(rows), 1)
        centre = -rows.sum(axis=0) / count
        covariance = products - rows.T @ rows - count * np.outer(centre, centre)
        covariance /= count + len(extra)
        rows = rows - centre
        for residuals, ridge in zip(held_out, RIDGES, strict=True):
            residuals[fold == number] = rows[:, outputs] - rows @ slopes(covariance, ridge)
    errors = np.array([np.abs(residuals).mean(axis=0) + 1e-9 for residuals in held_out])
    best = (errors / PARSIMONY ** np.arange(len(RIDGES))[:, None]).argmin(axis=0)
    each = np.arange(len(outputs))
    whole = np.array([slopes(products / (len(Z) + len(extra)), ridge) for ridge in RIDGES])
    return Lines(mean, whole[best, :, each].T, held_out[best, :, each].T)
