"""The alarm report: the measures of ISA-18.2 and EEMUA 191, for a period and an area."""

from collections import Counter
from datetime import timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import sqlalchemy as sa

from faultwatch.app.alarms import chatter
from faultwatch.app.alarms import records as alarm_records
from faultwatch.app.assets import records as asset_records
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import alarm_events, alarms, assets, labels
from faultwatch.app.errors import InvalidError
from faultwatch.app.queries import coverage, search
from faultwatch.app.times import EARLIEST, EPOCH, LATEST, MICROSECOND, SECOND, Times, to_datetime
from faultwatch.app.tracking.priority import NAMES

HOUR, DAY = 3600 * SECOND, 86400 * SECOND
LONGEST = 3660 * DAY
# A flood begins with more than ten alarms in ten minutes, and ends with fewer than five.
INTERVAL, FLOOD_ABOVE, FLOOD_UNTIL = 600 * SECOND, 10, 5
# The standards count three in a minute as chatter. An alarm here takes 30 readings to clear.
CHATTER_ALARMS, CHATTER_WITHIN = 3, HOUR
STALE = DAY
WORST, LISTED = 10, 50
KINDS = ("anomaly", "limit", "silent", "stuck", "unfamiliar")
OUTCOMES = ("real", "normal", "ignored", "acknowledged", "unanswered")


def period(tx: Tx, start: int, end: int) -> tuple[int, int]:
    """An open end is now, and an open start seven days before the end."""
    end = max(tx.now, start) if end == LATEST else end
    start = max(end - 7 * DAY, EARLIEST) if start == EARLIEST else start
    if end - start > LONGEST:
        raise InvalidError("A report covers at most ten years. Choose a shorter period.", "from")
    return start, end


def build(tx: Tx, start: int, end: int, area: str | None, timezone: str) -> dict[str, Any]:
    """An alarm counts at the reading that raised it."""
    a, in_area = alarms.c, sa.true() if area is None else assets.c.area == area
    found = tx.conn.execute(sa.select(assets.c.id, assets.c.name).where(in_area))
    names = {row.id: row.name for row in found}
    outcome = sa.case(
        *((labels.c.kind == kind, n) for n, kind in enumerate(("fault", "normal", "ignore"))),
        (a.acknowledged_by.is_not(None), 3),
        else_=4,
    )
    kind = sa.case({name: n for n, name in enumerate(KINDS)}, value=a.kind)
    waited = sa.func.coalesce(a.answered - a.created, -1)
    query = sa.select(a.raised_time, a.asset_id, kind, a.priority, outcome, waited)
    query = query.join_from(alarms, assets).outerjoin(labels, labels.c.id == a.label_id)
    rows = tx.conn.execute(query.where(in_area, a.raised_time.between(start, end)))
    table = np.array([tuple(row) for row in rows], np.int64).reshape(-1, 6)
    times, asset_ids, kinds, priorities, outcomes, waits = table[np.argsort(table[:, 0])].T

    floods, waits = _floods(times), waits[waits >= 0] / SECOND
    worst = sorted(
        Counter(asset_ids.tolist()).items(), key=lambda x: (-x[1], search.natural(names[x[0]]))
    )
    return {
        "from": start,
        "to": end,
        "area": area,
        "timezone": timezone,
        "assets": len(names),
        "alarms": len(times),
        "alarms_a_day": len(times) * DAY / max(end - start, HOUR),
        "days": _days(times, start, end, ZoneInfo(timezone)),
        "priorities": _counts(NAMES, priorities),
        "kinds": _counts(KINDS, kinds),
        "outcomes": _counts(OUTCOMES, outcomes),
        "time_to_acknowledge": {
            "alarms": len(waits),
            "median": float(np.median(waits)) if len(waits) else None,
            "nine_in_ten": float(np.quantile(waits, 0.9)) if len(waits) else None,
        },
        "time_in_flood": min(sum(f["end"] - f["start"] for f in floods) / max(end - start, 1), 1),
        "floods": _listed(sorted(floods, key=lambda flood: -flood["alarms"])),
        "worst_assets": [
            {"asset": names[key], "alarms": count, "share": count / len(times)}
            for key, count in worst[:WORST]
        ],
        "chattering": _listed(
            _chattering(tx, names, times, asset_ids * len(KINDS) + kinds, start, end)
        ),
        "standing": _standing(tx, in_area, min(end, tx.now)),
        "unwatched": _listed(_unwatched(tx, in_area)),
    }


