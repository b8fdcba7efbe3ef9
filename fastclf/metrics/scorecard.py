"""Score probabilities against the true labels, a chunk of rows at a time."""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.limits import refuse_many_classes
from fastclf.core.parameters import either
from fastclf.core.spool import Spool
from fastclf.data.labels import (
    as_vector,
    encode_labels,
    find_class,
    in_class_order,
    is_one_hot,
    recode_labels,
    row_weights,
)
from fastclf.errors import DataError, DataWarning, FitError, ParameterError, listing
from fastclf.metrics.confusion import RATES, Confusion, confusion_counts, with_both_classes
from fastclf.metrics.decision import Decision, threshold_of_greatest_gain, threshold_reaching
from fastclf.metrics.evaluation import Curves, Evaluation
from fastclf.metrics.external_sort import ScoredRows, rank
from fastclf.metrics.names import AREAS, BY_CLASS, OVERALL, ScoreName
from fastclf.metrics.ranking import Ranking
from fastclf.metrics.ratios import class_mean, ratio

MIN_PROBABILITY = float(np.finfo(np.float64).eps)
"""Log-loss clips smaller probabilities to this value, as scikit-learn does, so that it stays finite."""

CURVE_POINTS = 500
"""The most thresholds that a plotted curve takes from the positive rows, and again from the negative rows."""


