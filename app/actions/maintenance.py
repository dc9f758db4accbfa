"""Maintenance that changes the machine, and so what is healthy."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import changes
from faultwatch.app.errors import InvalidError, NotFoundError
from faultwatch.app.schemas import NewChange
from faultwatch.app.times import LATEST, parse_time


def add_change(tx: Tx, name: str, new: NewChange, future: int) -> dict[str, Any]:
    asset = assets.load(tx, name, lock=True)
    time = parse_time(new.time, asset.settings.timezone)
    if time > tx.now + future:
        raise InvalidError(
            "Record a change once it has been made. For planned work, add an `ignore` label.",
            "time",
        )
    insert = changes.insert().values(
        asset_id=asset.id, time=time, note=new.note, author=tx.actor, created=tx.now
    )
    change = dict(tx.conn.execute(insert.returning(changes)).mappings().one())

    since = 0
    if schedule.can_refit(asset):
        if period := schedule.learning_period(asset):
            schedule.close(asset, period, max(time - 1, period.start))
        since = rows.count(tx, asset.id, time, LATEST, schedule.LEARNING_READINGS)
        elapsed = (asset.last_time or time) - time if since else 0
        asset.state.periods.append(
            Period("change", time, key=change["id"], readings=since, elapsed=elapsed)
        )
        asset.want_model("maintenance change", tx.actor)
    for alarm in alarms.find(tx, asset, alarms.BY_MODEL, alarms.ACTIVE):
        changed_machine = since and alarm.label is None
        if changed_machine:
            alarms.update(tx, alarm.id, learnt=True)
        end_it = alarms.excuse if changed_machine else alarms.end_standing
        end_it(tx, asset, alarm, "cleared: maintenance changed the machine")
    assets.save(tx, asset)
    return change


def list_changes(tx: Tx, name: str, paging: Paging) -> dict[str, Any]:
    query = sa.select(changes).where(changes.c.asset_id == assets.load(tx, name).id)
    return paging.fetch(tx, query, [changes.c.time, changes.c.id], lambda row: dict(row._mapping))


def delete_change(tx: Tx, name: str, change_id: int) -> None:
    asset = assets.load(tx, name, lock=True)
    delete = changes.delete().where(changes.c.asset_id == asset.id, changes.c.id == change_id)
    time = tx.conn.scalar(delete.returning(changes.c.time))
    if time is None:
        raise NotFoundError(f"{name!r} has no change {change_id}. Its /changes lists them.", "id")
    state = asset.state
    state.periods = [p for p in state.periods if (p.kind, p.key) != ("change", change_id)]
    for period in state.periods:
        if period.end == time - 1:  # this change had cut its learning short
            schedule.reopen(asset, period)
    state.anomaly.excused.clear()
    if schedule.can_refit(asset):
        asset.want_model("maintenance change deleted", tx.actor)
    assets.save(tx, asset)
