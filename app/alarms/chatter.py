"""An alarm that keeps clearing and coming straight back is left standing, as one alarm.

Without this a flaky sensor would bury every other alarm, and its own too.
"""

from collections.abc import Callable

from faultwatch.app.alarms import outbox
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Chatter
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.tracking.delays import OFF_READINGS

# An alarm chatters when it is raised this many times, each within this many readings of clearing.
REPEATS, QUICK = 5, 3 * OFF_READINGS
NOTE = "keeps coming back, so it stands until it stays away"


def key(kind: str, sensor: str) -> str:
    """An asset has one alarm of each kind about its instruments."""
    return kind if kind in ("silent", "stuck") else f"{kind} {sensor}"


def begin(tx: Tx, asset: Asset, name: str, time: int, create: Callable[[], int]) -> int:
    """The alarm for something that has just begun: the one that was left standing, or a new one."""
    expire(tx, asset, time)
    known = asset.state.chatter.setdefault(name, Chatter())
    if known.until is not None and len(known.alarms) >= REPEATS:
        known.until = None
        return known.alarms[-1]
    known.alarms = [*(known.alarms if known.until is not None else []), create()]
    known.until = None
    if len(known.alarms) == REPEATS:
        alarms.record(tx, known.alarms[-1], NOTE)
        _absorb(tx, asset, known.alarms[:-1], known.alarms[-1])
    return known.alarms[-1]


def end(tx: Tx, asset: Asset, alarm: int, last: int, time: int, interval: float) -> None:
    """Clear an alarm whose cause is over, unless it chatters."""
    known = next((x for x in asset.state.chatter.values() if x.alarms[-1] == alarm), None)
    if known:
        known.last, known.until = last, time + int(QUICK * interval)
    if not known or len(known.alarms) < REPEATS:
        alarms.clear(tx, alarm, last, time)


def expire(tx: Tx, asset: Asset, time: int) -> None:
    """Forget what has stayed away until this time, and clear it if it was left standing."""
    for name, known in list(asset.state.chatter.items()):
        if known.until is not None and known.until < time:
            del asset.state.chatter[name]
            if len(known.alarms) >= REPEATS:
                alarms.clear(tx, known.alarms[-1], known.last, known.until)


def forget(asset: Asset, alarm: int) -> None:
    """It has ended for another reason."""
    asset.state.chatter = {n: x for n, x in asset.state.chatter.items() if x.alarms[-1] != alarm}


def _absorb(tx: Tx, asset: Asset, earlier: list[int], alarm: int) -> None:
    """Those that came in this same transaction have been seen by nobody, and become part of it."""
    unseen = (
        table.c.id.in_(earlier) & (table.c.created == tx.now) & table.c.acknowledged_by.is_(None)
    )
    rows = [
        row
        for row in alarms.find(tx, asset, unseen)
        if row.quiet or outbox.retract(tx, row.id, tx.now)
    ]
    if rows:
        alarms.update(tx, alarm, start_time=rows[0].start_time, raised_time=rows[0].raised_time)
        alarms.remove(tx, table.c.id.in_([row.id for row in rows]))
