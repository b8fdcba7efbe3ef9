"""Gradient descent, batch and stochastic: w ← w - rate × the mean gradient, in standardised units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.errors import FitError
from fastclf.kernels.threads import blocks
from fastclf.models.lbfgs import dot
from fastclf.models.linear.hessian import candidate_shapes
from fastclf.models.linear.newton import Planner
from fastclf.models.linear.objective import Objective, Point
from fastclf.models.linear.progress import Solution, diagonal_roots, error_after, first_point, step_size, tolerance
from fastclf.models.linear.report import OnlineState
from fastclf.models.linear.steps import diagonal_floor, propose, pseudo_gradient
from fastclf.models.sources import Batch

SCHEDULES: dict[str, Callable[[int], float]] = {
    "constant": lambda k: 1.0,
    "inverse": lambda k: 1 / k,
    "inverse_sqrt": lambda k: k**-0.5,
}

ONLINE_ROWS = 32
"""The smallest mini-batch size that `partial_fit` aims for."""

DECAY_STEPS = 8
DECAY_POWER = 0.7
"""The automatic learning rate of `partial_fit` falls as (1 + steps / DECAY_STEPS)^-DECAY_POWER."""

_DIVERGED = 'Gradient descent diverged. Lower learning_rate, or leave it at "auto".'


class Rates(NamedTuple):
    """A learning rate with its schedule."""

    at: Callable[[int], float]
    """A function that gives the rate of iteration k, counted from 1."""
    is_automatic: bool
    """Whether the solver multiplies that rate by a factor that it adapts."""


@dataclass(frozen=True)
class Stepper:
    """Takes proximal gradient steps, with a diagonal preconditioner."""

    objective: Objective
    size: int
    """The number of rows in a mini-batch."""
    mean_squares: Floats
    """The preconditioner: each term's mean square, with a floor so that one row cannot move a coefficient far."""

    @classmethod
    def of(cls, objective: Objective, size: int) -> "Stepper":
        terms = objective.terms
        squares = terms.variances[:, 0].copy()
        squares[: terms.constant] += np.square((terms.column_stats.moments.mean - terms.centres) * terms.factors)
        squares[terms.constant] = 1
        squares[terms.first_level :] = terms.frequencies[terms.first_level :]
        squares[terms.n_dense : terms.first_level] = terms.column_stats.sparse[1] / objective.weight
        return cls(objective, size, np.maximum(squares[:, None], np.square(terms.extents) / size))

    def mini_batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        for batch in self.objective.source:
            order = rng.permutation(len(batch))
            for rows in np.array_split(order, len(blocks(len(batch), self.size))):
                yield batch[rows]

    def mean_gradient(self, batch: Batch, coefs: Floats) -> Floats:
        """Estimate the loss's gradient per unit of weight from a mini-batch."""
        column_stats = self.objective.terms.column_stats
        return self.objective.batch_loss(batch, coefs)[1] * (column_stats.rows / column_stats.weight / len(batch))

    def loss_gradient(self, point: Point) -> Floats:
        """Return the loss's exact gradient per unit of weight, without the penalty's part."""
        ridge_gradient = self.objective.penalty.ridge * self.objective.balanced(point.coefs)
        return (point.gradient - ridge_gradient) / self.objective.weight

    def step(self, coefs: Floats, gradient: Floats, rate: float) -> Floats:
        """Step down the loss's gradient, and then take the penalty's proximal step, which is stable at any strength."""
        ridge, lasso = self.objective.penalty
        rates = rate / self.mean_squares
        unpenalised = coefs - rates * gradient
        penalty_rates = rates / self.objective.weight
        thresholded = unpenalised - np.clip(unpenalised, -penalty_rates * lasso, penalty_rates * lasso)
        return np.where(self.objective.free, thresholded / (1 + penalty_rates * ridge), coefs)

    def epoch(self, point: Point, rate: float, rng: np.random.Generator) -> Floats:
        """Take a step for each mini-batch, and cancel its noise with its gradient at the start of the epoch (SVRG)."""
        coefs = point.coefs
        exact = self.loss_gradient(point)
        if self.size >= self.objective.n_rows:
            return self.step(coefs, exact, rate)
        for batch in self.mini_batches(rng):
            change = self.mean_gradient(batch, coefs) - self.mean_gradient(batch, point.coefs)
            coefs = self.step(coefs, exact + change, rate)
        return coefs


