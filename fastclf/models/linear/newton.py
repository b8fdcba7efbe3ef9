"""Newton's method and L-BFGS, as one loop. They differ in how much of the Hessian they compute, and how often.

The cost of a fit is its passes over the rows. So a Hessian is kept, and corrected by L-BFGS, for as long as that is
expected to take fewer passes than computing a better one. Gradients are always exact, so the Hessian affects only the
speed, never the optimum.

A *score* is a row's linear predictor. A *tail* is a region where the loss flattens exponentially, as it does under
separation.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.kernels.linear.design import Design
from fastclf.kernels.linear.gradient import pass_work
from fastclf.kernels.linear.gram import WIDE
from fastclf.models.lbfgs import History
from fastclf.models.linear import hessian as hessians
from fastclf.models.linear.hessian import Hessian, HessianShape
from fastclf.models.linear.objective import Objective, Point
from fastclf.models.linear.products import CRUDE_ROWS_PER_TERM
from fastclf.models.linear.progress import (
    ROUNDING_SIZE,
    Progress,
    Solution,
    diagonal_roots,
    error_after,
    first_point,
    is_tail,
    step_size,
    tolerance,
)
from fastclf.models.linear.steps import diagonal_floor, line_search, moved, propose

MIN_HISTORY = 12
MAX_HISTORY = 50
"""The bounds on the number of steps that L-BFGS remembers. It remembers more if that is cheap beside a pass.

With a short memory it keeps forgetting the few strong directions that correlated columns share.
"""

INITIAL_BUDGET = 25
"""The passes that a Hessian may cost at the start. The budget grows by every pass that the solver makes."""

WIDE_BUDGET = 10
"""The same for a wide table with one score and a penalty, where a crude Hessian leaves only about as many passes."""

CHEAP_PASSES = 2.5
"""An exact Hessian that costs no more passes than this is not worth estimating."""

SMALL_SCORE_CHANGE = 0.02
"""A change in a score over which the loss is practically quadratic."""

MAX_DRIFT = 4.0
"""A change in a score over which a Hessian still roughly holds."""

NEGLIGIBLE_STEP = 1e-7
"""A step of this many standard errors ends the fit even on a tail. The rows there have a loss of 1e-14."""

MAX_LINE_SEARCH_TRIES = 40

MIN_CRUDE_TERMS = 100
"""From this many terms on, a crude estimate of the Hessian is better than none, if a good one costs too much."""

CRUDE_LIFETIME = 3
"""A crude estimate is kept until the number of passes has grown this many times. The scores move most at first."""

GOOD_RATE = 0.03
"""The ratio of each step's size to the one before, when the Hessian is good."""


