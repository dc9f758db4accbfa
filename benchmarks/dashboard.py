"""The dashboard in Chromium, with a million readings, 1,000 assets and 100,000 alarms:

python -m benchmarks.dashboard
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
from playwright.sync_api import Page

from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.ingest.pipeline import Ingest
from faultwatch.app.times import EARLIEST, LATEST, SECOND
from tests.dashboard.tools import chromium, take
from tests.harness import TOKEN, Server
from tests.plant import START

Action = Callable[[], object]
READINGS, ALARMS, PART, RUNS = 1_000_000, 100_000, 10_000, 7


def fill(path: Path) -> None:
    random = np.random.default_rng(0)
    with closing(Database(str(path), durable=False)) as db:
        migrate(db)
        ingest = Ingest(db)
        for first in range(0, READINGS, PART):
            seconds = first + np.arange(PART)
            wave = 3 * np.sin(seconds / 13_751)[:, None]
            take(
                ingest, "long", (START + seconds) * SECOND, random.standard_normal((PART, 8)) + wave
            )
        for number in range(999):
            times = (START + np.arange(100)) * SECOND
            take(ingest, f"pump-{number}", times, random.standard_normal((100, 8)))
        with db.write() as tx:  # no model is trained here, and the fleet should have scores to draw
            tx.run("UPDATE assets SET score = 0.5", ())
            for asset_id in range(2, 1001):
                scored = rows.read(tx, asset_id, 8)
                scored.scores[:] = 0.5
                rows.remove(tx, asset_id, EARLIEST, LATEST)
                rows.insert(tx, rows.records(asset_id, scored, pack=False))
            tx.run("UPDATE assets SET area = 'area ' || (id % 10)", ())
            tx.conn.execute(tables.alarms.insert(), list(history(tx.now, random)))
            tx.run(
                "INSERT INTO alarm_events (alarm_id, created, author, event)"
                " SELECT id, created, 'a', 'raised' FROM alarms",
                (),
            )


def history(now: int, random: np.random.Generator) -> Iterator[dict[str, object]]:
    """All in the last week, so that the report counts every one. One in fifty is active."""
    sensors = [{"name": f"s{i}", "share": 0.2, "observed": 2.0, "expected": 1.0} for i in range(5)]
    for number, start in enumerate(
        np.sort(now - random.integers(0, 7 * 86400 * SECOND, ALARMS)).tolist()
    ):
        yield {
            "asset_id": 1 + number % 1000,
            "kind": "anomaly",
            **dict.fromkeys(("start_time", "raised_time", "created"), start),
            "end_time": start + 600 * SECOND if number % 49 else None,
            "peak_score": 3.0,
            "sensors": sensors,
            "quiet": True,
            "priority": number % 3,
            "acknowledged_by": "a" if number % 2 else None,
        }


def report(what: str, action: Action) -> None:
    seconds = []
    for _ in range(RUNS):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    print(f"| {what} | {median(seconds):.2f} s |")


def measure(server: Server, page: Page) -> None:
    def fetch(path: str, **params: object) -> Action:
        return lambda: server.api.http.get(path, params=params).raise_for_status()

    def drawn(action: Action) -> Action:
        return lambda: (
            action(),
            page.wait_for_function("() => document.querySelector('.stack[aria-busy=false] svg')"),
        )

    def preset(last: object) -> Action:
        return drawn(
            lambda: page.evaluate(f"document.querySelector('[data-last=\"{last}\"]').click()")
        )

    url = "/ui/assets/long"
    print("| Dashboard | Median |\n|---|--:|")
    report("The charts' data", fetch(f"{url}/chart", sensor=[f"s{i}" for i in range(8)]))
    report(
        "An asset's page, until drawn",
        drawn(lambda: page.goto(server.url + url, wait_until="commit")),
    )
    presets = iter([preset(2592000), preset("")] * RUNS)
    report("Another range, until drawn", lambda: next(presets)())
    for what, path in {
        "Open alarms": "/",
        "A search of all alarms": "/?view=all&q=pump-1",
        "The fleet, grouped": "/ui/fleet?group=area",
        "The report": "/ui/report",
        "An asset's timeline": f"{url}/timeline",
    }.items():
        report(what, lambda path=path: page.goto(server.url + path))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        fill(folder / "faultwatch.db")
        with Server(folder, trainers=0) as server, chromium() as browser:
            headers = {"authorization": f"Bearer {TOKEN}"}
            measure(server, browser.new_page(extra_http_headers=headers))


if __name__ == "__main__":
    main()
