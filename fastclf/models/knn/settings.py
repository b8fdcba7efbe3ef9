"""Turn a user's arguments into a metric: resolve its name, and learn its columns' weights and scales."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.core.parameters import choice, positive
from fastclf.data.frames import Frame
from fastclf.data.schema import Schema
from fastclf.errors import DataError, ParameterError
from fastclf.kernels.columns import Moments
from fastclf.models.knn.metric import METRICS, Metric

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev", "p": "minkowski"}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def _column_weights(frame: Frame, feature_weights: Any) -> Floats:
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


@dataclass(frozen=True, eq=False)
class MetricSettings:
    """The arguments that describe a metric, after validation."""

    name: str
    """One of `METRICS`, or "auto"."""
    p: float
    weights: Floats
    """The weight of each of the user's columns."""
    scale: bool | str

    @classmethod
    def of(cls, frame: Frame, metric: object, p: Any, feature_weights: Any, scale: Any) -> "MetricSettings":
        """Validate the arguments. The metric may have any of scikit-learn's names for it."""
        name = choice("metric", _ALIASES.get(str(metric), metric), ("auto", *METRICS))
        power = 2.0
        if name == "minkowski" or (name == "auto" and p != 2):
            power = positive("p", p, or_infinite=True)
            name = _NAMED_POWERS.get(power, "minkowski")
        if scale not in (True, False, "auto"):
            raise ParameterError(f'scale must be True, False or "auto", not {scale!r}.')
        if name == "precomputed" and (feature_weights is not None or scale not in (False, "auto")):
            raise ParameterError("Precomputed distances are used as they are. Remove scale and feature_weights.")
        return cls(name, power if name == "minkowski" else 2.0, _column_weights(frame, feature_weights), scale)

    def schema_options(self) -> Mapping[str, Any]:
        """Return the options of `Schema.learn` that the metric and its weights need."""
        metric = METRICS.get(self.name)
        return {
            "all_categorical": bool(metric and not metric.takes_numbers),
            "ignored": set(np.flatnonzero(self.weights == 0).tolist()),
            "booleans_as_numbers": range(len(self.weights)) if metric and not metric.takes_categories else (),
        }

    def metric_type(self, schema: Schema) -> type[Metric]:
        """Resolve "auto" by the column types, and refuse any column that the metric cannot take."""
        name = self.name
        if name == "auto" and schema.sparse_width:
            name = "cosine" if schema.texts and not schema.numbers else "euclidean"
        elif name == "auto":
            name = "euclidean" if not schema.categories else "mixed" if schema.numbers else "hamming"
        metric = METRICS[name]
        if schema.sparse_width and not (metric.takes_sparse and (schema.matrix_width or name != "precomputed")):
            subject = "A text column" if schema.texts else "A sparse matrix"
            raise DataError(f'{subject} needs the metric "cosine" or "euclidean", not "{name}".')
        if schema.categories and not metric.takes_categories:
            advice = "Drop it, or read it as text too." if schema.texts else 'Use "mixed" or "gower", or drop it.'
            raise DataError(
                f"holds categories, but the {name} metric takes numbers. {advice}", schema.categories[0].name
            )
        return metric

    def learn(self, schema: Schema, moments: Moments) -> Metric:
        """Return the metric, given the moments of the training rows' numbers."""
        metric = self.metric_type(schema)
        standardise = metric.standardises_by_default if self.scale == "auto" else bool(self.scale)
        scales = metric.column_scales(moments, standardise)
        overflowed = ~np.isfinite(scales)
        if overflowed.any():
            column = schema.numbers[int(overflowed.argmax())]
            raise DataError("its numbers are too large to scale. Divide them by a constant.", column.name)
        # The mean of enormous numbers can overflow where they themselves do not.
        means = np.where(np.isfinite(moments.mean), moments.mean, np.maximum(moments.low, 0))
        weights, code_weights = np.split(self.weights[schema.table_positions], [len(scales)])
        return metric(weights, np.where(scales > 0, scales, 1.0), means, code_weights, self.p)

    def sparse_weights(self, schema: Schema) -> Floats:
        """Return the weight of each column of the sparse block. A word has its text column's."""
        if schema.matrix_width:
            return self.weights
        text_weights = self.weights[[schema.positions[text.name] for text in schema.texts]]
        return text_weights.repeat([len(text.levels) for text in schema.texts])
