"""No request, asset or receiver takes more than its share of time, memory or disk."""

import json
import tracemalloc

import numpy as np
import pytest

from faultwatch.app.actions import deletion
from faultwatch.app.alarms import outbox
from faultwatch.app.db import summaries
from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.ingest.monitor import Monitor
from faultwatch.app.inputs import json_readings
from faultwatch.app.notifications.courier import Courier
from faultwatch.app.scoring import registry
from tests.harness import free_port
from tests.plant import START, Pump, changed


@pytest.mark.parametrize("item", [b"{}", b"0", b'{"asset":"a","values":{"b":1}}'])
def test_a_list_that_is_too_long_is_refused_before_it_is_built(item):
    body = b"[%b]" % b",".join([item] * (8 * 2**20 // (len(item) + 1)))
    tracemalloc.start()
    with pytest.raises(TooLargeError, match="readings a request"):
        json_readings.parse(body, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * len(body)


@pytest.mark.parametrize("seed", range(5))
def test_a_long_list_is_read_in_parts_as_it_is_whole(monkeypatch, seed):
    random = np.random.default_rng(seed)
    items = Pump('a "],[" \\', seed, sensors=("é}", "b\\", '{"')).readings(50)
    items[random.integers(50)], items[random.integers(50)] = [[1, 2], 3], {"values": "x"}
    body = b" " + json.dumps(items, indent=seed or None).encode() + b"\n"

    def contents(batch):
        return (
            batch.size,
            batch.rejected,
            [(b.assets, b.index.tolist(), b.values.tolist()) for b in batch.blocks],
        )

    whole = contents(json_readings.parse(body, None))
    monkeypatch.setattr(json_readings, "PART_BYTES", 400 + 37 * seed)
    assert contents(json_readings.parse(body, None)) == whole
    for broken in (body[:-3], body[:-2] + b",]", body.replace(b"},", b"},,", 1)):
        with pytest.raises(InvalidError):
            json_readings.parse(broken, None)


@pytest.mark.parametrize("kind", ["limit", "stuck", "silent", "anomaly"])
def test_a_flaky_sensor_makes_one_alarm_that_stands(api, pump, kind):
    if kind == "limit":
        api.call("PATCH", "/assets/pump/features/flow", {"role": "context", "high": 14.5})
    cycle = {
        "limit": lambda: changed(pump.readings(1), flow=15) + changed(pump.readings(32), flow=10),
        "stuck": lambda: changed(pump.readings(32), flow=10.5) + pump.readings(2),
        "silent": lambda: changed(pump.readings(32), flow=None) + pump.readings(2),
        "anomaly": lambda: pump.readings(10, flow=8) + pump.readings(70),
    }[kind]
    api.settle()
    api.send([reading for _ in range(100) for reading in cycle()])
    [alarm] = api.alarms(kind=kind)
    assert alarm["state"] == "active" and alarm["start"] < "2026-05-01T10:17:20"
    api.send(pump.readings(200))
    assert [alarm["state"] for alarm in api.alarms(kind=kind)] == ["cleared"]


def test_a_backfill_behind_one_live_reading_is_packed_like_any_other(api, db):
    api.send(Pump(start=START + 10**5).readings(1))
    api.send(Pump().readings(6000), history=True)
    with db.read() as tx:
        assert summaries.totals(tx, 1, 3, 0, 2**60)[0] > 5400


def test_a_model_stays_in_memory_while_readings_wait_for_slower_sensors(
    api, pump, wait, monkeypatch
):
    api.send(pump.readings(1))
    loads, build = [], registry.build
    monkeypatch.setattr(registry, "build", lambda *a: loads.append(1) or build(*a))
    for reading in changed(pump.readings(10), flow=None):
        api.send(reading)
        wait(4)
    assert loads == []


def test_a_dead_sensor_does_not_stop_retention(api, db, pump):
    api.send(changed(pump.readings(500), flow=None))
    deletion.expire(db, days=7)
    assert api.asset()["readings"] == 1001 and api.standing() == [("silent", "flow")]


def test_a_long_history_is_deleted_in_several_transactions(api, db, pump, monkeypatch):
    for _ in range(5):
        api.send(pump.readings(600))
    monkeypatch.setattr(deletion, "CELLS_AT_A_TIME", 8 * 600)
    sizes, erase = [], deletion.readings.erase
    monkeypatch.setattr(deletion.readings, "erase", lambda *a: sizes.append(erase(*a)) or sizes[-1])
    assert api.call("DELETE", "/readings", asset="pump", **{"from": START + 1100}) == {
        "deleted": 2900
    }
    assert max(sizes) <= 1200 and len(api.stored()) == api.asset()["readings"] == 1100


def test_old_versions_go_but_not_one_that_an_active_alarm_needs(api, pump, monkeypatch):
    monkeypatch.setattr(registry, "MOST_KEPT", 3)
    api.send(pump.readings(30, flow=12))
    [alarm] = api.alarms()
    newest = [api.post("/assets/pump/models")["version"] for _ in range(5)][:-4:-1]
    assert [x["version"] for x in api.get("/assets/pump/models")["items"]] == [
        *newest,
        alarm["model"],
    ]


def test_a_dead_receivers_queue_is_bounded_and_keeps_what_is_still_true(
    api, db, clock, monkeypatch
):
    monkeypatch.setattr(outbox, "MOST_QUEUED", 10)
    api.post(
        "/destinations",
        {"name": "dead", "kind": "webhook", "url": f"http://127.0.0.1:{free_port()}"},
    )
    pump = Pump()
    api.post("/assets/pump/features", {"name": "flow", "high": 20})
    api.post("/assets/pump/features", {"name": "current", "high": 0})
    api.send([r for _ in range(20) for r in pump.readings(1, flow=30) + pump.readings(150)])
    clock.seconds += 1
    Courier(db, "").serve(1)
    with db.read() as tx:
        queued = [row.alarms[0]["id"] for row in tx.conn.execute(outbox.outbox.select())]
    assert len(queued) <= 10 and api.alarms(state="active")[0]["id"] in queued


def test_one_assets_failing_timer_holds_up_no_other(api, clock, wait, monkeypatch):
    for name in ("bad", "good"):
        readings = Pump(name, start=clock.seconds - 20).readings(20)
        api.send(
            changed(readings, flow=1)
            if name == "good"
            else readings[:-1] + changed(readings[-1:], flow=None)
        )
    monkeypatch.setattr(Monitor, "settle", lambda *_: 1 / 0)
    wait(60)
    assert [alarm["asset"] for alarm in api.alarms()] == ["good"]
