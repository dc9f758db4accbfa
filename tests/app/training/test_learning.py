import pytest

from faultwatch.app.actions import deletion
from faultwatch.app.scoring import registry
from faultwatch.models.detector import Detector
from faultwatch.models.errors import UnlearnableError
from tests.plant import START, Pump


def models(api):
    return api.get("/assets/pump/models")["items"]


def test_an_asset_warms_up_learns_and_then_freezes_its_baseline(api):
    api.call("PATCH", "/assets/pump", {"learning_period": 1200})
    pump = Pump()
    api.stream(pump.readings(199))
    assert (api.asset()["phase"], api.asset()["model"]) == ("warming_up", None)
    api.post("/assets/pump/models", status=409)
    api.stream(pump.readings(1))
    assert (api.asset()["phase"], api.asset()["model"]) == ("learning", 1)
    api.stream(pump.readings(1100))
    frozen = api.asset()
    assert frozen["phase"] == "monitoring" and frozen["model"] > 3
    assert models(api)[0]["baseline"][0]["to"] == "2026-05-01T10:20:00.000000Z"
    api.stream(pump.readings(2000))
    assert api.asset()["model"] == frozen["model"]


def test_a_slow_asset_says_what_it_waits_for(api):
    api.send(Pump(step=3600).readings(8))
    assert (
        api.asset()["waiting_for"]
        == "Needs 192 more readings for its first model, about 8 days at its present rate."
    )


def test_a_fault_in_a_first_long_upload_is_found(api):
    pump = Pump()
    api.send(pump.readings(700) + pump.readings(100, flow=8) + pump.readings(200))
    api.settle()
    assert [alarm["sensors"][0]["name"] for alarm in api.alarms()] == ["flow"]


def test_identical_readings_are_normal_and_a_different_one_is_not(api):
    def same(start, count, value):
        return [
            {"asset": "pump", "time": START + start + i, "values": {"a": value}}
            for i in range(count)
        ]

    api.stream(same(0, 500, 5.0))
    assert api.flags(same(500, 1, 5.0) + same(501, 1, 6.0)).tolist() == [False, True]


def test_slow_wear_ends_in_an_alarm_and_is_never_learnt(api, pump):
    for step in range(20):
        api.send(pump.readings(500, flow=0.3 * (step + 1)))
    api.post("/assets/pump/models")
    assert api.flags(pump.readings(100, flow=6)).mean() > 0.9
    assert api.alarms(state="active")[0]["sensors"][0]["name"] == "flow"


def test_a_new_sensor_tightens_without_false_alarms_and_then_catches_its_own_fault(api, pump):
    before = api.asset()["model"]
    assert (
        api.post("/assets/pump/features", {"name": "vibration", "unit": "mm/s"}, status=201)[
            "samples"
        ]
        == 0
    )
    api.post("/assets/pump/features", {"name": "vibration"}, status=409)
    assert api.settle()["model"] == before + 1
    pump.sensors.append("vibration")
    ratios = []
    for count in (20, 60, 240, 500):
        api.stream(pump.readings(count))
        ratios.append(api.asset()["features"][-1]["sigma_ratio"])
    assert (
        ratios == sorted(ratios, reverse=True)
        and ratios[0] > 1.5
        and ratios[-1] == pytest.approx(1)
    )
    assert api.alarms() == []

    api.stream(pump.readings(400, vibration=8))
    [alarm] = api.alarms(state="active")
    assert (alarm["sensors"][0]["name"], alarm["provisional"]) == ("vibration", False)

    items = api.stored(filled=True)
    donors = {item["values"]["vibration"] for item in items[1000:]}
    assert all(
        "vibration" not in item["values"] and item["filled"]["vibration"] in donors
        for item in items[:1000]
    )
    assert items[1000]["filled"] == {}


def test_a_sensor_never_seen_before_is_stored_and_the_rest_are_scored(api, pump):
    pump.sensors.append("extra")
    assert api.flags(pump.readings(1) + pump.readings(1, flow=30)).tolist() == [False, True]
    assert "extra" in api.stored()[-1]["values"]


def test_a_fault_label_trains_grkneg_and_the_guard_stays(api, pump):
    api.send(pump.readings(60, flow=8))
    label = api.label(alarm=api.alarms()[0]["id"], kind="fault", name="cavitation")
    api.send(pump.readings(20, flow=8) + pump.readings(200))
    assert api.get("/labels")["items"][0]["end"] == label["end"]
    assert models(api)[0]["faults"] > 0
    assert api.get(f"/alarms/{label['alarm']}")["label_model"] == models(api)[0]["version"]

    for shifts, name in (
        ({"flow": 8}, "cavitation"),
        ({"current": -20}, None),
        ({"flow": -20}, None),
    ):
        assert api.flags(pump.readings(60, **shifts))[5:].all()
        assert api.alarms(state="active")[0]["resembles"] == name
        api.send(pump.readings(200))


