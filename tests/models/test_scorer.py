"""What the service relies on: stateless finite scores, explanations, and storage."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import plants
from faultwatch.models import storage
from faultwatch.models.scorer import Scorer
from tests.models.helpers import fit, flagged, seeded, shifted


@pytest.fixture(scope="module")
def correlated():
    X = plants.correlated(6000, seeded())
    return fit(X[:3000], times=np.arange(3000.0)), X[3000:]


@pytest.fixture(scope="module")
def everything():
    """Regimes, a set point, a counter, a later sensor and a fault; then readings with holes."""
    random = seeded()
    running, weather = plants.switching(2400, 2, 100, random), plants.wandering(2400, 1, 50, random)
    X = np.c_[plants.pump(running, random), weather, np.arange(2400), random.normal(size=2400)]
    X[:, 2] += X[:, 4]
    X[:1000, 6] = np.nan
    y = np.where(np.arange(2000) // 50 == 30, -1, 1)
    X[1500:1550, 3] += 1
    times = np.arange(2400.0) + 1000 * (np.arange(2400) > 2100)
    names, context = np.where(y < 0, "bearing", None), np.arange(7) == 4
    scorer = fit(X[:2000], y, times=times[:2000], fault_names=names, context=context)
    X[2150:2200, 1] = X[2230, :] = X[2280:2290, 4] = np.nan
    X[2300:2330, 4] += 8
    X[2350, 0] = 1e300
    return scorer, X[2000:], times[2000:]


def test_rows_score_the_same_singly_and_in_a_batch(everything):
    scorer, X, times = everything
    starts = np.maximum(np.arange(len(X)) - scorer.window, 0)
    singly = [scorer.score(X[s : i + 1], times[s : i + 1], i - s)[0] for i, s in enumerate(starts)]
    np.testing.assert_allclose(singly, scorer.score(X, times), rtol=1e-9, atol=1e-9)


def test_a_stored_model_scores_bit_for_bit_the_same(everything):
    scorer, X, times = everything
    loaded = Scorer.loads(scorer.dumps())
    np.testing.assert_array_equal(loaded.score(X, times), scorer.score(X, times))
    np.testing.assert_array_equal(loaded.sigma_ratio, scorer.sigma_ratio)
    assert (loaded.faults, loaded.mu, loaded.window) == (48, 1.0, scorer.window)


def test_a_model_stored_in_format_1_converts_and_keeps_its_verdicts():
    """The file holds a model with every part that the format has, readings, and their scores."""
    with np.load(Path(__file__).with_name("format_1.npz")) as stored:
        scorer, before = Scorer.loads(stored["model"].tobytes()), stored["scores"]
        now = scorer.score(stored["X"], stored["times"])
    assert (now[before < 1] > 1).mean() < 0.02
    assert (now[90:] > 1).all() and (before[90:] > 1).all()
    assert Scorer.loads(scorer.dumps()).faults == scorer.faults > 0


def test_a_newer_format_and_other_bytes_are_refused(everything, monkeypatch):
    monkeypatch.setattr(storage, "FORMAT", storage.FORMAT + 1)
    newer = everything[0].dumps()
    monkeypatch.undo()
    with pytest.raises(ValueError, match="Upgrade"):
        Scorer.loads(newer)
    for junk in (b"", b"junk", newer[:100]):
        with pytest.raises(ValueError, match="not a stored"):
            Scorer.loads(junk)


def test_the_same_data_gives_the_same_model():
    X = plants.on_off(1000, seeded())
    assert fit(X).dumps() == fit(X.copy()).dumps()


def test_explanations_are_finite_and_context_has_no_share(everything):
    scorer, X, times = everything
    why = scorer.explain(X, times, skip=10)
    assert why.shares.shape == why.expected.shape == why.spread.shape == (len(X) - 10, 7)
    assert np.isfinite([why.expected, why.spread]).all()
    np.testing.assert_allclose(why.shares.sum(axis=1), 1)
    assert not why.shares[:, 4].any()
    assert not why.shares[140:190, 1].any()


def test_no_rows_give_no_scores(everything):
    scorer, X, _ = everything
    assert scorer.score(X[:0]).shape == scorer.score(X[:5], skip=5).shape == (0,)
    assert scorer.explain(X[:0]).shares.shape == (0, 7)
    assert scorer.resembles(X[:0]) is None


def test_the_score_keeps_growing_and_stays_finite(correlated):
    scorer, X = correlated
    sizes = [5, 10, 1e3, 1e9, 1e300]
    scores = [scorer.score(shifted(X[:40], 3, size, -1))[-1] for size in sizes]
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()
    assert scores[0] > 1


@pytest.mark.parametrize("size", [2, 30])
def test_the_faulty_one_of_20_correlated_sensors_comes_first(correlated, size):
    scorer, X = correlated
    for sensor, healthy in enumerate(X[:2000].reshape(20, 100, 20)):
        faulty = shifted(healthy, sensor, size, slice(40, None))
        why, outliers = scorer.explain(faulty, skip=40), scorer.score(faulty, skip=40) > 1
        assert (why.shares[outliers].argmax(axis=1) == sensor).mean() >= 0.9
        assert (np.abs(why.expected - healthy[40:]) < why.spread).mean() > 0.98
        assert (why.spread < 1.5).all()


def test_a_gap_is_no_anomaly_and_a_fault_after_it_is_caught():
    random = seeded()
    X = plants.wandering(4100, 3, 50, random)
    scorer = fit(X[:4000], times=np.arange(4000.0))
    apart = np.vstack([X[:50] - X[49] + 1.5, X[4000:] - X[4000] - 1.5])[:60]
    times = np.arange(60.0) + 86_400 * (np.arange(60) >= 50)
    assert (scorer.score(apart, times)[50:] < 1).all()
    assert scorer.score(shifted(apart, 0, 15, slice(50, None)), times)[50] > 1


@pytest.mark.parametrize("plant", [plants.correlated, plants.on_off, plants.duplicated])
def test_scoring_carries_on_while_a_sensor_dies_and_returns(plant):
    X = plant(5000, seeded())
    scorer, later = fit(X[:3000]), X[3000:]
    later[np.arange(2000) % 200 < 100, 0] = np.nan
    assert flagged(scorer, later) < 0.01
    later[:, 0] = np.nan
    assert flagged(scorer, shifted(later, 2, 8)) > 0.95


def test_a_counter_is_scored_as_a_rate_and_expected_in_its_own_units():
    X = plants.counters(4000, seeded())
    scorer, later = fit(X[:2000]), X[2000:]
    assert scorer.counters.tolist() == [False, False, True, True, True]
    assert np.abs(scorer.explain(later).expected[:, 2] - later[:, 2]).max() < 0.01

    later[1000:, 2:] -= later[1000, 2:]  # a reset
    assert flagged(scorer, later) < 0.01
    later[:, 2] = 5.0
    assert flagged(scorer, later) > 0.95


def test_a_counter_keeps_its_rate_when_readings_come_unevenly():
    random = seeded()
    times = np.cumsum(random.uniform(1, 3, 1500))
    X = np.c_[times / 3600, random.normal(size=1500)]
    scorer = fit(X[:1000], times=times[:1000])
    slower = np.c_[5 * X[1000:, 0], X[1000:, 1]]
    assert (scorer.score(slower, 5 * times[1000:]) > 1).mean() < 0.01
