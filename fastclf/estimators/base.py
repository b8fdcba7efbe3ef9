"""The base class of the estimators of tabular data, which validates the input and encodes its columns.

A `Frame` holds the user's typed columns. A `Schema` encodes it as a `Table` of numbers and category codes, and a
`Dataset` adds the targets and weights. Below, `arguments` maps "y", "sample_weight", "offset" and "groups" to
what the user passed for them: values, or the name of a column of X.
"""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from fastclf.core.arrays import Array, Floats, Integers, Rows
from fastclf.core.limits import refuse_many_classes
from fastclf.core.parameters import count
from fastclf.data.frames import Frame, is_dask
from fastclf.data.labels import row_groups, row_offsets, row_weights
from fastclf.data.npy import mapped_if_npy
from fastclf.data.parse_rules import DEFAULT_MARKERS
from fastclf.data.roles import split_columns
from fastclf.data.scan import is_file_source
from fastclf.data.schema import Schema
from fastclf.data.source_rows import renumbering
from fastclf.data.table import Table
from fastclf.errors import DataError, DataWarning, FitWarning, ParameterError, quote
from fastclf.estimators.out_of_core import column_request, is_out_of_core, with_series_as_columns
from fastclf.estimators.saving import Saveable
from fastclf.estimators.targets import Targets
from fastclf.estimators.text_encoders import encoder_settings
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset, Fitted, Model, offsets_not_supported
from fastclf.models.importance import Shuffler
from fastclf.models.sources import Batch, InMemory, Source


def seed_of(random_state: Any) -> int:
    """Return an integer seed for a `random_state`. None gives a fixed seed too, so that every fit is repeatable."""
    if random_state is None:
        return 0
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return count("random_state", random_state, minimum=0)


def input_names(schema: Schema, input_features: Any) -> dict[str, str]:
    """Validate the argument of `get_feature_names_out`, and map each training column's name to the caller's name."""
    trained = [column.name for column in schema.columns]
    given = trained if input_features is None else list(map(str, input_features))
    if len(given) != len(trained):
        raise ParameterError(f"input_features should have length equal to the {len(trained)} training columns.")
    if schema.named and given != trained:
        raise ParameterError("input_features is not equal to feature_names_in_.")
    return dict(zip(trained, given, strict=True))


def _warn_of_marker_as_class(labels: list[Any]) -> None:
    """Warn if a missing-value marker such as "?" has become a class among integer labels.

    pandas reads a column of 0, 1 and "?" as strings. Given the file's path, fastclf would leave out the rows that have
    no label.
    """
    markers = [label for label in labels if isinstance(label, str) and label.strip() in DEFAULT_MARKERS]
    if markers and len(labels) > 2 and all(label in markers or str(label).lstrip("+-").isdecimal() for label in labels):
        message = (
            f"y has {quote(markers[0])} among numbers, and it became a class. If it means no label, drop those rows."
        )
        warnings.warn(message, DataWarning, stacklevel=2)


def _check_learnable(dataset: Dataset) -> None:
    if len(dataset.classes) == 1:
        raise DataError(f"y has only one class, {quote(dataset.classes.tolist()[0])}; a classifier needs two or more.")
    _warn_of_marker_as_class(dataset.classes.tolist())
    for text in dataset.schema.texts:
        if not text.levels:
            raise DataError("it is a text column, but holds no words. Drop it.", text.name)


