"""What an anomaly's alarm says: which sensors are behind it, what they read, and what it is like."""

from typing import Any

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.scoring.conditioning import CODE, STUCK
from faultwatch.app.scoring.registry import Example, Model
from faultwatch.app.scoring.stream import Scored
from faultwatch.app.tracking.anomalies import REVIEW_READINGS, Tracker
from faultwatch.app.tracking.excursions import Anomaly, Evidence
from faultwatch.models.faults.model import ALIKE
from faultwatch.models.scorer import Assessment, Explanation

SENSORS_LISTED = 10
# A sensor with this share of an alarm is part of the fault, and not a bystander.
INVOLVED_SHARE = 0.2
# Rows are assessed again in pages, since a call has a fixed cost. The first is short, as the sensors
# that are known to be wrong change with every reading while a fault spreads.
FIRST_PAGE, PAGE, PAGES_KEPT = 2, 128, 64
# The size that is noted for a lasting shift, so that no single reading takes its place.
LASTING = 1e301


def evidence(scored: Scored, learning: bool) -> Evidence:
    scorer, names = scored.model.scorer, scored.model.names

    pages: dict[frozenset[str], tuple[int, Assessment]] = {}  # each with its first row

    def without(row: int, wrong: frozenset[str]) -> tuple[Floats, Floats]:
        first, found = pages.pop(wrong, (0, None))
        if found is None or not first <= row < first + len(found.severity):
            rows = FIRST_PAGE if found is None else min(4 * len(found.severity), PAGE)
            window = scored.window(first := row, row + rows - 1)
            found = scorer.assess(*window, np.isin(names, list(wrong)))
        pages[wrong] = first, found
        if len(pages) > PAGES_KEPT:
            del pages[next(iter(pages))]
        return found.severity[row - first], found.lasting[row - first]

    activity = scored.model.profile.activity(scored.values, scored.model.slots)
    found = scorer.context, scorer.pace, scored.assessment
    return Evidence(
        scored.times,
        names,
        *found,
        without,
        *activity,
        scored.flagged(STUCK),
        scored.flagged(CODE),
        learning,
    )


def review(tracker: Tracker, anomaly: Anomaly, scored: Scored, row: int) -> bool:
    """Add the readings up to this row to the anomaly's account.

    Returns False instead if they are another fault: the opposite of what it has been labelled.
    """
    scorer, names = scored.model.scorer, scored.model.names
    window = scored.window(row - min(REVIEW_READINGS, anomaly.outliers) + 1, row)
    frame, _, skip = window
    without = np.isin(names, list(tracker.accounted_for(anomaly) - set(anomaly.members)))
    allowances = [getattr(tracker.excursions.get(name), "allowance", 0) for name in names]
    explanation = scorer.explain(*window, without, np.array(allowances, float))
    if anomaly.side and anomaly.leaders[0] in names:
        misses = (frame[skip:] - explanation.expected) * anomaly.side + explanation.spread
        if np.median(misses[:, names.index(anomaly.leaders[0])]) < 0:
            return False
    if anomaly.kind == "unfamiliar":
        shares = np.isin(names, anomaly.members) / len(anomaly.members)
    else:
        # The rows that are furthest out say the most about the cause.
        found = scorer.assess(*window, without)
        strengths = np.square((np.fmax(found.outlier, found.severity) * ~without).max(axis=1))
        shares = np.average(explanation.shares, axis=0, weights=np.minimum(strengths, 1e12) + 1e-9)

    ranked = [c for c in np.argsort(-shares)[: 2 * SENSORS_LISTED].tolist() if shares[c] > 0]
    for column in ranked:
        name, weight = names[column], shares.item(column) * min(anomaly.score, 1e6) ** 2
        anomaly.weights[name] = anomaly.weights.get(name, 0) + weight
        typical, worst = _sightings(frame[skip:], explanation, column)
        if typical and typical[2] > 1 and len(frame) - skip == REVIEW_READINGS:
            anomaly.sightings[name] = [*typical[:2], LASTING]
        elif worst and worst[2] >= anomaly.sightings.get(name, worst)[2]:
            anomaly.sightings[name] = worst
    if not anomaly.leaders and ranked:
        anomaly.leaders = [names[c] for c in ranked[:2] if shares[c] >= shares[ranked[0]] / 2]
        blamed = [names[column] for column in ranked if shares[column] >= INVOLVED_SHARE]
        anomaly.involved = sorted({*anomaly.involved, *anomaly.leaders, *blamed})
    if scorer.faults and anomaly.kind == "anomaly":
        example = _likest(scored.model, window, without)
        verdict = example.name if example else scorer.resembles(*window, without) or ""
        anomaly.verdicts[verdict] = anomaly.verdicts.get(verdict, 0) + len(frame) - skip
        if example:  # if it spreads as that one did, it is still one fault
            anomaly.closest[verdict] = example.label
            anomaly.involved = sorted({*anomaly.involved, *example.sensors})
    return True


def findings(anomaly: Anomaly) -> dict[str, Any]:
    """The alarm's columns. The sensors that began it come first, and the rest by their shares."""
    weights, total = anomaly.weights, sum(anomaly.weights.values()) or 1.0
    ranked = dict.fromkeys([*anomaly.leaders, *sorted(weights, key=lambda name: -weights[name])])
    sensors = [
        {"name": name, "share": weights[name] / total, "observed": observed, "expected": expected}
        for name in list(ranked)[:SENSORS_LISTED]
        for observed, expected, _ in [anomaly.sightings.get(name, (None, None, 0))]
    ]
    if anomaly.kind == "unfamiliar":
        return {"sensors": sensors}
    return {
        "score": anomaly.score,
        "peak_score": anomaly.peak,
        "trend": anomaly.trend,
        "sensors": sensors,
        "resembles": anomaly.resembles,
        "resembled_label": anomaly.closest.get(anomaly.resembles or ""),
    }


def blamed(sensors: list[dict[str, Any]]) -> set[str]:
    """Of the sensors that an alarm lists, those that it is about."""
    return {s["name"] for s in sensors if s is sensors[0] or s["share"] >= INVOLVED_SHARE}


def _likest(model: Model, window: Any, without: Flags) -> Example | None:
    """The labelled fault in whose direction these rows lie, if any. One name's labels may differ."""
    if not model.examples:
        return None
    scorer, (frame, *rest) = model.scorer, window
    statistics = scorer.summarise(np.where(without, np.nan, frame), *rest).mean(axis=0)
    cosines = [
        scorer.known_faults.cosine(scorer.fault_names.index(x.name), statistics, np.array(x.point))
        for x in model.examples
    ]
    return model.examples[int(np.argmax(cosines))] if max(cosines) > ALIKE else None


def _sightings(observed: Floats, explanation: Explanation, column: int) -> list[list[float] | None]:
    """A typical one of these readings, and the one furthest out: each observed, expected, and how
    many spreads that is."""
    values, expected = observed[:, column], explanation.expected[:, column]
    with np.errstate(all="ignore"):
        misses = np.minimum(np.abs(values - expected) / explanation.spread[:, column], 1e300)
    seen = np.column_stack([values, expected, misses])
    seen = seen[np.isfinite(seen).all(axis=1)]
    seen = seen[np.argsort(seen[:, 2])].tolist()
    return [seen[len(seen) // 2], seen[-1]] if seen else [None, None]
