"""Exact nearest-neighbour search, in stages from the coarsest quantisation to the finest.

A stage scores a quantised (rounded) copy of the training rows, and keeps a shortlist of candidates for each query. A
query whose shortlist overflows, or that the stage cannot represent, is passed on to the next attempt. The copy is
stored in *panels*, with one row in each SIMD lane, and a *shard* is a slice of the panels.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers, scratch
from fastclf.data.table import Table
from fastclf.kernels.knn.copies import find_copies
from fastclf.kernels.knn.distance import Metric
from fastclf.kernels.knn.ranking import Originals, rank
from fastclf.kernels.knn.scan import scan
from fastclf.kernels.knn.scorers import EuclideanScorer, LowerBoundScorer, ManhattanScorer, Scorer
from fastclf.kernels.knn.shortlist import Shortlists, empty_shortlists
from fastclf.kernels.knn.tree import MAX_DEPTH, node_boxes, tree_order, walk
from fastclf.kernels.simd import lanes
from fastclf.kernels.threads import blocks, map_blocks, parallel_map, thread_count
from fastclf.models.knn.pruning import BoundQuantiser, best_directions, is_worth_testing
from fastclf.models.knn.quantisers import (
    CodeQuantiser,
    EuclideanQuantiser,
    FloatQuantiser,
    ManhattanQuantiser,
    Quantiser,
    every_row,
    interleave,
)

Found = tuple[Floats, Integers, Booleans]
"""Distances, training rows, and for each query whether they are final."""

EXACT_DISTANCE_COST = 40
"""One exact distance costs about as much as scoring this many rows with a finer quantisation."""

TASK_BYTES = 1 << 18
"""The bytes for one task's quantised queries and their shortlists: half of an L2 cache."""

TASK_WORK = 1 << 30
"""The bytes of quantised rows that one task scores: a tenth of a second at most, so that Ctrl-C gets through."""

TASK_SHORTLIST_ROWS = 1 << 18
"""The total capacity of the shortlists of one task, when they are long."""

MIN_BYTES_PER_THREAD = 1 << 21
"""Below this many bytes scored, waking another thread costs more than it saves."""


def is_tree_faster(n_rows: int, n_numbers: int) -> bool:
    """Return whether a k-d tree should be faster than brute force.

    On normally distributed rows, the two break even at about 30,000 rows of 6 columns and 500,000 rows of 8.
    """
    return n_rows >= 8 * 4 ** max(n_numbers, 5)


