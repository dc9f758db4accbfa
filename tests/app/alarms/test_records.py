"""What was done about alarms, and finding them again."""

import csv
import io

from tests.plant import START


def raise_alarms(api, *names, time=START, **settings):
    for name in names:
        api.call("PATCH", f"/assets/{name}", settings)
        api.post(f"/assets/{name}/features", {"name": "level", "high": 5})
    api.send([{"asset": name, "time": time, "values": {"level": 6}} for name in names])
    return [api.alarms(asset=name)[0]["id"] for name in names]


def events(api, alarm):
    return [
        (e["event"].split(" until")[0], e["note"])
        for e in api.get(f"/alarms/{alarm}")["events"][1:]
    ]


def test_notes_comments_and_reasons_are_kept_and_retrain_nothing(api, pump, clock):
    api.send(pump.readings(40, flow=9))
    path = f"/alarms/{(alarm := api.alarms()[0]['id'])}"
    api.post(f"{path}/acknowledge", {"note": "WO 1"})
    api.post(f"{path}/acknowledge", {"note": "WO 2"})
    api.post(f"{path}/comments", {"text": "Seal\nordered"})
    api.post(f"{path}/comments", {"text": " "}, status=422)
    api.post(f"{path}/shelve", {"until": clock.seconds + 60, "reason": "Parts"})
    assert api.call("DELETE", f"{path}/shelve")["shelved_until"] is None
    assert events(api, alarm) == [
        ("acknowledged", "WO 1"),
        ("comment", "WO 2"),
        ("comment", "Seal\nordered"),
        ("shelved", "Parts"),
        ("taken off the shelf", None),
    ]
    assert api.settle()["model"] == 1


def test_many_are_answered_together_or_not_at_all(api, clock):
    ids = raise_alarms(api, "a", "b", "c")
    api.post("/alarms/acknowledge", {"alarms": [*ids, 99]}, status=404)
    assert len(api.alarms(acknowledged=False)) == 3
    api.post("/alarms/acknowledge", {"alarms": ids[:2], "note": "Power cut"})
    api.post("/alarms/shelve", {"alarms": ids[1:], "until": clock.seconds + 60})
    labelled = api.post("/alarms/label", {"alarms": ids[::2], "kind": "fault", "name": "Überlauf"})
    assert [alarm["label_name"] for alarm in labelled["items"]] == ["Überlauf"] * 2
    assert events(api, ids[1]) == [("acknowledged", "Power cut"), ("shelved", None)]
    assert (
        [a["asset"] for a in api.alarms(q="überl")]
        == [a["asset"] for a in api.alarms(fault="Überlauf")]
        == ["c", "a"]
    )


def test_a_work_order_is_found_in_a_note_a_comment_or_a_label(api):
    ids = raise_alarms(api, "a", "b", "c", "d")
    api.post(f"/alarms/{ids[0]}/acknowledge", {"note": "Raised WO-4711"})
    api.post(f"/alarms/{ids[1]}/comments", {"text": "See wo-4711, too"})
    api.post("/labels", {"alarm": ids[2], "kind": "fault", "note": "WO-4711"})
    api.post(f"/alarms/{ids[3]}/comments", {"text": "WO-4712"})
    assert [alarm["asset"] for alarm in api.alarms(q="wo-4711")] == ["c", "b", "a"]


def test_they_are_found_by_area_type_and_name_and_a_download_holds_the_same(api):
    api.call("PUT", "/types/pump", {"area": "=North"})
    raise_alarms(api, "pump-1", "pump-10", type="pump")
    raise_alarms(api, "Ölpumpe")
    for query, names in [
        ({"area": "=North"}, ["pump-10", "pump-1"]),
        ({"type": "pump", "q": '"PUMP-1"'}, ["pump-1"]),
        ({"q": "ölpumpe"}, ["Ölpumpe"]),
        ({"view": "cleared"}, []),
    ]:
        assert [alarm["asset"] for alarm in api.alarms(**query)] == names
        text = api.http.get("/alarms", params=query | {"format": "csv"}).text
        rows = list(csv.DictReader(io.StringIO(text)))
        assert [row["asset"] for row in rows] == names and "=North" not in [
            row["area"] for row in rows
        ]


