"""Every search path gives exactly the result of a float64 brute-force search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf import KNeighborsClassifier, pairwise_distances
from fastclf.models.knn import index, model
from fastclf.reference import knn as oracle
from tests.samples import seeds

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.errors.UnseenCategoryWarning")

PATHS = [
    ("euclidean", "brute"),
    ("euclidean", "kd_tree"),
    ("manhattan", "brute"),
    ("manhattan", "kd_tree"),
    ("cosine", "brute"),
    ("cosine", "kd_tree"),
    ("chebyshev", "brute"),
    ("chebyshev", "kd_tree"),
    ("minkowski", "brute"),
    ("minkowski", "kd_tree"),
    ("hamming", "brute"),
    ("mixed", "brute"),
    ("gower", "brute"),
]
POWERS = [0.05, 0.5, 1.5, 3, 40]
NEAR_VECTOR_WIDTHS = [n + step for n in (4, 8, 16, 32, 64, 128) for step in (-1, 0, 1)]

SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "grid": lambda rng, shape: rng.integers(0, 3, shape).astype(float),
    "tenths": lambda rng, shape: rng.integers(0, 9, shape) / 10,
    "offset": lambda rng, shape: 1.7e9 + rng.integers(0, 50, shape),
    "units": lambda rng, shape: rng.normal(size=shape) * np.logspace(-9, 9, shape[1]),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-30,
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e60,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "sentinels": lambda rng, shape: np.where(rng.random(shape) < 0.02, 1e12, rng.normal(size=shape)),
    "far clusters": lambda rng, shape: rng.normal(size=shape) + 1e11 * rng.integers(0, 2, (shape[0], 1)),
    "tight clusters": lambda rng, shape: rng.normal(size=shape) + 1e4 * rng.integers(0, 5, (shape[0], 1)),
    "near ties": lambda rng, shape: rng.integers(0, 2, shape) + 1e-13 * rng.normal(size=shape),
    "mostly zeros": lambda rng, shape: rng.integers(-2, 3, shape) * (rng.random(shape) < 0.2) * 1.0,
    "parallel": lambda rng, shape: rng.integers(1, 3, shape) * rng.choice([-1, 0.1, 3, 1e-200], (shape[0], 1)),
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
}


def random_table(rng, metric, shape, n_rows, n_columns, missing_fraction):
    """Return a table of numeric and then categorical columns, and a mask of the categorical ones."""
    n_codes = {"hamming": n_columns, "mixed": n_columns // 2, "gower": n_columns // 2}.get(metric, 0)
    numbers = SHAPES[shape](rng, (n_rows, n_columns - n_codes))
    X = np.hstack([numbers, rng.integers(0, rng.integers(2, 6), (n_rows, n_codes))])
    X[rng.random(X.shape) < missing_fraction] = np.nan
    return X, np.arange(n_columns) >= n_columns - n_codes


def as_rows(X):
    return [[None if x != x else x for x in row] for row in X.tolist()]


def oracle_columns(fitted, is_category, weights):
    """Describe the columns for the oracle, with the model's own scales and means. test_knn.py checks those."""
    state = fitted.fitted_.model
    statistics = [*zip(state.scales.tolist(), state.means.tolist(), strict=True), *[(1, 0)] * sum(is_category)]
    return [oracle.Column(c, w, *s) for c, w, s in zip(is_category, weights.tolist(), statistics, strict=True)]


@pytest.mark.tiles
@pytest.mark.parametrize(("metric", "algorithm"), PATHS)
@given(
    seed=seeds,
    shape=st.sampled_from(list(SHAPES)),
    n_rows=st.sampled_from([2, *NEAR_VECTOR_WIDTHS, 400]),
    n_columns=st.sampled_from([1, 2, 3, 4, 7, 8, 9, 17]),
    n_queries=st.sampled_from([1, 2, 3, 4, 5, 6, 7, 13]),
    k=st.sampled_from([1, 2, *NEAR_VECTOR_WIDTHS]),
    missing_fraction=st.sampled_from([0, 0, 0.3]),
    weighted=st.booleans(),
    scale=st.booleans(),
)
def test_neighbours_equal_the_oracle(
    metric, algorithm, seed, shape, n_rows, n_columns, n_queries, k, missing_fraction, weighted, scale
):
    rng, k = np.random.default_rng(seed), min(k, n_rows)
    X, is_category = random_table(rng, metric, shape, n_rows + n_queries, n_columns, missing_fraction)
    X, queries = X[:n_rows], X[n_rows:]
    queries[0, 0] *= 30  # beyond the training rows, or an unseen category
    weights = rng.choice([0.1, 1, 7], n_columns) if weighted else np.ones(n_columns)
    options = {"feature_weights": weights, "scale": scale, "categorical_features": is_category}
    p = options["p"] = rng.choice(POWERS).item() if metric == "minkowski" else 2
    fitted = KNeighborsClassifier(k, metric=metric, algorithm=algorithm, **options).fit(X, np.arange(n_rows) % 2)

    columns, rows = oracle_columns(fitted, is_category, weights), as_rows(X)
    expected = [oracle.nearest(metric, query, rows, columns, k, p) for query in as_rows(queries)]
    distances, neighbours = fitted.kneighbors(queries)
    assert [list(zip(*pair, strict=True)) for pair in zip(distances, neighbours, strict=True)] == expected
    matrix = [[oracle.distance(metric, query, row, columns, p) for row in rows] for query in as_rows(queries)]
    assert pairwise_distances(queries, X, metric, **options).tolist() == matrix


