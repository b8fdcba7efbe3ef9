"""A tree as indented rules."""

import re
from typing import Any

import numpy as np

from fastclf.data.column import Column
from fastclf.data.schema import Schema
from fastclf.data.table import FIRST_LEVEL
from fastclf.data.values import ColumnType, date_text
from fastclf.errors import printable, quote
from fastclf.models.tree.nodes import Nodes

MAX_INDENT = 40
"""A deeper rule shows its depth as a number instead."""


def rule_lines(
    nodes: Nodes, schema: Schema, classes: list[Any], decimals: int | None = None, spacing: int = 3
) -> list[str]:
    """Return a line for each node: its test, the weight of its most frequent class over its total, and that class."""
    tests = node_tests(nodes, schema, decimals=decimals)
    lines = []
    for test, outcome, depth in zip(tests, outcomes(nodes, classes), nodes.depths.tolist(), strict=True):
        indent = ("|" + " " * spacing) * min(depth, MAX_INDENT)
        if depth > MAX_INDENT:
            indent += f"(depth {depth}) "
        lines.append(printable(f"{indent}{test}: {outcome}"))
    return lines


def outcomes(nodes: Nodes, classes: list[Any], as_percentages: bool = False) -> list[str]:
    """Return each node's most frequent class, after its part of the node's weight."""
    weights = nodes.counts.each(lambda counts: counts.max(axis=1))
    most_frequent = nodes.counts.each(lambda counts: counts.argmax(axis=1))
    parts = zip(weights.tolist(), nodes.counts.totals.tolist(), most_frequent.tolist(), strict=True)
    if as_percentages:
        return [f"{weight / total:.1%} {classes[k]}" for weight, total, k in parts]
    return [f"{weight:.10g}/{total:.10g} {classes[k]}" for weight, total, k in parts]


def node_tests(nodes: Nodes, schema: Schema, max_levels: int | None = None, decimals: int | None = None) -> list[str]:
    """Return, for each node, the test that its rows passed at its parent. A test names up to `max_levels` levels."""
    tests = ["all rows"] * len(nodes.rights)
    columns = (*schema.numbers, *schema.categories)
    for node in nodes.splits.tolist():
        column = columns[nodes.columns[node]]
        threshold = float(nodes.thresholds[node])
        if column.type is ColumnType.CATEGORY:
            codes = nodes.levels[nodes.level_starts[node] : nodes.level_starts[node + 1]].tolist()
            names = [_level(column.levels[code - FIRST_LEVEL]) for code in codes[:max_levels]]
            if len(names) < len(codes):
                names.append(f"{len(codes) - len(names):,} more")
            shown = ", ".join(names)
            sides = [f"in {{{shown}}}", f"not in {{{shown}}}"]
        elif threshold == np.inf:
            sides = ["is not missing", "is missing"]
        else:
            value = _value(threshold, column, decimals)
            sides = [f"<= {value}", f"> {value}"]
            if nodes.has_missing[node]:
                sides[0 if nodes.missing_go_left[node] else 1] += " or missing"
        tests[node + 1], tests[nodes.rights[node]] = (f"{column.name} {side}" for side in sides)
    return tests


def _level(level: Any) -> str:
    return quote(level, len(level)) if isinstance(level, str) and re.search(r"[,{}]|^\s|\s$|^$", level) else str(level)


def _value(threshold: float, column: Column, decimals: int | None) -> str:
    if column.type is not ColumnType.DATE:
        threshold = threshold if decimals is None else round(threshold, decimals)
        return f"{threshold:.15g}" if abs(threshold) < 1e15 else repr(threshold)
    return date_text(threshold)
