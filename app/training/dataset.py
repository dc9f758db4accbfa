"""The arguments of `Detector.fit`, from the readings of the times that were selected."""

from dataclasses import dataclass
from itertools import chain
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
from faultwatch.app.scoring import profiles, scans
from faultwatch.app.scoring.conditioning import CODE, STUCK_SAMPLES, SensorRules
from faultwatch.app.scoring.profiles import Profile
from faultwatch.app.scoring.stream import Stream
from faultwatch.app.spans import Span
from faultwatch.app.times import EARLIEST, LATEST, SECOND, Times
from faultwatch.app.training import angles, sampling, selection
from faultwatch.app.training.selection import Selection
from faultwatch.models.errors import UnlearnableError

# Readings read for one fit. The first is cut down for assets with many sensors.
BASELINE_READINGS = 30_000
BASELINE_CELLS = 3_000_000
LATER_READINGS = 8_000  # for each kind of later period
LABEL_READINGS = 8_000  # for each kind of label
NORMAL_WEIGHT = 10.0


@dataclass
class Dataset:
    slots: list[int]
    profile: Profile
    X: Floats
    y: np.ndarray
    keywords: dict[str, Any]  # of Detector.fit
    recipe: dict[str, Any]
    normal: list[Span]


def gather(tx: Tx, asset: Asset) -> Dataset:
    chosen = selection.select(tx, asset)
    budget = min(BASELINE_READINGS, BASELINE_CELLS // max(asset.width, 1))
    good = _share(tx, asset, chosen.normal)
    for kind, healthy in chosen.healthy.items():
        most = budget if kind == "baseline" else min(LATER_READINGS, budget)
        good += sampling.sample(tx, asset, healthy, most)
    faults = _share(tx, asset, chosen.faults)

    stretches = read(tx, asset, spans.union(good + faults))
    sound = [part for rows in stretches if len(part := rows[spans.cover(good, rows.times)])]
    if not sound and asset.state.siblings:
        return _nothing_yet(asset, chosen)
    if not sound:
        raise UnlearnableError(
            "Every reading of the baseline is in an alarm, or labelled `fault` or `ignore`."
        )
    learnt = spans.union(chain(chosen.normal, *chosen.healthy.values()))
    in_use = np.array([sensor.in_use for sensor in asset.sensors])
    scanned = [scans.group(rows, np.inf).rows for rows in sound]
    profile = profiles.measure(scanned, sampling.survey(tx, asset, learnt), in_use)
    slots = np.flatnonzero(in_use).tolist()
    times, X = conditioned(tx, asset, SensorRules(asset, profile), stretches, slots)
    if not len(X) and asset.state.siblings:
        return _nothing_yet(asset, chosen)
    if not len(X):
        raise UnlearnableError(
            "The baseline has no reading of a running machine from a sensor in use."
        )

    samples = np.sum([(~np.isnan(rows.values[:, slots])).sum(axis=0) for rows in sound], axis=0)
    X[:, samples < schedule.FEWEST_SAMPLES] = np.nan
    _leave_out_other_alarms(tx, asset, chosen, slots, times, X)
    names = np.full(len(X), None, object)
    for label in chosen.labels:
        if label["kind"] == "fault":
            names[spans.cover([(label["start"], label["end"])], times)] = label["name"]
    keywords = _keywords(asset, chosen, slots, times, X) | {"fault_names": names}
    keywords |= _tasks(tx, asset, times) | _new_sensors(asset, slots, samples, times)
    y = np.where(spans.cover(faults, times), -1, 1)
    return Dataset(
        slots, profile, X, y, keywords, _recipe(asset, chosen, good, faults), chosen.normal
    )


def _nothing_yet(asset: Asset, chosen: Selection) -> Dataset:
    """No rows of its own, for an asset that has its siblings' to start from."""
    slots = [sensor.slot for sensor in asset.sensors if sensor.in_use]
    profile = Profile(schedule.recent_interval(asset), *np.full((7, asset.width), np.nan))
    times, X = np.zeros(0, np.int64), np.zeros((0, len(slots)))
    keywords = _keywords(asset, chosen, slots, times, X) | {"fault_names": np.zeros(0, object)}
    keywords |= {"learn_until": np.full(len(slots), np.inf), "progress": np.ones(len(slots))}
    return Dataset(slots, profile, X, times, keywords, _recipe(asset, chosen, [], []), [])


def _keywords(
    asset: Asset, chosen: Selection, slots: list[int], times: Times, X: Floats
) -> dict[str, Any]:
    return {
        "times": times / SECOND,
        "weights": np.where(spans.cover(chosen.normal, times), NORMAL_WEIGHT, 1.0),
        "context": np.array([asset.sensors[slot].role == "context" for slot in slots]),
        "periods": [angles.period(asset.sensors[s], X[:, i]) for i, s in enumerate(slots)],
    }


def _recipe(
    asset: Asset, chosen: Selection, healthy: list[Span], faults: list[Span]
) -> dict[str, Any]:
    return {
        "ranges": chosen.ranges,
        "periods": asset.state.periods,
        "healthy": spans.union(healthy),
        "faults": faults,
        "labels": [label["id"] for label in chosen.labels],
        "settings": asset.settings.model_dump(),
        "newest": chosen.horizon,
    }


def read(tx: Tx, asset: Asset, wanted: list[Span]) -> list[Rows]:
    """The readings of these ranges, without what their sensors sent while they were stuck."""
    stretches = [stored.read(tx, asset.id, asset.width, *span) for span in wanted]
    for alarm in alarms.find(tx, asset, tables.alarms.c.kind == "stuck"):
        slots = [s.slot for s in asset.sensors if any(x["name"] == s.name for x in alarm.sensors)]
        for rows in stretches:
            edges = [alarm.start_time, LATEST if alarm.end_time is None else alarm.end_time]
            first, last = rows.times.searchsorted(edges).tolist()
            if last > first:  # it had been stuck for a while when the alarm began
                rows.values[max(first - STUCK_SAMPLES, 0) : last, slots] = np.nan
    return [rows for rows in stretches if len(rows)]


def _leave_out_other_alarms(
    tx: Tx, asset: Asset, chosen: Selection, slots: list[int], times: Times, X: Floats
) -> None:
    """A label on one alarm says nothing of the sensors of another that stood at the same time."""
    names = [asset.sensors[slot].name for slot in slots]
    for label in chosen.labels:
        if label["alarm"] is None or not labels.teaches(label["kind"], label["alarm_kind"]):
            continue
        found = alarms.find(tx, asset, alarms.overlaps(label["start"], label["end"]))
        own = [attribution.blamed(row.sensors) for row in found if row.id == label["alarm"]]
        teaching = spans.cover(chosen.normal if label["kind"] == "normal" else chosen.faults, times)
        for row in found:
            agreed = label["kind"] == "normal" and (row.learnt or row.label == "normal")
            if row.kind == "anomaly" and not agreed:
                others = attribution.blamed(row.sensors).difference(*own)
                end = min(label["end"], LATEST if row.end_time is None else row.end_time)
                during = spans.cover([(max(label["start"], row.start_time), end)], times)
                X[np.ix_(during & teaching, np.isin(names, list(others)))] = np.nan


def _share(tx: Tx, asset: Asset, labelled: list[Span]) -> list[Span]:
    """Something of every label, however long the others are."""
    each = max(LABEL_READINGS // max(len(labelled), 1), 512)
    return [part for span in labelled for part in sampling.sample(tx, asset, [span], each)]


def conditioned(
    tx: Tx, asset: Asset, rules: SensorRules, stretches: list[Rows], slots: list[int]
) -> tuple[Times, Floats]:
    """The scans of a running machine, as a model sees them."""
    times, values = [np.zeros(0, np.int64)], [np.zeros((0, len(slots)))]
    for rows in (rules.scans(readings).rows for readings in stretches):
        found = Stream.open(tx, asset, rules, None, int(rows.times[0])).score(rows)[0]
        keep = ~np.isnan(rows.values[:, slots]).all(axis=1)
        if found.running is not None:
            keep &= found.running
        times.append(rows.times[keep])
        values.append(np.where(found.where(CODE), np.nan, found.values)[keep][:, slots])
    return np.concatenate(times), np.concatenate(values)


def _tasks(tx: Tx, asset: Asset, times: Times) -> dict[str, Any]:
    query = sa.select(tables.changes.c.time).where(tables.changes.c.asset_id == asset.id)
    tasks = np.sort(np.array(tx.conn.scalars(query).all(), np.int64)).searchsorted(times, "right")
    if tasks[0] == tasks[-1]:
        return {}
    opened = [p for p in asset.state.periods if p.kind == "change" and p.start <= times[-1]]
    gone = schedule.progress(asset, max(opened, key=lambda p: p.order)) if opened else 1.0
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
            # It missed much of the baseline, so it counts as at most half learnt.
            progress[column] = samples[column] / schedule.SENSOR_SAMPLES / 2
    return {"learn_until": until / SECOND, "progress": progress}
