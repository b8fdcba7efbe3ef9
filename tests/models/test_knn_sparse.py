"""A search of sparse rows gives exactly the result of the oracle on the same rows made dense."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csc_array, csr_array

from fastclf import BagOfWords, KNeighborsClassifier, NearestNeighbors
from fastclf.errors import DataError
from fastclf.reference import knn as oracle
from tests.models.test_knn_search import SHAPES
from tests.samples import messages, seeds


@pytest.mark.tiles
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@given(
    seed=seeds,
    shape=st.sampled_from(list(SHAPES)),
    n_rows=st.sampled_from([1, 7, 8, 9, 33, 200]),
    n_columns=st.sampled_from([1, 2, 30]),
    density=st.sampled_from([0.02, 0.2, 1]),
    k=st.sampled_from([1, 2, 9, 200]),
    form=st.sampled_from([csr_array, csc_array, coo_array]),
)
def test_neighbours_equal_the_oracle(metric, seed, shape, n_rows, n_columns, density, k, form):
    rng, k = np.random.default_rng(seed), min(k, n_rows)
    size = n_rows + 5, n_columns
    X, queries = np.split(SHAPES[shape](rng, size) * (rng.random(size) < density), [n_rows])
    queries[0] = X[0]
    weights = rng.choice([0.25, 1, 16], n_columns)  # whose roots are exact
    search = NearestNeighbors(k, metric=metric, feature_weights=weights).fit(form(X))
    columns = [oracle.Column(False, weight) for weight in weights.tolist()]
    expected = [oracle.nearest(metric, query, X.tolist(), columns, k) for query in queries.tolist()]
    for given_queries in (form(queries), queries):
        found = zip(*search.kneighbors(given_queries), strict=True)
        assert [list(zip(*pair, strict=True)) for pair in found] == expected


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_rows_that_could_never_be_made_dense(metric):
    n_rows, width = 20_000, 3_000_000
    X = csr_array((np.ones(n_rows), np.arange(n_rows) // 2 * 300, np.arange(n_rows + 1)), (n_rows, width))
    distances, rows = NearestNeighbors(1, metric=metric).fit(X).kneighbors()
    assert rows[:, 0].tolist() == (np.arange(n_rows) ^ 1).tolist()
    assert not distances.any()


def test_unsorted_and_repeated_entries_are_summed_and_the_input_is_unchanged():
    X = csr_array(([1.0, 2.0, 2.0, 1.0], [2, 0, 0, 1], [0, 3, 4]), (2, 3))
    distances, _ = NearestNeighbors(2).fit(X).kneighbors(X)
    assert distances.tolist() == [[0, np.sqrt(18)]] * 2
    assert X.indices.tolist() == [2, 0, 0, 1]


@pytest.mark.parametrize(("metric", "with_numbers"), [("auto", False), ("cosine", True), ("euclidean", True)])
def test_a_text_column_is_searched_as_its_word_counts(metric, with_numbers):
    mail, _ = messages()
    sizes = np.arange(len(mail))[:, None] % 7 * np.ones(with_numbers * 1)
    table = mail.select("body").with_columns(pl.Series("size", size) for size in sizes.T)
    search = NearestNeighbors(metric=metric, text_features=["body"]).fit(table)
    counts = np.hstack([sizes, BagOfWords().fit_transform(mail["body"]).toarray()])
    dense = NearestNeighbors(metric="cosine" if metric == "auto" else metric).fit(counts)
    np.testing.assert_array_equal(search.kneighbors(table), dense.kneighbors(counts))


def test_metrics_and_columns_that_do_not_go_with_sparse_rows_are_refused():
    with pytest.raises(DataError, match='A sparse matrix needs the metric "cosine" or "euclidean", not "manhattan"'):
        KNeighborsClassifier(1, metric="manhattan").fit(csr_array(np.eye(2)), [0, 1])
    with pytest.raises(DataError, match=r"kind.*Drop it, or read it as text too"):
        KNeighborsClassifier(1, text_features=["text"]).fit({"text": ["a b", "c"], "kind": ["x", "y"]}, [0, 1])
    with pytest.raises(DataError, match="too large to square"):
        NearestNeighbors(1).fit(csr_array(1e200 * np.eye(2))).kneighbors()
