"""Store a table's chunks between the passes of an out-of-core fit: on this machine's disk, or on a cluster."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import chain, islice
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fastclf.core import spool
from fastclf.core.arrays import Array
from fastclf.core.spool import Spool
from fastclf.data.source_rows import renumbering
from fastclf.data.table import Table
from fastclf.io import chunks
from fastclf.kernels.threads import blocks, stream_map
from fastclf.models.sources import Batch, Items, Source

Item = TypeVar("Item")
Result = TypeVar("Result")


class Store(Items[Item]):
    """A sequence of items, such as frames or batches, in a fixed order. Functions run where the items are stored."""

    is_remote = False

    @abstractmethod
    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        """Apply a function to each item, and yield the results in order on this machine."""

    @abstractmethod
    def flat_map(
        self,
        function: Callable[[Item], Iterable[Result]],
        size_of: Callable[[Result], int],
        join: Callable[[list[Result]], Result] | None = None,
    ) -> "Store[Result]":
        """Return a new store of all the results that the function yields for each item.

        `size_of` gives a result's bytes. If `join` is given, it combines consecutive small results into one.
        """

    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """Apply a function to each item, and reduce the results in order with `merge`."""
        return reduce(merge, self.each(function))

    def apply_to_all(self, function: Callable[[list[Item]], Result]) -> Result:
        """Apply a function to the list of all items, which must fit in one machine's memory."""
        return function(list(self))


def coalesced(
    items: Iterable[Item], size_of: Callable[[Item], int], join: Callable[[list[Item]], Item] | None
) -> Iterator[Item]:
    """Join consecutive small items, since each has a fixed cost in every pass. Without `join`, change nothing."""
    run: list[Item] = []
    n_bytes = 0
    for item in items:
        run.append(item)
        n_bytes += size_of(item)
        if join is None or n_bytes >= chunks.CHUNK_CELLS:  # a full chunk takes at least a byte for each cell
            yield join(run) if join and len(run) > 1 else item
            run = []
            n_bytes = 0
    if run and join:
        yield join(run)


class OnDisk(Store[Item]):
    """A store on this machine. Its items stay in memory while they are small, and then move to a temporary file."""

    def __init__(self, items: Iterable[Item], size_of: Callable[[Item], int], memory_fraction: float = 1) -> None:
        self._spool = Spool[Item](memory_fraction)
        for item in items:
            self._spool.append(item, size_of(item))

    def __iter__(self) -> Iterator[Item]:
        return iter(self._spool)

    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        apply = map if len(self._spool) == 1 else stream_map
        return apply(lambda i: function(self._spool[i]), range(len(self._spool)))

    def flat_map(
        self,
        function: Callable[[Item], Iterable[Result]],
        size_of: Callable[[Result], int],
        join: Callable[[list[Result]], Result] | None = None,
    ) -> Store[Result]:
        def with_first_computed(item: Item) -> Iterator[Result]:
            """Compute the first result, which is usually the only one, on the calling thread.

            Any others are left lazy, because together they could fill the memory.
            """
            results = iter(function(item))
            return chain(list(islice(results, 1)), results)

        # The results of so large a store are unlikely to fit in memory, so they go straight to disk.
        is_large = self._spool.n_bytes > 16 * spool.MEMORY_BYTES
        results = coalesced(chain.from_iterable(self.each(with_first_computed)), size_of, join)
        return OnDisk(results, size_of, memory_fraction=0 if is_large else 1)


_StoredBatch: TypeAlias = tuple[Batch, Any, Any]
"""A batch in the smallest dtypes that lose nothing, and the original dtypes of its numbers and its targets."""


def _downcast(array: Array) -> Array:
    """Return non-negative integers in the smallest dtype that holds them, and floats as float32 if that is exact."""
    if array.dtype.kind != "f":
        return array.astype(np.min_scalar_type(array.max(initial=0)))
    with np.errstate(over="ignore", under="ignore"):
        narrow = array.astype(np.float32)
    differs = narrow != array
    return narrow if not differs.any() or np.array_equal(differs, np.isnan(array)) else array


