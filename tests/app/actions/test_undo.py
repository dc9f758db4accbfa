"""Rules 2 and 3: every record can be undone, and maintenance explains only its own time."""

from itertools import permutations

import pytest

from faultwatch.app.alarms import review
from faultwatch.app.assets import records as assets
from tests.plant import START, Pump, changed

CHANGES, MODELS = "/assets/pump/changes", "/assets/pump/models"


def essence(alarm):
    return {key: alarm[key] for key in ("id", "state", "start", "acknowledged", "label", "learnt")}


@pytest.fixture(params=["learning", "monitoring"])
def faulty(request, api):
    """A pump whose flow has stood 12 standard deviations high for a while."""
    pump = Pump()
    api.stream(pump.readings(500)) if request.param == "learning" else api.baseline(pump, 500)
    api.stream(pump.readings(100) + pump.readings(80, flow=12))
    return pump


def do(api, pump, action, alarm):
    """Hide the fault, and return the call that undoes it."""
    span = {"asset": "pump", "start": alarm["start"]}
    if action in ("normal", "ignore"):
        return "DELETE", f"/labels/{api.label(alarm=alarm['id'], kind=action)['id']}"
    if action == "planned work":
        return "DELETE", f"/labels/{api.label(kind='ignore', end=pump.time + 9999, **span)['id']}"
    if action == "maintenance":
        return "DELETE", f"{CHANGES}/{api.post(CHANGES, {'time': alarm['start']})['id']}"
    if action == "baseline":
        version = api.asset()["model"]
        api.pin(pump)
        return "POST", f"{MODELS}/{version}/activate"
    if action == "retirement":
        api.call("DELETE", "/assets/pump/features/flow")
        return "POST", "/assets/pump/features", {"name": "flow"}
    api.call("PATCH", "/assets/pump/features/flow", {"role": action})
    return "PATCH", "/assets/pump/features/flow", {"role": "monitored"}


@pytest.mark.parametrize(
    "action", ["normal", "planned work", "maintenance", "baseline", "retirement", "ignored"]
)
def test_undoing_brings_the_same_alarm_back_as_strong_as_before(api, faulty, action):
    [alarm], phase = api.alarms(), api.asset()["phase"]
    before = api.send(faulty.readings(20, flow=12))["results"]
    undo = do(api, faulty, action, alarm)
    api.settle()
    api.stream(faulty.readings(300, flow=12))
    assert api.standing() == []

    api.call(*undo)
    assert api.settle()["phase"] == phase
    assert [essence(x) for x in api.alarms()] == [essence(alarm)]
    after = api.stream(faulty.readings(400, flow=12))
    assert min(r["score"] for r in after[40:]) > 0.7 * min(r["score"] for r in before)
    assert [essence(x) for x in api.alarms()] == [essence(alarm)]


def test_an_undo_before_the_retrain_has_ended_gives_the_same(api, faulty):
    [alarm] = api.alarms()
    label = api.post("/labels", {"alarm": alarm["id"], "kind": "normal"})
    api.call("DELETE", f"/labels/{label['id']}")
    api.send(faulty.readings(30, flow=12))
    api.settle()
    assert [essence(x) for x in api.alarms()] == [essence(alarm)]


def test_a_fault_label_overrides_a_mistaken_normal_one(api, faulty):
    [alarm] = api.alarms()
    api.label(alarm=alarm["id"], kind="normal")
    api.stream(faulty.readings(200, flow=12))
    api.label(alarm=alarm["id"], kind="fault")
    assert [(x["id"], x["state"], x["label"]) for x in api.alarms()] == [
        (alarm["id"], "active", "fault")
    ]


def test_an_undo_keeps_an_acknowledgement_that_was_given_by_itself(api, faulty):
    [alarm] = api.alarms()
    api.post(f"/alarms/{alarm['id']}/acknowledge")
    api.undo(f"/labels/{api.label(alarm=alarm['id'], kind='normal')['id']}")
    assert [(x["state"], x["acknowledged"]) for x in api.alarms()] == [("active", True)]


def test_a_long_hidden_stretch_is_reviewed_in_parts(api, monkeypatch):
    monkeypatch.setattr(review, "MOST_READINGS", 300)
    pump = Pump()
    api.stream(pump.readings(400) + pump.readings(60, flow=12))
    [alarm] = api.alarms()
    label = api.label(alarm=alarm["id"], kind="normal")
    api.stream(pump.readings(1000, flow=12))
    version = api.asset()["model"]
    assert api.undo(f"/labels/{label['id']}")["model"] <= version + 2
    assert [essence(x) for x in api.alarms()] == [essence(alarm)]
    assert api.flags(pump.readings(20, flow=12)).all()


