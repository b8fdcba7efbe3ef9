"""Every family on the same folds."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import clone

from fastclf.core.arrays import Rows
from fastclf.errors import FitError, ParameterError, quote
from fastclf.estimators.presets import preset
from fastclf.metrics.decision import Decision
from fastclf.models.inspection import ColumnFacts
from fastclf.registry import PRESETS, entry_of
from fastclf.selection.folds import Folds
from fastclf.selection.leaderboard import BASELINE, Leaderboard, Trial
from fastclf.selection.trials import Progress, run_trials

MAX_IDENTIFIER_LEVELS = 500


def candidate(model: Any, kinds: Mapping[str, Any]) -> tuple[str, Any]:
    """A name and an unfitted estimator, from a family's name or an estimator. It gets those `kinds` that it takes."""
    estimator = preset(model) if isinstance(model, str) else model
    if not (hasattr(estimator, "predict_proba") and hasattr(estimator, "get_params")) or isinstance(estimator, type):
        raise ParameterError(f"{quote(model)} is neither a model's name nor a classifier that gives probabilities.")
    estimator = clone(estimator)
    estimator.set_params(**{k: v for k, v in kinds.items() if v is not None and k in estimator.get_params()})
    entry = entry_of(estimator)
    return (entry and entry.short_name) or type(estimator).__name__, estimator


def _skip_covariances_of_identifiers(trials: Mapping[str, Trial], columns: Sequence[ColumnFacts]) -> None:
    """LDA and QDA take time with the cube of the levels, and could learn nothing from an identifier's."""
    for column in columns:
        if column.looks_like_identifier and (column.levels or 0) > MAX_IDENTIFIER_LEVELS:
            for name in trials.keys() & {"lda", "qda"}:
                trials[name].failure = FitError(
                    f"The {column.levels:,} levels of {quote(column.name)} would make it slow, so it was not tried. "
                    f"Drop that column or, to try it anyway, ask for {name} by name."
                )


def compare(
    X: Rows,
    y: Any,
    models: Any = None,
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
    """Score every family on the same held-out rows, beside a baseline that answers with the commonest class.

    Each fold learns its own levels, means and scales. A model that fails shows its reason and is not ranked.

    Parameters
    ----------
    X : array, table, path or `fastclf.scan`
    y : array, series, or the name of a column of `X`
    models : list or dict, optional
        Families by name ("logistic", "knn", "lda", "qda", "naive-bayes", "tree"), with the command line's
        defaults; or classifiers of any library. A dict gives them names. By default, every family.
    score : str, optional
        What ranks them: any name that `Evaluation.score` takes. By default "accuracy", or "loss" if one is given.
    folds : int, scikit-learn splitter, or list of (train, test) rows, default=5
        Stratified, unless `groups` or `time` is given.
    groups : array, series or column name, optional
        A group's rows are held out together. A column that is named is not learned from.
    time : array, series or column name, optional
        Numbers or dates. Each fold learns from the periods before the one that it holds out.
    seed : int, default=0
    positive, loss : optional
        As in `set_decision`. The best estimator keeps them.
    sample_weight : array, series or column name, optional
        For both fitting and scoring.
    categorical_features, text_features : list, optional
        Passed to each model. With text, the default models are those that read it.
    progress : function, optional
        Called with a description and the share that is done.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> board = compare(*load_iris(return_X_y=True), ["lda", "tree"])
    >>> [trial.name for trial in board.ranked], round(board.best.mean("accuracy"), 2)
    (['lda', 'tree', 'baseline'], 0.98)
    >>> board.best_estimator.predict([[5.0, 3.4, 1.5, 0.2]]).tolist()
    [0]
    """
    kinds = {"categorical_features": categorical_features, "text_features": text_features}
    able = [name for name in PRESETS if text_features is None or preset(name).accepts_text]
    given = able if models is None else [models] if isinstance(models, str) else models
    trials: dict[str, Trial] = {}
    for key, model in given.items() if isinstance(given, Mapping) else ((None, model) for model in given):
        name, estimator = candidate(model, kinds)
        name = name if key is None else str(key)
        name = f"{name} ({len(trials) + 1})" if name in trials or name == BASELINE else name
        trials[name] = Trial(name, estimator)
    if not trials:
        raise ParameterError("models is empty.")
    split = Folds.of(X, y, sample_weight, folds, groups, time, seed, kinds)
    columns = split.warn_of_suspects(kinds)
    if models is None:
        _skip_covariances_of_identifiers(trials, columns)
    decision = Decision.of(split.classes.tolist(), positive, loss=loss)
    return run_trials(list(trials.values()), split, decision, [score, "accuracy", "auc", "log_loss"], progress)
