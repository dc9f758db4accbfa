"""Reducing readings for a chart loses no spike, invents none, and keeps gaps."""

from contextlib import closing

import numpy as np
import pytest

from faultwatch.app.assets import records as assets
from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.ingest.pipeline import Ingest
from faultwatch.app.queries import charts
from faultwatch.app.times import SECOND
from tests.dashboard.tools import take
from tests.plant import START


@pytest.fixture
def db(database):
    with closing(Database(database, durable=False)) as opened:
        migrate(opened)
        yield opened


def reduce(db, slots, start, end, buckets):
    with db.read() as tx:
        return charts.reduce(tx, assets.load(tx, "pump"), slots, int(start), int(end), buckets)[1:]


@pytest.mark.parametrize("raw_rows", [0, 2000, charts.RAW_ROWS])
def test_each_point_is_exactly_the_extremes_of_its_readings(db, monkeypatch, raw_rows):
    monkeypatch.setattr(charts, "RAW_ROWS", raw_rows)
    monkeypatch.setattr(charts, "PAGE_CELLS", 3000 if raw_rows else 30)
    random = np.random.default_rng(raw_rows)
    steps = random.choice([1, 3, 5000], 12_000, p=[0.9, 0.099, 0.001])
    times = (START + steps.cumsum()) * SECOND
    values = random.standard_cauchy((len(times), 3))  # spikes of every size, both ways
    values[random.random(len(times)) < 0.97, 1] = np.nan  # a slow sensor
    values[:7000, 2] = np.nan  # and a new one
    ingest, late = Ingest(db), np.arange(len(times)) % 1000 < 30
    for part in np.array_split(np.flatnonzero(~late), 7):
        take(ingest, "pump", times[part], values[part][:, : 2 + (part[-1] >= 7000)])
    take(ingest, "pump", times[late], values[late])
    take(ingest, "pump", times[-1:] + SECOND, values[:1])
    times, values = np.append(times, times[-1] + SECOND), np.vstack([values, values[:1]])

    ranges = [(times[0], times[-1]), (times[-1], times[-1] + 9), (0, times[0] - 1)]
    ranges += [np.sort(random.choice(times, 2)) + random.integers(2) for _ in range(15)]
    for start, end in ranges:
        buckets = int(random.choice([10, 80, 600]))
        for slot, trace in enumerate(reduce(db, [0, 1, 2], start, end, buckets)):
            inside = (times >= start) & (times <= end) & ~np.isnan(values[:, slot])
            when, truth = times[inside] / 1000, values[inside, slot]
            assert len(trace["first"]) <= buckets
            covered = 0
            for first, last, low, high in zip(
                *(trace[key] for key in ("first", "last", "low", "high")), strict=True
            ):
                own = truth[(when >= first) & (when <= last)]
                assert (low, high) == (own.min(), own.max())
                covered += len(own)
            assert covered == len(truth)


@pytest.mark.parametrize("raw_rows", [600, charts.RAW_ROWS])
def test_a_gap_inside_a_block_breaks_the_line_and_a_slow_pace_does_not(db, monkeypatch, raw_rows):
    monkeypatch.setattr(charts, "RAW_ROWS", raw_rows)
    seconds = np.arange(10_000)
    seconds[5100:] += 2000
    values = np.ones((len(seconds), 2))
    values[np.arange(len(seconds)) % 60 > 0, 1] = np.nan
    times = (START + seconds) * SECOND
    take(Ingest(db), "pump", times, values)

    quick, slow = reduce(db, [0, 1], times[0], times[-1], 600)
    (after,) = quick["breaks"]
    assert (quick["last"][after - 1], quick["first"][after]) == tuple(times[5099:5101] / 1000)
    assert len(slow["breaks"]) == 1
