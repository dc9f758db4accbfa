"""A new machine starts from the others of its type, and knows the faults that they have had."""

import numpy as np
import pytest

from faultwatch.app.assets import types
from faultwatch.app.training import siblings
from tests.fleet import Fan
from tests.harness import eventually
from tests.plant import Feed

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def member(api, name, sensors=Fan.SENSORS):
    api.call("PATCH", f"/assets/{name}", {"type": "fan"})
    api.settle(name)
    return Feed(api, sensors, name, 60)


def family(api, count=4, spoil=lambda number, rows: rows):
    features = [{"name": name} for name in Fan.SENSORS[1:]]
    api.call("PUT", "/types/fan", {"features": [{"name": "speed", "role": "context"}, *features]})
    found = [(member(api, f"fan-{number}"), Fan(number)) for number in range(count)]
    for number, (feed, fan) in enumerate(found):
        feed.baseline(spoil(number, fan.rows(600)))
    return found


def label_wear(api, feed, fan, name="wear", **fault):
    readings = feed.readings(fan.rows(100, **fault or {"wear": 1.0}))
    api.send(readings)
    span = {"start": readings[0]["time"], "end": readings[-1]["time"]}
    return api.label(asset=feed.name, kind="fault", name=name, **span)


def sensitivity(api, name, sensor):
    return next(f["sensitivity"] for f in api.settle(name)["features"] if f["name"] == sensor)


def test_it_is_scored_from_its_first_reading_and_tightens_as_it_earns_it(api):
    family(api)
    new, fan = member(api, "new"), Fan(50)
    at_first = sensitivity(api, "new", "bearing")
    assert None not in [result["score"] for result in new.stream(fan.rows(600))]
    assert api.alarms(asset="new") == []  # not even about its three speeds
    models = api.get("/assets/new/models")["items"][::-1]
    assert models[-1]["siblings"] == [f"fan-{number}" for number in range(4)]
    assert models[0]["mu"] == 1 > models[4]["mu"] > models[-1]["mu"]
    assert models[-1]["mu"] < 0.2 and sensitivity(api, "new", "bearing") < at_first / 2
    new.stream(fan.rows(60, bearing=8))
    assert api.standing(asset="new") == [("anomaly", "bearing")]


def test_siblings_of_several_sizes_leave_no_room_for_a_step(api):
    family(
        api, 3, lambda number, rows: rows * np.where([0, 1, 0, 1, 0, 0], 0.85 + 0.15 * number, 1)
    )
    new, fan = member(api, "new"), Fan(50)
    new.stream(fan.rows(500))
    new.stream(fan.rows(60, flow=10))
    assert api.standing(asset="new") == [("anomaly", "flow")]


def test_it_keeps_its_siblings_states_when_the_type_is_deleted(api):
    family(api, 1)
    new, fan = member(api, "new"), Fan(50)
    fan.row = 0
    new.stream(fan.rows(30))
    api.call("DELETE", "/types/fan")
    new.stream(fan.rows(300))
    assert api.alarms(asset="new") == [] and api.get("/assets/new/models")["items"][0]["siblings"]


def test_a_corrected_name_is_the_one_that_is_shared_with_one_that_lacks_a_sensor(api):
    (feed, fan), (other, twin) = family(api, 2)
    api.post("/types/fan/features", {"name": "oil"})
    feed.stream(fan.rows(100, wear=1.0))
    [alarm] = api.alarms(asset=feed.name)
    for name in ("bearing", "misalignment"):
        api.label(alarm=alarm["id"], kind="fault", name=name)
    eventually(lambda: api.settle(other.name)["model"] > 1)
    api.post(f"/assets/{other.name}/models")
    other.stream(twin.rows(100, wear=1.0))
    assert [x["resembles"] for x in api.alarms(asset=other.name)] == ["misalignment"]


def test_a_machine_that_is_faulty_from_the_start_is_not_learnt(api):
    family(api)
    member(api, "new").stream(Fan(50).rows(400, vibration=60))
    assert api.standing(asset="new") == [("anomaly", "vibration")]


def test_wear_that_sets_in_while_it_learns_is_not_learnt(api):
    family(api)
    member(api, "new").stream(Fan(50).rows(500, wear=np.clip(np.arange(500) / 300 - 0.3, 0, None)))
    assert api.standing(asset="new")[0] in (("anomaly", "bearing"), ("anomaly", "vibration"))


