"""Queueing notifications, in the transaction that makes them true."""

import uuid
from typing import Any

import sqlalchemy as sa

from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import outbox, told
from faultwatch.app.schemas import Alarm
from faultwatch.app.times import SECOND

# How long a message about silence waits for others: one dead gateway silences many assets.
GATHER = 10 * SECOND
MOST_QUEUED = 10_000  # for each destination


def trim(tx: Tx, destination_id: int) -> int:
    """Bound the queue of a receiver that is away. Returns how many messages were dropped.

    The oldest alarms go first, each with all its messages. One that it has heard of keeps its end,
    and one that is still active keeps its beginning.
    """
    own = (outbox.c.destination_id == destination_id) & outbox.c.permanent.is_(None)
    excess = tx.conn.execute(sa.select(sa.func.count()).where(own)).scalar_one() - MOST_QUEUED
    if excess <= 0:
        return 0
    messages: dict[int, list[Any]] = {}
    for row in tx.conn.execute(
        sa.select(outbox).where(own).order_by(outbox.c.id).limit(excess + MOST_QUEUED)
    ):
        if len(row.alarms) == 1:
            messages.setdefault(row.alarms[0]["id"], []).append(row)
    dropped: list[int] = []
    for rows in messages.values():
        unheard = rows[0].event == "raised" and not rows[0].owed
        kept = [] if unheard and rows[-1].event == "cleared" else [rows[0], rows[-1]]
        dropped += [row.id for row in rows if row not in kept]
        if len(dropped) >= excess + MOST_QUEUED // 10:  # so that this is seldom needed
            break
    for start in range(0, len(dropped), 5000):
        tx.conn.execute(outbox.delete().where(outbox.c.id.in_(dropped[start : start + 5000])))
    return len(dropped)


def retract(tx: Tx, alarm_id: int, since: int) -> bool:
    """Drop an alarm's first message, if it is still waiting for every receiver. Returns whether it was."""
    query = sa.select(outbox).where(outbox.c.created >= since, outbox.c.attempts == 0)
    rows = tx.conn.execute(query.with_for_update())
    waiting = [row for row in rows if [alarm["id"] for alarm in row.alarms] == [alarm_id]]
    heard = tx.conn.scalars(sa.select(told.c.destination_id).where(told.c.alarm_id == alarm_id))
    if not set(heard) <= {row.destination_id for row in waiting if row.event == "raised"}:
        return False
    tx.conn.execute(outbox.delete().where(outbox.c.id.in_([row.id for row in waiting])))
    return True


def queue(tx: Tx, event: str, alarm: dict[str, Any], targets: list[int]) -> None:
    gather = alarm["kind"] == "silent" and event != "shelved"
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
