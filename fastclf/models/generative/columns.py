"""The distribution (family) of each naive Bayes column, and the values that each distribution admits."""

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
"""The families whose columns hold counts. Only these can model sparse columns and words."""

MAX_INDEX = 1_000_000
"""The most levels that a numeric column can have when its values are read as level indices."""

_INVALID_MESSAGES = {
    BERNOULLI: "{} is neither 0 nor 1, as a bernoulli value must be.",
    POISSON: "{} is not a count (a whole number, 0 or more), as a poisson value must be.",
    MULTINOMIAL: "Negative values in data: {} cannot be a multinomial count.",
    CATEGORICAL: "Negative values in data: {} cannot be the index of a category.",
}


@dataclass(frozen=True, eq=False)
class Columns(PicklesFieldsOnly):
    """How the numeric columns, and after them the sparse columns, are modelled.

    The table's categorical columns are not listed here, since their family is always "categorical".
    """

    families: Integers
    """Each column's index in FAMILIES. As in scikit-learn, a number in the categorical family is the index of a level.
    """
    threshold: float | None
    """If this is not None, a Bernoulli column is binarised: 1 where its number is above the threshold."""
    n_indices: Integers
    """The number of levels of each numeric column in the categorical family."""
    group_ends: Integers
    """Where each group of columns ends. The groups are the numeric columns, a sparse matrix, and the words of each text
    column. The multinomial columns of one group form one distribution.
    """

    @classmethod
    def of(
        cls, schema: Schema, families: Sequence[int], threshold: float | None = None, n_indices: Integers | None = None
    ) -> "Columns":
        """Build this from the family of each numeric column, and then of each text or sparse matrix column."""
        sizes = [1] * (len(schema.numbers) + schema.matrix_width) + [len(text.levels) for text in schema.texts]
        n_indices = np.empty(0, np.int64) if n_indices is None else n_indices
        return cls(np.repeat(np.array(families, np.int64), sizes), threshold, n_indices, _group_ends(schema))

    @property
    def n_numbers(self) -> int:
        return int(self.group_ends[0])

    def in_groups(self, family: int) -> list[Integers]:
        """Return the indices of a family's columns, with an array for each group that has any."""
        columns = self.by_family[family]
        return [group for group in np.split(columns, columns.searchsorted(self.group_ends)) if len(group)]

    @cached_property
    def by_family(self) -> list[Integers]:
        """For each family, the indices of its columns."""
        return [np.flatnonzero(self.families == family) for family in range(len(FAMILIES))]

    def code_starts(self, schema: Schema) -> Integers:
        """Return where each categorical column's codes start in a list of all the codes, and then their total.

        The columns are those of a table from `validate_rows`, so they include numbers in the categorical family.
        """
        sizes = [*(column.n_codes for column in schema.categories), *(FIRST_LEVEL + self.n_indices)]
        return np.cumsum([0, *sizes], dtype=np.int64)

    def with_levels_for(self, highest: Floats, schema: Schema) -> "Columns":
        """Return a copy with enough levels for the highest value of each numeric column in the categorical family."""
        indexed = self.by_family[CATEGORICAL]
        too_large = indexed[highest[indexed] >= MAX_INDEX]
        if len(too_large):
            j = too_large[0]
            problem = f"{highest[j]:g} is too large for the index of a category. List it in categorical_features."
            raise DataError(problem, schema.numbers[j].name)
        needed = np.maximum(highest[indexed] + 1, self.n_indices)
        return replace(self, n_indices=needed.astype(np.int64))

    def validate_rows(self, table: Table, schema: Schema, unseen: Counter[str]) -> Table:
        """Validate a table and convert it for the model.

        This refuses a value outside its family's support, applies the threshold, and appends category codes for the
        numbers in the categorical family. Their unseen levels are counted in `unseen`.
        """
        if len(self.by_family[GAUSSIAN]) == len(self.families):
            return table
        if table.sparse is not None:
            numeric_columns = replace(self, families=self.families[: self.n_numbers])
            dense = numeric_columns.validate_rows(replace(table, sparse=None), schema, unseen)
            return replace(dense, sparse=self._admit_sparse(table, schema))
        by_block = map_blocks(lambda rows: self._first_invalid(table, rows), len(table), 8 * len(self.families))
        first_invalid = next(filter(None, by_block), None)
        if first_invalid is not None:
            row, j = first_invalid
            raise self._invalid_value_error(table.numbers[row, j], j, schema.numbers[j].name, row)
        numbers, codes = table.numbers, table.codes
        indexed = self.by_family[CATEGORICAL]
        if (threshold := self.threshold) is not None:
            numbers = np.empty_like(numbers, np.float32 if len(self.by_family[BERNOULLI]) == numbers.shape[1] else None)

            def binarise(rows: slice) -> None:
                given = table.numbers[rows]
                numbers[rows] = np.where((self.families != BERNOULLI) | np.isnan(given), given, given > threshold)

            map_blocks(binarise, len(table), 8 * numbers.shape[1])
        if len(indexed):
            codes = np.pad(codes, [(0, 0), (0, len(indexed))])

            def encode_levels(rows: slice) -> None:
                given = numbers[rows].take(indexed, axis=1)
                known = np.where(given < self.n_indices, FIRST_LEVEL + np.trunc(given), UNSEEN)
                codes[rows, -len(indexed) :] = np.where(np.isnan(given), MISSING, known)

            map_blocks(encode_levels, len(table), 8 * numbers.shape[1])
            counts = (codes[:, -len(indexed) :] == UNSEEN).sum(axis=0).tolist()
            unseen.update({schema.numbers[j].name: n for j, n in zip(indexed, counts, strict=True) if n})
        return Table(numbers, codes)

    def _is_invalid(self, values: Floats, family: int) -> Booleans:
        if family == BERNOULLI:
            return (values != 0) & (values != 1) & (values == values) & (self.threshold is None)
        if family == POISSON:
            return ~is_count(values) & (values == values)
        if family == CATEGORICAL:
            return values <= -1  # the fractional part is dropped, so anything above -1 is an index
        return values < 0

    def _first_invalid(self, table: Table, rows: slice) -> tuple[int, int] | None:
        """Return the (row, column) of the first invalid number in these rows, or None."""
        found = []
        for family in _INVALID_MESSAGES:
            if len(columns := self.by_family[family]):
                block = table.numbers[rows]
                values = block if len(columns) == block.shape[1] else block.take(columns, axis=1)
                wrong = self._is_invalid(values, family)
                if wrong.any():
                    row, index = divmod(int(wrong.argmax()), len(columns))
                    found.append((rows.start + row, int(columns[index])))
        return min(found, default=None)

    def _admit_sparse(self, table: Table, schema: Schema) -> Any:
        """Validate and binarise the sparse columns.

        Word counts are valid in every family that text can have, since a Bernoulli word is read as present or absent.
        """
        values, columns, row_starts = table.csr
        families = self.families[self.n_numbers :]
        for family in COUNTS if schema.matrix_width else ():
            if len(self.by_family[family]) and (wrong := self._is_invalid(values, family)).any():
                invalid = np.flatnonzero(wrong & (families[columns] == family))
                if len(invalid):
                    index = invalid[0]
                    row = int(np.searchsorted(row_starts, index, side="right")) - 1
                    raise self._invalid_value_error(values[index], columns[index], f"x{columns[index]}", row)
        threshold = self.threshold if schema.matrix_width else 0.0
        if threshold is None or BERNOULLI not in families:
            return table.sparse
        if threshold < 0:
            raise DataError("A sparse matrix cannot be binarised at a threshold below 0. Pass X.toarray().")
        flags = (values > threshold).astype(np.float32)
        values = flags if (families == BERNOULLI).all() else np.where(families[columns] == BERNOULLI, flags, values)
        return type(table.sparse)((values, columns, row_starts), table.sparse.shape)

    def _invalid_value_error(self, value: float, j: int, name: str, row: int) -> DataError:
        problem = _INVALID_MESSAGES[self.families[j]].format(f"{value:.15g}")
        remedy = "Correct it, or use NaiveBayes with another distribution for the column in `families`."
        return DataError(f"{problem} {remedy}", name, row)

    def check(self, schema: Schema) -> None:
        """Raise `ModelFileError` unless the fields loaded from a file are consistent with the schema."""
        expect_indices(self.families, len(FAMILIES), "list of families")
        expect(len(self.families) == len(schema.numbers) + schema.sparse_width, "list of families")
        expect_indices(self.group_ends, len(self.families) + 1, "list of groups")
        expect(np.array_equal(self.group_ends, _group_ends(schema)), "list of groups")
        expect(np.isin(self.families[self.n_numbers :], COUNTS).all(), "family")
        expect_array(self.n_indices, self.by_family[CATEGORICAL].shape, "list of levels", np.int64)
        expect_indices(self.n_indices, MAX_INDEX + 1, "list of levels")
        expect(isinstance(self.threshold, float | None), "threshold")


def _group_ends(schema: Schema) -> Integers:
    return np.cumsum([len(schema.numbers), schema.matrix_width, *(len(text.levels) for text in schema.texts)])
