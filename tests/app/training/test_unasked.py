"""Rule 1: a live fault is never learnt unasked."""

import numpy as np
import pytest

from benchmarks import plants
from tests.plant import START, Feed, Pump

SENSORS = ["speed", "flow", "head", "power"]


def states(api):
    return [(alarm["state"], alarm["learnt"]) for alarm in api.alarms()[::-1]]


def test_a_step_that_lasts_stays_an_alarm_through_the_end_of_learning(api):
    api.call("PATCH", "/assets/pump", {"learning_period": 1500})
    pump = Pump()
    api.stream(pump.readings(400) + pump.readings(1500, flow=12))
    [alarm] = api.alarms()
    assert (alarm["state"], alarm["provisional"], alarm["learnt"]) == ("active", True, False)
    assert api.asset()["phase"] == "monitoring"
    assert api.flags(pump.readings(50, flow=12)).all()


@pytest.mark.parametrize("readings_an_sd", [70, 250])
def test_a_drift_ends_in_an_alarm_that_stays(api, readings_an_sd):
    pump = Pump(start=START - 20 * 86400, step=600)
    api.stream(pump.readings(300))
    drift = [pump.readings(1, flow=n / readings_an_sd)[0] for n in range(10 * readings_an_sd)]
    api.stream(drift[: 7 * readings_an_sd])
    [alarm] = api.alarms(state="active")
    api.stream(drift[7 * readings_an_sd :])
    assert [x["id"] for x in api.alarms(state="active")] == [alarm["id"]]
    assert alarm["sensors"][0]["name"] == "flow"


def test_a_drift_that_hides_in_the_swing_of_the_load_is_not_learnt_either(api):
    X = plants.correlated(1500, np.random.default_rng(0), 12)
    X[300:, 0] += np.arange(1200) / 500
    Feed(api, "abcdefghijkl").stream(X)
    assert api.standing() == [("anomaly", "a")]


@pytest.mark.parametrize("shape", [lambda n: 12, lambda n: n / 40], ids=["step", "drift"])
def test_a_new_sensors_fault_is_not_learnt(api, pump, shape):
    pump.sensors.append("extra")
    api.stream(pump.readings(150))
    api.stream([pump.readings(1, extra=shape(n))[0] for n in range(700)])
    assert api.standing() == [("anomaly", "extra")]


def test_a_sensor_that_is_fitted_during_a_fault_is_learnt_once_that_is_over(api, pump):
    api.call("PATCH", "/assets/pump", {"learning_period": 0})
    api.send(pump.readings(50, flow=12))
    pump.sensors.append("extra")
    api.stream(pump.readings(500, flow=12, extra=12))
    assert "alarm stands" in api.asset()["features"][-1]["unwatched"]
    api.stream(pump.readings(500) + pump.readings(50, extra=12))
    assert api.standing() == [("anomaly", "extra")]


@pytest.mark.parametrize("send", ["stream", "send"])
def test_a_state_that_comes_again_is_learnt_until_it_is_labelled_a_fault(api, send):
    pump = Pump()
    api.stream(pump.readings(400))
    getattr(api, send)(
        pump.readings(100, flow=12) + pump.readings(150) + pump.readings(200, flow=12)
    )
    api.settle()
    assert states(api) == [("cleared", True)]
    assert api.flags(pump.readings(100, flow=12)).mean() < 0.05

    api.label(alarm=api.alarms()[0]["id"], kind="fault", name="leak")
    assert next((alarm["state"], alarm["resembles"]) for alarm in api.alarms()) == (
        "active",
        "leak",
    )
    assert api.flags(pump.readings(100, flow=12)).all()


@pytest.mark.parametrize(
    "second", [{"flow": 5}, {"flow": 30}, {"flow": -12}, {"flow": 12, "current": 12}]
)
def test_another_state_in_the_same_sensor_is_no_second_visit(api, second):
    pump = Pump()
    api.stream(pump.readings(400) + pump.readings(100, flow=12) + pump.readings(150))
    api.stream(pump.readings(300, **second))
    assert states(api) == [("cleared", False), ("active", False)]


def test_a_fault_during_a_second_visit_is_an_alarm(api):
    pump = Pump()
    api.stream(pump.readings(400) + pump.readings(100, flow=12) + pump.readings(150))
    api.send(pump.readings(60, flow=12) + pump.readings(100, flow=40))
    api.stream(pump.readings(300, flow=40))
    assert states(api) == [("cleared", True), ("active", False)]


@pytest.mark.parametrize("name", ["leak", None])
def test_what_resembles_a_labelled_fault_is_never_learnt(api, name):
    pump = Pump()
    api.stream(pump.readings(400) + pump.readings(100, flow=12) + pump.readings(150))
    api.label(alarm=api.alarms()[0]["id"], kind="fault", name=name)
    api.stream(pump.readings(100, flow=12) + pump.readings(150) + pump.readings(300, flow=12))
    assert states(api) == [("cleared", False), ("cleared", False), ("active", False)]


@pytest.mark.parametrize("switch", [False, True])
def test_a_stop_is_not_coming_back(api, switch):
    feed, random = Feed(api, ["flow", "pressure", "current", "vibration"]), np.random.default_rng(0)
    if switch:
        api.call("PATCH", "/assets/pump", {"running_when": {"sensor": "current", "above": 5}})
    duty = np.tile(np.repeat([1.0, 0.0], 80), 9)
    X = plants.pump(duty, random)
    X[650:, 3] += 2 * duty[650:]
    feed.stream(X)
    assert states(api) == [("active", False)]
    feed.stream(plants.pump(duty[:80], random))
    assert states(api) == [("cleared", False)]


@pytest.mark.parametrize("context", [(), ["speed"]])
@pytest.mark.parametrize("dwell", [120, 300])
def test_nights_and_set_points_ask_at_most_once_each(api, context, dwell):
    feed, random = Feed(api, SENSORS, step=60, context=context), np.random.default_rng(1)
    day = [40, 50, 40, 60, 0, 50, 60, 40, 0]
    feed.stream(plants.driven(np.repeat(2 * day, dwell).astype(float), random))
    asked = api.alarms()
    assert len(asked) <= 3 * (1 + len(context))
    feed.stream(plants.driven(np.repeat(day[::-1], dwell).astype(float), random))
    assert len(api.alarms()) == len(asked) and api.standing() == []


@pytest.mark.parametrize("seed", [0, 1])
def test_a_machine_that_warms_up_is_one_question_and_still_calls_for_a_step(api, seed):
    rows, feed = np.arange(2000), Feed(api, SENSORS)
    X = np.random.default_rng(seed).standard_normal((2000, 4))
    X[:, 0] += 150 * -np.expm1(-rows / 3000)
    X[:, 1] += np.maximum(rows - 600, 0) / 150
    X[1800:, 2] += 12
    feed.stream(X[:1800])
    assert len(api.standing()) == 1
    feed.stream(X[1800:])
    assert api.standing()[1:] == [("anomaly", "head")]
