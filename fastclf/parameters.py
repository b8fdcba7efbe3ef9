"""Checks of arguments, each with one message for all models."""

from collections.abc import Collection
from numbers import Integral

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
