"""Ratios that may be undefined, and their averages over classes."""

import warnings
from typing import Any

import numpy as np

from fastclf.arrays import Array, Floats
from fastclf.errors import UndefinedWarning


def ratio(part: Any, whole: Any) -> Any:
    """NaN where the whole is 0."""
    return np.divide(part, np.where(np.greater(whole, 0), whole, np.nan))


def mean_of_defined(values: Floats, weights: Array | None = None) -> float:
    """The mean over the classes for which a score is defined."""
    shares = np.isfinite(values) * (1.0 if weights is None else weights)
    return float(ratio(np.nan_to_num(values) @ shares, shares.sum()))


def noted(value: Any, name: str, reason: str) -> Any:
    """A score, after a warning if any of it is undefined."""
    if np.isnan(value).any():
        warnings.warn(f"{name} is undefined, and given as NaN: {reason}.", UndefinedWarning, stacklevel=3)
    return value
