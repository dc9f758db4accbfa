"""The habits of loggers and historians, and results that no one can have meant."""

import pytest

from faultwatch.app.errors import InvalidError

A, B = "2026-05-13 10:00:00", "2026-05-13 10:01:00"


@pytest.mark.parametrize("clocks", ["10.00.00 10.01.00", "10-00-00 10-01-00", "10.00 10.01"])
def test_a_time_of_day_with_no_colons(load, clocks):
    rows = [f"13/05/2026;{clock};{n},5" for n, clock in enumerate(clocks.split())]
    read = load("\n".join(["Date;Time;oil", *rows]))
    assert (read.times, read.values) == ([A, B], {"oil": [0.5, 1.5]})


def test_dotted_times_that_could_be_dates(load):
    read = load("Dag;Klokken;oil\n13.05.2026;10.05.10;1\n13.05.2026;10.05.11;2\n")
    assert read.times == ["2026-05-13 10:05:10", "2026-05-13 10:05:11"]


@pytest.mark.parametrize(
    ("title", "option", "hour"),
    [
        ("# Time zone: Europe/Helsinki", "UTC", "10"),
        ("Timezone,Europe/Helsinki", "Asia/Tokyo", "10"),
        ("Time Zone: UTC+03:00", "UTC", "10"),
        ("Time Zone: UTC+02:00", "Europe/Helsinki", "10"),
        ('"Time zone: (UTC+02:00) Helsinki, Kyiv"', "UTC", "10"),
        ("All times are in UTC", "UTC", "13"),
        ("All times are in UTC", "Asia/Tokyo", "13"),
        ("Time zone: EEST", "Europe/Helsinki", "10"),
        ("Exported at noon UTC+05:00", "UTC", "13"),
    ],
)
def test_a_zone_in_a_title(load, title, option, hour):
    read = load(f"{title}\nTime,flow\n2026-05-13 13:00,1\n2026-05-13 13:01,2\n", timezone=option)
    assert read.times[0] == f"2026-05-13 {hour}:00:00"


def test_a_title_whose_zone_is_unclear_asks_unless_the_times_have_offsets(load):
    with pytest.raises(InvalidError, match=r"Line 1.*--timezone"):
        load(f"Time zone: CST\nTime,flow\n{A},1\n{B},2\n")
    assert load(f"Time zone: CST\nTime,flow\n{A}Z,1\n{B}Z,2\n").times == [A, B]


@pytest.mark.parametrize(
    ("pattern", "day", "expected"),
    [
        ("dd/MM/yyyy", "03/05", "05-03"),
        ("MM/DD/YY", "03/05", "03-05"),
        ("MM/DD/YY", "13/05", "05-13"),
    ],
)
def test_a_date_pattern_in_the_header_settles_a_doubt(load, pattern, day, expected):
    read = load(f"Time ({pattern}),flow\n{day}/2026 10:00,1\n{day}/2026 10:01,2\n")
    assert read.times[0] == f"2026-{expected} 10:00:00"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Validity", "1", "0"),
        ("Valid", "true", "false"),
        ("Quality", "192", "24"),
        ("Qualität", "128", "0"),
        ("Good", "True", "False"),
        ("Status", "Good", "Comm Fail"),
        ("Quality", "Good", "Comm Failure"),
        ("StatusCode", "0", "2147483648"),
        ("Status", "{ok}", "{down}"),
        ("Status", "Good", "Bad_NoCommunication"),
    ],
)
@pytest.mark.parametrize("long", [False, True])
def test_a_column_of_qualities(load, name, good, bad, long):
    head, tag = ("tag,value", "flow,") if long else ("flow", "")
    rows = [f"{A},{tag}1,{good}", f"{B},{tag}0,{bad}", f"2026-05-13 10:02,{tag}3,{good}"]
    assert load("\n".join([f"time,{head},{name}", *rows])).values == {"flow": [1, 3]}


@pytest.mark.parametrize("head", ["a,Quality,b,Quality", "a,a quality,b,b_Quality"])
def test_each_sensor_may_have_its_own_quality(load, head):
    read = load(f"time,{head}\n{A},1,Good,0,Bad\n{B},0,Bad,2,Good\n")
    assert read.values == {"a": [1, None], "b": [None, 2]}


