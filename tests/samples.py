"""Reproducible random data for the tests."""

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import strategies as st

import fastclf

seeds = st.integers(0, 2**32 - 1)


def mixed_table(seed=0, n_rows=300, n_classes=3):
    """Return a table of numbers, strings, booleans and missing values, and labels that depend on its columns."""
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
    """Return a table sorted by class and colour, so that any one chunk lacks most classes and most colours.

    In the first eighth of the rows, "size" is always missing.
    """
    rng = np.random.default_rng(0)
    size = rng.normal(size=n_rows)
    colour = rng.integers(4, size=n_rows)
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
    missing_rows = np.r_[: n_rows // 8, np.flatnonzero(rng.random(n_rows) < 0.1)]
    return table.with_columns(table["size"].clone().scatter(np.unique(missing_rows), None))


STREAMING = {
    "logistic": (fastclf.LogisticRegression(tol=1e-8), "grade"),
    "balanced lasso": (fastclf.LogisticRegression(l1_ratio=1, class_weight="balanced", scale=True, tol=1e-8), "grade"),
    "polynomial": (fastclf.LogisticRegression(basis=fastclf.PolynomialBasis(), scale=True, tol=1e-8), "grade"),
    "radial": (fastclf.LogisticRegression(basis=fastclf.RBFBasis(5), scale=True, tol=1e-8), "grade"),
    "spline": (fastclf.LogisticRegression(basis=fastclf.SplineBasis(scale=True), tol=1e-8), "grade"),
    "poisson": (fastclf.GeneralizedLinearModel("poisson"), "visits"),
    "least squares": (fastclf.LinearRegression(), "visits"),
    "lda": (fastclf.LinearDiscriminantAnalysis(shrinkage="auto"), "grade"),
    "qda": (fastclf.QuadraticDiscriminantAnalysis(reg_param=0.01, class_weight={"a": 3}), "grade"),
    "naive bayes": (fastclf.NaiveBayes({"count": "poisson"}), "grade"),
    "categories of numbers": (fastclf.NaiveBayes(categorical_features=["count"]), "grade"),
    "knn": (fastclf.KNeighborsClassifier(7, weights="distance"), "grade"),
    "tree": (fastclf.DecisionTreeClassifier(max_depth=4), "grade"),
    "forest": (fastclf.RandomForestClassifier(8, class_weight="balanced"), "grade"),
}
"""The estimators for the tests of out-of-core fitting, each with its target column in `sorted_table`."""


def scores_of(estimator, X):
    return estimator.predict_proba(X) if hasattr(estimator, "predict_proba") else estimator.predict(X)


def messages(seed=0, n_rows=200, n_classes=2):
    """Return a table and its labels. Every column is informative.

    The table has two text columns with missing values, a numeric column and a categorical column.
    """
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % n_classes)

    def texts(longest):
        ranks = (rng.zipf(1.4, rng.integers(1, longest)) % 60 * (k + 1) for k in y)
        return [" ".join(f"w{rank}" for rank in sequence) if rng.random() > 0.1 else None for sequence in ranks]

    columns = {"subject": texts(4), "size": rng.normal(y, 2), "body": texts(12)}
    return pl.DataFrame(columns | {"folder": np.where(rng.random(n_rows) < 0.3 + y / 8, "in", "out")}), y


def toy_treebank(seed=0, n_sentences=60):
    """Return sentences and their tags. The word "hit" is a noun or a verb, and only the preceding words tell which."""
    rng = np.random.default_rng(seed)
    words = {"DET": ["the", "a"], "NOUN": ["ball", "hit", "café"], "VERB": ["hit", "saw"], "PROPN": ["Bob", "Ann"]}
    patterns = [["PROPN", "VERB", "DET", "NOUN"], ["DET", "NOUN", "VERB"], ["PROPN"], ["DET", "NOUN", "VERB", "PROPN"]]
    tags = [patterns[i] for i in rng.integers(0, len(patterns), n_sentences)]
    return [[str(rng.choice(words[tag])) for tag in sequence] for sequence in tags], tags


ARROW = np.zeros((20, 16))
"""An asymmetric image, which looks different when it is rotated or mirrored."""

ARROW[3:17, 6:10] = ARROW[3:7, 6:14] = ARROW[12:17, 2:7] = 0.7


def arrow_patches(seed=0, n_each=300):
    """Return image patches and their labels: True for the upright arrow, and False for rotated and shifted ones."""
    from scipy import ndimage

    rng = np.random.default_rng(seed)

    def view(angle, shift):
        rotated = ndimage.rotate(ARROW, angle, reshape=False, order=1)
        return ndimage.gaussian_filter(ndimage.shift(rotated, shift, order=1), rng.uniform(0, 0.8))

    positives = [view(rng.uniform(-5, 5), rng.uniform(-1, 1, 2)) for _ in range(n_each)]
    negatives = [view(rng.uniform(25, 335), rng.uniform(-14, 14, 2) * rng.random()) for _ in range(2 * n_each)]
    noise = rng.uniform(0, 0.05, (3 * n_each, *ARROW.shape))
    return np.array(positives + negatives) + noise, np.arange(3 * n_each) < n_each
