"""Columns that say whether the values beside them can be believed."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.inputs.files.vocabulary import BAD_FLAG, BAD_QUALITY, SWITCHES, plain

Test = Callable[[str], bool]

NAME = re.compile(
    r"(?:opc|data)?(?:(?P<valid>(?<!in)valid(?:ity)?)|(?P<quality>quality)|status)(?:code|string|flags?)?$"
)
_OPC_GOOD, _OPC_UNCERTAIN = 192, 64
_OPC_UA_BAD = 0x80000000


def bad_value_test(name: str, cells: Sequence[str]) -> Test | None:
    """What marks a bad value in a column of this name, with cells like these. None if it says
    nothing of quality: a machine's own `status` may be a sensor, and its 'fault' is no bad value."""
    match = NAME.search(plain(name))
    if not match:
        return None
    codes = Counter(map(_code, cells))
    if match["valid"] and 2 * sum(codes[code] for code in (None, 0, 1)) >= len(cells):
        return lambda cell: _code(cell) == 0 or bool(BAD_QUALITY.match(cell))
    if match["quality"] and _OPC_GOOD in codes and 2 * codes[_OPC_GOOD] >= len(cells):
        return lambda cell: _code(cell) in range(_OPC_UNCERTAIN)
    if any(code is not None and _OPC_UA_BAD <= code < 2 * _OPC_UA_BAD for code in codes):
        return lambda cell: (_code(cell) or 0) >= _OPC_UA_BAD
    if codes.keys() - {None} and not any(map(BAD_FLAG.match, cells)):
        return None
    if match["quality"]:
        return lambda cell: bool(BAD_QUALITY.match(cell) or BAD_FLAG.match(cell))
    return lambda cell: bool(BAD_FLAG.match(cell))


def _code(cell: str) -> float | None:
    try:
        return int(cell, 16) if cell[:2] == "0x" else float(cell.replace(",", "."))
    except ValueError:
        return SWITCHES.get(cell.lower())


def bad(cells: Sequence[str], test: Test) -> NDArray[np.bool_]:
    known = {cell: test(cell.strip()) for cell in set(cells)}
    return np.fromiter(map(known.__getitem__, cells), bool, len(cells))
