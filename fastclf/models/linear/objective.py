"""What a fit minimises: Σ weight · loss + Σ ridge · w² / 2 + Σ lasso · |w|, over the free coefficients.

That is scikit-learn's objective divided by C. A *term* is a column of the design matrix, and a *score* is a linear
predictor, of which softmax has one per class.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Booleans, Floats, kernel_ready
from fastclf.kernels.linear.design import offsets_for_kernel
from fastclf.kernels.linear.gradient import Response, loss_and_gradient
from fastclf.models.lbfgs import dot
from fastclf.models.linear.families import Family, TargetSums
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Batch, Source

NO_WEIGHTS = kernel_ready(np.empty(0))


class Penalty(NamedTuple):
    """The L2 (ridge) and L1 (lasso) strengths of each term, as column vectors."""

    ridge: Floats
    lasso: Floats

    @classmethod
    def of(cls, units: Floats, C: float, l1_ratio: float) -> "Penalty":
        """Build the penalty. Each coefficient is multiplied by its entry of `units` before it is penalised."""
        units = np.minimum(units, 1e100)[:, None]
        return cls((1 - l1_ratio) / C * units * units, l1_ratio / C * units)


class Point(NamedTuple):
    """The objective, evaluated at some coefficients."""

    coefs: Floats
    value: float
    gradient: Floats
    """The gradient of the loss and the L2 penalty. It is 0 for a coefficient that is not free."""
    loss: float


@dataclass(frozen=True, eq=False)
class Objective:
    source: Source
    terms: Terms
    family: Family
    target_sums: TargetSums
    free: Booleans
    """``free[term, score]`` says which coefficients are fitted. The others stay 0."""
    penalty: Penalty
    n_rows: int

    @property
    def weight(self) -> float:
        """The total weight of the rows."""
        return self.terms.column_stats.weight

    @cached_property
    def has_lasso(self) -> bool:
        return bool(self.penalty.lasso.any())

    @cached_property
    def has_penalty(self) -> bool:
        return self.has_lasso or bool(self.penalty.ridge.any())

    @cached_property
    def _shiftable(self) -> list[slice]:
        """The terms of each categorical column for which a constant can move from all its levels to the intercept."""
        if self.has_lasso or not self.terms.has_intercept:
            return []
        is_free = self.free.sum(axis=1) > 0
        occurring = self.terms.occurring
        return [codes for codes in self.terms.categories if np.array_equal(is_free[codes], occurring[codes])]

    @cached_property
    def _has_free_class_mean(self) -> bool:
        """Whether adding the same coefficients to every class is allowed. It changes no prediction."""
        return self.free.shape[1] > 1 and bool(self.free.any(axis=0).all())

    def balanced(self, coefs: Floats) -> Floats:
        """Return the coefficients that give the same predictions as these, with the smallest L2 penalty.

        Only the penalty tells such coefficients apart, so a solver would creep along those directions. Taking the
        penalty of the balanced coefficients instead makes the directions exactly flat, and changes no optimum.
        """
        coefs = coefs.copy()
        for codes in self._shiftable:
            shift = coefs[codes].sum(axis=0, where=self.free[codes]) / self.terms.occurring[codes].sum()
            coefs[codes] -= shift * self.free[codes]
            coefs[self.terms.constant] += shift
        if self._has_free_class_mean:
            rows = [self.terms.constant] if self.has_lasso else slice(None)
            coefs[rows] -= coefs[rows] @ np.full((coefs.shape[1], 1), 1 / coefs.shape[1])
        return coefs

    def lasso(self, coefs: Floats) -> float:
        """Return the value of the L1 penalty."""
        return float(np.sum(self.penalty.lasso * np.abs(coefs))) if self.has_lasso else 0.0

    def batch_loss(self, batch: Batch, coefs: Floats) -> tuple[float, Floats]:
        weights = NO_WEIGHTS if batch.weights is None else kernel_ready(batch.weights)
        response = Response(kernel_ready(batch.targets), weights, offsets_for_kernel(batch.offsets))
        return loss_and_gradient(self.family.loss, self.terms.design(batch.table), response, coefs)

    def at(self, coefs: Floats) -> Point:
        """Evaluate the objective and its gradient in one pass over the rows. The value is inf if anything overflows."""
        with np.errstate(over="ignore", invalid="ignore"):
            loss, gradient = self.source.fold(
                lambda batch: self.batch_loss(batch, coefs), lambda a, b: (a[0] + b[0], a[1] + b[1])
            )
            balanced = self.balanced(coefs)
            ridge_gradient = self.penalty.ridge * balanced
            value = loss + dot(ridge_gradient, balanced) / 2 + self.lasso(coefs)
            gradient = (gradient + ridge_gradient) * self.free
            return Point(coefs, value if np.isfinite(value + gradient.sum()) else np.inf, gradient, loss)

    def start(self) -> Floats:
        """Return the starting coefficients: intercepts that match the mean target, and 0 for the rest."""
        coefs = np.zeros(self.free.shape)
        scores = self.family.link(self.target_sums.totals / self.weight) - self.target_sums.offsets / self.weight
        coefs[self.terms.constant] = scores
        return self.constrained(coefs)

    def constrained(self, coefs: Floats) -> Floats:
        """Return the coefficients relative to any reference class, with those that are not free set to 0."""
        is_reference = self.free.sum(axis=0) == 0
        if len(is_reference) > 1 and is_reference.any():
            coefs = coefs - coefs[:, [is_reference.argmax()]]
        return coefs * self.free

    def deviance(self, loss: float) -> float:
        return max(2 * (loss - self.target_sums.saturated), 0.0)

    def dispersion(self, loss: float) -> float:
        """Return a rough dispersion, for measuring steps in standard errors. It is never as small as rounding error."""
        if not self.family.has_dispersion:
            return 1.0
        if self.family.is_quadratic:
            return max(self.deviance(loss), 1e-18 * self.target_sums.squares, 1e-300) / self.weight
        return min(max(self.deviance(loss) / self.weight, 1e-12), 10)  # more only means a poor start
