"""`NearestNeighbors`, precomputed distances, and adding rows with `partial_fit`."""

import copy

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastclf
from fastclf import KNeighborsClassifier, NearestNeighbors, pairwise_distances
from fastclf.core.arrays import appended
from fastclf.errors import DataError, ParameterError
from tests.samples import messages, mixed_table, numeric_table


@pytest.mark.quick_sample(every=4)
@parametrize_with_checks([NearestNeighbors(), NearestNeighbors(metric="cosine")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [{"metric": "cosine"}, {"metric": "chebyshev"}, {"p": 3}, {"metric": "minkowski", "p": 1.5}, {"p": np.inf}],
)
def test_the_metrics_are_those_of_scikit_learn(options):
    X, _ = numeric_table()
    ours, theirs = (each(**options).fit(X) for each in (NearestNeighbors, neighbors.NearestNeighbors))
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors(), atol=1e-14)
    assert (ours.kneighbors_graph(X[:9]) != theirs.kneighbors_graph(X[:9])).nnz == 0


def test_a_power_below_one_is_that_of_scipy():
    X, _ = numeric_table(n_rows=20)
    np.testing.assert_allclose(pairwise_distances(X, metric="minkowski", p=0.5), cdist(X, X, "minkowski", p=0.5))


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_zero_vector_is_at_cosine_distance_1_from_every_row(form):
    X = form([[0.0, 0], [-1, 0], [0, 2], [0, 0], [3, 0]])
    distances, rows = NearestNeighbors(metric="cosine").fit(X).kneighbors(form([[0.0, 0], [1, 0]]))
    assert distances.tolist() == [[1] * 5, [0, 1, 1, 1, 2]]
    assert rows.tolist() == [[0, 1, 2, 3, 4], [4, 0, 2, 3, 1]]


def test_a_search_without_labels_reads_files_and_is_saved(tmp_path):
    X, y = mixed_table()
    X.to_csv(tmp_path / "rows.csv", index=False)
    NearestNeighbors().fit(tmp_path / "rows.csv").save(tmp_path / "search.fclf")
    search = fastclf.load(tmp_path / "search.fclf")
    np.testing.assert_array_equal(search.kneighbors(X)[1], KNeighborsClassifier().fit(X, y).kneighbors(X)[1])
    assert not hasattr(search, "predict")
    assert "Nearest neighbours" in str(search.summary())


def test_precomputed_distances_give_the_neighbours_of_their_metric():
    X, y = numeric_table()
    X = X.round()  # for ties
    weights = np.arange(len(X)) % 4
    direct = KNeighborsClassifier(weights="distance").fit(X, y, weights)
    given = KNeighborsClassifier(weights="distance", metric="precomputed").fit(pairwise_distances(X), y, weights)
    queries = X[:40] + 0.5
    np.testing.assert_array_equal(given.kneighbors(pairwise_distances(queries, X)), direct.kneighbors(queries))
    np.testing.assert_array_equal(given.predict_proba(pairwise_distances(queries, X)), direct.predict_proba(queries))
    np.testing.assert_array_equal(cross_val_predict(given, pairwise_distances(X), y), cross_val_predict(direct, X, y))


def test_a_sparse_graph_of_distances_counts_only_its_stored_entries():
    X, _ = numeric_table()
    search = NearestNeighbors(6).fit(X)
    graph = search.kneighbors_graph(X, mode="distance")  # which stores each row's 0 from itself
    given = NearestNeighbors(5, metric="precomputed").fit(graph)
    np.testing.assert_array_equal(given.kneighbors(graph), search.kneighbors(X, 5))
    np.testing.assert_array_equal(given.kneighbors(), search.kneighbors(None, 5))
    with pytest.raises(DataError, match=r"it stores 6 distance\(s\), but 7 are needed"):
        given.kneighbors(graph, 7)


def test_bad_precomputed_distances_are_refused():
    search = NearestNeighbors(1, metric="precomputed")
    with pytest.raises(DataError, match="must be square, but X has 2 rows and 3 columns"):
        search.fit(np.ones((2, 3)))
    for bad in (-1, np.nan):
        with pytest.raises(DataError, match=r"(?i)row 1.*must be 0 or more"):
            search.fit(1 - np.eye(2)).kneighbors([[0, 1], [bad, 1]])
    with pytest.raises(ParameterError, match="Remove scale"):
        search.set_params(scale=True).fit(1 - np.eye(2))


def tables_to_extend():
    X, y = mixed_table()
    order = np.argsort(X["colour"].fillna("z").to_numpy(), kind="stable")  # so that later rows bring new levels
    yield {}, X.iloc[order], np.asarray(y)[order]
    yield {"metric": "gower"}, X, np.asarray(y)
    yield {"metric": "cosine"}, *numeric_table()
    yield {"scale": True}, *numeric_table()
    X, y = numeric_table()
    yield {}, csr_array(X.round()), y
    mail, y = messages()
    yield {"text_features": ["subject", "body"]}, mail.select("subject", "body"), np.asarray(y)


@pytest.mark.parametrize(("options", "X", "y"), list(tables_to_extend()))
def test_partial_fit_gives_the_model_of_all_the_rows(options, X, y, tmp_path):
    weights = np.arange(len(y)) % 5
    whole = KNeighborsClassifier(**options).fit(X, y, weights)
    model = KNeighborsClassifier(**options)
    for rows in (slice(0, 9), slice(9, 12), slice(12, 14), slice(14, None)):
        model.partial_fit(X[rows], y[rows], np.unique(y), weights[rows]).predict(X[1:2])
    model.save(tmp_path / "model.fclf")
    for each in (model, fastclf.load(tmp_path / "model.fclf")):
        np.testing.assert_allclose(each.kneighbors(X), whole.kneighbors(X), atol=1e-12)
        np.testing.assert_allclose(each.predict_proba(X), whole.predict_proba(X))
    assert model.n_samples_fit_ == len(y)


def test_two_copies_of_a_model_are_extended_separately():
    first = NearestNeighbors(1).fit([[0.0]] * 8).partial_fit([[1.0]])
    second = copy.copy(first)
    first.partial_fit([[5.0]])
    second.partial_fit([[9.0]])
    assert [each.kneighbors([[9.0]])[0].item() for each in (first, second)] == [4, 0]


def test_appending_reuses_its_buffer_and_widens_its_type():
    start = appended(np.zeros(10, np.int8), np.ones(2, np.int8))
    longer = appended(start, np.full(2, 2, np.int8))
    assert np.shares_memory(start, longer)
    assert appended(longer, np.array([0.5])).tolist() == [0] * 10 + [1, 1, 2, 2, 0.5]


def test_partial_fit_refuses_what_it_cannot_extend():
    with pytest.raises(ParameterError, match="metric or p has changed"):
        NearestNeighbors(1).fit(np.eye(2)).set_params(metric="cosine").partial_fit(np.eye(2))
    with pytest.raises(ParameterError, match="cannot be added to precomputed"):
        NearestNeighbors(1, metric="precomputed").partial_fit(np.eye(2))
