"""Validate and encode ``y``, and combine the sample weights with the class weights."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning

from fastclf.core.arrays import Array, Booleans, Floats
from fastclf.data.labels import as_vector, class_weights, encode_labels, recode_labels
from fastclf.data.values import Values
from fastclf.errors import DataError, ParameterError, listing, quote
from fastclf.models.base import NO_CLASSES


class Targets(NamedTuple):
    """The encoded targets and the weights of the training rows whose weight is not 0."""

    classes: Array
    values: Array
    """Each row's class index or, for a regression, its target value."""
    weights: Floats | None
    kept: Booleans | None
    """A mask of the input rows that were kept, or None if all were."""

    @classmethod
    def of(cls, values: Array, weights: Floats | None, classes: Array = NO_CLASSES) -> "Targets":
        """Drop the rows of weight 0, and return the targets of the rest."""
        if weights is None or weights.all():
            return cls(classes, values, weights, None)
        if not weights.any():
            raise DataError("Every row's weight is zero; there is no class or target to learn from.")
        kept = weights > 0
        return cls(classes, values[kept], weights[kept], kept)

    @property
    def second_is_majority(self) -> bool:
        """Whether there are two classes, and the second has more rows."""
        return len(self.classes) == 2 and 2 * int(np.count_nonzero(self.values)) > len(self.values)


def required(y: Any, n_rows: int, estimator: object) -> Values:
    """Return `y` as a vector, with the same errors and warnings as scikit-learn gives."""
    if y is None:
        raise DataError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=6)
    elif len(getattr(y, "shape", ())) == 2:
        problem = f"y should be a 1d array, with one value per row; its shape is {y.shape}."
        wrapper = "MultiOutputClassifier" if is_classifier(estimator) else "MultiOutputRegressor"
        raise DataError(f"{problem} For several targets, wrap the model in scikit-learn's {wrapper}.")
    return as_vector(y, "y", n_rows)


def labelled(
    y: Values, weights: Floats | None, class_weight: Any, declared: Array | None, balances_weights: bool
) -> Targets:
    """Encode class labels as indices, and multiply the sample weights by the class weights.

    `declared` lists the classes for `partial_fit`. Without it, the classes are all the labels, even one whose weights
    are all 0. `balances_weights` tells whether "balanced" evens out the classes' weights, or their numbers of rows.
    """
    if declared is None:
        classes, labels = encode_labels(y)
    else:
        classes = declared
        found, labels = recode_labels(y, declared.tolist(), "y")
        if len(found) > len(classes):
            row = int(np.argmax(labels >= len(classes)))
            problem = f"y has {quote(found[labels[row]])}, which is not among the classes {listing(classes.tolist())}."
            raise DataError(problem, row=row)
        if isinstance(class_weight, str) and class_weight == "balanced":
            raise ParameterError(
                'partial_fit cannot compute class_weight="balanced", as it does not see all the rows. Pass a dict.'
            )
    if class_weight is not None and len(labels):
        factors = class_weights(class_weight, classes, labels, weights if balances_weights else None)[labels]
        weights = factors if weights is None else weights * factors
    return Targets.of(labels, weights, classes)


def declared_classes(classes: Any, earlier: Array | None) -> Array:
    """Return the `classes` argument of `partial_fit`, sorted. `earlier` has those of the first call, or is None."""
    if classes is None:
        if earlier is None:
            raise ParameterError("classes must be passed on the first call to partial_fit: list every label.")
        return earlier
    declared = encode_labels(as_vector(classes, "classes"), "classes")[0]
    if earlier is not None and declared.tolist() != earlier.tolist():
        raise ParameterError(
            f"classes is {listing(declared.tolist())}, but the first call had {listing(earlier.tolist())}."
        )
    return declared
