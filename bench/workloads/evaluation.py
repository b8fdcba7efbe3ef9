"""Compute the ROC AUC, and tune hyperparameters by cross-validation."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

import fastclf
from bench.workload import Contender, Workload

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
C_VALUES = np.logspace(-3, 3, 13).tolist()


@dataclass(frozen=True)
class Rows:
    X: np.ndarray
    y: np.ndarray

    @property
    def nbytes(self):
        return self.X.nbytes + self.y.nbytes


def scores():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 10_000_000)
    return Rows(rng.standard_normal(len(y)) + y, y)


def intelex_auc(data):
    from sklearnex.metrics import roc_auc_score

    return roc_auc_score(data.y, data.X)


def verify_auc(data, answer):
    positives, negatives = data.X[data.y == 1], data.X[data.y == 0]
    assert answer == mannwhitneyu(positives, negatives).statistic / (len(positives) * len(negatives))


def table(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns))
    return Rows(X, (X @ rng.standard_normal(n_columns) / 4 + rng.logistic(size=n_rows) > 0).astype(int))


def tuned(model, grid, data):
    """Return the mean cross-validated accuracy of each hyperparameter setting."""
    return [trial.mean("accuracy") for trial in fastclf.tune(data.X, data.y, model, grid, folds=FOLDS).trials[:-1]]


def cross_validated_accuracy(model, data):
    return cross_val_score(model, data.X, data.y, cv=FOLDS).mean()


def two_searches(data):
    """Run two 50-neighbour searches in each fold. Tuning all 50 values of K should take no longer than this."""
    for train, test in FOLDS.split(data.X, data.y):
        for _ in range(2):
            _, rows = fastclf.KNeighborsClassifier(50).fit(data.X[train], data.y[train]).kneighbors(data.X[test])
    return rows


def verify_ks(data, answer):
    for k in (1, 24, 50):
        np.testing.assert_allclose(
            answer[k - 1], cross_validated_accuracy(fastclf.KNeighborsClassifier(k), data), rtol=1e-12
        )


def cold_starts(data):
    """Cross-validate each value of C with independent fits."""
    return [cross_validated_accuracy(fastclf.LogisticRegression(C=C), data) for C in C_VALUES]


WORKLOADS = [
    Workload(
        "auc",
        "10,000,000 scores",
        scores,
        lambda data: fastclf.metrics.roc_auc(data.y, data.X),
        [
            Contender("scikit-learn", lambda data: roc_auc_score(data.y, data.X), "scikit-learn"),
            Contender("scikit-learn-intelex", intelex_auc, "scikit-learn-intelex"),
        ],
        verify_auc,
        lambda _, ours, theirs: np.testing.assert_allclose(theirs, ours, rtol=1e-10),
        floor=10,
        goal=40,
    ),
    Workload(
        "tune-k",
        "K from 1 to 50; 5 folds of 50,000 × 16",
        partial(table, 50_000, 16),
        partial(tuned, fastclf.KNeighborsClassifier(), {"n_neighbors": range(1, 51)}),
        [Contender("fastclf, two searches a fold", two_searches)],
        verify_ks,
        lambda data, _, rows: np.testing.assert_equal(rows.shape, (len(data.y) // 5, 50)),
        floor=1,
        memory_floor=None,
    ),
    Workload(
        "tune-c",
        "13 values of C; 5 folds of 200,000 × 50",
        partial(table, 200_000, 50),
        partial(tuned, fastclf.LogisticRegression(), {"C": C_VALUES}),
        [Contender("fastclf, plain refits", cold_starts)],
        lambda data, answer: np.testing.assert_allclose(
            answer[0], cross_validated_accuracy(fastclf.LogisticRegression(C=C_VALUES[0]), data), atol=2e-5
        ),
        lambda _, ours, theirs: np.testing.assert_allclose(ours, theirs, atol=2e-5),
        floor=1,
        memory_floor=None,
    ),
]
