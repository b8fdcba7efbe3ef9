"""Validate arguments, with the same error messages for all models.

Each function takes the argument's name and value. It returns the validated value, or raises `ParameterError`.
"""

import math
from collections.abc import Collection
from numbers import Integral, Real

from fastclf.errors import ParameterError, quote, suggestion


def choice(name: str, value: object, options: Collection[str]) -> str:
    """Check that the value is one of the strings in `options`."""
    if not isinstance(value, str) or value not in options:
        raise ParameterError(f"{name} cannot be {quote(value)}. {suggestion(value, options)}")
    return value


def count(name: str, value: object, minimum: int = 1) -> int:
    """Check that the value is an integer, and no smaller than `minimum`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ParameterError(f"{name} must be a whole number, {minimum} or more, not {quote(value)}.")
    return int(value)


def _real(value: object) -> float:
    """Return the value as a float. Return NaN, which fails every range check, for a bool or a non-number."""
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan


def positive(name: str, value: object, or_zero: bool = False, or_infinite: bool = False) -> float:
    """Check that the value is a finite number above 0. The flags also allow 0 and infinity."""
    number = _real(value)
    if not (0 < number < math.inf or (or_zero and number == 0) or (or_infinite and number == math.inf)):
        expected = ("a number" if or_infinite else "a finite number") + (", 0 or more" if or_zero else " above 0")
        raise ParameterError(f"{name} must be {expected}, not {quote(value)}.")
    return number


def fraction(name: str, value: object) -> float:
    """Check that the value is a fraction: a number from 0 to 1."""
    if not 0 <= _real(value) <= 1:
        raise ParameterError(f"{name} must be a number from 0 to 1, not {quote(value)}.")
    return _real(value)


def boolean(name: str, value: object) -> bool:
    """Check that the value is True or False."""
    if isinstance(value, Collection) or value not in (True, False):
        raise ParameterError(f"{name} must be True or False, not {quote(value)}.")
    return bool(value)


def either(name: str, value: object, other_name: str, other_value: object) -> object:
    """Return the value of an argument that has two names, of which at most one may be given."""
    if value is not None and other_value is not None:
        raise ParameterError(f"{other_name} is another name for {name}. Pass only one of them.")
    return other_value if value is None else value
