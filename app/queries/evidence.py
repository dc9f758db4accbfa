"""The readings around an alarm, beside what the model that raised it expected of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from faultwatch.app.alarms import records as alarms
from faultwatch.app.arrays import Floats
from faultwatch.app.assets import labels
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.errors import NotFoundError
from faultwatch.app.queries import charts
from faultwatch.app.scoring import registry
from faultwatch.app.scoring.conditioning import SensorRules
from faultwatch.app.scoring.stream import Stream
from faultwatch.app.times import LATEST, SECOND

SENSORS = 4
BUCKETS = 800
# Of a longer alarm, only the onset or the latest part is explained: by rows, and by cells.
ALARM_ROWS = 2_000
ALARM_CELLS = 150_000
MARGIN_ROWS = 90


def around(tx: Tx, alarm_id: int, latest: bool, resembled: bool = False) -> dict[str, Any]:
    """With `resembled`, the same sensors during the labelled fault that is most like it."""
    alarm = alarms.fetch(tx, alarm_id)
    asset = assets.load(tx, alarm.asset_id)
    span, version = (
        (alarm.start_time, LATEST if alarm.end_time is None else alarm.end_time),
        alarm.model,
    )
    if resembled:
        if not alarm.resembled_asset:
            raise NotFoundError("This alarm resembles no labelled fault.")
        label = labels.fetch(tx, alarm.resembled_label)
        asset = assets.load(tx, label["asset_id"])
        span, version = (label["start"], label["end"]), asset.model
    rows, partial = _readings(tx, asset, *span, latest)
    named = [asset.sensor(sensor["name"]) for sensor in alarm.sensors]
    sensors = [s for s in named or asset.sensors if s and (named or s.in_use)][:SENSORS]
    expected, spread = _explain(tx, asset, version, rows)

    start, end = rows.times[[0, -1]].tolist() if len(rows) else [span[0]] * 2
    if alarm.kind == "silent" and not partial:  # the news is in the time with no readings
        end = max(end, tx.now if alarm.end_time is None else alarm.end_time)
    end = max(end, start + SECOND)

    def trace(low: Floats, high: Floats) -> dict[str, Any]:
        return charts.trace(rows.times, rows.times, low, high, start, (end - start) // BUCKETS + 1)

    return {
        "start": start,
        "end": end,
        "partial": partial,
        "score": trace(rows.scores, rows.scores),
        "sensors": [
            {
                "sensor": sensor,
                "trace": trace(rows.values[:, slot], rows.values[:, slot]),
                "band": trace(
                    expected[:, slot] - spread[:, slot], expected[:, slot] + spread[:, slot]
                ),
            }
            for sensor in sensors
            for slot in [sensor.slot]
        ],
        "asset": asset,
    }


def _readings(tx: Tx, asset: Asset, start: int, end: int, latest: bool) -> tuple[Rows, bool]:
    """The alarm's readings with some on either side, and whether they are only a part of it."""
    most = min(ALARM_ROWS, ALARM_CELLS // max(asset.width, 1))
    inside = stored.read(tx, asset.id, asset.width, start, end, most + 1, newest=latest)
    partial = len(inside) > most
    margin = max(MARGIN_ROWS, len(inside) // 3)
    parts = [inside]
    if not (partial and latest):
        before = stored.read(tx, asset.id, asset.width, end=start - 1, limit=margin, newest=True)
        parts.insert(0, before)
    if not partial or latest:
        parts.append(stored.read(tx, asset.id, asset.width, end + 1, limit=margin))
    return Rows.join(parts), partial


def _explain(tx: Tx, asset: Asset, version: int | None, rows: Rows) -> tuple[Floats, Floats]:
    """Expected values and their spreads, by slot. `rows` get this version's scores."""
    expected, spread = np.full((2, *rows.values.shape), np.nan)
    model = registry.load(tx, asset, version) if registry.exists(tx, asset, version) else None
    if model is None or not len(rows):
        return expected, spread
    # A sensor that has been retired since then still explains this alarm.
    then = [
        replace(s, retired=False, role="monitored") if s.slot in model.slots else s
        for s in asset.sensors
    ]
    rules = SensorRules(replace(asset, sensors=then), model.profile)
    found = rules.scans(rows)
    scored = Stream.open(tx, asset, rules, model, int(rows.times[0])).score(found.rows)[1]
    found.share_scores()
    if scored:
        explanation = model.scorer.explain(*scored.window(0, len(scored.times) - 1))
        cells = np.ix_(rows.times.searchsorted(scored.times), np.array(model.slots))
        expected[cells], spread[cells] = explanation.expected, explanation.spread
    return expected, spread
