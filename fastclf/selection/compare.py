"""Compare models by cross-validation on the same folds."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from sklearn.base import clone

from fastclf.core.arrays import Rows
from fastclf.core.progress import Progress
from fastclf.data.values import ColumnType
from fastclf.errors import FitError, ParameterError, quote
from fastclf.estimators.presets import preset
from fastclf.models.inspection import ColumnFacts
from fastclf.registry import PRESETS, entry_of
from fastclf.selection.folds import Folds
from fastclf.selection.leaderboard import BASELINE, Leaderboard, Trial
from fastclf.selection.text import encoders_to_try, unspaced_encoder
from fastclf.selection.trials import run_trials

MAX_IDENTIFIER_LEVELS = 500
"""By default, LDA and QDA are skipped if a column that looks like an identifier has more levels than this."""

MAX_GAM_COLUMNS = 200
"""By default, the additive model is skipped above this many numeric columns, each of which gives it a dozen terms."""


def named_estimator(model: Any, column_types: Mapping[str, Any]) -> tuple[str, Any]:
    """Return a display name and an unfitted estimator, given a model's name or an estimator.

    `column_types` holds `categorical_features` and `text_features`. Each is set if the estimator has that parameter.
    """
    estimator = preset(model) if isinstance(model, str) else model
    if not (hasattr(estimator, "predict_proba") and hasattr(estimator, "get_params")) or isinstance(estimator, type):
        raise ParameterError(f"{quote(model)} is neither a model's name nor a classifier that gives probabilities.")
    estimator = clone(estimator)
    estimator.set_params(**{k: v for k, v in column_types.items() if v is not None and k in estimator.get_params()})
    entry = entry_of(estimator)
    return (entry and entry.short_name) or type(estimator).__name__, estimator


def _skip_discriminants_for_identifiers(trials: Mapping[str, Trial], columns: Sequence[ColumnFacts]) -> None:
    """Mark LDA and QDA as failed if an identifier column has many levels.

    Their time grows with the cube of the number of levels, and they could learn nothing from an identifier.
    """
    for column in columns:
        if column.looks_like_identifier and (column.levels or 0) > MAX_IDENTIFIER_LEVELS:
            for name in trials.keys() & {"lda", "qda"}:
                trials[name].failure = FitError(
                    f"The {column.levels:,} levels of {quote(column.name)} would make it slow, so it was not tried. "
                    f"Drop that column or, to try it anyway, ask for {name} by name."
                )


def _skip_unsuited_gam(trials: dict[str, Trial], columns: Sequence[ColumnFacts]) -> None:
    """Leave the additive model out where it would equal logistic regression, and skip it on a very wide table."""
    n_numbers = sum(column.n_numbers for column in columns)
    if n_numbers == 0:
        del trials["gam"]
    elif n_numbers > MAX_GAM_COLUMNS:
        trials["gam"].failure = FitError(
            f"A curve for each of {n_numbers:,} columns would make it slow, so it was not tried. "
            "To try it anyway, ask for gam by name."
        )


def _with_text_encoders(trial: Trial, unspaced: str | None) -> list[Trial]:
    """Return a trial for each text encoder that suits a model that was given by name. Word counts keep its name."""
    entry = entry_of(trial.estimator)
    trials = []
    for encoder in [] if trial.failure else encoders_to_try(trial.estimator, unspaced):
        if encoder == "counts":
            trials.append(trial)
        elif entry:
            estimator = clone(trial.estimator).set_params(text_encoder=encoder, **entry.tfidf_defaults)
            trials.append(Trial(f"{trial.name} ({encoder})", estimator))
    return trials or [trial]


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
    """Cross-validate several models on the same folds, beside a baseline that predicts the most frequent class.

    Each fold learns its own category levels, means and scales, so nothing leaks from its validation rows. A model that
    fails is listed with the reason, and is not ranked.

    Parameters
    ----------
    X : array, table, path or `fastclf.scan`
        The features. Files are read into memory.
    y : array, series, or the name of a column of `X`
        The class labels.
    models : list or dict, optional
        Model names ("logistic", "knn", "lda", "qda", "naive-bayes", "tree", "forest", "gam"), which get the command
        line's defaults, or classifiers from any library. The keys of a dict name the results. By default, all names.
    score : str, optional
        The metric that ranks the models: any name that `Evaluation.score` takes. By default "accuracy", or "loss" if
        `loss` is given.
    folds : int, scikit-learn splitter, or list of (train, test) rows, default=5
        The number of cross-validation folds, or the splits themselves. A number gives stratified folds, unless
        `groups` or `time` is given.
    groups : array, series or column name, optional
        The group of each row. A group's rows stay in one fold. A column named here is not used as a feature.
    time : array, series or column name, optional
        The time of each row, as numbers or dates. Each fold trains on the periods before its validation period.
    seed : int, default=0
        The seed for shuffling rows or groups into folds.
    positive, loss : optional
        The positive class and the costs of mistakes, in the forms that `set_decision` takes. The best estimator
        keeps them.
    sample_weight : array, series or column name, optional
        The weight of each row, for both fitting and scoring.
    categorical_features, text_features : list, optional
        The columns to treat as categories or as text, which are passed to each model. With `text_features`, the
        default models are those that accept text, and a model that is given by name tries several text encoders.
    progress : function, optional
        It is called with a description of the current step and the fraction of the work that is done.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> board = compare(*load_iris(return_X_y=True), ["lda", "tree"])
    >>> [trial.name for trial in board.ranked], round(board.best.mean("accuracy"), 2)
    (['lda', 'tree', 'baseline'], 0.98)
    >>> board.best_estimator.predict([[5.0, 3.4, 1.5, 0.2]]).tolist()
    [0]
    """
    column_types = {"categorical_features": categorical_features, "text_features": text_features}
    default_models = [name for name in PRESETS if text_features is None or preset(name).accepts_text]
    if models is None:
        given = default_models
    elif isinstance(models, str):
        given = [models]
    else:
        given = models
    keyed_models = given.items() if isinstance(given, Mapping) else ((None, model) for model in given)
    trials: dict[str, Trial] = {}
    presets = set()
    for key, model in keyed_models:
        name, estimator = named_estimator(model, column_types)
        if key is not None:
            name = str(key)
        if name in trials or name == BASELINE:
            name = f"{name} ({len(trials) + 1})"
        trials[name] = Trial(name, estimator)
        if isinstance(model, str):
            presets.add(name)
    if not trials:
        raise ParameterError("models is empty.")
    cv = Folds.of(X, y, sample_weight, folds=folds, groups=groups, time=time, seed=seed, column_types=column_types)
    columns = cv.warn_of_suspect_columns(column_types)
    if models is None:
        _skip_discriminants_for_identifiers(trials, columns)
        _skip_unsuited_gam(trials, columns)
        if {column.type for column in columns} >= {ColumnType.TEXT, ColumnType.CATEGORY}:
            del trials["knn"]  # no metric takes both
    decision = cv.decision(positive, loss)
    with cv.frame.locating():
        unspaced = unspaced_encoder(cv.frame, text_features)
    variants = (_with_text_encoders(trial, unspaced) if name in presets else [trial] for name, trial in trials.items())
    return run_trials(
        list(chain.from_iterable(variants)), cv, columns, decision, [score, "accuracy", "auc", "log_loss"], progress
    )
