"""The confusion matrix, and the metrics that are ratios of its counts."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.limits import refuse_many_classes
from fastclf.core.parameters import choice
from fastclf.data.labels import as_vector, encode_labels, find_class, recode_labels, row_weights
from fastclf.display.summary import Section, Summarised, Summary
from fastclf.errors import DataError, ParameterError
from fastclf.metrics.ratios import class_mean, ratio

RATES = {
    "sensitivity": lambda tp, fp, fn, tn: ratio(tp, tp + fn),
    "specificity": lambda tp, fp, fn, tn: ratio(tn, tn + fp),
    "ppv": lambda tp, fp, fn, tn: ratio(tp, tp + fp),
    "npv": lambda tp, fp, fn, tn: ratio(tn, tn + fn),
    "f1": lambda tp, fp, fn, tn: ratio(2 * tp, 2 * tp + fp + fn),
}
"""Each rate as a function of the true and false positives (tp, fp) and the false and true negatives (fn, tn)."""
AVERAGES = "macro", "weighted", "micro"


def confusion_counts(truth: Integers, predicted: Integers, n_classes: int, weights: Floats | None = None) -> Array:
    """Return the confusion matrix of true and predicted class indices, with the true classes in rows."""
    cells = truth.astype(np.int64) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


@dataclass(frozen=True, eq=False, repr=False)
class Confusion(Summarised):
    """A confusion matrix with its class labels. It prints with both axes named.

    Parameters
    ----------
    counts : array of shape (classes, classes)
        The counts or total weights, with the true classes in rows and the predicted classes in columns.
    classes : list
        The label of each row and column of `counts`.

    Examples
    --------
    >>> table = Confusion.of_counts(tp=140, fp=10, fn=20, tn=180)
    >>> table
    true \\ predicted  negative  positive
    negative               180        10
    positive                20       140
    >>> table.rate("sensitivity")
    0.875
    """

    counts: Array
    classes: list[Any]

    def __post_init__(self) -> None:
        counts = np.asarray(self.counts)
        size = len(self.classes)
        if counts.shape != (size, size) or counts.dtype.kind not in "iuf" or not (counts >= 0).all():
            raise DataError(f"counts must be {size} by {size}, as there are {size} classes, and non-negative.")
        is_whole = counts.dtype.kind == "f" and counts.sum() < 2**53 and not (counts % 1).any()
        object.__setattr__(self, "counts", counts.astype(np.int64) if is_whole else counts)

    @classmethod
    def of(cls, y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None) -> Self:
        """Build the matrix from true and predicted labels. The parameters are those of `confusion_matrix`."""
        truth = as_vector(y_true, "y_true")
        given = [] if labels is None else list(labels)
        if len(set(given)) < len(given):
            raise ParameterError("labels lists the same class twice. List each class once.")
        known, true_index = recode_labels(truth, given, "y_true")
        known, predicted_index = recode_labels(as_vector(y_pred, "y_pred", len(truth)), known, "y_pred")
        refuse_many_classes(len(known), "y_true with y_pred")
        counts = confusion_counts(true_index, predicted_index, len(known), row_weights(sample_weight, len(truth)))
        order = np.argsort(encode_labels(np.array(known, object))[1]) if labels is None else np.arange(len(given))
        return cls(counts[np.ix_(order, order)], [known[k] for k in order])

    @classmethod
    def of_counts(cls, *, tp: float, fp: float, fn: float, tn: float) -> Self:
        """Build a two-class matrix from the numbers of true and false positives and negatives."""
        return cls(np.array([[tn, fp], [fn, tp]]), ["negative", "positive"])

    @property
    def support(self) -> Array:
        """The number of rows, or their total weight, in each true class."""
        return self.counts.sum(axis=1)

    @property
    def accuracy(self) -> float:
        """The fraction of rows that are classified correctly."""
        return float(ratio(self.counts.trace(dtype=float), self.counts.sum(dtype=float)))

    @property
    def error(self) -> float:
        """The fraction of rows that are misclassified."""
        return float(ratio(self._off_diagonal.sum(), self.counts.sum(dtype=float)))

    @property
    def _off_diagonal(self) -> Floats:
        return np.where(np.eye(len(self.counts), dtype=bool), 0.0, self.counts)

    @property
    def matthews(self) -> float:
        """The Matthews correlation coefficient between the true and the predicted class."""
        # Exact fractions are used because products of large counts would overflow.
        tp, fp, fn = (list(map(Fraction, counts.tolist())) for counts in self.one_vs_rest_counts()[:3])
        true_totals = [a + b for a, b in zip(tp, fn, strict=True)]
        predicted_totals = [a + b for a, b in zip(tp, fp, strict=True)]

        def dot(first: list[Fraction], second: list[Fraction]) -> Fraction:
            return sum((a * b for a, b in zip(first, second, strict=True)), Fraction())

        def variance(totals: list[Fraction]) -> Fraction:
            return sum(totals, Fraction()) ** 2 - dot(totals, totals)

        covariance = sum(tp) * sum(true_totals) - dot(true_totals, predicted_totals)
        variance_product = variance(true_totals) * variance(predicted_totals)
        if not variance_product:
            return math.nan
        magnitude = math.sqrt(covariance**2 / variance_product)
        return -magnitude if covariance < 0 else magnitude

    def one_vs_rest_counts(self) -> Floats:
        """Return four rows, TP, FP, FN and TN, with a column for each class against the rest."""
        mistakes = self._off_diagonal
        tp = self.counts.diagonal().astype(float)
        fp, fn = mistakes.sum(axis=0), mistakes.sum(axis=1)
        if len(tp) == 2:
            return np.array([tp, fp, fn, tp[::-1]])
        return np.array([tp, fp, fn, (tp.sum() - tp) + np.maximum(mistakes.sum() - fp - fn, 0)])

    def by_class(self, name: str) -> Floats:
        """Return the named rate for each class against the rest."""
        return RATES[choice("The rate", name, RATES)](*self.one_vs_rest_counts())

    def rate(self, name: str, *, positive: Any = None, average: str | None = "binary") -> Any:
        """Return the rate called `name`: "sensitivity", "specificity", "ppv", "npv" or "f1".

        `positive` and `average` have the same meaning as in `sensitivity`.
        """
        values = self.by_class(name)
        if average == "binary":
            return float(values[positive_class(self.classes, positive)])
        if positive is not None:
            raise ParameterError("Pass positive for one class, or average for all of them, but not both.")
        if average is None:
            return values
        if choice("average", average, AVERAGES) == "micro":
            return float(RATES[name](*self.one_vs_rest_counts().sum(axis=1)))
        return class_mean(values, self.support, average == "weighted")

    def as_dict(self) -> dict[str, Any]:
        """Return the classes and the counts as plain values for JSON."""
        return {"classes": self.classes, "confusion": self.counts.tolist()}

    def section(self) -> Section:
        """Return the matrix as one table of a summary."""
        rows = [[str(label), *row] for label, row in zip(self.classes, self.counts.tolist(), strict=True)]
        return Section("", ["true \\ predicted", *map(str, self.classes)], rows)

    def summary(self) -> Summary:
        """Return the matrix as a printable summary."""
        return Summary("", [self.section()])


def positive_class(classes: list[Any], positive: Any) -> int:
    """Return the index of the class `positive`. If that is None, the second of two classes is positive."""
    if positive is not None:
        return find_class(classes, positive, "positive")
    if len(classes) != 2:
        raise ParameterError(f"There are {len(classes)} classes. Name one as positive, or ask for an average.")
    return 1


def with_both_classes(classes: list[Any], positive: Any) -> list[Any]:
    """Add the missing class when the rows all have one label, if that class can be inferred.

    Labels 0 and 1 (or False and True) imply each other. Otherwise the missing class can only be `positive`.
    """
    if len(classes) != 1:
        return classes
    if classes[0] in (0, 1):
        return [type(classes[0])(0), type(classes[0])(1)]
    if positive is None:
        raise ParameterError("Every label is the same, so it is not known which class is positive. Name it.")
    return [*classes, positive] if positive != classes[0] else classes


def confusion_matrix(
    y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None, normalize: str | None = None
) -> Array:
    """Return the confusion matrix, with the true classes in rows and the predicted classes in columns.

    `Confusion.of` returns the same counts with their labels.

    Parameters
    ----------
    y_true, y_pred : array or series
        The true and the predicted label of each row.
    labels : list, optional
        The classes to show, in order. By default all that occur, sorted.
    sample_weight : array, optional
        The weight of each row. By default every row has a weight of 1.
    normalize : {"true", "pred", "all"}, optional
        Divide by the total of each row, of each column, or of all. An empty one stays 0.

    Examples
    --------
    >>> confusion_matrix(["no", "no", "yes"], ["no", "yes", "yes"]).tolist()
    [[1, 1], [0, 1]]
    """
    counts = Confusion.of(y_true, y_pred, labels=labels, sample_weight=sample_weight).counts
    if normalize is None:
        return counts
    axes = {"true": 1, "pred": 0, "all": None}
    return np.nan_to_num(ratio(counts, counts.sum(axes[choice("normalize", normalize, axes)], keepdims=True)))
