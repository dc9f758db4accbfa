"""Background work that repeats, and outlives any one failure."""

import logging
import threading
from collections.abc import Callable

from faultwatch.app.errors import UnavailableError

log = logging.getLogger(__name__)


class Routine:
    def __init__(self, name: str, step: Callable[[], None], seconds: float) -> None:
        self._step = step
        self._seconds = seconds
        self._woken = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            self._woken.clear()
            try:
                self._step()
            except UnavailableError:
                pass  # the database has logged it, and the next step tries again
            except Exception:
                log.exception("Background work failed", extra={"routine": self._thread.name})
            self._woken.wait(self._seconds)
