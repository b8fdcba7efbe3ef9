import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastclf.kernels import ranks
from fastclf.kernels.threads import BLOCK_CELLS
from fastclf.reference import metrics as oracle
from tests.samples import seeds


@given(seeds, st.integers(0, 60), st.integers(0, 200), st.sampled_from([2, 10, 1000]))
def test_ranks_match_the_oracle(seed, n_keys, n_others, n_values):
    rng = np.random.default_rng(seed)
    keys, others = (np.sort(rng.integers(0, n_values, n) / 2) for n in (n_keys, n_others))
    assert tuple(map(list, ranks.ranks_among(keys, others))) == oracle.ranks_among(keys.tolist(), others.tolist())


@given(seeds, st.integers(0, 100), st.floats(0, 1))
def test_sorting_by_class_matches_the_oracle(seed, n_rows, share):
    rng = np.random.default_rng(seed)
    is_positive, scores = rng.random(n_rows) < share, rng.normal(size=n_rows).round(1)
    assert tuple(map(list, ranks.sorted_by_class(is_positive, scores))) == oracle.sorted_by_class(is_positive, scores)


def test_a_class_too_long_for_one_thread_is_still_sorted():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=3 * BLOCK_CELLS + 5)
    is_positive = rng.random(len(scores)) < 0.02
    for side, own in zip(ranks.sorted_by_class(is_positive, scores), (is_positive, ~is_positive), strict=True):
        np.testing.assert_array_equal(side, np.sort(scores[own]))
