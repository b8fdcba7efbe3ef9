"""The cross-validation scores of each candidate model, ranked best first."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.base import clone

from fastclf.display.data_frames import data_frame
from fastclf.display.summary import Section, Summarised, Summary, for_json
from fastclf.errors import FitError, FitWarning, quote
from fastclf.metrics.decision import Decision
from fastclf.metrics.evaluation import format_score
from fastclf.metrics.names import LABELS, LOWER_IS_BETTER, TABLE_KEYS, ScoreName
from fastclf.selection.folds import Folds

BASELINE = "baseline"
MAX_SHOWN_SETTINGS = 10
"""The most settings of a grid search that the printed table shows."""


@dataclass
class Trial:
    """The cross-validation results of one model with one setting of its hyperparameters."""

    name: str
    """The model's name in the leaderboard."""
    estimator: Any
    """The unfitted estimator, before `settings` are applied. It is None for the baseline."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The hyperparameter values that this trial sets."""
    scores: dict[str, list[float]] = field(default_factory=dict)
    """By metric name, the score in each fold."""
    times: list[float] = field(default_factory=list)
    """The seconds taken to fit and predict in each fold."""
    warnings: list[str] = field(default_factory=list)
    """The distinct messages of the warnings that it raised."""
    failure: Exception | None = None
    """The exception that stopped the trial, if any."""

    def _defined_scores(self, score: str) -> list[float]:
        return [] if self.failure else [value for value in self.scores[score] if not math.isnan(value)]

    def mean(self, score: str) -> float:
        """Return the mean of a metric over the folds in which it is defined."""
        return math.fsum(values) / len(values) if (values := self._defined_scores(score)) else math.nan

    def n_undefined(self, score: str) -> int:
        """Return the number of folds in which a metric is undefined."""
        return len(self.scores[score]) - len(self._defined_scores(score))

    def spread(self, score: str) -> float:
        """Return the standard deviation of a metric over the folds in which it is defined."""
        return float(np.std(values)) if (values := self._defined_scores(score)) else math.nan

    @property
    def seconds(self) -> float:
        """The median time to fit and predict one fold. The median leaves out the first fold's compilation."""
        return math.nan if self.failure else float(np.median(self.times))

    @property
    def reason(self) -> str | None:
        """The message of the failure, or None if the trial did not fail."""
        return None if self.failure is None else str(self.failure) or type(self.failure).__name__


