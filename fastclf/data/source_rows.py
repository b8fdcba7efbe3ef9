"""Where rows came from, so that results and errors count rows as the user's table does."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from fastclf.core.arrays import Integers
from fastclf.errors import DataError


@contextmanager
def locating(whole: str, locate: Callable[[int], str] | None = None) -> Iterator[None]:
    """Give any `DataError` in the block the location of its row, or else the name of the whole input."""
    try:
        yield
    except DataError as error:
        if error.place is not None:
            raise
        raise error.at(whole if locate is None or error.row is None else locate(error.row)) from None


@contextmanager
def renumbering(rows: Integers | None) -> Iterator[None]:
    """Let an error's row count among all the rows, where the block sees only these."""
    try:
        yield
    except DataError as error:
        if rows is None or error.row is None or error.place is not None:
            raise
        raise DataError(error.problem, error.column, int(rows[error.row])) from None


@dataclass(frozen=True)
class SourceRows:
    """Which rows of a file some rows are."""

    numbers: Integers
    """Counted from 0 below the header. Rows that were left out, such as those with no label, count too."""
    total: int
    name: str
    locate_number: Callable[[int], str]
    """From such a number to a file and line."""

    def __getitem__(self, rows: Integers) -> "SourceRows":
        return replace(self, numbers=self.numbers[rows])

    def locate(self, row: int) -> str:
        return self.locate_number(int(self.numbers[row]))


@dataclass(frozen=True)
class LineIndex:
    """Gives the file and line of a chunk's rows. It stores only the rows at which lines and rows part company."""

    file: str
    unit: str
    starts: Integers
    offsets: Integers
    """From each start on, the line's number less the row's."""

    @classmethod
    def of(cls, file: str, unit: str, rows: Integers, lines: Integers) -> "LineIndex":
        if len(rows) and lines[-1] - lines[0] == rows[-1] - rows[0]:  # an offset never falls, so all are equal
            rows, lines = rows[:1], lines[:1]
        offsets = lines - rows
        changes = np.flatnonzero(np.diff(offsets, prepend=-1))
        return cls(file, unit, rows[changes], offsets[changes])

    def __call__(self, row: int) -> str:
        offset = self.offsets[np.searchsorted(self.starts, row, side="right") - 1]
        return f"{self.file}, {self.unit} {row + offset}"


@dataclass
class TableIndex:
    """Gives the file and line of any row of a table."""

    starts: list[int] = field(default_factory=list)
    """The number of each chunk's first row."""
    chunks: list[Callable[[int], str]] = field(default_factory=list)

    def __call__(self, row: int) -> str:
        i = bisect_right(self.starts, row) - 1
        return self.chunks[i](row - self.starts[i])
