"""Convert models to format 2, let an asset have several anomalies, and add `period` and `trend`."""

import logging
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

from faultwatch.models.scorer import Scorer

revision = "0002"
down_revision = "0001"

log = logging.getLogger("faultwatch.migrations")


def upgrade() -> None:
    op.add_column("features", sa.Column("period", sa.Double(), nullable=True))
    op.add_column("alarms", sa.Column("trend", sa.Text(), nullable=True))
    conn, tables = op.get_bind(), sa.MetaData()
    tables.reflect(conn, only=["assets", "features", "models", "alarms"])
    _convert_models(conn, tables.tables["models"])
    _convert_assets(conn, *(tables.tables[name] for name in ("assets", "features", "alarms")))


def _convert_models(conn: sa.Connection, models: sa.Table) -> None:
    keys = conn.execute(sa.select(models.c.asset_id, models.c.version)).all()
    for done, (asset_id, version) in enumerate(keys):
        if done % 100 == 0:
            log.warning("Upgrading the database: %d of %d models converted", done, len(keys))
        this = (models.c.asset_id == asset_id) & (models.c.version == version)
        details, data = conn.execute(sa.select(models.c.details, models.c.data).where(this)).one()
        scorer = Scorer.loads(data)
        details.pop("usual", None)
        details["sensitivity"] = [x if x == x else None for x in scorer.sensitivity.tolist()]
        details["counters"] = scorer.counters.tolist()
        details["periods"] = scorer.signals.period.tolist()
        details["habits"] |= {"fine_rounding": [], "coarse_rounding": []}
        conn.execute(models.update().where(this).values(details=details, data=scorer.dumps()))


def _convert_assets(
    conn: sa.Connection, assets: sa.Table, features: sa.Table, alarms: sa.Table
) -> None:
    for asset in conn.execute(sa.select(assets)).all():
        state = orjson.loads(asset.state)
        episode, tracker = state.get("anomaly", {}).get("episode"), {}
        if episode and episode["alarm"]:
            this = alarms.c.id == episode["alarm"]
            conn.execute(alarms.update().where(this).values(trend="steady"))
            listed = conn.scalar(sa.select(alarms.c.sensors).where(this)) or []
            tracker = _tracker(episode, listed, asset.last_time)
        if excused := state.pop("excused", 0):
            names = conn.scalars(sa.select(features.c.name).where(features.c.asset_id == asset.id))
            tracker["excused"] = dict.fromkeys(names, excused)
        values: dict[str, Any] = {"state": orjson.dumps(state | {"anomaly": tracker})}
        values["revision"] = asset.revision + 1
        if asset.model is not None and not asset.held:
            values["wanted"] = asset.wanted + 1
            if asset.wanted == asset.trained:
                values |= {"reason": "upgrade", "requested_by": "faultwatch"}
        conn.execute(assets.update().where(assets.c.id == asset.id).values(**values))


def _tracker(episode: dict[str, Any], listed: list[Any], latest: int) -> dict[str, Any]:
    """A standing alarm, as one anomaly of the sensors that it lists."""
    names = [sensor["name"] for sensor in listed]
    kept = "start last readings outliers score peak alarm weights sightings verdicts"
    anomaly = {key: episode[key] for key in kept.split()}
    anomaly |= {"kind": "anomaly", "members": names, "involved": names, "leaders": names[:1]}
    anomaly |= {"recent": episode["level"], "earlier": episode["level"], "readings": 0}
    # Scores have a new scale, so the alarm takes its level afresh, as a new one does.
    excursion = {"start": episode["start"], "opened": 0, "calm_since": latest}
    return {"latest": latest, "excursions": dict.fromkeys(names, excursion), "anomalies": [anomaly]}
