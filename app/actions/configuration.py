"""Assets and their sensors, as users read and change them."""

from dataclasses import asdict, replace
from typing import Any

from faultwatch.app.alarms import instruments
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset, Sensor
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.errors import ConflictError, InvalidError, NotFoundError
from faultwatch.app.queries import fleet
from faultwatch.app.schemas import AssetSettings, NewSensor, SensorChange
from faultwatch.app.times import EARLIEST, LATEST, SECOND
from faultwatch.app.training import angles


def configure(tx: Tx, name: str, change: AssetSettings) -> dict[str, Any]:
    """Set the settings that `change` names, on an asset that need not exist yet."""
    asset = _lock_or_create(tx, name)
    before = asset.settings
    after = before.model_copy(update={key: getattr(change, key) for key in change.model_fields_set})
    if (when := after.running_when) and asset.sensor(when.sensor) is None:
        if asset.readings:
            raise InvalidError(
                f"{name!r} has no sensor {when.sensor!r}. Check its spelling, or register it first.",
                "running_when.sensor",
            )
        assets.add_sensors(tx, asset, [when.sensor])
    asset.settings = after
    refit = (before.false_alarm_rate, before.running_when) != (
        after.false_alarm_rate,
        after.running_when,
    )
    if refit and schedule.can_refit(asset):
        asset.want_model("settings changed", tx.actor)
    if before.silent_after != after.silent_after and asset.patience is not None:
        asset.patience = int((after.silent_after or 0) * SECOND) or None
    row = tables.assets.update().where(tables.assets.c.id == asset.id)
    tx.conn.execute(row.values(settings=after.model_dump(exclude_defaults=True)))
    assets.save(tx, asset)
    return fleet.views(tx, [asset])[0]


def delete(tx: Tx, name: str) -> None:
    asset = assets.load(tx, name, lock=True)
    for row in alarms.find(tx, asset, alarms.ACTIVE):
        alarms.end_standing(tx, asset, row, "deleted with its asset")
    rows.delete(tx, asset.id, EARLIEST, LATEST)
    tx.conn.execute(tables.assets.delete().where(tables.assets.c.id == asset.id))


def add_sensor(tx: Tx, name: str, new: NewSensor) -> dict[str, Any]:
    asset = _lock_or_create(tx, name)
    known = asset.sensor(new.name)
    if known is None:
        assets.add_sensors(tx, asset, [new.name])
    elif not known.retired and (asset.readings or known != Sensor(known.slot, known.name)):
        raise ConflictError(
            f"{name!r} has a sensor {new.name!r} already. PATCH it to change it.", "name"
        )
    return _change(
        tx, asset, known or asset.sensors[-1], retired=False, **new.model_dump(exclude_unset=True)
    )


def change_sensor(tx: Tx, name: str, sensor: str, change: SensorChange) -> dict[str, Any]:
    asset = assets.load(tx, name, lock=True)
    return _change(tx, asset, _sensor(asset, sensor), **change.model_dump(exclude_unset=True))


def retire_sensor(tx: Tx, name: str, sensor: str) -> None:
    asset = assets.load(tx, name, lock=True)
    when = asset.settings.running_when
    if when and when.sensor == sensor:
        raise ConflictError(f"`running_when` uses {sensor!r}. Change that setting first.")
    _change(tx, asset, _sensor(asset, sensor), retired=True)


def _change(tx: Tx, asset: Asset, before: Sensor, **values: Any) -> dict[str, Any]:
    after = asset.sensors[before.slot] = replace(before, **values)
    if after.low is not None and after.high is not None and after.low > after.high:
        raise InvalidError(
            f"`low` ({after.low:g}) must not be above `high` ({after.high:g}).", "low"
        )
    features = tables.features
    row = features.update().where(features.c.asset_id == asset.id, features.c.slot == after.slot)
    tx.conn.execute(row.values(**asdict(after)))

    changed = (before.role, before.retired) != (after.role, after.retired)
    turns = [(sensor.period, angles.suggested_period(sensor)) for sensor in (before, after)]
    if changed and schedule.can_refit(asset) and asset.state.samples[after.slot]:
        asset.want_model(
            f"{after.name} is now {'retired' if after.retired else after.role}", tx.actor
        )
    elif changed and asset.model is not None and before.retired:
        asset.want_model(f"new sensor {after.name}", tx.actor)
    elif turns[0] != turns[1] and asset.model is not None and asset.state.samples[after.slot]:
        asset.want_model(f"the period of {after.name} changed", tx.actor)
    if changed:
        _release(tx, asset, after.name)
    if not after.in_use or (before.low, before.high) != (after.low, after.high):
        tracker = asset.state.limits.get(after.name)
        if tracker and tracker.episode and tracker.episode.alarm:
            alarms.end_standing(
                tx, asset, alarms.fetch(tx, tracker.episode.alarm), "cleared: its limit changed"
            )
    if not after.in_use:
        for kind in ("silent", "stuck"):
            others = set(getattr(asset.state, kind)) - {after.slot}
            instruments.declare(tx, asset, kind, others, asset.last_time or tx.now)
    assets.save(tx, asset)
    return fleet.views(tx, [asset])[0]["features"][after.slot]


def _release(tx: Tx, asset: Asset, name: str) -> None:
    """A sensor whose role has changed leaves its anomaly, which ends if no other is in it."""
    tracker = asset.state.anomaly
    for anomaly in [anomaly for anomaly in tracker.anomalies if name in anomaly.members]:
        if anomaly.members == [name] and anomaly.alarm:
            row = alarms.fetch(tx, anomaly.alarm)
            alarms.excuse(tx, asset, row, f"cleared: the role of {name} changed")
        else:
            anomaly.members.remove(name)


def _sensor(asset: Asset, name: str) -> Sensor:
    if sensor := asset.sensor(name):
        return sensor
    raise NotFoundError(
        f"{asset.name!r} has no sensor {name!r}. Its `features` lists them.", "name"
    )


def _lock_or_create(tx: Tx, name: str) -> Asset:
    try:
        return assets.load(tx, name, lock=True)
    except NotFoundError:
        assets.create(tx, [name])
        return assets.load(tx, name, lock=True)
