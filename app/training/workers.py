"""Where fits run: in local processes, or on a Dask cluster. Both are `concurrent.futures` executors."""

import os
import signal
import threading
import time
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

from faultwatch.app.db.database import Database
from faultwatch.app.errors import InvalidError
from faultwatch.app.training import fitting


def fit_remotely(location: str, asset_id: int) -> fitting.Fit:
    """What an executor runs. It reads the database itself, to keep that work off the server."""
    with closing(Database(location)) as db:
        return fitting.fit(db, asset_id)


class Workers:
    def __init__(self, count: int, dask_scheduler: str | None) -> None:
        self._count = count
        self._scheduler = dask_scheduler
        self._executor: Any = None
        self._client: Any = None
        if dask_scheduler:
            try:
                import distributed  # noqa: F401
            except ModuleNotFoundError:
                raise InvalidError(
                    "Training on Dask needs the `dask` extra: install Faultwatch with [dask]."
                ) from None

    @property
    def executor(self) -> Executor:
        if self._executor and self._scheduler and self._client.status == "closed":
            self.reset()  # the scheduler has gone, and its client does not connect again
        if self._executor is None:
            self._executor = self._cluster() if self._scheduler else self._processes()
        return self._executor

    def reset(self) -> None:
        """Stop whatever is running. The next fit gets fresh workers."""
        executor, self._executor = self._executor, None
        if executor and self._scheduler:
            executor.shutdown(wait=False)
            self._client.close()
        elif executor:
            executor.shutdown(kill_workers=True)

    def _processes(self) -> Executor:
        from loky import ProcessPoolExecutor

        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        pool = ProcessPoolExecutor(
            self._count, initializer=_prepare, initargs=(os.getpid(),), env=one_thread
        )
        pool.submit(_warm_up)
        return pool

    def _cluster(self) -> Executor:
        from distributed import Client

        self._client = Client(self._scheduler, timeout=5, set_as_default=False)
        return self._client.get_executor(pure=False)


def _prepare(server: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then stops us
    if hasattr(os, "nice"):
        os.nice(5)
        threading.Thread(target=_die_with, args=(server,), daemon=True).start()


def _warm_up() -> None:
    import faultwatch.models.detector  # noqa: F401


def _die_with(server: int) -> None:
    while os.getppid() == server:
        time.sleep(0.5)
    os._exit(1)
