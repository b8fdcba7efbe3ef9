"""Calibration: a monotone function, fitted on held-out rows, that corrects a model's probabilities.

With two classes there is one function, of the second class's probability. With more, each class has its own, which is
fitted against the rest, and the results are scaled to add up to 1.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.core.parameters import choice
from fastclf.errors import DataError, FitError, FitWarning, listing
from fastclf.metrics.ranking import Ranking
from fastclf.metrics.scorecard import MIN_PROBABILITY, Scorecard

METHODS = "sigmoid", "isotonic"

MAX_POINTS = 100_000
"""The most distinct probabilities that a fit takes from the positive rows, and again from the negative rows. Beyond
that, neighbouring rows are pooled, so that memory stays bounded."""

MAX_NEWTON_STEPS = 100


class _Points(NamedTuple):
    """The distinct probabilities of one class, in ascending order, with what was observed at each."""

    probabilities: Floats
    positives: Floats
    """The weight of the rows that have the class."""
    negatives: Floats
    targets: tuple[float, float]
    """What a negative and a positive row count as. As in Platt (1999), rows never prove a probability of 0 or 1."""

    @classmethod
    def of(cls, ranking: Ranking) -> "_Points":
        thresholds, tp, fp = ranking.cuts(MAX_POINTS)
        positives, negatives = (np.diff(totals, prepend=0)[::-1].astype(float) for totals in (tp, fp))
        has_weight = positives + negatives > 0  # a tiny weight may be lost in the running totals
        # Weights may be counts of rows, or may have been scaled down.
        n_positives, n_negatives = map(max, ranking.n_rows, (ranking.positive_weight, ranking.negative_weight))
        targets = 1 / (n_negatives + 2), (n_positives + 1) / (n_positives + 2)
        return cls(thresholds[::-1][has_weight], positives[has_weight], negatives[has_weight], targets)


def _log_odds(probabilities: Floats) -> Floats:
    clipped = np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(clipped / (1 - clipped))


def _sigmoid(scores: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-scores))


class Sigmoid(NamedTuple):
    """Platt scaling: ``sigmoid(slope * x + intercept)``, where x is the probability or its log-odds."""

    of_log_odds: bool
    slope: float
    intercept: float

    @classmethod
    def fit(cls, points: _Points) -> "Sigmoid":
        """Fit both forms, and return the one of lower log-loss.

        The log-odds suit a model that is too sure or too unsure of itself. The probability suits a tree or KNN, whose
        probabilities are often exactly 0 or 1.
        """
        totals = points.positives + points.negatives
        targets = (points.targets[0] * points.negatives + points.targets[1] * points.positives) / totals
        weights = totals / totals.sum()
        on_log_odds = _logistic_regression(_log_odds(points.probabilities), targets, weights)
        on_probability = _logistic_regression(points.probabilities, targets, weights)
        of_log_odds = on_log_odds[0] <= on_probability[0] + 1e-12  # so that rounding does not decide a tie
        return cls(of_log_odds, *(on_log_odds if of_log_odds else on_probability)[1:])

    def __call__(self, probabilities: Floats) -> Floats:
        x = _log_odds(probabilities) if self.of_log_odds else probabilities
        return _sigmoid(self.slope * x + self.intercept)

    def is_valid(self) -> bool:
        return isinstance(self.of_log_odds, bool) and bool(np.isfinite([self.slope, self.intercept]).all())


def _logistic_regression(x: Floats, targets: Floats, weights: Floats) -> tuple[float, float, float]:
    """Return the least log-loss, and the slope and intercept that reach it, by Newton's method with step halving."""
    centre = float(weights @ x)
    spread = float(np.sqrt(weights @ np.square(x - centre))) if len(x) > 1 else 0.0
    design = np.column_stack([(x - centre) / spread if spread else np.zeros(len(x)), np.ones(len(x))])

    def loss_at(coefs: Floats) -> float:
        scores = design @ coefs
        return float(weights @ (np.logaddexp(0, scores) - targets * scores))

    coefs = np.zeros(2)
    loss = loss_at(coefs)
    for _ in range(MAX_NEWTON_STEPS):
        predicted = _sigmoid(design @ coefs)
        gradient = design.T @ (weights * (predicted - targets))
        hessian = design.T @ (design * (weights * predicted * (1 - predicted))[:, None])
        step = -np.linalg.lstsq(hessian, gradient)[0]
        if -gradient @ step < 1e-18:
            break
        while loss_at(coefs + step) > loss + 1e-15:
            step /= 2
        coefs = coefs + step
        loss = loss_at(coefs)
    slope = float(coefs[0]) / (spread or 1)
    return loss, slope, float(coefs[1]) - slope * centre


