"""The one shape that every input takes on its way in, and the answer that it gets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np

from faultwatch.app import limits
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.times import Times

NO_TIME = -(2**62)  # the server stamps these readings
SAME_READING = NO_TIME + 1  # and these get the time of their asset's untimed reading before
REJECTED, ACCEPTED, DUPLICATE, REPLACED = range(4)


@dataclass(slots=True)
class Block:
    """Readings that name the same sensors. `index` is their place in the batch."""

    assets: list[str]
    sensors: tuple[str, ...]
    times: Times
    values: Floats
    index: Times

    def __len__(self) -> int:
        return len(self.assets)

    def rows(self, rows: list[int]) -> Block:
        which = np.array(rows, np.intp)
        arrays = self.times[which], self.values[which], self.index[which]
        return Block([self.assets[row] for row in rows], self.sensors, *arrays)

    def where(self, mask: Flags) -> Block:
        return self.rows(np.flatnonzero(mask).tolist())


@dataclass(slots=True)
class Batch:
    size: int
    blocks: list[Block] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)
    history: bool = False

    def __post_init__(self) -> None:
        check_size(self.size)

    def add(
        self,
        assets: list[str],
        sensors: tuple[str, ...],
        times: Times,
        values: Floats,
        index: Times,
    ) -> None:
        """Add readings that name the same sensors. Those with a bad name or value are rejected."""
        try:
            check_sensors(sensors)
        except InvalidError as error:
            return self.reject(index, str(error))
        block, infinite = Block(assets, sensors, times, values, index), np.isinf(values)
        if np.count_nonzero(infinite):
            for row, column in np.argwhere(infinite):
                self.rejected[int(index[row])] = (
                    f"The value of {sensors[column]!r} is infinite: send a number, or null."
                )
            block = block.where(~np.ravel(infinite.any(axis=1)))
        self.blocks.append(self.without(block, _name_problem))

    def reject(self, index: Times, reason: str) -> None:
        self.rejected.update(dict.fromkeys(index.tolist(), reason))

    def without(self, block: Block, objection: Callable[[str], str | None]) -> Block:
        """The block, less the readings of any asset that meets an objection. Those are rejected."""
        reasons = {name: reason for name in set(block.assets) if (reason := objection(name))}
        if not reasons:
            return block
        for index, name in zip(block.index.tolist(), block.assets, strict=True):
            if name in reasons:
                self.rejected[index] = reasons[name]
        return block.rows([row for row, name in enumerate(block.assets) if name not in reasons])

    @classmethod
    def join(cls, batches: Sequence[Batch]) -> Self:
        """Several requests as one batch, so that they share a commit."""
        joined = cls(0, history=batches[0].history)
        alike: dict[tuple[str, ...], list[tuple[Block, int]]] = {}
        for batch in batches:
            for block in batch.blocks:
                alike.setdefault(block.sensors, []).append((block, joined.size))
            joined.rejected.update({i + joined.size: why for i, why in batch.rejected.items()})
            joined.size += batch.size
        for sensors, parts in alike.items():
            blocks, offsets = zip(*parts, strict=True)
            times, values, index = (
                np.concatenate([getattr(block, name) for block in blocks])
                for name in ("times", "values", "index")
            )
            index += np.repeat(offsets, [len(block) for block in blocks])
            joined.blocks.append(
                Block([a for block in blocks for a in block.assets], sensors, times, values, index)
            )
        return joined


@dataclass(slots=True)
class Outcome:
    """What became of each reading of a batch, in the batch's order."""

    status: np.ndarray
    scores: Floats
    models: Floats
    rejected: dict[int, str]

    @classmethod
    def of(cls, batch: Batch) -> Self:
        (scores := np.empty(batch.size)).fill(np.nan)
        return cls(np.zeros(batch.size, np.int8), scores, scores.copy(), dict(batch.rejected))

    def part(self, start: int, end: int) -> Outcome:
        rejected = {i - start: why for i, why in self.rejected.items() if start <= i < end}
        part = slice(start, end)
        return Outcome(self.status[part], self.scores[part], self.models[part], rejected)

    def counts(self) -> dict[str, int]:
        count = self.status.tobytes().count
        return {
            "accepted": count(ACCEPTED),
            "duplicates": count(DUPLICATE),
            "replaced": count(REPLACED),
        }


def check_size(readings: int) -> None:
    if readings > limits.READINGS_A_REQUEST:
        raise TooLargeError(
            f"The limit is {limits.READINGS_A_REQUEST:,} readings a request, and this has at least "
            f"{readings:,}. Send them in parts."
        )


@lru_cache(256)
def check_sensors(sensors: tuple[str, ...]) -> None:
    """It raises, so that only names within the limits stay in the cache."""
    if not sensors:
        raise InvalidError("`values` is empty: name at least one sensor.")
    if len(sensors) > limits.SENSORS_AN_ASSET:
        raise InvalidError(f"The limit is {limits.SENSORS_AN_ASSET:,} sensors an asset.")
    for name in sensors:
        if problem := limits.name_problem(name):
            raise InvalidError(f"The sensor name {name!r:.60} {problem}.")


def by_asset(blocks: Iterable[Block]) -> dict[str, list[Block]]:
    found: dict[str, list[Block]] = {}
    for block in filter(len, blocks):
        if block.assets.count(block.assets[0]) == len(block):
            found.setdefault(block.assets[0], []).append(block)
            continue
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(block.assets):
            rows.setdefault(name, []).append(row)
        for name, own in rows.items():
            found.setdefault(name, []).append(block.rows(own))
    return found


def _name_problem(name: str) -> str | None:
    problem = limits.name_problem(name)
    return problem and f"The asset's name {problem}."
