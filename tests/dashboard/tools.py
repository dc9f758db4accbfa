"""What the dashboard's tests and its measurements share."""

from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect, sync_playwright

from faultwatch.app.ingest.batch import Batch, Block
from tests.harness import require

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def chromium(*options):
    program = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*OFFLINE, *options])
        yield browser
        browser.close()


def take(ingest, asset, times, values):
    """Ingest arrays. The sensors are s0, s1 and so on."""
    sensors = tuple(f"s{i}" for i in range(values.shape[1]))
    series = Block([asset] * len(times), sensors, times, values, np.arange(len(times)))
    ingest(Batch(len(times), [series], history=True))


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def follow(link):
    """Tap a link, and wait for its page: unlike a click, a tap does not."""
    with link.page.expect_navigation():
        link.tap()


def agree(page):
    page.locator("dialog[open] .primary").click()


def drawn(page):
    expect(page.locator(".stack")).to_have_attribute("aria-busy", "false")


def drag(page, first, last):
    """Between these shares of the charts' time axis."""
    drawn(page)
    chart = page.locator(".stack figure").first
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    left, width = box["x"] + 64, box["width"] - 88
    page.mouse.move(left + first * width, box["y"] + 80)
    page.mouse.down()
    page.mouse.move(left + last * width, box["y"] + 80, steps=3)
    page.mouse.up()
