"""What the model in use can see of each sensor: its sensitivity, or why it is not watched."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset, Sensor
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import assets, labels, models

STOPPED = "The machine is stopped, by its `running_when` setting. High limits still alarm."


class Learnt(NamedTuple):
    """One sensor's entries in a model's details, under the names that they have there."""

    sigma_ratio: float | None = None
    sensitivity: float | None = None
    counters: bool = False
    periods: float = 0.0


def learnt(tx: Tx, found: list[Asset]) -> dict[int, dict[int, Learnt]]:
    """By asset and slot, for the assets that have a model."""
    in_use = (models.c.asset_id == assets.c.id) & (models.c.version == assets.c.model)
    columns = (models.c.details[name] for name in ("slots", *Learnt._fields))
    query = sa.select(assets.c.id, *columns).join(models, in_use)
    rows = tx.conn.execute(query.where(assets.c.id.in_([asset.id for asset in found])))
    return {
        key: {slot: Learnt(*entries) for slot, *entries in zip(*lists, strict=True)}
        for key, *lists in rows
    }


def nothing_watched(asset: Asset, ignored: bool) -> str | None:
    """Why the model watches none of an asset's sensors, if that is so. `ignored`: by a label, now."""
    monitored = {s.slot for s in asset.sensors if s.in_use and s.role == "monitored"}
    state = asset.state
    if asset.sensors and not monitored:
        return "Nothing is watched: every sensor is retired, ignored or context."
    if asset.model is None:
        return "Nothing is watched but limits, until there is a model."
    if ignored:
        return "Nothing is watched until its `ignore` label ends."
    if monitored <= {*state.slots("silent"), *state.slots("stuck")}:
        return "Nothing is watched: every sensor is silent or stuck."
    return f"Nothing is watched. {STOPPED}" if state.stopped else None


def ignored(tx: Tx, found: list[Asset]) -> set[int]:
    """The assets that an `ignore` label covers now, or at their newest reading and beyond."""
    newest = {asset.id: asset.span[1] for asset in found}
    query = sa.select(labels.c.asset_id, labels.c.start_time, labels.c.end_time).where(
        labels.c.asset_id.in_(newest), labels.c.kind == "ignore", labels.c.alarm_id.is_(None)
    )
    rows = tx.conn.execute(query)
    return {key for key, start, end in rows if start <= tx.now <= end or start <= newest[key] < end}


def waiting_for(asset: Asset, unwatched: str | None) -> str:
    """What it waits for, after whatever keeps it from being watched."""
    parts = [
        unwatched if asset.model else None,
        schedule.waiting_for(asset),
        schedule.hold_notice(asset),
    ]
    return " ".join(part for part in parts if part)


def view(asset: Asset, sensor: Sensor, known: Learnt) -> dict[str, Any]:
    why = _unwatched(asset, sensor, known)
    return {
        "period": (known.periods or None) if sensor.period is None else sensor.period,
        "sigma_ratio": known.sigma_ratio if sensor.in_use else None,
        "sensitivity": None if why else known.sensitivity,
        "unwatched": why,
    }


def _unwatched(asset: Asset, sensor: Sensor, known: Learnt) -> str | None:
    if not sensor.in_use:
        return f"It is {'retired' if sensor.retired else 'ignored'}."
    if sensor.role == "context":
        return "It is context: it explains the others, and only asks about values that are new."
    if asset.model is None:
        return "The asset has no model yet."
    if sensor.slot in asset.state.slots("silent"):
        return "It is not reporting."
    if sensor.slot in asset.state.slots("stuck"):
        return "It is stuck at one value."
    if known.sigma_ratio is None:
        if asset.held:
            return f"Version {asset.model} is held, and does not know it. Release the hold."
        alarmed = any(anomaly.alarm for anomaly in asset.state.anomaly.anomalies)
        if alarmed and asset.state.samples[sensor.slot]:
            return "It is new, and nothing is learnt while an alarm stands. Answer the alarm."
        return "No model has had enough of its values yet."
    if asset.state.stopped:
        return STOPPED
    if known.sensitivity is None:
        if known.periods:
            return "It is a direction that has pointed every way, so no value of it is unusual."
        return "The model in use found no step in it that would alarm. Train a new one."
    if known.counters:
        return (
            "It is a counter, so only its rate is watched: a lasting change of "
            f"{known.sensitivity:.2g} in its rise between readings alarms."
        )
    return None