class Scorecard:
    """Accumulates metrics over chunks of rows.

    Most metrics need only running sums. The areas under curves need every probability, so those are kept in a `Spool`,
    a list that moves to disk when it grows large.
    """

    def __init__(self, classes: list[Any], decision: Decision, positive: Any = None) -> None:
        """Start with no rows. `positive` chooses the class whose metrics are shown, and changes no prediction."""
        self.classes = classes
        self.decision = decision
        self.positive = (
            decision.positive_among(classes) if positive is None else find_class(classes, positive, "positive")
        )
        self.labels = list(classes)
        """The classes, followed by any true labels that the model does not know."""
        self._counts: Array = np.zeros((len(classes), len(classes)), np.int64)
        self._rows = 0
        self._has_warned = False
        # Extended precision keeps the chunk boundaries from showing in the rounded sums.
        self._log_loss = self._brier = np.longdouble(0)
        self._truth_and_weights = Spool[tuple[Integers, Floats | None]](memory_fraction=1 / 8)
        self._probability_columns = Spool[Floats]()
        """For each chunk in turn, one array of probabilities for each class."""

    def add(
        self, y_true: Any, probabilities: Floats, weights: Floats | None = None, chosen: Integers | None = None
    ) -> Integers:
        """Add a chunk of rows, given their true labels, and return those as indices into `labels`.

        The other parameters are those of `add_indices`.
        """
        self.labels, truth = recode_labels(as_vector(y_true, "y_true", len(probabilities)), self.labels, "y_true")
        refuse_many_classes(len(self.labels), "y_true")
        self.add_indices(truth, probabilities, weights, chosen)
        return truth

    def add_indices(
        self, truth: Integers, probabilities: Floats, weights: Floats | None = None, chosen: Integers | None = None
    ) -> None:
        """Add a chunk of rows, given each true label as an index into `labels`.

        `chosen` holds the predicted class indices. By default the decision rule derives them from the probabilities.
        """
        n_rows, n_classes = probabilities.shape
        chosen = self.decision.decide(probabilities) if chosen is None else chosen
        counts = confusion_counts(truth, chosen, len(self.labels), weights)
        n_new_labels = len(counts) - len(self._counts)
        self._counts = counts + (np.pad(self._counts, (0, n_new_labels)) if n_new_labels else self._counts)
        p_true = probabilities.take(np.arange(0, n_rows * n_classes, n_classes) + np.minimum(truth, n_classes - 1))
        p_true *= truth < n_classes  # A label that the model does not know has a probability of 0.
        losses = -np.log(np.maximum(p_true, MIN_PROBABILITY))
        other_squares = np.maximum(np.einsum("ik,ik->i", probabilities, probabilities) - p_true * p_true, 0)
        squared_errors = (other_squares + np.square(1 - p_true)) / (2 if n_classes == 2 else 1)
        self._log_loss += np.sum(losses if weights is None else losses * weights, dtype=np.longdouble)
        self._brier += np.sum(squared_errors if weights is None else squared_errors * weights, dtype=np.longdouble)
        self._rows += n_rows
        truth = truth.astype(np.min_scalar_type(len(self.labels)))
        self._truth_and_weights.append((truth, weights), truth.nbytes + (0 if weights is None else weights.nbytes))
        for column in probabilities.T:
            self._probability_columns.append(column, column.nbytes)

    def emptied(self) -> "Scorecard":
        """Return a scorecard with the same labels, decision rule and positive class, and no rows."""
        card = Scorecard(self.classes, self.decision)
        card.positive = self.positive
        card.labels = list(self.labels)
        card._has_warned = self._has_warned
        return card

    def _chunks(self) -> Iterator[tuple[Integers, Floats, Floats | None]]:
        """Yield the labels, probabilities and weights of each chunk that was added."""
        n_classes = len(self.classes)
        for i, (truth, weights) in enumerate(self._truth_and_weights):
            columns = [self._probability_columns[i * n_classes + k] for k in range(n_classes)]
            yield truth.astype(np.int32), np.column_stack(columns), weights

    def rescored(self, decision: Decision, calibrated: Callable[[Floats], Floats] = np.asarray) -> "Scorecard":
        """Return a scorecard of the same rows under another decision rule, with a function of their probabilities."""
        card = self.emptied()
        card.decision = decision
        for truth, probabilities, weights in self._chunks():
            card.add_indices(truth, calibrated(probabilities), weights)
        return card

    @property
    def confusion(self) -> Confusion:
        return Confusion(self._counts, self.labels)

    def ranking(self, k: int) -> Ranking:
        """Sort the rows by their probability of class `k`, with that class as positive and the rest as negative."""

        def parts() -> Iterator[ScoredRows]:
            for i, (truth, weights) in enumerate(self._truth_and_weights):
                yield ScoredRows(truth == k, self._probability_columns[i * len(self.classes) + k], weights)

        return rank(parts, self._rows)

    def decision_reaching(self, name: str, target: float) -> tuple[Decision, dict[str, float]]:
        """Return the rule whose threshold reaches a target rate on these rows, and the rates at that threshold.

        `threshold_reaching` describes how the threshold is chosen.
        """
        self.check_labels()
        positive = Decision(self.positive).required_positive(self.classes)
        threshold, rates = threshold_reaching(self.ranking(positive), name, target)
        return Decision(positive, threshold), rates

    def decision_of_least_loss(self) -> Decision:
        """Return the rule whose threshold has the least loss on these rows, under this scorecard's costs."""
        self.check_labels()
        losses = self.decision.losses
        assert losses is not None
        positive = Decision(self.positive).required_positive(self.classes)
        never_positive = Decision(positive, np.inf, losses)
        costs = np.pad(losses, [(0, len(self.labels) - len(losses)), (0, 0)])  # an unknown label always costs the same

        def parts() -> Iterator[ScoredRows]:
            """Weight each row by what predicting the positive class would save, or cost."""
            for truth, probabilities, weights in self._chunks():
                gains = costs[truth, never_positive.decide(probabilities)] - costs[truth, positive]
                yield ScoredRows(
                    gains > 0, probabilities[:, positive], abs(gains) * (1 if weights is None else weights)
                )

        ranking = rank(parts, self._rows)
        if not all(ranking.n_rows):
            raise FitError(
                "A threshold can only be chosen on data that has both positive and negative rows, and with costs for "
                "both false positives and false negatives."
            )
        return Decision(positive, threshold_of_greatest_gain(ranking), losses)

    def _overall(self, name: str) -> float:
        """Return one of the metrics in `OVERALL`."""
        weight = self._counts.sum()
        losses = self.decision.losses
        if name in ("log_loss", "brier"):
            total = self._log_loss if name == "log_loss" else self._brier
            return float(ratio(float(total), weight)) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        if name == "loss" and losses is not None:  # An unknown label costs as much as the worst mistake.
            costs = np.pad(losses, (0, len(self.labels) - len(losses)), constant_values=losses.max())
            return float(ratio((costs * self._counts).sum(), weight))
        return getattr(self.confusion, "error" if name == "loss" else name)

    def score(self, name: ScoreName, area: Callable[[int], float] | None = None) -> float:
        """Compute one metric, sorting the probabilities only if that metric needs it.

        If the areas under the curve are already known, `area` returns the area for a class index.
        """
        if name.base in OVERALL:
            return self._overall(name.base)
        if name.base not in BY_CLASS:
            raise ParameterError(f"{name} is a score of the sequence tagger alone. Choose another.")
        k = self.positive if name.label is None else find_class(self.labels, name.label, "The score")
        if name.average:
            k = None
        if name.base in RATES:
            table = self.confusion
            return table.rate(name.base, average=name.average or "macro") if k is None else table.by_class(name.base)[k]
        area = area or (lambda k: getattr(self.ranking(k), name.base) if k < len(self.classes) else math.nan)
        if k is not None:
            return area(k)
        areas = np.array([area(k) for k in range(len(self.labels))])
        return class_mean(areas, self.confusion.support, name.average == "weighted")

    def result(self) -> Evaluation:
        """Compute every metric and curve for the rows added so far."""
        self.check_labels()
        table = self.confusion
        curves = []
        areas = np.full((len(AREAS), len(self.labels)), np.nan)
        interval = None
        for k in range(len(self.classes)):
            ranking = self.ranking(k)
            areas[:, k] = [getattr(ranking, name) for name in AREAS]
            curves.append(Curves(ranking.cuts(CURVE_POINTS), ranking.calibration()))
            if k == self.positive:
                interval = ranking.auc_interval()
            del ranking  # Free its memory before the next one is built.
        by_class = {name: table.by_class(name) for name in RATES} | dict(zip(AREAS, areas, strict=True))
        names = [ScoreName(name) for name in OVERALL + (BY_CLASS if self.positive is not None else ())]
        names += [ScoreName(name, average) for average in ("macro", "weighted") for name in BY_CLASS]
        names += [ScoreName(name, "micro") for name in RATES]
        scores = {
            str(name): float(self.score(name, by_class[name.base].item if name.base in AREAS else None))
            for name in names
        }
        return Evaluation(
            rows=self._rows,
            table=table,
            decision=self.decision,
            positive_index=self.positive,
            scores=scores,
            by_class=by_class,
            auc_interval=interval,
            curves=curves,
        )

    def check_labels(self) -> None:
        """Raise an error if no row can be scored, and warn of true labels that the model does not know."""
        unknown_labels = self.labels[len(self.classes) :]
        support = self.confusion.support
        if not support.any():
            raise DataError("There are no rows to score, or every weight is 0.")
        if not support[: len(self.classes)].any():
            classes = listing(self.classes)
            raise DataError(f"No true label is one of the classes {classes}; the labels are {listing(unknown_labels)}.")
        if unknown_labels and not self._has_warned:
            self._has_warned = True
            count = sum(int((truth >= len(self.classes)).sum()) for truth, _ in self._truth_and_weights)
            message = f"{count:,} row(s) have a label that the model does not know, and count as errors: "
            warnings.warn(f"{message}{listing(unknown_labels)}.", DataWarning, stacklevel=3)


