"""Summaries of a column, where NaN is a gap."""

import math
from collections.abc import Sequence


def moments(column: Sequence[float], weights: Sequence[float]) -> tuple[float, float, float, float, float]:
    """The weight, mean, standard deviation, lowest and highest of the values that are present."""
    present = [(x, weight) for x, weight in zip(column, weights, strict=True) if not math.isnan(x)]
    if not present:
        return 0, 0.0, 0.0, math.inf, -math.inf
    total, low, high = math.fsum(weight for _, weight in present), min(present)[0], max(present)[0]
    mean = low + math.fsum(weight * (x - low) for x, weight in present) / total
    return total, mean, math.sqrt(math.fsum(weight * (x - mean) ** 2 for x, weight in present) / total), low, high


def code_totals(codes: Sequence[int], n_codes: int, weights: Sequence[float]) -> list[float]:
    return [sum(weight for code, weight in zip(codes, weights, strict=True) if code == k) for k in range(n_codes)]


def code_minima(rows: Sequence[Sequence[int]], values: Sequence[Sequence[float]]) -> list[float]:
    """For each row, the least of the values that its codes have in their columns."""
    return [min((own[code] for code, own in zip(row, values, strict=True)), default=math.inf) for row in rows]


def sparse_totals(column: Sequence[float], weights: Sequence[float]) -> tuple[float, float, float]:
    """The weighted sum, the weighted sum of squares, and the largest magnitude."""
    pairs = list(zip(column, weights, strict=True))
    return sum(weight * x for x, weight in pairs), sum(weight * x * x for x, weight in pairs), max(map(abs, column))


def all_finite(rows: Sequence[Sequence[float]]) -> bool:
    return all(math.isfinite(x) for row in rows for x in row)


def distinct_strings(cells: Sequence[str | None]) -> tuple[list[int], list[int]]:
    """The first row of each distinct value, and each row's index among those."""
    firsts = [row for row, cell in enumerate(cells) if cell not in cells[:row]]
    return firsts, [firsts.index(cells.index(cell)) for cell in cells]


def interleave(columns: Sequence[Sequence[float]]) -> list[list[float]]:
    """The rows of a table that is given by its columns."""
    return [[float(value) for value in row] for row in zip(*columns, strict=True)]


def interleave_codes(indices: Sequence[Sequence[int]], tables: Sequence[Sequence[int]]) -> list[list[int]]:
    """The same, with each index replaced by its entry in its column's table."""
    return [[table[index] for index, table in zip(row, tables, strict=True)] for row in zip(*indices, strict=True)]
