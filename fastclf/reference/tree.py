"""A decision tree that tries every split. A row holds numbers, with NaN for a missing value, and levels as text."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any

Row = Sequence[Any]
Example = tuple[Row, int, float]
"""A row, its class and its weight."""
Test = Callable[[Row], bool]


def risk(examples: Sequence[Example], criterion: str) -> float:
    """Return the total weight, times the Gini impurity or the entropy in bits."""
    total = math.fsum(weight for _, _, weight in examples)
    fractions = [math.fsum(w for _, y, w in examples if y == k) / total for k in {y for _, y, _ in examples}]
    return total * math.fsum(p * (1 - p) if criterion == "gini" else -p * math.log2(p) for p in fractions)


def tests(examples: Sequence[Example]) -> Iterator[tuple[int, Test]]:
    """Yield every column with every test of it that sends a row left, the lowest column and threshold first."""
    for j in range(len(examples[0][0])):
        values = sorted({row[j] for row, _, _ in examples if row[j] == row[j]})
        if values and isinstance(values[0], str):
            for size in range(1, len(values)):
                for levels in combinations(values[:-1], size):
                    yield j, lambda row, j=j, levels=levels: row[j] in levels  # type: ignore[misc]
            continue
        for below, _ in pairwise([*values, math.inf]):
            yield j, lambda row, j=j, below=below: row[j] <= below  # type: ignore[misc]
            yield j, lambda row, j=j, below=below: not row[j] > below  # type: ignore[misc]


def best_split(examples: Sequence[Example], criterion: str, min_rows: int) -> tuple[float, int, list[bool]] | None:
    """Return the least risk of two children, its column, and whether each row goes left. Ties go to the first."""
    best = None
    for column, test in tests(examples):
        goes_left = [test(row) for row, _, _ in examples]
        sides = [[e for e, left in zip(examples, goes_left, strict=True) if left == side] for side in (True, False)]
        if min(map(len, sides)) >= min_rows:
            found = risk(sides[0], criterion) + risk(sides[1], criterion)
            if best is None or found < best[0] - 1e-10:
                best = found, column, goes_left
    return best


def best_ordered_split(examples: Sequence[Example], criterion: str, min_rows: int, n_orders: int) -> float | None:
    """Return the least risk that the heuristic for many levels finds on the first column, or None if it finds no split.

    For each of the `n_orders` heaviest classes, it sorts the levels by that class's rate and tries every cut of
    that order. Ties go to the first class, and to the first level.
    """
    by_level: dict[str, list[Example]] = {}
    for example in examples:
        by_level.setdefault(example[0][0], []).append(example)

    def class_weight(group: Sequence[Example], label: int) -> float:
        return math.fsum(weight for _, y, weight in group if y == label)

    labels = sorted({y for _, y, _ in examples}, key=lambda label: (-class_weight(examples, label), label))
    risks = []
    for label in labels[:n_orders]:
        rates = {level: class_weight(own, label) / math.fsum(w for _, _, w in own) for level, own in by_level.items()}
        order = sorted(by_level, key=lambda level: (rates[level], level))
        for cut in range(1, len(order)):
            left = [example for level in order[:cut] for example in by_level[level]]
            right = [example for level in order[cut:] for example in by_level[level]]
            if min(len(left), len(right)) >= min_rows:
                risks.append(risk(left, criterion) + risk(right, criterion))
    return min(risks, default=None)
