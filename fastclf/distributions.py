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
from fastclf.core.parameters import count, fraction, positive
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
    """Return the logistic function 1 / (1 + e^-x), computed without overflow."""
    values = np.asarray(x, np.float64)
    exp_negative_abs = np.exp(-np.abs(values))
    return (np.where(values > 0, 1, exp_negative_abs) / (1 + exp_negative_abs))[()]


def log_softmax(scores: ArrayLike, temperature: float = 1.0, axis: int = -1) -> Floats:
    """Return the logarithm of `softmax`, computed without underflow."""
    values = np.asarray(scores, np.float64)
    maximum = values.max(axis, keepdims=True)
    temperature = positive("temperature", temperature, or_zero=True)
    with np.errstate(all="ignore"):
        shifted = np.where(values == maximum, 0.0, (values - maximum) / temperature)
        others = np.where(shifted == 0, 0, np.exp(shifted)).sum(axis, keepdims=True)
        return shifted - np.log1p(others + ((shifted == 0).sum(axis, keepdims=True) - 1))


def softmax(scores: ArrayLike, temperature: float = 1.0, axis: int = -1) -> Floats:
    """Return e^(score / temperature), normalised to sum to 1.

    Parameters
    ----------
    scores : array
        The scores, which may be infinite.
    temperature : float, default=1.0
        A higher value gives more even probabilities. At 0, or if the highest score is infinite, the highest scores
        divide all the probability equally.
    axis : int, default=-1
        The axis along which the probabilities sum to 1.
    """
    return np.exp(log_softmax(scores, temperature, axis))


def is_count(x: Floats) -> Booleans:
    """Return whether each value is a finite, non-negative whole number."""
    return (x >= 0) & (x == np.floor(x)) & (x < np.inf)


def log_factorial(x: Any) -> Floats:
    from scipy.special import gammaln

    return gammaln(np.add(x, 1, dtype=np.float64))


def whitening(covariance: Floats) -> Floats:
    """Return the lower triangular matrix W for which W x has the identity as its covariance.

    It factorises the correlation matrix, so the units of the columns do not affect its accuracy.
    """
    from scipy.linalg import lapack

    deviations = np.sqrt(covariance.diagonal())
    cholesky_factor = np.linalg.cholesky(covariance / deviations / deviations[:, None])
    if not len(deviations):  # which LAPACK refuses
        return cholesky_factor
    return lapack.dtrtri(cholesky_factor.T)[0].T / deviations


def log_density_at_mean(inverse_deviations: Floats) -> Floats:
    """Return the log-density at the mean of each univariate Gaussian, given 1 / its standard deviation.

    Applied to the diagonal of a `whitening` matrix, the results sum to the multivariate log-density at the mean.
    """
    return np.log(inverse_deviations) - np.log(2 * np.pi) / 2


def _xlogy(x: Floats, p: Any) -> Floats:
    """Return x log p, taken to be 0 wherever x is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(x == 0, 0.0, x * np.log(p))


def _within_support(x: Floats, in_support: Any, log_probs: Floats) -> Any:
    """Return `log_probs` inside the distribution's support, and outside it -inf, or NaN where `x` is NaN."""
    return np.where(in_support, log_probs, np.where(np.isnan(x), np.nan, -np.inf))[()]


def _checked_probabilities(p: ArrayLike) -> Floats:
    probabilities = np.array(p, np.float64)
    if probabilities.ndim != 1 or not (probabilities >= 0).all() or not abs(probabilities.sum() - 1) < 1e-6:
        raise ParameterError("p must be a list of probabilities that add up to 1.")
    return probabilities / probabilities.sum()


def _checked_vectors(x: ArrayLike, width: int) -> Floats:
    vectors = np.asarray(x, np.float64)
    if vectors.shape[-1:] != (width,):
        raise DataError(f"Each value must have {width} numbers, but the shape is {vectors.shape}.")
    return vectors


def _checked_sample(x: ArrayLike, weights: Any, ndim: int, max_count: float | None = np.inf) -> tuple[Floats, Floats]:
    """Validate the data for a fit, and return the values and a weight for each row.

    The values must be counts of at most `max_count` or, if that is None, any finite numbers.
    """
    values = np.asarray(x, np.float64)
    if values.ndim != ndim or not values.size:
        raise DataError(
            f"x must be a {'list' if ndim == 1 else 'table'} with some values; its shape is {values.shape}."
        )
    if max_count is None:
        is_invalid = ~np.isfinite(values)
        expected = "finite"
    else:
        is_invalid = ~is_count(values) | (values > max_count)
        expected = "a count" if max_count == np.inf else f"a whole number from 0 to {max_count}"
    if is_invalid.any():
        index = np.argwhere(is_invalid)[0]
        raise DataError(f"{values[tuple(index)]:g} is not {expected}.", row=int(index[0]))
    checked_weights = row_weights(1 if weights is None else weights, len(values))
    if checked_weights is None or not checked_weights.any():
        raise DataError("Every weight is zero.")
    return values, checked_weights


