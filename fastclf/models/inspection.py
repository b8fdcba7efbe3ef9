"""What a table's columns hold, and which of them a model should probably not learn from."""

import operator
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import pairwise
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
"""Fewer rows, or fewer expected changes of class, prove nothing."""

SAMPLE_CELLS, SAMPLE_ROWS = 2_000_000, (2_000, 20_000)
"""The checks look at a sample of about so many cells, within these bounds on its rows."""

LEAK = 0.04
"""A column gives the target away if, in its order, the class changes at most this share as often as by chance."""

LISTED_LEVELS = 20

_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|key|no|nr|num|number|index|uuid)($|[^a-z]))|[a-z](Id|ID)$")


class ColumnFacts(NamedTuple):
    name: str
    kind: str
    gaps: int
    levels: int | None = None
    commonest: Sequence[tuple[Any, int]] = ()
    """A category's first few levels, with their rows; or a text's words, with their counts."""
    low: Any = None
    high: Any = None
    looks_like_identifier: bool = False
    gives_away_target: bool = False
    looks_like_text: bool = False
    rules: ParseRules = NO_RULES
    """How its text is read."""

    @property
    def type(self) -> str:
        """One of "number", "date", "category" and "text". `kind` is another name for it."""
        return self.kind

    @property
    def n_missing(self) -> int:
        """The number of missing values. `gaps` is another name for it."""
        return self.gaps

    @property
    def warning(self) -> str | None:
        if self.looks_like_text:
            return (
                f"Column {quote(self.name)} looks like an identifier or free text: it has {self.levels:,} levels, "
                "most of them in one row. Drop it, or read its words with --text (text_features in Python)."
            )
        if self.looks_like_identifier:
            how = (
                f"it has {self.levels:,} levels, most of them in one row"
                if self.levels
                else "nearly all its values differ"
            )
            return f"Column {quote(self.name)} looks like an identifier: {how}. Drop it, unless it means something."
        if self.gives_away_target:
            return (
                f"Column {quote(self.name)} predicts the target almost perfectly, which usually means leakage. "
                "Drop it, unless it will be known when you predict."
            )
        return None

    def values(self) -> str:
        if self.levels is None:
            ends = [f"{end:.10g}" if isinstance(end, float) else end for end in (self.low, self.high)]
            return "" if self.low is None else f"always {ends[0]}" if self.low == self.high else " to ".join(ends)
        shown = [f"{quote(level, 20)} ({rows:,})" for level, rows in self.commonest[:3]]
        return ", ".join(shown + ["..."] * (self.levels > len(shown)))


@dataclass(frozen=True, repr=False)
class Inspection(Summarised):
    """The result of `inspect`. Print it, show it in a notebook, or read its fields."""

    rows: int
    columns: list[ColumnFacts]
    classes: list[tuple[Any, int]]
    """With their rows."""

    @property
    def warnings(self) -> list[str]:
        return [column.warning for column in self.columns if column.warning]

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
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
            rows = [[*row[:-1], own, row[-1]] for row, own in zip(rows, rules, strict=True)]
        labels = [{"kind": "type", "gaps": "missing"}.get(key, key) for key in header]
        sections = [Section("", header, rows, labels)]
        if self.classes:
            counts = [[str(label), rows, f"{rows / self.rows:.1%}"] for label, rows in self.classes]
            sections.append(Section("", ["class", "rows", "share"], counts, labels=["class", "rows", "percent"]))
        return Summary(f"{self.rows:,} rows, {len(self.columns):,} columns", sections, notes=self.warnings)


