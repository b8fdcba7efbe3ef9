"""Fitted attributes that cannot be changed."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np


def frozen(value: Any) -> Any:
    """Return an array, or each array of a list, as a read-only view."""
    if isinstance(value, list):
        return list(map(frozen, value))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.setflags(write=False)
    return value


def read_only(getter: Callable[[Any], Any]) -> Any:
    """Make a property whose arrays are read-only, so that an edit raises an error and is not silently ignored."""
    return property(wraps(getter)(lambda self: frozen(getter(self))))
