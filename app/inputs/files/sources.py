"""Open a file by its content, and split a text file into cells."""

import csv
import gzip
import io
import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import IO, cast

import chardet

from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.inputs.files.numbers import is_number
from faultwatch.app.inputs.files.options import FileOptions
from faultwatch.app.inputs.files.parquet import open_parquet
from faultwatch.app.inputs.files.rows import SAMPLE_ROWS, Rows, Source, check_size
from faultwatch.app.inputs.files.stamps import is_stamp
from faultwatch.app.inputs.files.workbooks import open_workbook

MAX_LINE = 2**21
# A header's one degree sign is too little to tell code pages apart, so only one is on offer.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CONTENT = re.compile(r"\w")


def open_source(source: Path | bytes, options: FileOptions, stack: ExitStack) -> Source:
    limit = options.max_unpacked if isinstance(source, bytes) else None
    stream: IO[bytes] = (
        io.BytesIO(source) if isinstance(source, bytes) else stack.enter_context(source.open("rb"))
    )
    magic = stream.read(4)
    stream.seek(0)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return open_workbook(stream, options.sheet, limit, stack)
    if magic == b"PAR1":
        return open_parquet(stream, limit)
    if magic.startswith(b"\x1f\x8b"):
        stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
        if limit is not None:
            check_size(stream.seek(limit + 1), limit)
            stream.seek(0)
    return _open_text(stream, options, stack)


def _open_text(stream: IO[bytes], options: FileOptions, stack: ExitStack) -> Source:
    encoding = (
        options.encoding
        or chardet.detect(stream.read(200_000), include_encodings=ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise InvalidError("This is not a text file or a workbook: export it as CSV, TSV or xlsx.")
    text = stack.enter_context(io.TextIOWrapper(stream, encoding, errors="replace"))
    separator = _choose_separator(islice(filter(_CONTENT.search, _lines(text)), SAMPLE_ROWS))
    return Source(lambda: _text_rows(text, separator), separator)


def _lines(text: IO[str]) -> Iterator[str]:
    text.seek(0)
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise TooLargeError(f"A line is longer than {MAX_LINE:,} characters: is this a table?")
        yield line


def _choose_separator(lines: Iterator[str]) -> str:
    """The one that yields most times and numbers. Titles and decimal commas fool csv.Sniffer."""
    tail = [line[:1000] for line in lines][-30:]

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
