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
NO_ROW = -1


def impurities(counts: Floats, criterion: str) -> Floats:
    """Return the Gini impurity, or the entropy in bits, of each row of ``counts[node, class]``."""
    fractions = counts / counts.sum(axis=1, keepdims=True)
    if criterion == "gini":  # as a sum over pairs of classes, which keeps its digits when a node is nearly pure
        return 2 * (fractions[:, 1:] * fractions[:, :-1].cumsum(axis=1)).sum(axis=1)
    return 0.0 - (fractions * np.log2(np.where(fractions > 0, fractions, 1))).sum(axis=1)


def thresholds_between(numbers: Floats, adjacent_rows: Integers, columns: Integers) -> Floats:
    """Return each node's threshold, given the rows on either side of it. It is 0 where those are NO_ROW.

    It is halfway between their values, unless that rounds to the upper one. Infinity splits off the missing values.
    """
    nodes = np.flatnonzero(adjacent_rows[:, 0] != NO_ROW)
    below, above = numbers[adjacent_rows[nodes], columns[nodes, None]].astype(np.float64).T
    halfway = below / 2 + above / 2
    thresholds = np.zeros(len(columns))
    thresholds[nodes] = np.where((below <= halfway) & (halfway < above), halfway, below)
    thresholds[nodes[np.isnan(above)]] = np.inf
    return thresholds


