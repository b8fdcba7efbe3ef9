import numpy as np
import pandas as pd
import pytest
from sklearn import discriminant_analysis as sklearn_discriminant

import fastclf
from fastclf import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastclf.errors import (
    DataError,
    ParameterError,
    RedundancyWarning,
    SingularCovarianceWarning,
    UnseenCategoryWarning,
)
from tests.samples import mixed_table, numeric_table
from tests.versions import needs

LDA_AND_QDA = [LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis]


def correlated_table(n_classes=3):
    X, y = numeric_table(n_classes=n_classes)
    return X.cumsum(axis=1) * [1, 2, 0.5, 3, 1] + 4, y


@needs("scikit-learn", "1.9.1", "estimates the covariances differently")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("estimator_class", "options"),
    [
        *((estimator_class, {}) for estimator_class in LDA_AND_QDA),
        *(
            (estimator_class, {"solver": "eigen", "shrinkage": amount})
            for estimator_class in LDA_AND_QDA
            for amount in (0.3, "auto")
        ),
        *((estimator_class, {"priors": "given"}) for estimator_class in LDA_AND_QDA),
        (LinearDiscriminantAnalysis, {"priors": "given", "solver": "lsqr", "shrinkage": 0.2}),
        (QuadraticDiscriminantAnalysis, {"reg_param": 0.2}),
    ],
)
def test_the_answers_are_scikit_learns(estimator_class, options, n_classes):
    X, y = correlated_table(n_classes)
    if "priors" in options:
        options = options | {"priors": [0.2, 0.7, 0.1] if n_classes == 3 else [0.1, 0.9]}
    ours = estimator_class(**options).fit(X, y)
    expected = getattr(sklearn_discriminant, estimator_class.__name__)(store_covariance=True, **options).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-11)
    np.testing.assert_allclose(ours.means_, expected.means_)
    if n_classes == 2 or (estimator_class is LinearDiscriminantAnalysis and "solver" not in options):
        np.testing.assert_allclose(ours.decision_function(X), expected.decision_function(X), atol=1e-10, strict=True)
    if estimator_class is QuadraticDiscriminantAnalysis:
        np.testing.assert_allclose(ours.covariance_, expected.covariance_, atol=1e-11)
        np.testing.assert_allclose(ours.scalings_, expected.scalings_)


@needs("scikit-learn", "1.9.1", "estimates the covariances differently")
@pytest.mark.parametrize(("n_classes", "n_components"), [(2, None), (4, None), (4, 2)])
def test_transform_and_the_coefficients_are_scikit_learns(n_classes, n_components):
    X, y = correlated_table(n_classes)
    ours, expected = (
        estimator_class(n_components=n_components).fit(X, y)
        for estimator_class in (LinearDiscriminantAnalysis, sklearn_discriminant.LinearDiscriminantAnalysis)
    )
    signs = np.sign(ours.scalings_[0] * expected.scalings_[0])
    np.testing.assert_allclose(ours.transform(X) * signs[:n_components], expected.transform(X), atol=1e-11)
    np.testing.assert_allclose(ours.scalings_ * signs, expected.scalings_)
    for name in ("coef_", "intercept_", "xbar_", "explained_variance_ratio_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(expected, name), strict=True)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"rule": "likelihood", "shrinkage": "auto"}])
def test_to_logistic_gives_the_posterior_of_the_gaussians(n_classes, options, tmp_path):
    X, y = mixed_table(n_classes=n_classes)
    model = LinearDiscriminantAnalysis(**options).fit(X, y)
    joint = np.exp(model.log_density(X)) * (1 if options else model.priors_)
    model.to_logistic().save(tmp_path / "model")
    logistic = fastclf.load(tmp_path / "model")
    assert isinstance(logistic, fastclf.LogisticRegression)
    np.testing.assert_allclose(logistic.predict_proba(X), joint / joint.sum(axis=1, keepdims=True))
    np.testing.assert_array_equal(logistic.predict_proba(X), model.predict_proba(X))
    assert "discriminant analysis" in str(logistic.summary())


@pytest.mark.parametrize("estimator_class", LDA_AND_QDA)
def test_categories_are_one_hot_without_the_first_level_and_an_unseen_level_is_their_mean(estimator_class):
    X, y = mixed_table()
    one_hot = pd.get_dummies(
        X.fillna({"size": X["size"].mean(), "colour": "zz"}), columns=["colour", "ripe"], drop_first=True, dtype=float
    )
    model, expected = estimator_class().fit(X, y), estimator_class().fit(one_hot, y)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(one_hot))
    with pytest.warns(UnseenCategoryWarning):
        found = model.predict_proba(X.assign(colour="teal"))
    np.testing.assert_allclose(found, expected.predict_proba(one_hot.assign(**one_hot.filter(like="colour").mean())))


