"""The spline basis, which makes a linear model an additive one: a smooth curve for each numeric column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.data.schema import Schema
from fastclf.kernels.splines import spline_terms, terms_per_column
from fastclf.models.base import expect, expect_array
from fastclf.models.bases import Basis, refuse_many_terms
from fastclf.models.column_stats import ColumnStats
from fastclf.models.prototypes import weighted_sample
from fastclf.models.sources import Source

CUBIC = 3
LINEAR = 1


@dataclass(frozen=True, eq=False)
class Spline(Basis):
    """For each numeric column, its own value and the running sums of its B-splines, but for the first and last.

    With an intercept, these span the same curves as the B-splines do, and are not collinear. A running sum's
    coefficient is the difference between those of two neighbouring B-splines. So a ridge penalty is the difference
    penalty of P-splines (Eilers and Marx, 1996): where rows are few, a curve follows its neighbourhood and the
    column's overall slope. Beyond the training range, a curve keeps the value at its end.
    """

    knots: Floats
    """Each column's knots in the input's units, end to end."""
    knot_starts: Integers
    """Where each column's knots start, and lastly where they end."""
    degrees: Integers
    """CUBIC; or LINEAR for a column with so few values that each is a knot."""

    @classmethod
    def fit(cls, source: Source, schema: Schema, scale: bool, n_knots: int) -> "Spline":
        column_stats = ColumnStats.of(source, schema)
        numbers, weights = weighted_sample(source, seed=0, n_prototypes=0)
        moments = column_stats.moments
        knots, degrees = [], []
        for j, values in enumerate(numbers.T):
            ends = (moments.low[j], moments.high[j]) if moments.present[j] else (0.0, 0.0)
            column_knots, degree = _choose_knots(values, weights, ends, n_knots)
            knots.append(column_knots)
            degrees.append(degree)
        basis = cls(
            *cls._imputation(column_stats, schema, scale),
            knots=np.concatenate([np.empty(0), *knots]),
            knot_starts=np.cumsum([0, *map(len, knots)]),
            degrees=np.array(degrees, np.int64),
        )
        refuse_many_terms(basis.n_functions, "Lower n_knots, or drop columns.")
        return basis

    @cached_property
    def term_starts(self) -> Integers:
        """The index of each column's first term, which is its own value; and lastly the number of terms."""
        return np.r_[0, np.cumsum(terms_per_column(self.knot_starts, self.degrees))]

    @property
    def n_functions(self) -> int:
        return int(self.term_starts[-1])

    def column_knots(self, column: int) -> Floats:
        return self.knots[self.knot_starts[column] : self.knot_starts[column + 1]]

    def fractions_outside(self, numbers: Floats) -> Floats:
        """Return the fraction of each column's values that lie beyond its knots."""
        lowest, highest = self.knots[self.knot_starts[:-1]], self.knots[self.knot_starts[1:] - 1]
        return np.mean((numbers < lowest) | (numbers > highest), axis=0)

    def _functions(self, numbers: Floats) -> Floats:
        terms = spline_terms(self._imputed(numbers), self.knots, self.knot_starts, self.degrees)
        if self.scales is not None:
            own_values = self.term_starts[:-1]
            terms[:, own_values] = (terms[:, own_values] - self.fills) / self.scales
        return terms

    def _names(self, inputs: list[str]) -> list[str]:
        names = []
        for name, shown, n_terms in zip(inputs, self._shown(inputs), np.diff(self.term_starts), strict=True):
            names += [shown, *(f"{name} (spline {k})" for k in range(1, n_terms))]
        return names

    def owners(self, inputs: list[str]) -> list[str]:
        columns = np.arange(len(inputs)).repeat(np.diff(self.term_starts))
        return [inputs[j] for j in (*columns, *self.indicator_columns)]

    def _functions_by_input(
        self, amounts: Floats, numbers: Floats, slopes: Callable[[], Floats]
    ) -> tuple[Floats, Floats | float]:
        return np.add.reduceat(amounts, self.term_starts[:-1], axis=1), 0.0

    def definition(self, inputs: list[str]) -> dict[str, Any]:
        knots = {name: self.column_knots(j).tolist() for j, name in enumerate(inputs)}
        degrees = dict(zip(inputs, self.degrees.tolist(), strict=True))
        return super().definition(inputs) | {"knots": knots, "degrees": degrees}

    def check(self, schema: Schema, n_classes: int) -> None:
        super().check(schema, n_classes)
        expect_array(self.degrees, (len(schema.numbers),), "list of degrees", np.int64)
        expect(np.isin(self.degrees, [LINEAR, CUBIC]).all(), "list of degrees")
        expect_array(self.knot_starts, (len(schema.numbers) + 1,), "list of knots", np.int64)
        expect(self.knot_starts[0] == 0 and (self.knot_starts[1:] > self.knot_starts[:-1]).all(), "list of knots")
        expect_array(self.knots, (self.knot_starts[-1],), "list of knots")
        expect(np.isfinite(self.knots).all() and np.isfinite(self.fills).all(), "list of knots")
        for j, degree in enumerate(self.degrees):
            knots = self.column_knots(j)
            expect((knots[1:] > knots[:-1]).all() and (len(knots) > 1 or degree == LINEAR), "list of knots")


def _choose_knots(values: Floats, weights: Floats, ends: tuple[float, float], n_knots: int) -> tuple[Floats, int]:
    """Return a column's knots and degree, given a sample of its values and the ends of its whole range.

    The knots are quantiles, so that a skewed column gets them where its rows are. But no one value counts for more
    than the rows between two knots. Otherwise a value that most rows have, such as 0, would take most of the knots.
    """
    is_present = ~np.isnan(values)
    distinct, indices = np.unique(np.r_[values[is_present], ends], return_inverse=True)
    if len(distinct) <= n_knots + CUBIC - 1:  # no more values than a cubic spline has parameters
        return distinct, LINEAR
    masses = np.bincount(indices, np.r_[weights[is_present], 0, 0]).astype(float)
    cumulative = np.cumsum(np.minimum(masses, _mass_limit(masses, n_knots - 1)))
    targets = cumulative[-1] * np.arange(1, n_knots - 1) / (n_knots - 1)
    return np.unique(np.r_[distinct[np.searchsorted(cumulative, targets * (1 - 1e-12))], ends]), CUBIC


def _mass_limit(masses: Floats, n_intervals: int) -> float:
    """Return the limit at which no mass exceeds one interval's part of the total, once all are cut to that limit."""
    heaviest = np.sort(masses)[::-1]
    remaining = np.cumsum(heaviest[::-1])[::-1][:n_intervals]  # without the 0, 1, 2, ... heaviest
    return float((remaining / np.arange(n_intervals, 0, -1)).min())
