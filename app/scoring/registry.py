"""An asset's numbered models: storing, loading and listing them."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import sqlalchemy as sa

from faultwatch.app.arrays import Floats
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import alarms, labels, models
from faultwatch.app.errors import NotFoundError
from faultwatch.app.scoring.profiles import Profile
from faultwatch.app.spans import Span
from faultwatch.models.scorer import Scorer

# An asset keeps its newest versions: as many as fit in these bytes, within these numbers.
KEPT_BYTES, FEWEST_KEPT, MOST_KEPT = 50_000_000, 10, 60
_ABOUT = [column for column in models.c if column.name != "data"]


@dataclass
class Example:
    """One label of a named fault, as a point in the coordinates of that fault's model."""

    label: int
    name: str
    point: list[float]
    sensors: list[str]  # those that it took to their limits


@dataclass
class Model:
    version: int
    scorer: Scorer
    slots: list[int]  # the sensor behind each of the scorer's columns
    names: list[str]
    columns: Any  # the same, as the quickest index
    profile: Profile
    examples: list[Example]
    # What it makes of past alarms and labels, by their times, as far as that has been needed.
    states: dict[Span, Floats] = field(default_factory=dict)


# Models that something still holds, so that nothing else need read them again.
_LOADED: WeakValueDictionary[tuple[Any, ...], Model] = WeakValueDictionary()


def load(tx: Tx, asset: Asset, version: int | None) -> Model | None:
    if version is None:
        return None
    created = tx.column(
        "SELECT created FROM models WHERE asset_id = ? AND version = ?", (asset.id, version)
    )
    key = tx.conn.engine, asset.id, version, *created
    if (model := _LOADED.get(key)) is None:
        query = sa.select(models.c.details, models.c.data).where(is_version(asset, version))
        model = _LOADED[key] = build(asset, version, *tx.conn.execute(query).one())
    return model


def exists(tx: Tx, asset: Asset, version: int | None) -> bool:
    """An old version may have been removed."""
    return version is not None and bool(
        tx.conn.scalar(sa.select(sa.exists().where(is_version(asset, version))))
    )


def build(asset: Asset, version: int, details: dict[str, Any], data: bytes) -> Model:
    profile = {name: np.array(value, float) for name, value in details["profile"].items()}
    slots = details["slots"]
    columns = slice(len(slots)) if slots == list(range(len(slots))) else np.array(slots)
    interval = float(profile.pop("interval"))
    names = [asset.sensors[slot].name for slot in slots]
    examples = [Example(**example) for example in details.get("examples", [])]
    scorer = Scorer.loads(data)
    return Model(version, scorer, slots, names, columns, Profile(interval, **profile), examples)


def store(
    tx: Tx, asset: Asset, reason: str, author: str, details: dict[str, Any], data: bytes
) -> int:
    """Add the next version, and return its number."""
    version = (newest(tx, asset) or 0) + 1
    widest = max((ratio for ratio in details["sigma_ratio"] if ratio is not None), default=1.0)
    row = {"asset_id": asset.id, "version": version, "created": tx.now, "sigma_ratio": widest}
    row |= {"reason": reason, "author": author, "details": details, "data": data}
    tx.conn.execute(models.insert(), row)
    unused = labels.c.id.in_(details["recipe"]["labels"]) & labels.c.model.is_(None)
    tx.conn.execute(labels.update().where(unused).values(model=version))
    _prune(tx, asset)
    return version


def _prune(tx: Tx, asset: Asset) -> None:
    """Remove the oldest versions, except the one in use, those that raised an active alarm, and
    those from a release that promised to keep them."""
    own = (models.c.asset_id == asset.id) & models.c.permanent.is_(None)
    query = sa.select(models.c.version, sa.func.length(models.c.data)).where(own)
    found = tx.conn.execute(query.order_by(models.c.version.desc())).all()
    fitting = int((np.cumsum([size for _, size in found]) <= KEPT_BYTES).sum())
    if old := found[min(max(fitting, FEWEST_KEPT), MOST_KEPT) :]:
        raising = sa.select(alarms.c.model).where(
            alarms.c.asset_id == asset.id, alarms.c.end_time.is_(None), alarms.c.model.is_not(None)
        )
        unneeded = (models.c.version != (asset.model or 0)) & models.c.version.not_in(raising)
        tx.conn.execute(models.delete().where(own, unneeded, models.c.version <= old[0][0]))


def facts(scorer: Scorer) -> dict[str, Any]:
    """What is stored beside a model, so that it need not be loaded to be described."""
    names = "mu", "faults", "samples", "sigma_ratio", "sensitivity", "counters"
    return {name: getattr(scorer, name) for name in names} | {"periods": scorer.signals.period}


def details(tx: Tx, asset: Asset, version: int) -> dict[str, Any]:
    return tx.conn.execute(
        sa.select(models.c.details).where(is_version(asset, version))
    ).scalar_one()


def newest(tx: Tx, asset: Asset) -> int | None:
    return tx.conn.scalar(
        sa.select(sa.func.max(models.c.version)).where(models.c.asset_id == asset.id)
    )


def describe(tx: Tx, asset: Asset, version: int) -> dict[str, Any]:
    row = tx.conn.execute(sa.select(*_ABOUT).where(is_version(asset, version))).first()
    if row is None:
        raise NotFoundError(
            f"{asset.name!r} has no model {version}: its /models lists them.", "version"
        )
    return _view(asset, row)


def listing(tx: Tx, name: str, paging: Paging) -> dict[str, Any]:
    asset = assets.load(tx, name)
    query = sa.select(*_ABOUT).where(models.c.asset_id == asset.id)
    return paging.fetch(tx, query, [models.c.version], lambda row: _view(asset, row))


def is_version(asset: Asset, version: int) -> sa.ColumnElement[bool]:
    return (models.c.asset_id == asset.id) & (models.c.version == version)


def _view(asset: Asset, row: Any) -> dict[str, Any]:
    details = row.details
    columns = zip(details["slots"], details["samples"], details["sigma_ratio"], strict=True)
    return {
        "version": row.version,
        "active": row.version == asset.model,
        "held": asset.held and row.version == asset.model,
        "reason": row.reason,
        "created": row.created,
        "author": row.author,
        "activated_by": next((a["author"] for a in details.get("activations", [])[::-1]), None),
        "mu": details["mu"],
        "faults": details["faults"],
        "readings": details["readings"],
        "baseline": [{"from": start, "to": end} for start, end in details["recipe"]["ranges"]],
        "labels": details["recipe"]["labels"],
        "siblings": details["recipe"].get("siblings", []),
        "features": [
            {"name": asset.sensors[slot].name, "effective_samples": samples, "sigma_ratio": ratio}
            for slot, samples, ratio in columns
        ],
    }
