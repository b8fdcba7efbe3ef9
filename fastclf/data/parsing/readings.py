"""Text cells as read under both of two conventions: decimal point or comma, and day or month first."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from fastclf.core.arrays import Array, Booleans, Integers
from fastclf.data.values import Factors, strings_at
from fastclf.kernels.strings import distinct_strings

# What is noticeable in a cell, as bits of `Readings.flags`.
MISSING = 1
HAS_POINT = 2
HAS_COMMA = 4
HAS_TWO_DIGIT_YEAR = 8
HAS_LEADING_ZERO = 16


@dataclass
class Readings:
    """What each cell means under each convention. It is NaN or NaT where a convention cannot read the cell."""

    first: Array
    """With a decimal point, or with the day first."""
    second: Array
    """With a decimal comma, or with the month first."""
    flags: Integers
    units: Integers
    """Each cell's index in `UNITS`, which is 0 for none."""

    @classmethod
    def unread(cls, n_cells: int, dtype: Any) -> "Readings":
        nothing = np.full(n_cells, np.nan).astype(dtype)
        return cls(nothing, nothing.copy(), np.zeros(n_cells, np.uint8), np.zeros(n_cells, np.uint8))

    def __getitem__(self, rows: int | slice | Integers) -> "Readings":
        return Readings(self.first[rows], self.second[rows], self.flags[rows], self.units[rows])

    def __setitem__(self, rows: Integers, other: "Readings") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    def in_rows(self, n_rows: int) -> "Readings":
        """Return the same readings as so many rows of equal length."""
        return Readings(*(getattr(self, field.name).reshape(n_rows, -1) for field in fields(self)))

    def has(self, flag: int) -> Booleans:
        return (self.flags & flag).astype(bool)

    def set_flag(self, flag: int, where: Booleans) -> None:
        self.flags |= where.view(np.uint8) * np.uint8(flag)

    @property
    def is_ambiguous(self) -> Booleans:
        return (self.first != self.second) & ~(np.isnan(self.first) | np.isnan(self.second))

    @property
    def is_readable(self) -> Booleans:
        return ~(np.isnan(self.first) & np.isnan(self.second))


def matches(cells: pl.Series, pattern: str, literal: bool = False) -> Booleans:
    """Tell for each cell whether it contains a pattern. A null does not."""
    return cells.str.contains(pattern, literal=literal).fill_null(False).to_numpy()


def read_distinct(cells: pl.Series, markers: Collection[str], read: Callable[[pl.Series], Readings]) -> Readings:
    """Read each distinct cell once, without its padding, because patterns are slow and cells repeat."""
    first_rows, indices = distinct_strings(cells)
    distinct = cells.gather(first_rows).str.strip_chars()
    is_missing = distinct.is_in(list(markers)).fill_null(True)
    readings = read(distinct.set(is_missing, None))
    readings.set_flag(MISSING, is_missing.to_numpy())
    return readings[indices]


def read_categories(cells: pl.Series, markers: Collection[str]) -> Factors:
    """Return text cells as a category, without their padding and with None for each missing value."""
    first_rows, indices = distinct_strings(cells)
    stripped = (cell and cell.strip() for cell in strings_at(cells, first_rows))
    return Factors([None if cell in markers else cell for cell in stripped], indices)
