"""Exact search: try the coarsest sketch first, and pass on the queries for which it is too coarse."""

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
from fastclf.kernels.knn.scorers import Bounds, Gaps, Scorer, Squares
from fastclf.kernels.knn.shortlist import Shortlists, empty_shortlists
from fastclf.kernels.knn.tree import MAX_DEPTH, node_boxes, tree_order, walk
from fastclf.kernels.simd import lanes
from fastclf.kernels.threads import blocks, map_blocks, parallel_map, thread_count
from fastclf.models.knn.pruning import BoundQuantiser, best_directions, may_pay
from fastclf.models.knn.quantisers import (
    CodeQuantiser,
    FloatQuantiser,
    GapQuantiser,
    ProductQuantiser,
    Quantiser,
    every_row,
    interleave,
)

Found = tuple[Floats, Integers, Booleans]
"""Distances, training rows, and for each query whether they are final."""

MEASURE_COST = 40
"""Measuring a row exactly costs about as much as scoring this many with a finer sketch."""

TASK_BYTES = 1 << 18
"""Sketches and shortlists of one task's queries: half of a second-level cache."""

TASK_WORK = 1 << 30
"""Bytes of sketch scored by one task: a tenth of a second at most, so that Ctrl-C gets through."""

LIST_ROWS = 1 << 18
"""Places in the shortlists of one task, when they are long."""

SHARED_WORK = 1 << 21
"""Below this many bytes scored, waking another thread costs more than it saves."""


def tree_pays(n_rows: int, n_numbers: int) -> bool:
    """Measured on normal rows: the two cross at about 30,000 rows of 6 columns and 500,000 of 8."""
    return n_rows >= 8 * 4 ** max(n_numbers, 5)


