"""Every score of a classifier on some rows, to read, print or plot."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastclf.core.arrays import Floats
from fastclf.data.labels import find_class
from fastclf.display.summary import Section, Summarised, Summary, for_json
from fastclf.errors import ParameterError, quote
from fastclf.metrics.confusion import AVERAGES, Confusion
from fastclf.metrics.decision import Decision
from fastclf.metrics.names import BY_CLASS, LABELS, LONG_LABELS, OVERALL, TABLE_KEYS, Requirement, ScoreName
from fastclf.metrics.ranking import Calibration, Cuts

MAX_PRINTED_CLASSES = 40
"""A larger confusion matrix would not fit a screen."""


class Curves(NamedTuple):
    """Of one class against the rest, at enough thresholds for a plot."""

    cuts: Cuts
    calibration: Calibration


def figure(value: float) -> str:
    """A score as it is shown."""
    return "undefined" if math.isnan(value) else f"{value:.4f}"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Summarised):
    """What `evaluate` found. Print it, show it in a notebook, or pass it to a plot.

    Every score is an attribute, such as `accuracy`, `auc` or `macro_f1`, and `score` takes any by name.
    An undefined one is NaN.
    """

    rows: int
    table: Confusion
    decision: Decision
    positive_index: int | None
    scores: dict[str, float]
    by_class: dict[str, Floats]
    """Each score of each of `classes` against the rest."""
    auc_interval: tuple[float, float] | None
    """DeLong's, at 95%, if there is a positive class."""
    curves: list[Curves]
    """For each class of the model."""
    unit: str = "rows"
    """What `rows` counts."""

    @property
    def classes(self) -> list[Any]:
        """The model's classes, and then any true label that is none of them."""
        return self.table.classes

    @property
    def confusion(self) -> list[list[float]]:
        """True classes in rows and predicted ones in columns, in the order of `classes`."""
        return self.table.counts.tolist()

    @property
    def positive(self) -> Any:
        """The class that was named, or else the second of two."""
        return None if self.positive_index is None else self.classes[self.positive_index]

    def score(self, name: str) -> float:
        """Such as "auc", "macro_f1" or "recall[spam]". With no positive class, "f1" is the macro average."""
        parsed = ScoreName.parse(name)
        if parsed.label is not None:
            return float(self.by_class[parsed.base][find_class(self.classes, parsed.label, "The score")])
        return self.scores.get(str(parsed), self.scores.get(f"macro_{parsed.base}", math.nan))

    def __getattr__(self, name: str) -> float:
        if name in BY_CLASS or name in vars(self).get("scores", ()):
            return self.score(name)
        raise AttributeError(f"An Evaluation has no attribute {name!r}.")

    def shortfalls(self, *requirements: str) -> list[str]:
        """A phrase for each requirement, such as "auc>=0.9", that is not met."""
        found = [(wanted, self.score(str(wanted.score))) for wanted in map(Requirement.parse, requirements)]
        if self.decision.losses is None and any(wanted.score.base == "loss" for wanted, _ in found):
            raise ParameterError("There are no costs here, and so no loss to require. Give some, or require error.")
        return [
            f"{wanted} is not met: it is {'undefined' if math.isnan(value) else repr(value)}"
            for wanted, value in found
            if not wanted.is_met_by(value)
        ]

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON, in which an undefined score is None."""
        per_class = [
            {"class": label, "support": support, **{name: values[k].item() for name, values in self.by_class.items()}}
            for k, (label, support) in enumerate(zip(self.classes, self.table.support.tolist(), strict=True))
        ]
        binary = {"positive": self.positive, "auc_interval": self.auc_interval} if self.auc_interval else {}
        rest = {"classes": self.classes, "confusion": self.confusion, "per_class": per_class}
        decision = self.decision.as_dict()
        decision |= {"positive": self.classes[decision["positive"]]} if "positive" in decision else {}
        return for_json({"rows": self.rows, **self.scores, **binary, **rest, "decision": decision})

    def headline(self, labels: Mapping[str, str] = TABLE_KEYS) -> dict[str, str]:
        """Return the overall scores and those of the positive class, as text. `labels` renames them."""
        names = [name for name in OVERALL if name != "loss" or self.decision.losses is not None]
        names += BY_CLASS if self.auc_interval else ()
        return {labels.get(name, name): figure(self.scores[name]) for name in names}

    def class_section(self) -> Section:
        supports = zip(self.classes, self.table.support.tolist(), strict=True)
        rows = [
            [str(label), support, *(figure(self.by_class[name][k]) for name in BY_CLASS)]
            for k, (label, support) in enumerate(supports)
        ]
        for average in AVERAGES[:2]:
            rows.append([f"({average} average)", "", *(figure(self.scores[f"{average}_{name}"]) for name in BY_CLASS)])
        keys, labels = (["class", self.unit, *map(names.get, BY_CLASS, BY_CLASS)] for names in (TABLE_KEYS, LABELS))
        return Section("", keys, rows, labels)

    def notes(self) -> list[str]:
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
        title = f"{self.rows:,} {self.unit}" + (
            f"; the positive class is {quote(self.positive)}" if self.auc_interval else ""
        )
        sections, notes = [Section("", ["score", "value"], list(self.headline(LONG_LABELS).items()))], self.notes()
        if len(self.classes) <= MAX_PRINTED_CLASSES:
            sections.append(self.table.section())
        else:
            notes.append("The confusion matrix is too wide to print. It is in the JSON, and in the report.")
        return Summary(title, [*sections, self.class_section()], notes=[" ".join(notes)])
