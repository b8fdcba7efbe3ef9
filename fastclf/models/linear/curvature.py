"""The loss's Hessian as an operator, for problems that are too wide to form it.

A product with it is bound by the speed of memory, so it uses a float32 copy of the design matrix where that is safe.
The Hessian only steers the steps. The gradient decides where they end, and that always comes from the original rows.
"""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.kernels.linear.by_columns import Csc, as_csc, entry_counts, lanes_for, padded, times, transposed_times
from fastclf.kernels.strips import PROBABILITIES
from fastclf.kernels.threads import blocks
from fastclf.models.linear.families import Family
from fastclf.models.linear.hessian import refuse_overflow
from fastclf.models.linear.objective import Objective
from fastclf.models.sources import Batch, Items

MAX_FLOAT32_STIFFNESS = 1e5
"""A typical row may curve the objective this many times as much as the penalty does. Beyond that, float32's rounding of
the loss's Hessian would swamp the penalty's.
"""

MAX_FLOAT32_MAGNITUDE = 1e6
"""If the values, weights and penalties are within this factor of 1, no product of a few of them overflows float32."""


PANEL_SCORES = 1 << 16
MIN_COLUMN_LENGTH = 8
"""A panel has so many scores, which stay in the L2 cache, unless its average column would be shorter than this."""


def precision_for(objective: Objective) -> type[np.floating[Any]]:
    """Return the narrowest float type that is safe for products with the Hessian."""
    terms = objective.terms
    row_weight = objective.weight / objective.n_rows
    row_weight *= objective.family.typical_second_derivative(objective.target_sums.totals / objective.weight)
    strengths = (objective.penalty.ridge + objective.penalty.lasso)[terms.n_dense : terms.first_level, 0]
    magnitudes = np.concatenate([terms.extents[:, 0], strengths, [row_weight]])
    if not 1 / MAX_FLOAT32_MAGNITUDE < magnitudes.min() <= magnitudes.max() < MAX_FLOAT32_MAGNITUDE:
        return np.float64
    stiffness = row_weight * np.sum(terms.column_stats.sparse[1] / objective.weight / strengths)
    return np.float32 if stiffness < MAX_FLOAT32_STIFFNESS else np.float64


class Panel(NamedTuple):
    """Some consecutive training rows, as a design matrix."""

    matrix: Csc
    targets: Array
    weights: Floats
    offsets: Floats | None


class CurvedPanel(NamedTuple):
    """A panel's design matrix, with the second derivatives of each row's loss with respect to its scores.

    With one score, that is the row's weight here. Under softmax, it is the weight times ``diag(p) - p p'``.
    """

    matrix: Csc
    weights: Floats
    """``weights[row, 0]``"""
    probabilities: Floats | None
    """``probabilities[row, score]``, padded; or None if there is one score."""

    def diagonal(self) -> Floats:
        p = self.probabilities
        return transposed_times(self.matrix, self.weights if p is None else self.weights * p * (1 - p), squared=True)

    def times(self, vector: Floats) -> Floats:
        changes = times(self.matrix, vector)
        if self.probabilities is not None:
            changes -= np.einsum("ik,ik->i", changes, self.probabilities)[:, None]
            changes *= self.probabilities
        changes *= self.weights
        return transposed_times(self.matrix, changes)


def _n_bytes(panel: Panel | CurvedPanel) -> int:
    return sum(getattr(part, "nbytes", 0) for part in (*panel.matrix, *panel))


@dataclass(frozen=True, eq=False)
class Curvature:
    """The loss's Hessian at one point. Its vectors are laid out as by `DesignColumns.to_columns`."""

    panels: Items[CurvedPanel]

    def diagonal(self) -> Floats:
        diagonal: Floats = self.panels.fold(CurvedPanel.diagonal, operator.iadd)
        refuse_overflow(diagonal)
        return diagonal

    def times(self, vector: Floats) -> Floats:
        return self.panels.fold(lambda panel: panel.times(vector), operator.iadd)


@dataclass(frozen=True, eq=False)
class DesignColumns:
    """A copy of the design matrix by columns, stored where the training rows are."""

    family: Family
    panels: Items[Panel]
    dtype: type[np.floating[Any]]
    order: Integers
    """The term in each column. The dense terms keep their places, and the others follow from the commonest down.

    Neighbouring columns then have equal lengths, so that the CPU predicts where each one's loop ends.
    """

    @classmethod
    def of(cls, objective: Objective, whole_batches: bool = False) -> "DesignColumns":
        """Copy the rows. Unless `whole_batches`, a long batch is cut into panels whose scores fit the cache."""
        terms = objective.terms
        dtype = precision_for(objective)
        counts: Integers = objective.source.fold(
            lambda batch: entry_counts(terms.design(batch.table), slice(0, len(batch))), np.add
        )
        order = np.argsort(-counts, kind="stable")
        cached_rows = PANEL_SCORES // len(lanes_for(objective.family.n_scores))
        max_rows = max(cached_rows, MIN_COLUMN_LENGTH * len(terms) * objective.n_rows / counts.sum())

        def panels(batch: Batch) -> Iterator[Panel]:
            n_panels = 1 if whole_batches else math.ceil(len(batch) / max_rows)
            weights = np.ones(len(batch)) if batch.weights is None else batch.weights
            for rows in blocks(len(batch), math.ceil(len(batch) / n_panels)):
                matrix = as_csc(terms.design(batch.table), rows, order, dtype)
                offsets = None if batch.offsets is None else batch.offsets[:, rows]
                yield Panel(matrix, batch.targets[rows], weights[rows], offsets)

        return cls(objective.family, objective.source.flat_map(panels, _n_bytes), dtype, order)

    @cached_property
    def positions(self) -> Integers:
        """The column of each term."""
        positions = np.empty_like(self.order)
        positions[self.order] = np.arange(len(positions))
        return positions

    def to_columns(self, by_term: Array) -> Floats:
        """Convert an array that is shaped like the coefficients to the order, padding and dtype of the kernels."""
        return padded(by_term.astype(self.dtype).take(self.order, axis=0), self.dtype)

    def to_terms(self, by_column: Floats) -> Floats:
        """Undo `to_columns`."""
        return by_column.take(self.positions, axis=0)[:, : self.family.n_scores].astype(np.float64)

    def curvature_at(self, coefs: Floats) -> Curvature:
        narrow_coefs = self.to_columns(np.zeros_like(coefs) if self.family.is_quadratic else coefs)
        return Curvature(self.panels.flat_map(partial(_curved, self.family, narrow_coefs), _n_bytes))


def _curved(family: Family, coefs: Floats, panel: Panel) -> list[CurvedPanel]:
    scores = times(panel.matrix, coefs)[:, : family.n_scores].T.astype(np.float64, order="C")
    if panel.offsets is not None:
        scores += panel.offsets
    if family.n_scores > 1:
        probabilities = padded(_narrowed(softmax(scores, axis=0), coefs.dtype).T, coefs.dtype)
        return [CurvedPanel(panel.matrix, _narrowed(panel.weights, coefs.dtype)[:, None], probabilities)]
    predicted = expit(np.vstack([-scores, scores])) if family.form == PROBABILITIES else scores
    [left], [right] = family.second_derivative(predicted, panel.targets, expected=False)
    return [CurvedPanel(panel.matrix, _narrowed(panel.weights * left * right, coefs.dtype)[:, None], None)]


def _narrowed(values: Floats, dtype: Any) -> Floats:
    """Convert positive values, with 0 for any whose products could be subnormal. A CPU is very slow with those."""
    return np.where(values > np.sqrt(np.finfo(dtype).tiny), values, 0).astype(dtype)
