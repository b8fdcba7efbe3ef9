"""The base classes of the classifiers: probabilities, the decision rule, evaluation and explanation."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from fastclf.core.arrays import Array, Floats, Rows
from fastclf.core.parameters import count
from fastclf.data.labels import class_weights, row_offsets, row_weights
from fastclf.data.scan import is_file_source
from fastclf.errors import ParameterError
from fastclf.estimators.base import Estimator
from fastclf.estimators.out_of_core import computed, over_partitions
from fastclf.estimators.targets import Targets, declared_classes, labelled, required
from fastclf.kernels.strips import LOG_PROBABILITIES
from fastclf.kernels.threads import limit_threads
from fastclf.metrics.decision import Decision, target_rate
from fastclf.metrics.evaluation import Evaluation
from fastclf.metrics.names import ScoreName
from fastclf.metrics.scorecard import Scorecard
from fastclf.models.base import Dataset, offsets_not_supported
from fastclf.models.explanation import Explanation
from fastclf.models.sources import Source


class Classifier(ClassifierMixin, Estimator):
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
            return self._fitted.model.probabilities(self._encode(X))

    @over_partitions
    def predict(self, X: Rows) -> Array:
        """Return each row's predicted class.

        It is the most probable class, unless `set_decision` has set another rule. A tie goes to the first class in
        `classes_`.
        """
        return self._decide(self.predict_proba(X))

    def _decide(self, probabilities: Floats) -> Array:
        return self.classes_[self._fitted.decision.decide(probabilities)]

    def set_decision(self, *, threshold: float | None = None, loss: Any = None, positive: Any = None) -> Self:
        """Choose how `predict` turns probabilities into a class.

        The rule is saved with the model, and lasts until the next `fit`. With no arguments, this restores the default
        of predicting the most probable class.

        Parameters
        ----------
        threshold : float, optional
            Predict the positive class if its probability is at least this, and otherwise the most probable other class.
        loss : table or dict, optional
            Predict the class of least expected loss. A table has the true classes in rows and the predicted
            ones in columns, in the order of `classes_`. A dict gives costs by "fp", "fn" or (true, predicted);
            any other mistake costs 1.
        positive : label, optional
            The positive class, which `evaluate` and `explain` use too. The default is the class that was named
            before, or else the second of two classes.

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> model = KNeighborsClassifier(4).fit([[1], [2], [3], [4]], ["ham", "ham", "ham", "spam"])
        >>> model.set_decision(loss={"fn": 5}).predict([[2]]).tolist()
        ['spam']
        """
        classes = self.classes_.tolist()
        previous_positive = self._fitted.decision.positive
        if positive is None and previous_positive is not None:
            positive = classes[previous_positive]
        self.fitted_ = replace(self._fitted, decision=Decision.of(classes, positive, threshold, loss))
        return self

    def choose_threshold(
        self,
        X: Rows,
        y: Any,
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        precision: float | None = None,
        positive: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Self:
        """Set the decision threshold that reaches a target sensitivity, specificity or precision on validation rows.

        Give exactly one of the three targets. The chosen threshold is then `threshold_`. `fastclf.errors.FitError` is
        raised if no threshold reaches the target.

        Parameters
        ----------
        X : array or table
            The validation rows.
        y : array, series or column name
            Their true labels.
        sensitivity : float, optional
            The minimum sensitivity (recall). The threshold maximises specificity subject to it.
        specificity, precision : float, optional
            The minimum specificity, or the minimum precision. The threshold maximises sensitivity subject to it.
        positive : label, optional
            The positive class. The default is the class that was named before, or else the second of two classes.
        sample_weight : array or column name, optional
            A weight for each row.
        offset : array or column name, optional
            For a linear model, a known term to add to each row's score.

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> model = KNeighborsClassifier(2).fit([[1], [2], [3], [4]], [0, 0, 1, 1])
        >>> model.choose_threshold([[0], [2.5], [9]], [0, 1, 1], sensitivity=1).threshold_
        0.5
        """
        target = target_rate({"sensitivity": sensitivity, "specificity": specificity, "precision": precision})
        scorecard = self._scorecard(X, y, sample_weight, offset, positive)
        self.fitted_ = replace(self._fitted, decision=scorecard.decision_reaching(*target)[0])
        return self

    def _scorecard(self, X: Rows, y: Any, sample_weight: Any, offset: Any, positive: Any) -> Scorecard:
        arguments = {"y": y, "sample_weight": sample_weight, "offset": offset}
        if offset is not None and not self._fitted.model.takes_offsets:
            raise offsets_not_supported(type(self).__name__)
        if is_file_source(X) and isinstance(y, str):
            from fastclf.batch.column_roles import ColumnRequest
            from fastclf.batch.scoring import scorecard as scorecard_of_files
            from fastclf.io.tables import Files

            return scorecard_of_files(self._fitted, Files.of(X), ColumnRequest.of(arguments).named, positive)
        table, values = self._encode_with(computed(X), {name: computed(given) for name, given in arguments.items()})
        scorecard = self._fitted.scorecard(positive)
        probabilities = self._fitted.outputs(table, row_offsets(values["offset"], len(table)))
        scorecard.add(values["y"], probabilities, row_weights(values["sample_weight"], len(table)))
        return scorecard

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`. `y` and `sample_weight` may name columns of `X`."""
        if not (isinstance(y, str) or isinstance(sample_weight, str)):
            return super().score(X, y, sample_weight)
        with limit_threads(self.n_jobs):
            scorecard = self._scorecard(X, y, sample_weight, offset=None, positive=None)
            return float(scorecard.score(ScoreName.parse("accuracy")))

    def evaluate(
        self, X: Rows, y: Any, sample_weight: Any = None, *, positive: Any = None, offset: Any = None
    ) -> Evaluation:
        """Compute every metric of `fastclf.metrics.evaluate` on labelled rows, using this model's decision rule.

        Parameters
        ----------
        X : array or table
            The rows to evaluate on.
        y : array, series or column name
            Their true labels.
        sample_weight : array or column name, optional
            A weight for each row.
        positive : label, optional
            The positive class. The default is the class that was named before, or else the second of two classes.
        offset : array or column name, optional
            For a linear model, a known term to add to each row's score.

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> KNeighborsClassifier(1).fit([[1], [9]], ["a", "b"]).evaluate([[2], [4], [7]], ["a", "b", "b"]).sensitivity
        0.5
        """
        with limit_threads(self.n_jobs):
            return self._scorecard(X, y, sample_weight, offset, positive).result()

    def explain(self, X: Rows, row: int = 0, *, positive: Any = None, against: Any = None) -> Explanation:
        """Explain the prediction for one row.

        Depending on the model, the explanation has the row's nearest neighbours, its path through the tree, or each
        column's contribution to the log-odds.

        Parameters
        ----------
        X : array or table
            The table that holds the row.
        row : int, default=0
            The row's index in `X`, counted from 0.
        positive, against : label, optional
            The two classes that the log-odds compare. By default, the positive class (or the predicted class, if
            there is no positive one) is compared with the most probable other class.

        Examples
        --------
        >>> from fastclf import DecisionTreeClassifier
        >>> model = DecisionTreeClassifier().fit([[1], [2], [8]], ["small", "small", "large"])
        >>> [step.rule for step in model.explain([[7]]).path]
        ['all rows', 'x0 > 5']
        """
        if is_file_source(X):
            from fastclf.batch.scoring import row_at
            from fastclf.io.tables import Files

            encoded_row = row_at(self._fitted, Files.of(X), count("row", row, minimum=0))
            return self._fitted.explain(encoded_row, int(row), positive, against)
        table = self._encode(X)
        if count("row", row, minimum=0) >= len(table):
            raise ParameterError(f"row is {row}, but X has {len(table):,} row(s), counted from 0.")
        return self._fitted.explain(table[row : row + 1], int(row), positive, against)

    @property
    def threshold_(self) -> float | None:
        """The probability at which `predict` switches to the positive class, or None if the rule is not a threshold."""
        decision, classes = self._fitted.decision, self.classes_.tolist()
        positive = decision.positive_among(classes)
        return None if positive is None else decision.effective_threshold(positive, len(classes))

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
        model: Any = self._fitted.model
        if offset is not None and not model.takes_offsets:
            raise offsets_not_supported(type(self).__name__)
        with limit_threads(self.n_jobs):
            if offset is None:
                return model.scores(self._encode(X), form=form)
            return model.scores(*self._encode_with_offsets(X, offset), form=form)

    def predict_log_proba(self, X: Rows, offset: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`, which stays exact where that would underflow.

        Only logistic regression takes an `offset`.
        """
        return self._scores(X, offset, LOG_PROBABILITIES)
