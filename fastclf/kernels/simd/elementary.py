"""The exponential and logarithm of float64 tiles, within two and three units in the last place respectively.

The C library's take one number at a time, and would keep every loop around them scalar.
"""

import math
from typing import Any

from fastclf.kernels.compiler import inline
from fastclf.kernels.simd.arithmetic import (
    exponent_as_low_bits,
    larger,
    low_bits_as_exponent,
    polynomial,
    smaller,
    where,
)

# ln 2 in two parts. The first ends in zeros, so that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
LOG2_E, SQRT2 = 1 / math.log(2), math.sqrt(2)

WHOLE = 2.0**52 + 1023
"""Adding this rounds a number to a whole one, and leaves it in the low bits as an exponent."""

# Taylor series, highest power first. The even and the odd terms are apart: two short chains beat one long.
EXP_EVEN = tuple(1 / math.factorial(power) for power in range(12, 1, -2))
EXP_ODD = tuple(1 / math.factorial(power) for power in range(13, 1, -2))
LOG_SERIES = tuple(2 / power for power in range(21, 1, -2))


@inline
def exp(x: Any) -> Any:
    """e^x. It is 0 below -708, and stops growing at 709 so that it stays finite."""
    clipped = smaller(larger(x, -708.0), 709.0)
    shifted = clipped * LOG2_E + WHOLE
    twos = shifted - WHOLE
    rest = clipped - twos * LN2_HIGH - twos * LN2_LOW
    square = rest * rest
    series = 1.0 + (rest + square * (polynomial(square, EXP_EVEN) + rest * polynomial(square, EXP_ODD)))
    return where(x > -708.0, series * low_bits_as_exponent(shifted), 0.0)


@inline
def log1p(x: Any) -> Any:
    """log(1 + x), for x from 0 to 1e300."""
    twos = exponent_as_low_bits((1.0 + x) * SQRT2) - WHOLE
    # 1 + x = 2^twos (1 + rest), and log(1 + rest) = 2 atanh(ratio).
    halves = low_bits_as_exponent(WHOLE - twos)
    rest = x * halves + (halves - 1.0)
    ratio = rest / (2.0 + rest)
    square = ratio * ratio
    return twos * LN2_HIGH + (twos * LN2_LOW + ratio * (2.0 + square * polynomial(square, LOG_SERIES)))
