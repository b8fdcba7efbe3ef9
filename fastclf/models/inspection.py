"""Describe a table's columns, and flag identifiers, free text and target leakage."""

import operator
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.column import NO_RULES, Column
from fastclf.data.parse_rules import ParseRules
from fastclf.data.schema import Schema
from fastclf.data.table import FIRST_LEVEL, MISSING
from fastclf.data.values import ColumnType
from fastclf.display.summary import Section, Summarised, Summary, for_json
from fastclf.errors import quote
from fastclf.models.base import Dataset
from fastclf.models.column_stats import ColumnStats, level_starts
from fastclf.models.sources import Batch

MIN_EVIDENCE = 20
"""The minimum number of rows, levels or expected class changes on which a column is flagged."""

SAMPLE_CELLS = 2_000_000
"""The checks use a random sample of about this many cells."""

SAMPLE_ROW_BOUNDS = 2_000, 20_000
"""The lower and upper bounds on the number of rows to sample."""

MAX_LEAK_CHANGE_RATIO = 0.04
"""The threshold of the test for target leakage.

The rows are sorted by a column. It is flagged if the class changes between adjacent rows at most this fraction as often
as it would by chance.
"""

LISTED_LEVELS = 20
"""The number of most common levels or words that are kept for each column."""

_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|key|no|nr|num|number|index|uuid)($|[^a-z]))|[a-z](Id|ID)$")


class ColumnFacts(NamedTuple):
    """What `inspect` found out about one column."""

    name: str
    """The column's name."""
    kind: str
    """The column's type. `type` is another name for it."""
    gaps: int
    """The number of missing values or, for a text column, of rows with no words. `n_missing` is another name."""
    levels: int | None = None
    """The number of distinct categories or words. It is None for numbers and dates."""
    commonest: Sequence[tuple[Any, int]] = ()
    """The most common categories or words, each with its count."""
    low: Any = None
    """The smallest number or the earliest date."""
    high: Any = None
    """The largest number or the latest date."""
    looks_like_identifier: bool = False
    """Whether the column seems to identify rows, like a row number or a name."""
    gives_away_target: bool = False
    """Whether the column predicts the target almost perfectly, which usually means target leakage."""
    looks_like_text: bool = False
    """Whether the column was read as a category but seems to be free text."""
    rules: ParseRules = NO_RULES
    """The rules by which the column's text is parsed."""

    @property
    def type(self) -> str:
        """One of "number", "date", "vector", "category" and "text". `kind` is another name for it."""
        return self.kind

    @property
    def n_numbers(self) -> int:
        """How many numbers a model reads from each cell."""
        return self.rules.vector_length or int(self.type in ("number", "date"))

    @property
    def n_missing(self) -> int:
        """The number of missing values. `gaps` is another name for it."""
        return self.gaps

    @property
    def warning(self) -> str | None:
        """The warning about this column, or None if it was not flagged."""
        if self.looks_like_text:
            return (
                f"Column {quote(self.name)} looks like an identifier or free text: it has {self.levels:,} levels, "
                "most of them in one row. Drop it, or read its words with --text (text_features in Python)."
            )
        if self.looks_like_identifier:
            evidence = (
                f"it has {self.levels:,} levels, most of them in one row"
                if self.levels
                else "nearly all its values differ"
            )
            return (
                f"Column {quote(self.name)} looks like an identifier: {evidence}. Drop it, unless it means something."
            )
        if self.gives_away_target:
            return (
                f"Column {quote(self.name)} predicts the target almost perfectly, which usually means leakage. "
                "Drop it, unless it will be known when you predict."
            )
        return None

    def values(self) -> str:
        """Describe the column's values: their range, or the three most common ones."""
        if self.levels is None:
            if self.low is None:
                return ""
            low, high = (f"{end:.10g}" if isinstance(end, float) else end for end in (self.low, self.high))
            if self.type == "vector":
                return f"{self.rules.vector_length:,} numbers from {self.low:.4g} to {self.high:.4g}"
            return f"always {low}" if self.low == self.high else f"{low} to {high}"
        shown = [f"{quote(level, 20)} ({count:,})" for level, count in self.commonest[:3]]
        if self.levels > len(shown):
            shown.append("...")
        return ", ".join(shown)


