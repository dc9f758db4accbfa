"""Table III of the GRKneg paper (Raitoharju 2025), on the paper's own splits.

Each method's parameters come from five-fold cross-validation over the paper's grid. The paper does
not say which faults it drew, nor how it combined the folds: here the draw is seeded, and the Gmean
is that of all held-out predictions together.
"""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from benchmarks.datasets import Split, grkneg_splits
from faultwatch.models import GRKnegOneClassSVM
from faultwatch.models.arrays import Array, Index
from faultwatch.models.grkneg import mean_squared_distance

FAULT_COUNTS = (5, 10, 20)
WIDTHS = (0.1, 1.0, 10.0, 100.0, 1000.0)
PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
NUS = (0.05, 0.1, 0.15, 0.2)
PUBLISHED = {
    "Binary SVM": (70.0, 76.4, 84.1),
    "One-class SVM": (73.7, 75.0, 75.9),
    "GRKneg, variant 3": (74.6, 79.2, 82.8),
    "GRKneg, variant 7": (79.5, 81.9, 83.7),
}

Fit = Callable[[Array, Index, float, float], SVC | GRKnegOneClassSVM]


def binary(X: Array, y: Index, s: float, penalty: float) -> SVC:
    return SVC(C=penalty, gamma=1 / (2 * s * mean_squared_distance(X))).fit(X, y)


def one_class(X: Array, y: Index, s: float, nu: float) -> GRKnegOneClassSVM:
    """Given no faults, the estimator is the plain model. They only help to choose s and ν."""
    return GRKnegOneClassSVM(nu, s).fit(X[y == 1])


def grkneg(variant: int) -> Fit:
    return lambda X, y, s, nu: GRKnegOneClassSVM(nu, s, variant, random_state=0).fit(X, y)


METHODS: dict[str, tuple[Fit, tuple[float, ...]]] = {
    "Binary SVM": (binary, PENALTIES),
    "One-class SVM": (one_class, NUS),
    "GRKneg, variant 3": (grkneg(3), NUS),
    "GRKneg, variant 7": (grkneg(7), NUS),
}


def gmean(y: Index, predicted: Index) -> float:
    return 100 * float(np.sqrt(np.mean(predicted[y == 1] == 1) * np.mean(predicted[y == -1] == -1)))


def evaluate(method: str, split: Split, faults: int) -> float:
    """The test Gmean. Every method gets the same faults and the same folds."""
    fit, grid = METHODS[method]
    drawn = np.random.default_rng(split.number).permutation(np.flatnonzero(split.y_train == -1))
    rows = np.concatenate([np.flatnonzero(split.y_train == 1), drawn[:faults]])
    X, y = split.X_train[rows], split.y_train[rows]
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))

    def held_out(parameters: tuple[float, float]) -> float:
        predicted = np.empty_like(y)
        for train, test in folds:
            predicted[test] = fit(X[train], y[train], *parameters).predict(X[test])
        return gmean(y, predicted)

    best = max(product(WIDTHS, grid), key=held_out)
    return gmean(split.y_test, fit(X, y, *best).predict(split.X_test))


def table(data: Path) -> str:
    """Markdown: each task's mean Gmean over its splits, then the averages beside the paper's."""
    splits = grkneg_splits(data)
    if not splits:
        raise SystemExit(f"There are no .mat files in {data / 'grkneg'}.")
    scores = np.array(
        [[[evaluate(m, split, n) for n in FAULT_COUNTS] for m in METHODS] for split in splits]
    )
    tasks = np.array([split.task for split in splits])
    rows = {task: scores[tasks == task].mean(axis=0) for task in tasks.tolist()}
    rows["**Average**"] = scores.mean(axis=0)
    rows["**Published average**"] = np.array([PUBLISHED[method] for method in METHODS])
    counts = " / ".join(map(str, FAULT_COUNTS))
    lines = [
        f"| Gmean with {counts} faults | {' | '.join(METHODS)} |",
        "|---|" + "---|" * len(METHODS),
    ]
    for name, row in rows.items():
        cells = (" / ".join(f"{score:.1f}" for score in cell) for cell in row)
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)
