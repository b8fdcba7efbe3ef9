"""Credit each split on a row's paths, to its column, with the change that it makes in a class's probability."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.threads import blocks
from fastclf.kernels.tree import walk as kernels
from fastclf.models.explanation import Contributions, Question
from fastclf.models.tree.nodes import Nodes
from fastclf.models.tree.walk import PackedTrees

MAX_CHANGES = 1 << 25
"""The most changes, nodes times classes, that are held at once. They take 256 MB. More classes are taken in turns."""


class PathChanges:
    """The change in probability from each node's parent to the node, in the order of some `PackedTrees`."""

    def __init__(self, trees: Sequence[Nodes], packed: PackedTrees, smoothing: float) -> None:
        self._trees = trees
        self._packed = packed
        self._smoothing = smoothing
        self._class_groups = blocks(packed.n_classes, max(1, MAX_CHANGES // len(packed.steps)))
        self._parents = np.zeros((len(packed.steps), 2), np.int32)
        """Each step's parent within its tree, and that parent's column."""
        for nodes, steps in zip(trees, packed.tree_steps, strict=True):
            splits = nodes.splits  # their children follow the root, two by two
            self._parents[steps][1:, 0] = packed.nodes[steps].argsort()[splits].repeat(2)
            self._parents[steps][1:, 1] = nodes.columns[splits].repeat(2)

    def _changes(self, classes: slice) -> tuple[Floats, Floats]:
        """Return ``changes[step, class]`` for a range of classes, and their mean probabilities at the roots."""
        changes = np.empty((len(self._parents), classes.stop - classes.start))
        at_roots = []
        for nodes, steps in zip(self._trees, self._packed.tree_steps, strict=True):
            probabilities = nodes.counts.probabilities(self._packed.nodes[steps], self._smoothing, classes)
            changes[steps] = probabilities - probabilities[self._parents[steps, 0]]
            at_roots.append(probabilities[0].copy())
        return changes, np.mean(at_roots, axis=0)

    @cached_property
    def _first_changes(self) -> tuple[Floats, Floats]:
        """The changes of the first group of classes, which is nearly always the only one."""
        return self._changes(self._class_groups[0])

    def contributions(self, question: Question) -> Contributions:
        packed, favoured = self._packed, question.favoured
        amounts = np.empty((len(favoured), len(question.schema.table_positions)))
        base_values = np.empty(len(favoured))
        for classes in self._class_groups:
            rows = np.flatnonzero((favoured >= classes.start) & (favoured < classes.stop))
            if not len(rows):
                continue
            changes, at_roots = self._changes(classes) if classes.start else self._first_changes
            table = question.rows[rows]
            chosen: Integers = (favoured[rows] - classes.start).astype(np.int32)
            totals = np.zeros((len(rows), amounts.shape[1]))
            trees = packed.steps, packed.levels, packed.roots
            kernels.add_path_changes(table.numbers, table.codes, *trees, self._parents, changes, chosen, totals)
            amounts[rows] = totals / len(self._trees)
            base_values[rows] = at_roots[chosen]
        return Contributions(amounts, {"base value": base_values})
