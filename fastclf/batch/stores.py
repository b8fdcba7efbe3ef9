"""Where a table's chunks wait between the passes of a fit: on this machine's disk, or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import chain, islice
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from fastclf.core import spool
from fastclf.core.arrays import Array
from fastclf.core.spool import Spool
from fastclf.data.source_rows import renumbering
from fastclf.data.table import Table
from fastclf.io import chunks
from fastclf.kernels.threads import blocks, stream_map
from fastclf.models.sources import Batch, Source

Item = TypeVar("Item")
Result = TypeVar("Result")


class Store(ABC, Generic[Item]):
    """Items in a fixed order. Functions run where the items are."""

    is_remote = False

    @abstractmethod
    def __iter__(self) -> Iterator[Item]: ...

    @abstractmethod
    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        """The results, brought here one by one."""

    @abstractmethod
    def expanded(
        self,
        function: Callable[[Item], Iterable[Result]],
        size_of: Callable[[Result], int],
        join: Callable[[list[Result]], Result] | None = None,
    ) -> "Store[Result]":
        """A store of all that the function gives for each item. The other arguments are those of `packed`."""

    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(merge, self.each(function))

    def together(self, function: Callable[[list[Item]], Result]) -> Result:
        """For a store that fits one machine's memory."""
        return function(list(self))


def packed(
    items: Iterable[Item], size_of: Callable[[Item], int], join: Callable[[list[Item]], Item] | None
) -> Iterator[Item]:
    """Join runs of small items, since every pass spends some time on an item however few bytes it has."""
    run, n_bytes = list[Item](), 0
    for item in items:
        run.append(item)
        n_bytes += size_of(item)
        if join is None or n_bytes >= chunks.CHUNK_CELLS:  # a full chunk takes at least a byte for each cell
            yield join(run) if join and len(run) > 1 else item
            run, n_bytes = [], 0
    if run and join:
        yield join(run)


class OnDisk(Store[Item]):
    def __init__(self, items: Iterable[Item], size_of: Callable[[Item], int], memory_fraction: float = 1) -> None:
        self._spool = Spool[Item](memory_fraction)
        for item in items:
            self._spool.append(item, size_of(item))

    def __iter__(self) -> Iterator[Item]:
        return iter(self._spool)

    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        apply = map if len(self._spool) == 1 else stream_map
        return apply(lambda i: function(self._spool[i]), range(len(self._spool)))

    def expanded(
        self,
        function: Callable[[Item], Iterable[Result]],
        size_of: Callable[[Result], int],
        join: Callable[[list[Result]], Result] | None = None,
    ) -> Store[Result]:
        def started(item: Item) -> Iterator[Result]:
            """Make the first result, which is usually the only one, on this thread. Others could fill the memory."""
            results = iter(function(item))
            return chain(list(islice(results, 1)), results)

        is_large = self._spool.n_bytes > 16 * spool.MEMORY_BYTES  # so that the results would hardly stay in memory
        results = packed(chain.from_iterable(self.each(started)), size_of, join)
        return OnDisk(results, size_of, memory_fraction=0 if is_large else 1)


_StoredBatch: TypeAlias = tuple[Batch, Any, Any]
"""A batch in the narrowest types that lose nothing, and the types of its numbers and its targets."""


def _narrowed(array: Array) -> Array:
    if array.dtype.kind != "f":
        return array.astype(np.min_scalar_type(array.max(initial=0)))
    with np.errstate(over="ignore", under="ignore"):
        narrow = array.astype(np.float32)
    differs = narrow != array
    return narrow if not differs.any() or np.array_equal(differs, np.isnan(array)) else array


def _narrow(batch: Batch) -> _StoredBatch:
    table = Table(_narrowed(batch.table.numbers), _narrowed(batch.table.codes), batch.table.sparse)
    rows = None if batch.source_rows is None else _narrowed(batch.source_rows)
    narrow = replace(batch, table=table, targets=_narrowed(batch.targets), source_rows=rows)
    return narrow, batch.table.numbers.dtype, batch.targets.dtype


def _widen(stored: _StoredBatch, widens_numbers: bool = True) -> Batch:
    batch, number_type, target_type = stored
    numbers = batch.table.numbers.astype(number_type, copy=False) if widens_numbers else batch.table.numbers
    codes = batch.table.codes.astype(np.int32)
    targets = batch.targets.astype(target_type, copy=False)
    return replace(batch, table=Table(numbers, codes, batch.table.sparse), targets=targets)


def _joined(items: list[_StoredBatch]) -> _StoredBatch:
    return _narrow(Batch.joined(map(_widen, items)))


def _size_of(stored: _StoredBatch) -> int:
    batch = stored[0]
    table = batch.table
    arrays = table.numbers, table.codes, *table.csr, batch.targets, batch.weights, batch.offsets, batch.source_rows
    return sum(array.nbytes for array in arrays if array is not None)


@dataclass(frozen=True)
class StoredBatches(Source):
    """The batches of a store. An error about a row counts it among the rows of the user's table."""

    store: Store[_StoredBatch]
    widens_numbers: bool = True

    @classmethod
    def of(cls, store: Store[Item], to_batches: Callable[[Item], Iterable[Batch]]) -> "StoredBatches":
        return cls(store.expanded(lambda item: map(_narrow, to_batches(item)), _size_of, _joined))

    def __iter__(self) -> Iterator[Batch]:
        return map(_widen, self.store)

    @staticmethod
    def on_stored(function: Callable[..., Result], widens_numbers: bool = True) -> Callable[..., Result]:
        """Turn a function of a batch, and of any further arguments, into one of an item of the store."""

        def apply(stored: _StoredBatch, *more: Any) -> Result:
            with renumbering(stored[0].source_rows):
                return function(_widen(stored, widens_numbers), *more)

        return apply

    def fold(self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self.store.fold(self.on_stored(function, self.widens_numbers), merge)

    def transformed(self, function: Callable[[Batch], Batch], growth: float = 1) -> "StoredBatches":
        batches = StoredBatches.of(self.store, partial(_transform, function, growth, self.widens_numbers))
        return replace(batches, widens_numbers=self.widens_numbers)

    def in_any_precision(self) -> "StoredBatches":
        return replace(self, widens_numbers=False)

    def together(self, function: Callable[[Batch], Result]) -> Result:
        return self.store.together(lambda items: function(Batch.joined(map(_widen, items))))

    @property
    def is_remote(self) -> bool:
        return self.store.is_remote

    @cached_property
    def n_rows(self) -> int:
        return sum(self.store.each(lambda stored: len(stored[0])))

    @cached_property
    def specimen(self) -> Batch:
        return next(self.store.each(lambda stored: _widen(stored)[np.empty(0, np.intp)]))


def _transform(
    function: Callable[[Batch], Batch], growth: float, widens_numbers: bool, stored: _StoredBatch
) -> Iterator[Batch]:
    batch = _widen(stored, widens_numbers)
    for rows in blocks(len(batch), max(1, int(len(batch) / max(1, growth)))):
        part = replace(batch[rows], start=batch.start + rows.start)
        with renumbering(part.source_rows):
            new = function(part)
        if len(new):
            yield new
