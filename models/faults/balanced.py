"""The member behind `false_alarm_rate="balanced"`: many small models, averaged.

A handful of faults is too few to choose a kernel width or a method by, so every model has a say,
in proportion to how well it ranks held-out rows. All are sums of Gaussian kernels, so the
average collapses to one weight for each reference and width.
"""

import numpy as np
from scipy.special import ndtr

from faultwatch.models.arrays import Array, Mask, spread_evenly
from faultwatch.models.faults.fitting import NU
from faultwatch.models.faults.model import Faults
from faultwatch.models.novelty.checks import LEAP
from faultwatch.models.novelty.thresholds import FOLDS, folds
from faultwatch.models.svm.grkneg import ReferenceKernel, draw_references, mean_squared_distance
from faultwatch.models.svm.kernels import gaussian
from faultwatch.models.svm.solver import solve

MOST_ROWS = 200
WIDTHS = (0.1, 0.3, 1.0, 3.0)
"""σ² as multiples of the mean squared distance among the healthy rows."""

LEAST_SQUARES = ((0.03, 0.0), (0.03, 1.0), (0.3, 0.0))
"""Each least-squares SVM's penalty, and its verdict far from every row: 0 undecided, 1 a fault."""


def fit_balanced(
    healthy: Array, faulty: Array, known: Mask, sequential: bool, random: np.random.RandomState
) -> Faults:
    """One model of all the faults, whose threshold gives the best geometric mean of hit rates.

    The arguments are those of `fit_fault`. It looks at the signals of single readings.
    """
    sensors = np.flatnonzero(known)
    good, bad = (
        rows[spread_evenly(len(rows), MOST_ROWS), LEAP][:, sensors] for rows in (healthy, faulty)
    )
    # Standardise on both classes, and stretch the sensors in which the faults stand apart.
    variances = np.vstack([good, bad]).var(axis=0) + 1e-7
    apart = np.abs(bad.mean(axis=0) - good.mean(axis=0)) / np.sqrt(variances)
    relevance = np.sqrt(3 / len(bad)) + np.minimum(apart, 2)
    mean, whitening = good.mean(axis=0), np.diag(np.sqrt(relevance / variances))
    good, bad = (good - mean) @ whitening, (bad - mean) @ whitening
    rows = np.vstack([good, bad])
    is_fault = np.arange(len(rows)) >= len(good)
    fold = np.r_[folds(len(good), sequential), folds(len(bad), sequential)]
    widths = np.sqrt(np.array(WIDTHS) * max(mean_squared_distance(good), 0.01))

    fits = []
    for number in range(FOLDS):
        kept = fold != number
        if not kept[is_fault].any():  # a single fault cannot be held out
            kept |= is_fault
        drawn = draw_references(rows[kept & ~is_fault][:64], rows[kept & is_fault], 7, random)
        points = np.vstack([rows, drawn[np.count_nonzero(kept & is_fault) :]])
        models = [_models(points, kept, is_fault, width) for width in widths]
        fits.append((points, np.array([m[0] for m in models]), np.array([m[1] for m in models])))

    held_out = np.empty((*fits[0][2].shape, len(rows)))
    for number in np.unique(fold):
        points, weights, biases = fits[number]
        kernels = np.array([gaussian(points, rows[fold == number], width) for width in widths])
        held_out[..., fold == number] = weights @ kernels + biases[..., None]
    say = _say(held_out[..., ~is_fault], held_out[..., is_fault])
    average = np.tensordot(say, held_out, 2)
    threshold = _best_threshold(average[~is_fault], average[is_fault])
    unit = max(threshold - float(average[~is_fault].mean()), float(average.std()) / 2, 1e-3)

    # The five folds' models are averaged too, so the threshold is set for the model in use.
    collapsed = [np.einsum("wm,wmr->wr", say, weights) / FOLDS for _, weights, _ in fits]
    n = len(rows)
    references = np.vstack([rows, *(points[n:] for points, _, _ in fits)])
    weights = np.hstack([sum(w[:, :n] for w in collapsed), *(w[:, n:] for w in collapsed)])
    bias = float(np.mean([(say * biases).sum() for _, _, biases in fits]))
    bias = 1 + (bias - threshold) / unit
    parts = (
        LEAP * len(known) + sensors,
        mean,
        whitening,
        references,
        0.5 / widths**2,
        weights / unit,
    )
    return Faults(*parts, np.array(bias), np.zeros(len(sensors)), np.array(sensors[apart.argmax()]))


def _models(points: Array, kept: Mask, is_fault: Mask, width: float) -> tuple[Array, Array]:
    """Weights (models, points) and biases of scores that rise towards the faults.

    `points` holds the rows, of which the `kept` ones are learnt from, then generated faults.
    """
    good, bad = np.flatnonzero(kept & ~is_fault), np.flatnonzero(kept & is_fault)
    references = np.r_[bad, np.arange(len(kept), len(points))]
    gram = gaussian(points, points, width)

    one_class = np.zeros((2, len(points)))
    one_class[0, good] = -solve(gram[np.ix_(good, good)], NU)[0]
    one_class[1, references] = -ReferenceKernel(points[references], width).fit(points[good], NU)[0]
    usual = one_class @ gram[:, good]
    spread = np.maximum(usual.std(axis=1), 1e-3)
    weights, biases = list(one_class / spread[:, None]), list(-usual.mean(axis=1) / spread)

    # Least-squares SVMs, with the classes weighted equally.
    both = np.r_[good, bad]
    labels = np.where(is_fault[both], 1.0, -1.0)
    for penalty, far in LEAST_SQUARES:
        ridge = np.diag(penalty * np.where(is_fault[both], len(bad) / len(good), 1.0))
        weights.append(np.zeros(len(points)))
        weights[-1][both] = np.linalg.solve(gram[np.ix_(both, both)] + ridge, labels - far)
        biases.append(far)
    return np.array(weights), np.array(biases)


def _say(good: Array, bad: Array) -> Array:
    """Each model's weight: its squared Gini coefficient, over the spread of its scores."""
    auc = (bad[..., :, None] > good[..., None, :]).mean(axis=(-2, -1))
    apart = bad.mean(axis=-1) - good.mean(axis=-1)
    spread = np.sqrt((good.var(axis=-1) + bad.var(axis=-1)) / 2 + np.square(apart) / 4)
    return (np.maximum(2 * auc - 1, 0) + 0.02) ** 3 / np.maximum(spread, 1e-2)


def _best_threshold(good: Array, bad: Array) -> float:
    """Where the product of the hit rates peaks, if each class's scores are Gaussian.

    Counting hits instead would put the threshold wherever one of very few faults happened to be.
    """
    spread = good.std() + 1e-9
    fault_spread = np.sqrt((len(bad) * bad.var() + 3 * spread**2) / (len(bad) + 2))
    grid = np.linspace(min(good.min(), bad.min()), max(good.max(), bad.max()), 400)
    hits = ndtr((grid - good.mean()) / spread) * ndtr((bad.mean() - grid) / fault_spread)
    best = np.flatnonzero(hits >= hits.max() - 1e-9)
    return float(grid[best].mean())
