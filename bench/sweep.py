"""Look for inputs on which a model is slower than a peer's, by varying one property of a typical table at a time.

The peer is scikit-learn or, on embeddings, the faster of it and scikit-learn-intelex.

python -m bench.sweep [--families knn,tree] [--cases columns,real]
"""

import argparse
import statistics
import sys
import warnings
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn import datasets, discriminant_analysis, linear_model, naive_bayes, neighbors, tree

import fastclf
from bench.public import public_file
from bench.timing import PAUSE_SECONDS, rounds_within, take_turns
from bench.workloads.linear_wide import tf_idf

NOTICEABLE_SECONDS = 0.01
"""If scikit-learn takes less time than this, a case where we are slower is shown in parentheses, and not in bold."""

BUDGET_SECONDS = 2
"""The time allowed for the rounds of one model on one table."""

ONE_ROUND_SECONDS = 5
"""If the first round takes longer than this, it is the only round for both libraries. Otherwise it is the warm-up."""

MAX_QUERIES = 1_000
"""The number of rows that KNN predicts. The other models predict all their training rows."""

MODELS = {
    "logistic": (linear_model, "LogisticRegression", {}),
    "knn": (neighbors, "KNeighborsClassifier", {"n_jobs": -1}),
    "lda": (discriminant_analysis, "LinearDiscriminantAnalysis", {}),
    "qda": (discriminant_analysis, "QuadraticDiscriminantAnalysis", {"reg_param": 0.01}),
    "naive-bayes": (naive_bayes, "GaussianNB", {}),
    "tree": (tree, "DecisionTreeClassifier", {"max_depth": 12}),
}


@dataclass(frozen=True)
class Case:
    """One table to fit."""

    X: Any
    y: Any
    options: dict = field(default_factory=dict)
    """By model, the parameters for both libraries. If there are any, the other models are left out."""
    their_options: dict = field(default_factory=dict)
    """By model, further parameters for the peers."""
    races_intelex: bool = False
    theirs: Any = None
    """The rows in the form that scikit-learn needs, if it cannot take `X`. The conversion is not timed."""


def synthetic(n_rows=20_000, n_columns=20, n_classes=2, rare=None):
    """Return a table with correlated columns and overlapping classes. `rare` is the fraction in a minority class."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows) if rare is None else (rng.random(n_rows) < rare).astype(int)
    X = rng.standard_normal((n_rows, n_columns))
    X += 0.7 * rng.standard_normal((n_rows, 1))
    X += rng.normal(0, 1.5 / np.sqrt(n_columns), (n_classes, n_columns))[y]
    return Case(X, y)


def converted(convert):
    case = synthetic(100_000)
    return replace(case, X=convert(case.X))


def sorted_by(key):
    case = synthetic(100_000)
    order = key(case).argsort(kind="stable")
    return Case(case.X[order], case.y[order])


def public_case(name, target, drop=()):
    """Load a public data set.

    If it has string columns, fastclf gets them as categoricals. scikit-learn gets them one-hot encoded, with the
    missing numbers imputed by the mean.
    """
    rows = pd.read_csv(public_file(name)).drop(columns=list(drop))
    y = rows.pop(target).to_numpy()
    if not len(rows.select_dtypes(exclude="number").columns):
        return Case(rows, y)
    one_hot = pd.get_dummies(rows, dummy_na=True).astype(float)
    one_hot = one_hot.loc[:, one_hot.std() > 0].fillna(one_hot.mean())
    return Case(
        rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category")), y, theirs=one_hot.to_numpy()
    )


CONVERGED = {"logistic": {"tol": 1e-6, "max_iter": 10_000}}
"""On rows of length 1, the peers' default tolerance stops them far from the optimum."""


