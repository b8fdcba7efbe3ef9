"""Naive Bayes's sufficient statistics, for each class and column."""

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
    """Weighted sums over the training rows. Each array has a row for each class."""

    weights: Floats
    """The total weight of each class."""
    present: Floats
    """For each numeric column, the weight of the rows that have a value. Sparse columns have no missing values."""
    means: Floats
    squares: Floats
    """Σ (x - mean)², for each numeric column."""
    totals: Floats
    """Σ x, for each numeric or sparse column that holds counts."""
    levels: Floats
    """The weight of each code of each categorical column."""

    @classmethod
    def of(cls, batch: Batch, columns: Columns, code_starts: Integers, n_classes: int) -> "SufficientStats":
        """Compute the statistics of a batch whose table has been through `Columns.admit`."""
        table, weights = batch.table, batch.weights
        labels = kernel_ready(batch.targets)
        shifts = np.zeros((n_classes, table.numbers.shape[1]))
        gaussian = columns.by_family[GAUSSIAN]
        if len(gaussian):
            shifts[:, gaussian] = class_shifts(table.numbers, labels, n_classes, shifts[0])[:, gaussian]
        present, totals, squares = column_sums(table.numbers, labels, weights, shifts)
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = totals / np.where(present > 0, present, 1)
            moments = present.copy(), shifts + offsets, np.maximum(squares - totals * offsets, 0)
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
        """Return a copy with zeros for the new levels of numeric columns in the categorical family."""
        levels = np.zeros((len(self.levels), new_starts[-1]))
        for (start, stop), new in zip(pairwise(old_starts), new_starts[:-1], strict=True):
            levels[:, new : new + stop - start] = self.levels[:, start:stop]
        return self._replace(levels=levels)

    def overall(self) -> tuple[Floats, Floats]:
        """Return each numeric column's mean and variance over all the classes. A constant's variance is exactly 0."""
        present = np.where(self.present.any(axis=0), self.present.sum(axis=0), 1)
        first = np.take_along_axis(self.means, self.present.argmax(axis=0)[None], axis=0)[0]
        with np.errstate(over="ignore", invalid="ignore"):
            mean = first + (self.present * (self.means - first)).sum(axis=0) / present
            offsets = np.where(self.present > 0, self.means - mean, 0)
            return mean, (self.squares + self.present * offsets * offsets).sum(axis=0) / present

    def check(self, n_classes: int, n_numbers: int, n_columns: int, n_codes: int) -> None:
        """Raise `ModelFileError` unless the fields loaded from a file have these sizes and valid values."""
        widths = [(), (n_numbers,), (n_numbers,), (n_numbers,), (n_columns,), (n_codes,)]
        for field, width in zip(self, widths, strict=True):
            expect_array(field, (n_classes, *width), "table of statistics")
            expect(np.isfinite(field).all() and (field is self.means or (field >= 0).all()), "table of statistics")
        expect(0 < self.weights.sum() < np.inf, "list of class weights")
