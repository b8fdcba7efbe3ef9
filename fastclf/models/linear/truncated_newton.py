"""The truncated Newton method, for wide sparse problems with a penalty, such as text.

Each step minimises the objective's quadratic approximation roughly, without forming the Hessian: by conjugate gradients
under an L2 penalty, and by coordinate descent under an L1 penalty.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.models.lbfgs import dot
from fastclf.models.linear.newton import MAX_LINE_SEARCH_TRIES, SMALL_SCORE_CHANGE
from fastclf.models.linear.objective import Objective, Point
from fastclf.models.linear.progress import ROUNDING_SIZE, Progress, Solution, first_point, step_size, tolerance
from fastclf.models.linear.steps import line_search, pseudo_gradient, slope_along

LOOSEST_ACCURACY = 0.3
TIGHTEST_ACCURACY = 1e-3
"""The bounds on the fraction of the gradient that a step may leave, by the quadratic approximation."""


MAX_SLOPE_LEFT = 0.15
"""A step that ends with more than this fraction of its first slope, of either sign, has its length corrected."""


class StepFinder(Protocol):
    def step(self, point: Point, accuracy: float) -> tuple[Floats, Floats]:
        """Return a step that leaves the fraction `accuracy` of the gradient, and the Hessian's diagonal."""


def truncated_newton(objective: Objective, finder: StepFinder, coefs: Floats, tol: float, max_iter: int) -> Solution:
    """Minimise the objective from `coefs` to within `tol` standard errors."""
    point = first_point(objective, coefs)
    goal = tolerance(objective, tol)
    is_flat = _flatness_test(objective, tol)
    progress = Progress()
    accuracy = LOOSEST_ACCURACY
    size = np.inf
    for iteration in range(1, max_iter + 1):
        step, diagonal = finder.step(point, accuracy)
        slope = slope_along(objective, point, step)
        roots = np.sqrt(diagonal)
        size = step_size(objective, point, step, slope, roots)
        is_near = (size <= goal and is_flat(point)) or progress.is_rounding(size, is_newton=False)
        if is_near and _is_quadratic_over(objective, step):
            return Solution(point.coefs + step, point.loss, iteration, error=0.0)

        trial, _ = line_search(objective, point, step, slope, MAX_LINE_SEARCH_TRIES)
        if trial is None:
            return Solution(point.coefs, point.loss, iteration, error=0.0 if size < ROUNDING_SIZE / 100 else size)
        if not objective.has_lasso:
            trial = _nearer_the_minimum(objective, point, trial)

        # The next step should be shorter than this one by the factor by which the gradient fell.
        before, after = (pseudo_gradient(objective, each) / roots for each in (point, trial))
        rate = np.sqrt(dot(after, after) / max(dot(before, before), 1e-300))
        next_size = max(rate * size, np.abs(after).max() / np.sqrt(objective.dispersion(trial.loss)))
        if (
            next_size <= goal
            and is_flat(trial)
            and not objective.has_lasso
            and _is_quadratic_over(objective, rate * step)
        ):
            return Solution(trial.coefs, trial.loss, iteration, error=0.0)
        accuracy = _next_accuracy(rate, next_size / goal if goal else np.inf)
        progress.add(size)
        point = trial
    return Solution(point.coefs, point.loss, max_iter, size)


def _flatness_test(objective: Objective, tol: float) -> Callable[[Point], bool]:
    """Return a test of whether the mean gradient, in standardised units, is well below tol / 100 for every term.

    That does not follow from a short step here, because the penalty alone decides a rare word's standard error.
    """
    variances = objective.terms.variances
    limits = tol / 300 * objective.weight * np.sqrt(np.where(variances > 0, variances, 1))
    return lambda point: bool(
        (np.abs(pseudo_gradient(objective, point)) <= limits * np.sqrt(objective.dispersion(point.loss))).all()
    )


def _is_quadratic_over(objective: Objective, step: Floats) -> bool:
    return objective.family.is_quadratic or objective.terms.max_score_change(step) < SMALL_SCORE_CHANGE


def _nearer_the_minimum(objective: Objective, point: Point, trial: Point) -> Point:
    """Lengthen or shorten a step by the secant method, if much of the slope is left. A pass costs less than a step."""
    step = trial.coefs - point.coefs
    left = dot(trial.gradient, step) / min(dot(point.gradient, step), -1e-300)
    if abs(left) < MAX_SLOPE_LEFT:
        return trial
    second = objective.at(point.coefs + step * (1 + 2 * left if left > 0 else 1 / (1 - left)))
    return second if second.value < trial.value else trial


def _next_accuracy(rate: float, shortfall: float) -> float:
    """Choose how accurately to find the next step, by Eisenstat and Walker's second rule.

    The last step multiplied the gradient by `rate`, and the steps must still shrink about `shortfall` times. A step
    need be no more accurate than the quadratic approximation is, nor than it takes to reach the tolerance.
    """
    return min(max(rate**2, 0.5 / max(shortfall, 1), TIGHTEST_ACCURACY), LOOSEST_ACCURACY)