def embeddings(n_columns, n_classes, n_rows=10_000):
    """Return float32 rows of length 1 whose spectrum falls by a power law, as that of sentence embeddings does."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows)
    X = rng.standard_normal((n_rows, n_columns)) + rng.normal(0, 4 / np.sqrt(n_columns), (n_classes, n_columns))[y]
    rotation = np.linalg.qr(rng.standard_normal((n_columns, n_columns)))[0]
    X = (X / np.sqrt(5 + np.arange(n_columns))) @ rotation
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)
    return Case(X, y, their_options=CONVERGED, races_intelex=True)


def text(name, text_column, target, analyzer):
    rows = pl.read_csv(public_file(name), **({"separator": "\t", "quote_char": None} if ".tsv" in name else {}))
    X = tf_idf(rows[text_column].fill_null(""), analyzer)
    return Case(X, rows[target].to_numpy(), options={"logistic": {}, "knn": {}}, their_options=CONVERGED)


CASES = {
    "columns": {
        f"{n:,} columns": partial(synthetic, 20_000 if n < 2_000 else 6_000, n) for n in (1, 3, 20, 200, 2_000)
    },
    "rows": {f"{n:,} rows": partial(synthetic, n, 20 if n < 10**7 else 4) for n in (100, 1_000, 1_000_000, 10_000_000)},
    "classes": {f"{n} classes": partial(synthetic, n_classes=n) for n in (3, 20, 200)},
    "k": {f"K = {k:,}": lambda k=k: replace(synthetic(), options={"knn": {"n_neighbors": k}}) for k in (1, 100, 1_000)},
    "order": {
        "sorted by a column": partial(sorted_by, lambda case: case.X[:, 0]),
        "sorted by class": partial(sorted_by, lambda case: case.y),
        "a 1% class": partial(synthetic, 100_000, rare=0.01),
    },
    "forms": {
        "float32": partial(converted, np.float32),
        "Fortran order": partial(converted, np.asfortranarray),
        "pandas": partial(converted, pd.DataFrame),
        "Polars": partial(converted, pl.DataFrame),
    },
    "embeddings": {
        f"{n_columns:,} columns, {n_classes} classes": partial(embeddings, n_columns, n_classes)
        for n_columns in (384, 1_536)
        for n_classes in (2, 20, 200)
    },
    "text": {
        f"{title}, {unit}": partial(text, *source, analyzer)
        for title, *source in [
            ("SMS Spam", "sms_spam.tsv", "text", "label"),
            ("Banking77", "banking77_train.csv.gz", "text", "category"),
            ("Wisesight", "wisesight.csv.gz", "text", "label"),
        ]
        for unit, analyzer in [("words", "word"), ("characters", "char_wb")]
    },
    "real": {
        "Adult": partial(public_case, "adult_train.csv.gz", "income"),
        "Mushroom": partial(public_case, "mushroom.csv", "class"),
        "Letter": partial(public_case, "letter.csv.gz", "letter"),
        "Spambase": partial(public_case, "spambase.csv.gz", "spam"),
        "Titanic": partial(public_case, "titanic.csv", "Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
        "Digits": lambda: Case(*datasets.load_digits(return_X_y=True)),
        "Breast cancer": lambda: Case(*datasets.load_breast_cancer(return_X_y=True)),
    },
}


def fit_and_predict(model_class, model_name, case, X, **options):
    """Fit a model, and return its predicted probabilities."""
    model = model_class(**MODELS[model_name][2], **case.options.get(model_name, {}), **options)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, case.y).predict_proba(X[:MAX_QUERIES] if model_name == "knn" else X)


def peer_classes(model_name, case):
    module, name, _ = MODELS[model_name]
    classes = [getattr(module, name)]
    if case.races_intelex and model_name in ("logistic", "knn") and find_spec("sklearnex"):
        classes.append(getattr(import_module(module.__name__.replace("sklearn", "sklearnex")), name))
    return classes


def measure(model_name, case):
    """Return our median time and the fastest peer's, in seconds, over the same number of alternating rounds."""
    their_rows = case.X if case.theirs is None else case.theirs
    their_options = case.their_options.get(model_name, {})
    calls = {"ours": partial(fit_and_predict, getattr(fastclf, MODELS[model_name][1]), model_name, case, case.X)}
    for peer in peer_classes(model_name, case):
        calls[peer.__module__] = partial(fit_and_predict, peer, model_name, case, their_rows, **their_options)
    calls["ours"]()  # the first call may compile kernels
    times = take_turns(calls, 1)
    first_round = sum(each[0] for each in times.values())
    if first_round <= ONE_ROUND_SECONDS:
        times = take_turns(calls, rounds_within(BUDGET_SECONDS, first_round + 2 * PAUSE_SECONDS), PAUSE_SECONDS)
    ours, *theirs = map(statistics.median, times.values())
    return ours, min(theirs)


def speedup_cell(model_name, case):
    """Measure a model, and return its cell of the table. A library may refuse a shape, such as QDA on small classes."""
    if case.options and model_name not in case.options:
        return ""
    try:
        ours, theirs = measure(model_name, case)
    except (ValueError, np.linalg.LinAlgError) as error:
        print(f"  {model_name}: {error}", file=sys.stderr)
        return "we refuse" if isinstance(error, fastclf.errors.FastclfError) else "the peer refuses"
    print(f"  {model_name}: {ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms", file=sys.stderr)
    return format_speedup(ours, theirs)


def format_speedup(ours, theirs):
    """Format our speed-up as a Markdown cell. A slowdown is in bold, or in parentheses if it is too short to notice."""
    speedup = theirs / ours
    if theirs > ours:
        return f"{speedup:.1f}"
    return f"**{speedup:.2f}**" if theirs > NOTICEABLE_SECONDS else f"({speedup:.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", default=",".join(MODELS))
    parser.add_argument("--cases", default=",".join(CASES))
    arguments = parser.parse_args()
    models = arguments.families.split(",")
    groups = arguments.cases.split(",")
    lines = [f"| Table | {' | '.join(models)} |", f"| --- |{' ---: |' * len(models)}"]
    for group in groups:
        for name, make in CASES[group].items():
            try:
                case = make()
            except FileNotFoundError as error:
                print(f"Left out: {error}", file=sys.stderr)
                continue
            lines.append(f"| {name} | {' | '.join(speedup_cell(model, case) for model in models)} |")
            print(lines[-1], file=sys.stderr)
    results = Path(__file__).parent / "results"
    results.mkdir(exist_ok=True)
    (results / "sweep.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
