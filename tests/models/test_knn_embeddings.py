"""Searches of wide rows, which start with a scan of bytes, and of rows that are stored as float16 or int8."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf import NearestNeighbors
from fastclf.kernels.knn.scorers import ByteProductScorer
from fastclf.kernels.target import HAS_BYTE_PRODUCTS
from fastclf.kernels.widening import widened
from fastclf.models.knn import index
from tests.models.test_knn_search import SHAPES, assert_equals_brute_force
from tests.samples import seeds


@pytest.mark.tiles
@given(
    seed=seeds,
    metric=st.sampled_from(["euclidean", "cosine"]),
    shape=st.sampled_from(list(SHAPES)),
    n_rows=st.sampled_from([2, 31, 33, 900]),
    n_columns=st.sampled_from([1, 3, 4, 5, 63, 130]),
    n_queries=st.sampled_from([1, 7, 40]),
    k=st.sampled_from([1, 3, 33]),
    weighted=st.booleans(),
)
def test_a_first_scan_of_bytes_changes_nothing(seed, metric, shape, n_rows, n_columns, n_queries, k, weighted):
    rng = np.random.default_rng(seed)
    X, queries = np.split(SHAPES[shape](rng, (n_rows + n_queries, n_columns)), [n_rows])
    queries[0] *= rng.choice([1, 1.5, 3, 100])
    weights = rng.choice([0.1, 1, 7], n_columns) if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index.Index, "_starts_with_bytes", lambda *_: True)
        patch.setattr(index, "MIN_BYTES_PER_THREAD", 1)
        assert_equals_brute_force(X, queries, min(k, n_rows), n_jobs=3, metric=metric, feature_weights=weights)


@pytest.mark.parametrize(("shape", "scans_bytes"), [("normal", True), ("far clusters", False)])
def test_bytes_are_scanned_only_where_they_are_fine_enough(scans, shape, scans_bytes):
    X = SHAPES[shape](np.random.default_rng(0), (3000, 100))
    search = NearestNeighbors().fit(X)
    search.kneighbors(X[:1])  # which includes the trial
    scans.clear()
    search.kneighbors(X[:1])
    assert (scans[0].scorer is ByteProductScorer) == scans_bytes
    scans.clear()
    search.kneighbors(X[:20])
    assert (scans[0].scorer is ByteProductScorer) == (scans_bytes and HAS_BYTE_PRODUCTS)


def test_every_float16_and_int8_is_widened_to_its_value():
    for numbers in (np.arange(1 << 16, dtype=np.uint16).view(np.float16), np.arange(-128, 128, dtype=np.int8)):
        found = widened(numbers.reshape(-1, 8))
        assert found.dtype == np.float32
        np.testing.assert_array_equal(found.ravel(), numbers.tolist())


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan", "gower"])
@pytest.mark.parametrize(("n_columns", "algorithm"), [(3, "kd_tree"), (70, "brute")])
def test_narrow_rows_keep_their_size_and_give_the_neighbours_of_float64(dtype, metric, n_columns, algorithm):
    X = (30 * np.random.default_rng(0).normal(size=(1500, n_columns))).clip(-128, 127).astype(dtype)
    X[100:200] = X[:100]
    X[7] = 0
    if dtype == np.float16:
        X[9, 1] = np.nan
    narrow, wide = (NearestNeighbors(metric=metric, algorithm=algorithm).fit(rows) for rows in (X, X.astype(float)))
    assert narrow.fitted_.model.numbers.dtype == dtype
    for queries in (X[:30], X[:30] + 1e-9, None):
        np.testing.assert_array_equal(narrow.kneighbors(queries), wide.kneighbors(queries))


@pytest.fixture(scope="module")
def real_embeddings(public_data):
    """Return the embeddings of some of Banking77's questions, with some of them repeated."""
    from examples.text_embeddings import embed

    texts = pl.read_csv(public_data / "banking77_train.csv.gz")["text"][:4000]
    vectors = embed(texts)
    return np.random.default_rng(0).permutation(np.vstack([vectors, vectors[:300], vectors[:100], 2 * vectors[:50]]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_cosine_neighbours_of_real_embeddings_equal_brute_force(real_embeddings, dtype):
    X = real_embeddings.astype(dtype)
    assert_equals_brute_force(X[200:], X[:600], 10, metric="cosine")
    unit = X.astype(float) / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
    distances, _ = NearestNeighbors(10, metric="cosine").fit(X[200:]).kneighbors(X[:600])
    np.testing.assert_allclose(distances, np.sort(1 - unit[:600] @ unit[200:].T)[:, :10], atol=1e-14)
