"""fastclf's metrics under scikit-learn's names, with its arguments and its conventions.

The positive class is the label 1 unless `pos_label` names another, and an undefined ratio follows `zero_division`.
"""

import warnings
from itertools import permutations
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.core.parameters import choice, fraction, positive
from fastclf.data.labels import as_vector, is_one_hot, recode_labels
from fastclf.errors import ParameterError, UndefinedWarning, listing
from fastclf.metrics import curves, rates
from fastclf.metrics.confusion import AVERAGES, RATES, Confusion
from fastclf.metrics.ratios import ratio
from fastclf.metrics.scorecard import brier_score

_RATE_NAMES = {"precision": "ppv", "recall": "sensitivity", "f1-score": "f1"}


def _counts(table: Confusion, labels: Any) -> Floats:
    """Return TP, FP, FN and TN as rows, with a column for each label. A label that never occurs has no TP, FP or FN."""
    counts = table.one_vs_rest_counts()
    if labels is None:
        return counts
    known, indices = recode_labels(as_vector(list(labels), "labels"), table.classes, "labels")
    return np.pad(counts, [(0, 0), (0, len(known) - len(table.classes))])[:, indices]


def _rate(name: str, counts: Floats, average: str | None, zero_division: Any) -> Any:
    """Return one of the `_RATE_NAMES` for each column of `_counts`, or its average."""
    if average is not None and choice("average", average, AVERAGES) == "micro":
        counts = counts.sum(axis=1, keepdims=True)
    if zero_division not in ("warn", 0, 1) and zero_division == zero_division:
        raise ParameterError(f'zero_division must be "warn", 0, 1 or NaN, not {zero_division!r}.')
    values = RATES[_RATE_NAMES[name]](*counts)
    if zero_division == "warn" and np.isnan(values).any():
        message = f"The {name} of a class would divide by zero, and counts as 0. zero_division chooses another value."
        warnings.warn(message, UndefinedWarning, stacklevel=4)
    values = np.where(np.isnan(values), 0.0 if zero_division == "warn" else zero_division, values)
    if average is None:
        return values
    support = counts[0] + counts[2]
    is_defined = ~np.isnan(values)
    weights = (support if average == "weighted" and support[is_defined].any() else np.ones(len(values)))[is_defined]
    return float(ratio(values[is_defined] @ weights, weights.sum()))


def _score(name: str, table: Confusion, labels: Any, pos_label: Any, average: str | None, zero_division: Any) -> Any:
    if average != "binary":
        if pos_label not in (None, 1):
            warnings.warn('pos_label has no effect unless average="binary". Use labels.', UserWarning, stacklevel=3)
        return _rate(name, _counts(table, labels), average, zero_division)
    if len(table.classes) > 2:
        raise ParameterError(
            f'There are {len(table.classes)} classes. Set average to "macro", "weighted", "micro" or None.'
        )
    if len(table.classes) == 2 and pos_label not in table.classes:
        raise ParameterError(f"pos_label is {pos_label!r}, but the classes are {listing(table.classes)}. Name one.")
    return _rate(name, _counts(table, [pos_label]), "macro", zero_division)


def precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the precision, which `ppv` defines.

    Parameters
    ----------
    y_true, y_pred, average, sample_weight
        As in `sensitivity`.
    labels : list, optional
        The classes to score, in order, unless `average` is "binary". By default all that occur, sorted.
    pos_label : label, default=1
        The positive class, if `average` is "binary".
    zero_division : "warn", 0, 1 or NaN, default="warn"
        The value of an undefined ratio. "warn" is 0 with a warning, and NaN is left out of an average.

    Examples
    --------
    >>> precision_score([0, 0, 1, 1], [0, 1, 0, 1])
    0.5
    """
    table = Confusion.of(y_true, y_pred, sample_weight=sample_weight)
    return _score("precision", table, labels, pos_label, average, zero_division)


def recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the recall, which `sensitivity` defines. The parameters are those of `precision_score`.

    Examples
    --------
    >>> recall_score([0, 0, 1, 1], [0, 1, 1, 1])
    1.0
    """
    table = Confusion.of(y_true, y_pred, sample_weight=sample_weight)
    return _score("recall", table, labels, pos_label, average, zero_division)