@dataclass(frozen=True, repr=False)
class Inspection(Summarised):
    """The result of `inspect`. Print it, show it in a notebook, or read its fields."""

    rows: int
    """The number of rows."""
    columns: list[ColumnFacts]
    """The type, missing values, range or levels, and flags of each column."""
    classes: list[tuple[Any, int]]
    """Each class with its number of rows."""

    @property
    def warnings(self) -> list[str]:
        """The warnings about columns that look like identifiers, free text or target leakage."""
        return [column.warning for column in self.columns if column.warning]

    def as_dict(self) -> dict[str, Any]:
        """Return the result as plain values that can be written as JSON."""
        columns = [
            column._asdict() | {"type": column.type, "n_missing": column.n_missing, "rules": asdict(column.rules)}
            for column in self.columns
        ]
        return for_json({"rows": self.rows, "columns": columns, "classes": self.classes, "warnings": self.warnings})

    def summary(self) -> Summary:
        rows = [[c.name, c.type, c.gaps, "" if c.levels is None else c.levels, c.values()] for c in self.columns]
        header = ["column", "kind", "gaps", "levels", "values"]
        if any(rules := [column.rules.describe() for column in self.columns]):
            header.insert(-1, "parse rules")
            rows = [[*row[:-1], description, row[-1]] for row, description in zip(rows, rules, strict=True)]
        labels = [{"kind": "type", "gaps": "missing"}.get(key, key) for key in header]
        sections = [Section("", header, rows, labels)]
        if self.classes:
            counts = [[str(label), rows, f"{rows / self.rows:.1%}"] for label, rows in self.classes]
            sections.append(Section("", ["class", "rows", "share"], counts, labels=["class", "rows", "percent"]))
        return Summary(f"{self.rows:,} rows, {len(self.columns):,} columns", sections, notes=self.warnings)


