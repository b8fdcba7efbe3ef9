"""One family's settings on the same folds."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from fastclf.core.arrays import Rows
from fastclf.errors import ParameterError, quote, suggestion
from fastclf.metrics.decision import Decision
from fastclf.registry import entry_of
from fastclf.selection.compare import candidate
from fastclf.selection.folds import Folds
from fastclf.selection.leaderboard import Leaderboard, Trial
from fastclf.selection.trials import Progress, run_trials

MAX_SETTINGS = 100_000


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
    if (size := math.prod(map(len, grid.values()))) > MAX_SETTINGS:
        raise ParameterError(f"The grid has {size:,} settings; the limit is {MAX_SETTINGS:,}. Use fewer values.")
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
    if grid is None and (entry := entry_of(estimator)):
        grid = entry.grid
    trials = [Trial(name, estimator, settings) for settings in _candidates(estimator, grid)]
    split = Folds.of(X, y, sample_weight, folds, groups, time, seed, kinds)
    split.warn_of_suspects(kinds)
    decision = Decision.of(split.classes.tolist(), positive, loss=loss)
    return run_trials(trials, split, decision, [score, "log_loss"], progress)
