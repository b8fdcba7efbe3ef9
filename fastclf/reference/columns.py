"""Statistics and rearrangements of a table's columns. NaN is a missing value, and a code is a category's index."""

import math
from collections.abc import Sequence


def moments(column: Sequence[float], weights: Sequence[float]) -> tuple[float, float, float, float, float]:
    """Return the total weight, mean, standard deviation, minimum and maximum of the values that are not missing."""
    present = [(x, weight) for x, weight in zip(column, weights, strict=True) if not math.isnan(x)]
    if not present:
        return 0, 0.0, 0.0, math.inf, -math.inf
    total = math.fsum(weight for _, weight in present)
    low, high = min(present)[0], max(present)[0]
    mean = low + math.fsum(weight * (x - low) for x, weight in present) / total
    return total, mean, math.sqrt(math.fsum(weight * (x - mean) ** 2 for x, weight in present) / total), low, high


def code_totals(codes: Sequence[int], n_codes: int, weights: Sequence[float]) -> list[float]:
    """Return the total weight of the rows that have each code."""
    return [sum(weight for code, weight in zip(codes, weights, strict=True) if code == k) for k in range(n_codes)]


def code_minima(rows: Sequence[Sequence[int]], values: Sequence[Sequence[float]]) -> list[float]:
    """Return, for each row, the minimum over its columns of ``values[column][code]``."""
    return [min((by_code[code] for code, by_code in zip(row, values, strict=True)), default=math.inf) for row in rows]


def sparse_totals(column: Sequence[float], weights: Sequence[float]) -> tuple[float, float, float]:
    """Return the weighted sum, the weighted sum of squares, and the largest magnitude."""
    pairs = list(zip(column, weights, strict=True))
    return sum(weight * x for x, weight in pairs), sum(weight * x * x for x, weight in pairs), max(map(abs, column))


def all_finite(rows: Sequence[Sequence[float]]) -> bool:
    return all(math.isfinite(x) for row in rows for x in row)


def distinct_strings(cells: Sequence[str | None]) -> tuple[list[int], list[int]]:
    """Return the first row of each distinct value, and each row's index among those values."""
    first_rows = [row for row, cell in enumerate(cells) if cell not in cells[:row]]
    return first_rows, [first_rows.index(cells.index(cell)) for cell in cells]


def interleave(columns: Sequence[Sequence[float]]) -> list[list[float]]:
    """Return the rows of a table that is given by its columns."""
    return [[float(value) for value in row] for row in zip(*columns, strict=True)]


def interleave_codes(indices: Sequence[Sequence[int]], tables: Sequence[Sequence[int]]) -> list[list[int]]:
    """Return the rows of a table that is given by columns of indices, each looked up in its column's own table."""
    return [[table[index] for index, table in zip(row, tables, strict=True)] for row in zip(*indices, strict=True)]


def largest_columns(row: Sequence[float], count: int, above: float) -> list[int]:
    """Return the indices of the `count` largest values that exceed `above`, padded with -1."""
    ranked = sorted((j for j, value in enumerate(row) if value > above), key=lambda j: -row[j])
    return (ranked + [-1] * count)[:count]