def inspection(dataset: Dataset) -> Inspection:
    """Describe and check every column of a dataset. All counts ignore the sample weights."""
    source, schema, classes = dataset.source, dataset.schema, dataset.classes
    column_stats = ColumnStats.of(source, schema, weighted=False)
    n_sampled = np.clip(SAMPLE_CELLS // max(schema.width, len(schema.numbers), 1), *SAMPLE_ROW_BOUNDS)
    sample = source.sample(n_sampled / column_stats.rows, seed=0)
    identifiers, leaks = sample.apply_to_all(partial(_identifiers_and_leaks, schema, column_stats))

    facts = {}
    moments = column_stats.moments
    for position, group in groupby(range(len(schema.numbers)), schema.number_positions.__getitem__):
        column = schema.columns[position]
        own = list(group)  # a vector has several of the numbers
        n_present, n_missing = moments.present[own].sum(), moments.absent[own].sum()
        low, high = moments.low[own].min(), moments.high[own].max()
        facts[column.name] = ColumnFacts(
            name=column.name,
            kind=str(column.type),
            gaps=int(n_missing),
            low=column.value(low if n_present else np.nan),
            high=column.value(high if n_present else np.nan),
            looks_like_identifier=column.name in identifiers,
            gives_away_target=column.name in leaks,
        )
    for column, (start, stop) in zip(schema.categories, pairwise(level_starts(schema)), strict=True):
        code_counts = column_stats.levels[start:stop].astype(int)
        level_counts = code_counts[FIRST_LEVEL:]
        is_mostly_unique = bool(
            len(level_counts) >= MIN_EVIDENCE and 2 * np.sum(level_counts == 1) > level_counts.sum()
        )
        commonest = _most_common(column, level_counts)
        facts[column.name] = ColumnFacts(
            name=column.name,
            kind="category",
            gaps=int(code_counts[MISSING]),
            levels=len(level_counts),
            commonest=commonest,
            looks_like_identifier=is_mostly_unique,
            looks_like_text=is_mostly_unique and 2 * sum(" " in str(level) for level, _ in commonest) > len(commonest),
            gives_away_target=column.name in leaks,
        )
    empty_counts: Any = source.fold(partial(_rows_without_words, schema), operator.add) if schema.texts else []
    for text, span, n_empty in zip(schema.texts, schema.word_spans, empty_counts, strict=True):
        commonest = _most_common(text, column_stats.sparse[0, span].astype(int))
        facts[text.name] = ColumnFacts(
            name=text.name, kind="text", gaps=int(n_empty), levels=len(text.levels), commonest=commonest
        )

    class_sizes = source.class_totals(len(classes), weighted=False).astype(int).tolist()
    columns = [facts[name]._replace(rules=schema.column(name).rules) for name in schema.positions]
    return Inspection(column_stats.rows, columns, list(zip(classes.tolist(), class_sizes, strict=False)))


def _most_common(column: Column, counts: Integers) -> list[tuple[Any, int]]:
    return [(column.levels[i], int(counts[i])) for i in np.argsort(-counts, kind="stable")[:LISTED_LEVELS]]


def _rows_without_words(schema: Schema, batch: Batch) -> Integers:
    return np.array([np.count_nonzero(text.matrix.sum(axis=1) == 0) for text in schema.term_counts(batch.table)])


def _identifiers_and_leaks(schema: Schema, column_stats: ColumnStats, sample: Batch) -> tuple[set[str], set[str]]:
    """Return the names of the numeric columns that look like identifiers, and of the columns that leak the target."""
    # Shuffle the rows. Otherwise, in a file that is sorted by class, tied values would be in class order.
    sample = sample[np.random.default_rng(0).permutation(len(sample))]
    present, _, _, _, low, high = column_stats.moments
    # The elements of a vector are not checked one by one.
    scalars = [j for j, position in enumerate(schema.number_positions) if schema.columns[position] == schema.numbers[j]]
    numeric_columns = [schema.numbers[j] for j in scalars]
    present, low, high = present[scalars], low[scalars], high[scalars]
    numbers, labels = sample.table.numbers.take(scalars, axis=1), sample.targets
    could_be_whole = ~(numbers[:MIN_EVIDENCE] % 1 > 0).any(axis=0)
    identifiers = {
        numeric_columns[j].name
        for j in np.flatnonzero(could_be_whole)
        if _is_identifier(numeric_columns[j], numbers[:, j], fills_range=high[j] <= low[j] + 2 * present[j])
    }
    columns = [(numeric_columns[j], numbers[:, j]) for j in np.flatnonzero(_could_leak(numbers, labels))]
    columns += zip(schema.categories, sample.table.codes.T, strict=True)
    leaks = {
        column.name
        for column, values in columns
        if _leaks_target(values, labels, is_ordered=column.type is not ColumnType.CATEGORY)
    }
    return identifiers, leaks


def _could_leak(numbers: Floats, labels: Integers) -> Booleans:
    """Return which numeric columns need the full leakage test, by screening them all on a quarter of the rows.

    This is safe because the class changes no more often in a sorted subset of the rows than in all of them.
    """
    order = np.ascontiguousarray(numbers[: len(labels) // 4].T).argsort(axis=1, kind="stable")
    changes = np.count_nonzero(np.diff(labels[order], axis=1), axis=1)
    class_fractions = np.bincount(labels) / len(labels)
    return changes <= MAX_LEAK_CHANGE_RATIO * len(labels) * (1 - class_fractions @ class_fractions) + np.count_nonzero(
        class_fractions
    )


def _is_identifier(column: Column, values: Floats, fills_range: bool) -> bool:
    """Return whether a column looks like a numeric identifier.

    Its values must be integers that nearly all differ. They must also fill about half of their range or more
    (`fills_range`), unless the column has a name like "id".
    """
    values = values[~np.isnan(values)]
    if column.type is not ColumnType.NUMBER or len(values) < MIN_EVIDENCE or (values % 1).any():
        return False
    return bool(fills_range or _ID_NAME.search(column.name)) and len(np.unique(values)) >= 0.99 * len(values)


def _leaks_target(values: Array, labels: Integers, is_ordered: bool) -> bool:
    """Return whether rows that are adjacent when sorted by this column nearly always have the same class.

    In a categorical column, only rows of the same level are compared. A row is never compared with itself, so a level
    that occurs once is no evidence.
    """
    order = values.argsort(kind="stable")
    class_fractions = np.bincount(labels) / len(labels)
    n_classes = np.count_nonzero(class_fractions)
    values, labels = values[order], labels[order]
    is_compared = np.ones(len(values) - 1, bool) if is_ordered else values[1:] == values[:-1]
    n_pairs = is_compared.sum()
    expected_changes = n_pairs * (1 - class_fractions @ class_fractions)
    changes = np.sum(is_compared & (labels[1:] != labels[:-1]))
    if is_ordered:
        changes -= n_classes - 1  # even a perfect predictor has one change at each boundary between classes
    is_copy_of_target = changes == 0 and len(np.unique(values)) == n_classes > 1 and len(values) >= MIN_EVIDENCE
    has_evidence = 2 * n_pairs >= len(values) and expected_changes >= MIN_EVIDENCE
    return bool(is_copy_of_target or (has_evidence and changes <= MAX_LEAK_CHANGE_RATIO * expected_changes))
