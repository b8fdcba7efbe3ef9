"""The design matrix, which is never built: kernels read numbers, sparse values and category codes in place.

Its columns are called *terms*. The dense terms come first: the standardised numbers, the constant 1, and a
missing-value indicator for each number that has missing values. Then come the sparse columns, and then a one-hot term
for every code of every categorical column. A *score* is a linear predictor. Coefficients are ``coefs[term, score]``,
with a score per class under softmax and otherwise one.

Kernels work on a *strip* of a few standardised rows at a time, or on its transpose, a *panel* (see `kernels.strips`). A
*tile* is a group of SIMD vectors, `LANES` numbers wide and up to `TALL_ROWS` high.

Every design has the same type, so that a kernel is compiled once for all types of input. An absent part is empty, and
an array of floats comes as a pair, float32 and float64, of which one is empty. A kernel is compiled twice only because
one score's coefficients are a vector, while those of several scores are a matrix.
"""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.compiler import inline, record
from fastclf.kernels.simd import (
    LANES,
    TALL_ROWS,
    LaneCount,
    aligned_zeros,
    full_row,
    lane_count,
    lane_sum,
    load_float64,
    load_lanes,
    load_row,
    pointer_to,
    round_up,
    store,
    zeros,
)
from fastclf.kernels.strips import Scaling, multiply, standardise, strip_height, to_panel

_EMPTY_FLOAT32 = {ndim: kernel_ready(np.empty((0,) * ndim, np.float32)) for ndim in (1, 2)}
_EMPTY_FLOAT64 = {ndim: kernel_ready(np.empty((0,) * ndim, np.float64)) for ndim in (1, 2)}


NO_OFFSETS = _EMPTY_FLOAT64[2]

CACHED_COEFFICIENTS = 1 << 16
"""Fewer coefficients than this stay in the L2 cache."""

TALL_STRIP = 48
"""The rows of a strip if the coefficients do not stay in the cache, and each strip has to fetch them."""

NARROW, FULL = lane_count(4), lane_count(LANES)
MAX_NARROW_SCORES = 8
"""Up to this many scores, a sparse term's coefficients are read in narrow tiles, which touch fewer cache lines."""


def offsets_for_kernel(offsets: Floats | None) -> Floats:
    return NO_OFFSETS if offsets is None else kernel_ready(offsets)


def float_pair(array: Floats) -> tuple[Floats, Floats]:
    """Return a float32 and a float64 array: this one, and an empty one in the place of the other type."""
    if array.itemsize == 4:
        return array, _EMPTY_FLOAT64[array.ndim]
    return _EMPTY_FLOAT32[array.ndim], array


@record
class Sparse(NamedTuple):
    """A CSR matrix whose columns are the terms from `start` on."""

    values32: Floats
    values64: Floats
    columns: Integers
    row_starts: Integers
    start: int

    @classmethod
    def of(cls, values: Floats, columns: Integers, row_starts: Integers, start: int) -> "Sparse":
        return cls(*float_pair(values), columns, row_starts, start)

    def is_empty(self) -> bool:
        return len(self.columns) == 0

    def span(self, row: int) -> tuple[int, int]:
        """Return the range of indices that `entry` accepts for a row."""
        return self.row_starts[row], self.row_starts[row + 1]

    def entry(self, row: int, index: int) -> tuple[int, float]:
        """Return the term and the value of one stored entry."""
        value = self.values32[index] if len(self.values32) else self.values64[index]
        return self.start + self.columns[index], value


@record
class Levels(NamedTuple):
    """Category codes, read as the one-hot matrix that they stand for."""

    codes: Integers
    starts: Integers
    """The first term of each categorical column."""

    def is_empty(self) -> bool:
        return len(self.starts) == 0

    def span(self, row: int) -> tuple[int, int]:
        return 0, len(self.starts)

    def entry(self, row: int, index: int) -> tuple[int, float]:
        return self.starts[index] + self.codes[row, index], 1.0


