"""Where a table's chunks wait between the passes of a fit: on this machine's disk, or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from fastclf.arrays import Array
from fastclf.data.source_rows import renumbering
from fastclf.data.table import Table
from fastclf.kernels.threads import blocks, stream_map
from fastclf.models.sources import Batch, Source
from fastclf.spool import Spool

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
        self, function: Callable[[Item], Iterable[Result]], size_of: Callable[[Result], int]
    ) -> "Store[Result]":
        """A store of all that the function gives for each item. `size_of` gives the bytes of one of those."""

    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(merge, self.each(function))

    def together(self, function: Callable[[list[Item]], Result]) -> Result:
        """For a store that fits one machine's memory."""
        return function(list(self))


class OnDisk(Store[Item]):
    def __init__(self, items: Iterable[Item], size_of: Callable[[Item], int]) -> None:
        self._spool = Spool[Item]()
        for item in items:
            self._spool.append(item, size_of(item))

    def __iter__(self) -> Iterator[Item]:
        return iter(self._spool)

    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        apply = map if len(self._spool) == 1 else stream_map
        return apply(lambda i: function(self._spool[i]), range(len(self._spool)))

    def expanded(self, function: Callable[[Item], Iterable[Result]], size_of: Callable[[Result], int]) -> Store[Result]:
        return OnDisk((result for item in self for result in function(item)), size_of)


_StoredBatch: TypeAlias = tuple[Batch, Any, Any]
"""A batch in the narrowest types that lose nothing, and the types of its numbers and its targets."""


def _narrowed(array: Array) -> Array:
    if array.dtype.kind != "f":
        return array.astype(np.min_scalar_type(array.max(initial=0)))
    with np.errstate(over="ignore", under="ignore"):
        narrow = array.astype(np.float32)
    return narrow if np.array_equal(narrow, array, equal_nan=True) else array


def _narrow(batch: Batch) -> _StoredBatch:
    table = Table(_narrowed(batch.table.numbers), _narrowed(batch.table.codes), batch.table.sparse)
    rows = None if batch.source_rows is None else _narrowed(batch.source_rows)
    narrow = replace(batch, table=table, targets=_narrowed(batch.targets), source_rows=rows)
    return narrow, batch.table.numbers.dtype, batch.targets.dtype


def _widen(stored: _StoredBatch) -> Batch:
    batch, number_type, target_type = stored
    numbers, codes = batch.table.numbers.astype(number_type, copy=False), batch.table.codes.astype(np.int32)
    targets = batch.targets.astype(target_type, copy=False)
    return replace(batch, table=Table(numbers, codes, batch.table.sparse), targets=targets)


def _size_of(stored: _StoredBatch) -> int:
    batch = stored[0]
    table = batch.table
    arrays = table.numbers, table.codes, *table.csr, batch.targets, batch.weights, batch.offsets, batch.source_rows
    return sum(array.nbytes for array in arrays if array is not None)


@dataclass(frozen=True)
class StoredBatches(Source):
    """The batches of a store. An error about a row counts it among the rows of the user's table."""

    store: Store[_StoredBatch]

    @classmethod
    def of(cls, store: Store[Item], to_batches: Callable[[Item], Iterable[Batch]]) -> "StoredBatches":
        return cls(store.expanded(lambda item: map(_narrow, to_batches(item)), _size_of))

    def __iter__(self) -> Iterator[Batch]:
        return map(_widen, self.store)

    @staticmethod
    def on_stored(function: Callable[..., Result]) -> Callable[..., Result]:
        """Turn a function of a batch, and of any further arguments, into one of an item of the store."""

        def apply(stored: _StoredBatch, *more: Any) -> Result:
            with renumbering(stored[0].source_rows):
                return function(_widen(stored), *more)

        return apply

    def fold(self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self.store.fold(self.on_stored(function), merge)

    def transformed(self, function: Callable[[Batch], Batch], growth: float = 1) -> "StoredBatches":
        return StoredBatches.of(self.store, partial(_transform, function, growth))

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


def _transform(function: Callable[[Batch], Batch], growth: float, stored: _StoredBatch) -> Iterator[Batch]:
    batch = _widen(stored)
    for rows in blocks(len(batch), max(1, int(len(batch) / max(1, growth)))):
        part = replace(batch[rows], start=batch.start + rows.start)
        with renumbering(part.source_rows):
            new = function(part)
        if len(new):
            yield new
