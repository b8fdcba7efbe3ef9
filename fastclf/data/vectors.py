"""Read a vector column, whose cells are lists of numbers of one length, as a matrix with a row for each cell.

The cells may be Arrow lists, Python lists or NumPy arrays, or text such as ``[0.5, 2]``, as in JSON Lines and CSV
files. A number that is null or NaN is a missing value. A vector that is null is an error.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from fastclf.core.arrays import Array, Booleans, Integers, stored_type
from fastclf.core.forking import claim_polars
from fastclf.data.values import Factors, Values, is_list_of_numbers, is_missing
from fastclf.errors import DataError, quote

MISSING_CELL = -1
BAD_CELL = -2
"""In the place of its length, these mark a cell that is null, and one that is anything else but a list of numbers."""


class Lists(NamedTuple):
    """The cells of a column, as lists of numbers."""

    lengths: Integers
    numbers: Array
    """The numbers of all the lists, one list after another."""

    @classmethod
    def of(cls, values: Values) -> "Lists":
        if isinstance(values, nw.Series) and is_list_of_numbers(values):
            return _of_arrow(values.to_arrow())
        if isinstance(values, nw.Series) and values.dtype == nw.String:
            return _of_text(values.to_polars())
        cells: Any = values.to_numpy() if isinstance(values, Factors | nw.Series) else values
        if cells.ndim == 2:
            return cls(np.full(len(cells), cells.shape[1]), cells.ravel())
        cells = cells.tolist()
        if any(isinstance(cell, str) for cell in cells):
            import polars as pl

            return _of_text(pl.Series(list(map(_as_text, cells)), dtype=pl.String))
        return _of_objects(cells)

    @property
    def usual_length(self) -> int:
        """The commonest length of the lists that are not empty, or 0 if there is none. A tie goes to the earliest."""
        lengths = self.lengths[self.lengths > 0]
        return int(lengths[np.bincount(lengths)[lengths].argmax()]) if len(lengths) else 0

    def as_matrix(self, length: int) -> tuple[Array, dict[int, str]]:
        """Return the vectors as rows, and what is wrong with each cell that is no vector of this length.

        Such a cell gets a row of zeros.
        """
        numbers = self.numbers.astype(stored_type([self.numbers.dtype]), copy=False)
        is_good = self.lengths == length
        if is_good.all():
            return numbers.reshape(len(is_good), length), {}
        matrix = np.zeros((len(is_good), length), numbers.dtype)
        matrix[is_good] = numbers[is_good.repeat(np.maximum(self.lengths, 0))].reshape(-1, length)
        return matrix, {row: _problem(int(self.lengths[row]), length) for row in np.flatnonzero(~is_good).tolist()}


def _problem(found: int, length: int) -> str:
    if found == MISSING_CELL:
        return "the vector is missing."
    if found == BAD_CELL:
        return f"the cell should be a vector of {length:,} numbers."
    return f"the vector has {found:,} number(s), but should have {length:,}."


def as_vectors(values: Values, name: str, length: int) -> Array:
    """Return a vector column as a matrix. The first cell that is no vector of this length raises `DataError`."""
    matrix, problems = Lists.of(values).as_matrix(length)
    if problems:
        row = min(problems)
        raise DataError(f"{problems[row]} Correct it, or drop the row.", name, row)
    return matrix


def is_one_vector(value: Any) -> bool:
    """Tell whether a value of a dict is one vector, and not a column of them."""
    return _numbers_of(value) is not None and len(value) > 0


def _numbers_of(cell: Any) -> Array | None:
    """Return a list, tuple or array of numbers as an array. Return None for anything else."""
    if isinstance(cell, list | tuple | np.ndarray):
        with suppress(ValueError, TypeError, OverflowError):
            array = np.asarray(cell)
            if array.dtype.kind == "O" and not any(isinstance(each, str | bytes) for each in array.tolist()):
                array = array.astype(np.float64)  # which turns None into NaN
            if array.ndim == 1 and array.dtype.kind in "iuf":
                return array
    return None


def _is_missing_cell(cell: Any) -> bool:
    return not hasattr(cell, "__len__") and is_missing(cell)


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell
    if _is_missing_cell(cell):
        return None
    return quote(cell) if (numbers := _numbers_of(cell)) is None else str(numbers.tolist())


def _of_objects(cells: list[Any]) -> Lists:
    arrays = list(map(_numbers_of, cells))
    lengths = [
        len(array) if array is not None else MISSING_CELL if _is_missing_cell(cell) else BAD_CELL
        for cell, array in zip(cells, arrays, strict=True)
    ]
    filled = [array for array in arrays if array is not None and len(array)]
    return Lists(np.array(lengths, np.int64), np.concatenate(filled) if filled else np.empty(0))


def _of_arrow(lists: Any) -> Lists:
    import pyarrow.compute as pc

    lengths = pc.list_value_length(lists).fill_null(MISSING_CELL).to_numpy()
    return Lists(lengths, pc.list_flatten(lists).to_numpy(zero_copy_only=False))


def _of_text(text: Any) -> Lists:
    """Parse a Polars series of lists between square brackets, whose numbers are separated by commas or spaces."""
    import polars as pl

    claim_polars()
    text = text.str.strip_chars()
    is_list = (text.str.starts_with("[") & text.str.ends_with("]")).fill_null(False).to_numpy()
    items = text.filter(is_list).str.slice(1).str.head(-1).str.extract_all(r"[^,\s]+")
    counts = items.list.len().to_numpy().astype(np.int64)
    words = items.filter(counts > 0).list.explode().str.strip_chars('"')
    numbers = words.cast(pl.Float64, strict=False)
    is_bad_word: Booleans = (numbers.is_null() & ~words.is_in(["null", "None"])).to_numpy()
    is_good = np.bincount(np.arange(len(counts)).repeat(counts)[is_bad_word], minlength=len(counts)) == 0
    lengths = np.where((text == "").fill_null(True).to_numpy(), MISSING_CELL, BAD_CELL)
    lengths[is_list] = np.where(is_good, counts, BAD_CELL)
    return Lists(lengths, numbers.to_numpy()[is_good.repeat(counts)])
