"""The base class of the discriminant analysis and naive Bayes estimators."""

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
    """A classifier that applies Bayes' rule to a density for each class.

    A subclass implements `_update_model`, which adds rows to an earlier model or starts a new one.
    """

    rule: str

    def _class_priors(
        self, classes: Array, priors: Any, name: str = "priors", must_add_up: bool = False
    ) -> ClassPriors:
        """Validate the priors and the rule.

        `name` is the parameter to name in messages. Priors that do not sum to 1 are an error if `must_add_up`, and are
        otherwise rescaled with a warning.
        """
        rule = choice("rule", self.rule, RULES)
        if priors is None:
            return ClassPriors(None, rule)
        if isinstance(priors, str):
            choice(name, priors, ["uniform"])
            priors = np.full(len(classes), 1 / len(classes))
        elif hasattr(priors, "items"):
            priors = [p for _, p in sorted((find_class(classes, label, name), p) for label, p in priors.items())]
        values = np.asarray(priors)
        if values.shape != classes.shape or values.dtype.kind not in "iuf":
            raise ParameterError(f"{name} needs a number for each of the classes {listing(classes.tolist())}.")
        if not ((values >= 0).all() and 0 < values.sum() < np.inf):
            raise ParameterError(f"{name} must be non-negative and finite, and not all 0.")
        if abs(values.sum() - 1) > 1e-5:
            if must_add_up:
                raise ParameterError(f"The sum of the {name} should be 1, but is {values.sum():g}.")
            warnings.warn(f"{name} add up to {values.sum():g}, and were scaled to 1.", FitWarning, stacklevel=6)
        return ClassPriors(values / values.sum(dtype=np.float64), rule)

    def partial_fit(self, X: Rows, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Update the model with more rows. The result is that of one fit on all the rows so far.

        The first call fixes the columns and their levels.

        Parameters
        ----------
        X : array or table
            The new rows.
        y : array or str
            Their labels, or the name of the column that holds them.
        classes : list, optional
            Every class that will occur. It is required in the first call.
        sample_weight : array, optional
            The weight of each row.
        """
        return self._partial_fit(X, y, self._partial_fit_classes(classes), sample_weight)

    def log_density(self, X: Rows) -> Floats:
        """Return log p(row | class), with a column for each class.

        Input columns that the model left out are ignored.
        """
        with limit_threads(self.n_jobs):
            return cast(Generative, self._fitted.model).log_density(self._encode(X))
