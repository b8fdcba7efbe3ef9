"""Fit the weights: minimise Σ -log p(tags | sentence) + ‖w‖² / 2C, by L-BFGS.

A feature has a weight only for the tags that it was seen with. Most are seen with one or two.
"""

from typing import NamedTuple

import numpy as np

from fastclf.applications.tagger.features import Features
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.kernels.chains import MAX_TRANSITION_WEIGHT, Groups, forward_backward
from fastclf.kernels.sparse import Transposed, sparse_product
from fastclf.models.lbfgs import History, backtrack, dot

HISTORY = 6
"""Steps that L-BFGS remembers."""

TYPICAL_VARIANCE = 0.02
"""A typical p (1 - p) of a token's own tag."""

WINDOW = 5
"""Iterations over which progress is judged."""


class Point(NamedTuple):
    coefs: Floats
    """The weights of the transitions, and then those of the features."""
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
        self.weight_indices = np.flatnonzero(squares)
        """Of the weights, in the matrix of features by tags."""
        follows = np.setdiff1d(np.arange(len(tags)), starts, assume_unique=True)
        transitions = np.bincount(tags[follows - 1] * n_tags + tags[follows], minlength=n_tags**2)
        of_transitions = _approximate_diagonal(transitions.reshape(n_tags, -1)).ravel()
        self.hessian_diagonal = np.r_[of_transitions, _approximate_diagonal(squares).take(self.weight_indices)] + 1 / C
        self.observed = np.r_[
            transitions, self._totals(self._by_token).take(self.weight_indices)
        ]  # overwrites `squares`

    def _totals(self, by_token: Floats, power: int = 1) -> Floats:
        """``totals[feature, tag]``: the sum over the tokens, each times a power of its value of the feature."""
        tokens, bundles = self._transposed
        return bundles.times(tokens.times(by_token, self._by_bundle, power), self._by_feature, power)

    def at(self, weights: Floats) -> Point:
        transitions = weights[: self.n_tags**2].reshape(self.n_tags, -1)
        if not np.abs(transitions).max() <= MAX_TRANSITION_WEIGHT:
            return Point(weights, np.inf, weights)
        self._dense_weights.put(self.weight_indices, weights[transitions.size :])
        sparse_product(self._features.bundles, self._dense_weights, self._by_bundle)
        sparse_product(self._features.tokens, self._by_bundle, self._by_token)
        log_sum, pairs = forward_backward(self._by_token, transitions, self._groups)
        expected = np.concatenate([pairs.ravel(), self._totals(self._by_token).take(self.weight_indices)])
        value = log_sum - dot(weights, self.observed) + dot(weights, weights) / 2 / self._C
        return Point(weights, value, expected - self.observed + weights / self._C)


def _approximate_diagonal(counts: Array) -> Floats:
    """Estimate the Hessian's diagonal, from ``counts[feature, tag]``, which span five orders of magnitude.

    A tag is weighed wherever its feature occurs, and not only where it is right: hence the geometric mean of the
    two counts. This takes about half the steps of the pair's count alone, and the measured diagonal does worse still.
    """
    return TYPICAL_VARIANCE * np.sqrt(counts * counts.sum(axis=1, keepdims=True))


class Solution(NamedTuple):
    point: Point
    iterations: int
    has_converged: bool


def minimise(objective: Likelihood, tol: float, max_iter: int) -> Solution:
    """Run L-BFGS until WINDOW iterations lower the objective by less than the fraction `tol`."""
    point = objective.at(np.zeros(len(objective.observed)))
    history = History(HISTORY)
    values = [point.value]
    while len(values) <= WINDOW or values[-1 - WINDOW] - point.value > tol * point.value:
        if len(values) > max_iter:
            return Solution(point, max_iter, has_converged=False)
        step = history.step(point.gradient, lambda vector: vector / objective.hessian_diagonal, rescale=True)
        if not history:  # nothing has shown the right size of a step yet
            step /= max(1, np.abs(step).max())
        trial = _lower_point(objective, point, step)
        if trial is None:  # what is left to gain is lost in rounding
            break
        history.add(point, trial)
        point = trial
        values.append(point.value)
    return Solution(point, len(values) - 1, has_converged=True)


def _lower_point(objective: Likelihood, point: Point, step: Floats) -> Point | None:
    slope = dot(point.gradient, step)
    if slope >= 0:
        return None
    min_length = 1e-15 * point.value / -slope  # the decrease over a shorter step would be only rounding
    return backtrack(lambda length: objective.at(point.coefs + length * step), point, slope, min_length=min_length)[0]
