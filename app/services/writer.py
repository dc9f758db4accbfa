"""Group commit: batches that arrive while one is being written share the next transaction."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from faultwatch.app import metrics
from faultwatch.app.errors import UnavailableError
from faultwatch.app.services.batch import Batch, Outcome
from faultwatch.app.services.ingest import Ingest

GROUP_READINGS = 5_000
QUEUED_READINGS = 300_000
QUEUED_REQUESTS = 2_000
# A batch that has waited this long is refused: its sender is about to give up on it.
QUEUE_SECONDS = 4

Result = Outcome | Exception


@dataclass(slots=True)
class _Job:
    batch: Batch
    source: str
    queued: float
    done: Callable[[Result], object]


class Writer:
    def __init__(self, ingest: Ingest, on_training_due: Callable[[], None]) -> None:
        self._ingest = ingest
        self._on_training_due = on_training_due
        self._jobs: deque[_Job] = deque()
        self._queued = 0
        self._stopping = False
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
        with self._changed:
            full = self._queued + batch.size > QUEUED_READINGS or len(self._jobs) >= QUEUED_REQUESTS
            if full or self._stopping:
                raise _overloaded()
            self._jobs.append(_Job(batch, source, time.monotonic(), done))
            self._queued += batch.size
            self._changed.notify()

    async def write(self, batch: Batch, source: str) -> Outcome:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()

        def deliver(result: Result) -> None:
            if not future.cancelled():
                future.set_result(result)

        self.submit(batch, source, lambda result: loop.call_soon_threadsafe(deliver, result))
        result = await future
        if isinstance(result, Exception):
            raise result
        return result

    def _run(self) -> None:
        while group := self._next_group():
            results = self._commit(group)
            for job, result in zip(group, results, strict=True):
                with suppress(RuntimeError):  # its event loop has closed
                    job.done(result)
            for job, result in zip(group, results, strict=True):
                if isinstance(result, Outcome):
                    _count(job, result)
            if self._ingest.training_due:
                self._on_training_due()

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
            return group

    def _commit(self, group: list[_Job]) -> list[Result]:
        try:
            if time.monotonic() - group[-1].queued > QUEUE_SECONDS:
                raise _overloaded()
            if len(group) == 1:
                return [self._ingest(group[0].batch)]
            outcome = self._ingest(Batch.join([job.batch for job in group]))
        except Exception as error:
            if len(group) == 1 or isinstance(error, UnavailableError):
                return [error] * len(group)
            # One request's trouble is not the others'.
            return [result for job in group for result in self._commit([job])]
        results: list[Result] = []
        start = 0
        for job in group:
            results.append(outcome.part(start, start + job.batch.size))
            start += job.batch.size
        return results


def _overloaded() -> UnavailableError:
    return UnavailableError(
        "Readings are arriving faster than they can be stored. Try again shortly."
    )


def _count(job: _Job, outcome: Outcome) -> None:
    metrics.INGEST_SECONDS.observe(time.monotonic() - job.queued)
    for name, count in outcome.counts().items():
        if count:
            metrics.READINGS.labels(job.source, name).inc(count)
    if outcome.rejected:
        metrics.REJECTS.labels(job.source).inc(len(outcome.rejected))
