"""Properties that every classifier must have. To test a new classifier, add it to CLASSIFIERS."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastclf
from fastclf import KNeighborsClassifier, LogisticRegression, PolynomialBasis
from fastclf.errors import DataError, ParameterError, UnseenCategoryWarning
from fastclf.estimators.base import Estimator
from tests.samples import mixed_table, numeric_table, seeds
from tests.versions import is_older

CLASSIFIERS = [
    KNeighborsClassifier(scale=True),
    KNeighborsClassifier(metric="gower", weights="distance"),
    LogisticRegression(scale=True),
    LogisticRegression(scale=True, l1_ratio=0.5, basis=PolynomialBasis()),
    fastclf.LinearDiscriminantAnalysis(),
    fastclf.QuadraticDiscriminantAnalysis(shrinkage="auto"),
    fastclf.NaiveBayes(),
    fastclf.DecisionTreeClassifier(max_depth=4),
    fastclf.RandomForestClassifier(5, max_depth=4, bootstrap=False),
    LogisticRegression(basis=fastclf.SplineBasis(4, scale=True)),
]


@pytest.fixture(params=CLASSIFIERS, ids=repr)
def classifier(request):
    return clone(request.param)


def expected_failures(estimator):
    weight_checks = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    if isinstance(estimator, KNeighborsClassifier):
        return dict.fromkeys(weight_checks, "a weight scales a vote; it adds no neighbour")
    if isinstance(estimator, fastclf.RandomForestClassifier):
        return dict.fromkeys(weight_checks, "repeated rows change the bootstrap's random draws")
    if isinstance(estimator, fastclf.MultinomialNB | fastclf.CategoricalNB):
        return {"check_class_weight_classifiers": "it passes negative counts, which another check requires be refused"}
    return {}


ESTIMATORS = [
    estimator_class()
    for name in fastclf.__all__
    if name[0].isupper() and issubclass(estimator_class := getattr(fastclf, name), Estimator)
]
"""Every public estimator of tabular data, with its default parameters."""


@pytest.mark.quick_sample(every=4)
@pytest.mark.filterwarnings("ignore::fastclf.errors.FitWarning")  # the checks' tables are tiny
@parametrize_with_checks(
    [*ESTIMATORS, fastclf.GeneralizedLinearModel("poisson", C=1.0)], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    is_for_sparse = getattr(check, "func", check).__name__ == "check_sample_weight_equivalence_on_sparse_data"
    if is_for_sparse and is_older("scikit-learn", "1.7") and not get_tags(estimator).input_tags.sparse:
        pytest.skip("before 1.7, scikit-learn runs this check even on a model that refuses sparse input")
    check(estimator)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def test_pandas_polars_pyarrow_and_lists_give_the_same_model(classifier):
    X, y = mixed_table()
    expected = classifier.fit(X, y).predict_proba(X)
    reordered_levels = X.astype({"colour": pd.CategoricalDtype(["red", "unused", "blue", "green"])})
    arrow, polars = pa.Table.from_pandas(X), pl.from_pandas(X)
    tables = [X.astype(object), X.convert_dtypes(), reordered_levels, arrow, pa.Table.from_pandas(reordered_levels)]
    tables += [polars, polars.cast({"colour": pl.Categorical}), polars.lazy(), X.to_numpy(), X.to_numpy().tolist()]
    for table in tables:
        np.testing.assert_array_equal(classifier.predict_proba(table), expected)
        np.testing.assert_array_equal(clone(classifier).fit(table, y).predict_proba(X), expected)


def test_columns_are_matched_by_name(classifier):
    X, y = mixed_table()
    expected = classifier.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(classifier.predict_proba(X[X.columns[::-1]].assign(extra="?")), expected)
    with pytest.raises(DataError, match='column "colour" is missing'):
        classifier.predict(X.drop(columns="colour"))


def test_dtype_strides_and_flags_change_nothing(classifier):
    X, y = numeric_table()
    X = (X * 20).round()
    expected = classifier.fit(X, y).predict_proba(X)
    read_only = X.copy()
    read_only.flags.writeable = False
    unaligned = np.empty(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    layouts = [np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1], read_only, unaligned]
    for rows in layouts + [X.astype(dtype) for dtype in ("f2", "f4", ">f8", "i1", "i8", np.longdouble)]:
        assert_same(clone(classifier).fit(rows, y).predict_proba(rows), expected)


@given(seeds, st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([0, 1e5]))
def test_a_columns_unit_and_origin_change_nothing(classifier, seed, unit, origin):
    X, y = numeric_table(seed, n_rows=120)
    moved = X.copy()
    moved[:, 1] = (X[:, 1] + origin) * unit
    expected = classifier.fit(X[20:], y[20:]).predict_proba(X[:20])
    assert_same(classifier.fit(moved[20:], y[20:]).predict_proba(moved[:20]), expected)


@pytest.mark.filterwarnings("ignore::fastclf.errors.UnseenCategoryWarning")
@given(seeds)
def test_a_zero_weight_is_equivalent_to_removing_the_row(classifier, seed):
    X, y = mixed_table(seed, n_rows=120)
    weights = np.random.default_rng(seed).integers(0, 3, len(y))
    # The first row has an outlier, and a level that no other row has. test_replacement.py has whole classes.
    X.loc[0, ["size", "colour"]] = (1e9, "only here")
    weights[0] = 0
    expected = classifier.fit(X[weights > 0], y[weights > 0], weights[weights > 0]).predict_proba(X)
    np.testing.assert_array_equal(classifier.fit(X, y, weights).predict_proba(X), expected)


def test_class_weights_are_sample_weights(classifier):
    X, y = mixed_table()
    y[:90] = "a"
    balanced = len(y) / 3 / y.map(y.value_counts())
    for class_weight, weights in [({"b": 3}, np.where(y == "b", 3, 1)), ("balanced", balanced)]:
        expected = clone(classifier).fit(X, y, weights).predict_proba(X)
        assert_same(clone(classifier).set_params(class_weight=class_weight).fit(X, y).predict_proba(X), expected)
    with pytest.raises(ParameterError, match='class_weight names "q"'):
        classifier.set_params(class_weight={"q": 2}).fit(X, y)


@pytest.mark.quick_sample(every=3)
@pytest.mark.parametrize(
    "labels",
    [
        np.array([-(2**63), 2**63 - 1]),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array([-128, 127], np.int8),
        np.array([False, True]),
        np.array([1.0, 2.0], np.float32),
        np.array(["007", "7"]),
        np.array(["", "नमस्ते"], object),
        np.array(["2024-01-01", "2025-01-01"], "M8[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_as_they_went_in(classifier, labels, tmp_path):
    X, y = numeric_table(n_classes=2)
    expected = labels[classifier.fit(X, y).predict(X)]
    classifier.fit(X, labels[y]).save(tmp_path / "model")
    for model in (classifier, fastclf.load(tmp_path / "model")):
        np.testing.assert_array_equal(model.predict(X), expected, strict=True)


def test_unseen_categories_are_counted_in_one_warning(classifier):
    X, y = mixed_table()
    classifier.fit(X, y)
    with pytest.warns(UnseenCategoryWarning, match='2 in "colour", 1 in "ripe"') as caught:
        probabilities = classifier.predict_proba(
            X[:3].assign(colour=["pink", "red", "teal"], ripe=[True, "soon", False])
        )
    assert len(caught) == 1
    assert_same(probabilities.sum(axis=1), 1)


def test_no_rows_give_no_predictions(classifier):
    X, y = mixed_table()
    assert classifier.fit(X, y).predict_proba(X[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.assign(size=X["size"].mask(X.index == 7, -np.inf)), y), 'row 7, column "size": -inf'),
        (lambda X, y: (X, y.mask(y.index == 4)), "row 4: y has no label"),
        (lambda X, y: (X, ["a"] * len(y)), 'only one class, "a"'),
        (lambda X, y: (X[:0], y[:0]), "X is empty"),
        (lambda X, y: (X, y[1:]), "299 values for 300 rows"),
        (lambda X, y: (X, X["count"] / 7), "continuous"),
        (lambda X, y: (X, y, -np.ones(len(y))), "row 0: sample_weight is -1"),
        (lambda X, y: (X.assign(size=X["size"].mask(X.index == 7, np.inf)), y, X.index > 2), "row 7, column"),
    ],
)
def test_bad_rows_get_an_error_that_says_where(classifier, change, message):
    with pytest.raises(DataError, match=message):
        classifier.fit(*change(*mixed_table()))


def test_saving_and_pickling_keep_everything(classifier, tmp_path):
    X, y = mixed_table()
    classifier.set_params(class_weight={"a": 2.0}, categorical_features=["count"])
    expected = classifier.fit(X, y, np.where(X["count"] == 2, np.arange(len(y)) % 3, 1)).predict_proba(X)
    classifier.save(tmp_path / "model.fclf")
    for copy in (fastclf.load(tmp_path / "model.fclf"), pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_array_equal(copy.predict_proba(X), expected)
        assert repr(copy.get_params()) == repr(classifier.get_params())
        assert str(copy.summary()) == str(classifier.summary())
        assert copy.feature_names_in_.tolist() == list(X.columns)


def test_a_grid_search_takes_a_real_table(classifier):
    search = GridSearchCV(classifier, {"class_weight": [None, "balanced"]}, cv=3, error_score="raise")
    assert search.fit(*mixed_table()).best_score_ > 0.45


def fit_and_score(classifier, n_jobs):
    X, y = numeric_table(n_rows=40_000, n_columns=20)  # several blocks, so the pool is used
    return clone(classifier).set_params(n_jobs=n_jobs).fit(X, y).predict_proba(X[:200] + 0.1)


@pytest.mark.quick_sample(every=3)
def test_results_are_identical_for_any_thread_count(classifier):
    np.testing.assert_array_equal(fit_and_score(classifier, 1), fit_and_score(classifier, 3))


@pytest.mark.slow
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_after_a_fit_gives_the_same_results(classifier):
    expected = fit_and_score(classifier, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_and_score, (classifier, 2)).get(120), expected)


@pytest.mark.slow
def test_several_threads_may_share_a_model(classifier):
    X, y = numeric_table(n_rows=20_000, n_columns=20)
    expected = clone(classifier).fit(X, y).predict_proba(X[:300])
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(classifier.fit(X, y).predict_proba, [X[:300]] * 8):
            np.testing.assert_array_equal(found, expected)
