"""A sparse matrix, or its transpose, times a narrow dense one.

The matrix is a SciPy CSR array of float64, and the others are C-ordered float64. Each sum is taken in the
order of the entries, whatever the number of threads.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.simd import LANES, at, filled, prefetch, store_first, widened
from fastclf.kernels.threads import BLOCK_CELLS, parallel_map, thread_count

AHEAD = 32
"""Entries between asking memory for a dense row and needing it. The rows are far apart, and rarely in the cache."""


def _even_cuts(totals: Integers, n_parts: int) -> list[tuple[int, int]]:
    """Runs of rows with about as many entries each, given how many come before each row."""
    inner = totals.searchsorted(np.arange(1, n_parts) * int(totals[-1]) // n_parts).tolist()
    return list(pairwise([0, *inner, len(totals) - 1]))


def sparse_product(matrix: Any, dense: Floats, out: Floats | None = None) -> Floats:
    """``matrix @ dense``"""
    out = np.empty((matrix.shape[0], dense.shape[1])) if out is None else out

    def fill(ends: tuple[int, int]) -> None:
        _gather(matrix.data, matrix.indices, matrix.indptr[ends[0] : ends[1] + 1], dense, out[slice(*ends)])

    parallel_map(fill, _even_cuts(matrix.indptr, 1 + matrix.nnz * dense.shape[1] // BLOCK_CELLS))
    return out


@inline
def _ask_ahead(dense: Floats, columns: Integers, place: int, k: int) -> None:
    row = dense[columns[min(place + AHEAD, len(columns) - 1)]]
    prefetch(at(row, k))
    prefetch(at(row, min(k + LANES // 2, len(row) - 1)))


@kernel
def _gather(values: Floats, columns: Integers, row_starts: Integers, dense: Floats, out: Floats) -> None:
    width = dense.shape[1]
    for i in range(len(out)):
        for k in range(0, width, LANES):
            total = filled(0.0)
            for place in range(row_starts[i], row_starts[i + 1]):
                _ask_ahead(dense, columns, place, k)
                total += widened(at(dense[columns[place]], k), width - k) * values[place]
            store_first(at(out[i], k), total, width - k)


class Transposed(NamedTuple):
    """A matrix cut into bands of columns. Each thread passes once down the dense rows, and adds to its own band."""

    bands: list[tuple[slice, Any]]

    @classmethod
    def of(cls, matrix: Any) -> "Transposed":
        totals = np.cumsum(np.r_[0, np.bincount(matrix.indices, minlength=matrix.shape[1])])
        cuts = _even_cuts(totals, min(thread_count(), 1 + matrix.nnz // (BLOCK_CELLS // 16)))
        return cls([(slice(*ends), matrix[:, slice(*ends)]) for ends in cuts])

    def times(self, dense: Floats, out: Floats, power: int = 1) -> Floats:
        """``matrix.T @ dense``, with each of the matrix's values raised to a power."""

        def fill(part: tuple[slice, Any]) -> None:
            own, band = out[part[0]], part[1]
            own.fill(0)
            _scatter(band.data if power == 1 else band.data**power, band.indices, band.indptr, dense, own)

        parallel_map(fill, self.bands)
        return out


@kernel
def _scatter(values: Floats, columns: Integers, row_starts: Integers, dense: Floats, out: Floats) -> None:
    width = dense.shape[1]
    for i in range(len(dense)):
        for k in range(0, width, LANES):
            row = widened(at(dense[i], k), width - k)
            for place in range(row_starts[i], row_starts[i + 1]):
                _ask_ahead(out, columns, place, k)
                sums = at(out[columns[place]], k)
                store_first(sums, widened(sums, width - k) + row * values[place], width - k)