def test_a_machines_own_status_hides_no_value(load):
    read = load(
        f"time,flow,Status,Air quality,Pump status\n{A},1,fault,192,0\n{B},2,down,40,1\n"
        + "2026-05-13 10:02,3,run,41,1"
    )
    assert read.values == {
        "flow": [1, 2, 3],
        "Air quality": [192, 40, 41],
        "Pump status": [0, 1, 1],
    }


@pytest.mark.parametrize(
    ("good", "bad"), [("°F {ok}", "°F {down}"), ("Good", "Bad"), ("(OK)", "(Bad)")]
)
def test_a_status_in_the_cell(load, good, bad):
    read = load(f"time,a,b\n{A},55.1 {good},1\n{B},0.0 {bad},2\n")
    assert (read.values["a"], read.table.lost) == ([55.1, None], 0)


def test_markers_and_blank_rows_are_no_data(load):
    rows = [f"flow;{A};1,5", f"$RT_OFF$;{A};0", f"flow;{B};2,5", "$RT_COUNT$;3;0"]
    read = load("VarName;TimeString;VarValue\n" + ";;\n" * 5000 + "\n".join(rows))
    assert (read.values, read.table.lost) == ({"flow": [1.5, 2.5]}, 0)


def test_a_row_of_kinds_names_nothing(load):
    head = ";7;7;8;8\n;Yield;Power;Yield;Power\n;Counter;Analog;Counter;Analog\n;kWh;kW;kWh;kW\n"
    read = load(f"{head}{A};1;2;3;4\n{B};5;6;7;8\n")
    assert read.table.units == {
        "7 Yield": "kWh",
        "7 Power": "kW",
        "8 Yield": "kWh",
        "8 Power": "kW",
    }


def test_another_code_page_is_asked_for_and_flags_under_a_name_are_left_out(load):
    data = f"日時,気温計,気温計,雨量計,雨量計\n,,品質,,品質\n{A},17.2,8,0.5,8\n{B},18.2,8,1.5,8\n"
    with pytest.raises(InvalidError, match="--encoding"):
        load(data.encode("cp932"))
    assert load(data.encode("cp932"), encoding="cp932").table.sensors == ["気温計", "雨量計"]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Größe (°C)", "cp1252"), ("Pressão±µ", "cp1252"), ("Давление", "utf-8"), ("Żółć", "utf-8")],
)
def test_names_with_accents_are_not_garbled(load, name, encoding):
    assert load(f"time,{name}\n{A},1\n".encode(encoding)).table.sensors == [name]


def test_a_list_is_no_number(load):
    read = load(f'time,a,status,codes\n{A},1.5,"201,202,203","201,202,203,204,205"\n{B},2.5,,\n')
    assert read.table.sensors == ["a"]


@pytest.mark.parametrize("order", [1, -1])
def test_times_coarser_than_the_rows(load, order):
    seconds = range(40, 200)
    rows = [f"2026-05-13 10:{n // 60:02},{n}" for n in seconds][::order]
    data = "\n".join(["time,a", *rows])
    with pytest.raises(InvalidError, match="--spread"):
        load(data)
    read = load(data, spread=True)
    assert read.times == [f"2026-05-13 10:{n // 60:02}:{n % 60:02}" for n in seconds]
    assert read.values == {"a": list(seconds)}


def test_milliseconds_in_a_column_of_their_own(load):
    read = load(f"Date&Time,ms,CH1\n{A},0,1\n{A},200,2\n")
    assert (read.times, read.table.sensors) == ([A, f"{A}.200000"], ["CH1"])


@pytest.mark.parametrize(
    "text",
    [
        "Start time: 2026-05-13 12:00:00\nElapsed (min),a\n0,1.5\n1,2.5\n",
        "Date,2026-06-01\nStart date,13/05/2026\nStart time,12:00:00\nTime [ms],a\n0,1.5\n60000,2.5\n",
        "Date\t2026/05/13\nTime\t12:00:00,0\n***End_of_Header***\nChannels\t1\nSamples\t2\n"
        "Delta_X\t60,000\n***End_of_Header***\nX_Value\ta\tComment\n\t1,5\n\t2,5\n",
    ],
)
def test_times_that_count_from_a_start_in_the_title(load, text):
    read = load(text, timezone="Europe/Berlin")
    assert (read.times, read.values) == ([A, B], {"a": [1.5, 2.5]})


