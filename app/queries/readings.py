"""Stored readings as users read them, with estimates for sensors that they predate."""

from dataclasses import replace
from typing import Any

import numpy as np

from faultwatch.app.arrays import Floats
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring import registry
from faultwatch.app.times import EARLIEST, LATEST, format_times
from faultwatch.app.training import sampling
from faultwatch.models.svm.imputation import MOST_DONORS, Donors

PAGE_CELLS = 1_000_000


def listing(
    tx: Tx, asset: Asset, start: int, end: int, paging: Paging, filled: bool
) -> dict[str, Any]:
    if key := paging.key(1):
        start = max(start, key[0] + 1)
    limit = min(paging.limit, PAGE_CELLS // max(asset.width, 1))
    rows = stored.read(tx, asset.id, asset.width, start, end, limit + 1)
    more, rows = len(rows) > limit, rows[:limit]
    names = [sensor.name for sensor in asset.sensors]
    items = [
        {"time": time, "values": values, **result}
        for time, values, result in zip(
            format_times(rows.times),
            by_name(names, rows.values),
            results(rows.scores, rows.models),
            strict=True,
        )
    ]
    if filled:
        for item, estimates in zip(items, by_name(names, _estimates(tx, asset, rows)), strict=True):
            item["filled"] = estimates
    return {"items": items, "next": str(rows.times[-1]) if more else None}


def results(scores: Floats, models: Floats) -> list[Any]:
    unscored = {"score": None, "outlier": None, "model": None}
    return [
        {"score": score, "outlier": score > 1, "model": int(model)} if score == score else unscored
        for score, model in zip(scores.tolist(), models.tolist(), strict=True)
    ]


def by_name(names: list[str], values: Floats) -> list[dict[str, float]]:
    if not np.isnan(values).any():
        return [dict(zip(names, row, strict=True)) for row in values.tolist()]
    return [{n: v for n, v in zip(names, row, strict=True) if v == v} for row in values.tolist()]


def _estimates(tx: Tx, asset: Asset, rows: Rows) -> Floats:
    """For a sensor that a reading predates, the value that the model in use was trained with."""
    estimates = np.full(rows.values.shape, np.nan)
    model, trained = registry.load(tx, asset, asset.model), {}
    if model:
        slots = np.array(model.slots)
        trained = {slots[d.sensor]: replace(d, inputs=slots[d.inputs]) for d in model.scorer.donors}
    for name, joined in asset.state.joined.items():
        old, sensor = rows.times < joined, asset.sensor(name)
        if not (sensor and old.any()):
            continue
        if donors := trained.get(sensor.slot) or _untrained_donors(tx, asset, sensor.slot, joined):
            estimates[old, sensor.slot] = donors.estimate(rows.values[old])
    return np.where(np.isnan(rows.values), estimates, np.nan)


def _untrained_donors(tx: Tx, asset: Asset, slot: int, joined: int) -> Donors | None:
    """The same fill, for a sensor that no model has needed it for."""
    parts = sampling.sample(tx, asset, [(joined, LATEST)], 10 * MOST_DONORS)
    found = [stored.read(tx, asset.id, asset.width, *span) for span in parts]
    values = Rows.join([Rows.empty(asset.width), *found]).values
    values, joins = values[~np.isnan(values[:, slot])], asset.state.joined
    older = [s.slot for s in asset.sensors if s.in_use and joins.get(s.name, EARLIEST) < joined]
    return Donors.fit(values, slot, np.array(older)) if len(values) and older else None
