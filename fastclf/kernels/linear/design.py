"""The design matrix, never built: standardised numbers, a sparse block and category codes, read in place.

Its columns are *terms*. The dense ones come first: the numbers, the constant 1, and a flag for each
number that has gaps. Then come the sparse columns, and then a term for every code of every category.
Coefficients are ``coefs[term, score]``, with a score per class under softmax and otherwise one.

Every design has the same type, so that a kernel is compiled once for all kinds of input. An absent part is empty, and
an array of floats comes as a pair, float32 and float64, of which one is empty. A kernel is compiled again only for
one score or several: one score's coefficients are a vector.
"""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.compiler import inline, record
from fastclf.kernels.simd import LANES, TALL, aligned_zeros, at, by_lane, filled, lane_sum, round_up, store, widened
from fastclf.kernels.strips import Scaling, multiply, standardise, strip_height, to_panel

_EMPTY_FLOAT32 = {ndim: kernel_ready(np.empty((0,) * ndim, np.float32)) for ndim in (1, 2)}
_EMPTY_FLOAT64 = {ndim: kernel_ready(np.empty((0,) * ndim, np.float64)) for ndim in (1, 2)}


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
        return self.row_starts[row], self.row_starts[row + 1]

    def entry(self, row: int, place: int) -> tuple[int, float]:
        value = self.values32[place] if len(self.values32) else self.values64[place]
        return self.start + self.columns[place], value


@record
class Levels(NamedTuple):
    """Category codes, read as the one-hot matrix that they stand for."""

    codes: Integers
    starts: Integers

    def is_empty(self) -> bool:
        return len(self.starts) == 0

    def span(self, row: int) -> tuple[int, int]:
        return 0, len(self.starts)

    def entry(self, row: int, place: int) -> tuple[int, float]:
        return self.starts[place] + self.codes[row, place], 1.0


Part = Sparse | Levels


class Design(NamedTuple):
    numbers32: Floats
    numbers64: Floats
    scaling: Scaling
    """Padded to whole tiles. The column after the numbers has the centre -1, which makes it the constant."""
    indicator_columns: Integers
    """The numbers that have a flag."""
    sparse: Sparse
    levels: Levels
    n_dense: int
    n_terms: int

    @property
    def n_rows(self) -> int:
        return len(self.numbers32) + len(self.numbers64)

    @property
    def width(self) -> int:
        """The columns of a strip."""
        return len(self.scaling.centres)

    @property
    def entries_per_row(self) -> float:
        """Sparse values and category codes."""
        return len(self.sparse.columns) / max(1, self.n_rows) + len(self.levels.starts)


class Workspace(NamedTuple):
    strip: Floats
    panel: Floats
    """Empty for a single score."""
    scores: Floats
    """``scores[score, row]``, with a spare row."""
    spare: Floats
    """One row's scores, side by side."""

    @classmethod
    def of(cls, design: Design, n_scores: int) -> "Workspace":
        n_rows, width = design.n_rows, design.width
        is_short = n_rows <= LANES  # aligning would then take longer than the work
        height = LANES if is_short else min(strip_height(width), round_up(n_rows, LANES))
        shapes = (height, width), (width * (n_scores > 1), height), (padded_scores(n_scores) + 1, height)
        strip, panel, scores = map(np.zeros, shapes) if is_short else (aligned_zeros(*shape) for shape in shapes)
        return cls(strip, panel, scores, np.zeros(round_up(n_scores, LANES)))


def padded_scores(n_scores: int) -> int:
    return 1 if n_scores == 1 else round_up(n_scores, TALL)


def with_slack(coefs: Floats) -> Floats:
    """A copy as kernels take it, with zeros after its end for a tile to run over."""
    array = np.zeros(coefs.size + LANES + TALL)[: coefs.size]
    array[:] = coefs.ravel()
    return array if coefs.shape[1] == 1 else array.reshape(coefs.shape)


@inline
def dense_terms(design: Design, row: int, out: Floats) -> None:
    """Write one row's standardised numbers, the constant, and the flags for missing values."""
    if len(design.numbers32):
        _dense_terms(design.numbers32[row], design.scaling, design.indicator_columns, out)
    else:
        _dense_terms(design.numbers64[row], design.scaling, design.indicator_columns, out)


@inline
def _dense_terms(numbers: Floats, scaling: Scaling, indicator_columns: Integers, out: Floats) -> None:
    standardise(numbers, scaling, out)
    for flag in range(len(indicator_columns)):
        out[len(numbers) + 1 + flag] = numbers[indicator_columns[flag]] != numbers[indicator_columns[flag]]


@inline
def score_strip(
    design: Design, coefs: Floats, offsets: Floats, first: int, n_rows: int, space: Workspace, scores: Floats
) -> None:
    """``scores[:, i] = offset + terms @ coefs`` for the rows from `first` on. Their strip is left in place."""
    for k in range(len(scores)):
        for i in range(0, n_rows, LANES):
            given = k < len(offsets)
            store(at(scores[k], i), widened(at(offsets[k], first + i), n_rows - i) if given else filled(0.0))
    for i in range(n_rows):
        dense_terms(design, first + i, space.strip[i])
    if coefs.ndim == 1:  # too little work to pay for a panel
        for i in range(n_rows):
            total = filled(0.0)
            for j in range(0, space.strip.shape[1], LANES):
                total += by_lane(at(space.strip[i], j)) * by_lane(at(coefs, j))
            scores[0, i] += lane_sum(total)
    else:
        to_panel(space.strip, space.panel, n_rows)
        multiply(scores, coefs, space.panel, design.n_dense, coefs.shape[1], n_rows)
    gather(design.sparse, coefs, first, n_rows, space.spare, scores)
    gather(design.levels, coefs, first, n_rows, space.spare, scores)


@inline
def gather(part: Part, coefs: Floats, first: int, n_rows: int, spare: Floats, scores: Floats) -> None:
    if part.is_empty():
        return
    for i in range(n_rows):
        start, stop = part.span(first + i)
        if coefs.ndim == 1:
            total = 0.0
            for place in range(start, stop):
                term, value = part.entry(first + i, place)
                total += value * coefs[term]
            scores[0, i] += total
        else:
            for k in range(0, coefs.shape[1], LANES):
                totals = filled(0.0)
                for place in range(start, stop):
                    term, value = part.entry(first + i, place)
                    totals += by_lane(at(coefs[term], k)) * value
                store(at(spare, k), totals)
            for k in range(coefs.shape[1]):
                scores[k, i] += spare[k]


@inline
def scatter(part: Part, gradient: Floats, first: int, n_rows: int, spare: Floats, residuals: Floats) -> None:
    """``gradient += terms.T @ residuals.T`` over one part's terms: the reverse of `gather`."""
    if part.is_empty():
        return
    for i in range(n_rows):
        start, stop = part.span(first + i)
        if gradient.ndim == 1:
            residual = residuals[0, i]
            for place in range(start, stop):
                term, value = part.entry(first + i, place)
                gradient[term] += value * residual
        else:
            for k in range(len(spare)):
                spare[k] = residuals[k, i] if k < gradient.shape[1] else 0.0
            for k in range(0, gradient.shape[1], LANES):
                row = by_lane(at(spare, k))
                for place in range(start, stop):
                    term, value = part.entry(first + i, place)
                    store(at(gradient[term], k), by_lane(at(gradient[term], k)) + row * value)
