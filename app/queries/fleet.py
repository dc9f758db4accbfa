"""Assets and their sensors, as users read them."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule, types
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import tables
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.queries import coverage, forecasts


def describe(tx: Tx, name: str) -> dict[str, Any]:
    return views(tx, [assets.load(tx, name)])[0]


def listing(tx: Tx, paging: Paging, kind: str | None, area: str | None) -> dict[str, Any]:
    ids, wanted = tables.assets.c.id, {"type": kind, "area": area}
    query = sa.select(ids).filter_by(**{key: value for key, value in wanted.items() if value})
    page = paging.fetch(tx, query, [ids], lambda row: row.id, descending=False)
    return page | {"items": views(tx, assets.load_many(tx, ids.in_(page["items"])))}


def timezone(tx: Tx, name: str | None) -> str:
    settings = tx.conn.scalar(
        sa.select(tables.assets.c.settings).where(tables.assets.c.name == name)
    )
    return (settings or {}).get("timezone", "UTC")


def views(tx: Tx, found: list[Asset]) -> list[dict[str, Any]]:
    learnt, ignored = coverage.learnt(tx, found), coverage.ignored(tx, found)
    behind, ahead = types.behind(tx, found), forecasts.of(tx, found)
    return [
        _view(asset, learnt.get(asset.id, {}), asset.id in ignored, ahead.get(asset.id, {}))
        | {"training": asset.training or asset.id in behind}
        for asset in found
    ]


def _view(
    asset: Asset, learnt: dict[int, coverage.Learnt], ignored: bool, ahead: dict[str, Any]
) -> dict[str, Any]:
    unwatched = coverage.nothing_watched(asset, ignored)
    plain = (
        "name",
        "readings",
        "first_time",
        "last_time",
        "model",
        "held",
        "training_error",
    )
    return {
        **dict(asset.settings),
        **{key: getattr(asset, key) for key in plain},
        "phase": schedule.phase(asset),
        "waiting_for": coverage.waiting_for(asset, unwatched),
        "unwatched": unwatched,
        "score": None if unwatched else asset.score,
        "next_check": schedule.readings_to_next_check(asset),
        "own": [name for name in asset.own.split() if name != "type"],
        "features": [
            {
                **{key: getattr(sensor, key) for key in sensor.__slots__},
                "own": sensor.own.split(),
                "forecast": ahead.get(sensor.name),
                "samples": asset.state.samples[sensor.slot],
                **coverage.view(asset, sensor, learnt.get(sensor.slot, coverage.Learnt())),
            }
            for sensor in asset.sensors
        ],
    }
