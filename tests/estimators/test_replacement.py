"""fastclf's estimators in the place of scikit-learn's: nothing that a script does to one is silently ignored."""

import copy
import importlib
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_array, csr_array
from sklearn import discriminant_analysis, ensemble, linear_model, neighbors, tree
from sklearn.base import clone
from sklearn.covariance import OAS
from sklearn.datasets import load_digits
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import cross_val_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

import fastclf
from fastclf import (
    DecisionTreeClassifier,
    GaussianNB,
    KNeighborsClassifier,
    LinearDiscriminantAnalysis,
    LinearRegression,
    LogisticRegression,
    RandomForestClassifier,
)
from fastclf.errors import DataError, ModelFileError, ParameterError, ParameterWarning
from fastclf.estimators.presets import preset
from fastclf.registry import PRESETS
from tests.samples import mixed_table, numeric_table

X, y = numeric_table(n_classes=4)


@pytest.fixture(params=PRESETS)
def classifier(request):
    return preset(request.param).set_params(**({"n_estimators": 5} if request.param == "forest" else {}))


@pytest.mark.parametrize(
    "module", ["discriminant_analysis", "ensemble", "linear_model", "naive_bayes", "neighbors", "tree"]
)
def test_a_module_has_every_class_that_scikit_learn_keeps_there(module):
    ours, theirs = getattr(fastclf, module), importlib.import_module(f"sklearn.{module}")
    shared = set(dir(fastclf)) & set(theirs.__all__)
    assert shared
    assert shared <= set(ours.__all__) <= set(theirs.__all__)
    assert all(getattr(ours, name) is getattr(fastclf, name) for name in shared)


@pytest.mark.parametrize("present", [[1, 2, 3], [0, 2], [1, 3], [2]])
def test_a_class_whose_weights_are_all_0_stays_with_probability_0(classifier, present, tmp_path):
    weights = np.isin(y, present) * (1.0 + np.arange(len(y)) % 2)
    pd.DataFrame(X).assign(y=y, w=weights).to_parquet(tmp_path / "rows.parquet")
    expected = np.zeros((len(X), 4))
    kept = weights > 0
    expected[:, present] = clone(classifier).fit(X[kept], y[kept], weights[kept]).predict_proba(X) if present[1:] else 1
    for arguments in ((X, y, weights), (tmp_path / "rows.parquet", "y", "w")):
        classifier.fit(*arguments).save(tmp_path / "model.fclf")
        model = fastclf.load(tmp_path / "model.fclf")
        assert model.classes_.tolist() == [0, 1, 2, 3]
        np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)
        assert not np.delete(model.predict_proba(X), present, axis=1).any()
        assert model.explain(X).prediction in present
        assert str(model.summary())


@pytest.mark.parametrize("kept", [0, 1])
def test_one_of_two_classes_may_have_no_weight(classifier, kept):
    model = classifier.set_params(class_weight={1 - kept: 0}).fit(X, y % 2)
    assert model.predict_proba(X).tolist() == [[1 - kept, kept]] * len(X)


@pytest.mark.parametrize("reference", [None, 1, 3])
def test_an_unpenalised_fit_with_an_empty_class_keeps_its_reference_and_its_errors(reference):
    rows = y % 2 == 1
    offsets = np.random.default_rng(0).normal(size=(len(y), 4))
    model = LogisticRegression(C=np.inf, reference_class=reference).fit(X, y, rows, offsets)
    binary = LogisticRegression(C=np.inf).fit(X[rows], y[rows], offset=(offsets[:, 3] - offsets[:, 1])[rows])
    np.testing.assert_allclose(model.coef_[3] - model.coef_[1], binary.coef_[0])
    assert not model.coef_[reference or 1].any()
    np.testing.assert_allclose(model.standard_errors_[4 - (reference or 1)], binary.standard_errors_[0])


def test_a_class_that_had_no_weight_can_be_learned_later():
    model = LogisticRegression(warm_start=True).fit(X, y, y > 0)
    assert 0 in copy.deepcopy(model).partial_fit(X[y == 0], y[y == 0]).predict(X)
    np.testing.assert_allclose(model.fit(X, y).coef_, LogisticRegression().fit(X, y).coef_, atol=1e-4)


