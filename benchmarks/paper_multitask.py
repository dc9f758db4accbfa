"""Figures 2 to 5 of the multi-task paper (Xue and Beauseroy 2018), on its synthetic data.

The paper takes μ from a criterion that it does not state. Here μ = 1 / (1 + (n / 100)²) for both
multi-task methods. The rotation is π/6, and each of the ten repeats draws 5,000 fresh test points
of each kind, where the paper has 20,000.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faultwatch.models import MultiTaskOneClassSVM, sigma
from faultwatch.models.arrays import Array, Mask
from faultwatch.models.svm.imputation import fill_nearest
from faultwatch.models.svm.kernels import gaussian
from faultwatch.models.svm.solver import solve

SIGMA0, NU = 1.75, 0.1
SOURCE_ROWS, TEST_ROWS, REPEATS = 200, 5000, 10
TARGET_ROWS = (5, 10, 20, 30, 50, 100, 150, 200, 300, 400)
PANELS = (
    "False alarms",
    "Misses: all sensors faulty",
    "Misses: the new sensor faulty",
    "Misses: the old sensors faulty",
)

# From source rows (NaN for the new sensor), target rows and test rows, to which are outliers.
Method = Callable[[Array, Array, Array], Mask]


def draw(random: np.random.Generator, count: int, angle: float = 0.0) -> Array:
    """Equations 11 to 13, with the first two sensors turned by `angle`."""
    y1, y2, y3, y4 = random.standard_normal((4, count))
    x2 = 3 * np.cos(y1 / 2 + y2 / 2 + y3 / 4) + random.normal(0, 0.05, count)
    cos, sin = np.cos(angle), np.sin(angle)
    return np.column_stack([cos * y1 - sin * x2, sin * y1 + cos * x2, y4])


def draw_tests(random: np.random.Generator, angle: float) -> Array:
    """Healthy rows, then the three kinds of outlier, in the order of PANELS."""
    healthy = draw(random, TEST_ROWS, angle)
    uniform = random.uniform(-4, 4, healthy.shape)
    new = np.array([False, False, True])
    return np.vstack(
        [healthy, uniform, np.where(new, uniform, healthy), np.where(new, healthy, uniform)]
    )


def mu(target: Array) -> float:
    return 1 / (1 + (len(target) / 100) ** 2)


def single_task(rows: Array, test: Array) -> Mask:
    return MultiTaskOneClassSVM(NU, SIGMA0).fit(rows).predict(test) == -1


def t1(source: Array, target: Array, test: Array) -> Mask:
    return single_task(np.vstack([source, target])[:, :2], test[:, :2])


def t2(source: Array, target: Array, test: Array) -> Mask:
    return single_task(target, test)


def t_big(source: Array, target: Array, test: Array) -> Mask:
    return single_task(fill_nearest(np.vstack([source, target])), test)


def mtl_1(source: Array, target: Array, test: Array) -> Mask:
    """Section 2.2.1: blocks with a source row ignore the new sensor, and may not be PSD."""

    def as_target(rows: Array) -> Array:
        old = mu(target) * gaussian(rows[:, :2], source[:, :2], SIGMA0)
        return np.hstack([old, gaussian(rows, target, SIGMA0)])

    lower = as_target(target)
    upper = np.hstack([gaussian(source[:, :2], source[:, :2], SIGMA0), lower[:, : len(source)].T])
    values, vectors = np.linalg.eigh(np.vstack([upper, lower]))
    values, vectors = values[values > 0], vectors[:, values > 0]
    alpha, rho = solve((vectors * values) @ vectors.T, NU)
    weights = vectors @ (vectors.T @ alpha)  # test rows are scored in the same subspace
    return np.concatenate([as_target(part) @ weights for part in np.array_split(test, 40)]) < rho


def mtl_2(c1: float | None) -> Method:
    """Section 2.2.2. Without `c1`, the new sensor has the width σ₀ from the start."""

    def outliers(source: Array, target: Array, test: Array) -> Mask:
        rows = np.vstack([source, target])
        task = np.repeat([0, 1], [len(source), len(target)])
        model = MultiTaskOneClassSVM(NU, SIGMA0, mu(target), c1 or 0.0)
        return model.fit(rows if c1 else fill_nearest(rows), task).predict(test) == -1

    return outliers


def error_rates(method: Method, angle: float) -> Array:
    """(target sizes, panels), averaged over the repeats. Every method sees the same draws."""
    flagged = np.zeros((len(TARGET_ROWS), len(PANELS)))
    for repeat in range(REPEATS):
        random = np.random.default_rng(repeat)
        source = draw(random, SOURCE_ROWS) * [1, 1, np.nan]
        target = draw(random, max(TARGET_ROWS), angle)
        test = draw_tests(random, angle)
        for row, n in enumerate(TARGET_ROWS):
            flagged[row] += method(source, target[:n], test).reshape(len(PANELS), -1).mean(axis=1)
    flagged /= REPEATS
    return np.column_stack([flagged[:, 0], 1 - flagged[:, 1:]])


def _label_sizes(axes: Axes) -> None:
    ticks = [5, 10, 20, 50, 100, 200, 400]
    axes.set_xscale("log")
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def plot_rates(rates: dict[str, Array], title: str, path: Path) -> None:
    figure = Figure(figsize=(7.5, 5.4), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True).ravel()
    for column, axes in enumerate(panels):
        for (name, rate), marker in zip(rates.items(), "os^vD", strict=False):
            axes.plot(TARGET_ROWS, 100 * rate[:, column], marker=marker, markersize=4, label=name)
        axes.set_title(PANELS[column], fontsize=10)
        axes.set_ylim(0, 100)
        _label_sizes(axes)
    panels[1].legend(frameon=False, fontsize=9)
    figure.suptitle(title)
    figure.supxlabel("Readings since the sensor was added, n", fontsize=10)
    figure.supylabel("Rate, %", fontsize=10)
    figure.savefig(path, dpi=100)


def plot_sigma(path: Path) -> None:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    n = np.arange(5, 401)
    axes.axhline(SIGMA0, linestyle="--", color="C0", label=f"σ₀ = {SIGMA0}")
    for colour, c1 in enumerate((1, 3, 6), 1):
        axes.plot(n, sigma(n, SIGMA0, c1), color=f"C{colour}", label=f"c₁ = {c1}")
    _label_sizes(axes)
    axes.set(yscale="log", xlabel="Readings since the sensor was added, n", ylabel="σ(n)")
    axes.set_yticks([2, 5, 10, 20, 50], ["2", "5", "10", "20", "50"])
    axes.minorticks_off()
    axes.set_title("A new sensor's kernel width")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def figures(folder: Path) -> str:
    """Draws the four figures, and returns some of their points as a Markdown table."""
    folder.mkdir(parents=True, exist_ok=True)
    plot_sigma(folder / "sigma.png")
    widths = {"σ₀ throughout": error_rates(mtl_2(None), 0.0)}
    widths |= {f"σ(n), c₁ = {c1}": error_rates(mtl_2(c1), 0.0) for c1 in (1, 3, 6)}
    plot_rates(widths, "MTL II, by the new sensor's kernel width", folder / "figure3.png")

    methods = {"T1: old sensors": t1, "T2: new rows": t2, "Tbig: all rows, filled": t_big}
    methods |= {"MTL I": mtl_1}
    shown = (10, 50, 400)
    lines = [
        "| False alarms / new-sensor misses, % | " + " | ".join(f"n = {n}" for n in shown) + " |",
        "|---|" + "---|" * len(shown),
    ]
    for file, angle, title in (
        ("figure4.png", 0.0, "A sensor is added"),
        ("figure5.png", np.pi / 6, "A sensor is added, and the old ones turn by 30°"),
    ):
        rates = {name: error_rates(method, angle) for name, method in methods.items()}
        rates["MTL II"] = error_rates(mtl_2(6), angle)
        plot_rates(rates, title, folder / file)
        for name, rate in rates.items():
            points = (100 * rate[TARGET_ROWS.index(n)] for n in shown)
            cells = " | ".join(f"{point[0]:.0f} / {point[2]:.0f}" for point in points)
            lines.append(f"| {name}{' (turned)' if angle else ''} | {cells} |")
    return "\n".join(lines)
