"""The usual scores of a classifier's probabilities, together."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fastclf.arrays import Floats
from fastclf.data.labels import as_vector, recode_labels
from fastclf.errors import DataError, DataWarning, listing
from fastclf.metrics.confusion import tally
from fastclf.metrics.ranking import area
from fastclf.text_table import text_table

LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
"""Log-loss counts a smaller probability as this one, as scikit-learn does, so that it stays finite."""


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found. Printing it gives a table."""

    rows: int
    accuracy: float
    log_loss: float
    classes: list[Any]
    """The model's classes, then any true label that is none of them."""
    confusion: list[list[int]]
    """True classes in rows and predicted ones in columns, in the order of `classes`."""
    positive: Any = None
    """For two classes, the second."""
    auc: float | None = None
    """None with more than two classes, or where the rows hold only one."""

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON. `auc` and `positive` are there for two classes only."""
        left_out = ("auc", "positive") if self.positive is None else ()
        return {name: value for name, value in asdict(self).items() if name not in left_out}

    def __str__(self) -> str:
        lines = [f"rows      {self.rows:,}", f"accuracy  {self.accuracy:.4f}", f"log-loss  {self.log_loss:.4f}"]
        if self.positive is not None:
            auc = "undefined" if self.auc is None else f"{self.auc:.4f}"
            lines.append(f"AUC       {auc} (positive class: {self.positive})")
        counts = [[label, *(f"{n:,}" for n in row)] for label, row in zip(self.classes, self.confusion, strict=True)]
        return "\n".join([*lines, "", text_table(["true \\ predicted", *self.classes], counts)])


def evaluate(y_true: Any, probabilities: Floats, classes: Any) -> Evaluation:
    """Score a classifier's probabilities against the true labels.

    Parameters
    ----------
    y_true : array or series
    probabilities : array of shape (rows, classes)
        From ``predict_proba``.
    classes : list
        The label of each column: the classifier's ``classes_``.

    Examples
    --------
    >>> print(evaluate(["no", "no", "yes"], [[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]], ["no", "yes"]))
    rows      3
    accuracy  0.6667
    log-loss  0.4149
    AUC       1.0000 (positive class: yes)
    <BLANKLINE>
    true \\ predicted  no  yes
    no                 1    1
    yes                0    1
    """
    probabilities, classes = np.asarray(probabilities, np.float64), np.asarray(classes).tolist()
    if probabilities.shape[1:] != (len(classes),) or not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise DataError(f"probabilities must lie between 0 and 1, in a column for each of {len(classes)} classes.")
    labels, truth = recode_labels(as_vector(y_true, "y_true", len(probabilities)), classes, "y_true")
    known = truth < len(classes)
    if not known.any():
        found = listing(labels[len(classes) :]) or "none"
        raise DataError(f"No true label is one of the classes {listing(classes)}; the labels are {found}.")
    if not known.all():
        message = f"{(~known).sum():,} row(s) have a label that is no class of the model, and count as errors: "
        warnings.warn(f"{message}{listing(labels[len(classes) :])}.", DataWarning, stacklevel=2)

    counts = tally(truth, probabilities.argmax(axis=1), len(labels))
    given = np.where(known, probabilities[np.arange(len(truth)), np.where(known, truth, 0)], 0)
    return Evaluation(
        rows=len(truth),
        accuracy=int(counts.trace()) / len(truth),
        log_loss=0.0 - float(np.log(np.maximum(given, LEAST_PROBABILITY)).mean()),
        classes=labels,
        confusion=counts.tolist(),
        positive=classes[1] if len(classes) == 2 else None,
        auc=area(truth == 1, probabilities[:, 1]) if len(classes) == 2 else None,
    )
