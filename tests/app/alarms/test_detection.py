"""The rules of docs/detection.md, through the service."""

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks import plants
from tests.plant import Feed, Pump

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def noise(rows, sensors, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, sensors))


def leaders(api, **params):
    return [(alarm["kind"], alarm["sensors"][0]["name"]) for alarm in api.alarms(**params)][::-1]


# Rule 1: no baseline makes a sensor blind.


@pytest.mark.parametrize("code", [-9999, 0])
@pytest.mark.parametrize("where", ["pinned", "first readings", "label"])
def test_error_codes_do_not_blind_a_sensor(api, code, where):
    X, feed = 500 + noise(3400, 3), Feed(api, "abc")
    X[slice(3100, 3110) if where == "label" else slice(100, 110), 0] = code
    if where == "first readings":
        feed.stream(X[:3000])
    else:
        feed.baseline(X[:3000])
    feed.send(X[3000:3300])
    if where == "label":
        api.label(alarm=api.alarms()[0]["id"], kind="normal")
    assert api.alarms(state="active") == []
    feed.send(X[3300:] + np.array([8, 0, 0]))
    assert leaders(api, state="active") == [("anomaly", "a")]


BASELINES = {
    "bursts": lambda X: X + 15 * (np.arange(len(X)) % 400 < 30)[:, None],
    "a random walk": lambda X: X.cumsum(axis=0),
    "a steady climb": lambda X: X + np.arange(len(X))[:, None] / 50,
    "heavy tails": lambda X: X / np.abs(X[::-1]) ** 0.5,
}


@pytest.mark.parametrize("kind", BASELINES)
@pytest.mark.parametrize("rows", [300, 3000])
def test_a_lasting_move_far_outside_alarms_and_stays_active(api, kind, rows):
    X, feed = BASELINES[kind](noise(rows, 2)), Feed(api, "ab")
    feed.baseline(X)
    feed.send(X[-1] + noise(3000, 2, seed=1) + [2 * np.ptp(X[:, 0]), 0])
    assert leaders(api) == leaders(api, state="active") == [("anomaly", "a")]


def test_a_seasonal_temperature_that_climbs_past_its_maximum_alarms(api):
    day = np.arange(24 * 565) / 24
    load = np.sin(2 * np.pi * day) + noise(len(day), 1)[:, 0] / 3
    heat = 40 + 12 * np.sin(2 * np.pi * day / 365) + 3 * load + noise(len(day), 1, 1)[:, 0]
    feed, year = Feed(api, ["load", "heat"], step=3600, context=["load"]), 24 * 365
    feed.baseline(np.c_[load, heat][:year])
    feed.send(np.c_[load, heat][year : -24 * 30])
    assert api.alarms() == []
    climb = heat[:year].max() + np.ptp(heat[:year]) / 2 - heat[-24:].mean()
    feed.send(np.c_[load[-24 * 30 :], heat[-24 * 30 :] + np.linspace(0, climb, 24 * 30)])
    assert leaders(api, state="active") == [("anomaly", "heat")]


