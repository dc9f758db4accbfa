"""The dashboard with two people at once, failing requests, and alarms arriving meanwhile."""

import re
from urllib.parse import unquote

import numpy as np
import pytest
from playwright.sync_api import expect

from faultwatch.app import numbers
from tests.dashboard.tools import agree, drag, drawn, press
from tests.fleet import Fan
from tests.harness import eventually
from tests.plant import START, Feed, Pump


def over_limit(api, name, value=6, **settings):
    api.call("PATCH", f"/assets/{name}", settings)
    api.post(f"/assets/{name}/features", {"name": "level", "high": 5})
    api.send({"asset": name, "time": START, "values": {"level": value}})


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).first.click()
    return unquote(download.value.suggested_filename), download.value.path().read_text(
        "utf-8"
    ).splitlines()[1:]


def test_no_row_moves_under_the_pointer(site, visit):
    api = site.api
    for name in ("still-1", "still-2"):
        over_limit(api, name)
    page = visit(site, "/?q=still-")
    button = page.locator("article", has_text="still-1").get_by_role(
        "button", name="This is normal"
    )
    button.hover()
    place = button.bounding_box()
    over_limit(api, "still-urgent", 99)
    api.label(alarm=api.alarms(asset="still-2")[0]["id"], kind="normal")
    expect(page.locator("article.gone")).to_contain_text("still-2")
    expect(page.locator("article").last).to_contain_text("still-urgent")
    expect(page.locator("#moved")).to_be_visible()
    assert button.bounding_box() == place
    page.mouse.down(), page.mouse.up()
    expect(page.get_by_role("status")).to_contain_text("still-1: Labelled normal")
    assert api.alarms(asset="still-urgent")[0]["label"] is None
    page.mouse.move(0, 0)
    expect(page.locator("article")).to_have_count(1)


def test_many_alarms_are_filtered_downloaded_and_answered_at_once(site, visit):
    for name, area in (("many-1", "Dock"), ("many-2", "Dock"), ("many-3", "Yard")):
        over_limit(site.api, name, area=area)
    page = visit(site, "/", site.tokens["operator"])
    page.get_by_label("Area").select_option("Dock")
    expect(page.locator("article")).to_have_count(2)
    name, rows = downloaded(page, "Download CSV")
    assert name == "Dock open alarms.csv" and len(rows) == 2
    press(page, "Choose all on this page")
    press(page, "Acknowledge…")
    page.keyboard.type("WO 17\n")
    expect(page.get_by_role("status")).to_contain_text("2 alarms: Acknowledged")
    assert [alarm["acknowledged"] for alarm in site.api.alarms(q="many-")] == [False, True, True]

    page.get_by_label("From").fill("2026-05-02")
    page.get_by_label("To", exact=True).fill("2026-04-02")
    expect(page.locator("article")).to_have_count(2)
    page.get_by_label("From").fill("2026-04-30")
    expect(page.get_by_text("No alarms match")).to_be_visible()


def test_a_download_holds_the_dragged_range_or_the_clicked_label(site, visit):
    site.api.send(Pump("saved").readings(1001), history=True)
    site.api.label(asset="saved", kind="fault", name="rub", start=START + 100, end=START + 109)
    page = visit(site, "/ui/assets/saved?sensor=flow&sensor=unknown")
    drag(page, 0.5, 0.6)
    assert len(downloaded(page, "Download it")[1]) == pytest.approx(100, abs=3)
    page.get_by_role("link", name="Real fault: rub").click()
    name, rows = downloaded(page, "Download this range")
    assert len(rows) == 10 and name.startswith("saved readings from 2026-05-01T100140Z to")
    expect(page.locator("figcaption b")).to_have_text(["Score", "flow"])

    page.get_by_label("From").fill("")
    press(page, "This is normal")
    page.get_by_role("link", name="Timeline").click()
    press(page.get_by_role("row", name="Labelled fault: rub"), "Undo")
    agree(page)
    eventually(lambda: site.api.get("/labels", asset="saved")["items"] == [])


def test_one_persons_save_undoes_nobody_elses(site, visit):
    api = site.api
    api.send(Pump("shared").readings(5))
    one, other = (visit(site, "/ui/assets/shared/settings") for _ in range(2))

    def save(page, label, value):
        page.get_by_label(label).fill(value)
        with page.expect_response(lambda answer: answer.request.method == "PATCH"):
            press(page, "Save the settings")

    save(one, "Clear it after", "5")
    save(other, "Clear it after", "9")
    expect(one.get_by_label("Clear it after")).to_have_value("9")
    save(one, "Area", "  Dock ")
    assert [api.asset("shared")[key] for key in ("off_delay", "area")] == [9, "Dock"]

    one.get_by_label("The machine is running").select_option("when flow")
    one.get_by_label("is above").fill("")
    one.get_by_label("The machine is running").select_option("always")
    save(one, "Clear it after", "")
    assert api.asset("shared")["off_delay"] is None

    one.goto("/ui/assets/shared/sensors")
    press(one.get_by_role("row", name="flow"), "Edit…")
    api.call("PATCH", "/assets/shared/features/flow", {"high": 70})
    one.locator("dialog[open]").get_by_label("Unit").fill("l/s")
    agree(one)
    expect(one.get_by_role("row", name="flow")).to_contain_text(re.compile("l/s.*At most 70", re.S))