class Isotonic(NamedTuple):
    """Isotonic regression: straight lines between points that never descend, and constant beyond the ends."""

    probabilities: Sequence[float]
    calibrated: Sequence[float]

    @classmethod
    def fit(cls, points: _Points) -> "Isotonic":
        from scipy.optimize import isotonic_regression  # only now, as scoring a saved model needs no SciPy

        totals = points.positives + points.negatives
        result = isotonic_regression(points.positives / totals, weights=totals / totals.max())
        ends = np.unique(np.r_[result.blocks[:-1], result.blocks[1:] - 1])
        return cls(points.probabilities[ends].tolist(), np.clip(result.x[ends], *points.targets).tolist())

    def __call__(self, probabilities: Floats) -> Floats:
        knots, values = np.asarray(self.probabilities), np.asarray(self.calibrated)
        # np.interp would overflow in the slope between two tiny probabilities, which naive Bayes gives.
        clipped = np.clip(probabilities, knots[0], knots[-1])
        left = knots.searchsorted(clipped, "right") - 1
        fractions = (clipped - knots[left]) / np.append(np.diff(knots), 1)[left]
        return values[left] + fractions * np.append(np.diff(values), 0)[left]

    def is_valid(self) -> bool:
        points = np.array(self, float)
        is_in_range = points.ndim == 2 and points.size > 0 and ((points >= 0) & (points <= 1)).all()
        return bool(is_in_range and (np.diff(points[0]) > 0).all())


@dataclass(frozen=True, eq=False)
class Calibrator:
    """The fitted correction of a model's probabilities."""

    method: str
    functions: Sequence[Sigmoid | Isotonic | None]
    """None stands for a class that could not be calibrated, whose probability is left as it is."""

    @classmethod
    def fit(cls, scores: Scorecard, method: str) -> "Calibrator":
        """Fit on the probabilities and the true labels that a scorecard holds."""
        function_class = Sigmoid if choice("method", method, METHODS) == "sigmoid" else Isotonic
        classes = scores.classes
        if unknown := scores.labels[len(classes) :]:
            problem = f"The label(s) {listing(unknown)} are not among the model's classes, {listing(classes)}."
            raise DataError(f"{problem} Correct or drop those rows, which would bias the calibration.")
        scores.check_labels()
        functions = []
        for k in [1] if len(classes) == 2 else range(len(classes)):
            ranking = scores.ranking(k)
            functions.append(function_class.fit(_Points.of(ranking)) if all(ranking.n_rows) else None)
        if not any(functions):
            raise FitError("Calibration needs rows of two or more classes, but these have only one.")
        if absent := [classes[k] for k, function in enumerate(functions) if function is None]:
            message = f"No row has the class(es) {listing(absent)}, so their probabilities are not calibrated."
            warnings.warn(message, FitWarning, stacklevel=4)
        if all(isinstance(function, Sigmoid) and function.slope < 0 for function in filter(None, functions)):
            message = (
                "The model does worse than chance on these rows, so the calibration reverses it. Check the labels."
            )
            warnings.warn(message, FitWarning, stacklevel=4)
        return cls(method, functions)

    def apply(self, probabilities: Floats) -> Floats:
        """Return the calibrated probabilities of all the classes."""
        is_binary = len(self.functions) == 1
        columns = probabilities.T[1:] if is_binary else probabilities.T
        mapped = [column if f is None else f(column) for f, column in zip(self.functions, columns, strict=True)]
        if is_binary:
            return np.column_stack([1 - mapped[0], mapped[0]])
        calibrated = np.maximum(np.column_stack(mapped), np.finfo(float).tiny)
        return calibrated / calibrated.sum(axis=1, keepdims=True)

    def as_dict(self) -> dict[str, Any]:
        """Return the form in which a model file stores it, and `describe` shows it."""
        return {"method": self.method, "functions": [f and f._asdict() for f in self.functions]}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Calibrator":
        function_class: Any = Sigmoid if choice("method", saved["method"], METHODS) == "sigmoid" else Isotonic
        return cls(saved["method"], [None if each is None else function_class(**each) for each in saved["functions"]])

    def is_valid_for(self, n_classes: int) -> bool:
        has_each_class = n_classes > 1 and len(self.functions) == (1 if n_classes == 2 else n_classes)
        return has_each_class and all(function is None or function.is_valid() for function in self.functions)
