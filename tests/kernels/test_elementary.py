"""The SIMD exponential and logarithm, against values that are correct to 50 digits."""

import math

import numpy as np
import pytest
from hypothesis import given

from fastclf.kernels.compiler import kernel
from fastclf.kernels.simd import LANES, exp, load_float64, log1p, pointer_to, store_first
from fastclf.reference import elementary as oracle
from tests.samples import seeds

pytestmark = pytest.mark.tiles

MAX_EXP_ULPS, MAX_LOG1P_ULPS = 2, 3
"""The errors that `fastclf.kernels.simd.elementary` states, in units in the last place."""


@kernel
def _exp_of_each(values, out):
    for i in range(0, len(values), LANES):
        store_first(pointer_to(out, i), exp(load_float64(pointer_to(values, i), len(values) - i)), len(values) - i)


@kernel
def _log1p_of_each(values, out):
    for i in range(0, len(values), LANES):
        store_first(pointer_to(out, i), log1p(load_float64(pointer_to(values, i), len(values) - i)), len(values) - i)


def run_kernel(function, values):
    out = np.empty(len(values))
    function(np.array(values, float), out)
    return out.tolist()


def worst_error(function, exact_function, values):
    pairs = zip(run_kernel(function, values), np.array(values, float).tolist(), strict=True)
    return max(oracle.error_in_ulps(found, exact_function(x)) for found, x in pairs)


def with_neighbours(values):
    return np.r_[np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)]


@given(seeds)
def test_exp_is_accurate_over_its_whole_range(seed):
    rng = np.random.default_rng(seed)
    near_zero = rng.choice([-1, 1], 30) * 10.0 ** rng.uniform(-20, 0, 30)
    # The series is least accurate where the argument is halfway between two multiples of ln 2.
    halfway = with_neighbours((rng.integers(-1020, 1022, 10) + 0.5) * math.log(2))
    values = np.r_[rng.uniform(-708, 709, 40), rng.normal(0, 5, 40), near_zero, halfway]
    assert worst_error(_exp_of_each, oracle.exp, values) <= MAX_EXP_ULPS


@given(seeds)
def test_log1p_is_accurate_over_its_whole_range(seed):
    rng = np.random.default_rng(seed)
    # The series is least accurate where 1 + x is halfway between two powers of 2, on a logarithmic scale.
    halfway = with_neighbours(2.0 ** (np.r_[0:4, rng.integers(0, 990, 6)] + 0.5) - 1)
    values = np.r_[10.0 ** rng.uniform(-300, 300, 30), 10.0 ** rng.uniform(-18, 3, 30), rng.random(60), halfway]
    assert worst_error(_log1p_of_each, oracle.log1p, values) <= MAX_LOG1P_ULPS


def test_exp_is_zero_or_constant_beyond_its_range():
    assert run_kernel(_exp_of_each, [0.0, -0.0, -708, -1e300, -np.inf]) == [1, 1, 0, 0, 0]
    assert worst_error(_exp_of_each, oracle.exp, [np.nextafter(-708, 0), 709]) <= MAX_EXP_ULPS
    assert run_kernel(_exp_of_each, [710, 1e300, np.inf]) == run_kernel(_exp_of_each, [709]) * 3


def test_log1p_is_accurate_at_the_ends_of_its_range():
    assert run_kernel(_log1p_of_each, [0.0, 1e-300, 2.0**-60]) == [0, 1e-300, 2.0**-60]
    assert worst_error(_log1p_of_each, oracle.log1p, [1, 1e300]) <= MAX_LOG1P_ULPS
