"""When to stop: an estimate, in standard errors, of how far the optimum still is."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.errors import FitError
from fastclf.models.lbfgs import dot
from fastclf.models.linear.hessian import Hessian
from fastclf.models.linear.objective import Objective, Point
from fastclf.models.linear.steps import diagonal_floor, pseudo_gradient

ROUNDING_SIZE = 0.1
"""Newton steps shrink fast below this many standard errors. If they do not, they are only rounding error."""

PARTIAL_HESSIAN_MARGIN = 30
"""The factor by which a partial Hessian may understate the distance to the optimum, if nothing else is known."""


class Solution(NamedTuple):
    coefs: Floats
    loss: float
    iterations: int
    error: float
    """About how many standard errors a coefficient may still be from the optimum; 0 if within the tolerance."""
    hessian: Hessian | None = None
    """The last Hessian that the solver used."""


def first_point(objective: Objective, coefs: Floats) -> Point:
    """Evaluate the objective at the starting coefficients, and raise `FitError` if it overflows."""
    point = objective.at(coefs)
    if point.value == np.inf:
        raise FitError("The loss overflows at the start. Divide the targets or the offsets by a constant.")
    return point


def tolerance(objective: Objective, tol: float) -> float:
    """Return the tolerance in standard errors: `tol`, or less on few rows to get the mean gradient below tol / 100."""
    means = objective.target_sums.totals / objective.weight
    return tol * min(1.0, np.sqrt(objective.weight / objective.family.typical_second_derivative(means)) / 50)


def diagonal_roots(objective: Objective, point: Point, hessian: Hessian) -> Floats | None:
    """Return what `step_size` needs of a partial Hessian, or None for a full one."""
    return None if hessian.is_full else np.sqrt(np.maximum(hessian.diagonal, diagonal_floor(objective, point)))


def step_size(objective: Objective, point: Point, step: Floats, slope: float, roots: Floats | None) -> float:
    """Return a bound on the number of standard errors by which the step moves any coefficient.

    The Newton decrement is one bound. So is the step times `roots`, the square roots of the Hessian's diagonal, which
    is far smaller when there are very many coefficients. They are given if the step is not from the full Hessian, and
    the result is then at least the step that any one coefficient would take alone.
    """
    size = np.sqrt(abs(slope))
    if roots is not None:
        size = max(min(size, np.max(np.abs(step) * roots)), np.max(np.abs(pseudo_gradient(objective, point)) / roots))
    return float(size / np.sqrt(objective.dispersion(point.loss)))


def is_tail(objective: Objective, step: Floats, slope: float, after: Point) -> bool:
    """Tell whether a Newton step slid down an exponential tail, which leaves 1/e of the slope, and not to a minimum.

    Separation looks like this. So does an outlier, while its part of the Hessian hides that of the other rows.
    """
    return dot(pseudo_gradient(objective, after), step) < 0.2 * slope


def error_after(size: float, rate: float | None, hessian: Hessian) -> float:
    """Estimate the distance left after a step of this size: the sum of all later steps, if they shrink at this rate."""
    if rate is None or size == 0:
        return size if hessian.is_full else size * PARTIAL_HESSIAN_MARGIN
    return size * min(max(rate / (1 - rate), 0.05), 1e3) if rate < 1 else size * 1e3


@dataclass
class Progress:
    """The record of a solver's steps, which shows how fast it converges."""

    sizes: list[float] = field(default_factory=list)
    """The size of each step that was taken, in standard errors."""
    n_discarded_hessians: int = 0
    """The number of Hessians that were discarded since the last step."""

    def add(self, size: float) -> None:
        self.sizes.append(size)
        self.n_discarded_hessians = 0

    def rate(self, size: float, window: int) -> float | None:
        """Return the geometric mean ratio of a step's size to the one before, over the last `window` steps."""
        span = min(window, len(self.sizes))
        return (size / self.sizes[-span]) ** (1 / span) if span else None

    def is_rounding(self, size: float, is_newton: bool) -> bool:
        """Tell whether the steps have stopped shrinking, at a size where only rounding could stop them."""
        patience, limit = (2, ROUNDING_SIZE) if is_newton else (50, ROUNDING_SIZE / 1e4)
        return size < limit and len(self.sizes) > patience and self.sizes[-patience] <= size
