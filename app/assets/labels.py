"""Reading an asset's labels."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.assets.records import Asset
from faultwatch.app.db import tables
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import labels
from faultwatch.app.errors import NotFoundError
from faultwatch.app.spans import Span

QUERY = sa.select(
    labels, tables.assets.c.name.label("asset"), tables.alarms.c.kind.label("alarm_kind")
).select_from(
    labels.join(tables.assets).outerjoin(tables.alarms, tables.alarms.c.id == labels.c.alarm_id)
)


def listing(tx: Tx, asset: str | None, paging: Paging) -> dict[str, Any]:
    query = QUERY if asset is None else QUERY.where(tables.assets.c.name == asset)
    return paging.fetch(tx, query, [labels.c.id], view)


_LATER = labels.alias("later")
# Naming an alarm's fault anew corrects the name. Undo that, and the first counts again.
CORRECTED = (labels.c.kind == "fault") & sa.exists().where(
    _LATER.c.alarm_id == labels.c.alarm_id,
    _LATER.c.id > labels.c.id,
    _LATER.c.kind == "fault",
    _LATER.c.name.is_not(None),
    _LATER.c.asset_id == labels.c.asset_id,
)


def fetch(tx: Tx, label_id: int) -> dict[str, Any]:
    for row in tx.conn.execute(QUERY.where(labels.c.id == label_id)):
        return view(row)
    raise NotFoundError(f"There is no label {label_id}. GET /labels lists them.", "id")


def find(tx: Tx, asset: Asset, start: int, end: int) -> list[dict[str, Any]]:
    query = QUERY.where(labels.c.asset_id == asset.id, overlaps(start, end)).order_by(labels.c.id)
    return [view(row) for row in tx.conn.execute(query)]


def standing(tx: Tx, asset: Asset, end: int) -> list[dict[str, Any]]:
    """Those that models learn from."""
    query = QUERY.where(labels.c.asset_id == asset.id, labels.c.start_time <= end, ~CORRECTED)
    return [view(row) for row in tx.conn.execute(query.order_by(labels.c.id))]


def ranges(tx: Tx, asset: Asset, *kinds: str) -> list[Span]:
    """The labels that speak of the whole machine. One that answers an alarm speaks only of that."""
    sql = "SELECT start_time, end_time, kind FROM labels WHERE asset_id = ? AND alarm_id IS NULL"
    return [(start, end) for start, end, kind in tx.run(sql, (asset.id,)) if kind in kinds]


def teaches(kind: str, alarm_kind: str | None) -> bool:
    """Whether models learn from a label. Most answers to a limit or an instrument only quiet that alarm."""
    return alarm_kind in (None, "anomaly", "unfamiliar") or (alarm_kind, kind) == ("limit", "fault")


def overlaps(start: int, end: int) -> sa.ColumnElement[bool]:
    return (labels.c.start_time <= end) & (labels.c.end_time >= start)


def view(row: Any) -> dict[str, Any]:
    return {**row._mapping, "start": row.start_time, "end": row.end_time, "alarm": row.alarm_id}