def test_a_worn_sibling_does_not_spoil_the_rest(api):
    def worn(number, rows):
        rows[300:, 4] += 12 * (number == 0)
        return rows

    family(api, 5, worn)
    new, fan = member(api, "new"), Fan(50)
    new.stream(fan.rows(300))
    new.stream(fan.rows(60, bearing=8))
    assert api.standing(asset="new") == [("anomaly", "bearing")]


def test_a_sensor_that_only_some_siblings_have_is_filled_and_watched(api):
    def lacking(number, rows):
        return rows[:, :5] if number < 2 else rows

    family(api, spoil=lacking)
    new, fan, bare = member(api, "new"), Fan(50), member(api, "bare", Fan.SENSORS[:5])
    new.stream(fan.rows(150))
    bare.stream(Fan(51).rows(150)[:, :5])
    assert api.alarms() == []
    new.stream(fan.rows(60, vibration=15))
    assert api.standing() == [("anomaly", "vibration")]


def test_counters_and_another_pace_carry_over(api):
    api.call("PUT", "/types/fan", {})
    for number in range(3):
        feed = member(api, f"fan-{number}", [*Fan.SENSORS, "hours"])
        feed.baseline(np.c_[Fan(number).rows(600), 1000 * number + np.arange(600) / 60])
    member(api, "new")
    new, fan = Feed(api, [*Fan.SENSORS, "hours"], "new", 3600), Fan(50)
    new.stream(np.c_[fan.rows(200), 77 + np.arange(200)])
    assert api.alarms() == []
    new.stream(np.c_[fan.rows(60, bearing=15), 277 + np.arange(60)])
    assert api.standing() == [("anomaly", "bearing")]


def test_a_fault_labelled_once_is_known_to_all_until_the_label_goes(api):
    (first, fan), (second, its_fan), (third, third_fan), _ = family(api)
    label = label_wear(api, first, fan)
    other = label_wear(api, third, third_fan, "leak", pressure=-10)
    api.settle(second.name)
    second.send(its_fan.rows(100, wear=1.0))
    [alarm] = api.alarms(asset=second.name)
    assert alarm["resembles"] == "wear"
    assert alarm["resembled"] == {
        "asset": first.name,
        "start": label["start"],
        "label": label["id"],
    }
    for known in (label, other):
        api.undo(f"/labels/{known['id']}", known["asset"])
    api.settle(second.name)
    [alarm] = api.alarms(asset=second.name)
    assert (alarm["resembles"], alarm["resembled"], alarm["state"]) == (None, None, "active")
    assert api.get(f"/assets/{second.name}/models")["items"][0]["faults"] == 0


def test_a_siblings_label_catches_a_subtle_fault_that_the_checks_miss(api):
    (first, fan), (second, its_fan), *_ = family(api)
    subtle = {"bearing": 1.1, "vibration": 1.1, "flow": -1.1}

    def missed():
        second.send(its_fan.rows(100))
        return 1 - second.flags(its_fan.rows(200, **subtle))[40:].mean()

    before = missed()
    label_wear(api, first, fan, **subtle)
    api.settle(second.name)
    assert missed() < before / 2


def test_a_label_on_healthy_readings_stays_that_siblings_own(api):
    (first, fan), (second, _), *_ = family(api)
    label_wear(api, first, fan, flow=0)
    api.settle(second.name)
    assert api.get(f"/assets/{second.name}/models")["items"][0]["faults"] == 0


def test_leaving_the_type_undoes_the_start_from_it(api):
    family(api, 2)
    new = member(api, "new")
    new.stream(Fan(50).rows(40, bearing=80))
    assert api.standing()
    api.call("PATCH", "/assets/new", {"type": None})
    assert api.settle("new")["phase"] == "warming_up" and api.standing() == []


def test_a_fit_reads_no_more_siblings_in_a_large_type(api, monkeypatch):
    monkeypatch.setattr(types, "MOST_BASELINES", 2)
    found = family(api)
    read, baseline = [], siblings._baseline
    monkeypatch.setattr(siblings, "_baseline", lambda *a: read.append(a[1].name) or baseline(*a))
    version = member(api, "new") and api.asset("new")["model"]
    assert read == ["fan-0", "fan-1"]
    api.pin(found[3][0])  # it is not among those that are shared, so nobody else is refitted
    assert api.settle("new")["model"] == version
