"""What would have alarmed with a baseline, worked out on a copy of the asset that is then thrown away."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from faultwatch.app import spans
from faultwatch.app.actions import baselines, configuration, sensors
from faultwatch.app.alarms import records as alarms
from faultwatch.app.alarms import review
from faultwatch.app.assets import labels
from faultwatch.app.assets import records as assets
from faultwatch.app.db import rows as stored
from faultwatch.app.db import tables
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.db.schema import migrate
from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.ingest.batch import Batch
from faultwatch.app.ingest.pipeline import Ingest
from faultwatch.app.schemas import NewSensor, NewTrial, SettingsChange, SharedSettings, Training
from faultwatch.app.scoring import registry
from faultwatch.app.times import EARLIEST, LATEST, parse_range
from faultwatch.app.tracking.anomalies import Tracker
from faultwatch.app.training import publishing

MOST_CELLS, PART_CELLS, LISTED = 30_000_000, 200_000, 200


def run(location: str, name: str, trial: NewTrial) -> dict[str, Any]:
    """It reads the database at `location` itself, so that it can run in another process."""
    with (
        closing(Database(location)) as source,
        tempfile.TemporaryDirectory(prefix="faultwatch-") as folder,
        closing(Database(str(Path(folder, "trial.db")), lambda: LATEST, durable=False)) as db,
    ):
        migrate(db)
        with source.read() as tx:
            _copy(tx, db, name, trial)
        with db.write() as tx:
            number = baselines.request_model(
                tx, name, Training.model_construct(start=trial.start, end=trial.end)
            )
        publishing.train_now(db, name)
        with db.write() as tx:
            asset = assets.load(tx, name)
            baselines.is_answered(asset, number)
            return _judge(tx, asset, parse_range(trial.start, trial.end, asset.settings.timezone))


def _copy(tx: Tx, db: Database, name: str, trial: NewTrial) -> None:
    asset = assets.load(tx, name)
    if asset.readings * asset.width > MOST_CELLS:
        raise TooLargeError(
            f"A trial takes at most {MOST_CELLS // asset.width:,} readings of this asset."
        )
    switch = [trial.running_when.sensor] if trial.running_when else []
    for unknown in [given for given in trial.context + switch if not asset.sensor(given)]:
        raise InvalidError(f"{name!r} has no sensor {unknown!r}.", "context")
    settings = asset.settings.model_dump(include=set(SharedSettings.model_fields))
    with db.write() as copy:
        baselines.await_choice(copy, name)
        for sensor in asset.sensors:
            role = "context" if sensor.name in trial.context else "monitored"
            new = {"name": sensor.name, "role": role if sensor.in_use else "ignored"}
            sensors.add(
                copy,
                name,
                NewSensor.model_validate(new | {"unit": sensor.unit, "period": sensor.period}),
            )
        configuration.configure(
            copy, name, SettingsChange(**settings | {"running_when": trial.running_when})
        )
        for label in labels.find(tx, asset, EARLIEST, LATEST):
            if labels.teaches(label["kind"], label["alarm_kind"]):
                kept = {
                    key: label[key]
                    for key in ("start_time", "end_time", "kind", "name", "author", "created")
                }
                copy.conn.execute(tables.labels.insert().values(asset_id=1, **kept))
    ingest, names = Ingest(db), tuple(sensor.name for sensor in asset.sensors)
    for rows in stored.pages(
        tx, asset.id, asset.width, *asset.span, PART_CELLS // max(asset.width, 8)
    ):
        batch = Batch(len(rows), history=True)
        batch.add([name] * len(rows), names, rows.times, rows.values, np.arange(len(rows)))
        ingest(batch)


def _judge(tx: Tx, asset: assets.Asset, baseline: spans.Span) -> dict[str, Any]:
    alarms.remove(tx)
    asset.state.anomaly, model = Tracker(), registry.load(tx, asset, asset.model)
    judged = 0
    for start, end in spans.without([asset.span], [baseline]):
        count = stored.count(tx, asset.id, start, end)
        review.review(tx, asset, model, start, None if end == asset.span[1] else end, most=count)
        judged += count
    found = [alarms.view(row, tx.now) for row in alarms.find(tx, asset)]
    covered = spans.union((x["start"], LATEST if x["end"] is None else x["end"]) for x in found)
    alarmed = sum(stored.count(tx, asset.id, *span) for span in spans.without(covered, [baseline]))
    kept = ("kind", "start", "end", "peak_score", "sensors")
    return {
        "baseline": asset.readings - judged,
        "judged": judged,
        "in_alarm": alarmed / max(judged, 1),
        "count": len(found),
        "alarms": [{key: alarm[key] for key in kept} for alarm in found[:LISTED]],
    }