def _counts(names: tuple[str, ...], numbers: Times) -> dict[str, int]:
    return dict(zip(names, np.bincount(numbers, minlength=len(names)).tolist(), strict=True))


def _listed(items: list[dict[str, Any]], count: int | None = None) -> dict[str, Any]:
    return {"count": len(items) if count is None else count, "items": items[:LISTED]}


def _days(times: Times, start: int, end: int, zone: ZoneInfo) -> list[dict[str, Any]]:
    first, last = (to_datetime(edge).astimezone(zone) for edge in (start, end))
    first = first.replace(hour=0, minute=0, second=0, microsecond=0)
    days = [first + timedelta(n) for n in range((last.date() - first.date()).days + 2)]
    counts = np.diff(times.searchsorted([(day - EPOCH) // MICROSECOND for day in days]))
    return [
        {"date": str(day.date()), "alarms": n}
        for day, n in zip(days, counts.tolist(), strict=False)
    ]


def _floods(times: Times) -> list[dict[str, Any]]:
    """Ten minutes are counted from any alarm, so that a flood is found wherever the clock stands."""
    crowded = np.flatnonzero(times[FLOOD_ABOVE:] - times[:-FLOOD_ABOVE] < INTERVAL)
    floods: list[dict[str, Any]] = []
    row = 0
    while (next_one := crowded.searchsorted(row)) < len(crowded):
        first = row = int(crowded[next_one])
        until = times.item(first)
        while (later := int(times.searchsorted(until + INTERVAL))) - row >= FLOOD_UNTIL:
            row, until = later, until + INTERVAL
        floods.append({"start": times.item(first), "end": until, "alarms": row - first})
    return floods


def _chattering(
    tx: Tx, names: dict[int, str], times: Times, keys: Times, start: int, end: int
) -> list[dict[str, Any]]:
    """`keys` number each alarm's asset and kind. One that was left standing for chatter counts too."""
    order, lag = np.argsort(keys, kind="stable"), CHATTER_ALARMS - 1
    times, keys = times[order], keys[order]
    quick = (keys[lag:] == keys[:-lag]) & (times[lag:] - times[:-lag] <= CHATTER_WITHIN)
    found = set(keys[lag:][quick].tolist())
    query = sa.select(alarms.c.asset_id, alarms.c.kind).join_from(alarm_events, alarms)
    query = query.where(alarm_events.c.event == chatter.NOTE, alarm_records.overlaps(start, end))
    found |= {
        key * len(KINDS) + KINDS.index(kind) for key, kind in tx.conn.execute(query) if key in names
    }
    counts = Counter(keys.tolist())
    return [
        {"asset": names[key // len(KINDS)], "kind": KINDS[key % len(KINDS)], "alarms": counts[key]}
        for key in sorted(found, key=lambda key: (-counts[key], key))
    ]


def _standing(tx: Tx, in_area: sa.ColumnElement[bool], at: int) -> dict[str, Any]:
    """Those that had stood for over a day at the end of the period, oldest first."""
    stale = in_area & alarm_records.overlaps(at, at - STALE)
    count = sa.select(sa.func.count()).select_from(alarms.join(assets)).where(stale)
    rows = tx.conn.execute(
        alarm_records.QUERY.where(stale).order_by(alarms.c.start_time).limit(LISTED)
    )
    items = [
        {"alarm": x.id, "asset": x.asset, "kind": x.kind, "start": x.start_time}
        | {"priority": NAMES[x.priority], "shelved": (x.shelved_until or 0) > tx.now}
        for x in rows
    ]
    return _listed(items, tx.conn.scalar(count))


def _unwatched(tx: Tx, in_area: sa.ColumnElement[bool]) -> list[dict[str, Any]]:
    """As of now: whole assets first, and then single sensors that are meant to be watched."""
    found = sorted(asset_records.load_many(tx, in_area), key=lambda a: search.natural(a.name))
    learnt, ignored = coverage.learnt(tx, found), coverage.ignored(tx, found)
    items: list[dict[str, Any]] = []
    for asset in found:
        if why := coverage.nothing_watched(asset, asset.id in ignored):
            items.append({"asset": asset.name, "sensor": None, "reason": why})
            continue
        for sensor in [s for s in asset.sensors if s.in_use and s.role == "monitored"]:
            known = learnt.get(asset.id, {}).get(sensor.slot, coverage.Learnt())
            if (why := coverage.view(asset, sensor, known)["unwatched"]) and not known.counters:
                items.append({"asset": asset.name, "sensor": sensor.name, "reason": why})
    return sorted(items, key=lambda item: item["sensor"] is not None)
