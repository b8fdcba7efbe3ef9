"""Compute a step from a gradient and a Hessian, and search along it for a lower point."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from fastclf.core.arrays import Floats
from fastclf.kernels.linear.lasso import coordinate_descent
from fastclf.models.lbfgs import History, backtrack, dot
from fastclf.models.linear.hessian import Hessian, cholesky
from fastclf.models.linear.objective import Objective, Point

MAX_STRIDE = 10
"""How far a step may move a row's score (linear predictor) through one term, unless the term gives more already."""


def pseudo_gradient(objective: Objective, point: Point) -> Floats:
    """Return the gradient including the L1 penalty. At a coefficient of 0, that is the subgradient nearest to 0."""
    if not objective.has_lasso:
        return point.gradient
    lasso = objective.penalty.lasso
    at_zero = np.clip(-point.gradient, -lasso, lasso)
    return point.gradient + np.where(point.coefs == 0, at_zero, lasso * np.sign(point.coefs))


def diagonal_floor(objective: Objective, point: Point) -> Floats | float:
    """Return the floor on the Hessian's diagonal that keeps each coefficient's own Newton step within `MAX_STRIDE`.

    Rows that are predicted with certainty, rightly or not, have second derivatives near 0, and a step from those would
    be huge.
    """
    if objective.family.is_quadratic:
        return 0.0
    longest_steps = np.maximum(MAX_STRIDE / objective.terms.extents, np.abs(point.coefs))
    return np.abs(pseudo_gradient(objective, point)) * objective.free / longest_steps


def moved(objective: Objective, point: Point, step: Floats, hessian: Hessian) -> Floats:
    """Return the coefficients after a step. With an L1 penalty, an L-BFGS step takes none across 0 (as in OWL-QN)."""
    coefs = point.coefs + step
    if objective.has_lasso and not hessian.is_full:
        sides = np.where(point.coefs == 0, -point.gradient, point.coefs)
        coefs[(coefs * sides < 0) & (objective.penalty.lasso > 0)] = 0
    return coefs


def slope_along(objective: Objective, point: Point, step: Floats) -> float:
    """Return the objective's slope along a step. That of an L1 penalty is its change over the whole step."""
    slope = dot(point.gradient, step)
    if objective.has_lasso:
        slope += float(np.sum(objective.penalty.lasso * (np.abs(point.coefs + step) - np.abs(point.coefs))))
    return slope


def propose(
    objective: Objective, point: Point, hessian: Hessian, history: History | None = None
) -> tuple[Floats, float]:
    """Return a step, and the slope of the objective along it."""
    if objective.has_lasso and hessian.is_full:
        step = _proximal_newton(objective, point, hessian)
        return step, slope_along(objective, point, step)
    gradient = pseudo_gradient(objective, point)
    moving = (point.coefs != 0) | (gradient != 0) if objective.has_lasso else None
    hessian = replace(hessian, diagonal=np.maximum(hessian.diagonal, diagonal_floor(objective, point)))
    step = (history or History()).step(gradient, hessian.solve, rescale=not hessian.is_full, moving=moving)
    return step, dot(gradient, step)


def _proximal_newton(objective: Objective, point: Point, hessian: Hessian) -> Floats:
    """Return the step to the minimum of the quadratic approximation plus the L1 penalty.

    Coordinate descent finds which coefficients are 0, but is slow when columns are correlated. So it alternates with a
    Newton step on the non-zero coefficients, cut short where one of them would change sign.
    """
    step = np.zeros_like(point.coefs)
    for indices, root in hessian.factors:
        matrix = np.ascontiguousarray(root.T @ root)
        start = point.coefs.take(indices)
        lasso = np.broadcast_to(objective.penalty.lasso, step.shape).take(indices)
        coefs = start.copy()
        gradient = point.gradient.take(indices)
        first_gain = 0.0
        for _ in range(100):
            gain = coordinate_descent(matrix, lasso, coefs, gradient, 10)
            active = np.flatnonzero((coefs != 0) | (lasso == 0))
            if not len(active):
                break
            active_matrix = matrix[np.ix_(active, active)]
            active_gradient = (gradient + lasso * np.sign(coefs))[active]
            change = -lapack.dpotrs(cholesky(active_matrix, active_matrix.diagonal().copy()), active_gradient)[0]
            crossing = (lasso[active] > 0) & (np.abs(change) > np.abs(coefs[active])) & (change * coefs[active] < 0)
            fractions = np.divide(-coefs[active], change, out=np.ones(len(active)), where=crossing)
            gain -= dot(active_gradient, change)
            change = np.where(crossing & (fractions == fractions.min()), -coefs[active], fractions.min() * change)
            coefs[active] += change
            gradient += change @ matrix[active]
            first_gain = first_gain or gain
            if gain <= 1e-8 * first_gain + 1e-24 * objective.dispersion(point.loss) * objective.weight:
                break
        step.put(indices, coefs - start)
    return step


def line_search(
    objective: Objective, point: Point, step: Floats, slope: float, max_tries: int, hessian: Hessian | None = None
) -> tuple[Point | None, int]:
    """Return a lower point along the step, or None if `max_tries` tries find none, and the number of passes made.

    `hessian` is the one that gave the step, if any did.
    """
    length = 1.0
    if not objective.family.is_quadratic:
        max_score_change = objective.terms.max_score_change
        length = min(length, 10 * max(MAX_STRIDE, max_score_change(point.coefs)) / max(max_score_change(step), 1))

    def is_acceptable(trial: Point, needed: float) -> bool:
        rise = trial.value - point.value
        if rise < np.inf and hessian and hessian.is_exact and objective.family.is_quadratic:
            return True  # the step is to the optimum itself, so any rise is rounding
        if not rise <= 1e-10 * abs(point.value):
            return False
        # Near the optimum the decrease is lost in the value's rounding, but the gradients still show it.
        mean_gradient = (point.gradient + trial.gradient) / 2
        penalty_change = np.sum(objective.penalty.lasso * (np.abs(trial.coefs) - np.abs(point.coefs)))
        return bool(dot(mean_gradient, trial.coefs - point.coefs) + penalty_change <= needed)

    def point_at(length: float) -> Point:
        return objective.at(moved(objective, point, length * step, hessian) if hessian else point.coefs + length * step)

    return backtrack(point_at, point, slope, length, max_tries=max_tries, is_acceptable=is_acceptable)
