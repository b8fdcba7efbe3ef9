"""Summarise each chunk of a training table. The summaries add up to the schema of the whole table."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastclf.core.limits import refuse_many_classes, refuse_many_counted_terms, refuse_many_levels
from fastclf.data.column import Column
from fastclf.data.frames import Frame
from fastclf.data.source_rows import SourceRows
from fastclf.data.text import Corpus, Frequencies
from fastclf.data.values import ColumnType, Factors, Level, missing_rows
from fastclf.errors import DataError, quote

BYTES_PER_STRING = 100
"""The estimated memory of a category level or a document. Measuring each would cost more than it is worth."""


@dataclass
class ChunkSummary:
    """The size, column types and level counts of one chunk, or of several that were added together."""

    n_rows: int = 0
    n_bytes: int = 0
    columns: dict[str, Column] = field(default_factory=dict)
    """Each column's type and parse rules, without its levels."""
    first_value_locations: dict[str, str] = field(default_factory=dict)
    """The file and line of each column's first non-missing value. A column without one may still be of any type."""
    levels: defaultdict[str, Counter[Level]] = field(default_factory=lambda: defaultdict(Counter))
    """By column, the count of each level of a category, or the document frequency of each term of a text."""
    repeats: defaultdict[str, Counter[Level]] = field(default_factory=lambda: defaultdict(Counter))
    """By text column, how often each term occurs besides its first time in each document."""
    declared_orders: dict[str, list[Level | None]] = field(default_factory=dict)
    """The levels of each ordered categorical, in the order that its first chunk declares."""
    singleton_labels: dict[Level, str] = field(default_factory=dict)
    """The file and line of each label that occurs only once in its chunk."""

    @classmethod
    def of(cls, frame: Frame, rows: SourceRows, target: str | None) -> "ChunkSummary":
        """Summarise a frame whose columns have all been parsed."""
        summary = cls(len(frame), frame_bytes(frame), dict(frame.parsed))
        for j, name in enumerate(frame.all_names):
            values: Any = frame.values(j)
            if isinstance(values, Corpus):
                terms, documents, totals = values.frequencies()
                summary.levels[name] = Counter(dict(zip(terms, documents.tolist(), strict=True)))
                summary.repeats[name] = Counter(
                    {terms[j]: int(totals[j] - documents[j]) for j in np.flatnonzero(totals > documents)}
                )
            elif isinstance(values, Factors):
                summary._count_levels(name, values, rows, is_target=name == target)
            elif frame.parsed[name].type is ColumnType.VECTOR:
                summary.first_value_locations[name] = rows.locate(0)
            elif isinstance(values, np.ndarray) and frame.parsed[name].type in (ColumnType.NUMBER, ColumnType.DATE):
                # NaN and NaT, the missing values, are not equal to themselves.
                first = 0 if values[0] == values[0] else int(np.isnan(values).argmin())
                if values[first] == values[first]:
                    summary.first_value_locations[name] = rows.locate(first)
        return summary

    def _count_levels(self, name: str, factors: Factors, rows: SourceRows, is_target: bool) -> None:
        counts = np.bincount(factors.indices, minlength=len(factors.distinct))
        for level, count in zip(factors.distinct, counts.tolist(), strict=True):
            if count and level is not None:
                self.levels[name][level] += count
        if factors.is_ordered:
            self.declared_orders[name] = factors.distinct
        if self.levels[name]:
            is_first_filled = factors.distinct[factors.indices[0]] is not None
            self.first_value_locations[name] = rows.locate(
                0 if is_first_filled else int(missing_rows(factors).argmin())
            )
        if is_target and (counts == 1).any():
            for row in np.flatnonzero(counts[factors.indices] == 1).tolist():
                if (label := factors.distinct[factors.indices[row]]) is not None:
                    self.singleton_labels[label] = rows.locate(row)

    def term_frequencies(self, name: str) -> Frequencies:
        counts: Any = self.levels[name]
        terms = sorted(counts)
        documents, repeats = (
            np.array([each[term] for term in terms], np.int64) for each in (counts, self.repeats[name])
        )
        return Frequencies(terms, documents, documents + repeats)

    def add(self, other: "ChunkSummary", target: str | None) -> None:
        """Merge a later chunk's summary into this one. Raise an error if types conflict or a limit is exceeded."""
        self.n_rows += other.n_rows
        self.n_bytes += other.n_bytes
        for name, column in other.columns.items():
            if name not in self.first_value_locations:
                self.columns[name] = column
            elif name in other.first_value_locations and column.type is not self.columns[name].type:
                problem = (
                    f"this is a {column.type}, but {self.first_value_locations[name]} has a {self.columns[name].type}."
                )
                advice = f"Correct it, or pass --categorical {quote(name)} (categorical_features in Python)."
                raise DataError(f"{problem} {advice}", name, place=other.first_value_locations[name])
            elif name in other.first_value_locations and column.rules != self.columns[name].rules:
                self.columns[name] = _with_merged_rules(self.columns[name], column)
        self.first_value_locations = other.first_value_locations | self.first_value_locations
        self.declared_orders = other.declared_orders | self.declared_orders
        self.singleton_labels |= other.singleton_labels
        for name, counts in other.repeats.items():
            self.repeats[name].update(counts)
        for name, counts in other.levels.items():
            self.levels[name].update(counts)
            if name == target:
                refuse_many_classes(len(self.levels[name]), quote(target))
            elif self.columns[name].type is ColumnType.TEXT:
                refuse_many_counted_terms(len(self.levels[name]), name)
            else:
                refuse_many_levels(len(self.levels[name]), name)


def _with_merged_rules(column: Column, later: Column) -> Column:
    """Return the column with any parse rules that the earlier chunks left open taken from a later chunk."""
    rules = column.rules
    later_rules = later.rules
    decimal = rules.decimal or later_rules.decimal
    rules = replace(
        rules,
        from_text=rules.from_text or later_rules.from_text,
        decimal=decimal,
        has_thousands_separators=rules.has_thousands_separators
        or (later_rules.has_thousands_separators and later_rules.decimal == decimal),
        date_order=rules.date_order or later_rules.date_order,
    )
    return replace(column, rules=rules)


def frame_bytes(frame: Frame) -> int:
    """Estimate the memory that a parsed frame takes."""
    n_bytes = 8 * len(frame)
    for j in range(frame.width):
        values: Any = frame.values(j)
        if isinstance(values, Corpus):
            n_bytes += sum(12 * block.matrix.nnz + BYTES_PER_STRING * len(block.terms) for block in values.blocks)
        elif isinstance(values, Factors):
            n_bytes += 4 * len(values) + BYTES_PER_STRING * len(values.distinct)
        else:
            is_numeric = isinstance(values, np.ndarray) and values.dtype.kind != "O"
            n_bytes += values.nbytes if is_numeric else BYTES_PER_STRING * len(values)
    return n_bytes
