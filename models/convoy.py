"""Scores one new reading for each of many assets, in the NumPy calls that a single one would take.

A single reading's cost is all in the number of calls. Models of one build are therefore laid side
by side, as if they were one wide asset, and run through the same signals, lens and views.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faultwatch.models.kernels import Array
from faultwatch.models.scorer import Scorer
from faultwatch.models.signals import NO_FENCE
from faultwatch.models.views import Stack


def score_newest(scorers: Sequence[Scorer], X: Array, times: Array) -> Array:
    """What each scorer gives the last of its rows. `X` is (scorers, n, d), `times` (scorers, n)."""
    count, n, _ = X.shape
    builds: dict[bytes | None, list[int]] = {None: [0]}
    if count > 1:
        builds.clear()
        longest = np.diff(times).max(axis=1, initial=0).tolist()
        for number, whole in enumerate((np.isnan(X).sum(axis=(1, 2)) == 0).tolist()):
            scorer = scorers[number]
            unbroken = whole and n > scorer.window and longest[number] <= scorer.signals.gap
            builds.setdefault(scorer.build if unbroken else None, []).append(number)

    scores = np.empty(count)
    for build, numbers in builds.items():
        if build and len(numbers) > 1:
            scores[numbers] = _together([scorers[number] for number in numbers], X[numbers])
        else:
            for number in numbers:
                scores[number] = scorers[number].score(X[number], times[number], n - 1)[0]
    return scores


def _together(scorers: list[Scorer], X: Array) -> Array:
    first, (count, _, d) = scorers[0], X.shape
    panels = [scorer.panels[0] for scorer in scorers]
    signals = replace(
        first.signals,
        centre=np.concatenate([scorer.signals.centre for scorer in scorers]),
        scale=np.concatenate([scorer.signals.scale for scorer in scorers]),
    )
    fences = [scorer.signals.fences for scorer in scorers]
    if any(own is not None for own in fences):
        none = np.tile(NO_FENCE, d)
        signals = replace(signals, fences=np.hstack([none if f is None else f for f in fences]))
    lens = replace(panels[0].lens, allowance=np.concatenate([p.lens.allowance for p in panels]))
    wide = X[:, -first.window - 1 :].swapaxes(0, 1).reshape(-1, count * d)
    features = lens.features(signals.channels(wide, None), None)[0]
    each = features.reshape(-1, count, d).swapaxes(0, 1).reshape(count, 1, -1)
    return Stack.join([panel.stack for panel in panels]).scores(each, False).max(axis=(1, 2))
