"""Replays real plants through a real server, and counts what their operators would have lived with.

    python -m benchmarks.scorecard FOLDER [--seeds 0,1,2] [--operator] [--no-roles] [--only SOURCE]

docs/benchmarks.md describes the folder, the protocol and each column.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.detector import markdown
from benchmarks.recordings import Recording, recordings
from faultwatch.app.times import SECOND, parse_time
from tests.harness import Server
from tests.plant import Api

# The operator looks at the alarms this often, and calls one normal after it has stood this long.
LOOK, PATIENCE = 20, 60
COLUMNS = {
    "false": "False calls in 1,000",
    "anomaly": "In alarm",
    "unfamiliar": "Unfamiliar",
    "real": "Real faults",
    "delay": "Gone by at the call",
    "gross": "Gross",
    "subtle": "Subtle",
}


@dataclass
class Tally:
    """For each column, what was counted and what it is a share of."""

    hits: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    chances: Counter[str] = field(default_factory=Counter)

    def add(self, column: str, hits: float, chances: int = 1) -> None:
        self.hits[column] += hits
        self.chances[column] += chances

    def shares(self) -> list[float]:
        return [self.hits[c] / self.chances[c] if self.chances[c] else np.nan for c in COLUMNS]


class Replay:
    def __init__(self, api: Api, name: str, plant: Recording) -> None:
        self.api, self.name, self.plant = api, name, plant
        self.calls: list[tuple[int, int]] = []  # the row at which each was seen, and its alarm

    def start(self, roles: bool) -> None:
        api, plant, path = self.api, self.plant, f"/assets/{self.name}"
        api.call("PATCH", path, {"silent_after": 0})
        for sensor in plant.context if roles else ():
            api.post(f"{path}/features", {"name": sensor, "role": "context"})
        self._send(0, plant.baseline, history=True)
        api.post(f"{path}/models", {"to": plant.times[plant.baseline - 1]})
        api.settle(self.name)
        while self._acknowledge():
            pass

    def run(self, tally: Tally, operator: bool) -> None:
        plant = self.plant
        stops = {*range(plant.baseline, len(plant.times), LOOK), len(plant.times)}
        stops |= {row for fault in plant.faults for row in (fault.start, fault.end)}
        quiet_until = plant.baseline
        for start, end in pairwise(sorted(row for row in stops if row >= plant.baseline)):
            self._send(start, end)
            called = self._acknowledge()
            self.calls += [(end - 1, alarm) for alarm in called]
            active = self.api.alarms(asset=self.name, state="active")
            healthy = int(plant.healthy[start:end].sum())
            tally.add("false", 1000 * len(called) * plant.healthy[end - 1], healthy)
            standing = []
            for kind in ("anomaly", "unfamiliar"):
                standing += (found := [alarm for alarm in active if alarm["kind"] == kind])
                tally.add(kind, healthy * bool(found), healthy)
            self._judge_faults(tally, end, [a for a in active if a["kind"] == "anomaly"])
            if not standing or (
                operator and end - quiet_until >= PATIENCE and self._call_normal(standing[0], end)
            ):
                quiet_until = end

    def _judge_faults(self, tally: Tally, row: int, anomalies: list[dict[str, Any]]) -> None:
        for fault in self.plant.faults:
            if fault.end != row:
                continue
            calls = [call for call in self.calls if call[0] >= fault.start]
            if fault.sensor is None:
                tally.add("real", bool(calls))
                if calls:
                    tally.add("delay", (calls[0][0] - fault.start) / (fault.end - fault.start))
            else:
                own = [alarm for alarm in anomalies if alarm["id"] in {key for _, key in calls}]
                named = {sensor["name"] for alarm in own for sensor in alarm["sensors"][:3]}
                tally.add(fault.kind, fault.sensor in named)

    def _call_normal(self, alarm: dict[str, Any], row: int) -> bool:
        """Label as much of the alarm as has been healthy, if that is long enough."""
        times, healthy = self.plant.times, self.plant.healthy
        healthy_since = int(np.flatnonzero(~healthy[:row])[-1]) + 1
        if row - healthy_since < PATIENCE:
            return False
        if parse_time(alarm["start"]) / SECOND >= times[healthy_since]:
            self.api.label(alarm=alarm["id"], kind="normal")
        else:
            span = {"start": times[healthy_since], "end": times[row - 1]}
            self.api.label(asset=self.name, kind="normal", **span)
        return True

    def _acknowledge(self) -> list[int]:
        called = [alarm["id"] for alarm in self.api.alarms(asset=self.name, acknowledged=False)]
        for alarm in called:
            self.api.post(f"/alarms/{alarm}/acknowledge")
        return called

    def _send(self, start: int, end: int, **params: bool) -> None:
        readings = []
        for row in range(start, end):
            values = zip(self.plant.sensors, self.plant.values[row].tolist(), strict=True)
            if known := {sensor: value for sensor, value in values if np.isfinite(value)}:
                readings.append(
                    {"asset": self.name, "time": self.plant.times[row], "values": known}
                )
        if readings:
            self.api.send(readings, **params)


def table(plants: Iterable[Recording], roles: bool = True, operator: bool = False) -> str:
    """Figures are pooled within each source, and the sources are then averaged."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        for number, plant in enumerate(plants):
            replay = Replay(server.api, f"plant-{number}", plant)
            replay.start(roles)
            replay.run(tallies[plant.source], operator)
    rows = {source: tally.shares() for source, tally in tallies.items()}
    rows["Mean"] = np.ma.masked_invalid(list(rows.values())).mean(axis=0).filled(np.nan).tolist()
    cells = [
        [source, f"{false:.2f}", *(f"{share:.1%}" if share == share else "" for share in shares)]
        for source, (false, *shares) in rows.items()
    ]
    return markdown(["Source", *COLUMNS.values()], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description="Judge Faultwatch on recordings of real plants.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", default="0,1,2", help="each adds faults to other sensors")
    parser.add_argument("--operator", action="store_true", help="label false alarms normal")
    parser.add_argument("--no-roles", action="store_true", help="mark no sensor as context")
    parser.add_argument("--only", default="", metavar="SOURCE")
    options = parser.parse_args()
    plants = recordings(options.folder, map(int, options.seeds.split(",")), options.only)
    print(table(plants, not options.no_roles, options.operator))


if __name__ == "__main__":
    main()
