"""Each quick way in gives what the general way gives."""

import json

import numpy as np
import pytest

from faultwatch.app.ingest import express
from faultwatch.app.ingest.pipeline import Ingest
from faultwatch.app.inputs import json_readings, line_protocol
from tests.plant import START, Pump


def contents(batch):
    rows = {
        index: (series.asset, series.sensors, time, values.tobytes())
        for series in batch.series
        for index, time, values in zip(
            series.index.tolist(), series.times.tolist(), series.values, strict=True
        )
    }
    return batch.size, rows, batch.rejected


def eventful(pump, random):
    """Healthy running with a fault, a spike, a gap, and values that go missing, freeze or repeat."""
    readings = pump.readings(60) + pump.readings(15, flow=9) + pump.readings(90)
    pump.time += 500
    readings += pump.readings(95)
    frozen = random.integers(100, 200)
    for reading in readings[frozen : frozen + 45]:
        reading["values"]["current"] = 30.0
    spike, missing, repeated = random.integers(1, len(readings), 3)
    readings[spike]["values"]["flow"] = 1e200
    readings[missing]["values"]["pressure"] = None
    readings[repeated]["values"] = readings[repeated - 1]["values"]
    return readings


def test_a_fleets_single_readings_fare_as_each_assets_list_does(api, monkeypatch):
    fleet = []
    for seed in range(3):
        for name in (f"single-{seed}", f"list-{seed}"):
            pump = Pump(name, seed)
            api.baseline(pump, 400)
            api.call("PATCH", f"/assets/{name}/features/pressure", {"high": 21.8})
            readings = eventful(pump, np.random.default_rng(seed))
            api.send(readings) if name.startswith("list") else fleet.append(readings)
    sizes, score = [], express.score_newest
    monkeypatch.setattr(express, "score_newest", lambda *a: sizes.append(len(a[0])) or score(*a))
    for readings in zip(*fleet, strict=True):
        api.send(list(readings))
    assert sizes.count(3) > 50

    def outcome(name):
        alarms = [(a["kind"], a["start"], a["end"]) for a in api.alarms(asset=name)]
        asset = api.asset(name)
        return sorted(alarms, key=str), asset["readings"], asset["last_time"], asset["features"]

    for seed in range(3):
        singly, listed = (api.stored(f"{way}-{seed}")[400:] for way in ("single", "list"))
        assert [r["values"] for r in singly] == [r["values"] for r in listed]
        assert [r["score"] for r in singly] == pytest.approx([r["score"] for r in listed], rel=1e-9)
        assert outcome(f"single-{seed}") == outcome(f"list-{seed}")
        assert {"anomaly", "limit"} <= {alarm[0] for alarm in outcome(f"list-{seed}")[0]}


def test_single_readings_count_towards_a_first_model(api):
    pumps = [Pump(f"new-{seed}", seed) for seed in range(2)]
    sent = [pump.readings(200) for pump in pumps]
    del sent[0][50]["values"]["flow"]
    for readings in zip(*sent, strict=True):
        assert api.send(list(readings))["results"][1] == dict.fromkeys(
            ["score", "outlier", "model"]
        )
    for pump, readings, samples in zip(pumps, sent, (199, 200), strict=True):
        asset = api.settle(pump.name)
        assert (asset["model"], asset["features"][0]["samples"]) == (1, samples)
        assert [r["values"] for r in api.stored(pump.name)] == [r["values"] for r in readings]


ODD_VALUES = [None, True, 7, -0.0, 2**70, "3", "x", [], 5e-324]
ODD_TIMES = [None, START, "2026-05-01T10:00:00", "2200-01-01T00:00:00.000001Z", "soon", True, [[]]]


@pytest.mark.parametrize("seed", range(30))
def test_a_uniform_list_is_read_as_any_other(seed):
    random = np.random.default_rng(seed)
    items = Pump(seed=seed, sensors=("a", "é}" if seed % 5 == 0 else "é", "b c")).readings(200)
    for number, item in enumerate(items):
        item["time"] = f"2026-05-01T10:00:00.{number * 4999:06}+02:00"
    odd = items[random.integers(200)]
    if seed % 3 == 1:
        odd["values"]["a"] = ODD_VALUES[seed // 3 % len(ODD_VALUES)]
    if seed % 3 == 2:
        odd["time"] = ODD_TIMES[seed // 3 % len(ODD_TIMES)]
    body = json.dumps(items, ensure_ascii=False).encode()
    general = json_readings.to_batch(json_readings.load(body), lambda _: "UTC")
    assert contents(json_readings.parse(body, lambda _: "UTC")) == contents(general)
    if seed == 3:
        assert contents(json_readings._uniform(body)) == contents(general)
        assert general.series[0].times[199] == (START - 7200) * 10**6 + 199 * 4999


ODD_LINES = [
    "",
    "m,asset=a x=1,n=2i",
    "m,asset=a x=1e,n=2i 1777629600000000000",
    "m,asset=a x=1e999,n=2i 1777629600000000000",
    "m,asset=a x=1,n=2.5i 1777629600000000000",
    "m,asset=a x=1,n=2i 1777629600",
    "m,asset=a x=1,n=2i 99999999999999999999",
    "m,asset=a n=1,x=2i 1777629600000000000",
    "mi,asset=b,k=i x=-.5,n=-99999999999999999999i 1777629600000000000",
    "m,asset x=1,n=2i 1777629600000000000",
    "#m,asset=a x=1,n=2i 1777629600000000000",
]


@pytest.mark.parametrize("odd", [None, *ODD_LINES])
def test_uniform_lines_are_read_as_any_others(odd, monkeypatch):
    values = np.random.default_rng(0).standard_cauchy(100).tolist()
    lines = [f"m,asset=a x={x!r},n={i}i {(START + i) * 10**9 + 999}" for i, x in enumerate(values)]
    assert line_protocol._uniform("\n".join(lines), 100)
    lines[40] = lines[40] if odd is None else odd
    arguments = "\n".join(lines).encode(), "ns", line_protocol.Naming()
    quick = contents(line_protocol.to_batch(*arguments))
    monkeypatch.setattr(line_protocol, "UNIFORM_LINES", 1000)
    assert quick == contents(line_protocol.to_batch(*arguments))


def test_assets_that_do_not_fit_in_memory_score_the_same(api, db):
    pumps = [Pump("kept"), Pump("evicted"), Pump("other", sensors=[f"s{i}" for i in range(25)])]
    for pump in pumps:
        api.baseline(pump, 300)
    forgetful, scores = Ingest(db, cache_mb=0), []
    for readings in zip(pumps[1].readings(40), pumps[2].readings(40), strict=True):
        scores.append(forgetful(json_readings.to_batch(list(readings), None)).scores[0])
    assert len(forgetful._monitors) == 1
    kept = api.send(pumps[0].readings(40))["results"]
    assert scores == pytest.approx([result["score"] for result in kept], rel=1e-9)
