"""Curves that a moving threshold traces, and the areas under them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.core.parameters import choice, count, share
from fastclf.data.labels import as_vector, encode_labels, finite_numbers, in_class_order, row_weights
from fastclf.errors import DataError, ParameterError
from fastclf.metrics.confusion import AVERAGES, positive_class, with_both_classes
from fastclf.metrics.ranking import Calibration, Ranking
from fastclf.metrics.ratios import class_mean, noted, ratio

_ONE_CLASS = "it needs both positive and negative rows"


class RocCurve(NamedTuple):
    """From the highest threshold down. A row is called positive if it scores the threshold or more."""

    fpr: Floats
    """1 - specificity."""
    tpr: Floats
    """Sensitivity."""
    thresholds: Floats


class PrecisionRecallCurve(NamedTuple):
    """From the lowest threshold up, and then a last point of precision 1 and recall 0."""

    precision: Floats
    recall: Floats
    thresholds: Array


def _is_table(scores: Any) -> bool:
    return np.shape(scores)[1:] > (1,)


def _numbers(scores: Any, n_rows: int) -> Array:
    values = np.asarray(scores) if _is_table(scores) else np.asarray(as_vector(scores, "scores", n_rows))
    if values.dtype.kind == "O" and values.ndim == 1:
        return finite_numbers(values, "scores", n_rows)
    if values.dtype.kind not in "biuf" or len(values) != n_rows:
        raise DataError(f"scores must be numbers, for each of the {n_rows:,} rows.")
    return values


def _inputs(y_true: Any, scores: Any, sample_weight: Any) -> tuple[list[Any], Array, Array, Floats | None]:
    classes, truth = encode_labels(as_vector(y_true, "y_true"), "y_true")
    if not len(truth):
        raise DataError("y_true is empty.")
    values = _numbers(in_class_order(scores, classes.tolist()) if _is_table(scores) else scores, len(truth))
    if values.shape[1:] not in ((), classes.shape):
        raise DataError(f"scores has {values.shape[1]} columns, but y_true has {len(classes)} classes.")
    return classes.tolist(), truth, values, row_weights(sample_weight, len(truth))


def _ranking(y_true: Any, scores: Any, positive: Any, sample_weight: Any) -> Ranking:
    found, truth, values, weights = _inputs(y_true, scores, sample_weight)
    classes = with_both_classes(found, positive)
    k = positive_class(classes, positive)
    is_positive = truth == (found.index(classes[k]) if classes[k] in found else -1)
    del truth  # four times the size, and sorting needs the room
    return Ranking.of(is_positive, values if values.ndim == 1 else values[:, k], weights)


def _area(
    area: Callable[[Ranking], float], y_true: Any, scores: Any, positive: Any, average: str | None, sample_weight: Any
) -> Any:
    if positive is not None or not _is_table(scores) or (np.shape(scores)[1] == 2 and average == "macro"):
        return area(_ranking(y_true, scores, positive, sample_weight))
    classes, truth, values, weights = _inputs(y_true, scores, sample_weight)
    if average is not None and choice("average", average, AVERAGES) == "micro":
        is_positive = (truth[:, None] == np.arange(len(classes))).ravel()
        return area(Ranking.of(is_positive, values.ravel(), None if weights is None else weights.repeat(len(classes))))
    areas = np.array([area(Ranking.of(truth == k, values[:, k], weights)) for k in range(len(classes))])
    if average is None:
        return areas
    return class_mean(areas, np.bincount(truth, weights), average == "weighted")


def roc_auc(
    y_true: Any, scores: Any, *, positive: Any = None, average: str | None = "macro", sample_weight: Any = None
) -> Any:
    """The chance that a positive row outscores a negative one, a tie counting half.

    Parameters
    ----------
    y_true : array or series
    scores : array or series
        Higher means more likely positive. Or a column for each class in sorted order, as from ``predict_proba``.
    positive : label, optional
        The positive class, against all others. By default the second of two, in sorted order.
    average : {"macro", "weighted", "micro"} or None, default="macro"
        For a column for each class, and no `positive`: how to average each class's area against the rest.
        None gives them all.
    sample_weight : array, optional

    Examples
    --------
    >>> round(roc_auc([0, 0, 0, 1, 1], [1, 2, 3, 2, 3]), 4)
    0.6667
    """
    return noted(_area(lambda each: each.auc, y_true, scores, positive, average, sample_weight), "AUC", _ONE_CLASS)


def average_precision(
    y_true: Any, scores: Any, *, positive: Any = None, average: str | None = "macro", sample_weight: Any = None
) -> Any:
    """The area under the precision-recall curve, taken in steps. Arguments as in `roc_auc`.

    Examples
    --------
    >>> average_precision([0, 0, 0, 1, 1], [1, 2, 3, 2, 3])
    0.5
    """
    value = _area(lambda each: each.average_precision, y_true, scores, positive, average, sample_weight)
    return noted(value, "Average precision", "no row is positive")


def auc_interval(
    y_true: Any, scores: Any, *, level: float = 0.95, positive: Any = None, sample_weight: Any = None
) -> tuple[float, float]:
    """DeLong's confidence interval for `roc_auc`, within 0 and 1. A weight counts as so many rows.

    Examples
    --------
    >>> [round(end, 3) for end in auc_interval([0, 0, 0, 1, 1], [1, 2, 3, 2, 3])]
    [0.125, 1.0]
    """
    if share("level", level) in (0, 1):
        raise ParameterError("level must lie between 0 and 1, such as 0.95.")
    interval = _ranking(y_true, scores, positive, sample_weight).auc_interval(level)
    return noted(
        interval, "The interval", "it needs two or more rows of each class, where a weight counts as so many rows"
    )


def roc_curve(
    y_true: Any, scores: Any, *, positive: Any = None, sample_weight: Any = None, drop_intermediate: bool = True
) -> RocCurve:
    """Sensitivity against 1 - specificity, laid out as scikit-learn's. Arguments as in `roc_auc`.

    `drop_intermediate` leaves out points that lie midway between their neighbours.

    Examples
    --------
    >>> roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).tpr.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    ranking = _ranking(y_true, scores, positive, sample_weight)
    thresholds, tp, fp = ranking.cuts()
    kept = np.ones(len(tp), bool)
    if drop_intermediate:
        kept[1:-1] = np.logical_or(np.diff(tp, 2), np.diff(fp, 2))
    fpr, tpr = ratio(np.r_[0, fp[kept]], ranking.negative_weight), ratio(np.r_[0, tp[kept]], ranking.positive_weight)
    noted(fpr[0] + tpr[0], "The ROC curve", _ONE_CLASS)
    return RocCurve(fpr, tpr, np.r_[np.inf, thresholds[kept]])


