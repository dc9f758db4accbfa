from concurrent.futures import ThreadPoolExecutor

import numpy as np

from faultwatch.app.times import SECOND, format_time, parse_time
from tests.plant import Pump


def seconds(time):
    return parse_time(time) / SECOND


def summary(api, **params):
    return [(a["kind"], a["state"], a["sensors"][0]["name"]) for a in api.alarms(**params)]


def test_one_fault_gives_one_alarm_that_names_its_sensor_and_clears(api, pump):
    api.send(pump.readings(300))
    assert api.alarms() == []
    start = pump.time
    for _ in range(4):
        api.send(pump.readings(25, pressure=8))
    [alarm] = api.alarms(state="active")
    top = alarm["sensors"][0]
    assert (top["name"], alarm["end"], alarm["provisional"]) == ("pressure", None, False)
    assert top["observed"] - top["expected"] > 4
    assert 0 <= seconds(alarm["start"]) - start < 5

    api.send(pump.readings(200))
    [alarm] = api.alarms()
    assert alarm["state"] == "cleared"
    assert 95 < seconds(alarm["end"]) - start < 150
    assert api.alarms(to=start - 10) == []


def test_a_gross_outlier_needs_no_on_delay(api, pump):
    api.call("PATCH", "/assets/pump", {"on_delay": 60, "off_delay": 500})
    api.send(pump.readings(30, flow=4) + pump.readings(100))
    assert api.alarms() == []
    api.send(pump.readings(1, flow=100) + pump.readings(400))
    assert summary(api) == [("anomaly", "active", "flow")]


def test_a_gap_is_no_anomaly_and_hides_no_fault(api, pump):
    pump.time += 86400
    api.send(pump.readings(100))
    assert api.alarms() == []
    pump.time += 86400
    api.send(pump.readings(30, current=8))
    assert summary(api) == [("anomaly", "active", "current")]


def test_concurrent_outliers_make_one_alarm(api, pump):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(api.send, [pump.readings(15, flow=20) for _ in range(4)][::-1]))
    assert summary(api) == [("anomaly", "active", "flow")]


def test_yesterdays_fault_is_a_cleared_alarm_at_its_own_time(api, pump):
    start = pump.time
    yesterday = pump.readings(40, flow=8)
    pump.time += 86400
    api.send(pump.readings(50))
    for reading in yesterday:
        api.send(reading)
    [alarm] = api.alarms()
    assert alarm["state"] == "cleared"
    assert start <= seconds(alarm["start"]) < start + 5 and seconds(alarm["end"]) == start + 39


def test_a_half_filled_reading_raises_nothing_until_it_is_complete_or_timed_out(api, wait):
    pump = Pump()
    for _ in range(10):  # on and off, in which half of one state and half of the other is wild
        api.send(
            pump.readings(60) + pump.readings(60, flow=40, pressure=40, current=40), history=True
        )
    api.pin(pump)
    for reading in pump.readings(20) + pump.readings(20, flow=40, pressure=40, current=40):
        for name, value in reading["values"].items():
            api.send(reading | {"values": {name: value}})
    assert (api.asset()["readings"], api.alarms(state="active")) == (1240, [])

    api.send({"asset": "pump", "time": pump.time, "values": {"flow": 5000}})
    assert api.alarms(state="active") == []
    wait(5)
    assert summary(api, state="active") == [("anomaly", "active", "flow")]


def test_an_acknowledged_alarm_comes_back_only_when_it_gets_worse(api, pump, clock):
    api.send(pump.readings(80, flow=8))
    path = f"/alarms/{api.alarms()[0]['id']}"
    assert api.post(f"{path}/acknowledge")["acknowledged_by"] == "admin"
    api.post(f"{path}/shelve", {"until": clock.seconds - 1}, status=422)
    api.post(f"{path}/shelve", {"until": clock.seconds + 3600})
    api.send(pump.readings(300, flow=8))
    assert api.get(path)["acknowledged"]
    api.send(pump.readings(100, flow=30))
    assert (api.get(path)["acknowledged"], api.get(path)["shelved_until"]) == (False, None)


def test_a_shelf_expires(api, pump, clock, wait):
    api.send(pump.readings(20, flow=20))
    path = f"/alarms/{api.alarms()[0]['id']}"
    until = api.post(f"{path}/shelve", {"until": clock.seconds + 60})["shelved_until"]
    assert until == format_time(clock() + 60 * SECOND)
    wait(61)
    assert api.get(path)["shelved_until"] is None


def test_limits_alarm_with_no_model(api):
    api.post("/assets/pump/features", {"name": "flow", "low": 0, "high": 20})
    pump = Pump()
    api.send(pump.readings(5) + pump.readings(3, flow=30))
    [alarm] = api.alarms()
    assert (alarm["kind"], alarm["state"], alarm["sensors"][0]["expected"]) == (
        "limit",
        "active",
        20,
    )
    api.send(pump.readings(40))
    assert summary(api) == [("limit", "cleared", "flow")]


