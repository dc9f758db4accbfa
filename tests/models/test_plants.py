"""The defaults on plants of many kinds, with no labels."""

import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks import plants
from faultwatch.models import Detector
from faultwatch.models.preprocessing import sampling
from tests.fleet import Fan
from tests.models.helpers import fit, flagged, seeded, severe, shifted


@pytest.mark.parametrize("name", plants.PLANTS)
def test_health_is_quiet_and_a_step_is_caught(name):
    X = plants.PLANTS[name](9000, seeded(7))
    scorer, sensor = fit(X[:6000]), min(1, X.shape[1] - 1)
    assert flagged(scorer, X, skip=6000) < 0.02
    assert flagged(scorer, shifted(X[6000:6300], sensor, 6 * X[:, sensor].std())) > 0.9


def test_independent_readings_are_flagged_at_the_rate_asked():
    random = seeded()
    baseline, later = plants.independent(20_000, random), plants.independent(100_000, random)
    outliers = Detector().fit(baseline).predict(later) < 0
    assert 0.001 / 3 < outliers.mean() < 0.003
    assert np.convolve(outliers, np.ones(8)).max() < 8


@pytest.mark.parametrize("ramp", [0.01, 3])
def test_a_state_halfway_between_on_and_off_is_caught(ramp):
    random = seeded()
    X = plants.pump(plants.lagged(plants.switching(12_000, 2, 150, random), ramp), random)
    scorer = fit(X[:6000])
    assert flagged(scorer, X, skip=6000) < 0.01
    assert flagged(scorer, plants.pump(np.full(300, 0.5), random)) > 0.9


def test_slow_wear_ends_in_outliers():
    X = plants.wandering(25_000, 8, 5, seeded())
    outliers = fit(X[:5000]).score(shifted(X[5000:], 2, np.linspace(0, 6, 20_000))) > 1
    assert outliers[:1000].mean() < 0.01
    assert outliers[-1000:].mean() > 0.95


def test_a_sensor_that_gets_noisier_is_caught():
    X = plants.independent(4000, seeded())
    assert flagged(fit(X[:3000]), X[3000:] * np.r_[3.5, np.ones(7)]) > 0.9


def test_spikes_in_the_baseline_do_not_blind_it():
    random = seeded()
    X = plants.independent(5000, random)
    X[:4000:25] += random.choice([-1, 1], (160, 8)) * random.uniform(10, 30, (160, 8))
    scorer = fit(X[:4000])
    assert flagged(scorer, X[4000:]) < 0.01
    assert flagged(scorer, shifted(X[4000:], 2, 4)) > 0.95
    assert severe(scorer, X[:4000]) < 0.01


