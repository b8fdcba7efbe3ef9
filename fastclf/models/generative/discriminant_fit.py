"""Fit a Gaussian to each class, with a covariance for each or one for all.

A *term* is a column of the design matrix: a numeric column, the constant, or a one-hot level of a categorical column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.distributions import whitening
from fastclf.errors import DataError, ParameterError, quote
from fastclf.kernels.threads import parallel_map, serial_blas
from fastclf.models.column_stats import ColumnStats, level_starts
from fastclf.models.generative.base import ClassPriors
from fastclf.models.generative.covariance import dependent_columns, floored, ledoit_wolf, shrunk
from fastclf.models.generative.discriminant import Discriminant
from fastclf.models.generative.scatter import Scatter
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Source

MAX_TERMS, MAX_ENTRIES = 5_000, 60_000_000
"""The most terms in one covariance, and the most entries in all of them together, which then take 480 MB."""

MIN_THREADED_TERMS = 100

SEPARATING_VARIANCE = 1e-6
"""The fraction of its total variance that a direction is given if the classes differ along it but none varies."""


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, after validation."""

    is_shared: bool
    """Whether the classes have one covariance (LDA), and not one each (QDA)."""
    class_priors: ClassPriors
    reg_param: float
    shrinkage: float | None
    """None means the Ledoit-Wolf estimate."""
    scale: bool
    tol: float
    pools_by_priors: bool
    """Whether the shared covariance weighs the classes by their priors, and not by their rows."""
    covariance_of: Callable[[Floats], Floats] | None = None
    """The user's estimate of a covariance, from one class's rows."""

    @property
    def is_pooled(self) -> bool:
        """Whether the fit needs only the sum of the classes' scatter matrices."""
        return self.is_shared and self.shrinkage is not None and not (self.pools_by_priors or self.covariance_of)


def fit(
    source: Source, schema: Schema, n_classes: int, settings: Settings, earlier: Discriminant | None = None
) -> Discriminant:
    """Fit these rows, together with those that an earlier model has seen."""
    is_pooled = settings.is_pooled if earlier is None else len(earlier.scatter.squares) == 1
    _refuse_shape(schema, 1 if is_pooled else n_classes)
    if is_pooled and not settings.is_pooled:
        raise ParameterError("priors or solver has changed since the first call to partial_fit. Call fit.")
    column_stats = ColumnStats.of(source, schema)
    column_stats = column_stats if earlier is None else earlier.terms.column_stats.merge(column_stats)
    column_stats.refuse_overflow([column.name for column in schema.numbers])
    terms = Terms.of(column_stats, schema, has_intercept=True, indicator_columns=np.empty(0, np.int64))
    with serial_blas:
        scatter = Scatter.of(source, terms, n_classes, is_pooled)
        if earlier is not None:
            means = earlier.scatter.means.copy()
            # A column that was entirely missing had no mean to impute until now.
            was_empty = np.flatnonzero(earlier.terms.column_stats.moments.present == 0)
            means[:, was_empty] = column_stats.moments.mean[was_empty]
            scatter = earlier.scatter._replace(means=means).merge(scatter)
        priors, rule = settings.class_priors.given(scatter.weights)
        estimate = _CovarianceEstimate(terms, scatter, settings)
        covariances, singular = (
            estimate.covariances(source, priors) if len(estimate.used) else estimate.empty_covariances()
        )
        matrices = np.array(_map_matrices(whitening, covariances))
        is_used = np.isin(np.arange(len(terms)), estimate.used)
        return Discriminant.of(priors, rule, terms, scatter, is_used, matrices, singular, estimate.is_regularised)


def _map_matrices(function: Callable[[Floats], Array], matrices: Any) -> list[Array]:
    """Apply a factorisation to each matrix, on several threads if they are large enough to gain by that."""
    return parallel_map(function, matrices) if len(matrices[0]) >= MIN_THREADED_TERMS else list(map(function, matrices))


def _submatrices(matrices: Floats, indices: Integers) -> Floats:
    """Return some ascending rows and the same columns of each matrix. Leading ones, the usual case, need no copy."""
    if len(indices) and indices[-1] == len(indices) - 1:
        return matrices[..., : len(indices), : len(indices)]
    return matrices[..., indices[:, None], indices]


def _refuse_shape(schema: Schema, n_matrices: int) -> None:
    """Raise if the input is sparse, or too wide for this many covariance matrices."""
    if schema.sparse_width:
        raise DataError("X is sparse, but discriminant analysis needs dense rows. Pass X.toarray(), or use NaiveBayes.")
    size = len(schema.numbers) + int(level_starts(schema)[-1])
    if size > (max_size := min(MAX_TERMS, int(np.sqrt(MAX_ENTRIES / n_matrices)))):
        widest = max(schema.categories, key=lambda column: column.n_codes, default=None)
        cause = f" ({quote(widest.name)} has {len(widest.levels):,} levels)" if widest else ""
        raise DataError(
            f"{n_matrices:,} covariance(s) can span up to {max_size:,} numeric columns and levels, "
            f"but X has {size:,}{cause}. Drop columns, or use logistic regression or naive Bayes."
        )


def _suggests_too_few_rows(dependent: Booleans) -> bool:
    """Return whether so many columns are dependent that the distinct rows are probably too few.

    Unlike a count of the rows, this is not misled by weights or repeated rows.
    """
    return bool(dependent.sum() >= max(3, len(dependent) / 10))


