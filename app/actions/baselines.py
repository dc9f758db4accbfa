"""Asking for a model, and pinning the baseline to ranges."""

from faultwatch.app import spans
from faultwatch.app.assets import labels, schedule
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Request
from faultwatch.app.db import rows
from faultwatch.app.db.database import Tx
from faultwatch.app.errors import ConflictError, InternalError, InvalidError
from faultwatch.app.schemas import Training
from faultwatch.app.spans import Span
from faultwatch.app.times import format_time, parse_range
from faultwatch.app.training.trainer import CRASHED

FEWEST_PINNED = 50


def request_model(tx: Tx, name: str, training: Training) -> int:
    """Make a fit due now, and return its number in the asset's `wanted` count."""
    asset = assets.load(tx, name, lock=True)
    asset.state.choosing = False
    single = training.start is not None or training.end is not None
    if single and training.ranges:
        raise InvalidError("Give `from` and `to`, or `ranges`, and not both.", "ranges")
    given = [training] if single else training.ranges or []
    if not (given or schedule.can_refit(asset)):
        raise ConflictError(f"{name!r} cannot be trained yet. {schedule.waiting_for(asset)}")
    first, last = asset.span
    parsed = [parse_range(r.start, r.end, asset.settings.timezone) for r in given]
    ranges = spans.union((max(start, first), min(end, last)) for start, end in parsed)
    if given:
        _check(tx, asset, ranges, training.add)
    asset.want_model("baseline pinned" if given else "requested", tx.actor)
    request = Request(asset.wanted, tx.actor, last, ranges, training.add, training.discard_alarms)
    asset.state.requests.append(request)
    assets.save(tx, asset)
    return asset.wanted


def await_choice(tx: Tx, name: str) -> None:
    """Fit nothing to a new asset's history until its baseline is chosen, or live readings come."""
    asset = assets.lock_or_create(tx, name)
    asset.state.choosing = asset.model is None and not (asset.training or asset.state.siblings)
    assets.save(tx, asset)


def is_answered(asset: Asset, number: int) -> bool:
    """Whether the model that was requested under this number is in use. Raises if there will be none."""
    if asset.trained < number or (asset.model is None and asset.training):
        return False
    refusal = next((r.refusal for r in asset.state.requests if r.number == number), None)
    if refusal and refusal.startswith(CRASHED):
        raise InternalError(refusal)
    if refusal or asset.model is None:
        raise InvalidError(
            f"No model could be fitted, and nothing has changed. {refusal or ''}".strip()
        )
    return True


def _check(tx: Tx, asset: Asset, ranges: list[Span], add: bool) -> None:
    fewest = 1 if add and schedule.frozen_periods(asset) else FEWEST_PINNED

    def count(found: list[Span]) -> int:
        return sum(rows.count(tx, asset.id, start, end, FEWEST_PINNED) for start, end in found)

    if (found := count(ranges)) < fewest:
        first, last = map(format_time, asset.span) if asset.readings else ("", "")
        raise InvalidError(
            f"A baseline needs at least {FEWEST_PINNED} readings, and {asset.name!r} has {found} "
            "in that range." + f" Its readings run from {first} to {last}." * bool(asset.readings),
            "from",
        )
    known = labels.find(tx, asset, ranges[0][0], ranges[-1][1])
    barring = [
        x for x in known if x["kind"] != "normal" and labels.teaches(x["kind"], x["alarm_kind"])
    ]
    if (found := count(spans.without(ranges, [(x["start"], x["end"]) for x in barring]))) < fewest:
        raise InvalidError(
            f"Only {found} readings in that range are not labelled `fault` or `ignore`, and a "
            f"baseline needs {fewest}. Choose another range, or delete label {barring[0]['id']}.",
            "from",
        )