Part = Sparse | Levels


class Design(NamedTuple):
    """The rows of a table, with all that a kernel needs to turn them into terms."""

    numbers32: Floats
    numbers64: Floats
    scaling: Scaling
    """Padded to whole tiles. The column after the numbers has the centre -1, which makes it the constant."""
    indicator_columns: Integers
    """The numeric columns that have a missing-value indicator."""
    sparse: Sparse
    levels: Levels
    n_dense: int
    n_terms: int

    @property
    def n_rows(self) -> int:
        return len(self.numbers32) + len(self.numbers64)

    @property
    def width(self) -> int:
        """The number of columns in a strip: the dense terms, padded to whole tiles."""
        return len(self.scaling.centres)

    @property
    def entries_per_row(self) -> float:
        """The mean number of sparse values and category codes in a row."""
        return len(self.sparse.columns) / max(1, self.n_rows) + len(self.levels.starts)


class Workspace(NamedTuple):
    """The buffers in which one thread scores a strip of rows."""

    strip: Floats
    panel: Floats
    """The transposed strip. It is empty for a single score."""
    scores: Floats
    """``scores[score, row]``, with room for one extra score."""
    scratch: Floats
    """A scratch buffer that holds one row's scores contiguously."""

    @classmethod
    def of(cls, design: Design, n_scores: int, n_factors: int = 0) -> "Workspace":
        """Allocate the buffers. `n_factors` counts any other numbers that each strip is multiplied by."""
        n_rows = design.n_rows
        width = design.width
        is_short = n_rows <= LANES  # aligning would then take longer than the work
        best_height = strip_height(width) if width * n_scores + n_factors < CACHED_COEFFICIENTS else TALL_STRIP
        height = LANES if is_short else min(best_height, round_up(n_rows, LANES))
        panel_rows = width if n_scores > 1 else 0
        shapes = (height, width), (panel_rows, height), (padded_scores(n_scores) + 1, height)
        strip, panel, scores = map(np.zeros, shapes) if is_short else (aligned_zeros(*shape) for shape in shapes)
        return cls(strip, panel, scores, np.zeros(round_up(n_scores, LANES)))


def padded_scores(n_scores: int) -> int:
    """Return the number of scores, rounded up to whole tiles if there are several."""
    return 1 if n_scores == 1 else round_up(n_scores, TALL_ROWS)


def padded_copy(coefs: Floats) -> Floats:
    """Return a copy of the coefficients for a kernel, followed in memory by zeros that a tile may read past the end."""
    array = np.zeros(coefs.size + LANES + TALL_ROWS)[: coefs.size]
    array[:] = coefs.ravel()
    return array if coefs.shape[1] == 1 else array.reshape(coefs.shape)


@inline
def dense_terms(design: Design, row: int, out: Floats) -> None:
    """Write one row's standardised numbers, the constant, and the missing-value indicators."""
    if len(design.numbers32):
        _dense_terms(design.numbers32[row], design.scaling, design.indicator_columns, out)
    else:
        _dense_terms(design.numbers64[row], design.scaling, design.indicator_columns, out)


@inline
def _dense_terms(numbers: Floats, scaling: Scaling, indicator_columns: Integers, out: Floats) -> None:
    standardise(numbers, scaling, out)
    for indicator in range(len(indicator_columns)):
        out[len(numbers) + 1 + indicator] = (
            numbers[indicator_columns[indicator]] != numbers[indicator_columns[indicator]]
        )


