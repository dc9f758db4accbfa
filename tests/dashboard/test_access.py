"""Signing in and out, and who may see and do what."""

import html
import re

import httpx
import pytest

from faultwatch.app.api.access import COOKIE
from tests.plant import START

PAGE = {"accept": "text/html"}


@pytest.fixture(scope="module")
def alarm(site):
    if not site.api.alarms(asset="tank"):  # a worker may come back to this module, and its server
        site.api.post("/assets/tank/features", {"name": "level", "high": 5})
        site.api.send({"asset": "tank", "time": START, "values": {"level": 9}})
    return site.api.alarms(asset="tank")[0]["id"]


@pytest.fixture
def http(site):
    with httpx.Client(base_url=site.url) as client:
        yield client


def paths(alarm):
    asset = [f"/ui/assets/tank{tab}" for tab in ("", "/sensors", "/models", "/settings", "/chart")]
    return ["/", "/ui/fleet", f"/ui/alarms/{alarm}", f"/ui/alarms/{alarm}/chart", *asset]


def test_every_page_needs_a_viewer(site, http, alarm):
    for path in paths(alarm):
        assert http.get(path).status_code == 401
        for role, status in (("ingest", 403), ("viewer", 200)):
            bearer = {"authorization": f"Bearer {site.tokens[role]}"}
            assert http.get(path, headers=bearer).status_code == status, path


def test_a_browser_signs_in_and_returns_to_where_it_was_going(site, http):
    wanted = "/ui/assets/a%2Fb?last=60"
    form = http.get(wanted, headers=PAGE, follow_redirects=True)
    assert form.url.path == "/sign-in"
    next = html.unescape(re.search(r'name="next" value="(.*?)"', form.text)[1])

    answer = http.post("/sign-in", data={"token": site.tokens["viewer"], "next": next})
    assert answer.headers["location"] == wanted
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    assert site.tokens["viewer"] not in cookie
    missing = http.get(wanted, headers=PAGE)
    assert missing.status_code == 404 and "<h1>Not found" in missing.text


@pytest.mark.parametrize(
    "next", ["//example.com", "https://example.com", "/\\example.com", "/\t/example.com", "/ui/\n"]
)
def test_signing_in_never_leads_to_another_site(site, http, next):
    answer = http.post("/sign-in", data={"token": site.tokens["viewer"], "next": next})
    assert answer.headers["location"] == "/"


def test_the_cookie_is_secure_behind_https(site, http):
    origin = {"origin": site.url.replace("http:", "https:")}
    answer = http.post("/sign-in", data={"token": site.tokens["viewer"]}, headers=origin)
    assert "Secure" in answer.headers["set-cookie"]


def test_wrong_tokens_and_links_do_not_sign_in(site, http):
    assert http.post("/sign-in", data={"token": "wrong"}).status_code == 401
    assert http.post("/sign-in", data={"token": site.tokens["ingest"]}).status_code == 403
    assert http.get("/sign-in", params={"token": site.tokens["admin"]}).status_code == 200
    assert "faultwatch_session" not in http.cookies


@pytest.mark.parametrize(
    "foreign",
    [{"sec-fetch-site": "same-site"}, {"origin": "http://example.com"}, {"origin": "null"}],
)
def test_another_site_can_neither_sign_in_nor_out(site, http, foreign):
    form = {"token": site.tokens["viewer"]}
    assert http.post("/sign-in", data=form, headers=foreign).status_code == 403
    assert http.post("/sign-in", data=form, headers={"origin": site.url}).status_code == 303
    assert http.post("/sign-out", headers=foreign).status_code == 403
    assert http.get("/").status_code == 200


def test_signing_out_ends_the_session_on_the_server(site, http):
    http.post("/sign-in", data={"token": site.tokens["viewer"]})
    session = http.cookies[COOKIE]
    http.post("/sign-out")
    assert not http.cookies
    assert http.get("/", headers={"cookie": f"{COOKIE}={session}"}).status_code == 401


@pytest.mark.parametrize(
    ("role", "offered"),
    [
        ("viewer", set()),
        ("operator", {"alarms", "labels"}),
        ("admin", {"alarms", "labels", "assets"}),
    ],
)
def test_pages_offer_only_what_the_role_allows(site, http, alarm, role, offered):
    http.post("/sign-in", data={"token": site.tokens[role]})
    text = "".join(http.get(path).text for path in paths(alarm) if "settings" not in path)
    assert set(re.findall(r'data-send="[A-Z]+ /(\w+)', text)) == offered
    assert ("Save the settings" in http.get("/ui/assets/tank/settings").text) == (role == "admin")


def test_a_viewer_cannot_write_with_the_cookie(site, http, alarm):
    http.post("/sign-in", data={"token": site.tokens["viewer"]})
    answer = http.post(f"/alarms/{alarm}/acknowledge", headers={"x-requested-with": "fetch"})
    assert answer.status_code == 403 and "operator" in answer.text


def test_pages_have_a_strict_policy_and_stay_out_of_the_api_document(site, http):
    policy = http.get("/sign-in").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    listed = http.get("/openapi.json").json()["paths"]
    assert not [path for path in listed if re.match(r"/($|ui|sign|static)", path)]


def test_the_chart_library_is_compressed_and_cached(site, http, alarm):
    page = site.api.http.get("/ui/assets/tank").text
    path = re.search(r'href="(/static/plotly[^"]+)"', page)[1]
    library = http.get(path)
    assert library.num_bytes_downloaded < len(library.content) / 2
    assert "immutable" in library.headers["cache-control"]
    assert http.get(path, headers={"if-none-match": library.headers["etag"]}).status_code == 304
    assert http.get("/static/..%2Ffiles.py").status_code == 404
