"""What the decision tree and the random forest share as estimators: the limits of a tree, and their attributes."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastclf.core.arrays import Floats, Rows
from fastclf.core.parameters import choice, count, fraction, positive
from fastclf.data.frames import Frame
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.errors import DataError, ParameterError, quote
from fastclf.estimators.classifier import Classifier
from fastclf.models.base import Dataset
from fastclf.models.tree.limits import Limits, refuse_many_rows

_CRITERIA = {"gini": "gini", "entropy": "entropy", "log_loss": "entropy"}

MAX_DENSE_CELLS = 250_000_000
"""The largest sparse matrix that is made dense. It then takes 2 GB."""


def count_or_fraction(name: str, value: Any, total: float, minimum: int, rounded: Callable[[float], int]) -> int:
    """Return a parameter that is a count as it is, and one that is a float as that fraction of the total."""
    if isinstance(value, Integral) or not isinstance(value, float | np.floating):
        return count(name, value, minimum)
    return max(minimum, rounded(fraction(name, positive(name, value)) * total))


def _dense(X: Rows) -> Rows:
    """Return a sparse matrix as an array, and anything else unchanged."""
    matrix = X.content if isinstance(X, Frame) else X
    if not issparse(matrix):
        return X
    if math.prod(matrix.shape) > MAX_DENSE_CELLS:
        raise DataError(
            f"A tree makes a sparse matrix dense, up to {MAX_DENSE_CELLS:,} cells, but X has the shape {matrix.shape}. "
            "Use fewer columns or fewer rows at a time, or logistic regression, naive Bayes or KNN."
        )
    return matrix.toarray(order="C")


class TreeEstimator(Classifier):
    """A subclass has these parameters, which `DecisionTreeClassifier` documents."""

    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: None
    min_samples_level: int | str = 1  # for pickles from before this parameter

    def _split_columns(self, X: Rows, arguments: Mapping[str, Any]) -> tuple[Frame, dict[str, Any]]:
        return super()._split_columns(_dense(X), arguments)

    def _encode(self, X: Rows) -> Table:
        return super()._encode(_dense(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _max_features(self, schema: Schema) -> int:
        n_columns = len(schema.table_positions)  # each element of a vector counts
        if self.max_features is None:
            return n_columns
        if isinstance(self.max_features, str):
            name = choice("max_features", self.max_features, ["sqrt", "log2"])
            return max(1, int(math.sqrt(n_columns) if name == "sqrt" else math.log2(n_columns)))
        return min(n_columns, count_or_fraction("max_features", self.max_features, n_columns, 1, int))

    def _limits(self, training: Dataset) -> Limits:
        """Validate the parameters, and that a tree can be grown on such a table."""
        rows = training.rows
        n_rows = len(rows)
        refuse_many_rows(n_rows)
        with np.errstate(over="ignore", invalid="ignore"):
            if not rows.total() < np.inf:
                raise DataError("The weights are too large to add up. Divide them by a constant.")
        if self.monotonic_cst is not None:
            raise ParameterError("monotonic_cst is not supported.")
        leaf_fraction = fraction("min_weight_fraction_leaf", self.min_weight_fraction_leaf)
        if leaf_fraction > 0.5:
            raise ParameterError(f"min_weight_fraction_leaf must be at most 0.5, not {quote(leaf_fraction)}.")
        min_split = count_or_fraction("min_samples_split", self.min_samples_split, n_rows, 2, math.ceil)
        min_leaf = count_or_fraction("min_samples_leaf", self.min_samples_leaf, n_rows, 1, math.ceil)
        min_level = None
        if self.min_samples_level != "auto":
            min_level = min(n_rows, count('min_samples_level, unless "auto",', self.min_samples_level))
        # Counts are capped where they stop mattering, so that they fit the kernels' integers.
        return Limits(
            criterion=_CRITERIA[choice("criterion", self.criterion, _CRITERIA)],
            max_depth=n_rows if self.max_depth is None else min(n_rows, count("max_depth", self.max_depth)),
            min_samples_split=min(n_rows + 1, min_split),
            min_samples_leaf=min(n_rows, min_leaf),
            min_weight_fraction_leaf=leaf_fraction,
            min_impurity_decrease=positive("min_impurity_decrease", self.min_impurity_decrease, or_zero=True),
            max_leaf_nodes=None if self.max_leaf_nodes is None else count("max_leaf_nodes", self.max_leaf_nodes, 2),
            max_features=self._max_features(training.schema),
            ccp_alpha=positive("ccp_alpha", self.ccp_alpha, or_zero=True),
            min_samples_level=min_level,
        )

    def predict_log_proba(self, X: Rows) -> Floats:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def feature_importances_(self) -> Floats:
        """Each column's fraction of the total fall in impurity."""
        model: Any = self._fitted.model
        return model.importances(self._fitted.schema)

    @property
    def n_classes_(self) -> int:
        """The length of `classes_`."""
        return len(self.classes_)

    @property
    def n_outputs_(self) -> int:
        """Always 1: there is one label for each row."""
        return self.classes_.ndim
