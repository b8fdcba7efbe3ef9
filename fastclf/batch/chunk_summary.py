"""What the chunks of a training table hold. Their summaries add up to the schema of the whole table."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastclf.core.limits import refuse_many_classes, refuse_many_levels, refuse_many_words
from fastclf.data.column import Column
from fastclf.data.frames import Frame
from fastclf.data.source_rows import SourceRows
from fastclf.data.text import Corpus
from fastclf.data.values import ColumnType, Factors, Level, missing_rows
from fastclf.errors import DataError, quote

BYTES_PER_STRING = 100
"""An estimate for a level or a document in memory, where measuring each would cost more than it is worth."""


@dataclass
class ChunkSummary:
    n_rows: int = 0
    n_bytes: int = 0
    columns: dict[str, Column] = field(default_factory=dict)
    """Each one's type and rules, without its levels."""
    first_values: dict[str, str] = field(default_factory=dict)
    """The location of each column's first value. A column that lacks one may turn out to be of any type."""
    levels: defaultdict[str, Counter[Level]] = field(default_factory=lambda: defaultdict(Counter))
    lone_labels: dict[Level, str] = field(default_factory=dict)
    """The locations of the labels that only one row of a chunk has."""

    @classmethod
    def of(cls, frame: Frame, rows: SourceRows, target: str | None) -> "ChunkSummary":
        """Summarise a frame whose columns have all been parsed."""
        summary = cls(len(frame), frame_bytes(frame), dict(frame.parsed))
        for j, name in enumerate(frame.all_names):
            values: Any = frame.values(j)
            if isinstance(values, Corpus):
                summary.levels[name] = Counter(values.terms())
            elif isinstance(values, Factors):
                summary._count_levels(name, values, rows, is_target=name == target)
            elif isinstance(values, np.ndarray) and frame.parsed[name].type in (ColumnType.NUMBER, ColumnType.DATE):
                first = 0 if values[0] == values[0] else int(np.isnan(values).argmin())
                if values[first] == values[first]:
                    summary.first_values[name] = rows.locate(first)
        return summary

    def _count_levels(self, name: str, factors: Factors, rows: SourceRows, is_target: bool) -> None:
        counts = np.bincount(factors.indices, minlength=len(factors.distinct))
        for level, count in zip(factors.distinct, counts.tolist(), strict=True):
            if count and level is not None:
                self.levels[name][level] += count
        if self.levels[name]:
            is_first_filled = factors.distinct[factors.indices[0]] is not None
            self.first_values[name] = rows.locate(0 if is_first_filled else int(missing_rows(factors).argmin()))
        if is_target and (counts == 1).any():
            for row in np.flatnonzero(counts[factors.indices] == 1).tolist():
                if (label := factors.distinct[factors.indices[row]]) is not None:
                    self.lone_labels[label] = rows.locate(row)

    def add(self, other: "ChunkSummary", target: str | None) -> None:
        self.n_rows += other.n_rows
        self.n_bytes += other.n_bytes
        for name, column in other.columns.items():
            if name not in self.first_values:
                self.columns[name] = column
            elif name in other.first_values and column.type is not self.columns[name].type:
                problem = f"this is a {column.type}, but {self.first_values[name]} has a {self.columns[name].type}."
                advice = f"Correct it, or pass --categorical {quote(name)}."
                raise DataError(f"{problem} {advice}", name, place=other.first_values[name])
            elif name in other.first_values and column.rules != self.columns[name].rules:
                self.columns[name] = _with_more_rules(self.columns[name], column)
        self.first_values = other.first_values | self.first_values
        self.lone_labels |= other.lone_labels
        for name, counts in other.levels.items():
            self.levels[name].update(counts)
            if name == target:
                refuse_many_classes(len(self.levels[name]), quote(target))
            elif self.columns[name].type is ColumnType.TEXT:
                refuse_many_words(len(self.levels[name]), name)
            else:
                refuse_many_levels(len(self.levels[name]), name)


def _with_more_rules(column: Column, later: Column) -> Column:
    """Fill in the rules that the earlier chunks left open."""
    rules, more = column.rules, later.rules
    decimal = rules.decimal or more.decimal
    rules = replace(
        rules,
        from_text=rules.from_text or more.from_text,
        decimal=decimal,
        has_thousands_separators=rules.has_thousands_separators
        or (more.has_thousands_separators and more.decimal == decimal),
        date_order=rules.date_order or more.date_order,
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