@dataclass
class Planner:
    """Decides which approximation to the Hessian to compute next, and whether that would save time."""

    objective: Objective
    shapes: list[HessianShape]
    """The parts of the Hessian that may be used, largest first."""
    always_exact: bool = False
    rows_per_term: float = 100.0
    """The sample size for the next estimate. It doubles each time, so that what a small sample misses is found."""
    passes: int = 0
    """The number of passes over the rows so far."""
    drift: float = MAX_DRIFT
    """How far the scores may have moved since a Hessian was computed, if it is to confirm convergence."""
    measured_at: int = field(default=0, init=False)
    has_estimated: bool = field(default=False, init=False)

    @cached_property
    def _design(self) -> Design:
        return self.objective.terms.design(self.objective.source.example_batch.table)

    @cached_property
    def _pass_work(self) -> float:
        return self.objective.n_rows * pass_work(self._design, self.objective.family.n_scores)

    @property
    def memory(self) -> int:
        """The length of the L-BFGS history: as many steps as it can go through in a tenth of a pass."""
        return int(np.clip(self._pass_work / (50 * self.objective.free.size), MIN_HISTORY, MAX_HISTORY))

    @cached_property
    def _cost(self) -> Callable[[HessianShape, float], float]:
        return cache(partial(hessians.cost, self.objective, self._design))

    def _choice(self) -> tuple[HessianShape, float, float]:
        """Return the largest shape within the budget (else the smallest), its rows per term, and its cost in passes."""
        objective = self.objective
        is_wide = objective.terms.n_dense >= WIDE and objective.family.n_scores == 1 and objective.has_penalty
        budget = (WIDE_BUDGET if is_wide else INITIAL_BUDGET) + self.passes
        must_be_exact = self.always_exact or objective.family.is_quadratic or objective.terms.sparse_width > 0
        for shape in self.shapes:
            rows = np.inf
            cost = self._cost(shape, np.inf)
            if shape.size and cost > CHEAP_PASSES and not must_be_exact:
                estimate = self._cost(shape, self.rows_per_term)
                # With few rows per term the classes are nearly separable, and an estimate skips the many rows that
                # are predicted with certainty.
                has_few_rows = cost > INITIAL_BUDGET and objective.family.can_separate and not self.has_estimated
                if estimate < 0.7 * cost or has_few_rows:
                    rows = self.rows_per_term
                    cost = estimate
                # The classes' own blocks are a rough guide however accurate they are, so they get less of the budget.
                is_too_costly = cost > (budget if shape == hessians.full_shape(objective) else budget / 2)
                if is_too_costly and shape.size >= MIN_CRUDE_TERMS and not (shape.coupled or objective.has_lasso):
                    rows = CRUDE_ROWS_PER_TERM
                    cost = self._cost(shape, rows)
            if cost <= budget:
                break
        return shape, rows, cost

    @property
    def affords_full_hessian(self) -> bool:
        return self._choice()[0] == hessians.full_shape(self.objective)

    def measure(self, coefs: Floats, floor: Floats | float = 0.0) -> Hessian:
        """Compute the next Hessian, with its diagonal raised to `floor`."""
        shape, rows_per_term, _ = self._choice()
        if rows_per_term != CRUDE_ROWS_PER_TERM:
            self.rows_per_term *= 2
        self.measured_at = self.passes
        self.has_estimated |= rows_per_term < np.inf
        return hessians.measure(self.objective, coefs, shape, rows_per_term, floor=floor)

    @cached_property
    def is_eager(self) -> bool:
        """Whether every long step gets its own exact Hessian: on request, or where that takes no time worth saving."""
        shape, rows_per_term, cost = self._choice()
        is_small = cost * (self.objective.n_rows * self.objective.free.size + self._pass_work) < 3 * hessians.CALL_WORK
        is_exact = shape == hessians.full_shape(self.objective) and rows_per_term == np.inf
        return (self.always_exact or (is_exact and is_small)) and not self.objective.family.is_quadratic

    def would_pay(self, rate: float, shortfall: float) -> bool:
        """Tell whether a new Hessian would save passes, if steps shrink at `rate` and must shrink `shortfall` times."""
        shape, rows_per_term, cost = self._choice()
        log_shortfall = np.log(max(shortfall, 1))
        if rows_per_term == CRUDE_ROWS_PER_TERM:
            is_due = self.passes >= CRUDE_LIFETIME * (self.measured_at + 1)
            return is_due and (rate >= 1 or log_shortfall > 2 * cost * -np.log(max(rate, GOOD_RATE)))
        is_full = shape == hessians.full_shape(self.objective)
        if self.passes - self.measured_at < (cost / 5 if is_full else max(cost / 5, self.passes / 2)):
            return False
        return rate >= 1 or (
            rate > GOOD_RATE and log_shortfall / -np.log(rate) > cost + log_shortfall / -np.log(GOOD_RATE)
        )


def minimise(planner: Planner, coefs: Floats, tol: float, max_iter: int, hessian: Hessian | None = None) -> Solution:
    """Minimise the objective from `coefs` to within `tol` standard errors. `hessian` may be one from near the start."""
    solver = _Solver(planner, coefs, tol, hessian)
    while solver.n_steps < max_iter:
        proposal = solver.propose_step()
        if solver.needs_new_hessian(proposal):
            solver.hessian = None
            continue
        if solution := solver.solution_without_line_search(proposal):
            return solution
        trial = solver.search_line(proposal)
        if trial is None:
            if solver.give_up_hessian(proposal):
                continue
            return solver.solution_after_failed_search(proposal)
        if solution := solver.solution_at(trial, proposal):
            return solution
        solver.move_to(trial, proposal)
    return solver.unfinished_solution()


class _Proposal(NamedTuple):
    """A step, and what it says of the distance to the optimum."""

    hessian: Hessian
    step: Floats
    slope: float
    """The objective's derivative along the step."""
    size: float
    """The step's size, in standard errors."""
    rate: float | None
    """The factor by which the steps have been shrinking."""
    is_newton: bool
    """Whether it comes from the exact Hessian at this very point."""
    is_near: bool
    """Whether the optimum seems to be within the tolerance."""