def precision_recall_curve(
    y_true: Any, scores: Any, *, positive: Any = None, sample_weight: Any = None
) -> PrecisionRecallCurve:
    """Precision against recall, laid out as scikit-learn's. Arguments as in `roc_auc`.

    Examples
    --------
    >>> precision_recall_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).recall.tolist()
    [1.0, 1.0, 0.5, 0.5, 0.0]
    """
    ranking = _ranking(y_true, scores, positive, sample_weight)
    thresholds, tp, fp = (each[::-1] for each in ranking.cuts())
    recall = noted(ratio(np.r_[tp, 0], ranking.positive_weight), "Recall", "no row is positive")
    return PrecisionRecallCurve(np.r_[tp / (tp + fp), 1], recall, thresholds)


def calibration_curve(
    y_true: Any, probabilities: Any, *, n_bins: int = 10, positive: Any = None, sample_weight: Any = None
) -> Calibration:
    """The share of rows that are positive, beside their mean probability, in bins of equal width.

    Examples
    --------
    >>> calibration_curve([0, 0, 1, 1], [0.1, 0.7, 0.8, 0.9], n_bins=2).observed.round(2).tolist()
    [0.0, 0.67]
    """
    ranking = _ranking(y_true, probabilities, positive, sample_weight)
    if any(((side.scores < 0) | (side.scores > 1)).any() for band in ranking.bands for side in band):
        raise DataError("probabilities must lie between 0 and 1.")
    return ranking.calibration(count("n_bins", n_bins))
