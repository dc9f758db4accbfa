"""Ingest over real HTTP: Faultwatch, the plain baseline and InfluxDB, side by side.

python -m benchmarks.load [--postgres] [--assets 300]
"""

import argparse
import os
import shutil
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.traffic import Source, drive
from tests.harness import Postgres, Program, Server, eventually, free_port

ROUNDS = 9
BASELINE_READINGS = 2000
# The name; clients; readings a request; whether as line protocol; each client's requests a round.
CASES = [
    ("Lists of 1,000, 2 clients, JSON", 2, 1000, False, 18),
    ("Lists of 1,000, 2 clients, line protocol", 2, 1000, True, 18),
    ("Single readings, 16 clients", 16, 1, False, 60),
    ("Single readings, 1 client", 1, 1, False, 360),
]


def plain_service(folder: Path) -> Program:
    port = free_port()
    run = [
        sys.executable,
        "-m",
        "uvicorn",
        "--factory",
        "benchmarks.plain_service:create",
        "--no-access-log",
    ]
    env = os.environ | {"PLAIN_DATABASE": str(folder / "plain.db")}
    return Program([*run, "--port", port], port, folder / "plain.log", env=env)


def influxdb(folder: Path, stack: ExitStack) -> Program | None:
    if not (program := shutil.which("influxd")):
        return None
    port, config = free_port(), folder / "influx.conf"
    config.write_text(
        f'reporting-enabled = false\nreporting-disabled = true\nbind-address = "127.0.0.1:{free_port()}"\n'
        f'[meta]\ndir = "{folder}/meta"\n[data]\ndir = "{folder}/data"\nwal-dir = "{folder}/wal"\n'
        f'[http]\nbind-address = "127.0.0.1:{port}"\nlog-enabled = false\n'
    )
    influx = stack.enter_context(Program([program, "-config", config], port, folder / "influx.log"))
    eventually(
        lambda: httpx.post(f"{influx.url}/query", data={"q": "CREATE DATABASE load"}).is_success
    )
    return influx


def monitored(server: Server, names: list[str], readings: int = BASELINE_READINGS) -> Source:
    """Assets that each have a model of three regimes. Two in three have context, and one in three
    also a counter and a labelled fault."""
    api = server.api
    for name in names:
        source, path = Source([name]), f"/assets/{name}"
        kind, first = source.numbers[0] % 3, source.time
        if kind:
            api.post(f"{path}/features", {"name": source.names[0], "role": "context"})
        rows = source.take(readings + 200)
        for _, _, values in rows[readings : readings + 100] if kind == 2 else []:
            values[2] += 4
        sent = [
            {"asset": name, "time": t, "values": dict(zip(source.names, v, strict=True))}
            for _, t, v in rows
        ]
        api.send(sent, history=True)
        if kind == 2:
            span = {"start": first + readings, "end": first + readings + 99}
            api.post("/labels", {"asset": name, "kind": "fault", "name": "wear", **span})
        api.post(f"{path}/models", {"to": first + readings - 1})
    for name in names:
        api.settle(name)
    return Source(names, start=source.time)


def rate(port: int, sources: list[Source], size: int, lines: bool, count: int) -> float:
    each = size // len(sources[0].assets)
    timing = drive(port, [source.requests(count, each, lines) for source in sources], 60)
    return len(timing.latencies) * size / timing.seconds


def compare(
    name: str, sources: list[Source], size: int, lines: bool, count: int, ports: list[int | None]
) -> float:
    """The median of many short rounds, in each of which the services take turns."""
    others = [Source(source.assets, start=source.time) for source in sources]
    turns = [(sources, lines, count), (others, False, max(count // 8, 4)), (others, True, count)]
    rounds = [
        [
            rate(port, senders, size, as_lines, requests) if port else np.nan
            for port, (senders, as_lines, requests) in zip(ports, turns, strict=True)
        ]
        for _ in range(ROUNDS)
    ]
    ours, plain, influx = np.median(rounds, axis=0)
    rates = f"{ours:,.0f} | {influx:,.0f} | {ours / influx:.2f} | {plain:,.0f} | {ours / plain:.1f}"
    print(f"| {name} | {rates} |", flush=True)
    return ours


def latency_during_retraining(
    server: Server, sources: list[Source], full_rate: float, seconds: float
) -> None:
    monitored(server, ["retrained"], 30_000)
    stop = threading.Event()

    def retrain() -> None:
        while not stop.is_set():
            server.api.post("/assets/retrained/models", {"from": 0})

    def percentile() -> float:
        pace = 2 * len(sources) / full_rate
        clients = [source.requests(int(seconds / pace), 1) for source in sources]
        return 1000 * np.quantile(drive(server.port, clients, seconds, pace).latencies, 0.99)

    calm = percentile()
    (thread := threading.Thread(target=retrain)).start()
    busy = percentile()
    stop.set()
    thread.join()
    print(
        f"\n99th percentile at half of the 16 clients' load: {calm:.1f} ms; during retrains {busy:.1f} ms."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--postgres", action="store_true", help="run Faultwatch on a PostgreSQL of its own"
    )
    parser.add_argument(
        "--assets", type=int, default=300, help="in the fleet's row; 0 leaves it out"
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(Postgres()).new_database() if options.postgres else None
        server = stack.enter_context(Server(folder, database, line_drop="measurement"))
        influx = influxdb(folder, stack)
        ports = [
            server.port,
            stack.enter_context(plain_service(folder)).port,
            influx and influx.port,
        ]
        sources = [monitored(server, [f"client-{i}"]) for i in range(17)]

        print("| Readings a second | Faultwatch | InfluxDB | Share | Plain | Ratio |")
        print("|---|--:|--:|--:|--:|--:|")
        rates = [
            compare(name, sources[1 : 1 + clients], size, lines, count, ports)
            for name, clients, size, lines, count in CASES
        ]
        if options.assets:
            fleet = monitored(server, [f"asset-{i}" for i in range(options.assets)])
            drive(server.port, [fleet.requests(1, 1)], 60)  # the first request loads every model
            for form, lines in (("JSON", False), ("line protocol", True)):
                name = f"One reading for each of {options.assets:,} assets, {form}"
                compare(name, [fleet], options.assets, lines, 60_000 // options.assets, ports)
        latency_during_retraining(server, sources[1:], rates[2], 15)
        process = psutil.Process(server.process.pid)
        # The proportional set size counts the libraries that the processes share only once.
        used = [p.memory_full_info() for p in [process, *process.children()]]
        rss, pss = (sum(getattr(x, key) for x in used) / 2**20 for key in ("rss", "pss"))
        print(
            f"With {options.assets + 18:,} assets and the trainer: {pss:,.0f} MiB PSS, {rss:,.0f} MiB RSS."
        )


if __name__ == "__main__":
    main()
