"""A tree's nodes, numbered depth first, and how they are pruned."""

import heapq
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.data.table import FIRST_LEVEL
from fastclf.kernels.tree.walk import depth_first
from fastclf.models.base import expect, expect_array
from fastclf.models.tree.class_counts import ClassCounts

LEAF = -1


def impurities(counts: Floats, criterion: str) -> Floats:
    """Gini's, or the entropy in bits."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    if criterion == "gini":  # as a sum over pairs of classes, which keeps its digits when a node is nearly pure
        return 2 * (shares[:, 1:] * shares[:, :-1].cumsum(axis=1)).sum(axis=1)
    return 0.0 - (shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1)


class Nodes(NamedTuple):
    """A node's left child is the next node."""

    rights: Integers
    columns: Integers
    """Among a table's numbers and then its categories. Both this and the right child are LEAF at a leaf."""
    thresholds: Floats
    """A number at or below it goes left."""
    missing_go_left: Booleans
    has_missing: Booleans
    """Whether training had any there. If not, they go with the most weight."""
    level_starts: Integers
    levels: Integers
    """Each node's codes that go left, sorted. Any other goes right, a gap and an unseen level among them."""
    counts: ClassCounts
    rows: Integers

    @classmethod
    def in_order(
        cls,
        lefts: Integers,
        rights: Integers,
        columns: Integers,
        thresholds: Floats,
        gaps: Booleans,
        listed: Integers,
        counts: ClassCounts,
        rows: Integers,
    ) -> "Nodes":
        """From nodes in any order, less those cut off from the root. `listed` has lines of a node and a code."""
        order, _ = depth_first(lefts, rights)
        places, splits = np.full(len(lefts), LEAF), lefts[order] != LEAF
        places[order] = np.arange(len(order))
        listed = listed[(places[listed[:, 0]] != LEAF) & (lefts[listed[:, 0]] != LEAF)]
        owners = places[listed[:, 0]]
        return cls(
            np.where(splits, places[rights[order]], LEAF),
            np.where(splits, columns[order], LEAF),
            np.where(splits, thresholds[order], 0.0),
            gaps[order, 0] & splits,
            gaps[order, 1] & splits,
            np.r_[0, np.bincount(owners, minlength=len(order)).cumsum()],
            listed[np.lexsort([listed[:, 1], owners]), 1].astype(np.int32),
            counts.take(order),
            rows[order],
        )

    @property
    def splits(self) -> Integers:
        """The nodes that are no leaves."""
        return np.flatnonzero(self.rights != LEAF)

    @property
    def lefts(self) -> Integers:
        return np.where(self.rights == LEAF, LEAF, np.arange(1, len(self.rights) + 1))

    @property
    def parents(self) -> Integers:
        parents, splits = np.full(len(self.rights), LEAF), self.splits
        parents[splits + 1] = parents[self.rights[splits]] = splits
        return parents

    @property
    def depths(self) -> Integers:
        return depth_first(self.lefts, self.rights)[1]

    def impurities(self, criterion: str) -> Floats:
        return self.counts.each(lambda counts: impurities(counts, criterion))

    def risks(self, criterion: str) -> Floats:
        """Each node's impurity, times its share of the weight."""
        totals = self.counts.totals
        return self.impurities(criterion) * (totals / totals[0])

    def gains(self, criterion: str) -> Floats:
        """The fall in risk at each of the `splits`."""
        risks, splits = self.risks(criterion), self.splits
        return np.maximum(risks[splits] - risks[splits + 1] - risks[self.rights[splits]], 0)

    def weakest_links(self, criterion: str) -> tuple[Floats, Floats]:
        """Minimal cost-complexity pruning: the α at which each node would become a leaf, and the whole path.

        The path has a line for each cut, in order: its α, and the risk that it adds.
        """
        alphas, rights = np.full(len(self.rights), np.inf), self.rights.tolist()
        cuts_below: dict[int, list[tuple[float, float, int]]] = {}  # heaps of (-α, risk added, leaves lost)
        for node, risk in zip(self.splits[::-1].tolist(), self.gains(criterion)[::-1].tolist(), strict=True):
            fewer, cuts = sorted([cuts_below.pop(node + 1, []), cuts_below.pop(rights[node], [])], key=len)
            for cut in fewer:
                heapq.heappush(cuts, cut)
            n_leaves = 1
            while cuts and -cuts[0][0] >= risk / n_leaves:  # a cut that would come later is made with this one
                _, more_risk, more_leaves = heapq.heappop(cuts)
                risk, n_leaves = risk + more_risk, n_leaves + more_leaves
            alphas[node], cuts_below[node] = risk / n_leaves, cuts
            heapq.heappush(cuts, (-risk / n_leaves, risk, n_leaves))
        return alphas, np.array(sorted((-key, risk) for key, risk, _ in cuts_below.get(0, []))).reshape(-1, 2)

    def cut_at(self, is_cut: Booleans) -> "Nodes":
        """With these nodes made leaves."""
        listed = np.column_stack([np.arange(len(is_cut)).repeat(np.diff(self.level_starts)), self.levels])
        lefts, rights = np.where(is_cut, LEAF, [self.lefts, self.rights])
        gaps = np.column_stack([self.missing_go_left, self.has_missing])
        return Nodes.in_order(lefts, rights, self.columns, self.thresholds, gaps, listed, self.counts, self.rows)

    def check(self, sizes: Integers, n_classes: int) -> None:
        """As `Model.check`, given each column's count of codes."""
        n = len(self.rights)
        for field in (self.rights, self.columns, self.rows):
            expect_array(field, (n,), "list of nodes", np.int64)
        expect_array(self.thresholds, (n,), "list of thresholds")
        for flags in (self.missing_go_left, self.has_missing):
            expect_array(flags, (n,), "list of directions", bool)
        expect(n > 0, "list of nodes")
        self.counts.check(n, n_classes)
        # Every node but the root is one node's child, and comes after it. So there is no cycle.
        splits = self.splits
        children = np.sort(np.r_[splits + 1, self.rights[splits]])
        expect(np.array_equal(children, np.arange(1, n)) and (self.rights[splits] > splits).all(), "tree of nodes")
        expect(np.array_equal(depth_first(self.lefts, self.rights)[0], np.arange(n)), "order of nodes")
        expect(len(sizes) > 0 and ((self.columns[splits] >= 0) & (self.columns[splits] < len(sizes))).all(), "column")
        expect(np.count_nonzero(self.columns != LEAF) == len(splits) and not np.isnan(self.thresholds).any(), "split")
        expect_array(self.level_starts, (n + 1,), "list of levels", np.int64)
        expect_array(self.levels, (self.level_starts[-1],), "list of levels", np.int32)
        expect(self.level_starts[0] == 0 and (self.level_starts[1:] >= self.level_starts[:-1]).all(), "list of levels")
        expect((self.levels < sizes[self.columns].repeat(np.diff(self.level_starts))).all(), "list of levels")
        expect((self.levels >= FIRST_LEVEL).all(), "list of levels")
