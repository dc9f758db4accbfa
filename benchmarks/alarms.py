"""Alarms as an operator meets them: files replayed through `faultwatch backtest`, with its defaults."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import datasets, plants
from benchmarks.detector import markdown
from faultwatch.app import backtest
from faultwatch.app.inputs.files import FileOptions, read_file


def replay(
    X: np.ndarray,
    faulty: np.ndarray | None = None,
    train_rows: int | None = None,
    operator: bool = False,
) -> backtest.Result:
    names = [f"sensor {j}" for j in range(X.shape[1])]
    table = np.column_stack(
        [1.7e9 + np.arange(len(X)), X, np.zeros(len(X)) if faulty is None else faulty]
    )
    text = io.BytesIO()
    np.savetxt(text, table, "%.17g", ",", header=",".join(["time", *names, "label"]), comments="")
    with read_file(text.getvalue(), FileOptions(labels="label", decimal=".")) as read:
        return backtest.run(read, train_rows, operator)


def healthy_table(data: Path) -> str:
    with read_file(data / "skab" / "anomaly-free" / "anomaly-free.csv", FileOptions()) as table:
        results = {"SKAB's healthy run, from nothing": backtest.run(table)}
    X = plants.independent(120_000, np.random.default_rng(1))
    results["100,000 independent readings, after 20,000"] = replay(X, train_rows=20_000)
    for name, plant in plants.PLANTS.items():
        X = plant(30_000, np.random.default_rng(1))
        results[f"Simulated, {name}: 10,000 after 20,000"] = replay(X, train_rows=20_000)
    rows = [
        [name, f"{r.outlier[scored].mean():.2%}", len(r.alarms), f"{r.alarm[scored].mean():.2%}"]
        for name, r in results.items()
        for scored in [~np.isnan(r.scores)]
    ]
    return markdown(["Healthy data", "Flagged", "Alarms of any kind", "Time in alarm"], rows)


def skab_table(data: Path) -> str:
    flagged, alarmed, truth, caught = [], [], [], 0
    for path in sorted((data / "skab").glob("[ov]*/*.csv")):
        with read_file(path, FileOptions(labels="anomaly")) as table:
            result = backtest.run(table, 400)
        truth.append(np.not_equal(result.truth, None)[400:])
        flagged.append(result.outlier[400:])
        alarmed.append(result.alarm[400:])
        caught += bool((truth[-1] & alarmed[-1]).any())
    faulty, rows = np.concatenate(truth), []
    for name, flags in (
        ("`outlier`", np.concatenate(flagged)),
        ("`alarm`", np.concatenate(alarmed)),
    ):
        f1 = 2 * (flags & faulty).sum() / (flags.sum() + faulty.sum())
        rows.append([name, f"{f1:.3f}", f"{flags[~faulty].mean():.1%}"])
    rows.append(["Runs whose fault is alarmed", f"{caught} of {len(truth)}", ""])
    return markdown(["SKAB through the service", "F1", "False alarms"], rows)


def operator_table(data: Path) -> str:
    rows = []
    for run in datasets.smd(data):
        X, faulty, start = run.X, run.faulty, run.train
        events = np.cumsum(np.diff(faulty, prepend=False) & faulty) * faulty
        row: list[object] = [run.name]
        for operator in (False, True):
            result = replay(X, faulty, start, operator)
            caught = len(set(events[result.alarm & faulty]))
            row += [
                f"{result.alarm[start:][~faulty[start:]].mean():.1%}",
                f"{caught} of {events.max()}",
            ]
        rows.append([*row, len(result.alarms), result.labels])
    header = [
        "Server",
        "Healthy time in alarm",
        "Faults alarmed",
        "With `--operator`",
        "Faults alarmed",
        "Alarms",
        "Labels",
    ]
    return markdown(header, rows)


def tables(data: Path) -> Iterator[str]:
    for table in (skab_table, healthy_table, operator_table):
        yield table(data)
