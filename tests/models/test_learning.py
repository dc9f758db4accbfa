"""Labels, new sensors and maintenance."""

import numpy as np
import pytest

from benchmarks import plants
from benchmarks.detector import label_rates, new_sensor_rates
from faultwatch.models import Detector, sigma
from tests.models.helpers import fit, flagged, seeded, shifted


def test_one_label_halves_the_misses_of_a_subtle_fault():
    before, after, _, false_alarms = label_rates(
        plants.correlated, np.repeat([0.3, 0], [3, 17]), seed=0
    )
    assert before > 0.5
    assert after < before / 2
    assert false_alarms < 0.003


@pytest.fixture(scope="module")
def two_faults():
    X, names = plants.correlated(4000, seeded(), d=8), np.full(3000, None)
    names[2500:2560], names[2800:2860] = "leak", "bearing"
    X[2500:2560, 0] -= 3
    X[2800:2860, 4:6] += 30
    return fit(X[:3000], np.where(names.astype(bool), -1, 1), fault_names=names), X[3000:]


def test_a_fault_is_named_when_it_recurs_and_another_is_not(two_faults):
    scorer, X = two_faults

    def resembles(sensors, size):
        return scorer.resembles(shifted(X[:70], sensors, size, slice(40, None)), skip=40)

    assert scorer.faults > 0
    assert [resembles(0, -3), resembles(0, -6), resembles([4, 5], 20)] == ["leak"] * 2 + ["bearing"]
    assert [resembles(0, 3), resembles(2, 5), resembles(0, 0)] == [None] * 3


def test_wild_readings_in_any_direction_are_still_flagged_after_a_label(two_faults):
    scorer, X = two_faults
    wild = 20 * np.vstack([np.eye(8), -np.eye(8)])
    assert all(scorer.score(X[:1] + step)[0] > 1 for step in wild)
    assert flagged(scorer, X) < 0.01


def test_a_fault_that_predates_a_sensor_says_nothing_about_it():
    X, y = plants.independent(3000, seeded(), d=4), np.ones(2000)
    X[500:600, 0] += 3
    y[500:600] = -1
    X[:1000, 3] = np.nan
    scorer = fit(X[:2000], y, fault_names=np.where(y < 0, "leak", None))
    assert scorer.resembles(shifted(X[2000:2100], [0, 3], [3, 20])) == "leak"
    assert scorer.resembles(shifted(X[2000:2100], 3, 20)) is None


@pytest.mark.parametrize("size", [2, 4, 100])
@pytest.mark.parametrize("lead_in", [0, 40])
def test_thirty_readings_labelled_normal_end_a_lasting_step(size, lead_in):
    healthy = plants.correlated(7000, seeded())
    X = shifted(healthy, 2, size, slice(4000, None))
    assert flagged(fit(X[:3000]), X[4030:]) > 0.9

    rows = np.r_[:3000, 4000 - lead_in : 4030]
    scorer = fit(X[rows], times=rows, weights=np.repeat([1, 0, 10], [3000, lead_in, 30]))
    assert flagged(scorer, X[4030:], skip=40) < 0.01
    assert flagged(scorer, healthy[4030:]) < 0.01
    assert flagged(scorer, shifted(X[4030:], 1, 4)) > 0.9
    assert flagged(scorer, shifted(X[4030:], 2, 6)) > 0.9


def test_a_label_of_normal_overrules_a_fault_that_shared_its_shift():
    X, y, weights = plants.independent(7000, seeded()), np.ones(5200), np.ones(5200)
    X[5000:, 0] += 1.5
    X[5000:5100, 1] += 1
    y[5000:5100], weights[5100:5140], weights[5140:] = -1, 0, 10
    assert flagged(fit(X[:5100], y[:5100]), X[5200:]) > 0.4
    assert flagged(fit(X[:5200], y, weights=weights), X[5200:]) < 0.05


def test_rows_of_weight_zero_are_not_learnt():
    X = shifted(plants.independent(2000, seeded()), 0, 6, slice(1000, None))
    assert flagged(fit(X, weights=np.repeat([1, 0], 1000)), X[1000:]) > 0.95


