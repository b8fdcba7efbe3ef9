"""Grow a single tree: a whole level at a time or, under a limit on the leaves, the best node first."""

import heapq
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.kernels.threads import blocks, parallel_map
from fastclf.kernels.tree.grower import rounded_gain
from fastclf.kernels.tree.sort_keys import partition
from fastclf.kernels.tree.splitter import Splitter
from fastclf.models.base import Dataset
from fastclf.models.tree import class_counts
from fastclf.models.tree.class_counts import ClassCounts
from fastclf.models.tree.columns import SortedColumns
from fastclf.models.tree.limits import COST_PER_IMPURITY, ROUNDING, Limits, scaled_weights, x_log_x_table
from fastclf.models.tree.nodes import LEAF, NO_ROW, Nodes, impurities, thresholds_between
from fastclf.models.tree.rare_levels import min_level_rows


class Frontier(NamedTuple):
    """Some nodes that have no children yet. Each is a range of positions in the sorted columns."""

    ids: Integers
    starts: Integers
    stops: Integers
    depths: Integers
    counts: Floats
    """The weight of each class, as ``counts[node, class]``."""
    costs: Floats
    margins: Floats
    """Two costs at a node that differ by less are equal but for rounding."""

    def select(self, index: Any) -> "Frontier":
        return Frontier._make(field[index] for field in self)


class Splits(NamedTuple):
    """Some nodes, with each one's best column and the fall in cost that it brings."""

    nodes: Frontier
    columns: Integers
    gains: Floats

    def select(self, index: slice) -> "Splits":
        return Splits(self.nodes.select(index), self.columns[index], self.gains[index])

    def with_counts(self, counts: Floats) -> "Splits":
        return self._replace(nodes=self.nodes._replace(counts=counts))


class Division(NamedTuple):
    """How some nodes were divided."""

    child_counts: Floats
    child_rows: Integers
    adjacent_rows: Integers
    """The two rows on either side of a threshold, or NO_ROW for a split on a category."""
    missing_go_left: Booleans
    has_missing: Booleans
    left_levels: Integers
    """A row for each level that goes left: its node, and its code."""