def _scorecard(y_true: Any, probabilities: Any, classes: Any, sample_weight: Any, **decision: Any) -> Scorecard:
    """Validate a user's labels and probabilities, and return a `Scorecard` that holds them."""
    y = as_vector(y_true, "y_true")
    if classes is None:
        classes = with_both_classes(encode_labels(y, "y_true")[0].tolist(), decision["positive"])
    classes = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
    card = Scorecard(classes, Decision.of(classes, **decision))
    values = in_class_order(probabilities, classes)
    if values.dtype.kind in "biuf" and values.shape[1:] in ((), (1,)) and len(classes) == 2:
        # A single column holds the probabilities of the positive class.
        values = np.column_stack([1.0 - values, values])
        if card.positive == 0:
            values = values[:, ::-1]
    if values.dtype.kind not in "biuf" or values.shape[1:] != (len(classes),):
        raise DataError(
            f"probabilities must be numbers, in a column for each of the {len(classes)} classes {listing(classes)}. "
            "Pass the model's classes_, or score predicted labels with Confusion.of."
        )
    values = np.ascontiguousarray(values, np.float64)
    is_invalid = ~((values >= 0) & (values <= 1)).all(axis=1) | (abs(values.sum(axis=1) - 1) > 1e-2)
    if is_invalid.any():
        raise DataError("probabilities must lie between 0 and 1, and add up to 1.", row=int(is_invalid.argmax()))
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
    """Compute every metric of predicted probabilities against the true labels.

    A classifier's own `evaluate` method returns the same result.

    Parameters
    ----------
    y_true : array or series
        The true label of each row.
    probabilities : array of shape (rows, classes)
        The output of ``predict_proba``. For two classes, the positive class's column is enough.
    classes : list, optional
        The label of each column: the classifier's ``classes_``. By default the labels of `y_true`, sorted.
    positive, threshold, loss
        The positive class and the rule that predicts a class, in the forms that `set_decision` takes. By default the
        most probable class is predicted.
    sample_weight : array, optional
        The weight of each row. By default every row has a weight of 1.

    Examples
    --------
    >>> result = evaluate(["no", "no", "yes"], [0.1, 0.6, 0.8])
    >>> result.positive, result.auc, result.specificity, result.confusion
    ('yes', 1.0, 0.5, [[1, 1], [0, 1]])
    """
    decision = {"positive": positive, "threshold": threshold, "loss": loss}
    return _scorecard(y_true, probabilities, classes, sample_weight, **decision).result()


