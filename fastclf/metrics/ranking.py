"""Each class's scores in order. Every curve, and every area under one, is read from these two lists."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from fastclf.arrays import Array, Booleans, Floats, Integers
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
class Side:
    """One class's scores, ascending."""

    scores: Array
    weights: Floats | None

    @cached_property
    def _weight_from(self) -> Floats:
        assert self.weights is not None
        return np.append(self.weights[::-1].cumsum()[::-1], 0.0)

    def weight_from(self, places: Integers | int) -> Array:
        """Of the scores at each place and after it."""
        return np.subtract(len(self.scores), places) if self.weights is None else self._weight_from[places]

    @cached_property
    def total(self) -> float:
        return self.weight_from(0).item()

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


@dataclass(frozen=True, eq=False)
class Ranking:
    positives: Side
    negatives: Side

    @classmethod
    def of(cls, is_positive: Booleans, scores: Array, weights: Floats | None = None) -> Self:
        dtype = np.promote_types(scores.dtype, {"f": "f4", "u": "u8"}.get(scores.dtype.kind, "i8"))
        scores = np.require(scores, dtype, ["C", "W"])  # Numba would compile again for other flags
        if weights is None:
            sides = [Side(own, None) for own in sorted_by_class(is_positive, scores)]
        else:
            chosen = (np.flatnonzero(own & (weights > 0)) for own in (is_positive, ~is_positive))
            orders = (rows[scores[rows].argsort(kind="stable")] for rows in chosen)
            sides = [Side(scores[order], weights[order]) for order in orders]
        if any(np.isnan(side.scores[-1:]).any() for side in sides):
            raise DataError("scores must be numbers, with no gaps.", row=int(np.isnan(scores).argmax()))
        return cls(*sides)

    @cached_property
    def auc(self) -> float:
        """From exact counts of pairs. The shorter list is ranked within the longer."""
        positives, negatives = self.positives, self.negatives
        if not (positives.total and negatives.total):
            return math.nan
        if positives.weights is not None:  # in shares, as a product of weights could overflow
            won = negatives.sum(lambda scores: positives.twice_above(scores) / positives.total)
            return min(1.0, won / (2 * negatives.total))
        twice_pairs = 2 * positives.total * negatives.total
        if len(positives.scores) < len(negatives.scores):
            return (twice_pairs - positives.sum(negatives.twice_above)) / twice_pairs
        return negatives.sum(positives.twice_above) / twice_pairs

    def auc_interval(self, level: float = 0.95) -> tuple[float, float]:
        """DeLong's: the variance of each row's share of the other class that outscores it, over its class's rows."""
        if min(self.positives.total, self.negatives.total) <= 1:
            return math.nan, math.nan

        def variance(own: Side, other: Side, mean: float) -> float:
            squares = own.sum(lambda scores: np.square(other.twice_above(scores) / (2 * other.total) - mean))
            return squares / (own.total - 1) / own.total

        both = variance(self.negatives, self.positives, self.auc) + variance(
            self.positives, self.negatives, 1 - self.auc
        )
        margin = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(both)
        return max(0.0, self.auc - margin), min(1.0, self.auc + margin)

    @cached_property
    def average_precision(self) -> float:
        """The mean, over the positive rows, of the precision at their score."""

        def precision(scores: Array) -> Floats:
            found = self.positives.at_least(scores)
            return found / (found + self.negatives.at_least(scores))

        return float(ratio(self.positives.sum(precision), self.positives.total))

    def cuts(self, most: int | None = None) -> Cuts:
        """At every distinct score or, for a plot, at no more than `most` of each class's, evenly by rank."""

        def chosen(scores: Array) -> Array:
            return scores[np.linspace(0, len(scores) - 1, most).astype(int)] if most and len(scores) > most else scores

        merged = np.sort(np.concatenate([chosen(self.positives.scores), chosen(self.negatives.scores)]), kind="stable")
        thresholds = merged[np.append(merged[1:] != merged[:-1], True)[: len(merged)]]
        return Cuts(thresholds[::-1], *(side.at_least(thresholds)[::-1] for side in (self.positives, self.negatives)))

    def calibration(self, n_bins: int = 10) -> Calibration:
        """Over bins of equal width, each of which includes its upper end."""

        def by_bin(side: Side) -> Floats:
            ends = [0, *side.scores.searchsorted(np.linspace(0, 1, n_bins + 1)[1:-1], "right"), len(side.scores)]
            return np.array([[side.sum(f, slice(*bin_)) for bin_ in pairwise(ends)] for f in (np.ones_like, np.abs)])

        positive = by_bin(self.positives)
        weights, sums = positive + by_bin(self.negatives)
        filled = weights > 0
        return Calibration(sums[filled] / weights[filled], positive[0, filled] / weights[filled], weights[filled])
