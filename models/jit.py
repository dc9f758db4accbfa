"""Compiling loops with Numba, and keeping the machine code for the next start."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
# The files whose code or constants end up in machine code.
SOURCES = [
    HERE / name
    for name in (
        "loops/__init__.py",
        "loops/departures.py",
        "loops/verdicts.py",
        "scorer.py",
        "faults/model.py",
        "novelty/checks.py",
        "novelty/extrapolation.py",
        "novelty/residuals.py",
        "novelty/window.py",
        "preprocessing/signals.py",
    )
]


@cache
def folder(*sources: Path) -> Path:
    """Where machine code is kept. Numba notices a change only in a function's own file, so the name
    depends on every file that goes into it."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [*SOURCES, *sources]))
    return Path(os.environ.get("NUMBA_CACHE_DIR") or HERE / "__pycache__", digest.hexdigest()[:16])


def compiler(*sources: Path) -> Callable[[Callable[..., Any]], Any]:
    """A decorator for loops that depend on these files, besides those of the model.

    They run without the interpreter's lock, and divide by zero as NumPy does.
    """
    import numba

    def decorate(function: Callable[..., Any]) -> Any:
        config: Any = numba.config
        njit: Any = numba.njit
        compiled = njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
        before, config.CACHE_DIR = config.CACHE_DIR, str(folder(*sources))
        try:
            compiled.enable_caching()
        except RuntimeError:  # nowhere to write, so each start compiles
            pass
        finally:
            config.CACHE_DIR = before
        return compiled

    return decorate


@cache
def loops() -> Any:
    """The model's loops. They are imported on first use, since Numba takes most of a second."""
    from faultwatch.models import loops

    return loops
