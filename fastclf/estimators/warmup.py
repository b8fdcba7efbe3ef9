"""Compile every kernel ahead of time, by running each model once in each way that needs different machine code."""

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
from fastclf.core.arrays import NARROW_TYPES, Floats, kernel_ready
from fastclf.kernels import hog_grid
from fastclf.kernels.columns import code_minima
from fastclf.kernels.hog import Layout, hog
from fastclf.kernels.linear.diagonal import weighted_squares
from fastclf.kernels.resample import Taps, resample
from fastclf.models.knn import byte_grid, pruning
from fastclf.models.knn.metric import METRICS
from fastclf.models.linear.families import GLM_FAMILIES
from fastclf.registry import ESTIMATORS

N_ROWS = 500


def _numbers(dtype: type, n_rows: int = N_ROWS, n_columns: int = 3) -> Floats:
    """Return a random matrix of rank 3 at most, so that its rows vary along only three directions."""
    rng = np.random.default_rng(0)
    return (rng.uniform(size=(n_rows, 3)) @ rng.uniform(size=(3, n_columns))).astype(dtype)


def _tables(dtype: type) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield a numeric table and one with a categorical column, each with the estimator's arguments for it."""
    numbers = _numbers(dtype)
    yield numbers, {}
    yield np.column_stack([numbers, np.arange(N_ROWS, dtype=dtype) % 7]), {"categorical_features": [3]}


def _tables_with_text(dtype: type) -> Iterator[tuple[Any, dict[str, Any]]]:
    for X, column_options in _tables(dtype):
        yield pl.DataFrame(X).with_columns(text=pl.lit("a b")), column_options | {"text_features": [-1]}


def _fit_and_evaluate(model: Any, X: Any, n_classes: int = 2) -> None:
    y = np.arange(X.shape[0]) % n_classes
    for weights in (None, 1.0 + y):
        model.fit(X, y, weights).evaluate(X, y, weights)
    if model.fitted_.model.has_contributions:
        model.contributions(X)


def linear_models(dtype: type) -> None:
    tables = [*_tables(dtype), *_tables_with_text(dtype), (csr_array(_numbers(dtype)), {})]
    for (X, column_options), n_classes in product(tables, (2, 3)):
        for settings in ({}, {"C": np.inf}, {"l1_ratio": 1}, {"solver": "sgd", "max_iter": 2}):
            _fit_and_evaluate(fastclf.LogisticRegression(**column_options, **settings), X, n_classes)
        if "text_features" in column_options:
            continue
        clustered = fastclf.LogisticRegression(C=np.inf, cov_type="cluster", **column_options)
        clustered.fit(X, np.arange(N_ROWS) % n_classes, groups=np.arange(N_ROWS) % 5)
        clustered.set_params(cov_type="HC1").fit(X, np.arange(N_ROWS) % n_classes)
        for family in GLM_FAMILIES:
            fastclf.GeneralizedLinearModel(family, **column_options).fit(X, _numbers(float)[::-1, 0] / 3).predict(X)
    wide = csr_array(np.tile(np.eye(N_ROWS, dtype=dtype), 9))  # too wide for the full Hessian
    # The penalty decides the precision of the products with the Hessian, and the classes decide their SIMD width.
    for n_classes, C, l1_ratio in product((2, 3, 9), (1, 1e7), (0, 1)):
        _fit_and_evaluate(fastclf.LogisticRegression(C=C, l1_ratio=l1_ratio, max_iter=1), wide, n_classes)
    # Only a fit on many rows or many coefficients reaches these kernels, so call them directly.
    fitted: Any = fastclf.LogisticRegression().fit(_numbers(dtype), np.arange(N_ROWS) % 2).fitted_
    weighted_squares(fitted.model.terms.design(fitted.encode(_numbers(dtype)[:1])), lambda _: np.ones((1, 1)), 1)
    code_minima(kernel_ready(np.zeros((1, 1), np.int32)), kernel_ready(np.zeros(1, np.int64)), np.ones(1))
    _fit_and_evaluate(fastclf.LogisticRegression(basis=fastclf.RBFBasis(3)), _numbers(dtype))
    for X, column_options in _tables(dtype):
        _fit_and_evaluate(fastclf.LogisticRegression(basis=fastclf.SplineBasis(), **column_options), X)


