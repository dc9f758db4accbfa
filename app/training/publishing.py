"""Putting a fitted model to use under the asset's lock, with all that was waiting for it."""

from faultwatch.app.alarms import decisions, review
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule, types
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period, Request
from faultwatch.app.db import rows
from faultwatch.app.db.database import SYSTEM, Database, Tx
from faultwatch.app.db.tables import alarms as alarm_table
from faultwatch.app.scoring import registry
from faultwatch.app.times import EARLIEST
from faultwatch.app.tracking import lifecycle
from faultwatch.app.training.fitting import Fit, fit

REFUSALS_KEPT = 5


def publish(tx: Tx, asset: Asset, result: Fit) -> None:
    """`asset` is locked. A failed fit leaves the last good model active."""
    if result.wanted <= asset.trained:  # its readings were deleted meanwhile
        return
    state, first = asset.state, asset.model is None
    requests = [r for r in state.requests if r.number <= result.wanted and not r.refusal]
    others = result.wanted - asset.trained > len(requests)
    asset.trained = result.wanted
    reviewing = state.unreviewed is not None and result.wanted >= state.review_number
    if result.error:
        _fail(asset, result.error, requests, others)
    elif reviewing and not (first or requests) and _review_a_part(tx, asset, result):
        return assets.save(tx, asset)
    else:
        _use(tx, asset, result, requests)

    # While a version is held, the model that knows an excused state is not in use yet.
    if asset.trained >= state.excused_until and (reviewing or not asset.held):
        state.anomaly.excused.clear()
    if asset.model is not None and (first or reviewing):
        _review_the_rest(tx, asset, result, first)
    review.after_hold(tx, asset)
    types.share(tx, asset)
    assets.save(tx, asset)


def give_up(tx: Tx, asset: Asset, error: str) -> None:
    """Every fit or publication has crashed. `asset` is locked, and keeps its model."""
    _fail(asset, error, [r for r in asset.state.requests if not r.refusal], others=False)
    asset.trained, asset.training_error = asset.wanted, error
    asset.state.anomaly.excused.clear()
    assets.save(tx, asset)


def train_now(db: Database, name: str) -> None:
    """Do an asset's due training in this process, as a backtest does."""
    while True:
        with db.read() as tx:
            asset = assets.load(tx, name)
        if not asset.training:
            return
        result = fit(db, asset.id)
        with db.write() as tx:
            publish(tx, assets.load(tx, name, lock=True), result)


def _fail(asset: Asset, error: str, requests: list[Request], others: bool) -> None:
    state = asset.state
    for request in requests:
        request.refusal = error
    refused = [request for request in state.requests if request.refusal]
    state.requests = [r for r in state.requests if r not in refused[:-REFUSALS_KEPT]]
    if any(request.ranges for request in requests):
        # The ranges may be the cause, so whatever else wanted this fit gets one without them.
        if others and schedule.can_refit(asset):
            asset.want_model((asset.reason or "").replace("baseline pinned", "requested"), SYSTEM)
        return
    asset.training_error = error
    period = state.periods[0]
    if asset.model is None and period.kind == "baseline" and period.end is not None:
        state.periods = [Period("baseline")]  # nothing was learnt, so learning is not over


def _use(tx: Tx, asset: Asset, result: Fit, requests: list[Request]) -> None:
    state = asset.state
    asset.training_error = None
    state.requests = [request for request in state.requests if request not in requests]
    for request in requests:
        schedule.pin(asset, request)
        asset.held = False
    # A first model looks back for alarms, so it must not be one that a pinned baseline has overtaken.
    if asset.model is None and any(r.ranges and not r.refusal for r in state.requests):
        return
    version = registry.store(tx, asset, result.reason, result.author, result.details, result.data)
    if not asset.held:
        asset.model = version
    # A new sensor whose whole period fell in an alarm has learnt nothing, and starts again.
    ratios = zip(result.details["slots"], result.details["sigma_ratio"], strict=True)
    unlearnt = {slot for slot, ratio in ratios if ratio is None}
    over = [p for p in state.periods if p.kind == "sensor" and p.until <= result.horizon]
    state.periods = [p for p in state.periods if not (p in over and p.key in unlearnt)]
    for request in requests:
        _answer_alarms(Tx(tx.conn, tx.now, request.author), asset, request, version)


def _answer_alarms(tx: Tx, asset: Asset, request: Request, version: int) -> None:
    """Whoever pins a range has dealt with the alarms in it."""
    table, note = alarm_table.c, "it is inside the new baseline"
    for start, end in request.ranges:
        for row in alarms.find(tx, asset, alarms.BY_MODEL, alarms.overlaps(start, end)):
            anomaly = asset.state.anomaly.find(row.id)
            last = min(anomaly.last, request.newest) if anomaly else row.end_time
            if last is None or not start <= last <= end or (not anomaly and row.start_time < start):
                continue
            alarms.apply(tx, row.id, lifecycle.Acknowledged(tx.actor), f"acknowledged: {note}")
            if anomaly:
                decisions.end(tx, asset, row, f"baseline {version}", f"cleared: {note}")
        if request.discard_alarms:
            inside = (table.start_time >= start) & (table.end_time <= max(end, asset.span[1]))
            unheard = table.quiet & table.label_id.is_(None) & (table.start_time <= end)
            alarms.remove(tx, table.asset_id == asset.id, alarms.BY_MODEL, inside, unheard)


def _review_a_part(tx: Tx, asset: Asset, result: Fit) -> bool:
    """A long stretch of learning is gone through in parts, each judged by a model of all before it.

    Those models are not kept. Returns False once the rest can be reviewed in one go.
    """
    state, reach = asset.state, review.reach(asset)
    start = state.unreviewed or 0
    times = rows.read(tx, asset.id, asset.width, start, state.settled, reach + 1).times
    if len(times) <= reach or asset.model is None:
        return False
    end = int(times[-2])
    if not any(p.kind != "pinned" and p.start <= end and p.until >= start for p in state.periods):
        return False
    review.review(
        tx, asset, registry.build(asset, asset.model, result.details, result.data), start, end
    )
    state.unreviewed = end + 1
    asset.want_model(result.reason, result.author)
    state.excused_until = asset.wanted if state.anomaly.excused else 0
    return True


def _review_the_rest(tx: Tx, asset: Asset, result: Fit, first: bool) -> None:
    """A fault that came while it was hidden, or before there was a model, must not go unseen."""
    state = asset.state
    learnt = max((end for _, end in result.ranges), default=EARLIEST)
    start = learnt + 1 if first else state.unreviewed or 0
    if result.wanted >= state.review_number:
        state.unreviewed = None
    if asset.held:
        state.held_since = start if state.held_since is None else min(start, state.held_since)
    review.review(tx, asset, registry.load(tx, asset, asset.model), start, announce_past=first)

    learning = [p for p in state.periods if p.kind != "pinned" and p.until > result.horizon]
    until = max((p.until for p in learning), default=result.horizon)
    unlearnt = rows.count(tx, asset.id, result.horizon + 1, until, review.reach(asset))
    counted = max((p.readings for p in learning), default=0)
    if (
        not result.error
        and unlearnt
        and (not first or counted > schedule.GROWTH * (counted - unlearnt))
    ):
        asset.want_model("more readings", SYSTEM)
