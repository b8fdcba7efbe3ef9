"""Probability distributions, with the formulas that the generative models use too.

Each has `log_prob`, `mean`, `variance`, `sample`, and a maximum-likelihood `fit`. A value that a
distribution cannot take has a log-probability of -inf.

Examples
--------
>>> coin = Binomial.fit([3, 5, 4], n=10)
>>> coin.p, coin.mean, round(coin.variance, 9)
(0.4, 4.0, 2.4)
>>> np.exp(Poisson(2).log_prob([0, 1, 1.5])).round(4)
array([0.1353, 0.2707, 0.    ])
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastclf.core.arrays import Array, Booleans, Floats
from fastclf.core.parameters import count, positive, share
from fastclf.data.labels import row_weights
from fastclf.errors import DataError, ParameterError

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Multinomial",
    "MultivariateGaussian",
    "Poisson",
    "sigmoid",
    "softmax",
]

Size = int | tuple[int, ...] | None


def sigmoid(x: ArrayLike) -> Any:
    """1 / (1 + e^-x), without overflow."""
    values = np.asarray(x, np.float64)
    lesser = np.exp(-np.abs(values))
    return (np.where(values > 0, 1, lesser) / (1 + lesser))[()]


def log_softmax(scores: ArrayLike, temperature: float = 1.0, axis: int = -1) -> Floats:
    """The logarithm of `softmax`, which does not underflow."""
    values = np.asarray(scores, np.float64)
    top, temperature = values.max(axis, keepdims=True), positive("temperature", temperature, or_zero=True)
    with np.errstate(all="ignore"):
        gaps = np.where(values == top, 0.0, (values - top) / temperature)
        others = np.where(gaps == 0, 0, np.exp(gaps)).sum(axis, keepdims=True)
        return gaps - np.log1p(others + ((gaps == 0).sum(axis, keepdims=True) - 1))


def softmax(scores: ArrayLike, temperature: float = 1.0, axis: int = -1) -> Floats:
    """e^(score / T), as shares of their sum. At T = 0, or at an infinity, the top scores share all."""
    return np.exp(log_softmax(scores, temperature, axis))


def is_count(x: Floats) -> Booleans:
    return (x >= 0) & (x == np.floor(x)) & (x < np.inf)


def log_factorial(x: Any) -> Floats:
    from scipy.special import gammaln

    return gammaln(np.add(x, 1, dtype=np.float64))


def whitening(covariance: Floats) -> Floats:
    """The lower triangular W for which W x has the identity as its covariance. Units do not affect its accuracy."""
    from scipy.linalg import solve_triangular

    deviations = np.sqrt(covariance.diagonal())
    root = np.linalg.cholesky(covariance / deviations / deviations[:, None])
    return solve_triangular(root, np.diag(1 / deviations), lower=True)


def log_peak(inverse_deviations: Floats) -> Floats:
    """The log-density of a Gaussian at its mean. Over a whitening's diagonal, these add up to the whole's."""
    return np.log(inverse_deviations) - np.log(2 * np.pi) / 2


def _times_log(x: Floats, p: Any) -> Floats:
    """x log p, which is 0 where x is."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(x == 0, 0.0, x * np.log(p))


def _where_possible(x: Floats, is_possible: Any, logs: Floats) -> Any:
    return np.where(is_possible, logs, np.where(np.isnan(x), np.nan, -np.inf))[()]


def _shares(p: ArrayLike) -> Floats:
    shares = np.array(p, np.float64)
    if shares.ndim != 1 or not (shares >= 0).all() or not abs(shares.sum() - 1) < 1e-6:
        raise ParameterError("p must be a list of probabilities that add up to 1.")
    return shares / shares.sum()


def _vectors(x: ArrayLike, width: int) -> Floats:
    vectors = np.asarray(x, np.float64)
    if vectors.shape[-1:] != (width,):
        raise DataError(f"Each value must have {width} numbers, but the shape is {vectors.shape}.")
    return vectors


