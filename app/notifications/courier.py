"""Delivering the outbox. One replica at a time serves a destination, under a lease."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any

import sqlalchemy as sa

from faultwatch.app import metrics
from faultwatch.app.alarms import records as alarms
from faultwatch.app.alarms.outbox import trim
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.db.tables import alarms as alarm_table
from faultwatch.app.db.tables import destinations, outbox, told
from faultwatch.app.notifications import delivery, escalation
from faultwatch.app.notifications.message import Message
from faultwatch.app.routine import Routine
from faultwatch.app.schemas import Alarm
from faultwatch.app.times import SECOND

log = logging.getLogger(__name__)

LEASE = 30 * SECOND
REPEAT = 30 * SECOND  # of active alarms, to Alertmanager
LONGEST_BACK_OFF = 60 * SECOND
# Where one recipient or one message fails: about a quarter of an hour, to outlast greylisting.
MOST_ATTEMPTS = 20
_LOOK_AHEAD = 500


class Courier:
    def __init__(self, db: Database, site: str) -> None:
        self._db = db
        self._site = site
        self._stopping = False
        self._calls = delivery.Calls(lambda: self._stopping)
        # A thread for each destination at work, so that a slow receiver delays no other.
        self._pool = ThreadPoolExecutor(256, "courier")
        self._serving: dict[int, Future[None]] = {}
        self._routine = Routine("courier", self.step, 0.5)

    def start(self) -> None:
        self._routine.start()

    def stop(self) -> None:
        self._stopping = True
        self._routine.stop()
        self._pool.shutdown()

    def step(self) -> None:
        for finished in [key for key, future in self._serving.items() if future.done()]:
            self._serving.pop(finished).result()
        for destination_id in self.due():
            if destination_id not in self._serving:
                self._serving[destination_id] = self._pool.submit(self.serve, destination_id)

    def due(self) -> list[int]:
        """The destinations that have something to be sent, once what is overdue has been queued."""
        escalation.step(self._db)
        with self._db.read(current=False) as tx:
            mail = sa.exists().where(
                outbox.c.destination_id == destinations.c.id, outbox.c.due <= tx.now
            )
            repeat = (destinations.c.kind == "alertmanager") & (
                destinations.c.repeated <= tx.now - REPEAT
            )
            free = destinations.c.enabled & (destinations.c.lease_until <= tx.now)
            return list(tx.conn.scalars(sa.select(destinations.c.id).where(free, mail | repeat)))

    def serve(self, destination_id: int) -> None:
        """Send this destination's next message, and the next, until none is due or one fails."""
        this = destinations.update().where(destinations.c.id == destination_id)
        while not self._stopping:
            with self._db.write(current=False) as tx:
                claim = this.where(destinations.c.lease_until <= tx.now).values(
                    lease_until=tx.now + LEASE
                )
                destination = tx.conn.execute(claim.returning(destinations)).first()
                if destination is None:
                    return
                row, held = _next(tx, destination_id)
                message = self._message(row) if row else self._repetition(tx, destination)
                if message is None:
                    tx.conn.execute(this.values(lease_until=tx.now + SECOND // 4))
                    return
            owed = row.owed if row else None
            result = delivery.attempt(self._calls, destination, message, tx.now, owed, held)
            _count(destination, result)
            pause, noted = bool(result.error and not _is_particular(result)), {}
            if result.error or not result.owed:
                noted["error"] = result.error and str(result.error)
            with self._db.write(current=False) as tx:
                tx.conn.execute(this.values(lease_until=tx.now + SECOND * pause, **noted))
                if row:
                    _settle(tx, destination, row, result)
            if pause:
                return

    def _message(self, row: Any) -> Message:
        return Message(row.message_id, row.event, row.created, row.alarms, self._site)

    def _repetition(self, tx: Tx, destination: Any) -> Message | None:
        if destination.kind != "alertmanager" or destination.repeated > tx.now - REPEAT:
            return None
        tx.conn.execute(
            destinations.update().where(destinations.c.id == destination.id).values(repeated=tx.now)
        )
        heard = sa.select(told.c.alarm_id).where(told.c.destination_id == destination.id)
        query = alarms.QUERY.where(alarms.ACTIVE, alarm_table.c.id.in_(heard))
        views = [alarms.view(row, tx.now) for row in tx.conn.execute(query)]
        firing = [
            Alarm.model_validate(v).model_dump(mode="json") for v in views if not v["shelved_until"]
        ]
        return Message("", "raised", tx.now, firing, self._site) if firing else None


def _next(tx: Tx, destination_id: int) -> tuple[Any, set[str]]:
    """A message that overtakes no earlier one about the same alarm: the oldest that has not been tried,
    or else the one that has been due longest.

    One that some recipients have already holds up only the others, who are returned too.
    """
    mine = sa.select(outbox).where(outbox.c.destination_id == destination_id).order_by(outbox.c.id)
    waiting: set[int] = set()
    owed: dict[int, set[str]] = {}
    chosen: tuple[Any, set[str]] = None, set()
    begun = outbox.c.owed.is_not(None)
    found = (tx.conn.execute(mine.where(own).limit(_LOOK_AHEAD)).all() for own in (begun, ~begun))
    for row in sorted(chain(*found), key=lambda row: row.id):
        about = {alarm["id"] for alarm in row.alarms}
        sooner = chosen[0] is None or not row.attempts or row.due < chosen[0].due
        if row.due <= tx.now and sooner and not about & waiting:
            chosen = row, {who for alarm in about for who in owed.get(alarm, ())}
            if not row.attempts:
                break
        for alarm in about:
            owed.setdefault(alarm, set()).update(map(delivery.recipient, row.owed or ()))
        waiting |= set() if row.owed else about
    row, held = chosen
    if row is None:
        return chosen
    values: dict[str, Any] = {"attempts": row.attempts + 1}
    if row.gather and not row.attempts:
        values["alarms"] = _gather(tx, mine, row, waiting | {a for a in owed if owed[a] - held})
    update = outbox.update().where(outbox.c.id == row.id).values(values)
    return tx.conn.execute(update.returning(outbox)).one(), held


def _gather(tx: Tx, mine: sa.Select[Any], first: Any, waiting: set[int]) -> list[dict[str, Any]]:
    """Fold later messages about the same kind of silence into this one."""
    found, folded = list(first.alarms), []
    for row in tx.conn.execute(
        mine.where(outbox.c.gather, outbox.c.id > first.id).limit(10_000)
    ).all():
        about = {alarm["id"] for alarm in row.alarms}
        if row.event == first.event and not row.attempts and not about & waiting:
            found += row.alarms
            folded.append(row.id)
        else:
            waiting |= about
    tx.conn.execute(outbox.delete().where(outbox.c.id.in_(folded)))
    return found


def _is_particular(result: delivery.Attempt) -> bool:
    """Whether it failed for one recipient or for what it says, and not because the receiver is away."""
    return bool(result.error and (result.heard or result.error.status in (400, 413, 422)))


def _count(destination: Any, result: delivery.Attempt) -> None:
    if result.error:
        metrics.DELIVERIES.labels(destination.kind, "failed").inc()
        facts = {"destination": destination.name, "cause": str(result.error)}
        log.warning("A notification failed", extra=facts)
    elif not result.owed:
        metrics.DELIVERIES.labels(destination.kind, "delivered").inc()


def _settle(tx: Tx, destination: Any, row: Any, result: delivery.Attempt) -> None:
    error, this = result.error, outbox.c.id == row.id
    if not result.owed or (_is_particular(result) and row.attempts >= MOST_ATTEMPTS):
        tx.conn.execute(outbox.delete().where(this))
        metrics.DELIVERIES.labels(destination.kind, "dropped").inc(bool(result.owed))
    elif error and error.status == 410 and destination.kind == "webhook":
        # That is the standard's way to unsubscribe.
        tx.conn.execute(
            destinations.update().where(destinations.c.id == destination.id).values(enabled=False)
        )
        tx.conn.execute(outbox.delete().where(outbox.c.destination_id == destination.id))
    else:
        wait = min(2 ** min(row.attempts - 1, 20) * SECOND, LONGEST_BACK_OFF)
        owed = result.owed if result.begun else sa.null()
        tx.conn.execute(outbox.update().where(this).values(due=tx.now + wait, owed=owed))
        if dropped := trim(tx, destination.id):
            metrics.DELIVERIES.labels(destination.kind, "dropped").inc(dropped)
            log.warning(
                "Dropped old notifications",
                extra={"destination": destination.name, "count": dropped},
            )
