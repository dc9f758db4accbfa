"""Requests made ahead of time, and a client light enough to leave the cores to the server."""

import asyncio
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import orjson

from faultwatch.app.times import SECOND, format_times
from tests.harness import TOKEN
from tests.plant import START


class Source:
    """Healthy readings of pumps, one a second for each asset.

    The first sensor is a set point that moves among three values, and the next ones follow it along
    curves. The last is a counter on every third asset, and otherwise noise.
    """

    def __init__(
        self, assets: Sequence[str], sensors: int = 8, start: int = START - 200 * 86400
    ) -> None:
        self.assets, self.time = list(assets), start
        self.names = [f"sensor{j}" for j in range(sensors)]
        self.numbers = np.array([int("0" + re.sub(r"\D", "", name)) for name in assets])
        self.random = np.random.default_rng([start, *self.numbers[:1]])

    def values(self, seconds: int) -> np.ndarray:
        """For these next seconds, each asset in turn."""
        number, width = np.tile(self.numbers, seconds), len(self.names)
        times = np.repeat(self.time + np.arange(seconds), len(self.assets))
        speed = np.array([40, 50, 60, 50])[(times + 37 * number) // 150 % 4][:, None]
        values = 20 * (speed / 50) ** (np.arange(width) % 4)
        values += 0.2 * self.random.standard_normal((len(times), 1))
        values += 0.3 * self.random.standard_normal(values.shape)
        values[:, :1] = speed
        values[:, -1] = np.where(number % 3 == 2, times % 10**8 / 4, values[:, -1])
        return values.round(4)

    def take(self, seconds: int) -> list[tuple[str, int, list[float]]]:
        values = self.values(seconds)
        times = np.repeat(self.time + np.arange(seconds), len(self.assets))
        self.time += seconds
        return list(zip(self.assets * seconds, times.tolist(), values.tolist(), strict=True))

    def json(self, seconds: int) -> bytes:
        rows = self.take(seconds)
        times = format_times(np.array([row[1] for row in rows]) * SECOND)
        items = [
            {
                "asset": asset,
                "time": f"{stamp[:19]}Z",
                "values": dict(zip(self.names, values, strict=True)),
            }
            for (asset, _, values), stamp in zip(rows, times, strict=True)
        ]
        return orjson.dumps(items[0] if len(items) == 1 else items)

    def lines(self, seconds: int) -> bytes:
        line = "pump,asset={} " + ",".join(f"{name}={{}}" for name in self.names) + " {}000000000"
        return "\n".join(
            line.format(asset, *values, at) for asset, at, values in self.take(seconds)
        ).encode()

    def requests(self, count: int, seconds: int, lines: bool = False) -> list[bytes]:
        path, kind = (
            ("/write?db=load", "text/plain") if lines else ("/readings", "application/json")
        )
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"
        head += f"Authorization: Bearer {TOKEN}\r\n"
        bodies = ((self.lines if lines else self.json)(seconds) for _ in range(count))
        return [f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body for body in bodies]


@dataclass
class Timing:
    seconds: float
    latencies: list[float]


def drive(port: int, clients: Sequence[Sequence[bytes]], seconds: float, pace: float = 0) -> Timing:
    """Each client sends its requests in turn, for at most `seconds`, and at most one every `pace`."""
    latencies: list[float] = []

    async def client(requests: Iterator[bytes]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**22)
        for number, request in enumerate(requests):
            if pace:
                await asyncio.sleep(start + number * pace - time.perf_counter())
            if (sent := time.perf_counter()) > start + seconds:
                break
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"content-length: (\d+)", head, re.IGNORECASE)
            body = await reader.readexactly(int(length[1])) if length else b""
            if head[9:10] != b"2" or b'"score":null' in body[:200] or b'"index"' in body[:200]:
                raise RuntimeError(f"Not stored and scored: {head[:20]!r} {body[:200]!r}")
            latencies.append(time.perf_counter() - sent)
        writer.close()

    async def everyone() -> None:
        await asyncio.gather(*(client(iter(requests)) for requests in clients))

    start = time.perf_counter()
    asyncio.run(everyone())
    return Timing(time.perf_counter() - start, latencies)
