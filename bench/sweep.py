"""Hunt for cliffs: every family beside scikit-learn, with one thing changed at a time from a middling table.

python -m bench.sweep [--families knn,tree] [--cases columns,real]
"""

import argparse
import statistics
import sys
import warnings
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn import datasets, discriminant_analysis, linear_model, naive_bayes, neighbors, tree

import fastclf
from bench.public import public_file
from bench.timing import PAUSE_SECONDS, rounds_within, take_turns

NOTICEABLE = 0.01
"""Seconds of scikit-learn's. Below that, a loss is shown but is no cliff."""

BUDGET_SECONDS = 2
"""For the rounds of one model on one table."""

ONE_ROUND_SECONDS = 5
"""A first round that takes longer is the only one, for both sides. A shorter one is the warm-up."""

MAX_QUERIES = 1_000
"""Of KNN. The other families score all their rows."""

FAMILIES = {
    "logistic": (linear_model, "LogisticRegression", {}),
    "knn": (neighbors, "KNeighborsClassifier", {"n_jobs": -1}),
    "lda": (discriminant_analysis, "LinearDiscriminantAnalysis", {}),
    "qda": (discriminant_analysis, "QuadraticDiscriminantAnalysis", {"reg_param": 0.01}),
    "naive-bayes": (naive_bayes, "GaussianNB", {}),
    "tree": (tree, "DecisionTreeClassifier", {"max_depth": 12}),
}


@dataclass(frozen=True)
class Case:
    X: Any
    y: Any
    options: dict = field(default_factory=dict)
    theirs: Any = None
    """The rows as scikit-learn needs them, if it cannot take ours. It is not charged for that."""


def made(n_rows=20_000, n_columns=20, n_classes=2, rare=None):
    """Correlated columns, and classes that overlap."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows) if rare is None else (rng.random(n_rows) < rare).astype(int)
    X = rng.standard_normal((n_rows, n_columns))
    X += 0.7 * rng.standard_normal((n_rows, 1))
    X += rng.normal(0, 1.5 / np.sqrt(n_columns), (n_classes, n_columns))[y]
    return Case(X, y)


def converted(convert):
    case = made(100_000)
    return replace(case, X=convert(case.X))


def sorted_by(key):
    case = made(100_000)
    order = key(case).argsort(kind="stable")
    return Case(case.X[order], case.y[order])


def public(name, target, drop=()):
    """If there is text, each side gets the form that suits it: categoricals, or 1-of-K with the gaps filled."""
    rows = pd.read_csv(public_file(name)).drop(columns=list(drop))
    y = rows.pop(target).to_numpy()
    if not len(rows.select_dtypes(exclude="number").columns):
        return Case(rows, y)
    glued = pd.get_dummies(rows, dummy_na=True).astype(float)
    glued = glued.loc[:, glued.std() > 0].fillna(glued.mean())
    return Case(
        rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category")), y, theirs=glued.to_numpy()
    )


CASES = {
    "columns": {f"{n:,} columns": partial(made, 20_000 if n < 2_000 else 6_000, n) for n in (1, 3, 20, 200, 2_000)},
    "rows": {f"{n:,} rows": partial(made, n, 20 if n < 10**7 else 4) for n in (100, 1_000, 1_000_000, 10_000_000)},
    "classes": {f"{n} classes": partial(made, n_classes=n) for n in (3, 20, 200)},
    "k": {f"K = {k:,}": lambda k=k: replace(made(), options={"n_neighbors": k}) for k in (1, 100, 1_000)},
    "order": {
        "sorted by a column": partial(sorted_by, lambda case: case.X[:, 0]),
        "sorted by class": partial(sorted_by, lambda case: case.y),
        "a 1% class": partial(made, 100_000, rare=0.01),
    },
    "forms": {
        "float32": partial(converted, np.float32),
        "Fortran order": partial(converted, np.asfortranarray),
        "pandas": partial(converted, pd.DataFrame),
        "Polars": partial(converted, pl.DataFrame),
    },
    "real": {
        "Adult": partial(public, "adult_train.csv.gz", "income"),
        "Mushroom": partial(public, "mushroom.csv", "class"),
        "Letter": partial(public, "letter.csv.gz", "letter"),
        "Spambase": partial(public, "spambase.csv.gz", "spam"),
        "Titanic": partial(public, "titanic.csv", "Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
        "Digits": lambda: Case(*datasets.load_digits(return_X_y=True)),
        "Breast cancer": lambda: Case(*datasets.load_breast_cancer(return_X_y=True)),
    },
}


def work(kind, family, case, X):
    """Fit, and give probabilities."""
    model = kind(**FAMILIES[family][2], **case.options)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, case.y).predict_proba(X[:MAX_QUERIES] if family == "knn" else X)


def measure(family, case):
    """Return our median seconds and scikit-learn's, over equal rounds of turns."""
    module, name, _ = FAMILIES[family]
    their_rows = case.X if case.theirs is None else case.theirs
    calls = {
        "ours": partial(work, getattr(fastclf, name), family, case, case.X),
        "theirs": partial(work, getattr(module, name), family, case, their_rows),
    }
    calls["ours"]()  # which may compile
    first_round = [times[0] for times in take_turns(calls, 1).values()]
    if sum(first_round) > ONE_ROUND_SECONDS:
        return first_round
    n_rounds = rounds_within(BUDGET_SECONDS, sum(first_round) + 2 * PAUSE_SECONDS)
    return [statistics.median(times) for times in take_turns(calls, n_rounds, PAUSE_SECONDS).values()]


def cell(ours, theirs):
    ratio = f"{theirs / ours:.1f}" if theirs > ours else f"{theirs / ours:.2f}"
    return ratio if theirs > ours else f"**{ratio}**" if theirs > NOTICEABLE else f"({ratio})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", default=",".join(FAMILIES))
    parser.add_argument("--cases", default=",".join(CASES))
    families, groups = (names.split(",") for names in vars(parser.parse_args()).values())
    lines = [f"| Table | {' | '.join(families)} |", f"| --- |{' ---: |' * len(families)}"]
    for group in groups:
        for name, make in CASES[group].items():
            try:
                case = make()
            except FileNotFoundError as absent:
                print(f"Left out: {absent}", file=sys.stderr)
                continue
            times = {family: measure(family, case) for family in families if family == "knn" or not case.options}
            lines.append(f"| {name} | {' | '.join(cell(*times[f]) if f in times else '' for f in families)} |")
            print(lines[-1], *(f"{a * 1e3:.0f}/{b * 1e3:.0f}" for a, b in times.values()), "ms", file=sys.stderr)
    (results := Path(__file__).parent / "results").mkdir(exist_ok=True)
    (results / "sweep.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
