"""The places that alarms are sent to."""

import base64
import secrets
import uuid
from typing import Any

import httpx
import sqlalchemy as sa

from faultwatch.app.db.database import Database, Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import destinations, outbox
from faultwatch.app.errors import ConflictError, InvalidError, NotFoundError
from faultwatch.app.notifications import delivery, escalation
from faultwatch.app.notifications.message import Message
from faultwatch.app.schemas import Alarm, NewDestination, Routing
from faultwatch.app.times import format_time
from faultwatch.app.tracking.priority import NAMES


def check(new: NewDestination) -> None:
    if new.kind == "apprise":
        import apprise

        if not apprise.Apprise().add(new.url):
            raise InvalidError(
                "Apprise does not know that URL. One for email is mailtos://USER:PASSWORD@HOST.",
                "url",
            )
        return
    try:
        url = httpx.URL(new.url)
        sound = url.scheme in ("http", "https") and url.host
    except httpx.InvalidURL, UnicodeError:
        sound = False
    if not sound:
        raise InvalidError("`url` must be an http:// or https:// address.", "url")


def create(tx: Tx, new: NewDestination) -> dict[str, Any]:
    secret = None
    if new.kind == "webhook":
        secret = new.secret or f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    insert = tx.insert(destinations).values(
        name=new.name, kind=new.kind, url=new.url, secret=secret, **_routing(new)
    )
    row = tx.conn.execute(insert.on_conflict_do_nothing().returning(destinations)).first()
    if row is None:
        raise ConflictError(f"There is a destination named {new.name!r} already.", "name")
    return _view(row, 0) | {"secret": secret}


def reroute(tx: Tx, name: str, change: Routing) -> dict[str, Any]:
    """Change those of its choices that are given. It still hears the end of what it has heard of."""
    this = destinations.c.id == _named(tx, name).id
    if given := {
        key: value for key, value in _routing(change).items() if key in change.model_fields_set
    }:
        tx.conn.execute(destinations.update().where(this).values(given))
        escalation.catch_up(tx, _named(tx, name))
    queued = sa.select(sa.func.count()).select_from(outbox.join(destinations)).where(this)
    return _view(_named(tx, name), tx.conn.execute(queued).scalar_one())


def _routing(choice: Routing) -> dict[str, Any]:
    return {
        "areas": choice.areas or None,
        "min_priority": NAMES.index(choice.min_priority or "low"),
        "unacknowledged_for": choice.unacknowledged_for,
    }


def listing(tx: Tx, paging: Paging) -> dict[str, Any]:
    queued = sa.select(sa.func.count()).where(outbox.c.destination_id == destinations.c.id)
    query = sa.select(destinations, queued.scalar_subquery().label("queued"))
    return paging.fetch(
        tx, query, [destinations.c.id], lambda row: _view(row, row.queued), descending=False
    )


def delete(tx: Tx, name: str) -> None:
    tx.conn.execute(destinations.delete().where(destinations.c.id == _named(tx, name).id))


def send_test(db: Database, name: str, site: str) -> None:
    with db.read() as tx:
        destination = _named(tx, name)
    now = format_time(tx.now)
    alarm = dict.fromkeys(Alarm.model_fields) | {
        "id": 0,
        "asset": "Faultwatch test message",
        "sensors": [],
    }
    alarm |= {"kind": "anomaly", "state": "active", "start": now, "created": now, "priority": "low"}
    message = Message(f"msg_{uuid.uuid4().hex}", "test", tx.now, [alarm], site)
    if error := delivery.attempt(delivery.Calls(), destination, message, tx.now).error:
        with db.write() as tx:
            failing = destinations.update().where(destinations.c.id == destination.id)
            tx.conn.execute(failing.values(error=str(error)))
        raise ConflictError(f"The test message to {name!r} was not delivered. {error}")
    with db.write() as tx:  # a receiver that had answered 410 is back
        working = destinations.update().where(destinations.c.id == destination.id)
        tx.conn.execute(working.values(enabled=True, error=None))


def _named(tx: Tx, name: str) -> Any:
    if row := tx.conn.execute(sa.select(destinations).where(destinations.c.name == name)).first():
        return row
    raise NotFoundError(
        f"There is no destination {name!r}. `faultwatch notify list` shows them.", "name"
    )


def _view(row: Any, queued: int) -> dict[str, Any]:
    # Secrets hide in any part of an Apprise URL, and in a webhook's path.
    shown = f"{row.url.partition('://')[0]}://…"
    if row.kind != "apprise":
        url = httpx.URL(row.url)
        shown = f"{url.scheme}://{url.netloc.decode()}/…"
    return {
        "name": row.name,
        "kind": row.kind,
        "url": shown,
        "enabled": row.enabled,
        "error": row.error,
        "queued": queued,
        "areas": row.areas,
        "min_priority": NAMES[row.min_priority],
        "unacknowledged_for": row.unacknowledged_for,
    }
