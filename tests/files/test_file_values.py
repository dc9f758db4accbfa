import pytest

from faultwatch.app.errors import InvalidError, TooLargeError


def table(header, *rows):
    lines = [f"2026-05-13 10:{n // 60:02}:{n % 60:02};{row}" for n, row in enumerate(rows)]
    return "\n".join([f"time;{header}", *lines])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "1.234"], [1.5, 1.234]),
        (["1,5", "1.234"], [1.5, 1234]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1,234"], [1234.5, 1.234]),
        (["0.123", "1.234"], [0.123, 1.234]),
        (["1\u00a0234,5", "1 234"], [1234.5, 1234]),
        (["1'234.5", "12,34,567.5"], [1234.5, 1234567.5]),
        (["1,5E-3", "1,234"], [0.0015, 1.234]),
        (["−1.5", "(2.5)", "3.5-", '="4.5"', "\uff15\uff0e\uff15"], [-1.5, -2.5, -3.5, 4.5, 5.5]),
        (["ON", "off", "True", "FALSE"], [1, 0, 1, 0]),
        (["0.1000000000000000055511151231257827", "5e-324"], [0.1, 5e-324]),
    ],
)
def test_numbers(load, cells, expected):
    assert load(table("p", *cells)).values == {"p": expected}


def test_a_mark_that_nothing_settles_needs_the_option(load):
    text = table("p", "12", "1.234")
    with pytest.raises(InvalidError, match=r"Line 3: '1.234' could be 1.234 or 1234.*--decimal"):
        load(text)
    assert load(text, decimal=".").values["p"] == [12, 1.234]
    assert load(text, decimal=",").values["p"] == [12, 1234]
    assert load(text.replace(";", ",")).values["p"] == [12, 1.234]


def test_a_column_with_the_other_mark_stops_the_file(load):
    with pytest.raises(InvalidError, match=r"Line 3: '2,5' in 'b'.*--decimal"):
        load(table("a;b", "1.5;2,500", *["1.5;2,5"] * 3))


def test_status_words_are_missing_and_named(load):
    read = load(table("a;b", "1;Bad Data", "2;unavailable", "3;?", "4;Tripped", "5;7", "NaN;8"))
    assert read.values == {"a": [1, 2, 3, 4, 5, None], "b": [None] * 4 + [7, 8]}
    assert "'Bad Data'" in read.notes
    assert read.table.lost == 0


@pytest.mark.parametrize("cell", ["1.2.3", "1e999", "1_0", "2,5"])
def test_a_garbled_number_is_reported(load, cell):
    read = load(table("a;b", "1.5;1", f"{cell};2", "2.5;3"))
    assert read.values == {"a": [1.5, None, 2.5], "b": [1, 2, 3]}
    assert read.table.lost == 1
    assert read.table.problems[0].startswith(f"Line 3: {cell!r} in 'a'")


def test_units_in_the_cells(load):
    read = load(table("a;line", "1.5 kW;1A", "2.5kW;2C"))
    assert (read.values, read.table.units) == ({"a": [1.5, 2.5]}, {"a": "kW"})
    with pytest.raises(InvalidError, match=r"Line 3.*'1.2 kW'"):
        load(table("a", "900 W", "1.2 kW"))


def test_counters_and_text_are_left_out_but_run_hours_stay(load):
    rows = [f"{n + 1};{n};{word};{n * 7 % 3};" for n, word in enumerate(["a", "b", "7", "c"])]
    read = load(table("No.;Run hours;Note;n;Spare", *rows))
    assert list(read.values) == ["Run hours", "n"]
    assert all(f"'{name}'" in read.notes for name in ("No.", "Note", "Spare"))


def test_a_sensor_that_starts_late_is_kept(load):
    assert load(table("a;b", *["1;"] * 1500, "1;2,5")).values["b"][-1] == 2.5


def test_labels(load):
    cells = ["0", "", "normal", "1.0", "TRUE", "Bearing wear", "3"]
    read = load(table("a;state;changepoint", *(f"5;{cell};0" for cell in cells)), labels="state")
    assert read.labels == [None, None, None, "", "", "Bearing wear", "3"]
    assert list(read.values) == ["a"]
    assert "Left out 'changepoint'" in read.notes


def test_a_label_column_read_as_a_sensor_is_pointed_out(load):
    assert "--labels anomaly" in load(table("a;anomaly", "5;0")).notes


def test_exclude(load):
    assert list(load(table("a;b", "1;2"), exclude=("B",)).values) == ["a"]
    assert list(load(table("tag;value", "a;2", "b;3"), exclude=("a",)).values) == ["b"]
    with pytest.raises(InvalidError, match=r"'c'.*--exclude"):
        load(table("a;b", "1;2"), exclude=("c",))


def test_too_many_sensors(load):
    with pytest.raises(TooLargeError):
        load(table("a;b;c", "1;2;3"), max_sensors=2)
    with pytest.raises(TooLargeError):
        load(table("tag;value", *(f"s{n};1" for n in range(50))), max_sensors=2)


def test_equal_times_merge_and_the_last_value_wins(load):
    rows = ["10:01,1,", "10:00,5,6", "10:01,,2", "10:00,5,6", "10:01,3,"]
    read = load("time,a,b\n" + "\n".join(f"2026-05-13 {row}" for row in rows))
    assert read.values == {"a": [5, 3], "b": [6, 2]}
    assert (read.table.rows, read.table.lost) == (5, 1)
    assert read.table.problems[0].startswith("Line 2: 'a' is 1.0")
    assert "line 6 gives 3.0" in read.table.problems[0]


def test_problems_are_capped_but_all_counted(load):
    read = load("time,a\n" + "".join(f"2026-05-13 10:{n // 2:02},{n}\n" for n in range(100)))
    assert (read.table.lost, len(read.table.problems)) == (50, 20)
