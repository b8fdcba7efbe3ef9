"""Explanations of why a model predicted a class for a row."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Section, Summarised, Summary, for_json
from fastclf.errors import listing, quote

MAX_SHOWN = 25
"""The number of contributions that are printed individually. The rest are printed as one sum."""

N_SHOWN_ELEMENTS = 2
"""The number of a vector's elements that are printed."""

N_INFORMATIVE_WORDS = 10
"""The number of most informative words that a summary lists for each class of a text column."""


class Question(NamedTuple):
    """A request to explain why each of some rows belongs to one class and not to another."""

    rows: Table
    schema: Schema
    classes: Array
    favoured: Integers
    """For each row, the index of the class in the numerator of the odds. It is 1 for a regression."""
    against: Integers
    """For each row, the index of the class in the denominator of the odds. It is 0 for a regression."""
    offsets: Floats | None = None
    lists_basis_terms: bool = False
    """Whether to list the terms of a polynomial or radial basis, and not credit them to the input columns."""

    def part(self, rows: slice) -> "Question":
        offsets = None if self.offsets is None else self.offsets[:, rows]
        return self._replace(
            rows=self.rows[rows], favoured=self.favoured[rows], against=self.against[rows], offsets=offsets
        )


class Contributions(NamedTuple):
    """The parts of each row's log-odds or, from a tree, of its probability."""

    amounts: Floats
    """``amounts[row, column]``, for a table's numbers and then its categories."""
    baseline: Mapping[str, Floats]
    """By name, the parts that belong to no column, such as the priors."""
    entries: Floats = np.empty(0)
    """The contribution of each value that the rows' sparse block stores."""
    names: Sequence[str] | None = None
    """The names of the columns of `amounts`, if they are the terms of a basis."""


def for_each_entry(table: Table, by_row: Array) -> Array:
    """Repeat each row's value for each entry that the row has in the table's sparse block."""
    return by_row[:0] if table.sparse is None else by_row.repeat(np.diff(table.sparse.indptr))


class Neighbour(NamedTuple):
    """One of the nearest training rows in a KNN explanation."""

    row: int
    """Its index among the training rows."""
    distance: float
    """Its distance from the explained row."""
    label: Any
    """Its class."""
    vote: float
    """Its fraction of the total vote."""
    values: Mapping[str, Any]
    """Its value in each column."""


class Step(NamedTuple):
    """A node on the row's path through a decision tree."""

    rule: str
    """The condition that leads to the node."""
    rows: int
    """The number of training rows that reached the node."""
    probability: float
    """The probability of the favoured class at the node."""


class Evidence(NamedTuple):
    """What a model can show of one row besides contributions. `Explanation` documents the fields."""

    neighbours: Sequence[Neighbour] = ()
    path: Sequence[Step] = ()