def inspection(dataset: Dataset) -> Inspection:
    """Count rows, whatever their weights."""
    source, schema, classes = dataset.source, dataset.schema, dataset.classes
    column_stats, facts = ColumnStats.of(source, schema, weighted=False), {}
    wanted = np.clip(SAMPLE_CELLS // schema.width, *SAMPLE_ROWS)
    counters, leaks = source.sample(wanted / column_stats.rows, seed=0).together(
        partial(_suspects, schema, column_stats)
    )
    for j, column in enumerate(schema.numbers):
        present, gaps, _, _, low, high = (field[j] for field in column_stats.moments)
        first, last = map(column.value, (low, high) if present else [np.nan] * 2)
        facts[column.name] = ColumnFacts(column.name, str(column.type), int(gaps), low=first, high=last)._replace(
            looks_like_identifier=column.name in counters, gives_away_target=column.name in leaks
        )
    for column, codes in zip(schema.categories, pairwise(level_starts(schema)), strict=True):
        counts = column_stats.levels[slice(*codes)].astype(int)
        rows = counts[FIRST_LEVEL:]
        is_unique = bool(len(rows) >= MIN_EVIDENCE and 2 * np.sum(rows == 1) > rows.sum())
        commonest = _commonest(column, rows)
        facts[column.name] = ColumnFacts(column.name, "category", int(counts[MISSING]), len(rows), commonest)._replace(
            looks_like_identifier=is_unique,
            looks_like_text=is_unique and 2 * sum(" " in str(level) for level, _ in commonest) > len(commonest),
            gives_away_target=column.name in leaks,
        )
    wordless: Any = source.fold(partial(_rows_without_words, schema), operator.add) if schema.texts else []
    for text, span, gaps in zip(schema.texts, schema.word_spans, wordless, strict=True):
        commonest = _commonest(text, column_stats.sparse[0, span].astype(int))
        facts[text.name] = ColumnFacts(text.name, "text", int(gaps), len(text.levels), commonest)
    sizes = source.class_totals(len(classes), weighted=False).astype(int).tolist()
    columns = [facts[name]._replace(rules=schema.column(name).rules) for name in schema.positions]
    return Inspection(column_stats.rows, columns, list(zip(classes.tolist(), sizes, strict=False)))


def _commonest(column: Column, counts: Integers) -> list[tuple[Any, int]]:
    return [(column.levels[i], int(counts[i])) for i in np.argsort(-counts, kind="stable")[:LISTED_LEVELS]]


def _rows_without_words(schema: Schema, batch: Batch) -> Integers:
    return np.array([np.count_nonzero(own.matrix.sum(axis=1) == 0) for own in schema.term_counts(batch.table)])


def _suspects(schema: Schema, column_stats: ColumnStats, sample: Batch) -> tuple[set[str], set[str]]:
    """The numbers that count rows, and the columns that give away the target."""
    sample = sample[np.random.default_rng(0).permutation(len(sample))]  # or ties would follow a sorted file's order
    present, _, _, _, low, high = column_stats.moments
    numbers, labels = sample.table.numbers, sample.targets
    could_be_whole = ~(numbers[:MIN_EVIDENCE] % 1 > 0).any(axis=0)
    counters = {
        schema.numbers[j].name
        for j in np.flatnonzero(could_be_whole)
        if _counts_rows(schema.numbers[j], numbers[:, j], high[j] <= low[j] + 2 * present[j])
    }
    columns = [(schema.numbers[j], numbers[:, j]) for j in np.flatnonzero(_could_give_away(numbers, labels))]
    columns += zip(schema.categories, sample.table.codes.T, strict=True)
    return counters, {c.name for c, x in columns if _gives_away(x, labels, c.type is not ColumnType.CATEGORY)}


def _could_give_away(numbers: Floats, labels: Integers) -> Booleans:
    """Screen all the number columns at once. The class changes no more often among some rows than among all."""
    order = np.ascontiguousarray(numbers[: len(labels) // 4].T).argsort(axis=1, kind="stable")
    changes = np.count_nonzero(np.diff(labels[order], axis=1), axis=1)
    shares = np.bincount(labels) / len(labels)
    return changes <= LEAK * len(labels) * (1 - shares @ shares) + np.count_nonzero(shares)


def _counts_rows(column: Column, values: Floats, is_dense: bool) -> bool:
    """Whole numbers that nearly all differ, and either nearly fill their range or have a name like "id"."""
    values = values[~np.isnan(values)]
    if column.type is not ColumnType.NUMBER or len(values) < MIN_EVIDENCE or (values % 1).any():
        return False
    return bool(is_dense or _ID_NAME.search(column.name)) and len(np.unique(values)) >= 0.99 * len(values)


def _gives_away(values: Array, labels: Integers, is_ordered: bool) -> bool:
    """Whether rows that are next to each other in this column's order nearly always share their class.

    No row vouches for itself, so a level that one row has proves nothing.
    """
    order = values.argsort(kind="stable")
    values, labels, shares = values[order], labels[order], np.bincount(labels) / len(labels)
    pairs = np.ones(len(values) - 1, bool) if is_ordered else values[1:] == values[:-1]
    by_chance = pairs.sum() * (1 - shares @ shares)
    changes = np.sum(pairs & (labels[1:] != labels[:-1])) - is_ordered * (np.count_nonzero(shares) - 1)
    is_copy = changes == 0 and len(np.unique(values)) == np.count_nonzero(shares) > 1 and len(values) >= MIN_EVIDENCE
    return bool(
        is_copy or (2 * pairs.sum() >= len(values) and by_chance >= MIN_EVIDENCE and changes <= LEAK * by_chance)
    )
