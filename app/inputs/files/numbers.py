"""Read cells as numbers: decimal marks, digit groups, switches and status words."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files.vocabulary import BAD_FLAG, STATUS, SWITCHES, UNIT

# Stands for a cell that looks like a number and is none, until its column is known to be a sensor.
UNREADABLE = math.inf
OVERLOAD = (9.9e37, 9.91e37)  # what SCPI instruments write for infinity, and for no number
MAX_PROBLEMS = 20
MAX_WORDS = 20

_GAP = "[ '’\u00a0\u202f\u2009]"
# Five or more groups of digits are a list, such as 201,202,203,204,205.
_SPELLINGS = {
    ".": re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:,|{_GAP})\d{{3}}){{1,3}}|[1-9]\d?(?:,\d\d)+,\d{{3}})"
        r"(?:\.\d*)?|\.\d+)"
    ),
    ",": re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:\.|{_GAP})\d{{3}}){{1,3}})(?:,\d*)?|,\d+)"
    ),
}
_SCIENTIFIC = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)[eE][+-]?\d+")
# One letter is a unit only after a space: 12 A is a current, and 12A the name of a line.
_WITH_UNIT = re.compile(rf"(.{{0,40}}?\d)(?:\s|(?![a-z]$))({UNIT.pattern})", re.IGNORECASE)
_WITH_STATUS = re.compile(
    r"(.*\S)\s*(\{[\w ,]*\}|(?<=\s)[(\[]?(?:good|ok|bad|uncertain)\w*[)\]]?)", re.IGNORECASE
)
_TYPOGRAPHIC = str.maketrans("−–\uff0d\uff0e\uff0c", "---.,")
_NUMBER_START = re.compile(r"[+-]?[.,]?\d")
_NOT_DIGITS = re.compile(r"[^\d+-]")


def _read(text: str, mark: str) -> float | None:
    if _SPELLINGS[mark].fullmatch(text):
        whole, _, fraction = text.partition(mark)
        return float(f"{_NOT_DIGITS.sub('', whole)}.{fraction}")
    if _SCIENTIFIC.fullmatch(text):
        return float(text.replace(",", "."))
    return None


def _split_status(cell: str) -> tuple[str, str]:
    """'55.1 {ok}' or '0.0 Bad' as a value and its status."""
    match = None if cell[-1:].isdigit() or len(cell) > 80 else _WITH_STATUS.fullmatch(cell)
    return (match[1], match[2]) if match else (cell, "")


def _split_unit(cell: str) -> tuple[str, str]:
    """Take off what spreadsheets and dashboards put around a number."""
    text = cell.strip().lstrip("=").strip("\"'").translate(_TYPOGRAPHIC)
    text = _split_status(text)[0]
    if text[:1] == "(" and text[-1:] == ")":
        text = f"-{text[1:-1]}"
    elif text[-1:] == "-" and text[:1].isdigit():
        text = f"-{text[:-1]}"
    if not text[-1:].isdigit() or "m" in text:
        match = _WITH_UNIT.fullmatch(text)
        if match:
            return match[1], match[2]
    return text, ""


def is_number(cell: str) -> bool:
    text, _ = _split_unit(cell)
    return any(pattern.fullmatch(text) for pattern in (*_SPELLINGS.values(), _SCIENTIFIC))


def is_value(cell: str) -> bool:
    return is_number(cell) or cell.strip().lower() in SWITCHES


class DecimalSurvey:
    """Looks for numbers that can be read with only one decimal mark."""

    def __init__(self, separator: str | None) -> None:
        self._separator = separator
        self._votes: Counter[str] = Counter()
        self._doubt: tuple[int, str] | None = None

    @property
    def settled(self) -> bool:
        return bool(self._votes)

    def look(self, lines: Sequence[int], columns: Sequence[Sequence[str]]) -> None:
        joined = ["".join(cells) for cells in columns]
        if self._separator == "," and not any("," in text for text in joined):
            if any("." in text for text in joined):
                self._votes["."] += 1
            return
        for cells, text in zip(columns, joined, strict=True):
            if "." in text or "," in text:
                self._look_closely(lines, cells)

    def _look_closely(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        votes = 0
        for line, cell in zip(lines, cells, strict=True):
            text, _ = _split_unit(cell)
            if "." not in text and "," not in text:
                continue
            marks = [mark for mark, pattern in _SPELLINGS.items() if pattern.fullmatch(text)]
            if _SCIENTIFIC.fullmatch(text) and self._separator:  # a workbook's are typed numbers
                marks = ["," if "," in text else "."]
            if len(marks) == 1:
                self._votes[marks[0]] += 1
                votes += 1
                if votes == 20:
                    return
            elif marks:
                self._doubt = self._doubt or (line, text)

    def decide(self) -> str:
        if self._votes:
            return self._votes.most_common(1)[0][0]
        if self._doubt:
            line, text = self._doubt
            raise InvalidError(
                f"Line {line}: {text!r} could be {_read(text, '.'):g} or {_read(text, ','):g}, and "
                "no other number settles it: give the decimal mark, --decimal . or --decimal ,",
                "decimal",
            )
        return "."


@dataclass
class Tally:
    """What the cells of one would-be sensor held."""

    numbers: int = 0
    switches: int = 0
    text: int = 0  # cells that are neither blank, a value nor a known status word
    unit: str = ""
    other_unit: tuple[int, str] | None = None
    words: Counter[str] = field(default_factory=Counter)
    unreadable: list[tuple[int, str]] = field(default_factory=list)

    @property
    def is_sensor(self) -> bool:
        """Mostly values, or values between long stretches of the same few words."""
        values = self.numbers + self.switches
        return values > 0 and (values >= self.text or (self.numbers > 2 and len(self.words) < 6))

    @property
    def has_other_mark(self) -> bool:
        """Whether it uses the other decimal mark, too often for a slip: its 1,234 is in doubt."""
        cells = [_split_unit(cell)[0] for _, cell in self.unreadable]
        count = sum(any(p.fullmatch(cell) for p in _SPELLINGS.values()) for cell in cells)
        return count > min(2, self.numbers) and 2 * count > len(cells)

    def read(self, lines: Sequence[int], cells: Sequence[str], mark: str) -> NDArray[np.float64]:
        """The cells as numbers: NaN where missing, and UNREADABLE where garbled."""
        values = _read_plain(cells, mark)
        odd = np.flatnonzero(~np.isfinite(values)).tolist()
        self.numbers += len(cells) - len(odd)
        for index in odd:
            if cells[index]:
                values[index] = self._read_cell(lines[index], cells[index], mark)
        if overloads := int((overloaded := np.isin(np.abs(values), OVERLOAD)).sum()):
            values[overloaded] = np.nan
            self.words["9.9E+37"] += overloads
        return values

    def _read_cell(self, line: int, cell: str, mark: str) -> float:
        word = cell.strip()
        lower = word.lower()
        if lower in SWITCHES:
            self.switches += 1
            return SWITCHES[lower]
        if not word:
            return math.nan
        if word in self.words or lower in STATUS:
            self.text += lower not in STATUS
            self.words[word] += 1
            return math.nan
        if BAD_FLAG.match(status := _split_status(word)[1]):
            self.words[status] += 1
            return math.nan
        text, unit = _split_unit(word)
        value = _read(text, mark)
        if value is not None and math.isfinite(value):
            self.numbers += 1
            self.unit = self.unit or unit
            if unit and unit != self.unit:
                self.other_unit = self.other_unit or (line, word)
            return value
        self.text += 1
        if _NUMBER_START.match(text):
            if len(self.unreadable) < MAX_PROBLEMS:
                self.unreadable.append((line, word))
            return UNREADABLE
        self.words[word if len(self.words) < MAX_WORDS else "other words"] += 1
        return math.nan


def _read_plain(cells: Sequence[str], mark: str) -> NDArray[np.float64]:
    """Those cells that float() takes, which is nearly all of most files. NaN for the rest."""
    joined = "\0".join(cells)
    if mark == "," or "_" in joined:  # float() would read 1_2 as 12, and a grouped 1.234 as 1.234
        joined = joined.replace("_", "?")
        if mark == ",":
            joined = joined.replace(".", "?").replace(",", ".")
        if joined.count("\0") != len(cells) - 1:
            return np.full(len(cells), np.nan)
        cells = joined.split("\0")
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        known = {cell: _float_or_nan(cell) for cell in set(cells)}
        return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))


def _float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
