"""Ratios that may be undefined, and their averages over classes."""

import warnings
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.errors import UndefinedWarning


def ratio(numerator: Any, denominator: Any) -> Any:
    """Divide elementwise, and return NaN wherever the denominator is not positive."""
    return np.divide(numerator, np.where(np.greater(denominator, 0), denominator, np.nan))


def class_mean(values: Floats, support: Array, is_weighted: bool) -> float:
    """Return the mean of a metric over the classes, weighted by their support if `is_weighted`.

    A class with an undefined value is left out only if it has no rows. Otherwise it makes the mean NaN.
    """
    is_included = np.isfinite(values) | (support > 0)
    weights = (support if is_weighted else np.ones(len(values)))[is_included]
    return float(ratio(values[is_included] @ weights, weights.sum()))


def warn_if_undefined(value: Any, name: str, reason: str) -> Any:
    """Return `value` unchanged, and warn if any part of it is NaN."""
    if np.isnan(value).any():
        warnings.warn(f"{name} is undefined, and given as NaN: {reason}.", UndefinedWarning, stacklevel=3)
    return value
