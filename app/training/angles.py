"""Recognises a sensor that measures a direction, so that crossing north is no event."""

import math
import re

import numpy as np

from faultwatch.app.arrays import Floats
from faultwatch.app.assets.records import Sensor

_DIRECTION = re.compile(r"direction|richtung|heading|azimuth|angle|yaw|winddir|\b(w?dir|wd)\b")
_TURNS = {"°": 360.0, "deg": 360.0, "degree": 360.0, "degrees": 360.0, "rad": math.tau}


def period(sensor: Sensor, values: Floats) -> float:
    """A full turn in the sensor's units, or 0 if it is no angle. A user's setting comes first."""
    if sensor.period is not None:
        return sensor.period
    turn, values = suggested_period(sensor), values[~np.isnan(values)]
    if not (turn and len(values)):
        return 0.0
    low, high = np.quantile(values, [0.005, 0.995], method="nearest") / turn
    within_a_turn = low >= -0.51 and high <= (1.01 if low >= -0.01 else 0.51)
    # Temperatures come in degrees too, so a unit alone needs values that span much of the circle.
    return turn if within_a_turn and (_is_named(sensor) or high - low > 0.5) else 0.0


def suggested_period(sensor: Sensor) -> float:
    """The period that its name and unit allow."""
    unit = (sensor.unit or "").strip().lower()
    if "temp" in sensor.name.lower():
        return 0.0
    return _TURNS.get(unit, 360.0 if not unit and _is_named(sensor) else 0.0)


def _is_named(sensor: Sensor) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\d]", " ", sensor.name).lower()
    return bool(_DIRECTION.search(words))
