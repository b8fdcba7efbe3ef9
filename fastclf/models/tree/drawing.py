"""The boxes of a tree's picture, and that picture in Graphviz's DOT language."""

import colorsys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.data.schema import Schema
from fastclf.errors import printable
from fastclf.models.tree.model import Tree
from fastclf.models.tree.nodes import LEAF
from fastclf.models.tree.rules import node_tests, outcomes

MAX_DRAWN_LEVELS = 12
MAX_DRAWN_WEIGHTS = 8
"""With more classes, a box shows the weight of its most frequent class only."""

LEAF_COLOUR = "#e8eef6"


@dataclass(frozen=True)
class BoxStyle:
    """What each box shows. `fastclf.tree.export_graphviz` documents the options."""

    max_depth: int | None = None
    precision: int | None = None
    impurity: bool = False
    weights: bool = False
    node_ids: bool = False
    proportion: bool = False
    filled: bool = False
    label: str = "all"


class Box(NamedTuple):
    """One node of a picture."""

    node: int
    parent: int
    """The parent's node, or LEAF at the root."""
    depth: int
    test: str
    """The test that the node's rows passed at its parent."""
    lines: list[str]
    colour: str | None
    is_last: bool
    """Whether no child is drawn, because it is a leaf or the picture ends here."""


def _colour(weights: Floats) -> str:
    """Return the most frequent class's colour, which is paler the less that class leads the next."""
    runner_up, largest = np.sort(weights)[-2:]
    lead = (largest - runner_up) / (weights.sum() - runner_up)
    hue = (0.58 + weights.argmax() / len(weights)) % 1
    return "#" + bytes(round(255 * part) for part in colorsys.hls_to_rgb(hue, 1 - 0.25 * lead, 0.7)).hex()


def boxes(tree: Tree, schema: Schema, classes: list[Any], style: BoxStyle) -> list[Box]:
    """Return the boxes of a tree's picture, depth first."""
    nodes, numbers = tree.nodes.top(style.max_depth)
    tests = node_tests(nodes, schema, MAX_DRAWN_LEVELS, style.precision)
    impurities = nodes.impurities(tree.criterion)
    totals, parents, depths = nodes.counts.totals, nodes.parents, nodes.depths

    def listed(values: Any) -> str:
        return ", ".join(f"{value:.10g}" for value in np.round(np.atleast_1d(values), style.precision or 0))

    found = []
    for i, outcome in enumerate(outcomes(nodes, classes, style.proportion)):
        [weights] = nodes.counts.dense(np.array([i]))
        details = {}
        if style.node_ids:
            details["node"] = str(numbers[i])
        if style.proportion:
            details["rows"] = f"{nodes.rows[i] / nodes.rows[0]:.1%}"
        if style.impurity:
            details[tree.criterion] = listed(impurities[i])
        if style.weights and len(classes) <= MAX_DRAWN_WEIGHTS:
            details["by class"] = listed(weights / totals[i] if style.proportion else weights)
        is_labelled = style.label == "all" or (style.label == "root" and i == 0)
        lines = [outcome, *(f"{name}: {value}" if is_labelled else value for name, value in details.items())]
        is_last = nodes.rights[i] == LEAF
        is_leaf = tree.nodes.rights[numbers[i]] == LEAF
        if is_last and not is_leaf:
            lines.append("(more splits)")
        colour = _colour(weights) if style.filled else LEAF_COLOUR if is_leaf else None
        parent = LEAF if i == 0 else int(numbers[parents[i]])
        found.append(Box(int(numbers[i]), parent, int(depths[i]), tests[i], lines, colour, is_last))
    return found


def graphviz(
    boxes: list[Box],
    rounded: bool = True,
    rotate: bool = False,
    leaves_parallel: bool = False,
    fontname: str = "sans-serif",
) -> str:
    """Return the DOT source of a graph with these boxes, and each test on its edge."""
    corners = "rounded" if rounded else "solid"
    font = f"fontname={_label(fontname)}"
    lines = ["digraph tree {", f"  node [shape=box, style={corners}, {font}];", f"  edge [{font}];"]
    if rotate:
        lines.append("  rankdir=LR;")
    for box in boxes:
        fill = f', style="{corners},filled", fillcolor="{box.colour}"' if box.colour else ""
        lines.append(f"  {box.node} [label={_label(*box.lines)}{fill}];")
        if box.parent != LEAF:
            lines.append(f"  {box.parent} -> {box.node} [label={_label(f' {box.test} ')}];")
    if leaves_parallel:
        lines.append(f"  {{rank=same; {'; '.join(str(box.node) for box in boxes if box.is_last)}}}")
    return "\n".join([*lines, "}\n"])


def _label(*lines: str) -> str:
    """Quote lines of text for Graphviz, which reads backslashes and HTML entities even within quotes."""
    escaped = (printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'
