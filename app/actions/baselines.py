"""What people say about the baseline: pinning it to ranges, and maintenance that changes it."""

from faultwatch.app import spans
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.errors import ConflictError, InvalidError
from faultwatch.app.schemas import Training
from faultwatch.app.spans import Span
from faultwatch.app.times import format_time, parse_range

FEWEST_PINNED = 50


def request_model(tx: Tx, name: str, request: Training) -> int:
    """Make a fit due now, and return its number in the asset's `wanted` count."""
    asset = assets.load(tx, name, lock=True)
    single = request.start is not None or request.end is not None
    if single and request.ranges:
        raise InvalidError("Give `from` and `to`, or `ranges`, and not both.", "ranges")
    ranges = [request] if single else request.ranges
    if not (ranges or schedule.can_refit(asset)):
        raise ConflictError(f"{name!r} cannot be trained yet. {schedule.waiting_for(asset)}")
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
