"""What an asset remembers from one reading to the next. It is stored as JSON with every commit."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from faultwatch.app.spans import Span
from faultwatch.app.times import EARLIEST, LATEST
from faultwatch.app.tracking.anomalies import Tracker
from faultwatch.app.tracking.limits import LimitTracker

InstrumentFault = Literal["silent", "stuck"]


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
    # The latest reading of a state that was found harmless. Up to here nothing counts as drift.
    accepted: int = EARLIEST
    fit_due: bool = False  # such a state is waiting for the next check

    @property
    def until(self) -> int:
        return LATEST if self.end is None else self.end

    @property
    def order(self) -> tuple[int, int]:
        """Of two changes at one time, the one that was recorded last comes last."""
        return self.start, self.key or 0


@dataclass
class Request:
    """Someone's request for a model. It changes nothing until that model has been fitted."""

    number: int  # in the asset's `wanted` count
    author: str
    newest: int  # the asset's newest reading at the time
    ranges: list[Span]  # to pin as the baseline, if any
    add: bool = False
    discard_alarms: bool = False
    refusal: str | None = None  # why it failed, kept for whoever is waiting


@dataclass
class Broken:
    """Sensors that are silent or stuck, and the alarm that says so."""

    kind: InstrumentFault
    alarm: int
    slots: list[int]
    # Once its alarm has been ignored: until when. If they are still broken then, they get a new one.
    ignored_until: int | None = None


@dataclass
class Chatter:
    """Alarms of one kind and sensor, each of which came soon after the one before had cleared."""

    alarms: list[int] = field(default_factory=list)
    # Once the latest is over: its last reading, and until when a new one would count as chatter.
    last: int = 0
    until: int | None = None


@dataclass
class State:
    periods: list[Period] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    samples: list[int] = field(default_factory=list)  # by slot
    # The time of the first sample of each sensor that came later.
    joined: dict[str, int] = field(default_factory=dict)
    # The newest reading whose scan is complete. Later ones are waiting for more sensors.
    settled: int = EARLIEST - 1
    # The end of the newest packed chunk, and how many readings follow it.
    summarised: int = EARLIEST - 1
    unsummarised: int = 0
    backfilled: int = EARLIEST - 1  # the newest reading that came as history

    # How far the asset's clock is behind ours, and the longest recent wait between uploads.
    lag: int | None = None
    upload_gap: int = 0
    scanned: int | None = None  # the time of its newest scan
    gaps: list[int] = field(default_factory=list)  # between its last few scans
    patience: int | None = None  # how long it may be silent, also while it is
    # For sensors that come later than the others: by how much, and when that was last seen.
    lateness: dict[str, tuple[int, int]] = field(default_factory=dict)

    anomaly: Tracker = field(default_factory=Tracker)
    limits: dict[str, LimitTracker] = field(default_factory=dict)  # by sensor
    broken: list[Broken] = field(default_factory=list)
    chatter: dict[str, Chatter] = field(default_factory=dict)
    stopped: bool = False  # by `running_when`, at the newest reading
    # What the anomaly tracker has excused stays so until the retrain of this number has ended.
    excused_until: int = 0

    # Readings from here on were judged under something that has since been undone. They are not
    # learnt until a model that was fitted without them has judged them again.
    unreviewed: int | None = None
    review_number: int = 0  # the first retrain, in the asset's `wanted` count, that can do so
    # Since when each sensor has had its role or been retired, and `running_when` has been as it is.
    role_since: dict[str, int] = field(default_factory=dict)
    switch_since: int | None = None
    # For settings that can hide an alarm: the value before their last change, and when that was.
    replaced: dict[str, tuple[Any, int]] = field(default_factory=dict)
    # Readings from here on are to be judged again when the hold is released.
    held_since: int | None = None

    # Someone has loaded its history, and is to choose its baseline. Until then nothing is fitted.
    choosing: bool = False

    # Checksums of the baselines and the fault labels that its siblings offer it. 0 for none.
    siblings: int = 0
    # Those that it was starting from when its type was deleted. It goes on learning from them.
    former_siblings: list[int] = field(default_factory=list)
    shared_faults: int = 0

    def slots(self, kind: InstrumentFault) -> list[int]:
        """The sensors that are silent, or stuck."""
        return [slot for broken in self.broken if broken.kind == kind for slot in broken.slots]


load_state = TypeAdapter(State).validate_json
