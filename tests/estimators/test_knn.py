import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors

from fastclf import KNeighborsClassifier, pairwise_distances
from fastclf.errors import DataError, ParameterError, UnseenCategoryWarning
from fastclf.reference import knn as oracle
from tests.samples import mixed_table, numeric_table, seeds

every_algorithm = pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])


def column(values, dtype=float):
    return np.array(values, dtype)[:, None]


@every_algorithm
@pytest.mark.parametrize(
    ("x", "query", "dtype", "distance"),
    [
        ([20000, 20001, 20003], 20002.25, np.float32, 0.75),
        ([1700000000, 1700000003, 1700000007], 1700000006, np.int64, 1),
    ],
)
def test_a_large_offset_loses_nothing(algorithm, x, query, dtype, distance):
    model = KNeighborsClassifier(1, algorithm=algorithm).fit(column(x, dtype), [0, 1, 2])
    assert [a.item() for a in model.kneighbors(column([query], dtype))] == [distance, 2]


@every_algorithm
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "hamming", "mixed", "gower"])
@pytest.mark.filterwarnings("ignore::fastclf.errors.UnseenCategoryWarning")
def test_ties_go_to_the_earlier_row(algorithm, n_jobs, metric):
    model = KNeighborsClassifier(2, metric=metric, algorithm=algorithm, n_jobs=n_jobs)
    assert model.fit(column([-1, 1, 1, -1]), [0, 1, 0, 1]).kneighbors([[0]])[1].tolist() == [[0, 1]]


def test_rows_at_distance_zero_share_the_whole_vote():
    model = KNeighborsClassifier(4, weights="distance").fit(column([2, 2, 2, 2.5, 9]), [1, 1, 0, 0, 0])
    assert model.predict_proba([[2]]).tolist() == [[1 / 3, 2 / 3]]


def test_a_tied_vote_goes_to_the_first_class():
    assert KNeighborsClassifier(2).fit(column([0, 3]), ["b", "a"]).predict([[1]]).tolist() == ["a"]


def test_mixed_distance_of_the_worked_example():
    rows = [["blue", "square", 10], ["red", "ellipse", 2.4], ["red", "ellipse", 20.7]]
    distances = pairwise_distances(rows, metric="mixed", scale=False)
    assert [distances[0, 1], distances[1, 2]] == pytest.approx([9.6, 18.3])


def test_gower_divides_by_the_range_not_the_largest_value():
    distances = pairwise_distances([[-30, "a"], [-10, "a"], [-25, "b"]], metric="gower")
    assert [distances[0, 1], distances[0, 2], distances[1, 2]] == [0.5, 0.625, 0.875]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_under_gower_a_row_with_no_column_in_common_has_no_vote(weights):
    model = KNeighborsClassifier(3, metric="gower", weights=weights).fit([[1, None], [None, "a"], [5, None]], [0, 1, 0])
    assert model.predict_proba([[2, None], [None, None]]).tolist() == [[1, 0], [2 / 3, 1 / 3]]
    assert model.kneighbors([[2, None]])[0].tolist() == [[0.25, 0.75, np.inf]]


def test_hamming_counts_and_treats_numbers_as_categories():
    assert pairwise_distances([[1, 2.5, 3]], [[1, 2.6, 300]], metric="hamming").tolist() == [[2]]


@pytest.mark.parametrize(
    ("rows", "metric"), [([[1.0], [2.0]], "euclidean"), ([["a"], ["b"]], "hamming"), ([[1, "a"], [2, "b"]], "mixed")]
)
def test_auto_picks_the_metric_by_the_column_types(rows, metric):
    assert KNeighborsClassifier(1).fit(rows, [0, 1]).effective_metric_ == metric


def test_scaling_uses_the_training_deviation_and_a_missing_value_takes_the_training_mean():
    X, _ = numeric_table()
    X *= [1, 10, 1e-6, 1e6, 0]
    X[::7, 1] = np.nan
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)[:, :4] / np.nanstd(X, axis=0)[:4]
    np.testing.assert_allclose(pairwise_distances(X[:20], X, scale=True), cdist(filled[:20], filled), atol=1e-12)


def test_scale_auto_standardises_under_mixed_alone():
    X, _ = numeric_table()
    for metric, scale in [("mixed", True), ("manhattan", False), ("euclidean", False)]:
        np.testing.assert_array_equal(
            pairwise_distances(X, metric=metric), pairwise_distances(X, metric=metric, scale=scale)
        )


def test_an_unseen_category_is_a_mismatch_and_a_missing_one_is_a_level():
    model = KNeighborsClassifier(3).fit([["a"], [None], ["b"]], [0, 1, 0])
    assert model.kneighbors([[None]])[0].tolist() == [[0, 1, 1]]
    with pytest.warns(UnseenCategoryWarning):
        assert model.kneighbors([["z"]])[0].tolist() == [[1, 1, 1]]


