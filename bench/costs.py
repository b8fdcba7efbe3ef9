"""Costs other than a workload's time: growth, the second core, one row, compiling, starting, and a command's memory."""

import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from sklearn import linear_model

import fastclf
from bench import adult
from bench.sweep import made
from bench.timing import in_turns, peak_bytes, process
from fastclf.estimators.presets import PRESETS, preset
from fastclf.kernels.threads import thread_count


class Cost(NamedTuple):
    name: str
    description: str
    measure: Callable[[], float]
    unit: str
    floor: float
    goal: float
    """The better side of the floor is that of the goal."""


def _work(family, case, n_jobs=None):
    """Fit, and give probabilities: KNN's for 4,000 rows, and the others' for all."""
    model = preset(family).set_params(n_jobs=n_jobs, **{"max_depth": 12} if family == "tree" else {})
    return lambda: model.fit(case.X, case.y).predict_proba(case.X[:4000] if family == "knn" else case.X)


def growth(family):
    small, large = in_turns([_work(family, made(n, 20, 4)) for n in (200_000, 2_000_000)], 4)
    return large / small


@cache
def _on_one_core_and_two():
    """Each family's least times. Virtual cores are shared with other guests, and a minute may pass in which both are
    never quiet at once. So a family's minute is spread over the time that all of them take.
    """
    case = made(300_000, 64, 10)
    works = [[_work(family, case, n_jobs) for n_jobs in (1, 2)] for family in PRESETS]
    spells = [[in_turns(pair, 1, budget=4) for pair in works] for _ in range(15)]
    return dict(zip(PRESETS, np.min(spells, axis=0).tolist(), strict=True))


def second_core(family):
    if thread_count() < 2:
        raise FileNotFoundError("a second core")
    one, two = _on_one_core_and_two()[family]
    return one / two


def one_row():
    case = made(1000)
    models = [kind().fit(case.X, case.y) for kind in (fastclf.LogisticRegression, linear_model.LogisticRegression)]
    rows = np.split(case.X[:300], 300)
    ours, theirs = in_turns([lambda model=model: list(map(model.predict_proba, rows)) for model in models], 20)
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
    for _ in range(2):
        with TemporaryDirectory() as empty:
            cold, warm = (process([sys.executable, "-c", FIRST_USE, family], NUMBA_CACHE_DIR=empty) for _ in range(2))
        differences.append(cold - warm)
    return min(differences)


def _with_adult(n_rows, measure):
    with TemporaryDirectory() as name:
        train, rows, model, scored = (Path(name, each) for each in ("train.csv", "rows.csv", "model", "scored.csv"))
        process(adult.fit(adult.repeated(train, 32_561), model))
        process(adult.predict(model, train, scored))
        return measure(adult.predict(model, adult.repeated(rows, n_rows), scored))


def _start_up(predict):
    commands = predict, [sys.executable, "-c", "import sklearn.linear_model"]
    ours, theirs = in_turns([partial(process, command) for command in commands], 8)
    return ours / theirs


COSTS = [
    *(Cost("growth", f"Ten times the rows, {f}", partial(growth, f), "× the time", 13, 10) for f in PRESETS),
    *(Cost("cores", f"Two cores over one, {f}", partial(second_core, f), "×", 1.7, 1.95) for f in PRESETS),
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
]
