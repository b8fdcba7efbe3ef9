"""Each class's log-density at each row, with the softmax over the classes in the same pass.

Rows lie in the lanes. A kind of density is a record whose ``add_logs`` adds to ``scores[class, row]``.
"""

from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel, record
from fastclf.kernels.linear.design import Design, Levels, Workspace, dense_terms, gather
from fastclf.kernels.simd import (
    LANES,
    SHORT,
    TALL,
    aligned_zeros,
    at,
    block,
    by_lane,
    by_row,
    corner,
    filled,
    round_up,
    row_sum,
    store,
    where,
)
from fastclf.kernels.strips import to_panel, write_scores
from fastclf.kernels.threads import map_tapered


class Whitening(NamedTuple):
    """For each of some Gaussians, u = W (x - mean) with W lower triangular, laid out for tall tiles."""

    terms: Integers
    """The terms of the design that x is made of."""
    factors: Floats
    """``factors[gaussian, tile, t, r]`` is W[r, t] among the tile's rows. The first tile is the padded one."""
    offsets: Floats
    """``offsets[gaussian, tile, r]`` is -W mean."""
    shares: Floats
    """Each level's share of training, and 0 for a code that it lacked. Such a code counts as these shares."""

    @classmethod
    def of(cls, terms: Integers, matrices: Floats, means: Floats, shares: Floats) -> "Whitening":
        count, size = means.shape
        padded = np.pad(matrices, [(0, 0), (-size % TALL, 0), (0, 0)]).reshape(count, -(-size // TALL), TALL, size)
        offsets = -np.einsum("kgrt,kt->kgr", padded, means)
        return cls(terms, padded.transpose(0, 1, 3, 2).copy(), offsets.copy(), shares.copy())


@inline
def _lay_out_levels(levels: Levels, shares: Floats, first: int, n_rows: int, panel: Floats) -> None:
    starts = levels.starts
    for j in range(len(starts)):
        own = range(starts[j], starts[j + 1] if j + 1 < len(starts) else len(shares))
        for term in own:
            for i in range(0, n_rows, LANES):
                store(at(panel[term], i), filled(0.0))
        for i in range(n_rows):
            level = starts[j] + levels.codes[first + i, j]
            panel[level, i] = 1.0
            if shares[level] == 0:
                for term in own:
                    panel[term, i] = shares[term]


@inline
def _whitened(whitening: Whitening, k: int, tile: int, panel: Floats, i: int) -> Any:
    factors, total = whitening.factors[k, tile], by_row(whitening.offsets[k, tile], TALL)
    for t in range(len(factors) - TALL * (whitening.factors.shape[1] - 1 - tile)):  # the rest of W is 0
        total += by_lane(at(panel[whitening.terms[t]], i)) * by_row(factors[t], TALL)
    return total


@record
class FullGaussians(NamedTuple):
    """-‖W_k (x - mean_k)‖² / 2"""

    whitening: Whitening

    def add_logs(self, design: Design, first: int, n_rows: int, space: Workspace) -> None:
        _lay_out_levels(design.levels, self.whitening.shares, first, n_rows, space.panel)
        n_classes, n_tiles, _ = self.whitening.offsets.shape
        for k in range(n_classes):
            for tile in range(n_tiles):
                for i in range(0, n_rows, LANES):
                    u = _whitened(self.whitening, k, tile, space.panel, i)
                    store(at(space.scores[k], i), by_lane(at(space.scores[k], i)) - 0.5 * row_sum(u * u))


@record
class SharedGaussians(NamedTuple):
    """-‖W x - W mean_k‖² / 2"""

    whitening: Whitening
    centres: Floats
    """``centres[class, tile, r]``: its mean, whitened."""

    def add_logs(self, design: Design, first: int, n_rows: int, space: Workspace) -> None:
        _lay_out_levels(design.levels, self.whitening.shares, first, n_rows, space.panel)
        for tile in range(self.centres.shape[1]):
            for i in range(0, n_rows, LANES):
                u = _whitened(self.whitening, 0, tile, space.panel, i)
                for k in range(len(self.centres)):
                    gap = u - by_row(self.centres[k, tile], TALL)
                    store(at(space.scores[k], i), by_lane(at(space.scores[k], i)) - 0.5 * row_sum(gap * gap))


@record
class Independent(NamedTuple):
    """A sum over the columns, in which a gap adds nothing. Each array's classes are padded to tall tiles."""

    gaussian_columns: Integers
    gaussians: Floats
    """``gaussians[column, :, class]`` is (a, b, c) in c - (a x + b)²."""
    count_columns: Integers
    counts: Floats
    """``counts[column, :, class]`` is (a, c) in a x + c, which serves Bernoulli, Poisson and multinomial."""
    coefs: Floats
    """``coefs[term, class]``, for the sparse columns and the category codes."""

    def add_logs(self, design: Design, first: int, n_rows: int, space: Workspace) -> None:
        for k in range(0, self.coefs.shape[1], SHORT):
            for i in range(0, n_rows, LANES):
                total = block(corner(space.scores, k, i), SHORT)
                for j in range(len(self.gaussians)):
                    x, own = by_lane(at(space.panel[self.gaussian_columns[j]], i)), self.gaussians[j]
                    u = x * by_row(at(own[0], k), SHORT) + by_row(at(own[1], k), SHORT)
                    total = where(x == x, total + (by_row(at(own[2], k), SHORT) - u * u), total)
                for j in range(len(self.counts)):
                    x, own = by_lane(at(space.panel[self.count_columns[j]], i)), self.counts[j]
                    log = x * by_row(at(own[0], k), SHORT) + by_row(at(own[1], k), SHORT)
                    total = where(x == x, total + log, total)
                store(corner(space.scores, k, i), total)
        gather(design.sparse, self.coefs, first, n_rows, space.spare, space.scores)
        gather(design.levels, self.coefs, first, n_rows, space.spare, space.scores)


Densities = FullGaussians | SharedGaussians | Independent


def log_densities(densities: Densities, constants: Floats, design: Design, form: int) -> Floats:
    """Each class's density plus its constant, in one of the forms of `write_scores`. There may be one class."""
    out, constants = np.empty((design.n_rows, len(constants))), constants.copy()
    size = 0 if isinstance(densities, Independent) else design.n_terms

    def fill(rows: slice) -> None:
        space = Workspace.of(design, max(2, len(constants)))
        if size > design.width:
            space = space._replace(panel=aligned_zeros(round_up(size, LANES), len(space.strip)))
        _log_densities(densities, constants, design, rows.start, form, space, out[rows])

    work = design.width + len(constants) * (design.width + design.entries_per_row + size * size / 6) / 8
    map_tapered(fill, len(out), work / 2)
    return out


@kernel
def _log_densities(
    densities: Densities, constants: Floats, design: Design, start: int, form: int, space: Workspace, out: Floats
) -> None:
    for first in range(0, len(out), len(space.strip)):
        n_rows = min(len(space.strip), len(out) - first)
        for k in range(len(constants)):
            for i in range(0, n_rows, LANES):
                store(at(space.scores[k], i), filled(constants[k]))
        for i in range(n_rows):
            dense_terms(design, start + first + i, space.strip[i])
        to_panel(space.strip, space.panel, n_rows)
        densities.add_logs(design, start + first, n_rows, space)
        write_scores(space.scores, n_rows, form, 1.0, out, first)
