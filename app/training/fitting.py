"""One retrain: fit away from any lock, then publish under the asset's."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows
from faultwatch.app.db.database import SYSTEM, Database, Tx
from faultwatch.app.db.tables import labels, models
from faultwatch.app.ingest.monitor import Monitor
from faultwatch.app.scoring import registry
from faultwatch.app.training import dataset

SEED = 0
# Readings that a first model looks back over, at most.
CATCH_UP_READINGS = 20_000


@dataclass
class Fit:
    """A model, or why there is none. `wanted` is the count that the fit read."""

    wanted: int
    reason: str
    author: str
    error: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    data: bytes = b""


def fit(db: Database, asset_id: int) -> Fit:
    from faultwatch.models.detector import Detector  # the server itself never needs scikit-learn

    try:
        with db.read() as tx:
            asset = assets.load(tx, asset_id)
            result = Fit(asset.wanted, asset.reason or "requested", asset.requested_by or SYSTEM)
            data = dataset.gather(tx, asset)
        detector = Detector(asset.settings.false_alarm_rate, random_state=SEED)
        scorer = detector.fit(data.X, data.y, **data.keywords).scorer_
        _refuse_absurd(scorer, data, asset)
    except ValueError as error:
        result.error = str(error)
        return result
    result.data = scorer.dumps()
    result.details = {
        "slots": data.slots,
        "habits": data.profile,
        "recipe": data.recipe | {"seed": SEED},
        "readings": len(data.X),
        **registry.facts(scorer),
    }
    return result


def publish(tx: Tx, asset: Asset, result: Fit) -> None:
    """`asset` is locked. A failed fit leaves the last good model active."""
    if result.wanted <= asset.trained:  # its readings were deleted meanwhile
        return
    asset.trained = result.wanted
    asset.training_error = result.error
    periods = asset.state.periods
    if (
        asset.model is None
        and result.error
        and periods[0].kind == "baseline"
        and periods[0].end is not None
    ):
        asset.state.periods = [Period("baseline")]  # nothing was learnt, so learning is not over
    # A first model looks back for alarms, so it must not be one that a pinned baseline has overtaken.
    overtaken = asset.model is None and asset.training and periods[0].kind == "pinned"
    if asset.trained >= asset.state.excused_until:
        asset.state.anomaly.excused.clear()
    if result.error is None and not overtaken:
        first = asset.model is None
        version = _store(tx, asset, result)
        if not asset.held:
            asset.model = version
        if first:
            _catch_up(tx, asset, result.details["recipe"])
    assets.save(tx, asset)


def train_now(db: Database, name: str) -> None:
    """Do an asset's due training in this process, as a backtest does."""
    while True:
        with db.read() as tx:
            asset = assets.load(tx, name)
        if not asset.training:
            return
        result = fit(db, asset.id)
        with db.write() as tx:
            publish(tx, assets.load(tx, name, lock=True), result)


def _refuse_absurd(scorer: Any, data: dataset.Dataset, asset: Asset) -> None:
    """Raises ValueError for a model that flags most of its own baseline."""
    # The newest task's rows: a model is meant to forget how the machine was before maintenance.
    tasks = data.keywords.get("tasks", np.zeros(len(data.y)))
    start = max(int(np.argmax(tasks == tasks[-1])), len(data.y) - 4000)
    scores = scorer.score(data.X[start:], data.keywords["times"][start:])
    own = (data.y[start:] == 1) & (
        data.keywords["times"][start:] <= data.keywords["learn_until"].min()
    )
    flagged = (scores[own] > 1).mean() if own.sum() >= 100 else 0.0
    if not np.isfinite(scores).all() or flagged > 0.5 + asset.settings.false_alarm_rate:
        raise ValueError(
            f"The new model flagged {flagged:.0%} of its own baseline, and was discarded."
        )


def _store(tx: Tx, asset: Asset, result: Fit) -> int:
    version = (registry.newest(tx, asset) or 0) + 1
    row = {name: getattr(result, name) for name in ("reason", "author", "details", "data")}
    widest = float(np.fmax.reduce(result.details["sigma_ratio"], initial=1.0))
    row |= {"asset_id": asset.id, "version": version, "created": tx.now, "sigma_ratio": widest}
    tx.conn.execute(models.insert(), row)
    unused = labels.c.id.in_(result.details["recipe"]["labels"]) & labels.c.model.is_(None)
    tx.conn.execute(labels.update().where(unused).values(model=version))
    return version


def _catch_up(tx: Tx, asset: Asset, recipe: dict[str, Any]) -> None:
    """A fault that came while the first model was on its way must not go unseen."""
    pinned = [period.until for period in asset.state.periods if period.kind == "pinned"]
    start = max([end for _, end in recipe["ranges"]] + pinned) + 1
    backlog = rows.read(tx, asset.id, asset.width, start, limit=CATCH_UP_READINGS, newest=True)
    if not len(backlog):
        return
    Monitor(tx, asset).catch_up(tx, int(backlog.times[0]), quiet=start <= asset.state.backfilled)
    period = schedule.learning_period(asset)
    if period and period.readings > schedule.GROWTH * (period.readings - len(backlog)):
        asset.want_model("more readings", SYSTEM)
