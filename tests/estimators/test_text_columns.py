"""A text column gives the same model as its word counts would, alongside any other columns."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import linear_model, naive_bayes
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer

import fastclf
from fastclf import LogisticRegression, NaiveBayes
from fastclf.errors import DataError, DataWarning, ParameterError
from fastclf.estimators.presets import preset
from tests.samples import messages, seeds

TEXTS = ["subject", "body"]
X, y = messages()
TEXT_MODELS = [
    LogisticRegression(scale=True),
    LogisticRegression(basis=fastclf.PolynomialBasis(), l1_ratio=1),
    NaiveBayes(),
    NaiveBayes({"subject": "bernoulli", "body": "poisson"}),
    fastclf.BernoulliNB(),
    fastclf.GaussianNB(),
]


def counts(train, test):
    counter = CountVectorizer().fit(train.fill_null(""))
    return [counter.transform(part.fill_null("")).toarray() for part in (train, test)]


@pytest.mark.slow
@given(seeds, st.integers(2, 3), st.booleans())
def test_logistic_regression_learns_from_unscaled_counts(seed, n_classes, scale):
    train, labels = messages(seed, n_classes=n_classes)
    test, _ = messages(seed + 1, 20)
    unit = train["size"].std(ddof=0) if scale else 1
    by_text = zip(*(counts(train[name], test[name]) for name in TEXTS), strict=True)
    design_matrices = [
        np.column_stack([*words, part["size"] / unit, part["folder"] == "in", part["folder"] == "out"])
        for words, part in zip(by_text, (train, test), strict=True)
    ]
    expected = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(design_matrices[0], labels)
    found = LogisticRegression(text_features=TEXTS, scale=scale).fit(train, labels)
    np.testing.assert_allclose(found.predict_proba(test), expected.predict_proba(design_matrices[1]), atol=1e-4)


@given(seeds, st.integers(2, 3), st.sampled_from(["multinomial", "bernoulli"]))
def test_naive_bayes_gives_each_text_a_distribution_of_its_own(seed, n_classes, family):
    train, labels = messages(seed, n_classes=n_classes)
    test, _ = messages(seed + 1, 20)
    parts = [
        (naive_bayes.MultinomialNB() if family == "multinomial" else naive_bayes.BernoulliNB(), "subject"),
        (naive_bayes.MultinomialNB(), "body"),
    ]
    others = NaiveBayes().fit(train.drop(TEXTS), labels)
    logs = others.predict_joint_log_proba(test)
    for model, name in parts:
        known, new = counts(train[name], test[name])
        logs += model.fit(known, labels).predict_joint_log_proba(new) - model.class_log_prior_
    found = NaiveBayes({"subject": family}, text_features=TEXTS).fit(train, labels)
    np.testing.assert_allclose(found.predict_joint_log_proba(test), logs, rtol=1e-9)
    np.testing.assert_allclose(found.predict_proba(test), softmax(logs, axis=1), atol=1e-9)


def test_the_density_of_a_text_includes_the_multinomial_coefficient():
    model = NaiveBayes(alpha=0, text_features=[0, 1]).fit([["a b", "c c d d"], ["a", "c"]], [0, 1])
    assert np.exp(model.log_density([["a b", "c d d"]])[0, 0]) == pytest.approx(2 / 4 * 3 / 8)


@pytest.mark.parametrize("model", TEXT_MODELS, ids=repr)
def test_a_model_with_text_is_saved_explained_and_described(model, tmp_path):
    model = clone(model).set_params(text_features=TEXTS).fit(X, y)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(fastclf.load(tmp_path / "model").predict_proba(X[:, ::-1]), model.predict_proba(X))
    np.testing.assert_array_equal(model.predict_proba(X.to_pandas()), model.predict_proba(X.to_arrow()))
    row = X[:1].with_columns(subject=pl.lit("W1 w1 unheard"), body=pl.lit("w2"))
    found = model.explain(row)
    against, favoured = model.predict_log_proba(row)[0]
    assert found.log_odds == pytest.approx(favoured - against)
    assert [name for name in found.values if ":" in name] == ["subject: w1", "body: w2"]
    assert found.shares.keys() >= {"subject: w1", "body: w2", "folder"}
    assert 'words of "body"' in str(model.summary())
    assert len(str(model.summary()).splitlines()) < 70


def test_the_words_that_decide_come_first():
    rows = [["win a prize"], ["a prize draw"], ["a dinner date"], ["a late dinner"]]
    for model in (LogisticRegression(text_features=0), NaiveBayes(text_features=0)):
        contributions = model.fit(rows, ["spam", "spam", "ham", "ham"]).explain([["A prize! Late?"]]).shares
        assert list(contributions) == ["x0: prize", "x0: late", "x0: a"]
        assert contributions["x0: prize"] > 0 > contributions["x0: late"]


def test_unseen_words_and_missing_text_give_the_priors():
    model = NaiveBayes(text_features=[0]).fit([["a"], ["a"], ["a"], ["b"]], [0, 0, 0, 1])
    np.testing.assert_allclose(model.predict_proba([["never seen"], [None], [""]]), [[0.75, 0.25]] * 3)


def test_partial_fit_warns_of_words_that_it_cannot_learn():
    model = NaiveBayes(text_features=[0]).partial_fit([["a"], ["b"]], [0, 1], classes=[0, 1])
    with pytest.warns(DataWarning, match=r'2 term\(s\) of "x0" are left out, as the first rows fixed'):
        model.partial_fit([["a c d c"]], [0])


def test_partial_fit_keeps_the_vocabulary_of_the_first_call():
    whole, parts = (NaiveBayes(text_features=TEXTS) for _ in range(2))
    parts.partial_fit(X, y, classes=[0, 1]).partial_fit(X[:50], y[:50])
    np.testing.assert_allclose(
        parts.predict_proba(X), whole.fit(pl.concat([X, X[:50]]), [*y, *y[:50]]).predict_proba(X)
    )


@pytest.mark.parametrize("name", ["lda", "qda", "tree", "forest"])
def test_the_other_models_refuse_text(name):
    with pytest.raises(ParameterError, match=r"cannot learn from text\. Drop it, or use a linear model"):
        preset(name).set_params(text_features=["body"]).fit(X, y)


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (NaiveBayes(text_features="body", categorical_features="body"), X, "both text and a category"),
        (NaiveBayes({"body": "gaussian"}, text_features="body"), X, "holds text"),
        (NaiveBayes(text_features="bodi"), X, 'Did you mean "body"'),
        (LogisticRegression(text_features="body"), X.with_columns(body=pl.lit("?!")), "holds no words"),
    ],
)
def test_invalid_text_features_get_a_specific_error(model, rows, message):
    with pytest.raises((DataError, ParameterError), match=message):
        model.fit(rows, y)


def test_compare_tries_the_models_that_accept_text():
    assert {trial.name for trial in fastclf.compare(X, y, text_features=TEXTS).ranked} == {
        "logistic",
        *(f"logistic ({encoder})" for encoder in ("tfidf", "bigrams", "characters")),
        "gam",
        "naive-bayes",
        *(f"naive-bayes ({encoder})" for encoder in ("tfidf", "characters")),
        "baseline",
    }


def test_inspect_counts_the_words_and_points_to_free_text():
    body = fastclf.inspect(X, text_features=TEXTS).columns[2]
    assert (body.type, body.gaps, body.commonest[0][0]) == ("text", X["body"].null_count(), "w2")
    assert "--text" in fastclf.inspect([[f"message number {i}"] for i in range(30)]).warnings[0]
