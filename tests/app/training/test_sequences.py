"""Odd but real orders of events."""

from tests.plant import START, Pump


def test_a_series_that_starts_at_time_zero_learns(api):
    api.call("PATCH", "/assets/pump", {"learning_period": 0})
    api.stream(Pump(start=0).readings(1100))
    assert api.get("/assets/pump/models")["items"][0]["readings"] == 1000


def test_one_early_reading_does_not_use_up_the_learning_period(api):
    api.send(Pump(start=START - 8 * 86400).readings(1))
    api.stream(Pump().readings(1100))
    assert api.asset()["phase"] == "learning"


def test_a_sensor_that_the_baseline_hardly_saw_is_learnt_when_it_really_starts(api):
    pump = Pump()
    api.send(pump.readings(300) + Pump(sensors=["extra"], start=pump.time - 1).readings(1))
    api.baseline(pump, 300)
    assert api.asset()["features"][-1]["sigma_ratio"] is None
    pump.sensors.append("extra")
    api.stream(pump.readings(700))
    assert api.alarms() == [] and "extra" in api.stored(filled=True)[0]["filled"]
    assert api.flags(pump.readings(5, extra=30)).all()


def test_pinning_ends_a_new_sensors_learning_too(api):
    pump = Pump()
    api.stream(pump.readings(250))
    pump.sensors.append("extra")
    api.stream(pump.readings(800))
    version = api.pin(pump)["version"]
    api.stream(pump.readings(600))
    assert (api.asset()["model"], api.asset()["next_check"]) == (version, None)


def test_a_typo_does_not_slow_an_import_down(api, pump):
    api.send(Pump(sensors=["flwo"], start=pump.time - 1).readings(1))
    api.send(pump.readings(2000))
    assert api.asset()["next_check"] > 2000


def test_an_asset_that_learnt_nothing_goes_on_learning(api):
    api.call("PATCH", "/assets/pump", {"learning_period": 0})
    api.post("/assets/pump/features", {"name": "flow", "high": 0})
    pump = Pump()
    api.send(pump.readings(1100))
    assert "in an alarm" in api.settle()["training_error"]
    api.call("PATCH", "/assets/pump/features/flow", {"high": None})
    api.stream(pump.readings(300))
    assert api.asset()["phase"] == "learning"


def test_deleting_a_wrong_import_undoes_its_fit_its_labels_and_the_end_of_learning(api):
    api.call("PATCH", "/assets/pump", {"learning_period": 0})
    pump = Pump()
    api.send(pump.readings(450, flow=100))
    api.post("/labels", {"asset": "pump", "start": START, "end": pump.time, "kind": "normal"})
    api.call("DELETE", "/readings", asset="pump", to=pump.time)
    api.stream(pump.readings(250))
    assert (api.get("/labels")["items"], api.alarms()) == ([], [])
    assert api.flags(pump.readings(1, flow=100)).all()

    start = pump.time
    api.stream(pump.readings(1000))
    api.call("DELETE", "/readings", asset="pump", **{"from": start - 1})
    assert api.settle()["phase"] == "learning"


def test_a_setting_changed_during_the_first_fit_is_used(api):
    api.call("PATCH", "/assets/pump", {"learning_period": 0})
    pump = Pump()
    api.send(pump.readings(1000))
    api.call("PATCH", "/assets/pump", {"false_alarm_rate": 0.2})
    api.settle()
    assert api.flags(pump.readings(2000)).mean() > 0.03


def test_a_change_reported_late_does_not_learn_a_fault_since_then(api, pump):
    changed = pump.time
    api.send(pump.readings(300) + pump.readings(100, flow=10) + pump.readings(300))
    api.post("/assets/pump/changes", {"time": changed})
    api.settle()
    assert api.flags(pump.readings(30, flow=10)).mean() > 0.9


def test_an_instruments_alarm_cannot_vouch_for_the_machine(api, pump):
    api.send([r | {"values": r["values"] | {"flow": 10.0}} for r in pump.readings(60)])
    [alarm] = api.alarms(kind="stuck")
    for kind in ("normal", "fault"):
        api.post("/labels", {"alarm": alarm["id"], "kind": kind}, status=422)


def test_empty_readings_do_not_split_a_fault(api, pump):
    nothing = {"values": dict.fromkeys(pump.sensors)}
    api.send(
        pump.readings(30, flow=10)
        + [r | nothing for r in pump.readings(80)]
        + pump.readings(30, flow=10)
    )
    assert len(api.alarms(kind="anomaly")) == 1


