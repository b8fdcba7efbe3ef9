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
from fastclf.models.base import Model, expect, expect_array
from fastclf.models.explanation import Contributions, Evidence, Question, Step
from fastclf.models.tree import class_counts
from fastclf.models.tree.class_counts import ClassCounts
from fastclf.models.tree.nodes import Nodes
from fastclf.models.tree.paths import PathChanges
from fastclf.models.tree.rules import node_tests, rule_lines
from fastclf.models.tree.walk import PackedTrees


def importance_section(schema: Schema, importances: Floats) -> Section:
    """Return a table of the columns that are used, the most important first."""
    order = np.argsort(-importances, kind="stable")
    rows = [(schema.columns[j].name, float(importances[j])) for j in order if importances[j]]
    return Section("", ["column", "importance"], rows)


def code_counts(schema: Schema) -> Integers:
    return np.array([0] * len(schema.numbers) + [column.n_codes for column in schema.categories], np.int64)


@dataclass(frozen=True, eq=False)
class Tree(Model):
    explains_probability = True

    nodes: Nodes
    code_counts: Integers
    """0 for each of a `Table`'s numbers, and then each category's number of codes."""
    criterion: str
    smoothing: float
    """What is added to each class's weight in a node."""

    def __post_init__(self) -> None:
        counts: Any = self.nodes.counts
        if isinstance(counts, np.ndarray):  # as in a file of format 1, or a pickle of its time
            object.__setattr__(self, "nodes", self.nodes._replace(counts=ClassCounts.of(counts)))

    @property
    def n_numbers(self) -> int:
        return int(np.count_nonzero(self.code_counts == 0))

    @cached_property
    def _packed(self) -> PackedTrees:
        return PackedTrees([self.nodes], self.n_numbers)

    def probabilities_at(self, nodes: Integers | None) -> Floats:
        return self.nodes.counts.probabilities(nodes, self.smoothing)

    @cached_property
    def _probabilities_by_node(self) -> Floats | None:
        """Every node's probabilities, or None if so many classes would make these far larger than the tree."""
        counts = self.nodes.counts
        is_small = counts.n_nodes * counts.n_classes <= max(class_counts.MAX_DENSE_CELLS, 16 * len(counts.weights))
        return self.probabilities_at(None) if is_small else None

    def weakest_links(self) -> Floats:
        """Return the `ccp_alpha` at which each node becomes a leaf."""
        return self.nodes.weakest_links(self.criterion)[0]

    def pruned(self, alpha: float, links: Floats | None = None) -> "Tree":
        """Return the tree pruned at this `ccp_alpha`. Passing `weakest_links` as `links` saves computing them again."""
        if not alpha:
            return self
        links = self.weakest_links() if links is None else links
        return replace(self, nodes=self.nodes.cut_at(links <= alpha * (1 + 1e-12)))

    def leaves(self, table: Table) -> Integers:
        return self._packed.leaves(table)[:, 0]

    def probabilities(self, table: Table) -> Floats:
        by_node = self._probabilities_by_node
        packed = self._packed
        result = np.empty((len(table), self.nodes.counts.n_classes))

        def fill(rows: slice) -> None:
            leaves = packed.block_leaves(table, rows)[:, 0]
            if by_node is None:
                result[rows] = self.probabilities_at(leaves)
            else:
                by_node.take(leaves, axis=0, out=result[rows], mode="clip")

        map_blocks(fill, len(table), max(packed.row_work, result.shape[1]))
        return result

    def decision_paths(self, leaves: Integers) -> Any:
        """Return a sparse matrix with a row for each of these leaves, and a 1 for each node on the path to it."""
        from scipy.sparse import csr_matrix

        parents = self.nodes.parents
        starts = np.r_[0, np.cumsum(self.nodes.depths[leaves] + 1)]
        path = np.empty(starts[-1], np.int64)
        nodes = leaves
        positions = starts[1:] - 1
        while len(nodes):  # climb from every leaf at once
            path[positions] = nodes
            positions = positions[nodes > 0] - 1
            nodes = parents[nodes[nodes > 0]]
        return csr_matrix((np.ones_like(path), path, starts), (len(leaves), len(parents)))

    @cached_property
    def _path_changes(self) -> PathChanges:
        return PathChanges([self.nodes], self._packed, self.smoothing)

    def contributions(self, question: Question) -> Contributions:
        return self._path_changes.contributions(question)

    def evidence(self, question: Question) -> Evidence:
        path = np.array(self.nodes.path_to(self.leaves(question.rows)[0]))
        tests = node_tests(self.nodes, question.schema)
        probabilities = self.probabilities_at(path)[:, question.favoured[0]].tolist()
        steps = map(Step, [tests[node] for node in path], self.nodes.rows[path].tolist(), probabilities)
        return Evidence(path=list(steps))

    def split_positions(self, schema: Schema) -> Integers:
        """Return the column of each of the `splits`, as its position among the user's columns."""
        return np.array(schema.table_positions)[self.nodes.columns[self.nodes.splits]]

    def importances(self, schema: Schema) -> Floats:
        """Return each column's fraction of the total fall in impurity."""
        gains = np.bincount(self.split_positions(schema), self.nodes.gains(self.criterion), schema.width)
        return gains / (gains.sum() or 1)

    def summary(self, schema: Schema, classes: Array) -> Summary:
        facts = {
            "rows": int(self.nodes.rows[0]),
            "leaves": len(self.nodes.splits) + 1,
            "depth": int(self.nodes.depths.max()),
            "criterion": self.criterion,
        }
        return Summary(
            "Decision tree",
            [importance_section(schema, self.importances(schema))],
            facts,
            rules=rule_lines(self.nodes, schema, classes.tolist()),
        )

    def check(self, schema: Schema, n_classes: int) -> None:
        expect_array(self.code_counts, code_counts(schema).shape, "list of columns", np.int64)
        expect(np.array_equal(self.code_counts, code_counts(schema)), "list of columns")
        self.nodes.check(self.code_counts, n_classes)
        expect(self.criterion in ("gini", "entropy") and 0 <= self.smoothing < np.inf, "criterion")
        expect(not (schema.matrix_width or schema.texts), "schema")
