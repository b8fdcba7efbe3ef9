"""Benchmarks of scaling with rows and with cores, one-row latency, compile time, start-up time and peak memory."""

import statistics
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn import linear_model

import fastclf
from bench import adult, reasons, shapes
from bench.cost import Cost
from bench.memory import peak_memory
from bench.sweep import synthetic
from bench.timing import median_seconds, peak_bytes, run_process
from bench.workloads import detector, forest
from fastclf.estimators.presets import preset
from fastclf.kernels.threads import thread_count
from fastclf.registry import PRESETS


def _fit_and_predict(model_name, case, n_jobs=None):
    """Return a function that fits a model and predicts probabilities, for 4,000 rows with KNN and otherwise for all."""
    model = preset(model_name).set_params(n_jobs=n_jobs)
    if model_name == "tree":
        model.set_params(max_depth=12)
    if model_name == "forest":
        model.set_params(max_depth=12, n_estimators=8)
    return lambda: model.fit(case.X, case.y).predict_proba(case.X[:4000] if model_name == "knn" else case.X)


def time_growth(model_name):
    """Return the time on 2,000,000 rows divided by the time on 200,000."""
    small, large = median_seconds(
        [_fit_and_predict(model_name, synthetic(n, 20, 4)) for n in (200_000, 2_000_000)], n_rounds=3
    )
    return large / small


def two_core_speedup(model_name):
    """Return the time with one thread divided by the time with two."""
    if thread_count() < 2:
        raise FileNotFoundError("a second core")  # the runner reports this error as a benchmark left out
    case = synthetic(300_000, 64, 10)
    one, two = median_seconds([_fit_and_predict(model_name, case, n_jobs) for n_jobs in (1, 2)], n_rounds=9)
    return one / two


def one_row_speedup():
    """Return scikit-learn's time divided by ours, for `predict_proba` on one row at a time."""
    case = synthetic(1000)
    models = [
        model_class().fit(case.X, case.y)
        for model_class in (fastclf.LogisticRegression, linear_model.LogisticRegression)
    ]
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


def compile_seconds(model_name):
    """Return the time of a new process with an empty kernel cache, minus its time once the cache is filled."""
    differences = []
    for _ in range(3):
        with TemporaryDirectory() as empty:
            cold, warm = (
                run_process([sys.executable, "-c", FIRST_USE, model_name], NUMBA_CACHE_DIR=empty) for _ in range(2)
            )
        differences.append(cold - warm)
    return statistics.median(differences)


def _measure_predict_on_adult(n_rows, measure):
    """Fit a model on the Adult data, and call `measure` with the command that predicts `n_rows` rows."""
    with TemporaryDirectory() as name:
        train, rows, model, scored = (Path(name, each) for each in ("train.csv", "rows.csv", "model", "scored.csv"))
        run_process(adult.fit(adult.repeated(train, 32_561), model))
        run_process(adult.predict(model, train, scored))
        return measure(adult.predict(model, adult.repeated(rows, n_rows), scored))


def _start_up_ratio(predict):
    """Return the time of a predict command divided by the time to import scikit-learn's linear models."""
    commands = predict, [sys.executable, "-c", "import sklearn.linear_model"]
    ours, theirs = median_seconds([partial(run_process, command) for command in commands], n_rounds=7)
    return ours / theirs


def forest_memory():
    """Return the peak memory that a forest's fit adds besides its trees, as a multiple of the input."""
    task = forest.synthetic()
    fastclf.RandomForestClassifier(1, max_depth=1).fit(task.X[:100], task.y[:100])  # loads the modules
    model = fastclf.RandomForestClassifier()
    peak = peak_memory(lambda: model.fit(task.X, task.y))
    return (peak - sum(tree.nodes.nbytes for tree in model.fitted_.model.trees)) / task.nbytes


SCALED_MODELS = [name for name in PRESETS if name != "gam"]  # which is logistic regression on more columns

COSTS = [
    *(
        Cost("growth", f"Ten times the rows, {name}", partial(time_growth, name), "× the time", floor=13, goal=10)
        for name in SCALED_MODELS
    ),
    *(
        Cost("cores", f"Two cores over one, {name}", partial(two_core_speedup, name), "×", floor=1.5, goal=1.95)
        for name in SCALED_MODELS
    ),
    Cost("forest-memory", "Memory of a forest's fit, besides its trees", forest_memory, "× the input", floor=3, goal=2),
    Cost(
        "one-row",
        "One row through `predict_proba`, logistic",
        one_row_speedup,
        "× as fast as scikit-learn",
        floor=3,
        goal=10,
    ),
    *(
        Cost("compiling", f"Compiling at first use, {name}", partial(compile_seconds, name), "s", floor=8, goal=2)
        for name in PRESETS
    ),
    Cost(
        "start-up",
        "`fastclf predict` on 100 rows",
        partial(_measure_predict_on_adult, 100, _start_up_ratio),
        "× `import sklearn.linear_model`",
        floor=1,
        goal=0.5,
    ),
    Cost(
        "predict-memory",
        "Peak memory of `fastclf predict` on 10,000,000 rows",
        partial(_measure_predict_on_adult, 10_000_000, lambda predict: peak_bytes(predict) / 1e6),
        "MB",
        floor=1000,
        goal=400,
    ),
    *shapes.COSTS,
    *reasons.COSTS,
    *detector.COSTS,
]
