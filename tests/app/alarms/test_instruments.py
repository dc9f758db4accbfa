"""Rule 5: a broken instrument is reported, and silences nothing else."""

import pytest

from tests.plant import Pump, changed

SWITCH = {"running_when": {"sensor": "on", "above": 0.5}}
STOPPED = {"flow": -10, "pressure": -20, "current": -30}


@pytest.fixture
def switched(api):
    """A monitored pump with a `running_when` sensor."""
    pump = Pump()
    api.call("PATCH", "/assets/pump", SWITCH)
    api.send(
        changed(pump.readings(600), on=1) + changed(pump.readings(100, **STOPPED), on=0),
        history=True,
    )
    api.pin(pump)
    return pump


@pytest.mark.parametrize("size", [100, 5])
@pytest.mark.parametrize("rail", [-9999, 0, 40.0, 3.4e38])
def test_a_railed_sensor_is_stuck_and_hides_no_fault(api, pump, rail, size):
    for _ in range(100 // size):
        api.send(changed(pump.readings(size), pressure=rail))
    assert api.standing() == [("stuck", "pressure")]
    api.post(f"/alarms/{api.alarms(kind='stuck')[0]['id']}/acknowledge")
    assert api.flags(changed(pump.readings(100), pressure=rail)).mean() < 0.05
    api.send(changed(pump.readings(40, flow=50), pressure=rail))
    api.call("PATCH", "/assets/pump", {})  # the asset is read afresh, as after a restart
    api.send(changed(pump.readings(200, flow=50), pressure=rail))
    assert api.standing() == [("stuck", "pressure"), ("anomaly", "flow")]
    assert api.alarms()[0]["acknowledged"] is False

    count = len(api.alarms())
    api.send(pump.readings(200))
    assert api.standing() == [] and len(api.alarms()) == count


def test_a_short_rail_leaves_no_anomaly_behind(api, pump):
    api.send(changed(pump.readings(35), pressure=-9999) + pump.readings(100))
    assert [(alarm["kind"], alarm["state"]) for alarm in api.alarms()] == [("stuck", "cleared")]


def test_a_fault_that_drives_a_sensor_to_its_rail_stays_an_alarm(api, pump):
    api.send(pump.readings(100, flow=12) + changed(pump.readings(100), flow=30.0))
    assert api.standing() == [("anomaly", "flow"), ("stuck", "flow")]


def test_a_machine_that_trips_to_zero_is_no_broken_instrument(api, pump):
    api.send(changed(pump.readings(100, pressure=-15), flow=0, current=0))
    assert [kind for kind, _ in api.standing()] == ["anomaly"]


@pytest.mark.parametrize("healthy", [120, 290, 500])
def test_a_sensor_that_freezes_for_good_while_learning_stays_stuck(api, healthy):
    pump = Pump()
    api.stream(pump.readings(healthy) + changed(pump.readings(1500), flow=10.5))
    assert api.standing() == [("stuck", "flow")] and len(api.alarms()) == 1


@pytest.mark.parametrize("healthy", [100, 400])
def test_one_freeze_while_learning_excuses_no_later_one(api, healthy):
    pump = Pump()
    api.stream(pump.readings(healthy) + changed(pump.readings(60), flow=10.5) + pump.readings(800))
    api.stream(changed(pump.readings(60), flow=9.5))
    assert api.standing() == [("stuck", "flow")]


def test_high_limits_alarm_while_stopped_and_low_ones_rest(api, switched):
    api.call("PATCH", "/assets/pump/features/flow", {"low": 5})
    api.call("PATCH", "/assets/pump/features/pressure", {"high": 50})
    api.send(changed(switched.readings(50, **STOPPED | {"pressure": 60}), on=0))
    assert api.standing() == [("limit", "pressure")]
    assert "stopped" in api.asset()["unwatched"] and api.asset()["score"] is None


@pytest.mark.parametrize(("value", "kind"), [(None, "silent"), (-9999, "stuck")])
def test_a_broken_switch_is_reported_and_the_rest_are_watched(api, switched, value, kind):
    api.send(changed(switched.readings(20, **STOPPED), on=0))
    api.send(changed(switched.readings(200), on=value))
    assert api.standing() == [(kind, "on")] and api.asset()["unwatched"] is None
    api.send(changed(switched.readings(40, flow=12), on=value))
    assert api.standing() == [(kind, "on"), ("anomaly", "flow")]


def test_an_asset_says_when_nothing_is_watched(api, pump):
    assert api.asset()["unwatched"] is None
    label = api.label(asset="pump", kind="ignore", start=pump.time - 1, end=pump.time + 100)
    assert "`ignore` label" in api.asset()["unwatched"]
    api.undo(f"/labels/{label['id']}")
    for name in pump.sensors:
        api.undo(f"/assets/pump/features/{name}")
    assert [result["score"] for result in api.send(pump.readings(3))["results"]] == [None] * 3
    asset = api.asset()
    assert asset["waiting_for"].startswith("Nothing is watched: every sensor is retired")
    assert (asset["score"], asset["training_error"]) == (None, None)
