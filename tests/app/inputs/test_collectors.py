"""What Telegraf sends, and what it is told."""

import pytest

from tests.plant import START


@pytest.mark.parametrize("zeros", ["", "000", "000000", "000000000"])
def test_influxdb_3_takes_times_in_any_unit(api, zeros):
    lines = f"pump a=1 {START}{zeros}\npump a=2 {START + 1}000"
    assert api.http.post("/api/v3/write_lp?db=plant", content=lines).status_code == 204
    assert [item["time"][17:] for item in api.stored()] == ["00.000000Z", "01.000000Z"]


def test_influxdb_3_can_refuse_a_request_whole(api):
    for query, count in (("accept_partial=false", 0), ("precision=second", 1)):
        answer = api.http.post(f"/api/v3/write_lp?{query}", content=f"pump a=1 {START}\npump a=")
        assert (answer.status_code, answer.json()["data"][0]["line_number"]) == (400, 2)
        assert sum(asset["readings"] for asset in api.get("/assets")["items"]) == count


def test_untimed_lines_are_one_reading_until_a_field_comes_again(api):
    for _ in range(2):
        lines = "pump a=1\nfan a=9\npump b=2\npump a=3,c=4\npump b=5\npump b=6"
        assert api.http.post("/write", content=lines).status_code == 204
    expected = [{"a": 1, "b": 2}, {"a": 3, "b": 5, "c": 4}, {"b": 6}]
    assert [item["values"] for item in api.stored()] == expected * 2


def test_what_is_turned_away_shows_by_sender_and_reason(api):
    made = api.post("/tokens", {"name": "<gate>", "role": "ingest", "assets": ["pump"]}, status=201)
    headers = {"authorization": f"Bearer {made['token']}"}
    assert "Nothing." in api.http.get("/ui/inputs").text
    for lines in ("fan a=1", "pump a=1\nfan a=1\nfan a=2\npump a="):
        assert api.http.post("/api/v2/write", content=lines, headers=headers).status_code == 400
    assert (
        api.http.post("/readings", json=[], headers={"authorization": "Bearer x"}).status_code
        == 401
    )
    found = {
        (x.sender, x.reason): x.count for x in api.http.app.app.state.runtime.refusals.listing()
    }
    assert found == {("<gate>", "forbidden"): 3, ("<gate>", "invalid"): 1, ("unknown", "token"): 1}
    page = api.http.get("/ui/inputs").text
    assert "&lt;gate&gt;" in page and "<gate>" not in page and "▲ 3" in page
    assert 'turned_away_total{reason="forbidden",sender="<gate>"}' in api.http.get("/metrics").text