def test_bagging_may_draw_no_row_of_a_class():
    bagging = ensemble.BaggingClassifier(DecisionTreeClassifier(), 20, random_state=0)
    assert bagging.fit(np.arange(20)[:, None], [0] * 18 + [1] * 2).predict([[0], [19]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [(DecisionTreeClassifier(), 0.75), (LogisticRegression(), 0.5), (RandomForestClassifier(1, bootstrap=False), 0.5)],
)
def test_balanced_means_what_it_does_in_the_class_of_the_same_name(estimator, expected):
    estimator.set_params(class_weight="balanced").fit([[0]] * 4, [0, 0, 1, 1], [1, 1, 3, 3])
    assert estimator.predict_proba([[0]])[0, 1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("estimator", "change"),
    [
        (KNeighborsClassifier(), {"n_neighbors": 1}),
        (KNeighborsClassifier(), {"weights": "distance", "smoothing": 2}),
        (fastclf.BernoulliNB(), {"binarize": None}),
        (LogisticRegression(), {"temperature": 3}),
    ],
)
def test_a_parameter_of_prediction_needs_no_new_fit(estimator, change, tmp_path):
    rows = (X > 0) * 1.0 if "binarize" in change else X
    estimator.fit(rows, y).predict(rows)
    estimator.set_params(**change).save(tmp_path / "model.fclf")
    expected = clone(estimator).fit(rows, y).predict_proba(rows)
    for model in (estimator, fastclf.load(tmp_path / "model.fclf")):
        np.testing.assert_array_equal(model.predict_proba(rows), expected)


def test_a_new_threshold_or_k_is_validated_and_obeyed():
    model = fastclf.BernoulliNB().fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X - 1), model.set_params(binarize=1).predict_proba(X))
    search = fastclf.NearestNeighbors().fit(X)
    assert search.set_params(n_neighbors=2).kneighbors(X)[1].shape == (len(X), 2)
    with pytest.raises(ParameterError, match="n_neighbors"):
        search.set_params(n_neighbors=0).kneighbors(X)


def linear_scores(model, rows):
    return model.decision_function(rows) if hasattr(model, "classes_") else model.predict(rows)


@pytest.mark.parametrize("estimator", [LogisticRegression, LinearDiscriminantAnalysis, LinearRegression])
@pytest.mark.parametrize("labels", [y, y % 2], ids=["four", "two"])
def test_coefficients_can_be_set_or_edited(estimator, labels, tmp_path):
    rows = 100 * X + 7
    model = estimator().fit(rows, labels)
    earlier, coefs = model.coef_, np.random.default_rng(0).normal(size=model.coef_.shape)
    model.coef_ = coefs
    model.intercept_ = np.ones_like(model.intercept_)
    np.testing.assert_allclose(linear_scores(model, rows), np.squeeze(rows @ coefs.T + 1))
    assert not np.array_equal(earlier, coefs)

    model.coef_[..., 1:] = 0
    copies = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    model.save(tmp_path / "model.fclf")
    for each in (model, *copies, fastclf.load(tmp_path / "model.fclf")):
        np.testing.assert_allclose(linear_scores(each, rows), np.squeeze(rows[:, :1] @ coefs[..., :1].T + 1))
    np.testing.assert_array_equal(model.fit(rows, labels).coef_, earlier)


def test_setting_coefficients_drops_the_statistics_of_the_fit_and_checks_the_values():
    table, labels = mixed_table()
    model = LogisticRegression(C=np.inf).fit(table, labels)
    before = model.predict_proba(table)
    model.coef_ = model.coef_.copy()
    assert model.standard_errors_.any()  # nothing has changed
    model.coef_ *= 2
    model.intercept_ *= 2
    np.testing.assert_allclose(model.predict_proba(table), before**2 / np.square(before).sum(axis=1, keepdims=True))
    assert not hasattr(model, "standard_errors_")
    for bad in (model.coef_.T, model.coef_ * np.nan):
        with pytest.raises(ParameterError, match=r"coef_ must hold finite numbers in the shape \(3, "):
            model.coef_ = bad


def test_a_model_can_be_built_from_its_coefficients():
    theirs = linear_model.LogisticRegression().fit(X, y)
    model = LogisticRegression()
    model.coef_, model.classes_, model.intercept_ = theirs.coef_, theirs.classes_, theirs.intercept_
    np.testing.assert_allclose(model.predict_proba(X), theirs.predict_proba(X))
    with pytest.raises(AttributeError, match="cannot be changed"):
        model.classes_ = list("abcd")
    line = LinearRegression(fit_intercept=False)
    line.coef_ = [2, 3]
    assert line.predict([[1, 1]]).tolist() == [5]