def f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the F1 score, which `f1` defines. The parameters are those of `precision_score`.

    Examples
    --------
    >>> f1_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.8
    """
    table = Confusion.of(y_true, y_pred, sample_weight=sample_weight)
    return _score("f1-score", table, labels, pos_label, average, zero_division)


def accuracy_score(y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None) -> float:
    """Return the `accuracy` or, if `normalize` is off, the number or weight of the rows that are classified correctly.

    Examples
    --------
    >>> accuracy_score([0, 0, 1, 1], [0, 1, 1, 1], normalize=False)
    3.0
    """
    if normalize:
        return rates.accuracy(y_true, y_pred, sample_weight=sample_weight)
    return float(Confusion.of(y_true, y_pred, sample_weight=sample_weight).counts.trace())


def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """Return a table of each class's precision, recall, F1 score and support, with their averages.

    Parameters
    ----------
    y_true, y_pred, labels, sample_weight, zero_division
        As in `precision_score`.
    target_names : list of str, optional
        Other names for the classes.
    digits : int, default=2
        The number of decimal places in the text.
    output_dict : bool, default=False
        Whether to return a dict of the rows, and not text.

    Examples
    --------
    >>> print(classification_report(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"]), end="")
                  precision  recall  f1-score  support
    no                 1.00    0.50      0.67        2
    yes                0.67    1.00      0.80        2
    accuracy                             0.75        4
    macro avg          0.83    0.75      0.73        4
    weighted avg       0.83    0.75      0.73        4
    """
    table = Confusion.of(y_true, y_pred, sample_weight=sample_weight)
    counts = _counts(table, labels)
    names = list(map(str, next(each for each in (target_names, labels, table.classes) if each is not None)))
    if len(names) != counts.shape[1]:
        raise ParameterError(f"target_names has {len(names)} names for {counts.shape[1]} classes. Pass labels too.")
    support = counts[0] + counts[2]
    by_class = {name: _rate(name, counts, None, zero_division).tolist() for name in _RATE_NAMES}
    by_class["support"] = support.tolist()
    rows = [(label, {name: values[k] for name, values in by_class.items()}) for k, label in enumerate(names)]
    has_every_class = labels is None or set(labels) >= set(table.classes)
    quietly = 0 if zero_division == "warn" else zero_division
    for average in ("micro", "macro", "weighted"):
        row = {name: _rate(name, counts, average, quietly) for name in _RATE_NAMES} | {"support": float(support.sum())}
        if average == "micro" and has_every_class:  # then all three equal the accuracy
            rows.append(("accuracy", {name: row[name] for name in ("f1-score", "support")}))
        else:
            rows.append((f"{average} avg", row))
    if output_dict:
        return {label: row if "recall" in row else row["f1-score"] for label, row in rows}
    return _as_text(rows, digits)


def _as_text(rows: list[tuple[str, dict[str, float]]], digits: int) -> str:
    grid = [["", *_RATE_NAMES, "support"]]
    for label, row in rows:
        cells = (f"{row[name]:.{digits}f}" if name in row else "" for name in _RATE_NAMES)
        grid.append([label, *cells, f"{row['support']:.10g}"])
    first, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    return "".join("  ".join([label.ljust(first), *map(str.rjust, cells, widths)]) + "\n" for label, *cells in grid)


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
) -> Any:
    """Return the area under the ROC curve, which `roc_auc` defines.

    Parameters
    ----------
    y_true, y_score, average, sample_weight
        As in `roc_auc`. `y_true` may also be one-hot.
    max_fpr : float, optional
        For two classes, take only the area up to this false positive rate, rescaled so that chance is still 0.5.
    multi_class : {"raise", "ovr", "ovo"}, default="raise"
        With three or more classes, whether to score each against the rest, or each pair.
    labels : list, optional
        The class of each column of `y_score`. By default the labels of `y_true`, sorted.

    Examples
    --------
    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    if is_one_hot(y_true) and max_fpr is None:
        return curves.roc_auc(np.argmax(y_true, axis=1), y_score, average=average, sample_weight=sample_weight)
    if np.shape(y_score)[1:] <= (2,):
        if max_fpr is None or fraction("max_fpr", positive("max_fpr", max_fpr)) == 1:
            return curves.roc_auc(y_true, y_score, sample_weight=sample_weight)
        fpr, tpr, _ = curves.roc_curve(y_true, y_score, sample_weight=sample_weight)
        n_within = int(np.count_nonzero(fpr <= max_fpr))
        x, y = np.r_[fpr[:n_within], max_fpr], np.r_[tpr[:n_within], np.interp(max_fpr, fpr, tpr)]
        area, by_chance = np.diff(x) @ (y[1:] + y[:-1]) / 2, max_fpr**2 / 2
        return float(1 + (area - by_chance) / (max_fpr - by_chance)) / 2
    if multi_class == "raise" or max_fpr is not None:
        raise ParameterError('With three or more classes, set multi_class to "ovr" or "ovo", and leave out max_fpr.')
    if labels is not None:
        known, y_true = recode_labels(as_vector(y_true, "y_true"), list(labels), "y_true")
        if len(known) != np.shape(y_score)[1]:
            raise ParameterError("labels must name the class of each column of y_score, and every class of y_true.")
        y_score = np.asarray(y_score)[:, np.unique(y_true)]
    if multi_class == "ovr":
        return curves.roc_auc(y_true, y_score, average=average, sample_weight=sample_weight)
    if sample_weight is not None:
        raise ParameterError('multi_class="ovo" takes no sample_weight.')
    return _pairwise_auc(np.asarray(y_true), np.asarray(y_score), choice("average", average, ("macro", "weighted")))


def _pairwise_auc(y_true: Array, scores: Array, average: str) -> float:
    """Return the mean AUC of each class against each other one (Hand and Till, 2001)."""
    classes, truth = np.unique(y_true, return_inverse=True)
    if len(classes) != scores.shape[1]:
        raise ParameterError(f"y_score has {scores.shape[1]} columns, but y_true has {len(classes)} classes.")
    areas, sizes = [], []
    for k, other in permutations(range(len(classes)), 2):
        rows = np.flatnonzero((truth == k) | (truth == other))
        areas.append(curves.roc_auc(truth[rows] == k, scores[rows, k]))
        sizes.append(len(rows))
    return float(np.average(areas, weights=sizes if average == "weighted" else None))


def average_precision_score(
    y_true: Any, y_score: Any, *, average: str | None = "macro", pos_label: Any = 1, sample_weight: Any = None
) -> Any:
    """Return the `average_precision`. `pos_label` is the positive class, if each row has one score.

    Examples
    --------
    >>> average_precision_score([0, 0, 0, 1, 1], [1, 2, 3, 2, 3])
    0.5
    """
    y_true = np.argmax(y_true, axis=1) if is_one_hot(y_true) else y_true
    label = pos_label if np.shape(y_score)[1:] <= (1,) else None
    return curves.average_precision(y_true, y_score, positive=label, average=average, sample_weight=sample_weight)


def brier_score_loss(
    y_true: Any, y_proba: Any, *, sample_weight: Any = None, pos_label: Any = None, labels: Any = None
) -> float:
    """Return the `brier_score`. `pos_label` and `labels` are its `positive` and `classes`.

    Examples
    --------
    >>> brier_score_loss([0, 1], [0.5, 1.0])
    0.125
    """
    return brier_score(y_true, y_proba, labels, positive=pos_label, sample_weight=sample_weight)


matthews_corrcoef = rates.matthews
