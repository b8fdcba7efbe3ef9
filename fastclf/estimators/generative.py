"""What discriminant analysis and naive Bayes share as estimators."""

import warnings
from typing import Any, Self, cast

import numpy as np

from fastclf.core.arrays import Array, Floats, Rows
from fastclf.core.parameters import choice
from fastclf.data.labels import find_class
from fastclf.errors import FitWarning, ParameterError, listing
from fastclf.estimators.classifier import SoftmaxClassifier
from fastclf.kernels.threads import limit_threads
from fastclf.models.generative.base import RULES, ClassPriors, Generative


class GenerativeClassifier(SoftmaxClassifier):
    """A subclass implements `_update_model`, from which one fit is the first step."""

    rule: str

    def _belief(self, classes: Array, priors: Any, name: str = "priors", must_add_up: bool = False) -> ClassPriors:
        rule = choice("rule", self.rule, RULES)
        if priors is None:
            return ClassPriors(None, rule)
        if isinstance(priors, str):
            choice(name, priors, ["uniform"])
            priors = np.full(len(classes), 1 / len(classes))
        elif hasattr(priors, "items"):
            priors = [p for _, p in sorted((find_class(classes, label, name), p) for label, p in priors.items())]
        shares = np.asarray(priors)
        if shares.shape != classes.shape or shares.dtype.kind not in "iuf":
            raise ParameterError(f"{name} needs a number for each of the classes {listing(classes.tolist())}.")
        if not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
            raise ParameterError(f"{name} must be non-negative and finite, and not all 0.")
        if abs(shares.sum() - 1) > 1e-5:
            if must_add_up:
                raise ParameterError(f"The sum of the {name} should be 1, but is {shares.sum():g}.")
            warnings.warn(f"{name} add up to {shares.sum():g}, and were scaled to 1.", FitWarning, stacklevel=6)
        return ClassPriors(shares / shares.sum(dtype=np.float64), rule)

    def partial_fit(self, X: Rows, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, with the result of one fit on all so far.

        The first call settles the columns and their levels, and needs all the `classes`.
        """
        return self._partial_fit(X, y, self._declared(classes), sample_weight)

    def log_density(self, X: Rows) -> Floats:
        """log p(row | class), with a column for each class. Columns that the model left out do not count."""
        with limit_threads(self.n_jobs):
            return cast(Generative, self._fitted.model).log_density(self._encode(X))
