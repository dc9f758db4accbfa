"""Judging stored readings again: for a first model, and when something that hid a fault is undone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from faultwatch.app.alarms import anomalies, limits
from faultwatch.app.alarms.judge import Judge
from faultwatch.app.assets import labels
from faultwatch.app.assets.records import Asset, Sensor
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring import registry
from faultwatch.app.scoring.conditioning import Conditioned, SensorRules
from faultwatch.app.scoring.registry import Model
from faultwatch.app.scoring.stream import Scored, Stream, page_size

# What one review goes through at most, so that it holds the asset's lock only briefly.
MOST_READINGS, MOST_CELLS = 20_000, 500_000


def reach(asset: Asset) -> int:
    return max(min(MOST_READINGS, MOST_CELLS // max(asset.width, 1)), 1)


def review(
    tx: Tx,
    asset: Asset,
    model: Model | None,
    start: int,
    end: int | None = None,
    announce_past: bool = False,
    most: int | None = None,
) -> None:
    """File the anomalies from `start` to `end`. Stored scores stay as they are.

    With no `end` it goes up to the newest reading, and what is still out there becomes active.
    Faults that are over notify only with `announce_past`. `most` readings are judged, or `reach`.
    """
    last = asset.state.settled if end is None else end
    changes = [
        p.start for p in asset.state.periods if p.kind == "change" and start < p.start <= last
    ]
    if changes:  # maintenance ends the faults that stood at its time
        review(tx, asset, model, start, max(changes) - 1, announce_past, most)
        start = max(changes)
    live = _judge(tx, asset, model)
    replay = anomalies.Replay(
        replace(live, quiet=not announce_past or start <= asset.state.backfilled)
    )
    for _, _, scored in _pages(live, model, start, end, most):
        if scored:
            replay.feed(scored)
    replay.finish(end is None, live)


def after_hold(tx: Tx, asset: Asset) -> None:
    """Judge again what a held version judged, after something that it had learnt was undone."""
    if not asset.held and (since := asset.state.held_since) is not None:
        asset.state.held_since = None
        review(tx, asset, registry.load(tx, asset, asset.model), since)


def limits_again(tx: Tx, asset: Asset, sensors: Sequence[Sensor], start: int) -> None:
    """The same for these sensors' limits, up to the newest reading."""
    live = _judge(tx, asset, None)
    replays = [
        limits.Replay(replace(live, quiet=True), sensor) for sensor in sensors if sensor.has_limits
    ]
    for rows, conditioned, _ in _pages(live, None, start, None) if replays else ():
        for replay in replays:
            replay.feed(rows, conditioned.running)
    for replay in replays:
        replay.finish(True, live)


def _judge(tx: Tx, asset: Asset, model: Model | None) -> Judge:
    rules = SensorRules(asset, model.profile if model else None)
    muted = labels.ranges(tx, asset, "normal", "ignore")
    return Judge(tx, asset, rules, muted, quiet=asset.span[1] <= asset.state.backfilled)


def _pages(
    judge: Judge, model: Model | None, start: int, end: int | None, most: int | None = None
) -> Iterator[tuple[Rows, Conditioned, Scored | None]]:
    tx, asset = judge.tx, judge.asset
    end = asset.state.settled if end is None else end
    rows = judge.rules.scans(
        stored.read(tx, asset.id, asset.width, start, end, most or reach(asset), newest=True)
    ).rows
    if len(rows):
        stream = Stream.open(tx, asset, judge.rules, model, int(rows.times[0]))
        for first in range(0, len(rows), size := page_size(asset.width)):
            yield (page := rows[first : first + size]), *stream.score(page)
