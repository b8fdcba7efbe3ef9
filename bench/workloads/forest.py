"""Fit a random forest of 100 full trees, or predict with one. Ours is exact; Intel's and Snap ML's are binned."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble

from bench.public import public_file
from bench.workload import Contender, Workload
from fastclf import RandomForestClassifier
from fastclf.kernels.threads import thread_count

N_TREES = 100

MAX_ACCURACY_LOSS = 0.003
"""How far our test accuracy may fall below that of scikit-learn's forest."""


@dataclass(frozen=True)
class Task:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    predict_proba: Any = None
    """That of a fitted model, where only prediction is timed."""

    @property
    def nbytes(self):
        return int(self.X.memory_usage().sum()) if isinstance(self.X, pd.DataFrame) else self.X.nbytes


@cache
def synthetic():
    X, y = datasets.make_classification(200_000, 28, n_informative=20, random_state=0)
    X = np.ascontiguousarray(X, np.float32)
    return Task(X[:100_000], y[:100_000], X[100_000:], y[100_000:])


def _split(rows, target, n_train):
    y = pd.factorize(rows.pop(target), sort=True)[0]
    X = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    return Task(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def adult():
    train, test = (pd.read_csv(public_file(f"adult_{part}.csv.gz")) for part in ("train", "test"))
    return _split(pd.concat([train, test], ignore_index=True), "income", len(train))


def letter():
    return _split(pd.read_csv(public_file("letter.csv.gz")), "letter", 16_000)


def integer_codes(task):
    """Return the task with float32 matrices, in which a category is its integer code."""

    def matrix(X):
        if isinstance(X, pd.DataFrame):
            X = X.assign(**{name: column.cat.codes for name, column in X.select_dtypes("category").items()})
        return np.ascontiguousarray(X, np.float32)

    return replace(task, X=matrix(task.X), X_test=matrix(task.X_test))


def named_columns(task):
    """Return the task with a dict of contiguous columns, which is YDF's fastest input."""
    task = integer_codes(task)
    X, X_test = ({f"x{j}": column.copy() for j, column in enumerate(matrix.T)} for matrix in (task.X, task.X_test))
    return replace(task, X=X, X_test=X_test)


# Each fit returns its model's function from rows to class probabilities.


def ours(task):
    return RandomForestClassifier(N_TREES).fit(task.X, task.y).predict_proba


def scikit_learn(task):
    model = ensemble.RandomForestClassifier(N_TREES, n_jobs=thread_count(), random_state=0)
    return model.fit(task.X, task.y).predict_proba


def intelex(task):
    from sklearnex.ensemble import RandomForestClassifier as IntelForest

    return IntelForest(N_TREES, n_jobs=thread_count(), random_state=0).fit(task.X, task.y).predict_proba


def snap_ml(task):
    import snapml

    # With many classes, its exact splits are over ten times as fast as its histograms.
    options = {"use_histograms": bool(task.y.max() == 1), "n_jobs": thread_count(), "random_state": 0}
    model = snapml.RandomForestClassifier(N_TREES, **options)
    return model.fit(task.X, task.y).predict_proba


def ydf_forest(task):
    import ydf

    learner = ydf.RandomForestLearner(
        label="y",
        num_trees=N_TREES,
        max_depth=-1,
        min_examples=1,
        compute_oob_performances=False,
        num_threads=thread_count(),
    )
    model = learner.train(task.X | {"y": task.y}, verbose=0)
    order = np.argsort([int(label) for label in model.label_classes()])

    def predict_proba(X):
        found = model.predict(X, num_threads=thread_count())
        return (found if found.ndim == 2 else np.column_stack([1 - found, found]))[:, order]

    return predict_proba


PEERS = [
    ("scikit-learn-intelex", intelex, "scikit-learn-intelex", integer_codes),
    ("Snap ML", snap_ml, "snapml", integer_codes),
    ("scikit-learn", scikit_learn, "scikit-learn", integer_codes),
    ("YDF", ydf_forest, "ydf", named_columns),
]


@dataclass(frozen=True)
class Answer:
    """A contender's test probabilities. After a timed fit they are computed on demand, outside the timing."""

    probabilities: Any
    is_scikit_learns: bool = False

    def accuracy(self, task):
        return np.mean(self.probabilities().argmax(axis=1) == task.y_test)


def timed_fit(fit, task):
    return Answer(cache(partial(fit(task), task.X_test)), fit is scikit_learn)


def with_model(fit, prepare, task):
    task = prepare(task)
    return replace(task, predict_proba=fit(task))


def timed_prediction(task):
    probabilities = task.predict_proba(task.X_test)
    return Answer(lambda: probabilities)


def verify(task, answer):
    """Check that the probabilities add up to 1, and that the forest makes under 70% of the baseline's mistakes."""
    np.testing.assert_allclose(answer.probabilities().sum(axis=1), 1)
    assert 1 - answer.accuracy(task) < 0.7 * (1 - np.bincount(task.y_test).max() / len(task.y_test))


def agree(task, our_answer, their_answer):
    lead = our_answer.accuracy(task) - their_answer.accuracy(task)
    assert (-MAX_ACCURACY_LOSS if their_answer.is_scikit_learns else -0.02) <= lead < 0.02


def quality(task, answer):
    return f"accuracy {answer.accuracy(task):.4f}"


fit_workload = partial(
    Workload,
    ours=partial(timed_fit, ours),
    peers=[Contender(name, partial(timed_fit, fit), package, prepare) for name, fit, package, prepare in PEERS],
    verify=verify,
    agree=agree,
    quality=quality,
    memory_floor=None,  # most of it is the trees; the cost `forest-memory` measures the rest
)

WORKLOADS = [
    fit_workload("forest", "100,000 × 28 float32; 100 full trees", synthetic, floor=1.2, goal=3),
    fit_workload("forest-adult", "Adult; 100 full trees", adult, floor=1, goal=3),
    fit_workload("forest-letter", "Letter, 16,000 rows; 100 full trees", letter, floor=0.9, goal=2),
    Workload(
        "forest-predict",
        "100,000 new rows through the forest of `forest`",
        lambda: with_model(ours, lambda task: task, synthetic()),
        timed_prediction,
        [
            Contender(name, timed_prediction, package, partial(with_model, fit, prepare))
            for name, fit, package, prepare in PEERS
        ],
        verify,
        agree,
        floor=1.8,
        goal=5,
    ),
]
