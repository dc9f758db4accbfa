"""The mathematics of Faultwatch.

The estimators are imported on first use, so that a process which only scores
(`faultwatch.models.scorer`) does not load scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faultwatch.models.detector import Detector
    from faultwatch.models.svm.grkneg import GRKnegOneClassSVM
    from faultwatch.models.svm.kernels import sigma
    from faultwatch.models.svm.multitask import MultiTaskOneClassSVM

__all__ = ["Detector", "GRKnegOneClassSVM", "MultiTaskOneClassSVM", "sigma"]

_HOMES = {
    "Detector": "detector",
    "GRKnegOneClassSVM": "svm.grkneg",
    "MultiTaskOneClassSVM": "svm.multitask",
    "sigma": "svm.kernels",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
