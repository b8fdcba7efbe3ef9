"""Grow a tree: a whole level at a time or, under a limit on the leaves, the best node first."""

import heapq
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.kernels.threads import blocks, parallel_map
from fastclf.kernels.tree.sort_keys import partition
from fastclf.kernels.tree.splitter import Splitter
from fastclf.models.base import Dataset
from fastclf.models.tree import class_counts
from fastclf.models.tree.class_counts import ClassCounts
from fastclf.models.tree.columns import SortedColumns
from fastclf.models.tree.nodes import LEAF, Nodes, impurities

ROUNDING = 1e-12
"""Splits whose costs differ by less than this share are equal."""

COSTS_PER_IMPURITY = {"gini": 0.5, "entropy": np.log(2)}
"""The kernels' units."""


@dataclass(frozen=True)
class Limits:
    """An estimator's parameters, checked."""

    criterion: str
    depth: float
    rows_to_split: int
    rows_in_leaf: int
    weight_share_in_leaf: float
    decrease: float
    leaves: int | None
    features: int
    seed: int


class Frontier(NamedTuple):
    """Some nodes that have no children yet."""

    ids: Integers
    starts: Integers
    stops: Integers
    depths: Integers
    counts: Floats
    costs: Floats
    margins: Floats

    def only(self, which: Any) -> "Frontier":
        return Frontier._make(field[which] for field in self)


class Splits(NamedTuple):
    """Nodes, with each one's best column and the fall in cost that it brings."""

    nodes: Frontier
    columns: Integers
    gains: Floats

    def only(self, which: slice) -> "Splits":
        return Splits(self.nodes.only(which), self.columns[which], self.gains[which])

    def with_counts(self, counts: Floats) -> "Splits":
        return self._replace(nodes=self.nodes._replace(counts=counts))


class Division(NamedTuple):
    """How some nodes were divided."""

    child_counts: Floats
    child_rows: Integers
    neighbours: Integers
    """The rows on either side of a threshold."""
    gaps: Booleans
    """For each node, whether a gap goes left, and whether it had any."""
    listed: Integers
    """A line for each level that goes left: its node, and its code."""


