"""What a model learns from: the baseline's readings, with labels laid over and alarms left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from faultwatch.app import spans
from faultwatch.app.alarms import attribution
from faultwatch.app.alarms import records as alarms
from faultwatch.app.arrays import Floats
from faultwatch.app.assets import labels, schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db import tables
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring import profiles
from faultwatch.app.scoring.conditioning import SensorRules, lead_in
from faultwatch.app.scoring.profiles import Profile
from faultwatch.app.spans import Span
from faultwatch.app.times import EARLIEST, LATEST, SECOND, Times
from faultwatch.app.training import angles, sampling

# Readings read for one fit. The first is cut down for assets with many sensors.
BASELINE_READINGS = 30_000
BASELINE_CELLS = 3_000_000
LATER_READINGS = 8_000  # for each kind of later period
LABEL_READINGS = 8_000  # for each kind of label
NORMAL_WEIGHT = 10.0
# A first upload longer than this is not all taken on trust: the model learns its first part,
# and then looks for alarms in the rest.
TRUSTED_READINGS = 500
TRUSTED_SHARE = 0.4
REVIEWED_READINGS = 2_000


@dataclass
class Dataset:
    slots: list[int]
    profile: Profile
    X: Floats
    y: np.ndarray
    keywords: dict[str, Any]  # of Detector.fit
    recipe: dict[str, Any]


def gather(tx: Tx, asset: Asset) -> Dataset:
    """Raises ValueError, with a sentence for users, where there is nothing to learn from."""
    newest = _trusted_until(tx, asset)
    periods = asset.state.periods
    known = labels.find(tx, asset, EARLIEST, newest)
    labelled = {
        kind: spans.union((x["start"], min(x["end"], newest)) for x in known if x["kind"] == kind)
        for kind in ("fault", "normal", "ignore")
    }
    barred = labelled["fault"] + labelled["ignore"]
    normal = spans.without(labelled["normal"], barred)
    suspect = barred + _alarmed(tx, asset)

    def healthy(*kinds: str) -> list[Span]:
        found = [
            (max(p.start, asset.span[0]), min(p.until, newest))
            for p in periods
            if p.kind in kinds and (p.kind != "sensor" or p.readings >= schedule.FEWEST_SAMPLES)
        ]
        return spans.without(found, suspect)

    baseline = healthy("baseline", "pinned")
    budget = min(BASELINE_READINGS, BASELINE_CELLS // max(asset.width, 1))
    good = sampling.sample(tx, asset, baseline, budget)
    for kind in ("change", "sensor"):
        good += sampling.sample(tx, asset, healthy(kind), min(LATER_READINGS, budget))
    good += _share(tx, asset, normal)
    faults = _share(tx, asset, spans.without(labelled["fault"], labelled["ignore"]))

    stretches = [
        stored.read(tx, asset.id, asset.width, *span) for span in spans.union(good + faults)
    ]
    stretches = [rows for rows in stretches if len(rows)]
    sound = [part for rows in stretches if len(part := rows[spans.cover(good, rows.times)])]
    if not sound:
        raise ValueError(
            "Every reading of the baseline is in an alarm, or labelled `fault` or `ignore`."
        )
    learnt = spans.union(baseline + healthy("change", "sensor") + normal)
    usual = profiles.measure(sound, sampling.survey(tx, asset, learnt))
    slots = [sensor.slot for sensor in asset.sensors if sensor.in_use]
    times, X = _conditioned(tx, asset, SensorRules(asset, usual), stretches, slots)
    if not len(X):
        raise ValueError("The baseline has no reading of a running machine from a sensor in use.")

    samples = sum((~np.isnan(rows.values[:, slots])).sum(axis=0) for rows in sound) + np.zeros(
        len(slots)
    )
    X[:, samples < schedule.FEWEST_SAMPLES] = np.nan

    _leave_out_other_alarms(tx, asset, known, slots, times, X)
    names = np.full(len(X), None, object)
    for label in known:
        if label["kind"] == "fault":
            names[spans.cover([(label["start"], label["end"])], times)] = label["name"]
    keywords = {
        "times": times / SECOND,
        "fault_names": names,
        "weights": np.where(spans.cover(normal, times), NORMAL_WEIGHT, 1.0),
        "context": np.array([asset.sensors[slot].role == "context" for slot in slots]),
        "periods": [angles.period(asset.sensors[s], X[:, i]) for i, s in enumerate(slots)],
        **_tasks(tx, asset, times),
        **_new_sensors(asset, slots, samples, times),
    }
    recipe = {
        "ranges": spans.union(
            (max(p.start, asset.span[0]), min(p.until, newest))
            for p in periods
            if p.kind != "sensor"
        ),
        "healthy": spans.union(good),
        "faults": faults,
        "labels": [label["id"] for label in known],
        "settings": asset.settings.model_dump(),
        "newest": newest,
    }
    return Dataset(slots, usual, X, np.where(spans.cover(faults, times), -1, 1), keywords, recipe)


def _trusted_until(tx: Tx, asset: Asset) -> int:
    newest = asset.span[1]
    period = schedule.learning_period(asset)
    if asset.model is not None or period is None or period.kind != "baseline":
        return newest
    if period.readings <= TRUSTED_READINGS or asset.training_error:
        return newest
    reviewed = min(int((1 - TRUSTED_SHARE) * period.readings), REVIEWED_READINGS)
    return int(stored.read(tx, asset.id, asset.width, limit=reviewed + 1, newest=True).times[0])


def _alarmed(tx: Tx, asset: Asset) -> list[Span]:
    """Alarms' readings, except where someone has vouched for them or learning has taken them in."""
    table = tables.alarms
    periods = asset.state.periods
    during = alarms.overlaps(min(p.start for p in periods), max(p.until for p in periods))
    result: list[Span] = []
    for row in alarms.find(tx, asset, table.c.kind.in_(["anomaly", "limit", "unfamiliar"]), during):
        start, end = row.start_time, LATEST if row.end_time is None else row.end_time
        if (
            row.learnt
        ):  # but if it stood across a change, its first part is the fault that was mended
            changes = [p.start for p in periods if p.kind == "change" and start < p.start <= end]
            end = min(changes, default=start) - 1
        result.append((start, end))
    return spans.without(result, [(p.start, p.until) for p in periods if p.kind == "pinned"])


