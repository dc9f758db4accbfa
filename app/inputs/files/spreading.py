"""Times that are coarser than the rows: sixty rows that all say 10:00 are a second apart."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from faultwatch.app.inputs.files.spool import Records, Spool, starts
from faultwatch.app.inputs.files.stamps import DAY, MINUTE
from faultwatch.app.times import SECOND

_RESOLUTIONS = (DAY, 60 * MINUTE, MINUTE, SECOND, SECOND // 10, SECOND // 100, 1000, 1)


def spread(spool: Spool) -> Iterator[Records]:
    """The spool's blocks, with the rows of each time set evenly over its minute or second."""
    counts: Counter[int] = Counter()
    first, common, rising = None, 0, 0
    for records in spool.blocks():
        begins = starts(records["time"], records["series"])
        counts.update(np.diff(begins, append=len(records)).tolist())
        first = int(records["time"][0]) if first is None else first
        common = np.gcd(common, np.gcd.reduce(records["time"] - first))
        rising += np.sign(np.diff(records["line"][starts(records["time"])])).sum()
    if first is None:
        return
    resolution = next(step for step in _RESOLUTIONS if not (common or np.gcd(first, MINUTE)) % step)
    usual = max(counts, key=lambda count: count * counts[count])
    for records in spool.blocks():
        begins = starts(records["time"], records["series"])
        sizes = np.diff(begins, append=len(records))
        size = np.repeat(sizes, sizes)
        place = np.arange(len(records)) - np.repeat(begins, sizes)
        if rising < 0:  # the newest row comes first
            place = size - 1 - place
        # A recording seldom starts on the minute, so the first time's rows are its last.
        place += np.where(records["time"] == first, np.maximum(usual - size, 0), 0)
        records["time"] += place * resolution // np.maximum(size, usual)
        yield records[np.lexsort((records["line"], records["series"], records["time"]))]
