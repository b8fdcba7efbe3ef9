"""Estimate how long a cross-validation will take, so that a user hears of a slow one before it starts.

The estimates are rough: they can be out by a factor of three, and a model from another library counts as 0.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastclf.errors import FitWarning
from fastclf.kernels.threads import thread_count
from fastclf.models.inspection import ColumnFacts
from fastclf.registry import entry_of

SLOW_SECONDS = 60
"""A longer run gets a warning, which suggests a sample that takes about half of this."""

NANOSECOND = 1e-9


class TableShape(NamedTuple):
    n_rows: int
    n_classes: int
    n_numbers: int
    n_categories: int
    n_levels: int
    """The total over all the categories."""

    @classmethod
    def of(cls, n_rows: int, n_classes: int, columns: Sequence[ColumnFacts]) -> "TableShape":
        levels = [column.levels or 0 for column in columns if column.type == "category"]
        n_numbers = sum(column.type in ("number", "date") for column in columns)
        return cls(n_rows, n_classes, n_numbers, len(levels), sum(levels))


def fold_seconds(estimator: Any, shape: TableShape, n_folds: int) -> float:
    """Return the time that one thread takes to fit and score one fold. The factors were measured on a 2.6 GHz core."""
    entry = entry_of(estimator)
    n_rows, n_classes, n_numbers, n_categories, n_levels = shape
    n_test = n_rows / max(2, n_folds)
    n_train = n_rows - n_test
    n_columns = n_numbers + n_categories
    n_visits = n_train * math.log2(n_train + 2)  # of rows to nodes, in one tree
    match entry and entry.model_type:
        case "knn":
            return n_train * n_test * (0.1 + 0.012 * n_columns) * NANOSECOND
        case "tree":
            return 20 * n_visits * n_columns * NANOSECOND
        case "forest":
            return 12 * n_visits * math.sqrt(n_columns) * _integer(estimator.n_estimators) * NANOSECOND
        case "linear":
            n_terms = n_numbers * max(1, _integer(getattr(estimator.basis, "n_knots", 1))) + n_categories
            n_scores = 1 if n_classes == 2 else n_classes / 2  # the classes share the reading of each row
            return (15 if estimator.basis is None else 60) * n_train * n_terms * n_scores * NANOSECOND
        case "discriminant":
            n_terms = n_numbers + n_levels
            return (0.1 * n_rows * n_numbers**2 + 0.1 * n_test * n_classes * n_terms**2) * NANOSECOND
    return 0.0


def _integer(parameter: Any) -> int:
    """Return a parameter that should be a count. If it is not, its fit will say so."""
    return parameter if isinstance(parameter, int) else 0


def warn_if_slow(fits: Sequence[tuple[str, Any]], shape: TableShape, n_folds: int) -> None:
    """Warn if these fits, each a name and an estimator, will take long over all the folds."""

    def seconds_by_name(n_rows: int) -> dict[str, float]:
        seconds = dict.fromkeys((name for name, _ in fits), 0.0)
        for name, estimator in fits:
            seconds[name] += n_folds * fold_seconds(estimator, shape._replace(n_rows=n_rows), n_folds) / thread_count()
        return seconds

    seconds = seconds_by_name(shape.n_rows)
    total = sum(seconds.values())
    if total <= SLOW_SECONDS:
        return
    sizes = (digit * 10**power for power in range(9, 2, -1) for digit in (5, 2, 1))
    sample = next((n for n in sizes if sum(seconds_by_name(n).values()) <= SLOW_SECONDS / 2), 1000)
    duration = f"{total / 3600:,.0f} hours" if total > 2 * 3600 else f"{max(2, total / 60):.0f} minutes"
    message = f"Cross-validation on {shape.n_rows:,} rows may take about {duration}"
    if len(seconds) > 1:
        message += f", and {max(seconds, key=seconds.__getitem__)} is the slowest model"
    if sample < shape.n_rows:
        message += f". For a quick answer, pass --sample {sample} or, in Python, a sample of that many rows"
    warnings.warn(f"{message}.", FitWarning, stacklevel=4)