class Estimator(Saveable):
    """The base class of the estimators of tabular data.

    A subclass documents its parameters, and implements `_targets` and `_fit_model`.
    """

    categorical_features: Any
    text_features: Any = None
    text_encoder: Any = None
    n_jobs: int | None
    _requires_memory: str | None = None
    """The model's name for error messages if it needs all its rows in memory, or None if it can train out-of-core."""
    accepts_text = False
    _needs_target = True
    _can_fit_intercept_only = False
    _learns_new_levels = False
    """Whether later calls of `partial_fit` may add category levels and words to the schema."""
    _live_parameters: tuple[str, ...] = ()
    """The parameters that act at prediction, so that a change to them needs no new fit."""

    def _with_live_parameters(self, model: Any) -> Model:
        """Return the model with the current values of the `_live_parameters`."""
        return model

    @property
    def _fitted(self) -> Fitted:
        fitted = super()._fitted
        for name in self._live_parameters:
            if getattr(self, name) != fitted.parameters.get(name):
                parameters = {**fitted.parameters, **{each: getattr(self, each) for each in self._live_parameters}}
                model = self._with_live_parameters(fitted.model)
                if fitted.calibrator is not None:
                    message = f"Changing {name} has removed the model's calibration. Call calibrate again."
                    warnings.warn(message, FitWarning, stacklevel=2)
                self.fitted_ = fitted = replace(fitted, model=model, parameters=parameters, calibrator=None)
        return fitted

    def _schema_options(self, frame: Frame) -> Mapping[str, Any]:
        """Return the model-specific keyword arguments for `Schema.learn`."""
        return {}

    def _targets(self, y: Any, weights: Floats | None, n_rows: int, classes: Array | None) -> Targets:
        """Validate and encode `y`. `classes` is given if `partial_fit` has fixed the list of classes."""
        raise NotImplementedError

    def _fit_model(self, training: Dataset, frame: Frame) -> Model:
        raise NotImplementedError

    def _update_model(self, training: Dataset, frame: Frame, earlier: Any) -> Model:
        """Return the model after one call of `partial_fit`. `earlier` is the model so far, or None."""
        raise NotImplementedError

    def _fit(self, X: Rows, y: Any, sample_weight: Any, offset: Any = None, groups: Any = None) -> Self:
        arguments = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        with limit_threads(self.n_jobs):
            if isinstance(X, Dataset):
                return self._fit_dataset(X)
            X = mapped_if_npy(X, y)
            if is_out_of_core(X):
                from fastclf.batch.training import read_dataset, read_frame

                X, arguments = with_series_as_columns(X, arguments)
                request = column_request(self, arguments, is_dask(X))
                if not request.requires_memory:
                    return self._fit_dataset(read_dataset(X, request))
                X = read_frame(X, request)
            frame, values = self._split_columns(X, arguments)
            with frame.locating():
                training, kept = self._build_dataset(frame, values)
                with renumbering(kept):
                    return self._set_trained(training, self._fit_model(training, frame))

    def _memory_need(self, is_on_dask: bool) -> str | None:
        """Return the model's name if it needs all its rows in memory, and otherwise None.

        A subclass raises an error here if it cannot train on a Dask data frame at all.
        """
        return self._requires_memory

    def _split_columns(self, X: Rows, arguments: Mapping[str, Any]) -> tuple[Frame, dict[str, Any]]:
        """Load the training rows into memory, and split off the columns that the arguments name.

        Return the remaining columns, and each argument's values.
        """
        X = mapped_if_npy(X, arguments["y"])
        if is_file_source(X):
            from fastclf.batch.training import read_frame

            X = read_frame(X, column_request(self, arguments))
        return split_columns(X, arguments, is_regression=not is_classifier(self))

    def _schema_arguments(self, frame: Frame, more_text_columns: Collection[int] = ()) -> Mapping[str, Any]:
        """Return all the keyword arguments for `Schema.learn`."""
        text = frame.select(self.text_features, "text_features").union(more_text_columns)
        if text and not self.accepts_text:
            raise ParameterError(
                f"{type(self).__name__} cannot learn from text. Drop it, or use a linear model, naive Bayes or KNN."
            )
        if self.text_encoder is not None and not text:
            raise ParameterError(
                "text_encoder is set, but no column is text. Name one in text_features, or with --text."
            )
        return {
            "categorical_features": self.categorical_features,
            "text_features": text,
            "text_settings": encoder_settings(self.text_encoder) if text else None,
            **self._schema_options(frame),
        }

    def _stored_targets(self, dataset: Dataset) -> Source:
        """Validate the targets of out-of-core rows and apply any class weights, as `_targets` does in memory."""
        raise NotImplementedError

    def _fit_dataset(self, dataset: Dataset) -> Self:
        """Fit on rows that are already encoded, which may be on disk or on a cluster."""
        _check_learnable(dataset)
        frame = Frame.named([column.name for column in dataset.schema.columns])
        with dataset.locating():
            training = replace(dataset, source=self._stored_targets(dataset))
            return self._set_trained(training, self._fit_model(training, frame))

    def _partial_fit(self, X: Rows, y: Any, classes: Array, sample_weight: Any, offset: Any = None) -> Self:
        previous = self._fitted if "fitted_" in vars(self) else None
        previous_schema = previous.schema if previous else None
        previous_model = previous.model if previous else None
        with limit_threads(self.n_jobs):
            frame, values = self._split_columns(X, {"y": y, "sample_weight": sample_weight, "offset": offset})
            with frame.locating():
                training, kept = self._build_dataset(frame, values, classes, previous_schema)
                with renumbering(kept):
                    self._set_trained(training, self._update_model(training, frame, previous_model))
        if previous:
            self.fitted_ = replace(self.fitted_, decision=previous.decision)
            if previous.calibrator is not None:
                warnings.warn(
                    "partial_fit has removed the model's calibration. Call calibrate again.", FitWarning, stacklevel=3
                )
        return self

    def _build_dataset(
        self, frame: Frame, values: Mapping[str, Any], classes: Array | None = None, schema: Schema | None = None
    ) -> tuple[Dataset, Integers | None]:
        """Validate and encode rows in memory.

        Return the dataset, and the indices in the frame of the rows that were kept, or None if no row has weight 0.
        """
        targets = self._targets(values["y"], row_weights(values["sample_weight"], len(frame)), len(frame), classes)
        offsets = row_offsets(values["offset"], len(frame))
        groups = row_groups(values.get("groups"), len(frame))
        kept = None if targets.kept is None else np.flatnonzero(targets.kept)
        rows = frame if kept is None else frame.take(kept)
        with renumbering(kept):
            # An array of no columns is more likely a mistake, unless there are offsets.
            if self._can_fit_intercept_only and not frame.width and (frame.names is not None or offsets is not None):
                schema = schema or Schema((), named=frame.names is not None)
            if schema is None:
                schema, table = Schema.learn(rows, **self._schema_arguments(frame))
            else:
                schema = schema.extended(rows, type(self).__name__) if self._learns_new_levels else schema
                table = schema.encode(rows, reader=type(self).__name__)
                schema.warn_of_new_words(rows)
        if not len(table):
            raise DataError("X is empty: it has no rows to learn from.")
        refuse_many_classes(len(targets.classes), "y")
        if offsets is not None and kept is not None:
            offsets = offsets[:, kept]
        if groups is not None and kept is not None:
            groups = groups[kept]
        source_rows: Integers | None = kept
        n_source_rows = len(frame)
        if rows.source_rows is not None:
            source_rows, n_source_rows = rows.source_rows.numbers, rows.source_rows.total
        batch = Batch(table, targets.values, targets.weights, offsets, source_rows=source_rows, groups=groups)
        dataset = Dataset(
            schema,
            targets.classes,
            InMemory([batch]),
            n_source_rows,
            frame.roles,
            second_is_majority=targets.second_is_majority,
        )
        _check_learnable(dataset)
        return dataset, kept

    def _set_trained(self, training: Dataset, model: Model) -> Self:
        """Store the fitted model, with the schema, the classes and the columns that the arguments named."""
        target = training.roles.get("y")
        self._set_fitted(self._with_live_parameters(model), training.schema, training.classes, target and target.name)
        roles = {name: column for name, column in training.roles.items() if name in ("y", "sample_weight", "offset")}
        self.fitted_ = replace(self.fitted_, roles=roles, second_is_majority=training.second_is_majority)
        return self

    def _encode(self, X: Rows) -> Table:
        return self._encode_with(X, {})[0] if is_file_source(X) else self._fitted.encode(X)

    def _encode_with(self, X: Rows, arguments: Mapping[str, Any]) -> tuple[Table, dict[str, Any]]:
        """Encode rows to score. Return them with each argument's values, read from a numeric column if it names one."""
        named = {argument: given for argument, given in arguments.items() if isinstance(given, str)}
        if is_file_source(X) and self._input_schema is self._fitted.schema:
            from fastclf.batch.scoring import encoded
            from fastclf.io.tables import Files

            table, values = encoded(self._fitted, Files.of(X), named)
            return table, {**arguments, **values}
        X, values = self._split_off_named_columns(X, arguments)
        return self._encode(X), values

    def _check_offset(self, offset: Any) -> None:
        if offset is not None and not self._fitted.model.takes_offsets:
            raise offsets_not_supported(type(self).__name__)

    def _encode_with_offsets(self, X: Rows, offset: Any) -> tuple[Table, Floats | None]:
        """Encode rows to score, and return their offsets too."""
        if offset is None:
            return self._encode(X), None
        self._check_offset(offset)
        table, values = self._encode_with(X, {"offset": offset})
        return table, row_offsets(values["offset"], len(table))

    def _split_off_named_columns(self, X: Rows, arguments: Mapping[str, Any]) -> tuple[Rows, dict[str, Any]]:
        """Return rows to score without the columns that the arguments name, and each argument's values."""
        if not any(isinstance(given, str) for given in arguments.values()):
            return X, dict(arguments)
        return split_columns(X, arguments, not is_classifier(self), known=self._fitted.roles or {})

    def _own_columns(self, X: Rows, rows: Integers | None) -> tuple[Sequence[str], Shuffler] | None:
        """Return the input columns and a shuffler of some rows of X, if a user's function makes the model's columns."""
        return None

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
