"""Maintenance that changes the machine, and so what is healthy."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.alarms import decisions, visits
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import changes
from faultwatch.app.errors import InvalidError, NotFoundError
from faultwatch.app.schemas import NewChange
from faultwatch.app.scoring import registry
from faultwatch.app.times import parse_time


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
    if schedule.can_refit(asset):
        asset.want_model("maintenance change", tx.actor)
        _explain_alarms(tx, asset, open_period(tx, asset, change["id"], time))
    assets.save(tx, asset)
    return schedule.with_notice(asset, change)


def open_period(tx: Tx, asset: Asset, change_id: int, time: int) -> Period:
    """Learn the changed machine from this time."""
    period, unfinished = Period("change", time, key=change_id), _unfinished(asset)
    asset.state.periods.append(period)
    _end_at_next_change(tx, asset, [*unfinished, period])
    recount(tx, asset, period)
    return period


def drop_period(tx: Tx, asset: Asset, change_id: int) -> None:
    """Learn as if this change had never been recorded."""
    unfinished, state = _unfinished(asset), asset.state
    state.periods = [p for p in state.periods if (p.kind, p.key) != ("change", change_id)]
    _end_at_next_change(tx, asset, [p for p in unfinished if p in state.periods])


def _unfinished(asset: Asset) -> list[Period]:
    """The asset's learning periods that are open, or that a change has cut short."""
    periods = asset.state.periods
    ends = {None, *(p.start - 1 for p in periods if p.kind == "change")}
    return [p for p in periods if p.kind in ("baseline", "change") and p.end in ends]


def _end_at_next_change(tx: Tx, asset: Asset, periods: list[Period]) -> None:
    """So the outcome is the same in whatever order changes are recorded and deleted."""
    recorded = [p for p in asset.state.periods if p.kind == "change"]
    for period in periods:
        later = [p for p in recorded if period.kind == "baseline" or p.order > period.order]
        before, end = period.until, min((p.start - 1 for p in later), default=None)
        if end is None:
            schedule.reopen(asset, period)
        elif end != period.end:
            schedule.close(asset, period, end)
        if period.until > before:
            recount(tx, asset, period)


def recount(tx: Tx, asset: Asset, period: Period) -> None:
    """Count a period's progress afresh from the stored readings. It ends where it would have ended."""
    times = rows.read(
        tx, asset.id, asset.width, period.start, period.until, schedule.LEARNING_READINGS
    ).times
    if not len(times):
        return
    last = min(period.until, asset.span[1])
    end = max(int(times[0]) + schedule.length(asset), int(times[-1]))
    period.readings = period.watched = max(period.readings, len(times))
    period.elapsed = min(last, end) - int(times[0])
    if len(times) == schedule.LEARNING_READINGS and end < last:
        schedule.close(asset, period, end)


def list_changes(tx: Tx, name: str, paging: Paging) -> dict[str, Any]:
    query = sa.select(changes).where(changes.c.asset_id == assets.load(tx, name).id)
    return paging.fetch(tx, query, [changes.c.time, changes.c.id], lambda row: dict(row._mapping))


def delete_change(tx: Tx, name: str, change_id: int) -> None:
    asset = assets.load(tx, name, lock=True)
    delete = changes.delete().where(changes.c.asset_id == asset.id, changes.c.id == change_id)
    time = tx.conn.scalar(delete.returning(changes.c.time))
    if time is None:
        raise NotFoundError(f"{name!r} has no change {change_id}. Its /changes lists them.", "id")
    drop_period(tx, asset, change_id)
    since = decisions.undo(tx, asset, f"change {change_id}", time - 1)
    if schedule.can_refit(asset):
        asset.want_review(since, "maintenance change deleted", tx.actor)
    assets.save(tx, asset)


def _explain_alarms(tx: Tx, asset: Asset, period: Period) -> None:
    """Clear the alarms that stood at the change, or began with it. A later one is still a fault."""
    model, time = registry.load(tx, asset, asset.model), period.start
    by, note = f"change {period.key}", "cleared: maintenance changed the machine"
    for row in alarms.find(tx, asset, alarms.BY_MODEL, alarms.ACTIVE):
        anomaly = asset.state.anomaly.find(row.id)
        if not (
            model and anomaly and visits.follows_change(tx, asset, model, time, row.start_time)
        ):
            continue
        if anomaly.last < time:
            decisions.end(tx, asset, row, by, note)
        elif row.label != "fault" and not row.resembles:
            decisions.excuse(tx, asset, row, by, note)
            # It explains how the machine was at first. What came after that is judged again.
            first = rows.read(
                tx, asset.id, asset.width, max(time, row.start_time), limit=visits.CHANGE_READINGS
            )
            alarms.update(
                tx, row.id, learnt=True, end_time=max(row.start_time, *first.times.tolist())
            )
            asset.want_review(time, "maintenance change", tx.actor)
