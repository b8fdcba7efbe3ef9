"""Lay trees out for the kernel that sends rows down them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.data.table import Table
from fastclf.kernels.threads import map_blocks, parallel_map
from fastclf.kernels.tree import walk as kernels
from fastclf.models.tree.nodes import LEAF, Nodes

ROW_WORK = 32
"""The time that one row takes through one tree, in the units of `BLOCK_CELLS`."""

NAN_BITS = 0x7FF8 << 48


class PackedTrees:
    """Some trees, end to end, as the `Step` records that `kernels/tree/walk.pyx` describes."""

    def __init__(self, trees: Sequence[Nodes], n_numbers: int) -> None:
        starts = np.cumsum([0, *(len(nodes.rights) for nodes in trees)])
        first_levels = np.cumsum([0, *(len(nodes.levels) for nodes in trees)])
        mixed_counts = parallel_map(lambda nodes: nodes.counts.take(_mixed_leaves(nodes)), trees)
        first_classes = np.cumsum([0, *(len(counts.classes) for counts in mixed_counts)])
        self.n_classes = trees[0].counts.n_classes
        self.roots = starts[:-1]
        self.tree_steps = [slice(*ends) for ends in pairwise(starts.tolist())]
        self.levels = np.concatenate([nodes.levels for nodes in trees])
        self.classes = np.concatenate([counts.classes for counts in mixed_counts])
        self.fractions = np.concatenate([counts.fractions for counts in mixed_counts])
        self.steps = np.empty(starts[-1], kernels.STEP)
        self.nodes = np.empty(starts[-1], np.int32)
        """Each step's index in its tree's `Nodes`."""

        def pack(i: int) -> None:
            nodes, own = trees[i], self.tree_steps[i]
            tests, columns = _tests_and_columns(nodes, n_numbers, first_levels[i])
            _write_outcomes(nodes, first_classes[i] + mixed_counts[i].starts, tests)
            # The root comes first, and then the two children of each split in turn.
            order = np.r_[0, np.column_stack([nodes.splits + 1, nodes.rights[nodes.splits]]).ravel()]
            is_split = nodes.rights != LEAF
            self.nodes[own] = order
            self.steps["test"][own] = tests[order]
            self.steps["column"][own] = columns[order]
            self.steps["left"][own] = np.where(is_split[order], 2 * is_split.cumsum()[order] - 1, np.arange(len(order)))

        parallel_map(pack, range(len(trees)))

    @property
    def row_work(self) -> int:
        """One row's work, for `map_blocks`. It is capped, as a block must repay reading the trees into the cache."""
        return ROW_WORK * min(len(self.roots), 4)

    def block_leaves(self, table: Table, rows: slice) -> Integers:
        """Return ``leaves[row, tree]`` for some rows, on this thread."""
        steps = np.empty((rows.stop - rows.start, len(self.roots)), np.int64)
        kernels.find_leaves(table.numbers[rows], table.codes[rows], self.steps, self.levels, self.roots, steps)
        return self.nodes.take(steps)

    def leaves(self, table: Table) -> Integers:
        """Return ``leaves[row, tree]``."""
        parts = map_blocks(lambda rows: self.block_leaves(table, rows), len(table), self.row_work)
        return np.concatenate([np.empty((0, len(self.roots)), np.int64), *parts])

    def mean_fractions(self, table: Table) -> Floats:
        """Return the class fractions of each row's leaves, averaged over the trees."""
        result = np.zeros((len(table), self.n_classes))
        trees = self.steps, self.levels, self.roots, self.classes, self.fractions

        def fill(rows: slice) -> None:
            kernels.add_leaf_fractions(table.numbers[rows], table.codes[rows], *trees, result[rows])
            result[rows] /= len(self.roots)

        map_blocks(fill, len(table), self.row_work)
        return result


def _mixed_leaves(nodes: Nodes) -> Integers:
    """Return the leaves that have more than one class."""
    return np.flatnonzero((nodes.rights == LEAF) & (np.diff(nodes.counts.starts) > 1))


def _tests_and_columns(nodes: Nodes, n_numbers: int, first_level: int) -> tuple[Integers, Integers]:
    """Return the fields `test` and `column` of each node's step, apart from the tests of the leaves."""
    is_category = nodes.columns >= n_numbers
    tests = nodes.thresholds.view(np.uint64).copy()
    indices = np.where(is_category, nodes.columns - n_numbers, np.maximum(nodes.columns, 0))
    flags = np.where(nodes.missing_go_left | (nodes.rights == LEAF), 0, kernels.MISSING_GO_RIGHT)
    if is_category.any():
        owners = nodes.level_owners
        is_masked = nodes.levels <= kernels.MAX_MASKED_CODE
        listed = owners[~is_masked]
        tests[is_category] = 0
        np.bitwise_or.at(tests, owners[is_masked], np.uint64(1) << nodes.levels[is_masked].astype(np.uint64))
        tests[listed] = (first_level + nodes.level_starts[listed]) << 24 | np.diff(nodes.level_starts)[listed]
        flags[is_category] = kernels.IS_CATEGORY
        flags[listed] |= kernels.HAS_LEVEL_LIST
    return tests, indices << kernels.FLAG_BITS | flags


def _write_outcomes(nodes: Nodes, mixed_starts: Integers, tests: Integers) -> None:
    """Write the leaves' tests. `mixed_starts` says where each mixed leaf's classes start, and where the last end."""
    leaves = np.flatnonzero(nodes.rights == LEAF)
    tests[leaves] = NAN_BITS | nodes.counts.classes[nodes.counts.starts[leaves]].astype(np.int64)
    ranges = mixed_starts[:-1] << kernels.CLASS_BITS | np.diff(mixed_starts)
    tests[_mixed_leaves(nodes)] = NAN_BITS | kernels.IS_MIXED | ranges
