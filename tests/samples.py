"""Seeded tables for the tests."""

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import strategies as st

import fastclf

seeds = st.integers(0, 2**32 - 1)


def mixed_table(seed=0, n_rows=300, n_classes=3):
    """Numbers, text, booleans and gaps, with labels that depend on them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(10, 3, n_rows).round(2),
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "count": rng.poisson(3, n_rows),
            "ripe": rng.random(n_rows) < 0.5,
        }
    )
    signal = X["size"] / 3 + (X["colour"] == "red") - X["count"] / 2 + X["ripe"] + rng.normal(size=n_rows)
    y = pd.qcut(signal, n_classes, labels=False).map(dict(enumerate("abcdefgh"))).rename("grade")
    X.loc[rng.random(n_rows) < 0.1, "size"] = np.nan
    X.loc[rng.random(n_rows) < 0.1, "colour"] = None
    return X, y


def numeric_table(seed=0, n_rows=300, n_columns=5, n_classes=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    scores = X @ rng.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def regression(family, seed=0, n_rows=400, n_columns=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    score = 1 + X @ rng.normal(size=n_columns) / np.sqrt(n_columns)
    return X, {
        "gaussian": rng.normal(score),
        "binomial": rng.binomial(5, 1 / (1 + np.exp(-score))) / 5,
        "poisson": rng.poisson(np.exp(score)),
        "gamma": rng.gamma(2, np.exp(score) / 2),
    }[family]


def sorted_table(n_rows):
    """Sorted by class and colour, so that a chunk lacks most of both. The first rows have no size."""
    rng = np.random.default_rng(0)
    size, colour = rng.normal(size=n_rows), rng.integers(4, size=n_rows)
    table = pl.DataFrame(
        {
            "size": size,
            "count": rng.integers(50, size=n_rows),
            "colour": pl.Series(["red", "green", "blue", None]).gather(colour),
            "day": (np.datetime64("2024-01-01") + rng.integers(400, size=n_rows)).astype("datetime64[us]"),
            "grade": pl.Series(["a", "b", "c"]).gather(np.digitize(size + colour + rng.logistic(size=n_rows), [0, 2])),
            "visits": rng.poisson(np.exp(size / 2)),
            "weight": rng.integers(3, size=n_rows),
            "exposure": rng.uniform(size=n_rows),
        }
    ).sort("grade", "colour", maintain_order=True)
    gaps = np.r_[: n_rows // 8, np.flatnonzero(rng.random(n_rows) < 0.1)]
    return table.with_columns(table["size"].clone().scatter(np.unique(gaps), None))


STREAMING = {
    "logistic": (fastclf.LogisticRegression(tol=1e-8), "grade"),
    "balanced lasso": (fastclf.LogisticRegression(l1_ratio=1, class_weight="balanced", scale=True, tol=1e-8), "grade"),
    "polynomial": (fastclf.LogisticRegression(basis=fastclf.PolynomialBasis(), scale=True, tol=1e-8), "grade"),
    "radial": (fastclf.LogisticRegression(basis=fastclf.RBFBasis(5), scale=True, tol=1e-8), "grade"),
    "poisson": (fastclf.GeneralizedLinearModel("poisson"), "visits"),
    "least squares": (fastclf.LinearRegression(), "visits"),
    "lda": (fastclf.LinearDiscriminantAnalysis(shrinkage="auto"), "grade"),
    "qda": (fastclf.QuadraticDiscriminantAnalysis(reg_param=0.01, class_weight={"a": 3}), "grade"),
    "naive bayes": (fastclf.NaiveBayes({"count": "poisson"}), "grade"),
    "categories of numbers": (fastclf.NaiveBayes(categorical_features=["count"]), "grade"),
    "knn": (fastclf.KNeighborsClassifier(7, weights="distance"), "grade"),
    "tree": (fastclf.DecisionTreeClassifier(max_depth=4), "grade"),
}
"""Estimators, each with its target in `sorted_table`."""


def scores_of(estimator, X):
    return estimator.predict_proba(X) if hasattr(estimator, "predict_proba") else estimator.predict(X)
