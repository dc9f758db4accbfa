"""Group commit: batches that arrive while one is being written share the next transaction."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import Any

from faultwatch.app import metrics
from faultwatch.app.errors import UnavailableError
from faultwatch.app.ingest.batch import Batch, Outcome
from faultwatch.app.ingest.pipeline import Ingest

GROUP_READINGS = 5_000
QUEUED_READINGS = 300_000
QUEUED_REQUESTS = 2_000
# A batch that has waited this long is refused: its sender is about to give up on it.
QUEUE_SECONDS = 4
LULL_SECONDS = 0.1

Result = Outcome | Exception


@dataclass(slots=True)
class _Job:
    batch: Batch
    source: str
    queued: float
    done: Callable[[Result], object] | asyncio.Future[Result]


class Writer:
    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._jobs: deque[_Job] = deque()
        self._queued = 0
        self._stopping = self._scoring = False
        self._lulls: list[asyncio.Future[None]] = []
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Finish what is queued."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def submit(self, batch: Batch, source: str, done: Callable[[Result], object]) -> None:
        """`done` is called on the writer's thread, after the commit or in place of it."""
        self._enqueue(_Job(batch, source, time.monotonic(), done))
        self._wake()

    async def write(self, batch: Batch, source: str) -> Outcome:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        # Each hand-over between threads is dear. So the requests that the loop has read in one
        # turn wake the writer once, and their answers wake the loop once.
        if self._enqueue(_Job(batch, source, time.monotonic(), future)):
            loop.call_soon(self._wake)
        result = await future
        if isinstance(result, Exception):
            raise result
        return result

    async def lull(self) -> None:
        """Wait until the writer has scored what it has, and only the database's work is left.

        One thread runs Python at a time, so that is when a long body is best parsed.
        """
        with self._changed:
            if not (self._jobs or self._scoring):
                return
            self._lulls.append(future := asyncio.get_running_loop().create_future())
        await asyncio.wait([future], timeout=LULL_SECONDS)

    def _storing(self) -> None:
        with self._changed:
            self._scoring, waiting, self._lulls = False, self._lulls, []
        _answer_soon([(future, None) for future in waiting])

    def _enqueue(self, job: _Job) -> bool:
        """Returns whether it is the first in the queue."""
        with self._changed:
            size = self._queued + job.batch.size
            if size > QUEUED_READINGS or len(self._jobs) >= QUEUED_REQUESTS or self._stopping:
                raise _overloaded()
            self._jobs.append(job)
            self._queued = size
            return len(self._jobs) == 1

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _run(self) -> None:
        while group := self._next_group():
            results = self._commit(group)
            if self._scoring:  # it failed before it came to storing
                self._storing()
            waiting = []
            for job, result in zip(group, results, strict=True):
                if isinstance(job.done, asyncio.Future):
                    waiting.append((job.done, result))
                else:
                    job.done(result)
            _answer_soon(waiting)

    def _next_group(self) -> list[_Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._stopping)
            group: list[_Job] = []
            size = 0
            while self._jobs:
                batch = self._jobs[0].batch
                if group and (
                    size + batch.size > GROUP_READINGS or batch.history != group[0].batch.history
                ):
                    break
                group.append(self._jobs.popleft())
                size += batch.size
            self._queued -= size
            self._scoring = True
            return group

    def _commit(self, group: list[_Job]) -> list[Result]:
        try:
            if time.monotonic() - group[-1].queued > QUEUE_SECONDS:
                raise _overloaded()
            batches = [job.batch for job in group]
            outcome = self._ingest(
                Batch.join(batches) if len(group) > 1 else batches[0], self._storing
            )
        except Exception as error:
            if len(group) == 1 or isinstance(error, UnavailableError):
                return [error] * len(group)
            # One request's trouble is not the others'.
            return [result for job in group for result in self._commit([job])]
        bounds = [0, *accumulate(job.batch.size for job in group)]
        _count(group, bounds, outcome)
        return [outcome.part(*part) for part in pairwise(bounds)] if len(group) > 1 else [outcome]


def _answer_soon(waiting: list[tuple[asyncio.Future[Any], Any]]) -> None:
    if waiting:
        with suppress(RuntimeError):  # the event loop has closed
            waiting[0][0].get_loop().call_soon_threadsafe(_answer, waiting)


def _answer(waiting: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for future, result in waiting:
        if not future.cancelled():
            future.set_result(result)


def _overloaded() -> UnavailableError:
    return UnavailableError(
        "Readings are arriving faster than they can be stored. Try again shortly."
    )


def _count(group: list[_Job], bounds: list[int], outcome: Outcome) -> None:
    now, first = time.monotonic(), 0
    for job in group:
        metrics.INGEST_SECONDS.observe(now - job.queued)
    for source, jobs in groupby(group, lambda job: job.source):
        last = first + len(list(jobs))
        part, first = outcome.part(bounds[first], bounds[last]), last
        for name, count in part.counts().items():
            if count:
                metrics.READINGS.labels(source, name).inc(count)
        if part.rejected:
            metrics.REJECTS.labels(source).inc(len(part.rejected))
