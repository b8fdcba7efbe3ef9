"""The attributes `coef_` and `intercept_`, which a user may set, or edit in place.

A model holds its coefficients in its own units, so the attributes are copies. The estimator remembers the copies that
it has handed out, and carries any change to them into the model before the model is next used.
"""

import sys
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse

from fastclf.core.arrays import Floats, Integers
from fastclf.errors import ParameterError
from fastclf.estimators.base import Estimator
from fastclf.models.base import Fitted, Model
from fastclf.models.linear.model import LinearModel


class _HandedOut(NamedTuple):
    """The arrays that the user may hold, as ``[score, term]``, and what they held when the model last matched them."""

    coefs: Floats
    intercepts: Floats
    applied: Floats
    """The intercepts as a first column, and then the coefficients."""

    @property
    def is_edited(self) -> bool:
        return not (
            np.array_equal(self.intercepts, self.applied[:, 0]) and np.array_equal(self.coefs, self.applied[:, 1:])
        )


def _is_read_by_a_feature_selector() -> bool:
    """Tell whether scikit-learn's `SelectFromModel` or `RFE` is what reads `coef_`.

    They take it to have an entry for each input column, and look at no other attribute if it exists. Everyone else is
    promised an entry for each of `term_names_`, so only the caller can tell which layout is wanted.
    """
    return sys._getframe(2).f_globals.get("__name__") == "sklearn.feature_selection._base"


class HasCoefficients(Estimator):
    """An estimator whose scores are linear in its terms."""

    _handed_out: _HandedOut | None = None
    _shows_sparse = False

    def _linear_part(self, model: Any) -> LinearModel:
        """Return the linear model within this estimator's model."""
        return model

    def _with_linear_part(self, model: Any, linear: LinearModel) -> Model:
        return linear

    def _shaped(self, by_score: Floats) -> Any:
        """Convert an array with a row for each score to the layout of the public attributes, without a copy."""
        return by_score

    def _coef_terms(self, fitted: Fitted) -> Integers:
        """Return the indices of the terms in `coef_`: those that users see, without the intercept."""
        linear = self._linear_part(fitted.model)
        shown = linear.shown_terms(fitted.schema)
        return shown[shown != linear.terms.constant]

    @property
    def _fitted(self) -> Fitted:
        fitted = super()._fitted
        if self._handed_out and self._handed_out.is_edited:
            coefs, intercepts, _ = self._handed_out
            edited = np.column_stack([intercepts, coefs])
            if not np.isfinite(edited).all():
                raise ParameterError("coef_ and intercept_ must hold finite numbers.")
            linear = self._linear_part(fitted.model).with_coefs(self._coef_terms(fitted), coefs.T, intercepts)
            self.fitted_ = fitted = replace(fitted, model=self._with_linear_part(fitted.model, linear))
            self._handed_out = _HandedOut(coefs, intercepts, edited)
        return fitted

    def _set_fitted(self, *arguments: Any, **options: Any) -> Self:
        for name in ("_handed_out", "_shows_sparse"):
            self.__dict__.pop(name, None)
        return super()._set_fitted(*arguments, **options)

    def __getstate__(self) -> dict[str, Any]:
        if self._handed_out:
            self.fitted_ = self._fitted
        return {name: value for name, value in super().__getstate__().items() if name != "_handed_out"}

    def _arrays(self) -> _HandedOut:
        if self._handed_out is None:
            fitted = self._fitted
            linear = self._linear_part(fitted.model)
            by_term = linear.terms.in_input_units(linear.coefs)
            coefs, intercepts = by_term[self._coef_terms(fitted)].T, by_term[linear.terms.constant].copy()
            self._handed_out = _HandedOut(coefs, intercepts, np.column_stack([intercepts, coefs]))
        return self._handed_out

    def _assign(self, name: str, value: Any) -> None:
        """Replace `coef_` or `intercept_`. An array that the user got earlier keeps its numbers."""
        field = {"coef_": "coefs", "intercept_": "intercepts"}[name]
        arrays = self._arrays()
        shape = getattr(arrays, field).shape
        given = np.array(value.toarray() if issparse(value) else value, np.float64)
        if given.squeeze().shape != tuple(size for size in shape if size != 1) or not np.isfinite(given).all():
            expected = np.shape(self._shaped(getattr(arrays, field)))
            raise ParameterError(
                f"{name} must hold finite numbers in the shape {expected}; its shape is {given.shape}."
            )
        self._handed_out = arrays._replace(**{field: given.reshape(shape)})
        self.fitted_ = self._fitted

    @property
    def coef_(self) -> Any:
        """The coefficients of `term_names_`, in the input's units. They can be set, or edited in place."""
        if _is_read_by_a_feature_selector():
            return self._shaped(self._linear_part(self._fitted.model).column_sizes(self._fitted.schema).T)
        if self._shows_sparse:
            matrix = csr_matrix(self._arrays().coefs)
            matrix.data.setflags(write=False)
            return matrix
        return self._shaped(self._arrays().coefs)

    @coef_.setter
    def coef_(self, value: Any) -> None:
        self._assign("coef_", value)

    @property
    def intercept_(self) -> Any:
        """The intercept, in the input's units. It can be set."""
        return self._shaped(self._arrays().intercepts)

    @intercept_.setter
    def intercept_(self, value: Any) -> None:
        self._assign("intercept_", value)

    @property
    def term_names_(self) -> Any:
        """The name of each column, level (``colour=red``) and missing-value indicator that has a coefficient."""
        fitted = self._fitted
        return np.array(self._linear_part(fitted.model).term_names(fitted.schema), object)[self._coef_terms(fitted)]
