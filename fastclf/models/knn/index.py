"""Exact nearest-neighbour search, in stages from the coarsest quantisation to the finest.

A stage scores a quantised (rounded) copy of the training rows, and keeps a shortlist of candidates for each query. A
query whose shortlist overflows, or that the stage cannot represent, is passed on to the next attempt. The copy is
stored in *panels*, with one row in each SIMD lane, and a *shard* is a slice of the panels.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers, scratch
from fastclf.data.table import Table
from fastclf.kernels.knn.copies import find_copies
from fastclf.kernels.knn.ranking import Originals, empty_slots, rank
from fastclf.kernels.knn.scan import scan
from fastclf.kernels.knn.scorers import LowerBoundScorer, Scorer, TreeScorer
from fastclf.kernels.knn.shortlist import Shortlists, empty_shortlists
from fastclf.kernels.knn.tree import MAX_DEPTH, node_boxes, tree_order, walk
from fastclf.kernels.simd import lanes
from fastclf.kernels.threads import blocks, map_blocks, parallel_map, thread_count
from fastclf.models.knn.byte_grid import ByteQuantiser, suits_bytes
from fastclf.models.knn.coordinates import every_row
from fastclf.models.knn.metric import Metric
from fastclf.models.knn.pruning import BoundQuantiser, best_directions, is_worth_testing
from fastclf.models.knn.quantisers import EuclideanQuantiser, FloatQuantiser, Quantiser, interleave

Found = tuple[Floats, Integers, Booleans]
"""Distances, training rows, and for each query whether they are final."""

EXACT_DISTANCE_COST = 40
"""One exact distance costs about as much as scoring this many rows with a finer quantisation."""

TASK_BYTES = 1 << 18
"""The bytes for one task's quantised queries and their shortlists: half of an L2 cache."""

TASK_WORK = 1 << 32
"""The bytes of quantised rows that one task scores: about a tenth of a second, so that Ctrl-C gets through."""

TASK_SHORTLIST_ROWS = 1 << 18
"""The total capacity of the shortlists of one task, when they are long."""

MIN_BYTES_PER_THREAD = 1 << 21
"""Below this many bytes scored, waking another thread costs more than it saves."""


MIN_BYTE_ROWS = 200
"""A scan of bytes needs so many training rows for each neighbour to make up for its longer shortlists."""

N_TRIAL_QUERIES = 24

BYTE_SCAN_COST = 0.55
"""The cost of a search that scans bytes, beside one that scans int16."""


def _band_of(k: int) -> int:
    """Return a number that is the same for values of K within a factor of 4, which share a choice of stage."""
    return k.bit_length() // 2


