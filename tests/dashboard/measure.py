"""The figures in docs/dashboard.md: python -m tests.dashboard.measure [FOLDER]

It fills a database of about 5 GB. Given a folder, it keeps that there for the next run.
"""

import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np

from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.services.ingest import Ingest
from faultwatch.app.times import SECOND
from tests.dashboard.tools import chromium, take
from tests.harness import TOKEN, Server
from tests.plant import START

READINGS, PART, RUNS = 1_000_000, 10_000, 7


def fill(path):
    random = np.random.default_rng(0)
    with closing(Database(str(path), durable=False)) as db:
        migrate(db)
        ingest = Ingest(db)
        for asset, width in (("narrow", 8), ("wide", 300)):
            noise = random.standard_normal((PART, width))
            for first in range(0, READINGS, PART):
                seconds = first + np.arange(PART)
                wave = 3 * np.sin(seconds / 13_751)[:, None]
                take(ingest, asset, (START + seconds) * SECOND, noise + wave)
        for number in range(998):
            times = (START + np.arange(100)) * SECOND
            take(ingest, f"pump-{number}", times, random.standard_normal((100, 8)))
        with db.write() as tx:  # no model is trained here, and the fleet should have scores to draw
            tx.run("UPDATE assets SET score = 0.5", ())
            tx.run("UPDATE readings SET score = 0.5 WHERE asset_id > 2", ())


def report(what, action):
    seconds = []
    for _ in range(RUNS):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    print(f"{what:<44} median {median(seconds):.2f} s, slowest {max(seconds):.2f} s")


def measure(server, page):
    def fetch(path, **params):
        return lambda: server.api.http.get(path, params=params).raise_for_status()

    def drawn(action):
        return lambda: (
            action(),
            page.wait_for_function("() => document.querySelector('.stack[aria-busy=false] svg')"),
        )

    def preset(last):
        return drawn(
            lambda: page.evaluate(f"document.querySelector('[data-last=\"{last}\"]').click()")
        )

    sensors = [f"s{i}" for i in range(8)]
    for asset in ("narrow", "wide"):
        url = f"/ui/assets/{asset}"
        report(f"{asset}: data, everything", fetch(f"{url}/chart", sensor=sensors))
        for last in (10_000, 45_000):
            report(
                f"{asset}: data, {last:,} readings",
                fetch(f"{url}/chart", sensor=sensors, last=last),
            )
        report(
            f"{asset}: page, until drawn",
            drawn(lambda url=url: page.goto(server.url + url, wait_until="commit")),
        )
        presets = iter([preset(2592000), preset("")] * RUNS)
        report(f"{asset}: another range, until drawn", lambda presets=presets: next(presets)())
    report("fleet: HTML", fetch("/ui/fleet"))
    report("fleet: page", lambda: page.goto(f"{server.url}/ui/fleet"))
    print(f"load average {os.getloadavg()[0]:.1f}")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not (folder / "faultwatch.db").exists():
            fill(folder / "faultwatch.db")
        with Server(folder, trainers=0) as server, chromium() as browser:
            headers = {"authorization": f"Bearer {TOKEN}"}
            measure(server, browser.new_page(extra_http_headers=headers))


if __name__ == "__main__":
    main()
