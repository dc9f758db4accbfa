"""Adds labelled faults to a model of healthy running: the machine's own, and its siblings'."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faultwatch.models.arrays import Array, Index, Mask, spread_evenly, stack
from faultwatch.models.faults.balanced import fit_balanced
from faultwatch.models.faults.fitting import MOST_REFERENCES, fit_fault
from faultwatch.models.faults.model import DISTINCT, Faults
from faultwatch.models.novelty.checks import READING
from faultwatch.models.preprocessing.sampling import Rows
from faultwatch.models.scorer import WINDOW, Scorer
from faultwatch.models.transfer import SharedFault


def learn_faults(
    scorer: Scorer,
    rows: Rows,
    times: Array | None,
    learn_until: Array,
    shared: Sequence[SharedFault],
    rate: float,
    balanced: bool,
    random: np.random.RandomState,
) -> Scorer:
    """The model with one more member for each labelled fault, and for "balanced" one for all."""
    d = rows.X.shape[1]
    padded = np.vstack([np.full((WINDOW, d), np.nan), rows.X])
    steps = np.r_[np.zeros(WINDOW), rows.steps(scorer.signals, times)]

    def statistics(which: Index, most: int) -> Array:
        which, parts = which[spread_evenly(len(which), most)], []
        for part in np.split(which, np.flatnonzero(np.diff(which // 256)) + 1):
            stretch = slice(part[0], part[-1] + WINDOW + 1)
            parts.append(scorer.statistics(padded[stretch], steps[stretch])[part - part[0]])
        return np.concatenate(parts)

    judged = np.isfinite(scorer.checks.above[READING])
    healthy = rows.allowed(learn_until)[:, judged].all(axis=1)
    # A row's statistics reach back a whole window, in which there must be no fault.
    clean = healthy & (np.convolve(~healthy, np.ones(WINDOW))[: len(rows.X)] == 0)
    good = statistics(np.flatnonzero(clean if scorer.sequential and clean.any() else healthy), 4000)
    examples: dict[str | None, list[tuple[Array, Mask]]] = {
        name: [(statistics(which, 400), judged & (np.isnan(rows.X[which]).mean(axis=0) < 0.5))]
        for name, which in rows.faults().items()
    }
    usual, spread = good.mean(axis=0), good.std(axis=0) + 1e-4
    for fault in shared:
        found = fault.statistics(scorer)
        known, found = (
            judged & ~np.isnan(found[0, READING]),
            np.where(np.isnan(found), usual, found),
        )
        if (np.abs(np.median(found, axis=0) - usual) / spread)[:, known].max(initial=0) > DISTINCT:
            examples.setdefault(fault.name, []).append((found, known))

    models, names, references = [], [], 0
    for name, parts in examples.items():
        bad, known = np.vstack([part for part, _ in parts]), np.any([k for _, k in parts], axis=0)
        if known.any():
            each = rate / len(examples)
            models.append(fit_fault(good, bad, known, each, scorer.sequential, random))
            names.append(name)
            references += min(len(bad), MOST_REFERENCES)
    if balanced and (known := judged & (np.isnan(rows.X[rows.faulty]).mean(axis=0) < 0.5)).any():
        bad = statistics(np.flatnonzero(rows.faulty), 400)
        models.append(fit_balanced(good, bad, known, scorer.sequential, random))
        names.append(None)
    faults = stack(models) if models else Faults.none()
    return replace(scorer, known_faults=faults, fault_names=names, faults=references)
