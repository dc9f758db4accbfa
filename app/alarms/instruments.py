"""`silent` and `stuck` alarms. An asset has at most one of each, which lists its sensors."""

from collections.abc import Iterable

import numpy as np

from faultwatch.app.alarms import records as alarms
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.times import Times


def follow(
    tx: Tx,
    asset: Asset,
    kind: str,
    times: Times,
    values: Floats,
    on: Flags,
    off: Flags,
    quiet: bool,
) -> None:
    """Go through readings where a sensor's condition sets in (`on`) or is over (`off`)."""
    row = 0
    while row < len(times):
        faulty = np.zeros(asset.width, bool)
        faulty[getattr(asset.state, kind)] = True
        flips = np.where(faulty, off[row:], on[row:])
        ahead = np.flatnonzero(flips.any(axis=1))
        if not len(ahead):
            return
        faulty ^= flips[ahead[0]]
        row += int(ahead[0])
        declare(
            tx, asset, kind, np.flatnonzero(faulty).tolist(), int(times[row]), quiet, values[row]
        )
        row += 1


def declare(
    tx: Tx,
    asset: Asset,
    kind: str,
    slots: Iterable[int],
    time: int,
    quiet: bool = False,
    values: Floats | None = None,
) -> None:
    """Make the standing alarm of this kind name exactly these sensors."""
    before, after = set(getattr(asset.state, kind)), sorted(slots)
    if before == set(after):
        return
    setattr(asset.state, kind, after)
    sensors = [
        {
            "name": asset.sensors[slot].name,
            "share": 1 / len(after),
            "observed": None if values is None else float(values[slot]),
            "expected": None,
        }
        for slot in after
    ]
    standing = alarms.find(tx, asset, alarms.ACTIVE, table.c.kind == kind)
    if after and not standing:
        alarms.raise_alarm(
            tx, asset, kind, start_time=time, raised_time=time, sensors=sensors, quiet=quiet
        )
    for alarm in standing:
        if not after:
            alarms.clear(tx, alarm.id, time, time)
            continue
        alarms.update(tx, alarm.id, sensors=sensors)
        if not before.issuperset(after):
            alarms.escalate(tx, alarm.id, f"more sensors are {kind}", quiet)
