"""A tree as text: as indented rules, or as a Graphviz graph."""

import re
from typing import Any

import numpy as np

from fastclf.data.column import Column
from fastclf.data.schema import Schema
from fastclf.data.table import FIRST_LEVEL
from fastclf.data.values import ColumnType, date_text
from fastclf.errors import printable, quote
from fastclf.models.tree.nodes import LEAF, Nodes

MAX_INDENT = 40
"""A deeper rule shows its depth as a number instead."""

MAX_DRAWN_LEVELS = 12


def rule_lines(nodes: Nodes, schema: Schema, classes: list[Any]) -> list[str]:
    """Return a line for each node: its test, the weight of its most frequent class over its total, and that class."""
    lines = []
    for test, outcome, depth in zip(
        node_tests(nodes, schema), _outcomes(nodes, classes), nodes.depths.tolist(), strict=True
    ):
        indent = "|   " * min(depth, MAX_INDENT)
        if depth > MAX_INDENT:
            indent += f"(depth {depth}) "
        lines.append(printable(f"{indent}{test}: {outcome}"))
    return lines


def graphviz(nodes: Nodes, schema: Schema, classes: list[Any]) -> str:
    """Return the DOT source of a graph with a box for each node, and each test on its edge."""
    lines = [
        "digraph tree {",
        '  node [shape=box, style=rounded, fontname="sans-serif"];',
        '  edge [fontname="sans-serif"];',
    ]
    tests = node_tests(nodes, schema, MAX_DRAWN_LEVELS)
    outcomes = _outcomes(nodes, classes)
    for node, parent in enumerate(nodes.parents.tolist()):
        fill = ', style="rounded,filled", fillcolor="#e8eef6"' if nodes.rights[node] == LEAF else ""
        lines.append(f"  {node} [label={_label(outcomes[node])}{fill}];")
        if node > 0:
            lines.append(f"  {parent} -> {node} [label={_label(f' {tests[node]} ')}];")
    return "\n".join([*lines, "}\n"])


def _label(text: str) -> str:
    """Quote text for Graphviz, which reads backslashes and HTML entities even within quotes."""
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def _outcomes(nodes: Nodes, classes: list[Any]) -> list[str]:
    weights = nodes.counts.each(lambda counts: counts.max(axis=1))
    most_frequent = nodes.counts.each(lambda counts: counts.argmax(axis=1))
    parts = zip(weights.tolist(), nodes.counts.totals.tolist(), most_frequent.tolist(), strict=True)
    return [f"{weight:.10g}/{total:.10g} {classes[k]}" for weight, total, k in parts]


def node_tests(nodes: Nodes, schema: Schema, max_levels: int | None = None) -> list[str]:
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
            sides = [f"<= {_value(threshold, column)}", f"> {_value(threshold, column)}"]
            if nodes.has_missing[node]:
                sides[0 if nodes.missing_go_left[node] else 1] += " or missing"
        tests[node + 1], tests[nodes.rights[node]] = (f"{column.name} {side}" for side in sides)
    return tests


def _level(level: Any) -> str:
    return quote(level, len(level)) if isinstance(level, str) and re.search(r"[,{}]|^\s|\s$|^$", level) else str(level)


def _value(threshold: float, column: Column) -> str:
    if column.type is not ColumnType.DATE:
        return f"{threshold:.15g}" if abs(threshold) < 1e15 else repr(threshold)
    return date_text(threshold)
