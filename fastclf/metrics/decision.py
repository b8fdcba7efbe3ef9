"""Decision rules, which turn probabilities into a class: the most probable, the least costly, or by a threshold."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.core.parameters import fraction
from fastclf.data.labels import find_class
from fastclf.data.spelling import fold
from fastclf.errors import FitError, FitWarning, ParameterError, listing, quote
from fastclf.metrics.confusion import RATES
from fastclf.metrics.ranking import Ranking

TIE_TOLERANCE = 1e-15
"""Expected losses tie if they differ by no more than this fraction of the costs, which allows for rounding."""

TARGET_RATES = {"sensitivity": "sensitivity", "specificity": "specificity", "precision": "ppv"}
"""The rates that a threshold can be chosen to reach, each with its key in `RATES`."""

POSITIVE_LABELS = {"1", "+1", "true", "t", "yes", "y", "positive", "pos"}
"""Labels that say for themselves that they are the positive class."""


@dataclass(frozen=True, eq=False)
class Decision:
    """A rule that turns class probabilities into a predicted class.

    With neither a threshold nor losses, it predicts the most probable class. Of tied classes, the first wins.
    """

    positive: int | None = None
    """The index of the positive class, if one was named or a threshold needs one."""
    threshold: float | None = None
    """The positive class is predicted at this probability or above. Below it, the most probable other class is."""
    losses: Floats | None = None
    """The cost matrix, ``losses[true, predicted]``. The class of least expected loss is predicted.

    With a threshold too, that decides for or against the positive class, and the costs decide among the others.
    """

    @classmethod
    def of(cls, classes: list[Any], positive: Any = None, threshold: Any = None, loss: Any = None) -> Self:
        """Build the rule from a user's arguments, which `Classifier.set_decision` documents."""
        positive_index = None if positive is None else find_class(classes, positive, "positive")
        if threshold is not None and loss is not None:
            raise ParameterError("Give a threshold or a loss, but not both: the loss sets the threshold.")
        default_decision = cls(positive_index)
        if threshold is not None:
            return cls(default_decision.required_positive(classes), fraction("threshold", threshold))
        return (
            default_decision
            if loss is None
            else cls(positive_index, losses=_loss_matrix(loss, classes, default_decision))
        )

    def positive_among(self, classes: list[Any]) -> int | None:
        """Return the index of the positive class: the one that was named, or the second of two, or else None."""
        return 1 if self.positive is None and len(classes) == 2 else self.positive

    def required_positive(self, classes: list[Any]) -> int:
        """Return the index of the positive class, or raise an error that asks the user to name one."""
        if (positive := self.positive_among(classes)) is None:
            raise ParameterError(f"Name the positive class: one of {listing(classes)}.")
        return positive

    def decide(self, probabilities: Floats) -> Integers:
        """Return the index of each row's predicted class."""
        if self.losses is not None:
            expected = np.einsum("it,tp->ip", probabilities, self.losses)
            if self.threshold is not None:
                is_positive = probabilities[:, self.positive] >= self.threshold
                expected[:, self.positive] = np.where(is_positive, -np.inf, np.inf)
            tolerance = TIE_TOLERANCE * np.einsum("it,t->i", probabilities, np.abs(self.losses).max(axis=1))
            return (expected <= (expected.min(axis=1) + tolerance)[:, None]).argmax(axis=1)
        if self.threshold is not None:
            priorities = probabilities.copy()
            priorities[:, self.positive] = np.where(priorities[:, self.positive] >= self.threshold, 2, -1)
            return priorities.argmax(axis=1)
        if probabilities.shape[1] == 2:  # ten times as fast as argmax
            return (probabilities[:, 1] > probabilities[:, 0]).astype(np.intp)
        return probabilities.argmax(axis=1)

    def effective_threshold(self, k: int, n_classes: int) -> float | None:
        """Return the probability at which class `k` starts to be predicted, or None if there is no single one."""
        if self.threshold is not None:
            if k == self.positive:
                return self.threshold
            return 1 - self.threshold if n_classes == 2 else None
        if n_classes > 2:
            return None
        losses = 1 - np.eye(2) if self.losses is None else self.losses
        fp_cost = losses[1 - k, k] - losses[1 - k, 1 - k]
        fn_cost = losses[k, 1 - k] - losses[k, k]
        if min(fp_cost, fn_cost) >= 0 and fp_cost + fn_cost > 0:
            return float(fp_cost / (fp_cost + fn_cost))
        return None

    @property
    def is_most_probable(self) -> bool:
        """Whether the rule simply predicts the most probable class."""
        return self.threshold is None and self.losses is None

    def describe(self, classes: list[Any]) -> str:
        """Return a phrase that says which class is predicted."""
        if self.is_most_probable:
            return "the most probable class"
        k = self.positive_among(classes)
        point = None if k is None else self.effective_threshold(k, len(classes))
        if k is None or point is None:
            return "the class of least expected loss"
        if self.threshold is not None:
            return f"{quote(classes[k])} if its probability is {repr(point).removesuffix('.0')} or more"
        return f"the class of least expected loss: {quote(classes[k])} above a probability of {point:.6g}"

    def as_dict(self) -> dict[str, Any]:
        """Return the rule in the form in which a model file stores it."""
        if self.is_most_probable:
            rule = "most probable"
        elif self.threshold is not None:
            rule = "threshold"
        else:
            rule = "least loss"
        losses = None if self.losses is None else self.losses.tolist()
        given = {"rule": rule, "positive": self.positive, "threshold": self.threshold, "losses": losses}
        return {name: value for name, value in given.items() if value is not None}

    def with_labels(self, classes: list[Any]) -> dict[str, Any]:
        """Return `as_dict`, with the positive class's label in place of its index."""
        rule = self.as_dict()
        return rule if self.positive is None else rule | {"positive": classes[self.positive]}


