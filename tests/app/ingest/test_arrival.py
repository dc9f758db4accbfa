"""Rule 6: arrival does not change the verdict."""

import numpy as np
import pytest

from tests.plant import Pump, changed

SENSORS = ("flow", "pressure", "current", "vibration")


def only(reading, names, shift=0):
    return reading | {
        "time": reading["time"] + shift,
        "values": {n: reading["values"][n] for n in names},
    }


def send_live(api, clock, wait, requests, seconds):
    for request in requests:
        api.send(request)
        wait(seconds)


def story(pump):
    """A fault in `flow` that ends, then one in `vibration` that lasts."""
    return (
        pump.readings(50)
        + pump.readings(60, flow=12)
        + pump.readings(150)
        + pump.readings(90, vibration=12)
    )


def verdict(api):
    return sorted((a["kind"], a["sensors"][0]["name"], a["state"]) for a in api.alarms())


TIDY = [
    ("anomaly", "flow", "cleared"),
    ("anomaly", "vibration", "active"),
    ("limit", "flow", "cleared"),
    ("limit", "vibration", "active"),
]


@pytest.fixture
def live(api, clock):
    pump = Pump(sensors=SENSORS, start=clock.seconds - 1700)
    api.baseline(pump)
    api.call("PATCH", "/assets/pump/features/flow", {"high": 17})
    api.call("PATCH", "/assets/pump/features/vibration", {"high": 47})
    return pump


def tens(readings):
    return [readings[start : start + 10] for start in range(0, len(readings), 10)]


@pytest.mark.parametrize("at", [20, 80, 300])
@pytest.mark.parametrize("count", [1, 40])
def test_readings_that_are_dated_ahead_stop_no_alarm(api, clock, wait, live, at, count):
    clock.seconds = live.time
    readings = story(live)
    send_live(api, clock, wait, tens(readings[:at]), 10)
    api.send(Pump(sensors=SENSORS, seed=9, start=clock.seconds + 500.5).readings(count))
    send_live(api, clock, wait, tens(readings[at:]), 10)
    assert verdict(api) == TIDY


@pytest.mark.parametrize("skew", [61, -61.5, 599, -599])
@pytest.mark.parametrize("size", [5, 50])
def test_two_gateways_with_different_clocks(api, clock, wait, live, skew, size):
    clock.seconds = live.time = live.time + 600
    readings = live.readings(50) + story(live)
    for start in range(0, len(readings), size):
        part = readings[start : start + size]
        clock.seconds += size
        api.send([only(reading, SENSORS[:2]) for reading in part])
        api.send([only(reading, SENSORS[2:], skew) for reading in part])
        wait(0)
    assert verdict(api) == TIDY

    for _ in range(60):  # a gateway that really dies is still found
        send_live(api, clock, wait, [[only(r, SENSORS[:2]) for r in live.readings(25)]], 25)
    assert ("silent", "current") in api.standing()


@pytest.mark.parametrize("seed", range(4))
def test_requests_that_overtake_one_another(api, live, seed):
    parts, random = tens(story(live)), np.random.default_rng(seed)
    for number in np.argsort(np.arange(len(parts)) + random.uniform(0, 12, len(parts))):
        api.send(parts[number])
    assert verdict(api) == TIDY


def test_a_late_healthy_stretch_clears_nothing(api, live):
    late = live.readings(200)
    api.send(live.readings(40, vibration=12))
    api.send(late)
    assert verdict(api) == [x for x in TIDY if x[2] == "active"]


@pytest.mark.parametrize("singly", [False, True])
def test_sensors_that_come_one_at_a_time_are_judged_together(api, clock, wait, singly):
    def apart(readings):
        return [only(r, [name], 0.004 * n) for r in readings for n, name in enumerate(SENSORS)]

    twins = [
        Pump(name, sensors=SENSORS, start=clock.seconds - 40 * 450, step=40)
        for name in ("pump", "tidy")
    ]
    api.stream(apart(twins[0].readings(400)))
    api.stream(twins[1].readings(400))
    assert api.asset()["model"] == api.asset("tidy")["model"]

    clock.seconds, scores = twins[0].time, []
    for shifts in [{}] * 10 + [{"flow": 4}] * 30:
        scan = apart(twins[0].readings(1, **shifts))
        for request in scan if singly else [scan]:
            last = api.send(request)["results"][-1]["score"]
        scores.append((last, api.send(twins[1].readings(1, **shifts))["results"][0]["score"]))
        wait(40)
    assert np.corrcoef(np.transpose(scores))[0, 1] > 0.98
    assert api.standing(asset="pump") == api.standing(asset="tidy") == [("anomaly", "flow")]
    assert len(api.alarms()) == 2
    assert len({reading["score"] for reading in api.stored()[-4:]}) == 1


def test_live_readings_may_come_less_often_than_history_did(api, clock, wait, live):
    live.step, live.time = 60, clock.seconds
    send_live(api, clock, wait, live.readings(40), 59)
    assert api.alarms() == []
    clock.seconds += 3600
    assert api.flags(live.readings(60, flow=3))[10:].mean() > 0.95
    wait(4 * 3600)
    assert ("silent", "flow") in api.standing()


def test_a_sensor_that_dies_is_still_silent_at_once(api, live):
    api.send(changed(live.readings(40), flow=None))
    assert api.standing() == [("silent", "flow")]
