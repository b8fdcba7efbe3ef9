"""A fitted decision tree."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Section, Summary
from fastclf.kernels.threads import map_blocks
from fastclf.kernels.tree.walk import STEP, find_leaves
from fastclf.models.base import Model, expect, expect_array
from fastclf.models.explanation import Question, Reasons, Step
from fastclf.models.tree import class_counts
from fastclf.models.tree.class_counts import ClassCounts
from fastclf.models.tree.nodes import LEAF, Nodes
from fastclf.models.tree.rules import node_tests, rule_lines

ROW_WORK = 32
"""The time of one row's walk, counted in cells."""


def code_counts(schema: Schema) -> Integers:
    return np.array([0] * len(schema.numbers) + [column.n_codes for column in schema.categories], np.int64)


@dataclass(frozen=True, eq=False)
class Tree(Model):
    nodes: Nodes
    code_counts: Integers
    """For each of a table's numbers, 0; and then for each category, its codes."""
    criterion: str
    smoothing: float

    def __post_init__(self) -> None:
        counts: Any = self.nodes.counts
        if isinstance(counts, np.ndarray):  # as in a file of format 1, or a pickle of its time
            object.__setattr__(self, "nodes", self.nodes._replace(counts=ClassCounts.of(counts)))

    @property
    def n_numbers(self) -> int:
        return int(np.count_nonzero(self.code_counts == 0))

    @cached_property
    def _steps(self) -> Array:
        nodes, steps = self.nodes, np.zeros(len(self.nodes.rights), STEP)
        columns = np.maximum(nodes.columns, 0)  # a leaf reads some column too, and goes nowhere
        steps["column"] = np.where(columns < self.n_numbers, columns, ~(columns - self.n_numbers))
        steps["threshold"], steps["missing_go_right"] = nodes.thresholds, ~nodes.missing_go_left
        steps["children"] = np.where(nodes.rights == LEAF, np.arange(len(steps)), [nodes.lefts, nodes.rights]).T
        return steps

    def _probabilities_at(self, nodes: Integers | None) -> Floats:
        counts = self.nodes.counts.dense(nodes) + self.smoothing
        return counts / counts.sum(axis=1, keepdims=True)

    @cached_property
    def _probabilities_by_node(self) -> Floats | None:
        """None if there are so many classes that these would take far more memory than the tree."""
        counts = self.nodes.counts
        is_small = counts.n_nodes * counts.n_classes <= max(class_counts.MAX_DENSE_CELLS, 16 * len(counts.weights))
        return self._probabilities_at(None) if is_small else None

    def weakest_links(self) -> Floats:
        """The `ccp_alpha` at which each node becomes a leaf."""
        return self.nodes.weakest_links(self.criterion)[0]

    def pruned(self, alpha: float, links: Floats | None = None) -> "Tree":
        """`links` spares working out `weakest_links` again."""
        if not alpha:
            return self
        links = self.weakest_links() if links is None else links
        return replace(self, nodes=self.nodes.cut_at(links <= alpha * (1 + 1e-12)))

    def _leaves(self, table: Table, rows: slice) -> Integers:
        leaves = np.empty(rows.stop - rows.start, np.int64)
        find_leaves(
            table.numbers[rows], table.codes[rows], self._steps, self.nodes.level_starts, self.nodes.levels, leaves
        )
        return leaves

    def leaves(self, table: Table) -> Integers:
        parts = map_blocks(lambda rows: self._leaves(table, rows), len(table), ROW_WORK)
        return np.concatenate([np.empty(0, np.int64), *parts])

    def probabilities(self, table: Table) -> Floats:
        by_node, out = self._probabilities_by_node, np.empty((len(table), self.nodes.counts.n_classes))

        def fill(rows: slice) -> None:
            if by_node is None:
                out[rows] = self._probabilities_at(self._leaves(table, rows))
            else:
                by_node.take(self._leaves(table, rows), 0, out[rows], "clip")

        map_blocks(fill, len(table), max(ROW_WORK, out.shape[1]))
        return out

    def paths(self, leaves: Integers) -> tuple[Integers, Integers]:
        """The nodes from the root to each of these leaves, end to end; and where each path starts."""
        parents, starts = self.nodes.parents, np.r_[0, np.cumsum(self.nodes.depths[leaves] + 1)]
        path, nodes, places = np.empty(starts[-1], np.int64), leaves, starts[1:] - 1
        while len(nodes):
            path[places] = nodes
            nodes, places = parents[nodes[nodes > 0]], places[nodes > 0] - 1
        return path, starts

    def reasons(self, question: Question) -> Reasons:
        (path, _), tests = self.paths(self.leaves(question.row)), node_tests(self.nodes, question.schema)
        rows, shares = self.nodes.rows[path].tolist(), self._probabilities_at(path)[:, question.favoured].tolist()
        return Reasons(path=list(map(Step, [tests[node] for node in path], rows, shares)))

    def positions(self, schema: Schema) -> Integers:
        """Where the column of each of the `splits` stood in training."""
        places = np.array([schema.positions[column.name] for column in (*schema.numbers, *schema.categories)])
        return places[self.nodes.columns[self.nodes.splits]]

    def importances(self, schema: Schema) -> Floats:
        """Each column's share of the fall in impurity."""
        gains = np.bincount(self.positions(schema), self.nodes.gains(self.criterion), schema.width)
        return gains / (gains.sum() or 1)

    def summary(self, schema: Schema, classes: Array) -> Summary:
        shares = zip([column.name for column in schema.columns], self.importances(schema).tolist(), strict=True)
        used = Section(
            "", ["column", "importance"], sorted((pair for pair in shares if pair[1]), key=lambda pair: -pair[1])
        )
        facts = {
            "rows": int(self.nodes.rows[0]),
            "leaves": len(self.nodes.splits) + 1,
            "depth": int(self.nodes.depths.max()),
            "criterion": self.criterion,
        }
        return Summary("Decision tree", [used], facts, rules=rule_lines(self.nodes, schema, classes.tolist()))

    def check(self, schema: Schema, n_classes: int) -> None:
        expect_array(self.code_counts, code_counts(schema).shape, "list of columns", np.int64)
        expect(np.array_equal(self.code_counts, code_counts(schema)), "list of columns")
        self.nodes.check(self.code_counts, n_classes)
        expect(self.criterion in ("gini", "entropy") and 0 <= self.smoothing < np.inf, "criterion")
        expect(not (schema.matrix_width or schema.texts), "schema")
