"""Basis expansions: functions of a table's numeric columns that let a linear model fit non-linear effects.

Categorical and text columns pass through unchanged.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.display.summary import Section, Summary
from fastclf.errors import DataError, ParameterError
from fastclf.kernels.threads import map_blocks
from fastclf.models.base import Model, expect, expect_array, expect_indices
from fastclf.models.column_stats import ColumnStats
from fastclf.models.prototypes import k_means, square_distances, typical_spacing, weighted_sample
from fastclf.models.sources import Source

MAX_TERMS = 10_000
MAX_DEGREE = 100


@dataclass(frozen=True, eq=False)
class Basis(Model):
    """A fitted basis expansion.

    A missing value is first imputed with the training mean. A column that had missing values in training also gets a
    missing-value indicator.
    """

    fills: Floats
    """The training means, which replace missing values."""
    scales: Floats | None
    """If the numbers are standardised first, their standard deviations."""
    indicator_columns: Integers
    """The numeric columns that get a missing-value indicator."""

    @classmethod
    def _learn(cls, source: Source, schema: Schema, scale: bool) -> tuple[Floats, Floats | None, Integers]:
        """Return `_imputation`, for a basis that has no terms unless there are numeric columns."""
        if not schema.numbers:
            problem = "X is sparse. Pass X.toarray()." if schema.matrix_width else "X has none."
            raise DataError(f"A basis needs dense columns of numbers, but {problem}")
        return cls._imputation(ColumnStats.of(source, schema), schema, scale)

    @staticmethod
    def _imputation(column_stats: ColumnStats, schema: Schema, scale: bool) -> tuple[Floats, Floats | None, Integers]:
        """Return the values of the fields `fills`, `scales` and `indicator_columns`."""
        column_stats.refuse_overflow([column.name for column in schema.numbers])
        moments = column_stats.moments
        scales = np.where(moments.std > 0, moments.std, 1.0) if scale else None
        return moments.mean.copy(), scales, np.flatnonzero(moments.absent)

    @property
    @abstractmethod
    def n_functions(self) -> int: ...

    @abstractmethod
    def _functions(self, numbers: Floats) -> Floats:
        """Return the basis functions of some rows."""

    @abstractmethod
    def _names(self, inputs: list[str]) -> list[str]:
        """Return the names of the basis functions."""

    def _imputed(self, numbers: Floats) -> Floats:
        return np.where(np.isnan(numbers), self.fills, numbers)

    def _points(self, numbers: Floats) -> Floats:
        """Return the numbers imputed and, if there are `scales`, standardised."""
        filled = self._imputed(numbers)
        return filled if self.scales is None else (filled - self.fills) / self.scales

    def _shown(self, inputs: list[str]) -> list[str]:
        """Return the names of the columns of `_points`."""
        return inputs if self.scales is None else [f"z({name})" for name in inputs]

    def names(self, inputs: list[str]) -> list[str]:
        """Return the names of the expanded columns, given those of the numeric input columns."""
        return [*self._names(inputs), *(f"{inputs[j]} (missing)" for j in self.indicator_columns)]

    def owners(self, inputs: list[str]) -> list[str]:
        """Return the name under which an explanation lists each expanded column."""
        return self.names(inputs)

    def by_input(self, amounts: Floats, numbers: Floats, slopes: Callable[[], Floats]) -> tuple[Floats, Floats | float]:
        """Credit the contributions of the expanded columns, ``amounts[row, column]``, to the numeric input columns.

        Return those, and any rest that belongs to no column. `slopes` returns the coefficients for each row.
        """
        by_input, rest = self._functions_by_input(amounts[:, : self.n_functions], numbers, slopes)
        by_input[:, self.indicator_columns] += amounts[:, self.n_functions :]
        return by_input, rest

    @abstractmethod
    def _functions_by_input(
        self, amounts: Floats, numbers: Floats, slopes: Callable[[], Floats]
    ) -> tuple[Floats, Floats | float]:
        """Do the work of `by_input` for the basis functions, without the indicators."""

    def definition(self, inputs: list[str]) -> dict[str, Any]:
        """Return what is needed, besides the names of the functions and the `fills`, to compute them by hand."""
        scales = None if self.scales is None else dict(zip(inputs, self.scales.tolist(), strict=True))
        return {"type": type(self).__name__.lower(), "scales": scales}

    def expand(self, table: Table) -> Table:
        """Return the table with its numeric columns replaced by the basis functions and the indicators."""
        out = np.empty((len(table), self.n_functions + len(self.indicator_columns)))

        def fill(rows: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                values = self._functions(table.numbers[rows])
            out[rows, : self.n_functions] = values if np.isfinite(values).all() else np.nan_to_num(values)
            out[rows, self.n_functions :] = np.isnan(table.numbers[rows, self.indicator_columns])

        map_blocks(fill, len(out), 16 * out.shape[1])
        return Table(out, table.codes, table.sparse)

    def summary(self, schema: Schema, classes: Array) -> Summary:
        names = self.names([column.name for column in schema.numbers])
        return Summary(f"{type(self).__name__} basis", [Section("", ["term"], [[name] for name in names])])

    def check(self, schema: Schema, n_classes: int) -> None:
        width = len(schema.numbers)
        expect_array(self.fills, (width,), "list of means")
        expect_indices(self.indicator_columns, width, "list of columns with missing values")
        if self.scales is not None:
            expect_array(self.scales, (width,), "list of scales")
            expect((self.scales > 0).all(), "list of scales")


def refuse_many_terms(n_terms: int, advice: str) -> None:
    if n_terms > MAX_TERMS:
        raise ParameterError(f"The basis would have {n_terms:,} terms; the limit is {MAX_TERMS:,}. {advice}")


@dataclass(frozen=True, eq=False)
class Polynomial(Basis):
    """Every product of up to `degree` numeric columns."""

    factors: Integers
    """A row for each term: the columns that it multiplies, padded with one past the last column."""

    @classmethod
    def fit(cls, source: Source, schema: Schema, scale: bool, degree: int, interaction_only: bool) -> "Polynomial":
        if degree > MAX_DEGREE:
            raise ParameterError(f"degree is {degree:,}; the limit is {MAX_DEGREE}.")
        width = len(schema.numbers)
        orders = range(1, degree + 1)
        n_terms = sum(comb(width if interaction_only else width + order - 1, order) for order in orders)
        refuse_many_terms(n_terms, "Lower the degree, or drop columns.")
        choose = combinations if interaction_only else combinations_with_replacement
        factors = [[*term, *[width] * (degree - n)] for n in orders for term in choose(range(width), n)]
        return cls(*cls._learn(source, schema, scale), np.array(factors, np.int64))

    @property
    def n_functions(self) -> int:
        return len(self.factors)

    def _functions(self, numbers: Floats) -> Floats:
        padded = np.column_stack([self._points(numbers), np.ones(len(numbers))])
        products = padded.take(self.factors[:, 0], axis=1)
        for columns in self.factors.T[1:]:
            products *= padded.take(columns, axis=1)
        return products

    def _names(self, inputs: list[str]) -> list[str]:
        inputs = self._shown(inputs)
        powers = (Counter(j for j in term if j < len(inputs)) for term in self.factors.tolist())
        return [" ".join(f"{inputs[j]}^{n}" if n > 1 else inputs[j] for j, n in term.items()) for term in powers]

    def _functions_by_input(
        self, amounts: Floats, numbers: Floats, slopes: Callable[[], Floats]
    ) -> tuple[Floats, Floats | float]:
        """Divide each product's contribution equally among its factors."""
        powers = np.zeros((self.n_functions, len(self.fills) + 1))
        np.add.at(powers, (np.arange(self.n_functions)[:, None], self.factors), 1)
        powers = powers[:, :-1]
        return amounts @ (powers / np.maximum(powers.sum(axis=1, keepdims=True), 1)), 0.0

    def check(self, schema: Schema, n_classes: int) -> None:
        super().check(schema, n_classes)
        expect(self.factors.ndim == 2 and self.factors.size > 0, "polynomial")
        expect_indices(self.factors.ravel(), len(schema.numbers) + 1, "polynomial")


