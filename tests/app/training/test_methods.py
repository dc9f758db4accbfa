"""The SVM and both papers' methods do real work: each test also runs with its method switched off."""

import numpy as np
import pytest

from benchmarks import plants
from faultwatch.models import detector, training
from faultwatch.models.novelty import curves
from faultwatch.models.svm.imputation import Donors
from tests.plant import Feed

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def turbine(wind, random):
    power = 2000 / (1 + np.exp(-1.2 * (wind - 8)))
    return np.c_[wind, power + 20 * random.normal(size=len(wind))]


@pytest.mark.parametrize("svm", [True, False])
def test_the_svm_catches_a_point_inside_both_ranges_and_off_the_curve(api, monkeypatch, svm):
    if not svm:
        monkeypatch.setattr(curves, "CURVE_GAIN", 1e-9)
    random, feed = np.random.default_rng(0), Feed(api, ["wind", "power"])
    wind = np.clip(8 + 4 * plants.wandering(7000, 1, 20, random)[:, 0], 0, 18)
    feed.baseline(turbine(wind[:5000], random))
    feed.send(turbine(wind[5000:], random))
    assert api.alarms() == []
    feed.send(turbine(12 + random.normal(size=150) / 3, random) - [0, 450])
    assert len(api.alarms(state="active")) == svm


def missed_by_a_new_sensor(api, name, seed, afresh=False):
    """A sensor that follows another along a curve is added, and has 40 samples. Returns the share
    of readings judged wrongly, among healthy ones and among those that are off the curve."""
    random = np.random.default_rng(seed)
    load = random.uniform(-1, 1, 2040)
    X = np.c_[load, random.normal(size=(2040, 2)), np.cos(3 * load) + random.normal(size=2040) / 30]
    feed = Feed(api, "abcd", name=name)
    if afresh:
        feed.baseline(X[990:1040])
    else:
        feed.baseline(X[:1000, :3])
        feed.stream(X[1000:1040])
    api.post(f"/assets/{name}/models/{api.settle(name)['model']}/activate")
    healthy = feed.flags(X[1040:1540])
    return healthy.mean() + 1 - feed.flags(X[1540:] + np.array([0, 0, 0, 0.7])).mean()


def test_the_nearest_neighbour_fill_beats_random_donors_and_starting_afresh(api, monkeypatch):
    def errors(way, **keywords):
        return np.mean([missed_by_a_new_sensor(api, f"{way}{s}", s, **keywords) for s in range(4)])

    nearest, afresh = errors("nearest"), errors("afresh", afresh=True)
    draw = np.random.default_rng(0).choice
    monkeypatch.setattr(Donors, "estimate", lambda self, X: draw(self.values, len(X)))
    assert nearest < 0.5 * min(afresh, errors("random"))


def test_filled_readings_show_the_values_that_training_used(api, monkeypatch):
    used, estimate = [], Donors.estimate
    monkeypatch.setattr(Donors, "estimate", lambda *a: used.append(estimate(*a)) or used[-1])
    X, feed = plants.correlated(1100, np.random.default_rng(0), 4), Feed(api, "abcd")
    feed.baseline(X[: training.SOURCE_ROWS, :3])
    feed.stream(X[1000:1080])
    trained_with = used[-1].tolist()
    feed.send(X[1080:])
    assert [item["filled"]["d"] for item in api.stored(filled=True)[:1000]] == trained_with


@pytest.mark.parametrize("grkneg", [True, False])
def test_grkneg_halves_the_misses_of_a_subtle_fault_in_several_sensors(api, monkeypatch, grkneg):
    if not grkneg:
        monkeypatch.setattr(detector, "learn_faults", lambda scorer, *_: scorer)
    X, feed = plants.correlated(7400, np.random.default_rng(1)), Feed(api, map(str, range(20)))
    fault = np.r_[0.3, -0.3, 0.3, -0.3, np.zeros(16)]
    feed.baseline(X[:5000])
    start = feed.time
    before = 1 - feed.flags(X[5000:5400] + fault).mean()
    api.label(asset="pump", start=start, end=feed.time - 1, kind="fault", name="rub")
    assert feed.flags(X[5400:7000])[50:].mean() < 0.01
    after = 1 - feed.flags(X[7000:] + fault).mean()
    assert (after < before / 2) == grkneg
    assert [alarm["resembles"] for alarm in api.alarms(state="active")] == ["rub"] * grkneg
