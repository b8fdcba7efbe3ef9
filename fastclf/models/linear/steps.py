"""From a gradient and a curvature to a step, and along the step to a lower point."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from fastclf.core.arrays import Floats
from fastclf.kernels.linear.lasso import coordinate_descent
from fastclf.models.lbfgs import History, backtrack, dot
from fastclf.models.linear.hessian import Hessian, cholesky
from fastclf.models.linear.objective import Objective, Point

STRIDE = 10
"""How far a step may move a score by way of one term, unless that term gives a larger score already."""


def steepest(objective: Objective, point: Point) -> Floats:
    """The gradient with the lasso's part. At a coefficient of 0, it is the subgradient nearest to 0."""
    if not objective.has_lasso:
        return point.gradient
    lasso = objective.penalty.lasso
    at_zero = np.clip(-point.gradient, -lasso, lasso)
    return point.gradient + np.where(point.coefs == 0, at_zero, lasso * np.sign(point.coefs))


def least_curvature(objective: Objective, point: Point) -> Floats | float:
    """What keeps each coefficient's own Newton step within a stride.

    Rows that are predicted with certainty, rightly or not, have next to no curvature, and a step from that
    would be astronomical.
    """
    if objective.family.is_quadratic:
        return 0.0
    return (
        np.abs(steepest(objective, point))
        * objective.free
        / np.maximum(STRIDE / objective.terms.extents, np.abs(point.coefs))
    )


def moved(objective: Objective, point: Point, step: Floats, curvature: Hessian) -> Floats:
    """Where a step leads. Under a lasso, an L-BFGS step takes no coefficient across 0 (as in OWL-QN)."""
    coefs = point.coefs + step
    if objective.has_lasso and not curvature.is_whole:
        sides = np.where(point.coefs == 0, -point.gradient, point.coefs)
        coefs[(coefs * sides < 0) & (objective.penalty.lasso > 0)] = 0
    return coefs


def propose(
    objective: Objective, point: Point, curvature: Hessian, history: History | None = None
) -> tuple[Floats, float]:
    """A step, and the slope of the objective along it."""
    if objective.has_lasso and curvature.is_whole:
        step = _proximal_newton(objective, point, curvature)
        growth = np.sum(objective.penalty.lasso * (np.abs(point.coefs + step) - np.abs(point.coefs)))
        return step, dot(point.gradient, step) + float(growth)
    gradient = steepest(objective, point)
    moving = (point.coefs != 0) | (gradient != 0) if objective.has_lasso else None
    curvature = replace(curvature, diagonal=np.maximum(curvature.diagonal, least_curvature(objective, point)))
    step = (history or History()).step(gradient, curvature.solve, not curvature.is_whole, moving)
    return step, dot(gradient, step)


def _proximal_newton(objective: Objective, point: Point, curvature: Hessian) -> Floats:
    """The step to the least of the quadratic model plus the lasso.

    Coordinate descent finds which coefficients are 0, but creeps where columns are alike. So it takes
    turns with Newton's step among the others, cut short where one of them would change sign.
    """
    step = np.zeros_like(point.coefs)
    for places, root in curvature.factors:
        hessian, start = np.ascontiguousarray(root.T @ root), point.coefs.take(places)
        lasso = np.broadcast_to(objective.penalty.lasso, step.shape).take(places)
        coefs, slopes, first_gain = start.copy(), point.gradient.take(places), 0.0
        for _ in range(100):
            gain = coordinate_descent(hessian, lasso, coefs, slopes, 10)
            active = np.flatnonzero((coefs != 0) | (lasso == 0))
            if not len(active):
                break
            inner, pull = hessian[np.ix_(active, active)], (slopes + lasso * np.sign(coefs))[active]
            change = -lapack.dpotrs(cholesky(inner, inner.diagonal().copy()), pull)[0]
            crossing = (lasso[active] > 0) & (np.abs(change) > np.abs(coefs[active])) & (change * coefs[active] < 0)
            shares = np.divide(-coefs[active], change, out=np.ones(len(active)), where=crossing)
            gain -= dot(pull, change)
            change = np.where(crossing & (shares == shares.min()), -coefs[active], shares.min() * change)
            coefs[active] += change
            slopes += change @ hessian[active]
            first_gain = first_gain or gain
            if gain <= 1e-8 * first_gain + 1e-24 * objective.dispersion(point.loss) * objective.weight:
                break
        step.put(places, coefs - start)
    return step


def line_search(
    objective: Objective, point: Point, step: Floats, slope: float, curvature: Hessian, tries: int
) -> tuple[Point | None, int]:
    """A lower point along the step, if one is found in so many tries, and the passes that were made."""
    length = 1.0
    if not objective.family.is_quadratic:
        reach = objective.terms.reach
        length = min(length, 10 * max(STRIDE, reach(point.coefs)) / max(reach(step), 1))

    def is_acceptable(trial: Point, needed: float) -> bool:
        rise = trial.value - point.value
        if rise < np.inf and curvature.is_exact and objective.family.is_quadratic:
            return True  # the step is to the optimum itself, so any rise is rounding
        if not rise <= 1e-10 * abs(point.value):
            return False
        # Near the optimum the decrease is lost in the value's rounding, but the gradients still show it.
        mean_gradient = (point.gradient + trial.gradient) / 2
        penalty_change = np.sum(objective.penalty.lasso * (np.abs(trial.coefs) - np.abs(point.coefs)))
        return bool(dot(mean_gradient, trial.coefs - point.coefs) + penalty_change <= needed)

    def point_at(length: float) -> Point:
        return objective.at(moved(objective, point, length * step, curvature))

    return backtrack(point_at, point, slope, length, max_tries=tries, is_acceptable=is_acceptable)
