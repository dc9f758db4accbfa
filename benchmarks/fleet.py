"""New machines that start from their siblings, and the time to a limit: python -m benchmarks.fleet DATA

docs/benchmarks.md has the protocols.
"""

import argparse
import gzip
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.detector import markdown
from benchmarks.recordings import recordings
from faultwatch.models.trend import at_peak, time_to_limit
from tests.fleet import Fan
from tests.harness import Server
from tests.plant import Api, Feed

SIBLINGS = 20


@dataclass
class Machine:
    rows: np.ndarray
    baseline: int  # as a sibling: its leading rows that are pinned
    labelled: int  # and its last rows, which are labelled a fault
    healthy: int  # as a newcomer: an alarm before this row is false
    due: int  # and it should be in alarm at this row


@dataclass
class Fleet:
    name: str
    sensors: list[str]
    context: list[str]
    step: int
    machines: list[Machine]


def engines(data: Path) -> Fleet:
    machines = []
    for path in sorted((data / "fleets" / "cmapss_fd001").glob("*.csv.gz")):
        cells = np.loadtxt(gzip.open(path, "rt"), str, delimiter=",")  # noqa: SIM115
        rows = cells[1:, 1:-1].astype(float)
        machines.append(Machine(rows, 50, 30, len(rows) - 125, len(rows) - 31))
    sensors = cells[0, 1:-1].tolist()
    return Fleet("Engines", sensors, sensors[:3], 3600, machines)


def fans(count: int) -> Fleet:
    machines = []
    for seed in range(count):
        fan = Fan(seed)
        rows = np.vstack([fan.rows(900), fan.rows(300, wear=np.minimum(np.arange(300) / 150, 1))])
        machines.append(Machine(rows, 900, 120, 900, 1100))
    return Fleet("Fans", Fan.SENSORS, ["speed"], 600, machines)


def teach(api: Api, fleet: Fleet) -> None:
    features = [{"name": name, "role": "context"} for name in fleet.context]
    api.call("PUT", f"/types/{fleet.name}", {"features": features, "silent_after": 0})
    feeds = []
    for number, machine in enumerate(fleet.machines[:SIBLINGS]):
        feeds.append(feed := Feed(api, fleet.sensors, f"{fleet.name}-{number}", fleet.step))
        api.call("PATCH", f"/assets/{feed.name}", {"type": fleet.name})
        feed.baseline(machine.rows[: machine.baseline])
    for feed, machine in zip(feeds, fleet.machines, strict=False):
        api.send(readings := feed.readings(machine.rows[machine.baseline :]), history=True)
        span = {"start": readings[-machine.labelled]["time"], "end": readings[-1]["time"]}
        api.post("/labels", {"asset": feed.name, "kind": "fault", "name": "wear", **span})
    for feed in feeds:
        api.settle(feed.name)


def join(api: Api, fleet: Fleet, number: int, typed: bool) -> list[bool]:
    """Whether it is warned in time, is alarmed too early, and has its fault named."""
    machine, name = fleet.machines[number], f"{fleet.name}-{number}-{typed}"
    feed = Feed(api, fleet.sensors, name, fleet.step, () if typed else fleet.context)
    api.call("PATCH", f"/assets/{name}", {"type": fleet.name} if typed else {"silent_after": 0})
    readings, healthy = feed.readings(machine.rows), max(machine.healthy, 0)
    api.settle(name)
    if healthy:
        api.stream(readings[:healthy])
    early = bool(api.alarms(asset=name))
    api.stream(readings[healthy : machine.due + 1])
    warned = bool(api.alarms(asset=name, state="active", kind="anomaly"))
    api.stream(readings[machine.due + 1 :])
    standing = api.alarms(asset=name, state="active")
    return [warned, early, any(alarm["resembles"] == "wear" for alarm in standing)]


