"""Metrics of predicted labels, each computed from the counts of the confusion matrix."""

from typing import Any

import numpy as np

from fastclf.metrics.confusion import Confusion, with_both_classes
from fastclf.metrics.ratios import warn_if_undefined


def _rate(name: str, y_true: Any, y_pred: Any, positive: Any, average: str | None, sample_weight: Any) -> Any:
    table = Confusion.of(y_true, y_pred, sample_weight=sample_weight)
    if average == "binary" and (classes := with_both_classes(table.classes, positive)) != table.classes:
        # Only one label occurs, so add an empty row and column for the other class.
        table = Confusion(np.diag([table.counts.sum() * (label in table.classes) for label in classes]), classes)
    return table.rate(name, positive=positive, average=average)


def accuracy(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the fraction of rows that are classified correctly.

    Parameters
    ----------
    y_true, y_pred : array or series
        The true and the predicted label of each row.
    sample_weight : array, optional
        The weight of each row. By default every row has a weight of 1.

    Examples
    --------
    >>> accuracy(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    0.75
    """
    return warn_if_undefined(
        Confusion.of(y_true, y_pred, sample_weight=sample_weight).accuracy, "Accuracy", "there are no rows"
    )


def error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the fraction of rows that are misclassified.

    The parameters are the same as those of `accuracy`.

    Examples
    --------
    >>> error(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    0.25
    """
    return warn_if_undefined(
        Confusion.of(y_true, y_pred, sample_weight=sample_weight).error, "The error", "there are no rows"
    )


def matthews(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the Matthews correlation coefficient (MCC), for any number of classes.

    The parameters are the same as those of `accuracy`.

    Examples
    --------
    >>> matthews([0, 0, 1, 1], [0, 1, 0, 1], sample_weight=[3e9, 1e9, 1e9, 3e9])
    0.5
    """
    value = Confusion.of(y_true, y_pred, sample_weight=sample_weight).matthews
    return warn_if_undefined(value, "Matthews' correlation", "the true labels or the predictions are all of one class")


def sensitivity(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """Return the recall, or sensitivity, TP / (TP + FN): the fraction of positive rows that are predicted positive.

    Parameters
    ----------
    y_true, y_pred : array or series
        The true and the predicted label of each row.
    positive : label, optional
        The positive class, against all others. By default the second of two, in sorted order.
    average : {"binary", "macro", "weighted", "micro"} or None, default="binary"
        "binary" scores the positive class alone, and None returns an array with each class in sorted order.
        "macro" is the mean over the classes, and "weighted" weights each class by its number of true rows. Both
        leave out an undefined value only if its class has no true rows. "micro" adds up the classes' counts first.
    sample_weight : array, optional
        The weight of each row. By default every row has a weight of 1.

    Examples
    --------
    >>> sensitivity(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"], average=None).tolist()
    [0.5, 1.0]
    """
    value = _rate("sensitivity", y_true, y_pred, positive, average, sample_weight)
    return warn_if_undefined(value, "Sensitivity", "no row is positive")


def specificity(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """Return the specificity, TN / (TN + FP): the fraction of negative rows that are predicted negative.

    The parameters are the same as those of `sensitivity`.

    Examples
    --------
    >>> specificity(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    0.5
    """
    value = _rate("specificity", y_true, y_pred, positive, average, sample_weight)
    return warn_if_undefined(value, "Specificity", "no row is negative")


def ppv(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """Return the precision, or positive predictive value, TP / (TP + FP).

    This is the fraction of positive predictions that are correct.
    The parameters are the same as those of `sensitivity`.

    Examples
    --------
    >>> ppv(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"], positive="no")
    1.0
    """
    return warn_if_undefined(
        _rate("ppv", y_true, y_pred, positive, average, sample_weight), "PPV", "no row is predicted positive"
    )


def npv(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """Return the negative predictive value, TN / (TN + FN): the fraction of negative predictions that are correct.

    The parameters are the same as those of `sensitivity`.

    Examples
    --------
    >>> npv(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    1.0
    """
    return warn_if_undefined(
        _rate("npv", y_true, y_pred, positive, average, sample_weight), "NPV", "no row is predicted negative"
    )


def f1(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """Return the F1 score, 2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall.

    The parameters are the same as those of `sensitivity`.

    Examples
    --------
    >>> f1(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    0.8
    """
    value = _rate("f1", y_true, y_pred, positive, average, sample_weight)
    return warn_if_undefined(value, "F1", "no row is positive or is predicted positive")
