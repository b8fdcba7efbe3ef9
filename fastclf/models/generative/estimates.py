"""Turn naive Bayes's sufficient statistics into the smoothed parameters of each distribution."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.data.table import FIRST_LEVEL, MISSING
from fastclf.models.generative.columns import BERNOULLI, GAUSSIAN, MULTINOMIAL, POISSON, Columns
from fastclf.models.generative.sufficient_stats import SufficientStats

MIN_SMOOTHING = 1e-30
"""The least `var_smoothing` that is applied, so that a class in which a column is constant still has a density."""

CONSTANT_VARIANCE = 0.01
"""A class in which a column is constant gets this fraction of the column's overall variance. With next to none, any
other value would rule the class out, whatever the other columns say, as stray pixels do in handwritten digits.
"""

ROUNDING_VARIANCE = 1e-30
"""A variance below this fraction of the squared mean is only rounding error."""


def smoothed(
    counts: Floats, extra: Floats | float, totals: Floats, total_extra: Floats | float, alpha: float
) -> Floats:
    """Return the logarithm of (counts + α extra) / (totals + α total_extra), as the pair ``[finite, order]``.

    The pair stands for finite + order · log α. The order is 0 unless α is 0, and then it is the power of α with which
    the ratio vanishes. Orders add up as logarithms do. So if a row is impossible in every class, the classes of the
    lowest order still divide the probability among them, as in the limit of small α.
    """
    numerator, denominator = np.broadcast_arrays(counts + alpha * extra, totals + alpha * total_extra)
    ratio = np.where(numerator > 0, numerator, extra) / np.where(denominator > 0, denominator, total_extra)
    return np.array([np.log(ratio), (numerator <= 0) * 1.0 - (denominator <= 0)])


def plain_logs(logs: Floats) -> Floats:
    """Convert the ``[finite, order]`` pairs of `smoothed` to ordinary logarithms."""
    return np.where(logs[1] > 0, -np.inf, logs[0])


@dataclass(frozen=True, eq=False)
class Estimates:
    """The parameters of a naive Bayes model, with a row for each class.

    Logarithms are the ``[finite, order]`` pairs that `smoothed` returns.
    """

    columns: Columns
    stats: SufficientStats
    code_starts: Integers
    alpha: float
    extras: Floats
    """For each numeric or sparse column, a multiplier of α."""
    var_smoothing: float
    constant_variance: float

    @cached_property
    def overall(self) -> tuple[Floats, Floats]:
        """Each numeric column's mean and variance over all the classes."""
        return self.stats.overall()

    @cached_property
    def varying(self) -> Integers:
        """The indices of the Gaussian columns, except constant ones, which say nothing about the class."""
        gaussian = self.columns.by_family[GAUSSIAN]
        return gaussian[self.overall[1][gaussian] > 0]

    @cached_property
    def gaussians(self) -> tuple[Floats, Floats]:
        """Each numeric column's mean and smoothed variance.

        A class with no value in a column takes those of all rows.
        """
        stats = self.stats
        mean, variance = self.overall
        has_values = stats.present > 0
        variances = np.where(has_values, stats.squares / np.where(has_values, stats.present, 1), variance)
        is_constant = variances <= ROUNDING_VARIANCE * np.square(stats.means) + MIN_SMOOTHING * variance
        added = np.maximum(max(self.var_smoothing, MIN_SMOOTHING), self.constant_variance * is_constant)
        return np.where(has_values, stats.means, mean), variances + added * variance

    @cached_property
    def counts(self) -> tuple[Floats, Floats]:
        """For each column of counts, the slope a and constant c of its log-probability a x + c, without factorials."""
        totals = self.stats.totals
        by_family = self.columns.by_family
        alpha = self.alpha
        present = self.stats.weights[:, None] + np.zeros_like(totals)
        present[:, : self.columns.n_numbers] = self.stats.present
        slopes, constants = np.zeros((2, 2, *totals.shape))
        if len(by_family[GAUSSIAN]) == totals.shape[1]:
            return slopes, constants

        chosen = by_family[BERNOULLI]
        ones, rows, extra = totals[:, chosen], present[:, chosen], self.extras[chosen]
        zeros = np.where(rows - ones > 1e-12 * rows, rows - ones, 0)  # weights may be added up in another order
        constants[..., chosen] = smoothed(zeros, extra, rows, 2 * extra, alpha)
        slopes[..., chosen] = smoothed(ones, extra, rows, 2 * extra, alpha) - constants[..., chosen]

        chosen = by_family[POISSON]  # each class gets α more rows, at the column's mean
        events, rows, extra = totals[:, chosen], present[:, chosen], self.extras[chosen]
        mean = np.where(events.any(axis=0), events.sum(axis=0), 1) / np.where(rows.any(axis=0), rows.sum(axis=0), 1)
        slopes[..., chosen] = smoothed(events, extra * mean, rows, extra, alpha)
        constants[0][:, chosen] = -np.exp(plain_logs(slopes[..., chosen]))

        for chosen in self.columns.in_groups(MULTINOMIAL):
            words, extra = totals[:, chosen], self.extras[chosen]
            slopes[..., chosen] = smoothed(words, extra, words.sum(axis=1, keepdims=True), extra.sum(), alpha)
        return slopes, constants

    @cached_property
    def levels(self) -> Floats:
        """The log-probability of each category code. It is 0 for a code that training lacked, which is skipped."""
        logs = np.zeros((2, *self.stats.levels.shape))
        for start, stop in pairwise(self.code_starts):
            codes = self.known_codes(start, stop)
            counts = self.stats.levels[:, codes]
            logs[..., codes] = smoothed(counts, 1.0, counts.sum(axis=1, keepdims=True), len(codes), self.alpha)
        return logs

    def known_codes(self, start: int, stop: int) -> Integers:
        """Return the codes of one column's levels, and then its code for a missing value if training had any."""
        missing = [start + MISSING] if self.stats.levels[:, start + MISSING].any() else []
        return np.array([*range(start + FIRST_LEVEL, stop), *missing], np.int64)
