"""Where a fit's rows come from: it maps a function over batches, and merges the results in order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.table import Table

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Batch:
    """Some training rows."""

    table: Table
    targets: Array
    """Each row's index among the classes, as int32, or its float64 value."""
    weights: Floats | None = None
    """All positive."""
    offsets: Floats | None = None
    """``offsets[score, row]``"""
    start: int = 0
    """How many rows the earlier batches have."""
    source_rows: Integers | None = None
    """Each row's number in the user's table. None if no row of that was left out."""

    @classmethod
    def joined(cls, batches: Iterable["Batch"]) -> "Batch":
        """The rows of several, in order."""
        first, *others = batches
        if not others:
            return first

        def join(name: str) -> Any:
            parts = [getattr(batch, name) for batch in (first, *others)]
            return None if parts[0] is None else np.concatenate(parts, axis=-1)

        table = Table.joined([batch.table for batch in (first, *others)])
        return cls(table, join("targets"), join("weights"), join("offsets"), first.start, join("source_rows"))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Integers) -> "Batch":
        weights = None if self.weights is None else self.weights[rows]
        offsets = None if self.offsets is None else self.offsets[:, rows]
        source_rows = None if self.source_rows is None else self.source_rows[rows]
        return Batch(self.table[rows], self.targets[rows], weights, offsets, self.start, source_rows)

    def total(self, values: Array | None = None) -> float:
        """The weighted sum of a value per row, or else the total weight."""
        if values is None:
            return float(len(self) if self.weights is None else self.weights.sum())
        return float(np.sum(values if self.weights is None else values * self.weights))


class Source(ABC):
    """Batches that can be read again and again, always in the same order. Functions run where the rows are."""

    @abstractmethod
    def __iter__(self) -> Iterator[Batch]: ...

    @abstractmethod
    def transformed(self, function: Callable[[Batch], Batch], growth: float = 1) -> "Source":
        """Each batch through a function, which may pick rows or make them `growth` times as large."""

    def fold(self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(merge, map(function, self))

    def in_any_precision(self) -> "Source":
        """Return the same rows for a reader that computes in float64. Numbers may be float32 if that is exact."""
        return self

    def together(self, function: Callable[[Batch], Result]) -> Result:
        """A function of all the rows at once, which must fit one machine's memory."""
        return function(Batch.joined(self))

    @property
    def n_rows(self) -> int:
        return sum(map(len, self))

    @property
    def specimen(self) -> Batch:
        """A batch that shows the types and widths of all. It may have no rows."""
        return next(iter(self))

    @property
    def is_remote(self) -> bool:
        return False

    def class_totals(self, n_classes: int, weighted: bool = True) -> Floats:
        def of_batch(batch: Batch) -> Floats:
            return np.bincount(batch.targets, batch.weights if weighted else None, n_classes).astype(float)

        return self.fold(of_batch, np.add)

    def sample(self, share: float, seed: int) -> "Source":
        """About this share of the rows. How they are cut into batches changes nothing."""
        return self.transformed(lambda batch: batch[sampled_rows(batch.start, len(batch), share, seed)])


def sampled_rows(start: int, n_rows: int, chances: Floats | float, seed: int) -> Integers:
    """Draw from some rows, which follow `start` others. A row's draw depends only on its index."""
    draws = np.random.Generator(np.random.PCG64(seed).advance(start)).random(n_rows)
    return np.flatnonzero(draws < chances)


@dataclass(frozen=True)
class InMemory(Source):
    batches: Sequence[Batch]

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.batches)

    def transformed(self, function: Callable[[Batch], Batch], growth: float = 1) -> Source:
        return InMemory([batch for batch in map(function, self) if len(batch)])