@dataclass(frozen=True, eq=False)
class Radial(Basis):
    """Gaussian radial basis functions: exp(-|x - prototype|² / 2σ²) for each prototype."""

    prototypes: Floats
    """The centres of the functions, a row for each, in the input's units."""
    sigma: float
    """The width σ. It is in standardised units if there are `scales`."""

    @classmethod
    def fit(cls, source: Source, schema: Schema, scale: bool, centers: Any, sigma: float | None, seed: int) -> "Radial":
        """Learn the basis. `centers` is the number of prototypes that k-means should find, or an array of them."""
        refuse_many_terms(centers if isinstance(centers, int) else len(centers), "Use fewer centers.")
        basis = cls(*cls._learn(source, schema, scale), np.empty(0), 1.0)
        numbers, weights = weighted_sample(source, seed, centers if isinstance(centers, int) else 0)
        points = basis._points(numbers)
        if isinstance(centers, int):
            found = k_means(points, weights, centers, seed)
            centers = found if basis.scales is None else found * basis.scales + basis.fills
        if centers.shape[1:] != basis.fills.shape:
            raise ParameterError(
                f"centers needs a row for each prototype, with {len(basis.fills)} numbers; "
                f"its shape is {centers.shape}."
            )
        sigma = sigma or typical_spacing(points, weights, basis._points(centers))
        return replace(basis, prototypes=centers, sigma=sigma)

    @property
    def n_functions(self) -> int:
        return len(self.prototypes)

    def _functions(self, numbers: Floats) -> Floats:
        distances = square_distances(self._points(numbers), self._points(self.prototypes))
        return np.exp(distances / self.sigma / self.sigma / -2)

    def _names(self, inputs: list[str]) -> list[str]:
        return [f"rbf{i}" for i in range(len(self.prototypes))]

    def _functions_by_input(
        self, amounts: Floats, numbers: Floats, slopes: Callable[[], Floats]
    ) -> tuple[Floats, Floats | float]:
        """Divide each function's change from the mean row as the change in its logarithm divides among the columns."""
        mean = self._points(self.fills[None])
        points = (self._points(numbers) - mean) / self.sigma
        prototypes = (self._points(self.prototypes) - mean) / self.sigma
        logs = square_distances(points, prototypes) / -2
        mean_logs = np.square(prototypes).sum(axis=1) / -2
        # This is the change in each function over the change in its logarithm, in a form that cannot overflow.
        distances = np.maximum(np.abs(logs - mean_logs), 1e-300)
        ratios = np.exp(np.maximum(logs, mean_logs)) * -np.expm1(-distances) / distances
        weights = slopes()[:, : self.n_functions] * ratios
        by_input = points * (weights @ prototypes - points * weights.sum(axis=1, keepdims=True) / 2)
        return by_input, amounts.sum(axis=1) - by_input.sum(axis=1)

    def definition(self, inputs: list[str]) -> dict[str, Any]:
        centers = [dict(zip(inputs, prototype, strict=True)) for prototype in self.prototypes.tolist()]
        return super().definition(inputs) | {"centers": centers, "sigma": self.sigma}

    def check(self, schema: Schema, n_classes: int) -> None:
        super().check(schema, n_classes)
        expect_array(self.prototypes, (len(self.prototypes), len(schema.numbers)), "list of prototypes")
        expect(self.sigma > 0, "width of the prototypes")
