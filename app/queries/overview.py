"""Assets in the order in which they need attention, and the names that pages offer."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.queries import alarm_lists, coverage, search
from faultwatch.app.queries.search import Slice
from faultwatch.app.times import LATEST
from faultwatch.app.tracking.priority import NAMES

RECENT_SCORES = 60
Order = Literal["worst", "name", "forecast"]
Grouping = Literal["", "type", "area"]


@dataclass(frozen=True)
class Choice:
    text: str = ""
    type: str = ""
    area: str = ""
    order: Order = "worst"
    group: Grouping = ""


def count_assets(tx: Tx) -> int:
    return tx.conn.execute(sa.select(sa.func.count()).select_from(tables.assets)).scalar_one()


def has_readings(tx: Tx) -> bool:
    return bool(tx.conn.scalar(sa.select(sa.exists().where(tables.assets.c.readings > 0))))


def asset_list(tx: Tx, choice: Choice, page: int) -> Slice:
    """Worst first is by unacknowledged alarms, active alarms, their priority, failed training, then score."""
    table, count, of = tables.assets.c, sa.func.count, tables.alarms.c
    calling = alarm_lists.UNSEEN & ~alarm_lists.shelved(tx)
    query = sa.select(of.asset_id, count().filter(calling), count(), sa.func.max(of.priority))
    found = tx.conn.execute(query.where(alarms.ACTIVE).group_by(of.asset_id))
    standing = {key: facts for key, *facts in found}

    def rank(row: Any) -> tuple[Any, ...]:
        calling, active, priority = standing.get(row.id, (0, 0, 0))
        score = -1 if row.score is None else row.score
        # Ordinary scores are noise, and would only shuffle the list under the reader's hand.
        level = score if score > 1 else min(score, 0)
        key = {
            "worst": (not calling, not active, -priority, not row.training_error, -level),
            "forecast": (_soonest(row.forecasts) or {"at": LATEST})["at"],
            "name": row.name.casefold() != choice.text.casefold(),
        }[choice.order]
        group = getattr(row, choice.group) if choice.group else None
        return (
            group is None,
            search.natural(group or ""),
            group or "",
            key,
            search.natural(row.name),
        )

    query = sa.select(*table["id", "name", "score", "training_error", "type", "area", "forecasts"])
    query = query.where(*(table[k] == v for k in ("type", "area") if (v := getattr(choice, k))))
    matches = sorted(
        (x for x in tx.conn.execute(query) if search.matches(choice.text, x.name)), key=rank
    )
    result = Slice([], page, len(matches))
    shown = matches[result.offset : result.offset + search.PAGE]
    loaded = {a.id: a for a in assets.load_many(tx, table.id.in_([row.id for row in shown]))}
    ignored = coverage.ignored(tx, list(loaded.values()))
    result.items = [
        {
            "asset": asset,
            "group": getattr(row, choice.group) if choice.group else None,
            "phase": schedule.phase(asset),
            "waiting_for": schedule.waiting_for(asset),
            "unwatched": coverage.nothing_watched(asset, row.id in ignored),
            "calling": calling,
            "active": active,
            "priority": NAMES[priority],
            "scores": _recent_scores(tx, asset),
            "forecast": _soonest(row.forecasts),
        }
        for row in shown
        for asset, (calling, active, priority) in [
            (loaded[row.id], standing.get(row.id, (0, 0, 0)))
        ]
    ]
    return result


def _soonest(forecasts: dict[str, Any] | None) -> dict[str, Any] | None:
    named = [ahead | {"sensor": name} for name, ahead in (forecasts or {}).items()]
    return min(named, key=lambda ahead: ahead["at"], default=None)


def areas(tx: Tx) -> list[str]:
    column = tables.assets.c.area
    return sorted(
        tx.conn.scalars(sa.select(column).where(column.is_not(None)).distinct()), key=search.natural
    )


def type_names(tx: Tx) -> list[str]:
    return sorted(tx.conn.scalars(sa.select(tables.types.c.name)), key=search.natural)


def units(tx: Tx, asset_ids: set[int]) -> dict[tuple[int, str], str]:
    """By asset and sensor name, for the sensors that have one."""
    table = tables.features.c
    query = sa.select(table.asset_id, table.name, table.unit)
    found = tx.conn.execute(query.where(table.asset_id.in_(asset_ids), table.unit.is_not(None)))
    return {(asset_id, name): unit for asset_id, name, unit in found}


def fault_names(tx: Tx) -> list[str]:
    """The names that were given to faults most recently."""
    table = tables.labels.c
    query = sa.select(table.name).where(table.kind == "fault", table.name.is_not(None))
    query = query.group_by(table.name).order_by(sa.func.max(table.id).desc())
    return list(tx.conn.scalars(query.limit(50)))


def _recent_scores(tx: Tx, asset: Asset) -> list[float]:
    scores = rows.read(tx, asset.id, asset.width, limit=RECENT_SCORES, newest=True).scores
    return scores[scores == scores].tolist()
