"""A classifier's methods that set how its probabilities are calibrated, and how they become a class."""

from dataclasses import replace
from typing import Any, Self

from fastclf.core.arrays import Rows
from fastclf.core.parameters import choice
from fastclf.errors import ParameterError
from fastclf.estimators.evaluating import EvaluationMethods
from fastclf.kernels.threads import limit_threads
from fastclf.metrics.calibration import METHODS
from fastclf.metrics.decision import target_rate


class DecisionMethods(EvaluationMethods):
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
        self.fitted_ = self._fitted.with_decision(positive, threshold, loss)
        return self

    def choose_threshold(
        self,
        X: Rows,
        y: Any,
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        precision: float | None = None,
        loss: Any = None,
        positive: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Self:
        """Set the decision threshold that reaches a target rate, or has the least loss, on validation rows.

        Give exactly one of the four aims. The chosen threshold is then `threshold_`. `fastclf.errors.FitError` is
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
        loss : table or dict, optional
            The costs of mistakes, as in `set_decision`. The threshold has the least loss on these rows, even if the
            probabilities are not calibrated.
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
        rates = {"sensitivity": sensitivity, "specificity": specificity, "precision": precision}
        if sum(aim is not None for aim in (*rates.values(), loss)) != 1:
            raise ParameterError(f"Give exactly one of {', '.join(rates)}, loss.")
        fitted = self._fitted
        if loss is None:
            target = target_rate(rates)
            fitted.warn_if_positive_is_assumed(positive)
            decision, _ = self._scorecard(X, y, sample_weight, offset, positive).decision_reaching(*target)
        else:
            costs = fitted.with_decision(positive, loss=loss).decision
            decision = self._scorecard(X, y, sample_weight, offset, positive).rescored(costs).decision_of_least_loss()
        self.fitted_ = replace(fitted, decision=decision)
        return self

    def calibrate(
        self, X: Rows, y: Any, method: str = "sigmoid", *, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Correct the probabilities, so that they match the frequencies on rows that the model was not trained on.

        The calibration replaces any earlier one, is saved with the model, and lasts until the next `fit`. It applies to
        every probability and prediction, but not to `decision_function`.

        Parameters
        ----------
        X, y, sample_weight, offset
            The held-out rows, as in `evaluate`.
        method : {"sigmoid", "isotonic"}, default="sigmoid"
            Platt scaling, or isotonic regression, which is more flexible and needs a thousand rows or more.

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> model = KNeighborsClassifier(1).fit([[1], [9]], ["a", "b"])
        >>> held_out, labels = [[1]] * 4 + [[9]] * 4, ["a", "a", "a", "b", "a", "b", "b", "b"]
        >>> model.calibrate(held_out, labels, "isotonic").predict_proba([[9]])
        array([[0.25, 0.75]])
        """
        method = choice("method", method, METHODS)
        fitted = self._fitted
        self.fitted_ = replace(fitted, calibrator=None)
        try:
            with limit_threads(self.n_jobs):
                fitted = fitted.with_calibration(self._scorecard(X, y, sample_weight, offset, positive=None), method)
        finally:
            self.fitted_ = fitted
        return self

    @property
    def threshold_(self) -> float | None:
        """The probability at which `predict` switches to the positive class, or None if the rule is not a threshold."""
        decision, classes = self._fitted.decision, self._fitted.classes.tolist()
        positive = decision.positive_among(classes)
        return None if positive is None else decision.effective_threshold(positive, len(classes))
