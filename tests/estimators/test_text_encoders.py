"""A text column can be TF-IDF of words, of word n-grams or of character n-grams."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import fastclf
from fastclf import BagOfWords, LogisticRegression
from fastclf.errors import DataWarning, ModelFileError, ParameterError
from fastclf.io import lines
from fastclf.registry import TEXT_ENCODERS
from tests.samples import messages

ENCODERS = [
    *(BagOfWords(**parameters) for parameters in TEXT_ENCODERS.values()),
    BagOfWords(binary=True, max_features=9, unk=True),
    BagOfWords(tfidf=True, vocabulary=["w2", "w1", "never"]),
    BagOfWords(sublinear_tf=True, stop_words=["w1"], min_df=0.02, max_df=0.5),
]


def unspaced_messages(characters, n_rows=120):
    """Return sentences with no spaces. Each class has characters of its own."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    texts = ["".join(rng.choice([*characters[:-2], characters[-1 - k]], 20)) + characters[-1 - k] for k in y]
    return pl.DataFrame({"text": texts, "label": y})


CHINESE, THAI = unspaced_messages("我这部电影很的了好差"), unspaced_messages("กขคงจฉชซดต")


@pytest.mark.parametrize("lengths", [(1, 4), (3, 3), (5, 7)])
def test_character_ngrams_equal_scikit_learns(lengths):
    texts = ["A little  lamb,\tLittle lamb!", "", "é 😀 ok", "a"]
    settings = {"analyzer": "char_wb", "ngram_range": lengths, "sublinear_tf": True}
    ours, theirs = BagOfWords(tfidf=True, **settings), TfidfVectorizer(**settings)
    np.testing.assert_allclose(ours.fit_transform(texts).toarray(), theirs.fit_transform(texts).toarray())
    assert ours.vocabulary_ == theirs.vocabulary_


def test_spellings_of_one_word_are_one_term_and_emoji_differ():
    for analyzer in ("word", "char_wb"):
        bag = BagOfWords(analyzer=analyzer, ngram_range=(1, 2))
        rows = bag.fit_transform(["İstanbul Kredit\u00adkarte", "istanbul kreditkarte"]).toarray()
        np.testing.assert_array_equal(rows[0], rows[1])
    assert list(BagOfWords(analyzer="char_wb").fit(["😀", "😡"]).vocabulary_) == [" ", "😀", "😡"]


@pytest.mark.parametrize("encoder", ENCODERS, ids=repr)
@pytest.mark.parametrize("estimator", [LogisticRegression, fastclf.MultinomialNB, fastclf.KNeighborsClassifier])
def test_a_text_encoder_equals_a_pipeline_in_memory_streamed_and_saved(estimator, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 700)
    X, y = messages(n_classes=3)
    rows = X.select("body", y=y)
    rows.write_csv(tmp_path / "rows.csv")
    settings = {"metric": "euclidean"} if estimator is fastclf.KNeighborsClassifier else {}
    expected = make_pipeline(encoder, estimator(**settings)).fit(X["body"], y).predict_proba(X["body"])
    for source in (rows, tmp_path / "rows.csv"):
        estimator(text_features=["body"], text_encoder=encoder, **settings).fit(source, "y").save(tmp_path / "model")
        loaded = fastclf.load(tmp_path / "model")
        np.testing.assert_allclose(loaded.predict_proba(rows), expected, atol=1e-4)
        assert loaded.text_encoder.get_params()["min_df"] == encoder.min_df


def test_explain_shows_the_terms():
    model = LogisticRegression(text_features=[0], text_encoder="characters").fit(
        [["ab"], ["ab"], ["cd"], ["cd"]], [0, 0, 1, 1]
    )
    assert {"x0: ␣ab␣", "x0: b␣"} <= model.explain([["ab"]]).contributions.keys()


def test_partial_fit_keeps_a_weighted_vocabulary():
    model = fastclf.KNeighborsClassifier(1, text_features=[0], text_encoder="tfidf")
    model.partial_fit([["a b"], ["c"]], [0, 1], classes=[0, 1])
    with pytest.warns(DataWarning, match="left out"):
        model.partial_fit([["c d"]], [1])
    assert model.predict([["a"], ["c"]]).tolist() == [0, 1]


