"""A fitted random forest."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Summary
from fastclf.models.base import Model, expect, expect_array
from fastclf.models.explanation import Contributions, Question
from fastclf.models.tree.model import Tree, importance_section
from fastclf.models.tree.paths import PathChanges
from fastclf.models.tree.walk import PackedTrees


@dataclass(frozen=True, eq=False)
class Forest(Model):
    """Its probabilities are the mean of its trees'."""

    explains_probability = True

    trees: list[Tree]
    n_rows: int
    """The number of training rows."""
    seed: int
    sample_checksum: int | None
    """The `Bootstrap.checksum` of all the trees, or None if warm starts gave them different ones."""
    oob_score: float | None = None
    oob_probabilities: Floats | None = None
    """The out-of-bag probabilities of each row of the user's table, if they were asked for."""

    @cached_property
    def _packed(self) -> PackedTrees:
        return PackedTrees([tree.nodes for tree in self.trees], self.trees[0].n_numbers)

    def leaves(self, table: Table) -> Integers:
        """Return ``leaves[row, tree]``."""
        return self._packed.leaves(table)

    def probabilities(self, table: Table) -> Floats:
        return self._packed.mean_fractions(table)

    @cached_property
    def _path_changes(self) -> PathChanges:
        return PathChanges([tree.nodes for tree in self.trees], self._packed, smoothing=0.0)

    def contributions(self, question: Question) -> Contributions:
        return self._path_changes.contributions(question)

    def importances(self, schema: Schema) -> Floats:
        """Return each column's fraction of the fall in impurity, averaged over the trees that have any split."""
        totals = np.sum([tree.importances(schema) for tree in self.trees], axis=0)
        return totals / (totals.sum() or 1)

    def summary(self, schema: Schema, classes: Array) -> Summary:
        facts = {
            "rows": self.n_rows,
            "trees": len(self.trees),
            "mean leaves": round(fmean(len(tree.nodes.splits) + 1 for tree in self.trees), 1),
            "mean depth": round(fmean(tree.nodes.depths.max() for tree in self.trees), 1),
            "criterion": self.trees[0].criterion,
        }
        if self.oob_score is not None:
            facts["out-of-bag score"] = self.oob_score
        note = "Importance is the mean fall in impurity on the training rows. It favours columns with many values."
        return Summary("Random forest", [importance_section(schema, self.importances(schema))], facts, [note])

    def check(self, schema: Schema, n_classes: int) -> None:
        expect(isinstance(self.trees, list) and {type(tree) for tree in self.trees} == {Tree}, "list of trees")
        for tree in self.trees:
            tree.check(schema, n_classes)
            expect(tree.smoothing == 0, "list of trees")
        expect(
            type(self.n_rows) is type(self.seed) is int and self.seed >= 0 and isinstance(self.oob_score, float | None),
            "summary",
        )
        if self.oob_probabilities is not None:
            expect_array(self.oob_probabilities, (len(self.oob_probabilities), n_classes), "out-of-bag table")