def test_a_cycle_that_stops_alarms(api):
    feed, cycle = Feed(api, "v"), 10 + 10 * (np.arange(3500) // 10 % 2)[:, None]
    feed.baseline(cycle[:3000] + noise(3000, 1) / 5)
    feed.send(cycle[3000:] + noise(500, 1, 1) / 5)
    assert api.alarms() == []
    feed.send(10 + noise(60, 1, 2) / 5)
    assert leaders(api, state="active") == [("anomaly", "v")]


# Rule 2: no alarm hides another.


def test_a_second_fault_makes_a_call_of_its_own_and_each_clears_by_itself(api, pump):
    api.send(pump.readings(200, flow=40))
    api.post(f"/alarms/{api.alarms()[0]['id']}/acknowledge")
    api.send(pump.readings(100, flow=40, current=6))
    assert leaders(api, state="active") == [("anomaly", "flow"), ("anomaly", "current")]
    assert leaders(api, acknowledged=False) == [("anomaly", "current")]
    api.send(pump.readings(150, current=6))
    assert leaders(api, state="active") == [("anomaly", "current")]


def test_a_normal_label_on_one_alarm_does_not_teach_the_other(api, pump):
    api.send(pump.readings(100, flow=12) + pump.readings(100, flow=12, current=8))
    api.label(alarm=api.alarms()[0]["id"], kind="normal")
    api.send(pump.readings(300, flow=12, current=8))
    assert leaders(api, state="active") == [("anomaly", "flow")]


def test_the_bearing_that_failed_first_stays_first_when_it_shakes_the_rest(api):
    feed, X = Feed(api, "abcd"), noise(4000, 4) + noise(4000, 1, 1)
    feed.baseline(X[:2000])
    X[2200:, 0] += np.linspace(0, 40, 1800)
    X[3200:, 1:] += np.linspace(0, 1, 800)[:, None] * [20, 30, 120]
    for rows in np.split(X[2000:], 20):
        feed.send(rows)
        assert leaders(api)[:1] in ([], [("anomaly", "a")])
    assert api.alarms()[-1]["state"] == "active"


def test_an_anomaly_says_which_way_it_is_going(api, pump):
    def trend(sizes):
        api.send([reading for size in sizes for reading in pump.readings(1, flow=size)])
        [alarm] = api.alarms()
        return alarm["trend"]

    assert trend([10] * 200) == "steady"
    assert trend(np.linspace(10, 25, 200)) == "worsening"
    assert trend([25] * 800) == "steady"
    assert trend(np.linspace(25, 8, 200)) == "recovering"
    assert trend([0] * 100) is None


# Rule 3: what is harmless stays quiet.


def test_values_that_start_to_be_rounded_raise_nothing_and_a_freeze_still_does(api):
    cause = plants.wandering(4200, 1, 30, np.random.default_rng(0))
    X = [3, 95, 2.97] + cause * [0.5, 4, 0.003] + noise(4200, 3) * [0.05, 0.3, 1e-5]
    feed = Feed(api, ["level", "flow", "suction"])
    feed.baseline(X[:3000])
    assert feed.flags(X[3000:4000].round(2)).mean() < 0.01
    assert api.alarms() == []
    X[4000:, 1] = X[4000, 1]
    feed.send(X[4000:].round(2))
    assert leaders(api, kind="stuck") == [("stuck", "flow")]


@pytest.mark.parametrize(
    ("sensor", "period"),
    [
        ({"name": "WindDirection"}, 360),
        ({"name": "nacelle_yaw", "unit": "°"}, 360),
        ({"name": "tag17", "period": 360}, 360),
        ({"name": "direction", "period": 0}, 0),
        ({"name": "oven_temp", "unit": "deg"}, None),
        ({"name": "bearing"}, None),
    ],
)
def test_a_direction_may_cross_north(api, sensor, period):
    api.post("/assets/pump/features", sensor)
    feed = Feed(api, [sensor["name"]])
    feed.baseline(np.clip(350 + 3 * noise(1000, 1), 0, 359.9))
    feed.send((350 + np.tile([0, 9, 10.5, 0], 20)[:, None] + noise(80, 1) / 5) % 360)
    assert api.asset()["features"][0]["period"] == period
    assert (api.alarms() == []) == bool(period)
    feed.send(40 + 3 * noise(50, 1))
    assert len(api.alarms(state="active")) == 1


def test_a_meters_blip_raises_nothing_and_lone_error_codes_one_alarm(api):
    X, feed = [5, 40, 0] + noise(2500, 3) / 4, Feed(api, ["power", "temp", "energy"])
    X[:, 2] = 12_000 + X[:, 0].cumsum() / 60
    feed.baseline(X[:1500])
    X[1600, 2] = 0
    feed.send(X[1500:1800])
    assert api.alarms() == []
    X[1900::150, 1] = 85.0
    feed.send(X[1800:])
    assert leaders(api) == [("anomaly", "temp")]


def test_a_switch_between_known_states_raises_nothing(api):
    X, feed = plants.soft_start(9000, np.random.default_rng(0)), Feed(api, "abcde")
    feed.baseline(X[:5000])
    feed.send(X[5000:])
    assert api.alarms() == []


# Rule 4: unfamiliar conditions ask once.


def test_unfamiliar_context_asks_once_blames_no_follower_and_hides_no_fault(api):
    def rows(ambient, seed, vibration=0):
        lagging = lfilter([0.2], [1, -0.8], ambient - 15) + 15
        clean = np.c_[ambient, 30 + lagging, 5 + ambient / 10, 0 * ambient + vibration]
        return clean + noise(len(ambient), 4, seed) * [0.1, 0.3, 0.05, 1]

    feed = Feed(api, ["ambient", "oil", "power", "vibration"], context=["ambient"])
    daily = 15 + 5 * np.sin(np.arange(3000) / 40)
    feed.baseline(rows(daily, 0))
    feed.send(rows(daily[:600] + np.linspace(0, 20, 600), 1))
    feed.send(rows(daily[600:900] + 20, 2))
    assert leaders(api) == [("unfamiliar", "ambient")]
    [question] = api.alarms()
    assert leaders(api, state="active") == [("unfamiliar", "ambient")]

    feed.send(rows(daily[900:1000] + 20, 3, vibration=8))
    assert leaders(api) == [("unfamiliar", "ambient"), ("anomaly", "vibration")]
    api.label(alarm=question["id"], kind="normal")
    feed.send(rows(daily[1000:1500] + 20, 4, vibration=8))
    assert leaders(api, state="active") == [("anomaly", "vibration")]
    assert len(api.alarms()) == 2


# Rule 5: the model says what it can see.


@pytest.mark.parametrize(
    "name", ["independent", "correlated", "on/off pump", "daily cycle", "quantised", "heavy tails"]
)
def test_a_step_of_the_sensitivity_alarms_and_a_third_of_it_does_not(api, name):
    X = plants.PLANTS[name](11_000, np.random.default_rng(3))[:, :4]
    feed = Feed(api, "abcd")
    feed.baseline(X[:6000])
    for column, sensor in enumerate(api.asset()["features"]):
        step = sensor["sensitivity"] * np.eye(4)[column] * (-1) ** column
        rows, before = X[6000 + 1000 * column :], len(api.alarms())
        feed.send(np.vstack([rows[:100], rows[100:300] + step / 3, rows[300:500]]))
        assert (len(api.alarms()), sensor["unwatched"]) == (before, None)
        feed.send(rows[500:700] + 1.25 * step)
        assert len(api.alarms()) > before
        feed.send(rows[700:1000])


def test_each_sensor_has_a_sensitivity_or_says_why_not(api):
    def reasons():
        features = api.settle()["features"]
        assert all((f["sensitivity"] is None) != (f["unwatched"] is None) for f in features)
        return [feature["unwatched"] or "" for feature in features]

    names = ["speed", "spare", "old", "hours", "dead", "flow"]
    feed, X = Feed(api, names, context=["speed"]), noise(1200, 6)
    X[:, 3] = np.arange(1200)
    feed.send(X[:10])
    assert "no model" in reasons()[-1]
    feed.baseline(X[10:1000])
    api.call("PATCH", "/assets/pump/features/spare", {"role": "ignored"})
    api.call("DELETE", "/assets/pump/features/old")
    api.post("/assets/pump/features", {"name": "new"})
    api.settle()
    X[1000:, 4] = np.nan
    feed.send(X[1000:])
    words = [
        "context",
        "ignored",
        "retired",
        "counter",
        "not reporting",
        "",
        "enough of its values",
    ]
    assert all(word in why for word, why in zip(words, reasons(), strict=True))
    assert reasons()[5] == ""


def test_any_number_of_sensors_can_be_added_one_after_another(api):
    api.call("PATCH", "/assets/pump", {"learning_period": 0})
    pump = Pump()
    api.baseline(pump)
    for number in range(7):
        pump.sensors.append(f"extra{number}")
        api.send(pump.readings(1))
        api.send(pump.readings(420))
        api.settle()
    assert api.alarms() == []
    for number in range(7):
        api.send(pump.readings(40, **{f"extra{number}": 8}))
        assert leaders(api, state="active") == [("anomaly", f"extra{number}")]
        api.send(pump.readings(120))
