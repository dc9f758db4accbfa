"""How well `Detector` detects, with its defaults, on public data and on simulated plants.

Every function that ends in `_table` returns Markdown. `python -m benchmarks.detector DATA` prints
them all. Scoring is causal, and there is no point adjustment.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM
from threadpoolctl import threadpool_limits

from benchmarks import datasets, plants
from faultwatch.models import Detector
from faultwatch.models.arrays import Array, Mask

FAULT_COUNTS = (5, 10, 20)
TARGET_ROWS = (5, 10, 20, 50, 100, 200, 400)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def scores(run: datasets.Run) -> Array:
    """The scores of the rows after a run's baseline."""
    times = None if run.times is None else run.times[: run.train]
    scorer = Detector().fit(run.X[: run.train], times=times).scorer_
    return scorer.score(run.X, run.times, skip=run.train)


def skab_table(data: Path) -> str:
    runs = datasets.skab(data)
    results = [(scores(run) > 1, run.faulty[run.train :]) for run in runs]

    def pooled(chosen: list[tuple[Mask, Mask]]) -> list[str]:
        flagged, faulty = (np.concatenate(column) for column in zip(*chosen, strict=True))
        f1 = 2 * (flagged & faulty).sum() / (flagged.sum() + faulty.sum())
        return [f"{f1:.3f}", f"{flagged[~faulty].mean():.2%}", f"{1 - flagged[faulty].mean():.2%}"]

    return markdown(
        ["SKAB", "F1", "False alarms", "Missed"],
        [
            [f"All {len(runs)} runs", *pooled(results)],
            ["The 16 held aside at first", *pooled(results[3::2])],
        ],
    )


def tep_table(data: Path) -> str:
    scorer = Detector().fit(datasets.tep_baseline(data)).scorer_
    flags = [scorer.score(datasets.tep_test(data, fault)) > 1 for fault in range(22)]
    start = datasets.TEP_FAULT_START
    false = np.concatenate([flags[0], *(run[:start] for run in flags[1:])]).mean()
    groups = {
        "The 17 detectable faults": datasets.TEP_DETECTABLE,
        "The 8 held aside at first": (2, 6, 7, 11, 12, 14, 18, 20),
        "All 21 faults": range(1, 22),
    }
    return markdown(
        ["Tennessee Eastman", "Detected", "False alarms"],
        [
            [name, f"{np.mean([flags[fault][start:] for fault in faults]):.2%}", f"{false:.2%}"]
            for name, faults in groups.items()
        ],
    )


def _rivals(train: Array, test: Array) -> list[Array]:
    """scikit-learn's one-class SVM and isolation forest, and Hotelling's T²."""
    scaler = StandardScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    return [
        -OneClassSVM(nu=0.1).fit(train).decision_function(test),
        -IsolationForest(random_state=0).fit(train).score_samples(test),
        ((test @ np.linalg.pinv(np.cov(train.T))) * test).sum(axis=1),
    ]


def smd_table(data: Path) -> str:
    rows, precisions = [], []
    for run in datasets.smd(data):
        ours, faulty = scores(run), run.faulty[run.train :]
        methods = [ours, *_rivals(run.X[: run.train], run.X[run.train :])]
        precisions.append([average_precision_score(faulty, method) for method in methods])
        flagged = f"{(ours[~faulty] > 1).mean():.2%}"
        rows.append([run.name, *(f"{p:.3f}" for p in precisions[-1]), flagged])
    means = np.mean(precisions, axis=0)
    rows.append(["Mean", *(f"{p:.3f}" for p in means), ""])
    rows.append(["Over the best rival", f"{means[0] / means[1:].max():.2f} times", "", "", "", ""])
    methods_named = ["Faultwatch", "One-class SVM", "Isolation forest", "Hotelling's T²"]
    return markdown(["SMD, average precision", *methods_named, "Healthy flagged"], rows)


