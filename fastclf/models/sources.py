"""Sources of training rows, which hide whether the rows are in memory, on disk or on a cluster.

A fit maps a function over a source's batches, and merges the results in order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.table import Table
from fastclf.kernels.threads import blocks

Result = TypeVar("Result")
Item_co = TypeVar("Item_co", covariant=True)

WIDENED_CELLS = 1 << 22
"""The float16 or int8 numbers in memory are converted to float32 so many at a time."""


@dataclass(frozen=True, eq=False)
class Batch:
    """A batch of encoded training rows, with their targets, weights and offsets."""

    table: Table
    targets: Array
    """Each row's class index as int32 or, for a regression, its target value as float64."""
    weights: Floats | None = None
    """The sample weights, which are all positive. None means that every row has weight 1."""
    offsets: Floats | None = None
    """Known terms that a linear model adds to its scores, indexed as ``offsets[score, row]``."""
    start: int = 0
    """The total number of rows in the earlier batches."""
    source_rows: Integers | None = None
    """Each row's number in the user's table, or None if no row of that table was left out."""
    groups: Integers | None = None
    """Each row's cluster, for clustered standard errors, as a number from 0 up. Some numbers may have no rows."""

    @classmethod
    def joined(cls, batches: Iterable["Batch"]) -> "Batch":
        """Concatenate batches, in order."""
        first, *others = batches
        if not others:
            return first

        def join(name: str) -> Any:
            parts = [getattr(batch, name) for batch in (first, *others)]
            return None if parts[0] is None else np.concatenate(parts, axis=-1)

        table = Table.joined([batch.table for batch in (first, *others)])
        return cls(
            table, join("targets"), join("weights"), join("offsets"), first.start, join("source_rows"), join("groups")
        )

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Integers) -> "Batch":
        weights = None if self.weights is None else self.weights[rows]
        offsets = None if self.offsets is None else self.offsets[:, rows]
        source_rows = None if self.source_rows is None else self.source_rows[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Batch(self.table[rows], self.targets[rows], weights, offsets, self.start, source_rows, groups)

    def total(self, values: Array | None = None) -> float:
        """Return the weighted sum of one value per row or, without `values`, the total weight."""
        if values is None:
            return float(len(self) if self.weights is None else self.weights.sum())
        return float(np.sum(values if self.weights is None else values * self.weights))


class Items(ABC, Generic[Item_co]):
    """Any values that were computed from a source's batches, and are stored where its rows are."""

    @abstractmethod
    def __iter__(self) -> Iterator[Item_co]: ...

    def fold(self, function: Callable[[Item_co], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """Apply a function to each item, and merge the results in order."""
        return reduce(merge, map(function, self))

    @abstractmethod
    def flat_map(
        self, function: Callable[[Item_co], Iterable[Result]], size_of: Callable[[Result], int]
    ) -> "Items[Result]":
        """Store all the results that the function yields for each item. `size_of` gives a result's bytes."""


@dataclass(frozen=True)
class _ItemsInMemory(Items[Item_co]):
    items: Iterable[Item_co]

    def __iter__(self) -> Iterator[Item_co]:
        return iter(self.items)

    def flat_map(
        self, function: Callable[[Item_co], Iterable[Result]], size_of: Callable[[Result], int]
    ) -> Items[Result]:
        return _ItemsInMemory([result for item in self for result in function(item)])


class Source(ABC):
    """Batches that can be read many times, always in the same order. Functions run where the rows are stored."""

    @abstractmethod
    def __iter__(self) -> Iterator[Batch]: ...

    @abstractmethod
    def transformed(self, function: Callable[[Batch], Batch], growth: float = 1) -> "Source":
        """Return a source with a function applied to each batch.

        The function may select rows or widen them. `growth` is the factor by which it multiplies a row's size.
        """

    def fold(self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """Apply a function to each batch, and merge the results in order."""
        return reduce(merge, map(function, self))

    def flat_map(
        self, function: Callable[[Batch], Iterable[Result]], size_of: Callable[[Result], int]
    ) -> Items[Result]:
        """Store all the results that the function yields for each batch. `size_of` gives a result's bytes."""
        return _ItemsInMemory(self).flat_map(function, size_of)

    def in_any_precision(self) -> "Source":
        """Return the same rows for a reader that computes in float64. Numbers may be float32 if that is exact."""
        return self

    def apply_to_all(self, function: Callable[[Batch], Result]) -> Result:
        """Apply a function to all the rows as one batch, which must fit in one machine's memory."""
        return function(self.joined())

    def joined(self) -> Batch:
        """Return all the rows as one batch in this process."""
        return Batch.joined(self)

    @property
    def n_rows(self) -> int:
        return sum(map(len, self))

    @property
    def example_batch(self) -> Batch:
        """An example batch, with the same dtypes and numbers of columns as all the others. It may have no rows."""
        return next(iter(self))

    @property
    def is_remote(self) -> bool:
        """Whether the rows are on a cluster."""
        return False

    def class_totals(self, n_classes: int, weighted: bool = True) -> Floats:
        """Return the total weight of each class or, unless `weighted`, its number of rows."""

        def of_batch(batch: Batch) -> Floats:
            return np.bincount(batch.targets, batch.weights if weighted else None, n_classes).astype(float)

        return self.fold(of_batch, np.add)

    def sample(self, fraction: float, seed: int) -> "Source":
        """Return a random sample of about this fraction of the rows. It does not depend on how they are batched."""
        return self.transformed(lambda batch: batch[sampled_rows(batch.start, len(batch), fraction, seed)])


def sampled_rows(start: int, n_rows: int, probabilities: Floats | float, seed: int) -> Integers:
    """Sample each of `n_rows` rows with its probability, and return the indices of the chosen ones.

    `start` is the number of rows that precede these. A row's random draw depends only on the seed and on its index in
    the whole table.
    """
    draws = np.random.Generator(np.random.PCG64(seed).advance(start)).random(n_rows)
    return np.flatnonzero(draws < probabilities)


@dataclass(frozen=True)
class InMemory(Source):
    """A source whose batches are in memory."""

    batches: Sequence[Batch]

    def __iter__(self) -> Iterator[Batch]:
        """Yield the batches. One of narrow numbers comes in parts, so that only a part is widened at a time."""
        for batch in self.batches:
            if batch.table.is_narrow:
                for rows in blocks(len(batch), max(1, WIDENED_CELLS // batch.table.stored_numbers.shape[1])):
                    yield replace(batch[rows], start=batch.start + rows.start)
            else:
                yield batch

    def joined(self) -> Batch:
        return Batch.joined(self.batches)

    def transformed(self, function: Callable[[Batch], Batch], growth: float = 1) -> Source:
        return InMemory([batch for batch in map(function, self) if len(batch)])
