"""Run candidates on the same folds."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.errors import FitError, UnseenCategoryWarning
from fastclf.metrics.decision import Decision
from fastclf.metrics.names import ScoreName
from fastclf.metrics.scorecard import Scorecard
from fastclf.selection.folds import Fold, Folds
from fastclf.selection.leaderboard import BASELINE, Leaderboard, Trial
from fastclf.selection.sweeps import Sweep, sweep_for

Progress = Callable[[str, float], None]
"""Told what is being done, and the share that is finished."""


class _Baseline(Sweep):
    """Gives every row the training shares of the classes."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold

    def probabilities(self, settings: Any) -> Floats:
        totals = np.bincount(self.fold.train.truth, self.fold.train.weights, len(self.fold.classes))
        return np.tile(totals / totals.sum(), (len(self.fold.test.truth), 1))


def run_trials(
    trials: list[Trial], folds: Folds, decision: Decision, names: Sequence[str | None], progress: Progress | None
) -> Leaderboard:
    """The first of the named scores ranks them; None is the default. If all fail, the first failure is raised."""
    default, baseline = "accuracy" if decision.losses is None else "loss", Trial(BASELINE, None)
    scores = list(dict.fromkeys(ScoreName.parse(name or default) for name in names))
    groups = _sharing_work(trials)
    for i, fold in enumerate(folds):
        _run(baseline, _Baseline(fold), scores, decision)
        if baseline.failure:  # the scores themselves are at fault
            raise baseline.failure
        for j, group in enumerate(groups):
            if progress:
                progress(f"fold {i + 1}: {group[0].name}", (i + j / len(groups)) / len(folds.splits))
            if alive := [trial for trial in group if trial.failure is None]:
                sweep = sweep_for(alive[0].estimator)(alive[0].estimator, [trial.settings for trial in alive], fold)
                for trial in alive:
                    _run(trial, sweep, scores, decision)
    failures = [trial.failure for trial in trials if trial.failure]
    if len(failures) == len(trials):
        raise failures[0]
    board = Leaderboard([*trials, baseline], scores[0], folds, decision)
    if all(trial.estimator is None for trial in board.ranked):
        raise FitError(f"No model has a defined {scores[0]} in any fold. Choose another score.")
    return board


def _sharing_work(trials: list[Trial]) -> list[list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        shared = sweep_for(trial.estimator).shared
        groups[trial.name, *(id(value) for name, value in trial.settings.items() if name not in shared)].append(trial)
    return list(groups.values())


def _run(trial: Trial, sweep: Sweep, scores: Sequence[ScoreName], decision: Decision) -> None:
    card, test = Scorecard(sweep.fold.classes.tolist(), decision), sweep.fold.test
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            started = time.perf_counter()
            probabilities = sweep.probabilities(trial.settings)
            trial.times.append(time.perf_counter() - started)
            card.add_indices(test.truth, probabilities, test.weights)
            for score in scores:
                trial.scores.setdefault(str(score), []).append(float(card.score(score)))
        except Exception as error:  # any estimator may be tried, and one that fails must not stop the others
            trial.failure = error
    said = (str(each.message) for each in caught if not issubclass(each.category, UnseenCategoryWarning))
    trial.warnings = list(dict.fromkeys([*trial.warnings, *said]))


def held_out_scorecard(estimator: Any, folds: Folds, positive: Any) -> Scorecard:
    """Of every row's probabilities from the fold that did not learn from it."""
    card = Scorecard(folds.classes.tolist(), Decision(), positive)
    with warnings.catch_warnings(action="ignore"):  # the fit on all the rows gives its own
        for fold in folds:
            card.add_indices(fold.test.truth, Sweep(estimator, [{}], fold).probabilities({}), fold.test.weights)
    return card