def descend(objective: Objective, coefs: Floats, rates: Rates, tol: float, max_iter: int, seed: int | None) -> Solution:
    """Minimise by batch gradient descent, or by stochastic descent if there is a seed."""
    n_rows = objective.n_rows
    goal = tolerance(objective, tol)
    stepper = Stepper.of(objective, n_rows if seed is None else min(max(n_rows // 32, 16), 4096))
    point = first_point(objective, coefs)
    first_value = point.value
    rng = np.random.default_rng(seed)
    planner = Planner(objective, candidate_shapes(objective))
    factor = 1.0  # the automatic rate's multiplier
    next_check = 1.0
    error = np.inf
    for k in range(1, max_iter + 1):
        with np.errstate(over="ignore", invalid="ignore"):
            trial = objective.at(objective.balanced(stepper.epoch(point, factor * rates.at(k), rng)))
            if rates.is_automatic:
                move = trial.coefs - point.coefs
                slope_before, slope_after = (dot(pseudo_gradient(objective, end), move) for end in (point, trial))
                has_risen = not trial.value <= point.value + 1e-12 * abs(point.value)
                factor *= 0.5 if has_risen or slope_after > -0.5 * slope_before else 1.2
                factor = min(factor, 1e12)
                if has_risen:
                    trial = point
        if trial.value - first_value > 1e6 * (abs(first_value) + objective.weight):
            raise FitError(_DIVERGED)
        point = trial
        # Short steps say nothing of how near the optimum is. Newton's step does, so it is measured now and then.
        if k >= next_check or k == max_iter:
            planner.passes = k
            next_check = 1.3 * k + 2
            hessian = planner.measure(point.coefs, diagonal_floor(objective, point))
            size = step_size(
                objective, point, *propose(objective, point, hessian), diagonal_roots(objective, point, hessian)
            )
            if (error := error_after(size, None, hessian)) <= goal:
                return Solution(point.coefs, point.loss, k, 0.0)
    return Solution(point.coefs, point.loss, max_iter, error)


def online_state_after(n_rows: int) -> OnlineState:
    """Return the state that continues a full fit of `n_rows` rows, so that new rows count no more than old ones."""
    return OnlineState(int(DECAY_STEPS * (n_rows / ONLINE_ROWS) ** (1 / DECAY_POWER)))


def learn_online(
    objective: Objective, coefs: Floats, rates: Rates, k: int, online_state: OnlineState, seed: int
) -> tuple[Floats, OnlineState]:
    """Make one pass of plain stochastic gradient steps over new rows. `k` is the iteration's number, from 1."""
    stepper = Stepper.of(objective, min(max(objective.n_rows // 32, ONLINE_ROWS), 4096))
    steps, step_curvature = online_state
    for batch in stepper.mini_batches(np.random.default_rng([seed, k])):
        gradient = stepper.mean_gradient(batch, coefs) * objective.free
        rate = rates.at(k)
        length = np.sqrt(dot(gradient, gradient / stepper.mean_squares))
        steps += 1
        if rates.is_automatic and 0 < length < np.inf:
            # A finite difference gives the second derivative along the step, for any family and unit of the target.
            probe_length = length if objective.family.is_quadratic else 0.1
            probe = gradient / stepper.mean_squares * (probe_length / length)
            gradient_change = gradient - stepper.mean_gradient(batch, coefs - probe)
            batch_curvature = max(dot(gradient_change, probe) / probe_length**2, 1e-300)
            if step_curvature:
                step_curvature += (min(batch_curvature, 10 * step_curvature) - step_curvature) / min(steps, 200)
            else:
                step_curvature = batch_curvature
            rate *= min((1 + steps / DECAY_STEPS) ** -DECAY_POWER / step_curvature, 1 / batch_curvature)
            if not objective.family.is_quadratic:
                rate = min(rate, 1 / length)
            # Go slowly while there are too few rows to standardise the columns reliably.
            rate *= min(1, objective.terms.column_stats.rows / ONLINE_ROWS) ** 2
        with np.errstate(over="ignore", invalid="ignore"):
            coefs = stepper.step(coefs, gradient, rate)
        if not np.abs(coefs).max() < 1e150:
            raise FitError(_DIVERGED)
    return coefs, OnlineState(steps, step_curvature)
