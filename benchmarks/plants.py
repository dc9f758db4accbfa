"""Simulated healthy plants of many kinds. Each takes a length and a generator, and gives (n, d)."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

from faultwatch.models.arrays import Array

Random = np.random.Generator
DAY = 1440


def wandering(n: int, d: int, memory: float, random: Random) -> Array:
    """Autoregressive noise of unit variance that forgets in about `memory` readings."""
    keep = np.exp(-1 / memory)
    shocks = random.normal(size=(n, d)) * np.sqrt(1 - keep**2)
    shocks[0] = random.normal(size=d)
    return lfilter([1], [1, -keep], shocks, axis=0)


def lagged(values: Array, memory: float) -> Array:
    """A first-order response to `values`."""
    keep = np.exp(-1 / memory)
    return values[0] + lfilter([1 - keep], [1, -keep], values - values[0], axis=0)


def switching(n: int, states: int, dwell: float, random: Random) -> Array:
    """The number of the state at each reading; it changes after `dwell` readings on average."""
    moves = (random.random(n) < 1 / dwell) * random.integers(1, states, n)
    return (np.cumsum(moves) % states).astype(float)


def independent(n: int, random: Random, d: int = 8) -> Array:
    return random.normal(size=(n, d))


def correlated(n: int, random: Random, d: int = 20) -> Array:
    """Sensors that follow three slow causes, each with noise of its own."""
    loadings = random.normal(size=(3, d))
    loadings /= np.linalg.norm(loadings, axis=0)
    return wandering(n, 3, 20, random) @ loadings + 0.3 * random.normal(size=(n, d))


def pump(running: Array, random: Random) -> Array:
    """Flow, pressure, current and vibration for a duty between 0 (off) and 1 (on)."""
    noise = random.normal(size=(len(running), 4)) * (0.3 + 0.7 * running[:, None])
    return [0, 1, 0, 0.1] + running[:, None] * [50, 4, 12, 2] + noise * [1, 0.1, 0.3, 0.1]


def on_off(n: int, random: Random) -> Array:
    return pump(switching(n, 2, 150, random), random)


def soft_start(n: int, random: Random) -> Array:
    """An on/off pump that takes a few readings to get there, and warms up slowly."""
    running = switching(n, 2, 200, random)
    heat = 20 + 30 * lagged(running, 60) + 0.3 * random.normal(size=n)
    return np.c_[pump(lagged(running, 2), random), heat]


def daily(n: int, random: Random) -> Array:
    """A load that follows the day, and sensors that follow it along curves."""
    load = 1 + 0.5 * np.sin(2 * np.pi * np.arange(n) / DAY) + 0.05 * wandering(n, 1, 500, random).T
    load = load.ravel()
    weather = wandering(n, 1, DAY, random).ravel()
    clean = np.c_[load, load**2, np.sqrt(load), lagged(load, 40) + 0.1 * weather, 0.2 * weather]
    return clean + 0.02 * random.normal(size=clean.shape)


def driven(speed: Array, random: Random) -> Array:
    """A speed set point, and the flow, head and power that follow it by the affinity laws."""
    actual = lagged(speed, 1.5) / 50
    clean = np.c_[actual, actual**2, actual**3]
    return np.c_[speed, clean + 0.01 * random.normal(size=clean.shape)]


def set_points(n: int, random: Random) -> Array:
    return driven(40 + 5 * switching(n, 4, 300, random), random)


def counters(n: int, random: Random) -> Array:
    """Run hours, an energy meter and a count of parts, beside two ordinary sensors."""
    power = 10 + wandering(n, 1, 30, random).ravel()
    parts = np.cumsum(random.poisson(0.2, n))
    return np.c_[power, random.normal(size=n), np.arange(n) / 60, np.cumsum(power) / 60, parts]


def quantised(n: int, random: Random) -> Array:
    """Steps from a third of the noise to four times it."""
    steps = np.array([0.3, 0.5, 1, 2, 3, 4])
    return np.round(correlated(n, random, len(steps)) / steps) * steps


def duplicated(n: int, random: Random) -> Array:
    """Exact copies, copies in other units, near copies, and a constant."""
    X = correlated(n, random, 4)
    near = X[:, 2] + 1e-3 * random.normal(size=n)
    return np.c_[X, X[:, 0], 1.8 * X[:, 1] + 32, near, np.full(n, 7.0)]


def multirate(n: int, random: Random) -> Array:
    """Half the sensors report only now and then, and hold their value in between."""
    X = correlated(n, random, 6)
    for sensor, every in ((3, 5), (4, 30), (5, 200)):
        X[:, sensor] = X[np.arange(n) // every * every, sensor]
    return X


def heavy_tailed(n: int, random: Random) -> Array:
    return np.c_[random.standard_t(3, (n, 3)), random.lognormal(0, 0.8, (n, 3))]


def drifting(n: int, random: Random) -> Array:
    """Two sensors that never settle, as a random walk never does, beside four that do."""
    walks = np.cumsum(random.normal(size=(n, 2)), axis=0) / 30
    return np.c_[correlated(n, random, 4), walks + 0.2 * random.normal(size=(n, 2))]


def single(n: int, random: Random) -> Array:
    return wandering(n, 1, 10, random)


def wide(n: int, random: Random) -> Array:
    return correlated(n, random, 300)


PLANTS: dict[str, Callable[[int, Random], Array]] = {
    "independent": independent,
    "correlated": correlated,
    "on/off pump": on_off,
    "soft start": soft_start,
    "daily cycle": daily,
    "set points": set_points,
    "counters": counters,
    "quantised": quantised,
    "duplicated": duplicated,
    "several rates": multirate,
    "heavy tails": heavy_tailed,
    "random walks": drifting,
    "one sensor": single,
    "300 sensors": wide,
}


def multitask_rows(n: int, random: Random, angle: float = 0.0) -> Array:
    """The multi-task paper's three features, the first two turned by `angle`."""
    y = random.normal(size=(4, n))
    second = 3 * np.cos(y[0] / 2 + y[1] / 2 + y[2] / 4) + 0.05 * random.normal(size=n)
    cos, sin = np.cos(angle), np.sin(angle)
    return np.c_[cos * y[0] - sin * second, sin * y[0] + cos * second, y[3]]
