"""Reading an asset's labels."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.assets.records import Asset
from faultwatch.app.db import tables
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import labels

QUERY = sa.select(labels, tables.assets.c.name.label("asset")).join(tables.assets)


def listing(tx: Tx, asset: str | None, paging: Paging) -> dict[str, Any]:
    query = QUERY if asset is None else QUERY.where(tables.assets.c.name == asset)
    return paging.fetch(tx, query, [labels.c.id], view)


def find(tx: Tx, asset: Asset, start: int, end: int) -> list[dict[str, Any]]:
    query = QUERY.where(labels.c.asset_id == asset.id, overlaps(start, end)).order_by(labels.c.id)
    return [view(row) for row in tx.conn.execute(query)]


def overlaps(start: int, end: int) -> sa.ColumnElement[bool]:
    return (labels.c.start_time <= end) & (labels.c.end_time >= start)


def view(row: Any) -> dict[str, Any]:
    return {**row._mapping, "start": row.start_time, "end": row.end_time, "alarm": row.alarm_id}
