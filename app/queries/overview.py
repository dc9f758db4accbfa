"""Alarms and assets in the order in which they need attention."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.queries import coverage

PAGE = 50
RECENT_SCORES = 60
View = Literal["open", "unacknowledged", "shelved", "unlabelled", "all"]

_ALARMS = tables.alarms.c
_UNSEEN = _ALARMS.acknowledged_by.is_(None)


@dataclass(frozen=True)
class Slice:
    """One page of a list."""

    items: list[dict[str, Any]]
    page: int
    total: int

    @property
    def pages(self) -> int:
        return _pages(self.total)


def tally(tx: Tx) -> dict[str, int]:
    """Active alarms: all of them, the shelved, and those that still call for someone."""
    count = sa.func.count
    query = sa.select(
        count().label("active"),
        count().filter(_shelved(tx)).label("shelved"),
        count().filter(_UNSEEN & ~_shelved(tx)).label("calling"),
    )
    return dict(tx.conn.execute(query.where(alarms.ACTIVE)).mappings().one())


def count_assets(tx: Tx) -> int:
    return tx.conn.execute(sa.select(sa.func.count()).select_from(tables.assets)).scalar_one()


def has_readings(tx: Tx) -> bool:
    return bool(tx.conn.scalar(sa.select(sa.exists().where(tables.assets.c.readings > 0))))


def alarm_list(tx: Tx, view: View, wanted: alarms.Filter, search: str, page: int) -> Slice:
    """Active before cleared; in each, unacknowledged first and shelved last; then newest first."""
    shown = {
        "open": alarms.ACTIVE | _UNSEEN,
        "unacknowledged": _UNSEEN & ~_shelved(tx),
        "shelved": _shelved(tx),
        "unlabelled": _ALARMS.label_id.is_(None)
        & _ALARMS.kind.in_(["anomaly", "limit", "unfamiliar"]),
        "all": sa.true(),
    }
    query = wanted.apply(alarms.QUERY).where(shown[view])
    if search:
        query = query.where(tables.assets.c.name.icontains(search, autoescape=True))
    total = tx.conn.execute(sa.select(sa.func.count()).select_from(query.subquery())).scalar_one()
    page = min(page, _pages(total))
    order = (~alarms.ACTIVE, _shelved(tx), ~_UNSEEN, _ALARMS.start_time.desc(), _ALARMS.id.desc())
    found = tx.conn.execute(query.order_by(*order).limit(PAGE).offset((page - 1) * PAGE))
    return Slice([alarms.view(row, tx.now) for row in found], page, total)


def asset_list(tx: Tx, search: str, page: int) -> Slice:
    """Worst first: by unacknowledged alarms, active alarms, failed training, then score."""
    table, count = tables.assets.c, sa.func.count
    query = sa.select(_ALARMS.asset_id, count().filter(_UNSEEN & ~_shelved(tx)), count())
    standing = {
        key: (calling, active)
        for key, calling, active in tx.conn.execute(
            query.where(alarms.ACTIVE).group_by(_ALARMS.asset_id)
        )
    }

    def rank(row: Any) -> tuple[Any, ...]:
        calling, active = standing.get(row.id, (0, 0))
        score = -1 if row.score is None else row.score
        # Ordinary scores are noise, and would only shuffle the list under the reader's hand.
        level = score if score > 1 else min(score, 0)
        return not calling, not active, not row.training_error, -level, row.name

    every = tx.conn.execute(sa.select(table.id, table.name, table.score, table.training_error))
    matches = sorted((row for row in every if search.casefold() in row.name.casefold()), key=rank)
    page = min(page, _pages(len(matches)))
    ids = [row.id for row in matches[(page - 1) * PAGE : page * PAGE]]
    loaded = {asset.id: asset for asset in assets.load_many(tx, table.id.in_(ids))}
    ignored = coverage.ignored(tx, list(loaded.values()))
    items = [
        {
            "asset": loaded[key],
            "phase": schedule.phase(loaded[key]),
            "waiting_for": schedule.waiting_for(loaded[key]),
            "unwatched": coverage.nothing_watched(loaded[key], key in ignored),
            "calling": calling,
            "active": active,
            "scores": _recent_scores(tx, loaded[key]),
        }
        for key in ids
        for calling, active in [standing.get(key, (0, 0))]
    ]
    return Slice(items, page, len(matches))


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


def _shelved(tx: Tx) -> sa.ColumnElement[bool]:
    return sa.func.coalesce(_ALARMS.shelved_until, 0) > sa.literal(tx.now, sa.BigInteger)


def _pages(total: int) -> int:
    return max(-(-total // PAGE), 1)
