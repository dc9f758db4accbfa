"""Creating, changing and deleting types, and bringing their members up to date."""

import logging
import time
from typing import Any

import sqlalchemy as sa

from faultwatch.app.actions import configuration, sensors
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import types
from faultwatch.app.assets.records import Sensor
from faultwatch.app.db import tables
from faultwatch.app.db.database import SYSTEM, Database, Tx
from faultwatch.app.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from faultwatch.app.limits import SENSORS_AN_ASSET
from faultwatch.app.schemas import NewSensor, NewType, SensorChange, SharedSettings

log = logging.getLogger(__name__)

# Members that one transaction brings up to date, and the seconds between two, in which others write.
AT_A_TIME, PAUSE = 20, 0.005


def put(tx: Tx, name: str, new: NewType) -> None:
    """Create a type, or replace all that it holds."""
    asset = None if new.from_asset is None else assets.load(tx, new.from_asset, lock=True)
    settings, features = {}, {}
    if asset:
        settings = asset.settings.model_dump(exclude_defaults=True, exclude={"type", "area"})
        features = {sensor.name: _set_on(sensor) for sensor in asset.sensors if not sensor.retired}
    if len({sensor.name for sensor in new.features or []}) < len(new.features or []):
        raise InvalidError("A sensor is listed twice. Give each name once.", "features")
    features |= {given.name: _merged({}, given) for given in new.features or []}
    empty = {"settings": {}, "features": {}, "baselines": [], "faults": [], "revision": 0}
    tx.conn.execute(tx.insert(tables.types).values(name=name, **empty).on_conflict_do_nothing())
    _store(tx, name, _merged(settings, new, set(SharedSettings.model_fields)), features)
    if asset:  # what was its own is now its type's
        for sensor in [sensor for sensor in asset.sensors if not sensor.retired]:
            _mark_own(tx, asset.id, sensor, "")
        own = {"type": name} | asset.settings.model_dump(include={"area"} & {*asset.own.split()})
        configuration.apply(tx, asset, types.load(tx, name), own)


def create(tx: Tx, name: str, new: NewType) -> None:
    if tx.conn.scalar(sa.select(sa.exists().where(tables.types.c.name == name))):
        raise ConflictError(f"There is a type named {name!r} already.", "name")
    put(tx, name, new)


def configure(tx: Tx, name: str, change: SharedSettings) -> None:
    kind = types.load(tx, name, lock=True)
    _store(tx, name, _merged(kind.settings, change), kind.features)


def set_sensor(tx: Tx, name: str, sensor: NewSensor) -> None:
    kind = types.load(tx, name, lock=True)
    merged = _merged(kind.features.get(sensor.name, {}), sensor)
    _store(tx, name, kind.settings, kind.features | {sensor.name: merged})


def remove_sensor(tx: Tx, name: str, sensor: str) -> None:
    kind = types.load(tx, name, lock=True)
    if kind.features.pop(sensor, None) is None:
        raise NotFoundError(f"The type {name!r} has no sensor {sensor!r}.", "name")
    _store(tx, name, kind.settings, kind.features)


def delete(tx: Tx, name: str) -> None:
    """Its members keep their settings, which become their own, and their models."""
    kind = types.load(tx, name)
    _release(tx, kind)
    tx.conn.execute(tables.types.delete().where(tables.types.c.name == name))
    _release(tx, kind)  # any that joined meanwhile


def listing(tx: Tx, name: str | None = None) -> list[dict[str, Any]]:
    members = sa.select(sa.func.count()).where(tables.assets.c.type == tables.types.c.name)
    query = sa.select(tables.types, members.scalar_subquery().label("members"))
    query = query if name is None else query.where(tables.types.c.name == types.load(tx, name).name)
    return [
        dict.fromkeys(SharedSettings.model_fields)
        | row.settings
        | {"name": row.name, "members": row.members}
        | {"features": [{"name": sensor, **values} for sensor, values in row.features.items()]}
        for row in tx.conn.execute(query.order_by(tables.types.c.name))
    ]


