"""Find the header among titles and unit rows, and name the columns from it."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.inputs.files import stamps
from faultwatch.app.inputs.files.numbers import is_number, is_value
from faultwatch.app.inputs.files.rows import MAX_COLUMNS, Row
from faultwatch.app.inputs.files.vocabulary import (
    END_OF_HEADER,
    GENERAL_NAMES,
    KINDS,
    SERIES_NAMES,
    STATUS,
    TIME_NAME,
    UNIT,
    plain,
)

_LOGGER_SERIAL = re.compile(r"\s*\(LGR S/N:[^)]*?(?:, LBL: ([^)]*))?\)")
_BRACKETED = re.compile(r"\[([^\[\]]+)\]$")
_ENCLOSED = re.compile(r"\[.{0,38}\]|\((?:[^()]|\([^()]*\)){0,38}\)")
_TRAILING = re.compile(r"\(([^()]+)\)$|, ?([^,]+)$")


@dataclass
class Header:
    line: int  # everything up to this line is title or header
    cells: list[str]  # as written; empty if the file has no header
    names: list[str]  # one for each column, all different
    units: list[str]
    body: list[list[str]]  # the sample's data rows, padded to the same width
    titles: list[Row]  # all the rows above those, the header's too
    names_line: int = 0

    @property
    def remarks(self) -> list[Row]:
        """The titles, without the row of names."""
        return [(line, row) for line, row in self.titles if line != self.names_line]


def is_time_name(name: str) -> bool:
    return bool(TIME_NAME.fullmatch(plain(re.split(r"[(\[,]", name[:60])[0])))


def tidy(name: str) -> str:
    """A name on one line, with nothing unprintable in it."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    return "".join(filter(str.isprintable, name)).strip()


