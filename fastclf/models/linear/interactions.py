"""Interactions: the products of pairs of columns, as further terms of a linear model.

A column counts as a vector: its one number, or the one-hot vector of its category code. A pair's terms are the outer
product of the two vectors. So a row has one non-zero term for each pair, and the terms join the table's sparse block.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data.column import Column
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.data.values import ColumnType
from fastclf.errors import DataError, ParameterError
from fastclf.models.base import expect, expect_array, expect_indices
from fastclf.models.column_stats import ColumnStats, level_starts

MAX_TERMS = 1_000_000


class Pair(NamedTuple):
    """One interaction."""

    columns: tuple[int, int]
    """Its two columns, counted among a `Table`'s numbers and then its categories."""
    shape: tuple[int, int]
    """The length of each column's vector."""
    terms: slice
    """Its terms, among those of all the interactions."""


def code_names(column: Column) -> list[str]:
    """Return the name of the one-hot term of each of a categorical column's codes."""
    special = [f"{column.name} (unseen)", f"{column.name} (missing)"]
    return special + [f"{column.name}={level}" for level in column.levels]


@dataclass(frozen=True, eq=False)
class Interactions(PicklesFieldsOnly):
    """A model's interactions, and what they need to know of the input columns before any basis expands them."""

    columns: Integers
    """A row for each pair, with its `Pair.columns`."""
    fills: Floats
    """The training mean of each numeric column, which replaces a missing value."""
    deviations: Floats
    """The standard deviation of each numeric column."""
    level_starts: Integers

    @classmethod
    def of(cls, pairs: Sequence[tuple[int, int]], column_stats: ColumnStats, schema: Schema) -> "Interactions":
        column_stats.refuse_overflow([column.name for column in schema.numbers])
        moments = column_stats.moments
        interactions = cls(np.array(pairs, np.int64), moments.mean.copy(), moments.std.copy(), level_starts(schema))
        if interactions.n_terms > MAX_TERMS:
            raise ParameterError(
                f"The interactions would have {interactions.n_terms:,} terms; the limit is {MAX_TERMS:,}. "
                "Merge rare levels, or leave out a pair."
            )
        return interactions

    def _codes(self, column: int) -> slice | None:
        """Return where a categorical column's codes lie among those of all columns, or None for a numeric column."""
        j = column - len(self.fills)
        return None if j < 0 else slice(int(self.level_starts[j]), int(self.level_starts[j + 1]))

    @cached_property
    def pairs(self) -> list[Pair]:
        pairs = []
        start = 0
        for columns in self.columns.tolist():
            first, second = (1 if codes is None else codes.stop - codes.start for codes in map(self._codes, columns))
            pairs.append(Pair(tuple(columns), (first, second), slice(start, start + first * second)))
            start += first * second
        return pairs

    @property
    def n_terms(self) -> int:
        return self.pairs[-1].terms.stop

    def _vectors(self, pair: Pair, by_number: Array, by_code: Array) -> Iterator[Array]:
        """Yield the entries of a pair's two columns, from a value for each numeric column and for each code."""
        for column in pair.columns:
            codes = self._codes(column)
            yield by_number[[column]] if codes is None else by_code[codes]

    def products(self, by_number: Array, by_code: Array) -> Array:
        """Return, for each term, the product of the values of its two factors."""
        return np.concatenate([np.outer(*self._vectors(pair, by_number, by_code)).ravel() for pair in self.pairs])

    def where_both(self, by_code: Booleans) -> Booleans:
        """Flag the terms all of whose category codes are flagged."""
        return self.products(np.ones(len(self.fills), bool), by_code)

    def _entries(self, table: Table, column: int) -> tuple[Integers, Floats]:
        """Return, for each row, the index and the value of the one entry of a column's vector that need not be 0."""
        if self._codes(column) is not None:
            return table.codes[:, column - len(self.fills)], np.ones(len(table))
        numbers = table.numbers[:, column].astype(np.float64)
        return np.zeros(len(table), np.int32), np.where(np.isnan(numbers), self.fills[column], numbers)

    def added_to(self, table: Table) -> Table:
        """Return the table with the interactions' terms at the end of its sparse block."""
        from scipy.sparse import csr_array, hstack

        indices = np.empty((len(table), len(self.pairs)), np.int32)
        values = np.empty(indices.shape)
        for i, pair in enumerate(self.pairs):
            (first_index, first), (second_index, second) = (self._entries(table, column) for column in pair.columns)
            indices[:, i] = pair.terms.start + first_index * pair.shape[1] + second_index
            with np.errstate(over="ignore"):
                values[:, i] = first * second
        if (too_large := np.abs(values) > 1e140).any():
            problem = "the numbers of an interaction are too large to multiply. Divide them by a constant."
            raise DataError(problem, row=int(too_large.any(axis=1).argmax()))
        row_starts = np.arange(0, values.size + 1, len(self.pairs), dtype=np.int32)
        terms = csr_array((values.ravel(), indices.ravel(), row_starts), (len(table), self.n_terms))
        sparse = terms if table.sparse is None else hstack([table.sparse, terms], "csr")
        return Table(table.stored_numbers, table.codes, sparse)

    def fill_averages(self, coefs: Floats, frequencies: Floats) -> None:
        """Give each code of frequency 0 the weighted average coefficients of its column's other codes, in place."""
        for pair in self.pairs:
            block = coefs[pair.terms].reshape(*pair.shape, -1).copy()
            for axis, weights in enumerate(self._vectors(pair, np.ones(len(self.fills)), frequencies)):
                by_code = block.swapaxes(0, axis)
                by_code[weights == 0] = np.einsum("j,jik->ik", weights, by_code) / (weights.sum() or 1)
            coefs[pair.terms] = block.reshape(-1, coefs.shape[1])

    def add_contributions(
        self, table: Table, coefs: Floats, frequencies: Floats, scores: tuple[Integers, Integers], out: Floats
    ) -> None:
        """Add to ``out[row, column]`` what the interactions add to the difference between two scores of each row.

        Each column gets the mean of the change that it makes from the average row, with the other column at its
        average, and with the other column as it is. So nothing depends on the reference levels or on a number's origin.
        """
        for pair in self.pairs:
            block = coefs[pair.terms].reshape(*pair.shape, -1)
            first_means, second_means = self._vectors(pair, self.fills, frequencies)
            (first_index, first), (second_index, second) = (self._entries(table, column) for column in pair.columns)

            def difference(by_score: Floats, *index: Integers) -> Floats:
                return by_score[*index, scores[0]] - by_score[*index, scores[1]]

            both = first * second * difference(block, first_index, second_index)
            first_only = first * difference(np.einsum("abk,b->ak", block, second_means), first_index)
            second_only = second * difference(np.einsum("abk,a->bk", block, first_means), second_index)
            neither = difference(np.einsum("abk,a,b->k", block, first_means, second_means))
            out[:, pair.columns[0]] += (first_only - neither + both - second_only) / 2
            out[:, pair.columns[1]] += (second_only - neither + both - first_only) / 2

    def names(self, schema: Schema) -> list[str]:
        """Return the name of each term, such as ``sex=male:age``."""
        columns = *schema.numbers, *schema.categories
        names: list[str] = []
        for pair in self.pairs:
            sides = (columns[j] for j in pair.columns)
            factors = (code_names(side) if side.type is ColumnType.CATEGORY else [side.name] for side in sides)
            names += map(":".join, product(*factors))
        return names

    def check(self, schema: Schema) -> None:
        """Validate interactions that were loaded from a file."""
        expect_array(self.columns, (len(self.columns), 2), "list of interactions", np.int64)
        expect_indices(self.columns.ravel(), len(schema.table_positions), "list of interactions")
        for values in (self.fills, self.deviations):
            expect_array(values, (len(schema.numbers),), "list of means")
        expect_array(self.level_starts, level_starts(schema).shape, "list of levels", np.int64)
        expect(np.array_equal(self.level_starts, level_starts(schema)), "list of levels")
        expect(len(self.columns) > 0 and np.isfinite(self.fills).all(), "list of interactions")
