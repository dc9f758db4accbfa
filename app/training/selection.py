"""Which times a model may learn from: its periods, with labels laid over and alarms left out."""

from dataclasses import dataclass
from typing import Any

from faultwatch.app import spans
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import labels, schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db import tables
from faultwatch.app.db.database import Tx
from faultwatch.app.spans import Span
from faultwatch.app.times import LATEST

# A first upload longer than this is not all taken on trust: the model learns its first part,
# and then looks for alarms in the rest.
TRUSTED_READINGS = 500
TRUSTED_SHARE = 0.4
REVIEWED_READINGS = 2_000


@dataclass
class Selection:
    horizon: int  # nothing later is learnt, unless someone has pinned or labelled it
    labels: list[dict[str, Any]]
    healthy: dict[str, list[Span]]  # by the kind of period
    normal: list[Span]
    faults: list[Span]
    ranges: list[Span]  # the baseline, as users see it


def select(tx: Tx, asset: Asset) -> Selection:
    first, last = asset.span
    horizon, known = _horizon(tx, asset), labels.standing(tx, asset, last)
    teaching = [label for label in known if labels.teaches(label["kind"], label["alarm_kind"])]

    def labelled(kind: str) -> list[Span]:
        return spans.union((x["start"], min(x["end"], last)) for x in teaching if x["kind"] == kind)

    ceded = _ceded(teaching)
    barred = labelled("fault") + labelled("ignore")
    periods = [
        (p.kind, (max(p.start, first), min(p.until, last if p.kind == "pinned" else horizon)))
        for p in asset.state.periods
        if p.kind != "sensor" or p.readings >= schedule.FEWEST_SAMPLES
    ]
    suspect = barred + _alarmed(tx, asset)
    return Selection(
        horizon,
        known,
        {
            kind: spans.without([span for its, span in periods if its in kinds], suspect)
            for kind, kinds in _GROUPS.items()
        },
        spans.without(labelled("normal"), spans.without(barred, ceded)),
        spans.without(labelled("fault"), labelled("ignore") + ceded),
        spans.union(span for kind, span in periods if kind != "sensor"),
    )


_GROUPS = {"baseline": ("baseline", "pinned"), "change": ("change",), "sensor": ("sensor",)}


def _ceded(known: list[dict[str, Any]]) -> list[Span]:
    """Where one alarm is labelled normal and another is not, each teaches with half of the time
    that they share. A label on a range speaks of the whole machine, and cedes nothing."""
    answers = [label for label in known if label["alarm"] is not None]
    ceded = []
    for normal in (label for label in answers if label["kind"] == "normal"):
        rivals = [x for x in known if x["kind"] != "normal"]
        disputed = [(x["start"], x["end"]) for x in rivals if x["alarm"] in (None, normal["alarm"])]
        for rival in rivals:
            start, end = max(rival["start"], normal["start"]), min(rival["end"], normal["end"])
            ceded += spans.without([((start + end) // 2, end)] * (start <= end), disputed)
    return ceded


def _horizon(tx: Tx, asset: Asset) -> int:
    """The newest reading whose verdict is in."""
    state, newest = asset.state, asset.span[1]
    tracker = state.anomaly
    doubts = [x.visit.accepted or x.start - 1 for x in tracker.anomalies if x.visit]
    members = {name for anomaly in tracker.anomalies for name in anomaly.members}
    doubts += [
        x.start - 1 for n, x in tracker.excursions.items() if x.evidence and n not in members
    ]
    if state.unreviewed is not None:
        doubts.append(state.unreviewed - 1)

    period = state.periods[0]
    if period.kind != "baseline":
        return min([newest, *doubts])
    if asset.model is None and asset.state.siblings:
        return asset.span[0] - 1  # a model of its siblings alone judges them first
    first_try = asset.model is None and period.end is None and not asset.training_error
    if first_try and period.readings > TRUSTED_READINGS:
        reviewed = min(int((1 - TRUSTED_SHARE) * period.readings), REVIEWED_READINGS)
        return int(stored.read(tx, asset.id, asset.width, limit=reviewed + 1, newest=True).times[0])
    if not doubts:
        return newest
    opening = stored.read(
        tx, asset.id, asset.width, period.start, limit=schedule.trusted_readings(asset)
    )
    return min(newest, max([min(doubts), *opening.times[-1:].tolist()]))


def _alarmed(tx: Tx, asset: Asset) -> list[Span]:
    """Alarms' readings, except in a pinned range, and where maintenance explains them."""
    periods = asset.state.periods
    during = alarms.overlaps(min(p.start for p in periods), max(p.until for p in periods))
    kinds = tables.alarms.c.kind.in_(["anomaly", "limit", "unfamiliar"])
    result: list[Span] = []
    for row in alarms.find(tx, asset, kinds, during):
        start, end = row.start_time, LATEST if row.end_time is None else row.end_time
        if row.learnt and row.ended_by:  # what came before the change is the fault that it mended
            changes = [p.start for p in periods if p.kind == "change" and start < p.start <= end]
            end = min(changes, default=start) - 1
        result.append((start, end))
    return spans.without(result, [(p.start, p.until) for p in periods if p.kind == "pinned"])
