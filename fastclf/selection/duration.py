"""Estimate how long a cross-validation will take, so that a user hears of a slow one before it starts.

The estimates are rough: they can be out by a factor of three, and leave out text, sparse matrices and other libraries.
"""

import math
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

from fastclf.errors import FitWarning
from fastclf.kernels.threads import thread_count
from fastclf.models.inspection import ColumnFacts
from fastclf.registry import entry_of
from fastclf.selection.leaderboard import Trial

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
        n_numbers = sum(column.n_numbers for column in columns)
        return cls(n_rows, n_classes, n_numbers, len(levels), sum(levels))


def fold_seconds(trial: Trial, shape: TableShape, n_folds: int) -> float:
    """Return the time that one thread takes to fit and score one fold. The factors were measured on a 2.6 GHz core."""
    entry = entry_of(trial.estimator)
    if entry is None:
        return 0.0
    parameters = {**trial.estimator.get_params(), **trial.settings}
    n_rows, n_classes, n_numbers, n_categories, n_levels = shape
    n_test = n_rows / max(2, n_folds)
    n_train = n_rows - n_test
    n_columns = n_numbers + n_categories
    depth = min(math.log2(n_train + 2), _integer(parameters.get("max_depth")) or math.inf)
    n_visits = n_train * depth  # of rows to nodes, in one tree
    match entry.model_type:
        case "knn":
            return n_train * n_test * (0.1 + 0.012 * n_columns) * NANOSECOND
        case "tree":
            return 20 * n_visits * n_columns * NANOSECOND
        case "forest":
            n_drawn = _drawn_columns(parameters["max_features"], n_columns)
            return 12 * n_visits * n_drawn * _integer(parameters["n_estimators"]) * NANOSECOND
        case "linear":
            n_terms = n_numbers * max(1, _integer(parameters.get("basis__n_knots"))) + n_categories
            n_scores = 1 if n_classes == 2 else n_classes / 2  # the classes share the reading of each row
            return (15 if parameters["basis"] is None else 60) * n_train * n_terms * n_scores * NANOSECOND
        case "discriminant":
            n_terms = n_numbers + n_levels
            return (0.1 * n_rows * n_numbers**2 + 0.1 * n_test * n_classes * n_terms**2) * NANOSECOND
    return 0.0


def _drawn_columns(max_features: Any, n_columns: int) -> float:
    if isinstance(max_features, str):
        return math.sqrt(n_columns)
    if isinstance(max_features, float):
        return max_features * n_columns
    return _integer(max_features) or n_columns


def _integer(parameter: Any) -> int:
    """Return a parameter that should be a count, or 0 if it is not one."""
    return int(parameter) if isinstance(parameter, Integral) else 0


def warn_if_slow(fits: Sequence[Trial], shape: TableShape, n_folds: int) -> None:
    """Warn if these fits will take long over all the folds."""

    def seconds_by_name(n_rows: int) -> dict[str, float]:
        seconds = dict.fromkeys((trial.name for trial in fits), 0.0)
        for trial in fits:
            seconds[trial.name] += (
                n_folds * fold_seconds(trial, shape._replace(n_rows=n_rows), n_folds) / thread_count()
            )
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