def test_a_wrong_encoder_is_refused_and_no_model_saves_that_would_not_load(tmp_path):
    texts, y = ["good film", "bad film"], [1, 0]
    with pytest.raises(ParameterError, match="no column is text"):
        LogisticRegression(text_encoder="tfidf").fit({"text": texts}, y)
    with pytest.raises(ParameterError, match="pipeline"):
        LogisticRegression(text_features=[0], text_encoder=TfidfVectorizer()).fit({"text": texts}, y)
    with pytest.raises(ModelFileError, match="text_encoder"):
        LogisticRegression(basis=BagOfWords()).fit({"text": texts}, y).save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="pickle"):
        LogisticRegression(basis=fastclf.LinearDiscriminantAnalysis()).fit([[0], [1], [2], [4]], y * 2).save(
            tmp_path / "model"
        )


@pytest.mark.parametrize(
    ("rows", "name"), [(CHINESE, "character-pairs"), (THAI, "characters")], ids=["Chinese", "Thai"]
)
def test_text_without_spaces_warns_in_the_library_and_is_adapted_to_on_the_command_line(rows, name, cli):
    rows[:80].write_csv("train.csv")
    rows[80:].write_csv("test.csv")
    for source in (rows, "train.csv"):
        with pytest.warns(DataWarning, match=f'text_encoder="{name}"'):
            LogisticRegression(text_features=["text"]).fit(source, "label")
    with pytest.warns(DataWarning, match="char_wb"):
        BagOfWords().fit(rows["text"])
    spaced = rows.with_columns(pl.col("text").str.replace_all("(..)", "$1 "))
    LogisticRegression(text_features=["text"]).fit(spaced, "label")
    for command in (
        ["fit"],
        ["fit", "--model=naive-bayes"],
        ["fit", "--sample=100", "--set=text_encoder__binary=true"],
        ["compare"],
        ["tune"],
        ["tune", "--grid=C=1,10"],
    ):
        assert "warning" not in cli(*command, "train.csv", "--target=label", "--text=text", "-o", "model").err
        assert json.loads(cli("evaluate", "model", "test.csv", "--json").out)["accuracy"] > 0.9
    assert (
        "warning"
        in cli("fit", "train.csv", "--target=label", "--text=text", "--set=text_encoder=counts", "-o", "model").err
    )


def test_the_command_line_sets_and_searches_encoders(cli):
    X, y = messages()
    X.select("body", "size", y=y).write_csv("rows.csv")
    given = "rows.csv", "--target=y", "--text=body"
    cli("fit", *given, "--set=text_encoder__tfidf=true", "--set=text_encoder__ngram_range=1,2", "-o", "model")
    assert fastclf.load("model").text_encoder.tfidf
    assert "body: w1 w1" in fastclf.load("model").term_names_
    names = {row["model"] for row in json.loads(cli("compare", *given, "--json").out)["results"]}
    assert names >= {"logistic", "logistic (characters)", "logistic (bigrams)", "naive-bayes (tfidf)", "gam"}
    results = json.loads(cli("tune", *given, "--json", "-o", "model").out)["results"]
    assert {row["settings"].get("text_encoder") for row in results} == {
        "counts",
        "tfidf",
        "bigrams",
        "characters",
        None,
    }
    assert "text_encoder__tfidf" in cli("tune", *given, "--grid=text_encoder__tfidf=true,false").out


@pytest.mark.parametrize(("name", "floor"), [("banking77", 0.905), ("wisesight", 0.71)])
def test_character_ngrams_on_public_text(public_data, name, floor):
    if name == "banking77":
        train, test = (
            pl.read_csv(public_data / f"banking77_{part}.csv.gz").rename({"category": "label"})
            for part in ("train", "test")
        )
    else:
        rows = pl.read_csv(public_data / "wisesight.csv.gz")
        train, test = rows.filter(np.arange(len(rows)) % 5 != 4), rows.gather_every(5, 4)
    model = LogisticRegression(C=10, text_features=["text"], text_encoder="characters").fit(train, "label")
    assert model.score(test, "label") >= floor