def update_members(db: Database, actor: str = SYSTEM) -> bool:
    """Returns whether any was behind. One that cannot take a change in does not hold up the others."""
    with db.read(current=False) as tx:
        ids = list(tx.conn.scalars(sa.select(tables.assets.c.id).where(types.BEHIND)))
    for start in range(0, len(ids), AT_A_TIME):
        try:
            _update(db, actor, ids[start : start + AT_A_TIME])
        except TooLargeError, InvalidError:
            for asset_id in ids[start : start + AT_A_TIME]:
                _update_or_skip(db, actor, asset_id)
        time.sleep(PAUSE)
    return bool(ids)


def _update(db: Database, actor: str, ids: list[int]) -> None:
    with db.write(actor) as tx:
        for asset in assets.load_many(tx, tables.assets.c.id.in_(ids), lock=True):
            configuration.apply(tx, asset, types.of(tx, asset), configuration.own_settings(asset))


def _update_or_skip(db: Database, actor: str, asset_id: int) -> None:
    try:
        _update(db, actor, [asset_id])
    except (TooLargeError, InvalidError) as error:
        log.error("An asset cannot follow its type", extra={"cause": str(error)})
        with db.write() as tx:
            asset = assets.load(tx, asset_id, lock=True)
            configuration.store(tx, asset, types.of(tx, asset))


def _release(tx: Tx, kind: types.Type) -> None:
    for asset in assets.load_many(tx, tables.assets.c.type == kind.name, lock=True):
        asset.settings = asset.settings.model_copy(update={"type": None})
        kept = {*asset.own.split(), *asset.settings.model_dump(exclude_defaults=True)} - {"type"}
        asset.own, state = " ".join(sorted(kept)), asset.state
        if state.siblings and types.starts_from_siblings(tx, asset):
            state.former_siblings = [key for key, _ in kind.baselines if key != asset.id]
        state.siblings, state.shared_faults = state.siblings * bool(state.former_siblings), 0
        for sensor in asset.sensors:
            _mark_own(
                tx, asset.id, sensor, " ".join(sorted({*sensor.own.split(), *_set_on(sensor)}))
            )
        configuration.store(tx, asset, None)
        assets.save(tx, asset)


def _mark_own(tx: Tx, asset_id: int, sensor: Sensor, own: str) -> None:
    if sensor.own != own:
        sensor.own = own
        tx.run(
            "UPDATE features SET own = ? WHERE asset_id = ? AND slot = ?",
            (own, asset_id, sensor.slot),
        )


def _set_on(sensor: Sensor) -> dict[str, Any]:
    """Its settings that are not the defaults."""
    blank = Sensor(sensor.slot, sensor.name)
    values = {key: getattr(sensor, key) for key in SensorChange.model_fields}
    return {key: value for key, value in values.items() if value != getattr(blank, key)}


def _merged(known: dict[str, Any], change: Any, include: set[str] | None = None) -> dict[str, Any]:
    given = change.model_dump(exclude_unset=True, include=include, exclude={"name"})
    return {key: value for key, value in (known | given).items() if value is not None}


def _store(tx: Tx, name: str, settings: dict[str, Any], features: dict[str, Any]) -> None:
    if len(features) > SENSORS_AN_ASSET:
        raise TooLargeError(f"The limit is {SENSORS_AN_ASSET:,} sensors a type.", "features")
    for values in features.values():
        sensors.check_limits(values.get("low"), values.get("high"))
    _check_own_limits(tx, name, features)
    if (when := settings.get("running_when")) and when["sensor"] not in features:
        raise InvalidError(
            f"{when['sensor']!r} says when the machine runs, so it must be one of the type's sensors.",
            "running_when.sensor",
        )
    types.change(tx, name, settings=settings, features=features)


def _check_own_limits(tx: Tx, name: str, features: dict[str, Any]) -> None:
    """Members take a change in later, so one that they would refuse is refused now."""
    table = tables.features.c
    query = sa.select(tables.assets.c.name, *table["slot", "name", "low", "high", "own"])
    query = query.join_from(tables.features, tables.assets).where(tables.assets.c.type == name)
    query = query.where(~table.retired, table.own.contains("low") != table.own.contains("high"))
    for asset, slot, sensor, low, high, own in tx.conn.execute(query):
        found = Sensor(slot, sensor, low=low, high=high, own=own)
        sensors.resolved(asset, found, features.get(sensor, {}))
