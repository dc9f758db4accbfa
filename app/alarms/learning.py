"""Which anomalies are learnt as healthy while an asset is learning."""

import sqlalchemy as sa

from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import SYSTEM, Tx
from faultwatch.app.db.tables import alarms as table

# While learning, a state is learnt once it has lasted this long (or this share of the period so
# far), or when the same sensor leads its third alarm.
LASTING_READINGS = 150
LASTING_SHARE = 0.02
RECURRENCES = 3


def learn_lasting(tx: Tx, asset: Asset) -> None:
    """While learning, take an unlabelled state that lasts or recurs for one more healthy state."""
    period = schedule.learning_period(asset)
    if period is None or asset.model is None:
        return
    found = alarms.find(tx, asset, table.c.provisional, alarms.overlaps(period.start, period.until))
    unlabelled = [row for row in found if row.sensors and not (row.label or row.resembles)]
    leaders = [row.sensors[0]["name"] for row in unlabelled]
    due = {
        row.id
        for row, leader in zip(unlabelled, leaders, strict=True)
        if not row.learnt and leaders.count(leader) >= RECURRENCES
    }
    for episode in asset.state.anomaly.anomalies:
        if episode.alarm not in {row.id for row in unlabelled}:
            continue
        enough = max(LASTING_READINGS, LASTING_SHARE * period.readings)
        # An alarm that began with a change is the changed machine, however its readings are batched.
        earlier = 0 if episode.learnt_at else episode.outliers
        after_change = (
            period.kind == "change" and period.readings - earlier <= schedule.CHANGE_READINGS
        )
        if after_change or episode.outliers - episode.learnt_at >= enough:
            due.add(episode.alarm)
        if episode.alarm in due:
            episode.learnt_at = episode.outliers
    for row in unlabelled:
        if row.id in due and not row.learnt:
            alarms.record(tx, row.id, "learnt as healthy; label it a fault to undo that")
    if due:
        tx.conn.execute(sa.update(table).where(table.c.id.in_(due)).values(learnt=True))
        asset.want_model("learnt a lasting or recurring state", SYSTEM)
