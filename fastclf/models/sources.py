"""Where a fit's rows come from: it maps a function over batches, and merges the results in order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from fastclf.arrays import Array, Floats, Integers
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
    """How many of the source's rows come before these."""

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
        return cls(table, join("targets"), join("weights"), join("offsets"), first.start)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Integers) -> "Batch":
        weights = None if self.weights is None else self.weights[rows]
        offsets = None if self.offsets is None else self.offsets[:, rows]
        return Batch(self.table[rows], self.targets[rows], weights, offsets, self.start)

    def total(self, values: Array | None = None) -> float:
        """The weighted sum of a value per row, or else the total weight."""
        if values is None:
            return float(len(self) if self.weights is None else self.weights.sum())
        return float(np.sum(values if self.weights is None else values * self.weights))


class Source(ABC):
    """Batches that can be read again and again, always in the same order."""

    @abstractmethod
    def __iter__(self) -> Iterator[Batch]: ...

    @abstractmethod
    def transformed(self, function: Callable[[Batch], Batch]) -> "Source":
        """The same rows, each batch through a function."""

    def fold(self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(merge, map(function, self))

    def gathered(self, function: Callable[[Batch], Batch]) -> "InMemory":
        """What a function picks from each batch, brought here."""
        batches = self.fold(lambda batch: [function(batch)], lambda first, second: first + second)
        return InMemory([batch for batch in batches if len(batch)])

    def sample(self, share: float, seed: int) -> "InMemory":
        """About this share of the rows, brought here. How they are cut into batches changes nothing."""

        def pick(batch: Batch) -> Batch:
            draws = np.random.Generator(np.random.PCG64(seed).advance(batch.start)).random(len(batch))
            return batch[np.flatnonzero(draws < share)]

        return self.gathered(pick)


@dataclass(frozen=True)
class InMemory(Source):
    batches: Sequence[Batch]

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.batches)

    def transformed(self, function: Callable[[Batch], Batch]) -> Source:
        return self.gathered(function)
