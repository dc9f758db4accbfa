import pytest

from faultwatch.app.errors import InvalidError


def table(*times, header="time"):
    return f"{header};p\n" + "".join(f"{time};{n}\n" for n, time in enumerate(times))


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-05-13 14:30:00",
        "2026-05-13T14:30:00Z",
        "2026-05-13T16:30:00+02:00",
        "2026-05-13 10:30:00 -0400",
        "2026-05-13 14:30:00 UTC",
        "2026-05-13 16:30:00 GMT+2",
        "2026/5/13 14:30",
        "2026.05.13 14:30:00,000",
        "2026-05-13-14.30.00",
        "2026-05-13_14-30-00",
        "2026年5月13日 14:30",
        "13.05.2026 14:30",
        "13. 5. 2026 14:30",
        "13.05.26 14.30.00",
        "13/05/2026, 14:30:00",
        "5/13/2026 2:30 PM",
        "05/13/26 02:30:00 p.m.",
        "14:30:00 13/05/2026",
        "13-May-26 14:30:00",
        "13MAY2026:14:30:00",
        "May 13th, 2026 at 2:30pm",
        "Wed, 13 May 2026 14:30:00 GMT",
        "Wed May 13 14:30:00 2026",
        "20260513T143000Z",
        "20260513 143000",
        "20260513 14:30:00",
        "20260513143000",
        "202605131430",
        "1778682600",
        "1778682600000",
        "1778682600000000",
        "1778682600000000000",
        "46155,6041666667",
    ],
)
def test_spellings(load, spelling):
    assert load(table(spelling)).times == ["2026-05-13 14:30:00"]


def test_fractions_noon_and_midnight(load):
    cells = "5/13/26 12:00:00.25 AM", "5/13/26 12:00:00.000001 PM", "5/13/26 24:00"
    assert load(table(*cells)).times == [
        "2026-05-13 00:00:00.250000",
        "2026-05-13 12:00:00.000001",
        "2026-05-14 00:00:00",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Date,Time,p\n13/05/2026,14:30:00,1",
        "Time,p,Date\n2:30 PM,1,2026-05-13",
        "Date,Time,p\n2026-05-13 00:00:00,14:30,1",
        "Date,Time,p\n20260513,14:30,1",
        "Date,Time,p\n20260513,143000,1",
        "Date,Time,p\n46155,0.6041666667,1",
        "Date,Timestamp,p\n2026-05-13,2026-05-13 14:30,1",
        "Local,Zoned,p\n2026-05-13 16:30,2026-05-13T14:30Z,1",
        "Year,Month,Day,Hour,Minute,p\n2026,5,13,14,30,1",
    ],
)
def test_a_time_in_several_columns(load, text):
    read = load(text)
    assert (read.times, read.values) == (["2026-05-13 14:30:00"], {"p": [1]})


def test_a_column_of_milliseconds(load):
    read = load("Date,Time,Millitm,p\n5/13/2026,14:30:00,5,1\n5/13/2026,14:30:00,505,2")
    assert [time[-9:] for time in read.times] == ["00.005000", "00.505000"]


def test_time_column_chooses(load):
    text = "sent,measured,p\n2026-05-14 10:00,2026-05-13 09:00,1"
    assert load(text, time_column="Measured").times == ["2026-05-13 09:00:00"]
    with pytest.raises(InvalidError, match=r"--time-column.*measured"):
        load(text, time_column="when")


def test_day_and_month_need_an_option_when_nothing_settles_them(load):
    text = table("01/02/2026 10:00", "01/03/2026 10:00")
    with pytest.raises(InvalidError, match=r"Line 2: '01/02/2026 10:00'.*--day-first or --month"):
        load(text)
    assert load(text, day_first=True).times[0] == "2026-02-01 10:00:00"
    assert load(text, day_first=False).times[0] == "2026-01-02 10:00:00"


def test_a_date_far_down_settles_the_order(load):
    read = load(table(*["01/02/2026 10:00"] * 21_000, "01/13/2026 10:00"), spread=True)
    assert read.times[0] == "2026-01-02 10:00:00"
    assert "month first" in read.notes


def test_dotted_dates_are_day_first(load):
    assert load(table("01.02.2026 10:00")).times == ["2026-02-01 10:00:00"]


def test_a_short_year_that_comes_first(load):
    assert load(table("26-05-13 10:00", "26-05-14 10:00")).times[1] == "2026-05-14 10:00:00"
    assert load(table("13-05-26 10:00", "14-05-26 10:00")).times[1] == "2026-05-14 10:00:00"


