"""Loaders for the public data sets. Each takes the folder that holds them all."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from faultwatch.models.arrays import Array, Index, Mask

SKAB_TRAINING_ROWS = 400
TEP_FAULT_START = 160
TEP_DETECTABLE = tuple(fault for fault in range(1, 21) if fault not in (3, 9, 15))


@dataclass(frozen=True)
class Run:
    """Readings in time order, of which the first `train` are the baseline."""

    name: str
    X: Array
    faulty: Mask
    train: int
    times: Array | None = None


@dataclass(frozen=True)
class Split:
    """One train and test split of a one-class task. In the labels, -1 is a fault."""

    task: str
    number: int
    X_train: Array
    y_train: Index
    X_test: Array
    y_test: Index


def skab_run(path: Path) -> Run:
    """One file of the Skoltech Anomaly Benchmark: 8 sensors on a pump rig, at 1 Hz."""
    cells = np.loadtxt(path, delimiter=";", skiprows=1, dtype=str)
    times = cells[:, 0].astype("datetime64[s]").astype(float)
    labelled = cells.shape[1] > 9
    faulty = cells[:, 9].astype(float) > 0 if labelled else np.zeros(len(cells), bool)
    name = f"{path.parent.name}/{path.stem}"
    return Run(name, cells[:, 1:9].astype(float), faulty, SKAB_TRAINING_ROWS, times)


def skab(data: Path) -> list[Run]:
    """SKAB's 34 labelled runs."""
    return [
        skab_run(path)
        for folder in ("valve1", "valve2", "other")
        for path in sorted((data / "skab" / folder).glob("*.csv"), key=lambda path: int(path.stem))
    ]


def skab_healthy(data: Path) -> Run:
    return skab_run(data / "skab" / "anomaly-free" / "anomaly-free.csv")


def tep_baseline(data: Path) -> Array:
    """The Tennessee Eastman process's healthy training run: 500 rows of 52 sensors."""
    return np.loadtxt(data / "tep" / "d00.dat").T


def tep_test(data: Path, fault: int) -> Array:
    """The test run of a fault, which starts at `TEP_FAULT_START`. Run 0 is healthy."""
    return np.loadtxt(data / "tep" / f"d{fault:02}_te.dat")


def tep_episode(data: Path, fault: int) -> Array:
    """A separate run of a fault, faulty throughout, to serve as a label."""
    return np.loadtxt(data / "tep" / f"d{fault:02}.dat")


def smd(data: Path) -> list[Run]:
    """The machines of the Server Machine Dataset: 38 metrics a minute."""
    runs = []
    for path in sorted((data / "smd").glob("*_train.csv.gz")):
        name = path.name.removesuffix("_train.csv.gz")
        train, test = (
            np.genfromtxt(path.with_name(f"{name}_{part}.csv.gz"), delimiter=",", names=True)
            for part in ("train", "test")
        )
        metrics = train.dtype.names or ()
        X = np.column_stack([np.r_[train[column], test[column]] for column in metrics])
        runs.append(Run(name, X, np.r_[np.zeros(len(train), bool), test["label"] > 0], len(train)))
    return runs


def grkneg_splits(data: Path) -> list[Split]:
    """The GRKneg paper's 14 tasks, with its own five splits of each."""
    splits = []
    for path in sorted((data / "grkneg").glob("*.mat")):
        sets = loadmat(path)
        for number in range(5):
            X_train, y_train, X_test, y_test = (
                sets[f"{name}5sets"].ravel()[number]
                for name in ("traindata", "trainlabels", "testdata", "testlabels")
            )
            task = path.stem.replace("_targetclass_", " ")
            y_train, y_test = (np.where(y.ravel() == 1, 1, -1) for y in (y_train, y_test))
            splits.append(Split(task, number, X_train.T, y_train, X_test.T, y_test))
    return splits
