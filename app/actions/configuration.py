"""Changing an asset's settings and sensors."""

from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np

from faultwatch.app.alarms import decisions, instruments, limits, review
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset, Sensor
from faultwatch.app.assets.state import InstrumentFault
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.errors import ConflictError, InvalidError, NotFoundError
from faultwatch.app.queries import fleet
from faultwatch.app.schemas import AssetSettings, NewSensor, SensorChange
from faultwatch.app.times import EARLIEST, LATEST, SECOND
from faultwatch.app.tracking.delays import OFF_READINGS
from faultwatch.app.tracking.limits import LimitTracker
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
    state, retrained = asset.state, asset.wanted
    if before.running_when != after.running_when:
        since, state.switch_since, state.stopped = state.switch_since, asset.span[1] + 1, False
        _retrain(tx, asset, "settings changed", since if before.running_when else None)
    elif before.false_alarm_rate != after.false_alarm_rate:
        _retrain(tx, asset, "settings changed")
    if before.silent_after != after.silent_after and asset.patience is not None:
        asset.patience = state.patience = int((after.silent_after or 0) * SECOND) or None
    row = tables.assets.update().where(tables.assets.c.id == asset.id)
    tx.conn.execute(row.values(settings=after.model_dump(exclude_defaults=True)))
    assets.save(tx, asset)
    view = fleet.views(tx, [asset])[0]
    return schedule.with_notice(asset, view) if asset.wanted > retrained else view


def delete(tx: Tx, name: str) -> None:
    asset = assets.load(tx, name, lock=True)
    for row in alarms.find(tx, asset, alarms.ACTIVE):
        decisions.end(tx, asset, row, "deletion", "deleted with its asset")
    rows.remove(tx, asset.id, EARLIEST, LATEST)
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

    retrained = asset.wanted
    turns = [(sensor.period, angles.suggested_period(sensor)) for sensor in (before, after)]
    if (before.role, before.retired) != (after.role, after.retired):
        _change_role(tx, asset, before, after)
    elif turns[0] != turns[1] and asset.model is not None and asset.state.samples[after.slot]:
        asset.want_model(f"the period of {after.name} changed", tx.actor)
    if (before.in_use, before.low, before.high) != (after.in_use, after.low, after.high):
        _change_limits(tx, asset, after)
    if not after.in_use:
        for kind in get_args(InstrumentFault):
            others = set(asset.state.slots(kind)) - {after.slot}
            instruments.declare(tx, asset, kind, others, asset.last_time or tx.now)
    assets.save(tx, asset)
    view = fleet.views(tx, [asset])[0]["features"][after.slot]
    return schedule.with_notice(asset, view) if asset.wanted > retrained else view


def _change_role(tx: Tx, asset: Asset, before: Sensor, after: Sensor) -> None:
    """It leaves its anomaly, which ends if no other sensor is in it."""
    state, name = asset.state, after.name
    since, state.role_since[name] = state.role_since.get(name), asset.span[1]
    if state.samples[after.slot]:
        # What it sent meanwhile was not judged as it now will be.
        reason = f"{name} is now {'retired' if after.retired else after.role}"
        _retrain(tx, asset, reason, since if after.in_use else None)
    elif asset.model is not None and before.retired:
        asset.want_model(f"new sensor {name}", tx.actor)
    if anomaly := state.anomaly.holding([name]):
        if anomaly.members != [name]:
            anomaly.members.remove(name)
        elif anomaly.alarm:
            note = f"cleared: the role of {name} changed"
            decisions.excuse(tx, asset, alarms.fetch(tx, anomaly.alarm), decisions.SETTING, note)
        else:
            state.anomaly.forget(anomaly)


def _change_limits(tx: Tx, asset: Asset, sensor: Sensor) -> None:
    """Its standing alarm goes on if the newest value is beyond the new limits too, and so does one
    that an earlier change had ended."""
    crossing = asset.state.limits.get(sensor.name, LimitTracker()).crossing
    newest = rows.read(tx, asset.id, asset.width, limit=OFF_READINGS, newest=True).values[
        :, sensor.slot
    ]
    if (
        crossing
        and crossing.alarm
        and sensor.has_limits
        and len(newest := newest[newest == newest])
    ):
        value, limit = newest.item(-1), np.clip(newest, sensor.low, sensor.high).item(-1)
        if value != limit and (value > limit) == (crossing.worst > crossing.limit):
            crossing.limit = limit
            crossing.notice()
            return alarms.update(tx, crossing.alarm, sensors=limits.listed(sensor, crossing))
    if crossing and crossing.alarm:
        row = alarms.fetch(tx, crossing.alarm)
        decisions.end(tx, asset, row, decisions.SETTING, "cleared: its limit changed")
    elif tracker := asset.state.limits.get(sensor.name):
        tracker.crossing = None
        ended = alarms.find(tx, asset, tables.alarms.c.kind == "limit")
        own = [row for row in ended if row.sensors[0]["name"] == sensor.name][-1:]
        if own and own[0].ended_by == decisions.SETTING:
            review.limits_again(tx, asset, [sensor], own[0].end_time)


def _retrain(tx: Tx, asset: Asset, reason: str, unjudged_since: int | None = None) -> None:
    if not (
        schedule.can_refit(asset) and any(s.in_use and s.role == "monitored" for s in asset.sensors)
    ):
        return
    if unjudged_since is None:
        asset.want_model(reason, tx.actor)
    else:
        asset.want_review(unjudged_since, reason, tx.actor)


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