def grow(training: Dataset, limits: Limits) -> Nodes:
    grower = _Grower(training, limits)
    splits = grower.first_splits()
    if limits.leaves is None:
        _grow_by_levels(grower, splits, max(1, class_counts.MAX_DENSE_CELLS // len(training.classes) // 2))
        return grower.nodes()
    waiting: list[tuple[float, int, Splits]] = []
    for _ in range(limits.leaves - 1):
        for i, (gain, node) in enumerate(zip(splits.gains.tolist(), splits.nodes.ids.tolist(), strict=True)):
            key = -float(f"{gain:.11e}")  # so that of gains equal but for rounding, the earlier node's wins
            heapq.heappush(waiting, (key, node, splits.only(slice(i, i + 1))))
        if not waiting:
            break
        splits = grower.divide(heapq.heappop(waiting)[2])
    return grower.nodes()


def _grow_by_levels(grower: "_Grower", splits: Splits, max_nodes: int) -> None:
    """Divide the nodes in the order in which they were made, up to so many at once. The others' counts wait sparse."""
    waiting = deque[tuple[Splits, ClassCounts]]()
    while len(splits.columns) or waiting:
        if waiting or len(splits.columns) > max_nodes:
            for part in map(splits.only, blocks(len(splits.columns), max_nodes)):
                waiting.append((part.with_counts(np.empty(0)), ClassCounts.of(part.nodes.counts)))
            splits, counts = waiting.popleft()
            splits = splits.with_counts(counts.dense())
        splits = grower.divide(splits)


class _Grower:
    def __init__(self, training: Dataset, limits: Limits) -> None:
        rows, n_classes = training.rows, len(training.classes)
        self.limits, self.table, self.rng = limits, rows.table, np.random.default_rng(limits.seed)
        self.columns = SortedColumns(training.schema, rows.table, rows.targets, n_classes)
        # A power of two rounds nothing, and keeps products of weights from overflowing.
        self.unit = 1.0 if rows.weights is None else np.ldexp(1.0, np.frexp(rows.weights.max())[1] - 1)
        weights = None if rows.weights is None or (rows.weights == self.unit).all() else rows.weights / self.unit
        self.root_counts = np.bincount(rows.targets, weights, n_classes).astype(np.float64)
        self.least_weight = limits.weight_share_in_leaf * self.root_counts.sum() * (1 - ROUNDING)
        self.splitter = Splitter(
            self.columns.words,
            self.columns.is_category,
            np.ascontiguousarray(rows.targets),
            weights,
            n_classes,
            self.columns.label_bits,
            limits.criterion == "entropy",
            limits.rows_in_leaf,
            self.least_weight,
        )
        self.goes_right = np.zeros(len(rows) // 64 + 1, np.uint64)
        self.n_nodes = 0
        self.made: list[tuple[ClassCounts, Integers]] = []
        self.divided: list[tuple[Any, ...]] = []

    def first_splits(self) -> Splits:
        zero = np.zeros(1, np.int64)
        root = self._make(zero, zero + len(self.table), zero, self.root_counts[None])
        return self._search(root.only(slice(0)), root.only(self._may_split(root)))

    def divide(self, splits: Splits) -> Splits:
        """Give these nodes their children, and find the children's splits."""
        nodes = splits.nodes
        with self.columns.spare() as spare:
            division = Division(*self.splitter.divide(nodes, splits.columns, self.goes_right, spare))
        ends = np.column_stack([nodes.starts, nodes.starts + division.child_rows[:, 0], nodes.stops])
        counts = division.child_counts.reshape(2 * len(ends), -1)
        children = self._make(ends[:, :2].ravel(), ends[:, 1:].ravel(), nodes.depths.repeat(2) + 1, counts)
        division.listed[:, 0] = nodes.ids[division.listed[:, 0]]
        self.divided.append((nodes.ids, children.ids[::2], self.columns.sources[splits.columns], *division[2:]))
        may_split = self._may_split(children)
        return self._search(nodes.only(may_split[::2] | may_split[1::2]), children.only(may_split))

    def _make(self, starts: Integers, stops: Integers, depths: Integers, counts: Floats) -> Frontier:
        ids, criterion, weights = np.arange(len(starts)) + self.n_nodes, self.limits.criterion, counts.sum(axis=1)
        self.n_nodes += len(ids)
        self.made.append((ClassCounts.of(counts * self.unit), stops - starts))
        costs = impurities(counts, criterion) * weights * COSTS_PER_IMPURITY[criterion]
        # Gini's cost is a sum of positive terms, but entropy's is a difference of terms about as large as the weight.
        return Frontier(
            ids, starts, stops, depths, counts, costs, ROUNDING * (costs if criterion == "gini" else weights)
        )

    def _may_split(self, nodes: Frontier) -> Booleans:
        limits = self.limits
        return (
            (np.count_nonzero(nodes.counts, axis=1) > 1)
            & (nodes.depths < limits.depth)
            & (nodes.stops - nodes.starts >= max(limits.rows_to_split, 2 * limits.rows_in_leaf))
            & (nodes.counts.sum(axis=1) >= 2 * self.least_weight)
        )

    def _search(self, parents: Frontier, nodes: Frontier) -> Splits:
        """Partition the parents' rows and search their children, a column at a time while it is in the cache."""
        columns, allowed, ceilings = self.columns, None, np.full(len(nodes.ids), np.inf)
        groups = columns.groups(int((nodes.stops - nodes.starts).sum()))
        is_sampled = self.limits.features < len(columns.words)

        def arrange(group: slice) -> None:
            with columns.spare() as spare:
                ranges = parents.starts, parents.stops
                partition(columns.words[group], *ranges, self.goes_right, columns.label_bits, spare.view(np.uint64))

        def search(group: slice) -> tuple[Floats, Integers]:
            if not is_sampled:
                arrange(group)
            with columns.spare() as spare:
                return self.splitter.search(nodes, group.start, group.stop, allowed, ceilings, spare)

        if is_sampled:
            parallel_map(arrange, groups)
            allowed = self._draw_columns(nodes)
        (costs, best), *others = parallel_map(search, groups)
        for more_costs, more in others:
            is_better = more_costs < costs - nodes.margins
            costs, best = np.where(is_better, more_costs, costs), np.where(is_better, more, best)
        gains = nodes.costs - costs
        least = self.limits.decrease * self.root_counts.sum() * COSTS_PER_IMPURITY[self.limits.criterion]
        found = (best >= 0) & ((gains + nodes.margins >= least) | (least == 0))
        return Splits(nodes.only(found), best[found], gains[found])

    def _draw_columns(self, nodes: Frontier) -> Integers:
        """``allowed[node, column]``, from those that vary there."""
        lots = self.rng.random((len(nodes.ids), len(self.columns.words))) + ~self.columns.vary(
            nodes.starts, nodes.stops
        )
        last = np.partition(lots, self.limits.features - 1, axis=1)[:, [self.limits.features - 1]]
        return np.ascontiguousarray(lots <= last, np.uint8)

    def nodes(self) -> Nodes:
        counts = ClassCounts.joined([counts for counts, _ in self.made])
        rows = np.concatenate([rows for _, rows in self.made])
        lefts, columns = np.full((2, self.n_nodes), LEAF)
        thresholds, gaps = np.zeros(self.n_nodes), np.zeros((self.n_nodes, 2), bool)
        listed = np.empty((0, 2), np.int64)
        if self.divided:
            ids, *fields, neighbours, gap_sides, listed = map(np.concatenate, zip(*self.divided, strict=True))
            (lefts[ids], columns[ids]), gaps[ids] = fields, gap_sides
            ids, neighbours = ids[neighbours[:, 0] >= 0], neighbours[neighbours[:, 0] >= 0]
            thresholds[ids] = _between(*self.table.numbers[neighbours, columns[ids, None]].astype(np.float64).T)
        rights = np.where(lefts == LEAF, LEAF, lefts + 1)
        return Nodes.in_order(lefts, rights, columns, thresholds, gaps, listed, counts, rows)


def _between(below: Floats, above: Floats) -> Floats:
    """Halfway, unless that rounds to the number above. Only infinity parts the numbers from the gaps."""
    halfway = below / 2 + above / 2
    return np.where(np.isnan(above), np.inf, np.where((below <= halfway) & (halfway < above), halfway, below))
