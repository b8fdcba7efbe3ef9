import pickle
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from sklearn.model_selection import GridSearchCV

import fastclf
from fastclf import SequenceTagger
from fastclf.applications.tagger import features, model
from fastclf.applications.tagger import sentences as sentence_module
from fastclf.applications.tagger.sentences import Sentences
from fastclf.errors import ConvergenceWarning, DataError, ModelFileError, ParameterError
from fastclf.kernels import chains, sparse
from fastclf.reference import chains as oracle
from tests.samples import seeds, toy_treebank

SENTENCES, TAGS = toy_treebank()


def custom_features(tokens, i):
    return {"word": tokens[i], "length": len(tokens[i]) - 3.5, "is first": i == 0, "nothing": None}


def token_features(sentence, function):
    given = Sentences.of([sentence])
    names, tokens, bundles = (
        features.word_features(given, 0) if function is None else features.custom_features(given, function)
    )
    return [{names[j]: row[j] for j in np.flatnonzero(row)} for row in (tokens @ bundles).toarray()]


@settings(max_examples=5)
@given(seeds)
@pytest.mark.parametrize("function", [None, custom_features])
def test_the_fit_is_the_optimum_of_the_likelihood_over_every_labelling(function, seed):
    sentences, tags = toy_treebank(seed, 15)
    tagger = SequenceTagger(function, C=2, tol=0).fit(sentences, tags)
    classes = tagger.classes_.tolist()
    names = tagger.feature_names_.tolist()
    coef = tagger.coef_.toarray()
    # Start from the gradient of the penalty, w / C, and add that of each sentence.
    gradient, transition_gradient = coef / 2, tagger.transitions_ / 2
    for sentence, sentence_tags, probabilities in zip(sentences, tags, tagger.predict_proba(sentences), strict=True):
        X = np.array([[features.get(name, 0) for name in names] for features in token_features(sentence, function)])
        problem = (X @ coef.T).tolist(), tagger.transitions_.tolist()
        marginals, expected_transitions = oracle.expectations(*problem)
        truth = list(map(classes.index, sentence_tags))
        np.testing.assert_allclose(probabilities, marginals, atol=1e-12)
        assert tagger.predict([sentence]) == [[classes[k] for k in oracle.best_labelling(*problem)]]
        gradient += (marginals - np.eye(len(classes))[truth]).T @ X
        transition_gradient += expected_transitions
        for pair in pairwise(truth):
            transition_gradient[pair] -= 1
    assert max(abs(gradient[coef != 0]).max(), abs(transition_gradient).max()) < 1e-4


def test_the_built_in_features_keep_their_names():
    """A saved tagger looks its features up by these names."""
    assert token_features(["a", "Café-12", "or", "so"], None)[1].keys() == {
        *("bias=", "word=café-12", "spelling=Café-12", "shape=Xx-d"),
        *("suffix1=2", "suffix2=12", "suffix3=-12", "suffix4=é-12", "suffix5=fé-12"),
        *("prefix1=c", "prefix2=ca", "prefix3=caf", "prefix4=café"),
        *("word-2=\t", "word-1=a", "word+1=or", "word+2=so", "suffix3-1=a", "suffix3+1=or"),
        *("words-1=a café-12", "words+1=café-12 or", "shapes-1=x Xx-d", "shapes+1=Xx-d x", "shapes=x Xx-d x"),
    }


def test_transitions_disambiguate_a_word_with_two_tags():
    tagger = SequenceTagger(lambda tokens, i: [tokens[i]]).fit(SENTENCES, TAGS)
    assert tagger.predict([["Bob", "hit", "a", "hit"], [], ["Ann"]]) == [
        ["PROPN", "VERB", "DET", "NOUN"],
        [],
        ["PROPN"],
    ]
    assert (tagger.predict([]), tagger.predict([[]]), tagger.predict_proba([[]])[0].shape) == ([], [[]], (0, 4))
    assert tagger.predict_marginals([["Bob", "hit"]])[0][1]["VERB"] > 0.8


def test_tokens_and_tags_may_be_of_other_types():
    readings = [[0.1, 0.2, 5.0], [4.0, 6.0, -1.0]]
    tagger = SequenceTagger(lambda tokens, i: {"x": tokens[i], "bias": True}).fit(
        readings, [(0, 0, 7), np.array([7, 7, 0])]
    )
    assert tagger.predict(np.array([[9.0, -3.0]])) == [[7, 0]]
    assert SequenceTagger(lambda tokens, i: []).fit([["a", "b"]], [[1, 2]]).predict([["c", "d"]]) == [[1, 2]]


