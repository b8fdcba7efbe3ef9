"""Counts of true class against predicted class, and the ratios of those counts."""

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
AVERAGES = "macro", "weighted", "micro"


def tally(truth: Integers, predicted: Integers, n_classes: int, weights: Floats | None = None) -> Array:
    """The confusion matrix of class indices."""
    cells = truth.astype(np.int64) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


@dataclass(frozen=True, eq=False, repr=False)
class Confusion(Summarised):
    """A confusion matrix with its labels. It prints with both axes named.

    Parameters
    ----------
    counts : array of shape (classes, classes)
        True classes in rows, and predicted ones in columns.
    classes : list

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
        counts, size = np.asarray(self.counts), len(self.classes)
        if counts.shape != (size, size) or counts.dtype.kind not in "iuf" or not (counts >= 0).all():
            raise DataError(f"counts must be {size} by {size}, as there are {size} classes, and none negative.")
        is_whole = counts.dtype.kind == "f" and counts.sum() < 2**53 and not (counts % 1).any()
        object.__setattr__(self, "counts", counts.astype(np.int64) if is_whole else counts)

    @classmethod
    def of(cls, y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None) -> Self:
        """From the labels of rows, with the arguments of `confusion_matrix`."""
        truth = as_vector(y_true, "y_true")
        given = [] if labels is None else list(labels)
        if len(set(given)) < len(given):
            raise ParameterError("labels names a class twice.")
        known, true_index = recode_labels(truth, given, "y_true")
        known, predicted_index = recode_labels(as_vector(y_pred, "y_pred", len(truth)), known, "y_pred")
        refuse_many_classes(len(known), "y_true with y_pred")
        counts = tally(true_index, predicted_index, len(known), row_weights(sample_weight, len(truth)))
        shown = np.argsort(encode_labels(np.array(known, object))[1]) if labels is None else np.arange(len(given))
        return cls(counts[np.ix_(shown, shown)], [known[k] for k in shown])

    @classmethod
    def of_counts(cls, *, tp: float, fp: float, fn: float, tn: float) -> Self:
        """From the true and false positives and negatives."""
        return cls(np.array([[tn, fp], [fn, tp]]), ["negative", "positive"])

    @property
    def support(self) -> Array:
        """The rows, or the weight, of each true class."""
        return self.counts.sum(axis=1)

    @property
    def accuracy(self) -> float:
        """The share of rows on the diagonal."""
        return float(ratio(self.counts.trace(dtype=float), self.counts.sum(dtype=float)))

    @property
    def error(self) -> float:
        """The share of rows off it."""
        return float(ratio(self._mistakes.sum(), self.counts.sum(dtype=float)))

    @property
    def _mistakes(self) -> Floats:
        return np.where(np.eye(len(self.counts), dtype=bool), 0.0, self.counts)

    @property
    def matthews(self) -> float:
        """The correlation between the true and the predicted class, in fractions that cannot overflow."""
        right, missed, false = (list(map(Fraction, each.tolist())) for each in self._outcomes()[[0, 2, 1]])
        true, predicted = ([a + b for a, b in zip(right, wrong, strict=True)] for wrong in (missed, false))

        def spread(first: list[Fraction], second: list[Fraction]) -> Fraction:
            return sum(first, Fraction()) * sum(second) - sum(a * b for a, b in zip(first, second, strict=True))

        covariance = sum(right) * sum(true) - sum(a * b for a, b in zip(true, predicted, strict=True))
        variances = spread(true, true) * spread(predicted, predicted)
        return math.sqrt(covariance**2 / variances) * (-1 if covariance < 0 else 1) if variances else math.nan

    def _outcomes(self) -> Floats:
        """TP, FP, FN and TN of each class against the rest."""
        mistakes, tp = self._mistakes, self.counts.diagonal().astype(float)
        fp, fn = mistakes.sum(axis=0), mistakes.sum(axis=1)
        if len(tp) == 2:
            return np.array([tp, fp, fn, tp[::-1]])
        return np.array([tp, fp, fn, (tp.sum() - tp) + np.maximum(mistakes.sum() - fp - fn, 0)])

    def by_class(self, name: str) -> Floats:
        """A rate of each class against the rest."""
        return RATES[choice("The rate", name, RATES)](*self._outcomes())

    def rate(self, name: str, *, positive: Any = None, average: str | None = "binary") -> Any:
        """The "sensitivity", "specificity", "ppv", "npv" or "f1". The arguments are those of `sensitivity`."""
        values = self.by_class(name)
        if average == "binary":
            return float(values[positive_class(self.classes, positive)])
        if positive is not None:
            raise ParameterError("Pass positive for one class, or average for all of them, but not both.")
        if average is None:
            return values
        if choice("average", average, AVERAGES) == "micro":
            return float(RATES[name](*self._outcomes().sum(axis=1)))
        return class_mean(values, self.support, average == "weighted")

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return {"classes": self.classes, "confusion": self.counts.tolist()}

    def section(self) -> Section:
        rows = [[str(label), *row] for label, row in zip(self.classes, self.counts.tolist(), strict=True)]
        return Section("", ["true \\ predicted", *map(str, self.classes)], rows)

    def summary(self) -> Summary:
        return Summary("", [self.section()])


def positive_class(classes: list[Any], positive: Any) -> int:
    """The index of the class that is named, or else of the second of two."""
    if positive is not None:
        return find_class(classes, positive, "positive")
    if len(classes) != 2:
        raise ParameterError(f"There are {len(classes)} classes. Name one as positive, or ask for an average.")
    return 1


def with_both_classes(classes: list[Any], positive: Any) -> list[Any]:
    """The classes of some rows that may all have had one label, with the other where that is known."""
    if len(classes) != 1:
        return classes
    if classes[0] in (0, 1):
        return [type(classes[0])(0), type(classes[0])(1)]
    if positive is None:
        raise ParameterError("Every label is the same, so it is not known which class is positive. Name it.")
    return [*classes, positive] if positive != classes[0] else classes


def confusion_matrix(y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None) -> Array:
    """Count the rows of each true class (in rows) that got each prediction (in columns).

    `Confusion.of` gives the same counts with their labels.

    Parameters
    ----------
    y_true, y_pred : array or series
    labels : list, optional
        The classes to show, in order. By default all that occur, sorted.
    sample_weight : array, optional

    Examples
    --------
    >>> confusion_matrix(["no", "no", "yes"], ["no", "yes", "yes"]).tolist()
    [[1, 1], [0, 1]]
    """
    return Confusion.of(y_true, y_pred, labels=labels, sample_weight=sample_weight).counts
