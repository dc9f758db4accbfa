"""Claiming due retrains under a lease, so that each runs once however many replicas there are."""

import logging
import time
import uuid
from concurrent.futures import Future
from dataclasses import dataclass

import sqlalchemy as sa

from faultwatch.app import metrics
from faultwatch.app.assets import records as assets
from faultwatch.app.db.database import SYSTEM, Database
from faultwatch.app.db.tables import assets as table
from faultwatch.app.errors import UnavailableError
from faultwatch.app.routine import Routine
from faultwatch.app.settings import Settings
from faultwatch.app.times import SECOND
from faultwatch.app.training import fitting, publishing
from faultwatch.app.training.workers import Workers, fit_remotely

log = logging.getLogger(__name__)

LEASE = 8 * SECOND
ATTEMPTS = 6  # at a fit whose process dies or hangs, before it counts as failed
CRASHED = "Training failed through a fault of Faultwatch's own"
# These would only happen again, unlike a worker that is killed or a database that is away.
_BUGS = ValueError, LookupError, TypeError, ArithmeticError, AttributeError, AssertionError
_DUE = table.c.wanted > table.c.trained


@dataclass
class _Job:
    lease: str
    future: Future[fitting.Fit]
    started: float
    renewed: float


class Trainer:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._slots = settings.trainers
        self._timeout = settings.training_timeout
        self._workers = Workers(settings.trainers, settings.dask_scheduler)
        self._jobs: dict[int, _Job] = {}
        self._routine = Routine("trainer", self._step, 0.5)

    def start(self) -> None:
        self._routine.start()

    def stop(self) -> None:
        self._routine.stop()
        self._workers.reset()
        if self._jobs:  # another replica, or our next start, need not wait for the leases
            with self._db.write() as tx:
                ours = table.c.lease_owner.in_([job.lease for job in self._jobs.values()])
                tx.conn.execute(table.update().where(ours).values(lease_owner=None, lease_until=0))

    def nudge(self) -> None:
        """Something has become due."""
        if len(self._jobs) < self._slots:
            self._routine.wake()

    def _step(self) -> None:
        if not self._slots:
            return
        for asset_id, job in list(self._jobs.items()):
            now = time.monotonic()
            if job.future.done() or now - job.started > self._timeout:
                self._finish(asset_id, job)
            elif now - job.renewed > LEASE / SECOND / 4:
                with self._db.write() as tx:
                    held = table.update().where(
                        table.c.id == asset_id, table.c.lease_owner == job.lease
                    )
                    tx.conn.execute(held.values(lease_until=tx.now + LEASE))
                job.renewed = now
        executor = self._workers.executor
        while len(self._jobs) < self._slots and (claim := self._claim()):
            asset_id, lease = claim
            try:
                future = executor.submit(fit_remotely, self._db.location, asset_id)
            except Exception as error:  # a worker or the scheduler died while idle
                future = Future()
                future.set_exception(error)
            self._jobs[asset_id] = _Job(lease, future, time.monotonic(), time.monotonic())
            future.add_done_callback(lambda _: self._routine.wake())

    def _claim(self) -> tuple[int, str] | None:
        # People who are waiting come first, then assets with no model.
        order = (table.c.requested_by == SYSTEM, table.c.model.is_not(None), table.c.lease_until)
        with self._db.read(current=False) as tx:
            free = _DUE & (table.c.lease_until <= tx.now) & table.c.id.not_in(list(self._jobs))
            asset_id = tx.conn.scalar(sa.select(table.c.id).where(free).order_by(*order).limit(1))
        if asset_id is None:
            return None
        lease = uuid.uuid4().hex
        with self._db.write() as tx:
            claim = table.update().where(table.c.id == asset_id, free)
            won = tx.conn.execute(
                claim.values(lease_owner=lease, lease_until=tx.now + LEASE)
            ).rowcount
        return (asset_id, lease) if won else self._claim()

    def _finish(self, asset_id: int, job: _Job) -> None:
        result, trouble, tries = None, f"it took longer than {self._timeout:g} seconds", ATTEMPTS
        try:
            if job.future.done():
                result = job.future.result()
                self._publish(asset_id, job, result)
        except BaseException as error:  # cancellation too
            if result and isinstance(error, UnavailableError):
                raise
            result, trouble = None, f"{type(error).__name__}: {error}".rstrip(": ")[:200]
            tries = 1 if isinstance(error, _BUGS) else ATTEMPTS
            log.error("A fit crashed", exc_info=error, extra={"asset_id": asset_id})
        if result is None:
            self._count_crash(asset_id, job, trouble, tries)
        del self._jobs[asset_id]

        outcome = "crashed" if result is None else "failed" if result.error else "published"
        metrics.TRAININGS.labels(outcome).inc()
        metrics.TRAINING_SECONDS.observe(time.monotonic() - job.started)
        if not job.future.done() or job.future.cancelled() or job.future.exception():
            self._workers.reset()

    def _publish(self, asset_id: int, job: _Job, result: fitting.Fit) -> None:
        with self._db.write() as tx:
            ours = (table.c.id == asset_id) & (table.c.lease_owner == job.lease)
            for asset in assets.load_many(tx, ours, lock=True):
                publishing.publish(tx, asset, result)
                facts = {"asset": asset.name, "model": asset.model, "reason": result.reason}
                log.info(result.error or "Trained a model", extra=facts)
            done = {"lease_owner": None, "lease_until": tx.now, "attempts": 0}
            tx.conn.execute(table.update().where(ours).values(done))

    def _count_crash(self, asset_id: int, job: _Job, trouble: str, tries: int) -> None:
        """Try again later, after the other assets, and in the end give up."""
        with self._db.write() as tx:
            ours = (table.c.id == asset_id) & (table.c.lease_owner == job.lease)
            for asset in assets.load_many(tx, ours, lock=True):
                attempts = 1 + tx.conn.execute(sa.select(table.c.attempts).where(ours)).scalar_one()
                if attempts >= tries:
                    publishing.give_up(
                        tx, asset, f"{CRASHED} ({trouble}). The log has the details."
                    )
                    attempts = 0
                retry = tx.now + (2**attempts - 1) * SECOND // 2
                later = {"lease_owner": None, "lease_until": retry, "attempts": attempts}
                tx.conn.execute(table.update().where(ours).values(later))