def test_dates_that_disagree_are_refused(load):
    with pytest.raises(InvalidError, match="Line 3: '05/14/2026"):
        load(table("13/05/2026 10:00", "05/14/2026 10:00"))
    with pytest.raises(InvalidError, match=r"Line 2.*--day-first"):
        load(table("13/05/2026 10:00"), day_first=False)


@pytest.mark.parametrize("header", ["Date Time, GMT-04:00", "Time (America/New_York)"])
def test_the_header_beats_the_timezone_option(load, header):
    read = load(table("2026-05-13 10:30", header=header), timezone="Asia/Tokyo")
    assert read.times == ["2026-05-13 14:30:00"]


def test_a_zone_name_must_be_the_zones_own(load):
    text = table("01-Nov-26 1:30:00 AM CDT", "01-Nov-26 1:30:00 AM CST")
    assert load(text, timezone="America/Chicago").times == [
        "2026-11-01 06:30:00",
        "2026-11-01 07:30:00",
    ]
    with pytest.raises(InvalidError, match=r"Line 2: CDT.*--timezone"):
        load(text)


def night(*clocks):
    return [f"2025-10-26 {clock}" for clock in clocks]


def test_offsets_part_the_repeated_hour(load):
    assert len(load(table(*night("02:30+02:00", "02:30+01:00"))).times) == 2


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("clocks", "minutes"),
    [("01:30 02:00 02:30 02:00 02:30 03:00", 30), ("01:00 02:00 02:00 03:00", 60)],
)
def test_order_settles_the_repeated_hour(load, clocks, minutes, step):
    times = night(*clocks.split())
    read = load(table(*times[::step]), timezone="Europe/Berlin")
    assert read.values["p"] == list(range(len(times)))[::step]
    assert read.micros[-1] - read.micros[0] == (len(times) - 1) * minutes * 60 * 10**6
    assert read.times[-1] == "2025-10-26 02:00:00"


@pytest.mark.parametrize("by_series", [True, False])
def test_order_settles_the_repeated_hour_in_long_form(load, by_series):
    times = night("01:00", "02:00", "02:00", "03:00")
    rows = [(tag, time, str(n)) for n, time in enumerate(times) for tag in "ab"]
    rows = sorted(rows, key=lambda row: row[0] * by_series)
    read = load("tag,time,value\n" + "\n".join(map(",".join, rows)), timezone="Europe/Berlin")
    assert read.values == {"a": [0, 1, 2, 3], "b": [0, 1, 2, 3]}


@pytest.mark.parametrize("clocks", ["01:00 02:30 04:00", "03:00 02:40 01:00 02:10 05:00 00:00"])
def test_the_repeated_hour_is_refused_otherwise(load, clocks):
    with pytest.raises(InvalidError, match=r"Line \d: .* 02:.* happens twice.*--timezone"):
        load(table(*night(*clocks.split())), timezone="Europe/Berlin")


def test_the_skipped_hour_is_refused(load):
    with pytest.raises(InvalidError, match="Line 3: 2026-03-29 02:30:00 does not exist"):
        load(table("2026-03-29 01:30", "2026-03-29 02:30"), timezone="Europe/Berlin")


@pytest.mark.parametrize("bad", ["2026-02-30 10:00", "2026-05-13 25:00", "soon", "", "0001-01-01"])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_an_unreadable_time_loses_its_row_only(load, bad, place):
    times = [f"2026-05-13 10:0{n}" for n in range(4)]
    times.insert(place, bad)
    read = load(table(*times))
    assert (read.table.rows, read.table.readings, read.table.lost) == (5, 4, 1)
    assert read.table.problems[0].startswith(f"Line {place + 2}: {bad!r}")


def test_a_file_without_times(load):
    text = "t,a,b\n0,5,2\n0.5,3,4\nMean,4,3\n"
    with pytest.raises(InvalidError, match="--time-column"):
        load(text)
    read = load(text, untimed=True)
    assert read.times == ["2000-01-01 00:00:00", "2000-01-01 00:00:01"]
    assert read.values == {"a": [5, 3], "b": [2, 4]}
    assert load(text, time_column="t").micros == [0, 500_000]


def test_unreadable_dates_are_not_taken_for_no_dates(load):
    with pytest.raises(InvalidError, match="13 Mär"):
        load(table("13 Mär 2026 10:00"), untimed=True)


def test_seconds_of_the_day_are_not_excel_days(load):
    with pytest.raises(InvalidError, match="36000"):
        load(table("36000", "36001"))


def test_an_unknown_zone(load):
    with pytest.raises(InvalidError, match="--timezone"):
        load(table("2026-05-13"), timezone="Berlin")