def test_a_dead_sensor_is_silent_and_scoring_carries_on(api, pump):
    def without_flow(readings):
        return [
            r | {"values": {k: v for k, v in r["values"].items() if k != "flow"}} for r in readings
        ]

    api.send(without_flow(pump.readings(200)))
    assert summary(api) == [("silent", "active", "flow")]
    api.send(without_flow(pump.readings(30, current=10)) + pump.readings(200))
    assert summary(api) == [("anomaly", "cleared", "current"), ("silent", "cleared", "flow")]

    api.send(without_flow(pump.readings(100)))
    api.call("DELETE", "/assets/pump/features/flow")
    api.send(pump.readings(100, flow=50))
    assert api.alarms(state="active") == []
    assert (
        api.settle()["features"][0] | {"retired": True, "sigma_ratio": None}
        == api.asset()["features"][0]
    )
    assert "flow" in api.stored()[-1]["values"]


def test_sensors_at_different_rates_and_a_typo_raise_nothing(api):
    pump = Pump()

    def thinned(count, **shifts):
        readings = pump.readings(count, **shifts)
        for reading in readings:
            if reading["time"] % 20:
                del reading["values"]["current"]
        return readings

    api.send(thinned(3000), history=True)
    api.pin(pump)
    api.send([pump.readings(1)[0] | {"values": {"flwo": 10}}])
    api.settle()
    api.send(thinned(1000))
    assert api.alarms() == []
    assert api.asset()["features"][-1]["sigma_ratio"] is None
    api.send(thinned(60, current=15))
    assert summary(api) == [("anomaly", "active", "current")]


def test_a_frozen_sensor_is_stuck_unless_it_always_held_its_value(api):
    pump = Pump()

    def readings(count, **frozen):
        return [
            r | {"values": r["values"] | {"valve": r["time"] // 300 % 2} | frozen}
            for r in pump.readings(count)
        ]

    api.send(readings(1500), history=True)
    api.pin(pump)
    for _ in range(8):
        api.send(readings(100, flow=11.5, valve=1))
    assert [(a["kind"], [s["name"] for s in a["sensors"]]) for a in api.alarms()] == [
        ("stuck", ["flow"])
    ]
    api.send(readings(5, valve=1))
    assert summary(api) == [("stuck", "cleared", "flow")]


def test_silence_goes_by_our_clock_and_only_for_live_assets(api, clock, wait):
    live, imported, old = (
        Pump("live", start=clock.seconds - 20),
        Pump("imported", start=clock.seconds - 20),
        Pump("old"),
    )
    api.send(live.readings(20) + old.readings(20))
    api.send(imported.readings(20), history=True)
    wait(10)
    assert api.alarms() == []
    wait(60)
    wait(60)
    assert [(a["asset"], a["kind"], a["state"]) for a in api.alarms()] == [
        ("live", "silent", "active")
    ]
    live.time = clock.seconds
    api.send(live.readings(1))
    assert api.alarms(state="active") == []


def test_a_stopped_or_settling_machine_is_stored_but_not_judged(api):
    api.call(
        "PATCH", "/assets/pump", {"running_when": {"sensor": "current", "above": 15, "settle": 20}}
    )
    pump = Pump(sensors=("current", "flow", "pressure"))
    stopped, running = {"current": -10, "flow": -20, "pressure": -30}, {"current": 20}
    api.send(pump.readings(300, **stopped) + pump.readings(150, **running))
    assert "Needs 70 more readings" in api.settle()["waiting_for"]
    api.send(pump.readings(1000, **running), history=True)
    api.pin(pump)

    results = api.send(pump.readings(400, **stopped) + pump.readings(10, flow=-15, **running))[
        "results"
    ]
    api.call("PATCH", "/assets/pump", {})  # the asset is read afresh, as on another replica
    results += api.send(pump.readings(10, flow=-15, **running) + pump.readings(100, **running))[
        "results"
    ]
    assert [result["score"] is None for result in results] == [True] * 420 + [False] * 100
    assert api.alarms() == []
    api.send(pump.readings(30, flow=-15, **running) + pump.readings(200, **stopped))
    assert summary(api) == [("anomaly", "active", "flow")]


def test_context_explains_and_ignored_sensors_do_not_count(api):
    pump = Pump()
    api.post("/assets/pump/features", {"name": "setpoint", "role": "context"})
    api.post("/assets/pump/features", {"name": "current", "role": "ignored"})

    def at(setpoint, count, **shifts):
        readings = pump.readings(count, **{"flow": 5 * setpoint} | shifts)
        return [r | {"values": r["values"] | {"setpoint": setpoint}} for r in readings]

    api.send(
        [r for setpoint in np.tile([0, 2, 4, 1, 3], 3).tolist() for r in at(setpoint, 100)],
        history=True,
    )
    api.pin(pump)
    api.send(at(2.5, 150, current=50))
    assert api.alarms() == []
    api.send(at(0, 60, flow=20))
    assert summary(api) == [("anomaly", "active", "flow")]


def test_planned_maintenance_raises_nothing(api, pump, clock, wait):
    pump.time = clock.seconds - 50
    api.send(pump.readings(50))
    api.label(asset="pump", start=clock.seconds, end=clock.seconds + 500, kind="ignore")
    api.send(pump.readings(100, flow=50))
    wait(300)
    assert api.alarms() == []
    pump.time += 450
    api.send(pump.readings(20, flow=50))
    assert summary(api) == [("anomaly", "active", "flow")]