def test_sensors_named_after_times_are_refused(load):
    with pytest.raises(InvalidError, match="named after times"):
        load("Date,00:00,01:00,02:00\n2026-05-13,1,2,3\n2026-05-14,4,5,6\n")


def test_a_file_whose_times_mostly_cannot_be_read_is_refused(load):
    rows = [f"2026-05-13 10:{n:02},1" for n in range(50)] + ["noon,1"] * 2000
    with pytest.raises(InvalidError, match="--time-column"):
        load("\n".join(["time,a", *rows]))


@pytest.mark.parametrize(
    "head", ["time,Tz,Temp", "time,timezone,b", "time,TZ-101,b", "Pump TZ-101 export\ntime,a,b"]
)
def test_a_name_is_no_statement_of_a_zone(load, head):
    assert load(f"{head}\n{A},1,2\n{B},3,4\n").times == [A, B]


def test_a_windows_zone_without_a_known_city_asks(load):
    with pytest.raises(InvalidError, match="--timezone"):
        load(f"Time zone,(UTC-05:00) Eastern Time (US & Canada)\ntime,a\n{A},1\n{B},2\n")


@pytest.mark.parametrize(
    "text",
    [
        "Interval,1,min\nflow,head\n1,1\n2,2",
        "Interval,00:01:00\nflow,head\n1,1\n2,2",
        "ElapsedMinutes,flow,head\n0,1,1\n1,2,2",
        "Time,flow,head\n00:00:00,1,1\n00:01:00,2,2",
        "Time,flow,head\n0.0E+00,1,1\n600.0E-01,2,2",
    ],
)
@pytest.mark.parametrize("start", [A, "'26-05-13 10:00:00"])
def test_the_units_of_offsets_and_intervals(load, start, text):
    read = load(f"Start time,{start}\n{text}\n")
    assert (read.times, read.values["flow"]) == ([A, B], [1, 2])


@pytest.mark.parametrize("x", ["{}", ""])
def test_each_segment_counts_from_its_own_start(load, x):
    text = "Writer\t2\n***End_of_Header***\n"
    for minute in "01":
        text += f"Samples\t9\t9\nDate\t2026/05/13\nTime\t10:0{minute}:00\nDelta_X\t1\t1\n"
        text += "***End_of_Header***\nX_Value\ta\tb\n"
        text += "".join(f"{x.format(n)}\t{n}.5\t1\n" for n in range(9))
    read = load(text)
    assert (read.table.sensors, read.table.lost, read.times[::9]) == (["a", "b"], 0, [A, B])


def test_tags_in_a_title_and_parts_of_a_second(load):
    head = ",,Tag,TI-1,PI-2\n,,Unit,°C,kPa\nDate,Time,sec,,\n"
    read = load(f"{head}2026/05/13,10:00:00,0.0,20,100\n2026/05/13,10:00:00,0.5,21,9.9E+37\n")
    assert read.times == [A, f"{A}.500000"] and read.table.units == {"TI-1": "°C", "PI-2": "kPa"}
    assert read.values == {"TI-1": [20, 21], "PI-2": [100, None]}


def test_sensors_that_only_sound_like_times_or_qualities(load):
    read = load(f"time,ms,gps_valid,Quality\n{A},12,1,Pass\n{B},15,0,Fail\n")
    assert (read.times, read.values) == ([A, B], {"ms": [12, 15], "gps_valid": [1, 0]})


def test_hours_and_minutes_as_one_number(load):
    assert load("Date,Time,a\n2026-05-13,1000,1\n2026-05-13,1001,2\n").times == [A, B]


def test_a_zones_name_in_a_start_must_be_the_given_zones(load):
    text = "Start time,2026-05-13 06:00:00 EDT\nElapsed (min),flow\n0,1\n1,2\n"
    with pytest.raises(InvalidError, match="--timezone"):
        load(text)
    assert load(text, timezone="America/New_York").times == [A, B]
