from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.sparse import csr_array
from sklearn import naive_bayes as sklearn_naive_bayes

import fastclf
from fastclf import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB, NaiveBayes
from fastclf.errors import DataError, ParameterError, UnseenCategoryWarning
from tests.samples import mixed_table, numeric_table, seeds

ATTRIBUTES = {
    GaussianNB: ["theta_", "var_", "class_prior_"],
    BernoulliNB: ["feature_count_", "feature_log_prob_", "class_log_prior_"],
    MultinomialNB: ["feature_count_", "feature_log_prob_", "class_log_prior_"],
    CategoricalNB: ["category_count_", "feature_log_prob_", "class_log_prior_", "n_categories_"],
}


@pytest.mark.parametrize(
    ("estimator_class", "options"),
    [
        *((estimator_class, {}) for estimator_class in ATTRIBUTES),
        (GaussianNB, {"priors": [0.2, 0.3, 0.5]}),
        (BernoulliNB, {"binarize": 1.5, "alpha": 0.1, "fit_prior": False}),
        (MultinomialNB, {"alpha": [1, 2, 3, 0.5, 0], "class_prior": [0.2, 0.3, 0.5]}),
        (CategoricalNB, {"min_categories": 12, "alpha": 3}),
    ],
)
def test_a_preset_coerces_and_answers_as_scikit_learn_does(estimator_class, options, tmp_path):
    X, y = numeric_table()
    X, weights = np.maximum(X * 3, 0), np.arange(len(y)) % 3 + 0.5
    expected = getattr(sklearn_naive_bayes, estimator_class.__name__)(**options).fit(X, y, weights)
    estimator_class(**options).fit(X, y, weights).save(tmp_path / "model")
    stepwise = estimator_class(**options)
    for rows in np.split(np.arange(len(y)), [3, 100]):
        stepwise.partial_fit(X[rows], y[rows], [0, 1, 2], weights[rows])
    for ours in (fastclf.load(tmp_path / "model"), stepwise):
        np.testing.assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-8)
        np.testing.assert_allclose(ours.predict_joint_log_proba(X), expected.predict_joint_log_proba(X), 1e-8)
        for name in ["class_count_", *ATTRIBUTES[estimator_class]]:
            for found, wanted in zip(getattr(ours, name), getattr(expected, name), strict=True):
                np.testing.assert_allclose(found, wanted, 1e-8)
    if estimator_class in (BernoulliNB, MultinomialNB):
        found = estimator_class(**options).fit(csr_array(X), y, weights).predict_proba(csr_array(X))
        np.testing.assert_allclose([found, stepwise.predict_proba(csr_array(X))], [expected.predict_proba(X)] * 2)


def test_families_come_from_names_or_column_types():
    X, y = mixed_table()
    assert NaiveBayes().fit(X, y).families_ == {
        "size": "gaussian",
        "colour": "categorical",
        "count": "gaussian",
        "ripe": "categorical",
    }
    model = NaiveBayes({"count": "Poisson", "ripe": "bernoulli"}).fit(X, y)
    assert list(model.families_.values()) == ["gaussian", "categorical", "poisson", "bernoulli"]
    as_text = X.assign(ripe=X["ripe"].map({True: "yes", False: "no"}))
    np.testing.assert_allclose(model.predict_proba(X), model.fit(as_text, y).predict_proba(as_text))
    assert NaiveBayes({"count": "categorical"}).fit(X, y).families_["count"] == "categorical"
    assert set(NaiveBayes().fit(csr_array(X[["count"]]), y).families_.values()) == {"multinomial"}


@given(seeds)
def test_the_log_odds_are_linear_in_bernoulli_and_poisson_columns(seed):
    rng, y = np.random.default_rng(seed), np.arange(200) % 2
    X = np.column_stack([rng.random(200) < 0.3 + 0.4 * y, rng.poisson(2 + 3 * y), rng.poisson(5 - y), np.ones(200)])

    def nonlinearity(families):
        log_odds = np.diff(NaiveBayes(families).fit(X[:, :3], y).predict_log_proba(X[:, :3]))
        return np.abs(X @ np.linalg.lstsq(X, log_odds)[0] - log_odds).max()

    assert (
        nonlinearity(["bernoulli", "poisson", "poisson"])
        < 1e-11
        < 0.1
        < nonlinearity(["bernoulli", "gaussian", "poisson"])
    )


def test_variance_smoothing_of_a_large_column_does_not_affect_a_small_one():
    X = [[0, -1e8], [0.2, 1e8], [1, -1e8], [1.2, 1e8], [1, -1e8], [1.2, 1e8]]
    assert GaussianNB().fit(X, [0, 0, 1, 1, 1, 1]).predict([[0.1, 0]]).tolist() == [0]


