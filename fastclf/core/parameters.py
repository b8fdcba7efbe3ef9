"""Checks of arguments, each with one message for all models."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from fastclf.errors import ParameterError, quote, suggestion


def choice(name: str, value: object, options: Collection[str]) -> str:
    """One of a few words."""
    if not isinstance(value, str) or value not in options:
        raise ParameterError(f"{name} cannot be {quote(value)}. {suggestion(value, options)}")
    return value


def count(name: str, value: object, least: int = 1) -> int:
    """A whole number."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ParameterError(f"{name} must be a whole number, {least} or more, not {quote(value)}.")
    return int(value)


def _real(value: object) -> float:
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan


def positive(name: str, value: object, or_zero: bool = False, or_infinite: bool = False) -> float:
    """A number above 0."""
    number = _real(value)
    if not (0 < number < math.inf or (or_zero and number == 0) or (or_infinite and number == math.inf)):
        kind = ("a number" if or_infinite else "a finite number") + (", 0 or more" if or_zero else " above 0")
        raise ParameterError(f"{name} must be {kind}, not {quote(value)}.")
    return number


def share(name: str, value: object) -> float:
    """A number from 0 to 1."""
    if not 0 <= _real(value) <= 1:
        raise ParameterError(f"{name} must be a number from 0 to 1, not {quote(value)}.")
    return _real(value)


def switch(name: str, value: object) -> bool:
    """True or False."""
    if isinstance(value, Collection) or value not in (True, False):
        raise ParameterError(f"{name} must be True or False, not {quote(value)}.")
    return bool(value)
