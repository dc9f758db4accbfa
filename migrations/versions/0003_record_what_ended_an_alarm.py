"""Keep what undoing needs: what ended each alarm, and each model version's baseline."""

from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("alarms", sa.Column("ended_by", sa.Text(), nullable=True))
    conn, metadata = op.get_bind(), sa.MetaData()
    metadata.reflect(conn, only=["assets", "models", "alarms", "labels"])
    assets, models, alarms, labels = (
        metadata.tables[n] for n in ("assets", "models", "alarms", "labels")
    )

    cleared = alarms.update().where(alarms.c.end_time.is_not(None))
    conn.execute(cleared.where(alarms.c.learnt).values(ended_by="learning"))
    # An alarm that a person ended has no off-delay between its end and its clearing.
    answers = sa.select(labels.c.id).where(labels.c.kind != "fault")
    by_label = alarms.c.label_id.in_(answers) & (alarms.c.cleared_time == alarms.c.end_time)
    conn.execute(
        cleared.where(by_label).values(ended_by="label " + sa.cast(alarms.c.label_id, sa.Text))
    )

    for asset in conn.execute(sa.select(assets)).all():
        active = sa.select(alarms).where(alarms.c.asset_id == asset.id, alarms.c.end_time.is_(None))
        state = _state(asset, {row.id: row for row in conn.execute(active)})
        conn.execute(
            assets.update().where(assets.c.id == asset.id).values(state=orjson.dumps(state))
        )
        own = models.c.asset_id == asset.id
        for version, details in conn.execute(
            sa.select(models.c.version, models.c.details).where(own)
        ).all():
            details["profile"] = details.pop("habits") | {"rest": []}
            details["recipe"]["periods"] = _periods(details["recipe"]["ranges"], state["periods"])
            conn.execute(
                models.update().where(own, models.c.version == version).values(details=details)
            )


def _state(asset: Any, active: dict[int, Any]) -> dict[str, Any]:
    state = orjson.loads(asset.state)
    state |= {"scanned": asset.last_time, "patience": asset.patience}
    for period in state["periods"]:  # what has been learnt stays learnt
        period["accepted"] = asset.last_time or period["start"]
    for anomaly in state["anomaly"].get("anomalies", []):
        anomaly["raised"] = active[anomaly["alarm"]].raised_time
    slots = {kind: state.pop(kind, []) for kind in ("silent", "stuck")}
    state["broken"] = [
        {"kind": row.kind, "alarm": row.id, "slots": slots[row.kind]}
        for row in active.values()
        if row.kind in slots
    ]
    for tracker in state.get("limits", {}).values():
        if episode := tracker.pop("episode", None):
            crossing = tracker["crossing"] = {
                key: episode[key] for key in ("start", "last", "calm")
            }
            if row := active.get(episode["alarm"]):
                worst, limit = row.sensors[0]["observed"], row.sensors[0]["expected"]
                crossing |= {
                    "alarm": row.id,
                    "raised": row.raised_time,
                    "worst": worst,
                    "limit": limit,
                }
                # The stored value is only the first, so the real excess is taken in quietly.
                crossing |= {"noticed": abs(worst - limit), "unheard": 30}
    return state


def _periods(ranges: list[list[int]], periods: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Today's periods, unless the version was fitted before a baseline was pinned. Then its ranges."""
    pinned = [(p["start"], p["end"]) for p in periods if p["kind"] == "pinned"]
    has_them = all(any(a <= start and end <= b for a, b in ranges) for start, end in pinned)
    own = [p for p in periods if p["kind"] != "sensor"]

    def is_known(time: int) -> bool:
        return any(p["start"] <= time and (p["end"] is None or time <= p["end"]) for p in own)

    if not pinned or (has_them and all(is_known(a) and is_known(b) for a, b in ranges)):
        return periods
    return [{"kind": "pinned", "start": start, "end": end} for start, end in ranges]
