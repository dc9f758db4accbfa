"""Going back to an old model version and holding it, and releasing that hold."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.actions import maintenance
from faultwatch.app.alarms import decisions, review
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import types
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import alarms, changes, models
from faultwatch.app.scoring import registry


def activate(tx: Tx, name: str, version: int) -> dict[str, Any]:
    """Roll back, and hold that version: later fits are kept, but not used."""
    asset = assets.load(tx, name, lock=True)
    registry.describe(tx, asset, version)
    asset.held = True
    _switch(tx, asset, version)
    details = registry.details(tx, asset, version)
    details.setdefault("activations", []).append({"created": tx.now, "author": tx.actor})
    tx.conn.execute(
        models.update().where(registry.is_version(asset, version)).values(details=details)
    )
    return registry.describe(tx, asset, version)


def release(tx: Tx, name: str) -> None:
    asset = assets.load(tx, name, lock=True)
    if asset.held and (version := registry.newest(tx, asset)):
        asset.held = False
        _switch(tx, asset, version)


def _switch(tx: Tx, asset: Asset, version: int) -> None:
    """Use this version, with the baseline that it was fitted to."""
    state, recipe = asset.state, registry.details(tx, asset, version)["recipe"]
    asset.model = version
    state.anomaly.excused.clear()
    then = [Period(**period) for period in recipe["periods"]]
    if _pinned(then) != _pinned(state.periods):
        _restore(tx, asset, then)
        since = recipe["newest"] + 1
        query = sa.select(alarms.c.ended_by).distinct().where(alarms.c.asset_id == asset.id)
        for by in tx.conn.scalars(query.where(alarms.c.ended_by.startswith("baseline "))).all():
            if int(by.split()[1]) > version:
                since = decisions.undo(tx, asset, by, since)
        review.review(tx, asset, registry.load(tx, asset, version), since)
        if asset.training:  # the fit that is under way has read the other baseline
            asset.want_model(asset.reason or "requested", tx.actor)
        types.share(tx, asset)
    review.after_hold(tx, asset)
    assets.save(tx, asset)


def _restore(tx: Tx, asset: Asset, then: list[Period]) -> None:
    """Bring back an old version's periods, with the maintenance and new sensors that stand today."""
    query = sa.select(changes.c.id, changes.c.time).where(changes.c.asset_id == asset.id)
    standing = {row.id: row.time for row in tx.conn.execute(query.order_by("time"))}
    sensors = {p.key: p for p in [*then, *asset.state.periods] if p.kind == "sensor"}
    asset.state.periods = [*(p for p in then if p.kind != "sensor"), *sensors.values()]
    for period in then:
        if period.kind == "change" and period.key not in standing:
            maintenance.drop_period(tx, asset, period.key or 0)
    own = [p for p in asset.state.periods if p.kind != "sensor"]
    for period in own:
        if period.end is None:
            maintenance.recount(tx, asset, period)
    learnt = max(p.start if p.end is None else p.end for p in own)
    for key, time in standing.items():
        if time > learnt and not any((p.kind, p.key) == ("change", key) for p in own):
            maintenance.open_period(tx, asset, key, time)


def _pinned(periods: list[Period]) -> set[tuple[int, int]]:
    return {(period.start, period.until) for period in periods if period.kind == "pinned"}
