"""What naive Bayes counts of each class, column by column."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.columns import code_totals, merge_moments
from fastclf.kernels.generative.statistics import class_shifts, column_sums, term_totals
from fastclf.kernels.linear.design import Levels, Sparse
from fastclf.models.base import expect, expect_array
from fastclf.models.generative.columns import GAUSSIAN, Columns
from fastclf.models.sources import Batch


class SufficientStats(NamedTuple):
    """All weighted. Each has a line for each class."""

    weights: Floats
    present: Floats
    """For each number, the weight of the rows that have a value. Sparse columns have no gaps."""
    means: Floats
    squares: Floats
    """Σ (x - mean)²"""
    totals: Floats
    """Σ x, for each number and sparse column that holds counts."""
    levels: Floats
    """The weight of each code of each category."""

    @classmethod
    def of(cls, batch: Batch, columns: Columns, code_starts: Integers, n_classes: int) -> "SufficientStats":
        """The batch's table has been admitted."""
        table, labels, weights = batch.table, kernel_ready(batch.targets), batch.weights
        shifts, gaussian = np.zeros((n_classes, table.numbers.shape[1])), columns.places[GAUSSIAN]
        if len(gaussian):
            shifts[:, gaussian] = class_shifts(table.numbers, labels, n_classes, shifts[0])[:, gaussian]
        present, totals, squares = column_sums(table.numbers, labels, weights, shifts)
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = totals / np.where(present > 0, present, 1)
            moments = present.copy(), shifts + gaps, np.maximum(squares - totals * gaps, 0)
        totals[:, gaussian] = 0
        if table.sparse is not None:
            sparse = term_totals(Sparse.of(*table.csr, 0), table.sparse.shape[1], labels, n_classes, weights)
            totals = np.hstack([totals, sparse])
        levels = term_totals(Levels(table.codes, code_starts[:-1]), code_starts[-1], labels, n_classes, weights)
        return cls(code_totals(labels[:, None], np.array([0, n_classes]), weights), *moments, totals.copy(), levels)

    def merge(self, other: "SufficientStats") -> "SufficientStats":
        """Return the statistics of both sets of rows."""
        means, squares = merge_moments(
            self.present, self.means, self.squares, other.present, other.means, other.squares
        )
        return SufficientStats(
            weights=self.weights + other.weights,
            present=self.present + other.present,
            means=means,
            squares=squares,
            totals=self.totals + other.totals,
            levels=self.levels + other.levels,
        )

    def widened(self, old_starts: Integers, new_starts: Integers) -> "SufficientStats":
        """With zeros for the levels that categorical numbers have gained."""
        levels = np.zeros((len(self.levels), new_starts[-1]))
        for (start, stop), new in zip(pairwise(old_starts), new_starts[:-1], strict=True):
            levels[:, new : new + stop - start] = self.levels[:, start:stop]
        return self._replace(levels=levels)

    def overall(self) -> tuple[Floats, Floats]:
        """Each number's mean and variance over all the classes. The variance is exactly 0 if it is constant."""
        present = np.where(self.present.any(axis=0), self.present.sum(axis=0), 1)
        first = np.take_along_axis(self.means, self.present.argmax(axis=0)[None], axis=0)[0]
        with np.errstate(over="ignore", invalid="ignore"):
            mean = first + (self.present * (self.means - first)).sum(axis=0) / present
            gaps = np.where(self.present > 0, self.means - mean, 0)
            return mean, (self.squares + self.present * gaps * gaps).sum(axis=0) / present

    def check(self, n_classes: int, n_numbers: int, n_columns: int, n_codes: int) -> None:
        """As `Model.check`."""
        widths = [(), (n_numbers,), (n_numbers,), (n_numbers,), (n_columns,), (n_codes,)]
        for field, width in zip(self, widths, strict=True):
            expect_array(field, (n_classes, *width), "tally")
            expect(np.isfinite(field).all() and (field is self.means or (field >= 0).all()), "tally")
        expect(0 < self.weights.sum() < np.inf, "list of class weights")