def _observed(x: ArrayLike, weights: Any, ndim: int, most: float | None = np.inf) -> tuple[Floats, Floats]:
    """Checked values to fit, and their weights as shares. They are counts up to `most`, unless that is None."""
    values = np.asarray(x, np.float64)
    if values.ndim != ndim or not values.size:
        raise DataError(
            f"x must be a {'list' if ndim == 1 else 'table'} with some values; its shape is {values.shape}."
        )
    for place in np.argwhere(~np.isfinite(values) if most is None else ~is_count(values) | (values > most)):
        kind = "finite" if most is None else "a count" if most == np.inf else f"a whole number from 0 to {most}"
        raise DataError(f"{values[tuple(place)]:g} is not {kind}.", row=int(place[0]))
    shares = row_weights(1 if weights is None else weights, len(values))
    if shares is None or not shares.any():
        raise DataError("Every weight is zero.")
    return values, shares


class Distribution:
    def __repr__(self) -> str:
        parameters = (f"{name}={np.asarray(value).tolist()}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(parameters)})"


class Binomial(Distribution):
    """The successes in n trials, each with probability p."""

    def __init__(self, n: int, p: float) -> None:
        self.n, self.p = count("n", n, least=0), share("p", p)

    @classmethod
    def fit(cls, x: ArrayLike, n: int, weights: Any = None) -> Self:
        values, shares = _observed(x, weights, 1, count("n", n))
        return cls(n, min(1.0, float(np.average(values, weights=shares)) / n))

    @property
    def mean(self) -> float:
        return self.n * self.p

    @property
    def variance(self) -> float:
        return self.n * self.p * (1 - self.p)

    def log_prob(self, x: ArrayLike) -> Any:
        from scipy.special import xlog1py

        k = np.asarray(x, np.float64)
        with np.errstate(invalid="ignore"):
            ways = log_factorial(self.n) - log_factorial(k) - log_factorial(self.n - k)
            logs = ways + _times_log(k, self.p) + xlog1py(self.n - k, -self.p)
        return _where_possible(k, is_count(k) & (k <= self.n), logs)

    def sample(self, size: Size = None, random_state: Any = None) -> Any:
        return np.random.default_rng(random_state).binomial(self.n, self.p, size)


class Bernoulli(Binomial):
    """1 with probability p, and otherwise 0."""

    n = 1

    def __init__(self, p: float) -> None:
        self.p = share("p", p)

    @classmethod
    def fit(cls, x: ArrayLike, weights: Any = None) -> Self:  # type: ignore[override]
        return cls(Binomial.fit(x, 1, weights).p)


class Poisson(Distribution):
    """The count of events that come at a rate."""

    def __init__(self, rate: float) -> None:
        self.rate = positive("rate", rate, or_zero=True)

    @classmethod
    def fit(cls, x: ArrayLike, weights: Any = None) -> Self:
        values, shares = _observed(x, weights, 1)
        return cls(float(np.average(values, weights=shares)))

    @property
    def mean(self) -> float:
        return self.rate

    variance = mean

    def log_prob(self, x: ArrayLike) -> Any:
        k = np.asarray(x, np.float64)
        with np.errstate(invalid="ignore"):
            return _where_possible(k, is_count(k), _times_log(k, self.rate) - self.rate - log_factorial(k))

    def sample(self, size: Size = None, random_state: Any = None) -> Any:
        return np.random.default_rng(random_state).poisson(self.rate, size)


class Multinomial(Distribution):
    """How often each outcome comes in n trials. A value is a vector of counts."""

    def __init__(self, n: int, p: ArrayLike) -> None:
        self.n, self.p = count("n", n, least=0), _shares(p)

    @classmethod
    def fit(cls, x: ArrayLike, weights: Any = None) -> Self:
        values, shares = _observed(x, weights, 2)
        trials, totals = values.sum(axis=1), shares @ values
        for row in np.flatnonzero((trials != trials[0]) | (trials == 0)):
            raise DataError("Every row's counts must add up to the same number, above 0.", row=int(row))
        return cls(int(trials[0]), totals / totals.sum())

    @property
    def mean(self) -> Floats:
        return self.n * self.p

    @property
    def variance(self) -> Floats:
        """Of each count."""
        return self.n * self.p * (1 - self.p)

    @property
    def covariance(self) -> Floats:
        return self.n * (np.diag(self.p) - np.outer(self.p, self.p))

    def log_prob(self, x: ArrayLike) -> Any:
        k = _vectors(x, len(self.p))
        with np.errstate(invalid="ignore"):
            logs = log_factorial(self.n) + (_times_log(k, self.p) - log_factorial(k)).sum(axis=-1)
            return _where_possible(k.sum(axis=-1), is_count(k).all(axis=-1) & (k.sum(axis=-1) == self.n), logs)

    def sample(self, size: Size = None, random_state: Any = None) -> Array:
        return np.random.default_rng(random_state).multinomial(self.n, self.p, size)


class Categorical(Distribution):
    """Outcome k, from 0, with probability p[k]. The mean and variance are those of its 1-of-K vector."""

    def __init__(self, p: ArrayLike) -> None:
        self.p = _shares(p)

    @classmethod
    def fit(cls, x: ArrayLike, n_outcomes: int | None = None, weights: Any = None) -> Self:
        values, shares = _observed(x, weights, 1, 2**24 if n_outcomes is None else count("n_outcomes", n_outcomes) - 1)
        return cls(np.bincount(values.astype(np.int64), shares, n_outcomes or 0) / shares.sum())

    @property
    def mean(self) -> Floats:
        return self.p

    @property
    def variance(self) -> Floats:
        return self.p * (1 - self.p)

    def log_prob(self, x: ArrayLike) -> Any:
        k = np.asarray(x, np.float64)
        is_possible = is_count(k) & (k < len(self.p))
        return _where_possible(k, is_possible, _times_log(np.ones(()), self.p[np.where(is_possible, k, 0).astype(int)]))

    def sample(self, size: Size = None, random_state: Any = None) -> Any:
        return np.random.default_rng(random_state).choice(len(self.p), size, p=self.p)


class MultivariateGaussian(Distribution):
    """The normal distribution of a vector. Its covariance must not be singular."""

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        self.mean, self.covariance = np.array(mean, np.float64, ndmin=1), np.array(covariance, np.float64, ndmin=2)
        if self.covariance.shape != self.mean.shape * 2 or not np.isfinite(self.mean + self.covariance).all():
            raise ParameterError("mean must be a list of finite numbers, and covariance a square of the same size.")
        try:
            with np.errstate(all="raise", under="ignore"):
                self._whitening = whitening(self.covariance)
                lopsided = np.abs(self.covariance - self.covariance.T) / np.sqrt(np.outer(self.variance, self.variance))
                is_valid = lopsided.max() < 1e-8 and (self._whitening.diagonal() ** 2 * self.variance).max() < 1e14
        except (np.linalg.LinAlgError, FloatingPointError):
            is_valid = False
        if not is_valid:
            raise ParameterError("covariance must be symmetric and positive definite: no column constant or collinear.")

    @classmethod
    def fit(cls, x: ArrayLike, weights: Any = None) -> Self:
        """The covariance is divided by N."""
        values, shares = _observed(x, weights, 2, None)
        gaps = values - values[0]
        return cls(values[0] + np.average(gaps, axis=0, weights=shares), np.cov(gaps.T, aweights=shares, bias=True))

    @property
    def variance(self) -> Floats:
        """Of each coordinate."""
        return self.covariance.diagonal()

    def log_prob(self, x: ArrayLike) -> Any:
        gaps = _vectors(x, len(self.mean)) - self.mean
        with np.errstate(over="ignore", invalid="ignore"):
            logs = log_peak(self._whitening.diagonal()).sum() - np.square(gaps @ self._whitening.T).sum(axis=-1) / 2
        return _where_possible(np.abs(gaps).max(axis=-1), np.isfinite(logs), logs)

    def sample(self, size: Size = None, random_state: Any = None) -> Floats:
        rng = np.random.default_rng(random_state)
        return rng.multivariate_normal(self.mean, self.covariance, size, method="cholesky")
