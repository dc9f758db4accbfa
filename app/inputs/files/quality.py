"""Columns that say whether the values beside them can be believed."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.inputs.files.vocabulary import BAD_FLAG, BAD_QUALITY, SWITCHES, plain

Test = Callable[[str], bool]

_WORDS = (
    r"(?P<valid>valid(?:ity)?|(?:is )?good|gültig)|(?P<quality>qualit(?:y|ät|aet|é)|calidad|integrity|(?<= )q)"
    r"|status"
)
_SUFFIX = re.compile(rf"\b(?:(?:opc|data) ?)?(?:{_WORDS})(?: ?(?:code|string|flags?))?$")
_PREFIX = re.compile(r"(?P<quality>quality|qualität)(?P<valid>(?!))? ")
_OPC_UNCERTAIN, _OPC_GOOD = 64, {128, 192}  # the first is PROFIBUS's
_OPC_UA_BAD = 0x80000000


def _match(name: str) -> tuple[re.Match[str] | None, str]:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()
    match = _SUFFIX.search(words) or _PREFIX.match(words)
    return match, words


def subject(name: str) -> str:
    """'flow' for 'Flow quality', as `plain` gives it."""
    match, words = _match(name)
    return plain(words[: match.start()] + words[match.end() :]) if match else ""


def bad_value_test(name: str, cells: Sequence[str]) -> Test | None:
    """What marks a bad value in a column of this name, with cells like these. None if it says
    nothing of quality: a machine's own `status` may be a sensor, and its 'fault' is no bad value."""
    match, _ = _match(name)
    if not match or any(cell.lower() == "pass" for cell in cells):  # that is a product's
        return None
    counts = Counter(map(_code, cells))
    codes = {code for code in counts if code is not None}
    if match["valid"] and 2 * sum(counts[code] for code in (None, 0, 1)) >= len(cells):
        return lambda cell: _code(cell) == 0 or bool(BAD_QUALITY.match(cell))
    # An OPC code's last two bits are about limits, and seldom set. A measured quality sets them often.
    whole = sum(counts[code] for code in codes if code in range(0, 256, 4))
    if match["quality"] and codes & _OPC_GOOD and whole >= 0.9 * len(cells):
        return lambda cell: _code(cell) in range(_OPC_UNCERTAIN)
    if any(_OPC_UA_BAD <= code < 2 * _OPC_UA_BAD for code in codes):
        return lambda cell: (_code(cell) or 0) >= _OPC_UA_BAD
    if codes and not any(map(BAD_FLAG.match, cells)):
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