def plants_table(seeds: Sequence[int] = (101, 102, 103)) -> str:
    """Healthy readings flagged, and how much of a step in one sensor is caught."""
    rows, flagged, n = [], [], 10_000
    for name, plant in plants.PLANTS.items():
        results = []
        for seed in seeds:
            X = plant(2 * n, np.random.default_rng(seed))
            scorer = Detector().fit(X[:n]).scorer_
            sensor, stepped = min(1, X.shape[1] - 1), np.arange(2000) % 400 >= 300
            faulty = X[n : n + 2000].copy()
            faulty[stepped, sensor] += 4 * X[:n, sensor].std()
            caught = scorer.score(faulty)[stepped] > 1
            results.append([(scorer.score(X, skip=n) > 1).mean(), caught.mean()])
        false, hits = np.mean(results, axis=0)
        flagged.append(false)
        rows.append([name, f"{false:.2%}", f"{hits:.0%}"])
    rows.append(["Median", f"{np.median(flagged):.2%}", ""])
    return markdown(["Simulated plant", "Healthy flagged", "A step of 4 sd caught"], rows)


def pump_table(seeds: Sequence[int] = (101, 102, 103)) -> str:
    results = []
    for seed in seeds:
        random = np.random.default_rng(seed)
        scorer = Detector().fit(plants.on_off(5000, random)).scorer_
        tests = plants.on_off(20_000, random), plants.pump(np.full(500, 0.5), random)
        results.append([(scorer.score(X) > 1).mean() for X in tests])
    cells = [f"{share:.2%}" for share in np.mean(results, axis=0)]
    return markdown(["On/off pump", "Healthy flagged", "Halfway state flagged"], [["", *cells]])


def calibration_table(seed: int = 101) -> str:
    random = np.random.default_rng(seed)
    baseline, later = plants.independent(20_000, random), plants.independent(100_000, random)
    rows = []
    for rate in (0.01, 0.001, 0.0001):
        flags = Detector(rate).fit(baseline).predict(later) < 0
        longest = np.diff(np.flatnonzero(np.r_[True, ~flags, True])).max() - 1
        rows.append([rate, f"{flags.mean():.5f}", longest])
    return markdown(["Independent readings: rate asked", "Flagged", "Most in a row"], rows)


def balanced_table(data: Path) -> str:
    """GRKneg's Table III, and points 20 standard deviations out in random directions."""
    splits = datasets.grkneg_splits(data)
    gmeans, passed = np.zeros((2, len(splits), len(FAULT_COUNTS)))
    for i, split in enumerate(splits):
        random = np.random.default_rng(split.number)
        faults = random.permutation(np.flatnonzero(split.y_train == -1))
        healthy = np.flatnonzero(split.y_train == 1)
        far = random.normal(size=(100, split.X_train.shape[1]))
        far *= 20 / np.linalg.norm(far, axis=1, keepdims=True)  # the data are standardised
        for j, count in enumerate(FAULT_COUNTS):
            rows = np.r_[healthy, faults[:count]]
            detector = Detector("balanced", sequential=False)
            detector.fit(split.X_train[rows], split.y_train[rows])
            right = detector.predict(split.X_test) == split.y_test
            gmeans[i, j] = 100 * np.sqrt(
                right[split.y_test > 0].mean() * right[split.y_test < 0].mean()
            )
            passed[i, j] = (detector.predict(far) > 0).mean()
    aside = np.array([split.number >= 2 for split in splits])
    return markdown(
        ["GRKneg's 14 tasks", *(f"{count} faults" for count in FAULT_COUNTS)],
        [
            ["Gmean", *(f"{g:.1f}" for g in gmeans.mean(axis=0))],
            ["The 3 splits held aside at first", *(f"{g:.1f}" for g in gmeans[aside].mean(axis=0))],
            ["Points 20 sd out that pass", *(f"{p:.2%}" for p in passed.mean(axis=0))],
        ],
    )


def new_sensor_rates(n: int, angle: float, seed: int) -> list[float]:
    """False alarms, and misses of faults in the new sensor and in the old ones."""
    random = np.random.default_rng(seed)
    source, target = plants.multitask_rows(200, random), plants.multitask_rows(n, random, angle)
    source[:, 2] = np.nan
    detector = Detector(0.1, sequential=False).fit(np.vstack([source, target]))
    healthy, uniform = plants.multitask_rows(4000, random, angle), random.uniform(-4, 4, (4000, 3))
    faulty = np.c_[healthy[:, :2], uniform[:, 2]], np.c_[uniform[:, :2], healthy[:, 2]]
    return [
        (detector.predict(healthy) < 0).mean(),
        *((detector.predict(X) > 0).mean() for X in faulty),
    ]