class _Solver:
    """The state of `minimise`. Each method is one step of its loop."""

    def __init__(self, planner: Planner, coefs: Floats, tol: float, hessian: Hessian | None) -> None:
        self.hessian = hessian
        """None if a new Hessian is to be computed."""
        self._planner = planner
        self._objective = planner.objective
        self._point = first_point(self._objective, coefs)
        self._tolerance = tolerance(self._objective, tol)
        self._history = History(planner.memory)
        self._progress = Progress()
        self._is_fresh = False
        """Whether the Hessian was computed at the current point."""
        self._error = np.inf
        """The estimated distance to the optimum, in standard errors."""

    @property
    def n_steps(self) -> int:
        return len(self._progress.sizes)

    def propose_step(self) -> _Proposal:
        objective, point = self._objective, self._point
        if self.hessian is None:
            self.hessian = self._planner.measure(point.coefs, diagonal_floor(objective, point))
            self._is_fresh = True
            if self.hessian.is_full:
                self._history.clear()
        hessian = self.hessian
        is_newton = hessian.is_exact and (self._is_fresh or objective.family.is_quadratic)
        step, slope = propose(objective, point, hessian, None if is_newton else self._history)
        size = step_size(objective, point, step, slope, diagonal_roots(objective, point, hessian))
        rate = self._progress.rate(size, window=1 if hessian.is_full else MIN_HISTORY)
        self._error = size if is_newton or self._planner.is_eager else error_after(size, rate, hessian)
        is_near = self._error <= self._tolerance or self._progress.is_rounding(size, is_newton)
        return _Proposal(hessian, step, slope, size, rate, is_newton, is_near)

    def needs_new_hessian(self, proposal: _Proposal) -> bool:
        """Tell whether an old Hessian is too far away to vouch for convergence, or a new one would save passes."""
        if self._is_fresh or proposal.is_newton:
            return False
        if proposal.is_near:
            return self._score_change(self._point.coefs - proposal.hessian.coefs) > self._planner.drift
        return self.n_steps > 0 and self._planner.would_pay(proposal.rate or 0, self._error / self._tolerance)

    def solution_without_line_search(self, proposal: _Proposal) -> Solution | None:
        """Return the solution if the last step is so small that it needs no pass over the rows to check it."""
        if not proposal.is_near:
            return None
        objective, point = self._objective, self._point
        if self._score_change(proposal.step) < SMALL_SCORE_CHANGE:
            return self._converged(moved(objective, point, proposal.step, proposal.hessian), point.loss)
        negligible = NEGLIGIBLE_STEP * min(1, objective.weight / objective.n_rows) ** 0.5
        if proposal.size < negligible or self._progress.is_rounding(proposal.size, is_newton=False):
            return self._converged(point.coefs, point.loss)
        return None

    def search_line(self, proposal: _Proposal) -> Point | None:
        """Return a lower point along the step, or None if there is none."""
        max_tries = 1 if self._is_hessian_suspect(proposal) else MAX_LINE_SEARCH_TRIES
        trial, n_passes = line_search(
            self._objective, self._point, proposal.step, proposal.slope, max_tries, proposal.hessian
        )
        self._planner.passes += n_passes
        return trial

    def give_up_hessian(self, proposal: _Proposal) -> bool:
        """After a failed line search, drop the Hessian and the history. Return False if no better can be had."""
        if self._is_fresh and not self._history and not self._is_hessian_suspect(proposal):
            return False
        if self._is_fresh:
            self._planner.rows_per_term *= 4
        self.hessian = None
        self._progress.n_discarded_hessians += 1
        self._history.clear()
        return True

    def solution_after_failed_search(self, proposal: _Proposal) -> Solution:
        is_rounding = proposal.is_newton and proposal.size < ROUNDING_SIZE
        if proposal.is_near or is_rounding:
            self._error = 0.0
        return self.unfinished_solution()

    def solution_at(self, trial: Point, proposal: _Proposal) -> Solution | None:
        """Return the solution if the step was the last, unless it only slid down a tail of the loss."""
        if proposal.is_near and not is_tail(self._objective, proposal.step, proposal.slope, trial):
            return self._converged(trial.coefs, trial.loss)
        return None

    def move_to(self, trial: Point, proposal: _Proposal) -> None:
        planner = self._planner
        self._history.add(self._point, trial)
        if planner.is_eager and (
            planner.always_exact or self._score_change(trial.coefs - proposal.hessian.coefs) > 10 * SMALL_SCORE_CHANGE
        ):
            self.hessian = None
        self._point = trial
        self._is_fresh = False
        self._progress.add(proposal.size)

    def unfinished_solution(self) -> Solution:
        return Solution(self._point.coefs, self._point.loss, max(1, self.n_steps), self._error)

    def _converged(self, coefs: Floats, loss: float) -> Solution:
        return Solution(coefs, loss, self.n_steps + 1, error=0.0, hessian=self.hessian)

    def _is_hessian_suspect(self, proposal: _Proposal) -> bool:
        """Tell whether a failed full step should be blamed on the Hessian, because it is stale or estimated.

        It is not blamed if new estimates have already failed at this point.
        """
        has_failed_before = self._is_fresh and self._progress.n_discarded_hessians > 1
        return proposal.hessian.is_full and not proposal.is_newton and not has_failed_before

    def _score_change(self, step: Floats) -> float:
        """Return how far a step could move a row's score, where the loss is not quadratic."""
        return 0.0 if self._objective.family.is_quadratic else self._objective.terms.max_score_change(step)