class _CovarianceEstimate:
    """Which terms a model can use, and their covariances."""

    def __init__(self, terms: Terms, scatter: Scatter, settings: Settings) -> None:
        self.terms = terms
        self.scatter = scatter
        self.settings = settings
        self.is_regularised = settings.reg_param > 0 or settings.shrinkage != 0 or bool(settings.covariance_of)
        self.tol = max(settings.tol, 1e-7)  # a covariance holds no finer detail
        # A weight of w counts as w rows, but weights that average below 1 do not reduce the number of rows.
        self.counts = scatter.weights * max(1, terms.column_stats.rows / terms.column_stats.weight)

        total = scatter.total
        is_used = terms.contrasts.copy()
        is_used[: terms.constant] = terms.column_stats.moments.std > 0
        used: Integers = np.flatnonzero(is_used & (total.diagonal() > 0))
        # A term that is constant in a class has a variance of 0, up to rounding. For a number, that is the rounding of
        # an imputed value. For a level, it is the larger rounding of the level's fraction of the rows.
        min_variances = total.diagonal() * np.where(np.arange(len(terms)) < terms.constant, 1e-28, 1e-11)
        self.has_too_few_rows = len(used) > self.counts.sum() - np.count_nonzero(self.counts)
        """Whether the rows are too few to span the terms. Any late column would then seem collinear."""
        if not (self.is_regularised or self.has_too_few_rows):
            # Classes that lie far apart make columns look alike, so a column must be collinear within the classes too.
            overall, within = _map_matrices(
                partial(dependent_columns, min_variances=min_variances[used], tol=self.tol),
                [_submatrices(each, used) for each in (total, scatter.within)],
            )
            self.has_too_few_rows = (
                _suggests_too_few_rows(overall) and within.sum() - overall.sum() >= np.count_nonzero(self.counts) - 1
            )
            used = used if self.has_too_few_rows else used[~(overall & within)]
        self.used = used
        self.total = total.diagonal()[used]
        self.min_variances = min_variances[used]
        self.within = _submatrices(scatter.within, used)
        self.typical_variances = np.where(
            self.within.diagonal() > self.min_variances, self.within.diagonal(), self.total
        )

    def empty_covariances(self) -> tuple[Floats, Booleans]:
        """Return the result of `covariances` for a model with no usable term."""
        count = 1 if self.settings.is_shared else len(self.counts)
        return np.zeros((count, 0, 0)), np.zeros((count, len(self.terms)), bool)

    def covariances(self, source: Source, priors: Floats) -> tuple[Floats, Booleans]:
        """Return the shared covariance or each class's, and for each a mask of the terms that made it singular."""
        settings, used = self.settings, self.used
        size = len(used)
        by_class = self._regularised(source)
        class_fractions = priors if settings.pools_by_priors else self.counts / self.counts.sum()
        pooled = by_class[0] if len(by_class) == 1 else np.tensordot(class_fractions, by_class, 1)
        singular = self.empty_covariances()[1]

        # Too few rows leave some directions with no variance. The floor acts like `size` more rows of typical variance.
        if (dependent := dependent_columns(pooled, self.min_variances, self.tol)).any():
            floor = size / (min(self.counts.sum(), size) + size) if self.has_too_few_rows else SEPARATING_VARIANCE
            pooled = floored(
                pooled, np.diag(self.typical_variances), int(dependent.sum()), floor, everywhere=self.has_too_few_rows
            )
        if settings.is_shared:
            singular[0, used] = dependent
            return pooled[None], singular
        find_dependent = partial(dependent_columns, min_variances=self.min_variances, tol=self.tol)
        for k, (count, dependent) in enumerate(zip(self.counts, _map_matrices(find_dependent, by_class), strict=True)):
            if dependent.any():
                if _suggests_too_few_rows(dependent & (by_class[k].diagonal() > self.min_variances)):
                    count = min(count, size)
                by_class[k] = floored(
                    by_class[k], pooled, int(dependent.sum()), floor=size / (count + size), everywhere=count <= size
                )
                singular[k, used] = dependent & (count > 0)
        return by_class, singular

    def _regularised(self, source: Source) -> Floats:
        """Return the sample covariances after `shrinkage` and `reg_param`."""
        settings, used = self.settings, self.used
        covariances = self.within[None] if len(self.scatter.squares) == 1 else _submatrices(self.scatter.by_class, used)
        units = np.where(settings.scale & (used < self.terms.constant), self.total, 1.0)
        if settings.covariance_of:
            rows = source.joined()
            matrix = self.terms.matrix(rows.table, len(self.terms)) / self.terms.all_factors + self.terms.all_centres
            by_class = (matrix[rows.targets == k][:, used] for k in range(len(self.counts)))
            covariances = np.array(list(map(settings.covariance_of, by_class)))
        elif settings.shrinkage is None:
            variances = np.einsum("kjj->kj", covariances)
            variances = np.where(variances > self.min_variances, variances, self.typical_variances)
            amounts = ledoit_wolf(source, self.terms, self.scatter, used, variances, self.counts)
            covariances = np.array(list(map(shrunk, covariances, variances, amounts)))
        elif settings.shrinkage:
            covariances = np.array([shrunk(covariance, units, settings.shrinkage) for covariance in covariances])
        covariances = (1 - settings.reg_param) * covariances
        np.einsum("kjj->kj", covariances)[:] += settings.reg_param * units
        return covariances
