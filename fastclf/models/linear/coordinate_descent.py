"""Find a proximal Newton step under an L1 penalty, by coordinate descent over a working set of coefficients.

Most coefficients are 0 and stay 0, so a step visits only the others, and the zeros that most want to move. It reads the
design matrix by columns, and so holds a copy of it in memory.
"""

import operator
from dataclasses import replace

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.linear.lasso import Coordinates, Quadratic, sparse_sweep
from fastclf.models.lbfgs import dot
from fastclf.models.linear.curvature import DesignColumns
from fastclf.models.linear.objective import Objective, Point
from fastclf.models.linear.steps import diagonal_floor, pseudo_gradient
from fastclf.models.sources import Batch, InMemory

MAX_STREAMED_ENTRIES = 10_000_000
"""A streamed fit loads its rows for this method if they have at most so many entries, which then take about 400 MB."""

MIN_NEW_COORDINATES = 500
"""A step may free this many coefficients from 0, or as many as are non-zero already."""


SWEEPS_PER_ROUND = 10
MAX_ROUNDS = 100
"""A round is a few sweeps in one order, and an extrapolation from them. A step that is cut short goes downhill too."""


def in_memory(objective: Objective) -> Objective | None:
    """Return the objective with its rows as one batch in memory, or None if they are streamed and too many."""

    def n_entries(batch: Batch) -> int:
        return len(batch) * objective.terms.n_dense + batch.table.codes.size + batch.table.sparse.nnz

    source = objective.source
    if not isinstance(source, InMemory) and source.fold(n_entries, operator.add) > MAX_STREAMED_ENTRIES:
        return None
    return replace(objective, source=InMemory([source.joined()]))


class CoordinateDescent:
    """Finds the steps of one fit. The objective must come from `in_memory`."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._columns = DesignColumns.of(objective, whole_batches=True)
        self._rng = np.random.default_rng(0)

    def step(self, point: Point, accuracy: float) -> tuple[Floats, Floats]:
        """Return a step that leaves the fraction `accuracy` of the gradient, and the Hessian's diagonal."""
        objective = self._objective
        curvature = self._columns.curvature_at(point.coefs)
        loss_diagonal = self._columns.to_terms(curvature.diagonal())
        diagonal = np.maximum(loss_diagonal + objective.penalty.ridge, diagonal_floor(objective, point))
        diagonal = np.maximum(diagonal, 1e-200)

        chosen = self._working_set(point, diagonal)
        terms, scores = np.divmod(chosen, point.coefs.shape[1])
        coordinates = Coordinates(
            terms=self._columns.positions[terms],
            scores=scores,
            start=point.coefs.take(chosen),
            gradient=point.gradient.take(chosen),
            diagonal=diagonal.take(chosen),
            damping=diagonal.take(chosen) - loss_diagonal.take(chosen),
            lasso=objective.penalty.lasso[terms, 0],
        )
        [(matrix, weights, probabilities)] = curvature.panels
        by_class = None if probabilities is None else probabilities.T[: point.coefs.shape[1]]
        quadratic = Quadratic.of(matrix, weights[:, 0], by_class)
        step = np.zeros_like(point.coefs)
        step.put(chosen, self._minimise(quadratic, coordinates, accuracy) - coordinates.start)
        return step, diagonal

    def _working_set(self, point: Point, diagonal: Floats) -> Integers:
        """Return the flat indices of the coefficients that are not held at 0, and of the zeros with most to gain."""
        objective = self._objective
        is_active = objective.free & ((point.coefs != 0) | (objective.penalty.lasso == 0))
        gradient = pseudo_gradient(objective, point)
        candidates = np.flatnonzero((gradient != 0) & ~is_active)
        gains = np.abs(gradient.take(candidates)) / np.sqrt(diagonal.take(candidates))
        n_new = max(MIN_NEW_COORDINATES, np.count_nonzero(is_active))
        return np.concatenate([np.flatnonzero(is_active), candidates[np.argsort(-gains, kind="stable")[:n_new]]])

    def _minimise(self, quadratic: Quadratic, coordinates: Coordinates, accuracy: float) -> Floats:
        """Return the coordinates' new values."""
        coefs = coordinates.start.copy()
        goal = None
        for _ in range(MAX_ROUNDS):
            # A random order suits correlated columns far better than that of the columns.
            order = self._rng.permutation(len(coefs))
            gain = sparse_sweep(quadratic, coordinates, order, coefs)
            goal = accuracy**2 * gain if goal is None else goal
            if gain <= goal:
                break
            order = order[(coefs[order] != 0) | (coordinates.lasso[order] == 0)]
            states = [_state(quadratic, coefs)]
            while gain > goal and len(states) <= SWEEPS_PER_ROUND:
                gain = sparse_sweep(quadratic, coordinates, order, coefs)
                states.append(_state(quadratic, coefs))
            _extrapolate(quadratic, coordinates, coefs, states)
        return coefs


def _state(quadratic: Quadratic, coefs: Floats) -> list[Floats]:
    """Return a copy of all that a sweep changes. Each part is an affine function of the coefficients."""
    return [coefs.copy(), quadratic.weighted_changes.copy(), quadratic.mean_changes.copy()]


def _value(quadratic: Quadratic, coordinates: Coordinates, state: list[Floats]) -> float:
    """Return the quadratic plus the L1 penalty, less its value at the start."""
    coefs, weighted_changes, mean_changes = state
    step = coefs - coordinates.start
    changes = np.divide(
        weighted_changes, quadratic.weights, out=np.zeros_like(weighted_changes), where=quadratic.weights > 0
    )
    second_order = dot(changes - mean_changes, weighted_changes) + dot(coordinates.damping * step, step)
    return (
        dot(coordinates.gradient, step) + second_order / 2 + dot(coordinates.lasso, abs(coefs) - abs(coordinates.start))
    )


def _extrapolate(quadratic: Quadratic, coordinates: Coordinates, coefs: Floats, states: list[list[Floats]]) -> None:
    """Move to the mix of the states that a sweep would change least, if it is lower. This is Anderson acceleration."""
    moves = np.diff([state[0] for state in states], axis=0) * np.sqrt(coordinates.diagonal)
    if len(moves) < 2:
        return
    mix = np.linalg.lstsq((moves[:-1] - moves[-1]).T, -moves[-1], rcond=1e-6)[0]
    last = states[-1]
    jump = [np.tensordot(mix, [state[j] - last[j] for state in states[1:-1]], 1) for j in range(3)]
    for length in (1, 0.5, 0.25):
        trial: list[Floats] = [part + length * more for part, more in zip(last, jump, strict=True)]
        if _value(quadratic, coordinates, trial) < _value(quadratic, coordinates, last):
            coefs[:], quadratic.weighted_changes[:], quadratic.mean_changes[:] = trial
            return
