"""All that has happened to an asset, newest first, with the call that undoes each action."""

from typing import Any
from urllib.parse import quote

import sqlalchemy as sa

from faultwatch.app.alarms import records as alarm_records
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import alarm_events, alarms, changes, labels, models
from faultwatch.app.scoring import registry

KINDS = ("alarm", "label", "maintenance", "model")
_NO_TEXT, _NO_NUMBER = sa.cast(sa.null(), sa.Text), sa.cast(sa.null(), sa.BigInteger)


def listing(tx: Tx, name: str, paging: Paging) -> dict[str, Any]:
    asset, e, x, c, m = assets.load(tx, name), alarm_events.c, labels.c, changes.c, models.c

    def source(kind: str, *columns: Any) -> sa.Select[Any]:
        names = ("id", "created", "author", "what", "name", "note", "alarm", "start", "end")
        named = (column.label(name) for column, name in zip(columns, names, strict=True))
        return sa.select(
            sa.literal_column(str(KINDS.index(kind)), sa.Integer).label("source"), *named
        )

    a, none = alarms.c, (_NO_NUMBER,) * 3
    every = sa.union_all(
        source("alarm", e.id, e.created, e.author, e.event, a.kind, e.note, a.id, a.start_time, a.end_time)
        .join_from(alarm_events, alarms)
        .where(a.asset_id == asset.id, ~e.event.startswith("labelled")),
        source("label", x.id, x.created, x.author, x.kind, x.name, x.note, x.alarm_id, x.start_time, x.end_time)
        .where(x.asset_id == asset.id),
        source("maintenance", c.id, c.created, c.author, _NO_TEXT, _NO_TEXT, c.note, _NO_NUMBER, c.time, c.time)
        .where(c.asset_id == asset.id),
        source("model", m.version, m.created, m.author, m.reason, _NO_TEXT, _NO_TEXT, *none)
        .where(m.asset_id == asset.id),
    ).subquery()  # fmt: skip
    order: Any = [every.c.created, every.c.source, every.c.id]
    return paging.fetch(tx, sa.select(every), order, lambda row: _view(tx, asset, row))


def _view(tx: Tx, asset: Asset, row: Any) -> dict[str, Any]:
    kind = KINDS[row.source]
    text = {
        "alarm": f"{row.name} alarm {row.alarm}: {row.what}",
        "label": f"labelled {row.what}" + f": {row.name}" * bool(row.name),
        "maintenance": "maintenance changed the machine",
        "model": f"model version {row.id}: {row.what}",
    }[kind]
    plain = {
        key: getattr(row, key)
        for key in ("id", "created", "author", "note", "alarm", "start", "end")
    }
    kind = "comment" if (kind, row.what) == ("alarm", alarm_records.COMMENT) else kind
    return plain | {"kind": kind, "text": text, "undo": _undo(tx, asset, kind, row)}


def _undo(tx: Tx, asset: Asset, kind: str, row: Any) -> str | None:
    path = f"/assets/{quote(asset.name, safe='')}"
    if kind == "label":
        return f"DELETE /labels/{row.id}"
    if kind == "maintenance":
        return f"DELETE {path}/changes/{row.id}"
    if kind == "model":
        in_force = "baseline pinned" in row.what and row.id <= (asset.model or 0)
        earlier = in_force and registry.exists(tx, asset, row.id - 1)
        return f"POST {path}/models/{row.id - 1}/activate" if earlier else None
    if row.what == alarm_records.ACKNOWLEDGED:
        alarm = alarm_records.fetch(tx, row.alarm)
        stands = alarm.acknowledged_by == row.author and not alarm.label
        return f"DELETE /alarms/{row.alarm}/acknowledge" if stands else None
    if row.what.startswith("shelved") and alarm_records.fetch(tx, row.alarm).shelved_until:
        return f"DELETE /alarms/{row.alarm}/shelve"
    return None
