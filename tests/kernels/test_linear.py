"""Each linear kernel is compared with its plain-Python oracle, on every type of column."""

from typing import Any, NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from fastclf.data.schema import Schema
from fastclf.kernels import threads
from fastclf.kernels.linear import by_columns, gram
from fastclf.kernels.linear.cluster_sums import cluster_sums
from fastclf.kernels.linear.contributions import column_contributions
from fastclf.kernels.linear.design import offsets_for_kernel
from fastclf.kernels.linear.lasso import Coordinates, Quadratic, coordinate_descent, sparse_sweep
from fastclf.kernels.linear.predict import predict
from fastclf.kernels.strips import LOG_PROBABILITIES, PROBABILITIES
from fastclf.models.column_stats import ColumnStats
from fastclf.models.linear import curvature, families, hessian
from fastclf.models.linear.objective import Objective, Penalty
from fastclf.models.linear.products import Products
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Batch, InMemory
from fastclf.reference import linear as oracle
from tests.samples import seeds

pytestmark = pytest.mark.tiles

FAMILIES_AND_DTYPES = [
    ("bernoulli", "f8"),
    ("bernoulli", "f4"),
    ("softmax", "f8"),
    ("gaussian", "f8"),
    ("poisson", "f8"),
    ("gamma", "f8"),
]


class Problem(NamedTuple):
    objective: Objective
    coefs: np.ndarray
    oracle_arguments: tuple[Any, ...]
    """The arguments of the oracles."""


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(threads, "BLOCK_CELLS", 3000)
    monkeypatch.setattr(gram, "BLOCK_CELLS", 30)


def random_problem(seed, name, dtype, n_rows, width, max_classes=19):
    rng = np.random.default_rng(seed)
    family = families.named(name, rng.integers(3, max_classes + 1) if name == "softmax" else 1)
    X = rng.normal(size=(n_rows, width)) * 10.0 ** rng.integers(-3, 4, width) + rng.choice([0, 50], width)
    X = X.astype(dtype)
    if rng.random() < 0.25:
        X[rng.random(X.shape) < 0.7] = 0
        X /= np.abs(X).max(initial=1)
        schema, table = Schema.learn(csr_array(X))
    else:
        X[rng.random(X.shape) < rng.choice([0, 0, 0.2], width)] = np.nan
        codes = rng.integers(0, 3, (n_rows, rng.integers(0, 3))).astype(dtype)
        schema, table = Schema.learn(np.hstack([X, codes]), range(width, width + codes.shape[1]))
    y = rng.gamma(2, size=n_rows)
    if name in ("bernoulli", "softmax"):
        y = rng.integers(0, family.n_classes, n_rows, np.int32)
    weights = rng.exponential(size=n_rows) if rng.random() < 0.5 else None
    offsets = rng.normal(size=(family.n_scores, n_rows)) if rng.random() < 0.5 else None

    source = InMemory([Batch(table, y, weights, offsets)])
    terms = Terms.of(ColumnStats.of(source, schema), schema, has_intercept=rng.random() < 0.8)
    coefs = rng.normal(size=(len(terms), family.n_scores)) * 2 / np.sqrt(len(terms))
    free = np.ones(coefs.shape, bool)
    penalty = Penalty.of(np.zeros(len(terms)), C=1, l1_ratio=0)

    rows = []
    for i in range(n_rows):
        row = oracle.terms(
            table.numbers[i].tolist(),
            terms.centres,
            terms.factors,
            terms.column_stats.moments.mean,
            terms.indicator_columns,
        )
        row += X[i].tolist() if schema.sparse_width else []
        for code, column in zip(table.codes[i], schema.categories, strict=True):
            row += oracle.one_hot(code, column.n_codes)
        rows.append(np.array(row).tolist())
    row_weights = np.ones(n_rows) if weights is None else weights
    row_offsets = np.zeros((n_rows, family.n_scores)) if offsets is None else offsets.T
    oracle_arguments = name, rows, y.tolist(), row_weights.tolist(), row_offsets.tolist(), coefs.tolist()
    return Problem(
        Objective(source, terms, family, family.target_sums(source), free, penalty, n_rows), coefs, oracle_arguments
    )


@pytest.mark.parametrize(("name", "dtype"), FAMILIES_AND_DTYPES)
@given(seed=seeds, n_rows=st.integers(1, 150), width=st.integers(1, 36))
def test_the_loss_and_gradient_match_the_oracle(name, dtype, seed, n_rows, width):
    objective, coefs, oracle_arguments = random_problem(seed, name, dtype, n_rows, width)
    point = objective.at(coefs)
    loss, gradient = oracle.loss_and_gradient(*oracle_arguments)
    assert point.loss == pytest.approx(loss, rel=1e-12)
    np.testing.assert_allclose(point.gradient, gradient, rtol=0, atol=1e-12 * (1 + np.abs(gradient).max()))


