"""Seeded tables for the tests."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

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
