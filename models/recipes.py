"""The views that a detector is fitted with, and what it is fitted on."""

from dataclasses import dataclass

from faultwatch.models.kernels import Array, Index, Mask
from faultwatch.models.lens import CALM, RAW, ROUGH


@dataclass(frozen=True)
class Recipe:
    """A view of the mean of a stream over `span` rows.

    Attributes
    ----------
    predicted : whether the same mean a row earlier is given. The view then judges the residual
        of a one-step vector autoregression.
    tolerance : the share of a single reading's variance that is granted on top of the view's
        own, so that a shift too small to matter never alarms, however certain it is.
    margin : the factor on its threshold. Smoothed views magnify harmless drift, and their false
        alarms come in runs, so they are held to much less than their share of the rate.
    """

    name: str
    stream: int
    span: int
    predicted: bool = False
    tolerance: float = 0.0
    margin: float = 1.0


RECIPES = (
    Recipe("level", RAW, 1),
    Recipe("surprise", RAW, 1, predicted=True),
    Recipe("level over 8", CALM, 8, tolerance=0.03, margin=1.03),
    Recipe("surprise over 8", CALM, 8, predicted=True, tolerance=0.03, margin=1.1),
    Recipe("level over 24", CALM, 24, tolerance=0.03, margin=1.5),
    Recipe("roughness over 24", ROUGH, 24, tolerance=0.03, margin=1.3),
)


@dataclass(frozen=True)
class History:
    """The training rows.

    Attributes
    ----------
    Z : (n, channels) the signals.
    age : (n,) rows since the last gap.
    recent : (n,) rows since the latest change or new sensor.
    vouched : (n,) rows that an operator labelled normal.
    faults : the rows of each labelled fault.
    floors : (channels,) the least variance of each.
    """

    Z: Array
    age: Index
    tasks: Index
    recent: Mask
    vouched: Mask
    faults: dict[str | None, Index]
    floors: Array
    mu: float
    sequential: bool
    balanced: bool


@dataclass(frozen=True)
class Cohort:
    """Sensors that are learnt from the same rows, and the channels that explain them.

    Attributes
    ----------
    judged, ratios : the sensors, and σ(n)/σ₀ for each.
    context, older : the channels of context sensors, and the sensors of earlier cohorts.
    rows : (n,) the healthy rows that they learn from.
    source : (n,) the healthy rows that predate them.
    """

    judged: Index
    ratios: Array
    context: Index
    older: Index
    rows: Mask
    source: Mask