def test_probabilities_do_not_depend_on_thread_count_or_block_size(monkeypatch):
    monkeypatch.setattr(chains, "BLOCK_CELLS", 100)
    monkeypatch.setattr(sparse, "BLOCK_CELLS", 100)
    one, three = (SequenceTagger(n_jobs=n).fit(SENTENCES, TAGS) for n in (1, 3))
    expected = np.vstack(one.predict_proba(SENTENCES))
    monkeypatch.setattr(model, "BLOCK_SCORES", 30)
    np.testing.assert_array_equal(np.vstack(three.predict_proba(SENTENCES)), expected)


def test_it_is_saved_pickled_evaluated_and_tuned(tmp_path):
    tagger = GridSearchCV(SequenceTagger(), {"C": [1e-4, 3]}, cv=2).fit(SENTENCES, TAGS).best_estimator_
    tagger.save(tmp_path / "tagger")
    for copy in (fastclf.load(tmp_path / "tagger"), pickle.loads(pickle.dumps(tagger))):
        np.testing.assert_array_equal(*(np.vstack(each.predict_proba(SENTENCES)) for each in (copy, tagger)))
    assert tagger.evaluate([["Bob", "hit"], ["a", "hit"]], [["PROPN", "VERB"], ["DET", "VERB"]]).accuracy == 0.75
    assert "shape=Xx" in str(tagger.summary())
    with pytest.raises(ModelFileError, match="features holds a function of your own"):
        SequenceTagger(custom_features).fit(SENTENCES, TAGS).save(tmp_path / "own")


def test_running_out_of_iterations_is_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert SequenceTagger(max_iter=2).fit(SENTENCES, TAGS).n_iter_ == 2


@pytest.mark.parametrize(
    ("options", "sentences", "tags", "message"),
    [
        ({}, ["Bob hit"], [["A", "B"]], "sentence 0: sentences needs a list for each sentence"),
        ({}, [["a"], ["b"]], [["A"]], r"2 sentence\(s\), but 1 list"),
        ({}, [["a"], ["b", "c"]], [["A"], ["B"]], r"sentence 1: it has 2 token\(s\), but 1 tag"),
        ({}, [["a"], ["b", None]], [["A"], ["B", "A"]], "sentence 1, token 1: None is not a string"),
        ({}, [["a"], ["b", "c"]], [["A"], ["B", None]], "sentence 1, token 1: tags has no label"),
        ({}, [["a", "b"]], [["A", "A"]], "1 distinct tag"),
        ({}, pl.DataFrame({"a": ["b"]}), [["A"]], "not a DataFrame"),
        ({}, [], [], "0 distinct tag"),
        ({}, [["a"] * 9], [["A"] * 9], "the limit is"),
        ({}, [["a"]] * 1001, [[k] for k in range(1001)], "the limit is 1,000"),
        ({"features": lambda tokens, i: tokens[i]}, [["a", "b"]], [["A", "B"]], "sentence 0, token 0: features gave"),
        ({"features": lambda tokens, i: {"x": np.nan}}, [["a", "b"]], [["A", "B"]], '"x" is nan'),
        ({"features": "words"}, SENTENCES, TAGS, "features must be a function"),
        ({"C": np.inf}, SENTENCES, TAGS, "C must be a finite number"),
    ],
)
def test_bad_input_raises_an_error_that_names_the_problem(monkeypatch, options, sentences, tags, message):
    monkeypatch.setattr(sentence_module, "MAX_SENTENCE_LENGTH", 8)
    with pytest.raises((DataError, ParameterError), match=message):
        SequenceTagger(**options).fit(sentences, tags)


@pytest.mark.parametrize("wrap", [pa.array, pl.Series, lambda lists: list(map(pa.array, lists))])
def test_arrow_and_polars_list_columns_are_accepted_as_sentences(wrap):
    assert SequenceTagger().fit(wrap(SENTENCES), wrap(TAGS)).predict(wrap(SENTENCES)) == TAGS


def test_numbers_in_a_list_of_features_are_named_after_their_position():
    sentences, tags = [[0.9, 0.1, 0.8, 0.2]] * 5, [["high", "low", "high", "low"]] * 5
    tagger = fastclf.SequenceTagger(lambda tokens, i: [tokens[i], 1 - tokens[i], "bias"]).fit(sentences, tags)
    assert sorted(tagger.fitted_.model.names) == ["[0]", "[1]", "bias"]
    assert tagger.predict([[0.95], [0.05]]) == [["high"], ["low"]]
