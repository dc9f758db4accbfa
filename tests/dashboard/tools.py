"""What the dashboard's tests and its measurements share."""

from contextlib import contextmanager

import numpy as np
from playwright.sync_api import sync_playwright

from faultwatch.app.ingest.batch import Batch, Block
from tests.harness import require

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def chromium():
    program = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()


def take(ingest, asset, times, values):
    """Ingest arrays. The sensors are s0, s1 and so on."""
    sensors = tuple(f"s{i}" for i in range(values.shape[1]))
    series = Block([asset] * len(times), sensors, times, values, np.arange(len(times)))
    ingest(Batch(len(times), [series], history=True))
