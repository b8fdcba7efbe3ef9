"""Ratios that may be undefined, and their averages over classes."""

import warnings
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.errors import UndefinedWarning


def ratio(part: Any, whole: Any) -> Any:
    """NaN where the whole is 0."""
    return np.divide(part, np.where(np.greater(whole, 0), whole, np.nan))


def class_mean(values: Floats, support: Array, is_weighted: bool) -> float:
    """The mean of a score over the classes. An undefined one is left out only if its class has no rows."""
    counts = np.isfinite(values) | (support > 0)
    shares = (support if is_weighted else np.ones(len(values)))[counts]
    return float(ratio(values[counts] @ shares, shares.sum()))


def noted(value: Any, name: str, reason: str) -> Any:
    """A score, after a warning if any of it is undefined."""
    if np.isnan(value).any():
        warnings.warn(f"{name} is undefined, and given as NaN: {reason}.", UndefinedWarning, stacklevel=3)
    return value
