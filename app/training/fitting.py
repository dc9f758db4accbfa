"""One fit, away from any lock."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import SYSTEM, Database, to_json
from faultwatch.app.scoring import registry
from faultwatch.app.spans import Span
from faultwatch.app.training import dataset, drift
from faultwatch.models.errors import UnlearnableError
from faultwatch.models.scorer import Scorer

SEED = 0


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
        return self.details["recipe"]["ranges"]


def fit(db: Database, asset_id: int) -> Fit:
    """Any exception is a fault of ours, or of the database."""
    from faultwatch.models.detector import Detector  # the server itself never needs scikit-learn

    try:
        with db.read() as tx:
            asset = assets.load(tx, asset_id)
            result = Fit(asset.wanted, asset.reason or "requested", asset.requested_by or SYSTEM)
            for request in asset.state.requests:
                if not request.refusal:
                    schedule.pin(asset, request)
            data = dataset.gather(tx, asset)
            model = registry.load(tx, asset, asset.model)
        if model:
            drift.hold_back(data, asset, model)
        detector = Detector(asset.settings.false_alarm_rate, random_state=SEED)
        scorer = detector.fit(data.X, data.y, **data.keywords).scorer_
        _refuse_absurd(scorer, data, asset)
    except UnlearnableError as error:
        result.error = str(error)
        return result
    result.data = scorer.dumps()
    details = {
        "slots": data.slots,
        "profile": data.profile,
        "recipe": data.recipe | {"seed": SEED},
        "readings": len(data.X),
        **registry.facts(scorer),
    }
    result.details = orjson.loads(to_json(details))  # as they will be when read back
    return result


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
