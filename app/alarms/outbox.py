"""Queueing notifications, in the transaction that makes them true."""

import uuid
from typing import Any

import sqlalchemy as sa

from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import destinations, outbox
from faultwatch.app.schemas import Alarm
from faultwatch.app.times import SECOND

# How long a message about silence waits for others: one dead gateway silences many assets.
GATHER = 10 * SECOND


def retract(tx: Tx, alarm_id: int, since: int) -> bool:
    """Drop an alarm's first message, if it is still waiting for every receiver. Returns whether it was."""
    query = sa.select(outbox).where(outbox.c.created >= since, outbox.c.attempts == 0)
    rows = tx.conn.execute(query.with_for_update())
    waiting = [row for row in rows if [alarm["id"] for alarm in row.alarms] == [alarm_id]]
    told = tx.conn.scalars(sa.select(destinations.c.id).where(destinations.c.enabled))
    if not set(told) <= {row.destination_id for row in waiting if row.event == "raised"}:
        return False
    tx.conn.execute(outbox.delete().where(outbox.c.id.in_([row.id for row in waiting])))
    return True


def queue(tx: Tx, event: str, alarm: dict[str, Any]) -> None:
    gather = alarm["kind"] == "silent" and event != "shelved"
    query = sa.select(destinations.c.id).where(destinations.c.enabled)
    if event == "shelved":  # news only to a receiver that would go on paging
        query = query.where(destinations.c.kind == "alertmanager")
    targets = tx.conn.scalars(query).all()
    if not targets:
        return
    message = {
        "event": event,
        "alarms": [Alarm.model_validate(alarm).model_dump(mode="json")],
        "gather": gather,
        "created": tx.now,
        "due": tx.now + GATHER * gather,
    }
    tx.conn.execute(
        outbox.insert(),
        [
            {"destination_id": t, "message_id": f"msg_{uuid.uuid4().hex}", **message}
            for t in targets
        ],
    )