@pytest.mark.parametrize("estimator_class", LDA_AND_QDA)
@pytest.mark.parametrize("options", [{"reg_param": 0.3}, {"shrinkage": 0.3}])
def test_scale_regularises_standardised_numbers(estimator_class, options):
    X, y = correlated_table()
    expected = estimator_class(**options).fit(X / X.std(axis=0), y).predict_proba(X / X.std(axis=0))
    np.testing.assert_allclose(estimator_class(scale=True, **options).fit(X, y).predict_proba(X), expected)


def test_small_units_lose_nothing():
    X = 0.001 * np.array([[0, 0], [2, 0], [0, 2], [2, 2], [4, 4], [8, 4], [4, 8], [8, 8]])
    model = QuadraticDiscriminantAnalysis().fit(X, [0] * 4 + [1] * 4)
    assert model.predict_proba([[0.003, 0.003]])[0, 1] == pytest.approx(0.5899371678, abs=1e-10)


@pytest.mark.parametrize("estimator_class", LDA_AND_QDA)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_collinear_column_is_named_and_changes_nothing(estimator_class, dtype):
    X, y = correlated_table()
    X = pd.DataFrame(X, columns=list("abcde"), dtype=dtype)
    with_collinear = X.assign(twice=2 * X["a"], total=X.sum(axis=1) / 3)
    with pytest.warns(RedundancyWarning, match='Left out "twice", "total":'):
        model = estimator_class().fit(with_collinear, y)
    np.testing.assert_allclose(model.predict_proba(with_collinear), estimator_class().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("estimator_class", LDA_AND_QDA)
def test_a_column_that_varies_only_between_the_classes_decides(estimator_class):
    with pytest.warns(SingularCovarianceWarning, match='"x0"'):
        model = estimator_class().fit([[3], [3], [8], [8]], [0, 0, 1, 1])
    assert model.predict([[3], [3], [8], [8], [4], [7]]).tolist() == [0, 0, 1, 1, 0, 1]


def test_a_column_that_is_constant_in_one_class_is_named_with_that_class():
    X, y = correlated_table()
    X[y == 1, 3] = 0.1
    with pytest.warns(SingularCovarianceWarning, match=r'class\(es\) 1, "x3" '):
        assert (QuadraticDiscriminantAnalysis().fit(X, y).predict(X)[y == 1] == 1).mean() > 0.9


@pytest.mark.parametrize("estimator_class", LDA_AND_QDA)
@pytest.mark.parametrize("sizes", [[4, 5, 6], [1, 8, 300]])
def test_classes_with_fewer_rows_than_columns_still_classify_new_rows(estimator_class, sizes, recwarn):
    rng = np.random.default_rng(0)
    y = np.arange(3).repeat(sizes)
    new = np.arange(3).repeat(100)
    means = rng.normal(0, 2, (3, 20))
    model = estimator_class().fit(rng.normal(means[y]), y)
    assert model.score(rng.normal(means[new]), new) > 0.95
    is_singular = estimator_class is QuadraticDiscriminantAnalysis or len(y) < 20
    assert [w.category for w in recwarn] == ([SingularCovarianceWarning] if is_singular else [])


def test_too_wide_a_covariance_is_refused_at_once():
    X = pd.DataFrame({"id": np.arange(20_000).astype(str)})
    with pytest.raises(DataError, match='"id" has 20,000 levels'):
        LinearDiscriminantAnalysis().fit(X, np.arange(20_000) % 2)


@pytest.mark.parametrize(
    "options",
    [{"shrinkage": 2}, {"shrinkage": "some"}, {"reg_param": -1}, {"n_components": 3}, {"solver": "qr"}],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        LinearDiscriminantAnalysis(**options).fit(*correlated_table())
