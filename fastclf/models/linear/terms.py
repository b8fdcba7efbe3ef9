"""A model's *terms*, the columns of its design matrix: how each is scaled, and how coefficients change units.

The terms are, in order: the numeric columns, the constant, the missing-value indicators (these three are the *dense*
terms), the sparse columns, among which any interactions come last, and a one-hot term for each code of each categorical
column. A column's codes are "unseen", "missing" and its levels.

The fit and its predictions work on z = (x - centre) * factor, which lies between -1 and 1 in training. A factor is a
power of two, so it rounds nothing.
"""

from collections.abc import Iterable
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
from fastclf.models.linear.interactions import Interactions, code_names


@dataclass(frozen=True, eq=False)
class Terms(PicklesFieldsOnly):
    """The layout and the scaling of a model's terms."""

    column_stats: ColumnStats
    centres: Floats
    factors: Floats
    indicator_columns: Integers
    """The numeric columns that have a missing-value indicator."""
    sparse_width: int
    level_starts: Integers
    """Where each categorical column starts among the one-hot terms, followed by the number of those terms."""
    has_intercept: bool
    interactions: Interactions | None = None
    reference_codes: Integers | None = None
    """The code of each categorical column's reference level. If None or UNSEEN, it is the first that occurs."""

    @classmethod
    def of(
        cls,
        column_stats: ColumnStats,
        schema: Schema,
        has_intercept: bool,
        indicator_columns: Integers | None = None,
        interactions: Interactions | None = None,
        reference_codes: Integers | None = None,
    ) -> "Terms":
        moments = column_stats.moments
        # A mean that is due to a few outliers lies far from the other rows, and centring on it would lose their digits.
        has_long_tail = moments.high - moments.low > 12 * moments.std
        has_outliers = has_long_tail & (3 * abs(moments.mean) < moments.std)
        centres = np.where(has_outliers | (not has_intercept), 0.0, moments.mean)
        largest = np.maximum(np.maximum(moments.high - centres, centres - moments.low), 0)
        factors = np.ldexp(1.0, np.clip(-np.frexp(largest)[1], -1000, 1000))
        if indicator_columns is None:
            indicator_columns = np.flatnonzero(moments.absent * moments.present)
        return cls(
            column_stats,
            centres,
            factors,
            indicator_columns,
            sparse_width=column_stats.sparse.shape[1],
            level_starts=level_starts(schema),
            has_intercept=has_intercept,
            interactions=interactions,
            reference_codes=reference_codes,
        )

    @property
    def constant(self) -> int:
        """The index of the intercept's term, which is also the number of numeric columns before it."""
        return len(self.centres)

    @property
    def n_dense(self) -> int:
        return self.constant + 1 + len(self.indicator_columns)

    @property
    def first_level(self) -> int:
        """The index of the first one-hot term."""
        return self.n_dense + self.sparse_width

    @property
    def interaction_terms(self) -> slice:
        return slice(self.first_level - (self.interactions.n_terms if self.interactions else 0), self.first_level)

    def __len__(self) -> int:
        return self.first_level + int(self.level_starts[-1])

    @cached_property
    def categories(self) -> list[slice]:
        """The terms of each categorical column, one for each code."""
        return [slice(*ends) for ends in pairwise((self.first_level + self.level_starts).tolist())]

    @cached_property
    def frequencies(self) -> Floats:
        """For a one-hot term, the fraction of the training weight that has its code. For any other term, 1."""
        return np.concatenate([np.ones(self.first_level), self.column_stats.levels / self.column_stats.weight])

    @cached_property
    def variances(self) -> Floats:
        """Each term's variance, as a column vector.

        It counts as 1 for indicators and levels, and 0 for the constant.
        """
        variances = np.ones(len(self))
        means, mean_squares, _ = self.column_stats.sparse / self.column_stats.weight
        variances[: self.constant + 1] = [*np.square(self.column_stats.moments.std * self.factors), 0]
        spread = mean_squares - means * means
        variances[self.n_dense : self.first_level] = np.where(spread > 1e-12 * mean_squares, spread, 0)
        return variances[:, None]

    @property
    def standard_deviations(self) -> Floats:
        """Each term's standard deviation in training, in the input's units."""
        stats = self.column_stats
        fractions = self.frequencies.copy()
        fractions[self.constant + 1 : self.n_dense] = stats.moments.absent[self.indicator_columns] / stats.weight
        deviations = np.sqrt(np.maximum(fractions * (1 - fractions), 0))
        deviations[: self.constant] = stats.moments.std
        deviations[self.n_dense : self.first_level] = np.sqrt(self.variances[self.n_dense : self.first_level, 0])
        return deviations

    @property
    def standard_units(self) -> Floats:
        """A comparable step in each term: one standard deviation of each number in it. A level or a word has 1."""
        units = np.ones(len(self))
        units[: self.constant] = self.column_stats.moments.std
        if self.interactions:
            by_code = np.ones(len(self.level_frequencies))
            units[self.interaction_terms] = self.interactions.products(self.interactions.deviations, by_code)
        return np.where(units > 0, units, 1)

    @cached_property
    def occurring(self) -> Booleans:
        """Which terms can have a coefficient: not a code that training lacked, nor an intercept that is turned off."""
        occurring = self.frequencies > 0
        occurring[[codes.start + UNSEEN for codes in self.categories]] = False
        occurring[self.constant] = self.has_intercept
        return self._with_interactions_of(occurring)

    def _with_interactions_of(self, chosen: Booleans) -> Booleans:
        """Flag, in place, just those interactions whose levels are all flagged."""
        if self.interactions:
            chosen[self.interaction_terms] = self.interactions.where_both(chosen[self.first_level :])
        return chosen

    def without_reference_levels(self, columns: Iterable[int]) -> Booleans:
        """Flag the terms that occur, except the reference levels of these categorical columns and their interactions.

        As in R, the first column keeps all of its own levels if there is no intercept.
        """
        chosen = self.occurring.copy()
        chosen[[self._reference_terms[j] for j in columns]] = False
        self._with_interactions_of(chosen)
        if self.categories and not self.has_intercept:
            chosen[self.categories[0]] = self.occurring[self.categories[0]]
        return chosen

    @cached_property
    def contrasts(self) -> Booleans:
        """Which terms occur and are neither the constant nor a reference level."""
        contrasts = self.without_reference_levels(range(len(self.categories)))
        contrasts[self.constant] = False
        return contrasts

    @property
    def all_centres(self) -> Floats:
        """The centre of every term. It is 0 except for the numeric columns."""
        return np.pad(self.centres, (0, len(self) - self.constant))

    @property
    def all_factors(self) -> Floats:
        """The factor of every term. It is 1 except for the numeric columns."""
        return np.pad(self.factors, (0, len(self) - self.constant), constant_values=1)

    @cached_property
    def extents(self) -> Floats:
        """A bound on each term's magnitude, as a column vector: how far a unit of its coefficient can move a score."""
        extents = np.ones((len(self), 1))
        largest = self.column_stats.sparse[2]
        extents[self.n_dense : self.first_level, 0] = np.where(largest > 0, largest, 1)
        return extents

    def max_score_change(self, step: Floats) -> float:
        """Return the most that any one term of a step can change a row's score (its linear predictor)."""
        return float(np.max(np.abs(step) * self.extents))

    @cached_property
    def all_zero(self) -> Integers:
        """The indices of the numeric and sparse terms that are 0 in every training row."""
        moments = self.column_stats.moments
        empty = self.n_dense + np.flatnonzero(self.column_stats.sparse[2] == 0)
        return np.r_[np.flatnonzero(~((moments.high > self.centres) | (moments.low < self.centres))), empty]

    @cached_property
    def _reference_terms(self) -> list[int]:
        """The term of each categorical column's reference level."""
        terms = []
        for j, codes in enumerate(self.categories):
            occurring = (FIRST_LEVEL + np.flatnonzero(self.occurring[codes][FIRST_LEVEL:])).tolist()
            if self.reference_codes is not None and self.reference_codes[j] in occurring:
                terms.append(codes.start + int(self.reference_codes[j]))
            else:
                terms.append(codes.start + next(iter(occurring), MISSING))
        return terms

    @cached_property
    def _scaling(self) -> Scaling:
        centres, factors, fills = aligned_zeros(3, round_up(self.n_dense, LANES))
        centres[: self.constant + 1] = [*self.centres, -1]
        factors[: self.constant + 1] = [*self.factors, 1]
        fills[: self.constant] = (self.column_stats.moments.mean - self.centres) * self.factors
        return Scaling(centres, factors, fills)

    @cached_property
    def _kernel_indices(self) -> tuple[Integers, Integers]:
        """The indicator columns and the first term of each categorical column, as the kernels take them."""
        return kernel_ready(self.indicator_columns), self.first_level + self.level_starts[:-1]

    def design(self, table: Table) -> Design:
        """Return a table in the form that the kernels read as a design matrix."""
        indicator_columns, starts = self._kernel_indices
        sparse, levels = table.parts(self.n_dense, starts)
        return Design(
            *float_pair(table.numbers), self._scaling, indicator_columns, sparse, levels, self.n_dense, len(self)
        )

    def matrix(self, table: Table, n_terms: int) -> Floats:
        """Build the design matrix of a few rows. `n_terms` is `n_dense`, `first_level` or the number of all terms."""
        out = np.zeros((len(table), n_terms))
        missing = np.isnan(table.numbers)
        z = (table.numbers - self.centres) * self.factors
        out[:, : self.constant] = np.where(missing, self._scaling.fills[: self.constant], z)
        out[:, self.constant] = 1
        out[:, self.constant + 1 : self.n_dense] = missing[:, self.indicator_columns]
        if self.sparse_width and n_terms > self.n_dense:
            out[:, self.n_dense : self.first_level] = table.sparse.toarray()
        if n_terms > self.first_level:
            np.put_along_axis(out, table.codes + self._kernel_indices[1], 1, axis=1)
        return out

    def relative_frequencies(self, codes: Integers, threshold: float) -> Floats:
        """Return, for each row, the frequency of its rarest level divided by `threshold`, capped at 1."""
        frequencies = self.frequencies[self.first_level :]
        ratios = np.where(frequencies > 0, np.minimum(frequencies / threshold, 1), 1)
        if ratios.min(initial=1) == 1:
            return np.ones(len(codes))
        return code_minima(kernel_ready(codes), kernel_ready(self.level_starts), ratios)

    def in_input_units(self, coefs: Floats) -> Floats:
        """Return the coefficients of the raw x that give the same scores as these coefficients of the scaled z."""
        converted = coefs.copy()
        converted[: self.constant] *= self.factors[:, None]
        converted[self.constant] -= np.einsum("j,jk->k", self.centres, converted[: self.constant])
        return converted

    def root_in_input_units(self, root: Floats) -> Floats:
        """Apply `in_input_units` to a root of the coefficients' covariance, ``root[term, score, :]``."""
        return self.in_input_units(root.reshape(len(root), -1)).reshape(root.shape)

    def from_input_units(self, coefs: Floats) -> Floats:
        """Undo `in_input_units`."""
        converted = coefs.copy()
        converted[self.constant] += np.einsum("j,jk->k", self.centres, coefs[: self.constant])
        converted[: self.constant] /= self.factors[:, None]
        return converted

    def convert_from(self, coefs: Floats, other: "Terms") -> Floats:
        """Convert coefficients from the centres and factors of `other` to these, so that the scores stay the same."""
        converted = coefs.copy()
        slopes = coefs[: self.constant] * other.factors[:, None]
        converted[: self.constant] = slopes / self.factors[:, None]
        converted[self.constant] += np.einsum("j,jk->k", self.centres - other.centres, slopes)
        return converted

    def with_averages(self, coefs: Floats) -> Floats:
        """Give each code that training lacked the weighted average coefficient of its categorical column."""
        filled = coefs.copy()
        for codes in self.categories:
            frequencies = self.frequencies[codes] * self.occurring[codes]
            filled[codes][frequencies == 0] = np.einsum("j,jk->k", frequencies, coefs[codes]) / (frequencies.sum() or 1)
        if self.interactions:
            self.interactions.fill_averages(filled[self.interaction_terms], self.level_frequencies)
        return filled

    @property
    def level_frequencies(self) -> Floats:
        """The fraction of the training weight that has each code of each categorical column; 0 for "unseen"."""
        return (self.frequencies * self.occurring)[self.first_level :]

    def names(self, schema: Schema, numbers: list[str]) -> list[str]:
        """Return the name of each term, given the names of the numeric columns."""
        names = [*numbers, "(intercept)", *(f"{numbers[j]} (missing)" for j in self.indicator_columns)]
        names += schema.sparse_names
        names += self.interactions.names(schema) if self.interactions else []
        return names + [name for column in schema.categories for name in code_names(column)]

    @cached_property
    def owners(self) -> Integers:
        """Each term's column, counted among the numeric terms and then the categorical columns.

        An indicator belongs to its number. The constant and the sparse terms get -1.
        """
        by_code = self.constant + np.arange(len(self.categories)).repeat(np.diff(self.level_starts))
        return np.r_[: self.constant, -1, self.indicator_columns, np.full(self.sparse_width, -1), by_code]

    @cached_property
    def average_row(self) -> Floats:
        """Each term's mean in training, as `matrix` would give it.

        A sparse column has 0 instead, and an interaction has the product of its factors' means.
        """
        column_stats = self.column_stats
        row = self.frequencies * self.occurring
        row[: self.constant] = self._scaling.fills[: self.constant]
        row[self.constant] = 1
        row[self.constant + 1 : self.n_dense] = (
            column_stats.moments.absent[self.indicator_columns] / column_stats.weight
        )
        row[self.n_dense : self.first_level] = 0
        if self.interactions:
            row[self.interaction_terms] = self.interactions.products(self.interactions.fills, self.level_frequencies)
        return row

    def reading_order(self, schema: Schema, number_positions: list[int]) -> Integers:
        """Return the terms in display order: the intercept, each column's terms, and the interactions."""
        positions = [
            *number_positions,
            -1,
            *(number_positions[j] + 0.5 for j in self.indicator_columns),
            *[0] * schema.matrix_width,
        ]
        positions += [schema.positions[text.name] for text in schema.texts for _ in text.levels]
        positions += [schema.width] * (self.first_level - self.interaction_terms.start)
        for column in schema.categories:
            position = schema.positions[column.name]
            positions += [position + 0.5] * FIRST_LEVEL + [position] * len(column.levels)
        return np.argsort(positions, kind="stable")

    def check(self, schema: Schema, n_numbers: int) -> None:
        """Validate terms that were loaded from a file, because the kernels check no bounds."""
        starts = level_starts(schema)
        if self.interactions is not None:
            self.interactions.check(schema)
        sparse_width = schema.sparse_width + (self.interactions.n_terms if self.interactions else 0)
        self.column_stats.check(n_numbers, int(starts[-1]), sparse_width)
        for values in (self.centres, self.factors):
            expect_array(values, (n_numbers,), "list of centres and scales")
            expect(np.isfinite(values).all(), "list of centres and scales")
        expect_indices(self.indicator_columns, n_numbers, "list of columns with missing values")
        expect_array(self.level_starts, starts.shape, "list of levels", np.int64)
        expect(np.array_equal(self.level_starts, starts), "list of levels")
        expect(type(self.sparse_width) is int and self.sparse_width == sparse_width, "sparse width")
        if self.reference_codes is not None:
            expect_array(self.reference_codes, (len(schema.categories),), "list of reference levels", np.int64)
            is_valid = (self.reference_codes >= 0) & (self.reference_codes < np.diff(starts))
            expect(is_valid.all(), "list of reference levels")