@inline
def score_strip(
    design: Design, coefs: Floats, offsets: Floats, first: int, n_rows: int, space: Workspace, scores: Floats
) -> None:
    """Set ``scores[:, i] = offset + terms @ coefs`` for the rows from `first` on. Their strip stays in `space`."""
    for k in range(len(scores)):
        for i in range(0, n_rows, LANES):
            has_offset = k < len(offsets)
            store(
                pointer_to(scores[k], i),
                load_float64(pointer_to(offsets[k], first + i), n_rows - i) if has_offset else full_row(0.0),
            )
    for i in range(n_rows):
        dense_terms(design, first + i, space.strip[i])
    if coefs.ndim == 1:  # too little work to pay for a panel
        for i in range(n_rows):
            total = full_row(0.0)
            for j in range(0, space.strip.shape[1], LANES):
                total += load_row(pointer_to(space.strip[i], j)) * load_row(pointer_to(coefs, j))
            scores[0, i] += lane_sum(total)
    else:
        to_panel(space.strip, space.panel, n_rows)
        multiply(scores, coefs, space.panel, design.n_dense, coefs.shape[1], n_rows)
    gather(design.sparse, coefs, first, n_rows, space.scratch, scores)
    gather(design.levels, coefs, first, n_rows, space.scratch, scores)


@inline
def gather(part: Part, coefs: Floats, first: int, n_rows: int, scratch: Floats, scores: Floats) -> None:
    """Add the contribution of one part's terms to the scores of the rows from `first` on."""
    if part.is_empty():
        return
    for i in range(n_rows):
        if coefs.ndim == 1:
            scores[0, i] += _row_dot(part, first + i, coefs)
        else:
            if coefs.shape[1] <= MAX_NARROW_SCORES:
                _gather_row(NARROW, part, first + i, coefs, scratch)
            else:
                _gather_row(FULL, part, first + i, coefs, scratch)
            for k in range(coefs.shape[1]):
                scores[k, i] += scratch[k]


@inline
def _row_dot(part: Part, row: int, coefs: Floats) -> float:
    # Two sums let additions overlap. With one, each addition would wait for the one before.
    even = odd = 0.0
    start, stop = part.span(row)
    for index in range(start, stop - 1, 2):
        term, value = part.entry(row, index)
        even += value * coefs[term]
        term, value = part.entry(row, index + 1)
        odd += value * coefs[term]
    if (stop - start) % 2:
        term, value = part.entry(row, stop - 1)
        even += value * coefs[term]
    return even + odd


@inline
def _gather_row(lanes: LaneCount, part: Part, row: int, coefs: Floats, out: Floats) -> None:
    start, stop = part.span(row)
    for k in range(0, coefs.shape[1], len(lanes)):
        totals = zeros(load_lanes(out, lanes), 0.0)
        for index in range(start, stop):
            term, value = part.entry(row, index)
            totals += load_lanes(pointer_to(coefs[term], k), lanes) * value
        store(pointer_to(out, k), totals)


@inline
def scatter(
    part: Part, sums: Floats, first: int, n_rows: int, scratch: Floats, residuals: Floats, squared: bool
) -> None:
    """Add ``terms.T @ residuals.T`` to the sums, for one part's terms or their squares. It transposes `gather`."""
    if part.is_empty():
        return
    for i in range(n_rows):
        if sums.ndim == 1:
            residual = residuals[0, i]
            start, stop = part.span(first + i)
            for index in range(start, stop):
                term, value = part.entry(first + i, index)
                sums[term] += (value * value if squared else value) * residual
        else:
            for k in range(len(scratch)):
                scratch[k] = residuals[k, i] if k < sums.shape[1] else 0.0
            if sums.shape[1] <= MAX_NARROW_SCORES:
                _scatter_row(NARROW, part, first + i, scratch, sums, squared)
            else:
                _scatter_row(FULL, part, first + i, scratch, sums, squared)


@inline
def _scatter_row(lanes: LaneCount, part: Part, row: int, residuals: Floats, sums: Floats, squared: bool) -> None:
    start, stop = part.span(row)
    for k in range(0, sums.shape[1], len(lanes)):
        residual = load_lanes(pointer_to(residuals, k), lanes)
        for index in range(start, stop):
            term, value = part.entry(row, index)
            term_sums = pointer_to(sums[term], k)
            store(term_sums, load_lanes(term_sums, lanes) + residual * (value * value if squared else value))