def test_a_severe_alarm_is_not_learnt_without_a_question(site, visit):
    site.api.baseline(pump := Pump("severe"))
    site.api.send(pump.readings(60, flow=60))
    page = visit(site, "/?asset=severe")
    press(page, "This is normal")
    expect(page.locator("dialog[open]")).to_contain_text(
        re.compile(r"severe would learn .* flow at [67]\d")
    )
    press(page, "Cancel")
    assert site.api.get("/labels", asset="severe")["items"] == []


def test_failures_are_told_in_plain_words_and_it_recovers(site, visit):
    api = site.api
    api.send(Pump("rough").readings(50))
    token = api.post("/tokens", {"name": "leaver", "role": "admin"})["token"]
    page = visit(site, "/ui/assets/rough/sensors", token, tolerate=["Failed to load", "net::ERR_"])
    press(page.get_by_role("row", name="flow"), "Edit…")
    page.locator("dialog[open]").get_by_label("Seconds for which").fill("0")
    agree(page)
    alert = page.locator("dialog[open]").get_by_role("alert")
    expect(alert).to_have_text("“Seconds for which a value holds” must be greater than 0.")

    page.route("**/features/flow", lambda route: None)  # it hangs
    page.locator("dialog[open]").get_by_label("Seconds for which").fill("5")
    agree(page)
    expect(alert).to_contain_text("No answer from Faultwatch, so this may not have been saved")
    page.unroute_all(behavior="ignoreErrors")

    page.route("**/ui/assets/**", lambda route: route.fulfill(status=404, body="nginx"))
    expect(page.locator("#lost")).to_contain_text("error 404")
    page.unroute_all()
    expect(page.locator("#lost")).to_be_hidden()

    page.route("**/plotly-*.js", lambda route: route.abort())
    page.goto("/ui/assets/rough")
    expect(page.locator(".stack .problem")).to_contain_text("script did not arrive")
    expect(page.locator("figure")).to_have_count(4)

    api.call("DELETE", "/tokens/leaver")
    expect(page.get_by_role("alert")).to_contain_text("revoked")


def test_from_a_dropped_file_to_a_monitored_asset(server, visit, tmp_path):
    X = Fan(0).rows(5000)
    X[4000:4300, 4] += 8
    X[np.arange(5000) % 500 < 60, :4] = 0
    lines = [
        f"{1 + n // 1440:02}/02/2026 {n // 60 % 24:02}:{n % 60:02},"
        + ",".join(f"{v:.3f}" for v in row)
        for n, row in enumerate(X)
    ]
    (file := tmp_path / "fan 7.csv").write_text(
        "\n".join([",".join(["time", *Fan.SENSORS]), *lines[:1440]])
    )
    page = visit(server, "/")
    page.get_by_role("link", name="Import a file").click()
    expect(page.locator("[type=file]")).to_be_visible()
    page.locator("[type=file]").set_input_files(file)
    expect(page.locator("#how .problem")).to_contain_text("“Order of dates”")
    page.get_by_label("Order of dates").select_option("true")
    press(page, "Read it again")
    expect(page.locator("#found")).to_contain_text("1 Feb")
    assert server.api.get("/assets")["items"] == []

    file.write_text("\n".join([",".join(["time", *Fan.SENSORS]), *lines]))
    page.locator("[type=file]").set_input_files(file)
    expect(page.locator("#how .problem")).to_be_visible()
    page.get_by_label("Order of dates").select_option("true")
    press(page, "Read it again")
    expect(page.locator("#found")).to_contain_text("5,000 readings")
    press(page, "Load it")
    drag(page, 0.0, 0.6)
    expect(page.locator("#choices")).to_contain_text("It steps among 4 values")
    press(page, "Take the suggestions")
    press(page, "Try it on the rest")
    expect(page.locator("#outcome li")).to_have_text([re.compile("Unusual behaviour: bearing")])
    assert server.api.asset("fan 7")["model"] is None

    press(page, "Accept, and monitor")
    expect(page.get_by_text("Monitoring.")).to_be_visible()
    asset = server.api.settle("fan 7")
    assert asset["features"][0]["role"] == "context" and asset["running_when"]["sensor"] == "speed"
    assert [alarm["sensors"][0]["name"] for alarm in server.api.alarms()] == ["bearing"]

    page.get_by_role("link", name="Settings").click()
    press(page, "Make a type from it…")
    page.keyboard.type("fan/large\n")
    expect(page.get_by_role("heading", name="fan/large")).to_be_visible()
    page.get_by_role("link", name="Admin").click()
    press(page, "Create a token…")
    page.keyboard.type("maria\n")
    expect(page.locator("#secret pre")).to_contain_text("fw_")
    agree(page)
    expect(page.locator("body")).not_to_contain_text("fw_")
    press(page, "Add a destination…")
    dialog = page.locator("dialog[open]")
    dialog.get_by_label("Name").fill("boss")
    dialog.get_by_label("Address").fill(f"json://127.0.0.1:{server.port}/nowhere")
    dialog.get_by_label("in minutes").fill("10")
    agree(page)
    expect(page.get_by_role("row", name="boss")).to_contain_text(
        "nobody has answered for 10 minutes"
    )

    page.goto("/ui/assets/fan%207/settings")
    press(page, "Delete this asset")
    agree(page)
    expect(page.get_by_role("heading", name="Send the first reading")).to_be_visible()


