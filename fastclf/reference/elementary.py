"""The exponential and the logarithm in decimal arithmetic, with far more digits than a float64 has."""

import math
from decimal import Context, Decimal

_FIFTY_DIGITS = Context(prec=50)
_EXACT = Context(prec=1500)  # enough for the sum of 1 and any float64


def exp(x: float) -> Decimal:
    """Return e to the power x."""
    return Decimal(x).exp(_FIFTY_DIGITS)


def log1p(x: float) -> Decimal:
    """Return log(1 + x)."""
    return _EXACT.add(1, Decimal(x)).ln(_FIFTY_DIGITS)


def error_in_ulps(found: float, exact: Decimal) -> float:
    """Return the distance of a float64 from the exact value, in units in the last place."""
    return float(abs(Decimal(found) - exact) / Decimal(math.ulp(float(exact))))
