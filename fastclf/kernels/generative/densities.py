"""Compute each class's log-density at each row, with the softmax over the classes in the same pass.

A *term* is a column of the design matrix. A strip of rows at a time is transposed into ``panel[term, row]``, so that
each SIMD lane holds one row. Each type of density is a record whose ``add_logs`` method adds its log-densities to
``scores[class, row]``.
"""

from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel, record
from fastclf.kernels.linear.design import Design, Levels, Workspace, dense_terms, gather
from fastclf.kernels.simd import (
    LANES,
    SHORT_ROWS,
    TALL_ROWS,
    aligned_zeros,
    block,
    corner,
    full_row,
    load_broadcast,
    load_row,
    pointer_to,
    round_up,
    row_sum,
    store,
    where,
)
from fastclf.kernels.strips import to_panel, write_scores
from fastclf.kernels.threads import map_row_blocks


class Whitening(NamedTuple):
    """The whitening transform u = W (x - mean) of each Gaussian. W is lower triangular, in tiles of TALL_ROWS rows."""

    terms: Integers
    """The indices of the terms that make up x."""
    factors: Floats
    """``factors[gaussian, tile, t, r]`` is W[r, t], with r counted within the tile. Any padding is in the first tile.
    """
    offsets: Floats
    """``offsets[gaussian, tile, r]`` is -W mean."""
    level_fractions: Floats
    """Each level's fraction of the training weight, or 0 for a code that training lacked. Such a code is replaced by
    the fractions of its column's levels, which is the mean of the one-hot encoding.
    """

    @classmethod
    def of(cls, terms: Integers, matrices: Floats, means: Floats, level_fractions: Floats) -> "Whitening":
        count, size = means.shape
        padded = np.pad(matrices, [(0, 0), (-size % TALL_ROWS, 0), (0, 0)]).reshape(
            count, -(-size // TALL_ROWS), TALL_ROWS, size
        )
        offsets = -np.einsum("kgrt,kt->kgr", padded, means)
        return cls(terms, padded.transpose(0, 1, 3, 2).copy(), offsets.copy(), level_fractions.copy())


@inline
def _lay_out_levels(levels: Levels, level_fractions: Floats, first: int, n_rows: int, panel: Floats) -> None:
    """Write the one-hot encoding of the rows' category codes into the panel."""
    starts = levels.starts
    for j in range(len(starts)):
        column_terms = range(starts[j], starts[j + 1] if j + 1 < len(starts) else len(level_fractions))
        for term in column_terms:
            for i in range(0, n_rows, LANES):
                store(pointer_to(panel[term], i), full_row(0.0))
        for i in range(n_rows):
            level = starts[j] + levels.codes[first + i, j]
            panel[level, i] = 1.0
            if level_fractions[level] == 0:
                for term in column_terms:
                    panel[term, i] = level_fractions[term]


@inline
def _whitened(whitening: Whitening, k: int, tile: int, panel: Floats, i: int) -> Any:
    """Return one tile of u = W (x - mean) for Gaussian k, at the rows of the panel that start at i."""
    factors = whitening.factors[k, tile]
    total = load_broadcast(whitening.offsets[k, tile], TALL_ROWS)
    for t in range(len(factors) - TALL_ROWS * (whitening.factors.shape[1] - 1 - tile)):  # the rest of W is 0
        total += load_row(pointer_to(panel[whitening.terms[t]], i)) * load_broadcast(factors[t], TALL_ROWS)
    return total


@record
class FullGaussians(NamedTuple):
    """Gaussians with a covariance for each class k, whose log-density is -‖W_k (x - mean_k)‖² / 2 plus a constant."""

    whitening: Whitening

    def add_logs(self, design: Design, first: int, n_rows: int, space: Workspace) -> None:
        _lay_out_levels(design.levels, self.whitening.level_fractions, first, n_rows, space.panel)
        n_classes, n_tiles, _ = self.whitening.offsets.shape
        for k in range(n_classes):
            for tile in range(n_tiles):
                for i in range(0, n_rows, LANES):
                    u = _whitened(self.whitening, k, tile, space.panel, i)
                    store(
                        pointer_to(space.scores[k], i), load_row(pointer_to(space.scores[k], i)) - 0.5 * row_sum(u * u)
                    )


@record
class SharedGaussians(NamedTuple):
    """Gaussians with one covariance, whose log-density is -‖W x - W mean_k‖² / 2 plus a constant."""

    whitening: Whitening
    centres: Floats
    """``centres[class, tile, r]`` is the class's whitened mean."""

    def add_logs(self, design: Design, first: int, n_rows: int, space: Workspace) -> None:
        _lay_out_levels(design.levels, self.whitening.level_fractions, first, n_rows, space.panel)
        for tile in range(self.centres.shape[1]):
            for i in range(0, n_rows, LANES):
                u = _whitened(self.whitening, 0, tile, space.panel, i)
                for k in range(len(self.centres)):
                    difference = u - load_broadcast(self.centres[k, tile], TALL_ROWS)
                    store(
                        pointer_to(space.scores[k], i),
                        load_row(pointer_to(space.scores[k], i)) - 0.5 * row_sum(difference * difference),
                    )


@record
class Independent(NamedTuple):
    """The naive Bayes log-density: a sum over the columns, in which a missing value adds nothing.

    Each array's class axis is padded to whole tiles of TALL_ROWS rows.
    """

    gaussian_columns: Integers
    gaussians: Floats
    """``gaussians[column, :, class]`` is (a, b, c) in c - (a x + b)²."""
    count_columns: Integers
    counts: Floats
    """``counts[column, :, class]`` is (a, c) in a x + c, which serves Bernoulli, Poisson and multinomial."""
    coefs: Floats
    """``coefs[term, class]``, for the sparse columns and the category codes."""

    def add_logs(self, design: Design, first: int, n_rows: int, space: Workspace) -> None:
        for k in range(0, self.coefs.shape[1], SHORT_ROWS):
            for i in range(0, n_rows, LANES):
                total = block(corner(space.scores, k, i), SHORT_ROWS)
                for j in range(len(self.gaussians)):
                    x = load_row(pointer_to(space.panel[self.gaussian_columns[j]], i))
                    parameters = self.gaussians[j]
                    u = x * load_broadcast(pointer_to(parameters[0], k), SHORT_ROWS) + load_broadcast(
                        pointer_to(parameters[1], k), SHORT_ROWS
                    )
                    total = where(
                        x == x, total + (load_broadcast(pointer_to(parameters[2], k), SHORT_ROWS) - u * u), total
                    )
                for j in range(len(self.counts)):
                    x = load_row(pointer_to(space.panel[self.count_columns[j]], i))
                    parameters = self.counts[j]
                    log_probability = x * load_broadcast(pointer_to(parameters[0], k), SHORT_ROWS) + load_broadcast(
                        pointer_to(parameters[1], k), SHORT_ROWS
                    )
                    total = where(x == x, total + log_probability, total)
                store(corner(space.scores, k, i), total)
        gather(design.sparse, self.coefs, first, n_rows, space.scratch, space.scores)
        gather(design.levels, self.coefs, first, n_rows, space.scratch, space.scores)


Densities = FullGaussians | SharedGaussians | Independent


def log_densities(densities: Densities, constants: Floats, design: Design, form: int) -> Floats:
    """Return each class's log-density plus its constant, at each row.

    `form` is RAW, PROBABILITIES or LOG_PROBABILITIES, as `write_scores` defines them. There may be just one class.
    """
    out = np.empty((design.n_rows, len(constants)))
    constants = constants.copy()
    size = 0 if isinstance(densities, Independent) else design.n_terms
    n_factors = 0 if isinstance(densities, Independent) else densities.whitening.factors.size // 2

    def fill(rows: slice) -> None:
        space = Workspace.of(design, max(2, len(constants)), n_factors)
        if size > design.width:
            space = space._replace(panel=aligned_zeros(round_up(size, LANES), len(space.strip)))
        _log_densities(densities, constants, design, rows.start, form, space, out[rows])

    work = design.width + len(constants) * (design.width + design.entries_per_row + size * size / 6) / 8
    map_row_blocks(fill, len(out), work / 2)
    return out


@kernel
def _log_densities(
    densities: Densities, constants: Floats, design: Design, start: int, form: int, space: Workspace, out: Floats
) -> None:
    for first in range(0, len(out), len(space.strip)):
        n_rows = min(len(space.strip), len(out) - first)
        for k in range(len(constants)):
            for i in range(0, n_rows, LANES):
                store(pointer_to(space.scores[k], i), full_row(constants[k]))
        for i in range(n_rows):
            dense_terms(design, start + first + i, space.strip[i])
        to_panel(space.strip, space.panel, n_rows)
        densities.add_logs(design, start + first, n_rows, space)
        write_scores(space.scores, n_rows, form, 1.0, out, first)
