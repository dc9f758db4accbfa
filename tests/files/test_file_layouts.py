import gzip
import io
from datetime import date, datetime, time

import openpyxl
import pytest

from faultwatch.app.errors import InvalidError, TooLargeError

HEADER = "time,Kühler °C,flow\n"
BODY = "2026-05-13 10:00:00,1.5,20\n2026-05-13 10:01:00,2.5,30\n"
PLAIN = HEADER + BODY
VALUES = {"Kühler °C": [1.5, 2.5], "flow": [20, 30]}
A, B = "2026-05-13 10:00:00", "2026-05-13 10:01:00"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [",", ";", "\t", " | "])
def test_encodings_line_ends_and_separators(load, encoding, end, separator):
    text = PLAIN.replace(",", separator).replace("\n", end)
    assert load(text.encode(encoding)).values == VALUES


def test_another_code_page_by_name(load):
    data = f"time,Давление\n{A},1".encode("cp1251")
    assert load(data, encoding="cp1251").values == {"Давление": [1]}
    with pytest.raises(InvalidError, match="--encoding"):
        load(data, encoding="russian")


@pytest.mark.parametrize(
    "text",
    [
        "sep=,\n" + PLAIN,
        "Pump report; May\n\n" + PLAIN,
        "Site,North\nExported,2026-06-01 08:00\nInterval,60\n" + PLAIN,
        "2026-06-01 08:00,Report,7\n" + PLAIN,
        "Time zone,UTC,\n" + PLAIN,
        "".join(f"# setting {n}: {n}\n" for n in range(300)) + PLAIN,
        ",Cooling,Cooling\n" + PLAIN,
        HEADER + "TS,Deg C,Volts\n,Min,Avg\n" + BODY,
        HEADER + ",Outlet temperature,Coolant flow\n" + BODY,
        PLAIN + ",,\nTotal,4,50\nRows: 2\n2 rows exported\nEnd of report\n",
        PLAIN + PLAIN,
        PLAIN.replace("\n", ",\n"),
        HEADER + BODY.replace("\n", ",\n"),
        "," + HEADER + "0," + BODY.replace("\n2", "\n1,2"),
    ],
    ids=lambda text: text[:30],
)
def test_rows_and_columns_around_the_table(load, text):
    read = load(text)
    assert (read.values, read.table.lost) == (VALUES, 0)


def test_units(load):
    assert load(HEADER + ",[°C],m³/h\n" + BODY).table.units == {"Kühler °C": "°C", "flow": "m³/h"}
    read = load(f"time,p (bar),q [t/d],p (inlet)\n{A},1,2,3")
    assert read.table.units == {"p (bar)": "bar", "q [t/d]": "t/d"}


def test_names_are_distinct(load):
    assert list(load(f",Pump,,Fan\ntime,A,T,T\n{A},1,2,3").values) == ["A", "Pump T", "Fan T"]
    assert list(load(f"time,x,x,\n{A},1,2,3").values) == [
        "x (column 2)",
        "x (column 3)",
        "column 4",
    ]
    assert list(load(f"time,101,102\n{A},1,2").values) == ["101", "102"]


def test_no_header(load):
    assert load(BODY).values == {"column 2": [1.5, 2.5], "column 3": [20, 30]}
    assert load("  1.5   2\n  2.5   7\n", untimed=True).values["column 2"] == [2, 7]


def test_a_logger_export(load):
    read = load(
        '"Plot Title: 1"\n"#","Date Time, GMT+02:00","Temp, °C (LGR S/N: 1, SEN S/N: 1)",'
        '"Stopped (LGR S/N: 1)"\n1,05/13/26 12:00:00 PM,20.125,\n2,05/13/26 12:00:09 PM,,Logged\n'
    )
    assert (read.times, read.values) == ([A], {"Temp, °C": [20.125]})
    assert (read.table.rows, read.table.lost) == (2, 0)


