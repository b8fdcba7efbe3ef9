"""How well scores put the positive rows above the negative ones."""

from typing import Any

import numpy as np

from fastclf.arrays import Booleans, Floats
from fastclf.data.labels import as_vector, encode_labels, find_class
from fastclf.errors import DataError


def area(is_positive: Booleans, scores: Floats) -> float | None:
    """The area under the ROC curve, from exact counts of pairs. None unless both classes occur."""
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    if not (len(positives) and len(negatives)):
        return None
    twice_won = sum(int(negatives.searchsorted(positives, side).sum()) for side in ("left", "right"))
    return twice_won / (2 * len(positives) * len(negatives))


def roc_auc(y_true: Any, scores: Any, *, positive: Any = None) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half.

    Parameters
    ----------
    y_true : array or series
    scores : array or series
        Higher means more likely positive.
    positive : label, optional
        The positive class, against all others. By default the second of two, in sorted order.

    Examples
    --------
    >>> round(roc_auc([0, 0, 0, 1, 1], [1, 2, 3, 2, 3]), 4)
    0.6667
    """
    classes, truth = encode_labels(as_vector(y_true, "y_true"), "y_true")
    values = np.asarray(as_vector(scores, "scores", len(truth)))
    if values.dtype.kind not in "biuf" or np.isnan(values).any():
        raise DataError("scores must be numbers, with no gaps.")
    if len(classes) > 2 and positive is None:
        raise DataError(f"y_true has {len(classes)} classes. Name one of them as positive.")
    result = area(truth == (1 if positive is None else find_class(classes, positive, "positive")), values)
    if result is None:
        raise DataError("AUC is undefined unless y_true has both positive and negative rows.")
    return result
