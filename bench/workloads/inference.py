"""Fit a logistic regression with cluster-robust standard errors."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import fastclf
from bench import adult
from bench.workload import Contender, Workload

N_CLUSTERS = 5_000
COLUMNS = "age", "education-num", "capital-gain", "capital-loss", "hours-per-week", "relationship", "race", "sex"


class Study(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray

    @property
    def nbytes(self):
        return int(self.X.memory_usage().sum())

    def matrix(self):
        """Return the one-hot design matrix with its intercept, in the order of fastclf's terms."""
        columns = [pd.get_dummies(self.X[[name]], drop_first=True, dtype=float) for name in self.X]
        return np.column_stack([np.ones(len(self.y)), *columns])


def study(n_rows=1_000_000):
    """Return rows drawn from Adult. Every copy of a person is in the same cluster, so the clusters matter."""
    people = adult.table().to_pandas()
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(people), size=n_rows)
    X = people[list(COLUMNS)].astype(dict.fromkeys(COLUMNS[:5], float) | dict.fromkeys(COLUMNS[5:], "category"))
    y = (people["income"] == ">50K").to_numpy(int)
    return Study(X.take(drawn).reset_index(drop=True), y[drawn], drawn % N_CLUSTERS)


# An answer is the coefficients and their standard errors, with the intercept first.


def ours(study):
    model = fastclf.LogisticRegression(C=np.inf, cov_type="cluster").fit(study.X, study.y, groups=study.groups)
    return np.r_[model.intercept_, model.coef_[0]], model.standard_errors_[0]


def with_glum(study):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
    model.fit(study.X, study.y, store_covariance_matrix=True, clusters=study.groups)
    return np.r_[model.intercept_, model.coef_], model.std_errors()


def with_statsmodels(prepared):
    from statsmodels.discrete.discrete_model import Logit

    study, matrix = prepared
    result = Logit(study.y, matrix, check_rank=False).fit(disp=0, cov_type="cluster", cov_kwds={"groups": study.groups})
    return result.params, result.bse


def verify(study, answer):
    """Check the optimum and the sandwich formula on the explicit design matrix."""
    coefs, errors = answer
    matrix = study.matrix()
    p = expit(matrix @ coefs)
    bread = np.linalg.inv(matrix.T @ (matrix * (p * (1 - p))[:, None]))
    sums = pd.DataFrame(matrix * (study.y - p)[:, None]).groupby(study.groups).sum().to_numpy()
    assert (abs(bread @ sums.sum(axis=0)) < 1e-3 * np.sqrt(bread.diagonal())).all()
    factor = len(sums) / (len(sums) - 1) * (len(p) - 1) / (len(p) - len(coefs))
    np.testing.assert_allclose(errors, np.sqrt(factor * (bread @ sums.T @ sums @ bread).diagonal()), rtol=1e-5)


def agree(study, ours, theirs):
    assert (abs(ours[0] - theirs[0]) < 0.1 * ours[1]).all()  # glum stops sooner
    np.testing.assert_allclose(theirs[1], ours[1], rtol=0.01)


WORKLOADS = [
    Workload(
        "clustered",
        "Logistic with clustered errors; 1,000,000 rows drawn from 8 columns of Adult, in 5,000 clusters",
        study,
        ours,
        [
            Contender("glum", with_glum, "glum"),
            Contender("statsmodels", with_statsmodels, "statsmodels", lambda study: (study, study.matrix())),
        ],
        verify,
        agree,
        floor=3,
        memory_floor=None,
    )
]
