"""The scikit-learn contract, and the refusal of bad arguments."""

import doctest
import subprocess
import sys

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from faultwatch.models import Detector, GRKnegOneClassSVM, MultiTaskOneClassSVM
from faultwatch.models.svm import kernels


def cannot_apply(estimator):
    if isinstance(estimator, MultiTaskOneClassSVM):
        return {"check_fit_score_takes_y": "its second argument is called task"}
    if isinstance(estimator, Detector) and estimator.sequential:
        return dict.fromkeys(
            ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
            "in a time series, a row's score depends on the rows before it",
        )
    return {}


# The checks want outliers among 300 training rows, which the default rate of 0.001 rightly denies.
@parametrize_with_checks(
    [GRKnegOneClassSVM(), MultiTaskOneClassSVM(), Detector(0.1), Detector(0.1, sequential=False)],
    expected_failed_checks=cannot_apply,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "keywords", "complaint"),
    [
        (Detector(0), {}, "false_alarm_rate"),
        (Detector("low"), {}, "false_alarm_rate"),
        (Detector("balanced"), {}, "needs faults"),
        (Detector(), {"y": -np.ones(50)}, "healthy values"),
        (Detector(), {"context": [True, True]}, "No monitored sensor"),
        (Detector(), {"times": -np.arange(50)}, "rising order"),
        (Detector(), {"weights": np.ones(49)}, "weights has 49 entries"),
        (GRKnegOneClassSVM(variant=10), {}, "variant"),
        (GRKnegOneClassSVM(nu=0), {}, "nu"),
        (GRKnegOneClassSVM(), {"y": -np.ones(50)}, "healthy"),
        (MultiTaskOneClassSVM(mu=2), {}, "mu"),
    ],
)
def test_bad_arguments_are_named(estimator, keywords, complaint):
    with pytest.raises(ValueError, match=complaint):
        estimator.fit(np.random.default_rng(0).normal(size=(50, 2)), **keywords)


def test_the_scorer_imports_numpy_alone():
    code = "import sys, faultwatch.models.scorer; print({'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_docstring_examples_run():
    result = doctest.testmod(kernels)
    assert result.attempted
    assert not result.failed
