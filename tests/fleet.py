"""A simulated type of machine, whose units differ."""

import numpy as np


class Fan:
    """It moves among three speeds. Each unit has its own gain and offset in every sensor."""

    SENSORS = ["speed", "flow", "pressure", "power", "bearing", "vibration"]  # noqa: RUF012
    USUAL = np.array([50, 120, 3, 30, 60, 2.5])
    NOISE = np.array([0, 0.8, 0.03, 0.3, 0.4, 0.08])

    def __init__(self, seed):
        self.random = np.random.default_rng([seed, 12])
        self.gain = 1 + 0.02 * self.random.standard_normal(6) * (self.NOISE > 0)
        self.offset = 2 * self.NOISE * self.random.standard_normal(6)
        self.row = int(self.random.integers(1000))

    def rows(self, count, wear=0.0, **shifts):
        """Full `wear` heats the bearing and shakes the fan. Keywords shift a sensor by its noise."""
        load = np.array([1, 0.8, 1, 1.2])[(self.row + np.arange(count)) // 70 % 4, None]
        self.row += count
        moved = np.multiply.outer(wear, [0, 0, 0, 0, 8, 8]) + [
            shifts.get(s, 0) for s in self.SENSORS
        ]
        noise = self.random.standard_normal((count, 6)) + moved
        return (
            self.gain * self.USUAL * load ** [1, 1, 2, 3, 0.2, 1] + self.offset + self.NOISE * noise
        )
