"""Counts of true class against predicted class."""

from typing import Any

import numpy as np

from fastclf.arrays import Integers
from fastclf.data.labels import as_vector, encode_labels, recode_labels


def tally(truth: Integers, predicted: Integers, n_classes: int) -> Integers:
    """The confusion matrix of class indices."""
    cells = truth.astype(np.int64) * n_classes + predicted
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def confusion_matrix(y_true: Any, y_pred: Any, *, labels: Any = None) -> Integers:
    """Count the rows of each true class (in rows) that got each prediction (in columns).

    Parameters
    ----------
    y_true, y_pred : array or series
    labels : list, optional
        The classes to show, in order. By default all that occur, sorted.

    Examples
    --------
    >>> confusion_matrix(["no", "no", "yes"], ["no", "yes", "yes"]).tolist()
    [[1, 1], [0, 1]]
    """
    truth = as_vector(y_true, "y_true")
    known, true_index = recode_labels(truth, [] if labels is None else list(labels), "y_true")
    known, predicted_index = recode_labels(as_vector(y_pred, "y_pred", len(truth)), known, "y_pred")
    counts = tally(true_index, predicted_index, len(known))
    shown = np.argsort(encode_labels(np.array(known, object))[1]) if labels is None else np.arange(len(labels))
    return counts[np.ix_(shown, shown)]
