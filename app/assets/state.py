"""What an asset remembers from one reading to the next. It is stored as JSON with every commit."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter

from faultwatch.app.times import EARLIEST, LATEST
from faultwatch.app.tracking.anomalies import Tracker
from faultwatch.app.tracking.limits import LimitTracker


# No slots on these: orjson writes dataclasses several times faster without.
@dataclass
class Period:
    """A stretch of time that models learn from. It is open until it has an `end`."""

    kind: Literal["baseline", "pinned", "change", "sensor"]
    start: int = EARLIEST
    end: int | None = None
    key: int | None = None  # the change's id, or the sensor's slot
    readings: int = 0  # for a sensor, its own samples
    watched: int = 0  # the asset's readings
    earlier: int = 0  # a sensor's samples from before the period
    elapsed: int = 0  # running time, in microseconds
    next_check: int = 0  # in `readings`, like `next_fit`
    next_fit: int = 0

    @property
    def until(self) -> int:
        return LATEST if self.end is None else self.end


@dataclass
class State:
    periods: list[Period] = field(default_factory=list)
    samples: list[int] = field(default_factory=list)  # by slot
    # The time of the first sample of each sensor that came later.
    joined: dict[str, int] = field(default_factory=dict)
    # The newest reading that is complete. A later one is still being merged.
    settled: int = EARLIEST - 1
    # The end of the newest summary, and how many readings follow it.
    summarised: int = EARLIEST - 1
    unsummarised: int = 0
    # How far the asset's clock is behind ours, and the longest recent wait between uploads.
    lag: int | None = None
    upload_gap: int = 0
    backfilled: int = EARLIEST - 1  # the newest reading that came as history

    anomaly: Tracker = field(default_factory=Tracker)
    limits: dict[str, LimitTracker] = field(default_factory=dict)  # by sensor
    # The slots in the standing `silent` and `stuck` alarms.
    silent: list[int] = field(default_factory=list)
    stuck: list[int] = field(default_factory=list)
    # What the anomaly tracker has excused stays so until the retrain of this number has ended.
    excused_until: int = 0


load_state = TypeAdapter(State).validate_json
