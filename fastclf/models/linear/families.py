"""Exponential families: all that the solver and the summary need to know of each."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, kernel_ready
from fastclf.distributions import log_factorial, sigmoid
from fastclf.kernels.columns import code_totals
from fastclf.kernels.linear import losses
from fastclf.kernels.strips import PROBABILITIES, RAW
from fastclf.models.sources import Batch, Source


class Outcomes(NamedTuple):
    """Weighted sums over the rows, of what depends on the targets alone."""

    totals: Floats
    """Of y; or, where the family has classes, of each class."""
    squares: float
    offsets: Floats
    saturated: float
    """The least loss that any model could have."""
    base_measure: float
    """The part of the log-likelihood that is not in the loss and does not depend on a dispersion."""

    def merge(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator]


class Family(ABC):
    name: ClassVar[str]
    loss: losses.Loss
    domain: ClassVar[str] = "any number"
    ratio: ClassVar[str | None] = None
    """What e to a coefficient is called."""
    has_dispersion: ClassVar[bool] = False
    can_separate: ClassVar[bool] = False
    """Whether the likelihood can keep rising as coefficients run to infinity."""
    is_quadratic: ClassVar[bool] = False
    form: ClassVar[int] = RAW
    """The form of prediction that `curvature` takes."""

    @property
    def n_scores(self) -> int:
        return self.loss.n_scores

    def allows(self, y: Floats) -> Booleans:
        return np.isfinite(y)

    def mean(self, scores: Floats) -> Floats:
        """The inverse of the link."""
        with np.errstate(over="ignore"):
            return np.exp(scores)

    def link(self, means: Floats) -> Floats:
        return np.log(np.maximum(means, 1e-300) if means.any() else 1e-10 + means)

    @abstractmethod
    def curvature(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        """Two factors, each ``[score, row]``, whose product is the loss's second derivative."""

    def step_curvature(self, means: Floats) -> float:
        """About the most that a typical row's curvature can be, given the mean target."""
        return 1.0

    def outcomes(self, source: Source) -> Outcomes:
        def add_up(batch: Batch) -> Outcomes:
            offsets = [0.0] if batch.offsets is None else list(map(batch.total, batch.offsets))
            totals, squares = self._totals(batch)
            return Outcomes(totals, squares, np.array(offsets), *self._constants(batch))

        with np.errstate(over="ignore"):
            return source.fold(add_up, Outcomes.merge)

    def _totals(self, batch: Batch) -> tuple[Floats, float]:
        return np.array([batch.total(batch.targets)]), batch.total(np.square(batch.targets))

    def _constants(self, batch: Batch) -> tuple[float, float]:
        return 0.0, 0.0

    def pearson(self, means: Floats, y: Floats) -> Floats:
        """Each row's squared residual over its variance."""
        return np.square(y - means)

    def log_likelihood(self, loss: float, outcomes: Outcomes, weight: float) -> float:
        """As in R, any dispersion is here the mean deviance."""
        return outcomes.base_measure - loss


class Gaussian(Family):
    name, loss, has_dispersion, is_quadratic = "gaussian", losses.SquaredLoss(), True, True

    def mean(self, scores: Floats) -> Floats:
        return scores

    def link(self, means: Floats) -> Floats:
        return means

    def curvature(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return np.ones_like(predicted), np.ones_like(predicted)

    def log_likelihood(self, loss: float, outcomes: Outcomes, weight: float) -> float:
        return -weight / 2 * (np.log(4 * np.pi * loss / weight) + 1) if loss > 0 else np.inf


class Poisson(Family):
    name, loss, domain, ratio, can_separate = "poisson", losses.PoissonLoss(), "0 or more", "rate ratio", True

    def allows(self, y: Floats) -> Booleans:
        return y >= 0

    def curvature(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return self.mean(predicted), np.ones_like(predicted)

    def step_curvature(self, means: Floats) -> float:
        return max(1.0, 4 * float(means[0]))

    def _constants(self, batch: Batch) -> tuple[float, float]:
        from scipy.special import xlogy

        y = batch.targets
        return batch.total(y - xlogy(y, y)), -batch.total(log_factorial(y))


class Gamma(Family):
    """With the log link, which is not the canonical one: the observed curvature is not the expected."""

    name, loss, domain, ratio, has_dispersion = "gamma", losses.GammaLoss(), "above 0", "mean ratio", True

    def allows(self, y: Floats) -> Booleans:
        return y > 0

    def curvature(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return np.ones_like(predicted) if expected else y * self.mean(-predicted), np.ones_like(predicted)

    def _constants(self, batch: Batch) -> tuple[float, float]:
        logs = batch.total(np.log(batch.targets))
        return batch.total() + logs, -logs

    def pearson(self, means: Floats, y: Floats) -> Floats:
        return np.square(y / means - 1)

    def log_likelihood(self, loss: float, outcomes: Outcomes, weight: float) -> float:
        from scipy.special import gammaln

        if loss <= outcomes.saturated:
            return np.inf
        shape = weight / (2 * (loss - outcomes.saturated))
        kernel = weight * (shape * np.log(shape) - gammaln(shape)) - shape * (loss + outcomes.base_measure)
        return kernel + outcomes.base_measure


class Softmax(Family):
    """Targets are indices of classes."""

    name, ratio, can_separate, form = "softmax", "odds ratio", True, PROBABILITIES

    def __init__(self, n_classes: int) -> None:
        self.loss, self.n_classes = losses.SoftmaxLoss(n_classes), n_classes

    def link(self, means: Floats) -> Floats:
        return np.log(np.where(means > 0, means, 1e-10))

    def curvature(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return predicted, 1 - predicted

    def _totals(self, batch: Batch) -> tuple[Floats, float]:
        labels = kernel_ready(batch.targets[:, None])
        return code_totals(labels, np.array([0, self.n_classes]), batch.weights), 0.0


class Bernoulli(Softmax):
    """Two classes, with one score: the log-odds of the second."""

    name = "bernoulli"

    def __init__(self) -> None:
        self.loss, self.n_classes = losses.LogisticLoss(), 2

    def mean(self, scores: Floats) -> Floats:
        return sigmoid(scores)

    def link(self, means: Floats) -> Floats:
        return np.diff(super().link(means))

    def curvature(self, predicted: Floats, y: Array, expected: bool) -> tuple[Floats, Floats]:
        return predicted[:1], predicted[1:]


class Binomial(Bernoulli):
    """Targets are shares of successes, and a row's weight is its number of trials."""

    name, domain = "binomial", "from 0 to 1"

    def allows(self, y: Floats) -> Booleans:
        return (y >= 0) & (y <= 1)

    def _totals(self, batch: Batch) -> tuple[Floats, float]:
        return np.array([batch.total(1 - batch.targets), batch.total(batch.targets)]), 0.0

    def _constants(self, batch: Batch) -> tuple[float, float]:
        from scipy.special import entr

        mixed = (batch.targets > 0) & (batch.targets < 1)
        y, trials = batch.targets[mixed], 1.0 if batch.weights is None else batch.weights[mixed]
        ways = log_factorial(trials) - log_factorial(trials * y) - log_factorial(trials * (1 - y))
        return float(np.sum(trials * (entr(y) + entr(1 - y)))), float(ways.sum())


GLM_FAMILIES = {family.name: family for family in (Gaussian(), Binomial(), Poisson(), Gamma())}


def for_classes(n_classes: int) -> Family:
    return Bernoulli() if n_classes == 2 else Softmax(n_classes)


def named(name: str, n_scores: int) -> Family:
    return GLM_FAMILIES[name] if name in GLM_FAMILIES else for_classes(max(2, n_scores))
