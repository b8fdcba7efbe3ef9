import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastclf.kernels.largest import largest_columns
from fastclf.reference import columns as oracle
from tests.samples import seeds


@given(seeds, st.integers(0, 9), st.integers(1, 12), st.sampled_from([-np.inf, 0.0]))
def test_the_largest_columns_match_the_oracle(seed, width, count, above):
    values = np.random.default_rng(seed).choice([-np.inf, -1, 0, 0.5, 2, np.inf, np.nan], (20, width))
    expected = [oracle.largest_columns(row, count, above) for row in values.tolist()]
    assert largest_columns(values, count, above).T.tolist() == expected
