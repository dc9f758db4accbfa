"""The dashboard in Chromium, used as an operator would."""

import re
import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.dashboard.tools import agree, drag, follow, press
from tests.harness import eventually
from tests.plant import START, Pump


def since_start(time):
    return datetime.fromisoformat(time).timestamp() - START


def test_from_an_empty_install_to_a_labelled_fault_and_a_lost_server(server, visit):
    api, pump = server.api, Pump()
    token = server.token("maria", "operator")
    page = visit(server, "/", token, tolerate=["net::ERR_"], timezone_id="Europe/Berlin")
    expect(page.locator("pre").first).to_contain_text(f"curl {server.url}/readings")
    page.evaluate("window.sameDocument = true")

    api.baseline(pump)
    api.send(pump.readings(40, pressure=9))
    alarm = page.locator("article")
    expect(alarm).to_contain_text("Unacknowledged")
    expect(alarm.locator(".sensors b").first).to_have_text("pressure")
    expect(alarm.locator("time")).to_contain_text(re.compile(r"12:16:\d\d CEST"))
    expect(page).to_have_title(re.compile(r"^\(1\)"))

    press(alarm, "Acknowledge")
    expect(alarm).to_contain_text("by maria")
    press(alarm, "Shelve 8 h")
    expect(alarm).to_contain_text("Shelved")
    alarm.get_by_role("button", name="Real fault").focus()
    page.keyboard.press("Enter")
    page.keyboard.type("blocked inlet\n")
    expect(alarm).to_contain_text("Real fault: blocked inlet")
    assert page.evaluate("window.sameDocument")

    alarm.get_by_role("link").click()
    version = api.settle()["model"]
    expect(page.locator("#label")).to_contain_text(
        f"produced model version {version}, which is in use"
    )
    expect(page.locator("#history li").last).to_contain_text("Labelled fault: blocked inletmaria")
    expect(page.locator("figcaption b")).to_contain_text(["Score", "pressure"])

    server.kill()
    expect(page.locator("#lost")).to_contain_text("No connection to Faultwatch")
    server.start()
    api.send(pump.readings(100) + pump.readings(40, pressure=9))
    expect(page.locator("#lost")).to_be_hidden()
    page.get_by_role("link", name="Alarms").first.click()
    expect(alarm.first).to_contain_text("Resembles: blocked inlet")
    press(alarm.first, "This is normal")
    expect(page.get_by_text("No open alarms")).to_be_visible()
    press(page, "Undo")
    eventually(lambda: [label["kind"] for label in api.get("/labels")["items"]] == ["fault"])

    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_dragged_range_is_zoomed_labelled_and_made_the_baseline(site, visit):
    api, pump = site.api, Pump("dragged")
    api.send(pump.readings(1001), history=True)
    page = visit(site, "/ui/assets/dragged", timezone_id="Asia/Kolkata")

    drag(page, 0.9, 0.8)
    press(page, "Ignore…")
    page.keyboard.type("cleaning\n")
    expect(page.locator("#labels")).to_contain_text("cleaning")
    expect(page.locator(".annotation-text", has_text="Ignored")).to_be_visible()
    (label,) = api.get("/labels", asset="dragged")["items"]
    assert [since_start(label[end]) for end in ("start", "end")] == pytest.approx([800, 900], abs=2)

    drag(page, 0.1, 0.6)
    press(page, "Make it the baseline")
    agree(page)
    expect(page.get_by_text("Monitoring.")).to_be_visible()
    api.settle("dragged")
    (span,) = api.get("/assets/dragged/models")["items"][0]["baseline"]
    assert [since_start(span[end]) for end in ("from", "to")] == pytest.approx([100, 600], abs=2)

    expect(page.locator("#selection")).to_be_hidden()
    press(page, "Select a range")
    page.get_by_label("From").fill("2026-05-01T15:30:10")
    page.get_by_label("To", exact=True).fill("2026-05-01T15:30:15")
    page.keyboard.press("Enter")
    page.mouse.move(0, 0)
    expect(page.locator(".range")).to_have_text(re.compile("15:30:10 .* to .* 15:30:15"))
    assert page.url.endswith(f"from={(START + 10) * 1000}&to={(START + 15) * 1000}")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download this range").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 6
    page.go_back()
    expect(page.locator(".range")).to_contain_text("15:46:40")


