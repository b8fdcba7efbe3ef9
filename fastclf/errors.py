"""What fastclf raises and warns of."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Self

MIN_TYPO_SIMILARITY = 0.7
"""A name that is less like a known one is another thing, as negative_binomial is to binomial, and no typing error."""


class FastclfError(Exception):
    """The base of every error that fastclf raises on purpose."""


class ParameterError(FastclfError, ValueError):
    """An argument has a value that makes no sense."""


class DataError(FastclfError, ValueError):
    """The rows cannot be used as they are.

    Parameters
    ----------
    problem : str
        What is wrong, and what to do about it.
    column : str, optional
        The column at fault.
    row : int, optional
        The row at fault, counted from 0.
    place : str, optional
        Where to look in a file; shown instead of the row.
    """

    def __init__(
        self, problem: str, column: str | None = None, row: int | None = None, place: str | None = None
    ) -> None:
        super().__init__(problem, column, row, place)
        self.problem, self.column, self.row, self.place = problem, column, row, place

    def at(self, place: str) -> Self:
        """The same error, placed in a file."""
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
    """A model's scores do not meet what was required of them."""


class MissingExtraError(FastclfError, ImportError):
    """A feature needs packages that were not installed."""


class FastclfWarning(UserWarning):
    """The base of every warning from fastclf."""


class DataWarning(FastclfWarning):
    """The rows were used, but something in them deserves a look."""


class UnseenCategoryWarning(DataWarning):
    """Some rows hold categories that training never saw."""


class UndefinedWarning(DataWarning):
    """A score would divide by no rows, and is given as NaN."""


class FitWarning(FastclfWarning):
    """A model was fitted, but it may not be the one that was meant."""


class ConvergenceWarning(FitWarning):
    """The solver stopped short of the optimum."""


class SeparationWarning(FitWarning):
    """Some columns predict the target perfectly, so their coefficients have no finite best value."""


class RedundancyWarning(FitWarning):
    """Some columns are constant or collinear with others, and were left out."""


class SingularCovarianceWarning(FitWarning):
    """Some columns do not vary on their own within a class, so its covariance was given a floor."""


def printable(text: str) -> str:
    """Text with its line breaks and terminal controls spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quote(value: object, longest: int = 60) -> str:
    """A user's value as a message shows it: text in quotes, on one line, and not too long."""
    if not isinstance(value, str):
        return str(value)
    return f'"{printable(value[:longest])}{"..." * (len(value) > longest)}"'


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted and separated by commas."""
    first = list(islice(values, most + 1))
    return ", ".join(map(quote, first[:most])) + ", ..." * (len(first) > most)


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or else lists them."""
    known = list(known)
    folded = {each.casefold(): each for each in known}
    nearest = get_close_matches(str(name).casefold(), folded, n=1, cutoff=MIN_TYPO_SIMILARITY)
    return f"Did you mean {quote(folded[nearest[0]])}?" if nearest else f"Choose from {listing(known, most=15)}."
