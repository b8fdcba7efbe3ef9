"""Newton's method and L-BFGS, as one loop. They differ in how much of the Hessian they measure, and how often.

The cost of a fit is its passes over the rows. So a curvature is kept, and corrected by L-BFGS, for as
long as that is expected to take fewer passes than measuring a better one. Gradients are always exact,
so the curvature sets only the speed, never the optimum.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np

from fastclf.arrays import Floats
from fastclf.kernels.linear.design import Design
from fastclf.kernels.linear.gradient import pass_work
from fastclf.models.linear import curvature as curvatures
from fastclf.models.linear.curvature import Curvature, Shape
from fastclf.models.linear.objective import Objective
from fastclf.models.linear.progress import (
    ROUNDING_SIZE,
    Progress,
    Solution,
    error_after,
    first_point,
    is_tail,
    step_size,
    tolerance,
)
from fastclf.models.linear.steps import Pair, least_curvature, line_search, moved, propose

HISTORY, LONG_HISTORY = 12, 50
"""Steps that L-BFGS remembers: at least, and where they are small beside the table.

With a short memory it keeps forgetting the few strong directions that correlated columns share.
"""

ALLOWANCE = 25
"""Passes that a curvature may cost from the start. After that, it may cost as many as were spent."""

CHEAP = 2.5
"""An exact Hessian that costs no more passes than this is not worth estimating."""

SHORT, DRIFT = 0.02, 4.0
"""Moves of a score: over which the loss is as good as quadratic, and over which a curvature still roughly holds."""

NEGLIGIBLE = 1e-7
"""A step this small ends even a slide down a tail. The rows on it have a loss of 1e-14."""

GOOD_RATE = 0.03
"""How fast steps shrink under a good curvature."""


@dataclass
class Planner:
    """Decides which curvature to measure next, and whether that would pay."""

    objective: Objective
    shapes: list[Shape]
    """Those that may be used, richest first."""
    always_exact: bool = False
    rows_per_term: float = 100
    """For the next estimate. It doubles each time, so that what a few rows hide comes out in the end."""
    passes: int = 0
    drift: float = DRIFT
    """How far the scores may have moved from a curvature that says the optimum is near."""
    measured_at: int = field(default=0, init=False)
    has_estimated: bool = field(default=False, init=False)

    @cached_property
    def _design(self) -> Design:
        return self.objective.terms.design(self.objective.source.specimen.table)

    @cached_property
    def _pass_work(self) -> float:
        return self.objective.n_rows * pass_work(self._design, self.objective.family.n_scores)

    @property
    def memory(self) -> int:
        """As many steps as L-BFGS can go through in a tenth of a pass."""
        return int(np.clip(self._pass_work / (50 * self.objective.free.size), HISTORY, LONG_HISTORY))

    @cached_property
    def _cost(self) -> Callable[[Shape, float], float]:
        return cache(partial(curvatures.cost, self.objective, self._design))

    def _choice(self) -> tuple[Shape, float, float]:
        objective = self.objective
        must_be_exact = self.always_exact or objective.family.is_quadratic or objective.terms.sparse_width > 0
        for shape in self.shapes:
            rows, cost = np.inf, self._cost(shape, np.inf)
            if shape.size and cost > CHEAP and not must_be_exact:
                estimate = self._cost(shape, self.rows_per_term)
                # Few rows for their terms are nearly separable, and an estimate skips those that are certain.
                is_few = cost > ALLOWANCE and objective.family.can_separate and not self.has_estimated
                rows, cost = (self.rows_per_term, estimate) if estimate < 0.7 * cost or is_few else (rows, cost)
            if cost <= ALLOWANCE + self.passes:
                break
        return shape, rows, cost

    def measure(self, coefs: Floats, least: Floats | float = 0.0) -> Curvature:
        shape, rows_per_term, _ = self._choice()
        self.rows_per_term, self.measured_at = 2 * self.rows_per_term, self.passes
        self.has_estimated |= rows_per_term < np.inf
        return curvatures.measure(self.objective, coefs, shape, rows_per_term, least=least)

    @cached_property
    def is_eager(self) -> bool:
        """Whether every long step gets its own exact Hessian: on request, or where that takes no time worth saving."""
        shape, rows_per_term, cost = self._choice()
        is_small = (
            cost * (self.objective.n_rows * self.objective.free.size + self._pass_work) < 3 * curvatures.CALL_WORK
        )
        is_exact = shape == curvatures.whole(self.objective) and rows_per_term == np.inf
        return (self.always_exact or (is_exact and is_small)) and not self.objective.family.is_quadratic

    def would_pay(self, rate: float, shortfall: float) -> bool:
        """Whether to measure again, when steps shrink at this rate and must shrink by `shortfall`."""
        shape, _, cost = self._choice()
        is_whole = shape == curvatures.whole(self.objective)
        if self.passes - self.measured_at < (cost / 5 if is_whole else max(cost / 5, self.passes / 2)):
            return False
        to_go = np.log(max(shortfall, 1))
        return rate >= 1 or (rate > GOOD_RATE and to_go / -np.log(rate) > cost + to_go / -np.log(GOOD_RATE))


def minimise(
    planner: Planner, coefs: Floats, tol: float, max_iter: int, curvature: Curvature | None = None
) -> Solution:
    """Go from these coefficients, and perhaps a curvature near them, to within `tol` standard errors."""
    objective = planner.objective
    point, goal = first_point(objective, coefs), tolerance(objective, tol)
    history: deque[Pair] = deque(maxlen=planner.memory)
    progress, is_fresh, error = Progress(), False, np.inf
    negligible = NEGLIGIBLE * min(1, objective.weight / objective.n_rows) ** 0.5

    def reach(step: Floats) -> float:
        """How far from where the loss is known to be quadratic."""
        return 0.0 if objective.family.is_quadratic else objective.terms.reach(step)

    while len(progress.sizes) < max_iter:
        if curvature is None:
            curvature, is_fresh = planner.measure(point.coefs, least_curvature(objective, point)), True
            if curvature.is_whole:
                history.clear()
        is_newton = curvature.is_exact and (is_fresh or objective.family.is_quadratic)
        step, slope = propose(objective, point, curvature, () if is_newton else history)
        size = step_size(objective, point, step, slope, curvature)
        rate = progress.rate(size, 1 if curvature.is_whole else HISTORY)
        error = size if is_newton or planner.is_eager else error_after(size, rate, curvature)
        is_near, iterations = error <= goal or progress.is_rounding(size, is_newton), len(progress.sizes) + 1
        if not (is_fresh or is_newton):
            is_outdated = is_near and reach(point.coefs - curvature.coefs) > planner.drift
            if is_outdated or (not is_near and progress.sizes and planner.would_pay(rate or 0, error / goal)):
                curvature = None
                continue
        if is_near and reach(step) < SHORT:
            return Solution(moved(objective, point, step, curvature), point.loss, iterations, 0.0, curvature)
        if is_near and (size < negligible or progress.is_rounding(size, is_newton=False)):
            return Solution(point.coefs, point.loss, iterations, 0.0, curvature)

        # A step that fails is a sign of a misleading curvature, unless no better one could be had.
        is_doubted = curvature.is_whole and not is_newton and not (is_fresh and progress.doubts > 1)
        trial, passes = line_search(objective, point, step, slope, curvature, 1 if is_doubted else 40)
        planner.passes += passes
        if trial is None and (is_doubted or history or not is_fresh):
            planner.rows_per_term *= 4 if is_fresh else 1
            curvature, progress.doubts = None, progress.doubts + 1
            history.clear()
            continue
        if trial is None:
            error *= not (is_near or (is_newton and size < ROUNDING_SIZE))
            break
        if is_near and not is_tail(objective, step, slope, trial):
            return Solution(trial.coefs, trial.loss, iterations, 0.0, curvature)
        history.append((trial.coefs - point.coefs, trial.gradient - point.gradient))
        if planner.is_eager and (planner.always_exact or reach(trial.coefs - curvature.coefs) > 10 * SHORT):
            curvature = None
        point, is_fresh = trial, False
        progress.add(size)
    return Solution(point.coefs, point.loss, max(1, len(progress.sizes)), error)
