"""The sorted scores of the positive and the negative rows, from which every curve and area is computed.

The scores are divided into ranges, called bands, so that only one band need be in memory at a time. Rows that fit in
memory form a single band. Without sample weights, each row has a weight of 1.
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
"""The row width, in table cells, that `map_blocks` is told. It keeps a block's ranks small enough for the cache."""


class Cuts(NamedTuple):
    """The true and false positives at each threshold, from the highest threshold down.

    A row is predicted positive if its score is at least the threshold.
    """

    thresholds: Array
    true_positives: Array
    false_positives: Array


class Calibration(NamedTuple):
    """A calibration curve, with one entry for each probability bin that is not empty."""

    predicted: Floats
    """The mean predicted probability."""
    observed: Floats
    """The fraction of the rows that are positive."""
    weights: Floats
    """The number of rows, or their total weight."""


@dataclass(frozen=True, eq=False)
class ClassScores(PicklesFieldsOnly):
    """The scores of one class in one band, in ascending order."""

    scores: Array
    weights: Array | None
    n_rows: int
    """The number of rows. It exceeds the number of scores when one score stands for many tied rows."""
    weight_above: float = 0
    """The total weight of this class's rows in higher bands."""

    @cached_property
    def _weight_from(self) -> Floats:
        assert self.weights is not None
        return np.append(self.weights[::-1].cumsum()[::-1], 0) + self.weight_above

    def weight_from(self, indices: Integers | int) -> Array:
        """Return the total weight of the scores from each index onwards, including those in higher bands."""
        if self.weights is None:
            return np.subtract(len(self.scores) + self.weight_above, indices)
        return self._weight_from[indices]

    def weight_at_least(self, thresholds: Array) -> Array:
        """Return the total weight of the scores at or above each threshold. The thresholds must be ascending."""
        return self.weight_from(ranks_among(thresholds, self.scores)[0])

    def twice_weight_above(self, scores: Array) -> Array:
        """Return twice the weight above each of the given ascending scores, with a tie counting as half.

        Doubling keeps the result an exact integer when there are no weights.
        """
        below, not_above = ranks_among(scores, self.scores)
        return self.weight_from(below) + self.weight_from(not_above)

    def sum(self, function: Callable[[Array], Array], rows: slice = slice(None)) -> float:
        """Return the weighted sum of a function of the scores. A sum of integers is exact."""
        scores = self.scores[rows]
        weights = None if self.weights is None else self.weights[rows]

        def block_sum(block: slice) -> float:
            values = function(scores[block])
            return (values if weights is None else values * weights[block]).sum().item()

        return sum(map_blocks(block_sum, len(scores), ROW_WORK))


class Band(NamedTuple):
    """The rows whose scores lie in one range."""

    positives: ClassScores
    negatives: ClassScores

    @classmethod
    def of(cls, is_positive: Booleans, scores: Array, weights: Floats | None = None) -> Self:
        """Split rows by class and sort each class by score. Rows with a weight of 0 are dropped."""
        dtype = np.promote_types(scores.dtype, {"f": "f4", "u": "u8"}.get(scores.dtype.kind, "i8"))
        scores = np.require(scores, dtype, ["C", "W"])  # Numba would compile again for other flags
        if weights is None:
            by_class = [ClassScores(own, None, len(own)) for own in sorted_by_class(is_positive, scores)]
        else:
            chosen = (np.flatnonzero(own & (weights > 0)) for own in (is_positive, ~is_positive))
            orders = (rows[scores[rows].argsort(kind="stable")] for rows in chosen)
            by_class = [ClassScores(scores[order], weights[order], len(order)) for order in orders]
        # NaN sorts last, so only the last score of each class needs checking.
        if any(np.isnan(class_scores.scores[-1:]).any() for class_scores in by_class):
            raise DataError("scores must be numbers, with no missing values.", row=int(np.isnan(scores).argmax()))
        return cls(*by_class)

    def cuts(self, positive_scores: Array, negative_scores: Array) -> Cuts:
        """Return the true and false positives at each distinct one of the given scores, which lie in this band."""
        merged = np.sort(np.concatenate([positive_scores, negative_scores]), kind="stable")
        thresholds = merged[np.append(merged[1:] != merged[:-1], True)[: len(merged)]]
        return Cuts(thresholds[::-1], *(class_scores.weight_at_least(thresholds)[::-1] for class_scores in self))


