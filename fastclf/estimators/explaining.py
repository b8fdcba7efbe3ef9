"""The methods that say why a model gives a row its prediction."""

from typing import Any

from fastclf.core.arrays import Rows
from fastclf.core.parameters import count
from fastclf.data.scan import is_file_source
from fastclf.errors import ParameterError
from fastclf.estimators.base import Estimator
from fastclf.estimators.out_of_core import over_partitions
from fastclf.kernels.threads import limit_threads
from fastclf.models import explaining
from fastclf.models.explanation import Explanation


class ContributionMethods(Estimator):
    @over_partitions
    def contributions(self, X: Rows, offset: Any = None, *, positive: Any = None, against: Any = None) -> Any:
        """Split each row's prediction among the input columns. These are not SHAP values.

        Parameters
        ----------
        X : array or table
            The rows to explain.
        offset : array or column name, optional
            For a linear model, a known term to add to each row's score. It counts toward the base value.
        positive, against : label, optional
            The two classes to compare, as in `explain`.

        Returns
        -------
        ndarray of shape (rows, columns + 1)
            Each column's contribution, in the order of training, and last the base value. A row adds up to the log-odds
            of the positive class or, if there is none, of the predicted class against the runner-up. From a tree or a
            forest it adds up to that class's probability, and from a regression to the linear predictor. A model that
            was trained on a sparse matrix returns a sparse array.

        Examples
        --------
        >>> from fastclf import DecisionTreeClassifier
        >>> model = DecisionTreeClassifier().fit([[1, 0], [2, 0], [3, 0], [8, 0]], ["no", "no", "no", "yes"])
        >>> model.contributions([[7, 0]])
        array([[0.75, 0.  , 0.25]])
        """
        fitted = self._fitted
        if not fitted.model.has_contributions:
            raise ParameterError("KNN has no contributions: its reasons are the neighbours. Use kneighbors or explain.")
        explaining.refuse_against(fitted, against)
        with limit_threads(self.n_jobs):
            table, offsets = self._encode_with_offsets(X, offset)
            outputs = fitted.outputs(table, offsets)
            question = explaining.users_question(fitted, table, offsets, outputs, positive, against)
            return explaining.column_contributions(fitted, question, outputs).as_matrix()


class ExplanationMethods(ContributionMethods):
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
            return explaining.explain(self._fitted, encoded_row, int(row), positive, against)
        table = self._encode(X)
        if count("row", row, minimum=0) >= len(table):
            raise ParameterError(f"row is {row}, but X has {len(table):,} row(s), counted from 0.")
        return explaining.explain(self._fitted, table[row : row + 1], int(row), positive, against)
