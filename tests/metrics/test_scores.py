import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer

from fastclf import metrics
from fastclf.errors import DataError, DataWarning
from fastclf.reference import metrics as oracle
from tests.samples import seeds


@given(seeds, st.integers(2, 60), st.sampled_from([2, 5, 1000]))
def test_auc_matches_the_oracle_with_ties(seed, n_rows, n_scores):
    rng = np.random.default_rng(seed)
    y, scores = rng.permutation(np.arange(n_rows) % 3 == 0), rng.integers(0, n_scores, n_rows)
    assert metrics.roc_auc(y, scores) == oracle.roc_auc(y.tolist(), scores.tolist())


def test_auc_counts_a_tie_as_half_and_follows_the_positive_class():
    assert metrics.roc_auc([0, 0, 0, 1, 1], [1, 2, 3, 2, 3]) == 4 / 6
    assert metrics.roc_auc([0, 0, 0, 1, 1], [1, 2, 3, 2, 3], positive=0) == 2 / 6
    with pytest.raises(DataError, match="undefined"):
        metrics.roc_auc([1, 1], [1, 2])


@given(seeds, st.integers(2, 4))
def test_evaluate_agrees_with_scikit_learn(seed, n_classes):
    rng, classes = np.random.default_rng(seed), np.array(list("abcd"[:n_classes]))
    y, probabilities = (classes[np.arange(40) % n_classes], rng.multinomial(5, [1 / n_classes] * n_classes, 40) / 5)
    result, predicted = metrics.evaluate(y, probabilities, classes), classes[probabilities.argmax(axis=1)]
    assert (
        result.confusion
        == metrics.confusion_matrix(y, predicted).tolist()
        == peer.confusion_matrix(y, predicted).tolist()
    )
    assert result.accuracy == peer.accuracy_score(y, predicted)
    assert result.log_loss == pytest.approx(peer.log_loss(y, probabilities))
    assert result.auc == (pytest.approx(peer.roc_auc_score(y, probabilities[:, 1])) if n_classes == 2 else None)


def test_confusion_matrix_sorts_all_labels_or_follows_the_given_ones():
    assert metrics.confusion_matrix([10, 10], [2, 10]).tolist() == [[0, 0], [1, 1]]
    assert metrics.confusion_matrix([1, 2, 3], [1, 1, 3], labels=[2, 1]).tolist() == [[0, 1], [0, 1]]


def test_a_label_that_the_model_lacks_counts_as_an_error():
    with pytest.warns(DataWarning, match='1 row.*"c"'):
        result = metrics.evaluate(["a", "c"], [[1, 0], [1, 0]], ["a", "b"])
    assert (result.accuracy, result.classes, result.auc) == (0.5, ["a", "b", "c"], None)
    assert "AUC       undefined" in str(result)
    with pytest.raises(DataError, match="No true label"):
        metrics.evaluate(["x"], [[1, 0]], ["a", "b"])