def _byte_capacity(k: int) -> int:
    return 32 * k + 512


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

    def plan(self, queries: Table, k: int, capacity: int) -> tuple[Integers, list[tuple[slice, slice]]]:
        """Return an order of the queries, and the tasks. A task is a slice of that order and a slice of the panels."""
        height = self.quantiser.height
        n_tiles = -(-len(queries) // height)
        all_panels = slice(0, len(self.panels))
        n_threads = min(thread_count(), 1 + n_tiles * self.panels.nbytes // MIN_BYTES_PER_THREAD)
        if n_tiles < n_threads:  # too few queries to divide among the threads, so divide the training rows
            shards = blocks(len(self.panels), -(-len(self.panels) // n_threads))
            return every_row(queries), [(slice(0, len(queries)), shard) for shard in shards]
        tile_bytes = height * (self.quantiser.width * self.quantiser.dtype.itemsize + 8 * min(capacity, 2 * k + 64))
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

    def plan(self, queries: Table, k: int, capacity: int) -> tuple[Integers, list[tuple[slice, slice]]]:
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
        assert isinstance(scorer, TreeScorer)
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
        rows, next_copy = find_copies(table.stored_numbers, table.codes)
        self._zero_rows = np.empty(0, np.int64)
        """The rows that have no coordinates, such as zero vectors under the cosine metric. They are not scanned."""
        if (is_zero := metric.points_nowhere(table)) is not None:
            self._zero_rows = np.flatnonzero(is_zero)
            rows = rows[~is_zero[rows]]
        self.n_distinct = len(rows)
        self.originals = Originals.of(table.stored_numbers, table.codes, next_copy)
        # A builder that held `self` would keep it from being freed.
        self._products = cache(lambda: EuclideanQuantiser(metric.coordinates(table), table))
        self._shuffled: Integers | None = None
        """The distinct rows in shuffled order, if they are scanned by dot products."""
        self._pruned: dict[int, _Scan | None] = {}
        """The pruning stage for the latest range of K, or None if pruning is not worthwhile there."""
        self._bytes_suffice: dict[int, bool] = {}
        """By range of K, whether a scan of bytes leaves short enough shortlists."""
        self._n_queries_seen = 0
        self.stages = [cache(stage) for stage in self._stages(rows, use_tree)]

    def _stages(self, rows: Integers, use_tree: bool | None) -> list[Callable[[], _Scan | _Tree]]:
        """Return a builder for each stage, from coarse to fine. A stage is built only if a query reaches it."""
        metric, table = self.metric, self.table
        integers = self._products if metric.is_euclidean else metric.integer_quantiser(table)
        if integers and metric.counts_codes():
            return [lambda: _Scan(integers(), table, rows)]

        def floats(layout: type[_Scan | _Tree], rows: Integers, dtype: type[np.floating]) -> _Scan | _Tree:
            return layout(metric.float_quantiser(table, dtype), table, rows)

        if use_tree is None:
            use_tree = is_tree_faster(len(rows), table.stored_numbers.shape[1])
        if use_tree and metric.has_tree and not table.codes.size:
            return [partial(floats, _Tree, rows, dtype) for dtype in metric.float_types(table)]
        # If the rows were sorted, each in turn could be the nearest so far and be shortlisted. Shuffled, few are.
        rows = np.random.default_rng(0).permutation(rows)
        if metric.is_euclidean:
            self._shuffled = rows
        fine = [partial(floats, _Scan, rows, dtype) for dtype in metric.float_types(table)]
        return [lambda: _Scan(integers(), table, rows), *fine] if integers else [*fine]

    @cached_property
    def _byte_stage(self) -> _Scan:
        assert self._shuffled is not None
        quantiser = ByteQuantiser(self.metric.coordinates(self.table), self.table, self._shuffled)
        return _Scan(quantiser, self.table, self._shuffled)

    def _starts_with_bytes(self, n_queries: int, k: int) -> bool:
        """Tell whether to scan bytes first. A few training rows, as queries, show whether bytes are fine enough."""
        rows = self._shuffled
        n_columns = self.table.stored_numbers.shape[1]
        if rows is None or not suits_bytes(n_columns, n_queries) or len(rows) < MIN_BYTE_ROWS * k:
            return False
        if _band_of(k) not in self._bytes_suffice:
            trial = self.table[rows[:N_TRIAL_QUERIES]]
            is_final = self._attempt(self._byte_stage, trial, k + 1, _byte_capacity(k) // 4)[2]
            self._bytes_suffice[_band_of(k)] = bool(is_final.mean() >= 0.75)
            if not any(self._bytes_suffice.values()):
                vars(self).pop("_byte_stage", None)
        return self._bytes_suffice[_band_of(k)]

    def _pruning_stage(self, queries: Table, k: int, scans_bytes: bool) -> _Scan | None:
        """Return a first stage that prunes rows by lower bounds, or None.

        There is one once enough queries have been seen, and if a sample shows that it saves time.
        """
        self._n_queries_seen += len(queries)
        rows = self._shuffled
        k_band = _band_of(k)
        n_columns = self.table.stored_numbers.shape[1]
        if rows is None or not is_worth_testing(len(rows), n_columns, self._n_queries_seen, k, scans_bytes):
            return None
        if k_band not in (known := self._pruned):
            scan_cost = BYTE_SCAN_COST if scans_bytes else 1
            directions = best_directions(self._products(), self.table, rows, queries, k, scan_cost)
            quantiser = None if directions is None else BoundQuantiser(self._products(), directions, self.table, rows)
            self._pruned = known = {k_band: None if quantiser is None else _Scan(quantiser, self.table, rows)}
        return known[k_band]

    @cached_property
    def _has_coarse_products(self) -> bool:
        return self._shuffled is not None and self._products().is_coarse(self.table, self._shuffled)

    def _attempts(self, queries: Table, k: int) -> Iterator[tuple[_Scan | _Tree, int]]:
        """Yield the stages to try, each with its shortlist capacity: short, then long, then unbounded."""
        short = 2 * k + 64
        long = 4 * short + self.n_distinct // EXACT_DISTANCE_COST
        unbounded = short + self.n_distinct
        stages: list[Callable[[], _Scan | _Tree]] = [*self.stages]
        starts_with_bytes = self._starts_with_bytes(len(queries), k)
        if pruning := self._pruning_stage(queries, k, starts_with_bytes):
            stages[0] = lambda: pruning  # it ends with the scores of the first stage, and so replaces it
        elif starts_with_bytes:
            yield self._byte_stage, _byte_capacity(k)
            yield self._byte_stage, long + _byte_capacity(k)
        if not pruning and self._has_coarse_products:
            del stages[0]
        yield stages[0](), short
        # With few rows, a finer scan of them all costs less than the exact distances of a long list.
        has_few_rows = self.n_distinct < 2 * short * EXACT_DISTANCE_COST
        for stage in stages[1:-1] if has_few_rows else stages[:-1]:
            yield stage(), long
        yield stages[-1](), unbounded

    def search(self, queries: Table, k: int) -> tuple[Floats, Integers]:
        """Return the distances and indices of each query's K nearest rows, sorted by (distance, row)."""
        distances, neighbours = empty_slots(len(queries), k)
        is_zero = self.metric.points_nowhere(queries)
        pending = np.arange(len(queries)) if is_zero is None else np.flatnonzero(~is_zero)
        attempts = self._attempts(queries, k)
        while len(pending) and self.n_distinct:
            stage, capacity = next(attempts)
            batch = queries if len(pending) == len(queries) else queries[pending]
            distances[pending], neighbours[pending], is_final = self._attempt(stage, batch, k, capacity)
            pending = pending[~is_final]
        if len(self._zero_rows):
            zero_rows = np.tile(self._zero_rows[:k], (len(queries), 1))
            distances, neighbours = nearest_of([(distances, neighbours), (np.ones(zero_rows.shape), zero_rows)], k)
        if is_zero is not None:
            distances[is_zero], neighbours[is_zero] = 1, np.arange(k)
        return distances, neighbours

    def _attempt(self, stage: _Scan | _Tree, queries: Table, k: int, capacity: int) -> Found:
        """Search in one stage, with shortlists of this capacity."""
        order, tasks = stage.plan(queries, k, capacity)
        parts = parallel_map(partial(self._task, stage, queries, order, k, capacity), tasks)
        if len(tasks) > 1 and tasks[0][0] == tasks[1][0]:  # the tasks divided the training rows and not the queries
            return _merge_shards(parts, k)
        found = [np.concatenate(field) for field in zip(*parts, strict=True)]
        if isinstance(stage, _Tree):
            for field in found:
                field[order] = field.copy()
        return found[0], found[1], found[2]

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
        return *rank(self.metric.formula, self.originals, rows, batch.numbers, batch.codes, lists), lists.open[
            : len(batch)
        ]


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