def test_the_timeline_has_everything_and_each_action_can_be_undone_from_it(api, pump, clock):
    api.send(pump.readings(40, flow=9))
    [alarm] = api.alarms()
    for path, body in [
        (f"/alarms/{alarm['id']}/acknowledge", None),
        (f"/alarms/{alarm['id']}/comments", {"text": "Looked"}),
        ("/assets/pump/changes", {"time": START + 1010}),
        ("/labels", {"asset": "pump", "kind": "ignore", "start": START, "end": START + 5}),
    ]:
        clock.seconds += 1
        api.post(path, body)
        api.settle()
    items, cursor = [], {}
    while cursor is not None:
        page = api.get("/assets/pump/timeline", limit=2, **cursor)
        items, cursor = items + page["items"], page["next"] and {"cursor": page["next"]}
    assert items == api.get("/assets/pump/timeline")["items"]
    assert [x["created"] for x in items] == sorted((x["created"] for x in items), reverse=True)
    assert {x["kind"] for x in items} == {"alarm", "comment", "label", "maintenance", "model"}
    for item in [item for item in items if item["undo"]]:
        api.call(*item["undo"].split())
        api.settle()
    assert api.get("/labels")["items"] == api.get("/assets/pump/changes")["items"] == []
    assert [(a["id"], a["acknowledged"]) for a in api.alarms(state="active")] == [
        (alarm["id"], False)
    ]


def test_the_report_counts_what_the_week_brought(api, clock):
    now = clock.seconds
    flood = raise_alarms(api, *(f"pump-{n}" for n in range(12)), time=now - 3 * 86400, area="North")
    raise_alarms(api, "old", time=now - 9 * 86400, area="North")
    api.post("/assets/=flaky/features", {"name": "level", "high": 5})
    api.send(
        [
            {"asset": "=flaky", "time": now - 600 + n, "values": {"level": 6 * (n % 150 == 0)}}
            for n in range(450)
        ]
    )
    clock.seconds += 120
    api.post("/alarms/label", {"alarms": flood[:2], "kind": "fault"})
    api.post("/labels", {"alarm": flood[2], "kind": "normal"})
    api.post(f"/alarms/{flood[3]}/acknowledge")

    report = api.get("/report")
    assert report["alarms"] == 15 == sum(day["alarms"] for day in report["days"])
    assert report["alarms_a_day"] == 15 / 7 and len(report["days"]) == 8
    assert [flood["alarms"] for flood in report["floods"]["items"]] == [12]
    assert report["worst_assets"][0] == {"asset": "=flaky", "alarms": 3, "share": 0.2}
    assert len(report["worst_assets"]) == 10
    assert report["chattering"]["items"] == [{"asset": "=flaky", "kind": "limit", "alarms": 3}]
    assert (report["standing"]["count"], report["standing"]["items"][0]["asset"]) == (12, "old")
    assert report["time_to_acknowledge"] == {"alarms": 4, "median": 120, "nine_in_ten": 120}
    assert report["outcomes"] == {
        "real": 2,
        "normal": 1,
        "ignored": 0,
        "acknowledged": 1,
        "unanswered": 11,
    }
    assert "until there is a model" in report["unwatched"]["items"][-1]["reason"]

    north = api.get("/report", area="North", **{"from": now - 10 * 86400})
    assert (north["alarms"], north["assets"], north["chattering"]["count"]) == (13, 13, 0)
    rows = list(csv.DictReader(io.StringIO(api.http.get("/report?format=csv").text[1:])))
    assert [row["value"] for row in rows if row["measure"] == "alarms"] == ["15"]
    assert next(row["asset"] for row in rows if row["measure"] == "worst_assets") == "'=flaky"
    assert api.get("/report", area="nowhere")["alarms"] == 0
