"""An asset follows its type, except in what is set on the asset itself."""

from tests.plant import Pump

PUMP = {
    "on_delay": 5,
    "area": "North",
    "features": [
        {"name": "flow", "unit": "m³/h", "high": 20},
        {"name": "current", "role": "context"},
    ],
}


def sensor(api, asset, name):
    return next(found for found in api.asset(asset)["features"] if found["name"] == name)


def test_members_follow_it_except_in_their_own_settings(api):
    api.call("PUT", "/types/pump", PUMP)
    api.call("PATCH", "/assets/a", {"type": "pump"})
    api.call("PATCH", "/assets/b", {"type": "pump", "on_delay": 9})
    api.call("PATCH", "/assets/b/features/flow", {"high": 30})
    api.call("PATCH", "/types/pump", {"on_delay": 0, "criticality": "high"})
    api.post("/types/pump/features", {"name": "flow", "high": 25})

    a, b = api.asset("a"), api.asset("b")
    assert (a["on_delay"], a["own"], a["area"], a["criticality"]) == (0, [], "North", "high")
    assert (b["on_delay"], b["own"]) == (9, ["on_delay"])
    flows = [sensor(api, name, "flow") for name in "ab"]
    assert [(f["high"], f["unit"], f["own"]) for f in flows] == [
        (25, "m³/h", []),
        (30, "m³/h", ["high"]),
    ]
    api.send([{"asset": name, "values": {"flow": 27}} for name in "ab"])
    assert [alarm["asset"] for alarm in api.alarms()] == ["a"]

    assert api.call("PATCH", "/assets/b", {"on_delay": None})["on_delay"] == 0
    assert api.call("PATCH", "/assets/b/features/flow", {"high": None})["high"] == 25
    left = api.call("PATCH", "/assets/a", {"type": None})
    assert (left["on_delay"], left["area"], sensor(api, "a", "flow")["high"]) == (None, None, None)


def test_it_is_made_from_an_asset_and_can_be_sent_back_as_it_was_read(api, pump):
    api.call("PATCH", "/assets/pump", {"off_delay": 60, "area": "North"})
    api.call("PATCH", "/assets/pump/features/flow", {"high": 20})
    made = api.call("PUT", "/types/kind", {"from_asset": "pump"})
    assert (made["off_delay"], made["area"], made["members"]) == (60, None, 1)
    assert [(f["name"], f["high"]) for f in made["features"]][:2] == [
        ("flow", 20),
        ("pressure", None),
    ]
    asset = api.settle()
    assert (asset["type"], asset["own"], asset["area"], asset["model"]) == (
        "kind",
        ["area"],
        "North",
        1,
    )
    assert api.call("PUT", "/types/kind", made) == made == api.get("/types")["items"][0]


def test_a_change_that_matters_retrains_its_members(api, pump):
    api.call("PUT", "/types/kind", {"from_asset": "pump"})
    api.post("/types/kind/features", {"name": "flow", "unit": "l/s"})
    assert api.settle()["model"] == 1
    api.post("/types/kind/features", {"name": "flow", "role": "context"})
    assert api.settle()["model"] == 2 and "context" in sensor(api, "pump", "flow")["unwatched"]


def test_deleting_it_leaves_its_members_as_they_are(api):
    api.call("PUT", "/types/pump", PUMP)
    for name in ("old", "new"):
        api.call("PATCH", f"/assets/{name}", {"type": "pump"})
    api.baseline(Pump("old"), 300)
    before = api.settle("new")
    api.call("DELETE", "/types/pump")
    after = api.settle("new")
    same = before.keys() - {"type", "own", "features", "waiting_for", "next_check"}
    assert before["model"] and {k: after[k] for k in same} == {k: before[k] for k in same}
    assert after["type"] is None and sensor(api, "new", "flow")["own"] == ["high", "unit"]
    assert api.call("PATCH", "/assets/new", {"off_delay": 1})["on_delay"] == 5


def test_what_cannot_work_is_refused_and_changes_nothing(api):
    api.call("PATCH", "/assets/a", {"type": "typo"}, status=422)
    for body in (
        {"features": [{"name": "x", "low": 2, "high": 1}]},
        {"features": [{"name": "x"}, {"name": "x"}]},
        {"running_when": {"sensor": "x", "above": 0}},
    ):
        api.call("PUT", "/types/pump", body, status=422)
    assert api.get("/types")["items"] == api.get("/assets")["items"] == []


def test_limits_that_contradict_are_refused_and_none_is_dropped(api):
    api.post("/assets/a/features", {"name": "flow", "low": 50})
    api.call("PUT", "/types/pump", PUMP)
    refusals = [api.call("PATCH", "/assets/a", {"type": "pump"}, status=422)]
    api.call("PATCH", "/assets/a/features/flow", {"low": 10})
    api.call("PATCH", "/assets/a", {"type": "pump"})
    refusals.append(api.call("PATCH", "/assets/a/features/flow", {"low": 50}, status=422))
    refusals.append(api.post("/types/pump/features", {"name": "flow", "high": 5}, status=422))
    assert all("'flow' of 'a'" in refusal["detail"] for refusal in refusals)
    assert [sensor(api, "a", "flow")[key] for key in ("low", "high")] == [10, 20]

    api.call("PATCH", "/assets/a/features/flow", {"low": 50, "high": 70})
    api.post("/types/pump/features", {"name": "flow", "high": 5})
    assert [sensor(api, "a", "flow")[key] for key in ("low", "high")] == [50, 70]
