"""Changing an asset's settings, which come from its type unless they were made on it."""

from typing import Any

from faultwatch.app.actions import maintenance, sensors
from faultwatch.app.alarms import decisions, review
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule, types
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.errors import InvalidError
from faultwatch.app.queries import fleet
from faultwatch.app.schemas import AssetSettings, SettingsChange
from faultwatch.app.scoring import registry
from faultwatch.app.times import EARLIEST, LATEST, SECOND
from faultwatch.app.tracking.anomalies import Tracker


def configure(tx: Tx, name: str, change: SettingsChange) -> dict[str, Any]:
    """Set the settings that `change` names, on an asset that need not exist yet."""
    asset = assets.lock_or_create(tx, name)
    retrained, given = asset.wanted, change.model_dump(exclude_unset=True)
    own = {k: v for k, v in (own_settings(asset) | given).items() if v is not None}
    kind = types.load(tx, own["type"], missing=InvalidError) if "type" in own else None
    when = change.running_when
    offered = kind.features if kind else {}
    if when and asset.readings and not (asset.sensor(when.sensor) or when.sensor in offered):
        raise InvalidError(
            f"{name!r} has no sensor {when.sensor!r}. Check its spelling, or register it first.",
            "running_when.sensor",
        )
    apply(tx, asset, kind, own)
    view = fleet.views(tx, [asset])[0]
    if kind:
        view |= kind.notice(given, kind.settings)
    return schedule.with_notice(asset, view) if asset.wanted > retrained else view


def delete(tx: Tx, name: str) -> None:
    asset = assets.load(tx, name, lock=True)
    for row in alarms.find(tx, asset, alarms.ACTIVE):
        decisions.end(tx, asset, row, "deletion", "deleted with its asset")
    rows.remove(tx, asset.id, EARLIEST, LATEST)
    tx.conn.execute(tables.assets.delete().where(tables.assets.c.id == asset.id))
    types.recount(tx, asset.settings.type)


def own_settings(asset: Asset) -> dict[str, Any]:
    return asset.settings.model_dump(include=set(asset.own.split()))


def apply(tx: Tx, asset: Asset, kind: types.Type | None, own: dict[str, Any]) -> None:
    """Make these the asset's own settings, over those of this type, and save it. It is locked."""
    before, state = asset.settings, asset.state
    after = asset.settings = AssetSettings.model_validate((kind.settings if kind else {}) | own)
    asset.own = " ".join(sorted(own))
    sensors.inherit(tx, asset, kind)
    if (when := after.running_when) and asset.sensor(when.sensor) is None:
        assets.add_sensors(tx, asset, [when.sensor])
    if before.running_when != after.running_when:
        since, state.switch_since, state.stopped = state.switch_since, asset.span[1] + 1, False
        sensors.retrain(tx, asset, "settings changed", since if before.running_when else None)
    elif before.false_alarm_rate != after.false_alarm_rate:
        sensors.retrain(tx, asset, "settings changed")
    if (since := asset.restored("on_delay", before.on_delay, after.on_delay)) is not None:
        review.review(tx, asset, registry.load(tx, asset, asset.model), since)
        review.limits_again(tx, asset, asset.sensors, since)
    if after.learning_period > before.learning_period:
        _learn_longer(tx, asset)
    if before.silent_after != after.silent_after and asset.patience is not None:
        asset.patience = state.patience = int((after.silent_after or 0) * SECOND) or None
    store(tx, asset, kind)
    if (before.criticality, before.area) != (after.criticality, after.area):
        alarms.reconsider(tx, asset)
    if before.type != after.type:
        types.recount(tx, before.type)
        types.share(tx, asset)
    _meet_siblings(tx, asset, kind)
    assets.save(tx, asset)


def store(tx: Tx, asset: Asset, kind: types.Type | None) -> None:
    settings = asset.settings
    values = {"type": settings.type, "area": settings.area}
    row = tables.assets.update().where(tables.assets.c.id == asset.id)
    row = row.values(settings=settings.model_dump(exclude_defaults=True), **values)
    tx.conn.execute(row.values(type_revision=kind.revision if kind else 0))


def _learn_longer(tx: Tx, asset: Asset) -> None:
    """Go on with a learning period that would not have ended yet, had it always been this long."""
    for period in asset.state.periods:
        unfinished = asset.span[1] < max(period.start, asset.span[0]) + schedule.length(asset)
        if period.end is not None and unfinished and schedule.reopen(asset, period):
            maintenance.recount(tx, asset, period)
            sensors.retrain(tx, asset, "settings changed")


def _meet_siblings(tx: Tx, asset: Asset, kind: types.Type | None) -> None:
    """Retrain, if what it learns from its siblings has changed."""
    if asset.state.former_siblings and kind is None:
        return
    asset.state.former_siblings = []
    state, (siblings, faults) = asset.state, kind.offer_to(asset) if kind else (0, 0)
    before, state.siblings, state.shared_faults = (
        (state.siblings, state.shared_faults),
        siblings,
        faults,
    )
    if before[1] != faults:
        decisions.forget_unlabelled_faults(tx, asset)
        sensors.retrain(tx, asset, "a sibling's fault labels changed")
    if before[0] == siblings or not types.starts_from_siblings(tx, asset):
        return
    if schedule.is_young(asset) and not (before[0] and siblings):
        state.periods[0].next_fit = state.periods[0].next_check = 0
    sensors.retrain(tx, asset, "its siblings' baselines")
    if asset.model is not None and not schedule.can_refit(asset):  # it had only their model
        for row in alarms.find(tx, asset, alarms.BY_MODEL, alarms.ACTIVE):
            decisions.end(tx, asset, row, decisions.SETTING, "cleared: it has no siblings now")
        asset.model, asset.held, asset.score, state.anomaly = None, False, None, Tracker()
        asset.trained = asset.wanted = asset.wanted + 1  # past any fit that is under way
