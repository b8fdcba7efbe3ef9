"""What every estimator of tables shares: checking input, and encoding columns."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import is_classifier

from fastclf.arrays import Array, Booleans, Floats, Integers, Rows
from fastclf.data.frames import Frame, is_dask, without_column
from fastclf.data.labels import row_offsets, row_weights
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.errors import DataError, ParameterError, quote
from fastclf.estimators.elsewhere import as_files, is_elsewhere, read
from fastclf.estimators.saving import Saveable
from fastclf.estimators.targets import Targets
from fastclf.kernels.threads import limit_threads
from fastclf.limits import refuse_many_classes
from fastclf.models.base import Model, Training
from fastclf.models.sources import Batch, InMemory, Source
from fastclf.parameters import count

if TYPE_CHECKING:
    from fastclf.batch.request import Request
    from fastclf.batch.rows import StoredRows


@contextmanager
def users_rows(kept: Booleans | Integers | None) -> Iterator[None]:
    """Let an error's row count among all the user's rows, where the block sees only these."""
    try:
        yield
    except DataError as error:
        if kept is None or error.row is None:
            raise
        rows = np.flatnonzero(kept) if kept.dtype == bool else kept
        raise DataError(error.problem, error.column, int(rows[error.row])) from None


def seed_of(random_state: Any) -> int:
    """None is a fixed seed too, so that a fit can always be repeated."""
    if random_state is None:
        return 0
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return count("random_state", random_state, least=0)


def input_names(schema: Schema, input_features: Any) -> dict[str, str]:
    """What a caller of `get_feature_names_out` calls each column."""
    own = [column.name for column in schema.columns]
    given = own if input_features is None else list(map(str, input_features))
    if len(given) != len(own):
        raise ParameterError(f"input_features should have length equal to the {len(own)} training columns.")
    if schema.named and given != own:
        raise ParameterError("input_features is not equal to feature_names_in_.")
    return dict(zip(own, given, strict=True))


def _refuse_one_class(classes: Array) -> None:
    if len(classes) == 1:
        raise DataError(f"y has only one class, {quote(classes.tolist()[0])}; a classifier needs two or more.")


class Estimator(Saveable):
    """A subclass documents its parameters, and implements `_targets` and `_fit_model`."""

    categorical_features: Any
    text_features: Any = None
    n_jobs: int | None
    _holder: str | None = None
    """What to call a family that needs all its rows in memory."""
    _reads_text = False

    def _schema_options(self, frame: Frame) -> Mapping[str, Any]:
        """What this family asks of `Schema.learn`."""
        return {}

    def _targets(self, y: Any, weights: Floats | None, n_rows: int, classes: Array | None) -> Targets:
        """`classes` are given if `partial_fit` has settled them."""
        raise NotImplementedError

    def _fit_model(self, training: Training, frame: Frame) -> Model:
        raise NotImplementedError

    def _update_model(self, training: Training, frame: Frame, earlier: Any) -> Model:
        """For `partial_fit`. `earlier` is the model so far, or None."""
        raise NotImplementedError

    def _fit(self, X: Rows, y: Any, sample_weight: Any, offset: Any = None) -> Self:
        with limit_threads(self.n_jobs):
            if is_elsewhere(X):
                return self._fit_stored(read(X, self._request(is_dask(X)), [y, sample_weight, offset]))
            X, y = without_column(X, y, "y")
            frame = Frame.of(X)
            training = self._training(frame, y, sample_weight, offset)
            with users_rows(training.kept):
                return self._keep_trained(training, self._fit_model(training, frame), getattr(y, "name", None))

    def _request(self, is_on_dask: bool = False) -> "Request":
        """How to read rows that are not in memory."""
        from fastclf.batch.request import Request

        return Request(None, is_regression=not is_classifier(self), options=self._options, holder=self._holder)

    def _options(self, frame: Frame, more_text: Collection[int] = ()) -> Mapping[str, Any]:
        text = frame.select(self.text_features, "text_features").union(more_text)
        if text:
            self._expect_to_read_text()
        return {"categorical_features": self.categorical_features, "text_features": text, **self._schema_options(frame)}

    def _expect_to_read_text(self) -> None:
        if not self._reads_text:
            raise ParameterError(
                f"{type(self).__name__} cannot learn from text. Use logistic regression or naive Bayes, or drop it."
            )

    def _stored_targets(self, rows: "StoredRows") -> Source:
        """As `_targets`."""
        raise NotImplementedError

    def _fit_stored(self, rows: "StoredRows") -> Self:
        _refuse_one_class(rows.classes)
        training = Training(rows.schema, rows.classes, self._stored_targets(rows))
        frame = Frame.named([column.name for column in rows.schema.columns])
        return self._keep_trained(training, self._fit_model(training, frame), rows.target)

    def _partial_fit(self, X: Rows, y: Any, classes: Array, sample_weight: Any, offset: Any = None) -> Self:
        earlier = vars(self).get("fitted_")
        with limit_threads(self.n_jobs):
            frame = Frame.of(X)
            training = self._training(frame, y, sample_weight, offset, classes, earlier and earlier.schema)
            with users_rows(training.kept):
                self._keep_trained(
                    training, self._update_model(training, frame, earlier and earlier.model), getattr(y, "name", None)
                )
        self.fitted_ = replace(self.fitted_, decision=earlier.decision) if earlier else self.fitted_
        return self

    def _training(
        self,
        frame: Frame,
        y: Any,
        sample_weight: Any,
        offset: Any,
        classes: Array | None = None,
        schema: Schema | None = None,
    ) -> Training:
        targets = self._targets(y, row_weights(sample_weight, len(frame)), len(frame), classes)
        offsets, kept = row_offsets(offset, len(frame)), targets.kept
        with users_rows(kept):
            rows = frame if kept is None else frame.take(np.flatnonzero(kept))
            if schema is None:
                schema, table = Schema.learn(rows, **self._options(frame))
            else:
                table = schema.encode(rows, reader=type(self).__name__)
                schema.warn_of_new_words(rows)
        if not len(table):
            raise DataError("X is empty: it has no rows to learn from.")
        refuse_many_classes(len(targets.classes), "y")
        _refuse_one_class(targets.classes)
        offsets = offsets if offsets is None or kept is None else offsets[:, kept]
        return Training(
            schema, targets.classes, InMemory([Batch(table, targets.values, targets.weights, offsets)]), kept
        )

    def _keep_trained(self, training: Training, model: Model, target: Any) -> Self:
        return self._keep(model, training.schema, training.classes, target)

    def _encode(self, X: Rows) -> Table:
        if files := as_files(X):
            from fastclf.batch.scoring import encoded

            return encoded(self._fitted, files)
        return self._fitted.encode(X)

    @property
    def _input_schema(self) -> Schema:
        return self._fitted.schema

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return self._input_schema.width

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns in training, if they had any."""
        if not self._input_schema.named:
            raise AttributeError("feature_names_in_ is not set, as the training rows had no column names.")
        return np.array([column.name for column in self._input_schema.columns], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