class _Scan:
    """The training rows as one kind of sketch, all of which are scored for every query."""

    def __init__(self, sketcher: Quantiser, table: Table, rows: Integers) -> None:
        self.sketcher, self.rows = sketcher, rows
        self.panels = interleave(partial(sketcher.rows, table), rows, lanes(sketcher.dtype), sketcher)

    def plan(self, queries: Table, room: int) -> tuple[Integers, list[tuple[slice, slice]]]:
        """An order of the queries, and tasks: a slice of that order with a slice of the panels."""
        height = self.sketcher.height
        n_tiles, everything = -(-len(queries) // height), slice(0, len(self.panels))
        n_threads = min(thread_count(), 1 + n_tiles * self.panels.nbytes // SHARED_WORK)
        if n_tiles < n_threads:  # too few queries to share out, so share the training rows
            shards = blocks(len(self.panels), -(-len(self.panels) // n_threads))
            return every_row(queries), [(slice(0, len(queries)), shard) for shard in shards]
        tile_bytes = height * (self.sketcher.width * self.sketcher.dtype.itemsize + 8 * room)
        # Eight tiles are enough to pay for reading the panels from memory, if their lists fit there.
        most = max(min(TASK_BYTES // tile_bytes, TASK_WORK // self.panels.nbytes), min(8, 1 + LIST_ROWS // room))
        n_tasks = n_threads * -(-n_tiles // (most * n_threads))
        return every_row(queries), [
            (rows, everything) for rows in blocks(len(queries), height * -(-n_tiles // n_tasks))
        ]

    def run(self, scorer: Scorer, shard: slice, sketch: Array, lists: Shortlists) -> None:
        tiles = interleave(sketch.__getitem__, np.arange(len(sketch)), self.sketcher.height, self.sketcher)
        if isinstance(scorer, Bounds):  # positions count from the start of the shard
            scorer = scorer._replace(rows=scorer.rows[shard.start * self.panels.shape[2] :])
        scan(scorer, self.panels[shard], tiles, lists)


class _Tree:
    """The training rows as float sketches in a k-d tree."""

    TASK_QUERIES = 2048

    def __init__(self, sketcher: FloatQuantiser, table: Table, rows: Integers) -> None:
        order = self._order(sketcher, table, rows)
        self.sketcher, self.rows = sketcher, order if len(rows) == len(table) else rows[order]
        self.panels = interleave(partial(sketcher.rows, table), self.rows, lanes(sketcher.dtype), sketcher)
        self.boxes = node_boxes(self.panels, len(rows), sketcher.width)

    @staticmethod
    def _order(sketcher: FloatQuantiser, table: Table, rows: Integers) -> Integers:
        points = scratch((len(rows), sketcher.width), sketcher.dtype)
        map_blocks(
            lambda block: np.copyto(points[block], sketcher.rows(table, rows[block])), len(rows), 8 * sketcher.width
        )
        return tree_order(points)

    def plan(self, queries: Table, room: int) -> tuple[Integers, list[tuple[slice, slice]]]:
        """As `_Scan.plan`. Queries that are near each other come together, and find their leaves cached."""
        order = self._order(self.sketcher, queries, every_row(queries))
        size = min(self.TASK_QUERIES, max(64, len(queries) // (2 * thread_count())), 1 + LIST_ROWS // room)
        return order, [(rows, slice(0, len(self.panels))) for rows in blocks(len(queries), size)]

    def run(self, scorer: Scorer, shard: slice, sketch: Array, lists: Shortlists) -> None:
        assert isinstance(scorer, Squares | Gaps)
        walk(scorer, self.panels, self.boxes, sketch, lists, np.empty((MAX_DEPTH, 2)))


class Index:
    """The training rows, ready to be searched.

    Parameters
    ----------
    use_tree : bool or None
        Whether to search a k-d tree, where the metric allows one. None decides by the table's shape.
    """

    def __init__(self, metric: Metric, table: Table, use_tree: bool | None = None) -> None:
        self.metric, self.table = metric, table
        rows, next_copy = find_copies(table.numbers, table.codes)
        self.n_distinct, self.originals = len(rows), Originals(metric, table.numbers, table.codes, next_copy)
        self._products = cache(partial(ProductQuantiser, metric, table))
        self._shuffled: Integers | None = None
        """The distinct rows, if they are scanned by their products."""
        self._pruned: dict[int, _Scan | None] = {}
        self._n_asked = 0
        self.stages = [cache(stage) for stage in self._stages(rows, use_tree)]

    def _stages(self, rows: Integers, use_tree: bool | None) -> list[Callable[[], _Scan | _Tree]]:
        """The ways to search, from coarse to fine. Each is built only if a query gets as far."""
        metric, table = self.metric, self.table
        if not (table.numbers.size or metric.averaged or np.ptp(metric.code_weights)):
            return [lambda: _Scan(CodeQuantiser(table), table, rows)]

        def floats(layout: type[_Scan | _Tree], rows: Integers, dtype: type[np.floating]) -> _Scan | _Tree:
            return layout(FloatQuantiser(metric, table, dtype), table, rows)

        dtypes: list[Any] = [np.float32, np.float64] if FloatQuantiser.fits_float32(metric, table) else [np.float64]
        if use_tree is None:
            use_tree = tree_pays(len(rows), table.numbers.shape[1])
        if use_tree and not (table.codes.size or metric.averaged):
            return [partial(floats, _Tree, rows, dtype) for dtype in dtypes]
        # In sorted rows, one after another would be the nearest so far. Shuffled, few are.
        rows = np.random.default_rng(0).permutation(rows)
        fine = [partial(floats, _Scan, rows, dtype) for dtype in dtypes]
        if metric.squared:
            self._shuffled, products = rows, self._products  # a stage that held `self` would keep it from being freed
            return [lambda: _Scan(products(), table, rows), *fine]
        if not metric.averaged and GapQuantiser.fits(table):
            return [lambda: _Scan(GapQuantiser(metric, table), table, rows), *fine]
        return [*fine]

    def _pruning(self, queries: Table, k: int) -> _Scan | None:
        """A first stage that prunes, once there have been queries enough, and if a sample shows that it pays."""
        self._n_asked += len(queries)
        rows, band = self._shuffled, k.bit_length() // 2
        if rows is None or not may_pay(len(rows), self.table.numbers.shape[1], self._n_asked, k):
            return None
        if band not in (known := self._pruned):
            directions = best_directions(self._products(), self.table, rows, queries, k)
            sketcher = None if directions is None else BoundQuantiser(self._products(), directions, self.table, rows)
            self._pruned = known = {band: None if sketcher is None else _Scan(sketcher, self.table, rows)}
        return known[band]

    @cached_property
    def _has_coarse_products(self) -> bool:
        return self._shuffled is not None and self._products().is_coarse(self.table, self._shuffled)

    def _attempts(self, queries: Table, k: int) -> list[tuple[Callable[[], _Scan | _Tree], int]]:
        """Each stage with the room for its shortlists: short, then as long as pays, then unbounded."""
        short = 2 * k + 64
        long, unbounded = 4 * short + self.n_distinct // MEASURE_COST, short + self.n_distinct
        stages: list[Callable[[], _Scan | _Tree]] = [*self.stages]
        if pruning := self._pruning(queries, k):  # it ends with the scores of the first stage, and so replaces it
            stages[0] = lambda: pruning
        elif self._has_coarse_products:
            del stages[0]
        # Among few rows, a finer sketch of them all costs less than measuring a long list.
        retried = stages[self.n_distinct < 2 * short * MEASURE_COST : -1]
        return [(stages[0], short), *((stage, long) for stage in retried), (stages[-1], unbounded)]

    def search(self, queries: Table, k: int) -> tuple[Floats, Integers]:
        """Each query's K nearest rows, ordered by (distance, row), and their distances."""
        distances, neighbours = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        waiting = np.arange(len(queries))
        for build, room in self._attempts(queries, k):
            if not len(waiting):
                break
            stage, batch = build(), queries if len(waiting) == len(queries) else queries[waiting]
            order, tasks = stage.plan(batch, room)
            parts = parallel_map(partial(self._task, stage, batch, order, k, room), tasks)
            if len(tasks) > 1 and tasks[0][0] == tasks[1][0]:
                tasks, parts = tasks[:1], [_merge_shards(parts, k)]
            waiting = waiting[order]
            for (rows, _), part in zip(tasks, parts, strict=True):
                distances[waiting[rows]], neighbours[waiting[rows]] = part[:2]
            waiting = np.sort(waiting[~np.concatenate([part[2] for part in parts])])
        return distances, neighbours

    def _task(
        self, stage: _Scan | _Tree, queries: Table, order: Integers, k: int, room: int, task: tuple[slice, slice]
    ) -> Found:
        batch, shard, n_lanes = queries[order[task[0]]], task[1], stage.panels.shape[2]
        rows = stage.rows[shard.start * n_lanes : shard.stop * n_lanes]
        sketch, scorer, representable = stage.sketcher.queries(batch)
        lists = empty_shortlists(representable, k, room, len(rows), stage.sketcher.dtype)
        stage.run(scorer, shard, sketch, lists)
        return *rank(self.originals, rows, batch.numbers, batch.codes, lists), lists.open[: len(batch)]


def _merge_shards(parts: list[Found], k: int) -> Found:
    """The K nearest overall, from the same queries' K nearest in each share of the rows."""
    distances, neighbours = nearest_of([part[:2] for part in parts], k)
    return distances, neighbours, np.all([part[2] for part in parts], axis=0)


def nearest_of(parts: Sequence[Sequence[Array]], k: int) -> list[Array]:
    """Each part has distances, rows, and any more fields of those rows. Gives the same of the K nearest in all."""
    fields = [np.hstack(field) for field in zip(*parts, strict=True)]
    nearest = np.lexsort((fields[1], fields[0]))[:, :k]
    return [np.take_along_axis(field, nearest, 1) for field in fields]
