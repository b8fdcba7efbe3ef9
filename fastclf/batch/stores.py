"""Where a table's encoded chunks wait between the passes of a fit: on this machine's disk, or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Generic, TypeVar

import numpy as np

from fastclf.arrays import Array
from fastclf.data.table import Table
from fastclf.io.chunks import Places, placing
from fastclf.kernels.threads import blocks, stream_map
from fastclf.models.sources import Batch, Source
from fastclf.spool import Spool

Item = TypeVar("Item")
Result = TypeVar("Result")


class Store(ABC, Generic[Item]):
    """Items in a fixed order, each with `nbytes`. Functions run where the items are."""

    is_remote = False

    @abstractmethod
    def __iter__(self) -> Iterator[Item]: ...

    @abstractmethod
    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        """The results, brought here one by one."""

    @abstractmethod
    def expanded(self, function: Callable[[Item], Iterable[Result]]) -> "Store[Result]":
        """A store of all that the function gives for each item."""

    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(merge, self.each(function))

    def together(self, function: Callable[[list[Item]], Result]) -> Result:
        """For a store that fits one machine's memory."""
        return function(list(self))


class OnDisk(Store[Item]):
    def __init__(self, items: Iterable[Item]) -> None:
        self._spool = Spool[Item]()
        item: Any
        for item in items:
            self._spool.append(item, item.nbytes)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._spool)

    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        apply = map if len(self._spool) == 1 else stream_map
        return apply(lambda i: function(self._spool[i]), range(len(self._spool)))

    def expanded(self, function: Callable[[Item], Iterable[Result]]) -> Store[Result]:
        return OnDisk(result for item in self for result in function(item))


def _narrowed(array: Array) -> Array:
    """In a smaller type, if that loses nothing."""
    if array.dtype.kind != "f":
        return array.astype(np.min_scalar_type(array.max(initial=0)))
    with np.errstate(over="ignore", under="ignore"):
        narrow = array.astype(np.float32)
    return narrow if np.array_equal(narrow, array, equal_nan=True) else array


@dataclass(frozen=True)
class Packed:
    """A batch at rest, with the places of its rows if they are known."""

    narrow: Batch
    dtypes: tuple[Any, Any]
    places: Places | None

    @classmethod
    def of(cls, batch: Batch, places: Places | None) -> "Packed":
        table = Table(_narrowed(batch.table.numbers), _narrowed(batch.table.codes), batch.table.sparse)
        narrow = replace(batch, table=table, targets=_narrowed(batch.targets))
        places = None if places is None else replace(places, numbers=_narrowed(places.numbers))
        return cls(narrow, (batch.table.numbers.dtype, batch.targets.dtype), places)

    @property
    def batch(self) -> Batch:
        table, targets = self.narrow.table, self.narrow.targets.astype(self.dtypes[1], copy=False)
        table = Table(table.numbers.astype(self.dtypes[0], copy=False), table.codes.astype(np.int32), table.sparse)
        return replace(self.narrow, table=table, targets=targets)

    @property
    def nbytes(self) -> int:
        rows = self.narrow
        arrays = rows.table.numbers, rows.table.codes, *rows.table.csr, rows.targets, rows.weights, rows.offsets
        return sum(array.nbytes for array in arrays if array is not None) + 4 * len(rows)

    def apply(self, name: str, function: Callable[[Batch], Result]) -> Result:
        with placing(name, self.places):
            return function(self.batch)


@dataclass(frozen=True)
class Stored(Source):
    """The batches of a store. An error about a row gives its place in the file."""

    store: Store[Packed]
    name: str

    def __iter__(self) -> Iterator[Batch]:
        return (packed.batch for packed in self.store)

    def on_packed(self, function: Callable[..., Result]) -> Callable[..., Result]:
        name = self.name
        return lambda packed, *more: packed.apply(name, lambda batch: function(batch, *more))

    def fold(self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self.store.fold(self.on_packed(function), merge)

    def transformed(self, function: Callable[[Batch], Batch], growth: float = 1) -> "Stored":
        return Stored(self.store.expanded(partial(_transform, self.name, function, growth)), self.name)

    def together(self, function: Callable[[Batch], Result]) -> Result:
        return self.store.together(lambda items: function(Batch.joined(packed.batch for packed in items)))

    @property
    def is_remote(self) -> bool:
        return self.store.is_remote

    @cached_property
    def n_rows(self) -> int:
        return sum(self.store.each(lambda packed: len(packed.narrow)))

    @cached_property
    def specimen(self) -> Batch:
        return next(self.store.each(lambda packed: packed.batch[np.empty(0, np.intp)]))


def _transform(name: str, function: Callable[[Batch], Batch], growth: float, packed: Packed) -> Iterator[Packed]:
    batch = packed.batch
    for rows in blocks(len(batch), max(1, int(len(batch) / max(1, growth)))):
        places = None if packed.places is None else packed.places[rows]
        with placing(name, places):
            new = function(replace(batch[rows], start=batch.start + rows.start))
        if len(new):
            yield Packed.of(new, places if len(new) == rows.stop - rows.start else None)
