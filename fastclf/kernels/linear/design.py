"""The design matrix, never built: standardised numbers, a sparse block and category codes, read in place.

Its columns are *terms*. The dense ones come first: the numbers, the constant 1, and a flag for each
number that has gaps. Then come the sparse columns, and then a term for every code of every category.
Coefficients are ``coefs[term, score]``, with a score per class under softmax and otherwise one.

A kernel is compiled for the parts that a design has, and for one score or several: an absent part is None, and
one score's coefficients are a vector. Leaving out the other branches halves the wait at first use.
"""

from typing import NamedTuple

import numpy as np

from fastclf.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, record
from fastclf.kernels.simd import LANES, TALL, aligned_zeros, at, by_lane, filled, lane_sum, round_up, store, widened
from fastclf.kernels.strips import Scaling, multiply, standardise, strip_height, to_panel


@record
class Sparse(NamedTuple):
    """A CSR matrix whose columns are the terms from `start` on."""

    values: Floats
    columns: Integers
    row_starts: Integers
    start: int

    def span(self, row: int) -> tuple[int, int]:
        return self.row_starts[row], self.row_starts[row + 1]

    def entry(self, row: int, place: int) -> tuple[int, float]:
        return self.start + self.columns[place], self.values[place]


@record
class Levels(NamedTuple):
    """Category codes, read as the 1-of-K matrix that they stand for."""

    codes: Integers
    starts: Integers

    def span(self, row: int) -> tuple[int, int]:
        return 0, len(self.starts)

    def entry(self, row: int, place: int) -> tuple[int, float]:
        return self.starts[place] + self.codes[row, place], 1.0


Part = Sparse | Levels | None


class Design(NamedTuple):
    numbers: Floats
    scaling: Scaling
    """Padded to whole tiles. The column after the numbers has the centre -1, which makes it the constant."""
    gapped: Integers
    """The numbers that have a flag."""
    sparse: Sparse | None
    levels: Levels | None
    n_dense: int
    n_terms: int

    @property
    def width(self) -> int:
        """The columns of a strip."""
        return len(self.scaling.centres)

    @property
    def entries_per_row(self) -> float:
        """Sparse values and category codes."""
        n_values = len(self.sparse.values) / max(1, len(self.numbers)) if self.sparse else 0
        return n_values + (len(self.levels.starts) if self.levels else 0)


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
        n_rows, width = len(design.numbers), design.width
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
    numbers = design.numbers[row]
    standardise(numbers, design.scaling, out)
    for flag in range(len(design.gapped)):
        out[len(numbers) + 1 + flag] = numbers[design.gapped[flag]] != numbers[design.gapped[flag]]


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
    if part is None:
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
    if part is None:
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