@pytest.mark.parametrize(
    "text",
    [
        f"entity_id,state,last_changed\na,1,{A}\nb,2,{A}\nb,3,{B}\nsky,cloudy,{B}",
        f'"Series";"Time";"Value"\n"a";"{A}";1\n"a";"{B}";null\n"b";"{A}";2\n"b";"{B}";3',
        f"Zeit,Stelle,Zahl\n{A},a,1\n{A},b,2\n{B},a,\n{B},b,3",
        f"time,tag,value,quality\n{A},a,1,Good\n{A},b,2,Good\n{B},a,0,Bad\n{B},b,3,Good",
        f"time,device,metric,value\n{A},p1,a,1\n{A},p1,b,2\n{B},p1,b,3",
        f"VarName;TimeString;VarValue;Validity\na;{A};1;1\nb;{A};2;1\nb;{B};3;1",
    ],
)
def test_long_form(load, text):
    read = load(text)
    assert (read.times, read.values) == ([A, B], {"a": [1, None], "b": [2, 3]})


def test_long_form_with_numbered_sensors_and_units(load):
    read = load(f"time,sensor_id,value,unit\n{A},7,1,bar\n{B},9,2,A")
    assert read.table.units == {"7": "bar", "9": "A"}


def test_rows_of_several_machines(load):
    text = f"time,machine,state,p\n{A},m1,1,2\n{A},m2,0,4"
    assert load(text).values == {"m1.state": [1], "m1.p": [2], "m2.state": [0], "m2.p": [4]}
    assert load(f"time,machine,state,p\n{A},m1,1,2").values == {"state": [1], "p": [2]}


def test_a_text_column_does_not_make_a_file_long(load):
    assert load(f"time,mode,p\n{A},auto,1\n{B},hand,2").values == {"p": [1, 2]}
    assert load(f"time,value,status\n{A},1,fine\n{B},2,high").values == {"value": [1, 2]}


def test_slipped_and_short_rows(load):
    read = load(PLAIN + "2026-05-13 10:02:00,3,5,40\n2026-05-13 10:03:00,4.5")
    assert read.values == {"Kühler °C": [1.5, 2.5, 4.5], "flow": [20, 30, None]}
    assert read.table.problems[0].startswith("Line 4: it has 4 cells")
    assert "short rows as missing: line 5" in read.notes


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows"),
        (f"time,a\n{A},1,5\n{B},2,5", "Line 2 has 3 cells"),
        (f"a Time,a,b Time,b\n{A},1,{B},2", "different times.*--time-column"),
        (f"time,note\n{A},fine", "no sensor values"),
        (PLAIN + f"time,flow,level\n{A},1,2\n" + BODY * 3, "Line 4 starts a table"),
        (f'time,a,note\n{A},1,"6 inch\n{B},2,x\n', "Line 2 opens a quote"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "xls"),
        (b"PK\x03\x04 and no more", "xlsx"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "cannot be read"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a text file"),
    ],
)
def test_refusals_name_the_cause(load, data, message):
    with pytest.raises(InvalidError, match=message):
        load(data)


def test_paths(load, tmp_path):
    path = tmp_path / "export"
    with pytest.raises(InvalidError, match="No such file"):
        load(path)
    path.write_bytes(gzip.compress(PLAIN.encode()))
    assert load(path, max_unpacked=10).values == VALUES


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def test_bytes_may_unpack_only_so_far(load):
    for data in (gzip.compress(PLAIN.encode() * 100), workbook(Data=[["time", "a"], [A, 1]])):
        with pytest.raises(TooLargeError):
            load(data, max_unpacked=1000)


def test_a_workbook_with_typed_and_text_cells(load):
    rows = [
        ["Report"],
        [],
        [None, "Date", "Time", "typed", "text", "on"],
        [None, date(2026, 5, 13), time(10), 1.234, "1,5", True, None, "check this"],
        [None, date(2026, 5, 13), time(10, 1), "#DIV/0!", "1.234", False],
    ]
    read = load(workbook(Cover=[["Exported", date(2026, 6, 1)]], Data=rows))
    assert (read.times, read.table.lost) == ([A, B], 0)
    assert read.values == {"typed": [1.234, None], "text": [1.5, 1234], "on": [1, 0]}


def test_two_sheets_of_data_need_the_option(load):
    moment = datetime.fromisoformat(A)
    data = workbook(May=[["time", "a"], [moment, 1]], June=[["time", "a"], [moment, 2]])
    for sheet in (None, "July"):
        with pytest.raises(InvalidError, match="--sheet"):
            load(data, sheet=sheet)
    assert load(data, sheet="June").values == {"a": [2]}