def test_an_administrator_manages_sensors_models_and_settings(site, visit):
    api, pump = site.api, Pump("managed")
    first = api.baseline(pump)["version"]
    page = visit(site, "/ui/assets/managed/sensors", tolerate=["status of 422"])

    press(page, "Register a sensor…")
    dialog = page.locator("dialog[open]")
    for label, text in (("Name", "hum"), ("Alarm below", "99"), ("Alarm above", "80")):
        dialog.get_by_label(label).fill(text)
    agree(page)
    expect(dialog.get_by_role("alert")).to_contain_text("is above the high limit")
    dialog.get_by_label("Alarm below").fill("")
    agree(page)
    row = page.get_by_role("row", name="hum")
    expect(row).to_contain_text("At most 80")
    pump.sensors.append("hum")
    for count in (20, 200):
        api.send(pump.readings(count))
        api.settle("managed")
    expect(page.locator(".steps li")).to_have_count(2)
    wide, tight = (float(text.split()[0]) for text in page.locator(".steps li").all_inner_texts())
    assert wide > tight
    press(row, "Retire")
    agree(page)
    expect(row).to_contain_text("Retired")

    page.get_by_role("link", name="Models").click()
    expect(page.locator("#models")).to_contain_text("Hum is now retired")
    press(page.locator(f"#version-{first}"), "Roll back")
    agree(page)
    expect(page.locator("#notices")).to_contain_text(f"Version {first} is held")
    press(page, "Release the hold")
    expect(page.locator("#notices")).not_to_contain_text("held")

    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Flag one healthy reading in").fill("500")
    page.get_by_label("Clear it after").fill("2")
    page.locator("[data-unit-of=off_delay]").select_option("minutes")
    page.get_by_label("The machine is running").select_option("when flow")
    page.get_by_label("is above").fill("1.5")
    api.call("PATCH", "/assets/managed", {"on_delay": 7})  # someone else, meanwhile
    press(page, "Save the settings")
    expect(page.get_by_role("status")).to_contain_text("saved")
    saved = api.asset("managed")
    assert [saved[key] for key in ("false_alarm_rate", "off_delay", "on_delay")] == [0.002, 120, 7]
    assert saved["running_when"] == {"sensor": "flow", "above": 1.5, "settle": 0}


def test_names_and_notes_stay_text_on_a_tablet(site, visit):
    odd = "<a href='/x'>b</a>&lt;\"%2F/ ?#<img src=x>"
    api, pump = site.api, Pump(odd, sensors=(odd, "constructor", "current"))
    api.baseline(pump)
    api.send(pump.readings(40, **{odd: 9}))
    api.call(
        "PATCH", f"/assets/{quote(odd, safe='')}/features/{quote(odd, safe='')}", {"unit": odd[:20]}
    )
    tablet = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "color_scheme": "dark"}
    page = visit(site, f"/?q={quote('<img')}", **tablet)

    def check():
        expect(page.locator("main")).to_contain_text(odd)
        assert page.locator("main img, main a[href='/x'], svg a").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    check()
    follow(page.locator("article h3 a"))
    press(page, "Real fault…")
    page.get_by_label("Name of the fault").fill(odd[:22])
    page.get_by_label("Note").fill(odd)
    agree(page)
    expect(page.locator("#label .note")).to_have_text(odd)
    expect(page.locator(".annotation-text", has_text="Real fault")).to_have_text(
        f"Real fault: {odd[:22]}"
    )
    check()
    follow(page.locator("h1 a"))
    expect(page.locator("figcaption b").nth(1)).to_have_text(odd)
    for tab in ("Sensors", "Models", "Settings", "Fleet"):
        check()
        follow(page.get_by_role("link", name=tab, exact=True).first)
    page.get_by_label("Find an asset").fill("%2F/")
    expect(page.locator("tbody tr")).to_have_count(1)
    check()


def test_of_many_sensors_a_few_are_drawn_and_any_can_be_chosen(site, visit):
    site.api.send(Pump("many", sensors=[f"s{i}" for i in range(300)]).readings(20))
    page = visit(site, "/ui/assets/many", site.tokens["viewer"])
    expect(page.locator("figure")).to_have_count(9)
    page.locator("#picker summary").click()
    page.get_by_label("Find a sensor").fill("s299")
    page.get_by_role("checkbox").check()
    expect(page.locator("figcaption b").last).to_have_text("s299")

    with page.expect_response(re.compile("/chart")):
        site.api.send({"asset": "many", "time": START + 20, "values": {"s299": 12345}})
    expect(page.locator(".readout").last).to_contain_text("12,345")
    expect(page.get_by_role("checkbox")).to_be_focused()


@contextmanager
def other_site(html):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_form_on_another_site_changes_nothing(site, visit):
    site.api.post("/assets/guarded/features", {"name": "level", "high": 5})
    site.api.send({"asset": "guarded", "values": {"level": 9}})
    path = f"/alarms/{site.api.alarms(asset='guarded')[0]['id']}"
    page = visit(site, "/")
    other = page.context.new_page()
    # Another port of the same host is the hard case: the browser does send the cookie.
    for action in (f"{path}/acknowledge", "/sign-out"):
        with other_site(
            f'<form method="post" action="{site.url}{action}"><button>Go</button>'
        ) as url:
            other.goto(url)
            with other.expect_response(site.url + action) as answer:
                press(other, "Go")
            assert answer.value.status == 403
    assert not site.api.get(path)["acknowledged"]
    page.reload()
    expect(page.get_by_role("heading", name="Alarms")).to_be_visible()


def test_the_api_documentation_needs_no_internet(site, visit):
    page = visit(site, "/docs", token=None)
    expect(page.get_by_text("/readings").first).to_be_visible()
