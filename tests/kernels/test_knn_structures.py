import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.kernels.knn import tree
from fastclf.kernels.knn.copies import find_copies
from fastclf.reference import knn as oracle
from tests.samples import seeds


@given(seeds, st.integers(1, 150), st.integers(0, 3), st.integers(0, 3), st.sampled_from([np.float32, np.float64]))
def test_copies_match_the_oracle(seed, n_rows, n_numbers, n_codes, dtype):
    rng = np.random.default_rng(seed)
    numbers = rng.choice([-1.0, 1.0, 2.5], (n_rows, n_numbers)).astype(dtype)
    codes = rng.integers(0, 3, (n_rows, n_codes), dtype=np.int32)
    expected = oracle.next_copies(list(map(tuple, np.hstack([numbers, codes]))))
    firsts, next_copy = find_copies(numbers, codes)
    assert next_copy.tolist() == (expected if max(expected) >= 0 else [])
    assert firsts.tolist() == sorted(set(range(n_rows)) - set(expected))


@given(seeds, st.integers(1, 700), st.integers(1, 4), st.sampled_from([2, 10, 10**6]))
def test_tree_order_is_a_kd_tree_even_with_ties(seed, n_rows, n_columns, n_values):
    points = np.random.default_rng(seed).integers(0, n_values, (n_rows, n_columns)).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree, "SUBTREE_ROWS", 128)
        order = tree.tree_order(points)
    assert sorted(order) == list(range(n_rows))
    assert oracle.is_kd_ordered(points[order].tolist(), 1024, tree.LEAF_ROWS)
