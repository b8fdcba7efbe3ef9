"""Fit a generative model, and predict the probabilities of its training rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn import discriminant_analysis, naive_bayes

import fastclf
from bench.workload import Contender, Workload

N_CLASSES = 10


@dataclass(frozen=True)
class Classes:
    X: np.ndarray
    y: np.ndarray

    @property
    def nbytes(self):
        return self.X.nbytes


def gaussians():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((500_000, 32)), rng.integers(0, N_CLASSES, 500_000)
    for k in range(N_CLASSES):
        X[y == k] = X[y == k] @ (np.eye(32) + rng.normal(0, 0.05, (32, 32))) + rng.normal(0, 0.3, 32)
    return Classes(X, y)


def probabilities(model_class, data, **options):
    return model_class(**options).fit(data.X, data.y).predict_proba(data.X)


def verify(restrict, data, answer):
    """Check the probabilities against SciPy's densities. `restrict` gives the class covariances the model's form."""
    groups, priors = [data.X[data.y == k] for k in range(N_CLASSES)], np.bincount(data.y) / len(data.y)
    covariances = restrict(np.array([np.cov(group.T, bias=True) for group in groups]), priors)
    logs = [
        multivariate_normal(g.mean(axis=0), c).logpdf(data.X[::50]) for g, c in zip(groups, covariances, strict=True)
    ]
    np.testing.assert_allclose(answer[::50], softmax(np.transpose(logs) + np.log(priors), axis=1), atol=1e-7)


def workload(name, module, class_name, solvers, restrict, floor, goal):
    ours, theirs = getattr(fastclf, class_name), getattr(module, class_name)
    peers = [Contender(f"scikit-learn {s}", partial(probabilities, theirs, solver=s), "scikit-learn") for s in solvers]
    return Workload(
        name,
        "500,000 × 32 float64; 10 classes",
        gaussians,
        partial(probabilities, ours),
        peers or [Contender("scikit-learn", partial(probabilities, theirs), "scikit-learn")],
        partial(verify, restrict),
        lambda _, our_answer, their_answer: np.testing.assert_allclose(their_answer, our_answer, atol=1e-7),
        floor,
        goal,
        fit=lambda data: ours().fit(data.X, data.y),
    )


def full(covariances, priors):
    return covariances


def shared(covariances, priors):
    return [np.tensordot(priors, covariances, 1)] * N_CLASSES


def diagonal(covariances, priors):
    return covariances * np.eye(covariances.shape[1])


WORKLOADS = [
    workload("qda", discriminant_analysis, "QuadraticDiscriminantAnalysis", ["svd", "eigen"], full, floor=5, goal=20),
    workload(
        "lda", discriminant_analysis, "LinearDiscriminantAnalysis", ["svd", "lsqr", "eigen"], shared, floor=3, goal=15
    ),
    workload("naive-bayes", naive_bayes, "GaussianNB", [], diagonal, floor=8, goal=40),
]
