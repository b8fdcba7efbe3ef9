"""Naive Bayes' families, and the values that each admits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data.schema import Schema
from fastclf.data.table import FIRST_LEVEL, MISSING, UNSEEN, Table
from fastclf.distributions import is_count
from fastclf.errors import DataError
from fastclf.kernels.threads import map_blocks
from fastclf.models.base import expect, expect_array, expect_indices

FAMILIES = "gaussian", "bernoulli", "poisson", "multinomial", "categorical"
GAUSSIAN, BERNOULLI, POISSON, MULTINOMIAL, CATEGORICAL = range(len(FAMILIES))
COUNTS = BERNOULLI, POISSON, MULTINOMIAL

MAX_INDEX = 1_000_000

_REFUSALS = {
    BERNOULLI: "{} is neither 0 nor 1, as a bernoulli value must be.",
    POISSON: "{} is not a count (a whole number, 0 or more), as a poisson value must be.",
    MULTINOMIAL: "Negative values in data: {} cannot be a multinomial count.",
    CATEGORICAL: "Negative values in data: {} cannot be the index of a category.",
}


@dataclass(frozen=True, eq=False)
class Columns(PicklesFieldsOnly):
    """How the numbers, and after them the sparse columns, are read. A category is always categorical."""

    families: Integers
    """One for each. A categorical number is, as in scikit-learn, the index of its level."""
    threshold: float | None
    """If there is one, a Bernoulli column holds whether its number is above it."""
    n_indices: Integers
    """The levels of each categorical number."""
    group_ends: Integers
    """The numbers are one group, and so is a sparse matrix or the words of one text."""

    @classmethod
    def of(
        cls, schema: Schema, families: Sequence[int], threshold: float | None = None, n_indices: Integers | None = None
    ) -> "Columns":
        """Given the family of each number, and then of each text or each column of a sparse matrix."""
        sizes = [1] * (len(schema.numbers) + schema.matrix_width) + [len(text.levels) for text in schema.texts]
        n_indices = np.empty(0, np.int64) if n_indices is None else n_indices
        return cls(np.repeat(np.array(families, np.int64), sizes), threshold, n_indices, _group_ends(schema))

    @property
    def n_numbers(self) -> int:
        return int(self.group_ends[0])

    def in_groups(self, family: int) -> list[Integers]:
        """Its columns, group by group."""
        places = self.places[family]
        return [group for group in np.split(places, places.searchsorted(self.group_ends)) if len(group)]

    @cached_property
    def places(self) -> list[Integers]:
        """For each family, the columns that are of it."""
        return [np.flatnonzero(self.families == family) for family in range(len(FAMILIES))]

    def code_starts(self, schema: Schema) -> Integers:
        """As `level_starts`, for the codes of an admitted table."""
        sizes = [*(column.n_codes for column in schema.categories), *(FIRST_LEVEL + self.n_indices)]
        return np.cumsum([0, *sizes], dtype=np.int64)

    def grown(self, highest: Floats, schema: Schema) -> "Columns":
        """With room for the highest value of each number."""
        for j in self.places[CATEGORICAL][highest[self.places[CATEGORICAL]] >= MAX_INDEX]:
            problem = f"{highest[j]:g} is too large for the index of a category. List it in categorical_features."
            raise DataError(problem, schema.numbers[j].name)
        needed = np.maximum(highest[self.places[CATEGORICAL]] + 1, self.n_indices)
        return replace(self, n_indices=needed.astype(np.int64))

    def admit(self, table: Table, schema: Schema, unseen: Counter[str]) -> Table:
        """Refuse a value that is outside its family, apply the threshold, and give categorical numbers codes."""
        if len(self.places[GAUSSIAN]) == len(self.families):
            return table
        if table.sparse is not None:
            of_numbers = replace(self, families=self.families[: self.n_numbers])
            dense = of_numbers.admit(replace(table, sparse=None), schema, unseen)
            return replace(dense, sparse=self._admit_sparse(table, schema))
        for row, j in filter(
            None, map_blocks(lambda rows: self._first_misfit(table, rows), len(table), 8 * len(self.families))
        ):
            raise self._refusal(table.numbers[row, j], j, schema.numbers[j].name, row)
        numbers, codes, indexed = table.numbers, table.codes, self.places[CATEGORICAL]
        if (threshold := self.threshold) is not None:
            numbers = np.empty_like(numbers, np.float32 if len(self.places[BERNOULLI]) == numbers.shape[1] else None)

            def binarise(rows: slice) -> None:
                given = table.numbers[rows]
                numbers[rows] = np.where((self.families != BERNOULLI) | np.isnan(given), given, given > threshold)

            map_blocks(binarise, len(table), 8 * numbers.shape[1])
        if len(indexed):
            codes = np.pad(codes, [(0, 0), (0, len(indexed))])

            def index(rows: slice) -> None:
                given = numbers[rows].take(indexed, axis=1)
                known = np.where(given < self.n_indices, FIRST_LEVEL + np.trunc(given), UNSEEN)
                codes[rows, -len(indexed) :] = np.where(np.isnan(given), MISSING, known)

            map_blocks(index, len(table), 8 * numbers.shape[1])
            counts = (codes[:, -len(indexed) :] == UNSEEN).sum(axis=0).tolist()
            unseen.update({schema.numbers[j].name: n for j, n in zip(indexed, counts, strict=True) if n})
        return Table(numbers, codes)

    def _misfits(self, values: Floats, family: int) -> Booleans:
        if family == BERNOULLI:
            return (values != 0) & (values != 1) & (values == values) & (self.threshold is None)
        return (
            ~is_count(values) & (values == values)
            if family == POISSON
            else values <= -1
            if family == CATEGORICAL
            else values < 0
        )

    def _first_misfit(self, table: Table, rows: slice) -> tuple[int, int] | None:
        found = []
        for family in _REFUSALS:
            if len(columns := self.places[family]):
                block = table.numbers[rows]
                wrong = self._misfits(block if len(columns) == block.shape[1] else block.take(columns, axis=1), family)
                if wrong.any():
                    row, place = divmod(int(wrong.argmax()), len(columns))
                    found.append((rows.start + row, int(columns[place])))
        return min(found, default=None)

    def _admit_sparse(self, table: Table, schema: Schema) -> Any:
        """Words are counts, and fit every family: a Bernoulli one is there or not."""
        (values, columns, row_starts), families = table.csr, self.families[self.n_numbers :]
        for family in COUNTS if schema.matrix_width else ():
            if len(self.places[family]) and (wrong := self._misfits(values, family)).any():
                for place in np.flatnonzero(wrong & (families[columns] == family)):
                    row = int(np.searchsorted(row_starts, place, side="right")) - 1
                    raise self._refusal(values[place], columns[place], f"x{columns[place]}", row)
        threshold = self.threshold if schema.matrix_width else 0.0
        if threshold is None or BERNOULLI not in families:
            return table.sparse
        if threshold < 0:
            raise DataError("A sparse matrix cannot be binarised at a threshold below 0. Pass X.toarray().")
        flags = (values > threshold).astype(np.float32)
        values = flags if (families == BERNOULLI).all() else np.where(families[columns] == BERNOULLI, flags, values)
        return type(table.sparse)((values, columns, row_starts), table.sparse.shape)

    def _refusal(self, value: float, j: int, name: str, row: int) -> DataError:
        problem = _REFUSALS[self.families[j]].format(f"{value:.15g}")
        return DataError(
            f"{problem} Correct it, or choose another distribution for the column in `families`.", name, row
        )

    def check(self, schema: Schema) -> None:
        """As `Model.check`."""
        expect_indices(self.families, len(FAMILIES), "list of families")
        expect(len(self.families) == len(schema.numbers) + schema.sparse_width, "list of families")
        expect_indices(self.group_ends, len(self.families) + 1, "list of groups")
        expect(np.array_equal(self.group_ends, _group_ends(schema)), "list of groups")
        expect(np.isin(self.families[self.n_numbers :], COUNTS).all(), "family")
        expect_array(self.n_indices, self.places[CATEGORICAL].shape, "list of levels", np.int64)
        expect_indices(self.n_indices, MAX_INDEX + 1, "list of levels")
        expect(isinstance(self.threshold, float | None), "threshold")


def _group_ends(schema: Schema) -> Integers:
    return np.cumsum([len(schema.numbers), schema.matrix_width, *(len(text.levels) for text in schema.texts)])
