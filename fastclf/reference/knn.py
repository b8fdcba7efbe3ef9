"""K nearest neighbours by brute force. In a row, None is a missing value."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

Row = Sequence[Any]


class Column(NamedTuple):
    is_category: bool
    weight: float = 1.0
    scale: float = 1.0
    """What a gap between two numbers is divided by: 1, the standard deviation, or the range."""
    mean: float = 0.0
    """What stands in for a missing number, except under Gower."""


def distance(metric: str, a: Row, b: Row, columns: Sequence[Column]) -> float:
    """Weighted gaps between numbers, plus weighted mismatches between categories.

    The sums run left to right: `sum` compensates for rounding from Python 3.12, and so differs.
    """
    gaps = mismatches = shared_weight = 0.0
    for x, y, column in sorted(zip(a, b, columns, strict=True), key=lambda cell: cell[2].is_category):
        if metric == "gower" and (x is None or y is None):
            continue
        shared_weight += column.weight
        if column.is_category:
            mismatches += column.weight * (x != y)
        else:
            gap = abs((column.mean if x is None else x) - (column.mean if y is None else y)) / column.scale
            gaps += column.weight * gap * gap if metric == "euclidean" else column.weight * gap
    if metric == "gower":
        return (gaps + mismatches) / shared_weight if shared_weight else math.inf
    return math.sqrt(gaps) if metric == "euclidean" else gaps + mismatches


def nearest(metric: str, query: Row, rows: Sequence[Row], columns: Sequence[Column], k: int) -> list[tuple[float, int]]:
    """The K smallest (distance, row number) pairs."""
    return sorted((distance(metric, query, row, columns), i) for i, row in enumerate(rows))[:k]


def vote(
    neighbours: Sequence[tuple[float, int]], labels: Sequence[int], weights: Sequence[float], by_distance: bool
) -> list[float]:
    """Each class's share of the neighbours' votes or, if none has a vote, of all the rows."""
    votes = {row: 1.0 for length, row in neighbours if length < math.inf}
    if by_distance:
        touching = {row: 1.0 for length, row in neighbours if length == 0}
        votes = touching or {row: 1 / length for length, row in neighbours if row in votes}
    stats = [0.0] * (max(labels) + 1)
    for row, size in (votes or dict.fromkeys(range(len(labels)), 1.0)).items():
        stats[labels[row]] += size * weights[row]
    return [tally / sum(stats) for tally in stats]


def next_copies(rows: Sequence[Hashable]) -> list[int]:
    """For each row, the next one that equals it, or -1."""
    return [next((j for j in range(i + 1, len(rows)) if rows[j] == row), -1) for i, row in enumerate(rows)]


def is_kd_ordered(points: Sequence[Sequence[float]], size: int, leaf_rows: int) -> bool:
    """Whether, in a node of `size` places and each one below it, some column parts the two halves."""
    if size <= leaf_rows or not points:
        return True
    left, right = points[: size // 2], points[size // 2 :]
    parted = not right or any(
        max(point[j] for point in left) <= min(point[j] for point in right) for j in range(len(points[0]))
    )
    return parted and all(is_kd_ordered(half, size // 2, leaf_rows) for half in (left, right))
