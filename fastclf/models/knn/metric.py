"""Resolve a metric's name, and learn its column weights and scales from the training rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.core.parameters import choice
from fastclf.data.frames import Frame
from fastclf.data.schema import Schema
from fastclf.data.table import MISSING
from fastclf.errors import DataError, ParameterError
from fastclf.kernels.columns import Moments
from fastclf.kernels.knn.distance import Metric

METRICS = ("euclidean", "manhattan", "hamming", "mixed", "gower")
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}


def metric_name(metric: object, p: object = 2) -> str:
    """Return one of METRICS or "auto", given any of scikit-learn's names for it."""
    if metric == "minkowski" or (metric == "auto" and p != 2):
        if p not in (1, 2):
            raise ParameterError(f"p must be 1 (Manhattan) or 2 (Euclidean), not {p!r}.")
        return "manhattan" if p == 1 else "euclidean"
    return choice("metric", _ALIASES.get(str(metric), metric), ("auto", *METRICS))


def column_weights(frame: Frame, feature_weights: Any) -> Floats:
    """Return a weight for each of the frame's columns, from a list for all of them or a mapping for some."""
    weights = np.ones(frame.width)
    try:
        if hasattr(feature_weights, "items"):
            for column, weight in feature_weights.items():
                weights[frame.position(column, "feature_weights")] = float(weight)
        elif feature_weights is not None:
            weights = np.array(feature_weights, np.float64)
    except ParameterError:
        raise
    except (TypeError, ValueError):
        raise ParameterError("feature_weights must be a list of numbers, or a dict of them by column.") from None
    if weights.shape != (frame.width,):
        raise ParameterError(f"feature_weights has {weights.size} weights for {frame.width} columns.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or (frame.width and not weights.any()):
        raise ParameterError("feature_weights must be finite, none negative, and not all 0.")
    return weights


def schema_options(frame: Frame, name: str, weights: Floats) -> Mapping[str, Any]:
    """Return the options of `Schema.learn` that a metric and its feature weights need."""
    if frame.is_sparse:
        raise DataError("Distances need dense rows, but X is sparse. Pass X.toarray().")
    return {
        "all_categorical": name == "hamming",
        "ignored": set(np.flatnonzero(weights == 0).tolist()),
        "booleans_as_numbers": range(frame.width) if name in ("euclidean", "manhattan") else (),
    }


def resolve_metric(name: str, schema: Schema) -> str:
    """Resolve "auto" by the column types, and refuse a numeric metric if any column is categorical."""
    if name == "auto":
        if not schema.categories:
            return "euclidean"
        return "mixed" if schema.numbers else "hamming"
    if name in ("euclidean", "manhattan") and schema.categories:
        problem = f'holds categories, but the {name} metric takes numbers. Use "mixed" or "gower", or drop it.'
        raise DataError(problem, schema.categories[0].name)
    return name


def learn_columns(
    name: str, schema: Schema, moments: Moments, weights: Floats, scale: object
) -> tuple[Floats, Floats, Floats]:
    """Return the column weights (numeric columns first), and the scale and the mean of each numeric column."""
    if scale not in (True, False, "auto"):
        raise ParameterError(f'scale must be True, False or "auto", not {scale!r}.')
    scales: Floats = np.ones(len(schema.numbers))
    standardise = (name == "mixed") if scale == "auto" else scale
    if name == "gower":
        with np.errstate(over="ignore"):
            scales = np.maximum(moments.high - moments.low, 0)
    elif standardise:
        scales = moments.std
    # The mean of enormous numbers can overflow where they themselves do not.
    means = np.where(np.isfinite(moments.mean), moments.mean, np.maximum(moments.low, 0))
    overflowed = ~np.isfinite(scales)
    if overflowed.any():
        column = schema.numbers[int(overflowed.argmax())]
        raise DataError("its numbers are too large to scale. Divide them by a constant.", column.name)
    positions = [schema.positions[column.name] for column in schema.numbers + schema.categories]
    return weights[positions], np.where(scales > 0, scales, 1.0), means


def kernel_metric(name: str, weights: Floats, scales: Floats, means: Floats) -> Metric:
    """Return the metric in the form that the kernels take."""
    return Metric(
        weights=weights[: len(scales)].copy(),
        scales=scales.copy(),
        fills=np.full_like(means, np.nan) if name == "gower" else means.copy(),
        code_weights=weights[len(scales) :].copy(),
        squared=name == "euclidean",
        averaged=name == "gower",
        missing_code=MISSING,
        is_plain=bool(name == "euclidean" and (weights == 1).all() and (scales == 1).all()),
    )