def _leave_out_other_alarms(
    tx: Tx, asset: Asset, known: list[dict[str, Any]], slots: list[int], times: Times, X: Floats
) -> None:
    """A label on one alarm says nothing of the sensors of another that stood at the same time."""
    names = [asset.sensors[slot].name for slot in slots]
    for label in known:
        if label["alarm"] is None:
            continue
        found = alarms.find(tx, asset, alarms.overlaps(label["start"], label["end"]))
        own = [attribution.blamed(row.sensors) for row in found if row.id == label["alarm"]]
        for row in found:
            if row.kind == "anomaly" and not row.learnt and row.label != "normal":
                others = attribution.blamed(row.sensors).difference(*own)
                end = min(label["end"], LATEST if row.end_time is None else row.end_time)
                during = spans.cover([(max(label["start"], row.start_time), end)], times)
                X[np.ix_(during, np.isin(names, list(others)))] = np.nan


def _share(tx: Tx, asset: Asset, labelled: list[Span]) -> list[Span]:
    """Something of every label, however long the others are."""
    each = max(LABEL_READINGS // max(len(labelled), 1), 512)
    return [part for span in labelled for part in sampling.sample(tx, asset, [span], each)]


def _conditioned(
    tx: Tx, asset: Asset, rules: SensorRules, stretches: list[Rows], slots: list[int]
) -> tuple[Times, Floats]:
    times, values = [], []
    for rows in stretches:
        conditioner, lead = lead_in(tx, asset, rules, int(rows.times[0]), 1)
        if len(lead):
            conditioner.advance(lead.times, lead.values)
        conditioned = conditioner.advance(rows.times, rows.values)
        keep = ~np.isnan(rows.values[:, slots]).all(axis=1)
        if conditioned.running is not None:
            keep &= conditioned.running
        times.append(rows.times[keep])
        values.append(conditioned.values[keep][:, slots])
    return np.concatenate(times), np.concatenate(values)


def _tasks(tx: Tx, asset: Asset, times: Times) -> dict[str, Any]:
    query = sa.select(tables.changes.c.time).where(tables.changes.c.asset_id == asset.id)
    tasks = np.sort(np.array(tx.conn.scalars(query).all(), np.int64)).searchsorted(times, "right")
    if tasks[0] == tasks[-1]:
        return {}
    opened = [p for p in asset.state.periods if p.kind == "change" and p.start <= times[-1]]
    gone = schedule.progress(asset, max(opened, key=lambda p: p.start)) if opened else 1.0
    return {"tasks": tasks, "task_progress": gone}


def _new_sensors(asset: Asset, slots: list[int], samples: Floats, times: Times) -> dict[str, Any]:
    periods = asset.state.periods
    own = {period.key: period for period in periods if period.kind == "sensor"}
    shared = max(period.until for period in periods if period.kind != "sensor")
    until, progress = np.full(len(slots), shared), np.ones(len(slots))
    for column, slot in enumerate(slots):
        joined = asset.state.joined.get(asset.sensors[slot].name, EARLIEST)
        if slot in own:
            until[column] = max(shared, own[slot].until)
            progress[column] = schedule.progress(asset, own[slot])
        elif samples[column] < schedule.SENSOR_SAMPLES and (times < joined).mean() > 0.25:
            progress[column] = (
                samples[column] / schedule.SENSOR_SAMPLES / 2
            )  # it missed much of the baseline
    return {"learn_until": until / SECOND, "progress": progress}
