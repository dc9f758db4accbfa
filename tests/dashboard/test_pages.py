"""What the pages and their charts say, read as HTML and JSON."""

import re

import numpy as np
import pytest

from faultwatch.app.queries import evidence, search
from tests.harness import Server
from tests.plant import START, Pump


def page(server, path, **params):
    return server.api.http.get(path, params=params).raise_for_status().text


def over_limit(api, asset, *values):
    api.post(f"/assets/{asset}/features", {"name": "level", "high": 5})
    api.send(
        [{"asset": asset, "time": START + i, "values": {"level": v}} for i, v in enumerate(values)]
    )
    return api.alarms(asset=asset)[0]["id"]


def test_alarms_and_assets_come_worst_first(database, tmp_path):
    with Server(tmp_path, database, trainers=0) as server:
        api = server.api
        calling, seen, shelved = (
            over_limit(api, name, 9) for name in ("z-new", "y-seen", "x_shelf")
        )
        cleared = over_limit(api, "w-over", 9, *[1] * 40)
        api.post(f"/alarms/{seen}/acknowledge")
        api.post(f"/alarms/{shelved}/shelve", {"until": "2999-01-01T00:00:00Z"})
        api.send([{"asset": f"calm-{i:02}", "values": {"a": 1}} for i in range(search.PAGE)])

        def alarms(**filters):
            found = re.findall(r'<article [^>]*id="alarm-(\d+)"', page(server, "/", **filters))
            return list(map(int, found))

        def fleet(**filters):
            return re.findall(r'href="/ui/assets/(.*?)"', page(server, "/ui/fleet", **filters))

        assert alarms() == [calling, seen, shelved, cleared]
        assert alarms(view="unacknowledged") == [calling, cleared]
        assert alarms(view="shelved") == alarms(q="_") == [shelved]
        assert alarms(q="SEEN") == alarms(asset="y-seen", kind="limit", page=9) == [seen]
        assert alarms(kind="stuck") == []
        api.post(f"/alarms/{cleared}/acknowledge")
        assert cleared not in alarms() and cleared in alarms(view="all")

        assert fleet()[:4] == ["z-new", "x_shelf", "y-seen", "calm-00"]
        assert fleet(page=2) == ["calm-47", "calm-48", "calm-49", "w-over"]
        assert fleet(q="W-O") == ["w-over"]
        for path in ("", "/sensors", "/models", "/settings"):
            assert "Needs 199 more readings" in page(server, f"/ui/assets/z-new{path}")
        chart = api.get("/ui/assets/z-new/chart", sensor="level")
        assert chart["sensors"][0]["trace"]["high"] == [9]
        assert "alarm" in [span["kind"] for span in chart["spans"]]


def test_an_alarm_is_explained_by_the_model_that_raised_it(site):
    api, pump = site.api, Pump("explained")
    api.baseline(pump)
    results = api.send(pump.readings(100) + pump.readings(60, pressure=9))["results"]
    (alarm,) = api.alarms(asset=pump.name)
    front = page(site, "/", asset=pump.name)
    assert "explained" in front and "<b>pressure</b>" in front

    api.label(alarm=alarm["id"], kind="normal")
    api.call("DELETE", "/assets/explained/features/pressure")
    api.settle(pump.name)
    chart = api.get(f"/ui/alarms/{alarm['id']}/chart")
    assert chart["score"]["high"][-60:] == pytest.approx([r["score"] for r in results[-60:]])
    top = chart["sensors"][0]
    assert top["sensor"]["name"] == "pressure"
    above = np.array(top["trace"]["high"]) > top["band"]["high"]
    assert above[-60:].all() and above[:-60].mean() < 0.05


def test_a_long_alarm_shows_its_onset_or_its_latest_part(site):
    api, pump = site.api, Pump("long")
    api.baseline(pump)
    api.send(pump.readings(2 * evidence.ALARM_ROWS, flow=9))
    path = f"/ui/alarms/{api.alarms(asset='long')[0]['id']}/chart"
    onset, latest = api.get(path), api.get(path, latest=True)
    assert onset["partial"] and onset["start"] < (START + 1000) * 1000 < onset["end"]
    assert onset["end"] < latest["end"] == (pump.time - 1) * 1000


def test_an_alarm_from_before_the_first_model_has_scores_and_says_it_is_provisional(site):
    api, pump = site.api, Pump("early")
    api.send(pump.readings(560) + pump.readings(40, flow=12))
    api.settle("early")
    alarm = api.alarms(asset="early")[0]
    assert {reading["score"] for reading in api.stored("early")} == {None}
    assert max(api.get(f"/ui/alarms/{alarm['id']}/chart")["score"]["high"]) > 1
    assert "Provisional" in page(site, f"/ui/alarms/{alarm['id']}")
    assert "Provisional" in page(site, "/", asset="early")

    api.stream(pump.readings(200) + pump.readings(100, flow=12))
    assert "Since learnt as healthy" in page(site, f"/ui/alarms/{alarm['id']}")


def test_a_chart_refuses_what_it_cannot_draw(site):
    site.api.call("PATCH", "/assets/bare", {})
    assert site.api.get("/ui/assets/bare/chart")["score"]["high"] == []
    site.api.get("/ui/assets/bare/chart", sensor="none", status=404)
    site.api.get("/ui/assets/bare/chart", sensor=["a"] * 13, status=422)
    site.api.get("/ui/assets/bare/chart", **{"from": 2, "to": 1}, status=422)
