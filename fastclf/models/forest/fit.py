"""Grow the trees of a forest, one on each thread."""

import threading
from collections.abc import Sequence

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.limits import memory_bytes
from fastclf.core.progress import Progress
from fastclf.errors import FitError
from fastclf.kernels.threads import parallel_map, thread_count
from fastclf.kernels.tree.grower import Grower
from fastclf.models.base import Dataset
from fastclf.models.forest.bootstrap import Bootstrap
from fastclf.models.forest.ranks import RankedTable
from fastclf.models.tree.class_counts import ClassCounts
from fastclf.models.tree.columns import table_indices
from fastclf.models.tree.limits import Limits, x_log_x_table
from fastclf.models.tree.model import Tree, code_counts
from fastclf.models.tree.nodes import LEAF, NO_ROW, Nodes, thresholds_between

MEMORY_PER_TREE_BYTE = 3
"""Prediction and saving each need a further copy of the trees, so a forest must fit in memory this many times."""

MIN_TREE_BYTES = 1000
"""What even a single leaf takes, as Python objects."""

THREAD_BYTES_PER_ROW = 150
"""The scratch buffers of one thread, for each row of the table."""

MAX_TABLE_WEIGHT_PER_ROW = 4
"""Entropy looks up x log x in a table while a tree's total weight is within this multiple of the rows."""


class _StoppedError(Exception):
    """Another thread has failed or has been interrupted, and its exception is the one to raise."""


def grow_trees(
    training: Dataset,
    limits: Limits,
    bootstrap: Bootstrap,
    indices: range,
    progress: Progress | None,
) -> list[Tree]:
    """Return the trees with these indices, which are the last of the forest."""
    forest = _ForestGrower(training, limits, bootstrap)
    trees: dict[int, Tree] = {}
    lock = threading.Lock()
    n_bytes = 0

    def grow(index: int) -> None:
        nonlocal n_bytes
        try:
            tree = forest.grow_tree(index)
            with lock:
                trees[index] = tree
                n_bytes += MIN_TREE_BYTES + tree.nodes.nbytes
                forest.refuse_too_large(n_bytes / len(trees), indices.stop)
                if progress:
                    progress(f"{len(trees):,} of {len(indices):,} trees", len(trees) / len(indices))
        except _StoppedError:
            pass
        except BaseException:
            forest.is_stopped = True
            raise

    forest.refuse_too_large(MIN_TREE_BYTES, indices.stop)
    try:
        parallel_map(grow, indices)
    finally:
        forest.is_stopped = True  # Ctrl-C may come while this thread only waits for the others
    return [trees[index] for index in indices]


class _ForestGrower:
    """What the threads share."""

    def __init__(self, training: Dataset, limits: Limits, bootstrap: Bootstrap) -> None:
        self.rows = training.rows
        self.n_classes = len(training.classes)
        self.limits = limits
        self.bootstrap = bootstrap
        self.ranked = RankedTable.of(training.schema, self.rows, limits.min_samples_level)
        self.table_indices = table_indices(training.schema)
        self.code_counts = code_counts(training.schema)
        self.max_weight = bootstrap.n_draws or len(self.rows)
        self.x_log_x = None
        if limits.criterion == "entropy" and self.max_weight <= MAX_TABLE_WEIGHT_PER_ROW * len(self.rows):
            self.x_log_x = x_log_x_table(self.max_weight)
        table = self.rows.table
        self.working_bytes = table.numbers.nbytes + table.codes.nbytes + self.ranked.keys.nbytes
        self.working_bytes += THREAD_BYTES_PER_ROW * len(table) * thread_count()
        self.memory_bytes = memory_bytes()
        self.idle_growers: list[Grower] = []
        self.is_stopped = False

    def refuse_too_large(self, bytes_per_tree: float, n_trees: int) -> None:
        needed = self.working_bytes + MEMORY_PER_TREE_BYTE * bytes_per_tree * n_trees
        if needed > self.memory_bytes:
            raise FitError(
                f"A forest of {n_trees:,} trees would need about {needed / 1e9:,.1f} GB of memory, and there is "
                f"{self.memory_bytes / 1e9:,.1f} GB. Raise min_samples_leaf, lower n_estimators or max_samples, "
                "or train on fewer rows (--sample)."
            )

    def _check_stopped(self) -> None:
        """The kernel calls this every so often. Running Python code is also what lets Ctrl-C raise its exception."""
        if self.is_stopped:
            raise _StoppedError

    def grow_tree(self, index: int) -> Tree:
        sample = self.bootstrap.sample(index)
        try:
            grower = self.idle_growers.pop()
        except IndexError:
            grower = Grower(self.ranked, self.n_classes, self.limits.max_features)
        grown = grower.grow(
            rows=sample.rows.astype(np.uint32),
            labels=self.rows.targets.take(sample.rows),
            weights=sample.weights,
            x_log_x=self.x_log_x if sample.has_whole_weights else None,
            rules=self.limits.rules(sample.weights.sum()),
            seed=sample.column_seed,
            check_interrupt=self._check_stopped,
        )
        nodes = self._nodes(*grown, sample.weight_unit)
        self.idle_growers.append(grower)
        return Tree(nodes, self.code_counts, self.limits.criterion, smoothing=0.0).pruned(self.limits.ccp_alpha)

    def _nodes(self, records: Array, classes: Integers, counts: Floats, left_codes: Integers, unit: float) -> Nodes:
        """Convert the output of `Grower.grow`."""
        lefts = records["left"].astype(np.int64)
        columns = self.table_indices[records["column"]]
        has_threshold = (lefts != LEAF) & (columns < self.rows.table.numbers.shape[1])
        adjacent_rows = np.where(has_threshold[:, None], records["adjacent_rows"], NO_ROW)
        return Nodes.in_order(
            lefts=lefts,
            rights=np.where(lefts == LEAF, LEAF, lefts + 1),
            columns=columns,
            thresholds=thresholds_between(self.rows.table.numbers, adjacent_rows, columns),
            missing_go_left=records["missing_go_left"] != 0,
            has_missing=records["has_missing"] != 0,
            left_levels=np.column_stack([np.arange(len(records)).repeat(records["n_left_codes"]), left_codes]),
            counts=ClassCounts(np.append(records["first_class"], len(classes)), classes, counts * unit, self.n_classes),
            rows=(records["stop"] - records["start"]).astype(np.int64),
        )


def out_of_bag_probabilities(trees: Sequence[Tree], bootstrap: Bootstrap, n_classes: int) -> Floats:
    """Return each training row's mean probabilities from the trees that did not draw it; NaN if all of them did."""
    table = bootstrap.training.table
    totals = np.zeros((len(table), n_classes))
    n_trees = np.zeros((len(table), 1))
    for index, tree in enumerate(trees):
        rows = np.delete(np.arange(len(table)), bootstrap.sample(index).rows)
        uncached = Tree(tree.nodes, tree.code_counts, tree.criterion, tree.smoothing)  # its caches go when it does
        totals[rows] += uncached.probabilities(table[rows])
        n_trees[rows] += 1
    return totals / np.where(n_trees > 0, n_trees, np.nan)
