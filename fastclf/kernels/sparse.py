"""Parallel products of a sparse matrix, or its transpose, with a dense matrix of few columns.

The sparse matrix is a SciPy CSR array of float64, and the dense ones are C-ordered float64. Each sum is taken in the
order of the stored entries, whatever the number of threads.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.simd import LANES, full_row, load_float64, pointer_to, prefetch, store_first
from fastclf.kernels.threads import BLOCK_CELLS, parallel_map, thread_count

PREFETCH_DISTANCE = 32
"""How many sparse entries ahead to prefetch a dense row. The rows are far apart, and rarely in the cache."""


def _balanced_ranges(totals: Integers, n_parts: int) -> list[tuple[int, int]]:
    """Split rows into (start, stop) ranges with about equal numbers of entries. `totals` is like CSR's ``indptr``."""
    inner = totals.searchsorted(np.arange(1, n_parts) * int(totals[-1]) // n_parts).tolist()
    return list(pairwise([0, *inner, len(totals) - 1]))


def sparse_product(matrix: Any, dense: Floats, out: Floats | None = None) -> Floats:
    """Return ``matrix @ dense``, in `out` if that is given."""
    out = np.empty((matrix.shape[0], dense.shape[1])) if out is None else out

    def fill(bounds: tuple[int, int]) -> None:
        _gather(matrix.data, matrix.indices, matrix.indptr[bounds[0] : bounds[1] + 1], dense, out[slice(*bounds)])

    parallel_map(fill, _balanced_ranges(matrix.indptr, 1 + matrix.nnz * dense.shape[1] // BLOCK_CELLS))
    return out


@inline
def _prefetch_dense_row(dense: Floats, columns: Integers, entry: int, k: int) -> None:
    row = dense[columns[min(entry + PREFETCH_DISTANCE, len(columns) - 1)]]
    prefetch(pointer_to(row, k))
    prefetch(pointer_to(row, min(k + LANES // 2, len(row) - 1)))


@kernel
def _gather(values: Floats, columns: Integers, row_starts: Integers, dense: Floats, out: Floats) -> None:
    """Set `out` to the product of some CSR rows with `dense`."""
    width = dense.shape[1]
    for i in range(len(out)):
        for k in range(0, width, LANES):
            total = full_row(0.0)
            for entry in range(row_starts[i], row_starts[i + 1]):
                _prefetch_dense_row(dense, columns, entry, k)
                total += load_float64(pointer_to(dense[columns[entry]], k), width - k) * values[entry]
            store_first(pointer_to(out[i], k), total, width - k)


class Transposed(NamedTuple):
    """A sparse matrix cut into bands of columns, for products with its transpose.

    Each thread takes one band, reads the dense rows once, and adds only to that band's rows of the result.
    """

    bands: list[tuple[slice, Any]]

    @classmethod
    def of(cls, matrix: Any) -> "Transposed":
        totals = np.cumsum(np.r_[0, np.bincount(matrix.indices, minlength=matrix.shape[1])])
        cuts = _balanced_ranges(totals, min(thread_count(), 1 + matrix.nnz // (BLOCK_CELLS // 16)))
        return cls([(slice(*bounds), matrix[:, slice(*bounds)]) for bounds in cuts])

    def times(self, dense: Floats, out: Floats, power: int = 1) -> Floats:
        """Write ``matrix.T @ dense`` to `out` and return it. Each value of the matrix is first raised to `power`."""

        def fill(part: tuple[slice, Any]) -> None:
            columns, band = part
            band_out = out[columns]
            band_out.fill(0)
            _scatter(band.data if power == 1 else band.data**power, band.indices, band.indptr, dense, band_out)

        parallel_map(fill, self.bands)
        return out


@kernel
def _scatter(values: Floats, columns: Integers, row_starts: Integers, dense: Floats, out: Floats) -> None:
    """Add to `out` the product of a CSR matrix's transpose with `dense`."""
    width = dense.shape[1]
    for i in range(len(dense)):
        for k in range(0, width, LANES):
            row = load_float64(pointer_to(dense[i], k), width - k)
            for entry in range(row_starts[i], row_starts[i + 1]):
                _prefetch_dense_row(out, columns, entry, k)
                sums = pointer_to(out[columns[entry]], k)
                store_first(sums, load_float64(sums, width - k) + row * values[entry], width - k)
