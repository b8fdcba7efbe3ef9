"""What limits the growth of a tree, and the units in which the kernels get those limits and the row weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.errors import DataError

MAX_ROWS = 2**30

ROUNDING = 1e-12
"""Two splits whose costs differ by less than this fraction are equal."""

COST_PER_IMPURITY = {"gini": 0.5, "entropy": np.log(2)}
"""The kernels work with *costs*: a node's weight, times its impurity, times this factor."""


class GrowthRules(NamedTuple):
    """The limits for one tree, in the kernels' units."""

    is_entropy: bool
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    """The least fall in cost for which a node is split."""
    max_leaves: int | None
    rounding: float = ROUNDING


@dataclass(frozen=True)
class Limits:
    """An estimator's validated parameters. Fractions of the rows and of the columns have become counts."""

    criterion: str
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    max_leaf_nodes: int | None
    max_features: int
    ccp_alpha: float
    min_samples_level: int | None
    """None is automatic."""

    def rules(self, total_weight: float) -> GrowthRules:
        """Return the rules for a tree whose rows have this total weight."""
        return GrowthRules(
            is_entropy=self.criterion == "entropy",
            max_depth=self.max_depth,
            min_split_rows=max(self.min_samples_split, 2 * self.min_samples_leaf),
            min_leaf_rows=self.min_samples_leaf,
            min_leaf_weight=self.min_weight_fraction_leaf * total_weight * (1 - ROUNDING),
            min_gain=self.min_impurity_decrease * total_weight * COST_PER_IMPURITY[self.criterion],
            max_leaves=self.max_leaf_nodes,
        )


def refuse_many_rows(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise DataError(f"X has {n_rows:,} rows, but a tree takes up to {MAX_ROWS:,}. Fit a sample.")


def scaled_weights(weights: Floats | None) -> tuple[Floats | None, float]:
    """Return the weights in a unit near the largest of them, or None if they are then all 1; and that unit.

    The unit is a power of two, so it rounds nothing. It keeps products of weights from overflowing.
    """
    if weights is None:
        return None, 1.0
    unit = float(np.ldexp(1.0, np.frexp(weights.max())[1] - 1))
    if (weights == unit).all():
        return None, unit
    return np.maximum(weights / unit, np.finfo(float).tiny), unit


def x_log_x_table(total_weight: int) -> Floats:
    """Return x log x for each whole number up to a tree's total weight. It saves the entropy its logarithms."""
    numbers = np.arange(total_weight + 1.0)
    return numbers * np.log(np.maximum(numbers, 1))
