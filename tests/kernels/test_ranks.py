import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.kernels import ranks
from fastclf.kernels.threads import BLOCK_CELLS, limit_threads
from fastclf.reference import metrics as oracle
from tests.samples import seeds


@given(seeds, st.integers(0, 60), st.integers(0, 200), st.sampled_from([2, 10, 1000]))
def test_ranks_match_the_oracle(seed, n_keys, n_others, n_values):
    rng = np.random.default_rng(seed)
    keys, others = (np.sort(rng.integers(0, n_values, n) / 2) for n in (n_keys, n_others))
    assert tuple(map(list, ranks.ranks_among(keys, others))) == oracle.ranks_among(keys.tolist(), others.tolist())


@given(seeds, st.integers(0, 100), st.floats(0, 1))
def test_sorting_by_class_matches_the_oracle(seed, n_rows, positive_fraction):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(n_rows) < positive_fraction
    scores = rng.normal(size=n_rows).round(1)
    assert tuple(map(list, ranks.sorted_by_class(is_positive, scores))) == oracle.sorted_by_class(is_positive, scores)


LONG_SCORES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "float32": lambda rng, n: rng.random(n, np.float32) ** 20,
    "ties": lambda rng, n: rng.integers(0, 3, n),
    "beyond float64": lambda rng, n: rng.integers(2**64 - 1000, 2**64, n, np.uint64),
    "NaN and infinities": lambda rng, n: rng.choice([np.nan, -np.inf, np.inf, 0.0, 1.0], n) * rng.normal(size=n),
}


@pytest.mark.parametrize("partitions_slowly", [False, True])
@pytest.mark.parametrize("case", LONG_SCORES)
def test_scores_split_into_several_buckets_are_still_sorted(monkeypatch, case, partitions_slowly):
    monkeypatch.setattr(ranks, "PARTITIONS_SLOWLY", partitions_slowly)
    rng = np.random.default_rng(0)
    scores = LONG_SCORES[case](rng, 3 * BLOCK_CELLS + 5)
    is_positive = rng.random(len(scores)) < 0.02
    with limit_threads(3):
        sorted_scores = ranks.sorted_by_class(is_positive, scores)
    for class_scores, is_in_class in zip(sorted_scores, (is_positive, ~is_positive), strict=True):
        np.testing.assert_array_equal(class_scores, np.sort(scores[is_in_class]))