def _compact(batch: Batch) -> _StoredBatch:
    numbers = batch.table.stored_numbers
    table = Table(
        numbers if numbers.itemsize <= 4 else _downcast(numbers), _downcast(batch.table.codes), batch.table.sparse
    )
    rows = None if batch.source_rows is None else _downcast(batch.source_rows)
    narrow = replace(batch, table=table, targets=_downcast(batch.targets), source_rows=rows)
    return narrow, batch.table.stored_numbers.dtype, batch.targets.dtype


def _restore(stored: _StoredBatch, widens_numbers: bool = True) -> Batch:
    """Return a stored batch in its original dtypes. Unless `widens_numbers`, its numbers may stay float32."""
    batch, number_type, target_type = stored
    numbers = (
        batch.table.stored_numbers.astype(number_type, copy=False) if widens_numbers else batch.table.stored_numbers
    )
    codes = batch.table.codes.astype(np.int32)
    targets = batch.targets.astype(target_type, copy=False)
    return replace(batch, table=Table(numbers, codes, batch.table.sparse), targets=targets)


def _joined(items: list[_StoredBatch]) -> _StoredBatch:
    return _compact(Batch.joined(map(_restore, items)))


def _size_of(stored: _StoredBatch) -> int:
    batch = stored[0]
    table = batch.table
    arrays = (
        table.stored_numbers,
        table.codes,
        *table.csr,
        batch.targets,
        batch.weights,
        batch.offsets,
        batch.source_rows,
        batch.groups,
    )
    return sum(array.nbytes for array in arrays if array is not None)


@dataclass(frozen=True)
class StoredBatches(Source):
    """A `Source` of training batches that are held in a store. Errors give row numbers as in the user's table."""

    store: Store[_StoredBatch]
    widens_numbers: bool = True
    """Whether numbers that were stored as float32 are converted back to their original dtype when read."""

    @classmethod
    def of(cls, store: Store[Item], to_batches: Callable[[Item], Iterable[Batch]]) -> "StoredBatches":
        return cls(store.flat_map(lambda item: map(_compact, to_batches(item)), _size_of, _joined))

    def __iter__(self) -> Iterator[Batch]:
        return map(_restore, self.store)

    @staticmethod
    def on_stored(function: Callable[..., Result], widens_numbers: bool = True) -> Callable[..., Result]:
        """Wrap a function of a batch, and of any further arguments, so that it takes an item of the store instead."""

        def apply(stored: _StoredBatch, *arguments: Any) -> Result:
            with renumbering(stored[0].source_rows):
                return function(_restore(stored, widens_numbers), *arguments)

        return apply

    def fold(self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self.store.fold(self.on_stored(function, self.widens_numbers), merge)

    def transformed(self, function: Callable[[Batch], Batch], growth: float = 1) -> "StoredBatches":
        batches = StoredBatches.of(self.store, partial(_transform, function, growth, self.widens_numbers))
        return replace(batches, widens_numbers=self.widens_numbers)

    def flat_map(
        self, function: Callable[[Batch], Iterable[Result]], size_of: Callable[[Result], int]
    ) -> Store[Result]:
        return self.store.flat_map(self.on_stored(function, self.widens_numbers), size_of)

    def in_any_precision(self) -> "StoredBatches":
        return replace(self, widens_numbers=False)

    def apply_to_all(self, function: Callable[[Batch], Result]) -> Result:
        return self.store.apply_to_all(lambda items: function(Batch.joined(map(_restore, items))))

    @property
    def is_remote(self) -> bool:
        return self.store.is_remote

    @cached_property
    def n_rows(self) -> int:
        return sum(self.store.each(lambda stored: len(stored[0])))

    @cached_property
    def example_batch(self) -> Batch:
        return next(self.store.each(lambda stored: _restore(stored)[np.empty(0, np.intp)]))


def _transform(
    function: Callable[[Batch], Batch], growth: float, widens_numbers: bool, stored: _StoredBatch
) -> Iterator[Batch]:
    """Apply a function to slices of a batch, which are `growth` times smaller because the function enlarges them."""
    batch = _restore(stored, widens_numbers)
    for rows in blocks(len(batch), max(1, int(len(batch) / max(1, growth)))):
        part = replace(batch[rows], start=batch.start + rows.start)
        with renumbering(part.source_rows):
            new = function(part)
        if len(new):
            yield new
