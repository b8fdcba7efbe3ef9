"""Run scikit-learn's own tests, from its installed package, with fastclf's estimators in the place of its own.

    python -m tests.sklearn_suites estimators [pytest options]   # the tests of the classes that fastclf also has
    python -m tests.sklearn_suites wrappers [pytest options]     # those of the forest, and of what wraps a classifier

A test that passes counts only if it fits one of fastclf's estimators. The text of an error or a warning is not
compared. `NearestNeighbors` is not replaced, since most of its tests need a radius search or other metrics.
docs/scikit-learn.md accounts for the failures.
"""

import sys
from collections import Counter
from importlib import import_module

import pytest
from sklearn.utils import all_estimators

import fastclf
from fastclf.estimators.base import Estimator
from fastclf.registry import ESTIMATORS

SUITES = {
    "estimators": [
        "tests.test_naive_bayes",
        "tests.test_discriminant_analysis",
        "linear_model.tests.test_logistic",
        "neighbors.tests.test_neighbors",
        "tree.tests.test_tree",
        "tree.tests.test_export",
    ],
    "wrappers": [
        "ensemble.tests.test_forest",
        "ensemble.tests.test_bagging",
        "ensemble.tests.test_stacking",
        "ensemble.tests.test_voting",
        "tests.test_calibration",
        "tests.test_multiclass",
        "feature_selection.tests.test_from_model",
        "feature_selection.tests.test_rfe",
        "feature_selection.tests.test_sequential",
    ],
}
MODULES = "discriminant_analysis", "ensemble", "linear_model", "naive_bayes", "neighbors", "tree"


def without_match(context):
    return lambda *arguments, match=None, **options: context(*arguments, **options)


class Replacement:
    """A pytest plugin that replaces the classes, and counts the outcomes of the tests that use them."""

    def __init__(self):
        self.outcomes = Counter()
        self.has_fitted = False

    def noting_use(self, method):
        def noted(*arguments, **options):
            self.has_fitted = True
            return method(*arguments, **options)

        return noted

    def pytest_configure(self):
        all_estimators()  # so that scikit-learn's other modules have already imported its own classes
        for module in (import_module(f"sklearn.{name}") for name in MODULES):
            for name in ESTIMATORS.keys() & vars(module).keys() - {"NearestNeighbors"}:
                setattr(module, name, getattr(fastclf, name))
        Estimator._fit = self.noting_use(Estimator._fit)
        Estimator._partial_fit = self.noting_use(Estimator._partial_fit)
        pytest.raises = without_match(pytest.raises)
        pytest.warns = without_match(pytest.warns)

    def pytest_runtest_setup(self):
        self.has_fitted = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        report = yield
        if report.failed or (self.has_fitted and report.when == "call"):
            self.outcomes[report.outcome] += 1
        return report


if __name__ == "__main__":
    plugin = Replacement()
    suites = [f"sklearn.{suite}" for suite in SUITES[sys.argv[1]]]
    options = ["--quiet", "--disable-warnings", "-p", "no:cacheprovider", *sys.argv[2:]]
    pytest.main([*options, "--pyargs", *suites], plugins=[plugin])
    n_passed, n_failed = plugin.outcomes["passed"], plugin.outcomes["failed"]
    print(f"{n_passed} of the {n_passed + n_failed} tests that use a fastclf estimator pass.")