def test_a_normal_label_ends_a_lasting_step_and_deleting_it_undoes_that(api, pump):
    api.send(pump.readings(60, flow=8))
    label = api.post("/labels", {"alarm": api.alarms()[0]["id"], "kind": "normal"})
    api.send(pump.readings(20, flow=8))  # before the retrain has ended
    api.settle()
    api.send(pump.readings(1000, flow=8))
    assert [(alarm["state"], alarm["label"]) for alarm in api.alarms()] == [("cleared", "normal")]
    api.send(pump.readings(30, flow=8, current=10) + pump.readings(200, flow=8))
    assert len(api.alarms()) == 2

    api.call("DELETE", f"/labels/{label['id']}")
    api.settle()
    api.send(pump.readings(30, flow=8))
    assert len(api.alarms(state="active")) == 1


def test_fault_beats_normal_where_they_overlap(api, pump):
    span = {"asset": "pump", "start": pump.time, "end": pump.time + 59}
    api.send(pump.readings(60, flow=8) + pump.readings(200))
    fault = api.label(kind="fault", **span)
    normal = api.label(kind="normal", **span)
    assert normal["overlaps"] == [fault["id"]] and "beat" in normal["message"]
    assert api.flags(pump.readings(30, flow=8)).mean() > 0.9
    api.post("/labels", {"asset": "pump", "start": 1, "end": 2, "kind": "fault"}, status=422)


def test_after_maintenance_the_model_settles_sooner_than_a_new_one(api, pump):
    api.send(pump.readings(10, flow=8))
    change = api.post(
        "/assets/pump/changes", {"time": pump.time - 10, "note": "New impeller"}, status=201
    )
    assert api.alarms(state="active") == []
    api.stream(pump.readings(90, flow=8))
    assert api.flags(pump.readings(60, flow=8)).mean() < 0.05  # a new asset has no model yet
    assert (api.alarms(state="active"), api.asset()["phase"]) == ([], "learning")
    assert api.flags(pump.readings(10, flow=8, current=20)).all()

    assert api.get("/assets/pump/changes")["items"] == [change]
    api.call("DELETE", f"/assets/pump/changes/{change['id']}")
    assert api.settle()["phase"] == "monitoring"
    assert api.flags(pump.readings(50, flow=8)).mean() > 0.9


def test_a_rollback_holds_until_it_is_released(api, pump):
    old = api.asset()["model"]
    api.send(pump.readings(60, flow=8))
    api.post(f"/assets/pump/models/{old}/activate")
    assert api.label(alarm=api.alarms()[0]["id"], kind="normal")["held"]
    assert api.send(pump.readings(1))["results"][0]["model"] == old
    api.call("DELETE", "/assets/pump/hold")
    assert api.send(pump.readings(1))["results"][0]["model"] == old + 1
    api.post("/assets/pump/models/99/activate", status=404)
    assert not api.asset()["held"]


def test_pinning_a_baseline_clears_the_alarms_inside_it(api, pump):
    api.send(pump.readings(300, flow=8))
    api.post("/assets/pump/models", {"from": START, "to": START + 5}, status=422)
    api.pin(pump)
    api.send(pump.readings(200, flow=8))
    assert [alarm["state"] for alarm in api.alarms()] == ["cleared"]


@pytest.mark.parametrize(("error", "status"), [(UnlearnableError, 422), (ValueError, 500)])
def test_a_failed_fit_leaves_the_last_model_active_and_says_whose_fault_it_is(
    api, pump, monkeypatch, caplog, error, status
):
    def fail(*args, **kwargs):
        raise error("No sane model.")

    monkeypatch.setattr(Detector, "fit", fail)
    before = api.asset()["model"]
    assert "No sane model" in api.post("/assets/pump/models", status=status)["detail"]
    assert api.asset()["model"] == before
    assert ("Faultwatch's own" in api.asset()["training_error"]) == (status == 500)
    assert ("Traceback" in caplog.text) == (status == 500)
    assert "faultwatch_assets_training_failed 1.0" in api.http.get("/metrics").text


def test_an_asset_whose_model_cannot_be_published_holds_up_no_other(api, monkeypatch):
    store = registry.store
    monkeypatch.setattr(
        registry,
        "store",
        lambda tx, asset, *rest: store(tx, asset if asset.name == "good" else None, *rest),
    )
    for name in ("bad", "good"):
        api.send(Pump(name).readings(200))
    assert api.settle("good")["model"] == 1
    assert "Faultwatch's own" in api.settle("bad")["training_error"]


def test_a_long_baseline_is_sampled_and_keeps_a_rare_regime(api):
    pump = Pump()
    api.send(
        pump.readings(41_000) + pump.readings(700, flow=12) + pump.readings(30_000), history=True
    )
    assert api.pin(pump)["readings"] < 35_000
    assert api.flags(pump.readings(300, flow=12))[50:].mean() < 0.1


def test_retention_keeps_baselines_labels_and_alarms(api, db, pump):
    api.send(pump.readings(500) + pump.readings(50, flow=20) + pump.readings(1000))
    api.label(asset="pump", start=pump.time - 200, end=pump.time - 101, kind="normal")
    [alarm] = api.alarms()
    in_alarm = len(api.stored(**{"from": alarm["start"], "to": alarm["end"]}))
    deletion.expire(db, days=7)
    assert len(api.stored()) == api.asset()["readings"] == 1000 + in_alarm + 100 + 1
    assert api.alarms() == [alarm]
    assert api.flags(pump.readings(5, flow=20)).all()
