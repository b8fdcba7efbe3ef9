"""Guard trees against categories with many rare levels.

Such a column has so many subsets that one of them fits any labels, so it would win most splits even if it were noise.
The guard gives each column a number of rows that a level needs at a node. Levels with fewer are not told apart there.
"""

import math

import numpy as np

from fastclf.core.arrays import Integers
from fastclf.data.schema import Schema
from fastclf.models.sources import Batch
from fastclf.models.tree.columns import table_indices

MAX_UNGUARDED_LEVELS = 32
"""A category with up to this many levels has too few subsets to need the guard."""

MAX_AUTOMATIC_ROWS = 30
"""What a column with no signal gets. Its frequent levels are still searched, as they may matter in interactions."""


def min_level_rows(schema: Schema, rows: Batch, min_samples_level: int | None) -> Integers:
    """Return, for each column in the user's order, the rows that a level needs at a node. None is automatic."""
    result = np.zeros(len(schema.numbers) + len(schema.categories), np.int64)
    for j, (codes, category) in enumerate(zip(rows.table.codes.T, schema.categories, strict=True), len(schema.numbers)):
        if len(category.levels) > MAX_UNGUARDED_LEVELS:
            result[j] = min_samples_level or _automatic_rows(codes, rows.targets)
    return result[table_indices(schema)]


def _automatic_rows(codes: Integers, labels: Integers) -> int:
    signal = explained_fraction(codes, labels)
    if signal <= 0:
        return MAX_AUTOMATIC_ROWS
    # A level's class frequencies are as much signal as noise at (1 - signal) / signal rows. Half as many are asked
    # for, as a split averages over several levels.
    return min(MAX_AUTOMATIC_ROWS, math.ceil((1 - signal) / signal / 2))


def explained_fraction(codes: Integers, labels: Integers) -> float:
    """Return a cautious estimate of the fraction of the Gini impurity that the levels explain on new rows.

    It is the adjusted R² of a one-way analysis of variance, less two of its standard errors for a column of noise.
    """
    n_rows = len(labels)
    level_rows = np.bincount(codes)
    n_levels = np.count_nonzero(level_rows)
    if n_levels == n_rows:
        return 0.0
    cells, cell_rows = np.unique(codes.astype(np.int64) << 32 | labels, return_counts=True)
    within = n_rows - np.sum(cell_rows**2 / level_rows[cells >> 32])
    total = n_rows - np.sum(np.bincount(labels) ** 2) / n_rows
    if total == 0:
        return 0.0
    adjusted = 1 - (within / (n_rows - n_levels)) / (total / (n_rows - 1))
    return float(adjusted - 2 * math.sqrt(2 * n_levels / (n_rows * (n_rows - n_levels))))
