"""One fit, away from any lock."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from faultwatch.app.assets import labels, schedule
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import SYSTEM, Database, to_json
from faultwatch.app.scoring import registry
from faultwatch.app.spans import Span
from faultwatch.app.times import LATEST, SECOND
from faultwatch.app.tracking.excursions import DEADBAND
from faultwatch.app.training import dataset, drift
from faultwatch.models.errors import UnlearnableError
from faultwatch.models.faults.model import DISTINCT
from faultwatch.models.novelty.checks import SHIFT
from faultwatch.models.scorer import Scorer

SEED = 0
# An alarm is compared with this many of its asset's latest fault labels, by their last readings.
MOST_EXAMPLES, EXAMPLE_ROWS = 50, 400


@dataclass
class Fit:
    """A model, or why the readings allow none. `wanted` is the count that the fit read."""

    wanted: int
    reason: str
    author: str
    error: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    data: bytes = b""

    @property
    def horizon(self) -> int:
        """The newest reading that it may have learnt unasked."""
        return self.details["recipe"]["newest"] if self.details else 0

    @property
    def ranges(self) -> list[Span]:
        return self.details["recipe"]["ranges"] if self.details else []


def fit(db: Database, asset_id: int) -> Fit:
    """Any exception is a fault of ours, or of the database."""
    from faultwatch.app.training import siblings  # the server itself never needs SciPy

    try:
        with db.read() as tx:
            asset = assets.load(tx, asset_id)
            result = Fit(asset.wanted, asset.reason or "requested", asset.requested_by or SYSTEM)
            for request in asset.state.requests:
                if not request.refusal:
                    schedule.pin(asset, request)
            data = dataset.gather(tx, asset)
            baselines = siblings.baselines(tx, asset, data)
            if not (baselines or len(data.X) or schedule.is_young(asset)):
                asset.state.siblings = 0  # they have nothing to offer yet, so it learns alone
                data = dataset.gather(tx, asset)
            model, shared = registry.load(tx, asset, asset.model), siblings.faults(tx, asset, data)
            own = [x for x in labels.standing(tx, asset, LATEST) if x["kind"] == "fault"]
        if model and len(data.X):
            drift.hold_back(data, asset, model.scorer, model.slots)
        readings = len(data.X)
        siblings.start_from(baselines, asset, data, np.random.RandomState(SEED))
        scorer = _learn(asset, data, shared)
        # A first upload may hold a step or a drift, which only its own model can show.
        if not (model or baselines) and drift.end_at_departure(data, asset, scorer):
            scorer = _learn(asset, data, shared)
        _refuse_absurd(scorer, data, asset)
    except UnlearnableError as error:
        result.error = str(error)
        return result
    result.data = scorer.dumps()
    details = {
        "slots": data.slots,
        "profile": data.profile,
        "recipe": data.recipe | {"seed": SEED, "siblings": [b.name for b in baselines]},
        "readings": readings,
        "examples": _examples(asset, scorer, data, own, shared),
        **registry.facts(scorer),
    }
    result.details = orjson.loads(to_json(details))  # as they will be when read back
    return result


def _learn(asset: Asset, data: dataset.Dataset, shared: dict[int, Any]) -> Scorer:
    from faultwatch.models.detector import Detector  # nor scikit-learn

    detector = Detector(asset.settings.false_alarm_rate, random_state=SEED)
    return detector.fit(data.X, data.y, **data.keywords, shared_faults=[*shared.values()]).scorer_


def _examples(
    asset: Asset,
    scorer: Scorer,
    data: dataset.Dataset,
    own: list[dict[str, Any]],
    shared: dict[int, Any],
) -> list[registry.Example]:
    """Where each label of a named fault lies, in the coordinates of that fault's model."""
    found = [(label, fault.name, fault.statistics(scorer)) for label, fault in shared.items()]
    times = data.keywords["times"]
    for label in own[-MOST_EXAMPLES:]:
        edges = label["start"] / SECOND, label["end"] / SECOND
        first, last = times.searchsorted(edges[0]), times.searchsorted(edges[1], "right")
        if last > (first := max(first, last - EXAMPLE_ROWS)):
            rows = slice(max(first - scorer.window, 0), last)
            statistics = scorer.summarise(data.X[rows], times[rows], first - rows.start)
            found.append((label["id"], label["name"], statistics))
    examples = []
    for label_id, name, rows in found:
        if name and name in scorer.fault_names:
            point = scorer.known_faults.point(scorer.fault_names.index(name), rows.mean(axis=0))
            out = scorer.checks.ratios(rows)[0][:, SHIFT:].max(axis=1).mean(axis=0) > DEADBAND
            sensors = [
                asset.sensors[slot].name for slot in np.array(data.slots)[out & ~scorer.context]
            ]
            if np.linalg.norm(point) > DISTINCT:  # or it is a label on healthy readings
                examples.append(registry.Example(label_id, name, point.tolist(), sensors))
    return examples


def _refuse_absurd(scorer: Scorer, data: dataset.Dataset, asset: Asset) -> None:
    """Raises UnlearnableError for a model that flags most of its own baseline."""
    # The newest task's rows: a model is meant to forget how the machine was before maintenance.
    tasks = data.keywords.get("tasks", np.zeros(len(data.y)))
    start = max(int(np.argmax(tasks == tasks[-1])), len(data.y) - 4000)
    times = data.keywords["times"][start:]
    scores = scorer.score(data.X[start:], times)
    own = (data.y[start:] == 1) & (data.keywords["weights"][start:] > 0)
    own &= times <= data.keywords["learn_until"].min()
    flagged = (scores[own] > 1).mean() if own.sum() >= 100 else 0.0
    if not np.isfinite(scores).all() or flagged > 0.5 + asset.settings.false_alarm_rate:
        raise UnlearnableError(
            f"The new model flagged {flagged:.0%} of its own baseline, and was discarded."
        )
