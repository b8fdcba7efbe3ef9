import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from fastclf import metrics
from fastclf.core import spool
from fastclf.errors import DataError, DataWarning, ParameterError
from fastclf.metrics.decision import Decision
from fastclf.metrics.scorecard import Scorecard
from tests.samples import seeds
from tests.versions import needs


def random_predictions(seed, n_classes):
    """Return 40 true labels, random probabilities with many ties, and the classes."""
    rng = np.random.default_rng(seed)
    classes = np.array(list("abcd"[:n_classes]))
    return classes[np.arange(40) % n_classes], rng.multinomial(5, [1 / n_classes] * n_classes, 40) / 5, classes


@needs("scikit-learn", "1.7", "has no multiclass Brier score")
@given(seeds, st.integers(2, 4), st.booleans())
def test_evaluate_agrees_with_scikit_learn(seed, n_classes, is_weighted):
    y, probabilities, classes = random_predictions(seed, n_classes)
    weights = {"sample_weight": np.random.default_rng(seed).random(len(y)) if is_weighted else None}
    result = metrics.evaluate(y, probabilities, classes, **weights)
    predicted = classes[probabilities.argmax(axis=1)]
    scores = probabilities[:, 1] if n_classes == 2 else probabilities
    np.testing.assert_allclose(result.confusion, sklearn_metrics.confusion_matrix(y, predicted, **weights))
    assert result.accuracy == pytest.approx(sklearn_metrics.accuracy_score(y, predicted, **weights))
    assert result.log_loss == pytest.approx(sklearn_metrics.log_loss(y, probabilities, **weights))
    assert result.brier == pytest.approx(sklearn_metrics.brier_score_loss(y, scores, pos_label="b", **weights))
    assert result.auc == pytest.approx(sklearn_metrics.roc_auc_score(y, scores, multi_class="ovr", **weights))
    assert result.weighted_f1 == pytest.approx(sklearn_metrics.f1_score(y, predicted, average="weighted", **weights))
    assert metrics.log_loss(y, probabilities, **weights) == result.log_loss
    assert metrics.brier_score(y, probabilities, **weights) == result.brier


def test_chunks_spilled_to_disk_give_the_same_scores_as_one_table(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 200)
    y, probabilities, classes = random_predictions(0, 3)
    card = Scorecard(classes.tolist(), Decision())
    for rows in np.array_split(np.arange(len(y)), 7):
        card.add(y[rows], probabilities[rows])
    assert card.result().scores == pytest.approx(metrics.evaluate(y, probabilities).scores)


def test_a_label_that_the_model_lacks_counts_as_an_error():
    with pytest.warns(DataWarning, match='1 row.*"c"'):
        result = metrics.evaluate(["a", "c"], [[1, 0], [1, 0]], ["a", "b"])
    assert (result.accuracy, result.classes) == (0.5, ["a", "b", "c"])
    with pytest.raises(DataError, match="No true label"):
        metrics.evaluate(["x"], [[1, 0]], ["a", "b"])


def test_an_undefined_score_is_shown_as_such_and_meets_no_requirement():
    result = metrics.evaluate(["no", "yes"], [0.1, 0.2])
    assert math.isnan(result.ppv)
    assert ["precision", "(PPV)", "undefined"] in [line.split() for line in str(result).splitlines()]
    assert json.loads(json.dumps(result.as_dict(), allow_nan=False))["ppv"] is None
    assert result.shortfalls("precision>=0", "auc >= 90%") == ["ppv >= 0 is not met: it is undefined"]


def test_output_names_the_positive_class_and_both_axes():
    result = metrics.evaluate(["ham", "spam", "spam"], [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]], positive="ham")
    assert (result.sensitivity, result.score("recall[spam]"), result.as_dict()["positive"]) == (1, 0.5, "ham")
    for shown in (str(result), result._repr_html_().replace("&quot;", '"')):
        assert 'the positive class is "ham"' in shown
        assert "true \\ predicted" in shown


@pytest.mark.parametrize("text", ["auc", "auc=0.9", "nonsense>1", "macro_accuracy>0", "recall[nobody]>0"])
def test_a_bad_requirement_is_refused(text):
    with pytest.raises(ParameterError):
        metrics.evaluate([0, 1], [0.1, 0.9]).shortfalls(text)


@pytest.mark.parametrize("probabilities", [[0.5, 1.5], [0.5, np.nan], [[0.5, 0.1], [0.5, 0.5]], ["a", "b"], [0.5]])
def test_invalid_probabilities_are_refused(probabilities):
    with pytest.raises(DataError):
        metrics.evaluate([0, 1], probabilities)