@dataclass(frozen=True, repr=False)
class Explanation(Summarised):
    """The explanation of one row's prediction. Print it, show it in a notebook, or read its fields."""

    row: int
    """The number of the explained row."""
    prediction: Any
    """The predicted class."""
    probabilities: Mapping[Any, float]
    """The probability of each class."""
    favoured: Any
    """The class in the numerator of the odds."""
    against: Any
    """The class in the denominator of the odds."""
    values: Mapping[str, Any]
    """The row's value in each column, as the model read it."""
    shares: Mapping[str, float] = field(default_factory=dict)
    """Each column's contribution to the log-odds of `favoured` to `against`, largest magnitude first."""
    baseline: Mapping[str, float] = field(default_factory=dict)
    """The terms of the log-odds that belong to no column, such as the priors."""
    neighbours: Sequence[Neighbour] = ()
    """For KNN, the nearest training rows."""
    path: Sequence[Step] = ()
    """For a decision tree, the nodes from the root to the row's leaf."""
    rule: str | None = None
    """The decision rule that chose the class, or None if it is simply the most probable class."""
    explains_probability: bool = False
    """Whether `baseline` and the contributions add up to the probability of `favoured`, as those of trees do."""

    @property
    def contributions(self) -> Mapping[str, float]:
        """Each column's contribution to the log-odds, or to the probability from trees. `shares` is another name."""
        return self.shares

    @property
    def log_odds(self) -> float | None:
        """The sum of `baseline` and `contributions`, for a model that explains its log-odds."""
        return self._total if self.baseline and not self.explains_probability else None

    @property
    def _total(self) -> float:
        return float(np.sum([*self.baseline.values(), *self.shares.values()]))

    def as_dict(self) -> dict[str, Any]:
        """Return the explanation as plain values that can be written as JSON."""
        result = {"row": self.row, "prediction": self.prediction, "values": self.values}
        result["probabilities"] = {str(label): p for label, p in self.probabilities.items()}
        if self.explains_probability:
            result |= {"favoured": self.favoured, "baseline": self.baseline, "contributions": self.contributions}
        elif self.baseline:
            names = "favoured", "against", "log_odds", "baseline", "shares", "contributions"
            result |= {name: getattr(self, name) for name in names}
        if self.neighbours:
            result["neighbours"] = [each._asdict() for each in self.neighbours]
        if self.path:
            result |= {"favoured": self.favoured, "path": [each._asdict() for each in self.path]}
        return for_json(result)

    def _contributions_section(self) -> Section:
        contributions = list(self.shares.items())
        rows: list[list[Any]] = [
            [name, _format_value(self.values.get(name, "")), amount] for name, amount in contributions[:MAX_SHOWN]
        ]
        if rest := [amount for _, amount in contributions[MAX_SHOWN:]]:
            rows.append([f"({len(rest):,} more)", "", sum(rest)])
        rows += [[f"({name})", "", amount] for name, amount in [*self.baseline.items(), ("total", self._total)]]
        if self.explains_probability:
            title = f"The probability of {quote(self.favoured)}"
        else:
            title = f"The log-odds of {quote(self.favoured)} against {quote(self.against)}"
        # Adding 0.0 turns -0.0 into 0.0.
        formatted = [[name, value, f"{amount + 0.0:+.4f}"] for name, value, amount in rows]
        return Section(title, ["column", "value", "share"], formatted, labels=["column", "value", "contribution"])

    def _neighbours_section(self) -> Section:
        names = list(self.values)[:8]
        rows = [["(this row)", "", "", "", *(_format_value(self.values[name]) for name in names)]]
        for row, distance, label, vote, values in self.neighbours:
            cells = [_format_value(values.get(name, 0)) for name in names]
            rows.append([str(row), f"{distance:.4g}", str(label), f"{vote:.3f}", *cells])
        return Section("The nearest training rows", ["row", "distance", "class", "vote", *names], rows)

    def _path_section(self) -> Section:
        rows = [[f"{step.probability:.4f}", step.rows, step.rule] for step in self.path]
        return Section("The path through the tree", [f"p({self.favoured})", "training rows", "rule"], rows)

    def summary(self) -> Summary:
        sections = [self._path_section()] if self.path else []
        if self.baseline:
            sections.append(self._contributions_section())
        if self.neighbours:
            sections.append(self._neighbours_section())
        title = f"Row {self.row}: {quote(self.prediction)}, with probability {self.probabilities[self.prediction]:.4f}"
        notes = [f"Predictions are {self.rule}."] if self.rule else []
        if self.path and (missing := [name for name, value in self.values.items() if value is None]):
            notes.append(
                f"The row has no {listing(missing)}. At a split where no training value was missing, "
                "a missing value takes the larger branch."
            )
        return Summary(title, sections, notes=notes)


def _format_value(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, list):
        first = [_format_value(None) if number is None else f"{number:.3g}" for number in value[:N_SHOWN_ELEMENTS]]
        return f"[{', '.join(first)}{', ...' if len(value) > N_SHOWN_ELEMENTS else ''}]"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def sum_by_column(owners: Sequence[str], parts: Array) -> dict[str, float]:
    """Sum contributions by column. ``owners[i]`` names the column that ``parts[i]`` belongs to."""
    totals = dict.fromkeys(owners, 0.0)
    for owner, part in zip(owners, parts.tolist(), strict=True):
        totals[owner] += part
    return totals


def notes_on_words(schema: Schema, n_listed: int, attribute: str) -> list[str]:
    """Return a note for each text column that has more words than the `n_listed` that a summary shows.

    `attribute` names the estimator's attribute that covers every word.
    """
    return [
        f"Only the most informative of the {len(text.levels):,} words of {quote(text.name)} are shown. "
        f"{attribute} has them all."
        for text in schema.texts
        if len(text.levels) > n_listed
    ]


def with_vector_norms(schema: Schema, rows: Iterable[Sequence[Any]], n_norms: int) -> list[Sequence[Any]]:
    """Replace the rows of a vector's terms, in a table that starts each row with a term's name, by a single row.

    That row has the Euclidean norm of each of the first `n_norms` columns of numbers, and leaves the others empty.
    """
    vectors = {vector.name for vector in schema.vectors}
    result: list[Sequence[Any]] = []
    for owner, group in groupby(rows, key=lambda row: schema.owner_of(row[0])):
        own = list(group)
        if owner in vectors:
            norms = np.linalg.norm([row[1 : 1 + n_norms] for row in own], axis=0).tolist()
            own = [[f"{owner} (norm)", *norms, *[""] * (len(own[0]) - 1 - n_norms)]]
        result += own
    return result


def notes_on_vectors(schema: Schema, attribute: str, subject: str = "its elements") -> list[str]:
    """Return a note for each vector column that `with_vector_norms` shortens. `attribute` has every element."""
    return [
        f"{quote(vector.name)} is a vector of {len(vector.elements):,} numbers, shown by the Euclidean norm of "
        f"{subject}. {attribute} has each one."
        for vector in schema.vectors
    ]
