"""The exponential and logarithm of float64 SIMD tiles, within two and three units in the last place respectively.

The C library's functions take one number at a time, and would keep every loop around them scalar.
"""

import math
from typing import Any

from fastclf.kernels.compiler import inline
from fastclf.kernels.simd.arithmetic import (
    exponent_as_low_bits,
    low_bits_as_exponent,
    maximum,
    minimum,
    polynomial,
    where,
)

# ln 2 in two parts. The first ends in zeros, so that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
LOG2_E, SQRT2 = 1 / math.log(2), math.sqrt(2)

ROUNDING_OFFSET = 2.0**52 + 1023
"""Adding this rounds a float to an integer, and leaves that in the low bits with float64's exponent bias of 1023."""

# Taylor series, highest power first. The even and odd terms of exp are separate, as the CPU can evaluate two short
# polynomials at once, and so faster than one long one.
EXP_EVEN = tuple(1 / math.factorial(power) for power in range(12, 1, -2))
EXP_ODD = tuple(1 / math.factorial(power) for power in range(13, 1, -2))
LOG_SERIES = tuple(2 / power for power in range(21, 1, -2))


@inline
def exp(x: Any) -> Any:
    """Return e^x. The result is 0 from -708 down, and stops growing at 709 so that it stays finite."""
    # e^x = 2^exponent e^remainder, where the exponent is the integer nearest to x / ln 2.
    clipped = minimum(maximum(x, -708.0), 709.0)
    shifted = clipped * LOG2_E + ROUNDING_OFFSET
    exponent = shifted - ROUNDING_OFFSET
    remainder = clipped - exponent * LN2_HIGH - exponent * LN2_LOW
    square = remainder * remainder
    series = 1.0 + (remainder + square * (polynomial(square, EXP_EVEN) + remainder * polynomial(square, EXP_ODD)))
    return where(x > -708.0, series * low_bits_as_exponent(shifted), 0.0)


@inline
def log1p(x: Any) -> Any:
    """Return log(1 + x), for x from 0 to 1e300."""
    exponent = exponent_as_low_bits((1.0 + x) * SQRT2) - ROUNDING_OFFSET
    # 1 + x = 2^exponent (1 + remainder), and log(1 + remainder) = 2 atanh(ratio).
    scale = low_bits_as_exponent(ROUNDING_OFFSET - exponent)
    remainder = x * scale + (scale - 1.0)
    ratio = remainder / (2.0 + remainder)
    square = ratio * ratio
    return exponent * LN2_HIGH + (exponent * LN2_LOW + ratio * (2.0 + square * polynomial(square, LOG_SERIES)))
