"""What every kind of alarm needs while readings are judged: the delays, and filing what was found."""

from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from typing import Any

from faultwatch.app import spans
from faultwatch.app.alarms import attribution, chatter, decisions
from faultwatch.app.alarms import records as alarms
from faultwatch.app.arrays import Flags
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.scoring.conditioning import SensorRules
from faultwatch.app.spans import Span
from faultwatch.app.times import LATEST, SECOND, Times
from faultwatch.app.tracking.delays import LATENESS, OFF_READINGS, Delays


@dataclass(frozen=True)
class Finding:
    """An anomaly or a crossed limit, as its alarm is to have it."""

    kind: str
    start: int
    raised: int
    last: int  # the latest reading that was out
    values: dict[str, Any]  # the alarm's other columns
    cleared: int | None = None  # the reading at which it was over, if it is
    ended_by: str | None = None


@dataclass(slots=True)
class Judge:
    tx: Tx
    asset: Asset
    rules: SensorRules
    muted: list[Span]  # labelled ranges, in which nothing alarms
    quiet: bool  # imported history notifies nobody

    @property
    def delays(self) -> Delays:
        chosen = self.asset.settings.on_delay, self.asset.settings.off_delay
        on, off = (delay if delay is None else int(delay * SECOND) for delay in chosen)
        return Delays(on, off, self.rules.interval)

    def unmuted(self, times: Times, among: Flags | None = None) -> Flags | None:
        """Which readings may raise and clear alarms, and count as learning. None is all."""
        if not any(end >= times[0] and start <= times[-1] for start, end in self.muted):
            return among
        outside = ~spans.cover(self.muted, times)
        return outside if among is None else among & outside

    def file(self, found: Finding, alarm: int | None, live: bool = True) -> int:
        """Bring a finding's alarm up to date, raising it first if there is none."""
        tx, asset = self.tx, self.asset
        times = {"start_time": found.start, "raised_time": max(found.raised, found.start)}
        create = partial(alarms.create, tx, asset, found.kind, self.quiet, **times, **found.values)
        if alarm is not None:
            alarms.revise(
                tx, asset, alarm, **{k: v for k, v in found.values.items() if k not in _FIXED}
            )
        elif live and found.values["sensors"]:
            name = chatter.key(found.kind, found.values["sensors"][0]["name"])
            alarm = chatter.begin(tx, asset, name, found.raised, create)
        else:
            alarm = create()
        if found.cleared is not None and found.ended_by is None:
            chatter.end(tx, asset, alarm, found.last, found.cleared, self.rules.interval)
        elif found.cleared is not None:
            chatter.forget(asset, alarm)
            note = decisions.NOTES.get(found.ended_by or "", "cleared")
            alarms.clear(tx, alarm, found.last, found.cleared, found.ended_by, note)
        return alarm

    def file_again(self, found: Finding, taken: Container[int | None] = ()) -> int:
        """`file`, for a finding among readings that have been judged before. It may have an alarm
        already, which then takes it in. Alarms that are `taken` belong to other findings."""
        known = self._overlapping(found, taken)
        if known is None:
            return self.file(found, None, live=False)
        decided = decisions.stands(known)
        if decided and found.cleared is None:  # it has outlasted the answer
            return self.file(
                Finding(**vars(found) | {"start": known.end_time + 1}), None, live=False
            )
        if not decided:
            self._widen(known, found)
        if found.cleared is None:
            alarms.resume(self.tx, known.id, self.quiet)
        return known.id

    def _overlapping(self, found: Finding, taken: Container[int | None]) -> Any:
        near = alarms.overlaps(*self._within_off_delay(found.start, found.last))
        blamed = attribution.blamed(found.values["sensors"])
        rows = [
            row
            for row in alarms.find(self.tx, self.asset, table.c.kind == found.kind, near)
            if row.id not in taken and attribution.blamed(row.sensors) & blamed
        ]
        if found.kind == "limit":
            rows = [
                row for row in rows if _is_high(row.sensors) == _is_high(found.values["sensors"])
            ]

        def rank(row: Any) -> tuple[bool, int]:
            end = LATEST if row.end_time is None else row.end_time
            shared = min(end, found.last) - max(row.start_time, found.start)
            return row.end_time is None and (found.cleared is None or shared >= 0), shared

        return max(rows, key=rank, default=None)

    def _within_off_delay(self, start: int, end: int) -> Span:
        """This range, and what lies too close on either side for an alarm to have cleared in between.

        Where readings may still be on their way, only those that have come count.
        """
        asset, margin = self.asset, int(OFF_READINGS * self.rules.interval)
        read = partial(stored.read, self.tx, asset.id, asset.width, limit=OFF_READINGS)
        oldest = asset.span[1] - LATENESS
        before, after = (
            read(oldest, start - 1, newest=True),
            read(end + 1, LATEST if end > oldest else end),
        )
        return min([start - margin, *before.times[:1].tolist()]), max(
            [end + margin, *after.times[-1:].tolist()]
        )

    def _widen(self, known: Any, found: Finding) -> None:
        wider: dict[str, Any] = {"start_time": min(known.start_time, found.start)}
        if known.end_time is not None and found.last > known.end_time:
            wider |= {
                "end_time": found.last,
                "cleared_time": found.cleared,
                "ended_by": found.ended_by,
            }
        if found.kind == "anomaly":
            wider["peak_score"] = max(known.peak_score, found.values["peak_score"])
        elif found.kind == "limit":
            both = known.sensors, found.values["sensors"]
            wider["sensors"] = max(both, key=lambda s: abs(s[0]["observed"] - s[0]["expected"]))
        alarms.revise(self.tx, self.asset, known.id, **wider)


def _is_high(sensors: list[dict[str, Any]]) -> bool:
    return sensors[0]["observed"] >= sensors[0]["expected"]


# An alarm keeps these as they were when it was raised.
_FIXED = ("model", "provisional")
