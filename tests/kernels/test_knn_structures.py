import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.kernels.knn import tree
from fastclf.kernels.knn.coordinates import BYTES_BEFORE, ERROR_STEPS, round_to_bytes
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


@given(seeds, st.integers(1, 70))
def test_rounding_to_bytes_matches_the_oracle_and_bounds_its_error(seed, n_columns):
    points = np.random.default_rng(seed).uniform(-254, 254, (5, n_columns)) * [[1], [0.5], [0.5], [0.01], [0]]
    out, squares, errors = np.zeros((5, BYTES_BEFORE + n_columns), np.int8), np.empty(5, np.int64), np.empty(5)
    round_to_bytes(points, out, squares, errors)
    for i, (rounded, error) in enumerate(map(oracle.rounded_to_bytes, points.tolist())):
        assert out[i, BYTES_BEFORE:].tolist() == rounded
        assert squares[i] == np.square(rounded).sum()
        assert error <= errors[i] <= error + np.sqrt(n_columns) / ERROR_STEPS


@given(seeds, st.integers(1, 700), st.integers(1, 4), st.sampled_from([2, 10, 10**6]))
def test_tree_order_is_a_kd_tree_even_with_ties(seed, n_rows, n_columns, n_values):
    points = np.random.default_rng(seed).integers(0, n_values, (n_rows, n_columns)).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree, "SUBTREE_ROWS", 128)
        order = tree.tree_order(points)
    assert sorted(order) == list(range(n_rows))
    assert oracle.is_kd_ordered(points[order].tolist(), 1024, tree.LEAF_ROWS)
