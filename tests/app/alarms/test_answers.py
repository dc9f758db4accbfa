"""Rules 4 and 7: an answer touches only its own alarm, and what was announced is kept true."""

import numpy as np
import pytest

from benchmarks import plants
from tests.plant import Feed, Pump, changed


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("second", [{"current": 12}, {"flow": -12}, {"flow": 12, "current": 12}])
def test_a_fault_that_follows_a_labelled_one_has_its_own_alarm(api, pump, second, history):
    api.send(pump.readings(100, flow=12), history=history)
    api.label(alarm=api.alarms()[0]["id"], kind="fault", name="leak")
    api.send(pump.readings(100, **second), history=history)
    new, first = api.alarms()
    assert (new["state"], new["label"], new["acknowledged"]) == ("active", None, False)
    assert new["sensors"][0]["name"] == list(second)[-1] and new["resembles"] is None
    assert new["start"] > first["start"] and first["label_name"] == "leak"


def test_two_alarms_at_once_can_be_given_opposite_answers(api, pump):
    api.send(pump.readings(100, flow=12) + pump.readings(200, flow=12, current=12))
    current, flow = api.alarms()
    api.label(alarm=flow["id"], kind="fault")
    assert api.label(alarm=current["id"], kind="normal")["overlaps"] == []
    api.send(pump.readings(200, flow=12, current=12))
    assert api.standing() == [("anomaly", "flow")] and len(api.alarms()) == 2


@pytest.mark.parametrize(
    ("kind", "value", "label"),
    [
        ("stuck", 20.5, "ignore"),
        ("silent", None, "ignore"),
        ("limit", "high", "normal"),
        ("limit", "high", "ignore"),
    ],
)
def test_an_answer_to_a_limit_or_an_instrument_quiets_only_that_until_it_is_undone(
    api, pump, kind, value, label
):
    def send(count):
        readings = pump.readings(count, flow=12)
        api.send(readings if value == "high" else changed(readings, pressure=value))

    if value == "high":
        api.call("PATCH", "/assets/pump/features/flow", {"high": 15})
    send(100)
    [own], [real] = api.alarms(kind=kind), api.alarms(kind="anomaly")
    answer = api.label(alarm=own["id"], kind=label)
    send(200)
    assert api.standing() == [("anomaly", "flow")] and len(api.alarms()) == 2
    assert api.get(f"/alarms/{real['id']}")["label"] is None

    api.undo(f"/labels/{answer['id']}")
    assert [(x["id"], x["state"], x["acknowledged"]) for x in api.alarms(kind=kind)] == [
        (own["id"], "active", False)
    ]


def test_an_ignored_sensor_does_not_quiet_the_next_or_its_own_next_failure(api, pump):
    api.send(changed(pump.readings(60), flow=None))
    api.label(alarm=api.alarms()[0]["id"], kind="ignore")
    api.send(changed(pump.readings(60), flow=None, current=None))
    assert api.standing() == [("silent", "current")]
    api.send(pump.readings(5) + changed(pump.readings(60), flow=None))
    assert api.standing() == [("silent", "flow")]


@pytest.mark.parametrize("by_range", [False, True])
def test_a_silent_assets_alarm_returns_when_its_label_is_undone(api, clock, wait, by_range):
    api.send(Pump(start=clock.seconds - 20).readings(20))
    wait(60)
    [alarm] = api.alarms()
    span = {"asset": "pump", "start": clock.seconds - 100, "end": clock.seconds + 1000}
    label = api.label(kind="ignore", **span if by_range else {"alarm": alarm["id"]})
    wait(60)
    assert api.standing() == []
    api.undo(f"/labels/{label['id']}")
    wait(60)
    assert [(x["id"], x["state"]) for x in api.alarms()] == [(alarm["id"], "active")]


def test_an_asset_that_is_still_silent_after_planned_work_alarms_again(api, clock, wait):
    api.send(Pump(start=clock.seconds - 20).readings(20))
    wait(60)
    api.label(kind="ignore", asset="pump", start=clock.seconds - 100, end=clock.seconds + 1000)
    wait(1100)
    assert api.standing() == [("silent", "flow")]


def test_a_fault_is_one_alarm_through_stops_and_starts(api):
    feed, random = Feed(api, ["flow", "pressure", "current", "vibration"]), np.random.default_rng(0)
    duty = np.tile(np.repeat([1.0, 0.0], 150), 5)
    feed.baseline(plants.pump(duty, random))
    feed.send(plants.pump(duty, random) + duty[:, None] * [0, 0, 0, 2])
    assert api.standing() == [("anomaly", "vibration")] and len(api.alarms()) == 1
    feed.send(plants.pump(duty[:150], random))
    assert api.standing() == []


def test_a_fault_that_shows_at_rest_too_can_end_at_rest(api):
    feed, random = Feed(api, ["flow", "pressure", "current", "vibration"]), np.random.default_rng(0)
    duty = np.tile(np.repeat([1.0, 0.0], 150), 5)
    feed.baseline(plants.pump(duty, random))
    feed.send(plants.pump(duty[:300], random) + np.array([0, 3, 0, 0]))
    feed.send(plants.pump(np.zeros(100), random))
    assert [alarm["state"] for alarm in api.alarms()] == ["cleared"]


@pytest.mark.parametrize("answer", ["shelve", "acknowledge"])
def test_a_limit_alarm_shows_its_worst_value_and_comes_back_when_much_worse(api, clock, answer):
    pump = Pump()
    api.post("/assets/pump/features", {"name": "flow", "high": 60})

    def after(*values):
        for value in values:
            api.send(changed(pump.readings(1), flow=value))
        [alarm] = api.alarms()
        return alarm["sensors"][0]["observed"], bool(
            alarm["acknowledged"] or alarm["shelved_until"]
        )

    assert after(62) == (62, False)
    api.post(
        f"/alarms/{api.alarms()[0]['id']}/{answer}",
        {"until": clock.seconds + 3600} if answer == "shelve" else None,
    )
    assert after(64, 61) == (64, True)
    assert after(94, 70) == (94, False)
