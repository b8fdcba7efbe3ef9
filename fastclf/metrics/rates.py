"""Scores of predicted labels, each a ratio of the confusion matrix's counts."""

from typing import Any

import numpy as np

from fastclf.metrics.confusion import Confusion, with_both_classes
from fastclf.metrics.ratios import noted


def _rate(name: str, y_true: Any, y_pred: Any, positive: Any, average: str | None, sample_weight: Any) -> Any:
    table = Confusion.of(y_true, y_pred, sample_weight=sample_weight)
    if average == "binary" and (classes := with_both_classes(table.classes, positive)) != table.classes:
        table = Confusion(np.diag([table.counts.sum() * (label in table.classes) for label in classes]), classes)
    return table.rate(name, positive=positive, average=average)


def accuracy(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The share of rows that are classified rightly.

    Examples
    --------
    >>> accuracy(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    0.75
    """
    return noted(Confusion.of(y_true, y_pred, sample_weight=sample_weight).accuracy, "Accuracy", "there are no rows")


def error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The share of rows that are classified wrongly.

    Examples
    --------
    >>> error(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    0.25
    """
    return noted(Confusion.of(y_true, y_pred, sample_weight=sample_weight).error, "The error", "there are no rows")


def matthews(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Matthews' correlation between the true and the predicted class, for any number of classes.

    Examples
    --------
    >>> matthews([0, 0, 1, 1], [0, 1, 0, 1], sample_weight=[3e9, 1e9, 1e9, 3e9])
    0.5
    """
    value = Confusion.of(y_true, y_pred, sample_weight=sample_weight).matthews
    return noted(value, "Matthews' correlation", "every row is of one class, or is predicted to be")


def sensitivity(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """TP / (TP + FN), or recall: the share of the positive rows that are found.

    Parameters
    ----------
    y_true, y_pred : array or series
    positive : label, optional
        The positive class, against all others. By default the second of two, in sorted order.
    average : {"binary", "macro", "weighted", "micro"} or None, default="binary"
        "binary" is for the positive class alone, and None gives an array with each class in sorted order.
        "macro" is the mean of those that are defined, and "weighted" weighs them by their true rows.
        "micro" adds up the classes' counts first.
    sample_weight : array, optional

    Examples
    --------
    >>> sensitivity(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"], average=None).tolist()
    [0.5, 1.0]
    """
    value = _rate("sensitivity", y_true, y_pred, positive, average, sample_weight)
    return noted(value, "Sensitivity", "no row is positive")


def specificity(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """TN / (TN + FP): the share of the negative rows that are called so. Arguments as in `sensitivity`.

    Examples
    --------
    >>> specificity(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    0.5
    """
    value = _rate("specificity", y_true, y_pred, positive, average, sample_weight)
    return noted(value, "Specificity", "no row is negative")


def ppv(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """TP / (TP + FP), or precision: the share of positive calls that are right. Arguments as in `sensitivity`.

    Examples
    --------
    >>> ppv(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"], positive="no")
    1.0
    """
    return noted(_rate("ppv", y_true, y_pred, positive, average, sample_weight), "PPV", "no row is called positive")


def npv(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """TN / (TN + FN): the share of negative calls that are right. Arguments as in `sensitivity`.

    Examples
    --------
    >>> npv(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    1.0
    """
    return noted(_rate("npv", y_true, y_pred, positive, average, sample_weight), "NPV", "no row is called negative")


def f1(
    y_true: Any, y_pred: Any, *, positive: Any = None, average: str | None = "binary", sample_weight: Any = None
) -> Any:
    """2 TP / (2 TP + FP + FN), the harmonic mean of sensitivity and PPV. Arguments as in `sensitivity`.

    Examples
    --------
    >>> f1(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
    0.8
    """
    value = _rate("f1", y_true, y_pred, positive, average, sample_weight)
    return noted(value, "F1", "no row is positive or is called so")