def test_a_retired_new_sensor_does_not_learn_what_it_sent_meanwhile(api, pump):
    pump.sensors.append("extra")
    api.stream(pump.readings(150) + pump.readings(40, extra=30))
    api.undo("/assets/pump/features/extra")
    api.stream(pump.readings(200, extra=30))
    api.post("/assets/pump/features", {"name": "extra"})
    api.stream(pump.readings(200, extra=30))
    assert api.standing() == [("anomaly", "extra")] and len(api.alarms()) == 1


def test_a_retired_sensor_returns_as_it_was(api, pump):
    before = api.call("PATCH", "/assets/pump/features/flow", {"unit": "m³/h", "high": 99})
    api.undo("/assets/pump/features/flow")
    after = api.post("/assets/pump/features", {"name": "flow"})
    assert [after[key] for key in ("unit", "high")] == [before[key] for key in ("unit", "high")]


def test_a_wrong_running_when_hides_nothing_once_it_is_taken_away(api, faulty):
    api.stream(faulty.readings(150))
    api.call("PATCH", "/assets/pump", {"running_when": {"sensor": "pressure", "above": 15}})
    api.stream(faulty.readings(300, pressure=-15))
    api.call("PATCH", "/assets/pump", {"running_when": None})
    api.settle()
    assert api.standing() == [("anomaly", "pressure")]


def test_a_changed_limit_is_undone_too(api):
    path, pump = "/assets/pump/features/flow", Pump()
    api.post("/assets/pump/features", {"name": "flow", "high": 20})
    api.send(pump.readings(20, flow=30))
    [alarm] = api.alarms()
    for high, state in ((25, "active"), (100, "cleared"), (20, "active")):
        api.call("PATCH", path, {"high": high})
        assert [(x["id"], x["state"]) for x in api.alarms()] == [(alarm["id"], state)]
        api.send(pump.readings(40, flow=30))


@pytest.mark.parametrize("cause", ["label", "stopped"])
def test_a_refused_baseline_changes_nothing(api, pump, cause):
    api.call("PATCH", "/assets/pump", {"running_when": {"sensor": "current", "above": 20}})
    span = {"from": pump.time, "to": pump.time + 99}
    api.send(pump.readings(100, **{"flow": 12} if cause == "label" else {"current": -30}))
    if cause == "label":
        api.label(asset="pump", kind="fault", start=span["from"], end=span["to"])
    api.post(f"{MODELS}/{api.settle()['model']}/activate")
    before = api.asset(), api.alarms(), api.get(MODELS)
    api.post(MODELS, span, status=422)
    assert (api.settle(), api.alarms(), api.get(MODELS)) == before
    assert api.post(MODELS)["baseline"] == before[2]["items"][0]["baseline"]


def test_rolling_back_brings_back_the_baseline_and_a_release_the_newest(api, pump):
    right = api.get(MODELS)["items"][0]
    api.send(pump.readings(200, flow=12))
    wrong = api.post(MODELS, {"from": pump.time - 200})
    api.post(f"{MODELS}/{right['version']}/activate")
    api.undo("/assets/pump/hold")
    assert api.post(MODELS)["baseline"] == wrong["baseline"]
    api.post(f"{MODELS}/{right['version']}/activate")
    assert api.post(MODELS)["baseline"] == right["baseline"]


def test_a_new_sensor_keeps_what_it_learnt_after_a_pinned_range(api, pump):
    pump.sensors.append("extra")
    end = pump.time + 2
    api.stream(pump.readings(500))
    api.post(MODELS, {"to": end})
    assert api.asset()["features"][-1]["sigma_ratio"] < 1.1
    assert api.flags(pump.readings(20, extra=12))[10:].all()


def test_what_must_wait_for_a_hold_says_so(api, pump):
    api.post(f"{MODELS}/{api.asset()['model']}/activate")
    for method, path, body in (
        ("POST", CHANGES, {"time": pump.time}),
        ("PATCH", "/assets/pump/features/flow", {"role": "context"}),
        ("PATCH", "/assets/pump", {"false_alarm_rate": 0.01}),
    ):
        assert "until the hold is released" in api.call(method, path, body)["message"]
    assert "message" not in api.call("PATCH", "/assets/pump", {"on_delay": 5})