def names_positive_class(loss: Any) -> bool:
    """Tell whether a user's `loss` speaks of false positives or false negatives."""
    return isinstance(loss, Mapping) and any(isinstance(key, str) for key in loss)


def warn_of_majority_as_positive(classes: list[Any]) -> None:
    """Warn that the second of two classes, which is the more frequent, is taken as positive only as it sorts last."""
    first, second = classes
    if isinstance(second, str) and fold(second) not in POSITIVE_LABELS:
        message = (
            f"The positive class is taken to be {quote(second)}, as it sorts last, but it is the more frequent class. "
            f"If you mean {quote(first)}, name it with --positive (positive= in Python)."
        )
        warnings.warn(message, FitWarning, stacklevel=4)


def _loss_matrix(loss: Any, classes: list[Any], default_decision: Decision) -> Floats:
    """Convert a user's `loss`, a table or a dict, to a matrix with the true classes in rows."""
    size = len(classes)
    if hasattr(loss, "columns") and hasattr(loss, "stack") and list(loss.columns) != list(range(size)):
        loss = loss.stack().to_dict()  # A pandas DataFrame is read by its row and column labels.
    try:
        if isinstance(loss, Mapping):
            losses: Floats = 1 - np.eye(size)
            for key, cost in loss.items():
                losses[_loss_cells(key, classes, default_decision)] = cost
        else:
            losses = np.array(loss, float)
    except ParameterError:
        raise
    except (TypeError, ValueError):
        losses = np.empty(0)
    if losses.shape != (size, size) or not np.isfinite(losses).all():
        raise ParameterError(
            f"loss must be a {size} by {size} table of finite costs, with the true classes in rows, in the order "
            f'{listing(classes)}; or a dict of costs by "fp", "fn" or (true, predicted).'
        )
    return losses


def _loss_cells(key: Any, classes: list[Any], default_decision: Decision) -> tuple[Any, Any]:
    """Return the row and column indices of the loss matrix that a key of a `loss` dict refers to."""
    if isinstance(key, str):
        k = default_decision.required_positive(classes)
        others = np.arange(len(classes)) != k
        if key.lower() not in ("fp", "fn"):
            raise ParameterError(f'loss has the key {quote(key)}. Use "fp", "fn" or a pair (true, predicted).')
        return (others, k) if key.lower() == "fp" else (k, others)
    true, predicted = key
    return find_class(classes, true, "loss"), find_class(classes, predicted, "loss")


def target_rate(targets: Mapping[str, Any]) -> tuple[str, float]:
    """Return the name and the value of the one target rate that is not None."""
    [target] = [(name, fraction(name, value)) for name, value in targets.items() if value is not None]
    return target


def threshold_reaching(ranking: Ranking, name: str, target: float) -> tuple[float, dict[str, float]]:
    """Find a threshold at which the rate called `name` is at least `target`.

    For sensitivity this is the highest such threshold. For specificity or precision it is the one with the greatest
    sensitivity. Return the threshold, and the value there of each of `TARGET_RATES`.
    """
    positives, negatives = ranking.positive_weight, ranking.negative_weight
    if not (positives and negatives):
        raise FitError("A threshold can only be chosen on data that has both positive and negative rows.")

    def rate(rate_name: str, tp: Any, fp: Any) -> Any:
        return RATES[TARGET_RATES[rate_name]](tp, fp, positives - tp, negatives - fp)

    candidates = []  # the best threshold of each band of scores, with its true and false positives
    highest_rate = -np.inf
    for thresholds, tp, fp in (cuts for cuts in ranking.cuts_by_band() if len(cuts.thresholds)):
        rates = rate(name, tp, fp)
        highest_rate = max(highest_rate, rates.max())
        if len(reaching := np.flatnonzero(rates >= target)):
            best = reaching[0 if name == "sensitivity" else tp[reaching].argmax()]
            candidates.append((thresholds[best], tp[best], fp[best]))
    if not candidates:
        raise FitError(f"No threshold reaches a {name} of {target:g} here; the most is {highest_rate:.4g}.")
    threshold, tp, fp = candidates[0] if name == "sensitivity" else max(candidates, key=lambda candidate: candidate[1])
    if fp == negatives and tp == positives:
        message = (
            f"Only a threshold that predicts every row as positive reaches a {name} of {target:g}. "
            "Finer probabilities may help: a larger K, a smaller or smoothed tree, or another model."
        )
        warnings.warn(message, FitWarning, stacklevel=4)
    return float(threshold), {rate_name: float(rate(rate_name, tp, fp)) for rate_name in TARGET_RATES}


def threshold_of_greatest_gain(ranking: Ranking) -> float:
    """Return the threshold at which the weight of the true positives most exceeds that of the false positives."""
    best = 0.0, 1.0  # the gain and the threshold
    highest_score = None
    for thresholds, tp, fp in (cuts for cuts in ranking.cuts_by_band() if len(cuts.thresholds)):
        if highest_score is None:
            highest_score = float(thresholds[0])
            # Predicting no row as positive gains nothing, and is possible unless a probability is 1.
            best = (0.0, float(np.nextafter(highest_score, 1))) if highest_score < 1 else (-np.inf, 1.0)
        gains = tp - fp
        if gains.max() > best[0]:
            best = float(gains.max()), float(thresholds[gains.argmax()])
    return best[1]
