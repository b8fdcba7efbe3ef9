import numpy as np
import pytest
from scipy import special, stats

from fastclf.distributions import (
    Bernoulli,
    Binomial,
    Categorical,
    Multinomial,
    MultivariateGaussian,
    Poisson,
    sigmoid,
    softmax,
)
from fastclf.errors import DataError, ParameterError

PROBABILITIES = [0.2, 0, 0.8]
COVARIANCE = [[2, 0.6], [0.6, 1]]
SCALARS = [-1, 0, 0.5, 1, 2, 7, 8, 400, np.nan]
OURS_AND_SCIPY = [
    *((Bernoulli(p), stats.bernoulli(p)) for p in (0, 0.3, 1)),
    *((Binomial(7, p), stats.binom(7, p)) for p in (0, 1e-20, 0.3, 1)),
    *((Poisson(rate), stats.poisson(rate)) for rate in (0, 2.5)),
]


@pytest.mark.parametrize(("ours", "theirs"), OURS_AND_SCIPY, ids=lambda each: repr(each)[:30].partition(" at ")[0])
def test_count_distributions_agree_with_scipy(ours, theirs):
    np.testing.assert_allclose(ours.log_prob(SCALARS), theirs.logpmf(SCALARS), 1e-12, 1e-14)
    np.testing.assert_allclose([ours.mean, ours.variance], [theirs.mean(), theirs.var()])
    assert ours.log_prob(np.inf) == -np.inf


def test_multinomial_categorical_and_gaussian_agree_with_scipy():
    counts = [[1, 0, 4], [5, 0, 0], [1, 1, 3], [1, 0, 1]]
    theirs = stats.multinomial(5, PROBABILITIES)
    np.testing.assert_allclose(Multinomial(5, PROBABILITIES).log_prob(counts), theirs.logpmf(counts))
    np.testing.assert_allclose(Multinomial(5, PROBABILITIES).covariance, theirs.cov())
    np.testing.assert_allclose(
        Categorical(PROBABILITIES).log_prob([0, 1, 2, 3, 0.5]), [np.log(0.2), -np.inf, np.log(0.8), -np.inf, -np.inf]
    )
    points = np.random.default_rng(0).normal(size=(9, 2))
    expected = stats.multivariate_normal([1, 2], COVARIANCE).logpdf(points)
    np.testing.assert_allclose(MultivariateGaussian([1, 2], COVARIANCE).log_prob(points), expected)
    units = np.array([1e-12, 1e12])
    rescaled = MultivariateGaussian([1, 2] * units, COVARIANCE * np.outer(units, units))
    np.testing.assert_allclose(rescaled.log_prob(points * units), expected)


@pytest.mark.parametrize(
    "truth",
    [
        Bernoulli(0.3),
        Binomial(7, 0.3),
        Poisson(2.5),
        Categorical(PROBABILITIES),
        Multinomial(5, PROBABILITIES),
        MultivariateGaussian([1, 2], COVARIANCE),
    ],
    ids=repr,
)
def test_samples_have_the_mean_and_variance_and_a_fit_recovers_them(truth):
    draws = truth.sample(40_000, random_state=0)
    fixed_parameters = {"n": 7} if type(truth) is Binomial else {}
    values = np.eye(3)[draws] if isinstance(truth, Categorical) else draws
    fitted = type(truth).fit(draws, **fixed_parameters)
    np.testing.assert_allclose([values.mean(axis=0), values.var(axis=0)], [truth.mean, truth.variance], 0.03)
    np.testing.assert_allclose(fitted.mean, values.mean(axis=0))
    assert fitted.log_prob(draws).sum() >= truth.log_prob(draws).sum()
    weights = np.arange(50) % 3
    weighted = type(truth).fit(draws[:50], weights=weights, **fixed_parameters)
    repeated = type(truth).fit(draws[:50].repeat(weights, 0), **fixed_parameters)
    np.testing.assert_allclose(weighted.log_prob(draws[:9]), repeated.log_prob(draws[:9]))


def test_sigmoid_and_softmax_give_their_limits():
    x = np.array([-np.inf, -800, -30, 0, 2, 800, np.inf])
    np.testing.assert_allclose(sigmoid(x), special.expit(x))
    np.testing.assert_allclose(
        softmax([[1, 2, 1000], [1, 2, 3]], 2), special.softmax([[0.5, 1, 500], [0.5, 1, 1.5]], axis=1)
    )
    assert softmax([3, 1, 3], temperature=0).tolist() == softmax([np.inf, -np.inf, np.inf]).tolist() == [0.5, 0, 0.5]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: Bernoulli(1.5), ParameterError),
        (lambda: Poisson(-1), ParameterError),
        (lambda: Categorical([0.5, 0.6]), ParameterError),
        (lambda: MultivariateGaussian([0, 0], [[1, 1], [1, 1]]), ParameterError),
        (lambda: MultivariateGaussian([0, 0], [[1, 0.5], [0, 1]]), ParameterError),
        (lambda: Bernoulli.fit([0, 2]), DataError),
        (lambda: Poisson.fit([]), DataError),
        (lambda: Multinomial.fit([[1, 1], [1, 2]]), DataError),
    ],
)
def test_invalid_parameters_and_data_are_refused(call, error):
    with pytest.raises(error):
        call()