def log_loss(
    y_true: Any,
    probabilities: Any = None,
    classes: Any = None,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    normalize: bool = True,
    y_proba: Any = None,
    y_pred: Any = None,
    labels: Any = None,
) -> float:
    """Return the log-loss: the mean of -ln p(true class), with p clipped to at least 2.2e-16.

    Parameters
    ----------
    y_true, probabilities, classes, positive, sample_weight
        As in `evaluate`. `y_true` may also be one-hot.
    normalize : bool, default=True
        Whether to return the mean, and not the sum.
    y_proba, y_pred, labels
        scikit-learn's names: the first two for `probabilities`, and the last for `classes`, which it sorts.

    Examples
    --------
    >>> round(log_loss(["no", "yes"], [0.5, 0.5]), 4)
    0.6931
    """
    classes = either("classes", classes, "labels", None if labels is None else sorted(labels))
    probabilities = either("probabilities", probabilities, "y_proba", either("y_proba", y_proba, "y_pred", y_pred))
    if is_one_hot(y_true):
        y_true, classes = np.argmax(y_true, axis=1), range(np.shape(y_true)[1])
    mean = _scorecard(y_true, probabilities, classes, sample_weight, positive=positive).score(ScoreName("log_loss"))
    if normalize:
        return mean
    return mean * float(len(y_true) if sample_weight is None else np.sum(sample_weight))


def brier_score(
    y_true: Any, probabilities: Any, classes: Any = None, *, positive: Any = None, sample_weight: Any = None
) -> float:
    """Return the Brier score: the mean squared error of the probabilities.

    For two classes it is the error of the positive class's probability. For more, the errors of all classes are summed.
    The parameters have the same meaning as in `evaluate`.

    Examples
    --------
    >>> brier_score(["no", "yes"], [0.5, 1.0])
    0.125
    """
    return _scorecard(y_true, probabilities, classes, sample_weight, positive=positive).score(ScoreName("brier"))
