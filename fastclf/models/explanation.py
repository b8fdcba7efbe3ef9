"""Why a model gave one row its class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Section, Summarised, Summary, for_json
from fastclf.errors import listing, quote

MAX_SHOWN = 25
"""Shares that are printed one by one. The rest are added up."""

TELLING_WORDS = 10
"""Of a text, a summary lists so many words that speak for each class."""


class Question(NamedTuple):
    """Why is this row of one class, and not of another?"""

    row: Table
    schema: Schema
    classes: Array
    favoured: int
    against: int


class Neighbour(NamedTuple):
    row: int
    """Among the training rows."""
    distance: float
    label: Any
    vote: float
    """Its share of the whole vote."""
    values: Mapping[str, Any]


class Step(NamedTuple):
    """A node that the row passes in a tree."""

    rule: str
    rows: int
    """In training."""
    probability: float
    """Of the favoured class, there."""


class Reasons(NamedTuple):
    """A family's part of an explanation. It fills in the fields of its own kind."""

    baseline: Mapping[str, float] = {}
    shares: Mapping[str, float] = {}
    neighbours: Sequence[Neighbour] = ()
    path: Sequence[Step] = ()


@dataclass(frozen=True, repr=False)
class Explanation(Summarised):
    """Why a row got its class. Print it, show it in a notebook, or read its fields."""

    row: int
    prediction: Any
    probabilities: Mapping[Any, float]
    favoured: Any
    against: Any
    values: Mapping[str, Any]
    """The row, as the model read it."""
    shares: Mapping[str, float] = field(default_factory=dict)
    """Each column's part in the log-odds of `favoured` to `against`, largest first."""
    baseline: Mapping[str, float] = field(default_factory=dict)
    """The parts that belong to no column, such as the priors."""
    neighbours: Sequence[Neighbour] = ()
    path: Sequence[Step] = ()
    rule: str | None = None
    """How the class was chosen, unless it is simply the most probable."""

    @property
    def contributions(self) -> Mapping[str, float]:
        """Each column's contribution to the log-odds, largest first. `shares` is another name for it."""
        return self.shares

    @property
    def log_odds(self) -> float | None:
        """The sum of `baseline` and `contributions`, for a model that has them."""
        return float(np.sum([*self.baseline.values(), *self.shares.values()])) if self.baseline else None

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        found = {"row": self.row, "prediction": self.prediction, "values": self.values}
        found["probabilities"] = {str(label): p for label, p in self.probabilities.items()}
        if self.baseline:
            names = "favoured", "against", "log_odds", "baseline", "shares", "contributions"
            found |= {name: getattr(self, name) for name in names}
        if self.neighbours:
            found["neighbours"] = [each._asdict() for each in self.neighbours]
        if self.path:
            found |= {"favoured": self.favoured, "path": [each._asdict() for each in self.path]}
        return for_json(found)

    def _shown_shares(self) -> Section:
        shares = list(self.shares.items())
        rows: list[list[Any]] = [[name, _shown(self.values.get(name, "")), share] for name, share in shares[:MAX_SHOWN]]
        if rest := [share for _, share in shares[MAX_SHOWN:]]:
            rows.append([f"({len(rest):,} more)", "", sum(rest)])
        rows += [[f"({name})", "", share] for name, share in [*self.baseline.items(), ("total", self.log_odds)]]
        title = f"The log-odds of {quote(self.favoured)} against {quote(self.against)}"
        shown = [[name, value, f"{contribution + 0.0:+.4f}"] for name, value, contribution in rows]  # 0.0 for -0.0
        return Section(title, ["column", "value", "share"], shown, labels=["column", "value", "contribution"])

    def _shown_neighbours(self) -> Section:
        names = list(self.values)[:8]
        rows = [["(this row)", "", "", "", *(_shown(self.values[name]) for name in names)]]
        for row, distance, label, vote, values in self.neighbours:
            rows.append([str(row), f"{distance:.4g}", str(label), f"{vote:.3f}", *(_shown(values[n]) for n in names)])
        return Section("The nearest training rows", ["row", "distance", "class", "vote", *names], rows)

    def _shown_path(self) -> Section:
        rows = [[f"{step.probability:.4f}", step.rows, step.rule] for step in self.path]
        return Section("The path through the tree", [f"p({self.favoured})", "training rows", "rule"], rows)

    def summary(self) -> Summary:
        shown = self._shown_shares if self.baseline else self._shown_path if self.path else self._shown_neighbours
        title = f"Row {self.row}: {quote(self.prediction)}, with probability {self.probabilities[self.prediction]:.4f}"
        notes = [f"Predictions are {self.rule}."] if self.rule else []
        if self.path and (missing := [name for name, value in self.values.items() if value is None]):
            notes.append(
                f"The row has no {listing(missing)}. At a split where no training value was missing, "
                "a missing value takes the larger branch."
            )
        return Summary(title, [shown()], notes=notes)


def _shown(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def by_column(owners: Sequence[str], parts: Array) -> dict[str, float]:
    """Add up the parts that have one owner."""
    shares = dict.fromkeys(owners, 0.0)
    for owner, part in zip(owners, parts.tolist(), strict=True):
        shares[owner] += part
    return shares


def notes_on_words(schema: Schema, n_listed: int, attribute: str) -> list[str]:
    return [
        f"Only the most informative of the {len(text.levels):,} words of {quote(text.name)} are shown. "
        f"{attribute} has them all."
        for text in schema.texts
        if len(text.levels) > n_listed
    ]
