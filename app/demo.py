"""A simulated plant that tells Faultwatch's story through the real API."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from faultwatch.app.client import Client, path
from faultwatch.app.errors import FaultwatchError

PUMP = "pump-1"
ASSETS = (PUMP, "pump-2", "pump-3")
NEW_PUMP = "pump-4"
UNITS = {"flow": "m³/h", "pressure": "bar", "current": "A", "temperature": "°C"}
STEP = 2.0  # seconds between readings
STORY_READINGS = 3_180


class Plant:
    """Pumps whose flow, pressure, current and temperature follow one wandering demand."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.random = np.random.default_rng(7)
        self.time = time.time() - STORY_READINGS * STEP  # so that the story ends now
        self.demand = dict.fromkeys(ASSETS, 0.0)
        self.has_vibration = False
        self.blocked: str | None = None
        self.worn = False

    def run(self, count: int) -> None:
        readings = []
        for _ in range(count):
            self.time += STEP
            readings += [
                {"asset": asset, "time": self.time, "values": self._values(asset)}
                for asset in self.demand
            ]
        self.client("POST", "/readings", readings)

    def keep_running(self) -> None:
        while True:
            self.run(max(int((time.time() - self.time) / STEP), 1))
            time.sleep(STEP)

    def _values(self, asset: str) -> dict[str, float]:
        noise = self.random.standard_normal(6).tolist()
        demand = self.demand[asset] = 0.9 * self.demand[asset] + 0.44 * noise[0]
        blocked, worn = self.blocked == asset, self.worn and asset == PUMP
        values = {
            "flow": 119 + int(asset[-1]) + 4 * demand + 0.8 * noise[1] - 14 * blocked,
            "pressure": 3.1 - 0.08 * demand + 0.03 * noise[2] - 0.1 * blocked,
            "current": 11.8 + 0.3 * demand + 0.08 * noise[3],
            "temperature": 55 - 0.3 * int(asset[-1]) + 0.3 * demand + 0.25 * noise[4],
        }
        if self.has_vibration and asset == PUMP:
            values["vibration"] = 2.2 + 0.04 * demand + 0.1 * noise[5] + 1.6 * worn
        return {name: round(value, 4) for name, value in values.items()}


def tell_story(plant: Plant, say: Callable[[str], None]) -> None:
    client = plant.client

    def alarm(asset: str = PUMP) -> dict[str, Any]:
        for found in client("GET", "/alarms", asset=asset, state="active")["items"]:
            top = found["sensors"][0]
            like = found["resembled"]
            say(
                f"   Alarm {found['id']}: {top['name']} reads {top['observed']:.3g}, "
                f"where {top['expected']:.3g} was expected ({top['share']:.0%} of the score)."
                + (f" It resembles {found['resembles']!r}, as on {like['asset']}." if like else "")
            )
            return found
        raise FaultwatchError("The simulated fault raised no alarm.")

    def quiet() -> str:
        return f"{len(client('GET', '/alarms', state='active')['items'])} active alarms"

    say("1. Three pumps of one type run normally. Faultwatch takes that as their baseline.")
    features = [{"name": name, "unit": unit} for name, unit in UNITS.items()]
    client("PUT", "/types/feed pump", {"features": features, "area": "Boiler house"})
    for asset in ASSETS:
        client("PATCH", path("assets", asset), {"type": "feed pump"})
    plant.run(1500)
    for asset in ASSETS:
        model = client("POST", path("assets", asset, "models"), {"to": plant.time})
    plant.run(200)
    say(f"   Fitted to {model['readings']:,} readings each. {quiet()}.")

    say(f"2. The inlet of {PUMP} is partly blocked.")
    plant.blocked = PUMP
    plant.run(90)
    found = alarm()

    say("3. An operator labels it, and clears the inlet.")
    client("POST", "/labels", {"alarm": found["id"], "kind": "fault", "name": "blocked inlet"})
    client.settled(PUMP)
    model = client("GET", path("assets", PUMP, "models"))["items"][0]
    plant.blocked = None
    plant.run(200)
    say(
        f"   Model {model['version']} uses {model['faults']} fault readings as GRKneg references. {quiet()}."
    )

    say("4. Later it blocks again.")
    plant.blocked = PUMP
    plant.run(60)
    client("POST", f"/alarms/{alarm()['id']}/acknowledge")
    plant.blocked = None
    plant.run(150)

    say("5. A vibration sensor is fitted. Its kernel width σ(n) tightens as samples arrive.")
    client("POST", path("assets", PUMP, "features"), {"name": "vibration", "unit": "mm/s"})
    plant.has_vibration = True
    for count in (10, 30, 120, 240, 380):
        plant.run(count)
        sensor = client.settled(PUMP)["features"][-1]
        ratio = (
            "no weight yet"
            if sensor["sigma_ratio"] is None
            else f"σ(n)/σ₀ = {sensor['sigma_ratio']:.2f}"
        )
        say(f"   {sensor['samples']:>4} samples: {ratio}; {quiet()}")

    say(f"6. {NEW_PUMP} is installed, and watched from its first reading. Its inlet soon blocks.")
    client("PATCH", path("assets", NEW_PUMP), {"type": "feed pump"})
    plant.demand[NEW_PUMP] = 0.0
    for count in (0, 20, 40):
        plant.run(count)
        client.settled(NEW_PUMP)
    plant.blocked = NEW_PUMP
    plant.run(80)
    alarm(NEW_PUMP)

    say(f"7. A bearing of {PUMP} wears. Only the new sensor shows it.")
    plant.worn = True
    plant.run(60)
    alarm()
