"""Getting the compiled loops ready without holding up the service.

They load from disk in about a second. On a new installation they must first be compiled, which
another process does: `python -m faultwatch.app.scoring.warm_up`.
"""

import subprocess
import sys
import threading

import numpy as np

from faultwatch.app.scoring import stream
from faultwatch.models import jit

# Until this is set, every asset's readings go through its own monitor.
ready = threading.Event()


def is_compiled() -> bool:
    return any(jit.folder(*stream.SOURCES).glob("*/loops.take_calm*.nbc"))


def load() -> None:
    """Run each loop on nothing, which loads or compiles it. Those that are needed first come first."""
    loops, entry = stream.loops(), (stream.blank_stream(), np.zeros(0, np.int64))
    table, _, window, _, layout, model = entry[0]
    none, flags = entry[1], np.zeros((0, 0), np.uint16)
    loops.condition(table, table, none, table, table, flags)
    end = loops.extend(window, stream.KEPT, layout, none, table, flags)
    loops.conclude(*jit.loops().assess(model, window, end, end, np.zeros(0, bool))[:2])
    loops.keep(window, end, window)
    fleet = loops.new_fleet(entry)
    loops.enrol(fleet, 0, entry)
    loops.take_calm(fleet, np.zeros(0, stream.MARK), none, none, table, 0, table)
    ready.set()


class WarmUp:
    def __init__(self) -> None:
        self._compiling: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if not (ready.is_set() or is_compiled()):
            self._compiling = subprocess.Popen([sys.executable, "-m", __name__])
        threading.Thread(target=self._run, name="warm-up", daemon=True).start()

    def stop(self) -> None:
        if self._compiling:
            self._compiling.kill()
            self._compiling.wait()

    def _run(self) -> None:
        if not (self._compiling and self._compiling.wait() < 0):
            load()


if __name__ == "__main__":
    load()