def generative_models(dtype: type) -> None:
    count_models = fastclf.MultinomialNB, fastclf.BernoulliNB
    others = fastclf.LinearDiscriminantAnalysis, fastclf.QuadraticDiscriminantAnalysis, fastclf.CategoricalNB
    for (X, column_options), estimator_class in product(_tables(dtype), (*count_models, *others, fastclf.NaiveBayes)):
        model = estimator_class(**column_options)
        _fit_and_evaluate(model, X, n_classes=3)
        model.log_density(X)
    for (X, column_options), estimator_class in product(_tables_with_text(dtype), (*count_models, fastclf.NaiveBayes)):
        _fit_and_evaluate(estimator_class(**column_options), X)
    for estimator_class in count_models:
        _fit_and_evaluate(estimator_class(), csr_array(_numbers(dtype)))
    _fit_and_evaluate(fastclf.LinearDiscriminantAnalysis(shrinkage="auto"), _numbers(dtype))


def nearest_neighbours(dtype: type) -> None:
    numbers = _numbers(dtype)
    y = np.arange(N_ROWS) % 2
    # The second query is so far away that the search falls back on every finer quantised copy of the training rows.
    queries = np.vstack([numbers[:1], 1e30 * numbers[:1]])
    metrics: list[dict[str, Any]] = [{"metric": name, "p": 3} for name in METRICS if name != "precomputed"]
    for metric, scale, algorithm in product(metrics, (False, True), ("brute", "kd_tree")):
        fastclf.KNeighborsClassifier(1, scale=scale, algorithm=algorithm, **metric).fit(numbers, y).predict(queries)
        fastclf.pairwise_distances(numbers[:2], scale=scale, **metric)
    for name in ("cosine", "euclidean"):
        fastclf.KNeighborsClassifier(1, metric=name).fit(csr_array(numbers), y).predict(csr_array(numbers[:1]))
    for stored, name in product([(9 * numbers).astype(str(each)) for each in NARROW_TYPES], ("cosine", "euclidean")):
        fastclf.KNeighborsClassifier(1, metric=name).fit(stored, y).predict(stored[:1])
    for n_levels in (2, 70_000):  # with the N_ROWS levels above, these cover each integer width of category code
        codes = np.arange(n_levels)[:, None]
        fastclf.KNeighborsClassifier(1, metric="hamming").fit(codes, codes[:, 0] % 2).predict(codes[:1])
    for n_columns in (byte_grid.MIN_COLUMNS - 1, byte_grid.MIN_COLUMNS):  # pruning, and then a first scan of bytes
        wide = _numbers(dtype, 8 * pruning.SAMPLE_ROWS, n_columns)
        model = fastclf.KNeighborsClassifier(1).fit(wide, np.arange(len(wide)) % 2)
        model.predict(wide)
        model.predict(wide[:1])


def decision_trees(dtype: type) -> None:
    for X, column_options in _tables(dtype):
        _fit_and_evaluate(fastclf.DecisionTreeClassifier(max_depth=2, **column_options), X)


def _sentences_and_images() -> None:
    fastclf.SequenceTagger().fit([["a", "b"]], [[0, 1]]).score([["a"]], [[0]])
    corners = np.zeros(1, np.int64)
    hog(np.zeros((3, 3), np.float32), corners, corners, Layout.of(3, 3, 9, 1, 1))
    taps = Taps.of(3, 3, 1.0)
    resample(np.zeros((3, 3), np.float32), taps, taps, slice(None), slice(None))
    blocks = hog_grid.block_features(np.zeros((3, 3), np.float32), n_bins=2, cell=1, block=1)
    hog_grid.correlate(blocks, hog_grid.padded_weights(np.ones((1, 2))), n_bins=2, shape=(1, 1))


def warmup(progress: Callable[[str, float], None] | None = None) -> None:
    """Compile every kernel for this CPU and cache it on disk, so that no later process waits at first use.

    It takes a minute or two.

    Parameters
    ----------
    progress : callable, optional
        A function that is called before each step, with the step's description and the fraction of the steps done.
    """
    functions = map(resolve_name, dict.fromkeys(entry.warmup for entry in ESTIMATORS.values() if entry.warmup))
    steps: dict[str, Callable[[], None]] = {
        f"{warm_up_model.__name__.replace('_', ' ')}, {dtype.__name__}": partial(warm_up_model, dtype)
        for warm_up_model, dtype in product(functions, (np.float64, np.float32))
    }
    steps["the tagger and the detector"] = _sentences_and_images
    with warnings.catch_warnings(action="ignore"):
        for i, (name, step) in enumerate(steps.items()):
            if progress:
                progress(name, i / len(steps))
            step()