@dataclass(frozen=True, eq=False)
class Ranking:
    """All the rows of a two-class problem, sorted by score."""

    bands: Iterable[Band]
    """The bands from the highest scores down. They can be iterated over more than once."""
    positive_weight: float
    negative_weight: float
    n_rows: tuple[int, int]
    """The number of positive rows and the number of negative rows."""
    is_weighted: bool

    @classmethod
    def of(cls, is_positive: Booleans, scores: Array, weights: Floats | None = None) -> Self:
        """Sort rows in memory, as a single band."""
        positives, negatives = band = Band.of(is_positive, scores, weights)
        totals = positives.weight_from(0).item(), negatives.weight_from(0).item()
        return cls([band], *totals, (positives.n_rows, negatives.n_rows), is_weighted=weights is not None)

    def _sum(self, function: Callable[[ClassScores, ClassScores], float]) -> float:
        """Add up a function of each band's positives and negatives."""
        return sum(function(*band) for band in self.bands)

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve, from exact counts of (positive, negative) pairs."""
        if not (self.positive_weight and self.negative_weight):
            return math.nan
        if self.is_weighted:  # Divide as we go, because a product of weights could overflow.

            def fractions_won(positives: ClassScores, negatives: ClassScores) -> float:
                return negatives.sum(lambda scores: positives.twice_weight_above(scores) / self.positive_weight)

            return min(1.0, self._sum(fractions_won) / (2 * self.negative_weight))
        # It is faster to look up the smaller class's scores among those of the larger class.
        twice_pairs = 2 * self.positive_weight * self.negative_weight
        if self.positive_weight < self.negative_weight:
            twice_lost = self._sum(lambda positives, negatives: positives.sum(negatives.twice_weight_above))
            return (twice_pairs - twice_lost) / twice_pairs
        return self._sum(lambda positives, negatives: negatives.sum(positives.twice_weight_above)) / twice_pairs

    def auc_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return DeLong's confidence interval for the AUC.

        For each row, take the fraction of the other class that scores higher. The variance of the AUC is the sum, over
        the two classes, of the variance of those fractions divided by the size of the class.
        """
        n_positives, n_negatives = self.positive_weight, self.negative_weight
        if min(n_positives, n_negatives) <= 1:
            return math.nan, math.nan

        def variance(own: ClassScores, n_own: float, other: ClassScores, n_other: float, mean: float) -> float:
            squares = own.sum(lambda scores: np.square(other.twice_weight_above(scores) / (2 * n_other) - mean))
            return squares / (n_own - 1) / n_own

        def band_sum(positives: ClassScores, negatives: ClassScores) -> float:
            negatives_variance = variance(negatives, n_negatives, positives, n_positives, auc)
            return negatives_variance + variance(positives, n_positives, negatives, n_negatives, 1 - auc)

        auc = self.auc
        margin = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(self._sum(band_sum))
        return max(0.0, auc - margin), min(1.0, auc + margin)

    @cached_property
    def average_precision(self) -> float:
        """The mean, over the positive rows, of the precision at their score."""

        def band_sum(positives: ClassScores, negatives: ClassScores) -> float:
            def precision(scores: Array) -> Floats:
                true_positives = positives.weight_at_least(scores)
                return true_positives / (true_positives + negatives.weight_at_least(scores))

            return positives.sum(precision)

        return float(ratio(self._sum(band_sum), self.positive_weight))

    def cuts_by_band(self, max_per_class: int | None = None) -> Iterator[Cuts]:
        """Yield each band's true and false positives, with every distinct score as a threshold.

        For a plot, `max_per_class` limits the thresholds to that many scores of each class, evenly spaced by rank.
        """
        n_below = list(self.n_rows)
        for band in self.bands:
            chosen = []
            for k, class_scores in enumerate(band):
                n_below[k] -= class_scores.n_rows
                if max_per_class and self.n_rows[k] > max_per_class:
                    ranks = np.linspace(0, self.n_rows[k] - 1, max_per_class).astype(int) - n_below[k]
                    chosen.append(
                        class_scores.scores.take(ranks[(ranks >= 0) & (ranks < class_scores.n_rows)], mode="clip")
                    )
                else:
                    chosen.append(class_scores.scores)
            yield band.cuts(*chosen)

    def cuts(self, max_per_class: int | None = None) -> Cuts:
        """Return the results of `cuts_by_band`, concatenated."""
        first, *others = self.cuts_by_band(max_per_class)
        return Cuts(*map(np.concatenate, zip(first, *others, strict=True))) if others else first

    def calibration(self, n_bins: int = 10) -> Calibration:
        """Return the calibration curve over bins of equal width, each of which includes its upper edge."""

        def by_bin(class_scores: ClassScores) -> Floats:
            inner_edges = np.linspace(0, 1, n_bins + 1)[1:-1]
            ends = [0, *class_scores.scores.searchsorted(inner_edges, "right"), len(class_scores.scores)]
            bins = [slice(start, stop) for start, stop in pairwise(ends)]
            bin_weights = [class_scores.sum(np.ones_like, rows) for rows in bins]
            probability_sums = [class_scores.sum(np.abs, rows) for rows in bins]
            return np.array([bin_weights, probability_sums])

        positive, negative = np.sum([list(map(by_bin, band)) for band in self.bands], axis=0)
        weights, sums = positive + negative
        is_nonempty = weights > 0
        return Calibration(
            predicted=sums[is_nonempty] / weights[is_nonempty],
            observed=positive[0, is_nonempty] / weights[is_nonempty],
            weights=weights[is_nonempty],
        )
