"""One family's settings on the same folds."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from fastclf.arrays import Rows
from fastclf.errors import ParameterError, quote, suggestion
from fastclf.metrics.decision import Decision
from fastclf.selection.compare import candidate
from fastclf.selection.folds import Folds
from fastclf.selection.leaderboard import Leaderboard, Trial
from fastclf.selection.trials import Progress, run_trials

MOST_SETTINGS = 100_000


def _steps(first: int, last: int, digits: Sequence[int]) -> list[float]:
    """Round numbers from one power of ten to another."""
    return [*(float(f"{digit}e{power}") for power in range(first, last) for digit in digits), 10.0**last]


_ALPHAS, _FLOORS = {"alpha": [1.0, 0.01, 0.1, 0.3, 3.0, 10.0]}, {"var_smoothing": [1e-9, 1e-6, 1e-4, 0.01, 0.1, 1.0]}

GRIDS: Mapping[str, Mapping[str, Sequence[Any]]] = {
    "LogisticRegression": {"C": _steps(-3, 3, [1, 3])},
    "KNeighborsClassifier": {"weights": ["uniform", "distance"], "n_neighbors": range(1, 51)},
    "LinearDiscriminantAnalysis": {"shrinkage": [0.0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8]},
    "QuadraticDiscriminantAnalysis": {"reg_param": [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8]},
    "NaiveBayes": _ALPHAS | _FLOORS,
    "GaussianNB": _FLOORS,
    **dict.fromkeys(["BernoulliNB", "CategoricalNB", "MultinomialNB"], _ALPHAS),
    "DecisionTreeClassifier": {
        "criterion": ["gini", "entropy"],
        "ccp_alpha": [*_steps(-5, -1, [1, 2, 3, 5])[::-1], 0.0],
    },
}
"""By the estimator's class."""


def _candidates(estimator: Any, grid: Any) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping) or not grid:
        raise ParameterError(
            f"Give {type(estimator).__name__} a grid: --grid NAME=VALUES or, in Python, a dict of lists."
        )
    for name, values in grid.items():
        if name not in (known := estimator.get_params()):
            raise ParameterError(
                f"{type(estimator).__name__} has no parameter {quote(name)}. {suggestion(name, known)}"
            )
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise ParameterError(f"The grid needs a list of values for {quote(name)}.")
    if (size := math.prod(map(len, grid.values()))) > MOST_SETTINGS:
        raise ParameterError(f"The grid has {size:,} settings; the limit is {MOST_SETTINGS:,}. Use fewer values.")
    columns = [values.tolist() if isinstance(values, np.ndarray) else list(values) for values in grid.values()]
    return [dict(zip(grid, values, strict=True)) for values in product(*columns)]


def tune(
    X: Rows,
    y: Any,
    model: Any = "logistic",
    grid: Mapping[str, Any] | None = None,
    *,
    score: str | None = None,
    folds: Any = 5,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    positive: Any = None,
    loss: Any = None,
    sample_weight: Any = None,
    categorical_features: Any = None,
    text_features: Any = None,
    progress: Progress | None = None,
) -> Leaderboard:
    """Score every combination of some settings on the same held-out rows.

    The scores are those of plain refits, but a fold searches once for every K, starts each C from the
    last, and prunes one tree to every `ccp_alpha`.

    Parameters
    ----------
    model : str or classifier, default="logistic"
        As in `compare`, whose other arguments these are too.
    grid : dict of lists, optional
        Values by parameter. Each of fastclf's classifiers has a default.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> board = tune(*load_iris(return_X_y=True), "knn", {"n_neighbors": [1, 15, 100]})
    >>> board.best.settings
    {'n_neighbors': 15}
    """
    kinds = {"categorical_features": categorical_features, "text_features": text_features}
    name, estimator = candidate(model, kinds)
    if grid is None and type(estimator).__module__.startswith("fastclf."):
        grid = GRIDS.get(type(estimator).__name__)
    trials = [Trial(name, estimator, settings) for settings in _candidates(estimator, grid)]
    split = Folds.of(X, y, sample_weight, folds, groups, time, seed, kinds)
    split.warn_of_suspects(kinds)
    decision = Decision.of(split.classes.tolist(), positive, loss=loss)
    return run_trials(trials, split, decision, [score, "log_loss"], progress)