def test_balanced_mode_learns_from_five_faults_and_passes_nothing_far_out():
    random = seeded()
    X, y = random.normal(size=(105, 6)), np.repeat([1, -1], [100, 5])
    X[y < 0, :2] += 2
    detector = Detector("balanced", sequential=False).fit(X, y)
    later, far = random.normal(size=(2, 1000, 6))
    hits = (detector.predict(later) > 0).mean() * (detector.predict(shifted(later, [0, 1], 2)) < 0)
    assert np.sqrt(hits.mean()) > 0.8
    assert (detector.predict(20 * far / np.linalg.norm(far, axis=1, keepdims=True)) < 0).all()


@pytest.mark.parametrize(("n", "new_misses"), [(5, 1.0), (50, 0.6), (400, 0.53)])
def test_the_multitask_data_keeps_its_false_alarm_rate(n, new_misses):
    plain, rotated = (
        np.mean([new_sensor_rates(n, angle, seed) for seed in range(100)], axis=0)
        for angle in (0, np.pi / 6)
    )
    assert max(plain[0], rotated[0]) <= 0.125
    assert plain[1] <= new_misses
    assert plain[2] <= 0.29


def add_sensor(X, at):
    X = X.copy()
    X[:at, -1] = np.nan
    return X


@pytest.mark.parametrize("n", [5, 40, 500])
def test_a_new_sensor_gains_its_say_as_samples_arrive(n):
    X = plants.independent(4000, seeded(), d=5)
    scorer = fit(add_sensor(X[: 1000 + n], 1000), learn_until=[999] * 4 + [np.inf])
    np.testing.assert_allclose(scorer.sigma_ratio, [1, 1, 1, 1, sigma(n, c1=1)])
    assert flagged(scorer, X[2000:]) < 0.01
    assert flagged(scorer, shifted(X[2000:], 4, 12)) > 0.95
    assert (flagged(scorer, shifted(X[2000:], 4, 2.2)) > 0.9) == (n == 500)


def test_a_slow_sensor_counts_few_samples_until_its_learning_period_has_gone():
    random = seeded()
    X = add_sensor(np.c_[random.normal(size=1500), plants.wandering(1500, 1, 100, random)], 1000)
    assert fit(X).samples[1] < 30
    assert fit(X, progress=[1, 0.5]).samples[1] == 200
    assert fit(X, progress=[1, 1]).sigma_ratio[1] == 1


def test_a_sensor_that_starts_a_few_rows_late_is_not_new():
    assert fit(add_sensor(plants.independent(200, seeded()), 6)).sigma_ratio[-1] == 1


def test_the_old_sensors_stay_frozen_while_a_new_one_learns():
    X = shifted(plants.independent(2000, seeded(), d=4), 0, 4, slice(1000, None))
    scorer = fit(add_sensor(X, 1000), learn_until=[999, 999, 999, np.inf])
    assert flagged(scorer, X[1000:]) > 0.95


@pytest.mark.parametrize("n", [50, 1000])
def test_a_sensor_added_in_one_regime_is_quiet_in_the_other(n):
    random = seeded()

    def readings(running):
        heat = 5 + 20 * running + 0.3 * random.normal(size=len(running))
        return np.c_[plants.pump(running, random), heat]

    X = add_sensor(readings(np.r_[plants.switching(3000, 2, 150, random), np.ones(n)]), 3000)
    scorer = fit(X, learn_until=[2999] * 4 + [np.inf])
    assert flagged(scorer, readings(plants.switching(3000, 2, 150, random))) < 0.01
    assert flagged(scorer, shifted(readings(np.ones(300)), 4, 5)) > 0.95


def test_a_changed_machine_settles_sooner_than_one_started_afresh():
    X = shifted(plants.correlated(6000, seeded()), 2, 4, slice(3000, None))
    later = X[4000:]

    def errors(scorer):
        return flagged(scorer, later) + 1 - flagged(scorer, shifted(later, 1, 2))

    assert errors(fit(X[:3020], tasks=np.arange(3020) >= 3000, task_progress=0.0)) < 0.03
    assert errors(fit(X[3000:3020])) > 0.1


def test_mu_falls_and_the_machine_as_it_was_is_forgotten():
    X = shifted(plants.independent(3000, seeded()), 0, 6, slice(2000, None))
    scorers = [
        fit(X[: 2000 + n], tasks=np.arange(2000 + n) >= 2000, task_progress=n / 1000)
        for n in (1, 100, 500, 1000)
    ]
    mu = [scorer.mu for scorer in scorers]
    assert mu[0] > 0.99 > mu[1] > mu[2] > mu[3] == 0
    assert flagged(scorers[1], X[:2000]) < 0.01
    assert flagged(scorers[3], X[:2000]) > 0.95