def newcomers(fleets: list[Fleet]) -> str:
    lines = []
    for fleet in fleets:
        with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
            teach(server.api, fleet)
            for typed in (True, False):
                numbers = range(SIBLINGS, len(fleet.machines))
                shares = np.mean([join(server.api, fleet, n, typed) for n in numbers], axis=0)
                name = f"{len(numbers)} {fleet.name.lower()}, {'with a' if typed else 'no'} type"
                lines.append([name, *(f"{share:.0%}" for share in shares)])
    return markdown(["New machines", "Warned in time", "Any alarm too early", "Named"], lines)


def trends() -> str:
    """Each rises by 10 to 100 standard deviations of its noise, after a level stretch or none."""
    shapes: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "Straight": lambda x: x,
        "Quadratic": np.square,
        "Exponential": lambda x: np.expm1(3 * x) / np.expm1(3),
    }
    random, lines = np.random.default_rng(0), []
    for name, shape in shapes.items():
        found = []
        for _ in range(300):
            length, size = int(10 ** random.uniform(2.6, 4)), 10 ** random.uniform(1, 2)
            times = np.arange(-int(length * random.choice([0, 0.5, 3])), length)
            clean = size * shape(np.maximum(times, 0) / length)
            now = int(clean.searchsorted(size / 2))
            values = clean[:now] + random.standard_normal(now)
            if ahead := time_to_limit(times[:now].astype(float), values, size):
                error = abs(ahead.at - length) / (length - times[now])
                found.append([error, ahead.earliest <= length <= ahead.latest])
        errors, held = np.transpose(found)
        shares = len(found) / 300, *np.quantile(errors, [0.5, 0.9]), held.mean()
        lines.append([name, *(f"{share:.0%}" for share in shares)])
    header = ["Halfway to its limit", "Forecast", "Median error", "90th percentile", "Range holds"]
    return markdown(header, lines)


def healthy_forecasts(data: Path) -> Iterator[tuple[str, float]]:
    """For each source, the share of looks at its healthy sensors that show a forecast."""
    shown: dict[str, list[bool]] = {}
    for plant in recordings(data / "plants", [None]):
        baseline = plant.values[: plant.baseline]
        low, high = np.nanquantile(
            np.where(np.isnan(baseline).all(0), 0, baseline), [0.001, 0.999], axis=0
        )
        context = [plant.sensors.index(name) for name in plant.context]
        looks = np.linspace(plant.baseline, len(plant.times) - 1, 25).astype(int)
        for row in looks[plant.healthy[looks]]:
            for column in np.flatnonzero(high > low):
                known = np.flatnonzero(~np.isnan(plant.values[:row, column]))
                times, values = plant.times[known], plant.values[known, column]
                if (np.diff(values) < 0).mean() > 0.03:  # a counter does reach its limit
                    margin = (high - low)[column] / 2
                    causes = plant.values[known][:, [c for c in context if c != column]]
                    ahead = any(
                        time_to_limit(
                            times, at_peak(times, sign * values, causes), sign * edge + margin
                        )
                        for sign, edge in ((1, high[column]), (-1, low[column]))
                    )
                    shown.setdefault(plant.source, []).append(bool(ahead))
    return ((source, float(np.mean(found))) for source, found in shown.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["engines", "fans", "forecasts"])
    parser.add_argument("--machines", type=int, default=100, help="engines; half as many fans")
    options = parser.parse_args()
    fleets = [engines(options.data), fans(max(options.machines // 2, SIBLINGS + 8))]
    del fleets[0].machines[options.machines :]
    if chosen := [fleet for fleet in fleets if options.only in (None, fleet.name.lower())]:
        print(newcomers(chosen), flush=True)
    if options.only in (None, "forecasts"):
        shares = dict(healthy_forecasts(options.data))
        shares["Mean"] = float(np.mean(list(shares.values())))
        lines = [[source, f"{share:.1%}"] for source, share in shares.items()]
        print(trends(), markdown(["Healthy sensors", "Forecast shown"], lines), sep="\n")


if __name__ == "__main__":
    main()
