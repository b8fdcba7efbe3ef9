import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.data.table import kernel_ready
from fastclf.kernels import columns, threads
from fastclf.reference import columns as oracle
from tests.samples import seeds


@given(
    seeds, st.integers(1, 90), st.integers(1, 19), st.sampled_from([np.float32, np.float64]), st.floats(0, 1)
)
def test_moments_match_the_oracle_across_blocks(seed, n_rows, n_columns, dtype, gap_share):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, n_columns)) + rng.choice([0, 1e6], n_columns)).astype(dtype)
    X[:, 0] = 0.1
    X[rng.random(X.shape) < gap_share] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "BLOCK_CELLS", 200)
        found = columns.moments(kernel_ready(X))
    expected = np.array([oracle.moments(column) for column in X.T.tolist()]).T
    np.testing.assert_allclose(
        [found.present, found.mean, found.deviation, found.low, found.high], expected, 1e-8
    )
    assert found.deviation[0] == 0


@given(seeds, st.integers(1, 70), st.sampled_from([np.nan, np.inf, -np.inf, 3e38]))
def test_all_finite_matches_the_oracle(seed, n_rows, value):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32)
    X.flat[rng.integers(X.size)] = value
    assert columns.all_finite(kernel_ready(X)) == oracle.all_finite(X.tolist())
