"""Rows as the kernels read them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf.arrays import Array, Floats, Integers

# Category codes. A column's levels count up from FIRST_LEVEL, so any code can index a lookup table.
UNSEEN = 0
MISSING = 1
FIRST_LEVEL = 2


def kernel_ready(array: Array) -> Array:
    """A read-only, C-ordered view, or a copy if it must be: Numba compiles again for any other flags."""
    view = np.require(array, requirements=["C", "A", "E"]).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True)
class Table:
    """A block of numbers, a block of category codes and an optional sparse block, with the same rows."""

    numbers: Floats
    """float32 or float64. NaN is a gap, and nothing is infinite."""
    codes: Integers
    """int32."""
    sparse: Any = None
    """A SciPy CSR array of finite float64 with sorted, unique indices."""
    has_gaps: bool = True
    """False if `numbers` is known to hold no NaN."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "numbers", kernel_ready(self.numbers))
        object.__setattr__(self, "codes", kernel_ready(self.codes))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | Integers) -> "Table":
        sparse = None if self.sparse is None else self.sparse[rows]
        if isinstance(rows, slice):
            return Table(self.numbers[rows], self.codes[rows], sparse, self.has_gaps)
        return Table(self.numbers.take(rows, axis=0), self.codes.take(rows, axis=0), sparse, self.has_gaps)
