"""Going back to an old model version and holding it, and releasing that hold."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.assets import records as assets
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import models
from faultwatch.app.scoring import registry


def activate(tx: Tx, name: str, version: int) -> dict[str, Any]:
    """Roll back, and hold that version: later fits are kept, but not used."""
    asset = assets.load(tx, name, lock=True)
    asset.model, asset.held = version, True
    view = registry.describe(tx, asset, version)
    asset.state.anomaly.excused.clear()
    assets.save(tx, asset)
    event = {"created": tx.now, "author": tx.actor}
    details = tx.conn.scalar(sa.select(models.c.details).where(registry.is_version(asset, version)))
    details["activations"] = [*details.get("activations", []), event]
    tx.conn.execute(
        models.update().where(registry.is_version(asset, version)).values(details=details)
    )
    return view | {"activated_by": tx.actor}


def release(tx: Tx, name: str) -> None:
    asset = assets.load(tx, name, lock=True)
    if asset.held:
        asset.model, asset.held = registry.newest(tx, asset), False
        assets.save(tx, asset)
