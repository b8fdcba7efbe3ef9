"""Costs other than a workload's time: growth, the second core, one row, compiling, starting, and a command's memory."""

import statistics
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn import linear_model

import fastclf
from bench import adult, shapes
from bench.cost import Cost
from bench.sweep import made
from bench.timing import median_seconds, peak_bytes, process
from fastclf.estimators.presets import preset
from fastclf.kernels.threads import thread_count
from fastclf.registry import PRESETS


def _work(family, case, n_jobs=None):
    """Fit, and give probabilities: KNN's for 4,000 rows, and the others' for all."""
    model = preset(family).set_params(n_jobs=n_jobs, **{"max_depth": 12} if family == "tree" else {})
    return lambda: model.fit(case.X, case.y).predict_proba(case.X[:4000] if family == "knn" else case.X)


def growth(family):
    small, large = median_seconds([_work(family, made(n, 20, 4)) for n in (200_000, 2_000_000)], n_rounds=3)
    return large / small


def second_core(family):
    if thread_count() < 2:
        raise FileNotFoundError("a second core")
    case = made(300_000, 64, 10)
    one, two = median_seconds([_work(family, case, n_jobs) for n_jobs in (1, 2)], n_rounds=9)
    return one / two


def one_row():
    case = made(1000)
    models = [kind().fit(case.X, case.y) for kind in (fastclf.LogisticRegression, linear_model.LogisticRegression)]
    rows = np.split(case.X[:300], 300)
    ours, theirs = median_seconds(
        [lambda model=model: list(map(model.predict_proba, rows)) for model in models], n_rounds=21
    )
    return theirs / ours


FIRST_USE = """
import sys, numpy as np
from fastclf.estimators.presets import preset
X = np.random.default_rng(0).standard_normal((20_000, 20))
preset(sys.argv[1]).fit(X, X[:, 0] + X[::-1, 0] > 0).predict_proba(X[:1000])
"""


def compiling(family):
    """A new process with no kernels, less the same with them all."""
    differences = []
    for _ in range(3):
        with TemporaryDirectory() as empty:
            cold, warm = (process([sys.executable, "-c", FIRST_USE, family], NUMBA_CACHE_DIR=empty) for _ in range(2))
        differences.append(cold - warm)
    return statistics.median(differences)


def _with_adult(n_rows, measure):
    with TemporaryDirectory() as name:
        train, rows, model, scored = (Path(name, each) for each in ("train.csv", "rows.csv", "model", "scored.csv"))
        process(adult.fit(adult.repeated(train, 32_561), model))
        process(adult.predict(model, train, scored))
        return measure(adult.predict(model, adult.repeated(rows, n_rows), scored))


def _start_up(predict):
    commands = predict, [sys.executable, "-c", "import sklearn.linear_model"]
    ours, theirs = median_seconds([partial(process, command) for command in commands], n_rounds=7)
    return ours / theirs


COSTS = [
    *(Cost("growth", f"Ten times the rows, {f}", partial(growth, f), "× the time", 13, 10) for f in PRESETS),
    *(Cost("cores", f"Two cores over one, {f}", partial(second_core, f), "×", 1.5, 1.95) for f in PRESETS),
    Cost("one-row", "One row through `predict_proba`, logistic", one_row, "× as fast as scikit-learn", 3, 10),
    *(Cost("compiling", f"Compiling at first use, {f}", partial(compiling, f), "s", 8, 2) for f in PRESETS),
    Cost(
        "start-up",
        "`fastclf predict` on 100 rows",
        partial(_with_adult, 100, _start_up),
        "× `import sklearn.linear_model`",
        1,
        0.5,
    ),
    Cost(
        "predict-memory",
        "Peak memory of `fastclf predict` on 10,000,000 rows",
        partial(_with_adult, 10_000_000, lambda predict: peak_bytes(predict) / 1e6),
        "MB",
        1000,
        400,
    ),
    *shapes.COSTS,
]
