"""Save a fitted estimator to a model file, and load it again."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any, Self

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_html_repr

from fastclf.core.arrays import Array
from fastclf.data.schema import Schema
from fastclf.display.summary import Summary
from fastclf.errors import DataWarning, ModelFileError, quote
from fastclf.io.model_file import read_model, write_model
from fastclf.io.model_state import EstimatorSpec
from fastclf.io.paths import name_of
from fastclf.models.base import NO_CLASSES, NO_COLUMNS, Fitted, Model
from fastclf.registry import ESTIMATORS, entry_of


class Saveable(BaseEstimator):
    """An estimator that can be summarised and saved. A subclass's `fit` ends by calling `_set_fitted`."""

    fitted_: Fitted

    def _set_fitted(
        self, model: Model, schema: Schema = NO_COLUMNS, classes: Array = NO_CLASSES, target: Any = None
    ) -> Self:
        """Store the fitted state in `fitted_`, and return the estimator."""
        target = target if isinstance(target, str) and target else None
        self.fitted_ = Fitted(
            schema=schema,
            classes=classes,
            model=model,
            estimator=type(self).__name__,
            parameters=self.get_params(deep=False),
            target=target,
        )
        return self

    @property
    def _fitted(self) -> Fitted:
        if "fitted_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.fitted_

    def summary(self) -> Summary:
        """Return a summary of what the model has learned. Print it, show it in a notebook, or call ``as_dict()``."""
        return self._fitted.summary()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which `fastclf.load` and the command line read."""
        fitted = self._fitted
        for part in (self, *self.get_params().values()):
            if isinstance(part, Saveable) and entry_of(part) is None:
                raise ModelFileError(
                    f"{type(part).__name__} is a class of your own, and a model file holds no code. Pickle the model."
                )
        write_model(fitted, path)

    def _html_repr(self) -> str:
        """Return the notebook display: scikit-learn's diagram of the parameters, followed by the model's summary."""
        return estimator_html_repr(self) + (self.summary()._repr_html_() if "fitted_" in vars(self) else "")

    # Before version 1.7, scikit-learn's own versions of these two methods do not call `_html_repr`.

    def _repr_html_inner(self) -> str:
        return self._html_repr()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if get_config()["display"] == "diagram":
            bundle["text/html"] = self._html_repr()
        return bundle


def load(path: str | PathLike[str]) -> Any:
    """Open a model file as a fitted estimator. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path
        A file that an estimator's `save` method or the command line wrote.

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
    file = name_of(path)

    def build(recipe: EstimatorSpec) -> Saveable:
        if recipe.estimator not in ESTIMATORS:
            raise ModelFileError(f"{file} holds a {quote(recipe.estimator)}, which is not one of fastclf's estimators.")
        parameters = {name: build(v) if isinstance(v, EstimatorSpec) else v for name, v in recipe.parameters.items()}
        try:
            return ESTIMATORS[recipe.estimator].estimator_class()(**parameters)
        except TypeError as error:
            raise ModelFileError(f"{file} has parameters that this fastclf does not know: {error}.") from None

    estimator = build(EstimatorSpec(fitted.estimator, fitted.parameters))
    if getattr(fitted.parameters.get("basis"), "estimator", None) == "BagOfWords":
        message = f"{file} was saved without the vocabulary of its basis, so it takes word counts and not text."
        warnings.warn(f"{message} Fit it again, with the BagOfWords as text_encoder.", DataWarning, stacklevel=2)
    estimator.fitted_ = replace(fitted, parameters=estimator.get_params(deep=False))
    return estimator
