"""Fit the weights: minimise Σ -log p(tags | sentence) + ‖w‖² / 2C, by L-BFGS.

A feature has a weight only for the tags that it was seen with. Most are seen with one or two.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from fastclf.arrays import Array, Floats, Integers
from fastclf.data.token_features import Features
from fastclf.kernels.chains import STRONGEST_TRANSITION, Groups, forward_backward
from fastclf.kernels.sparse import Transposed, sparse_product
from fastclf.models.linear.curvature import Curvature
from fastclf.models.linear.objective import dot
from fastclf.models.linear.steps import SUFFICIENT, Pair, quasi_newton, shortened

HISTORY = 6
"""Steps that L-BFGS remembers."""

DOUBT = 0.02
"""A typical p (1 - p) of a token's own tag."""

WINDOW = 5
"""Iterations over which progress is judged."""


class Point(NamedTuple):
    weights: Floats
    """The transitions, and then those of the features."""
    value: float
    gradient: Floats


class Likelihood:
    """The objective. It keeps its arrays between calls."""

    def __init__(self, features: Features, starts: Integers, tags: Integers, n_tags: int, C: float) -> None:
        self.n_tags, self._C, self._groups = n_tags, C, Groups.of(starts)
        self._features, self._transposed = features, list(map(Transposed.of, (features.tokens, features.bundles)))
        self._by_feature, self._by_bundle = (np.zeros((n, n_tags)) for n in features.bundles.shape[::-1])
        self._by_token, self._dense_weights = np.zeros((len(tags), n_tags)), np.zeros_like(self._by_feature)

        self._by_token[np.arange(len(tags)), tags] = 1
        squares = self._totals(self._by_token, power=2)
        self.places = np.flatnonzero(squares)
        """Of the weights, in the matrix of features by tags."""
        follows = np.setdiff1d(np.arange(len(tags)), starts, assume_unique=True)
        transitions = np.bincount(tags[follows - 1] * n_tags + tags[follows], minlength=n_tags**2)
        bends = np.r_[_bends(transitions.reshape(n_tags, -1)).ravel(), _bends(squares).take(self.places)] + 1 / C
        self.curvature = Curvature(bends, bends, [], is_whole=False, is_exact=False)
        self.observed = np.r_[transitions, self._totals(self._by_token).take(self.places)]  # overwrites `squares`

    def _totals(self, by_token: Floats, power: int = 1) -> Floats:
        """``totals[feature, tag]``: the sum over the tokens, each times a power of its value of the feature."""
        tokens, bundles = self._transposed
        return bundles.times(tokens.times(by_token, self._by_bundle, power), self._by_feature, power)

    def at(self, weights: Floats) -> Point:
        transitions = weights[: self.n_tags**2].reshape(self.n_tags, -1)
        if not np.abs(transitions).max() <= STRONGEST_TRANSITION:
            return Point(weights, np.inf, weights)
        self._dense_weights.put(self.places, weights[transitions.size :])
        sparse_product(self._features.bundles, self._dense_weights, self._by_bundle)
        sparse_product(self._features.tokens, self._by_bundle, self._by_token)
        log_sum, pairs = forward_backward(self._by_token, transitions, self._groups)
        expected = np.concatenate([pairs.ravel(), self._totals(self._by_token).take(self.places)])
        value = log_sum - dot(weights, self.observed) + dot(weights, weights) / 2 / self._C
        return Point(weights, value, expected - self.observed + weights / self._C)


def _bends(counts: Array) -> Floats:
    """A guess at the Hessian's diagonal, from ``counts[feature, tag]``, which span five orders of magnitude.

    A tag is weighed wherever its feature occurs, and not only where it is right: hence the geometric mean of the
    two counts. This takes about half the steps of the pair's count alone, and the measured diagonal does worse still.
    """
    return DOUBT * np.sqrt(counts * counts.sum(axis=1, keepdims=True))


class Solution(NamedTuple):
    point: Point
    iterations: int
    has_converged: bool


def minimise(objective: Likelihood, tol: float, max_iter: int) -> Solution:
    """Stop when WINDOW iterations lower the objective by less than `tol` of it."""
    point, history = objective.at(np.zeros(len(objective.observed))), deque[Pair](maxlen=HISTORY)
    values = [point.value]
    while len(values) <= WINDOW or values[-1 - WINDOW] - point.value > tol * point.value:
        if len(values) > max_iter:
            return Solution(point, max_iter, False)
        step = quasi_newton(point.gradient, objective.curvature, history)
        trial = _lower_point(objective, point, step if history else step / max(1, np.abs(step).max()))
        if trial is None:  # rounding hides what is left
            break
        history.append((trial.weights - point.weights, trial.gradient - point.gradient))
        point = trial
        values.append(point.value)
    return Solution(point, len(values) - 1, True)


def _lower_point(objective: Likelihood, point: Point, step: Floats) -> Point | None:
    length, slope = 1.0, dot(point.gradient, step)
    while -slope * length > 1e-15 * point.value:
        trial = objective.at(point.weights + length * step)
        if (rise := trial.value - point.value) <= SUFFICIENT * length * slope:
            return trial
        length = shortened(length, slope, rise)
    return None
