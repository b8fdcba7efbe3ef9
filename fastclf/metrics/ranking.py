"""Each class's scores in order. Every curve, and every area under one, is read from these two lists.

The lists are cut into bands of scores, of which only one need be in memory. Rows that fit in memory are one band.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.errors import DataError
from fastclf.kernels.ranks import ranks_among, sorted_by_class
from fastclf.kernels.threads import map_blocks
from fastclf.metrics.ratios import ratio

ROW_WORK = 16
"""In cells, so that a block's ranks stay in the cache."""


class Cuts(NamedTuple):
    """What each threshold, from the highest down, would call positive: the rows that score that or more."""

    thresholds: Array
    true_positives: Array
    false_positives: Array


class Calibration(NamedTuple):
    """For each bin of probability that holds a row."""

    predicted: Floats
    """The mean probability."""
    observed: Floats
    """The share that is positive."""
    weights: Floats
    """The rows, or their weight."""


@dataclass(frozen=True, eq=False)
class Side(PicklesFieldsOnly):
    """One class's scores in one band, ascending."""

    scores: Array
    weights: Array | None
    n_rows: int
    """More than the scores, if one of those stands for many rows that tie."""
    weight_above: float = 0
    """Of the class's rows in higher bands."""

    @cached_property
    def _weight_from(self) -> Floats:
        assert self.weights is not None
        return np.append(self.weights[::-1].cumsum()[::-1], 0) + self.weight_above

    def weight_from(self, places: Integers | int) -> Array:
        """Of the scores at each place, after it, and in higher bands."""
        if self.weights is None:
            return np.subtract(len(self.scores) + self.weight_above, places)
        return self._weight_from[places]

    def at_least(self, thresholds: Array) -> Array:
        """The weight of the scores that reach each of some ascending thresholds."""
        return self.weight_from(ranks_among(thresholds, self.scores)[0])

    def twice_above(self, scores: Array) -> Array:
        """Twice the weight above each of some ascending scores, a tie counting half."""
        below, not_above = ranks_among(scores, self.scores)
        return self.weight_from(below) + self.weight_from(not_above)

    def sum(self, function: Callable[[Array], Array], rows: slice = slice(None)) -> float:
        """The weighted sum of a function of the scores. It is exact if it is of whole numbers."""
        scores, weights = self.scores[rows], None if self.weights is None else self.weights[rows]

        def of_block(block: slice) -> float:
            values = function(scores[block])
            return (values if weights is None else values * weights[block]).sum().item()

        return sum(map_blocks(of_block, len(scores), ROW_WORK))


class Band(NamedTuple):
    """The rows whose scores lie in one range."""

    positives: Side
    negatives: Side

    @classmethod
    def of(cls, is_positive: Booleans, scores: Array, weights: Floats | None = None) -> Self:
        dtype = np.promote_types(scores.dtype, {"f": "f4", "u": "u8"}.get(scores.dtype.kind, "i8"))
        scores = np.require(scores, dtype, ["C", "W"])  # Numba would compile again for other flags
        if weights is None:
            sides = [Side(own, None, len(own)) for own in sorted_by_class(is_positive, scores)]
        else:
            chosen = (np.flatnonzero(own & (weights > 0)) for own in (is_positive, ~is_positive))
            orders = (rows[scores[rows].argsort(kind="stable")] for rows in chosen)
            sides = [Side(scores[order], weights[order], len(order)) for order in orders]
        if any(np.isnan(side.scores[-1:]).any() for side in sides):
            raise DataError("scores must be numbers, with no missing values.", row=int(np.isnan(scores).argmax()))
        return cls(*sides)

    def cuts(self, positive_scores: Array, negative_scores: Array) -> Cuts:
        """At each distinct one of some of the band's scores."""
        merged = np.sort(np.concatenate([positive_scores, negative_scores]), kind="stable")
        thresholds = merged[np.append(merged[1:] != merged[:-1], True)[: len(merged)]]
        return Cuts(thresholds[::-1], *(side.at_least(thresholds)[::-1] for side in self))


