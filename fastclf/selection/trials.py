"""Cross-validate candidate models on the same folds."""

import time
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.core.progress import Progress
from fastclf.errors import FitError, UnseenCategoryWarning
from fastclf.metrics.decision import Decision
from fastclf.metrics.names import ScoreName
from fastclf.metrics.scorecard import Scorecard
from fastclf.models.inspection import ColumnFacts
from fastclf.selection.duration import TableShape, warn_if_slow
from fastclf.selection.folds import Fold, Folds
from fastclf.selection.leaderboard import BASELINE, Leaderboard, Trial
from fastclf.selection.sweeps import Sweep, sweep_for


class _Baseline(Sweep):
    """Predicts the class proportions of the training rows for every validation row."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold

    def probabilities(self, settings: Any) -> Floats:
        totals = np.bincount(self.fold.train.truth, self.fold.train.weights, len(self.fold.classes))
        return np.tile(totals / totals.sum(), (len(self.fold.test.truth), 1))


def run_trials(
    trials: list[Trial],
    folds: Folds,
    columns: Sequence[ColumnFacts],
    decision: Decision,
    names: Sequence[str | None],
    progress: Progress | None,
) -> Leaderboard:
    """Cross-validate the trials and a baseline, and return their leaderboard.

    `names` lists the metrics to compute. The first ranks the trials, and None stands for the default metric. If every
    trial fails, the first failure is raised.
    """
    default = "accuracy" if decision.losses is None else "loss"
    baseline = Trial(BASELINE, None)
    scores = list(dict.fromkeys(ScoreName.parse(name or default) for name in names))
    groups = _group_by_sweep(trials)
    shape = TableShape.of(len(folds.whole.truth), len(folds.classes), columns)
    fits = [first for first, *_ in groups if not first.failure]  # a group shares most of its work
    warn_if_slow(fits, shape, len(folds.splits))
    for i, fold in enumerate(folds):
        _run_fold(baseline, _Baseline(fold), scores, decision)
        if baseline.failure:  # The baseline fits nothing, so the requested metrics must be at fault.
            raise baseline.failure
        for j, group in enumerate(groups):
            if progress:
                progress(f"fold {i + 1}: {group[0].name}", (i + j / len(groups)) / len(folds.splits))
            if active := [trial for trial in group if trial.failure is None]:
                sweep = sweep_for(active[0].estimator)(active[0].estimator, [trial.settings for trial in active], fold)
                for trial in active:
                    _run_fold(trial, sweep, scores, decision)
    failures = [trial.failure for trial in trials if trial.failure]
    if len(failures) == len(trials):
        raise failures[0]
    board = Leaderboard([*trials, baseline], scores[0], folds, decision)
    if all(trial.estimator is None for trial in board.ranked):
        raise FitError(f"No model has a defined {scores[0]} in any fold. Choose another score.")
    return board


def _group_by_sweep(trials: list[Trial]) -> list[list[Trial]]:
    """Group the trials that one `Sweep` can serve: those of one model that differ only in its swept parameters."""
    groups = defaultdict(list)
    for trial in trials:
        swept_parameters = sweep_for(trial.estimator).swept_parameters
        groups[
            trial.name, *(id(value) for name, value in trial.settings.items() if name not in swept_parameters)
        ].append(trial)
    return list(groups.values())


def _run_fold(trial: Trial, sweep: Sweep, scores: Sequence[ScoreName], decision: Decision) -> None:
    """Run a trial on one fold, and record its scores, time, warnings and any failure in the trial."""
    card = Scorecard(sweep.fold.classes.tolist(), decision)
    test = sweep.fold.test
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
    messages = (str(warning.message) for warning in caught if not issubclass(warning.category, UnseenCategoryWarning))
    trial.warnings = list(dict.fromkeys([*trial.warnings, *messages]))


def out_of_fold_scorecard(estimator: Any, folds: Folds, positive: Any) -> Scorecard:
    """Return a scorecard of out-of-fold probabilities, each from a model that was not trained on that row."""
    card = Scorecard(folds.classes.tolist(), Decision(), positive)
    with warnings.catch_warnings(action="ignore"):  # The fit on all the rows raises its own warnings.
        for fold in folds:
            card.add_indices(fold.test.truth, Sweep(estimator, [{}], fold).probabilities({}), fold.test.weights)
    return card
