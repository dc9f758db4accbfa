"""An asset as one transaction sees it. Whoever changes one locks it first, then saves it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from faultwatch.app import limits
from faultwatch.app.assets.state import Period, State, load_state
from faultwatch.app.db import tables
from faultwatch.app.db.database import Tx, to_json
from faultwatch.app.errors import NotFoundError, TooLargeError
from faultwatch.app.schemas import AssetSettings
from faultwatch.app.times import EARLIEST


@dataclass(slots=True)
class Sensor:
    slot: int
    name: str
    unit: str | None = None
    role: str = "monitored"
    low: float | None = None
    high: float | None = None
    max_age: float | None = None
    retired: bool = False
    period: float | None = None  # None leaves it to be recognised; 0 is no angle
    own: str = ""  # the names of the settings that were made here, and not by a type

    @property
    def in_use(self) -> bool:
        return not self.retired and self.role != "ignored"

    @property
    def has_limits(self) -> bool:
        return self.in_use and (self.low, self.high) != (None, None)


@dataclass(slots=True)
class Asset:
    id: int
    name: str
    settings: AssetSettings
    state: State
    sensors: list[Sensor]  # by slot
    revision: int
    readings: int
    first_time: int | None
    last_time: int | None
    score: float | None
    seen: int | None
    patience: int | None
    pending_until: int | None
    model: int | None
    held: bool
    wanted: int
    trained: int
    reason: str | None
    requested_by: str | None
    training_error: str | None
    own: str

    @property
    def width(self) -> int:
        return len(self.sensors)

    @property
    def span(self) -> tuple[int, int]:
        """The first and the last reading's times. With no readings, a range that holds nothing."""
        if self.first_time is None or self.last_time is None:
            return EARLIEST, EARLIEST - 1
        return self.first_time, self.last_time

    @property
    def training(self) -> bool:
        return self.wanted > self.trained

    def sensor(self, name: str) -> Sensor | None:
        return next((sensor for sensor in self.sensors if sensor.name == name), None)

    def restored(self, setting: str, before: Any, now: Any) -> int | None:
        """Note a change. If it takes the last one back, returns the time since which that one held."""
        earlier, since = self.state.replaced.get(setting, (before, None))
        if before != now:
            self.state.replaced[setting] = before, self.span[1] + 1
        return since if earlier == now != before else None

    def want_model(self, reason: str, actor: str) -> None:
        """Make a retrain due. Triggers that come before it starts merge into one."""
        reasons = self.reason.split("; ") if self.training and self.reason else []
        if reason not in reasons:
            reasons.append(reason)
        self.reason, self.requested_by = "; ".join(reasons[-3:]), actor
        self.wanted += 1

    def want_review(self, since: int, reason: str, actor: str) -> None:
        """Make a retrain due that learns nothing from this time on, and then judges it all again."""
        self.want_model(reason, actor)
        state = self.state
        state.unreviewed = since if state.unreviewed is None else min(state.unreviewed, since)
        state.review_number = self.wanted
        for anomaly in [anomaly for anomaly in state.anomaly.anomalies if anomaly.visit]:
            state.anomaly.excuse(anomaly)  # the review decides afresh whether it is harmless
            state.anomaly.forget(anomaly)
        if state.anomaly.excused:  # so that the alarm which comes back is the old one
            state.excused_until = self.wanted
        for period in state.periods:
            period.accepted = min(period.accepted, since - 1)


_PLAIN = [f.name for f in fields(Asset)][5:]
_SAVE = f"UPDATE assets SET {', '.join(f'{name} = ?' for name in _PLAIN)}, state = ? WHERE id = ?"
_plain_values = attrgetter(*_PLAIN)
_sensor_values = attrgetter(*(column.name for column in tables.features.c[1:]))
_SENSOR_COLUMNS = [tables.features.c[f.name] for f in fields(Sensor)]


def load_many(tx: Tx, where: sa.ColumnElement[bool], lock: bool = False) -> list[Asset]:
    query = sa.select(tables.assets).where(where).order_by(tables.assets.c.id)
    rows = tx.conn.execute(query.with_for_update(key_share=True) if lock else query).all()
    sensors: dict[int, list[Sensor]] = {row.id: [] for row in rows}
    query = sa.select(tables.features.c.asset_id, *_SENSOR_COLUMNS).order_by("asset_id", "slot")
    for asset_id, *columns in tx.conn.execute(query.where(tables.features.c.asset_id.in_(sensors))):
        sensors[asset_id].append(Sensor(*columns))
    return [_from_row(row, sensors[row.id]) for row in rows]


def load(tx: Tx, key: str | int, lock: bool = False) -> Asset:
    """The asset with this name or id."""
    column = tables.assets.c.name if isinstance(key, str) else tables.assets.c.id
    for asset in load_many(tx, column == key, lock):
        return asset
    raise NotFoundError(f"There is no asset {key!r}. GET /assets lists them.", "asset")


def lock_or_create(tx: Tx, name: str) -> Asset:
    try:
        return load(tx, name, lock=True)
    except NotFoundError:
        create(tx, [name])
        return load(tx, name, lock=True)


def create(tx: Tx, names: Sequence[str]) -> None:
    """Register those of these assets that are new."""
    state = to_json(State([Period("baseline")]))
    rows = [{"name": name, "state": state} for name in sorted(names)]
    tx.conn.execute(tx.insert(tables.assets).on_conflict_do_nothing(), rows)


def save(tx: Tx, *assets: Asset) -> None:
    for asset in assets:
        asset.revision += 1
    if assets:
        tx.run(_SAVE, [(*_plain_values(a), to_json(a.state), a.id) for a in assets])


def add_sensors(tx: Tx, asset: Asset, names: Sequence[str]) -> None:
    if asset.width + len(names) > limits.SENSORS_AN_ASSET:
        raise TooLargeError(
            f"The limit is {limits.SENSORS_AN_ASSET:,} sensors an asset, and {asset.name!r} has "
            f"{asset.width:,}. Split it into several assets."
        )
    added = [Sensor(slot, name) for slot, name in enumerate(names, asset.width)]
    tx.append(tables.features, [(asset.id, *_sensor_values(sensor)) for sensor in added])
    asset.sensors += added
    asset.state.samples += [0] * len(added)
    if asset.model is not None or asset.state.siblings:
        reason = f"new sensor {names[0]}" if len(names) == 1 else f"{len(names)} new sensors"
        asset.want_model(reason if asset.model else "first model", tx.actor)


def _from_row(row: Any, sensors: list[Sensor]) -> Asset:
    settings = AssetSettings.model_validate(row.settings)
    return Asset(row.id, row.name, settings, load_state(row.state), sensors, *_plain_values(row))
