"""Everything else that users call, with few and many sensors, as the history grows.

python -m benchmarks.scale [--readings 1000000 10000000] [--wide-readings 100000]
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import orjson
import paho.mqtt.client as paho

from benchmarks.traffic import Source, drive
from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.ingest.batch import Batch
from faultwatch.app.ingest.pipeline import Ingest
from faultwatch.app.times import SECOND
from tests.harness import Program, Server, command, eventually, free_port


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def fill(location: str, source: Source, count: int) -> None:
    """Through the service's ingest, without the wait for HTTP."""
    width = len(source.names)
    with closing(Database(location, durable=False)) as db:
        migrate(db)
        ingest = Ingest(db)
        while size := min(count, 800_000 // width):
            batch = Batch(size, history=True)
            times = (source.time + np.arange(size)) * SECOND
            batch.add(
                source.assets * size,
                tuple(source.names),
                times,
                source.values(size),
                np.arange(size),
            )
            ingest(batch)
            source.time, count = source.time + size, count - size
    os.sync()  # or the disk is still busy with these while the service is timed


def serving(folder: Path, source: Source) -> dict[str, str]:
    server, found = Server(folder), {}
    found["Start-up"] = f"{timed(server.start):.1f} s"
    api, width = server.api, len(source.names)
    try:
        stored = api.settle()["readings"]

        def get(path: str, **params: object) -> Callable[[], object]:
            return lambda: api.http.get(path, params=params).raise_for_status()

        retrain = timed(lambda: api.post("/assets/pump/models", {"from": 0}), 2)
        found["Retrain on the whole history"] = f"{retrain:.1f} s"
        size = 1000 if width < 100 else 100
        timing = drive(server.port, [source.requests(30, size)], 60)
        found["Ingest, one client's lists"] = f"{30 * size / timing.seconds:,.0f} /s"
        for name, work in {
            "`GET /alarms`": get("/alarms"),
            "`GET /assets`": get("/assets"),
            "`GET /readings`, 1,000": get(
                "/readings", asset="pump", **{"from": source.time - 2000}
            ),
            "Chart of the whole history": get("/ui/assets/pump/chart", sensor=source.names[:8]),
        }.items():
            found[name] = f"{1000 * timed(work, 5):,.0f} ms"
        rows = 800_000 // width
        download = get("/readings", asset="pump", format="csv", **{"from": source.time - rows})
        found["CSV download"] = f"{rows / timed(download):,.0f} /s"
    finally:
        server.stop()
    found["Disk for each reading"] = f"{Path(server.database).stat().st_size / stored:,.0f} B"
    return found


def commands(folder: Path, width: int) -> dict[str, str]:
    rows, file = 2_400_000 // width, folder / "export.csv"
    source = Source(["pump"], width)
    table = np.column_stack([source.time + np.arange(rows), source.values(rows)])
    np.savetxt(
        file,
        table,
        ["%d"] + ["%.4f"] * width,
        ",",
        header=",".join(["time", *source.names]),
        comments="",
    )
    found = {
        "Rows in the file": f"{rows:,}",
        "`--help`": f"{timed(lambda: command('--help'), 3):.2f} s",
    }
    for name, options in (
        ("`backtest`", []),
        ("`backtest --train-rows 2000`", ["--train-rows", 2000]),
    ):
        found[name] = (
            f"{timed(lambda o=options: command('backtest', file, *o).check_returncode()):.0f} s"
        )
    with Server(folder) as server:
        for asset, options in (("a", []), ("b", ["--healthy"])):
            arguments = "import", file, "--asset", asset, *options
            seconds = timed(lambda a=arguments: server.command(*a).check_returncode())
            found[f"`{' '.join(['import', *options])}`"] = f"{seconds:.0f} s"
    if mosquitto := shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin"):
        source.assets, source.time = ["b"], source.time + rows
        found["MQTT, one reading a message"] = f"{mqtt_rate(folder, mosquitto, source):,.0f} /s"
    return found


def mqtt_rate(folder: Path, mosquitto: str, source: Source) -> float:
    port, config = free_port(), folder / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n")
    messages = [source.json(1) for _ in range(5000)]
    with (
        Program([mosquitto, "-c", config], port, folder / "broker.log"),
        Server(folder, mqtt_url=f"mqtt://127.0.0.1:{port}") as server,
    ):
        eventually(lambda: "MQTT subscription" in server.log.read_text())
        server.api.send(orjson.loads(messages.pop(0)))  # the first loads the model
        goal = server.api.asset("b")["readings"] + len(messages)
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", port)
        client.loop_start()
        start = time.perf_counter()
        for message in messages:
            client.publish("faultwatch/readings", message, qos=1)
        eventually(lambda: server.api.asset("b")["readings"] == goal)
        seconds = time.perf_counter() - start
        client.loop_stop()
    return len(messages) / seconds


def show(columns: dict[str, dict[str, str]]) -> None:
    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(column[name] for column in columns.values())} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--readings", type=int, nargs="*", default=[1_000_000, 10_000_000], help="of 8 sensors"
    )
    parser.add_argument(
        "--wide-readings", type=int, nargs="*", default=[100_000, 1_000_000], help="of 300"
    )
    options = parser.parse_args()
    columns = {}
    for width, sizes in ((8, options.readings), (300, options.wide_readings)):
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                source = Source(["pump"], width)
                fill(f"{folder}/faultwatch.db", source, size)
                columns[f"{width} sensors, {size:,}"] = serving(Path(folder), source)
    if columns:
        show(columns)
    columns = {}
    for width in (8, 300):
        with tempfile.TemporaryDirectory() as folder:
            columns[f"{width} sensors"] = commands(Path(folder), width)
    show(columns)


if __name__ == "__main__":
    main()
