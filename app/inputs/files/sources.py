"""Turn a file of any supported type into numbered rows of text cells."""

import csv
import gzip
import io
import warnings
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

import chardet

from faultwatch.app.errors import FaultwatchError, InvalidError, TooLargeError
from faultwatch.app.inputs.files.numbers import is_number
from faultwatch.app.inputs.files.options import FileOptions
from faultwatch.app.inputs.files.stamps import is_stamp

Row = tuple[int, list[str]]
Rows = Generator[Row]

SAMPLE_ROWS = 1000
SAMPLE_CELLS = 60_000
MAX_LINE = 2**21
MAX_COLUMNS = 16_384
SHEET_ROWS = 2**20
# A header's one degree sign is too little to tell code pages apart, so only one is on offer.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


@dataclass
class Source:
    rows: Callable[[], Rows]  # from the top at every call, without the blank ones
    separator: str | None = None
    notes: list[str] = field(default_factory=list)

    def sample(self) -> list[Row]:
        """The first rows, with their cells trimmed."""
        sample: list[Row] = []
        cells = 0
        with closing(self.rows()) as rows:
            for line, row in islice(rows, SAMPLE_ROWS):
                sample.append((line, [cell.strip() for cell in row]))
                cells += len(row)
                if cells > SAMPLE_CELLS and len(sample) >= 30:
                    break
        return sample


def open_source(source: Path | bytes, options: FileOptions, stack: ExitStack) -> Source:
    limit = options.max_unpacked if isinstance(source, bytes) else None
    stream: IO[bytes] = (
        io.BytesIO(source) if isinstance(source, bytes) else stack.enter_context(source.open("rb"))
    )
    magic = stream.read(4)
    stream.seek(0)
    if magic == b"PK\x03\x04":
        return _open_workbook(stream, options, limit, stack)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InvalidError(
            "This is an old (.xls) or password-protected workbook: save it as xlsx or CSV."
        )
    if magic.startswith(b"\x1f\x8b"):
        stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
        if limit is not None:
            _check_size(stream.seek(limit + 1), limit)
            stream.seek(0)
    return _open_text(stream, options, stack)


def _check_size(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise TooLargeError(
            f"The file unpacks to more than {limit:,} bytes: split it, or use `faultwatch import`."
        )


def _open_text(stream: IO[bytes], options: FileOptions, stack: ExitStack) -> Source:
    encoding = (
        options.encoding
        or chardet.detect(stream.read(200_000), include_encodings=ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise InvalidError("This is not a text file or a workbook: export it as CSV, TSV or xlsx.")
    text = stack.enter_context(io.TextIOWrapper(stream, encoding, errors="replace"))
    separator = _choose_separator(islice(_lines(text), SAMPLE_ROWS))
    return Source(lambda: _text_rows(text, separator), separator)


def _lines(text: IO[str]) -> Iterator[str]:
    text.seek(0)
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise TooLargeError(f"A line is longer than {MAX_LINE:,} characters: is this a table?")
        yield line


def _choose_separator(lines: Iterator[str]) -> str:
    """The one that yields most times and numbers. Titles and decimal commas fool csv.Sniffer."""
    tail = [line[:1000] for line in lines if line.strip()][-30:]

    def data_cells(separator: str) -> int:
        rows = (
            next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in tail
        )
        cells = (cell.strip() for row in rows if len(row) > 1 for cell in row)
        return sum(1 if is_number(cell) else 3 * is_stamp(cell) for cell in cells)

    counts = {separator: data_cells(separator) for separator in "\t;|,"}
    best = max(counts, key=counts.__getitem__)
    if not counts[best] and any(len(line.split()) > 1 for line in tail) and data_cells(" "):
        return " "
    return best


def _text_rows(text: IO[str], separator: str) -> Rows:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if reader.line_num > line:
                _check_quotes(line, row, separator)
            if row and (row[0].strip() or "".join(row).strip()):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidError(f"Line {line} cannot be read ({error}): is a quote left open?") from None


def _check_quotes(line: int, row: list[str], separator: str) -> None:
    """A cell may span lines, but one that holds whole data rows has swallowed them."""
    for cell in row:
        for inner in cell.split("\n")[1:]:
            parts = [part.strip() for part in inner.split(separator)]
            data = sum(is_number(part) or is_stamp(part) for part in parts)
            if len(parts) >= len(row) and data >= 2:
                raise InvalidError(
                    f"Line {line} opens a quote, at {cell!r:.40}, that takes in the rows below: "
                    "close or remove it."
                )


def _open_workbook(
    stream: IO[bytes], options: FileOptions, limit: int | None, stack: ExitStack
) -> Source:
    import openpyxl  # slow to import, and most files are text

    try:
        with zipfile.ZipFile(stream) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), limit)
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    except FaultwatchError:
        raise
    except Exception as error:  # openpyxl lets through whatever its XML and zip readers raise
        raise _damaged(error) from error
    stack.callback(book.close)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    name = options.sheet or _choose_sheet(sheets)
    if name not in sheets:
        raise InvalidError(f"There is no sheet {name!r}: give --sheet one of {list(sheets)}.")
    notes = [f"Read the sheet {name!r}, of {len(sheets)}."] if len(sheets) > 1 else []
    return Source(lambda: _sheet_rows(sheets[name]), notes=notes)


def _choose_sheet(sheets: dict[str, Any]) -> str:
    """The only sheet with readings. A cover sheet has a date or two, but no run of them."""
    timed, filled = {}, []
    for name, sheet in sheets.items():
        rows = [row for _, row in islice(_sheet_rows(sheet), 100)]
        timed[name] = sum(any(map(is_stamp, row)) and any(map(is_number, row)) for row in rows)
        if any(is_number(cell) for row in rows for cell in row):
            filled.append(name)
    names = [name for name in sheets if timed[name] >= max(1, min(3, max(timed.values())))]
    names = names or filled
    if not names:
        raise InvalidError("No sheet of the workbook holds numbers.")
    if len(names) > 1:
        raise InvalidError(f"The sheets {names} all hold data: choose one with --sheet.")
    return names[0]


def _sheet_rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # some exporters state a size that cuts the table short
    try:
        for line, values in enumerate(islice(sheet.iter_rows(values_only=True), SHEET_ROWS), 1):
            if values.count(None) < len(values):
                row = [_cell_text(value) for value in values]
                if "".join(row).strip():
                    yield line, row
    except Exception as error:
        raise _damaged(error) from error


def _cell_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        # With an exponent, a typed 1.234 cannot be taken for a grouped 1234.
        return repr(value) if "e" in repr(value) else f"{value!r}e0"
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    if isinstance(value, timedelta) and value.days == 0:
        return (datetime.min + value).time().isoformat()  # noqa: DTZ901
    return str(value)


def _damaged(error: Exception) -> InvalidError:
    return InvalidError(
        f"This is not a readable xlsx workbook ({error!s:.100}): save it again as xlsx or CSV, "
        "or unzip it if it is an archive."
    )
