"""Score probabilities against the true labels, a chunk of rows at a time."""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.limits import refuse_many_classes
from fastclf.core.spool import Spool
from fastclf.data.labels import as_vector, encode_labels, find_class, in_class_order, recode_labels, row_weights
from fastclf.errors import DataError, DataWarning, listing
from fastclf.metrics.confusion import RATES, Confusion, tally, with_both_classes
from fastclf.metrics.decision import Decision, threshold_reaching
from fastclf.metrics.evaluation import Curves, Evaluation
from fastclf.metrics.external_sort import ScoredRows, rank
from fastclf.metrics.names import AREAS, BY_CLASS, OVERALL, ScoreName
from fastclf.metrics.ranking import Ranking
from fastclf.metrics.ratios import class_mean, ratio

MIN_PROBABILITY = float(np.finfo(np.float64).eps)
"""Log-loss counts a smaller probability as this one, as scikit-learn does, so that it stays finite."""

CURVE_POINTS = 500
"""Thresholds that a plot takes from each class."""


class Scorecard:
    """Sums over the rows so far. The areas need every score, so those wait in a spool."""

    def __init__(self, classes: list[Any], decision: Decision, positive: Any = None) -> None:
        """Naming a `positive` class changes whose scores are shown, but no prediction."""
        self.classes, self.decision = classes, decision
        self.positive = (
            decision.positive_among(classes) if positive is None else find_class(classes, positive, "positive")
        )
        self.labels = list(classes)
        """The classes, and then any true label that is none of them."""
        self._counts: Array = np.zeros((len(classes), len(classes)), np.int64)
        self._rows = 0
        self._log_loss = self._brier = np.longdouble(0)  # so that where the chunks end does not show
        self._parts = Spool[tuple[Integers, Floats | None]](memory_fraction=1 / 8)
        self._columns = Spool[Floats]()

    def add(
        self, y_true: Any, probabilities: Floats, weights: Floats | None = None, chosen: Integers | None = None
    ) -> None:
        self.labels, truth = recode_labels(as_vector(y_true, "y_true", len(probabilities)), self.labels, "y_true")
        refuse_many_classes(len(self.labels), "y_true")
        self.add_indices(truth, probabilities, weights, chosen)

    def add_indices(
        self, truth: Integers, probabilities: Floats, weights: Floats | None = None, chosen: Integers | None = None
    ) -> None:
        """`truth` indexes `labels`. `chosen` are the predictions, if the decision does not make them."""
        n_rows, n_classes = probabilities.shape
        chosen = self.decision.decide(probabilities) if chosen is None else chosen
        counts = tally(truth, chosen, len(self.labels), weights)
        grown = len(counts) - len(self._counts)
        self._counts = counts + (np.pad(self._counts, (0, grown)) if grown else self._counts)
        given = probabilities.take(np.arange(0, n_rows * n_classes, n_classes) + np.minimum(truth, n_classes - 1))
        given *= truth < n_classes
        losses = -np.log(np.maximum(given, MIN_PROBABILITY))
        others = np.maximum(np.einsum("ik,ik->i", probabilities, probabilities) - given * given, 0)
        squares = (others + np.square(1 - given)) / (2 if n_classes == 2 else 1)
        self._log_loss += np.sum(losses if weights is None else losses * weights, dtype=np.longdouble)
        self._brier += np.sum(squares if weights is None else squares * weights, dtype=np.longdouble)
        self._rows += n_rows
        truth = truth.astype(np.min_scalar_type(len(self.labels)))
        self._parts.append((truth, weights), truth.nbytes + (0 if weights is None else weights.nbytes))
        for column in probabilities.T:
            self._columns.append(column, column.nbytes)

    @property
    def confusion(self) -> Confusion:
        return Confusion(self._counts, self.labels)

    def ranking(self, k: int) -> Ranking:
        """Of one class against the rest."""

        def parts() -> Iterator[ScoredRows]:
            for i, (truth, weights) in enumerate(self._parts):
                yield ScoredRows(truth == k, self._columns[i * len(self.classes) + k], weights)

        return rank(parts, self._rows)

    def decision_reaching(self, name: str, wanted: float) -> tuple[Decision, dict[str, float]]:
        """As `threshold_reaching`, on these rows."""
        self._report_strangers()
        positive = Decision(self.positive).required_positive(self.classes)
        threshold, rates = threshold_reaching(self.ranking(positive), name, wanted)
        return Decision(positive, threshold), rates

    def _overall(self, name: str) -> float:
        weight, losses = self._counts.sum(), self.decision.losses
        if name in ("log_loss", "brier"):
            return float(ratio(float(self._log_loss if name == "log_loss" else self._brier), weight)) + 0.0
        if name == "loss" and losses is not None:  # a label that the model lacks costs as much as any mistake
            costs = np.pad(losses, (0, len(self.labels) - len(losses)), constant_values=losses.max())
            return float(ratio((costs * self._counts).sum(), weight))
        return getattr(self.confusion, "error" if name == "loss" else name)

    def score(self, name: ScoreName, area: Callable[[int], float] | None = None) -> float:
        """One score, at no more cost than it needs. `area` gives a class's, if those are known already."""
        if name.base in OVERALL:
            return self._overall(name.base)
        k = self.positive if name.label is None else find_class(self.labels, name.label, "The score")
        k = None if name.average else k
        if name.base in RATES:
            table = self.confusion
            return table.rate(name.base, average=name.average or "macro") if k is None else table.by_class(name.base)[k]
        area = area or (lambda k: getattr(self.ranking(k), name.base) if k < len(self.classes) else math.nan)
        if k is not None:
            return area(k)
        areas = np.array([area(k) for k in range(len(self.labels))])
        return class_mean(areas, self.confusion.support, name.average == "weighted")

    def result(self) -> Evaluation:
        self._report_strangers()
        table, curves, areas = self.confusion, [], np.full((len(AREAS), len(self.labels)), np.nan)
        interval = None
        for k in range(len(self.classes)):
            ranking = self.ranking(k)
            areas[:, k] = [getattr(ranking, name) for name in AREAS]
            curves.append(Curves(ranking.cuts(CURVE_POINTS), ranking.calibration()))
            interval = ranking.auc_interval() if k == self.positive else interval
            del ranking  # before the next is built
        by_class = {name: table.by_class(name) for name in RATES} | dict(zip(AREAS, areas, strict=True))
        names = [ScoreName(name) for name in OVERALL + (BY_CLASS if self.positive is not None else ())]
        names += [ScoreName(name, average) for average in ("macro", "weighted") for name in BY_CLASS]
        names += [ScoreName(name, "micro") for name in RATES]
        scores = {
            str(name): float(self.score(name, by_class[name.base].item if name.base in AREAS else None))
            for name in names
        }
        return Evaluation(self._rows, table, self.decision, self.positive, scores, by_class, interval, curves)

    def _report_strangers(self) -> None:
        strangers, support = self.labels[len(self.classes) :], self.confusion.support
        if not support.any():
            raise DataError("There are no rows to score, or every weight is 0.")
        if not support[: len(self.classes)].any():
            classes = listing(self.classes)
            raise DataError(f"No true label is one of the classes {classes}; the labels are {listing(strangers)}.")
        if strangers:
            count = sum(int((truth >= len(self.classes)).sum()) for truth, _ in self._parts)
            message = f"{count:,} row(s) have a label that is no class of the model, and count as errors: "
            warnings.warn(f"{message}{listing(strangers)}.", DataWarning, stacklevel=3)


