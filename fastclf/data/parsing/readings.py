"""The values of text cells under each of two conventions, before one of them is chosen for the column.

For numbers, the conventions are the decimal point and the decimal comma. For dates, they are day-first and month-first.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from fastclf.core.arrays import Array, Booleans, Integers
from fastclf.data.values import Factors, strings_at
from fastclf.kernels.strings import distinct_strings

# The bits of `Readings.flags`, which describe the text of each cell.
MISSING = 1
HAS_POINT = 2
HAS_COMMA = 4
HAS_TWO_DIGIT_YEAR = 8
HAS_LEADING_ZERO = 16


@dataclass
class Readings:
    """The value of each cell under each convention. It is NaN or NaT where that convention cannot read the cell."""

    first: Array
    """The values with a decimal point, or with the day first."""
    second: Array
    """The values with a decimal comma, or with the month first."""
    flags: Integers
    """Each cell's bit flags, such as MISSING and HAS_POINT."""
    units: Integers
    """Each cell's index in `UNITS`, which is 0 for none."""

    @classmethod
    def unread(cls, n_cells: int, dtype: Any) -> "Readings":
        """Return readings in which no cell has a value yet."""
        nans = np.full(n_cells, np.nan).astype(dtype)
        return cls(first=nans, second=nans.copy(), flags=np.zeros(n_cells, np.uint8), units=np.zeros(n_cells, np.uint8))

    def __getitem__(self, rows: int | slice | Integers) -> "Readings":
        return Readings(self.first[rows], self.second[rows], self.flags[rows], self.units[rows])

    def __setitem__(self, rows: Integers, other: "Readings") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    def split_by_column(self, n_columns: int) -> "Readings":
        """Reshape the readings of concatenated columns of equal length to (n_columns, n_cells per column)."""
        return Readings(*(getattr(self, field.name).reshape(n_columns, -1) for field in fields(self)))

    def has(self, flag: int) -> Booleans:
        return (self.flags & flag).astype(bool)

    def set_flag(self, flag: int, where: Booleans) -> None:
        self.flags |= where.view(np.uint8) * np.uint8(flag)

    @property
    def is_ambiguous(self) -> Booleans:
        """A mask of the cells that both conventions can read, with different results."""
        return (self.first != self.second) & ~(np.isnan(self.first) | np.isnan(self.second))

    @property
    def is_readable(self) -> Booleans:
        """A mask of the cells that at least one convention can read."""
        return ~(np.isnan(self.first) & np.isnan(self.second))


def matches(cells: pl.Series, pattern: str, literal: bool = False) -> Booleans:
    """Return a mask of the cells that contain a pattern. A null never matches."""
    return cells.str.contains(pattern, literal=literal).fill_null(False).to_numpy()


def read_distinct(cells: pl.Series, markers: Collection[str], read: Callable[[pl.Series], Readings]) -> Readings:
    """Apply `read` once to each distinct cell, because regular expressions are slow and cells often repeat.

    The cells are stripped of whitespace first. Those in `markers` become null, and are flagged as missing.
    """
    first_rows, indices = distinct_strings(cells)
    distinct = cells.gather(first_rows).str.strip_chars()
    is_missing = distinct.is_in(list(markers)).fill_null(True)
    readings = read(distinct.set(is_missing, None))
    readings.set_flag(MISSING, is_missing.to_numpy())
    return readings[indices]


def read_categories(cells: pl.Series, markers: Collection[str]) -> Factors:
    """Return text cells as a categorical column, stripped of whitespace and with None for each missing value."""
    first_rows, indices = distinct_strings(cells)
    stripped = (cell and cell.strip() for cell in strings_at(cells, first_rows))
    return Factors([None if cell in markers else cell for cell in stripped], indices)
