"""Who hears of an alarm. Whoever has heard of one is noted, and hears of its end."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.alarms import outbox
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import destinations, told
from faultwatch.app.tracking.priority import NAMES


def takes(destination: Any, alarm: dict[str, Any]) -> bool:
    """Whether it is of the destination's areas and priorities."""
    urgent = NAMES.index(alarm["priority"]) >= destination.min_priority
    return urgent and covers(destination, alarm["area"])


def covers(destination: Any, area: str | None) -> bool:
    """Areas are typed by hand in two places, so their case does not count."""
    return not destination.areas or (area or "").casefold() in map(str.casefold, destination.areas)


def route(tx: Tx, event: str | None, alarm: dict[str, Any]) -> None:
    """Send an event of the alarm's life to those who know of it, and announce it to those who have
    come to qualify. With no event, only the second. Its row is locked."""
    everyone = tx.conn.execute(sa.select(destinations).where(destinations.c.enabled)).all()
    if not everyone:
        return
    this = told.c.alarm_id == alarm["id"]
    known = set(tx.conn.scalars(sa.select(told.c.destination_id).where(this)))
    # A shelf is news only to a receiver that would go on paging.
    hearing = [
        d.id for d in everyone if d.id in known and (event != "shelved" or d.kind == "alertmanager")
    ]
    if event:
        outbox.queue(tx, event, alarm, hearing)
    if event == "cleared":
        tx.conn.execute(told.delete().where(this))
    elif event != "shelved":
        at_once = [d for d in everyone if d.id not in known and d.unacknowledged_for is None]
        announce(tx, alarm, [d.id for d in at_once if takes(d, alarm)])


def announce(tx: Tx, alarm: dict[str, Any], destination_ids: list[int]) -> None:
    """Tell those of these destinations that have not heard of it, once among all replicas."""
    if destination_ids:
        rows = [{"alarm_id": alarm["id"], "destination_id": key} for key in destination_ids]
        insert = tx.insert(told).values(rows).on_conflict_do_nothing()
        outbox.queue(
            tx, "raised", alarm, list(tx.conn.scalars(insert.returning(told.c.destination_id)))
        )
