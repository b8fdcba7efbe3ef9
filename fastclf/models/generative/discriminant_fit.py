"""Fit a Gaussian to each class, with a covariance each or one for all."""

from dataclasses import dataclass

import numpy as np

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.distributions import whitening
from fastclf.errors import DataError, ParameterError, quote
from fastclf.kernels.threads import serial_blas
from fastclf.models.column_stats import ColumnStats, level_starts
from fastclf.models.generative.base import ClassPriors
from fastclf.models.generative.covariance import dependent_columns, floored, ledoit_wolf, shrunk
from fastclf.models.generative.discriminant import Discriminant
from fastclf.models.generative.scatter import Scatter
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Source

MAX_TERMS, MAX_ENTRIES = 5_000, 60_000_000
"""In one covariance, and in all of them together, which then take 480 MB."""

SHARP = 1e-6
"""The share of its whole variance that is given to a direction in which no class varies, though the classes differ."""


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, checked."""

    is_shared: bool
    belief: ClassPriors
    reg_param: float
    shrinkage: float | None
    """None for Ledoit and Wolf's."""
    scale: bool
    tol: float
    pools_by_priors: bool
    """Whether the shared covariance weighs the classes by their priors, and not by their rows."""

    @property
    def is_pooled(self) -> bool:
        """Whether the sum of the classes' scatters is enough."""
        return self.is_shared and self.shrinkage is not None and not self.pools_by_priors


def fit(
    source: Source, schema: Schema, n_classes: int, settings: Settings, earlier: Discriminant | None = None
) -> Discriminant:
    """Fit these rows, together with those that an earlier model has seen."""
    is_pooled = settings.is_pooled if earlier is None else len(earlier.scatter.squares) == 1
    _refuse_shape(schema, 1 if is_pooled else n_classes)
    if is_pooled and not settings.is_pooled:
        raise ParameterError("priors and solver have changed since the first call to partial_fit. Call fit.")
    column_stats = ColumnStats.of(source, schema)
    column_stats = column_stats if earlier is None else earlier.terms.column_stats.merge(column_stats)
    column_stats.refuse_overflow([column.name for column in schema.numbers])
    terms = Terms.of(column_stats, schema, has_intercept=True, indicator_columns=np.empty(0, np.int64))
    with serial_blas:
        scatter = Scatter.of(source, terms, n_classes, is_pooled)
        if earlier is not None:
            means, was_empty = (
                earlier.scatter.means.copy(),
                np.flatnonzero(earlier.terms.column_stats.moments.present == 0),
            )
            means[:, was_empty] = column_stats.moments.mean[was_empty]  # those gaps had no mean to take until now
            scatter = earlier.scatter._replace(means=means).merge(scatter)
        priors, rule = settings.belief.given(scatter.weights)
        estimate = _Estimate(terms, scatter, settings)
        covariances, singular = estimate.covariances(source, priors) if len(estimate.used) else estimate.nothing()
        matrices = np.array([whitening(covariance) for covariance in covariances])
        is_used = np.isin(np.arange(len(terms)), estimate.used)
        return Discriminant.of(priors, rule, terms, scatter, is_used, matrices, singular, estimate.is_regularised)


def _refuse_shape(schema: Schema, n_matrices: int) -> None:
    if schema.sparse_width:
        raise DataError("X is sparse, but discriminant analysis needs dense rows. Pass X.toarray(), or use NaiveBayes.")
    size = len(schema.numbers) + int(level_starts(schema)[-1])
    if size > (most := min(MAX_TERMS, int(np.sqrt(MAX_ENTRIES / n_matrices)))):
        widest = max(schema.categories, key=lambda column: column.n_codes, default=None)
        cause = f" ({quote(widest.name)} has {len(widest.levels):,} levels)" if widest else ""
        raise DataError(
            f"{n_matrices:,} covariance(s) can span up to {most:,} numbers and levels, but X has {size:,}{cause}. "
            "Drop columns, or use logistic regression or naive Bayes."
        )


def _are_many(dependent: Booleans) -> bool:
    """So many dependent columns are a sign of too few distinct rows, whatever weights or repeats those have."""
    return bool(dependent.sum() >= max(3, len(dependent) / 10))


