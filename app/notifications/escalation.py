"""Alarms that reach a destination later: when nobody has answered in time, or when it is new."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.alarms import records as alarms
from faultwatch.app.alarms import routing
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.db.tables import assets, destinations, told
from faultwatch.app.times import SECOND

AT_A_TIME = 200


def step(db: Database) -> None:
    """Alertmanager shows all that is active, so it also gets the alarms from before it was added."""
    later = destinations.c.unacknowledged_for.is_not(None) | (destinations.c.kind == "alertmanager")
    with db.read(current=False) as tx:
        found = tx.conn.execute(sa.select(destinations).where(destinations.c.enabled, later)).all()
        due = [d for d in found if tx.conn.execute(_due(tx, d).limit(1)).first()]
    for destination in due:
        with db.write(current=False) as tx:
            catch_up(tx, destination)


def catch_up(tx: Tx, destination: Any) -> None:
    """Tell it of the standing alarms that it has come to qualify for."""
    # The lock keeps an alarm from ending between this look and the message.
    query = _due(tx, destination).limit(AT_A_TIME).with_for_update(of=table, skip_locked=True)
    while rows := tx.conn.execute(query).all():
        for row in rows:
            routing.announce(tx, alarms.view(row, tx.now), [destination.id])


def _due(tx: Tx, destination: Any) -> sa.Select[Any]:
    heard = sa.exists().where(
        told.c.alarm_id == table.c.id, told.c.destination_id == destination.id
    )
    query = alarms.QUERY.where(
        alarms.ACTIVE, ~table.c.quiet, table.c.shelved_until.is_(None), ~heard
    )
    query = query.where(table.c.priority >= destination.min_priority)
    if destination.areas:
        every = tx.conn.scalars(sa.select(assets.c.area).distinct())
        query = query.where(assets.c.area.in_([a for a in every if routing.covers(destination, a)]))
    if (wait := destination.unacknowledged_for) is not None:
        overdue = table.c.called <= tx.now - int(wait * SECOND)
        query = query.where(table.c.acknowledged_by.is_(None), overdue)
    return query.order_by(table.c.id)
