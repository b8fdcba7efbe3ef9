"""The distance between two rows, in float64. This is the definition that every search must equal.

Each metric is a record, a *formula*, that goes through the columns in order and keeps up to three running sums:

``add(sums, j, a, b)``
    Return the sums after the numbers a and b of column j.
``finish(sums, a, b)``
    Return the distance. The two rows are given too, for a formula that must start again because its sums overflowed.

For each categorical column, its weight is added to the second sum if the codes differ, and to the third in any case.
"""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel, record

Sums = tuple[float, float, float]

MIN_SQUARES, MAX_SQUARES = 1e-140, 1e140
"""If two rows' sums of squares are in this range, their product neither overflows nor loses digits."""

MIN_POWERS, MAX_POWERS = 1e-280, 1e280
"""A sum of powers in this range has neither overflowed nor lost digits."""


class Columns(NamedTuple):
    """What a formula knows of each column."""

    weights: Floats
    """The weight of each numeric column."""
    scales: Floats
    """The difference between two numbers is divided by their column's scale."""
    fills: Floats
    """The value that is imputed for a missing number."""
    code_weights: Floats
    """The weight of each categorical column."""
    skipped_code: int
    """A categorical column does not count if either row has this code."""


@inline
def _filled(columns: Columns, j: int, x: float) -> float:
    return np.float64(x) if x == x else columns.fills[j]


@inline
def _difference(columns: Columns, j: int, a: float, b: float) -> float:
    return abs(_filled(columns, j, a) - _filled(columns, j, b)) / columns.scales[j]


@record
class Euclidean(NamedTuple):
    """sqrt(Σ w d²), where d is a column's scaled difference."""

    columns: Columns

    def add(self, sums: Sums, j: int, a: float, b: float) -> Sums:
        difference = _difference(self.columns, j, a, b)
        return sums[0] + self.columns.weights[j] * difference * difference, sums[1], sums[2]

    def finish(self, sums: Sums, a: Floats, b: Floats) -> float:
        return np.sqrt(sums[0])


@record
class PlainEuclidean(NamedTuple):
    """`Euclidean` with every weight and scale 1. It gives the same bits without the divisions."""

    columns: Columns

    def add(self, sums: Sums, j: int, a: float, b: float) -> Sums:
        difference = np.float64(a) - np.float64(b)
        return sums[0] + difference * difference, sums[1], sums[2]

    def finish(self, sums: Sums, a: Floats, b: Floats) -> float:
        if sums[0] == sums[0]:
            return np.sqrt(sums[0])
        total = 0.0  # a value is missing, so start again with the imputed ones
        for j in range(len(a)):
            difference = _difference(self.columns, j, a[j], b[j])
            total += difference * difference
        return np.sqrt(total)


@record
class Manhattan(NamedTuple):
    """Σ w d, plus the weights of the categories that differ."""

    columns: Columns

    def add(self, sums: Sums, j: int, a: float, b: float) -> Sums:
        return sums[0] + self.columns.weights[j] * _difference(self.columns, j, a, b), sums[1], sums[2]

    def finish(self, sums: Sums, a: Floats, b: Floats) -> float:
        return sums[0] + sums[1]


@record
class Gower(NamedTuple):
    """`Manhattan` over the columns that both rows have, divided by their weight. Without any, it is infinite."""

    columns: Columns

    def add(self, sums: Sums, j: int, a: float, b: float) -> Sums:
        weight = self.columns.weights[j]
        term = weight * (abs(np.float64(a) - np.float64(b)) / self.columns.scales[j])
        return sums[0] + (term if term == term else 0.0), sums[1], sums[2] + (weight if term == term else 0.0)

    def finish(self, sums: Sums, a: Floats, b: Floats) -> float:
        return (sums[0] + sums[1]) / sums[2] if sums[2] > 0 else np.inf


@record
class Chebyshev(NamedTuple):
    """max w d"""

    columns: Columns

    def add(self, sums: Sums, j: int, a: float, b: float) -> Sums:
        return max(sums[0], self.columns.weights[j] * _difference(self.columns, j, a, b)), sums[1], sums[2]

    def finish(self, sums: Sums, a: Floats, b: Floats) -> float:
        return sums[0]


