"""Tune one model's hyperparameters by a cross-validated grid search."""

import math
from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

import numpy as np

from fastclf.core.arrays import Rows
from fastclf.core.progress import Progress
from fastclf.data.frames import Frame
from fastclf.errors import ParameterError, quote, suggestion
from fastclf.registry import entry_of
from fastclf.selection.compare import named_estimator
from fastclf.selection.folds import Folds
from fastclf.selection.leaderboard import Leaderboard, Trial
from fastclf.selection.text import encoders_to_try, unspaced_encoder
from fastclf.selection.trials import run_trials

MAX_SETTINGS = 100_000
"""The most combinations of hyperparameter values that a grid may have."""


def _expand_grid(estimator: Any, grid: Any) -> list[dict[str, Any]]:
    """Validate a grid, and return every combination of its values as a dict of parameters."""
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
    value_lists = [values.tolist() if isinstance(values, np.ndarray) else list(values) for values in grid.values()]
    return [dict(zip(grid, values, strict=True)) for values in product(*value_lists)]


def default_grid(estimator: Any, frame: Frame, fixed: Collection[str] = ()) -> dict[str, Any]:
    """Return the values to try for a model on a table, except those of the `fixed` parameters."""
    if (entry := entry_of(estimator)) is None:
        return {}
    grid = dict(entry.grid or {})
    if entry.text_encoders and estimator.text_features is not None:
        with frame.locating():
            encoders = encoders_to_try(estimator, unspaced_encoder(frame, estimator.text_features))
        grid = ({"text_encoder": encoders} if encoders else {}) | dict(entry.text_grid or grid)
    return {name: values for name, values in grid.items() if name not in fixed}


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
    """Cross-validate every combination of hyperparameter values in a grid, on the same folds.

    The scores equal those of separate refits, but work is shared within a fold: one neighbour search serves every
    `n_neighbors`, each `C` is warm-started from the previous one, and one tree is pruned to every `ccp_alpha`.

    Parameters
    ----------
    X : array, table, path or `fastclf.scan`
        The features. Files are read into memory.
    y : array, series, or the name of a column of `X`
        The class labels.
    model : str or classifier, default="logistic"
        A model name that `compare` accepts, or a classifier from any library.
    grid : dict of lists, optional
        The values to try for each parameter. Each of fastclf's classifiers has a default grid, which for a
        table with text includes the text encoder.
    score, positive, loss : optional
        The metric that ranks the settings, the positive class and the costs of mistakes. See `compare`.
    folds, groups, time, seed : optional
        How the rows are split into cross-validation folds. See `compare`.
    sample_weight : array, series or column name, optional
        The weight of each row, for both fitting and scoring.
    categorical_features, text_features : list, optional
        The columns to treat as categories or as text, which are passed to the model.
    progress : function, optional
        It is called with a description of the current step and the fraction of the work that is done.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> board = tune(*load_iris(return_X_y=True), "knn", {"n_neighbors": [1, 15, 100]})
    >>> board.best.settings
    {'n_neighbors': 15}
    """
    column_types = {"categorical_features": categorical_features, "text_features": text_features}
    name, estimator = named_estimator(model, column_types)
    settings = None if grid is None else _expand_grid(estimator, grid)  # to report a mistake before reading any rows
    cv = Folds.of(X, y, sample_weight, folds=folds, groups=groups, time=time, seed=seed, column_types=column_types)
    settings = settings or _expand_grid(estimator, default_grid(estimator, cv.frame))
    columns = cv.warn_of_suspect_columns(column_types)
    decision = cv.decision(positive, loss)
    return run_trials(
        [Trial(name, estimator, each) for each in settings], cv, columns, decision, [score, "log_loss"], progress
    )
