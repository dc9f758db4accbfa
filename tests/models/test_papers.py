"""The two estimators against their papers' plain matrix formulas."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.svm import OneClassSVM

from benchmarks.plants import multitask_rows
from faultwatch.models import GRKnegOneClassSVM, MultiTaskOneClassSVM, sigma
from faultwatch.models.svm import multitask
from faultwatch.models.svm.grkneg import ReferenceKernel
from faultwatch.models.svm.imputation import fill_nearest
from faultwatch.models.svm.solver import solve


def rbf(A, B, width):
    return np.exp(-cdist(A, B, "sqeuclidean") / (2 * width**2))


def algorithm_1(R, P, Y, width):
    """K_PY, as printed, with the centring step put right."""
    ones = np.ones((len(R), len(R))) / len(R)
    H, K_RR = np.eye(len(R)) - ones, rbf(R, R, width)
    values, U = np.linalg.eigh(H @ K_RR @ H)
    U, values = U[:, values > 1e-6], values[values > 1e-6]

    def centred(X):
        return H @ (rbf(R, X, width) - K_RR @ np.ones((len(R), len(X))) / len(R))

    return centred(P).T @ U @ np.diag(1 / values) @ U.T @ centred(Y)


def decision(gram, test_gram, nu):
    svm = OneClassSVM(kernel="precomputed", nu=nu, tol=1e-9).fit(gram)
    return svm.decision_function(test_gram) / svm.dual_coef_.sum()


def labelled(faults=6, seed=0):
    random = np.random.default_rng(seed)
    X = np.vstack([random.normal(size=(60, 3)), 3 + random.normal(size=(faults, 3))])
    return X, np.repeat([1, -1], [60, faults]), 2 * random.normal(size=(200, 3))


def with_new_sensor(n, seed=0):
    X = multitask_rows(120 + n, np.random.default_rng(seed))
    X[:120, 2] = np.nan
    return X


def test_the_feature_map_gives_the_kernel_of_algorithm_1():
    X, y, Y = labelled()
    kernel = ReferenceKernel(X[40:], 2.0)
    gram = kernel.features(X[y > 0]) @ kernel.features(Y).T
    np.testing.assert_allclose(gram, algorithm_1(X[40:], X[y > 0], Y, 2.0), atol=1e-8)


@pytest.mark.parametrize(
    ("variant", "references"), list(enumerate([60, 66, 6, 66, 66, 66, 66, 126, 36], start=1))
)
def test_each_grkneg_variant_decides_as_the_full_kernel_does(variant, references):
    X, y, Y = labelled()
    model = GRKnegOneClassSVM(0.2, s=0.5, variant=variant, random_state=0).fit(X, y)
    R, P = model.references_, X[y > 0]
    assert len(R) == references
    assert model.sigma_**2 == pytest.approx(0.5 * cdist(R, R, "sqeuclidean").mean())

    gram = algorithm_1(R, P, P, model.sigma_)
    assert np.linalg.eigvalsh(gram).min() > -1e-8
    expected = decision(gram, algorithm_1(R, P, Y, model.sigma_).T, 0.2)
    np.testing.assert_allclose(model.decision_function(Y), expected, atol=2e-3)


@pytest.mark.parametrize("variant", [3, 7])
@pytest.mark.parametrize("copies", [1, 5])
def test_grkneg_copes_with_one_fault_and_with_identical_ones(variant, copies):
    X, y, _ = labelled(copies)
    X[y < 0] = 3.0
    model = GRKnegOneClassSVM(variant=variant, random_state=0).fit(X, y)
    assert (model.predict(X[y < 0]) == -1).all()
    assert (model.predict(X[y > 0]) == 1).mean() > 0.8


def test_sigma_follows_equation_10_and_settles_at_400():
    def unscaled(n):
        return np.exp(6 / n ** (1 / 3)) * (4 / 3) ** (1 / 5) * n ** (-1 / 5)

    n = np.array([1, 5, 50, 399])
    np.testing.assert_allclose(sigma(n, 1.75), 1.75 * unscaled(n) / unscaled(400))
    assert sigma([0, 400, 10_000], 1.75).tolist() == [np.inf, 1.75, 1.75]


@pytest.mark.parametrize("mu", [0.0, 0.5, 1.0])
def test_the_same_sensors_follow_equations_5_and_6(mu):
    X, _, Y = labelled()
    task = np.repeat([0, 1, 2], 22)
    gram = rbf(X, X, 1.75) * np.where(task[:, None] == task, 1, mu)
    expected = decision(gram, rbf(Y, X, 1.75) * np.where(task == 2, 1, mu), 0.1)
    model = MultiTaskOneClassSVM(mu=mu).fit(X, task)
    np.testing.assert_allclose(model.decision_function(Y), expected, atol=1e-3)


def test_a_new_sensor_follows_equation_7():
    X, Y = with_new_sensor(30), multitask_rows(200, np.random.default_rng(1))
    filled = X.copy()
    filled[:120, 2] = X[120:, 2][cdist(X[:120, :2], X[120:, :2]).argmin(axis=1)]
    target = np.arange(150) >= 120

    def product(A):
        return rbf(A[:, :2], filled[:, :2], 1.75) * rbf(A[:, 2:], filled[:, 2:], sigma(30, 1.75))

    gram = product(filled) * np.where(target[:, None] == target, 1, 0.9)
    expected = decision(gram, product(Y) * np.where(target, 1, 0.9), 0.1)
    model = MultiTaskOneClassSVM().fit(X)
    np.testing.assert_array_equal(model.filled_, filled)
    np.testing.assert_allclose(model.decision_function(Y), expected, atol=1e-3)


@pytest.mark.parametrize("mu", [0.0, 0.3, 1.0])
def test_sensors_added_at_different_times_keep_the_kernel_positive(mu, monkeypatch):
    grams = []
    monkeypatch.setattr(multitask, "solve", lambda K, *rest: grams.append(K) or solve(K, *rest))
    X = np.random.default_rng(0).normal(size=(150, 4))
    X[:80, 2] = X[:140, 3] = np.nan
    model = MultiTaskOneClassSVM(mu=mu).fit(X)
    np.testing.assert_allclose(model.sigmas_, [1.75, 1.75, *sigma([70, 10], 1.75)])
    assert np.linalg.eigvalsh(grams[0]).min() > -1e-10


def test_a_sensor_with_no_samples_has_no_weight():
    X, Y = with_new_sensor(0), 3 * np.random.default_rng(1).normal(size=(50, 3))
    np.testing.assert_allclose(
        MultiTaskOneClassSVM().fit(X).decision_function(Y),
        MultiTaskOneClassSVM().fit(X[:, :2]).decision_function(Y[:, :2]),
        atol=1e-6,
    )


def test_filling_leaves_known_values_alone():
    X = np.array([[0.0, np.nan], [9.0, np.nan], [1.0, 5.0], [8.0, 7.0]])
    assert fill_nearest(X)[:, 1].tolist() == [5, 7, 5, 7]
    assert np.isnan(X[0, 1])


@pytest.mark.parametrize("estimator", [GRKnegOneClassSVM, MultiTaskOneClassSVM])
def test_a_tiny_nu_flags_almost_no_training_row(estimator):
    X = np.random.default_rng(0).normal(size=(500, 3))
    assert (estimator(nu=1e-6).fit(X).predict(X) < 0).mean() < 0.02