class Nodes(NamedTuple):
    """A tree as an array for each property of its nodes. A node's left child is the next node."""

    rights: Integers
    """The right child, or LEAF."""
    columns: Integers
    """The split's column, counted among a `Table`'s numbers and then its categories; or LEAF."""
    thresholds: Floats
    """A number at or below the threshold goes left."""
    missing_go_left: Booleans
    has_missing: Booleans
    """Whether training had a missing value at the node. If not, one goes to the heavier child."""
    level_starts: Integers
    """Where each node's part of `levels` starts, and lastly where they end."""
    levels: Integers
    """Each node's codes that go left, sorted. Any other goes right, as do a missing value and an unseen level."""
    counts: ClassCounts
    rows: Integers
    """The number of training rows at the node."""

    @classmethod
    def in_order(
        cls,
        *,
        lefts: Integers,
        rights: Integers,
        columns: Integers,
        thresholds: Floats,
        missing_go_left: Booleans,
        has_missing: Booleans,
        left_levels: Integers,
        counts: ClassCounts,
        rows: Integers,
    ) -> "Nodes":
        """Number nodes depth first, and drop any that the root does not lead to.

        `left_levels` has a row for each level that goes left: its node, and its code.
        """
        order, _ = depth_first(lefts, rights)
        is_split = lefts[order] != LEAF
        new_indices = np.full(len(lefts), LEAF)
        new_indices[order] = np.arange(len(order))
        owners, codes = left_levels.T
        is_kept = (new_indices[owners] != LEAF) & (lefts[owners] != LEAF)
        owners = new_indices[owners[is_kept]]
        return cls(
            rights=np.where(is_split, new_indices[rights[order]], LEAF),
            columns=np.where(is_split, columns[order], LEAF),
            thresholds=np.where(is_split, thresholds[order], 0.0),
            missing_go_left=missing_go_left[order] & is_split,
            has_missing=has_missing[order] & is_split,
            level_starts=np.r_[0, np.bincount(owners, minlength=len(order)).cumsum()],
            levels=np.sort(owners << 32 | codes[is_kept]).astype(np.int32),  # by node, and then by code
            counts=counts.take(order),
            rows=rows[order],
        )

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in (*self, *self.counts) if isinstance(field, np.ndarray))

    @property
    def level_owners(self) -> Integers:
        """The node of each of the `levels`."""
        return np.arange(len(self.rights)).repeat(np.diff(self.level_starts))

    def path_to(self, leaf: int) -> list[int]:
        """Return the nodes from the root to a leaf."""
        path = [0]
        while path[-1] != leaf:
            right = int(self.rights[path[-1]])
            path.append(right if leaf >= right else path[-1] + 1)
        return path

    @property
    def splits(self) -> Integers:
        """The nodes that are not leaves."""
        return np.flatnonzero(self.rights != LEAF)

    @property
    def lefts(self) -> Integers:
        return np.where(self.rights == LEAF, LEAF, np.arange(1, len(self.rights) + 1))

    @property
    def parents(self) -> Integers:
        parents = np.full(len(self.rights), LEAF)
        splits = self.splits
        parents[splits + 1] = parents[self.rights[splits]] = splits
        return parents

    @property
    def depths(self) -> Integers:
        return depth_first(self.lefts, self.rights)[1]

    def impurities(self, criterion: str) -> Floats:
        return self.counts.each(lambda counts: impurities(counts, criterion))

    def risks(self, criterion: str) -> Floats:
        """Return each node's *risk*: its impurity, times its fraction of the total weight."""
        totals = self.counts.totals
        return self.impurities(criterion) * (totals / totals[0])

    def gains(self, criterion: str) -> Floats:
        """Return the fall in risk at each of the `splits`."""
        risks = self.risks(criterion)
        splits = self.splits
        return np.maximum(risks[splits] - risks[splits + 1] - risks[self.rights[splits]], 0)

    def weakest_links(self, criterion: str) -> tuple[Floats, Floats]:
        """Return the α at which minimal cost-complexity pruning makes each node a leaf, and the pruning path.

        The path has a row for each cut, in order: its α, and the risk that it adds.
        """
        alphas = np.full(len(self.rights), np.inf)
        rights = self.rights.tolist()
        cuts_below: dict[int, list[tuple[float, float, int]]] = {}  # heaps of (-α, risk added, leaves lost)
        for node, risk in zip(self.splits[::-1].tolist(), self.gains(criterion)[::-1].tolist(), strict=True):
            fewer, cuts = sorted([cuts_below.pop(node + 1, []), cuts_below.pop(rights[node], [])], key=len)
            for cut in fewer:
                heapq.heappush(cuts, cut)
            n_leaves = 1
            while cuts and -cuts[0][0] >= risk / n_leaves:  # a cut that would come later is made with this one
                _, more_risk, more_leaves = heapq.heappop(cuts)
                risk += more_risk
                n_leaves += more_leaves
            alphas[node] = risk / n_leaves
            cuts_below[node] = cuts
            heapq.heappush(cuts, (-risk / n_leaves, risk, n_leaves))
        return alphas, np.array(sorted((-key, risk) for key, risk, _ in cuts_below.get(0, []))).reshape(-1, 2)

    def cut_at(self, is_cut: Booleans) -> "Nodes":
        """Return the tree in which these nodes are leaves."""
        return Nodes.in_order(
            lefts=np.where(is_cut, LEAF, self.lefts),
            rights=np.where(is_cut, LEAF, self.rights),
            columns=self.columns,
            thresholds=self.thresholds,
            missing_go_left=self.missing_go_left,
            has_missing=self.has_missing,
            left_levels=np.column_stack([self.level_owners, self.levels]),
            counts=self.counts,
            rows=self.rows,
        )

    def top(self, max_depth: int | None) -> tuple["Nodes", Integers]:
        """Return the tree down to this depth, and each of its nodes' number in the whole tree."""
        if max_depth is None:
            return self, np.arange(len(self.rights))
        depths = self.depths
        return self.cut_at(depths >= max_depth), np.flatnonzero(depths <= max_depth)

    def check(self, sizes: Integers, n_classes: int) -> None:
        """Raise `ModelFileError` unless the kernels can trust these nodes. `sizes` is `Tree.code_counts`."""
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
        expect(
            (np.diff(self.level_starts) <= np.where(self.columns == LEAF, 0, sizes[self.columns])).all(),
            "list of levels",
        )
        expect((self.levels >= FIRST_LEVEL).all(), "list of levels")