class _Estimate:
    """Which terms a model can use, and their covariances."""

    def __init__(self, terms: Terms, scatter: Scatter, settings: Settings) -> None:
        self.terms, self.scatter, self.settings = terms, scatter, settings
        self.is_regularised = settings.reg_param > 0 or settings.shrinkage != 0
        self.tol = max(settings.tol, 1e-7)  # a covariance holds no finer detail
        # A weight counts as so many rows, but weights that are scaled down do not make the rows fewer.
        self.counts = scatter.weights * max(1, terms.column_stats.rows / terms.column_stats.weight)

        total, is_used = scatter.total, terms.contrasts.copy()
        is_used[: terms.constant] = terms.column_stats.moments.deviation > 0
        used: Integers = np.flatnonzero(is_used & (total.diagonal() > 0))
        # A number that is constant in a class has a variance of 0, or of a gap's rounding; a level, of a share's.
        least = total.diagonal() * np.where(np.arange(len(terms)) < terms.constant, 1e-28, 1e-11)
        self.is_short = len(used) > self.counts.sum() - np.count_nonzero(self.counts)
        """Whether the rows are too few to span the terms. Any late column would then seem redundant."""
        if not (self.is_regularised or self.is_short):
            # Classes that lie far apart make columns look alike, so one must be redundant within them too.
            overall, within = (
                dependent_columns(each[np.ix_(used, used)], least[used], self.tol) for each in (total, scatter.within)
            )
            self.is_short = _are_many(overall) and within.sum() - overall.sum() >= np.count_nonzero(self.counts) - 1
            used = used if self.is_short else used[~(overall & within)]
        self.used, self.total, self.least = used, total.diagonal()[used], least[used]
        self.within = scatter.within[np.ix_(used, used)]
        self.typical = np.where(self.within.diagonal() > self.least, self.within.diagonal(), self.total)

    def nothing(self) -> tuple[Floats, Booleans]:
        count = 1 if self.settings.is_shared else len(self.counts)
        return np.zeros((count, 0, 0)), np.zeros((count, len(self.terms)), bool)

    def covariances(self, source: Source, priors: Floats) -> tuple[Floats, Booleans]:
        """One, or one for each class; and for each, the terms that made it singular."""
        settings, used, size = self.settings, self.used, len(self.used)
        own = self._regularised(source)
        shares = priors if settings.pools_by_priors else self.counts / self.counts.sum()
        pooled = own[0] if len(own) == 1 else np.tensordot(shares, own, 1)
        singular = self.nothing()[1]

        # Too few rows leave directions unmeasured, and those borrow as if from `size` typical rows.
        if (flat := dependent_columns(pooled, self.least, self.tol)).any():
            floor = size / (min(self.counts.sum(), size) + size) if self.is_short else SHARP
            pooled = floored(pooled, np.diag(self.typical), int(flat.sum()), floor, self.is_short)
        if settings.is_shared:
            singular[0, used] = flat
            return pooled[None], singular
        for k, count in enumerate(self.counts):
            if (flat := dependent_columns(own[k], self.least, self.tol)).any():
                count = min(count, size) if _are_many(flat & (own[k].diagonal() > self.least)) else count
                own[k] = floored(own[k], pooled, int(flat.sum()), size / (count + size), count <= size)
                singular[k, used] = flat & (count > 0)
        return own, singular

    def _regularised(self, source: Source) -> Floats:
        settings, used = self.settings, self.used
        own = self.within[None] if len(self.scatter.squares) == 1 else self.scatter.by_class[:, used[:, None], used]
        units = np.where(settings.scale & (used < self.terms.constant), self.total, 1.0)
        if settings.shrinkage is None:
            variances = np.einsum("kjj->kj", own)
            variances = np.where(variances > self.least, variances, self.typical)
            amounts = ledoit_wolf(source, self.terms, self.scatter, used, variances, self.counts)
            own = np.array(list(map(shrunk, own, variances, amounts)))
        elif settings.shrinkage:
            own = np.array([shrunk(covariance, units, settings.shrinkage) for covariance in own])
        return (1 - settings.reg_param) * own + np.diag(settings.reg_param * units)