class Distribution:
    """The base class of the distributions. It prints a distribution with its parameters."""

    def __repr__(self) -> str:
        parameters = (f"{name}={np.asarray(value).tolist()}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(parameters)})"


class Binomial(Distribution):
    """The distribution of the number of successes in independent trials.

    Parameters
    ----------
    n : int
        The number of trials.
    p : float
        The probability of success in each trial.
    """

    def __init__(self, n: int, p: float) -> None:
        self.n = count("n", n, minimum=0)
        self.p = fraction("p", p)

    @classmethod
    def fit(cls, x: ArrayLike, n: int, weights: Any = None) -> Self:
        """Estimate `p` from counts of successes `x`, each out of `n` trials, with optional `weights`."""
        values, checked_weights = _checked_sample(x, weights, ndim=1, max_count=count("n", n))
        return cls(n, min(1.0, float(np.average(values, weights=checked_weights)) / n))

    @property
    def mean(self) -> float:
        """The mean, n p."""
        return self.n * self.p

    @property
    def variance(self) -> float:
        """The variance, n p (1 - p)."""
        return self.n * self.p * (1 - self.p)

    def log_prob(self, x: ArrayLike) -> Any:
        """Return the log-probability of each value in `x`."""
        from scipy.special import xlog1py

        k = np.asarray(x, np.float64)
        with np.errstate(invalid="ignore"):
            log_binomial_coefficient = log_factorial(self.n) - log_factorial(k) - log_factorial(self.n - k)
            log_probs = log_binomial_coefficient + _xlogy(k, self.p) + xlog1py(self.n - k, -self.p)
        return _within_support(k, is_count(k) & (k <= self.n), log_probs)

    def sample(self, size: Size = None, random_state: Any = None) -> Any:
        """Draw `size` random samples. `random_state` is a seed or a NumPy generator."""
        return np.random.default_rng(random_state).binomial(self.n, self.p, size)


class Bernoulli(Binomial):
    """The distribution of a value that is 0 or 1.

    Parameters
    ----------
    p : float
        The probability of 1.
    """

    n = 1

    def __init__(self, p: float) -> None:
        self.p = fraction("p", p)

    @classmethod
    def fit(cls, x: ArrayLike, weights: Any = None) -> Self:  # type: ignore[override]
        """Estimate `p` from the zeros and ones in `x`, with optional `weights`."""
        return cls(Binomial.fit(x, 1, weights).p)


class Poisson(Distribution):
    """The distribution of the number of events that occur independently at a constant rate.

    Parameters
    ----------
    rate : float
        The expected number of events.
    """

    def __init__(self, rate: float) -> None:
        self.rate = positive("rate", rate, or_zero=True)

    @classmethod
    def fit(cls, x: ArrayLike, weights: Any = None) -> Self:
        """Estimate the rate from the counts in `x`, with optional `weights`."""
        values, checked_weights = _checked_sample(x, weights, ndim=1)
        return cls(float(np.average(values, weights=checked_weights)))

    @property
    def mean(self) -> float:
        """The rate, which is both the mean and the variance."""
        return self.rate

    variance = mean

    def log_prob(self, x: ArrayLike) -> Any:
        """Return the log-probability of each value in `x`."""
        k = np.asarray(x, np.float64)
        with np.errstate(invalid="ignore"):
            return _within_support(k, is_count(k), _xlogy(k, self.rate) - self.rate - log_factorial(k))

    def sample(self, size: Size = None, random_state: Any = None) -> Any:
        """Draw `size` random samples. `random_state` is a seed or a NumPy generator."""
        return np.random.default_rng(random_state).poisson(self.rate, size)


class Multinomial(Distribution):
    """The distribution of how often each outcome occurs in independent trials. A value is a vector of counts.

    Parameters
    ----------
    n : int
        The number of trials.
    p : array
        The probability of each outcome. They must sum to 1.
    """

    def __init__(self, n: int, p: ArrayLike) -> None:
        self.n = count("n", n, minimum=0)
        self.p = _checked_probabilities(p)

    @classmethod
    def fit(cls, x: ArrayLike, weights: Any = None) -> Self:
        """Estimate `p` from the rows of counts in `x`, with optional `weights`. Every row must sum to the same `n`."""
        values, checked_weights = _checked_sample(x, weights, ndim=2)
        trials = values.sum(axis=1)
        totals = checked_weights @ values
        is_invalid = (trials != trials[0]) | (trials == 0)
        if is_invalid.any():
            raise DataError("Every row's counts must add up to the same number, above 0.", row=int(is_invalid.argmax()))
        return cls(int(trials[0]), totals / totals.sum())

    @property
    def mean(self) -> Floats:
        """The mean of each count."""
        return self.n * self.p

    @property
    def variance(self) -> Floats:
        """The variance of each count."""
        return self.n * self.p * (1 - self.p)

    @property
    def covariance(self) -> Floats:
        """The covariance matrix of the counts."""
        return self.n * (np.diag(self.p) - np.outer(self.p, self.p))

    def log_prob(self, x: ArrayLike) -> Any:
        """Return the log-probability of each vector in `x`."""
        k = _checked_vectors(x, len(self.p))
        with np.errstate(invalid="ignore"):
            log_probs = log_factorial(self.n) + (_xlogy(k, self.p) - log_factorial(k)).sum(axis=-1)
            return _within_support(k.sum(axis=-1), is_count(k).all(axis=-1) & (k.sum(axis=-1) == self.n), log_probs)

    def sample(self, size: Size = None, random_state: Any = None) -> Array:
        """Draw `size` random samples. `random_state` is a seed or a NumPy generator."""
        return np.random.default_rng(random_state).multinomial(self.n, self.p, size)


class Categorical(Distribution):
    """The distribution of one outcome out of several, which are numbered from 0.

    Parameters
    ----------
    p : array
        The probability of each outcome. They must sum to 1.
    """

    def __init__(self, p: ArrayLike) -> None:
        self.p = _checked_probabilities(p)

    @classmethod
    def fit(cls, x: ArrayLike, n_outcomes: int | None = None, weights: Any = None) -> Self:
        """Estimate `p` from the outcomes in `x`, with optional `weights`.

        By default, `n_outcomes` is one more than the highest outcome in `x`.
        """
        max_outcome = 2**24 if n_outcomes is None else count("n_outcomes", n_outcomes) - 1
        values, checked_weights = _checked_sample(x, weights, ndim=1, max_count=max_outcome)
        return cls(np.bincount(values.astype(np.int64), checked_weights, n_outcomes or 0) / checked_weights.sum())

    @property
    def mean(self) -> Floats:
        """The mean of the outcome's one-hot vector."""
        return self.p

    @property
    def variance(self) -> Floats:
        """The variance of each element of the outcome's one-hot vector."""
        return self.p * (1 - self.p)

    def log_prob(self, x: ArrayLike) -> Any:
        """Return the log-probability of each value in `x`."""
        k = np.asarray(x, np.float64)
        in_support = is_count(k) & (k < len(self.p))
        probabilities = self.p[np.where(in_support, k, 0).astype(int)]
        return _within_support(k, in_support, _xlogy(np.ones(()), probabilities))

    def sample(self, size: Size = None, random_state: Any = None) -> Any:
        """Draw `size` random samples. `random_state` is a seed or a NumPy generator."""
        return np.random.default_rng(random_state).choice(len(self.p), size, p=self.p)


class MultivariateGaussian(Distribution):
    """The multivariate normal distribution.

    Parameters
    ----------
    mean : array of shape (dimensions,)
        The mean vector.
    covariance : array of shape (dimensions, dimensions)
        The covariance matrix, which must be symmetric and positive definite.
    """

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        self.mean = np.array(mean, np.float64, ndmin=1)
        self.covariance = np.array(covariance, np.float64, ndmin=2)
        if self.covariance.shape != self.mean.shape * 2 or not np.isfinite(self.mean + self.covariance).all():
            raise ParameterError("mean must be a list of finite numbers, and covariance a square matrix to match.")
        try:
            with np.errstate(all="raise", under="ignore"):
                self._whitening = whitening(self.covariance)
                asymmetry = np.abs(self.covariance - self.covariance.T) / np.sqrt(
                    np.outer(self.variance, self.variance)
                )
                is_valid = asymmetry.max() < 1e-8 and (self._whitening.diagonal() ** 2 * self.variance).max() < 1e14
        except (np.linalg.LinAlgError, FloatingPointError):
            is_valid = False
        if not is_valid:
            raise ParameterError("covariance must be symmetric and positive definite: no column constant or collinear.")

    @classmethod
    def fit(cls, x: ArrayLike, weights: Any = None) -> Self:
        """Estimate the mean and the covariance from the rows of `x`, with optional `weights`.

        The covariance is the maximum-likelihood estimate, which divides by N and not by N - 1.
        """
        values, checked_weights = _checked_sample(x, weights, ndim=2, max_count=None)
        differences = values - values[0]
        mean = values[0] + np.average(differences, axis=0, weights=checked_weights)
        return cls(mean, np.cov(differences.T, aweights=checked_weights, bias=True))

    @property
    def variance(self) -> Floats:
        """The variance of each coordinate."""
        return self.covariance.diagonal()

    def log_prob(self, x: ArrayLike) -> Any:
        """Return the log-density of each vector in `x`."""
        differences = _checked_vectors(x, len(self.mean)) - self.mean
        with np.errstate(over="ignore", invalid="ignore"):
            squared_distances = np.square(differences @ self._whitening.T).sum(axis=-1)
            log_probs = log_density_at_mean(self._whitening.diagonal()).sum() - squared_distances / 2
        return _within_support(np.abs(differences).max(axis=-1), np.isfinite(log_probs), log_probs)

    def sample(self, size: Size = None, random_state: Any = None) -> Floats:
        """Draw `size` random samples. `random_state` is a seed or a NumPy generator."""
        rng = np.random.default_rng(random_state)
        return rng.multivariate_normal(self.mean, self.covariance, size, method="cholesky")