def test_a_limit_waits_for_the_switch_of_its_reading(api):
    api.call("PATCH", "/assets/pump", {"running_when": {"sensor": "on", "above": 0.5}})
    api.post("/assets/pump/features", {"name": "on", "role": "context"}, status=201)
    api.post("/assets/pump/features", {"name": "flow", "low": 5})
    for time, flow, on in ((0, 10, 1), (1, 0, 0), (2, 0, 0), (3, 1, 1)):
        assert api.alarms() == []
        for values in ({"flow": flow}, {"on": on}):
            api.send({"asset": "pump", "time": START + time, "values": values})
    assert [alarm["sensors"][0]["observed"] for alarm in api.alarms()] == [1]


def test_the_end_of_maintenance_raises_no_alarm(api, pump):
    api.label(asset="pump", kind="ignore", start=pump.time, end=pump.time + 99)
    api.send(pump.readings(100, flow=-30) + pump.readings(100))
    assert api.alarms() == []
    api.send(pump.readings(100, flow=15))
    api.post("/assets/pump/changes", {"time": pump.time})
    api.stream(pump.readings(60))
    assert [alarm["state"] for alarm in api.alarms()] == ["cleared"]


def test_a_fault_that_hovers_about_the_threshold_is_one_alarm(api, pump):
    step = api.asset()["features"][0]["sensitivity"]
    for _ in range(4):
        api.send(pump.readings(60, flow=1.2 * step) + pump.readings(150, flow=0.75 * step))
    assert [alarm["state"] for alarm in api.alarms()] == ["active"]
    api.send(pump.readings(200))
    assert [alarm["state"] for alarm in api.alarms()] == ["cleared"]


def test_a_live_fault_is_not_hidden_in_an_alarm_from_old_history(api, pump):
    api.send(pump.readings(40, flow=9), history=True)
    api.post(f"/alarms/{api.alarms()[0]['id']}/acknowledge")
    api.send(pump.readings(5, flow=9))
    assert [alarm["acknowledged"] for alarm in api.alarms()] == [False]

    old = Pump("old", start=START - 400 * 86400)
    api.baseline(old)
    api.send(old.readings(40, flow=9), history=True)
    api.send(Pump("old").readings(40, flow=9))
    assert [alarm["state"] for alarm in api.alarms(asset="old")] == ["active", "cleared"]


def test_a_range_can_be_added_to_a_pinned_baseline(api, pump):
    api.send(pump.readings(50, flow=9) + pump.readings(100), history=True)
    start = pump.time
    api.send(pump.readings(50, pressure=9) + pump.readings(100), history=True)
    model = api.post("/assets/pump/models", {"from": start, "add": True})
    assert (len(model["baseline"]), model["readings"]) == (2, 1150)
    assert [alarm["acknowledged"] for alarm in api.alarms()] == [True, False]


def test_adding_to_a_baseline_keeps_what_was_learnt_and_what_maintenance_changed(api):
    pump = Pump()
    api.call("PATCH", "/assets/pump", {"learning_period": 0})
    api.stream(pump.readings(1000))
    for shifts in ({}, {"current": 8}):
        start = pump.time
        api.send(pump.readings(200, pressure=9, **shifts), history=True)
        api.post("/assets/pump/models", {"from": start, "add": True})
        assert api.flags(pump.readings(200, **shifts))[40:].mean() < 0.05
        if not shifts:
            api.post("/assets/pump/changes", {"time": pump.time})
            api.stream(pump.readings(1000, current=8))
    api.call("POST", "/assets/pump/models", {"from": pump.time + 9, "add": True}, status=422)


def test_a_new_fault_brings_back_a_lingering_alarm(api, pump):
    api.send(pump.readings(30, flow=2.2) + pump.readings(150, flow=1.1))
    api.post(f"/alarms/{api.alarms()[0]['id']}/acknowledge")
    api.send(pump.readings(100, pressure=30))
    newest = api.alarms()[0]
    assert (newest["acknowledged"], newest["sensors"][0]["name"]) == (False, "pressure")


def test_a_limit_that_is_sampled_monthly_gives_one_alarm(api):
    api.post("/assets/pump/features", {"name": "flow", "high": 0})
    api.send(Pump(start=START - 400 * 86400, step=31 * 86400).readings(6))
    assert len(api.alarms()) == 1
