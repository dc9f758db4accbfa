"""Readings of many assets in one request fare as each asset's own list does."""

from contextlib import closing

import numpy as np
import pytest

from faultwatch.app.assets import records as assets
from faultwatch.app.db import rows
from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.errors import UnavailableError
from faultwatch.app.ingest import journal
from faultwatch.app.ingest.pipeline import Ingest
from faultwatch.app.inputs import json_readings
from faultwatch.app.scoring import warm_up
from tests.plant import Pump, changed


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
    readings[20]["values"]["pressure"] = 22.7
    readings[repeated]["values"] = readings[repeated - 1]["values"]
    return readings


def test_a_fleets_single_readings_fare_as_each_assets_list_does(api, monkeypatch):
    fleet = []
    for seed in range(3):
        for name in (f"single-{seed}", f"list-{seed}"):
            pump = Pump(name, seed)
            api.baseline(pump, 400)
            api.call("PATCH", f"/assets/{name}/features/pressure", {"high": 22.6})
            readings = eventful(pump, np.random.default_rng(seed))
            api.send(readings) if name.startswith("list") else fleet.append(readings)
    taken, add = [], journal.Journal.add
    monkeypatch.setattr(
        journal.Journal, "add", lambda *a, **k: taken.append(len(a[2][1])) or add(*a, **k)
    )
    for readings in zip(*fleet, strict=True):
        api.send(list(readings))
    assert 3 in taken and sum(taken) > 100

    def outcome(name):
        alarms = [(a["kind"], a["start"], a["end"]) for a in api.alarms(asset=name)]
        asset = api.asset(name)
        return sorted(alarms, key=str), asset["readings"], asset["last_time"], asset["features"]

    for seed in range(3):
        singly, listed = (api.stored(f"{way}-{seed}")[400:] for way in ("single", "list"))
        assert [r["values"] for r in singly] == [r["values"] for r in listed]
        assert [r["score"] for r in singly] == [r["score"] for r in listed]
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


def test_calm_readings_may_come_in_any_order_and_under_any_order_of_names(api, pump):
    twin = Pump("twin")
    api.baseline(twin)
    for count in (1, 1, 5, 5, 5):
        readings = pump.readings(count)
        turned = [r | {"values": dict(reversed(r["values"].items()))} for r in twin.readings(count)]
        results = api.send(readings + turned[::-1])["results"]
        assert results[:count] == results[: count - 1 : -1]
    assert [r["values"] for r in api.stored()] == [r["values"] for r in api.stored("twin")]


def test_stops_are_calm_too_and_a_start_is_noticed(api, pump):
    api.call("PATCH", "/assets/pump", {"running_when": {"sensor": "current", "above": 15}})
    api.settle()
    for shifts, stopped in (({"current": -30}, True), ({}, False)):
        scores = [api.send(r)["results"][0]["score"] for r in pump.readings(5, **shifts)]
        assert [score is None for score in scores] == [stopped] * 5
        assert bool(api.asset()["unwatched"]) == stopped


@pytest.fixture
def journalled(tmp_path, clock):
    """An ingest whose journal holds ten readings, and the pump that sent them."""
    with closing(Database(str(tmp_path / "plant.db"), clock)) as db:
        migrate(db)
        warm_up.load()
        (ingest := Ingest(db)).defer()
        pump = Pump()
        for reading in pump.readings(11):
            ingest(json_readings.to_batch(reading, None))
        assert stored_times(db, current=False) == [pump.time - 11]
        yield ingest, pump


def stored_times(db, current=True):
    with db.read(current) as tx:
        asset = assets.load(tx, "pump")
        times = rows.read(tx, asset.id, asset.width).times // 10**6
    assert asset.readings == len(times) == asset.state.samples[0]
    return times.tolist()


def test_the_journal_outlives_its_process_and_doubles_nothing(journalled, clock):
    ingest, pump = journalled
    # This one makes the asset take in its ten, which the journal still holds.
    ingest(json_readings.to_batch(changed(pump.readings(1), pressure=None), None))
    with closing(Database(ingest.db.location, clock)) as db:
        Ingest(db).defer()
        assert stored_times(db) == list(range(pump.time - 12, pump.time))


def test_two_processes_can_share_a_journal(journalled, clock):
    ingest, pump = journalled
    with closing(Database(ingest.db.location, clock)) as db:
        (other := Ingest(db)).defer()
        for number, reading in enumerate(pump.readings(20)):
            (ingest, other)[number // 3 % 2](json_readings.to_batch([reading, reading], None))
        ingest.catch_up()
        assert stored_times(db) == list(range(pump.time - 31, pump.time))


def test_a_failed_commit_takes_nothing_from_the_journal_and_leaves_nothing_in_it(journalled):
    ingest, pump = journalled
    refused = pump.readings(1)

    def fail():
        raise UnavailableError("The disk is full.")

    with pytest.raises(UnavailableError):
        ingest(json_readings.to_batch(refused, None), fail)
    assert stored_times(ingest.db) == list(range(pump.time - 12, pump.time - 1))
    assert ingest(json_readings.to_batch(refused, None)).counts()["accepted"] == 1
