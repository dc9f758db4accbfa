"""Writes each sheet of a workbook as CSV: python unpack_workbook.py WORKBOOK FOLDER MOST_BYTES

This is a process of its own, with a cap on its memory. Calamine holds a sheet as a full grid, and
aborts the process if one stray cell far from the table makes that too large.
"""

import csv
import json
import sys
from datetime import datetime, time, timedelta
from pathlib import Path

MEMORY = 2 * 2**30
UNREADABLE = 3  # the exit status. Any other failure means that the workbook is too large.


def cell_text(value: object) -> str:
    if isinstance(value, float):
        if value.is_integer():
            return str(int(value))
        # With an exponent, a typed 1.234 cannot be taken for a grouped 1234.
        return text if "e" in (text := repr(value)) else f"{text}e0"
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    if isinstance(value, timedelta) and value.days == 0:
        return (datetime.min + value).time().isoformat()  # noqa: DTZ901
    return str(value)


def unpack(workbook: Path, folder: Path, most_bytes: int) -> list[str]:
    """The sheets' names. The nth is in n.csv, each row after its number."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    book = CalamineWorkbook.from_path(workbook)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    for number, name in enumerate(names):
        sheet = book.get_sheet_by_name(name)
        with (folder / f"{number}.csv").open("w", encoding="utf-8", newline="") as file:
            if sheet.start is None:
                continue
            writer, indent = csv.writer(file), [""] * sheet.start[1]
            for line, values in enumerate(sheet.iter_rows(), 1):
                row = [cell_text(value) for value in values]
                if "".join(row).strip():
                    most_bytes -= writer.writerow([line, *indent, *row])
                if most_bytes < 0:
                    raise MemoryError
    return names


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        print(json.dumps(unpack(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))))
    except BaseException as error:  # a panic in Calamine is no Exception
        if isinstance(error, MemoryError) or "limit exceeded" in str(error):
            raise
        print(json.dumps(str(error)))
        sys.exit(UNREADABLE)
