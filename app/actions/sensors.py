"""Registering, changing and retiring an asset's sensors."""

from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np

from faultwatch.app.alarms import decisions, instruments, limits, review
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule, types
from faultwatch.app.assets.records import Asset, Sensor
from faultwatch.app.assets.state import InstrumentFault
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.errors import ConflictError, InvalidError, NotFoundError
from faultwatch.app.limits import SENSORS_AN_ASSET
from faultwatch.app.queries import fleet
from faultwatch.app.schemas import NewSensor, SensorChange
from faultwatch.app.tracking.delays import OFF_READINGS
from faultwatch.app.tracking.limits import LimitTracker
from faultwatch.app.training import angles


def add(tx: Tx, name: str, new: NewSensor) -> dict[str, Any]:
    asset = assets.lock_or_create(tx, name)
    known = asset.sensor(new.name)
    if known is None:
        assets.add_sensors(tx, asset, [new.name])
    elif not known.retired and (known.own or asset.state.samples[known.slot]):
        raise ConflictError(f"{name!r} has a sensor {new.name!r} already. Change that one.", "name")
    return _set(tx, asset, known or asset.sensors[-1], new, retired=False)


def change(tx: Tx, name: str, sensor: str, new: SensorChange) -> dict[str, Any]:
    asset = assets.load(tx, name, lock=True)
    view, kind = _set(tx, asset, _sensor(asset, sensor), new), types.of(tx, asset)
    given = new.model_dump(exclude_unset=True)
    return (kind.notice(given, kind.features.get(sensor, {})) if kind else {}) | view


def retire(tx: Tx, name: str, sensor: str) -> None:
    asset = assets.load(tx, name, lock=True)
    when = asset.settings.running_when
    if when and when.sensor == sensor:
        raise ConflictError(f"{sensor!r} says when the machine runs. Change that setting first.")
    _set(tx, asset, _sensor(asset, sensor), SensorChange(), retired=True)


def inherit(tx: Tx, asset: Asset, kind: types.Type | None) -> None:
    """Give an asset its type's sensors, and every sensor the settings that were not made on it."""
    features, known = kind.features if kind else {}, {sensor.name for sensor in asset.sensors}
    room = SENSORS_AN_ASSET - asset.width
    if new := [name for name in features if name not in known][:room]:
        assets.add_sensors(tx, asset, new)
    for before in list(asset.sensors):
        if (after := resolved(asset.name, before, features.get(before.name, {}))) != before:
            _apply(tx, asset, before, after)


def resolved(asset: str, sensor: Sensor, inherited: dict[str, Any]) -> Sensor:
    """Its own settings over its type's. Limits that contradict each other are refused."""
    own, blank = sensor.own.split(), Sensor(sensor.slot, sensor.name)
    rest = [key for key in SensorChange.model_fields if key not in own]
    found = replace(sensor, **{key: inherited.get(key, getattr(blank, key)) for key in rest})
    if not found.retired:
        mixed = f" One is set on {sensor.name!r} of {asset!r}, and the other is its type's."
        mixed += " Set both on that sensor, or neither."
        check_limits(found.low, found.high, "" if {"low", "high"} <= {*own} else mixed)
    return found


def _set(tx: Tx, asset: Asset, before: Sensor, new: SensorChange, **more: Any) -> dict[str, Any]:
    given = new.model_dump(exclude_unset=True, exclude={"name"})
    values = {key: value for key, value in given.items() if value is not None}
    own = {*before.own.split()}.difference(given).union(values)
    after = replace(before, **values, **more, own=" ".join(sorted(own)))
    kind, retrained = types.of(tx, asset), asset.wanted
    inherited = kind.features.get(after.name, {}) if kind else {}
    _apply(tx, asset, before, resolved(asset.name, after, inherited))
    assets.save(tx, asset)
    view = fleet.views(tx, [asset])[0]["features"][after.slot]
    return schedule.with_notice(asset, view) if asset.wanted > retrained else view


def check_limits(low: float | None, high: float | None, more: str = "") -> None:
    if low is not None and high is not None and low > high:
        raise InvalidError(
            f"The low limit, {low:g}, is above the high limit, {high:g}.{more}", "low"
        )


def _apply(tx: Tx, asset: Asset, before: Sensor, after: Sensor) -> None:
    asset.sensors[before.slot], features = after, tables.features
    row = features.update().where(features.c.asset_id == asset.id, features.c.slot == after.slot)
    tx.conn.execute(row.values(**asdict(after)))
    turns = [(sensor.period, angles.suggested_period(sensor)) for sensor in (before, after)]
    if (before.role, before.retired) != (after.role, after.retired):
        _change_role(tx, asset, before, after)
    elif turns[0] != turns[1] and asset.model is not None and asset.state.samples[after.slot]:
        asset.want_model(f"the period of {after.name} changed", tx.actor)
    if (before.in_use, before.low, before.high) != (after.in_use, after.low, after.high):
        _change_limits(tx, asset, after)
        limits_before, limits_now = [before.low, before.high], [after.low, after.high]
        since = asset.restored(f"limits of {after.name}", limits_before, limits_now)
        if since is not None:
            review.limits_again(tx, asset, [after], since)
    if not after.in_use:
        for kind in get_args(InstrumentFault):
            others = set(asset.state.slots(kind)) - {after.slot}
            instruments.declare(tx, asset, kind, others, asset.last_time or tx.now)


def _change_role(tx: Tx, asset: Asset, before: Sensor, after: Sensor) -> None:
    """It leaves its anomaly, which ends if no other sensor is in it."""
    state, name = asset.state, after.name
    since, state.role_since[name] = state.role_since.get(name), asset.span[1]
    if state.samples[after.slot] or state.siblings:
        # What it sent meanwhile was not judged as it now will be.
        reason = f"{name} is now {'retired' if after.retired else after.role}"
        retrain(tx, asset, reason, since if after.in_use else None)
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
        if value != limit and (value > limit) == crossing.is_high:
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


def retrain(tx: Tx, asset: Asset, reason: str, unjudged_since: int | None = None) -> None:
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
