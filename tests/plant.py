"""A simulated pump, and a thin client that reads like the story of a test."""

import time
from urllib.parse import quote

import numpy as np

START = 1_777_629_600  # 2026-05-01T10:00:00Z


class Pump:
    """Correlated sensors, one reading a second. Keywords shift a sensor by standard deviations."""

    def __init__(
        self, name="pump", seed=0, sensors=("flow", "pressure", "current"), start=START, step=1
    ):
        self.name, self.sensors, self.time, self.step = name, list(sensors), start, step
        self.random = np.random.default_rng(seed)

    def readings(self, count, **shifts):
        shared = self.random.standard_normal((count, 1))
        values = 0.6 * shared + 0.8 * self.random.standard_normal((count, len(self.sensors)))
        values += [10 * (i + 1) + shifts.get(name, 0) for i, name in enumerate(self.sensors)]
        times = [self.time + i * self.step for i in range(count)]
        self.time += count * self.step
        return [
            {"asset": self.name, "time": time, "values": dict(zip(self.sensors, row, strict=True))}
            for time, row in zip(times, values.tolist(), strict=True)
        ]


def changed(readings, **values):
    """The same readings with these sensors' values replaced. None leaves a sensor out."""
    return [
        reading
        | {"values": {k: v for k, v in (reading["values"] | values).items() if v is not None}}
        for reading in readings
    ]


class Api:
    def __init__(self, http):
        self.http = http

    def call(self, method, path, body=None, status=None, **params):
        response = self.http.request(method, path, json=body, params=params)
        assert response.status_code == status if status else response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path, **params):
        return self.call("GET", path, **params)

    def post(self, path, body=None, **params):
        return self.call("POST", path, body, **params)

    def send(self, readings, **params):
        return self.post("/readings", readings, **params)

    def flags(self, readings):
        return np.array([result["outlier"] for result in self.send(readings)["results"]])

    def asset(self, name="pump"):
        return self.get(f"/assets/{quote(name, safe='')}")

    def settle(self, name="pump"):
        """The asset, once training has ended."""
        deadline = time.monotonic() + 120
        while (asset := self.asset(name))["training"]:
            assert time.monotonic() < deadline, asset
            time.sleep(0.03)
        return asset

    def stream(self, readings):
        """Send in order, pausing for training wherever a refit can fall due."""
        name, results = readings[0]["asset"], self.send(readings[:1])["results"]
        while len(results) < len(readings):
            room = self.settle(name)["next_check"] or len(readings)
            results += self.send(readings[len(results) : len(results) + room])["results"]
        self.settle(name)
        return results

    def baseline(self, pump, count=1000):
        self.send(pump.readings(count), history=True)
        return self.pin(pump)

    def pin(self, pump):
        model = self.post(
            f"/assets/{quote(pump.name, safe='')}/models", {"to": pump.time - pump.step}
        )
        self.settle(pump.name)
        return model

    def alarms(self, **params):
        return self.get("/alarms", **params)["items"]

    def standing(self, **params):
        """The kind and first sensor of each active alarm, oldest first."""
        found = self.alarms(state="active", **params)[::-1]
        return [(alarm["kind"], alarm["sensors"][0]["name"]) for alarm in found]

    def undo(self, path, name="pump"):
        self.call("DELETE", path)
        return self.settle(name)

    def label(self, **label):
        answer = self.post("/labels", label, status=201)
        self.settle(answer["asset"])
        return answer

    def stored(self, asset="pump", **params):
        items, cursor = [], {}
        while True:
            page = self.get("/readings", asset=asset, limit=10_000, **params, **cursor)
            items += page["items"]
            if page["next"] is None:
                return items
            cursor = {"cursor": page["next"]}


class Feed:
    """Sends rows of an array as one asset's readings. A row may lack the last sensors, or hold NaN."""

    def __init__(self, api, sensors, name="pump", step=1, context=()):
        self.api, self.sensors, self.name, self.step = api, list(sensors), name, step
        self.time = START if step == 1 else START - 20_000 * step
        for sensor in context:
            api.post(f"/assets/{name}/features", {"name": sensor, "role": "context"})

    def readings(self, rows):
        start, self.time = self.time, self.time + len(rows) * self.step
        return [
            {
                "asset": self.name,
                "time": start + number * self.step,
                "values": {n: v for n, v in zip(self.sensors, row, strict=False) if v == v},
            }
            for number, row in enumerate(np.asarray(rows).tolist())
        ]

    def send(self, rows):
        return self.api.send(self.readings(rows))

    def flags(self, rows):
        return self.api.flags(self.readings(rows))

    def stream(self, rows):
        return self.api.stream(self.readings(rows))

    def baseline(self, rows):
        self.api.send(self.readings(rows), history=True)
        return self.api.pin(self)
