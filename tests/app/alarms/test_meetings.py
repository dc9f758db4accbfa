"""Faults that lie where two features meet."""

import numpy as np
import pytest

from faultwatch.app.times import SECOND, parse_time
from tests.plant import START, Feed, Pump, changed

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def began(alarm):
    return parse_time(alarm["start"]) / SECOND - START


@pytest.mark.parametrize(("wait", "size"), [(400, 22), (400, -12), (30, 60)])
def test_maintenance_that_is_recorded_late_explains_no_later_fault(api, pump, wait, size):
    api.send(pump.readings(wait, flow=10) + pump.readings(300, flow=size))
    api.post("/assets/pump/changes", {"time": START + 1000})
    api.settle()
    api.stream(pump.readings(200, flow=size))
    [alarm] = api.alarms(state="active")
    assert began(alarm) == pytest.approx(1000 + wait, abs=20)


def test_an_answered_low_limit_hides_no_high_one(api, pump):
    api.call("PATCH", "/assets/pump/features/flow", {"low": 1, "high": 20})
    api.send(changed(pump.readings(5), flow=-50))
    api.label(alarm=api.alarms(kind="limit")[0]["id"], kind="normal")
    api.send(changed(pump.readings(5), flow=21))
    [alarm] = api.alarms(kind="limit", state="active", acknowledged=False)
    assert alarm["sensors"][0]["observed"] == 21


@pytest.mark.parametrize(("wait", "growth"), [(40, {"flow": 45}), (12, {"flow": 9, "current": 60})])
def test_an_alarm_that_was_answered_at_once_calls_again_when_it_grows(api, pump, wait, growth):
    api.send(pump.readings(12, flow=9))
    api.post(f"/alarms/{api.alarms()[0]['id']}/acknowledge")
    api.send(pump.readings(wait - 12, flow=9) + pump.readings(100, **growth))
    assert api.alarms(state="active", acknowledged=False)


def test_an_alarm_that_was_answered_at_once_stays_so_as_it_reaches_its_level(api, pump):
    while not api.alarms():
        api.send(pump.readings(1, flow=20))
    api.post(f"/alarms/{api.alarms()[0]['id']}/acknowledge")
    api.send(pump.readings(200, flow=20))
    assert api.alarms(acknowledged=False) == []


@pytest.mark.parametrize("codes", [3, 10])
def test_a_sensor_that_has_always_sent_error_codes_is_stuck_and_blinds_nothing(api, codes):
    def flaky(readings):
        return [changed([r], current=-9999)[0] if r["time"] % 10 < codes else r for r in readings]

    pump = Pump()
    api.send(flaky(pump.readings(1000)), history=True)
    api.pin(pump)
    api.send(flaky(pump.readings(100) + pump.readings(102, flow=12)))
    assert sorted(api.standing()) == [("anomaly", "flow"), ("stuck", "current")]


def test_an_error_code_does_not_make_a_fault_worse(api, pump):
    api.send(pump.readings(200, flow=12))
    api.post(f"/alarms/{api.alarms()[0]['id']}/acknowledge")
    api.send(changed(pump.readings(100), flow=-9999))
    assert [alarm["kind"] for alarm in api.alarms(acknowledged=False)] == ["stuck"]


def test_a_sensor_that_is_now_coarsely_rounded_is_not_stuck(api, pump):
    readings = pump.readings(1, current=3) + pump.readings(1) + pump.readings(1, current=3)
    readings += pump.readings(3000)
    for reading in readings:
        reading["values"]["current"] = 3.0 * round(reading["values"]["current"] / 3)
    api.send(readings)
    assert api.alarms(kind="stuck") == []


def test_a_new_set_point_blames_no_sensor_that_only_shares_noise_with_its_followers(api):
    random, feed = np.random.default_rng(0), Feed(api, "sabcvw", context="s")

    def rows(points, shift=0):
        X = 1.5 * random.standard_normal((len(points), 1)) + random.standard_normal(
            (len(points), 5)
        )
        return np.c_[points, X[:, :3] + np.c_[points], X[:, 3] + shift, X[:, 4]]

    feed.baseline(rows(np.repeat([40, 50, 60] * 4, 150)))
    feed.send(rows([75] * 300))
    assert api.standing() == [("unfamiliar", "s")]
    feed.send(rows([75] * 100, 20))
    assert api.standing()[1:] == [("anomaly", "v")]


@pytest.mark.parametrize(("healthy", "faulty"), [(220, 270), (3000, 3000)])
def test_a_step_in_a_first_upload_is_not_learnt(api, healthy, faulty):
    pump = Pump()
    api.send(pump.readings(healthy) + pump.readings(faulty, flow=12))
    api.settle()
    [alarm] = api.alarms(state="active")
    assert began(alarm) == pytest.approx(healthy, abs=10)


@pytest.mark.parametrize(
    ("path", "right", "wrong", "kind"),
    [
        ("/features/flow", {"high": 15}, {"high": 150}, "limit"),
        ("", {"on_delay": None}, {"on_delay": 1e6}, "anomaly"),
    ],
)
def test_what_a_mistyped_setting_hid_appears_when_it_is_put_back(
    api, pump, path, right, wrong, kind
):
    for setting in (right, wrong):
        api.call("PATCH", f"/assets/pump{path}", setting)
    api.send(pump.readings(60, flow=12) + pump.readings(200))
    assert api.alarms(kind=kind) == []
    api.call("PATCH", f"/assets/pump{path}", right)
    assert [alarm["state"] for alarm in api.alarms(kind=kind)] == ["cleared"]


def test_a_mistyped_learning_period_is_undone(api):
    api.call("PATCH", "/assets/pump", {"learning_period": 7})
    api.stream(Pump().readings(1100))
    assert api.asset()["phase"] == "monitoring"
    assert api.call("PATCH", "/assets/pump", {"learning_period": None})["phase"] == "learning"


def test_labels_under_a_hold_raise_no_twin_and_are_undone_at_its_release(api, pump):
    api.post("/assets/pump/models/1/activate")
    api.send(pump.readings(100, flow=12))
    [alarm] = api.alarms()
    label = api.label(alarm=alarm["id"], kind="normal")
    api.send(pump.readings(100, flow=12))
    assert api.standing() == []
    api.post("/assets/pump/models/2/activate")
    api.undo(f"/labels/{label['id']}")
    api.send(pump.readings(100, flow=12))
    api.undo("/assets/pump/hold")
    assert [(found["id"], found["state"]) for found in api.alarms()] == [(alarm["id"], "active")]


def test_an_alarm_shows_the_lasting_shift_and_not_its_worst_reading(api, pump):
    api.send(pump.readings(50, flow=8) + pump.readings(1, flow=300) + pump.readings(50, flow=8))
    shown = api.alarms()[0]["sensors"][0]
    assert shown["observed"] - shown["expected"] == pytest.approx(8, abs=1.5)