@pytest.mark.parametrize("model", [CategoricalNB(), NaiveBayes("categorical")], ids=repr)
def test_an_unseen_level_is_skipped(model):
    model.fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1])
    with pytest.warns(UnseenCategoryWarning, match='1 in "x1"'):
        np.testing.assert_allclose(model.predict_proba([[0, 2]]), [[0.75, 0.25]])


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
def test_a_missing_number_is_skipped(family):
    X, y = numeric_table()
    X[:, 0] = X[:, 0] > 0
    model = NaiveBayes({0: family}).fit(X, y)
    with_missing = np.c_[np.full(len(y), np.nan), X[:, 1:]]
    np.testing.assert_allclose(model.predict_proba(with_missing), NaiveBayes().fit(X[:, 1:], y).predict_proba(X[:, 1:]))
    X[y == 0, 0] = np.nan
    assert np.isfinite(NaiveBayes({0: family}, alpha=0).fit(X, y).predict_proba(np.nan_to_num(X))).all()


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "multinomial", "categorical"])
@given(seed=seeds)
def test_no_smoothing_is_the_limit_of_little_even_where_every_class_is_impossible(family, seed):
    rng = np.random.default_rng(seed)
    X, y, queries = (rng.random((9, 4)) < 0.4) * 1, [0, 0, 1, 1, 1, 2, 2, 2, 2], rng.integers(0, 2, (30, 4))
    X[-2:] = [[0], [1]]
    unsmoothed, barely_smoothed = (NaiveBayes(family, alpha=alpha).fit(X, y) for alpha in (0, 1e-30))
    np.testing.assert_allclose(unsmoothed.predict_proba(queries), barely_smoothed.predict_proba(queries), atol=1e-12)
    np.testing.assert_array_equal(
        unsmoothed.predict_proba(queries) == 0, barely_smoothed.predict_proba(queries) < 1e-20
    )


@pytest.mark.parametrize(
    ("family", "value"), [("poisson", -1), ("poisson", 1.5), ("bernoulli", 2), ("multinomial", -0.5)]
)
def test_a_value_outside_its_family_is_refused_with_its_column_and_row(family, value):
    good = pd.DataFrame({"size": [1.0, 2, 3, 4], "visits": [0.0, 1, 1, 0]})
    bad = good.assign(visits=[0, 1, value, 0])
    y = [0, 1, 0, 1]
    model = NaiveBayes({"visits": family})
    for call in (
        lambda: model.fit(bad, y),
        lambda: model.fit(bad, y, [0, 1, 1, 1]),
        lambda: model.fit(good, y).predict(bad),
    ):
        with pytest.raises(DataError, match=f'row 2, column "visits": .*{value}'):
            call()
    with pytest.raises(DataError, match='row 2, column "x1"'):
        NaiveBayes({1: family}).fit(csr_array(bad), y)


def test_the_command_line_names_the_line_of_a_value_outside_its_family(cli):
    Path("good.csv").write_text("visits,y\n0,a\n1,a\n3,b\n5,b\n")
    Path("bad.csv").write_text("visits,y\n0,a\n1,a\n-3,b\n5,b\n")
    options = "--target", "y", "--model", "naive-bayes", "--set", "families={'visits': 'poisson'}", "-o", "model.fclf"
    assert 'bad.csv, line 4, column "visits": -3' in cli("fit", "bad.csv", *options, code=3).err
    cli("fit", "good.csv", *options)
    assert 'bad.csv, line 4, column "visits": -3' in cli("predict", "model.fclf", "bad.csv", code=3).err
    assert "poisson" in cli("describe", "model.fclf").out


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"families": {"colour": "poisson"}}, DataError, '"colour": it holds categories'),
        ({"families": {"colour": "bernoulli"}}, DataError, r'row \d+, column "colour"'),
        ({"families": {"size": "normal"}}, ParameterError, '"normal"'),
        ({"families": {"sise": "gaussian"}}, ParameterError, 'Did you mean "size"'),
        ({"families": ["gaussian"]}, ParameterError, "a list of 4"),
        ({"alpha": -1}, ParameterError, "alpha"),
        ({"priors": [0.5, 0.5, 0.5]}, ParameterError, "should be 1"),
    ],
)
def test_an_invalid_family_or_setting_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        NaiveBayes(**options).fit(*mixed_table())


def test_a_column_whose_total_overflows_is_named():
    X = pd.DataFrame({"clicks": [1.0, 2.0], "visits": [1e140, 1e140]})
    with pytest.raises(DataError, match='"visits"'):
        fastclf.MultinomialNB().fit(X, [0, 1], [1e200, 1e200])
