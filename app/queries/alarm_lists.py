"""Finding alarms: one filter for the API, the dashboard and downloads."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from faultwatch.app.alarms import records as alarms
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import alarm_events, assets, labels
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.queries import search
from faultwatch.app.queries.search import Slice
from faultwatch.app.times import EARLIEST, LATEST
from faultwatch.app.tracking.priority import NAMES

View = Literal["open", "unacknowledged", "shelved", "unlabelled", "active", "cleared", "all"]
UNSEEN = table.c.acknowledged_by.is_(None)


@dataclass(frozen=True)
class Filter:
    asset: str | None = None
    state: str | None = None
    kind: str | None = None
    start: int = EARLIEST
    end: int = LATEST
    acknowledged: bool | None = None
    area: str | None = None
    type: str | None = None
    priority: str | None = None
    fault: str | None = None  # the name that it is labelled with, or else resembles
    text: str = ""  # a part of its asset's name, of its fault's, or of a note or comment
    view: View = "all"

    def apply(self, tx: Tx, query: sa.Select[Any]) -> sa.Select[Any]:
        equal = {
            assets.c.name: self.asset,
            assets.c.area: self.area,
            assets.c.type: self.type,
            table.c.kind: self.kind,
        }
        query = query.where(*(column == value for column, value in equal.items() if value))
        query = query.where(_in_view(tx, self.view), _in_view(tx, self.state or "all"))
        fault = sa.func.coalesce(labels.c.name, table.c.resembles)
        if self.priority:
            query = query.where(table.c.priority == NAMES.index(self.priority))
        if self.fault:
            query = query.where(fault == self.fault)
        if self.acknowledged is not None:
            query = query.where(~UNSEEN if self.acknowledged else UNSEEN)
        if (self.start, self.end) != (EARLIEST, LATEST):
            query = query.where(alarms.overlaps(self.start, self.end))
        if self.text:  # matched here, since SQLite knows the case of ASCII letters only
            named = sa.select(labels.c.name).where(labels.c.name.is_not(None)).distinct()
            names = [name for name in tx.conn.scalars(named) if search.matches(self.text, name)]
            query = query.where(
                fault.in_(names)
                | table.c.asset_id.in_(self._matching(tx, *assets.c["id", "name"]))
                | table.c.id.in_(self._matching(tx, *alarm_events.c["alarm_id", "note"]))
                | table.c.label_id.in_(self._matching(tx, *labels.c["id", "note"]))
            )
        return query

    def _matching(self, tx: Tx, key: sa.Column[int], text: sa.Column[str]) -> Any:
        """The keys of the rows that have the text. There may be more than a query has parameters."""
        rows = tx.conn.execute(sa.select(key, text).where(text != ""))
        keys = [found for found, words in rows if search.matches(self.text, words)]
        return sa.bindparam(None, keys, sa.Integer, expanding=True, literal_execute=True)


def shelved(tx: Tx) -> sa.ColumnElement[bool]:
    return sa.func.coalesce(table.c.shelved_until, 0) > sa.literal(tx.now, sa.BigInteger)


def listing(tx: Tx, wanted: Filter, paging: Paging, by_priority: bool = False) -> dict[str, Any]:
    """Newest first, within each priority if so asked."""
    order = [table.c.priority] * by_priority + [table.c.start_time, table.c.id]
    return paging.fetch(
        tx, wanted.apply(tx, alarms.QUERY), order, lambda row: alarms.view(row, tx.now)
    )


def most_urgent(tx: Tx, wanted: Filter, page: int) -> Slice:
    """Active before cleared, and shelved last; then unacknowledged first, by priority, newest first."""
    ids = wanted.apply(tx, alarms.QUERY).with_only_columns(table.c.id)
    total = tx.conn.execute(sa.select(sa.func.count()).select_from(ids.subquery())).scalar_one()
    urgent = ~alarms.ACTIVE, shelved(tx), ~UNSEEN, table.c.priority.desc()
    # History reads best by date.
    order: Any = urgent if wanted.view not in ("cleared", "all") else urgent[:1]
    order = (*order, table.c.start_time.desc(), table.c.id.desc())
    found = Slice([], page, total)
    chosen = tx.conn.scalars(ids.order_by(*order).limit(search.PAGE).offset(found.offset)).all()
    rows = tx.conn.execute(alarms.QUERY.where(table.c.id.in_(chosen)).order_by(*order))
    found.items = [alarms.view(row, tx.now) for row in rows]
    return found


def tally(tx: Tx) -> dict[str, int]:
    """Active alarms: all of them, the shelved, and those that still call for someone."""
    count = sa.func.count
    query = sa.select(
        count().label("active"),
        count().filter(shelved(tx)).label("shelved"),
        count().filter(UNSEEN & ~shelved(tx)).label("calling"),
    )
    return dict(tx.conn.execute(query.where(alarms.ACTIVE)).mappings().one())


def _in_view(tx: Tx, view: str) -> sa.ColumnElement[bool]:
    answerable = table.c.kind.in_(["anomaly", "limit", "unfamiliar"])
    return {
        "open": alarms.ACTIVE | UNSEEN,
        "unacknowledged": UNSEEN & ~shelved(tx),
        "shelved": shelved(tx),
        "unlabelled": table.c.label_id.is_(None) & answerable,
        "active": alarms.ACTIVE,
        "cleared": ~alarms.ACTIVE,
        "all": sa.true(),
    }[view]
