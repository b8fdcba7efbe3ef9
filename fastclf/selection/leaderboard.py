"""What each candidate scored on the folds, best first."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from fastclf.display.summary import Section, Summarised, Summary, for_json
from fastclf.errors import FitError, FitWarning, quote
from fastclf.metrics.decision import Decision
from fastclf.metrics.evaluation import figure
from fastclf.metrics.names import LABELS, LOWER_IS_BETTER, TABLE_KEYS, ScoreName
from fastclf.selection.folds import Folds

BASELINE = "baseline"
MAX_SHOWN = 10


@dataclass
class Trial:
    """One candidate's results."""

    name: str
    estimator: Any
    """Unfitted, and without `settings`. None for the baseline."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    scores: dict[str, list[float]] = field(default_factory=dict)
    """Each score in each fold."""
    times: list[float] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failure: Exception | None = None

    def _defined(self, score: str) -> list[float]:
        return [] if self.failure else [value for value in self.scores[score] if not math.isnan(value)]

    def mean(self, score: str) -> float:
        """Over the folds in which the score is defined."""
        return math.fsum(values) / len(values) if (values := self._defined(score)) else math.nan

    def n_undefined(self, score: str) -> int:
        return len(self.scores[score]) - len(self._defined(score))

    def spread(self, score: str) -> float:
        """The standard deviation among those folds."""
        return float(np.std(values)) if (values := self._defined(score)) else math.nan

    @property
    def seconds(self) -> float:
        """To fit and predict in the median fold, which leaves out compiling."""
        return math.nan if self.failure else float(np.median(self.times))

    @property
    def reason(self) -> str | None:
        return None if self.failure is None else str(self.failure) or type(self.failure).__name__


@dataclass(frozen=True, repr=False)
class Leaderboard(Summarised):
    """The result of `compare` or `tune`. Print it, show it in a notebook, or take `best_estimator`."""

    trials: list[Trial]
    """In the order in which they were given."""
    score: ScoreName
    folds: Folds
    decision: Decision

    @property
    def positive(self) -> Any:
        """The class that was named, or else the second of two."""
        classes = self.folds.classes.tolist()
        return None if (k := self.decision.positive_among(classes)) is None else classes[k]

    @cached_property
    def ranked(self) -> list[Trial]:
        """Those that have a score, best first; after any whose score is defined in more folds.

        Of equals the lower log-loss wins, and then the earlier.
        """
        score, sign = str(self.score), 1 if self.score.base in LOWER_IS_BETTER else -1
        scored = [trial for trial in self.trials if not math.isnan(trial.mean(score))]
        return sorted(scored, key=lambda t: (t.n_undefined(score), round(sign * t.mean(score), 12), t.mean("log_loss")))

    @property
    def best(self) -> Trial:
        """The first of `ranked`, but never the baseline."""
        for trial in self.ranked:
            if trial.estimator is not None:
                return trial
        raise FitError(f"No model has a defined {self.score}, so none is best. Choose another score.")

    @cached_property
    def best_estimator(self) -> Any:
        """The best, fitted again on all the rows."""
        model = self.folds.whole.fit(clone(self.best.estimator).set_params(**self.best.settings))
        if hasattr(model, "set_decision"):
            positive = None if self.decision.positive is None else self.positive
            return model.set_decision(positive=positive, loss=self.decision.losses)
        if not self.decision.is_plain:
            message = f"{self.best.name} is another library's, so its predict ignores the loss by which it was ranked."
            warnings.warn(message, FitWarning, stacklevel=3)
        return model

    def _in_order(self) -> list[tuple[int | None, Trial]]:
        ranked = set(map(id, self.ranked))
        return [*enumerate(self.ranked, 1), *((None, trial) for trial in self.trials if id(trial) not in ranked)]

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        score = str(self.score)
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
                "warnings": trial.warnings,
                "error": trial.reason,
            }
            for rank, trial in self._in_order()
        ]
        facts = {"score": score, "rows": len(self.folds.whole.truth), "folds": self.folds.description}
        best = {"best": self.best.name, "best_settings": self.best.settings}
        return for_json({**facts, "positive": self.positive, **best, "results": results})

    def summary(self) -> Summary:
        score, settings = str(self.score), list(self.best.settings)
        others, shown = [name for name in self.best.scores if name != score], self._in_order()
        if settings:  # a grid can be long
            shown = [pair for i, pair in enumerate(shown) if i < MAX_SHOWN or pair[1].estimator is None]
        rows = []
        for rank, trial in shown:
            figures = [trial.mean(score), trial.spread(score), *map(trial.mean, others)]
            cells = ["-"] * (len(figures) + 1) if trial.failure else [*map(figure, figures), f"{trial.seconds:.3f}"]
            rows.append([str(rank or "-"), trial.name, *(str(trial.settings.get(s, "")) for s in settings), *cells])
        columns = [score, "spread", *others, "seconds"]
        keys = ["rank", "model", *settings, *map(TABLE_KEYS.get, columns, columns)]
        labels = ["rank", "model", *settings, *map((LABELS | {"spread": "std. dev."}).get, columns, columns)]
        title = f"Cross-validation on {self.folds.description} of {len(self.folds.whole.truth):,} rows"
        title += "" if self.positive is None else f"; the positive class is {quote(self.positive)}"
        return Summary(title, [Section("", keys, rows, labels)], notes=self._notes([t for _, t in shown]))

    def _notes(self, shown: list[Trial]) -> list[str]:
        baseline = "most frequent class" if self.decision.is_plain else "class of least expected loss"
        notes = [
            f"Scores are means over the folds, with the standard deviation of the first beside it. "
            f"Seconds are for one fold. The baseline always predicts the {baseline}."
        ]
        if len(shown) < len(self.trials):
            notes[0] += f" {len(self.trials) - len(shown):,} more settings were tried."
        if self.ranked[0].estimator is None:
            notes.append("No model beats the baseline.")
        if ranks := [i for i, trial in enumerate(self.ranked, 1) if trial.n_undefined(str(self.score))]:
            notes.append(
                f"From rank {ranks[0]} on, {self.score} is undefined in some folds, and is a mean of the others."
            )
        failures = {trial.name: trial for trial in reversed(self.trials) if trial.failure}
        for trial in reversed(failures.values()):
            settings = ", ".join(f"{name}={value}" for name, value in trial.settings.items())
            subject = f"{trial.name} failed with {settings}" if settings else f"{trial.name} failed"
            notes.append(f"{subject}: {trial.reason}")
        warned = {trial.name: trial.warnings[0] for trial in reversed(shown) if trial.warnings and not trial.failure}
        return notes + [f"{name} warned: {warning}" for name, warning in reversed(warned.items())]
