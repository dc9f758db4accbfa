"""`silent` and `stuck` alarms. An asset has at most one of each that is active, listing its sensors."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from faultwatch.app.alarms import chatter, outbox
from faultwatch.app.alarms import records as alarms
from faultwatch.app.alarms.judge import Judge
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Broken, InstrumentFault
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.scoring.conditioning import MOVED, OVERDUE, REPORTING, STUCK, Conditioned


def follow(judge: Judge, rows: Rows, conditioned: Conditioned, cells: Flags | None = None) -> None:
    """Go on from the last reading. Late readings name the (rows, slots) that are news in `cells`."""
    asset = judge.asset
    lapse(asset, int(rows.times[-1]))
    kinds: dict[InstrumentFault, tuple[int, int]] = {"stuck": (STUCK, MOVED)}
    if cells is None:
        kinds["silent"] = OVERDUE, REPORTING
    for kind, flags in kinds.items():
        if not (asset.state.slots(kind) or (conditioned.flags & flags[0]).any()):
            continue
        on, off = map(conditioned.where, flags)
        on = on & (kind == "stuck" or not judge.quiet)
        # Instruments may be switched off with their machine, but not the one that says so.
        if conditioned.running is not None:
            on = on & (conditioned.running[:, None] | judge.rules.switch)
        if (unmuted := judge.unmuted(rows.times)) is not None:
            on = on & unmuted[:, None]
        if cells is not None:
            on, off = on & cells, off & cells
        _follow_changes(judge, kind, rows, on, off)


def _follow_changes(judge: Judge, kind: InstrumentFault, rows: Rows, on: Flags, off: Flags) -> None:
    """Go through the readings at which a sensor's trouble sets in (`on`) or is over (`off`)."""
    row, asset = 0, judge.asset
    while row < len(rows):
        faulty = np.isin(np.arange(asset.width), asset.state.slots(kind))
        flips = np.where(faulty, off[row : row + 256], on[row : row + 256])
        ahead = np.flatnonzero(flips.any(axis=1))
        if not len(ahead):
            row += len(flips)
            continue
        row += int(ahead[0])
        slots = np.flatnonzero(faulty ^ flips[ahead[0]]).tolist()
        declare(judge.tx, asset, kind, slots, int(rows.times[row]), judge.quiet, rows.values[row])
        row += 1


def declare(
    tx: Tx,
    asset: Asset,
    kind: InstrumentFault,
    slots: Iterable[int],
    time: int,
    quiet: bool = False,
    values: Floats | None = None,
) -> None:
    """Exactly these sensors are now silent, or stuck."""
    now, state = set(slots), asset.state
    new = sorted(now.difference(state.slots(kind)))
    for broken in [broken for broken in state.broken if broken.kind == kind]:
        left = [slot for slot in broken.slots if slot in now]
        joining, new = (new, []) if broken.ignored_until is None else ([], new)
        if left == broken.slots and not joining:
            continue
        broken.slots = sorted(left + joining)
        if not broken.slots:
            state.broken.remove(broken)
            chatter.end(tx, asset, broken.alarm, time, time, schedule.recent_interval(asset))
        elif broken.ignored_until is None:
            alarms.update(tx, broken.alarm, sensors=_listed(asset, broken.slots, values))
        if joining:
            alarms.escalate(tx, asset, broken.alarm, f"more sensors are {kind}", quiet)
    if new:
        facts = {"start_time": time, "raised_time": time, "sensors": _listed(asset, new, values)}
        create = partial(alarms.create, tx, asset, kind, quiet, **facts)
        state.broken.append(Broken(kind, chatter.begin(tx, asset, kind, time, create), new))


def heard_late(tx: Tx, asset: Asset, slots: list[int]) -> None:
    """These sensors were not silent after all. An alarm about them that nobody has heard of goes."""
    for broken in [
        b for b in asset.state.broken if b.kind == "silent" and set(b.slots) <= set(slots)
    ]:
        row = alarms.fetch(tx, broken.alarm)
        untouched = not (row.acknowledged_by or row.shelved_until)
        if (
            untouched
            and tx.now - row.created < outbox.GATHER
            and outbox.retract(tx, row.id, row.created)
        ):
            asset.state.broken.remove(broken)
            chatter.forget(asset, row.id)
            alarms.remove(tx, table.c.id == row.id)
    others = set(asset.state.slots("silent")).difference(slots)
    declare(tx, asset, "silent", others, asset.last_time or tx.now)


def lapse(asset: Asset, time: int) -> None:
    """Forget the trouble whose `ignore` label has run out, so that it can alarm again."""
    state = asset.state
    state.broken = [b for b in state.broken if b.ignored_until is None or b.ignored_until >= time]


def _listed(asset: Asset, slots: list[int], values: Floats | None) -> list[dict[str, Any]]:
    return [
        {
            "name": asset.sensors[slot].name,
            "share": 1 / len(slots),
            "observed": None if values is None else float(values[slot]),
            "expected": None,
        }
        for slot in slots
    ]