@dataclass(frozen=True, eq=False)
class Ranking:
    bands: Iterable[Band]
    """From the highest scores down. They can be read again and again."""
    positive_weight: float
    negative_weight: float
    n_rows: tuple[int, int]
    """Of each of the two classes."""
    is_weighted: bool

    @classmethod
    def of(cls, is_positive: Booleans, scores: Array, weights: Floats | None = None) -> Self:
        positives, negatives = band = Band.of(is_positive, scores, weights)
        totals = positives.weight_from(0).item(), negatives.weight_from(0).item()
        return cls([band], *totals, (positives.n_rows, negatives.n_rows), is_weighted=weights is not None)

    def _sum(self, function: Callable[[Side, Side], float]) -> float:
        """Add up a function of each band's positives and negatives."""
        return sum(function(*band) for band in self.bands)

    @cached_property
    def auc(self) -> float:
        """From exact counts of pairs. The shorter list is ranked within the longer."""
        if not (self.positive_weight and self.negative_weight):
            return math.nan
        if self.is_weighted:  # in fractions, as a product of weights could overflow

            def fractions_won(positives: Side, negatives: Side) -> float:
                return negatives.sum(lambda scores: positives.twice_above(scores) / self.positive_weight)

            return min(1.0, self._sum(fractions_won) / (2 * self.negative_weight))
        twice_pairs = 2 * self.positive_weight * self.negative_weight
        if self.positive_weight < self.negative_weight:
            twice_lost = self._sum(lambda positives, negatives: positives.sum(negatives.twice_above))
            return (twice_pairs - twice_lost) / twice_pairs
        return self._sum(lambda positives, negatives: negatives.sum(positives.twice_above)) / twice_pairs

    def auc_interval(self, level: float = 0.95) -> tuple[float, float]:
        """DeLong's: the variance of each row's share of the other class that outscores it, over its class's rows."""
        n_positives, n_negatives = self.positive_weight, self.negative_weight
        if min(n_positives, n_negatives) <= 1:
            return math.nan, math.nan

        def variance(own: Side, n_own: float, other: Side, n_other: float, mean: float) -> float:
            squares = own.sum(lambda scores: np.square(other.twice_above(scores) / (2 * n_other) - mean))
            return squares / (n_own - 1) / n_own

        def of_band(positives: Side, negatives: Side) -> float:
            of_negatives = variance(negatives, n_negatives, positives, n_positives, auc)
            return of_negatives + variance(positives, n_positives, negatives, n_negatives, 1 - auc)

        auc = self.auc
        margin = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(self._sum(of_band))
        return max(0.0, auc - margin), min(1.0, auc + margin)

    @cached_property
    def average_precision(self) -> float:
        """The mean, over the positive rows, of the precision at their score."""

        def of_band(positives: Side, negatives: Side) -> float:
            def precision(scores: Array) -> Floats:
                found = positives.at_least(scores)
                return found / (found + negatives.at_least(scores))

            return positives.sum(precision)

        return float(ratio(self._sum(of_band), self.positive_weight))

    def cuts_by_band(self, most: int | None = None) -> Iterator[Cuts]:
        """At every distinct score or, for a plot, at no more than `most` of each class's, evenly by rank."""
        n_below = list(self.n_rows)
        for band in self.bands:
            chosen = []
            for k, side in enumerate(band):
                n_below[k] -= side.n_rows
                if most and self.n_rows[k] > most:
                    ranks = np.linspace(0, self.n_rows[k] - 1, most).astype(int) - n_below[k]
                    chosen.append(side.scores.take(ranks[(ranks >= 0) & (ranks < side.n_rows)], mode="clip"))
                else:
                    chosen.append(side.scores)
            yield band.cuts(*chosen)

    def cuts(self, most: int | None = None) -> Cuts:
        """As `cuts_by_band`, all together."""
        first, *others = self.cuts_by_band(most)
        return Cuts(*map(np.concatenate, zip(first, *others, strict=True))) if others else first

    def calibration(self, n_bins: int = 10) -> Calibration:
        """Over bins of equal width, each of which includes its upper end."""

        def by_bin(side: Side) -> Floats:
            ends = [0, *side.scores.searchsorted(np.linspace(0, 1, n_bins + 1)[1:-1], "right"), len(side.scores)]
            return np.array([[side.sum(f, slice(*bin_)) for bin_ in pairwise(ends)] for f in (np.ones_like, np.abs)])

        positive, negative = np.sum([list(map(by_bin, band)) for band in self.bands], axis=0)
        weights, sums = positive + negative
        filled = weights > 0
        return Calibration(sums[filled] / weights[filled], positive[0, filled] / weights[filled], weights[filled])
