"""A table's columns as sorted 64-bit sort keys, whose layout `kernels/tree/sort_keys.pyx` gives."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Booleans, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.kernels.threads import BLOCK_CELLS, blocks, map_blocks, parallel_map
from fastclf.kernels.tree import sort_keys as kernels
from fastclf.kernels.tree.workspace import Workspace

MAX_GROUPS = 64
"""The most groups of columns that the threads share out. Each group holds a result for every node."""


def table_indices(schema: Schema) -> Integers:
    """Return, for each column in the user's order, its index among a `Table`'s numbers and then its categories."""
    return np.argsort(schema.table_positions, kind="stable")


class Scratch(NamedTuple):
    """One thread's scratch buffers."""

    keys: Integers
    workspace: Workspace


class SortedColumns:
    """The columns in the user's order, so that of two equal splits the one on the earlier column wins."""

    def __init__(self, schema: Schema, table: Table, labels: Integers, n_classes: int) -> None:
        n_rows, n_numbers = table.numbers.shape
        self.table_indices = table_indices(schema)
        self.is_category = (self.table_indices >= n_numbers).astype(np.uint8)
        row_bits = (n_rows - 1).bit_length()
        label_bits = (n_classes - 1).bit_length()
        self.label_bits = label_bits if row_bits + label_bits <= 32 else 0
        self.sort_keys = np.empty((len(self.table_indices), n_rows), np.uint64)
        max_levels = min(n_rows, max((column.n_codes for column in schema.categories), default=0))
        self._sizes = n_rows, n_classes, max_levels
        self._idle_scratch: list[Scratch] = []

        positions = np.argsort(self.table_indices)
        tags = np.arange(n_rows, dtype=np.uint32) << self.label_bits
        if self.label_bits:
            tags |= labels.astype(np.uint32)

        def transpose(rows: slice) -> None:
            kernels.transpose(table.numbers[rows], positions, self.sort_keys, rows.start)
            self.sort_keys[positions[n_numbers:], rows] = table.codes[rows].T.astype(np.uint64) << 32 | tags[rows]

        def sort(group: slice) -> None:
            with self.scratch() as scratch:
                for column, is_category in zip(self.sort_keys[group], self.is_category[group], strict=True):
                    if is_category:
                        kernels.sort_codes(column, scratch.keys)
                    else:
                        kernels.sort_numbers(column, tags, row_bits + self.label_bits, self.label_bits, scratch.keys)

        map_blocks(transpose, n_rows, 2 * len(positions))
        parallel_map(sort, self.groups(8 * n_rows))

    def __len__(self) -> int:
        return len(self.sort_keys)

    def groups(self, n_rows: int) -> list[slice]:
        """Return the columns in groups that are each worth handing to a thread. They depend on the shape alone."""
        return blocks(len(self), max(-(-len(self) // MAX_GROUPS), BLOCK_CELLS // 8 // max(1, n_rows)))

    @contextmanager
    def scratch(self) -> Iterator[Scratch]:
        """Lend scratch buffers to one thread. They are reused, because fresh memory is slow at first."""
        try:
            scratch = self._idle_scratch.pop()
        except IndexError:
            scratch = Scratch(np.empty(2 * self.sort_keys.shape[1], np.uint64), Workspace(*self._sizes))
        yield scratch
        self._idle_scratch.append(scratch)

    def vary(self, starts: Integers, stops: Integers) -> Booleans:
        """Return ``varies[node, column]``, for the nodes that have these ranges of rows."""
        return (self.sort_keys[:, starts] >> 32 != self.sort_keys[:, stops - 1] >> 32).T