@pytest.mark.parametrize(("name", "dtype"), FAMILIES_AND_DTYPES[:3])
@given(seed=seeds, n_rows=st.integers(1, 150), width=st.integers(1, 36), temperature=st.sampled_from([1, 0.002, 7]))
def test_scores_and_probabilities_match_the_oracle(name, dtype, seed, n_rows, width, temperature):
    objective, coefs, (_, rows, _, _, offsets, plain_coefs) = random_problem(seed, name, dtype, n_rows, width)
    [batch] = objective.source
    arguments = objective.terms.design(batch.table), coefs, offsets_for_kernel(batch.offsets)
    scores = [oracle.scores(row, plain_coefs, offset) for row, offset in zip(rows, offsets, strict=True)]
    class_scores = [[0, *row] if len(row) == 1 else row for row in scores]
    logs = np.array([oracle.log_softmax(row, temperature) for row in class_scores])
    np.testing.assert_allclose(predict(*arguments), scores, rtol=0, atol=1e-13)
    np.testing.assert_allclose(predict(*arguments, LOG_PROBABILITIES, temperature), logs, 1e-11, 1e-300)
    np.testing.assert_allclose(predict(*arguments, PROBABILITIES, temperature), np.exp(logs), 1e-11, 1e-300)


@pytest.mark.parametrize(("name", "dtype"), FAMILIES_AND_DTYPES)
@given(seed=seeds, n_rows=st.sampled_from([1, 7, 40, 100]), width=st.integers(1, 18), wide=st.sampled_from([1, 99]))
def test_the_hessian_and_its_diagonal_match_the_oracle(monkeypatch, name, dtype, seed, n_rows, width, wide):
    for constant, value in {"WIDE": wide, "WIDE_ROWS": 7, "BAND": 5}.items():
        monkeypatch.setattr(gram, constant, value)
    if name == "softmax":
        n_rows //= 4  # the oracle is slow with several classes
    objective, coefs, oracle_arguments = random_problem(seed, name, dtype, n_rows + 1, width, max_classes=4)
    expected = np.array(oracle.hessian(*oracle_arguments))
    occurs = expected.diagonal() > 0
    tolerance = 1e-9 * expected.max()
    [(indices, root)] = hessian.measure(objective, coefs, hessian.full_shape(objective)).factors
    kept = np.ix_(occurs[indices], occurs[indices])
    np.testing.assert_allclose((root.T @ root)[kept], expected[np.ix_(indices, indices)][kept], rtol=0, atol=tolerance)
    for size in (0, objective.terms.n_dense):
        diagonal = hessian.measure(objective, coefs, hessian.HessianShape(size)).diagonal.ravel()
        np.testing.assert_allclose(diagonal[occurs], expected.diagonal()[occurs], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["bernoulli", "softmax", "poisson"])
@given(seed=seeds, n_rows=st.integers(1, 30), width=st.integers(1, 6), dtype=st.sampled_from([np.float32, np.float64]))
def test_products_with_the_hessian_match_the_oracle(monkeypatch, name, seed, n_rows, width, dtype):
    monkeypatch.setattr(by_columns, "MIN_BAND_WORK", 20)
    monkeypatch.setattr(curvature, "PANEL_SCORES", 16)
    monkeypatch.setattr(curvature, "MIN_COLUMN_LENGTH", 1)
    monkeypatch.setattr(curvature, "precision_for", lambda objective: dtype)
    objective, coefs, oracle_arguments = random_problem(seed, name, "f8", n_rows, width, max_classes=10)
    expected = np.array(oracle.hessian(*oracle_arguments))
    vector = np.random.default_rng(seed).normal(size=coefs.shape)
    columns = curvature.DesignColumns.of(objective)
    operator = columns.curvature_at(coefs)
    tolerance = 300 * np.finfo(dtype).eps * (1 + expected.max())
    np.testing.assert_allclose(columns.to_terms(operator.diagonal()).ravel(), expected.diagonal(), 0, tolerance)
    product = operator.times(columns.to_columns(vector))
    np.testing.assert_allclose(columns.to_terms(product).ravel(), expected @ vector.ravel(), 0, tolerance)
    with threads.limit_threads(1):
        alone = curvature.DesignColumns.of(objective).curvature_at(coefs).times(columns.to_columns(vector))
    np.testing.assert_array_equal(alone, product)


