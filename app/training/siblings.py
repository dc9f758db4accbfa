"""What a fit takes from the other assets of its type: their baselines, and their labelled faults."""

from dataclasses import dataclass

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import labels, schedule, types
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db import tables
from faultwatch.app.db.database import Tx
from faultwatch.app.scoring import registry
from faultwatch.app.scoring.conditioning import SensorRules
from faultwatch.app.scoring.registry import Model
from faultwatch.app.scoring.stream import Stream
from faultwatch.app.times import SECOND
from faultwatch.app.training import dataset, sampling, selection
from faultwatch.app.training.dataset import Dataset
from faultwatch.models import transfer
from faultwatch.models.arrays import spread_evenly
from faultwatch.models.errors import UnlearnableError
from faultwatch.models.preprocessing.scaling import PAUSE, glitches
from faultwatch.models.transfer import SharedFault

# The source task's size. Once the asset has more readings than this, its own set the tolerances.
SOURCE_READINGS, SOURCE_CELLS = 5000, 600_000
# A shared label is judged by its last readings, of which a few stand for it.
FAULT_READINGS, FAULT_ROWS = 400, 32


@dataclass
class Baseline:
    """A sibling's healthy scans, in the columns of the asset that is being fitted. Counters are
    rates by the second."""

    name: str
    X: Floats
    interval: float
    counters: Flags
    periods: Floats