def test_sparse_coefficients_are_only_another_view():
    model = LogisticRegression(l1_ratio=1, C=0.01).fit(X, y)
    dense, probabilities = model.coef_, model.predict_proba(X)
    np.testing.assert_array_equal(model.sparsify().coef_.toarray(), dense)
    np.testing.assert_array_equal(model.predict_proba(X), probabilities)
    np.testing.assert_array_equal(model.densify().coef_, dense)


@pytest.mark.parametrize("name", ["theta_", "var_", "class_prior_", "means_", "priors_", "covariance_"])
def test_other_parameters_of_a_fitted_model_cannot_be_changed(name):
    [model] = [each for each in (GaussianNB().fit(X, y), LinearDiscriminantAnalysis().fit(X, y)) if hasattr(each, name)]
    with pytest.raises(ValueError, match="read-only"):
        getattr(model, name)[0] = 0
    with pytest.raises(AttributeError):
        setattr(model, name, 0)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LogisticRegression("elasticnet"), "needs an l1_ratio"),
        (LogisticRegression("l2", l1_ratio=0.5), "overrides l1_ratio"),
        (LogisticRegression(None, C=4), "C and l1_ratio have no effect"),
        (LogisticRegression(solver="liblinear", intercept_scaling=9), "intercept_scaling"),
        (fastclf.MultinomialNB(alpha=np.zeros(5), force_alpha=False), "alpha was raised"),
    ],
)
def test_a_parameter_without_its_usual_effect_gives_a_warning(estimator, message):
    with pytest.warns(ParameterWarning, match=message):
        estimator.fit(np.abs(X), y)


def test_a_projection_that_differs_from_scikit_learns_gives_a_warning():
    model = LinearDiscriminantAnalysis("eigen").fit(X, y)
    with pytest.warns(ParameterWarning, match="differ by a constant"):
        ours = model.transform(X)
    theirs = discriminant_analysis.LinearDiscriminantAnalysis("eigen").fit(X, y).transform(X)
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs - theirs.mean(axis=0)), atol=1e-8)


@pytest.mark.filterwarnings("ignore::fastclf.errors.ParameterWarning")
def test_each_alpha_of_an_array_is_raised_to_the_minimum():
    rows, labels = [[1, 0], [1, 1]], [0, 1]
    raised = fastclf.MultinomialNB(alpha=np.zeros(2), force_alpha=False).fit(rows, labels)
    expected = fastclf.MultinomialNB(alpha=1e-10).fit(rows, labels).feature_log_prob_
    np.testing.assert_allclose(raised.feature_log_prob_, expected)


def test_gaussian_naive_bayes_copes_with_constant_pixels_in_any_units():
    pixels, digits = load_digits(return_X_y=True)
    scores = cross_val_score(GaussianNB(), pixels, digits, cv=10)
    assert scores.mean() >= 0.81
    rescaled = (pixels + 0.1) * np.logspace(-6, 6, 64)
    np.testing.assert_array_equal(cross_val_score(GaussianNB(), rescaled, digits, cv=10), scores)


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearDiscriminantAnalysis(), LinearRegression()])
def test_feature_selectors_see_one_coefficient_for_each_column(estimator):
    rows = np.random.default_rng(0).normal(size=(300, 4))
    labels = (rows[:, 1] + rows[:, 3] > 0) * 1
    rows[0, 0] = np.nan
    for selector in (SelectFromModel(estimator), RFE(estimator, n_features_to_select=2)):
        assert selector.fit(rows, labels).get_support().tolist() == [False, True, False, True]
    table = pd.DataFrame(rows).add_prefix("x").assign(x1=np.where(labels, "yes", "no"), x3=np.arange(300) % 3 > 0)
    table.loc[::9, "x1"] = "no"
    assert SelectFromModel(estimator).fit(table, labels).get_feature_names_out().tolist() == ["x1"]


def test_everyone_else_sees_a_coefficient_for_each_term():
    model = LogisticRegression().fit([[np.nan], [1], [2], [3]], [0, 0, 1, 1])
    assert (model.term_names_.tolist(), model.coef_.shape) == (["x0", "x0 (missing)"], (1, 2))


