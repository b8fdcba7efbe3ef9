import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from fastclf.core.arrays import kernel_ready
from fastclf.data.schema import Schema
from fastclf.kernels import columns, threads
from fastclf.reference import columns as oracle
from tests.samples import seeds

pytestmark = pytest.mark.tiles


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(threads, "BLOCK_CELLS", 400)


def random_weights(rng, n_rows):
    """Return weights for the kernel and for the oracle: the same random ones, or else None and ones."""
    weights = rng.exponential(size=n_rows)
    return (weights, weights) if rng.random() < 0.5 else (None, np.ones(n_rows))


@given(seeds, st.integers(1, 90), st.integers(1, 35), st.sampled_from([np.float32, np.float64]), st.floats(0, 1))
def test_moments_match_the_oracle_across_blocks(seed, n_rows, n_columns, dtype, missing_fraction):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, n_columns)) + rng.choice([0, 1e6], n_columns)).astype(dtype)
    X[:, 0] = 0.1
    X[rng.random(X.shape) < missing_fraction] = np.nan
    weights, oracle_weights = random_weights(rng, n_rows)
    found = columns.moments(kernel_ready(X), weights)
    expected = np.array([oracle.moments(column, oracle_weights) for column in X.T.tolist()]).T
    np.testing.assert_allclose([found.present, found.mean, found.std, found.low, found.high], expected, 1e-8)
    np.testing.assert_allclose(found.present + found.absent, oracle_weights.sum())
    assert found.std[0] == 0


@given(seeds, st.integers(1, 300))
def test_code_totals_match_the_oracle(seed, n_rows):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, [2, 5], (n_rows, 2), np.int32)
    weights, oracle_weights = random_weights(rng, n_rows)
    expected = oracle.code_totals(codes[:, 0], 2, oracle_weights) + oracle.code_totals(codes[:, 1], 5, oracle_weights)
    np.testing.assert_allclose(columns.code_totals(kernel_ready(codes), np.array([0, 2, 7]), weights), expected)


@given(seeds, st.integers(1, 900))
def test_sparse_totals_match_the_oracle(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.poisson(0.5, (n_rows, 3)) * [1.0, -1, 3]
    weights, oracle_weights = random_weights(rng, n_rows)
    found = columns.sparse_totals(*Schema.learn(csr_array(X))[1].csr, 3, weights)
    np.testing.assert_allclose(found.T, [oracle.sparse_totals(column, oracle_weights) for column in X.T])


@given(seeds, st.integers(1, 70), st.sampled_from([np.nan, np.inf, -np.inf, 3e38]))
def test_all_finite_matches_the_oracle(seed, n_rows, value):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32)
    X.flat[rng.integers(X.size)] = value
    assert columns.all_finite(kernel_ready(X)) == oracle.all_finite(X.tolist())


@given(st.integers(0, 40), st.lists(st.integers(1, 9), max_size=5), st.integers(0, 99))
def test_code_minima_match_the_oracle(n_rows, sizes, seed):
    rng = np.random.default_rng(seed)
    codes = (rng.random((n_rows, len(sizes))) * sizes).astype(np.int32)
    values = [rng.random(size).tolist() for size in sizes]
    found = columns.code_minima(
        kernel_ready(codes), kernel_ready(np.cumsum([0, *sizes])), np.concatenate([*values, []])
    )
    assert found.tolist() == oracle.code_minima(codes.tolist(), values)
