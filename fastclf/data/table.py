"""`Table`: encoded rows, in the form that kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers, kernel_ready
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.kernels.columns import Moments, moments
from fastclf.kernels.linear.design import Levels, Sparse
from fastclf.kernels.widening import widened

# Category codes. A column's levels (its distinct training values) count up from FIRST_LEVEL, after the codes for an
# unseen and a missing value, so any code can index a lookup table.
UNSEEN = 0
MISSING = 1
FIRST_LEVEL = 2

_NO_CSR = kernel_ready(np.empty(0)), kernel_ready(np.empty(0, np.int32)), kernel_ready(np.empty(0, np.int32))
_NO_SPARSE = Sparse.of(*_NO_CSR, start=0)


@dataclass(frozen=True)
class Table(PicklesFieldsOnly):
    """A block of numbers, a block of category codes and an optional sparse block, with the same rows."""

    stored_numbers: Array
    """A matrix of float32, float64 or one of the `NARROW_TYPES`. NaN is a missing value, and nothing is infinite."""
    codes: Integers
    """An int32 matrix of category codes."""
    sparse: Any = None
    """A SciPy CSR array of finite float32 or float64, with sorted, unique indices."""
    known_moments: Moments | None = None
    """The unweighted moments of `numbers`, if validation has computed them already."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "stored_numbers", kernel_ready(self.stored_numbers))
        object.__setattr__(self, "codes", kernel_ready(self.codes))

    @property
    def is_narrow(self) -> bool:
        return self.stored_numbers.itemsize < 4

    @property
    def numbers(self) -> Floats:
        """The numbers as float32 or float64. Narrow ones are copied once, so slice a large table first."""
        return self._widened if self.is_narrow else self.stored_numbers

    @cached_property
    def _widened(self) -> Floats:
        return widened(self.stored_numbers)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """Concatenate the rows of several tables, in order."""
        numbers = np.concatenate([table.stored_numbers for table in tables])
        codes = np.concatenate([table.codes for table in tables])
        if tables[0].sparse is None:
            return cls(numbers, codes)
        from scipy.sparse import vstack

        return cls(numbers, codes, vstack([table.sparse for table in tables], "csr"))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Integers) -> "Table":
        sparse = None if self.sparse is None else self.sparse[rows]
        if isinstance(rows, slice):
            return Table(self.stored_numbers[rows], self.codes[rows], sparse)
        return Table(self.stored_numbers.take(rows, axis=0), self.codes.take(rows, axis=0), sparse)

    @property
    def csr(self) -> tuple[Floats, Integers, Integers]:
        """The sparse block's CSR arrays: data, indices and indptr. All are empty if there is no sparse block."""
        if self.sparse is None:
            return _NO_CSR
        return (kernel_ready(self.sparse.data), kernel_ready(self.sparse.indices), kernel_ready(self.sparse.indptr))

    def parts(self, first_sparse: int, level_starts: Integers) -> tuple[Sparse, Levels]:
        """Return the sparse block and the category codes as parts of a design matrix.

        In that matrix, the sparse columns start at `first_sparse`, and the one-hot columns of each categorical column
        start at its entry in `level_starts`.
        """
        sparse = _NO_SPARSE if self.sparse is None else Sparse.of(*self.csr, first_sparse)
        return sparse, Levels(self.codes, level_starts)

    def moments(self, weights: Floats | None = None) -> Moments:
        """Return the summary statistics of each column of `numbers`."""
        if weights is None and self.known_moments is not None:
            return self.known_moments
        return moments(self.stored_numbers, weights)
