"""When to stop: an estimate, in standard errors, of how far the optimum still is."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.errors import FitError
from fastclf.models.lbfgs import dot
from fastclf.models.linear.hessian import Hessian
from fastclf.models.linear.objective import Objective, Point
from fastclf.models.linear.steps import least_curvature, steepest

ROUNDING_SIZE = 0.1
"""Newton's steps shrink fast once they are this small. If they do not, they are only rounding."""

HIDDEN = 30
"""By how much a part of the Hessian may understate a distance, where nothing else is known."""


class Solution(NamedTuple):
    coefs: Floats
    loss: float
    iterations: int
    error: float
    """About how many standard errors a coefficient may still be from the optimum; 0 if within the tolerance."""
    curvature: Hessian | None = None
    """The last one that was used."""


def first_point(objective: Objective, coefs: Floats) -> Point:
    point = objective.at(coefs)
    if point.value == np.inf:
        raise FitError("The loss overflows at the start. Divide the targets or the offsets by a constant.")
    return point


def tolerance(objective: Objective, tol: float) -> float:
    """`tol` standard errors, or less on few rows, so that the gradient too ends below tol / 100 per row."""
    means = objective.outcomes.totals / objective.weight
    return tol * min(1.0, np.sqrt(objective.weight / objective.family.step_curvature(means)) / 50)


def step_size(objective: Objective, point: Point, step: Floats, slope: float, curvature: Hessian) -> float:
    """A bound on the standard errors that the step moves any coefficient by.

    The Newton decrement is one. So is the step times the root of the Hessian's diagonal, which among
    very many coefficients is far the smaller. Neither counts for less than what one coefficient could gain alone.
    """
    size = np.sqrt(abs(slope))
    if not curvature.is_whole:
        roots = np.sqrt(np.maximum(curvature.diagonal, least_curvature(objective, point)))
        size = max(min(size, np.max(np.abs(step) * roots)), np.max(np.abs(steepest(objective, point)) / roots))
    return float(size / np.sqrt(objective.dispersion(point.loss)))


def is_tail(objective: Objective, step: Floats, slope: float, after: Point) -> bool:
    """Whether a Newton step slid down an exponential's tail, which leaves 1/e of the slope, and not into a bowl.

    That is how separation looks. So does an outlier, until its curvature stops hiding that of the other rows.
    """
    return dot(steepest(objective, after), step) < 0.2 * slope


def error_after(size: float, rate: float | None, curvature: Hessian) -> float:
    """The sum of all the steps after one of this size, if they keep shrinking at this rate."""
    if rate is None or size == 0:
        return size if curvature.is_whole else size * HIDDEN
    return size * min(max(rate / (1 - rate), 0.05), 1e3) if rate < 1 else size * 1e3


@dataclass
class Progress:
    sizes: list[float] = field(default_factory=list)
    """Of the steps that were taken."""
    n_discarded_hessians: int = 0
    """Since the last step."""

    def add(self, size: float) -> None:
        self.sizes.append(size)
        self.n_discarded_hessians = 0

    def rate(self, size: float, window: int) -> float | None:
        """The factor by which the steps up to this one have lately shrunk, each on the one before."""
        span = min(window, len(self.sizes))
        return (size / self.sizes[-span]) ** (1 / span) if span else None

    def is_rounding(self, size: float, is_newton: bool) -> bool:
        """Whether the steps have stopped shrinking, at a size where only rounding could stop them."""
        patience, limit = (2, ROUNDING_SIZE) if is_newton else (50, ROUNDING_SIZE / 1e4)
        return size < limit and len(self.sizes) > patience and self.sizes[-patience] <= size
