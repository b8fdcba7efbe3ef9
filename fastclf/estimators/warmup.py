"""Compile every kernel ahead, by using each model once in each way that needs other machine code."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pkgutil import resolve_name
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import fastclf
from fastclf.core.arrays import Floats, kernel_ready
from fastclf.kernels.columns import code_minima
from fastclf.kernels.hog import Layout, hog
from fastclf.models.knn import pruning
from fastclf.models.knn.metric import METRICS
from fastclf.models.linear.families import GLM_FAMILIES
from fastclf.registry import ESTIMATORS

N_ROWS = 500


def _numbers(dtype: type, n_rows: int = N_ROWS, n_columns: int = 3) -> Floats:
    """They vary along three directions only."""
    rng = np.random.default_rng(0)
    return (rng.uniform(size=(n_rows, 3)) @ rng.uniform(size=(3, n_columns))).astype(dtype)


def _tables(dtype: type) -> Iterator[tuple[Any, dict[str, Any]]]:
    numbers = _numbers(dtype)
    yield numbers, {}
    yield np.column_stack([numbers, np.arange(N_ROWS, dtype=dtype) % 7]), {"categorical_features": [3]}


def _texts(dtype: type) -> Iterator[tuple[Any, dict[str, Any]]]:
    for X, kinds in _tables(dtype):
        yield pl.DataFrame(X).with_columns(text=pl.lit("a b")), kinds | {"text_features": [-1]}


def _use(model: Any, X: Any, n_classes: int = 2) -> None:
    y = np.arange(X.shape[0]) % n_classes
    for weights in (None, 1.0 + y):
        model.fit(X, y, weights).evaluate(X, y, weights)


def linear_models(dtype: type) -> None:
    for (X, kinds), n_classes in product([*_tables(dtype), *_texts(dtype), (csr_array(_numbers(dtype)), {})], (2, 3)):
        for settings in ({}, {"C": np.inf}, {"l1_ratio": 1}, {"solver": "sgd", "max_iter": 2}):
            _use(fastclf.LogisticRegression(**kinds, **settings), X, n_classes)
        for family in () if "text_features" in kinds else GLM_FAMILIES:
            fastclf.GeneralizedLinearModel(family, **kinds).fit(X, _numbers(float)[::-1, 0] / 3).predict(X)
    code_minima(
        kernel_ready(np.zeros((1, 1), np.int32)), kernel_ready(np.zeros(1, np.int64)), np.ones(1)
    )  # for many rows
    _use(fastclf.LogisticRegression(basis=fastclf.RBFBasis(3)), _numbers(dtype))


def generative_models(dtype: type) -> None:
    counters = fastclf.MultinomialNB, fastclf.BernoulliNB
    others = fastclf.LinearDiscriminantAnalysis, fastclf.QuadraticDiscriminantAnalysis, fastclf.CategoricalNB
    for (X, kinds), kind in product(_tables(dtype), (*counters, *others, fastclf.NaiveBayes)):
        _use(model := kind(**kinds), X, 3)
        model.log_density(X)
    for (X, kinds), kind in product(_texts(dtype), (*counters, fastclf.NaiveBayes)):
        _use(kind(**kinds), X)
    for kind in counters:
        _use(kind(), csr_array(_numbers(dtype)))
    _use(fastclf.LinearDiscriminantAnalysis(shrinkage="auto"), _numbers(dtype))


def nearest_neighbours(dtype: type) -> None:
    numbers, y = _numbers(dtype), np.arange(N_ROWS) % 2
    far = np.vstack([numbers[:1], 1e30 * numbers[:1]])  # the second is passed on to every finer sketch
    for metric, algorithm in product(METRICS, ("brute", "kd_tree")):
        fastclf.KNeighborsClassifier(1, metric=metric, algorithm=algorithm).fit(numbers, y).predict(far)
        fastclf.pairwise_distances(numbers[:2], metric=metric)
    for n_levels in (2, 70_000):  # with those of N_ROWS, each width of code
        codes = np.arange(n_levels)[:, None]
        fastclf.KNeighborsClassifier(1, metric="hamming").fit(codes, codes[:, 0] % 2).predict(codes[:1])
    wide = _numbers(dtype, 8 * pruning.SAMPLE_ROWS, 4 * pruning.MIN_COLUMNS)
    fastclf.KNeighborsClassifier(1).fit(wide, np.arange(len(wide)) % 2).predict(wide)


def decision_trees(dtype: type) -> None:
    for X, kinds in _tables(dtype):
        _use(fastclf.DecisionTreeClassifier(max_depth=2, **kinds), X)


def _sentences_and_images() -> None:
    fastclf.SequenceTagger().fit([["a", "b"]], [[0, 1]]).score([["a"]], [[0]])
    corners = np.zeros(1, np.int64)
    hog(np.zeros((3, 3), np.float32), corners, corners, Layout.of(3, 3, 9, 1, 1))


def warmup(progress: Callable[[str, float], None] | None = None) -> None:
    """Compile every kernel for this CPU and keep it on disk, so that no later process waits at first use.

    It takes a minute or two. `progress` is called with a description and the share that is done.
    """
    functions = map(resolve_name, dict.fromkeys(entry.warmup for entry in ESTIMATORS.values() if entry.warmup))
    steps: dict[str, Callable[[], None]] = {
        f"{use.__name__.replace('_', ' ')}, {dtype.__name__}": partial(use, dtype)
        for use, dtype in product(functions, (np.float64, np.float32))
    }
    steps["the tagger and the detector"] = _sentences_and_images
    with warnings.catch_warnings(action="ignore"):
        for i, (name, step) in enumerate(steps.items()):
            if progress:
                progress(name, i / len(steps))
            step()
