import numpy as np
import pytest

from faultwatch.app.db import tables
from faultwatch.app.queries import forecasts
from faultwatch.app.times import SECOND, parse_time
from tests.plant import START, Feed


def forecast(api, sensor=0):
    return api.asset()["features"][sensor]["forecast"]


@pytest.mark.parametrize("rows", [1000, 60_000])
def test_a_falling_sensor_says_when_it_reaches_its_low_limit(api, db, rows):
    for name in "ab":
        api.post("/assets/pump/features", {"name": name, "low": 0, "high": 90})
    values = np.random.default_rng(0).normal(40, 0.5, (rows, 2))
    values[:, 0] -= 20 * np.arange(rows) / rows
    values[rows // 2 : rows // 2 + 20, 0] = -9999
    Feed(api, "ab").send(values)
    ahead = forecast(api)
    assert ahead["limit"] == 0 and ahead["earliest"] < ahead["at"] < ahead["latest"]
    assert parse_time(ahead["at"]) / SECOND - START == pytest.approx(2 * rows, rel=0.03)
    assert forecast(api, 1) is None
    forecasts.renew(db)
    with db.read() as tx:
        assert tx.conn.execute(tables.assets.select()).one().forecasts["a"]["limit"] == 0
    api.call("PATCH", "/assets/pump/features/a", {"low": None})
    assert forecast(api) is None


def test_stops_do_not_hide_a_trend_and_maintenance_ends_it(api):
    api.post("/assets/pump/features", {"name": "heat", "high": 100})
    api.call("PATCH", "/assets/pump", {"running_when": {"sensor": "on", "above": 0.5}})
    on, feed = np.arange(1500) % 170 < 100, Feed(api, ["heat", "on"])
    heat = np.where(on, 60 + np.arange(1500) / 75, 20) + np.random.default_rng(0).normal(
        0, 0.5, 1500
    )
    feed.send(np.c_[heat, on])
    assert parse_time(forecast(api)["at"]) / SECOND - START == pytest.approx(3000, rel=0.1)
    api.post("/assets/pump/changes", {"time": feed.time})
    assert forecast(api) is None


@pytest.mark.parametrize("cause", ["load", "day"])
def test_a_sensor_that_swings_is_forecast_at_its_peaks(api, cause):
    api.post("/assets/pump/features", {"name": "heat", "high": 85})
    api.post("/assets/pump/features", {"name": "load", "role": "context"})
    random, rows = np.random.default_rng(0), np.arange(3000)
    load = np.repeat(random.choice([-1, 0, 1], 60), 50)
    swing = load if cause == "load" else np.sin(2 * np.pi * rows / 288)
    heat = 60 + rows / 300 + 5 * swing + random.normal(0, 0.5, 3000)
    (feed := Feed(api, ["heat", "load"], "pump", 300)).send(np.c_[heat, load])
    left = parse_time(forecast(api)["at"]) / SECOND - feed.time
    assert left / 300 == pytest.approx(3000, rel=0.1)
