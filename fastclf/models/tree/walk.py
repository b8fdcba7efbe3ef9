"""Lay trees out for the kernel that sends rows down them."""

from collections.abc import Sequence

import numpy as np

from fastclf.core.arrays import Array, Integers
from fastclf.data.table import Table
from fastclf.kernels.threads import map_blocks
from fastclf.kernels.tree import walk as kernels
from fastclf.models.tree.nodes import LEAF, Nodes

ROW_WORK = 32
"""The time that one row takes through one tree, in the units of `BLOCK_CELLS`."""


class PackedTrees:
    """Some trees, end to end, as the `Step` records that `kernels/tree/walk.pyx` describes."""

    def __init__(self, trees: Sequence[Nodes], n_numbers: int) -> None:
        first_levels = np.cumsum([0, *(len(nodes.levels) for nodes in trees[:-1])]).tolist()
        self.roots = np.cumsum([0, *(len(nodes.rights) for nodes in trees[:-1])])
        self.levels = np.concatenate([nodes.levels for nodes in trees])
        self.steps = np.empty(self.roots[-1] + len(trees[-1].rights), kernels.STEP)
        for nodes, root, first_level in zip(trees, self.roots, first_levels, strict=True):
            _write_steps(nodes, n_numbers, first_level, self.steps[root : root + len(nodes.rights)])

    def block_leaves(self, table: Table, rows: slice) -> Integers:
        """Return ``leaves[row, tree]`` for some rows, on this thread."""
        leaves = np.empty((rows.stop - rows.start, len(self.roots)), np.int64)
        kernels.find_leaves(table.numbers[rows], table.codes[rows], self.steps, self.levels, self.roots, leaves)
        return leaves

    def leaves(self, table: Table) -> Integers:
        """Return ``leaves[row, tree]``."""
        parts = map_blocks(lambda rows: self.block_leaves(table, rows), len(table), self.row_work)
        return np.concatenate([np.empty((0, len(self.roots)), np.int64), *parts])

    @property
    def row_work(self) -> int:
        """One row's work, for `map_blocks`. It is capped, as a block must repay reading the trees into the cache."""
        return ROW_WORK * min(len(self.roots), 8)


def _write_steps(nodes: Nodes, n_numbers: int, first_level: int, steps: Array) -> None:
    is_leaf = nodes.rights == LEAF
    is_category = nodes.columns >= n_numbers
    tests = np.where(is_leaf, -np.inf, nodes.thresholds).view(np.uint64)  # a leaf sends every row right
    indices = np.where(is_category, nodes.columns - n_numbers, np.maximum(nodes.columns, 0))
    flags = np.where(is_leaf | ~nodes.missing_go_left, kernels.MISSING_GO_RIGHT, 0)
    if is_category.any():
        owners = nodes.level_owners
        is_masked = nodes.levels <= kernels.MAX_MASKED_CODE
        listed = owners[~is_masked]
        tests[is_category] = 0
        np.bitwise_or.at(tests, owners[is_masked], np.uint64(1) << nodes.levels[is_masked].astype(np.uint64))
        tests[listed] = (first_level + nodes.level_starts[listed]) << 24 | np.diff(nodes.level_starts)[listed]
        flags[is_category] = kernels.IS_CATEGORY
        flags[listed] |= kernels.HAS_LEVEL_LIST
    steps["test"] = tests
    steps["column"] = indices << kernels.FLAG_BITS | flags
    steps["right_offset"] = np.where(is_leaf, 0, nodes.rights - np.arange(len(steps)))