def baselines(tx: Tx, asset: Asset, data: Dataset) -> list[Baseline]:
    kind = types.of(tx, asset)
    offered = [key for key, _ in kind.baselines] if kind else asset.state.former_siblings
    if not (offered and types.starts_from_siblings(tx, asset)):
        return []
    ids = [key for key in offered if key != asset.id][: types.MOST_BASELINES]
    names = _sent(asset, data)
    found = [
        _baseline(tx, sibling, model, names, SOURCE_READINGS // len(ids))
        for sibling in assets.load_many(tx, tables.assets.c.id.in_(ids))
        if (model := registry.load(tx, sibling, sibling.model))
    ]
    return [baseline for baseline in found if len(baseline.X) >= 2 * schedule.FEWEST_SAMPLES]


def start_from(
    found: list[Baseline], asset: Asset, data: Dataset, random: np.random.RandomState
) -> None:
    """Put the siblings' rows before the asset's own, as the source task."""
    if not found:
        if schedule.is_young(asset) and asset.state.siblings:
            raise UnlearnableError(
                "It has no sensor in common with its siblings, so it waits for readings of its own."
            )
        return
    keywords, own = data.keywords, data.X[data.y == 1]
    weights = keywords["weights"][data.y == 1]
    # A state that was labelled normal is no offset, unless it is nearly all that the asset has shown.
    own = own[weights == 1 if 10 * np.sum(weights == 1) >= np.sum(weights > 1) else weights > 0]
    counters = np.any([baseline.counters for baseline in found], axis=0)
    keywords["periods"] = np.max([keywords["periods"], *(b.periods for b in found)], axis=0)
    movable = ~(keywords["context"] | counters | (keywords["periods"] > 0))
    most = min(SOURCE_READINGS, SOURCE_CELLS // len(movable))
    own = np.where(counters, np.nan, _without_glitches(own))
    stretches = transfer.source_task([b.X for b in found], own, movable, most, random)
    X = np.vstack(stretches)

    if len(data.X) < schedule.FEWEST_SAMPLES:
        theirs = float(np.median([baseline.interval for baseline in found]))
        data.profile.interval = schedule.recent_interval(asset) or theirs
    interval = data.profile.interval / SECOND
    steps = np.concatenate([[2 * PAUSE, *[1] * (len(part) - 1)] for part in stretches]) * interval
    end = (keywords["times"][0] if len(data.X) else asset.span[0] / SECOND) - 2 * PAUSE * interval
    for column in np.flatnonzero(counters):
        counts = np.nancumsum(X[:, column] * interval)
        first = np.fmin.reduce(data.X[:, column], initial=np.nan)
        X[:, column] += counts - counts[-1] + np.nan_to_num(first) - np.nan_to_num(X[:, column])

    gone = schedule.progress(asset, asset.state.periods[0])
    keywords.setdefault("task_progress", gone)
    alone = np.isnan(X).all(axis=0)
    keywords["progress"][alone] = np.minimum(keywords["progress"], gone)[alone]
    tasks = keywords.get("tasks", np.zeros(len(data.X), int))
    keywords["tasks"] = np.r_[np.full(len(X), -1), tasks]
    keywords["times"] = np.r_[end + steps.cumsum() - steps.sum(), keywords["times"]]
    keywords["weights"] = np.r_[np.ones(len(X)), keywords["weights"]]
    keywords["fault_names"] = np.r_[np.full(len(X), None), keywords["fault_names"]]
    data.X, data.y = np.vstack([X, data.X]), np.r_[np.ones(len(X), int), data.y]


def faults(tx: Tx, asset: Asset, data: Dataset) -> dict[int, SharedFault]:
    """By label, each as the model of its own asset sees it."""
    kind, found = types.of(tx, asset), {}
    shared = [entry for entry in kind.faults if entry[0] != asset.id] if kind else []
    for sibling in assets.load_many(tx, tables.assets.c.id.in_({key for key, _ in shared})):
        if not (model := registry.load(tx, sibling, sibling.model)):
            continue
        rules = SensorRules(sibling, model.profile)
        for label in (labels.fetch(tx, number) for key, number in shared if key == sibling.id):
            span = label["start"], label["end"]
            rows = stored.read(tx, sibling.id, sibling.width, *span, FAULT_READINGS, newest=True)
            if not len(rows):
                continue
            stream = Stream.open(tx, sibling, rules, model, int(rows.times[0]))
            if scored := stream.score(rules.scans(rows).rows)[1]:
                statistics = model.scorer.summarise(*scored.window(0, len(scored.times) - 1))
                statistics = statistics[spread_evenly(len(statistics), FAULT_ROWS)]
                seen = SharedFault.seen_by(model.scorer, label["name"], statistics)
                columns = _rearranged(seen.departures, model, _sent(asset, data))
                found[label["id"]] = SharedFault(seen.name, columns)
    return found


def _sent(asset: Asset, data: Dataset) -> list[str | None]:
    """Each column's name, or None for a sensor that the asset has turned out not to have."""
    known = [asset.sensors[slot] for slot in data.slots]
    shown = asset.state.periods[0].readings >= schedule.FEWEST_SAMPLES or not schedule.is_young(
        asset
    )
    return [s.name if asset.state.samples[s.slot] or not shown else None for s in known]


def _baseline(tx: Tx, sibling: Asset, model: Model, names: list[str | None], most: int) -> Baseline:
    healthy = selection.select(tx, sibling).healthy["baseline"]
    stretches = dataset.read(tx, sibling, sampling.sample(tx, sibling, healthy, max(most, 2000)))
    rules, signals = SensorRules(sibling, model.profile), model.scorer.signals
    times, X = dataset.conditioned(tx, sibling, rules, stretches, model.slots)
    if len(X) and signals.counters.any():
        rates = signals.centre + signals.scale * signals.transform(
            X, signals.steps(X, times / SECOND)
        )
        X = np.where(signals.counters, rates / np.where(signals.per_second, 1, signals.interval), X)
    X = _without_glitches(_rearranged(X, model, names))
    counters, periods = np.nan_to_num(
        _rearranged(np.array([signals.counters, signals.period]), model, names)
    )
    X = X[~np.isnan(X).all(axis=1)]
    return Baseline(sibling.name, X, model.profile.interval, counters > 0, periods)


def _rearranged(values: Floats, model: Model, names: list[str | None]) -> Floats:
    """From a model's sensors along the last axis to these. NaN for one that it lacks."""
    columns = {name: column for column, name in enumerate(model.names)}
    padded = np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], axis=-1)
    return padded[..., [columns.get(name or "", -1) for name in names]]


def _without_glitches(X: Floats) -> Floats:
    X = np.clip(X, -1e100, 1e100)
    for column in X.T:
        if len(cells := np.flatnonzero(~np.isnan(column))) >= 2 * schedule.FEWEST_SAMPLES:
            column[cells[glitches(column[cells], sequential=True)]] = np.nan
    return X