@pytest.mark.parametrize("name", ["bernoulli", "softmax"])
@given(seed=seeds, n_rows=st.integers(1, 30), width=st.integers(1, 6))
def test_coordinate_descent_by_columns_matches_the_oracle(monkeypatch, name, seed, n_rows, width):
    monkeypatch.setattr(curvature, "precision_for", lambda objective: np.float64)
    objective, coefs, oracle_arguments = random_problem(seed, name, "f8", n_rows, width, max_classes=4)
    damping, lasso, gradient = np.random.default_rng(seed).exponential(size=(3, coefs.size))
    matrix = np.array(oracle.hessian(*oracle_arguments)) + np.diag(damping)
    start = coefs.ravel()
    columns = curvature.DesignColumns.of(objective, whole_batches=True)
    [(design_matrix, weights, probabilities)] = columns.curvature_at(coefs).panels
    by_class = None if probabilities is None else probabilities.T[: coefs.shape[1]]
    quadratic = Quadratic.of(design_matrix, weights[:, 0], by_class)
    terms, scores = np.divmod(np.arange(coefs.size), coefs.shape[1])
    coordinates = Coordinates(
        columns.positions[terms], scores, start, gradient, matrix.diagonal().copy(), damping, lasso
    )
    found, expected = start.copy(), start.tolist()
    for _ in range(2):
        sparse_sweep(quadratic, coordinates, np.arange(coefs.size), found)
        expected = oracle.lasso_sweep(matrix.tolist(), gradient - matrix @ start, lasso, expected)
    np.testing.assert_allclose(found, expected, 1e-9, 1e-10)


def test_a_subsampled_hessian_is_near_the_exact_one():
    objective, coefs, _ = random_problem(1, "softmax", "f8", 6000, 4, 3)
    products = Products(objective, coefs, coupled=True)
    size = len(objective.terms)
    exact, subsampled = products.grams(size)[0], products.grams(size, rows_per_term=100)[0]
    assert 0 < np.abs(np.tril(subsampled - exact)).max() < 0.1 * exact.max()


@given(seeds, st.integers(1, 12))
def test_coordinate_descent_matches_the_oracle(seed, width):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(20, width))
    linear, coefs = rng.normal(size=(2, width))
    lasso = rng.random(width)
    hessian = root.T @ root / 20
    expected = coefs.tolist()
    gradient = linear + hessian @ coefs
    coordinate_descent(hessian, lasso, coefs, gradient, 2)
    for _ in range(2):
        expected = oracle.lasso_sweep(hessian.tolist(), linear, lasso, expected)
    np.testing.assert_allclose(coefs, expected, 1e-9)
    np.testing.assert_allclose(gradient, linear + hessian @ coefs, atol=1e-12)


@given(seed=seeds, wide=st.sampled_from([1, 99]), rows_per_term=st.sampled_from([3, np.inf]))
def test_the_thread_count_changes_no_bit_of_a_hessian(monkeypatch, seed, wide, rows_per_term):
    for constant, value in {"WIDE": wide, "WIDE_ROWS": 7, "BAND": 5}.items():
        monkeypatch.setattr(gram, constant, value)
    objective, coefs, _ = random_problem(seed, "softmax", "f8", 120, 12, 7)
    found = []
    for n_jobs in (1, 3):
        with threads.limit_threads(n_jobs):
            found.append(np.tril(Products(objective, coefs, coupled=True).grams(len(coefs), rows_per_term)[0]))
    np.testing.assert_array_equal(*found)


def test_every_type_of_input_has_one_design_type_and_so_shares_its_kernels():
    design_types = set()
    for dtype in ("f4", "f8"):
        X = np.arange(12, dtype=dtype).reshape(6, 2) % 5
        for rows, categories in ((X, None), (X, [1]), (X, [0, 1]), (csr_array(X), None)):
            schema, table = Schema.learn(rows, categories)
            source = InMemory([Batch(table, np.zeros(6), None, None)])
            design_types.add(numba.typeof(Terms.of(ColumnStats.of(source, schema), schema, True).design(table)))
    assert len(design_types) == 1


@given(seeds, st.sampled_from(FAMILIES_AND_DTYPES), st.integers(2, 60), st.integers(1, 20))
def test_cluster_sums_and_contributions_match_their_oracles(seed, family_and_dtype, n_rows, width):
    objective, coefs, _ = random_problem(seed, *family_and_dtype, n_rows, width, max_classes=4)
    rng = np.random.default_rng(seed)
    terms, table = objective.terms, objective.source.joined().table
    design, matrix = terms.design(table), terms.matrix(table, len(terms)).tolist()
    residuals, clusters = rng.normal(size=(coefs.shape[1], n_rows)), rng.integers(-1, 4, n_rows)
    expected = [oracle.cluster_sums(matrix, residuals.tolist(), clusters.tolist(), cluster) for cluster in range(3)]
    np.testing.assert_allclose(cluster_sums(design, residuals, clusters, 3), expected, atol=1e-10)

    coefs = rng.normal(size=(len(terms), 3))
    first, second = rng.integers(3, size=(2, n_rows))
    averages = np.where(np.arange(len(terms)) < terms.n_dense, rng.normal(size=len(terms)), 0)
    n_columns = terms.constant + len(terms.categories)
    found = column_contributions(design, coefs, averages, terms.owners, (first, second), n_columns)
    for (i, j), amount in np.ndenumerate(found):
        slopes = coefs[:, first[i]] - coefs[:, second[i]]
        assert amount == pytest.approx(
            oracle.contribution(matrix[i], averages, slopes, np.flatnonzero(terms.owners == j))
        )
