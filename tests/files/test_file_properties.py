"""Seeded random files: what was written comes back, and damage raises only our own errors."""

import contextlib
import csv
import gzip
import io
import random
import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.inputs.files import FileOptions, plausibility, read_file, reader, spool

START = datetime(2026, 5, 13, tzinfo=UTC)
FORMATS = ["%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%d %b %Y %H:%M:%S"]


def export(rng):
    """A file in a random style, the values it should give by (time, sensor), and its lost rows."""
    long, mark, pattern = rng.random() < 0.5, rng.choice(".,"), rng.choice(FORMATS)
    names = ["Druck", "Öl °C", "flow; total", "a,b"][: rng.randint(1, 4)]
    rows = [["Plant export"]] * rng.randint(0, 2)
    rows.append(["Timestamp", *(["Tag", "Value"] if long else names)])
    written = []
    for _ in range(rng.randint(30, 400)):
        moment = START + timedelta(seconds=997 * rng.randrange(200))
        own = [rng.choice(names)] if long else names
        values = {n: rng.gauss(0, 10 ** rng.randint(-6, 6)) for n in own if rng.random() < 0.8}
        cells = [
            repr(values[name]).replace(".", mark) if name in values else rng.choice(["", "Bad"])
            for name in own
        ]
        rows.append([moment.strftime(pattern), *own * long, *cells])
        written.append({(int(moment.timestamp()) * 10**6, n): v for n, v in values.items()})
    expected = {key: value for row in written for key, value in row.items()}
    lost = sum(any(expected[key] != value for key, value in row.items()) for row in written)
    text = io.StringIO()
    end = rng.choice(["\n", "\r\n", "\r"])
    csv.writer(text, delimiter=rng.choice(",;\t|"), lineterminator=end).writerows(rows)
    data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(data, mtime=0) if rng.random() < 0.2 else data, expected, lost


@pytest.mark.parametrize("seed", range(40))
def test_what_was_written_comes_back(load, monkeypatch, seed):
    monkeypatch.setattr(reader, "BATCH_CELLS", 1)  # so that small files are sorted on disk too
    monkeypatch.setattr(spool, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(plausibility, "_FEW_ROWS", 10**6)  # some of these lose most of their rows
    data, expected, lost = export(random.Random(seed))
    read = load(data)
    found = {
        (time, name): value
        for name, values in read.values.items()
        for time, value in zip(read.micros, values, strict=True)
        if value is not None
    }
    assert (found, read.table.lost) == (expected, lost)


def damage(rng):
    data = bytearray(export(rng)[0][: rng.choice([60, 200, 1000])])
    pieces = [b'"', b",", b";", b"\n", b"\0", b"\xff", b":", b"-", b" ", b"9" * 30, b"e", b"time"]
    for _ in range(rng.randint(1, 12)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.randint(0, 8)] = rng.choice([*pieces, b"", rng.randbytes(2)])
    return bytes(data)


def test_damage_raises_only_our_own_errors(load):
    rng = random.Random(0)
    for _ in range(200):
        with contextlib.suppress(InvalidError, TooLargeError):
            load(damage(rng), untimed=rng.random() < 0.3, timezone="Europe/Berlin")


def test_chunks_have_the_size_asked_for_and_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(spool, "BLOCK_BYTES", 1000)
    text = "time,tag,value\n" + "".join(f"{1778682600 + n // 2},s{n % 2},{n}\n" for n in range(500))
    with read_file(text.encode(), FileOptions()) as table:
        assert [len(chunk.times) for chunk in table.chunks(100)] == [100, 100, 50]
        (whole,) = table.chunks(250)
    assert whole.values.ravel().tolist() == list(range(500))
    assert whole.labels is None


def test_memory_does_not_follow_the_length_of_a_shuffled_file(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_CELLS", 4000)
    monkeypatch.setattr(spool, "BLOCK_BYTES", 100_000)

    def peak(rows):
        times = 1778682600 + np.random.default_rng(0).permutation(rows)
        path = tmp_path / f"{rows}.csv"
        path.write_text("time,a\n" + "".join(f"{time},1.5\n" for time in times))
        tracemalloc.start()
        try:
            with read_file(path, FileOptions()) as table:
                assert sum(len(chunk.times) for chunk in table.chunks(1000)) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    short = peak(20_000)
    assert peak(80_000) - short < 60_000 * 8  # less than the added rows' times alone
