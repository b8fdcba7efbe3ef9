"""K nearest neighbours by brute force. In a row, None is a missing value."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

Row = Sequence[Any]


class Column(NamedTuple):
    is_category: bool
    weight: float = 1.0
    scale: float = 1.0
    """What the difference between two numbers is divided by: 1, the standard deviation, or the range."""
    mean: float = 0.0
    """The value that is imputed for a missing number, except under Gower distance."""


def _filled(row: Row, columns: Sequence[Column]) -> list[float]:
    return [column.mean if x is None else x for x, column in zip(row, columns, strict=True)]


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    total = 0.0
    for x, y in zip(a, b, strict=True):
        total += x * y
    return total


def cosine_distance(a: Row, b: Row, columns: Sequence[Column]) -> float:
    """Return 1 minus the cosine of the angle between two weighted rows, or 1 if either is all zeros."""
    factors = [math.sqrt(column.weight) / column.scale for column in columns]

    def weighted(row: Row) -> list[float]:
        point = [x * (factor / max(factors)) for x, factor in zip(_filled(row, columns), factors, strict=True)]
        if 1e-140 < _dot(point, point) < 1e140 or not any(point):
            return point
        return [x / max(map(abs, point)) for x in point]  # so that no product overflows or underflows

    a, b = weighted(a), weighted(b)
    if _dot(a, b) == 0:
        return 1.0
    return min(max(1 - _dot(a, b) / math.sqrt(_dot(a, a) * _dot(b, b)), 0.0), 2.0)


def minkowski_distance(a: Row, b: Row, columns: Sequence[Column], p: float) -> float:
    """Return (Σ w d^p)^(1/p) or, if p is infinite, max w d. Here d is a column's scaled difference."""
    pairs = zip(_filled(a, columns), _filled(b, columns), columns, strict=True)
    differences = [abs(x - y) / column.scale for x, y, column in pairs]
    weights = [column.weight for column in columns]
    if p == math.inf:
        return max(weight * difference for weight, difference in zip(weights, differences, strict=True))
    with suppress(OverflowError):
        total = _dot(weights, [difference**p for difference in differences])
        if 1e-280 < total < 1e280 or not any(differences):
            return total ** (1 / p)
    largest = max(differences)  # dividing by it keeps every power in range
    return largest * _dot(weights, [(difference / largest) ** p for difference in differences]) ** (1 / p)


def distance(metric: str, a: Row, b: Row, columns: Sequence[Column], p: float = 2) -> float:
    """Return the distance between two rows. Most metrics add up weighted differences and weighted mismatches.

    The sums run left to right: `sum` compensates for rounding from Python 3.12, and so differs.
    """
    if metric == "cosine":
        return cosine_distance(a, b, columns)
    if metric in ("minkowski", "chebyshev"):
        return minkowski_distance(a, b, columns, p if metric == "minkowski" else math.inf)
    numeric_sum = mismatch_sum = shared_weight = 0.0
    for x, y, column in sorted(zip(a, b, columns, strict=True), key=lambda cell: cell[2].is_category):
        if metric == "gower" and (x is None or y is None):
            continue
        shared_weight += column.weight
        if column.is_category:
            mismatch_sum += column.weight * (x != y)
        else:
            difference = abs((column.mean if x is None else x) - (column.mean if y is None else y)) / column.scale
            numeric_sum += (
                column.weight * difference * difference if metric == "euclidean" else column.weight * difference
            )
    if metric == "gower":
        return (numeric_sum + mismatch_sum) / shared_weight if shared_weight else math.inf
    return math.sqrt(numeric_sum) if metric == "euclidean" else numeric_sum + mismatch_sum


def nearest(
    metric: str, query: Row, rows: Sequence[Row], columns: Sequence[Column], k: int, p: float = 2
) -> list[tuple[float, int]]:
    """Return the K smallest (distance, row index) pairs."""
    return sorted((distance(metric, query, row, columns, p), i) for i, row in enumerate(rows))[:k]


def vote(
    neighbours: Sequence[tuple[float, int]], labels: Sequence[int], weights: Sequence[float], by_distance: bool
) -> list[float]:
    """Return each class's fraction of the neighbours' votes or, if none has a vote, of all the rows' weight."""
    votes = {row: 1.0 for row_distance, row in neighbours if row_distance < math.inf}
    if by_distance:
        exact_matches = {row: 1.0 for row_distance, row in neighbours if row_distance == 0}
        votes = exact_matches or {row: 1 / row_distance for row_distance, row in neighbours if row in votes}
    class_votes = [0.0] * (max(labels) + 1)
    for row, row_vote in (votes or dict.fromkeys(range(len(labels)), 1.0)).items():
        class_votes[labels[row]] += row_vote * weights[row]
    return [total / sum(class_votes) for total in class_votes]


def rounded_to_bytes(point: Sequence[float]) -> tuple[list[int], float]:
    """Return the nearest point with coordinates from -128 to 127, and its distance from the given one."""
    rounded = [min(max(round(x), -128), 127) for x in point]
    return rounded, math.dist(point, rounded)


def next_copies(rows: Sequence[Hashable]) -> list[int]:
    """Return, for each row, the index of the next row that equals it, or -1."""
    return [next((j for j in range(i + 1, len(rows)) if rows[j] == row), -1) for i, row in enumerate(rows)]


def is_kd_ordered(points: Sequence[Sequence[float]], size: int, leaf_rows: int) -> bool:
    """Return whether some column separates the halves of a node of capacity `size`, and of every node below it."""
    if size <= leaf_rows or not points:
        return True
    left, right = points[: size // 2], points[size // 2 :]
    is_split = not right or any(
        max(point[j] for point in left) <= min(point[j] for point in right) for j in range(len(points[0]))
    )
    return is_split and all(is_kd_ordered(half, size // 2, leaf_rows) for half in (left, right))