@record
class Minkowski(NamedTuple):
    """(Σ w d^p)^(1/p). The second sum is the largest d, by which all are divided if the first is out of range."""

    columns: Columns
    p: float

    def add(self, sums: Sums, j: int, a: float, b: float) -> Sums:
        difference = _difference(self.columns, j, a, b)
        return sums[0] + self.columns.weights[j] * difference**self.p, max(sums[1], difference), sums[2]

    def finish(self, sums: Sums, a: Floats, b: Floats) -> float:
        total, largest, _ = sums
        if MIN_POWERS < total < MAX_POWERS or not 0 < largest < np.inf:
            return total ** (1 / self.p)
        total = 0.0
        for j in range(len(a)):
            total += self.columns.weights[j] * (_difference(self.columns, j, a[j], b[j]) / largest) ** self.p
        return largest * total ** (1 / self.p)


@inline
def cosine_distance(product: float, a_squares: float, b_squares: float) -> float:
    """Return 1 - the cosine, from the rows' dot product and sums of squares. It is exactly 0 for equal rows."""
    if product == 0:
        return 1.0
    return min(max(1 - product / np.sqrt(a_squares * b_squares), 0.0), 2.0)


@record
class Cosine(NamedTuple):
    """1 - a · b / (|a| |b|), or 1 if either row is 0. Each number is first multiplied by its column's weight."""

    columns: Columns

    def add(self, sums: Sums, j: int, a: float, b: float) -> Sums:
        x, y = _weighted(self.columns, j, a), _weighted(self.columns, j, b)
        return sums[0] + x * y, sums[1] + x * x, sums[2] + y * y

    def finish(self, sums: Sums, a: Floats, b: Floats) -> float:
        product, a_squares, b_squares = sums
        if not (MIN_SQUARES < a_squares < MAX_SQUARES and MIN_SQUARES < b_squares < MAX_SQUARES):
            a_unit, b_unit = _unit(self.columns, a, a_squares), _unit(self.columns, b, b_squares)
            product = a_squares = b_squares = 0.0
            for j in range(len(a)):
                x, y = _weighted(self.columns, j, a[j]) / a_unit, _weighted(self.columns, j, b[j]) / b_unit
                product += x * y
                a_squares += x * x
                b_squares += y * y
        return cosine_distance(product, a_squares, b_squares)


@inline
def _weighted(columns: Columns, j: int, x: float) -> float:
    return _filled(columns, j, x) * columns.weights[j]


@inline
def _unit(columns: Columns, row: Floats, squares: float) -> float:
    """Return what to divide a row by to bring its sum of squares into range: 1, or else its largest magnitude."""
    largest = 0.0
    for j in range(len(row)):
        largest = max(largest, abs(_weighted(columns, j, row[j])))
    return 1.0 if MIN_SQUARES < squares < MAX_SQUARES or largest == 0 else largest


Formula = Euclidean | PlainEuclidean | Manhattan | Gower | Chebyshev | Minkowski | Cosine


@inline
def _add_codes(columns: Columns, sums: Sums, j: int, a: int, b: int) -> Sums:
    weight = columns.code_weights[j] if (a != columns.skipped_code) & (b != columns.skipped_code) else 0.0
    return sums[0], sums[1] + (weight if a != b else 0.0), sums[2] + weight


@inline
def distance_from(formula: Formula, sums: Sums, a: Floats, a_codes: Integers, b: Floats, b_codes: Integers) -> float:
    """Return the distance between two rows, given the sums over their numbers."""
    for j in range(len(a_codes)):
        sums = _add_codes(formula.columns, sums, j, a_codes[j], b_codes[j])
    return formula.finish(sums, a, b)


@kernel
def all_distances(
    formula: Formula,
    numbers: Floats,
    codes: Integers,
    columns: Floats,
    code_columns: Integers,
    sums: Floats,
    first: int,
    out: Floats,
) -> None:
    """Set ``out[i, first + r]`` to the distance from row i of one table to row r of another.

    The other table is given transposed, as `columns` and `code_columns`. Its rows are innermost so that the loops
    vectorise. Each sum still runs in the order of the columns, and gives the same bits. `sums` is a scratch buffer of
    shape (3, rows of the other table).
    """
    x, y, z = sums[0], sums[1], sums[2]
    for i in range(len(out)):
        for r in range(len(x)):
            x[r] = y[r] = z[r] = 0.0
        for j in range(len(columns)):
            number = numbers[i, j]
            for r in range(len(x)):
                x[r], y[r], z[r] = formula.add((x[r], y[r], z[r]), j, number, columns[j, r])
        for j in range(len(code_columns)):
            code = codes[i, j]
            for r in range(len(x)):
                x[r], y[r], z[r] = _add_codes(formula.columns, (x[r], y[r], z[r]), j, code, code_columns[j, r])
        for r in range(len(x)):
            out[i, first + r] = formula.finish((x[r], y[r], z[r]), numbers[i], columns[:, r])
