"""Types: what assets of one kind have in common, and what they learn from one another.

Every change raises the type's `revision`. Members then take it in a few at a time, so that nothing
locks them all. An asset is locked before its type, never after.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from faultwatch.app.assets import labels, schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows
from faultwatch.app.db.database import Tx, to_json
from faultwatch.app.db.tables import assets, types
from faultwatch.app.db.tables import labels as label_table
from faultwatch.app.errors import FaultwatchError, NotFoundError
from faultwatch.app.times import EARLIEST, LATEST

# A member learns from this many baselines, and this many labels of this many faults, at most. So a
# large type costs no more for each member than a small one.
MOST_BASELINES = 20
MOST_FAULTS, MOST_LABELS = 12, 12
LEARNING = "learning"  # what a member offers until its baseline is frozen
BEHIND = (assets.c.type == types.c.name) & (assets.c.type_revision < types.c.revision)


@dataclass(frozen=True)
class Type:
    name: str
    settings: dict[str, Any]
    features: dict[str, dict[str, Any]]  # by the sensors' names
    baselines: list[tuple[int, str]]  # assets, each with a checksum of what it offers
    faults: list[tuple[int, int]]  # assets and their labels
    revision: int

    def offer_to(self, asset: Asset) -> tuple[int, int]:
        """Checksums of the others' baselines, and of their fault labels. 0 for none."""
        baselines = [entry for entry in self.baselines if entry[0] != asset.id]
        faults = [entry for entry in self.faults if entry[0] != asset.id]
        return _checksum(baselines), _checksum(faults)

    def notice(self, given: dict[str, Any], own: dict[str, Any]) -> dict[str, str]:
        """A `message`, if a member has emptied a setting that is among the type's `own`."""
        kept = [key.replace("_", " ") for key in own if key in given and given[key] is None]
        text = f"It now follows the type {self.name!r} in: {', '.join(kept)}. Only the type can drop that."
        return {"message": text} if kept else {}


def load(
    tx: Tx, name: str, lock: bool = False, missing: type[FaultwatchError] = NotFoundError
) -> Type:
    query = sa.select(types).where(types.c.name == name)
    for row in tx.conn.execute(query.with_for_update() if lock else query):
        return Type(*row)
    raise missing(f"There is no type {name!r}. Check its spelling, or create it first.", "type")


def of(tx: Tx, asset: Asset) -> Type | None:
    return load(tx, asset.settings.type) if asset.settings.type else None


def change(tx: Tx, name: str, **values: Any) -> None:
    update = types.update().where(types.c.name == name)
    tx.conn.execute(update.values(revision=types.c.revision + 1, **values))


def behind(tx: Tx, found: list[Asset]) -> set[int]:
    """Those of these assets that have yet to take in a change of their type."""
    ids = [asset.id for asset in found if asset.settings.type]
    query = sa.select(assets.c.id).where(BEHIND, assets.c.id.in_(ids))
    return set(tx.conn.scalars(query)) if ids else set()


def starts_from_siblings(tx: Tx, asset: Asset) -> bool:
    """While it first learns, and for as long as its own baseline is very short."""
    periods = [period for period in asset.state.periods if period.kind != "sensor"]
    if periods[0].kind == "baseline" and periods[0].end is None:
        return True
    enough = schedule.FIRST_MODEL
    return sum(rows.count(tx, asset.id, p.start, p.until, enough) for p in periods) < enough


def share(tx: Tx, asset: Asset) -> None:
    """A member's baseline or labels may have changed. It is locked."""
    if asset.settings.type:
        offer = assets.update().where(assets.c.id == asset.id).values(baseline=_offer(tx, asset))
        tx.conn.execute(offer)
        recount(tx, asset.settings.type)


def recount(tx: Tx, name: str | None) -> None:
    """Choose the baselines and labels that are shared: the oldest, so that the choice seldom changes."""
    if name is None:
        return
    kind, members = load(tx, name, lock=True), assets.c.type == name
    offers = sa.select(assets.c.id, assets.c.baseline).where(members).order_by(assets.c.id)
    offers = offers.limit(MOST_BASELINES + 1)  # each member leaves itself out
    frozen = tx.conn.execute(offers.where(assets.c.baseline != LEARNING)).all()
    baselines = frozen or tx.conn.execute(offers.where(assets.c.baseline == LEARNING)).all()

    query = sa.select(label_table.c.name, label_table.c.asset_id, label_table.c.id).join(assets)
    query = query.where(members, label_table.c.kind == "fault", assets.c.model.is_not(None))
    query = query.where(~labels.CORRECTED)
    by_name: dict[str | None, list[list[int]]] = {}
    for fault, *entry in tx.conn.execute(query.order_by(label_table.c.id)):
        by_name.setdefault(fault, []).append(entry)
    faults = [x for entries in [*by_name.values()][-MOST_FAULTS:] for x in entries[:MOST_LABELS]]
    chosen = {"baselines": [list(row) for row in baselines], "faults": faults}
    if chosen != {"baselines": kind.baselines, "faults": kind.faults}:
        change(tx, name, **chosen)


def _offer(tx: Tx, asset: Asset) -> str | None:
    if asset.model is None or schedule.is_young(asset):
        return None
    periods = [p for p in asset.state.periods if p.kind in ("baseline", "pinned")]
    if any(period.end is None for period in periods):
        return LEARNING
    inside = [
        label["id"]
        for label in labels.find(tx, asset, EARLIEST, LATEST)
        if any(p.start <= label["end"] and p.until >= label["start"] for p in periods)
    ]
    return str(_checksum([[(period.start, period.end) for period in periods], inside]))


def _checksum(items: list[Any]) -> int:
    return zlib.crc32(to_json(items)) + 1 if items else 0
