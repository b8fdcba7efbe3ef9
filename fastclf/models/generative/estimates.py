"""From stats to each family's parameters, smoothed."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.data.table import FIRST_LEVEL, MISSING
from fastclf.models.generative.columns import BERNOULLI, GAUSSIAN, MULTINOMIAL, POISSON, Columns
from fastclf.models.generative.sufficient_stats import SufficientStats

MIN_SMOOTHING = 1e-30
"""So that, even with no smoothing, a class in which a number is constant has a density."""


def smoothed(counts: Floats, extra: Floats | float, totals: Floats, more: Floats | float, alpha: float) -> Floats:
    """The logarithm of (counts + α extra) / (totals + α more), as ``[finite, order]``: finite + order · log α.

    The order is 0 unless α is, and then it says how surely the ratio is 0. Orders add up as logarithms do. So
    where a row is impossible in every class, those of the least order still share it, as in the limit of small α.
    """
    above, below = np.broadcast_arrays(counts + alpha * extra, totals + alpha * more)
    ratio = np.where(above > 0, above, extra) / np.where(below > 0, below, more)
    return np.array([np.log(ratio), (above <= 0) * 1.0 - (below <= 0)])


def plain(logs: Floats) -> Floats:
    """What `smoothed` gave, as ordinary logarithms."""
    return np.where(logs[1] > 0, -np.inf, logs[0])


@dataclass(frozen=True, eq=False)
class Estimates:
    """Logarithms are as `smoothed` gives them, with a line for each class."""

    columns: Columns
    stats: SufficientStats
    code_starts: Integers
    alpha: float
    extras: Floats
    """For each number or sparse column, what α is multiplied by."""
    var_smoothing: float

    @cached_property
    def overall(self) -> tuple[Floats, Floats]:
        return self.stats.overall()

    @cached_property
    def varying(self) -> Integers:
        """The Gaussian numbers, less those that are constant, which say nothing of the class."""
        gaussian = self.columns.places[GAUSSIAN]
        return gaussian[self.overall[1][gaussian] > 0]

    @cached_property
    def gaussians(self) -> tuple[Floats, Floats]:
        """Each number's mean and variance. A class that has no value of it takes those of all the rows."""
        stats, (mean, variance) = self.stats, self.overall
        has_values = stats.present > 0
        variances = np.where(has_values, stats.squares / np.where(has_values, stats.present, 1), variance)
        return np.where(has_values, stats.means, mean), variances + max(self.var_smoothing, MIN_SMOOTHING) * variance

    @cached_property
    def counts(self) -> tuple[Floats, Floats]:
        """For each column of counts, the a and c of its log-probability a x + c, apart from any factorials."""
        totals, places, alpha = self.stats.totals, self.columns.places, self.alpha
        present = self.stats.weights[:, None] + np.zeros_like(totals)
        present[:, : self.columns.n_numbers] = self.stats.present
        slopes, constants = np.zeros((2, 2, *totals.shape))
        if len(places[GAUSSIAN]) == totals.shape[1]:
            return slopes, constants

        own = places[BERNOULLI]
        ones, rows, extra = totals[:, own], present[:, own], self.extras[own]
        noughts = np.where(rows - ones > 1e-12 * rows, rows - ones, 0)  # weights may be added up in another order
        constants[..., own] = smoothed(noughts, extra, rows, 2 * extra, alpha)
        slopes[..., own] = smoothed(ones, extra, rows, 2 * extra, alpha) - constants[..., own]

        own = places[POISSON]  # each class gets α more rows, at the column's mean
        events, rows, extra = totals[:, own], present[:, own], self.extras[own]
        mean = np.where(events.any(axis=0), events.sum(axis=0), 1) / np.where(rows.any(axis=0), rows.sum(axis=0), 1)
        slopes[..., own] = smoothed(events, extra * mean, rows, extra, alpha)
        constants[0][:, own] = -np.exp(plain(slopes[..., own]))

        for own in self.columns.in_groups(MULTINOMIAL):
            words, extra = totals[:, own], self.extras[own]
            slopes[..., own] = smoothed(words, extra, words.sum(axis=1, keepdims=True), extra.sum(), alpha)
        return slopes, constants

    @cached_property
    def levels(self) -> Floats:
        """The log-probability of each code. One that is no level is skipped, and so has 0."""
        logs = np.zeros((2, *self.stats.levels.shape))
        for start, stop in pairwise(self.code_starts):
            codes = self.known_codes(start, stop)
            counts = self.stats.levels[:, codes]
            logs[..., codes] = smoothed(counts, 1.0, counts.sum(axis=1, keepdims=True), len(codes), self.alpha)
        return logs

    def known_codes(self, start: int, stop: int) -> Integers:
        """One category's levels, and then its gap if training had any."""
        gap = [start + MISSING] if self.stats.levels[:, start + MISSING].any() else []
        return np.array([*range(start + FIRST_LEVEL, stop), *gap], np.int64)
