"""Pruning leaves the results of a search exactly the same, and is used only where it saves time."""

import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf import KNeighborsClassifier, pairwise_distances
from fastclf.data.schema import Schema
from fastclf.kernels.knn.scorers import LowerBoundScorer
from fastclf.models.knn import index, pruning
from fastclf.models.knn.metric import Euclidean
from fastclf.models.knn.quantisers import EuclideanQuantiser, unpacked
from tests.models.test_knn_search import SHAPES
from tests.samples import seeds


def random_directions(rng, width, count):
    """Return arbitrary orthonormal directions. The search must be exact with any, however poor."""
    axes = np.eye(width) if rng.random() < 0.3 else np.linalg.qr(rng.normal(size=(width, width)))[0]
    return axes[:, :count].copy()


def force_pruning(patch, rng, count):
    """Make every Euclidean brute-force search prune, with `count` random directions."""

    def directions(full, table, *_):
        return random_directions(rng, table.numbers.shape[1], count)

    patch.setattr(index, "is_worth_testing", lambda *_: True)
    patch.setattr(index, "best_directions", directions)
    patch.setattr(index, "MIN_BYTES_PER_THREAD", 1)


@pytest.mark.tiles
@given(
    seeds,
    st.sampled_from(list(SHAPES)),
    st.sampled_from([2, 31, 33, 400]),
    st.sampled_from([1, 2, 9, 61, 62, 63, 130]),
    st.sampled_from([1, 2, 7, 200]),
    st.sampled_from([1, 7, 40]),
    st.sampled_from([1, 3, 33]),
    st.sampled_from(["euclidean", "cosine"]),
)
def test_any_directions_give_the_neighbours_of_brute_force(seed, shape, n_rows, n_columns, count, n_queries, k, metric):
    rng, k = np.random.default_rng(seed), min(k, n_rows)
    X, queries = np.split(SHAPES[shape](rng, (n_rows + n_queries, n_columns)), [n_rows])
    queries[0] *= rng.choice([1, 3, 100])
    with pytest.MonkeyPatch.context() as patch:
        force_pruning(patch, rng, count)
        model = KNeighborsClassifier(k, metric=metric, algorithm="brute", n_jobs=3).fit(X, np.arange(n_rows) % 2)
        distances, rows = model.kneighbors(queries)
    all_distances = pairwise_distances(queries, X, metric)
    np.testing.assert_array_equal(rows, all_distances.argsort(axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(distances, np.sort(all_distances, axis=1)[:, :k])


@given(seeds, st.integers(1, 40), st.integers(1, 40))
def test_a_bound_never_exceeds_its_score(seed, n_columns, count):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 2)) @ rng.normal(size=(2, n_columns))
    table, all_rows = Schema.learn(X)[1], rng.permutation(200)
    ones = np.ones(n_columns)
    full = EuclideanQuantiser(Euclidean(ones, ones, X.mean(axis=0), np.empty(0)).coordinates(table), table)
    bounding = pruning.BoundQuantiser(full, random_directions(rng, n_columns, count), table, all_rows)

    def scores(quantiser):
        rows, (queries, _, usable) = quantiser.rows(table, all_rows), quantiser.queries(table)
        assert usable.any()
        width = 2 * (quantiser.width - 1)
        return (unpacked(queries, width) @ unpacked(rows, width).T + queries[:, :1] + rows[:, 0])[usable]

    assert (scores(bounding) <= scores(full)).all()


@pytest.mark.slow
@pytest.mark.parametrize(("rank", "n_queries", "prunes"), [(10, 2000, True), (10, 50, False), (200, 2000, False)])
def test_pruning_is_used_only_for_many_queries_of_low_rank_rows(monkeypatch, scans, rank, n_queries, prunes):
    monkeypatch.setattr(pruning, "MIN_PAIRS", 1)
    monkeypatch.setattr(index, "suits_bytes", lambda *_: False)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8 * pruning.SAMPLE_ROWS, rank)) @ np.linalg.qr(rng.normal(size=(200, rank)))[0].T
    X += rng.normal(0, 0.01, X.shape)
    model = KNeighborsClassifier().fit(X[n_queries:], np.arange(len(X) - n_queries) % 2)
    rows = model.kneighbors(X[:n_queries], return_distance=False)
    assert (scans[0].scorer is LowerBoundScorer) == prunes
    np.testing.assert_array_equal(rows[:20], pairwise_distances(X[:20], X[n_queries:]).argsort(axis=1)[:, :5])


def test_an_index_is_freed_with_its_model(monkeypatch):
    indexes, search = [], index.Index.search

    def search_and_record(self, *arguments):
        indexes.append(weakref.ref(self))
        return search(self, *arguments)

    monkeypatch.setattr(index.Index, "search", search_and_record)
    model = KNeighborsClassifier(1).fit(np.eye(9), np.arange(9) % 2)
    model.predict(np.eye(9))
    del model
    assert [reference() for reference in indexes] == [None]
