"""Which alarm comes first, and who hears of it when."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from faultwatch.app.notifications import escalation
from faultwatch.app.notifications.courier import Courier
from tests.plant import Feed, Pump, changed
from tests.receiver import Receiver


@pytest.fixture
def heard(api, db, clock):
    """`heard.add` makes a destination, and `heard(name)` is what it has got after some seconds."""
    with Receiver() as receiver:

        def heard(name, after=1):
            clock.seconds += after
            courier = Courier(db, "")  # a new one each time, as after a restart
            for destination in courier.due():
                courier.serve(destination)
            found = [
                m
                for path, m in zip(receiver.paths, receiver.messages, strict=True)
                if path.endswith(name)
            ]
            return [(m["type"][6:], m["data"]["alarms"][0]["asset"]) for m in found]

        heard.add = lambda name, **routing: api.post(
            "/destinations",
            {"name": name, "kind": "webhook", "url": f"{receiver.url}/{name}", **routing},
        )
        yield heard


def limited(api, name="pump", **settings):
    api.call("PATCH", f"/assets/{name}", settings)
    api.post(f"/assets/{name}/features", {"name": "flow", "high": 100})
    pump = Pump(name)
    return lambda flow, count=1: api.send(changed(pump.readings(count), flow=flow))


def test_priority_follows_criticality_how_far_it_has_gone_and_worsening(api, pump):
    for name in ("medium", "low", "high"):
        limited(api, name, criticality=name)(101)
    limited(api, "far")(150)
    listed = [(a["asset"], a["priority"]) for a in api.alarms(sort="priority")]
    assert listed == [("far", "high"), ("high", "high"), ("medium", "medium"), ("low", "low")]
    assert [a["asset"] for a in api.alarms(priority="low")] == ["low"]
    api.call("PATCH", "/assets/high", {"criticality": "low"})
    assert api.alarms(asset="high")[0]["priority"] == "low"

    api.send(pump.readings(100, flow=6))
    assert api.alarms(asset="pump")[0]["priority"] == "medium"
    api.send(pump.readings(60, flow=15))
    assert api.alarms(asset="pump")[0]["priority"] == "high"


def test_provisional_and_unfamiliar_alarms_start_low_on_any_asset(api):
    young, feed = Pump("young"), Feed(api, "ab", context="a")
    for name in ("young", "pump"):
        api.call("PATCH", f"/assets/{name}", {"criticality": "high"})
    api.stream(young.readings(300) + young.readings(40, flow=50))
    rows = young.random.standard_normal((600, 2))
    feed.baseline(rows[:500])
    feed.send(rows[500:] + [12, 0])  # noqa: RUF005
    assert sorted((a["kind"], a["priority"]) for a in api.alarms()) == [
        ("anomaly", "low"),
        ("unfamiliar", "low"),
    ]


def test_a_destination_gets_its_areas_and_priorities_and_hears_each_end(api, heard):
    heard.add("north", areas=["North"])
    heard.add("urgent", min_priority="high")
    north, south = limited(api, "n", area="North"), limited(api, "s", area="South")
    north(101), south(101)
    assert (heard("north"), heard("urgent")) == ([("raised", "n")], [])
    south(130)
    assert heard("urgent") == [("raised", "s")]
    api.call("PATCH", "/assets/n", {"area": "South"})
    api.call("PATCH", "/destinations/urgent", {"areas": ["East"]})
    north(50, 40), south(50, 40)
    assert heard("north") == [("raised", "n"), ("cleared", "n")]
    assert heard("urgent") == [("raised", "s"), ("cleared", "s")]


def test_an_area_matches_however_it_was_typed(api, db, clock, heard):
    heard.add("shift", areas=["ölhaus  nord"])
    heard.add("boss", areas=["ÖLHAUS NORD"], unacknowledged_for=60)
    for name, area in (("here", "Ölhaus Nord"), ("there", "Ölhaus"), ("nowhere", None)):
        limited(api, name, area=area)(101)
    clock.seconds += 61
    escalation.step(db)
    assert heard("shift") == heard("boss") == [("raised", "here")]


def test_only_what_nobody_answers_is_escalated_and_only_once(api, db, clock, heard):
    heard.add("boss", unacknowledged_for=600)
    sends = {name: limited(api, name) for name in ("left", "seen", "shelved", "over")}
    for send in sends.values():
        send(101)
    ids = {alarm["asset"]: alarm["id"] for alarm in api.alarms()}
    api.post(f"/alarms/{ids['seen']}/acknowledge")
    api.post(f"/alarms/{ids['shelved']}/shelve", {"until": clock.seconds + 9999})
    sends["over"](50, 40)
    assert heard("boss", after=590) == []
    clock.seconds += 20
    with ThreadPoolExecutor(4) as replicas:
        list(replicas.map(escalation.step, [db] * 4))
    assert heard("boss") == [("raised", "left")]

    sends["seen"](200)  # it calls again, and has its ten minutes afresh
    sends["left"](50, 40)
    assert heard("boss", after=590) == [("raised", "left"), ("cleared", "left")]
    assert heard("boss", after=20)[2:] == [("raised", "seen")]


def test_a_destination_that_comes_to_qualify_hears_of_what_stands(api, heard):
    heard.add("late", areas=["south"])
    limited(api, area="north ")(110)
    assert heard("late") == []
    api.call("PATCH", "/destinations/late", {"areas": ["north"]})
    assert heard("late") == [("raised", "pump")]
