"""Scores that are ranked in bands on disk give what they give in memory."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.errors import FitError
from fastclf.metrics import external_sort
from fastclf.metrics.decision import WANTS, threshold_reaching
from fastclf.metrics.external_sort import ScoredRows, rank
from fastclf.metrics.ranking import Ranking
from fastclf.reference import metrics as oracle
from tests.samples import seeds


def rankings(seed, n_rows, digits, prevalence, is_weighted):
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
        in_bands = rank(lambda: parts, n_rows)
    return in_bands, Ranking.of(is_positive, scores, weights), is_positive, scores


def chosen_threshold(ranking, name, wanted):
    try:
        with warnings.catch_warnings(action="ignore"):
            return threshold_reaching(ranking, name, wanted)
    except FitError as error:
        return str(error)


@given(seeds, st.integers(31, 400), st.sampled_from([0, 1, 2, 9]), st.sampled_from([0, 0.03, 0.5, 0.8]), st.booleans())
def test_every_result_is_that_in_memory(seed, n_rows, digits, prevalence, is_weighted):
    in_bands, whole, _, _ = rankings(seed, n_rows, digits, prevalence, is_weighted)
    assert len(in_bands.bands) > 1
    np.testing.assert_allclose(in_bands.auc, whole.auc, rtol=1e-14 if is_weighted else 0)
    np.testing.assert_allclose(in_bands.average_precision, whole.average_precision, rtol=1e-14)
    np.testing.assert_allclose(in_bands.auc_interval(), whole.auc_interval(), rtol=1e-12)
    np.testing.assert_allclose(in_bands.calibration(), whole.calibration(), rtol=1e-14)
    for most in (None, 7):
        np.testing.assert_array_equal(in_bands.cuts(most), whole.cuts(most))
    for name in WANTS:
        for wanted in (0.2, 0.9, 1):
            assert chosen_threshold(in_bands, name, wanted) == chosen_threshold(whole, name, wanted)


@pytest.mark.parametrize("digits", [1, 9])
def test_the_auc_is_the_exact_count_of_pairs(digits):
    in_bands, _, is_positive, scores = rankings(0, 300, digits, 0.4, is_weighted=False)
    positives, negatives = oracle.sorted_by_class(is_positive.tolist(), scores.tolist())
    twice_won = sum(2 * (p > n) + (p == n) for p in positives for n in negatives)
    assert in_bands.auc == twice_won / (2 * len(positives) * len(negatives))


def test_a_score_that_most_rows_share_makes_no_large_band():
    in_bands, *_ = rankings(0, 3000, 0, 0.5, is_weighted=False)
    assert max(len(side.scores) for band in in_bands.bands for side in band) <= 30