def test_feature_weights_go_by_name_or_position_and_zero_drops_the_column():
    X, y = mixed_table()
    expected = KNeighborsClassifier(feature_weights=[3, 1]).fit(X[["size", "count"]], y).kneighbors(X)
    for weights in (
        [3, 0, 1, 0],
        {"size": 3, "colour": 0, "ripe": 0},
        {0: 3, 1: 0, -1: 0},
        pd.Series({"ripe": 0, "colour": 0, "size": 3}),
    ):
        model = KNeighborsClassifier(feature_weights=weights).fit(X, y)
        np.testing.assert_array_equal(model.kneighbors(X.assign(colour="new")), expected)
        np.testing.assert_array_equal(model.kneighbors(X.drop(columns="ripe")), expected)


@given(seeds, st.integers(1, 12), st.booleans())
def test_votes_match_the_oracle(seed, k, by_distance):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.integers(0, 4, (40, 2)), np.arange(40) % 3, rng.uniform(0.1, 5, 40)
    model = KNeighborsClassifier(k, weights="distance" if by_distance else "uniform", class_weight={2: 4})
    queries = rng.integers(0, 8, (9, 2)) / 2
    found = zip(*model.fit(X, y, weights).kneighbors(queries), strict=True)
    weights = weights * np.where(y == 2, 4, 1)
    expected = [oracle.vote(list(zip(*pair, strict=True)), y, weights, by_distance) for pair in found]
    np.testing.assert_allclose(model.predict_proba(queries), expected, atol=1e-14)


def test_a_row_of_weight_zero_is_no_neighbour_and_the_others_keep_their_indices():
    model = KNeighborsClassifier(2).fit(column([0, 1, 2, 3]), [0, 1, 1, 0], sample_weight=[0, 1, 0, 1])
    assert model.kneighbors([[0]])[1].tolist() == [[1, 3]]
    assert model.kneighbors_graph([[0]]).toarray().tolist() == [[0, 1, 0, 1]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance"},
        {"p": 1},
        {"metric": "cityblock"},
        {"metric": "minkowski", "algorithm": "ball_tree"},
        {"weights": lambda d: np.exp(-d)},
    ],
)
def test_the_answers_match_scikit_learn(options):
    X, y = numeric_table()
    ours, theirs = (
        estimator_class(7, **options).fit(X[50:], y[50:])
        for estimator_class in (KNeighborsClassifier, neighbors.KNeighborsClassifier)
    )
    for rows in (X[:50], None):
        np.testing.assert_allclose(ours.kneighbors(rows), theirs.kneighbors(rows))
        np.testing.assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows))
        np.testing.assert_allclose(*(m.kneighbors_graph(rows, 3, "distance").toarray() for m in (ours, theirs)))


def test_a_training_row_is_not_its_own_neighbour_even_among_copies():
    model = KNeighborsClassifier(2).fit(column([5, 5, 5, 5]), [0, 1, 0, 1])
    assert model.kneighbors(return_distance=False).tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]


def test_booleans_are_numbers_where_the_metric_takes_only_numbers():
    X = pd.DataFrame({"a": [0.0, 3.0], "b": [True, False]})
    assert pairwise_distances(X, metric="euclidean")[0, 1] == np.sqrt(10)


def test_changing_the_training_array_after_the_fit_changes_nothing():
    X, y = numeric_table()
    queries, model = X[:20].copy(), KNeighborsClassifier(1).fit(X, y)
    X[:] = 0
    assert model.kneighbors(queries)[1].ravel().tolist() == list(range(20))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors must be a whole number"),
        ({"n_neighbors": 2.5}, "n_neighbors must be a whole number"),
        ({"n_neighbors": 301}, "only 300 training rows"),
        ({"metric": "gowr"}, 'Did you mean "gower"'),
        ({"p": 0}, "p must be"),
        ({"weights": "far"}, "weights cannot be"),
        ({"weights": lambda d: -d - 1}, "finite vote"),
        ({"algorithm": "fast"}, "algorithm cannot be"),
        ({"scale": "yes"}, "scale must be"),
        ({"metric_params": {"w": 1}}, "feature_weights"),
        ({"feature_weights": [1, 2]}, "2 weights for 4 columns"),
        ({"feature_weights": {"sise": 2}}, 'Did you mean "size"'),
        ({"feature_weights": {"size": -1}}, "none negative"),
        ({"feature_weights": {"size": "big"}}, "list of numbers"),
        ({"feature_weights": [0] * 4}, "not all 0"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    X, y = mixed_table()
    with pytest.raises(ParameterError, match=message):
        KNeighborsClassifier(**options).fit(X, y).predict(X)


def test_rows_that_the_metric_cannot_take_are_refused():
    X, y = mixed_table()
    with pytest.raises(DataError, match=r'column "colour": holds categories.*"mixed"'):
        KNeighborsClassifier(metric="euclidean").fit(X, y)
    with pytest.raises(DataError, match="sparse"):
        KNeighborsClassifier(metric="gower").fit(sparse.eye(300).tocsr(), y)
    with pytest.raises(DataError, match="too large to scale"):
        KNeighborsClassifier(1, scale=True).fit(column([-1e308, 1e308]), [0, 1])


def test_smoothing_gives_the_priors_the_vote_of_so_many_neighbours():
    model = KNeighborsClassifier(2, smoothing=2).fit([[1], [2], [3], [9]], ["a", "a", "a", "b"])
    assert model.predict_proba([[0]]).tolist() == [[(2 + 2 * 0.75) / 4, 2 * 0.25 / 4]]
