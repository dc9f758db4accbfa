import pytest
import sqlalchemy as sa

from faultwatch.app import tokens
from faultwatch.app.db import tables
from tests.plant import Pump

OPEN = {"/health", "/ready"}
ANY_TOKEN = {"/ping"}


def role_for(method, path):
    if (method, path) == ("post", "/readings") or path in (
        "/write",
        "/api/v2/write",
        "/api/v3/write_lp",
        "/query",
    ):
        return "ingest"
    if path.startswith(("/destinations", "/tokens", "/uploads")):
        return "admin"
    if method == "get":
        return "viewer"
    return "operator" if path.startswith(("/alarms", "/labels")) else "admin"


def bearer(db, role, *assets):
    with db.write() as tx:
        return {"authorization": f"Bearer {tokens.create(tx, f'{role} token', role, assets)}"}


@pytest.mark.parametrize("role", [None, "ingest", "viewer", "operator"])
def test_every_route_needs_its_role(api, db, role):
    headers = bearer(db, role) if role else {"authorization": "Bearer wrong"}
    routes = [(m, p) for p, methods in api.get("/openapi.json")["paths"].items() for m in methods]
    assert len(routes) > 30
    for method, path in routes:
        url = path.format(asset="pump", name="flow", sensor="flow", id=1, version=1)
        status = api.http.request(method, url, headers=headers, json={}).status_code
        if path in OPEN or (
            role and (path in ANY_TOKEN or role_for(method, path) in tokens.ALLOWS[role])
        ):
            assert status not in (401, 403), (method, path)
        else:
            assert status == (403 if role else 401), (method, path)


def test_an_ingest_token_writes_only_to_its_assets(api, db):
    headers = bearer(db, "ingest", "mine")
    mine, other = Pump("mine").readings(1), Pump("other").readings(1)
    assert api.http.post("/readings", json=other, headers=headers).status_code == 403
    assert api.http.post("/write", content="other a=1", headers=headers).status_code == 400
    assert (
        api.http.post("/readings", json=other + mine, headers=headers).json()["rejected"][0][
            "index"
        ]
        == 0
    )
    assert [asset["name"] for asset in api.get("/assets")["items"]] == ["mine"]


def test_tokens_are_stored_hashed_and_their_names_recorded(api, db, pump):
    headers = bearer(db, "operator")
    with db.read() as tx:
        assert headers["authorization"].split()[1] not in str(
            tx.conn.execute(sa.select(tables.tokens)).all()
        )
    api.send(pump.readings(20, flow=20))
    answer = api.http.post(
        "/labels", json={"alarm": api.alarms()[0]["id"], "kind": "fault"}, headers=headers
    )
    api.settle()
    model = api.get("/assets/pump/models")["items"][0]
    assert (
        answer.json()["author"]
        == api.alarms()[0]["acknowledged_by"]
        == model["author"]
        == "operator token"
    )


def test_errors_are_problem_documents_that_name_the_field(api):
    response = api.http.patch("/assets/pump", json={"timezone": "Mars/Olympus"})
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["field"] == "timezone" and "Europe/Berlin" in response.json()["detail"]


def test_no_metric_is_labelled_with_a_name(api, pump):
    api.send(pump.readings(20, flow=20))
    text = api.http.get("/metrics").text
    assert 'faultwatch_alarms_active{kind="anomaly"} 1.0' in text
    assert "pump" not in text and '"flow"' not in text


def test_a_token_is_shown_once_and_the_last_administrators_stays(api, monkeypatch):
    monkeypatch.setattr(tokens, "CACHE_SECONDS", 0)
    made = [api.post("/tokens", {"name": name, "role": "admin"}, status=201) for name in ("a", "b")]
    api.post("/tokens", {"name": "a", "role": "viewer"}, status=409)
    assert made[0]["token"] not in api.http.get("/tokens").text
    api.http.app.app.state.runtime.settings.admin_token = None  # as where none is configured
    api.call("DELETE", "/tokens/a")
    api.call("DELETE", "/tokens/b", status=409)
    statuses = [
        api.http.get("/tokens", headers={"authorization": f"Bearer {x['token']}"}).status_code
        for x in made
    ]
    assert statuses == [401, 200]
