"""Choose the rows of each tree of a forest, and their weights."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.models.sources import Batch
from fastclf.models.tree.limits import scaled_weights


class TreeSample(NamedTuple):
    """What is random about one tree."""

    rows: Integers
    """Its distinct rows, in ascending order."""
    weights: Floats
    """Their weights, in units of `weight_unit`."""
    weight_unit: float
    has_whole_weights: bool
    column_seed: int
    """The seed from which its nodes draw their columns."""


@dataclass(frozen=True)
class Bootstrap:
    """Tree i's sample depends only on the seed and on i, so no result depends on the threads or on `warm_start`."""

    training: Batch
    seed: int
    n_draws: int | None
    """How many rows each tree draws with replacement, in proportion to their weights. None is every row, once."""
    balances_classes: bool
    """Whether to weight each sample so that its classes have equal totals."""

    @cached_property
    def _probabilities(self) -> Floats | None:
        weights, _ = scaled_weights(self.training.weights)
        return None if weights is None else weights / weights.sum()

    @cached_property
    def checksum(self) -> int:
        """A checksum of everything that decides which rows each tree draws, and of those rows."""
        rows = self.training
        crc = zlib.crc32(f"{self.seed} {self.n_draws}".encode())
        for array in (rows.table.numbers, rows.table.codes, rows.targets, rows.weights):
            if array is not None:
                crc = zlib.crc32(np.ascontiguousarray(array).ravel().view(np.uint8).data, crc)
        return crc

    def sample(self, tree: int) -> TreeSample:
        rng = np.random.default_rng([self.seed, tree])
        column_seed = int(rng.integers(2**63))
        n_rows = len(self.training)
        if self.n_draws is None:
            rows = np.arange(n_rows)
            weights = self.training.weights
        else:
            if self._probabilities is None and self.n_draws <= n_rows:  # a faster way to the same distribution
                counts = np.bincount(rng.integers(n_rows, size=self.n_draws), minlength=n_rows)
            else:
                probabilities = np.full(n_rows, 1 / n_rows) if self._probabilities is None else self._probabilities
                counts = rng.multinomial(self.n_draws, probabilities)
            rows = np.flatnonzero(counts != 0)
            weights = counts[rows].astype(np.float64)
            if not self.balances_classes:
                return TreeSample(rows, weights, 1.0, True, column_seed)
        if self.balances_classes:
            weights = _balanced(self.training.targets[rows], weights)
        weights, unit = scaled_weights(weights)
        return TreeSample(rows, np.ones(len(rows)) if weights is None else weights, unit, weights is None, column_seed)


def _balanced(labels: Integers, weights: Floats | None) -> Floats:
    """Return weights with the same sum, under which the classes that occur have equal totals."""
    totals = np.bincount(labels, weights)
    within_class = (1 if weights is None else weights) / totals[labels]
    return within_class * (totals.sum() / np.count_nonzero(totals))
