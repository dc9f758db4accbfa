from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from faultwatch.app.assets import readings
from faultwatch.app.assets import records as assets
from faultwatch.app.db import encoding, summaries
from faultwatch.app.db import rows as stored
from faultwatch.app.db.encoding import Rows
from faultwatch.app.times import EARLIEST, LATEST
from tests.plant import Pump

DECIMALS = st.decimals(-1000, 1000, places=3).map(float)


def bits(rows):
    return [part.tobytes() for part in (rows.times, rows.values, rows.scores, rows.models)]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.data(), st.integers(1, 40), st.integers(1, 4), st.sampled_from([st.floats(), DECIMALS]))
def test_any_values_come_back_bit_for_bit(data, count, width, usual):
    table = data.draw(arrays(float, (count, 2 + width), elements=usual | usual | st.floats()))
    times = data.draw(st.sets(st.integers(EARLIEST, LATEST), min_size=count, max_size=count))
    rows = Rows(np.array(sorted(times)), table[:, 2:], table[:, 0], table[:, 1])
    for encode in (encoding.plain, encoding.packed):
        assert bits(encoding.decode([(count, encode(rows))], width)) == bits(rows)


def test_decimal_readings_take_a_few_bytes_each():
    values = (50 + np.random.default_rng(0).normal(size=(1000, 8))).round(3)
    values[::7, 0], values[5, 1] = np.nan, 0.1 + 0.2
    rows = Rows(np.arange(1000) * 10**6, values, np.full(1000, np.nan), np.full(1000, np.nan))
    assert len(encoding.packed(rows)) < 1000 * 20


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_writes_and_deletions_reads_back_as_a_dictionary_would(db, seed):
    random, truth = np.random.default_rng(seed), {}
    with db.write() as tx:
        assets.create(tx, ["pump"])
        asset = assets.load(tx, "pump")
        assets.add_sensors(tx, asset, ["a"])
        for _ in range(60):
            start, size = int(random.integers(8000)), int(random.choice([1, 3, 100, 1500]))
            if (action := random.choice(["append", "append", "overwrite", "erase"])) == "erase":
                gone = [time for time in truth if start <= time <= start + size]
                assert readings.erase(tx, asset, start, start + size) == len(gone)
                truth = {time: truth[time] for time in truth.keys() - gone}
            else:
                start = max(truth, default=0) + 1 if action == "append" else start
                rows = Rows(
                    start + 2 * np.arange(size),
                    *(random.random(s) for s in [(size, 1), size, size]),
                )
                asset.state.samples[0] += len(set(rows.times.tolist()) - truth.keys())
                truth |= dict(zip(rows.times.tolist(), rows.values[:, 0].tolist(), strict=True))
                if action == "append":
                    stored.insert(tx, readings.append(tx, asset, rows))
                else:
                    readings.overwrite(tx, asset, rows)

            start, end = sorted(random.integers(10_000, size=2).tolist())
            wanted = sorted(time for time in truth if start <= time <= end)
            assert stored.count(tx, asset.id, start, end) == len(wanted)
            for newest, expected in ((False, wanted[:size]), (True, wanted[-size:])):
                found = stored.read(tx, asset.id, 1, start, end, size, newest)
                assert (found.times.tolist(), found.values[:, 0].tolist()) == (
                    expected,
                    [truth[t] for t in expected],
                )
            packed = summaries.totals(tx, asset.id, 1, EARLIEST, LATEST)[0]
            assert (
                asset.readings
                == asset.state.samples[0]
                == packed + asset.state.unsummarised
                == len(truth)
            )
            assert packed == sum(time <= asset.state.summarised for time in truth)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_an_idle_sqlite_gives_its_log_back(api, db):
    api.send(Pump(sensors="abcdefgh").readings(25_000), history=True)
    api.settle()
    log = Path(f"{db.path}-wal")
    db.tidy()
    assert log.stat().st_size > 2**20
    db.tidy()
    assert log.stat().st_size == 0 and api.asset()["readings"] == 25_000
