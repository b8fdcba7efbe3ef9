"""Each class's weight, mean and scatter matrix: the sufficient statistics of discriminant analysis."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, kernel_ready
from fastclf.kernels.columns import merge_moments
from fastclf.kernels.generative.statistics import class_shifts, cross_products
from fastclf.kernels.linear import gram
from fastclf.models.base import expect, expect_array
from fastclf.models.generative.wide import wide_cross_products
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Batch, Source


class Scatter(NamedTuple):
    """The statistics of the terms (the columns of the design matrix), in the input's units.

    The constant term has a mean and a scatter of 0.
    """

    weights: Floats
    """The total weight of each class."""
    means: Floats
    """``means[class, term]``"""
    squares: Floats
    """Σ weight (x - mean)(x - mean)' for each class, or else one matrix that is their sum."""

    @classmethod
    def of(cls, source: Source, terms: Terms, n_classes: int, pooled: bool) -> "Scatter":
        """Compute the statistics in one pass. If `pooled`, keep only the sum of the classes' scatter matrices."""

        def of_batch(batch: Batch) -> Scatter:
            labels = kernel_ready(batch.targets)
            fills = terms.column_stats.moments.mean
            shifts = class_shifts(batch.table.numbers, labels, n_classes, fills)
            if terms.constant >= gram.WIDE and not terms.categories:
                sums, products = wide_cross_products(batch, shifts, fills, pooled)
            else:
                design = terms.design(batch.table)
                sums, products = cross_products(design, labels, batch.weights, shifts, fills, pooled)
            weights = sums[:, terms.constant].copy()
            sums[:, terms.constant] = 0
            means = sums / np.where(weights > 0, weights, 1)[:, None]
            products -= _outer(means, sums, pooled)
            means[:, : terms.constant] += shifts
            return cls(weights, means, products)

        return source.fold(of_batch, cls.merge)

    def merge(self, other: "Scatter") -> "Scatter":
        """Return the statistics of both sets of rows."""
        means, squares = merge_moments(
            self.weights[:, None],
            self.means,
            self.squares,
            other.weights[:, None],
            other.means,
            other.squares,
            product=partial(_outer, pooled=len(self.squares) == 1),
        )
        return Scatter(self.weights + other.weights, means, squares)

    def centre(self, class_weights: Floats) -> Floats:
        """Return the weighted average of the classes' means. It is exact where the means are equal."""
        first = self.means[class_weights.argmax()]
        return first + class_weights @ (self.means - first) / class_weights.sum()

    @property
    def within(self) -> Floats:
        """The pooled within-class covariance."""
        return self.squares.sum(axis=0) / self.weights.sum()

    @property
    def total(self) -> Floats:
        """The covariance of all the rows."""
        offsets = self.means - self.centre(self.weights)
        return self.within + (offsets.T * self.weights) @ offsets / self.weights.sum()

    @property
    def by_class(self) -> Floats:
        """Each class's covariance."""
        return self.squares / np.where(self.weights > 0, self.weights, 1)[:, None, None]

    def check(self, n_classes: int, n_terms: int) -> None:
        """Raise `ModelFileError` unless the fields loaded from a file are valid for this many classes and terms."""
        expect_array(self.weights, (n_classes,), "list of class weights")
        expect((self.weights >= 0).all() and 0 < self.weights.sum() < np.inf, "list of class weights")
        expect_array(self.means, (n_classes, n_terms), "list of means")
        expect_array(self.squares, (1 if len(self.squares) == 1 else n_classes, n_terms, n_terms), "scatter")


def _outer(left: Floats, right: Floats, pooled: bool) -> Floats:
    """Return the outer product of each class's two vectors or, if `pooled`, the sum of those products."""
    return (left.T @ right)[None] if pooled else left[:, :, None] * right[:, None, :]
