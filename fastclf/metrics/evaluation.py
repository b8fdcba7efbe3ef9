"""The result of evaluating a classifier: all its metrics on some rows, to read, print or plot."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastclf.core.arrays import Floats
from fastclf.data.labels import find_class
from fastclf.display.summary import Section, Summarised, Summary, for_json
from fastclf.errors import ParameterError, quote
from fastclf.metrics.confusion import Confusion
from fastclf.metrics.decision import Decision
from fastclf.metrics.entities import EntityScores
from fastclf.metrics.importance import Importance
from fastclf.metrics.names import BY_CLASS, LABELS, LONG_LABELS, OVERALL, TABLE_KEYS, Requirement, ScoreName
from fastclf.metrics.ranking import Calibration, Cuts

MAX_PRINTED_CLASSES = 40
"""A larger confusion matrix would not fit a screen."""


class Curves(NamedTuple):
    """The data for the curves of one class against the rest, at enough thresholds for a plot."""

    cuts: Cuts
    calibration: Calibration


def format_score(value: float) -> str:
    """Format a score with four decimals, or as "undefined" if it is NaN."""
    return "undefined" if math.isnan(value) else f"{value:.4f}"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Summarised):
    """The metrics that `evaluate` computed. Print it, show it in a notebook, or pass it to a plot.

    Every metric is an attribute, such as `accuracy`, `auc` or `macro_f1`, and `score` looks one up by name.
    An undefined metric is NaN.
    """

    rows: int
    """The number of rows that were scored."""
    table: Confusion
    """The confusion matrix with its labels."""
    decision: Decision
    """The rule that turned the probabilities into predicted classes."""
    positive_index: int | None
    """The index of the positive class in `classes`, or None if there is no positive class."""
    scores: dict[str, float]
    """The overall metrics, the positive class's metrics and the averages over classes, by name."""
    by_class: dict[str, Floats]
    """By metric name, the one-vs-rest value for each of `classes`."""
    auc_interval: tuple[float, float] | None
    """DeLong's 95% confidence interval for the AUC, or None if there is no positive class."""
    curves: list[Curves]
    """The data for plotting each of the model's classes against the rest."""
    unit: str = "rows"
    """What `rows` counts, such as "rows" or "tokens"."""
    importance: Importance | None = None
    """The permutation importance of each column, if it was asked for."""
    entities: EntityScores | None = None
    """For a tagger of entities, their counts by type. The scores then include `entity_f1`."""

    @property
    def classes(self) -> list[Any]:
        """The model's classes, followed by any true labels that the model does not know."""
        return self.table.classes

    @property
    def confusion(self) -> list[list[float]]:
        """The confusion matrix, with true classes in rows and predicted ones in columns, in the order of `classes`."""
        return self.table.counts.tolist()

    @property
    def positive(self) -> Any:
        """The label of the positive class: the one that was named, or the second of two, or else None."""
        return None if self.positive_index is None else self.classes[self.positive_index]

    def score(self, name: str) -> float:
        """Return a metric by name, such as "auc", "macro_f1" or "recall[spam]".

        If there is no positive class, a per-class name such as "f1" gives the macro average.
        """
        parsed = ScoreName.parse(name)
        if parsed.label is not None:
            return float(self.by_class[parsed.base][find_class(self.classes, parsed.label, "The score")])
        return self.scores.get(str(parsed), self.scores.get(f"macro_{parsed.base}", math.nan))

    def __getattr__(self, name: str) -> float:
        if name in BY_CLASS or name in vars(self).get("scores", ()):
            return self.score(name)
        raise AttributeError(f"An Evaluation has no attribute {name!r}.")

    def shortfalls(self, *requirements: str) -> list[str]:
        """Return a description of each requirement, such as "auc>=0.9", that is not met."""
        results = [
            (requirement, self.score(str(requirement.score))) for requirement in map(Requirement.parse, requirements)
        ]
        if self.decision.losses is None and any(requirement.score.base == "loss" for requirement, _ in results):
            raise ParameterError("There are no costs here, and so no loss to require. Give some, or require error.")
        return [
            f"{requirement} is not met: it is {'undefined' if math.isnan(value) else repr(value)}"
            for requirement, value in results
            if not requirement.is_met_by(value)
        ]

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for JSON, in which an undefined score is None."""
        per_class = [
            {"class": label, "support": support, **{name: values[k].item() for name, values in self.by_class.items()}}
            for k, (label, support) in enumerate(zip(self.classes, self.table.support.tolist(), strict=True))
        ]
        binary = {"positive": self.positive, "auc_interval": self.auc_interval} if self.auc_interval else {}
        rest: dict[str, Any] = {"classes": self.classes, "confusion": self.confusion, "per_class": per_class}
        rest["decision"] = self.decision.with_labels(self.classes)
        if self.entities:
            rest["per_entity"] = self.entities.by_type()
        if self.importance:
            rest["importance"] = self.importance.as_dict()
        return for_json({"rows": self.rows, **self.scores, **binary, **rest})

    def headline(self, labels: Mapping[str, str] = TABLE_KEYS) -> dict[str, str]:
        """Return the overall scores and those of the positive class, as text. `labels` renames them."""
        names = [name for name in OVERALL if name != "loss" or self.decision.losses is not None]
        if self.auc_interval:
            names += BY_CLASS
        return {labels.get(name, name): format_score(self.scores[name]) for name in names}

    def class_section(self) -> Section:
        """Return the table of each class's metrics, with their macro and weighted averages."""
        supports = zip(self.classes, self.table.support.tolist(), strict=True)
        rows = [
            [str(label), support, *(format_score(self.by_class[name][k]) for name in BY_CLASS)]
            for k, (label, support) in enumerate(supports)
        ]
        for average in ("macro", "weighted"):
            averages = [format_score(self.scores[f"{average}_{name}"]) for name in BY_CLASS]
            rows.append([f"({average} average)", "", *averages])
        keys = ["class", self.unit, *(TABLE_KEYS.get(name, name) for name in BY_CLASS)]
        labels = ["class", self.unit, *(LABELS.get(name, name) for name in BY_CLASS)]
        return Section("", keys, rows, labels)

    def notes(self) -> list[str]:
        """Return the sentences that are printed below the tables."""
        rule = self.decision.describe(self.classes[: len(self.curves)])
        notes = [f"Predictions are {rule}."] if self.unit == "rows" else []
        if self.auc_interval and not math.isnan(self.auc_interval[0]):
            notes.append("AUC lies between {:.4f} and {:.4f}, with 95% confidence (DeLong).".format(*self.auc_interval))
        if any(map(math.isnan, (value for values in self.by_class.values() for value in values))):
            notes.append(
                "A score is undefined where it would divide by zero. So is its average, unless that class has no rows."
            )
        return notes

    def summary(self) -> Summary:
        """Return the overall metrics, the confusion matrix and the per-class metrics as a printable summary."""
        title = f"{self.rows:,} {self.unit}"
        if self.auc_interval:
            title += f"; the positive class is {quote(self.positive)}"
        sections = [Section("", ["score", "value"], list(self.headline(LONG_LABELS).items()))]
        notes = self.notes()
        if self.entities:
            sections.insert(0, self.entities.section())
            notes.insert(0, "An entity is correct if its type and both ends are. The other tables count single tokens.")
        if len(self.classes) <= MAX_PRINTED_CLASSES:
            sections.append(self.table.section())
        else:
            notes.append("The confusion matrix is too wide to print. It is in the JSON, and in the report.")
        sections.append(self.class_section())
        paragraphs = [" ".join(notes)]
        if self.importance:
            sections.append(self.importance.section())
            paragraphs.append(self.importance.note())
        return Summary(title, sections, notes=paragraphs)
