"""A model's terms: how each column is conditioned, and how coefficients move between units.

The fit and its predictions work on z = (x - centre) * factor, which lies between -1 and 1 in training.
A factor is a power of two, so it rounds nothing. `kernels.linear.design` gives the order of the terms.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fastclf.core.arrays import Booleans, Floats, Integers, kernel_ready
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data.schema import Schema
from fastclf.data.table import FIRST_LEVEL, MISSING, UNSEEN, Table
from fastclf.kernels.columns import code_minima
from fastclf.kernels.linear.design import Design, float_pair
from fastclf.kernels.simd import LANES, aligned_zeros, round_up
from fastclf.kernels.strips import Scaling
from fastclf.models.base import expect, expect_array, expect_indices
from fastclf.models.column_stats import ColumnStats, level_starts


@dataclass(frozen=True, eq=False)
class Terms(PicklesFieldsOnly):
    column_stats: ColumnStats
    centres: Floats
    factors: Floats
    indicator_columns: Integers
    """The numbers that have a flag for their gaps."""
    sparse_width: int
    level_starts: Integers
    has_intercept: bool

    @classmethod
    def of(
        cls, column_stats: ColumnStats, schema: Schema, has_intercept: bool, indicator_columns: Integers | None = None
    ) -> "Terms":
        moments = column_stats.moments
        # A mean that a few outliers have made lies far from the other rows, and would cost those their digits.
        has_outliers = (moments.high - moments.low > 12 * moments.deviation) & (
            3 * abs(moments.mean) < moments.deviation
        )
        centres = np.where(has_outliers | (not has_intercept), 0.0, moments.mean)
        reach = np.maximum(np.maximum(moments.high - centres, centres - moments.low), 0)
        factors = np.ldexp(1.0, np.clip(-np.frexp(reach)[1], -1000, 1000))
        indicator_columns = (
            np.flatnonzero(moments.absent * moments.present) if indicator_columns is None else indicator_columns
        )
        return cls(
            column_stats, centres, factors, indicator_columns, schema.sparse_width, level_starts(schema), has_intercept
        )

    @property
    def constant(self) -> int:
        """The intercept's term, which is also the count of the numbers before it."""
        return len(self.centres)

    @property
    def n_dense(self) -> int:
        return self.constant + 1 + len(self.indicator_columns)

    @property
    def first_level(self) -> int:
        return self.n_dense + self.sparse_width

    def __len__(self) -> int:
        return self.first_level + int(self.level_starts[-1])

    @cached_property
    def categories(self) -> list[slice]:
        """Each category's terms, one for each code."""
        return [slice(*ends) for ends in pairwise((self.first_level + self.level_starts).tolist())]

    @cached_property
    def shares(self) -> Floats:
        """For a level, its share of the training weight; 1 for any other term."""
        return np.concatenate([np.ones(self.first_level), self.column_stats.levels / self.column_stats.weight])

    @cached_property
    def variances(self) -> Floats:
        """Of each term, as a column. A flag or a level counts as standardised already, and the constant as 0."""
        variances, (totals, squares, _) = np.ones(len(self)), self.column_stats.sparse / self.column_stats.weight
        variances[: self.constant + 1] = [*np.square(self.column_stats.moments.deviation * self.factors), 0]
        spread = squares - totals * totals
        variances[self.n_dense : self.first_level] = np.where(spread > 1e-12 * squares, spread, 0)
        return variances[:, None]

    @cached_property
    def occurring(self) -> Booleans:
        """The terms that a fit gives a coefficient: not an absent level, nor an intercept that is unwanted."""
        occurring = self.shares > 0
        occurring[[codes.start + UNSEEN for codes in self.categories]] = False
        occurring[self.constant] = self.has_intercept
        return occurring

    @cached_property
    def contrasts(self) -> Booleans:
        """The terms that occur, less the constant and the reference levels."""
        contrasts = self.occurring.copy()
        contrasts[[self.constant, *self.reference_levels]] = False
        return contrasts

    @property
    def all_centres(self) -> Floats:
        """For every term, not the numbers alone."""
        return np.pad(self.centres, (0, len(self) - self.constant))

    @property
    def all_factors(self) -> Floats:
        return np.pad(self.factors, (0, len(self) - self.constant), constant_values=1)

    @cached_property
    def extents(self) -> Floats:
        """As a column, a bound on each term's magnitude: the most that a unit of its coefficient moves a score."""
        extents, largest = np.ones((len(self), 1)), self.column_stats.sparse[2]
        extents[self.n_dense : self.first_level, 0] = np.where(largest > 0, largest, 1)
        return extents

    def reach(self, step: Floats) -> float:
        """The most that any one term of a step moves a row's score."""
        return float(np.max(np.abs(step) * self.extents))

    @cached_property
    def flat(self) -> Integers:
        """The numbers and sparse columns whose term is 0 in every training row."""
        moments, empty = self.column_stats.moments, self.n_dense + np.flatnonzero(self.column_stats.sparse[2] == 0)
        return np.r_[np.flatnonzero(~((moments.high > self.centres) | (moments.low < self.centres))), empty]

    @cached_property
    def reference_levels(self) -> list[int]:
        """Each category's first level. As in R, the first category needs none if there is no intercept."""
        categories = self.categories if self.has_intercept else self.categories[1:]
        return [
            codes.start + next(iter(FIRST_LEVEL + np.flatnonzero(self.shares[codes][FIRST_LEVEL:])), MISSING)
            for codes in categories
        ]

    @cached_property
    def _scaling(self) -> Scaling:
        centres, factors, fills = aligned_zeros(3, round_up(self.n_dense, LANES))
        centres[: self.constant + 1], factors[: self.constant + 1] = [*self.centres, -1], [*self.factors, 1]
        fills[: self.constant] = (self.column_stats.moments.mean - self.centres) * self.factors
        return Scaling(centres, factors, fills)

    @cached_property
    def _places(self) -> tuple[Integers, Integers]:
        return kernel_ready(self.indicator_columns), self.first_level + self.level_starts[:-1]

    def design(self, table: Table) -> Design:
        indicator_columns, starts = self._places
        sparse, levels = table.parts(self.n_dense, starts)
        return Design(
            *float_pair(table.numbers), self._scaling, indicator_columns, sparse, levels, self.n_dense, len(self)
        )

    def matrix(self, table: Table, n_terms: int) -> Floats:
        """The design matrix itself, for a few rows: its dense terms, those up to the levels, or all."""
        out, missing = np.zeros((len(table), n_terms)), np.isnan(table.numbers)
        z = (table.numbers - self.centres) * self.factors
        out[:, : self.constant] = np.where(missing, self._scaling.fills[: self.constant], z)
        out[:, self.constant], out[:, self.constant + 1 : self.n_dense] = 1, missing[:, self.indicator_columns]
        if self.sparse_width and n_terms > self.n_dense:
            out[:, self.n_dense : self.first_level] = table.sparse.toarray()
        if n_terms > self.first_level:
            np.put_along_axis(out, table.codes + self._places[1], 1, axis=1)
        return out

    def rarity(self, codes: Integers, share: float) -> Floats:
        """For each row, its rarest level's share over `share`, or 1 if that is less."""
        shares = self.shares[self.first_level :]
        ratios = np.where(shares > 0, np.minimum(shares / share, 1), 1)
        if ratios.min(initial=1) == 1:
            return np.ones(len(codes))
        return code_minima(kernel_ready(codes), kernel_ready(self.level_starts), ratios)

    def in_input_units(self, coefs: Floats) -> Floats:
        """The coefficients of x that give the same scores as these of z."""
        converted = coefs.copy()
        converted[: self.constant] *= self.factors[:, None]
        converted[self.constant] -= np.einsum("j,jk->k", self.centres, converted[: self.constant])
        return converted

    def adopt(self, coefs: Floats, other: "Terms") -> Floats:
        """The coefficients of these terms that give the same scores as `coefs` of the same, conditioned otherwise."""
        adopted, slopes = coefs.copy(), coefs[: self.constant] * other.factors[:, None]
        adopted[: self.constant] = slopes / self.factors[:, None]
        adopted[self.constant] += np.einsum("j,jk->k", self.centres - other.centres, slopes)
        return adopted

    def with_averages(self, coefs: Floats) -> Floats:
        """Give each code that training lacked its category's average coefficient."""
        filled = coefs.copy()
        for codes in self.categories:
            shares = self.shares[codes] * self.occurring[codes]
            filled[codes][shares == 0] = np.einsum("j,jk->k", shares, coefs[codes]) / (shares.sum() or 1)
        return filled

    def names(self, schema: Schema, numbers: list[str]) -> list[str]:
        """A name for each term, given those of the numbers."""
        names = [*numbers, "(intercept)", *(f"{numbers[j]} (missing)" for j in self.indicator_columns)]
        names += schema.sparse_names
        for column in schema.categories:
            names += [f"{column.name} (unseen)", f"{column.name} (missing)"]
            names += [f"{column.name}={level}" for level in column.levels]
        return names

    def owners(self, schema: Schema, numbers: list[str]) -> list[str]:
        """The column that each term comes from, given the names of the numbers. The constant's is ""."""
        owners = [*numbers, "", *(numbers[j] for j in self.indicator_columns), *schema.sparse_names]
        return owners + [column.name for column in schema.categories for _ in range(column.n_codes)]

    @cached_property
    def average_row(self) -> Floats:
        """Each term's mean in training, as `matrix` would give it; but 0 for a sparse column."""
        row, column_stats = self.shares * self.occurring, self.column_stats
        row[: self.constant], row[self.constant] = self._scaling.fills[: self.constant], 1
        row[self.constant + 1 : self.n_dense] = (
            column_stats.moments.absent[self.indicator_columns] / column_stats.weight
        )
        row[self.n_dense : self.first_level] = 0
        return row

    def reading_order(self, schema: Schema, number_places: list[int]) -> Integers:
        """The terms as people expect them: the intercept, then column by column, with gaps last."""
        places = [
            *number_places,
            -1,
            *(number_places[j] + 0.5 for j in self.indicator_columns),
            *[0] * schema.matrix_width,
        ]
        places += [schema.positions[text.name] for text in schema.texts for _ in text.levels]
        for column in schema.categories:
            place = schema.positions[column.name]
            places += [place + 0.5] * FIRST_LEVEL + [place] * len(column.levels)
        return np.argsort(places, kind="stable")

    def check(self, schema: Schema, n_numbers: int) -> None:
        """As `Model.check`."""
        starts = level_starts(schema)
        self.column_stats.check(n_numbers, int(starts[-1]), schema.sparse_width)
        for values in (self.centres, self.factors):
            expect_array(values, (n_numbers,), "conditioning")
            expect(np.isfinite(values).all(), "conditioning")
        expect_indices(self.indicator_columns, n_numbers, "list of columns with gaps")
        expect_array(self.level_starts, starts.shape, "list of levels", np.int64)
        expect(np.array_equal(self.level_starts, starts), "list of levels")
        expect(type(self.sparse_width) is int and self.sparse_width == schema.sparse_width, "sparse width")
