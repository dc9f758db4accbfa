"""Workbooks and Parquet."""

import io
import sys
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from odf import opendocument, table

from faultwatch.app.errors import InvalidError, TooLargeError

TIMES = ["2026-05-13 10:00:00", "2026-05-13 10:01:00"]
ROWS = list(zip(map(datetime.fromisoformat, TIMES), [1.234, 2.0], strict=True))


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for column, name in enumerate(["time", "flow"], 1):
        sheet.write(2, column, name)
    for row, (time, flow) in enumerate(ROWS, 3):
        sheet.write(row, 1, time, xlwt.easyxf(num_format_str="dd.mm.yyyy hh:mm"))
        sheet.write(row, 2, flow)
    return saved(book.save)


def ods():
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Data")
    head = [{"valuetype": "string", "stringvalue": name} for name in ("time", "flow")]
    body = [
        [
            {"valuetype": "date", "datevalue": time.isoformat()},
            {"valuetype": "float", "value": flow},
        ]
        for time, flow in ROWS
    ]
    for cells in [head, *body]:
        sheet.addElement(row := table.TableRow())
        for cell in cells:
            row.addElement(table.TableCell(**cell))
    book.spreadsheet.addElement(sheet)
    return saved(book.write)


def parquet(zone=None, rows=1):
    times = pa.array(
        [time.replace(tzinfo=UTC) for time, _ in ROWS] * rows, pa.timestamp("ns", zone)
    )
    flows = pa.array([flow for _, flow in ROWS] * rows, pa.float32())
    columns = pa.table({"flow": flows, "tags": [[1], [2]] * rows, "time": times})
    return saved(lambda stream: pq.write_table(columns, stream))


@pytest.mark.parametrize("make", [xls, ods, parquet, lambda: parquet("Asia/Kolkata")])
def test_each_type_gives_the_same_readings(load, make):
    read = load(make())
    assert (read.times, read.values) == (TIMES, {"flow": [1.234, 2]})


def test_a_lost_row_has_the_sheets_own_number(load):
    book = openpyxl.Workbook()
    for number, row in enumerate([("time", "a"), *ROWS, ("noon", 3)], 5):
        book.active[f"C{number}"], book.active[f"D{number}"] = row
    assert load(saved(book.save)).table.problems[0].startswith("Line 8:")


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory is Linux's.")
def test_a_stray_cell_far_from_the_table_cannot_take_all_memory(load):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "time", "x"
    with pytest.raises(TooLargeError, match="stray cells"):
        load(saved(book.save))


def test_parquet_that_is_cut_short_too_large_or_not_installed(load, monkeypatch):
    with pytest.raises(InvalidError, match="not a readable Parquet"):
        load(parquet()[:-20])
    with pytest.raises(TooLargeError):
        load(parquet(rows=10_000), max_unpacked=100_000)
    data = parquet()
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InvalidError, match=r"\[parquet\]"):
        load(data)
