"""The names of the metrics, and the parsing of what `--require` and `--score` accept."""

import operator
import re
from typing import NamedTuple

from fastclf.core.parameters import choice
from fastclf.errors import ParameterError, quote
from fastclf.metrics.confusion import AVERAGES, RATES

OVERALL = "accuracy", "error", "matthews", "log_loss", "brier", "loss"
"""The metrics that describe all the classes together."""
AREAS = "auc", "average_precision"
"""The areas under curves, which need the scores to be sorted."""
BY_CLASS = *RATES, *AREAS
"""The metrics that have a value for each class against the rest."""
ENTITY_SCORES = "entity_precision", "entity_recall", "entity_f1"
"""The metrics of whole entities, which only a tagger has."""
LOWER_IS_BETTER = "error", "log_loss", "brier", "loss"

TABLE_KEYS = {
    "log_loss": "log-loss",
    "brier": "Brier score",
    "matthews": "Matthews",
    "loss": "mean loss",
    "average_precision": "avg. precision",
    **{name: name.upper() for name in ("auc", "ppv", "npv", "f1")},
}
"""The keys of scores in the JSON of a summary, where they differ from the scores' names. They never change."""

LABELS = TABLE_KEYS | {"sensitivity": "recall", "ppv": "precision", "matthews": "MCC"}
"""The label of each score in a table's header, where it differs from the score's name."""

LONG_LABELS = LABELS | {
    "sensitivity": "recall (sensitivity)",
    "ppv": "precision (PPV)",
    "npv": "negative predictive value",
    "matthews": "Matthews correlation",
    "error": "error rate",
    "auc": "ROC AUC",
    "average_precision": "average precision",
}
"""Fuller labels, for where there is room for them."""

_ALIASES = {
    "recall": "sensitivity",
    "precision": "ppv",
    "mcc": "matthews",
    "roc_auc": "auc",
    "logloss": "log_loss",
    "brier_score": "brier",
    "balanced_accuracy": "macro_sensitivity",
}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class ScoreName(NamedTuple):
    """The parsed name of a metric.

    With no average and no label, a per-class metric refers to the positive class or, if there is none, to the macro
    average.
    """

    base: str
    """The metric itself: one of `OVERALL`, `BY_CLASS` or `ENTITY_SCORES`."""
    average: str | None = None
    label: str | None = None
    """The class that is named in square brackets."""

    @classmethod
    def parse(cls, text: str) -> "ScoreName":
        """Parse a name such as ``auc``, ``Log-Loss``, ``macro_f1`` or ``recall[spam]``."""
        name, _, label = str(text).strip().partition("[")
        name = re.sub(r"[ -]", "_", name.strip().lower())
        words = _ALIASES.get(name, name).split("_")
        average = next((word for word in words if word in AVERAGES), None)
        name = "_".join(word for word in words if word != average)
        base = choice("The score", _ALIASES.get(name, name), OVERALL + BY_CLASS + ENTITY_SCORES)
        if (
            (label and average)
            or ((label or average) and base not in BY_CLASS)
            or (average == "micro" and base in AREAS)
        ):
            raise ParameterError(f"There is no score {quote(text)}. Try {quote(base)}.")
        return cls(base, average, label.removesuffix("]") or None)

    def __str__(self) -> str:
        return "_".join(filter(None, [self.average, self.base])) + (f"[{self.label}]" if self.label else "")


class Requirement(NamedTuple):
    """A bound that a metric must meet, such as ``auc>=0.9``."""

    score: ScoreName
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        parts = re.fullmatch(r"(.+?)(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)\s*", text, re.I)
        if parts is None:
            raise ParameterError(f"{quote(text)} is not a valid requirement. Write one as 'auc>=0.9', in quotes.")
        return cls(ScoreName.parse(parts[1]), parts[2], float(parts[3]) / (100 if parts[4] else 1))

    def is_met_by(self, value: float) -> bool:
        """Return whether a value meets the bound. NaN never does."""
        return bool(_COMPARISONS[self.comparison](value, self.bound))

    def __str__(self) -> str:
        return f"{self.score} {self.comparison} {self.bound:g}"
