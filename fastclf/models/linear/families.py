"""The GLM families, each with all that the solver and the summary need to know of it.

A *score* is a linear predictor.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, kernel_ready
from fastclf.distributions import log_factorial, sigmoid
from fastclf.kernels.columns import code_totals
from fastclf.kernels.linear import losses
from fastclf.kernels.strips import PROBABILITIES, RAW
from fastclf.models.sources import Batch, Source

IMPOSSIBLE_SCORE = -1e300
"""The intercept of a class that has no weight. It stands for minus infinity, and gives a probability of exactly 0."""


class TargetSums(NamedTuple):
    """The weighted sums over the rows that depend only on the targets and the offsets."""

    totals: Floats
    """The sum of y or, if the family has classes, the weight of each class."""
    squares: float
    """The sum of y², or 0 if the family has classes."""
    offsets: Floats
    """The sum of each score's offsets."""
    saturated: float
    """The loss of the saturated model, which is the least that any model could have."""
    base_measure: float
    """The part of the log-likelihood that is not in the loss and does not depend on a dispersion."""

    def merge(self, other: "TargetSums") -> "TargetSums":
        return TargetSums(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator]


def _weights(batch: Batch) -> Floats:
    return np.ones(len(batch)) if batch.weights is None else batch.weights


class Family(ABC):
    """A distribution of the target, with its link function. The default link is the logarithm."""

    name: ClassVar[str]
    link_name: ClassVar[str] = "log"
    loss: losses.Loss
    domain: ClassVar[str] = "any number"
    """The valid targets, in words for an error message."""
    ratio: ClassVar[str | None] = None
    """The name of exp(coefficient) in a summary, such as "odds ratio"."""
    has_dispersion: ClassVar[bool] = False
    can_separate: ClassVar[bool] = False
    """Whether the likelihood can keep rising as coefficients run to infinity."""
    is_quadratic: ClassVar[bool] = False
    """Whether the loss is quadratic in the coefficients, so that its Hessian is constant."""
    has_canonical_link: ClassVar[bool] = True
    """Whether the observed Hessian is the expected one."""
    form: ClassVar[int] = RAW
    """The form of prediction that `second_derivative` takes: raw scores or probabilities."""

    @property
    def n_scores(self) -> int:
        return self.loss.n_scores

    def allows(self, y: Floats) -> Booleans:
        """Flag the valid targets."""
        return np.isfinite(y)

    def mean(self, scores: Floats) -> Floats:
        """Return the expected targets, by the inverse of the link function."""
        with np.errstate(over="ignore"):
            return np.exp(scores)

    def link(self, means: Floats) -> Floats:
        return np.log(np.maximum(means, 1e-300) if means.any() else 1e-10 + means)

    @abstractmethod
    def second_derivative(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        """Return two factors, each ``[score, row]``, whose product is the loss's second derivative.

        With `expected`, it is averaged over the target's distribution, as in the Fisher information.
        """

    def residuals(self, predicted: Floats, y: Array) -> Floats:
        """Return the loss's first derivative, ``[score, row]``. `predicted` is as for `second_derivative`."""
        return self.mean(predicted) - y

    def typical_second_derivative(self, means: Floats) -> float:
        """Return a rough upper bound on a typical row's second derivative, given the mean target."""
        return 1.0

    def target_sums(self, source: Source) -> TargetSums:
        def add_up(batch: Batch) -> TargetSums:
            offsets = [0.0] if batch.offsets is None else list(map(batch.total, batch.offsets))
            totals, squares = self._totals(batch)
            return TargetSums(totals, squares, np.array(offsets), *self._constants(batch))

        with np.errstate(over="ignore"):
            return source.fold(add_up, TargetSums.merge)

    def _totals(self, batch: Batch) -> tuple[Floats, float]:
        """Return a batch's `TargetSums.totals` and `TargetSums.squares`."""
        return np.array([batch.total(batch.targets)]), batch.total(np.square(batch.targets))

    def _constants(self, batch: Batch) -> tuple[float, float]:
        """Return a batch's `TargetSums.saturated` and `TargetSums.base_measure`."""
        return 0.0, 0.0

    def pearson(self, means: Floats, y: Floats) -> Floats:
        """Return each row's squared Pearson residual: the squared residual over the variance function."""
        return np.square(y - means)

    def log_likelihood(self, loss: float, target_sums: TargetSums, weight: float) -> float:
        """Return the log-likelihood. As in R, any dispersion is estimated here by the mean deviance."""
        return target_sums.base_measure - loss

    def precision_log_likelihood(self, loss: float, target_sums: TargetSums, source: Source) -> float:
        """Return the log-likelihood if a weight divides its row's dispersion. Without one, weights act as counts."""
        return target_sums.base_measure - loss


class Gaussian(Family):
    name = "gaussian"
    link_name = "identity"
    loss = losses.SquaredLoss()
    has_dispersion = True
    is_quadratic = True

    def mean(self, scores: Floats) -> Floats:
        return scores

    def link(self, means: Floats) -> Floats:
        return means

    def second_derivative(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return np.ones_like(predicted), np.ones_like(predicted)

    def log_likelihood(self, loss: float, target_sums: TargetSums, weight: float) -> float:
        return -weight / 2 * (np.log(4 * np.pi * loss / weight) + 1) if loss > 0 else np.inf

    def precision_log_likelihood(self, loss: float, target_sums: TargetSums, source: Source) -> float:
        log_weights = source.fold(lambda batch: float(np.log(_weights(batch)).sum()), float.__add__)
        return self.log_likelihood(loss, target_sums, source.n_rows) + log_weights / 2


class Poisson(Family):
    name = "poisson"
    loss = losses.PoissonLoss()
    domain = "0 or more"
    ratio = "rate ratio"
    can_separate = True

    def allows(self, y: Floats) -> Booleans:
        return y >= 0

    def second_derivative(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return self.mean(predicted), np.ones_like(predicted)

    def typical_second_derivative(self, means: Floats) -> float:
        return max(1.0, 4 * float(means[0]))

    def _constants(self, batch: Batch) -> tuple[float, float]:
        from scipy.special import xlogy

        y = batch.targets
        return batch.total(y - xlogy(y, y)), -batch.total(log_factorial(y))


class Gamma(Family):
    """The Gamma family with the log link. That link is not canonical, so the observed and expected Hessians differ."""

    name = "gamma"
    loss = losses.GammaLoss()
    domain = "above 0"
    ratio = "mean ratio"
    has_canonical_link = False
    has_dispersion = True

    def allows(self, y: Floats) -> Booleans:
        return y > 0

    def second_derivative(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return np.ones_like(predicted) if expected else y * self.mean(-predicted), np.ones_like(predicted)

    def residuals(self, predicted: Floats, y: Array) -> Floats:
        return 1 - y * self.mean(-predicted)

    def _constants(self, batch: Batch) -> tuple[float, float]:
        logs = batch.total(np.log(batch.targets))
        return batch.total() + logs, -logs

    def pearson(self, means: Floats, y: Floats) -> Floats:
        return np.square(y / means - 1)

    def log_likelihood(self, loss: float, target_sums: TargetSums, weight: float) -> float:
        from scipy.special import gammaln

        if loss <= target_sums.saturated:
            return np.inf
        shape = weight / (2 * (loss - target_sums.saturated))
        kernel = weight * (shape * np.log(shape) - gammaln(shape)) - shape * (loss + target_sums.base_measure)
        return kernel + target_sums.base_measure

    def precision_log_likelihood(self, loss: float, target_sums: TargetSums, source: Source) -> float:
        from scipy.special import gammaln

        if loss <= target_sums.saturated:
            return np.inf
        unit_shape = source.n_rows / (2 * (loss - target_sums.saturated))

        def normalisers(batch: Batch) -> float:
            shapes = unit_shape * _weights(batch)
            return float(np.sum(shapes * np.log(shapes) - gammaln(shapes) - np.log(batch.targets)))

        return source.fold(normalisers, float.__add__) - unit_shape * (loss + target_sums.base_measure)


class Softmax(Family):
    """The multinomial family, with a score for each class. Targets are indices of classes."""

    name = "softmax"
    link_name = "softmax"
    ratio = "odds ratio"
    can_separate = True
    form = PROBABILITIES

    def __init__(self, n_classes: int) -> None:
        self.loss = losses.SoftmaxLoss(n_classes)
        self.n_classes = n_classes

    def link(self, means: Floats) -> Floats:
        return np.log(np.where(means > 0, means, 1e-10))

    def second_derivative(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return predicted, 1 - predicted

    def residuals(self, predicted: Floats, y: Array) -> Floats:
        return predicted - (np.arange(self.n_classes)[:, None] == y)

    def _totals(self, batch: Batch) -> tuple[Floats, float]:
        labels = kernel_ready(batch.targets[:, None])
        return code_totals(labels, np.array([0, self.n_classes]), batch.weights), 0.0


class Bernoulli(Softmax):
    """Two classes, with one score: the log-odds of the second."""

    name = "bernoulli"
    link_name = "logit"

    def __init__(self) -> None:
        self.loss = losses.LogisticLoss()
        self.n_classes = 2

    def mean(self, scores: Floats) -> Floats:
        return sigmoid(scores)

    def link(self, means: Floats) -> Floats:
        return np.diff(super().link(means))

    def second_derivative(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return predicted[:1], predicted[1:]

    def residuals(self, predicted: Floats, y: Array) -> Floats:
        return predicted[1:] * (1 - y) - predicted[:1] * y  # p - y, without losing a small residual


class Binomial(Bernoulli):
    """The binomial family. Targets are fractions of successes, and a row's weight is its number of trials."""

    name = "binomial"
    domain = "from 0 to 1"

    def allows(self, y: Floats) -> Booleans:
        return (y >= 0) & (y <= 1)

    def _totals(self, batch: Batch) -> tuple[Floats, float]:
        return np.array([batch.total(1 - batch.targets), batch.total(batch.targets)]), 0.0

    def _constants(self, batch: Batch) -> tuple[float, float]:
        from scipy.special import entr

        mixed = (batch.targets > 0) & (batch.targets < 1)
        y = batch.targets[mixed]
        trials = 1.0 if batch.weights is None else batch.weights[mixed]
        log_combinations = log_factorial(trials) - log_factorial(trials * y) - log_factorial(trials * (1 - y))
        return float(np.sum(trials * (entr(y) + entr(1 - y)))), float(log_combinations.sum())


GLM_FAMILIES = {family.name: family for family in (Gaussian(), Binomial(), Poisson(), Gamma())}


def for_classes(n_classes: int) -> Family:
    """Return the family of a classifier with this many classes."""
    return Bernoulli() if n_classes == 2 else Softmax(n_classes)


def named(name: str, n_scores: int) -> Family:
    """Return the family that has this name and number of scores."""
    return GLM_FAMILIES[name] if name in GLM_FAMILIES else for_classes(max(2, n_scores))
