"""What people say about the baseline: pinning it to ranges, and maintenance that changes it."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import changes
from faultwatch.app.errors import ConflictError, InvalidError, NotFoundError
from faultwatch.app.schemas import NewChange, Training
from faultwatch.app.services import alarms, life, spans
from faultwatch.app.services import asset as assets
from faultwatch.app.services.asset import Asset
from faultwatch.app.services.paging import Paging
from faultwatch.app.services.spans import Span
from faultwatch.app.services.state import Period
from faultwatch.app.times import LATEST, format_time, parse_range, parse_time

FEWEST_PINNED = 50


def request_model(tx: Tx, name: str, request: Training) -> int:
    """Make a fit due now, and return its number in the asset's `wanted` count."""
    asset = assets.load(tx, name, lock=True)
    single = request.start is not None or request.end is not None
    if single and request.ranges:
        raise InvalidError("Give `from` and `to`, or `ranges`, and not both.", "ranges")
    ranges = [request] if single else request.ranges
    if not (ranges or life.can_refit(asset)):
        raise ConflictError(f"{name!r} cannot be trained yet. {life.waiting_for(asset)}")
    asset.held = False
    asset.want_model("baseline pinned" if ranges else "requested", tx.actor)
    if ranges:
        zone = asset.settings.timezone
        _pin(tx, asset, [parse_range(r.start, r.end, zone) for r in ranges], request.add)
    assets.save(tx, asset)
    return asset.wanted


def _pin(tx: Tx, asset: Asset, ranges: list[Span], add: bool) -> None:
    first, last = asset.span
    # A first learning period that is still open ends here: none of it has been vouched for.
    kept = [p for p in asset.state.periods if add and (p.kind == "change" or p.end is not None)]
    fewest = 1 if kept else FEWEST_PINNED
    ranges = spans.union((max(start, first), min(end, last)) for start, end in ranges)
    found = sum(rows.count(tx, asset.id, start, end, FEWEST_PINNED) for start, end in ranges)
    if found < fewest:
        span = f" Its readings run from {format_time(first)} to {format_time(last)}." * bool(
            asset.readings
        )
        raise InvalidError(
            f"A baseline needs at least {FEWEST_PINNED} readings, and {asset.name!r} has {found} "
            f"in that range.{span}",
            "from",
        )
    state = asset.state
    later = [p for p in state.periods if p.kind == "sensor" and p.start > ranges[-1][1]]
    pinned = [Period("pinned", start, end) for start, end in ranges]
    state.periods = pinned + [
        p for p in state.periods if (p in kept or p in later) and p not in pinned
    ]
    table = tables.alarms
    unseen = table.c.acknowledged_by.is_(None)
    for start, end in ranges:  # whoever vouches for a range has dealt with the alarms in it
        inside = (table.c.start_time >= start) & (table.c.end_time <= end)
        for alarm in alarms.find(tx, asset, alarms.BY_MODEL, inside, unseen):
            alarms.update(tx, alarm.id, acknowledged_by=tx.actor)
            alarms.record(tx, alarm.id, "acknowledged: it is inside the new baseline")
    for alarm in alarms.find(tx, asset, alarms.BY_MODEL, alarms.ACTIVE):
        anomaly = state.anomaly.find(alarm.id)
        if anomaly and any(start <= anomaly.last <= end for start, end in ranges):
            alarms.update(tx, alarm.id, acknowledged_by=alarm.acknowledged_by or tx.actor)
            alarms.excuse(tx, asset, alarm, "cleared: it is inside the new baseline")


def add_change(tx: Tx, name: str, new: NewChange, future: int) -> dict[str, Any]:
    asset = assets.load(tx, name, lock=True)
    time = parse_time(new.time, asset.settings.timezone)
    if time > tx.now + future:
        raise InvalidError(
            "Record a change once it has been made. For planned work, add an `ignore` label.",
            "time",
        )
    insert = changes.insert().values(
        asset_id=asset.id, time=time, note=new.note, author=tx.actor, created=tx.now
    )
    change = dict(tx.conn.execute(insert.returning(changes)).mappings().one())

    since = 0
    if life.can_refit(asset):
        if period := life.learning_period(asset):
            life.close(asset, period, max(time - 1, period.start))
        since = rows.count(tx, asset.id, time, LATEST, life.LEARNING_READINGS)
        elapsed = (asset.last_time or time) - time if since else 0
        asset.state.periods.append(
            Period("change", time, key=change["id"], readings=since, elapsed=elapsed)
        )
        asset.want_model("maintenance change", tx.actor)
    for alarm in alarms.find(tx, asset, alarms.BY_MODEL, alarms.ACTIVE):
        changed_machine = since and alarm.label is None
        if changed_machine:
            alarms.update(tx, alarm.id, learnt=True)
        end_it = alarms.excuse if changed_machine else alarms.end_standing
        end_it(tx, asset, alarm, "cleared: maintenance changed the machine")
    assets.save(tx, asset)
    return change


def list_changes(tx: Tx, name: str, paging: Paging) -> dict[str, Any]:
    query = sa.select(changes).where(changes.c.asset_id == assets.load(tx, name).id)
    return paging.fetch(tx, query, [changes.c.time, changes.c.id], lambda row: dict(row._mapping))


def delete_change(tx: Tx, name: str, change_id: int) -> None:
    asset = assets.load(tx, name, lock=True)
    delete = changes.delete().where(changes.c.asset_id == asset.id, changes.c.id == change_id)
    time = tx.conn.scalar(delete.returning(changes.c.time))
    if time is None:
        raise NotFoundError(f"{name!r} has no change {change_id}. Its /changes lists them.", "id")
    state = asset.state
    state.periods = [p for p in state.periods if (p.kind, p.key) != ("change", change_id)]
    for period in state.periods:
        if period.end == time - 1:  # this change had cut its learning short
            life.reopen(asset, period)
    state.anomaly.excused.clear()
    if life.can_refit(asset):
        asset.want_model("maintenance change deleted", tx.actor)
    assets.save(tx, asset)
