"""Refuses a result that no one can have meant, and names the option that cures it."""

import re

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files import stamps
from faultwatch.app.inputs.files.options import FileOptions
from faultwatch.app.inputs.files.table import Table

# Text in another code page comes out as runs of Windows-1252's accented letters and signs.
_UPPER_HALF = bytes(range(128, 256)).decode("cp1252", "ignore")
_SIGNS = bytes([0x82, 0x83, *range(0x85, 0x8A), 0x8B, 0x95, 0x98]).decode(
    "cp1252"
)  # Shift JIS's lead bytes
_GARBLED = re.compile(f"[{_UPPER_HALF}]{{4}}|\ufffd|[{_SIGNS}].*[{_SIGNS}]")
_FEW_ROWS = 10  # below this, the list of lost rows says it all


def check(table: Table, options: FileOptions) -> None:
    for name in table.sensors:
        if _GARBLED.search(name) and not options.encoding:
            raise InvalidError(
                f"The name {name!r:.60} looks garbled: give the file's code page, such as "
                "--encoding cp1251 for Cyrillic, cp932 for Japanese or gbk for Chinese.",
                "encoding",
            )
    timed = [name for name in table.sensors if _is_time(name)]
    if len(timed) > 2 and 2 * len(timed) > len(table.sensors):
        raise InvalidError(
            f"The sensors would be named after times, such as {timed[0]!r}. If a column holds "
            "those, name it with --time-column. If the header does, turn the table so that each "
            "time is a row.",
            "time_column",
        )
    if table.rows >= _FEW_ROWS and 2 * table.lost > table.rows:
        most = f"{table.lost:,} of the {table.rows:,} rows would be lost"
        if 2 * table.overwritten > table.lost:
            raise InvalidError(
                f"{most}, as they repeat a time with other values. If the times are coarser than "
                "the rows, add --spread. If the rows are of several machines, give --asset-column.",
                "spread",
            )
        if 2 * table.readings < table.rows:
            raise InvalidError(f"{most}. {table.problems[0]}")


def _is_time(name: str) -> bool:
    cells = name, name.rpartition(".")[0]  # a long file's names may end in a column's
    return any(stamps.is_stamp(c) or stamps.is_clock(stamps.undot_clock(c)) for c in cells)