def test_a_fleet_shows_its_groups_a_forecast_and_a_siblings_fault(server, visit):
    api = server.api
    api.call("PUT", "/types/fan", {"features": [{"name": "bearing", "high": 90}], "area": "Roof"})
    fans = [
        (Feed(api, Fan.SENSORS, name, 60), Fan(n)) for n, name in enumerate(("fan-10", "Fan-2"))
    ]
    for feed, fan in fans:
        api.call("PATCH", f"/assets/{feed.name}", {"type": "fan"})
        feed.baseline(fan.rows(600))
    for feed, fan in fans:
        api.settle(feed.name)
        feed.send(fan.rows(100, wear=1.0))
        if not api.get("/labels")["items"]:
            api.label(alarm=api.alarms(asset=feed.name)[0]["id"], kind="fault", name="wear")
    api.post("/assets/tank/features", {"name": "level", "high": 40})
    Feed(api, ["level"], "tank").send(np.c_[np.arange(150) / 7 + Pump().random.normal(0, 0.2, 150)])

    page = visit(server, "/ui/fleet?order=name&group=area")
    expect(page.locator("tbody th")).to_have_text(
        [re.compile(x) for x in ("Roof", "Fan-2", "fan-10", "No area", "tank")]
    )
    page.get_by_label("Groups").select_option("")
    page.get_by_label("Order").select_option("forecast")
    expect(page.locator("tbody th").first).to_contain_text("tank")
    page.get_by_role("link", name="tank").click()
    drawn(page)
    expect(page.locator("figcaption").last).to_contain_text("high limit 40 · reached about")

    page.goto(f"/ui/alarms/{api.alarms(asset='Fan-2')[0]['id']}")
    expect(page.locator(".resembled")).to_contain_text("wear on fan-10")
    expect(page.locator(".resembled figure").nth(1)).to_be_visible()


def test_the_browser_writes_numbers_and_reads_the_repeated_hour_as_people_expect(site, visit):
    page = visit(site, "/", timezone_id="Europe/Berlin")
    pairs = [
        (2388.4, 2388.1),
        (50.004, 50.001),
        (1234567.0, 1234567.0),
        (-0.00123456, 3.0),
        (0.0, 1.0),
    ]
    wanted = ["2,388.4", "50.004", "1,234,567", "−0.001235", "0"]
    assert [numbers.write(*pair) for pair in pairs] == wanted
    script = """async (pairs) => {
        const { number } = await import('/static/numbers.js');
        return pairs.map((p) => number(...p));
    }"""
    assert page.evaluate(script, pairs) == wanted
    second = 1792891800_000  # 02:30 on 25 October 2026, after the clocks went back
    script = "async (near) => (await import('/static/time.js')).fromInput('2026-10-25T02:31:00', near) - near"
    assert [page.evaluate(script, near) for near in (second, second - 3600_000)] == [60_000] * 2


def test_no_button_is_shown_before_it_works(site, visit):
    site.api.post("/assets/slow-link/features", {"name": "level", "high": 5})
    site.api.send({"asset": "slow-link", "values": {"level": 9}})
    (alarm,) = site.api.alarms(asset="slow-link")
    page = visit(site, "/ui/fleet")

    def late(route):
        page.wait_for_timeout(1000)
        route.continue_()

    page.route("**/actions.js", late)
    page.goto(f"/ui/alarms/{alarm['id']}", wait_until="commit")
    press(page, "With a note…")
    expect(page.locator("dialog[open]")).to_be_visible()
