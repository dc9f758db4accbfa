"""Disk for real readings, and the upgrade of a long history from release 0.1.0.

python -m benchmarks.storage DATA [--postgres] [--upgrade 10000000]
"""

import argparse
import re
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import batched
from pathlib import Path

import numpy as np

from benchmarks import datasets
from faultwatch.app.db.database import Database
from faultwatch.app.times import SECOND
from tests.harness import Postgres, Server, eventually
from tests.plant import START
from tests.released.databases import restore

BACKFILL = 350_000


def size(database: str) -> int:
    """Everything: free pages, indexes, models, and SQLite's log."""
    with closing(Database(database)) as db:
        if db.path:
            return sum(file.stat().st_size for file in db.path.parent.glob(f"{db.path.name}*"))
        with db.read() as tx:
            return tx.column("SELECT pg_database_size(current_database())", ())[0]


def backfill(server: Server, values: np.ndarray) -> None:
    with server:
        empty = size(server.database) * server.database.startswith("postgresql")
        rows = enumerate(np.resize(values, (BACKFILL, 8)).tolist(), START - BACKFILL)
        for part in batched(rows, 5000, strict=False):
            readings = [
                {"asset": "pump", "time": at, "values": dict(zip("abcdefgh", row, strict=True))}
                for at, row in part
            ]
            server.api.send(readings, history=True)
        time.sleep(20)
        used = (size(server.database) - empty) / BACKFILL
    print(f"{used:.1f} bytes a reading, 20 s after a backfill of {BACKFILL:,}.", flush=True)


def upgrade(server: Server, values: np.ndarray, count: int) -> None:
    restore("0.1.0", server.log.parent, server.database)
    with closing(Database(server.database, durable=False)) as db, db.write() as tx:
        for slot in range(3, 8):
            feature = "(asset_id, slot, name, role, retired) VALUES (1, ?, ?, 'ignored', FALSE)"
            tx.run(f"INSERT INTO features {feature}", (slot, f"s{slot}"))
        packed = [row.tobytes() for row in values]
        for part in batched(range(count), 100_000, strict=False):
            rows = [(n * SECOND, b"\xff", packed[n % len(packed)]) for n in part]
            tx.run("INSERT INTO readings (asset_id, time, present, data) VALUES (1, ?, ?, ?)", rows)
        tx.run("UPDATE assets SET readings = readings + ?, first_time = 0, held = TRUE", (count,))
    before, started = size(server.database), time.perf_counter()
    server.launch()
    eventually(server.ready, 3600)
    seconds = time.perf_counter() - started
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
    server.stop()
    print(
        f"Upgrading {count:,} readings: {seconds:.0f} s and {int(peak[1]) / 1024:.0f} MiB at most. "
        f"The database went from {before / 1e6:,.0f} to {size(server.database) / 1e6:,.0f} MB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--postgres", action="store_true", help="on a PostgreSQL of its own")
    parser.add_argument("--upgrade", type=int, default=10_000_000, metavar="READINGS")
    options = parser.parse_args()
    runs = [datasets.skab_healthy(options.data), *datasets.skab(options.data)]
    values = np.vstack([run.X for run in runs])
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if options.postgres else None

        def fresh() -> Server:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            return Server(folder, postgres and postgres.new_database())

        backfill(fresh(), values)
        upgrade(fresh(), values, options.upgrade)


if __name__ == "__main__":
    main()