@dataclass(frozen=True, repr=False)
class Leaderboard(Summarised):
    """The result of `compare` or `tune`. Print it, show it in a notebook, or take `best_estimator`."""

    trials: list[Trial]
    """Every trial in the order in which it was given, followed by the baseline."""
    score: ScoreName
    """The metric that ranks the trials."""
    folds: Folds
    """The rows and their cross-validation splits."""
    decision: Decision
    """The rule that turned probabilities into predicted classes."""

    @property
    def positive(self) -> Any:
        """The label of the positive class: the one that was named, or the second of two, or else None."""
        classes = self.folds.classes.tolist()
        return None if (k := self.decision.positive_among(classes)) is None else classes[k]

    @cached_property
    def ranked(self) -> list[Trial]:
        """The trials that have a score, best first.

        A trial whose score is undefined in some folds ranks below any whose score is defined in more folds. A tie goes
        to the lower log-loss, and then to the earlier trial.
        """
        score = str(self.score)
        sign = 1 if self.score.base in LOWER_IS_BETTER else -1
        scored = [trial for trial in self.trials if not math.isnan(trial.mean(score))]
        return sorted(scored, key=lambda t: (t.n_undefined(score), round(sign * t.mean(score), 12), t.mean("log_loss")))

    @property
    def best(self) -> Trial:
        """The highest-ranked trial other than the baseline."""
        for trial in self.ranked:
            if trial.estimator is not None:
                return trial
        raise FitError(f"No model has a defined {self.score}, so none is best. Choose another score.")

    @cached_property
    def within_noise(self) -> list[Trial]:
        """The trials that `best` does not beat by more than chance could explain, best first.

        The test is a two-sided paired t-test at the 5% level on the folds' scores. Folds share training rows, so its
        variance is corrected as Nadeau and Bengio (2003) describe.
        """
        score = str(self.score)
        test_ratio = float(np.mean([len(test) / len(train) for train, test in self.folds.splits]))

        def is_close(trial: Trial) -> bool:
            differences = np.subtract(self.best.scores[score], trial.scores[score])
            differences = differences[np.isfinite(differences)]
            n_folds = len(differences)
            if n_folds < 2:
                return False
            standard_error = differences.std(ddof=1) * math.sqrt(1 / n_folds + test_ratio)
            return bool(abs(differences.mean()) <= stdtrit(n_folds - 1, 0.975) * standard_error)

        return [trial for trial in self.ranked if trial is not self.best and is_close(trial)]

    @cached_property
    def best_estimator(self) -> Any:
        """The best trial's estimator, refitted on all the rows."""
        model = self.folds.whole.fit(clone(self.best.estimator).set_params(**self.best.settings))
        if hasattr(model, "set_decision"):
            positive = None if self.decision.positive is None else self.positive
            return model.set_decision(positive=positive, loss=self.decision.losses)
        if not self.decision.is_most_probable:
            message = f"{self.best.name} is not a fastclf model, so its predict ignores the loss that ranked it."
            warnings.warn(message, FitWarning, stacklevel=3)
        return model

    def _trials_with_ranks(self) -> list[tuple[int | None, Trial]]:
        """Return (rank, trial) pairs, best first, followed by the unranked trials with a rank of None."""
        ranked = set(map(id, self.ranked))
        return [*enumerate(self.ranked, 1), *((None, trial) for trial in self.trials if id(trial) not in ranked)]

    def as_dict(self) -> dict[str, Any]:
        """Return the results as plain values for JSON."""
        score = str(self.score)
        within_noise = set(map(id, self.within_noise))
        results = [
            {
                "rank": rank,
                "model": trial.name,
                "settings": trial.settings,
                "mean": trial.mean(score),
                "std": trial.spread(score),
                "spread": trial.spread(score),
                "seconds": trial.seconds,
                "folds": None if trial.failure else trial.scores[score],
                **{name: trial.mean(name) for name in trial.scores},
                "within_noise": id(trial) in within_noise,
                "warnings": trial.warnings,
                "error": trial.reason,
            }
            for rank, trial in self._trials_with_ranks()
        ]
        facts = {"score": score, "rows": len(self.folds.whole.truth), "folds": self.folds.description}
        best = {"best": self.best.name, "best_settings": self.best.settings}
        return for_json({**facts, "positive": self.positive, **best, "results": results})

    def to_frame(self, backend: str | None = None) -> Any:
        """Return a data frame with a row for each trial, best first.

        Its columns are the rank, the model, each tuned hyperparameter, the mean of each metric, the standard deviation
        of the first, the seconds, `within_noise` and any error. `backend` is "pandas", "polars" or "pyarrow".
        """
        results = self.as_dict()["results"]
        columns = {name: [result[name] for result in results] for name in ("rank", "model")}
        for name in dict.fromkeys(name for trial in self.trials for name in trial.settings):
            columns[name] = [result["settings"].get(name) for result in results]
        for name in (*self.best.scores, "std", "seconds", "within_noise", "error"):
            columns[name] = [result.get(name) for result in results]
        return data_frame(columns, backend)

    def summary(self) -> Summary:
        """Return the ranked table and its notes as a printable summary."""
        score = str(self.score)
        settings = list(self.best.settings)
        others = [name for name in self.best.scores if name != score]
        shown = self._trials_with_ranks()
        if settings:  # A grid can be long, so show only its best settings and the baseline.
            shown = [pair for i, pair in enumerate(shown) if i < MAX_SHOWN_SETTINGS or pair[1].estimator is None]
        rows = []
        for rank, trial in shown:
            numbers = [trial.mean(score), trial.spread(score), *map(trial.mean, others)]
            if trial.failure:
                cells = ["-"] * (len(numbers) + 1)
            else:
                cells = [*map(format_score, numbers), f"{trial.seconds:.3f}"]
            rows.append([str(rank or "-"), trial.name, *(str(trial.settings.get(s, "")) for s in settings), *cells])
        columns = [score, "spread", *others, "seconds"]
        keys = ["rank", "model", *settings, *(TABLE_KEYS.get(name, name) for name in columns)]
        column_labels = LABELS | {"spread": "std. dev."}
        labels = ["rank", "model", *settings, *(column_labels.get(name, name) for name in columns)]
        title = f"Cross-validation on {self.folds.description} of {len(self.folds.whole.truth):,} rows"
        if self.positive is not None:
            title += f"; the positive class is {quote(self.positive)}"
        return Summary(title, [Section("", keys, rows, labels)], notes=self._notes([t for _, t in shown]))

    def _noise_note(self) -> str:
        names = [trial.name for trial in self.within_noise if not trial.settings]
        if n_settings := len(self.within_noise) - len(names):
            names.insert(0, f"{n_settings:,} other setting(s)")
        winner = "the best setting" if self.best.settings else self.best.name
        rivals = f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
        return f"The lead of {winner} over {rivals} is within the noise of cross-validation."

    def _notes(self, shown: list[Trial]) -> list[str]:
        baseline = "most frequent class" if self.decision.is_most_probable else "class of least expected loss"
        notes = [
            f"Scores are means over the folds, with the standard deviation of the first beside it. "
            f"Seconds are for one fold. The baseline always predicts the {baseline}."
        ]
        if len(shown) < len(self.trials):
            notes[0] += f" {len(self.trials) - len(shown):,} more settings were tried."
        if self.ranked[0].estimator is None:
            notes.append("No model beats the baseline.")
        elif self.within_noise:
            notes.append(self._noise_note())
        if ranks := [i for i, trial in enumerate(self.ranked, 1) if trial.n_undefined(str(self.score))]:
            notes.append(
                f"From rank {ranks[0]} on, {self.score} is undefined in some folds, and is a mean of the others."
            )
        # Report only the first failure and the first warning of each model.
        failures = {trial.name: trial for trial in reversed(self.trials) if trial.failure}
        for trial in reversed(failures.values()):
            settings = ", ".join(f"{name}={value}" for name, value in trial.settings.items())
            subject = f"{trial.name} failed with {settings}" if settings else f"{trial.name} failed"
            notes.append(f"{subject}: {trial.reason}")
        warned = {trial.name: trial.warnings[0] for trial in reversed(shown) if trial.warnings and not trial.failure}
        return notes + [f"{name} warned: {warning}" for name, warning in reversed(warned.items())]