class _Scan:
    """A brute-force stage, which scores every quantised training row for every query."""

    def __init__(self, quantiser: Quantiser, table: Table, rows: Integers) -> None:
        self.quantiser = quantiser
        self.rows = rows
        self.panels = interleave(partial(quantiser.rows, table), rows, lanes(quantiser.dtype), quantiser)

    def plan(self, queries: Table, capacity: int) -> tuple[Integers, list[tuple[slice, slice]]]:
        """Return an order of the queries, and the tasks. A task is a slice of that order and a slice of the panels."""
        height = self.quantiser.height
        n_tiles = -(-len(queries) // height)
        all_panels = slice(0, len(self.panels))
        n_threads = min(thread_count(), 1 + n_tiles * self.panels.nbytes // MIN_BYTES_PER_THREAD)
        if n_tiles < n_threads:  # too few queries to divide among the threads, so divide the training rows
            shards = blocks(len(self.panels), -(-len(self.panels) // n_threads))
            return every_row(queries), [(slice(0, len(queries)), shard) for shard in shards]
        tile_bytes = height * (self.quantiser.width * self.quantiser.dtype.itemsize + 8 * capacity)
        # Eight tiles are enough to pay for reading the panels from memory, if their lists fit there.
        max_tiles = max(
            min(TASK_BYTES // tile_bytes, TASK_WORK // self.panels.nbytes), min(8, 1 + TASK_SHORTLIST_ROWS // capacity)
        )
        n_tasks = n_threads * -(-n_tiles // (max_tiles * n_threads))
        return every_row(queries), [
            (rows, all_panels) for rows in blocks(len(queries), height * -(-n_tiles // n_tasks))
        ]

    def run(self, scorer: Scorer, shard: slice, quantised: Array, lists: Shortlists) -> None:
        """Fill the shortlists of the quantised queries from one shard."""
        tiles = interleave(quantised.__getitem__, np.arange(len(quantised)), self.quantiser.height, self.quantiser)
        if isinstance(scorer, LowerBoundScorer):  # positions count from the start of the shard
            scorer = scorer._replace(rows=scorer.rows[shard.start * self.panels.shape[2] :])
        scan(scorer, self.panels[shard], tiles, lists)


class _Tree:
    """A stage that searches a k-d tree of the training rows, rounded to floats."""

    TASK_QUERIES = 2048

    def __init__(self, quantiser: FloatQuantiser, table: Table, rows: Integers) -> None:
        order = self._order(quantiser, table, rows)
        self.quantiser = quantiser
        self.rows = order if len(rows) == len(table) else rows[order]
        self.panels = interleave(partial(quantiser.rows, table), self.rows, lanes(quantiser.dtype), quantiser)
        self.boxes = node_boxes(self.panels, len(rows), quantiser.width)

    @staticmethod
    def _order(quantiser: FloatQuantiser, table: Table, rows: Integers) -> Integers:
        points = scratch((len(rows), quantiser.width), quantiser.dtype)
        map_blocks(
            lambda block: np.copyto(points[block], quantiser.rows(table, rows[block])), len(rows), 8 * quantiser.width
        )
        return tree_order(points)

    def plan(self, queries: Table, capacity: int) -> tuple[Integers, list[tuple[slice, slice]]]:
        """Return an order of the queries, and the tasks. A task is a slice of that order, with all the panels.

        The order brings nearby queries together, so that they find their leaves in the cache.
        """
        order = self._order(self.quantiser, queries, every_row(queries))
        size = min(
            self.TASK_QUERIES, max(64, len(queries) // (2 * thread_count())), 1 + TASK_SHORTLIST_ROWS // capacity
        )
        return order, [(rows, slice(0, len(self.panels))) for rows in blocks(len(queries), size)]

    def run(self, scorer: Scorer, shard: slice, quantised: Array, lists: Shortlists) -> None:
        """Fill the shortlists of the quantised queries from the whole tree."""
        assert isinstance(scorer, EuclideanScorer | ManhattanScorer)
        walk(scorer, self.panels, self.boxes, quantised, lists, np.empty((MAX_DEPTH, 2)))


class Index:
    """The training rows, prepared for exact nearest-neighbour search.

    Parameters
    ----------
    metric : Metric
        The distance to search by.
    table : Table
        The training rows.
    use_tree : bool or None
        Whether to search a k-d tree, where the metric allows one. None decides by the table's shape.
    """

    def __init__(self, metric: Metric, table: Table, use_tree: bool | None = None) -> None:
        self.metric = metric
        self.table = table
        rows, next_copy = find_copies(table.numbers, table.codes)
        self.n_distinct = len(rows)
        self.originals = Originals(metric, table.numbers, table.codes, next_copy)
        self._products = cache(partial(EuclideanQuantiser, metric, table))
        self._shuffled: Integers | None = None
        """The distinct rows in shuffled order, if they are scanned by dot products."""
        self._pruned: dict[int, _Scan | None] = {}
        """The pruning stage for the latest range of K, or None if pruning is not worthwhile there."""
        self._n_queries_seen = 0
        self.stages = [cache(stage) for stage in self._stages(rows, use_tree)]

    def _stages(self, rows: Integers, use_tree: bool | None) -> list[Callable[[], _Scan | _Tree]]:
        """Return a builder for each stage, from coarse to fine. A stage is built only if a query reaches it."""
        metric, table = self.metric, self.table
        if not (table.numbers.size or metric.averaged or np.ptp(metric.code_weights)):
            return [lambda: _Scan(CodeQuantiser(table), table, rows)]

        def floats(layout: type[_Scan | _Tree], rows: Integers, dtype: type[np.floating]) -> _Scan | _Tree:
            return layout(FloatQuantiser(metric, table, dtype), table, rows)

        dtypes: list[Any] = [np.float32, np.float64] if FloatQuantiser.fits_float32(metric, table) else [np.float64]
        if use_tree is None:
            use_tree = is_tree_faster(len(rows), table.numbers.shape[1])
        if use_tree and not (table.codes.size or metric.averaged):
            return [partial(floats, _Tree, rows, dtype) for dtype in dtypes]
        # If the rows were sorted, each in turn could be the nearest so far and be shortlisted. Shuffled, few are.
        rows = np.random.default_rng(0).permutation(rows)
        fine = [partial(floats, _Scan, rows, dtype) for dtype in dtypes]
        if metric.squared:
            self._shuffled = rows
            products = self._products  # a stage that held `self` would keep it from being freed
            return [lambda: _Scan(products(), table, rows), *fine]
        if not metric.averaged and ManhattanQuantiser.fits(table):
            return [lambda: _Scan(ManhattanQuantiser(metric, table), table, rows), *fine]
        return [*fine]

    def _pruning_stage(self, queries: Table, k: int) -> _Scan | None:
        """Return a first stage that prunes rows by lower bounds, or None.

        There is one once enough queries have been seen, and if a sample shows that it saves time.
        """
        self._n_queries_seen += len(queries)
        rows = self._shuffled
        k_band = k.bit_length() // 2  # values of K within a factor of 4 use the same stage
        if rows is None or not is_worth_testing(len(rows), self.table.numbers.shape[1], self._n_queries_seen, k):
            return None
        if k_band not in (known := self._pruned):
            directions = best_directions(self._products(), self.table, rows, queries, k)
            quantiser = None if directions is None else BoundQuantiser(self._products(), directions, self.table, rows)
            self._pruned = known = {k_band: None if quantiser is None else _Scan(quantiser, self.table, rows)}
        return known[k_band]

    @cached_property
    def _has_coarse_products(self) -> bool:
        return self._shuffled is not None and self._products().is_coarse(self.table, self._shuffled)

    def _attempts(self, queries: Table, k: int) -> list[tuple[Callable[[], _Scan | _Tree], int]]:
        """Return the stages to try, each with its shortlist capacity: short, then long, then unbounded."""
        short = 2 * k + 64
        long = 4 * short + self.n_distinct // EXACT_DISTANCE_COST
        unbounded = short + self.n_distinct
        stages: list[Callable[[], _Scan | _Tree]] = [*self.stages]
        if pruning := self._pruning_stage(queries, k):  # it ends with the scores of the first stage, and so replaces it
            stages[0] = lambda: pruning
        elif self._has_coarse_products:
            del stages[0]
        # With few rows, a finer scan of them all costs less than the exact distances of a long list.
        has_few_rows = self.n_distinct < 2 * short * EXACT_DISTANCE_COST
        retried = stages[1:-1] if has_few_rows else stages[:-1]
        return [(stages[0], short), *((stage, long) for stage in retried), (stages[-1], unbounded)]

    def search(self, queries: Table, k: int) -> tuple[Floats, Integers]:
        """Return the distances and indices of each query's K nearest rows, sorted by (distance, row)."""
        distances, neighbours = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        pending = np.arange(len(queries))
        for build, capacity in self._attempts(queries, k):
            if not len(pending):
                break
            stage = build()
            batch = queries if len(pending) == len(queries) else queries[pending]
            order, tasks = stage.plan(batch, capacity)
            parts = parallel_map(partial(self._task, stage, batch, order, k, capacity), tasks)
            if len(tasks) > 1 and tasks[0][0] == tasks[1][0]:
                # The tasks divided the training rows and not the queries.
                tasks = tasks[:1]
                parts = [_merge_shards(parts, k)]
            pending = pending[order]
            for (rows, _), (part_distances, part_neighbours, _) in zip(tasks, parts, strict=True):
                distances[pending[rows]] = part_distances
                neighbours[pending[rows]] = part_neighbours
            is_final = np.concatenate([part[2] for part in parts])
            pending = np.sort(pending[~is_final])
        return distances, neighbours

    def _task(
        self, stage: _Scan | _Tree, queries: Table, order: Integers, k: int, capacity: int, task: tuple[slice, slice]
    ) -> Found:
        """Search one shard of the training rows for one slice of the queries."""
        query_slice, shard = task
        batch = queries[order[query_slice]]
        n_lanes = stage.panels.shape[2]
        rows = stage.rows[shard.start * n_lanes : shard.stop * n_lanes]
        quantised, scorer, representable = stage.quantiser.queries(batch)
        lists = empty_shortlists(representable, k, capacity, len(rows), stage.quantiser.dtype)
        stage.run(scorer, shard, quantised, lists)
        return *rank(self.originals, rows, batch.numbers, batch.codes, lists), lists.open[: len(batch)]


def _merge_shards(parts: list[Found], k: int) -> Found:
    """Merge the same queries' K nearest rows in each shard into their K nearest overall."""
    distances, neighbours = nearest_of([part[:2] for part in parts], k)
    return distances, neighbours, np.all([part[2] for part in parts], axis=0)


def nearest_of(parts: Sequence[Sequence[Array]], k: int) -> list[Array]:
    """Merge several sets of neighbours of the same queries, keeping the K nearest.

    Each part holds distances, row indices, and any further arrays about those rows. The result holds the same arrays.
    """
    fields = [np.hstack(field) for field in zip(*parts, strict=True)]
    nearest = np.lexsort((fields[1], fields[0]))[:, :k]
    return [np.take_along_axis(field, nearest, 1) for field in fields]