def multitask_table(seeds: Sequence[int] = range(100, 130)) -> str:
    rows = []
    for n in TARGET_ROWS:
        plain, turned = (
            np.mean([new_sensor_rates(n, angle, seed) for seed in seeds], axis=0)
            for angle in (0, np.pi / 6)
        )
        rows.append([n, *(f"{rate:.1%}" for rate in (plain[0], turned[0], *plain[1:]))])
    misses = ["Missed, new sensor", "Missed, old sensors"]
    return markdown(["Multi-task data: n", "False alarms", "The same, rotated", *misses], rows)


def label_rates(plant: Callable[..., Array], shift: Array, seed: int) -> list[float]:
    """Misses before and after one labelled episode of 150 readings, then false alarms likewise."""
    X = plant(30_000, np.random.default_rng(seed))
    X, healthy, again = X[:5150], X[5150:25_000], X[25_000:]
    y = np.where(np.arange(len(X)) < 5000, 1, -1)
    X[y < 0] += shift
    recurs = np.arange(len(again)) % 500 >= 300
    again[recurs] += shift
    detectors = Detector().fit(X[y > 0]), Detector().fit(X, y)
    misses = [(detector.predict(again)[recurs] > 0).mean() for detector in detectors]
    return [*misses, *((detector.predict(healthy) < 0).mean() for detector in detectors)]


def label_table(seeds: Sequence[int] = range(101, 106)) -> str:
    faults = {
        "8 independent sensors, 2 shift by 0.9 sd": (
            plants.independent,
            np.repeat([0.9, 0], [2, 6]),
        ),
        "20 correlated sensors, 3 shift by 0.3 sd": (
            plants.correlated,
            np.repeat([0.3, 0], [3, 17]),
        ),
    }
    rows = []
    for name, (plant, shift) in faults.items():
        rates = np.mean([label_rates(plant, shift, seed) for seed in seeds], axis=0)
        rows.append([name, *(f"{rate:.2%}" for rate in rates)])
    return markdown(["A subtle fault", "Missed", "After a label", "False alarms", "After"], rows)


def _seconds(call: Callable[[], object], repeats: int) -> float:
    """The quickest of several runs."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        timings.append(time.perf_counter() - start)
    return min(timings)


def speed_table() -> str:
    random = np.random.default_rng(0)
    X, times = plants.correlated(70_000, random, 8), np.arange(70_000.0)
    scorer = Detector().fit(X[:20_000]).scorer_
    svm = OneClassSVM(nu=0.098).fit(X[:4000])
    ours = _seconds(lambda: scorer.score(X[20_000:], times[20_000:]), 5) / 50_000
    theirs = _seconds(lambda: svm.decision_function(X[20_000:]), 2) / 50_000
    last = slice(-scorer.window - 1, None)
    single = _seconds(lambda: scorer.score(X[last], times[last], scorer.window), 2000)
    rows = [
        ["Scoring 8 sensors in batches", f"{ours * 1e6:.2f} µs a row"],
        [f"scikit-learn, {len(svm.support_)} support vectors", f"{theirs * 1e6:.2f} µs a row"],
        ["Speed-up", f"{theirs / ours:.1f} times"],
        ["Scoring one row", f"{single * 1e6:.0f} µs"],
        ["Stored model", f"{len(scorer.dumps()) / 1000:.0f} kB"],
    ]
    for n, d in ((400, 8), (40_000, 8), (1_000_000, 50), (40_000, 300)):
        history = plants.correlated(n, random, d)
        seconds = _seconds(lambda history=history: Detector().fit(history), 1)
        rows.append([f"Fitting {n:,} rows of {d} sensors", f"{seconds:.2f} s"])
    return markdown(["Detector, one core", "Measured"], rows)


def tables(data: Path) -> Iterator[str]:
    """Every table, each as soon as it is measured."""
    with threadpool_limits(1):
        for public in (skab_table, tep_table, smd_table, balanced_table):
            yield public(data)
        for simulated in (
            plants_table,
            pump_table,
            calibration_table,
            multitask_table,
            label_table,
        ):
            yield simulated()
        yield speed_table()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit("Usage: python -m benchmarks.detector DATA")
    for table in tables(Path(sys.argv[1])):
        print(table, end="\n\n", flush=True)
