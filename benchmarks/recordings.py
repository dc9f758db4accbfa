"""Recordings of real plants for the scorecard, with faults of a known size added to them."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from faultwatch.app.times import SECOND, parse_time
from faultwatch.models.arrays import Array, Mask, runs

# Readings after a fault that count as neither healthy nor faulty.
RECOVERY = 70
# An added fault's size, in baseline ranges.
ADDED = (("gross", 1.0), ("subtle", 0.25))


class Fault(NamedTuple):
    kind: str
    start: int
    end: int  # the row after its last
    sensor: str | None = None  # None for a real one


@dataclass
class Recording:
    source: str
    sensors: list[str]
    context: list[str]
    times: Array
    values: Array
    baseline: int  # the number of leading rows that are pinned
    healthy: Mask
    faults: list[Fault]


def recordings(folder: Path, seeds: Iterable[int | None], only: str = "") -> Iterator[Recording]:
    """A seed of None adds no faults."""
    manifest = json.loads((folder / "manifest.json").read_text())
    for seed in seeds:
        for number, entry in enumerate(manifest):
            if entry["file"].startswith(only):
                plant = _read(folder, entry)
                if seed is not None:
                    _add_faults(plant, np.random.default_rng(1000 * seed + number))
                plant.healthy[: plant.baseline] = False
                for fault in plant.faults:
                    plant.healthy[fault.start : fault.end + RECOVERY] = False
                yield plant


def _read(folder: Path, entry: dict[str, Any]) -> Recording:
    path = folder / entry["file"]
    cells = np.loadtxt(path, object, comments=None, delimiter=",", quotechar='"', encoding="utf-8")
    header, cells = cells[0].tolist(), cells[1:]
    times = np.array([parse_time(text) for text in cells[:, 0]]) / SECOND
    in_order = np.diff(np.maximum.accumulate(times), prepend=-np.inf) > 0
    cells, labels = cells[in_order], cells[in_order, -1]
    real = [
        Fault("real", int(rows[0]), int(rows[-1]) + 1)
        for rows in runs(labels != "0")
        if set(labels[rows]) != {"?"}
    ]
    return Recording(
        Path(entry["file"]).parts[0],
        header[1:-1],
        entry["context"],
        times[in_order],
        np.frompyfunc(_number, 1, 1)(cells[:, 1:-1]).astype(float),
        int(in_order[: entry["train_rows"]].sum()),
        labels == "0",
        real,
    )


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _add_faults(plant: Recording, random: np.random.Generator) -> None:
    """Gross and subtle in turn: a ramp in one sensor, away from its middle, and then as long a hold."""
    baseline, rows = plant.values[: plant.baseline], len(plant.times)
    candidates = [
        column
        for column, sensor in enumerate(plant.sensors)
        if sensor not in plant.context and _is_analogue(baseline[:, column])
    ]
    ramp = min(max(int(plant.healthy[plant.baseline :].sum()) // 40, 30), 250)
    shape = np.r_[np.arange(ramp) / ramp, np.ones(ramp)]
    spacing = max((rows - plant.baseline) // 12, 5 * ramp, len(shape) + 3 * RECOVERY)
    start, turn = plant.baseline + ramp, int(random.integers(len(ADDED)))
    while candidates and (end := start + len(shape)) + RECOVERY < rows:
        column = int(random.choice(candidates))
        values = plant.values[start:end, column]
        clear = plant.healthy[start - RECOVERY : end + RECOVERY].all()
        if clear and np.isnan(values).mean() <= 0.2:
            kind, size = ADDED[turn % len(ADDED)]
            low, high = np.nanquantile(baseline[:, column], [0.001, 0.999])
            upwards = 2 * np.nanmedian(values[ramp:]) >= low + high
            values += shape * size * (high - low if upwards else low - high)
            plant.healthy[start:end] = False
            plant.faults.append(Fault(kind, start, end, plant.sensors[column]))
            start, turn = start + spacing, turn + 1
        else:
            start += ramp


def _is_analogue(values: Array) -> bool:
    """Neither a switch nor a counter."""
    values = values[~np.isnan(values)]
    return len(np.unique(values)) >= 30 and bool(np.mean(values[1:] < values[:-1]) > 0.03)
