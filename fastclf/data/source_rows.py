"""Track where rows came from, so that results and errors number rows as the user's table does."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from fastclf.core.arrays import Integers
from fastclf.errors import DataError


@contextmanager
def locating(source_name: str, locate: Callable[[int], str] | None = None) -> Iterator[None]:
    """Add a location to any `DataError` that the block raises without one.

    The location is ``locate(error.row)`` if both are available, and otherwise the name of the whole input.
    """
    try:
        yield
    except DataError as error:
        if error.place is not None:
            raise
        raise error.at(source_name if locate is None or error.row is None else locate(error.row)) from None


@contextmanager
def renumbering(rows: Integers | None) -> Iterator[None]:
    """Translate the row of a `DataError` from a subset to the whole table. `rows` are the subset's row indices."""
    try:
        yield
    except DataError as error:
        if rows is None or error.row is None or error.place is not None:
            raise
        raise DataError(error.problem, error.column, int(rows[error.row])) from None


@dataclass(frozen=True)
class SourceRows:
    """The row numbers that some rows have in their source."""

    numbers: Integers
    """Each row's number, from 0 below the header. Rows that were left out, such as unlabelled ones, count too."""
    total: int
    """The number of rows in the whole source."""
    name: str
    """The name of the source, for messages."""
    locate_number: Callable[[int], str]
    """A function from such a row number to its file and line."""

    def __getitem__(self, rows: Integers) -> "SourceRows":
        return replace(self, numbers=self.numbers[rows])

    def locate(self, row: int) -> str:
        return self.locate_number(int(self.numbers[row]))


@dataclass(frozen=True)
class LineIndex:
    """A function from a row of one chunk of a file to its location, such as "train.csv, line 7".

    It stores only the rows at which the difference between line number and row number changes.
    """

    file: str
    unit: str
    """What the location counts, such as "line" or "row"."""
    starts: Integers
    """The rows at which the offset changes."""
    offsets: Integers
    """The line number minus the row number, from each start until the next."""

    @classmethod
    def of(cls, file: str, unit: str, rows: Integers, lines: Integers) -> "LineIndex":
        if len(rows) and lines[-1] - lines[0] == rows[-1] - rows[0]:
            # The offsets never decrease, and the first equals the last, so all are equal.
            rows, lines = rows[:1], lines[:1]
        offsets = lines - rows
        changes = np.flatnonzero(np.diff(offsets, prepend=-1))
        return cls(file, unit, rows[changes], offsets[changes])

    def __call__(self, row: int) -> str:
        offset = self.offsets[np.searchsorted(self.starts, row, side="right") - 1]
        return f"{self.file}, {self.unit} {row + offset}"


@dataclass
class TableIndex:
    """A function from any row of a table to its file and line."""

    starts: list[int] = field(default_factory=list)
    """The number of each chunk's first row."""
    chunks: list[Callable[[int], str]] = field(default_factory=list)
    """For each chunk, a function from a row within it to that row's location."""

    def __call__(self, row: int) -> str:
        i = bisect_right(self.starts, row) - 1
        return self.chunks[i](row - self.starts[i])
