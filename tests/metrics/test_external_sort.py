"""The external sort, which stores ranges of scores (bands) on disk, gives the same metrics as a sort in memory."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.errors import FitError
from fastclf.metrics import external_sort
from fastclf.metrics.decision import TARGET_RATES, threshold_reaching
from fastclf.metrics.external_sort import ScoredRows, rank
from fastclf.metrics.ranking import Ranking
from fastclf.reference import metrics as oracle
from tests.samples import seeds


def rankings(seed, n_rows, digits, prevalence, is_weighted):
    """Return the same random rows ranked on disk and in memory, with their labels and scores."""
    rng = np.random.default_rng(seed)
    is_positive = rng.random(n_rows) < prevalence
    scores = ((rng.random(n_rows) + is_positive * rng.random(n_rows)) / 2).round(digits)
    weights = rng.integers(4, size=n_rows) / 4 if is_weighted else None
    parts = [
        ScoredRows(is_positive[rows], scores[rows], None if weights is None else weights[rows])
        for rows in np.array_split(np.arange(n_rows), 23)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(external_sort, "RUN_ROWS", 30)
        on_disk = rank(lambda: parts, n_rows)
    return on_disk, Ranking.of(is_positive, scores, weights), is_positive, scores


def chosen_threshold(ranking, name, target):
    """Return the result of `threshold_reaching`, or its error message if no threshold can be chosen."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return threshold_reaching(ranking, name, target)
    except FitError as error:
        return str(error)


@given(seeds, st.integers(31, 400), st.sampled_from([0, 1, 2, 9]), st.sampled_from([0, 0.03, 0.5, 0.8]), st.booleans())
def test_every_result_on_disk_equals_that_in_memory(seed, n_rows, digits, prevalence, is_weighted):
    on_disk, in_memory, _, _ = rankings(seed, n_rows, digits, prevalence, is_weighted)
    assert len(on_disk.bands) > 1
    np.testing.assert_allclose(on_disk.auc, in_memory.auc, rtol=1e-14 if is_weighted else 0)
    np.testing.assert_allclose(on_disk.average_precision, in_memory.average_precision, rtol=1e-14)
    np.testing.assert_allclose(on_disk.auc_interval(), in_memory.auc_interval(), rtol=1e-12)
    np.testing.assert_allclose(on_disk.calibration(), in_memory.calibration(), rtol=1e-14)
    for max_per_class in (None, 7):
        np.testing.assert_array_equal(on_disk.cuts(max_per_class), in_memory.cuts(max_per_class))
    for name in TARGET_RATES:
        for target in (0.2, 0.9, 1):
            assert chosen_threshold(on_disk, name, target) == chosen_threshold(in_memory, name, target)


@pytest.mark.parametrize("digits", [1, 9])
def test_the_auc_is_the_exact_count_of_pairs(digits):
    on_disk, _, is_positive, scores = rankings(0, 300, digits, 0.4, is_weighted=False)
    positives, negatives = oracle.sorted_by_class(is_positive.tolist(), scores.tolist())
    twice_won = sum(2 * (p > n) + (p == n) for p in positives for n in negatives)
    assert on_disk.auc == twice_won / (2 * len(positives) * len(negatives))


def test_a_score_that_most_rows_share_makes_no_large_band():
    on_disk, *_ = rankings(0, 3000, 0, 0.5, is_weighted=False)
    assert max(len(class_scores.scores) for band in on_disk.bands for class_scores in band) <= 30
