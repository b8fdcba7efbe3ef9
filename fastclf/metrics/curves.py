"""ROC, precision-recall and calibration curves, and the areas under the first two."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.core.parameters import choice, count, either, fraction
from fastclf.data.labels import as_vector, encode_labels, finite_numbers, in_class_order, row_weights
from fastclf.errors import DataError, ParameterError
from fastclf.metrics.confusion import AVERAGES, positive_class, with_both_classes
from fastclf.metrics.ranking import Calibration, Ranking
from fastclf.metrics.ratios import class_mean, ratio, warn_if_undefined

_NEEDS_BOTH_CLASSES = "it needs both positive and negative rows"


class RocCurve(NamedTuple):
    """The points of a ROC curve, from the highest threshold down.

    A row is predicted positive if its score is at least the threshold.
    """

    fpr: Floats
    """The false positive rate, 1 - specificity."""
    tpr: Floats
    """The true positive rate, also called recall or sensitivity."""
    thresholds: Floats
    """The threshold of each point. The first is infinity."""


class PrecisionRecallCurve(NamedTuple):
    """The points of a precision-recall curve, from the lowest threshold up."""

    precision: Floats
    """The precision at each threshold, followed by 1."""
    recall: Floats
    """The recall at each threshold, followed by 0."""
    thresholds: Array
    """The distinct scores, in ascending order."""


def _has_class_columns(scores: Any) -> bool:
    return np.shape(scores)[1:] > (1,)


def _checked_scores(scores: Any, n_rows: int) -> Array:
    values = np.asarray(scores) if _has_class_columns(scores) else np.asarray(as_vector(scores, "scores", n_rows))
    if values.dtype.kind == "O" and values.ndim == 1:
        return finite_numbers(values, "scores", n_rows)
    if values.dtype.kind not in "biuf" or len(values) != n_rows:
        raise DataError(f"scores must be numbers, for each of the {n_rows:,} rows.")
    return values


def _checked_inputs(y_true: Any, scores: Any, sample_weight: Any) -> tuple[list[Any], Array, Array, Floats | None]:
    """Return the classes, each row's true class index, the scores and the weights."""
    classes, truth = encode_labels(as_vector(y_true, "y_true"), "y_true")
    if not len(truth):
        raise DataError("y_true is empty.")
    values = _checked_scores(
        in_class_order(scores, classes.tolist()) if _has_class_columns(scores) else scores, len(truth)
    )
    if values.shape[1:] not in ((), classes.shape):
        raise DataError(f"scores has {values.shape[1]} columns, but y_true has {len(classes)} classes.")
    return classes.tolist(), truth, values, row_weights(sample_weight, len(truth))


def _ranking(y_true: Any, scores: Any, positive: Any, sample_weight: Any) -> Ranking:
    """Sort the scores of the positive class against the rest."""
    observed_classes, truth, values, weights = _checked_inputs(y_true, scores, sample_weight)
    classes = with_both_classes(observed_classes, positive)
    k = positive_class(classes, positive)
    is_positive = truth == (observed_classes.index(classes[k]) if classes[k] in observed_classes else -1)
    del truth  # It is four times the size of is_positive, and the sort needs the memory.
    return Ranking.of(is_positive, values if values.ndim == 1 else values[:, k], weights)


def _area(
    area: Callable[[Ranking], float], y_true: Any, scores: Any, positive: Any, average: str | None, sample_weight: Any
) -> Any:
    """Return an area under a curve: for the positive class, for each class against the rest, or their average."""
    if positive is not None or not _has_class_columns(scores) or (np.shape(scores)[1] == 2 and average == "macro"):
        return area(_ranking(y_true, scores, positive, sample_weight))
    classes, truth, values, weights = _checked_inputs(y_true, scores, sample_weight)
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
    """Return the area under the ROC curve.

    This is the probability that a positive row scores higher than a negative one, with a tie counting as half.

    Parameters
    ----------
    y_true : array or series
        The true label of each row.
    scores : array or series
        A score for each row, where higher means more likely positive. It may also be a table with a column for
        each class in sorted order, as ``predict_proba`` returns.
    positive : label, optional
        The positive class, against all others. By default the second of two, in sorted order.
    average : {"macro", "weighted", "micro"} or None, default="macro"
        How to average the one-vs-rest areas, when `scores` has a column for each class and `positive` is not given.
        None returns the area of every class.
    sample_weight : array, optional
        The weight of each row. By default every row has a weight of 1.

    Examples
    --------
    >>> round(roc_auc([0, 0, 0, 1, 1], [1, 2, 3, 2, 3]), 4)
    0.6667
    """
    return warn_if_undefined(
        _area(lambda ranking: ranking.auc, y_true, scores, positive, average, sample_weight), "AUC", _NEEDS_BOTH_CLASSES
    )


