"""From probabilities to a class: the most probable, the least costly, or by a threshold."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.core.parameters import share
from fastclf.data.labels import find_class
from fastclf.errors import FitError, FitWarning, ParameterError, listing, quote
from fastclf.metrics.confusion import RATES
from fastclf.metrics.ranking import Ranking

TIE = 1e-15
"""Expected losses are equal if they differ by no more than this share of the costs."""

WANTS = {"sensitivity": "sensitivity", "specificity": "specificity", "precision": "ppv"}
"""What a threshold can be chosen to reach, and its name among the rates."""


@dataclass(frozen=True, eq=False)
class Decision:
    """With neither a threshold nor losses, the most probable class. Of equals, always the first."""

    positive: int | None = None
    """The class that was named as positive."""
    threshold: float | None = None
    """The positive class is chosen from this probability up; below it, the most probable of the others."""
    losses: Floats | None = None
    """``losses[true, predicted]``. The class of least expected loss is chosen."""

    @classmethod
    def of(cls, classes: list[Any], positive: Any = None, threshold: Any = None, loss: Any = None) -> Self:
        """From a user's arguments, as `Classifier.set_decision` documents them."""
        named = None if positive is None else find_class(classes, positive, "positive")
        if threshold is not None and loss is not None:
            raise ParameterError("Give a threshold or a loss, but not both: the loss sets the threshold.")
        plain = cls(named)
        if threshold is not None:
            return cls(plain.required_positive(classes), share("threshold", threshold))
        return plain if loss is None else cls(named, losses=_loss_matrix(loss, classes, plain))

    def positive_among(self, classes: list[Any]) -> int | None:
        """The class that was named, or else the second of two."""
        return 1 if self.positive is None and len(classes) == 2 else self.positive

    def required_positive(self, classes: list[Any]) -> int:
        if (positive := self.positive_among(classes)) is None:
            raise ParameterError(f"Name the positive class: one of {listing(classes)}.")
        return positive

    def decide(self, probabilities: Floats) -> Integers:
        """Each row's index among the classes."""
        if self.losses is not None:
            expected = np.einsum("it,tp->ip", probabilities, self.losses)
            rounding = TIE * np.einsum("it,t->i", probabilities, np.abs(self.losses).max(axis=1))
            return (expected <= (expected.min(axis=1) + rounding)[:, None]).argmax(axis=1)
        if self.threshold is not None:
            ranks = probabilities.copy()
            ranks[:, self.positive] = np.where(ranks[:, self.positive] >= self.threshold, 2, -1)
            return ranks.argmax(axis=1)
        if probabilities.shape[1] == 2:  # ten times as fast as argmax
            return (probabilities[:, 1] > probabilities[:, 0]).astype(np.intp)
        return probabilities.argmax(axis=1)

    def turning_point(self, k: int, n_classes: int) -> float | None:
        """The probability of a class at which it starts to be chosen, where one number says that."""
        if self.threshold is not None:
            return self.threshold if k == self.positive else 1 - self.threshold if n_classes == 2 else None
        if n_classes > 2:
            return None
        losses = 1 - np.eye(2) if self.losses is None else self.losses
        false_alarm, miss = losses[1 - k, k] - losses[1 - k, 1 - k], losses[k, 1 - k] - losses[k, k]
        return float(false_alarm / (false_alarm + miss)) if min(false_alarm, miss) >= 0 < false_alarm + miss else None

    @property
    def is_plain(self) -> bool:
        return self.threshold is None and self.losses is None

    def describe(self, classes: list[Any]) -> str:
        if self.is_plain:
            return "the most probable class"
        k = self.positive_among(classes)
        point = None if k is None else self.turning_point(k, len(classes))
        if k is None or point is None:
            return "the class of least expected loss"
        if self.losses is None:
            return f"{quote(classes[k])} if its probability is {repr(point).removesuffix('.0')} or more"
        return f"the class of least expected loss: {quote(classes[k])} above a probability of {point:.6g}"

    def as_dict(self) -> dict[str, Any]:
        """As the model file holds it."""
        rule = "most probable" if self.is_plain else "threshold" if self.losses is None else "least loss"
        losses = None if self.losses is None else self.losses.tolist()
        given = {"rule": rule, "positive": self.positive, "threshold": self.threshold, "losses": losses}
        return {name: value for name, value in given.items() if value is not None}


def _loss_matrix(loss: Any, classes: list[Any], plain: Decision) -> Floats:
    size = len(classes)
    if hasattr(loss, "columns") and hasattr(loss, "stack") and list(loss.columns) != list(range(size)):
        loss = loss.stack().to_dict()  # a pandas table, by its labels
    try:
        if isinstance(loss, Mapping):
            losses: Floats = 1 - np.eye(size)
            for key, cost in loss.items():
                losses[_cells(key, classes, plain)] = cost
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


def _cells(key: Any, classes: list[Any], plain: Decision) -> tuple[Any, Any]:
    """The places in a loss matrix that a key of its dict stands for."""
    if isinstance(key, str):
        k = plain.required_positive(classes)
        others = np.arange(len(classes)) != k
        if key.lower() not in ("fp", "fn"):
            raise ParameterError(f'loss has the key {quote(key)}. Use "fp", "fn" or a pair (true, predicted).')
        return (others, k) if key.lower() == "fp" else (k, others)
    true, predicted = key
    return find_class(classes, true, "loss"), find_class(classes, predicted, "loss")


def wanted_rate(wants: Mapping[str, Any]) -> tuple[str, float]:
    """The one of WANTS that was given, and its value."""
    given = [(name, share(name, value)) for name, value in wants.items() if value is not None]
    if len(given) != 1:
        raise ParameterError(f"Give just one of {', '.join(WANTS)}.")
    return given[0]


def threshold_reaching(ranking: Ranking, name: str, wanted: float) -> tuple[float, dict[str, float]]:
    """The highest threshold that has a sensitivity, or the most sensitive that has a specificity or a precision.

    With it come all the WANTS there.
    """
    positives, negatives = ranking.positive_weight, ranking.negative_weight
    if not (positives and negatives):
        raise FitError("A threshold can only be chosen on rows of which some are positive and some are not.")

    def rate(want: str, tp: Any, fp: Any) -> Any:
        return RATES[WANTS[want]](tp, fp, positives - tp, negatives - fp)

    candidates, highest_rate = [], -np.inf
    for thresholds, tp, fp in (cuts for cuts in ranking.cuts_by_band() if len(cuts.thresholds)):
        rates = rate(name, tp, fp)
        highest_rate = max(highest_rate, rates.max())
        if len(reaching := np.flatnonzero(rates >= wanted)):
            best = reaching[0 if name == "sensitivity" else tp[reaching].argmax()]
            candidates.append((thresholds[best], tp[best], fp[best]))
    if not candidates:
        raise FitError(f"No threshold reaches a {name} of {wanted:g} here; the most is {highest_rate:.4g}.")
    threshold, tp, fp = candidates[0] if name == "sensitivity" else max(candidates, key=lambda each: each[1])
    if fp == negatives and tp == positives:
        message = (
            f"Only a threshold that predicts every row as positive reaches a {name} of {wanted:g}. "
            "Finer probabilities may help: a larger K, a smaller or smoothed tree, or another model."
        )
        warnings.warn(message, FitWarning, stacklevel=4)
    return float(threshold), {want: float(rate(want, tp, fp)) for want in WANTS}
