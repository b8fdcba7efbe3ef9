import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

import fastclf
from fastclf.errors import ParameterError
from tests.samples import mixed_table, numeric_table, seeds

MODELS_WITH_CONTRIBUTIONS = [
    fastclf.LogisticRegression(),
    fastclf.LogisticRegression(temperature=3, reference_class="a", fit_intercept=False),
    fastclf.LogisticRegression(basis=fastclf.PolynomialBasis(2), scale=True),
    fastclf.LogisticRegression(basis=fastclf.RBFBasis(5), scale=True),
    fastclf.LinearDiscriminantAnalysis(),
    fastclf.QuadraticDiscriminantAnalysis(reg_param=0.01),
    fastclf.QuadraticDiscriminantAnalysis(reg_param=0.1, rule="likelihood", scale=True),
    fastclf.NaiveBayes({"count": "poisson"}),
]


def assert_adds_up(model, X, row, **classes):
    explanation = model.explain(X, row, **classes)
    logs = dict(zip(model.classes_, model.predict_log_proba(X)[row], strict=True))
    assert sum(explanation.shares.values()) + sum(explanation.baseline.values()) == pytest.approx(
        logs[explanation.favoured] - logs[explanation.against], abs=1e-9
    )
    return explanation


@pytest.mark.quick_sample(every=2)
@pytest.mark.parametrize("model", MODELS_WITH_CONTRIBUTIONS, ids=str)
@settings(max_examples=8)
@given(seed=seeds, n_classes=st.integers(2, 3))
def test_contributions_add_up_to_the_log_odds(model, seed, n_classes):
    X, y = mixed_table(seed, n_classes=n_classes)
    model = clone(model).fit(X, y)
    for row in (0, int(X["size"].isna().argmax()), int(X["colour"].isna().argmax())):
        explanation = assert_adds_up(model, X, row)
        assert explanation.prediction == model.predict(X)[row]
        assert model.get_params().get("basis") or set(explanation.shares) == set(X)
    assert assert_adds_up(model, X, 1, positive="a", against="b").favoured == "a"


@pytest.mark.parametrize(
    "model", [fastclf.LogisticRegression(), fastclf.MultinomialNB(), fastclf.BernoulliNB()], ids=str
)
def test_contributions_of_a_sparse_row_add_up(model):
    X, y = numeric_table()
    X = sparse.csr_array(np.maximum(X, 0))
    assert assert_adds_up(model.fit(X, y), X, 3).shares


@pytest.mark.parametrize(
    "model", [*MODELS_WITH_CONTRIBUTIONS[:1], *MODELS_WITH_CONTRIBUTIONS[4:6], fastclf.GaussianNB()], ids=str
)
def test_the_informative_column_contributes_most_whatever_the_column_means(model):
    X = np.random.default_rng(0).normal(size=(2000, 3)) + np.array([1e6, 0, -50])
    y = X[:, 1] + np.random.default_rng(1).normal(size=2000) > 0
    (first, contribution), *others = clone(model).fit(X, y).explain([[1e6, 2, -50]]).shares.items()
    assert first == "x1"
    assert contribution > 10 * max(abs(contribution) for _, contribution in others)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_neighbours_are_the_users_rows_and_their_votes_are_the_probabilities(weights):
    X, y = mixed_table()
    new = mixed_table(1)[0]
    model = fastclf.KNeighborsClassifier(7, weights=weights, scale=True).fit(X, y, np.arange(len(y)) % 3)
    explanation = model.explain(new, 4)
    assert [each.row for each in explanation.neighbours] == model.kneighbors(new)[1][4].tolist()
    for each in explanation.neighbours:
        assert (each.label, each.values["count"]) == (y[each.row], pytest.approx(X["count"][each.row]))
    votes = [sum(each.vote for each in explanation.neighbours if each.label == label) for label in model.classes_]
    np.testing.assert_allclose(votes, model.predict_proba(new)[4])


def test_a_path_ends_at_the_rows_leaf():
    X, y = mixed_table(n_classes=2)
    model = fastclf.DecisionTreeClassifier(max_depth=4).fit(X, y)
    for row in range(10):
        path = model.explain(X, row).path
        assert len(path) == model.decision_path(X)[[row]].nnz
        assert (path[0].rows, path[-1].probability) == (len(X), model.predict_proba(X)[row, 1])


@pytest.mark.parametrize(
    "model", [fastclf.NaiveBayes(), fastclf.KNeighborsClassifier(), fastclf.DecisionTreeClassifier()], ids=str
)
def test_an_explanation_and_its_model_show_as_text_json_and_html(model):
    X, y = mixed_table()
    X, y = X.rename(columns={"size": "<i>size"}), "<b>" + y
    explanation = model.fit(X, y).explain(X)
    assert json.loads(json.dumps(explanation.as_dict(), allow_nan=False))["prediction"] in str(explanation)
    for html in (explanation._repr_html_(), model._repr_html_(), model.evaluate(X, y)._repr_html_()):
        assert "&lt;b&gt;" in html
        assert "<b>a" not in html
        assert "<i>size" not in html
    with pytest.raises(ParameterError, match="300 row"):
        model.explain(X, 300)
