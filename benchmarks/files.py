"""How fast each type of file is read: python -m benchmarks.files"""

import csv
import os
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.detector import markdown
from faultwatch.app.inputs.files import FileOptions, read_file

ROWS, HEADER = 100_000, ["time", *(f"sensor{n}" for n in range(8))]


def write(folder: Path) -> list[Path]:
    start = datetime(2026, 5, 13, tzinfo=UTC).replace(tzinfo=None)
    values = np.random.default_rng(0).normal(50, 5, (ROWS, 8)).round(3).tolist()
    rows = [[start + timedelta(seconds=n), *row] for n, row in enumerate(values)]
    paths = [folder / f"readings.{kind}" for kind in ("csv", "parquet", "xlsx")]
    with paths[0].open("w", newline="") as file:
        csv.writer(file).writerows([HEADER, *rows])
    pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), HEADER), paths[1])
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (HEADER, *rows):
        sheet.append(row)
    book.save(paths[2])
    return paths


def rate(path: Path) -> float:
    """Rows in a second of processor time, that of child processes included."""
    before = sum(os.times()[:4])
    with read_file(path, FileOptions()) as table:
        rows = sum(len(chunk.times) for chunk in table.chunks(10_000))
    return rows / (sum(os.times()[:4]) - before)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        lines = [[path.suffix[1:], f"{rate(path):,.0f}"] for path in write(Path(name))]
    print(markdown(["File", "Rows a second"], lines))