def _scorecard(y_true: Any, probabilities: Any, classes: Any, sample_weight: Any, **decision: Any) -> Scorecard:
    y = as_vector(y_true, "y_true")
    if classes is None:
        classes = with_both_classes(encode_labels(y, "y_true")[0].tolist(), decision["positive"])
    classes = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
    card, values = Scorecard(classes, Decision.of(classes, **decision)), in_class_order(probabilities, classes)
    if values.dtype.kind in "biuf" and values.shape[1:] in ((), (1,)) and len(classes) == 2:
        values = np.column_stack([1.0 - values, values])[:, :: 1 if card.positive else -1]
    if values.dtype.kind not in "biuf" or values.shape[1:] != (len(classes),):
        raise DataError(
            f"probabilities must be numbers, in a column for each of the {len(classes)} classes {listing(classes)}. "
            "Pass the model's classes_, or score predicted labels with Confusion.of."
        )
    values = np.ascontiguousarray(values, np.float64)
    if (wrong := ~((values >= 0) & (values <= 1)).all(axis=1) | (abs(values.sum(axis=1) - 1) > 1e-2)).any():
        raise DataError("probabilities must lie between 0 and 1, and add up to 1.", row=int(wrong.argmax()))
    card.add(y, values, row_weights(sample_weight, len(y)))
    return card


def evaluate(
    y_true: Any,
    probabilities: Any,
    classes: Any = None,
    *,
    positive: Any = None,
    threshold: float | None = None,
    loss: Any = None,
    sample_weight: Any = None,
) -> Evaluation:
    """Every score of some probabilities against the true labels. A classifier's own `evaluate` calls this.

    Parameters
    ----------
    y_true : array or series
    probabilities : array of shape (rows, classes)
        From ``predict_proba``. For two classes, the positive one's column is enough.
    classes : list, optional
        The label of each column: the classifier's ``classes_``. By default those of `y_true`, sorted.
    positive, threshold, loss
        How a class is chosen, as in `set_decision`. By default, the most probable.
    sample_weight : array, optional

    Examples
    --------
    >>> result = evaluate(["no", "no", "yes"], [0.1, 0.6, 0.8])
    >>> result.positive, result.auc, result.specificity, result.confusion
    ('yes', 1.0, 0.5, [[1, 1], [0, 1]])
    """
    decision = {"positive": positive, "threshold": threshold, "loss": loss}
    return _scorecard(y_true, probabilities, classes, sample_weight, **decision).result()


def log_loss(
    y_true: Any, probabilities: Any, classes: Any = None, *, positive: Any = None, sample_weight: Any = None
) -> float:
    """The mean of -ln p(true class), with p no less than 2.2e-16. Arguments as in `evaluate`.

    Examples
    --------
    >>> round(log_loss(["no", "yes"], [0.5, 0.5]), 4)
    0.6931
    """
    return _scorecard(y_true, probabilities, classes, sample_weight, positive=positive).score(ScoreName("log_loss"))


def brier_score(
    y_true: Any, probabilities: Any, classes: Any = None, *, positive: Any = None, sample_weight: Any = None
) -> float:
    """The mean square error of the probabilities: the positive class's or, for more than two, the sum of all.

    Arguments as in `evaluate`.

    Examples
    --------
    >>> brier_score(["no", "yes"], [0.5, 1.0])
    0.125
    """
    return _scorecard(y_true, probabilities, classes, sample_weight, positive=positive).score(ScoreName("brier"))
