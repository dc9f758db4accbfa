"""When each sensor's trend reaches its limit.

Forecasts follow from the stored readings. They are kept on the asset's row, so that a whole fleet
can be listed and sorted, and are worked out afresh for whoever asks about a few assets.
"""

import time
from typing import Any

import numpy as np
import sqlalchemy as sa

from faultwatch.app import spans
from faultwatch.app.arrays import Floats
from faultwatch.app.assets import labels
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db import summaries
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.db.tables import assets as table
from faultwatch.app.db.tables import changes, features
from faultwatch.app.scoring import registry
from faultwatch.app.scoring.profiles import ERROR_CODES
from faultwatch.app.times import EARLIEST, LATEST, SECOND, Times
from faultwatch.models.trend import at_peak, time_to_limit

Forecasts = dict[str, dict[str, Any]]

# A history is seen through this many of its chunks, or the last values of this many, and its end whole.
WHOLE_READINGS, WHOLE_CELLS, BLOCKS = 20_000, 1_000_000, 2000
# The seconds that one request, or one step in the background, spends on those that are out of date.
BUDGET = 0.1
_LIMITED = sa.exists().where(
    features.c.asset_id == table.c.id, features.c.low.is_not(None) | features.c.high.is_not(None)
)


def of(tx: Tx, found: list[Asset]) -> dict[int, Forecasts]:
    """By asset and sensor."""
    limited = {a.id: a for a in found if any(sensor.has_limits for sensor in a.sensors)}
    query = sa.select(table.c.id, table.c.forecasts, table.c.forecast_revision)
    result, deadline = {}, time.monotonic() + BUDGET
    for key, kept, revision in tx.conn.execute(query.where(table.c.id.in_(limited))).all():
        stale = revision != limited[key].revision and time.monotonic() < deadline
        result[key] = work_out(tx, limited[key]) if stale else kept or {}
    return result


def renew(db: Database) -> None:
    """Bring the kept forecasts up to date, first those that have missed the most changes."""
    behind, renewed = table.c.revision - table.c.forecast_revision, []
    with db.read(current=False) as tx:
        query = sa.select(table.c.id).where(behind != 0, _LIMITED | table.c.forecasts.is_not(None))
        deadline = time.monotonic() + BUDGET
        for key in tx.conn.scalars(query.order_by(behind.desc()).limit(100)).all():
            if time.monotonic() < deadline:
                asset = assets.load(tx, key)
                renewed.append((key, work_out(tx, asset) or sa.null(), asset.revision))
    if renewed:
        with db.write(current=False) as tx:
            for key, found, revision in sorted(renewed, key=lambda entry: entry[0]):
                row = table.update().where(table.c.id == key)
                tx.conn.execute(row.values(forecasts=found, forecast_revision=revision))


def work_out(tx: Tx, asset: Asset) -> Forecasts:
    sensors = [s for s in asset.sensors if s.has_limits and not s.period]
    if not (sensors and asset.readings):
        return {}
    found, newest, views = {}, asset.span[1], _views(tx, asset)
    for sensor in sensors:
        context = [
            s.slot for s in asset.sensors if s.in_use and s.role == "context" and s is not sensor
        ]
        limits = [(1, sensor.high), (-1, sensor.low)]
        for sign, limit in [(sign, limit) for sign, limit in limits if limit is not None]:
            before = -np.inf
            for times, values in views:
                known = ~np.isnan(column := values[:, sensor.slot])
                known &= ~np.isin(np.abs(column), ERROR_CODES)
                ages, seen = (
                    (times[known] - newest) / SECOND,
                    sign * column[known].clip(-1e100, 1e100),
                )
                series = ages, at_peak(ages, seen, values[:, context][known])
                ahead = time_to_limit(*series, sign * limit, before)
                if ahead and ahead.latest > 0:  # or the sensor has long been silent
                    moments = (min(newest + int(seconds * SECOND), LATEST) for seconds in ahead)
                    found[sensor.name] = {
                        "limit": limit,
                        **dict(zip(ahead._fields, moments, strict=True)),
                    }
                    break
                older = series[1][times[known] < views[-1][0][0]]
                before = float(np.quantile(older, 0.99)) if len(older) else before
    return found


def _views(tx: Tx, asset: Asset) -> list[tuple[Times, Floats]]:
    """A sample of all its running since the last maintenance, if that is long, and then its end."""
    latest = sa.select(sa.func.max(changes.c.time)).where(changes.c.asset_id == asset.id)
    start = tx.conn.scalar(latest) or EARLIEST
    most = min(WHOLE_READINGS, WHOLE_CELLS // asset.width)
    rows = stored.read(tx, asset.id, asset.width, start, limit=most, newest=True)
    views = [(rows.times, rows.values)]
    if len(rows) == most:
        blocks = summaries.read(tx, asset.id, asset.width, start, LATEST, BLOCKS)
        views.insert(0, (blocks.last_times, blocks.final_values))

    ignored, when = labels.ranges(tx, asset, "ignore"), asset.settings.running_when
    switch, model = when and asset.sensor(when.sensor), registry.load(tx, asset, asset.model)
    result = []
    for times, values in views:
        left_out = spans.cover(ignored, times)
        if when and switch:
            heard = np.where(np.isnan(values[:, switch.slot]), 0, np.arange(len(times)))
            left_out |= values[np.maximum.accumulate(heard), switch.slot] <= when.above
        elif model:
            left_out |= model.profile.activity(values[:, model.slots], model.slots)[1]
        result.append((times[~left_out], values[~left_out]))
    return [view for view in result if len(view[0])]
