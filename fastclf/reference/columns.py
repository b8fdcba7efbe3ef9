"""Summaries of a column, where NaN is a gap."""

import math
import statistics
from collections.abc import Sequence


def moments(column: Sequence[float]) -> tuple[int, float, float, float, float]:
    """The count, mean, standard deviation, lowest and highest of the values that are present."""
    present = [x for x in column if not math.isnan(x)]
    if not present:
        return 0, 0.0, 0.0, math.inf, -math.inf
    return len(present), statistics.mean(present), statistics.pstdev(present), min(present), max(present)


def all_finite(rows: Sequence[Sequence[float]]) -> bool:
    return all(math.isfinite(x) for row in rows for x in row)