def find_header(sample: list[Row], grid: bool) -> Header:
    """In a `grid`, which a workbook is, cells cannot slip into the wrong column."""
    width = max((len(row) for _, row in sample), default=0)
    if width > MAX_COLUMNS:
        raise TooLargeError(f"The file has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    rows = [row + [""] * (width - len(row)) for _, row in sample]
    if grid:
        sample = [(line, row) for (line, _), row in zip(sample, rows, strict=True)]
    top = _end_of_titles(rows)
    keys = {row[0] for row in rows[:top]} - {""}  # a later segment repeats these
    end = next((i for i in range(top + 1, len(rows)) if rows[i][0] in keys), len(rows))
    data = [top + index for index in _data_rows(rows[top:end])]
    if not data:
        raise InvalidError(
            "The file has no rows of numbers. It needs a header, a time column and a column for "
            "each sensor, parted by commas, semicolons or tabs."
        )
    typical = [rows[index] for index in data[len(data) // 2 :][:20]]
    used = [c for c in range(width) if any(row[c] for row in typical)]
    numeric = [c for c in used if any(is_value(row[c]) for row in typical)]
    above = sorted(set(range(top, data[len(data) // 2])) - set(data))
    ranks = {index: _rank(rows[index], used, numeric) for index in above}
    candidates = [index for index in above if ranks[index][0]]
    if not candidates:
        columns = max(len(sample[index][1]) for index in data)
        names = [f"column {c + 1}" for c in range(columns)]
        body, titles = [rows[i] for i in data], sample[: data[0]]
        return Header(sample[data[0]][0] - 1, [], names, [""] * columns, body, titles)
    best = max(candidates, key=lambda index: (ranks[index], index))
    # A header that comes again, perhaps changed, is dealt with where it stands.
    leading = [i for i in candidates if ranks[i][:3] == ranks[best][:3] and i < best]
    start = next((i for i in data if leading and i > leading[0]), best)
    if start < best:
        best = max((i for i in leading if i < start), key=lambda index: (ranks[index], index))
    below = [index for index in data if index > best]
    cells = rows[best]
    columns = max(len(sample[best][1]), max(len(sample[index][1]) for index in below))
    while columns > len(sample[best][1]) and (
        sum(bool(rows[i][columns - 1]) for i in below) * 2 <= len(below)
    ):
        columns -= 1
    if columns > len(sample[best][1]):
        line = next(sample[index][0] for index in below if rows[index][columns - 1])
        raise InvalidError(
            f"Line {line} has {columns} cells, but the header on line {sample[best][0]} has "
            f"{len(sample[best][1])}: name every column, and quote values that hold the separator."
        )
    unit_row = next((i for i in range(best + 1, below[0]) if _is_unit_row(rows[i], numeric)), None)
    if unit_row is None and best and _is_unit_row(rows[best - 1], numeric):
        unit_row = best - 1
    if unit_row is None:
        unit_row = next((i for i in range(best) if _says_units(rows[i], numeric)), None)
    extra = [rows[i] for i in range(best + 1, below[0]) if i != unit_row]
    if best and best - 1 != unit_row:  # a merged cell above is written once, at its left
        extra.append(list(accumulate(rows[best - 1], _fill_right)))
    if not all(cells[c] for c in numeric):  # a title such as 'Tag, TI-101, PI-102' may name them
        tags = next((row for row in rows[:best][::-1] if _says_tags(row, numeric, cells)), cells)
        cells = [
            cell or (tag if c in numeric else "")
            for c, (cell, tag) in enumerate(zip(cells, tags, strict=True))
        ]
    names = _names(cells[:columns], extra, numeric)
    units = [
        (tidy(rows[unit_row][c]).strip("[]()-") if unit_row is not None else "") or unit_in(name)
        for c, name in enumerate(names)
    ]
    line = sample[max(best, unit_row or 0)][0]
    return Header(
        line,
        cells[:columns],
        names,
        units,
        [rows[i] for i in below],
        sample[: below[0]],
        sample[best][0],
    )


def _end_of_titles(rows: list[list[str]]) -> int:
    """The row after a line such as '***End_of_Header***' that a header and values follow."""
    for index, row in enumerate(rows[:-2]):
        if END_OF_HEADER.fullmatch(plain("".join(row)[:40])):
            first = next(filter(None, rows[index + 2]), "")
            if is_number(first) or stamps.is_stamp(first):
                return index + 1
    return 0


def _data_rows(rows: list[list[str]]) -> list[int]:
    """Rows with a date in the column that has most of them, or else rows of mostly numbers."""
    tail = rows[-40:]
    valued = [row for row in tail if any(map(is_value, row))]
    dated = Counter(c for row in valued or tail for c, x in enumerate(row) if stamps.is_stamp(x))
    if dated:
        column, count = dated.most_common(1)[0]
        if 2 * count >= len(valued):
            found = [i for i, row in enumerate(rows) if stamps.is_stamp(row[column])]
            wide = [i for i in found if sum(map(bool, rows[i])) > 1]
            return [i for i in found if wide and i >= wide[0]]
    counts = [sum(map(is_value, row[:50])) for row in rows]
    usual = sorted(count for count in counts if count)
    return [
        i
        for i, count in enumerate(counts)
        if count
        and (2 * count > usual[len(usual) // 2] or stamps.is_numeric_time(rows[i][0]))
        and not any(map(is_time_name, rows[i][:3]))
    ]


def _rank(row: list[str], used: list[int], numeric: list[int]) -> tuple[int, ...]:
    """How much a row looks like the header. The first item says whether it can be one at all."""
    named = [row[c] for c in used if row[c]]
    timed = any(map(is_time_name, named))
    words = [cell for cell in named if not is_number(cell) and cell.lower() not in STATUS]
    values = sum(is_number(row[c]) for c in numeric)
    possible = (
        2 * len(named) >= len(used)
        and (not numeric or any(row[c] for c in numeric))
        and (timed or (2 * len(words) >= len(named) and 2 * values <= len(numeric)))
        and not any(map(stamps.is_stamp, named))
    )
    kinds = bool(numeric) and all(row[c].lower() in KINDS for c in numeric)
    describes = kinds or _is_unit_row(row, numeric)
    return possible, timed, not describes, all(row[c] for c in numeric), len(set(named))


def _fill_right(left: str, cell: str) -> str:
    return cell or left


def _says_units(row: list[str], numeric: list[int]) -> bool:
    """Whether it is a title such as 'Y_Unit_Label, bar, A, V'."""
    key = next((c for c, cell in enumerate(row) if cell), 0)
    return "unit" in row[key].lower() and _is_unit_row(row, [c for c in numeric if c > key])


def _says_tags(row: list[str], numeric: list[int], header: list[str]) -> bool:
    key = plain(next(filter(None, row), ""))
    return key in SERIES_NAMES | GENERAL_NAMES and all(row[c] or header[c] for c in numeric)


def _is_unit_row(row: list[str], numeric: list[int]) -> bool:
    cells = [row[c] for c in numeric if row[c].strip("-") and not is_time_name(row[c])]
    units = [cell for cell in cells if UNIT.fullmatch(cell) or _ENCLOSED.fullmatch(cell)]
    return bool(units) and 2 * len(units) >= len(cells) and not any(map(is_number, cells))


def _names(cells: list[str], extra: list[list[str]], numeric: list[int]) -> list[str]:
    """The header's own words. Twins take a word from a neighbouring row, or their column number."""
    names = [tidy(_LOGGER_SERIAL.sub(lambda m: f" ({m[1]})" if m[1] else "", c)) for c in cells]
    twins = {name for name, count in Counter(names).items() if count > 1 and name}
    for row in extra if twins else ():
        joined = [
            f"{tidy(cell)} {name}".strip() if name in twins else name
            for name, cell in zip(names, row, strict=False)
        ]
        if len(set(joined)) > len(set(names)) and any(row[c] for c in numeric):
            names = joined
            break
    counts = Counter(names)
    return [
        f"column {c + 1}" if not name else f"{name} (column {c + 1})" if counts[name] > 1 else name
        for c, name in enumerate(names)
    ]


def unit_in(name: str) -> str:
    """The unit in 'Flow [t/d]', 'Pressure (bar)' or 'Temp, °C'."""
    if match := _BRACKETED.search(name):
        return "" if match[1].isdigit() else match[1].strip()
    match = _TRAILING.search(name)
    unit = (match[1] or match[2]).strip() if match else ""
    return unit if UNIT.fullmatch(unit) else ""
