"""Gradient descent, batch and stochastic: w ← w - rate × the mean gradient, in standardised units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.errors import FitError
from fastclf.kernels.threads import blocks
from fastclf.models.lbfgs import dot
from fastclf.models.linear.hessian import ladder
from fastclf.models.linear.newton import Planner
from fastclf.models.linear.objective import Objective, Point
from fastclf.models.linear.progress import Solution, error_after, first_point, step_size, tolerance
from fastclf.models.linear.report import OnlineState
from fastclf.models.linear.steps import least_curvature, propose, steepest
from fastclf.models.sources import Batch

SCHEDULES: dict[str, Callable[[int], float]] = {
    "constant": lambda k: 1.0,
    "inverse": lambda k: 1 / k,
    "inverse_sqrt": lambda k: k**-0.5,
}

ONLINE_ROWS, SETTLING, DECAY = 32, 8, 0.7
"""`partial_fit` takes at least so many rows a step, and its automatic rate falls as (1 + steps / SETTLING)^-DECAY."""

_DIVERGED = 'Gradient descent diverged. Lower learning_rate, or leave it at "auto".'


class Rates(NamedTuple):
    at: Callable[[int], float]
    """The rate of iteration k, from 1."""
    is_automatic: bool
    """Whether the solver multiplies that by a factor of its own."""


@dataclass(frozen=True)
class Stepper:
    objective: Objective
    size: int
    """Rows in one step."""
    spreads: Floats
    """Each term's mean square, but not so little that one row could throw its coefficient far."""

    @classmethod
    def of(cls, objective: Objective, size: int) -> "Stepper":
        terms = objective.terms
        squares = terms.variances[:, 0].copy()
        squares[: terms.constant] += np.square((terms.column_stats.moments.mean - terms.centres) * terms.factors)
        squares[terms.constant], squares[terms.first_level :] = 1, terms.shares[terms.first_level :]
        squares[terms.n_dense : terms.first_level] = terms.column_stats.sparse[1] / objective.weight
        return cls(objective, size, np.maximum(squares[:, None], np.square(terms.extents) / size))

    def mini_batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        for batch in self.objective.source:
            order = rng.permutation(len(batch))
            for rows in np.array_split(order, len(blocks(len(batch), self.size))):
                yield batch[rows]

    def mean_gradient(self, batch: Batch, coefs: Floats) -> Floats:
        """An estimate, from a few rows, of the loss's gradient per unit of weight."""
        column_stats = self.objective.terms.column_stats
        return self.objective.batch_loss(batch, coefs)[1] * (column_stats.rows / column_stats.weight / len(batch))

    def loss_gradient(self, point: Point) -> Floats:
        """The same, exactly."""
        return (
            point.gradient - self.objective.penalty.ridge * self.objective.balanced(point.coefs)
        ) / self.objective.weight

    def step(self, coefs: Floats, gradient: Floats, rate: float) -> Floats:
        """Down the loss's gradient, and then the penalty's proximal step, which is stable at any strength."""
        (ridge, lasso), rates = self.objective.penalty, rate / self.spreads
        aim, pull = coefs - rates * gradient, rates / self.objective.weight
        return np.where(
            self.objective.free, (aim - np.clip(aim, -pull * lasso, pull * lasso)) / (1 + pull * ridge), coefs
        )

    def epoch(self, point: Point, rate: float, rng: np.random.Generator) -> Floats:
        """A step for each mini-batch, its noise cancelled by its own gradient at the start (SVRG)."""
        coefs, exact = point.coefs, self.loss_gradient(point)
        if self.size >= self.objective.n_rows:
            return self.step(coefs, exact, rate)
        for batch in self.mini_batches(rng):
            change = self.mean_gradient(batch, coefs) - self.mean_gradient(batch, point.coefs)
            coefs = self.step(coefs, exact + change, rate)
        return coefs


def descend(objective: Objective, coefs: Floats, rates: Rates, tol: float, max_iter: int, seed: int | None) -> Solution:
    """Batch descent, or stochastic descent if there is a seed."""
    n_rows, goal = objective.n_rows, tolerance(objective, tol)
    stepper = Stepper.of(objective, n_rows if seed is None else min(max(n_rows // 32, 16), 4096))
    point, rng, factor = first_point(objective, coefs), np.random.default_rng(seed), 1.0
    planner, next_check, error, first_value = Planner(objective, ladder(objective)), 1.0, np.inf, point.value
    for k in range(1, max_iter + 1):
        with np.errstate(over="ignore", invalid="ignore"):
            trial = objective.at(objective.balanced(stepper.epoch(point, factor * rates.at(k), rng)))
            if rates.is_automatic:
                move = trial.coefs - point.coefs
                before, after = (dot(steepest(objective, end), move) for end in (point, trial))
                has_risen = not trial.value <= point.value + 1e-12 * abs(point.value)
                factor *= 0.5 if has_risen or after > -0.5 * before else 1.2
                factor, trial = min(factor, 1e12), point if has_risen else trial
        if trial.value - first_value > 1e6 * (abs(first_value) + objective.weight):
            raise FitError(_DIVERGED)
        point = trial
        # Short steps say nothing of how near the optimum is. Newton's step does, so it is measured now and then.
        if k >= next_check or k == max_iter:
            planner.passes, next_check = k, 1.3 * k + 2
            curvature = planner.measure(point.coefs, least_curvature(objective, point))
            size = step_size(objective, point, *propose(objective, point, curvature), curvature)
            if (error := error_after(size, None, curvature)) <= goal:
                return Solution(point.coefs, point.loss, k, 0.0)
    return Solution(point.coefs, point.loss, max_iter, error)


def online_state_after(n_rows: int) -> OnlineState:
    """To go on from the optimum of so many rows, with steps that give new rows their due and no more."""
    return OnlineState(int(SETTLING * (n_rows / ONLINE_ROWS) ** (1 / DECAY)))


def learn_online(
    objective: Objective, coefs: Floats, rates: Rates, k: int, online_state: OnlineState, seed: int
) -> tuple[Floats, OnlineState]:
    """One pass of plain stochastic steps over new rows."""
    stepper = Stepper.of(objective, min(max(objective.n_rows // 32, ONLINE_ROWS), 4096))
    steps, step_curvature = online_state
    for batch in stepper.mini_batches(np.random.default_rng([seed, k])):
        gradient, rate = stepper.mean_gradient(batch, coefs) * objective.free, rates.at(k)
        length = np.sqrt(dot(gradient, gradient / stepper.spreads))
        steps += 1
        if rates.is_automatic and 0 < length < np.inf:
            # A probe along the step shows the curvature there, whatever the family and the target's unit.
            reach = length if objective.family.is_quadratic else 0.1
            probe = gradient / stepper.spreads * (reach / length)
            own = max(dot(gradient - stepper.mean_gradient(batch, coefs - probe), probe) / reach**2, 1e-300)
            step_curvature += (
                (min(own, 10 * step_curvature) - step_curvature) / min(steps, 200) if step_curvature else own
            )
            rate *= min((1 + steps / SETTLING) ** -DECAY / step_curvature, 1 / own)
            rate = rate if objective.family.is_quadratic else min(rate, 1 / length)
            rate *= (
                min(1, objective.terms.column_stats.rows / ONLINE_ROWS) ** 2
            )  # too few rows to condition the columns
        with np.errstate(over="ignore", invalid="ignore"):
            coefs = stepper.step(coefs, gradient, rate)
        if not np.abs(coefs).max() < 1e150:
            raise FitError(_DIVERGED)
    return coefs, OnlineState(steps, step_curvature)
