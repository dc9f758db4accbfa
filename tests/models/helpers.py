import numpy as np

from faultwatch.models import Detector


def seeded(seed=0):
    return np.random.default_rng(seed)


def fit(X, y=None, **keywords):
    return Detector().fit(X, y, **keywords).scorer_


def flagged(scorer, X, skip=0):
    return (scorer.score(X, skip=skip) > 1).mean()


def severe(scorer, X):
    """The share of rows that would keep an alarm going."""
    return (np.nan_to_num(scorer.assess(X).severity)[:, ~scorer.context].max(axis=1) > 1).mean()


def shifted(X, sensor, size, rows=slice(None)):
    X = X.copy()
    X[rows, sensor] += size
    return X
