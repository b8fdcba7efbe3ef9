"""The parts of L-BFGS that the linear models and the tagger share: its memory of steps, and its line search."""

from collections import deque
from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from fastclf.core.arrays import Booleans, Floats

ARMIJO_FRACTION = 1e-4
"""The fraction of the predicted decrease that a step must achieve."""


def dot(a: Floats, b: Floats) -> float:
    """Return the sum of the elementwise products of two arrays of any shape."""
    return float(np.vdot(a, b))


class Evaluated(Protocol):
    """An objective's value and gradient at some coefficients."""

    @property
    def coefs(self) -> Floats: ...
    @property
    def value(self) -> float: ...
    @property
    def gradient(self) -> Floats: ...


Point = TypeVar("Point", bound=Evaluated)


class History:
    """The latest steps, each with the change in the gradient over it."""

    def __init__(self, max_steps: int = 0) -> None:
        self._pairs = deque[tuple[Floats, Floats]](maxlen=max_steps)

    def __len__(self) -> int:
        return len(self._pairs)

    def add(self, before: Evaluated, after: Evaluated) -> None:
        self._pairs.append((after.coefs - before.coefs, after.gradient - before.gradient))

    def clear(self) -> None:
        self._pairs.clear()

    def step(
        self, gradient: Floats, precondition: Callable[[Floats], Floats], rescale: bool, moving: Booleans | None = None
    ) -> Floats:
        """Return the L-BFGS step, by the two-loop recursion. Only the `moving` coefficients change.

        `precondition` multiplies by the inverse of an approximate Hessian. With `rescale`, that is taken to have the
        right proportions but not the right size, which the latest step then gives.
        """
        pairs = self._pairs if moving is None else [(step * moving, change * moving) for step, change in self._pairs]
        usable = [(step, change, product) for step, change in pairs if (product := dot(step, change)) > 0]
        direction = -gradient
        alphas = []
        for step, change, product in reversed(usable):
            alphas.append(dot(step, direction) / product)
            direction -= alphas[-1] * change
        direction = precondition(direction)
        if usable and rescale:
            _, change, product = usable[-1]
            direction *= product / dot(change, precondition(change))
        for step, change, product in usable:
            direction += (alphas.pop() - dot(change, direction) / product) * step
        return direction if moving is None else direction * moving


def backtrack(
    point_at: Callable[[float], Point],
    start: Point,
    slope: float,
    length: float = 1.0,
    min_length: float = 0.0,
    max_tries: float = np.inf,
    is_acceptable: Callable[[Point, float], bool] = lambda trial, needed: False,
) -> tuple[Point | None, int]:
    """Shorten a step until it meets Armijo's condition. Return that point, or None, and the number of tries.

    `point_at` takes the step's length. `is_acceptable` may accept a point that fails, given the change in the value
    that it needed.
    """
    n_tries = 0
    while n_tries < max_tries and length > min_length:
        trial = point_at(length)
        n_tries += 1
        rise = trial.value - start.value
        needed = ARMIJO_FRACTION * length * slope
        if rise <= needed or is_acceptable(trial, needed):
            return trial, n_tries
        parabola_minimum = -slope * length / (2 * (rise - slope * length))
        length *= min(max(0.1, parabola_minimum), 0.5)
    return None, n_tries