def test_a_subclass_refuses_to_save(tmp_path):
    own_basis = type("PolynomialBasis", (fastclf.PolynomialBasis,), {})()
    for model in (type("Mine", (GaussianNB,), {})(), LogisticRegression(basis=own_basis)):
        with pytest.raises(ModelFileError, match=r"a class of your own.*Pickle"):
            model.fit(X, y).save(tmp_path / "model.fclf")
    assert not list(tmp_path.iterdir())


def test_a_covariance_estimator_is_fitted_to_each_class():
    theirs = discriminant_analysis.LinearDiscriminantAnalysis("lsqr", covariance_estimator=OAS()).fit(X + 9, y)
    model = LinearDiscriminantAnalysis(covariance_estimator=OAS()).fit(X + 9, y)
    np.testing.assert_allclose(model.predict_proba(X + 9), theirs.predict_proba(X + 9), atol=1e-10)
    quadratic = fastclf.QuadraticDiscriminantAnalysis(covariance_estimator=OAS()).fit(X, y)
    np.testing.assert_allclose(quadratic.covariance_[2], OAS().fit(X[y == 2]).covariance_)
    with pytest.raises(ParameterError, match="takes no sample or class weights"):
        model.fit(X, y, 1 + y)
    with pytest.raises(ParameterError, match="needs all the rows at once"):
        clone(model).partial_fit(X, y, range(4))


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier(), RandomForestClassifier(5)])
@pytest.mark.parametrize("form", [csr_array, csc_array])
def test_trees_take_sparse_rows_up_to_a_limit(estimator, form):
    rows = X * (X > 0)
    expected = clone(estimator).fit(rows, y).predict_proba(rows)
    np.testing.assert_array_equal(estimator.fit(form(rows), y).predict_proba(form(rows)), expected)
    for call in (estimator.predict, lambda huge: estimator.fit(huge, np.arange(20_000) % 2)):
        with pytest.raises(DataError, match="up to 250,000,000 cells"):
            call(form((20_000, 20_000)))


def test_tree_has_the_public_attributes_of_scikit_learns():
    rows = X.astype(np.float32)
    ours, theirs = (
        each(max_depth=2).fit(rows, y).tree_ for each in (DecisionTreeClassifier, tree.DecisionTreeClassifier)
    )
    for name in (name for name in dir(theirs) if not name.startswith("_") and name != "compute_partial_dependence"):
        found, expected = getattr(ours, name), getattr(theirs, name)
        if callable(expected):
            arguments = () if name.startswith("compute") else (rows,)
            found, expected = found(*arguments), expected(*arguments)
        if name == "decision_path":
            found, expected = found.toarray(), expected.toarray()
        if name not in ("capacity", "missing_go_to_left"):  # these are arbitrary in scikit-learn's leaves and buffers
            np.testing.assert_allclose(found, expected, atol=1e-7, err_msg=name)
    np.testing.assert_allclose(ours.compute_feature_importances(False), theirs.compute_feature_importances(False))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).apply(rows), ours.apply(rows))
    with pytest.raises(ValueError, match="read-only"):
        ours.children_left[0] = -1
    with pytest.raises(AttributeError, match="cannot be set"):
        ours.threshold = 0


def test_multi_output_classifier_wraps_every_model(classifier):
    targets = np.column_stack([y, X[:, 0] > 0])
    expected = np.column_stack([clone(classifier).fit(X, column).predict(X) for column in targets.T])
    np.testing.assert_array_equal(MultiOutputClassifier(classifier).fit(X, targets).predict(X), expected)
    with pytest.raises(DataError, match="MultiOutputClassifier"):
        classifier.fit(X, targets)


def test_bagged_knn_in_a_pipeline_repeats_rows_as_scikit_learns_does():
    ours, theirs = (
        ensemble.BaggingClassifier(model, random_state=0).fit(X, y).predict_proba(X)
        for model in (make_pipeline(KNeighborsClassifier()), make_pipeline(neighbors.KNeighborsClassifier()))
    )
    np.testing.assert_allclose(ours, theirs)


def test_categorical_naive_bayes_explains_a_row_of_numbers():
    explanation = fastclf.CategoricalNB().fit([[0, 1], [1, 2], [2, 0], [0, 0]], [0, 1, 0, 1]).explain([[0, 1]])
    assert explanation.values == {"x0": 0, "x1": 1}
    assert set(explanation.shares) == {"x0", "x1"}
