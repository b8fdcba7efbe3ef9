"""A table's columns as sorted words, which `kernels.tree` describes."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.errors import DataError
from fastclf.kernels.threads import BLOCK_CELLS, blocks, map_blocks, parallel_map
from fastclf.kernels.tree import sort_keys as kernels
from fastclf.kernels.tree.subsets import spare_size

MAX_ROWS = 2**30
MAX_GROUPS = 64
"""Of columns, for the threads to share. Each holds a result for every node."""


class SortedColumns:
    """In the user's order, so that of equal splits the lowest column's wins."""

    def __init__(self, schema: Schema, table: Table, labels: Integers, n_classes: int) -> None:
        n_rows, n_numbers = table.numbers.shape
        if n_rows > MAX_ROWS:
            raise DataError(f"X has {n_rows:,} rows, but a tree takes up to {MAX_ROWS:,}. Fit a sample.")
        self.sources = np.argsort([schema.positions[c.name] for c in (*schema.numbers, *schema.categories)])
        """Each column's index among the table's numbers and then its categories."""
        self.is_category = (self.sources >= n_numbers).astype(np.uint8)
        row_bits, label_bits = (n_rows - 1).bit_length(), (n_classes - 1).bit_length()
        self.label_bits = label_bits if row_bits + label_bits <= 32 else 0
        self.words = np.empty((len(self.sources), n_rows), np.uint64)
        most_levels = max((column.n_codes for column in schema.categories), default=0)
        self._spare_size = max(2 * (n_rows + n_classes), spare_size(most_levels, n_classes))
        self._spares: list[Floats] = []

        places, tag_bits = np.argsort(self.sources), row_bits + self.label_bits
        tags = np.arange(n_rows, dtype=np.uint32) << self.label_bits | labels.astype(np.uint32) * (self.label_bits > 0)

        def transpose(rows: slice) -> None:
            kernels.transpose(table.numbers[rows], places, self.words, rows.start)
            self.words[places[n_numbers:], rows] = table.codes[rows].T.astype(np.uint64) << 32 | tags[rows]

        def sort(group: slice) -> None:
            with self.spare() as spare:
                for words, is_category in zip(self.words[group], self.is_category[group], strict=True):
                    if is_category:
                        kernels.sort_codes(words, spare.view(np.uint64))
                    else:
                        kernels.sort_numbers(words, tags, tag_bits, self.label_bits, spare.view(np.uint64))

        map_blocks(transpose, n_rows, 2 * len(places))
        parallel_map(sort, self.groups(8 * n_rows))

    def groups(self, n_rows: int) -> list[slice]:
        """The columns in groups that are each worth handing to a thread. They depend on the shape alone."""
        width = len(self.words)
        return blocks(width, max(-(-width // MAX_GROUPS), BLOCK_CELLS // 8 // max(1, n_rows)))

    @contextmanager
    def spare(self) -> Iterator[Floats]:
        """Scratch space for one thread. It is used again, because fresh memory is slow at first."""
        try:
            spare = self._spares.pop()
        except IndexError:
            spare = np.empty(self._spare_size)
        yield spare
        self._spares.append(spare)

    def vary(self, starts: Integers, stops: Integers) -> Booleans:
        """``varies[node, column]``"""
        return (self.words[:, starts] >> 32 != self.words[:, stops - 1] >> 32).T
