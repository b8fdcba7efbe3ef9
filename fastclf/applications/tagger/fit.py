"""Fit the weights of a conditional random field: minimise Σ -log p(tags | sentence) + ‖w‖² / 2C, by L-BFGS.

A feature has a weight only for the tags that it was seen with. Most are seen with one or two.
"""

from typing import NamedTuple

import numpy as np

from fastclf.applications.tagger.features import Features
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.kernels.chains import MAX_TRANSITION_WEIGHT, Groups, forward_backward
from fastclf.kernels.sparse import Transposed, sparse_product
from fastclf.models.lbfgs import History, backtrack, dot

HISTORY_LENGTH = 6
"""How many past steps L-BFGS remembers."""

TYPICAL_VARIANCE = 0.02
"""A typical value of p (1 - p), where p is the probability of a token's true tag."""

CONVERGENCE_WINDOW = 5
"""The number of iterations over which the decrease of the objective is measured."""


class Point(NamedTuple):
    """A vector of weights, with the objective's value and gradient there."""

    coefs: Floats
    """The weights of the transitions, and then those of the features."""
    value: float
    gradient: Floats


class Likelihood:
    """The objective: the penalised negative log-likelihood. It reuses its scratch buffers between calls."""

    def __init__(self, features: Features, starts: Integers, tags: Integers, n_tags: int, C: float) -> None:
        self.n_tags = n_tags
        self._C = C
        self._groups = Groups.of(starts)
        self._features = features
        self._transposed = [Transposed.of(features.tokens), Transposed.of(features.bundles)]
        n_bundles, n_features = features.bundles.shape
        self._by_feature = np.zeros((n_features, n_tags))
        self._by_bundle = np.zeros((n_bundles, n_tags))
        self._by_token = np.zeros((len(tags), n_tags))
        self._dense_weights = np.zeros_like(self._by_feature)

        self._by_token[np.arange(len(tags)), tags] = 1
        squares = self._totals(self._by_token, power=2)
        self.weight_indices = np.flatnonzero(squares)
        """The flat index of each weight in the matrix of features by tags."""
        non_initial = np.setdiff1d(np.arange(len(tags)), starts, assume_unique=True)
        transition_counts = np.bincount(tags[non_initial - 1] * n_tags + tags[non_initial], minlength=n_tags**2)
        transition_diagonal = _approximate_diagonal(transition_counts.reshape(n_tags, -1)).ravel()
        feature_diagonal = _approximate_diagonal(squares).take(self.weight_indices)
        self.hessian_diagonal = np.r_[transition_diagonal, feature_diagonal] + 1 / C
        totals = self._totals(self._by_token)  # overwrites `squares`, which is in the same buffer
        self.observed = np.r_[transition_counts, totals.take(self.weight_indices)]
        """For each weight, the total of its transition or feature under the true tags."""

    def _totals(self, by_token: Floats, power: int = 1) -> Floats:
        """Return ``totals[feature, tag]``: the sum over tokens of ``by_token[token, tag] * feature value ** power``.

        The result is a scratch buffer, which the next call overwrites.
        """
        tokens, bundles = self._transposed
        return bundles.times(tokens.times(by_token, self._by_bundle, power), self._by_feature, power)

    def at(self, weights: Floats) -> Point:
        """Evaluate the objective and its gradient. The value is infinite if a transition weight is out of range."""
        transitions = weights[: self.n_tags**2].reshape(self.n_tags, -1)
        if not np.abs(transitions).max() <= MAX_TRANSITION_WEIGHT:
            return Point(weights, np.inf, weights)
        self._dense_weights.put(self.weight_indices, weights[transitions.size :])
        sparse_product(self._features.bundles, self._dense_weights, self._by_bundle)
        sparse_product(self._features.tokens, self._by_bundle, self._by_token)
        log_partition, expected_transitions = forward_backward(self._by_token, transitions, self._groups)
        expected = np.concatenate(
            [expected_transitions.ravel(), self._totals(self._by_token).take(self.weight_indices)]
        )
        value = log_partition - dot(weights, self.observed) + dot(weights, weights) / 2 / self._C
        return Point(weights, value, expected - self.observed + weights / self._C)


def _approximate_diagonal(counts: Array) -> Floats:
    """Estimate the Hessian's diagonal from ``counts[feature, tag]``, which span five orders of magnitude.

    A weight affects the likelihood wherever its feature occurs, and not only where its tag is the true one. So the
    estimate uses the geometric mean of the pair's count and the feature's count. L-BFGS then takes about half as many
    steps as with the pair's count alone, and the measured diagonal does worse still.
    """
    return TYPICAL_VARIANCE * np.sqrt(counts * counts.sum(axis=1, keepdims=True))


class Solution(NamedTuple):
    point: Point
    iterations: int
    has_converged: bool


def default_tolerance(tags: Integers) -> float:
    """Return the `tol` that suits these tags.

    Rare tags are learned last, in iterations that lower the objective little. So the tolerance shrinks with the square
    of the fraction of tokens that lack the most frequent tag. The factor was chosen on the development sets of the
    English Web Treebank, where that fraction is 0.83, and of WNUT-17, where it is 0.05.
    """
    fraction = 1 - np.bincount(tags).max() / len(tags)
    return float(np.clip(0.15 * fraction**2, 2e-4, 0.1))


def minimise(objective: Likelihood, tol: float, max_iter: int) -> Solution:
    """Run L-BFGS until CONVERGENCE_WINDOW iterations lower the objective by less than the fraction `tol`."""
    point = objective.at(np.zeros(len(objective.observed)))
    history = History(HISTORY_LENGTH)
    values = [point.value]
    while len(values) <= CONVERGENCE_WINDOW or values[-1 - CONVERGENCE_WINDOW] - point.value > tol * point.value:
        if len(values) > max_iter:
            return Solution(point, max_iter, has_converged=False)
        step = history.step(point.gradient, lambda vector: vector / objective.hessian_diagonal, rescale=True)
        if not history:  # nothing has shown the right size of a step yet
            step /= max(1, np.abs(step).max())
        trial = _line_search(objective, point, step)
        if trial is None:  # any further decrease is smaller than the rounding error
            break
        history.add(point, trial)
        point = trial
        values.append(point.value)
    return Solution(point, len(values) - 1, has_converged=True)


def _line_search(objective: Likelihood, point: Point, step: Floats) -> Point | None:
    """Backtrack along the step, and return a point with a lower objective, or None if there is none."""
    slope = dot(point.gradient, step)
    if slope >= 0:
        return None
    min_length = 1e-15 * point.value / -slope  # the decrease over a shorter step would be only rounding
    return backtrack(lambda length: objective.at(point.coefs + length * step), point, slope, min_length=min_length)[0]
