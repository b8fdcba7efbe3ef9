"""Each class's weight, mean and scatter over a design's terms: all that discriminant analysis needs."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, kernel_ready
from fastclf.kernels.columns import merge_moments
from fastclf.kernels.generative.statistics import class_shifts, cross_products
from fastclf.models.base import expect, expect_array
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Batch, Source


class Scatter(NamedTuple):
    """In the input's units. The constant term has a mean and a scatter of 0."""

    weights: Floats
    means: Floats
    """``means[class, term]``"""
    squares: Floats
    """Σ weight (x - mean)(x - mean)' for each class, or else one matrix that is their sum."""

    @classmethod
    def of(cls, source: Source, terms: Terms, n_classes: int, pooled: bool) -> "Scatter":
        def of_batch(batch: Batch) -> Scatter:
            labels, fills = kernel_ready(batch.targets), terms.column_stats.moments.mean
            shifts = class_shifts(batch.table.numbers, labels, n_classes, fills)
            sums, products = cross_products(terms.design(batch.table), labels, batch.weights, shifts, fills, pooled)
            weights, sums[:, terms.constant] = sums[:, terms.constant].copy(), 0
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

    def centre(self, shares: Floats) -> Floats:
        """The classes' means, averaged by these shares; exact where they are equal."""
        first = self.means[shares.argmax()]
        return first + shares @ (self.means - first) / shares.sum()

    @property
    def within(self) -> Floats:
        """The pooled covariance."""
        return self.squares.sum(axis=0) / self.weights.sum()

    @property
    def total(self) -> Floats:
        """The covariance of all the rows."""
        gaps = self.means - self.centre(self.weights)
        return self.within + (gaps.T * self.weights) @ gaps / self.weights.sum()

    @property
    def by_class(self) -> Floats:
        return self.squares / np.where(self.weights > 0, self.weights, 1)[:, None, None]

    def check(self, n_classes: int, n_terms: int) -> None:
        """As `Model.check`."""
        expect_array(self.weights, (n_classes,), "list of class weights")
        expect((self.weights >= 0).all() and 0 < self.weights.sum() < np.inf, "list of class weights")
        expect_array(self.means, (n_classes, n_terms), "list of means")
        expect_array(self.squares, (1 if len(self.squares) == 1 else n_classes, n_terms, n_terms), "scatter")


def _outer(left: Floats, right: Floats, pooled: bool) -> Floats:
    return (left.T @ right)[None] if pooled else left[:, :, None] * right[:, None, :]
