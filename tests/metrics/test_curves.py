import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn import metrics as sklearn_metrics
from sklearn.calibration import calibration_curve

from fastclf import metrics
from fastclf.errors import DataError, UndefinedWarning
from fastclf.reference import metrics as oracle
from tests.samples import seeds


@st.composite
def scored_rows(draw):
    """Draw binary labels, integer scores that may tie, and integer weights."""
    rng = np.random.default_rng(draw(seeds))
    n_rows = draw(st.integers(6, 60))
    y = rng.permutation((np.arange(n_rows) % 3 == 0) == draw(st.booleans()))
    return y, rng.integers(0, draw(st.sampled_from([2, 5, 1000])), n_rows) + y, rng.integers(1, 4, n_rows)


@given(scored_rows())
def test_auc_and_its_interval_match_the_oracle(rows):
    y, scores, _ = rows
    auc, variance = (function(y.tolist(), scores.tolist()) for function in (oracle.roc_auc, oracle.auc_variance))
    assert metrics.roc_auc(y, scores) == auc
    margin = norm.ppf(0.95) * math.sqrt(variance)
    assert metrics.auc_interval(y, scores, level=0.9) == pytest.approx((max(0, auc - margin), min(1, auc + margin)))


@given(scored_rows())
def test_an_integer_weight_equals_repeating_the_row(rows):
    y, scores, weights = rows
    for function in (metrics.roc_auc, metrics.auc_interval, metrics.average_precision):
        repeated = function(y.repeat(weights), scores.repeat(weights))
        assert function(y, scores, sample_weight=weights) == pytest.approx(repeated)


@given(scored_rows(), st.booleans(), st.booleans())
def test_curves_agree_with_scikit_learn(rows, is_weighted, drop):
    y, scores, weights = rows
    weight_argument = {"sample_weight": weights if is_weighted else None}
    ours = (
        *metrics.roc_curve(y, scores, drop_intermediate=drop, **weight_argument),
        *metrics.precision_recall_curve(y, scores, **weight_argument),
    )
    theirs = (
        *sklearn_metrics.roc_curve(y, scores, drop_intermediate=drop, **weight_argument),
        *sklearn_metrics.precision_recall_curve(y, scores, **weight_argument),
    )
    for own, their in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own, their)
    assert metrics.average_precision(y, scores, **weight_argument) == pytest.approx(
        sklearn_metrics.average_precision_score(y, scores, **weight_argument)
    )
    probabilities = scores / scores.max()
    np.testing.assert_allclose(
        metrics.calibration_curve(y, probabilities)[1::-1], calibration_curve(y, probabilities, n_bins=10)
    )


@given(seeds, st.sampled_from([None, "macro", "weighted", "micro"]))
def test_one_vs_rest_auc_agrees_with_scikit_learn(seed, average):
    y = np.arange(30) % 3
    scores = np.random.default_rng(seed).dirichlet([1, 1, 1], 30)
    expected = sklearn_metrics.roc_auc_score(y, scores, multi_class="ovr", average=average)
    np.testing.assert_allclose(metrics.roc_auc(y, scores, average=average), expected)


def test_auc_counts_a_tie_as_half_and_follows_the_positive_class():
    assert metrics.roc_auc([0, 0, 0, 1, 1], [1, 2, 3, 2, 3]) == 4 / 6
    assert metrics.roc_auc([0, 0, 0, 1, 1], [1, 2, 3, 2, 3], positive=0) == 2 / 6


@pytest.mark.parametrize("scores", [[2**62, 2**62 + 1], [-np.inf, np.inf], [0, 5e-324], np.uint64([2**63, 2**63 + 1])])
def test_scores_at_the_edge_of_their_type_keep_their_order(scores):
    assert metrics.roc_auc([0, 1], scores) == 1


def test_auc_is_undefined_for_one_class_and_refuses_a_missing_score():
    with pytest.warns(UndefinedWarning, match="both positive and negative"):
        assert math.isnan(metrics.roc_auc([1, 1], [1, 2]))
    with pytest.raises(DataError, match="row 1"):
        metrics.roc_auc([0, 1, 1], [1, np.nan, 2])
