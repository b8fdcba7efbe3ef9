"""Contributions add up to the model's output, and permutation importance finds the columns that matter."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn import inspection
from sklearn.base import clone

import fastclf
from fastclf.errors import ParameterError
from fastclf.models import explaining, importance
from fastclf.models.sources import Batch
from fastclf.models.tree import paths
from fastclf.reference import forest as oracle
from tests.samples import messages, mixed_table, numeric_table, seeds

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.errors.UnseenCategoryWarning")

PAIRS = [("colour", "size"), ("ripe", "colour"), ("size", "count")]

MODELS = {
    "logistic": fastclf.LogisticRegression(temperature=1.5),
    "interactions": fastclf.LogisticRegression(interactions=PAIRS, reference_levels={"colour": "red"}),
    "no intercept": fastclf.LogisticRegression(fit_intercept=False),
    "gam": fastclf.LogisticRegression(basis=fastclf.SplineBasis(4), interactions=PAIRS[:1]),
    "polynomial": fastclf.LogisticRegression(basis=fastclf.PolynomialBasis(3), scale=True),
    "rbf": fastclf.LogisticRegression(basis=fastclf.RBFBasis(4), scale=True),
    "lda": fastclf.LinearDiscriminantAnalysis(),
    "qda": fastclf.QuadraticDiscriminantAnalysis(reg_param=0.1),
    "naive bayes": fastclf.NaiveBayes({"count": "poisson"}),
    "categorical naive bayes": fastclf.NaiveBayes({"count": "categorical"}),
    "tree": fastclf.DecisionTreeClassifier(smoothing=0.5),
    "forest": fastclf.RandomForestClassifier(5),
}


def explained_output(model, X, favoured, against):
    """Return what the contributions must add up to."""
    rows = np.arange(X.shape[0])
    if model.fitted_.model.explains_probability:
        return model.predict_proba(X)[rows, favoured]
    logs = model.predict_log_proba(X)
    return logs[rows, favoured] - logs[rows, against]


@pytest.mark.parametrize("name", MODELS)
@given(seeds, st.integers(2, 4), st.booleans())
def test_contributions_add_up_to_the_output(name, seed, n_classes, is_calibrated):
    X, y = mixed_table(seed, 200, n_classes)
    model = clone(MODELS[name]).fit(X[:120], y[:120])
    new = X[120:].reset_index(drop=True)
    if is_calibrated:
        model.calibrate(new, y[120:])
    new.loc[0, "colour"] = "mauve"
    ranked = np.argsort(-model.predict_proba(new), axis=1, kind="stable")
    found = model.contributions(new)
    assert found.shape == (80, 5)
    classes = (1, 0) if n_classes == 2 else (ranked[:, 0], ranked[:, 1])
    np.testing.assert_allclose(found.sum(axis=1), explained_output(model, new, *classes), rtol=1e-7, atol=1e-8)
    against = None if model.fitted_.model.explains_probability else "b"
    named = model.contributions(new, positive="a", against=against)
    np.testing.assert_allclose(named.sum(axis=1), explained_output(model, new, 0, 1), rtol=1e-7, atol=1e-8)
    if name not in ("polynomial", "rbf"):  # for those, explain lists the terms
        explanation = model.explain(new, 3)
        np.testing.assert_allclose([explanation.contributions[column] for column in new], found[3, :-1], atol=1e-12)
        assert sum(explanation.baseline.values()) == pytest.approx(found[3, -1])


@pytest.mark.parametrize("estimator", [fastclf.LogisticRegression, fastclf.MultinomialNB, fastclf.BernoulliNB])
def test_a_text_a_vector_and_a_sparse_column_each_have_one_contribution(estimator):
    X, y = messages(n_classes=3)
    X = X.with_columns(emb=np.abs(numeric_table(n_rows=200)[0]), size=pl.col("size").abs())
    counts = csr_array(np.random.default_rng(0).poisson(0.4, (200, 7)).astype(float))
    for model, rows in [(estimator(text_features=["subject", "body"]), X), (estimator(), counts)]:
        found = model.fit(rows, y).contributions(rows, positive=2, against=0)
        assert found.shape == (200, rows.shape[1] + 1)
        np.testing.assert_allclose(found.sum(axis=1), explained_output(model, rows, 2, 0), atol=1e-9)


def test_a_regression_adds_up_to_its_linear_predictor():
    X, _ = mixed_table()
    counts, offsets = X.pop("count"), np.linspace(0, 1, len(X))
    model = fastclf.GeneralizedLinearModel("poisson").fit(X, counts, offset=offsets)
    found = model.contributions(X, offsets)
    np.testing.assert_allclose(found.sum(axis=1), np.log(model.predict(X, offsets)))
    np.testing.assert_allclose(found[:, :-1].mean(axis=0), 0, atol=1e-12)


def test_contributions_do_not_depend_on_reference_levels_or_origins():
    X, y = mixed_table(n_rows=600, n_classes=2)
    model = fastclf.LogisticRegression(C=np.inf, interactions=PAIRS, tol=1e-9)
    expected = model.fit(X, y).contributions(X)
    shifted = X.assign(count=X["count"] + 100)
    found = model.set_params(reference_levels={"colour": "red", "ripe": True}).fit(shifted, y).contributions(shifted)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@given(seeds, st.sampled_from([1, 1 << 25]))
def test_a_forest_matches_the_oracle(seed, max_changes):
    X, y = mixed_table(seed, 60)
    model = fastclf.RandomForestClassifier(3, random_state=seed).fit(X, y)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "MAX_CHANGES", max_changes)
        patch.setattr(explaining, "MIN_BLOCK_ROWS", 7)
        patch.setattr(explaining, "BLOCK_CELLS", 1)
        found = model.contributions(X)
    predicted, schema = model.predict_proba(X).argmax(axis=1), model.fitted_.schema
    expected = np.zeros((60, 4))
    for tree, leaves in zip(
        model.fitted_.model.trees, model.fitted_.model.leaves(model.fitted_.encode(X)).T, strict=True
    ):
        for row, leaf in enumerate(leaves):
            path = np.array(tree.nodes.path_to(leaf))
            columns = [schema.table_positions[j] for j in tree.nodes.columns[path[:-1]]]
            expected[row] += oracle.path_contributions(columns, tree.probabilities_at(path)[:, predicted[row]], 4)
    np.testing.assert_allclose(found[:, :-1], expected / 3, atol=1e-12)


def test_what_has_no_contributions_says_what_it_has():
    X, y = mixed_table()
    with pytest.raises(ParameterError, match="kneighbors"):
        fastclf.KNeighborsClassifier().fit(X, y).contributions(X)
    with pytest.raises(ParameterError, match="not against"):
        fastclf.DecisionTreeClassifier().fit(X, y).contributions(X, against="a")


@pytest.mark.parametrize("model", [*MODELS.values(), fastclf.KNeighborsClassifier()], ids=[*MODELS, "knn"])
def test_importance_equals_scoring_shuffled_copies(model):
    X, y = mixed_table(n_rows=150)
    weights = 1 + np.arange(150) % 3
    model = clone(model).fit(X, y)
    found = model.permutation_importance(X, y, weights, score="log_loss", n_repeats=1)
    order = np.random.default_rng([0, 1]).permutation(150)
    shuffled = [X.assign(**{name: X[name].to_numpy()[order]}) for name in X]
    losses = [model.evaluate(rows, y, weights).log_loss for rows in [X, *shuffled]]
    assert found.columns == list(X)
    np.testing.assert_allclose(found.importances_mean, np.subtract(losses[1:], losses[0]), atol=1e-12)


def test_importance_agrees_with_scikit_learn():
    X, y = numeric_table(n_rows=2000)
    for model, rows in [
        (fastclf.LogisticRegression(), X),
        (fastclf.LogisticRegression(), csr_array(X)),
        (fastclf.LogisticRegression(basis=lambda rows: np.hstack([rows, rows**2])), X),
        (fastclf.LogisticRegression(basis=lambda rows: rows**3), pd.DataFrame(X, columns=list("abcde"))),
    ]:
        found = model.fit(rows, y).permutation_importance(rows, y, n_repeats=10)
        theirs = inspection.permutation_importance(model, X, y, n_repeats=10, random_state=0)
        np.testing.assert_allclose(found.importances_mean, theirs.importances_mean, atol=0.012)


def test_a_text_and_a_vector_are_each_shuffled_as_one_column():
    X, y = messages(n_rows=400)
    X = X.with_columns(emb=np.random.default_rng(0).normal(y[:, None], 1, (400, 4)), noise=pl.lit(1.0))
    model = fastclf.LogisticRegression(text_features=["subject", "body"]).fit(X, y)
    table = model.permutation_importance(X, y, score="log_loss").to_frame().set_index("column").importance
    assert set(table.index) == set(X.columns)
    assert table.is_monotonic_decreasing
    assert min(table["body"], table["emb"]) > 0.05
    assert table["noise"] == 0


def test_a_file_and_a_frame_give_the_same_sample_and_importance(tmp_path, monkeypatch):
    monkeypatch.setattr("fastclf.io.lines.BLOCK_BYTES", 2000)
    X, y = mixed_table(n_rows=900)
    rows = pd.concat([X, y], axis=1)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    model = fastclf.DecisionTreeClassifier(max_depth=4).fit(rows, "grade")
    found = [model.permutation_importance(source, "grade", max_rows=200) for source in (rows, tmp_path / "rows.csv")]
    assert found[0].rows == 200
    assert found[0].as_dict() == found[1].as_dict()
    assert model.evaluate(rows, "grade", importance=True).as_dict()["importance"]["rows"] == 900


def test_the_sample_is_uniform():
    table = fastclf.GaussianNB().fit(*numeric_table()).fitted_.encode(np.zeros((100, 5)))
    sample = importance.RowSample(1000, seed=0)
    for chunk in range(100):
        sample.add(Batch(table, np.full(100, chunk)))
    assert np.bincount(sample.rows().targets // 25) == pytest.approx(250, abs=45)