def test_a_healthy_import_leaves_no_alarms_inside_it(api, pump):
    start = pump.time
    api.send(
        pump.readings(60, flow=12) + pump.readings(150) + pump.readings(60, flow=-12), history=True
    )
    assert len(api.alarms()) == 2
    api.post(MODELS, {"from": start, "add": True, "discard_alarms": True})
    assert api.alarms() == []


def test_a_new_set_point_that_is_labelled_normal_can_be_switched_to(api, pump):
    shifts = {"flow": 15, "pressure": 10, "current": 20}
    api.send(pump.readings(100, **shifts))
    api.label(alarm=api.alarms()[0]["id"], kind="normal")
    for _ in range(4):
        api.send(pump.readings(100) + pump.readings(100, **shifts))
    assert len(api.alarms()) == 1


@pytest.mark.parametrize("healthy", [25, 3000])
def test_maintenance_from_before_a_fault_does_not_explain_it(api, healthy):
    pump = Pump(start=START - 30 * 86400, step=60)
    api.baseline(pump)
    time = pump.time
    api.send(pump.readings(healthy) + pump.readings(100, flow=12))
    [alarm] = api.alarms()
    api.post(CHANGES, {"time": time})
    api.stream(pump.readings(400, flow=12))
    assert [essence(x) for x in api.alarms()] == [essence(alarm)]
    assert api.flags(pump.readings(20, flow=12)).all()


def test_maintenance_explains_what_follows_at_once_and_nothing_later(api, pump):
    api.post(CHANGES, {"time": pump.time})
    api.stream(pump.readings(300, flow=12))
    assert api.alarms() == []
    api.stream(pump.readings(400, flow=12, current=12))
    assert api.standing() == [("anomaly", "current")]


def test_late_maintenance_does_not_explain_a_later_worsening(api, pump):
    time = pump.time
    api.send(pump.readings(300, flow=8) + pump.readings(200, flow=40))
    api.post(CHANGES, {"time": time})
    api.settle()
    assert api.standing() == [("anomaly", "flow")]
    api.stream(pump.readings(200, flow=8))
    assert api.standing() == []


def test_maintenance_does_not_clear_a_limit_or_an_instrument(api, pump):
    api.send(changed(pump.readings(60), flow=-9999))
    api.post(CHANGES, {"time": pump.time})
    api.stream(changed(pump.readings(300), flow=-9999))
    assert api.standing() == [("stuck", "flow")]


def periods(db, name):
    with db.read() as tx:
        found = assets.load(tx, name).state.periods
    return sorted((p.start, p.until, p.kind) for p in found if p.start <= p.until)


@pytest.mark.parametrize("seconds", [(300, 300), (300, 400), (400, 300), (300, 500, 400)])
def test_what_is_learnt_follows_from_the_maintenance_that_stands(api, db, seconds):
    def machine(name, seconds):
        api.send(Pump(name).readings(600), history=True)
        path = f"/assets/{name}/changes"
        return [f"{path}/{api.post(path, {'time': START + s})['id']}" for s in seconds]

    for order in permutations(range(len(seconds))):
        name, standing = "".join(map(str, order)), dict(enumerate(seconds))
        records = machine(name, seconds)
        for number in order:
            api.call("DELETE", records[number])
            del standing[number]
            machine(twin := f"{name} without {number}", sorted(standing.values()))
            assert periods(db, name) == periods(db, twin)


def test_maintenance_that_is_recorded_twice_counts_once(api):
    found = []
    for name, count in (("once", 1), ("twice", 2)):
        api.baseline(pump := Pump(name))
        for _ in range(count):
            api.post(f"/assets/{name}/changes", {"time": pump.time})
        api.stream(pump.readings(400))
        found.append(api.get(f"/assets/{name}/models")["items"][0]["mu"])
    assert found[0] == found[1] > 0


def test_a_baseline_from_before_maintenance_still_guards_once_a_sensor_is_added(api, pump):
    end = pump.time - 1
    api.post(CHANGES, {"time": pump.time})
    api.stream(pump.readings(50))
    api.post(MODELS, {"to": end})
    before = [sensor["sensitivity"] for sensor in api.settle()["features"]]
    pump.sensors.append("hum")
    api.stream(pump.readings(330))
    after = [sensor["sensitivity"] for sensor in api.asset()["features"][:3]]
    assert after == pytest.approx(before)
