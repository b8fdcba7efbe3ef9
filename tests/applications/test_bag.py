import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import fastclf
from fastclf import BagOfWords
from fastclf.data import text
from fastclf.errors import DataError, ParameterError
from tests.samples import messages, seeds

RHYME = "Mary had a little lamb, little lamb, little lamb, Mary had a little lamb, whose fleece was white as snow."
WORDS = ["mary", "lamb", "little", "big", "fleece", "white", "black", "snow", "rain"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"stop_words": ["a", "as"], "unk": True}, [2, 4, 4, 0, 1, 1, 0, 1, 0, 4]),
        ({"stop_words": ["a", "as"], "unk": True, "binary": True}, [1, 1, 1, 0, 1, 1, 0, 1, 0, 1]),
        ({"unk": True}, [2, 4, 4, 0, 1, 1, 0, 1, 0, 7]),
        ({}, [2, 4, 4, 0, 1, 1, 0, 1, 0]),
    ],
)
def test_a_given_vocabulary_counts_the_words_of_a_nursery_rhyme(options, expected):
    assert BagOfWords(WORDS, **options).transform([RHYME]).toarray().tolist() == [expected]


@given(seeds, st.booleans(), st.booleans(), st.sampled_from([(1, 1), (1, 2), (2, 3)]), st.sampled_from([1, 2, 0.03]))
def test_the_matrix_matches_scikit_learns_vectorizers(seed, tfidf, binary, ngram_range, min_df):
    train, test = messages(seed)[0]["body"].to_list(), messages(seed + 1)[0]["body"].to_list()
    options = {"binary": binary, "ngram_range": ngram_range, "min_df": min_df, "max_df": 0.6, "stop_words": ["w3"]}
    train, test = ([document or "" for document in part] for part in (train * 2, test))
    ours, theirs = BagOfWords(tfidf=tfidf, **options), (TfidfVectorizer if tfidf else CountVectorizer)(**options)
    np.testing.assert_allclose(ours.fit_transform(train).toarray(), theirs.fit_transform(train).toarray())
    assert ours.vocabulary_ == theirs.vocabulary_
    np.testing.assert_allclose(clone(ours).fit(train).transform(test).toarray(), theirs.transform(test).toarray())


def test_max_features_keeps_the_most_frequent_terms_and_breaks_ties_in_sorted_order():
    bag = BagOfWords(max_features=2, unk=True)
    assert bag.fit_transform(["z z z", "c b a"]).toarray().tolist() == [[0, 3, 0], [1, 0, 2]]
    assert bag.get_feature_names_out().tolist() == ["a", "z", "<unk>"]
    assert BagOfWords(bag.vocabulary_, unk=True).transform(["Z unk"]).toarray().tolist() == [[0, 1, 1]]


def test_a_given_vocabulary_and_stop_words_are_normalised_like_the_text():
    bag = BagOfWords({"Cafe\u0301": 1, "NEW  York": 0}, ngram_range=(1, 2), stop_words={"The"})
    assert bag.transform(["new, the york CAFÉ café"]).toarray().tolist() == [[1, 2]]
    assert BagOfWords(stop_words="english").fit([RHYME]).vocabulary_.keys() == {*WORDS} - {"big", "black", "rain"}


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        iter,
        pd.Series,
        pl.Series,
        pa.array,
        lambda cells: np.array(cells, object),
        lambda cells: pa.chunked_array([cells[:1], cells[1:]]),
        lambda cells: pd.Series(cells, dtype="category"),
        lambda cells: pl.DataFrame({"text": cells}),
        lambda cells: [cell.encode() if cell else np.nan for cell in cells],
    ],
)
def test_any_container_of_documents_is_accepted_and_a_missing_value_is_an_empty_document(wrap):
    assert BagOfWords().fit_transform(wrap(["b a b", None, "é"])).toarray().tolist() == [[1, 2, 0], [0] * 3, [0, 0, 1]]


@pytest.mark.parametrize("tfidf", [False, True])
def test_no_documents_and_no_known_words_give_empty_rows(tfidf):
    bag = BagOfWords(tfidf=tfidf).fit(["a b"])
    assert (bag.transform([]).shape, bag.transform(["", "c"]).toarray().tolist()) == ((0, 2), [[0, 0], [0, 0]])


def test_it_is_saved_pickled_and_used_in_a_pipeline(tmp_path):
    X, y = messages(0)
    bag = BagOfWords(tfidf=True, unk=True, min_df=3, ngram_range=(1, 2), stop_words={"w1", "w2"}).fit(X["body"])
    bag.save(tmp_path / "bag")
    for copy in (fastclf.load(tmp_path / "bag"), pickle.loads(pickle.dumps(bag))):
        assert (copy.transform(X["subject"]) != bag.transform(X["subject"])).nnz == 0
        assert (clone(copy).fit_transform(X["body"]) != bag.transform(X["body"])).nnz == 0
    assert cross_val_score(make_pipeline(BagOfWords(), fastclf.MultinomialNB()), X["body"].to_list(), y).mean() > 0.6


@pytest.mark.parametrize(
    ("options", "documents", "error", "message"),
    [
        ({}, "one string", DataError, "list of documents"),
        ({}, [["already", "split"]], DataError, "row 0: a document is one string"),
        ({}, ["", "?!"], DataError, "no terms"),
        ({}, ["a", "b" * 101], DataError, "row 1: the document has 101 characters"),
        ({"min_df": 3}, ["a", "a"], DataError, "Lower min_df"),
        ({"min_df": 1.5}, ["a"], ParameterError, "min_df"),
        ({"ngram_range": (2, 1)}, ["a"], ParameterError, "ngram_range"),
        ({"ngram_range": (1, 10**9)}, ["a"], ParameterError, "the limit"),
        ({"stop_words": "french"}, ["a"], ParameterError, "stop_words"),
        ({"vocabulary": ["a", "A"]}, ["a"], ParameterError, '"a" twice'),
        ({"vocabulary": ["don't"]}, ["a"], ParameterError, "2 words"),
        ({"vocabulary": {"a": 1}}, ["a"], ParameterError, "counted from 0"),
    ],
)
def test_bad_input_raises_an_error_that_names_the_problem(monkeypatch, options, documents, error, message):
    monkeypatch.setattr(text, "MAX_DOCUMENT_LENGTH", 100)
    with pytest.raises(error, match=message):
        BagOfWords(**options).fit(documents)


def test_tfidf_needs_a_fit_even_with_a_vocabulary():
    with pytest.raises(NotFittedError):
        BagOfWords(["a"], tfidf=True).transform(["a"])


@pytest.mark.parametrize("wrap", [np.array, pd.Series, pd.Index, pl.Series])
def test_an_array_or_series_works_as_a_vocabulary_even_after_saving(wrap, tmp_path):
    BagOfWords(wrap(["b", "a"]), stop_words=wrap(["c"]), unk=True).fit([]).save(tmp_path / "bag")
    assert clone(fastclf.load(tmp_path / "bag")).transform(["a c a d"]).toarray().tolist() == [[0, 2, 1]]