def grow(training: Dataset, limits: Limits, seed: int) -> Nodes:
    """Return the unpruned tree. The seed draws the columns, if `limits.max_features` is fewer than all."""
    grower = _Grower(training, limits, seed)
    if limits.max_leaf_nodes is None:
        _grow_by_levels(grower, max_nodes=max(1, class_counts.MAX_DENSE_CELLS // len(training.classes) // 2))
    else:
        _grow_best_first(grower, limits.max_leaf_nodes)
    return grower.nodes()


def _grow_best_first(grower: "_Grower", max_leaves: int) -> None:
    """Divide the node with the greatest gain each time. Of equal gains, the earlier node's wins."""
    splits = grower.split_root()
    waiting: list[tuple[int, int, Splits]] = []
    for _ in range(max_leaves - 1):
        for i, (gain, node) in enumerate(zip(splits.gains.tolist(), splits.nodes.ids.tolist(), strict=True)):
            heapq.heappush(waiting, (-rounded_gain(gain), node, splits.select(slice(i, i + 1))))
        if not waiting:
            break
        splits = grower.divide(heapq.heappop(waiting)[2])


def _grow_by_levels(grower: "_Grower", max_nodes: int) -> None:
    """Divide the nodes in the order in which they were made, up to `max_nodes` at once.

    The class counts of the nodes that must wait are kept as a sparse matrix.
    """
    splits = grower.split_root()
    waiting = deque[tuple[Splits, ClassCounts]]()
    while len(splits.columns) or waiting:
        if waiting or len(splits.columns) > max_nodes:
            for part in map(splits.select, blocks(len(splits.columns), max_nodes)):
                waiting.append((part.with_counts(np.empty(0)), ClassCounts.of(part.nodes.counts)))
            splits, counts = waiting.popleft()
            splits = splits.with_counts(counts.dense())
        splits = grower.divide(splits)


class _Grower:
    def __init__(self, training: Dataset, limits: Limits, seed: int) -> None:
        rows = training.rows
        n_classes = len(training.classes)
        weights, self.weight_unit = scaled_weights(rows.weights)
        self.limits = limits
        self.table = rows.table
        self.rng = np.random.default_rng(seed)
        self.columns = SortedColumns(training.schema, rows.table, rows.targets, n_classes)
        self.root_counts = np.bincount(rows.targets, weights, n_classes).astype(np.float64)
        self.rules = limits.rules(self.root_counts.sum())
        self.splitter = Splitter(
            self.columns.sort_keys,
            self.columns.is_category,
            min_level_rows=min_level_rows(training.schema, rows, limits.min_samples_level),
            labels=np.ascontiguousarray(rows.targets),
            weights=weights,
            x_log_x=x_log_x_table(len(rows)) if self.rules.is_entropy and weights is None else None,
            label_bits=self.columns.label_bits,
            is_entropy=self.rules.is_entropy,
            min_rows=self.rules.min_leaf_rows,
            min_weight=self.rules.min_leaf_weight,
        )
        self.goes_right = np.zeros(len(rows) // 64 + 1, np.uint64)
        self.n_nodes = 0
        self.node_counts: list[ClassCounts] = []
        self.node_rows: list[Integers] = []
        self.divisions: list[tuple[Any, ...]] = []

    def split_root(self) -> Splits:
        zero = np.zeros(1, np.int64)
        root = self._add_nodes(starts=zero, stops=zero + len(self.table), depths=zero, counts=self.root_counts[None])
        return self._search(parents=root.select(slice(0)), nodes=root.select(self._may_split(root)))

    def divide(self, splits: Splits) -> Splits:
        """Give these nodes their children, and find the children's splits."""
        nodes = splits.nodes
        with self.columns.scratch() as scratch:
            division = Division(*self.splitter.divide(nodes, splits.columns, self.goes_right, scratch.workspace))
        ends = np.column_stack([nodes.starts, nodes.starts + division.child_rows[:, 0], nodes.stops])
        counts = division.child_counts.reshape(2 * len(ends), -1)
        children = self._add_nodes(ends[:, :2].ravel(), ends[:, 1:].ravel(), nodes.depths.repeat(2) + 1, counts)
        division.left_levels[:, 0] = nodes.ids[division.left_levels[:, 0]]
        self.divisions.append((nodes.ids, children.ids[::2], self.columns.table_indices[splits.columns], *division[2:]))
        may_split = self._may_split(children)
        return self._search(nodes.select(may_split[::2] | may_split[1::2]), children.select(may_split))

    def _add_nodes(self, starts: Integers, stops: Integers, depths: Integers, counts: Floats) -> Frontier:
        ids = np.arange(len(starts)) + self.n_nodes
        self.n_nodes += len(ids)
        self.node_counts.append(ClassCounts.of(counts * self.weight_unit))
        self.node_rows.append(stops - starts)
        weights = counts.sum(axis=1)
        costs = impurities(counts, self.limits.criterion) * weights * COST_PER_IMPURITY[self.limits.criterion]
        # Gini's cost is a sum of positive terms, but entropy's is a difference of terms about as large as the weight.
        margins = ROUNDING * (weights if self.rules.is_entropy else costs)
        return Frontier(ids, starts, stops, depths, counts, costs, margins)

    def _may_split(self, nodes: Frontier) -> Booleans:
        return (
            (np.count_nonzero(nodes.counts, axis=1) > 1)
            & (nodes.depths < self.rules.max_depth)
            & (nodes.stops - nodes.starts >= self.rules.min_split_rows)
            & (nodes.counts.sum(axis=1) >= 2 * self.rules.min_leaf_weight)
        )

    def _search(self, parents: Frontier, nodes: Frontier) -> Splits:
        """Partition the parents' rows and search their children, a column at a time while it is in the cache."""
        columns = self.columns
        groups = columns.groups(int((nodes.stops - nodes.starts).sum()))
        ceilings = np.full(len(nodes.ids), np.inf)
        allowed = None

        def partition_group(group: slice) -> None:
            with columns.scratch() as scratch:
                keys = columns.sort_keys[group]
                partition(keys, parents.starts, parents.stops, self.goes_right, columns.label_bits, scratch.keys)

        def search_group(group: slice) -> tuple[Floats, Integers]:
            if allowed is None:
                partition_group(group)
            with columns.scratch() as scratch:
                return self.splitter.search(nodes, group.start, group.stop, allowed, ceilings, scratch.workspace)

        if self.limits.max_features < len(columns):  # the draw must know which columns vary in each child
            parallel_map(partition_group, groups)
            allowed = self._draw_columns(nodes)
        (costs, best_columns), *other_groups = parallel_map(search_group, groups)
        for other_costs, other_columns in other_groups:
            is_better = other_costs < costs - nodes.margins
            costs = np.where(is_better, other_costs, costs)
            best_columns = np.where(is_better, other_columns, best_columns)
        gains = nodes.costs - costs
        has_split = best_columns >= 0
        if self.rules.min_gain:
            has_split &= gains + nodes.margins >= self.rules.min_gain
        return Splits(nodes.select(has_split), best_columns[has_split], gains[has_split])

    def _draw_columns(self, nodes: Frontier) -> Integers:
        """Return ``allowed[node, column]``: a random choice of the columns that vary at each node."""
        draws = self.rng.random((len(nodes.ids), len(self.columns)))
        draws += ~self.columns.vary(nodes.starts, nodes.stops)  # so that a constant column comes last
        last = self.limits.max_features - 1
        return np.ascontiguousarray(draws <= np.partition(draws, last, axis=1)[:, [last]], np.uint8)

    def nodes(self) -> Nodes:
        lefts = np.full(self.n_nodes, LEAF)
        columns = np.full(self.n_nodes, LEAF)
        adjacent_rows = np.full((self.n_nodes, 2), NO_ROW)
        missing_go_left = np.zeros(self.n_nodes, bool)
        has_missing = np.zeros(self.n_nodes, bool)
        left_levels = np.empty((0, 2), np.int64)
        if self.divisions:
            ids, *values, left_levels = map(np.concatenate, zip(*self.divisions, strict=True))
            for field, value in zip([lefts, columns, adjacent_rows, missing_go_left, has_missing], values, strict=True):
                field[ids] = value
        return Nodes.in_order(
            lefts=lefts,
            rights=np.where(lefts == LEAF, LEAF, lefts + 1),
            columns=columns,
            thresholds=thresholds_between(self.table.numbers, adjacent_rows, columns),
            missing_go_left=missing_go_left,
            has_missing=has_missing,
            left_levels=left_levels,
            counts=ClassCounts.joined(self.node_counts),
            rows=np.concatenate(self.node_rows),
        )
