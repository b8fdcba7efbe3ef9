"""The base classes of the classifiers: fitting, probabilities and predictions."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from fastclf.core.arrays import Array, Floats, Rows
from fastclf.data.labels import class_weights
from fastclf.errors import ParameterError
from fastclf.estimators.deciding import DecisionMethods
from fastclf.estimators.explaining import ExplanationMethods
from fastclf.estimators.out_of_core import over_partitions
from fastclf.estimators.targets import Targets, declared_classes, labelled, required
from fastclf.kernels.strips import LOG_PROBABILITIES, PROBABILITIES, RAW
from fastclf.kernels.threads import limit_threads
from fastclf.metrics.names import ScoreName
from fastclf.models.base import Dataset
from fastclf.models.sources import Source


class Classifier(ClassifierMixin, DecisionMethods, ExplanationMethods):
    class_weight: Any
    _balances_weights = True
    """Whether "balanced" evens out the classes' total sample weights. If not, it goes by their numbers of rows."""

    @property
    def _table_class_weight(self) -> Any:
        """The class weights that multiply the sample weights before a fit."""
        return self.class_weight

    def _targets(self, y: Any, weights: Floats | None, n_rows: int, classes: Array | None) -> Targets:
        return labelled(required(y, n_rows, self), weights, self._table_class_weight, classes, self._balances_weights)

    def _stored_targets(self, dataset: Dataset) -> Source:
        if self._table_class_weight is None:
            return dataset.source
        n_classes = len(dataset.classes)
        factors = class_weights(
            self._table_class_weight, dataset.classes, np.arange(n_classes), dataset.source.class_totals(n_classes)
        )
        if not factors.all():
            raise ParameterError("A class weight of 0 needs the rows in memory. Remove that class's rows instead.")
        return dataset.source.transformed(
            lambda batch: replace(
                batch, weights=factors[batch.targets] * (1 if batch.weights is None else batch.weights)
            )
        )

    def _partial_fit_classes(self, classes: Any) -> Array:
        """Validate the `classes` argument of `partial_fit`, and return the sorted classes."""
        return declared_classes(classes, self.classes_ if "fitted_" in vars(self) else None)

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to labelled rows.

        Parameters
        ----------
        X : array, list of rows or of dicts, dict of lists, or pandas, Polars or PyArrow table
            The training rows: numbers, categories and dates, which may have missing values. It may also be a path, a
            `fastclf.scan` or a Dask data frame; the other arguments are then names of its columns.
        y : array, series or column name
            A label for each row.
        sample_weight : array or column name, optional
            A weight for each row. A weight of 0 removes the row, but its class stays in `classes_`.
        """
        return self._fit(X, y, sample_weight)

    @over_partitions
    def predict_proba(self, X: Rows) -> Floats:
        """Return each row's probability of each class, in the order of `classes_`."""
        with limit_threads(self.n_jobs):
            return self._fitted.outputs(self._encode(X))

    @over_partitions
    def predict(self, X: Rows) -> Array:
        """Return each row's predicted class.

        It is the most probable class, unless `set_decision` has set another rule. A tie goes to the first class in
        `classes_`.
        """
        return self._decide(self.predict_proba(X))

    def _decide(self, probabilities: Floats) -> Array:
        return self.classes_[self._fitted.decision.decide(probabilities)]

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`. `y` and `sample_weight` may name columns of `X`."""
        if not (isinstance(y, str) or isinstance(sample_weight, str)):
            return super().score(X, y, sample_weight)
        with limit_threads(self.n_jobs):
            scorecard = self._scorecard(X, y, sample_weight, offset=None, positive=None)
            return float(scorecard.score(ScoreName.parse("accuracy")))

    @property
    def classes_(self) -> Array:
        """The labels seen in training, sorted."""
        return self._fitted.classes


class SoftmaxClassifier(Classifier):
    """A classifier whose probabilities are the softmax of its model's `scores`."""

    def _scores(self, X: Rows, offset: Any, form: int) -> Floats:
        """Return the class scores of some rows.

        `form` is a constant of `fastclf.kernels.strips`. It selects raw scores, probabilities or log-probabilities.
        """
        fitted = self._fitted
        model: Any = fitted.model
        with limit_threads(self.n_jobs):
            rows = (self._encode(X),) if offset is None else self._encode_with_offsets(X, offset)
            if fitted.calibrator is None or form == RAW:
                return model.scores(*rows, form=form)
            probabilities = fitted.calibrator.apply(model.scores(*rows, form=PROBABILITIES))
        with np.errstate(divide="ignore"):
            return probabilities if form == PROBABILITIES else np.log(probabilities)

    def predict_log_proba(self, X: Rows, offset: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`, which stays exact where that would underflow.

        Only logistic regression takes an `offset`.
        """
        return self._scores(X, offset, LOG_PROBABILITIES)
