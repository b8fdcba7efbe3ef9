"""The exceptions and warnings that fastclf raises, and functions that format their messages."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Self

MIN_TYPO_SIMILARITY = 0.7
"""How similar a name must be to a known one to count as a typo of it. negative_binomial and binomial fall below it."""


class FastclfError(Exception):
    """The base of every error that fastclf raises on purpose."""


class ParameterError(FastclfError, ValueError):
    """An argument has an invalid value."""


class DataError(FastclfError, ValueError):
    """The data cannot be used as it is.

    Parameters
    ----------
    problem : str
        What is wrong, and what to do about it.
    column : str, optional
        The column at fault.
    row : int, optional
        The row at fault, counted from 0.
    place : str, optional
        The location of the problem, such as a file and a line. It is shown instead of the row.
    """

    def __init__(
        self, problem: str, column: str | None = None, row: int | None = None, place: str | None = None
    ) -> None:
        super().__init__(problem, column, row, place)
        self.problem = problem
        self.column = column
        self.row = row
        self.place = place

    def at(self, place: str) -> Self:
        """Return a copy of this error with the location `place`, such as a file and a line."""
        return type(self)(self.problem, self.column, self.row, place)

    def __str__(self) -> str:
        where = []
        if self.place is not None or self.row is not None:
            where.append(self.place or f"row {self.row}")
        if self.column is not None:
            where.append(f"column {quote(self.column)}")
        return f"{', '.join(where)}: {self.problem}" if where else self.problem


class ModelFileError(FastclfError, ValueError):
    """A model file cannot be written, or is not one that this version can read."""


class StorageError(FastclfError, OSError):
    """A file at a URL could not be listed, read or written."""


class FitError(FastclfError, RuntimeError):
    """The rows and the arguments are valid, but no model could be fitted to them."""


class GateError(FastclfError):
    """A model's scores do not meet a requirement, such as ``--require 'auc>=0.9'``."""


class MissingExtraError(FastclfError, ImportError):
    """A feature needs optional dependencies that are not installed."""


class FastclfWarning(UserWarning):
    """The base of every warning from fastclf."""


class DataWarning(FastclfWarning):
    """The data was used, but it may have a problem that is worth checking."""


class UnseenCategoryWarning(DataWarning):
    """Some rows have categories that did not occur in the training data."""


class UndefinedWarning(DataWarning):
    """A metric is undefined because it would divide by zero, and is given as NaN."""


class FitWarning(FastclfWarning):
    """A model was fitted, but it may not be the one that was meant."""


class ParameterWarning(FitWarning):
    """A parameter has no effect, or not the effect that it has in scikit-learn."""


def warn_of_no_effect(message: str) -> None:
    warnings.warn(message, ParameterWarning, stacklevel=2)


class ConvergenceWarning(FitWarning):
    """The solver stopped short of the optimum."""


class SeparationWarning(FitWarning):
    """Some columns predict the target perfectly, so their coefficients have no finite best value."""


class RedundancyWarning(FitWarning):
    """Some columns are constant or collinear with others, and were left out."""


class SingularCovarianceWarning(FitWarning):
    """Some columns are constant or collinear within a class, so its covariance was floored to make it invertible."""


def printable(text: str) -> str:
    """Return the text with its line breaks and terminal control characters escaped."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quote(value: object, longest: int = 60) -> str:
    """Format a user's value for a message. A string is quoted, kept on one line, and cut to `longest` characters."""
    if not isinstance(value, str):
        return str(value)
    ellipsis = "..." if len(value) > longest else ""
    return f'"{printable(value[:longest])}{ellipsis}"'


def listing(values: Iterable[object], most: int = 8) -> str:
    """Return up to `most` values, quoted and separated by commas, with an ellipsis if there are more."""
    first = list(islice(values, most + 1))
    text = ", ".join(map(quote, first[:most]))
    return f"{text}, ..." if len(first) > most else text


def suggestion(name: object, known: Iterable[str]) -> str:
    """Return a sentence that suggests the known name closest to a mistyped one, or else lists the known names."""
    known = list(known)
    folded = {each.casefold(): each for each in known}
    nearest = get_close_matches(str(name).casefold(), folded, n=1, cutoff=MIN_TYPO_SIMILARITY)
    return f"Did you mean {quote(folded[nearest[0]])}?" if nearest else f"Choose from {listing(known, most=15)}."
