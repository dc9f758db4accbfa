"""The rows of an xlsx, xls or ods workbook."""

import csv
import json
import shutil
import subprocess
import sys
import zipfile
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.inputs.files import unpack_workbook
from faultwatch.app.inputs.files.numbers import is_number
from faultwatch.app.inputs.files.rows import Rows, Source, check_size
from faultwatch.app.inputs.files.stamps import is_stamp

MAX_UNPACKED = 512 * 2**20


def open_workbook(
    stream: IO[bytes], sheet: str | None, limit: int | None, stack: ExitStack
) -> Source:
    sheets = _unpack(stream, Path(stack.enter_context(TemporaryDirectory())), limit)
    name = sheet or _choose_sheet(sheets)
    if name not in sheets:
        raise InvalidError(
            f"There is no sheet {name!r}: give --sheet one of {list(sheets)}.", "sheet"
        )
    notes = [f"Read the sheet {name!r}, of {len(sheets)}."] if len(sheets) > 1 else []
    return Source(lambda: _rows(sheets[name]), notes=notes)


def _unpack(stream: IO[bytes], folder: Path, limit: int | None) -> dict[str, Path]:
    too_large = TooLargeError(
        f"A workbook may unpack to {(limit or MAX_UNPACKED) // 2**20} MiB, and take "
        f"{unpack_workbook.MEMORY // 2**30} GiB of memory: delete any stray cells far from the "
        "table, or save it as CSV."
    )
    try:
        with zipfile.ZipFile(stream) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:  # an xls is no archive
        size = stream.seek(0, 2)
    check_size(size, limit)
    if size > MAX_UNPACKED:
        raise too_large
    stream.seek(0)
    with (folder / "workbook").open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    script = [sys.executable, "-P", unpack_workbook.__file__]
    done = subprocess.run(
        [*script, copy.name, str(folder), str(limit or MAX_UNPACKED)], capture_output=True
    )
    if done.returncode == unpack_workbook.UNREADABLE:
        raise InvalidError(
            f"This is not a readable xlsx, xls or ods workbook ({json.loads(done.stdout):.100}): "
            "save it again with no password, or unzip it if it is an archive."
        )
    if done.returncode:
        raise too_large
    return {name: folder / f"{n}.csv" for n, name in enumerate(json.loads(done.stdout))}


def _rows(sheet: Path) -> Rows:
    with sheet.open(encoding="utf-8", newline="") as file:
        for row in csv.reader(file):
            yield int(row[0]), row[1:]


def _choose_sheet(sheets: dict[str, Path]) -> str:
    """The only sheet with readings. A cover sheet has a date or two, but no run of them."""
    timed, filled = {}, []
    for name, sheet in sheets.items():
        with closing(_rows(sheet)) as found:
            rows = [row for _, row in islice(found, 100)]
        timed[name] = sum(any(map(is_stamp, row)) and any(map(is_number, row)) for row in rows)
        if any(is_number(cell) for row in rows for cell in row):
            filled.append(name)
    names = [name for name in sheets if timed[name] >= max(1, min(3, max(timed.values())))]
    names = names or filled
    if not names:
        raise InvalidError("No sheet of the workbook holds numbers.")
    if len(names) > 1:
        raise InvalidError(f"The sheets {names} all hold data: choose one with --sheet.", "sheet")
    return names[0]
