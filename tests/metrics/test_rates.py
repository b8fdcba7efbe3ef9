import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from fastclf import metrics
from fastclf.errors import ParameterError, UndefinedWarning
from tests.samples import seeds


def labels_with_counts(tp, fp, fn, tn):
    """Return true and predicted labels that have the given confusion matrix."""
    return np.repeat([1, 0, 1, 0], [tp, fp, fn, tn]), np.repeat([1, 1, 0, 0], [tp, fp, fn, tn])


def test_confusion_matrix_error_and_accuracy_of_a_worked_example():
    y, predicted = labels_with_counts(140, 17, 20, 54)
    assert metrics.confusion_matrix(y, predicted).tolist() == [[54, 17], [20, 140]]
    assert (metrics.error(y, predicted), metrics.accuracy(y, predicted)) == (37 / 231, 194 / 231)


def test_rates_of_a_worked_example_for_either_positive_class():
    rates = metrics.sensitivity, metrics.specificity, metrics.ppv, metrics.npv
    assert [rate(*labels_with_counts(140, 10, 20, 180)) for rate in rates] == [
        140 / 160,
        180 / 190,
        140 / 150,
        180 / 200,
    ]
    assert [rate(*labels_with_counts(140, 10, 20, 180), positive=0) for rate in rates] == [
        180 / 190,
        140 / 160,
        180 / 200,
        140 / 150,
    ]


@pytest.mark.parametrize("unit", [1, 10**9, 10**18, 1e-200, 1e200])
def test_matthews_does_not_overflow(unit):
    assert metrics.Confusion.of_counts(tp=3 * unit, tn=3 * unit, fp=unit, fn=unit).matthews == pytest.approx(0.5, 1e-15)


@given(seeds, st.integers(2, 5), st.sampled_from([None, "macro", "weighted", "micro"]))
def test_rates_agree_with_scikit_learn(seed, n_classes, average):
    rng = np.random.default_rng(seed)
    y, predicted = (rng.permutation(np.arange(50) % n_classes) for _ in range(2))
    weights = {"sample_weight": rng.random(50)}
    ours = [rate(y, predicted, average=average, **weights) for rate in (metrics.ppv, metrics.sensitivity, metrics.f1)]
    np.testing.assert_allclose(
        ours, sklearn_metrics.precision_recall_fscore_support(y, predicted, average=average, **weights)[:3]
    )
    assert metrics.matthews(y, predicted, **weights) == pytest.approx(
        sklearn_metrics.matthews_corrcoef(y, predicted, **weights)
    )
    (tn, fp), _ = sklearn_metrics.multilabel_confusion_matrix(y, predicted, **weights).transpose(1, 2, 0)
    np.testing.assert_allclose(metrics.specificity(y, predicted, average=None, **weights), tn / (tn + fp))


@pytest.mark.parametrize("rate", [metrics.sensitivity, metrics.ppv, metrics.f1, metrics.matthews])
def test_an_undefined_ratio_is_not_zero(rate):
    with pytest.warns(UndefinedWarning):
        assert math.isnan(rate([0, 0], [0, 0]))


def test_more_than_two_classes_need_a_positive_one_or_an_average():
    with pytest.raises(ParameterError, match="3 classes"):
        metrics.f1([0, 1, 2], [0, 1, 1])
    assert metrics.f1([0, 1, 2], [0, 1, 1], positive=1) == 2 / 3


def test_confusion_matrix_sorts_all_labels_or_follows_the_given_ones():
    assert metrics.confusion_matrix([10, 10], [2, 10]).tolist() == [[0, 0], [1, 1]]
    assert metrics.confusion_matrix([1, 2, 3], [1, 1, 3], labels=[2, 1]).tolist() == [[0, 1], [0, 1]]