@pytest.mark.parametrize("ramp", [0.01, 30])
def test_one_incident_in_the_baseline_does_not_blind_it(ramp):
    X = plants.correlated(6000, seeded(), d=8)
    X[:, 0] += 10 * plants.lagged((np.arange(6000) // 100 == 20).astype(float), ramp)
    scorer = fit(X[:5000])
    assert flagged(scorer, X[5000:]) < 0.01
    assert flagged(scorer, shifted(X[5000:], 1, 2)) > 0.95


def test_a_short_baseline_is_humble_about_a_wandering_sensor_alone():
    random = seeded()
    X = np.c_[np.sqrt(np.arange(600) + 100), random.normal(size=600)]
    X[:, 0] += 0.1 * random.normal(size=600)
    scorer = fit(X[:200])
    assert flagged(scorer, X, skip=200) < 0.02
    assert flagged(scorer, shifted(X, 1, 4), skip=200) > 0.95


@pytest.mark.parametrize("value", [0.0, 5.0, -1e300])
def test_after_identical_readings_only_the_same_value_is_normal(value):
    scorer = fit(np.full((500, 2), value))
    later = np.full((50, 2), value)
    later[-1, 0] = 1.01 * value + 0.01
    assert (scorer.score(later) > 1).tolist() == [False] * 49 + [True]


def test_a_wild_value_in_the_baseline_does_no_harm():
    X = plants.independent(2000, seeded())
    X[100, 0], X[500, 0] = 1e300, -1e300
    scorer = fit(X[:1000])
    assert flagged(scorer, X[1000:]) < 0.01
    assert flagged(scorer, shifted(X[1000:], 0, 8)) > 0.95


def test_a_name_seen_once_or_never_has_no_weight():
    X = plants.independent(1000, seeded(), d=4)
    baseline = X[:500].copy()
    baseline[:, 2] = baseline[:498, 3] = np.nan
    scorer = fit(baseline, progress=np.ones(4))
    np.testing.assert_array_equal(scorer.sigma_ratio, [1, 1, np.nan, np.nan])
    np.testing.assert_array_equal(scorer.score(X * [1, 1, 1e6, 1e6]), scorer.score(X))


@pytest.mark.parametrize("unseen", [42, 62, 30])
def test_at_an_unseen_set_point_followers_are_not_blamed_and_the_rest_are_watched(unseen):
    random = seeded()
    X = np.c_[plants.set_points(4000, random), random.normal(size=4000)]
    scorer = fit(X, context=np.arange(5) == 0)
    speed = np.repeat([50.0, unseen, 50.0], 200)
    follows = np.c_[plants.driven(speed, random), random.normal(size=600)]
    assert severe(scorer, follows) == 0
    assert flagged(scorer, shifted(follows[240:400], 4, 5)) > 0.9


def test_sensors_that_all_fail_to_follow_a_set_point_cannot_vouch_for_each_other():
    random = seeded()
    scorer = fit(plants.set_points(4000, random), context=np.arange(4) == 0)
    assert flagged(scorer, shifted(plants.driven(np.full(200, 50.0), random), 0, -10)) > 0.9


def test_context_never_alarms_by_itself():
    X = plants.independent(3000, seeded(), d=4)
    scorer = fit(X[:2000], context=[True, False, False, False])
    for size in (30, 1e300):
        assert flagged(scorer, shifted(X[2000:], 0, size, slice(500, None))) < 0.01


def test_a_long_history_is_fitted_in_bounded_memory_and_keeps_its_labels(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 5000)
    X = plants.independent(400_000, seeded(), d=20)
    X[123_400:123_430, 0] += 10
    weights = np.where(X[:, 0] > 6.5, 5, 1)
    tracemalloc.start()
    scorer = fit(X, weights=weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert flagged(scorer, shifted(X[:500], 0, 10)) < 0.02


def test_one_sensors_bursts_do_not_blind_the_model_to_the_others():
    random = np.random.default_rng(0)
    X = random.normal(size=(16_000, 8))
    for start in random.integers(0, 15_000, 12):
        X[start : start + 30, 0] += random.uniform(5, 15) * np.hanning(30)
    scorer = Detector().fit(X[:8000]).scorer_
    assert (scorer.score(X, skip=8000) > 1).mean() < 0.01
    assert (scorer.score(random.normal(size=(500, 8)) + 2 * np.eye(8)[3]) > 1).mean() > 0.6


def test_a_sensor_with_a_firm_ceiling_is_caught_well_past_it():
    random = seeded()
    on = np.repeat(np.arange(40) % 2, random.integers(100, 400, 40)).astype(float)
    warmth = 20 + 40 * lfilter([0.03], [1, -0.97], on) + 0.3 * random.normal(size=len(on))
    X = np.c_[on * (50 + random.normal(size=len(on))), warmth]
    scorer = fit(X[:7000])
    running = np.tile(X[7000:][X[7000:, 1] > 59.5][:100], (2, 1))
    assert flagged(scorer, X, skip=7000) < 0.01 and flagged(scorer, shifted(running, 1, 5)) < 0.1
    assert flagged(scorer, shifted(running, 1, 20)) > 0.9


def test_a_new_sensor_is_judged_by_the_daily_load_after_one_day():
    random, phase = seeded(), 2 * np.pi * np.arange(9000) / 1440
    X = np.sin(phase)[:, None] * [20, 10, 6] + 0.3 * random.normal(size=(9000, 3))
    known = X[:7200].copy()
    known[:5760, 2] = np.nan
    scorer = Detector().fit(known, progress=[1, 1, 1 / 7]).scorer_
    assert flagged(scorer, X, skip=7200) < 0.01
    assert severe(scorer, shifted(X[7200:], 2, 5)) > 0.9


def test_one_sensor_among_many_is_not_lost_in_their_noise():
    random = seeded()
    X = lfilter([0.45], [1, -0.9], random.normal(size=(6000, 120)), axis=0)
    scorer = fit(X[:5000])
    assert flagged(scorer, X, skip=5000) < 0.01
    assert flagged(scorer, shifted(X[5000:], 7, 7)) > 0.6


def test_a_few_changes_of_set_point_in_a_short_baseline_earn_no_room_for_drift():
    fan = Fan(0)
    scorer = Detector().fit(fan.rows(600)).scorer_
    assert (scorer.score(fan.rows(200, flow=9))[50:] > 1).mean() > 0.95
