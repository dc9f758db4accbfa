"""Setting up a large plant: a million rows through the upload routes, and a type of many members.

python -m benchmarks.rollout [--members 20 1000]
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.detector import markdown
from benchmarks.traffic import Source
from tests.fleet import Fan
from tests.harness import Server, eventually
from tests.plant import Feed

ROWS, PART = 1_000_000, 512 * 1024


def watched(server: Server, work: Callable[[], object]) -> tuple[float, float]:
    """Its seconds, and the longest that another asset's reading waited meanwhile."""
    start, longest = time.perf_counter(), 0.0
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work)
        while not job.done():
            sent = time.perf_counter()
            server.api.send({"asset": "bystander", "values": {"level": 1}})
            longest = max(longest, time.perf_counter() - sent)
            time.sleep(0.2)
        job.result()
    return time.perf_counter() - start, longest


def upload(server: Server) -> str:
    api, source, file = server.api, Source(["pump"]), io.BytesIO()
    table = np.column_stack([source.time + np.arange(ROWS), source.values(ROWS)])
    header = ",".join(["time", *source.names])
    np.savetxt(file, table, ["%d"] + ["%.4f"] * 8, ",", header=header, comments="")
    data, path = file.getvalue(), f"/uploads/{api.post('/uploads')['id']}"

    def send() -> None:
        for at in range(0, len(data), PART):
            part = data[at : at + PART]
            api.http.put(f"{path}/data?offset={at}", content=part).raise_for_status()

    def step(name: str, body: dict[str, str], state: str) -> None:
        api.post(f"{path}/{name}", body)
        while (found := api.get(path))["state"].endswith("ing"):
            time.sleep(0.3)
        assert found["state"] == state, found

    steps: dict[str, Callable[[], object]] = {
        "Send": send,
        "Read": lambda: step("read", {}, "read"),
        "Load": lambda: step("load", {"asset": "pump"}, "loaded"),
        "Suggest": lambda: api.get("/assets/pump/suggestions", to=source.time + 100_000),
        "Try a baseline": lambda: api.post("/assets/pump/trials", {"to": source.time + 100_000}),
        "Accept it": lambda: api.post("/assets/pump/models", {"to": source.time + 100_000}),
    }
    lines = [[name, *(f"{x:.1f}" for x in watched(server, do))] for name, do in steps.items()]
    return markdown([f"{ROWS:,} rows", "Seconds", "Longest wait"], lines)


def members(server: Server, count: int) -> list[list[str]]:
    api, fans = server.api, [Fan(seed) for seed in range(count)]
    feeds = [Feed(api, Fan.SENSORS, f"fan-{number}", 600) for number in range(count)]
    features = [{"name": "speed", "role": "context"}]
    api.call("PUT", "/types/fan", {"features": features, "silent_after": 0})

    def settle() -> None:
        for feed in feeds:
            eventually(lambda feed=feed: not api.asset(feed.name)["training"], 3600)

    def join() -> None:
        for feed, fan in zip(feeds, fans, strict=True):
            api.call("PATCH", f"/assets/{feed.name}", {"type": "fan"})
            feed.baseline(fan.rows(900))
        settle()

    def label() -> None:
        api.send(worn := feeds[0].readings(fans[0].rows(120, wear=1)), history=True)
        span = {"start": worn[0]["time"], "end": worn[-1]["time"]}
        before = api.asset(feeds[-1].name)["model"]
        api.post("/labels", {"asset": feeds[0].name, "kind": "fault", "name": "wear", **span})
        eventually(lambda: api.asset(feeds[-1].name)["model"] > before, 3600)
        settle()

    def change() -> None:
        api.call("PATCH", "/types/fan", {"false_alarm_rate": 0.002})
        settle()

    Feed(api, Fan.SENSORS, "first").baseline(Fan(0).rows(900))  # this starts the trainer
    lines = []
    for name, work in (("Join", join), ("A fault is labelled", label), ("It changes", change)):
        seconds, longest = watched(server, work)
        lines.append([f"{count:,}: {name}", f"{seconds / count:.2f}", f"{longest:.1f}"])
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, nargs="*", default=[20, 1000])
    options, lines = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        print(upload(server), flush=True)
    for count in options.members:
        with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
            lines += members(server, count)
    print(markdown(["Members of a type", "Seconds a member", "Longest wait"], lines))


if __name__ == "__main__":
    main()