def assert_equals_brute_force(X, queries, k, algorithm="brute", n_jobs=None, **options):
    """Compare a search with `pairwise_distances`, which the test above checks, for tables too large for the oracle."""
    if options.get("metric") == "minkowski":
        options.setdefault("p", 3)
    fitted = KNeighborsClassifier(k, algorithm=algorithm, n_jobs=n_jobs, **options).fit(X, np.arange(len(X)) % 2)
    matrix = pairwise_distances(queries, X, **options)
    expected = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    distances, neighbours = fitted.kneighbors(queries)
    np.testing.assert_array_equal(neighbours, expected)
    np.testing.assert_array_equal(distances, np.take_along_axis(matrix, expected, 1))


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "algorithm"), PATHS)
@pytest.mark.parametrize("shape", SHAPES)
def test_large_tables_equal_brute_force(metric, algorithm, shape):
    X, is_category = random_table(np.random.default_rng(0), metric, shape, 20_200, 7, missing_fraction=0.001)
    if shape in ("normal", "grid", "heavy tails"):
        X = X.astype(np.float32)
    rows = np.arange(len(X)) % 101 > 0
    for k in (7, 200):
        assert_equals_brute_force(
            X[rows], X[~rows], k, algorithm, metric=metric, scale=False, categorical_features=is_category
        )


@pytest.mark.parametrize(
    ("shape", "dtypes"),
    [
        ("normal", ["int32"]),  # pairs of int16
        ("sentinels", ["float32"]),
        ("tight clusters", ["int32", "float32"]),
        ("far clusters", ["int32", "float32", "float64"]),
    ],
)
def test_a_search_starts_at_the_lowest_usable_precision_and_refines_only_as_needed(scans, shape, dtypes):
    X = SHAPES[shape](np.random.default_rng(0), (20_000, 12))
    assert_equals_brute_force(X, X[:50], 5)
    assert list(dict.fromkeys(scan.dtype for scan in scans)) == dtypes


@pytest.mark.parametrize(("metric", "algorithm"), PATHS)
@pytest.mark.parametrize("n_jobs", [1, 2, 5])
@pytest.mark.parametrize("n_queries", [1, 70])
def test_threads_and_shards_change_nothing(monkeypatch, metric, algorithm, n_jobs, n_queries):
    monkeypatch.setattr(index, "MIN_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(model, "CHUNK_NEIGHBOURS", 1)
    X, is_category = random_table(np.random.default_rng(1), metric, "grid", 900, 6, missing_fraction=0)
    for k in (9, 500):
        assert_equals_brute_force(
            X, X[:n_queries], k, algorithm, n_jobs, metric=metric, categorical_features=is_category
        )


@pytest.mark.tiles
@pytest.mark.parametrize(("n_levels", "n_columns"), [(253, 3), (254, 3), (255, 3), (2, 254), (2, 255), (2, 256)])
def test_hamming_is_exact_on_either_side_of_a_byte(n_levels, n_columns):
    X = np.random.default_rng(0).integers(0, n_levels, (600, n_columns))
    X[:n_levels] = np.arange(n_levels)[:, None]
    assert_equals_brute_force(X, np.vstack([X[:9], np.full(n_columns, -1)]), 40, metric="hamming")


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["hamming", "mixed"])
def test_more_levels_than_sixteen_bits_hold(metric):
    X = np.column_stack([np.arange(70_000), np.arange(70_000) % 3])
    assert_equals_brute_force(X, X[[0, 255, 32_768, 65_536, 69_999]], 3, metric=metric, categorical_features=[0])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "chebyshev"])
@pytest.mark.parametrize("n_columns", [128, 129, 900])
def test_wide_tables_equal_brute_force(metric, n_columns):
    X = np.random.default_rng(0).normal(size=(700, n_columns)).astype(np.float32)
    assert_equals_brute_force(X[20:], X[:20], 5, metric=metric)


@pytest.mark.parametrize(("metric", "algorithm"), PATHS[:10])
@pytest.mark.parametrize("size", [1e-320, 1e-170, 1e-42, 1e17, 1e37, 1e153, 1e307])
def test_numbers_at_the_edges_of_float32_and_float64(metric, algorithm, size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    some_scaled = X * rng.choice([1, size], (500, 1))
    for rows, queries in [(X * size, X[:9] * size), (X, X[:9] * size), (some_scaled, some_scaled[:9])]:
        assert_equals_brute_force(rows, queries, 300, algorithm, metric=metric)
        assert_equals_brute_force(rows, queries, 4, algorithm, metric=metric)


@pytest.mark.parametrize("metric", ["mixed", "gower"])
@pytest.mark.parametrize("weight", [1e-60, 1e-8, 1e8, 1e60])
def test_extreme_feature_weights(metric, weight):
    X, is_category = random_table(np.random.default_rng(0), metric, "normal", 800, 4, missing_fraction=0.3)
    options = {"metric": metric, "feature_weights": [weight, 1, 1, weight], "categorical_features": is_category}
    assert_equals_brute_force(X, X[:30], 6, **options)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_a_table_of_mostly_duplicates_is_searched_once_per_distinct_row(scans, algorithm):
    X = np.random.default_rng(0).choice([0.0, 1.0, 2.0], (30_000, 3), p=[0.96, 0.02, 0.02])
    assert_equals_brute_force(X, X[:200], 50, algorithm)
    assert {scan.n_rows for scan in scans} == {len(np.unique(X, axis=0))}


def test_rows_that_are_all_equally_far():
    assert_equals_brute_force(np.eye(700), np.zeros((4, 700)), 3)
