"""What every estimator shares: checking input, encoding columns, predicting, saving and loading."""

import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

import fastclf
from fastclf.arrays import Array, Floats, Rows
from fastclf.data.frames import Frame
from fastclf.data.labels import as_vector, class_weights, encode_labels, row_weights
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.errors import DataError, ModelFileError, quote
from fastclf.io.model_file import read_model, write_model
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Fitted, Model, Training


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass documents its parameters and implements `_fit_model`."""

    categorical_features: Any
    class_weight: Any
    n_jobs: int | None

    def _schema_options(self, frame: Frame) -> Mapping[str, Any]:
        """What this family asks of `Schema.learn`."""
        return {}

    def _fit_model(self, training: Training, frame: Frame) -> Model:
        raise NotImplementedError

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array, list of rows, or pandas, Polars or PyArrow table
            Numbers, categories and dates, with gaps or without.
        y : array or series
            A label for each row.
        sample_weight : array, optional
            A row of weight 0 is as good as removed.
        """
        with limit_threads(self.n_jobs):
            frame = Frame.of(X)
            training = self._training(frame, y, sample_weight)
            model = self._fit_model(training, frame)
        name = getattr(y, "name", None)
        target = name if isinstance(name, str) and name else None
        parameters = self.get_params(deep=False)
        self.fitted_ = Fitted(
            training.schema, training.classes, model, type(self).__name__, parameters, target
        )
        return self

    def _training(self, frame: Frame, y: Any, sample_weight: Any) -> Training:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        classes, labels = encode_labels(as_vector(y, "y", len(frame)))
        weights, kept = row_weights(sample_weight, len(frame)), None
        if self.class_weight is not None and len(frame):
            factors = class_weights(self.class_weight, classes, labels, weights)[labels]
            weights = factors if weights is None else weights * factors
        if weights is not None and not weights.all():
            if not weights.any():
                raise DataError("Every row's weight is zero; at least two classes need some weight.")
            kept = weights > 0
            present, labels = np.unique(labels[kept], return_inverse=True)
            classes, labels, weights = classes[present], labels.astype(np.int32), weights[kept]
        try:
            rows = frame if kept is None else frame.take(np.flatnonzero(kept))
            schema, table = Schema.learn(rows, self.categorical_features, **self._schema_options(frame))
        except DataError as error:
            if kept is None or error.row is None:
                raise
            raise DataError(error.problem, error.column, int(np.flatnonzero(kept)[error.row])) from None
        if len(classes) < 2:
            raise DataError(
                f"y has only one class, {quote(classes.tolist()[0])}; a classifier needs two or more."
            )
        return Training(schema, table, classes, labels, weights, kept)

    def predict_proba(self, X: Rows) -> Floats:
        """The probability of each class, in the order of `classes_`, for each row."""
        with limit_threads(self.n_jobs):
            return self._fitted.model.probabilities(self._encode(X))

    def predict(self, X: Rows) -> Array:
        """The most probable class of each row; on a tie, the first in `classes_`."""
        decisions = self._fitted.decide(self.predict_proba(X))
        return self.classes_[decisions]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which `fastclf.load` and the command line read."""
        write_model(self._fitted, path)

    def _encode(self, X: Rows) -> Table:
        return self._fitted.schema.encode(X, reader=type(self).__name__)

    @property
    def _fitted(self) -> Fitted:
        if "fitted_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.fitted_

    @property
    def classes_(self) -> Array:
        """The labels seen in training, sorted."""
        return self._fitted.classes

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return self._fitted.schema.width

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns in training, if they had any."""
        if not self._fitted.schema.named:
            raise AttributeError("feature_names_in_ is not set, as the training rows had no column names.")
        return np.array([column.name for column in self._fitted.schema.columns], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def load(path: str | PathLike[str]) -> Any:
    """Open a model file as a fitted estimator. Nothing in the file is run as code.

    Examples
    --------
    >>> import fastclf, tempfile, pathlib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "size.fclf")
    ...     fastclf.KNeighborsClassifier(1).fit([[1], [9]], ["small", "large"]).save(path)
    ...     fastclf.load(path).predict([[2]]).tolist()
    ['small']
    """
    fitted = read_model(path)
    kind = getattr(fastclf, fitted.estimator, None)
    if not (isinstance(kind, type) and issubclass(kind, Classifier)):
        raise ModelFileError(
            f"{path} holds a {quote(fitted.estimator)}, which is not one of fastclf's estimators."
        )
    try:
        estimator = kind(**fitted.parameters)
    except TypeError as error:
        raise ModelFileError(f"{path} has parameters that this fastclf does not know: {error}.") from None
    estimator.fitted_ = fitted
    return estimator