def average_precision(
    y_true: Any, scores: Any, *, positive: Any = None, average: str | None = "macro", sample_weight: Any = None
) -> Any:
    """Return the area under the precision-recall curve, summed in steps without interpolation.

    The parameters are the same as those of `roc_auc`.

    Examples
    --------
    >>> average_precision([0, 0, 0, 1, 1], [1, 2, 3, 2, 3])
    0.5
    """
    value = _area(lambda ranking: ranking.average_precision, y_true, scores, positive, average, sample_weight)
    return warn_if_undefined(value, "Average precision", "no row is positive")


def auc_interval(
    y_true: Any, scores: Any, *, level: float = 0.95, positive: Any = None, sample_weight: Any = None
) -> tuple[float, float]:
    """Return DeLong's confidence interval for `roc_auc`, clipped to the range from 0 to 1.

    Parameters
    ----------
    y_true, scores, positive
        The true labels, the scores and the positive class, in the forms that `roc_auc` takes.
    level : float, default=0.95
        The confidence level.
    sample_weight : array, optional
        Frequency weights: a row with a weight of w counts as w rows.

    Examples
    --------
    >>> [round(end, 3) for end in auc_interval([0, 0, 0, 1, 1], [1, 2, 3, 2, 3])]
    [0.125, 1.0]
    """
    if fraction("level", level) in (0, 1):
        raise ParameterError("level must lie between 0 and 1, such as 0.95.")
    interval = _ranking(y_true, scores, positive, sample_weight).auc_interval(level)
    return warn_if_undefined(
        interval, "The interval", "it needs two or more rows of each class, where a weight of w counts as w rows"
    )


def roc_curve(
    y_true: Any,
    scores: Any,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
    pos_label: Any = None,
) -> RocCurve:
    """Return the false positive rates, true positive rates and thresholds, in scikit-learn's layout.

    Parameters
    ----------
    y_true, scores, positive, sample_weight
        The true labels, the scores, the positive class and the row weights, in the forms that `roc_auc` takes.
    drop_intermediate : bool, default=True
        Whether to leave out the points that lie midway between their neighbours.
    pos_label : label, optional
        scikit-learn's name for `positive`.

    Examples
    --------
    >>> roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).tpr.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    ranking = _ranking(y_true, scores, either("positive", positive, "pos_label", pos_label), sample_weight)
    thresholds, tp, fp = ranking.cuts()
    kept = np.ones(len(tp), bool)
    if drop_intermediate:
        kept[1:-1] = np.logical_or(np.diff(tp, 2), np.diff(fp, 2))
    fpr = ratio(np.r_[0, fp[kept]], ranking.negative_weight)
    tpr = ratio(np.r_[0, tp[kept]], ranking.positive_weight)
    warn_if_undefined(fpr[0] + tpr[0], "The ROC curve", _NEEDS_BOTH_CLASSES)
    return RocCurve(fpr, tpr, np.r_[np.inf, thresholds[kept]])


def precision_recall_curve(
    y_true: Any,
    scores: Any,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
    pos_label: Any = None,
) -> PrecisionRecallCurve:
    """Return the precisions, recalls and thresholds, in scikit-learn's layout.

    The parameters have the same meaning as in `roc_curve`. `drop_intermediate` leaves out the points that have the
    recall of both their neighbours.

    Examples
    --------
    >>> precision_recall_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).recall.tolist()
    [1.0, 1.0, 0.5, 0.5, 0.0]
    """
    ranking = _ranking(y_true, scores, either("positive", positive, "pos_label", pos_label), sample_weight)
    thresholds, tp, fp = (values[::-1] for values in ranking.cuts())
    if drop_intermediate:
        kept = np.ones(len(tp), bool)
        kept[1:-1] = tp[:-2] != tp[2:]
        thresholds, tp, fp = thresholds[kept], tp[kept], fp[kept]
    recall = warn_if_undefined(ratio(np.r_[tp, 0], ranking.positive_weight), "Recall", "no row is positive")
    return PrecisionRecallCurve(np.r_[tp / (tp + fp), 1], recall, thresholds)


def calibration_curve(
    y_true: Any, probabilities: Any, *, n_bins: int = 10, positive: Any = None, sample_weight: Any = None
) -> Calibration:
    """Return the mean predicted probability and the fraction of positive rows in bins of equal width.

    Parameters
    ----------
    y_true, positive, sample_weight
        The true labels, the positive class and the row weights, in the forms that `roc_auc` takes.
    probabilities : array or series
        Each row's probability of the positive class, or a table with a column for each class in sorted order.
    n_bins : int, default=10
        The number of bins between 0 and 1. Empty bins are left out of the result.

    Examples
    --------
    >>> calibration_curve([0, 0, 1, 1], [0.1, 0.7, 0.8, 0.9], n_bins=2).observed.round(2).tolist()
    [0.0, 0.67]
    """
    ranking = _ranking(y_true, probabilities, positive, sample_weight)
    if any(((own.scores < 0) | (own.scores > 1)).any() for band in ranking.bands for own in band):
        raise DataError("probabilities must lie between 0 and 1.")
    return ranking.calibration(count("n_bins", n_bins))
