from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import random_array

from fastclf.kernels import chains, sparse
from fastclf.kernels.threads import limit_threads
from fastclf.reference import chains as oracle
from tests.samples import seeds

pytestmark = pytest.mark.tiles

SHAPES = st.sampled_from([(2, 7), (3, 5), (5, 3), (6, 3), (7, 3), (13, 2), (17, 2)])
"""Pairs of a number of tags and the longest sentence whose labellings the oracle can enumerate quickly."""


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(chains, "BLOCK_CELLS", 100)
    monkeypatch.setattr(sparse, "BLOCK_CELLS", 100)


def random_sentence_starts(rng, count, longest):
    return np.cumsum([0, *rng.integers(0, longest + 1, count)])


@given(seeds, SHAPES, st.integers(1, 40), st.sampled_from([0.1, 3, 1000]))
def test_forward_backward_matches_the_enumeration_of_every_labelling(seed, shape, count, spread):
    rng = np.random.default_rng(seed)
    n_tags, longest = shape
    starts = random_sentence_starts(rng, count, longest)
    scores = rng.normal(0, spread, (starts[-1], n_tags))
    transitions = rng.normal(0, spread, (n_tags, n_tags)).clip(
        -chains.MAX_TRANSITION_WEIGHT, chains.MAX_TRANSITION_WEIGHT
    )
    problems = [(scores[a:b].tolist(), transitions.tolist()) for a, b in pairwise(starts)]
    marginals, counts = zip(*(oracle.expectations(*sentence) for sentence in problems), strict=True)
    log_sum, pairs = chains.forward_backward(scores, transitions, chains.Groups.of(starts))
    assert log_sum == pytest.approx(sum(oracle.log_sum(*sentence) for sentence in problems), rel=1e-12, abs=1e-12)
    np.testing.assert_allclose(
        scores.ravel(), [p for sentence in marginals for row in sentence for p in row], atol=1e-11
    )
    np.testing.assert_allclose(pairs, np.sum(counts, axis=0), atol=1e-10)


@given(seeds, SHAPES, st.integers(1, 40), st.sampled_from([2, 1000]))
def test_viterbi_finds_the_best_labelling_and_breaks_ties_as_the_oracle(seed, shape, count, n_values):
    rng = np.random.default_rng(seed)
    n_tags, longest = shape
    starts = random_sentence_starts(rng, count, longest)
    scores, transitions = (rng.integers(0, n_values, (n, n_tags)) - 1.0 for n in (starts[-1], n_tags))
    expected = [oracle.best_labelling(scores[a:b].tolist(), transitions.tolist()) for a, b in pairwise(starts)]
    found = chains.viterbi(scores, transitions, chains.Groups.of(starts))
    assert found.tolist() == [tag for labelling in expected for tag in labelling]


def test_a_long_sentence_neither_underflows_nor_drifts():
    scores = np.tile([-900.0, -900 + np.log(3)], (20_000, 1))
    log_sum, pairs = chains.forward_backward(scores, np.zeros((2, 2)), chains.Groups.of(np.array([0, 20_000])))
    assert log_sum == pytest.approx(20_000 * (np.log(4) - 900), rel=1e-12)
    np.testing.assert_allclose(scores, np.tile([0.25, 0.75], (20_000, 1)), rtol=1e-10)
    np.testing.assert_allclose(pairs, np.array([[1, 3], [3, 9]]) * 19_999 / 16, rtol=1e-10)


@given(seeds, st.integers(1, 30), st.integers(1, 30), st.integers(1, 35), st.floats(0, 1), st.integers(1, 4))
def test_sparse_products_match_the_oracle(seed, n_rows, n_columns, width, density, n_threads):
    rng = np.random.default_rng(seed)
    matrix = random_array((n_rows, n_columns), density=density, format="csr", rng=rng)
    right, left = rng.normal(size=(n_columns, width)), rng.normal(size=(n_rows, width))
    with limit_threads(n_threads):
        found = sparse.sparse_product(matrix, right)
        transposed = sparse.Transposed.of(matrix).times(left, np.full_like(right, np.nan), power=2)
    for result, rows, dense in [(found, matrix.toarray(), right), (transposed, matrix.toarray().T ** 2, left)]:
        expected = oracle.sparse_product([dict(enumerate(row)) for row in rows.tolist()], dense.tolist())
        np.testing.assert_allclose(result, expected, atol=1e-12)
