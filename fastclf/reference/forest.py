"""What a random forest adds to a single tree: the draw of columns, the guard on rare levels, and the vote."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

Example = tuple[Sequence[Any], int, float]
"""A row, its class and its weight. A row holds numbers, with NaN for a missing value, and levels as text."""

RARE = ""
"""The level that stands for all the rare ones."""


def split_mix(state: int) -> Iterator[int]:
    """Yield the outputs of the SplitMix64 generator."""
    while True:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def drawn_columns(examples: Sequence[Example], first_row: int, tree_seed: int, max_features: int) -> list[int]:
    """Return the columns that a node searches, in the order in which they win ties.

    They are the first `max_features` that vary in a shuffle, which the node's first row and its number of rows seed.
    """
    n_columns = len(examples[0][0])
    order = list(range(n_columns))
    if max_features < n_columns:
        for i, draw in zip(range(n_columns), split_mix(tree_seed + first_row * 2**32 + len(examples)), strict=False):
            j = i + (draw >> 32) * (n_columns - i) // 2**32
            order[i], order[j] = order[j], order[i]
    varying = [j for j in order if len({row[j] if row[j] == row[j] else None for row, _, _ in examples}) > 1]
    return varying[:max_features]


def with_rare_levels_merged(examples: Sequence[Example], column: int, min_rows: int) -> list[Example]:
    """Return the examples with RARE in place of each level that fewer than `min_rows` of them have."""
    counts = Counter(row[column] for row, _, _ in examples)
    return [
        ([RARE if j == column and counts[value] < min_rows else value for j, value in enumerate(row)], label, weight)
        for row, label, weight in examples
    ]


def probabilities(leaves: Sequence[Sequence[Example]], n_classes: int) -> list[float]:
    """Return the mean of the class fractions of some leaves: one from each tree, given as its training examples."""

    def fraction(leaf: Sequence[Example], label: int) -> float:
        return math.fsum(w for _, y, w in leaf if y == label) / math.fsum(w for _, _, w in leaf)

    return [math.fsum(fraction(leaf, label) for leaf in leaves) / len(leaves) for label in range(n_classes)]


def path_contributions(columns: Sequence[int], probabilities: Sequence[float], n_columns: int) -> list[float]:
    """Credit each split's column with the change in probability, given those of the nodes from a root to a leaf."""
    totals = [0.0] * n_columns
    for depth, column in enumerate(columns):
        totals[column] += probabilities[depth + 1] - probabilities[depth]
    return totals
