"""Which sensors look like context, and which one says that the machine runs."""

import re
from typing import Any

import numpy as np

from faultwatch.app.arrays import Floats
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring import profiles
from faultwatch.app.training import sampling
from faultwatch.models.svm.imputation import correlation_ratios

READINGS, CELLS = 20_000, 500_000
# A set point takes a few values, holds each, and explains this share of another sensor's variance.
FEW_VALUES, HELD, EXPLAINS = 20, 0.9, 0.3
_SET_POINT = re.compile(
    r"set ?point|setting|sollwert|\b(sp|soll|ref|reference|cmd|command|demand|recipe)\b"
)
_WEATHER = re.compile(
    r"ambient|outdoor|outside|weather|irradia|humidity|aussen|außen|wind ?(speed|dir)|\boat\b"
)
_DRIVE = re.compile(r"run|status|speed|rpm|current|amp|power|\b(on|kw)\b")


def suggest(tx: Tx, asset: Asset, start: int, end: int) -> dict[str, Any]:
    most = min(READINGS, CELLS // max(asset.width, 1))
    parts = [
        stored.read(tx, asset.id, asset.width, *s)
        for s in sampling.sample(tx, asset, [(start, end)], most)
    ]
    values = Rows.join([Rows.empty(asset.width), *parts]).values.clip(-1e100, 1e100)
    columns = {s.name: values[:, s.slot] for s in asset.sensors if s.in_use}
    columns = {
        name: v for name, v in columns.items() if np.count_nonzero(v == v) >= profiles.RUN_SAMPLES
    }
    context = [
        {"sensor": name, "reason": why} for name in columns if (why := _as_context(name, columns))
    ]
    return {"context": context, "running_when": _switch(columns)}


def _as_context(name: str, columns: dict[str, Floats]) -> str | None:
    if _WEATHER.search(_words(name)):
        return "Its name says that it is the weather, which the machine cannot help."
    if _SET_POINT.search(_words(name)):
        return "Its name says that it is a set point."
    known = ~np.isnan(columns[name])
    own, others = columns[name][known], [other for other in columns if other != name]
    levels = len(np.unique(own))
    if not (others and 1 < levels <= FEW_VALUES and np.mean(own[1:] == own[:-1]) >= HELD):
        return None
    rest = np.ma.masked_invalid([columns[other][known] for other in others]).T
    ratios = correlation_ratios(own[:, None], rest.filled(rest.mean(axis=0).filled(0)))[0]
    if ratios.max() < EXPLAINS:
        return None
    return f"It steps among {levels} values, and {others[ratios.argmax()]} follows it."


def _switch(columns: dict[str, Floats]) -> dict[str, Any] | None:
    """Of the sensors that come to rest near zero, one that is named like a drive's, or else the first."""
    rests = {name: profiles.rest_level(v[v == v]) for name, v in columns.items()}
    resting = [name for name, level in rests.items() if level == level]
    if not resting or not (4 * len(resting) >= len(columns) or any(map(_is_drive, resting))):
        return None
    name = max(resting, key=_is_drive)
    values = columns[name][~np.isnan(columns[name])]
    stopped = values <= rests[name]
    # Halfway across the gap, so that a little noise at rest is no start.
    above = (np.quantile(values[stopped], 0.99) + np.quantile(values[~stopped], 0.01)) / 2
    reason = f"It rests near zero for {stopped.mean():.0%} of this stretch."
    return {"sensor": name, "above": float(f"{above:.2g}"), "reason": reason}


def _is_drive(name: str) -> bool:
    return bool(_DRIVE.search(_words(name)))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_.\d]", " ", name).lower()
