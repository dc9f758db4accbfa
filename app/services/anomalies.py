"""Anomaly alarms: which sensors are behind one, when it has got worse, and when it is learnt."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from faultwatch.app.db.database import SYSTEM, Tx
from faultwatch.app.db.rows import Floats
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.services import alarms, life
from faultwatch.app.services.asset import Asset
from faultwatch.app.services.episodes import REVIEW_READINGS, Episode
from faultwatch.app.services.stream import Scored
from faultwatch.models.scorer import Explanation

SENSORS_LISTED = 10
WORSE = 2.0
# Smoothed scores take this many readings to reach their level, which is not yet getting worse.
SETTLING_READINGS = 32
FAR_WORSE = 6.0
# While learning, a state is learnt once it has lasted this long (or this share of the period so
# far), or when the same sensor leads its third alarm.
LASTING_READINGS = 150
LASTING_SHARE = 0.02
RECURRENCES = 3


def opening(asset: Asset, scored: Scored, row: int, episode: Episode) -> dict[str, Any]:
    """The columns of a new alarm."""
    episode.noticed_sensors = _leaders(_look(asset, scored, row, episode))
    episode.noticed_level, episode.noticed_at = episode.peak, episode.readings
    period = life.learning_period(asset)
    provisional = period is not None and episode.last >= period.start
    return {"model": scored.model.version, "provisional": provisional, **findings(episode)}


def review(tx: Tx, asset: Asset, scored: Scored, row: int, episode: Episode, quiet: bool) -> None:
    recent = _look(asset, scored, row, episode)
    if episode.alarm is None:
        return
    settling = episode.readings - episode.noticed_at <= SETTLING_READINGS
    if settling and episode.level < FAR_WORSE * episode.noticed_level:
        episode.noticed_level = episode.level  # and not the leap with which a step begins
        episode.noticed_sensors = sorted({*episode.noticed_sensors, *_leaders(recent)})
        return
    if episode.level >= WORSE * episode.noticed_level:
        why = "got clearly worse"
    elif recent and sum(recent.get(name, 0) for name in episode.noticed_sensors) < 0.3:
        why = "other sensors took over"
    else:
        return
    episode.noticed_level = max(episode.noticed_level, episode.level)
    episode.noticed_at = episode.readings
    episode.noticed_sensors = sorted({*episode.noticed_sensors, *_leaders(recent)})
    # The news is in the present readings: let them, and not the long past, rank the sensors.
    total = sum(episode.weights.values())
    episode.weights = {name: weight / total for name, weight in episode.weights.items()}
    episode.verdicts.clear()
    episode.sightings = {name: [*seen[:2], 0] for name, seen in episode.sightings.items()}
    _look(asset, scored, row, episode)
    alarms.update(tx, episode.alarm, **findings(episode))
    alarms.escalate(tx, episode.alarm, why, quiet)


def findings(episode: Episode) -> dict[str, Any]:
    total = sum(episode.weights.values()) or 1.0
    ranked = sorted(episode.weights.items(), key=lambda item: -item[1])[:SENSORS_LISTED]
    sensors = [
        {"name": name, "share": weight / total, "observed": observed, "expected": expected}
        for name, weight in ranked
        for observed, expected, _ in [episode.sightings.get(name, (None, None, 0))]
    ]
    verdict = max(episode.verdicts, key=episode.verdicts.__getitem__, default="")
    return {
        "score": episode.score,
        "peak_score": episode.peak,
        "sensors": sensors,
        "resembles": verdict or None,
    }


def learn_lasting(tx: Tx, asset: Asset) -> None:
    """While learning, take an unlabelled state that lasts or recurs for one more healthy state."""
    period = life.learning_period(asset)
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
    episode = asset.state.anomaly.episode
    if episode and episode.alarm in {row.id for row in unlabelled}:
        enough = max(LASTING_READINGS, LASTING_SHARE * period.readings)
        # An alarm that began with a change is the changed machine, however its readings are batched.
        earlier = 0 if episode.learnt_at else episode.outliers
        after_change = period.kind == "change" and period.readings - earlier <= life.CHANGE_READINGS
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


def _look(asset: Asset, scored: Scored, row: int, episode: Episode) -> dict[str, float]:
    """Add the latest readings to the episode's account, and return their shares by sensor."""
    scorer = scored.model.scorer
    window = scored.window(row - min(REVIEW_READINGS, episode.outliers) + 1, row)
    frame, _, skip = window
    explanation = scorer.explain(*window)
    shares = explanation.shares.mean(axis=0)
    level = float(scored.scores[row])
    recent = {}
    for column in np.argsort(-shares)[: 2 * SENSORS_LISTED]:
        if shares[column] > 0 and not np.isnan(frame[-1, column]):
            name = asset.sensors[scored.model.slots[column]].name
            recent[name] = share = float(shares[column])
            # Strong readings say the most about the cause.
            episode.weights[name] = episode.weights.get(name, 0) + share * min(level, 1e6) ** 2
            if (seen := _furthest(frame[skip:], explanation, column)) and (
                seen[2] >= episode.sightings.get(name, seen)[2]
            ):
                episode.sightings[name] = seen
    if scorer.faults:
        verdict = scorer.resembles(*window) or ""
        episode.verdicts[verdict] = episode.verdicts.get(verdict, 0) + len(frame) - skip
    return recent


def _furthest(observed: Floats, explanation: Explanation, column: int) -> list[float] | None:
    values, expected = observed[:, column], explanation.expected[:, column]
    with np.errstate(all="ignore"):
        misses = np.minimum(np.abs(values - expected) / explanation.spread[:, column], 1e300)
    row = int(np.nan_to_num(misses, nan=-1).argmax())
    seen = [float(values[row]), float(expected[row]), float(misses[row])]
    return seen if np.isfinite(seen).all() else None


def _leaders(shares: dict[str, float]) -> list[str]:
    """The fewest sensors that make up most of the score."""
    leaders, total = [], 0.0
    for name in sorted(shares, key=lambda name: -shares[name]):
        leaders.append(name)
        if (total := total + shares[name]) >= 0.7:
            break
    return leaders
