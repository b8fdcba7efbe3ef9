"""The base class that logistic regression and the generalised linear models share."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from os import PathLike
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn import exceptions
from sklearn.base import is_classifier

from fastclf import errors
from fastclf.core.arrays import Array, Integers, Rows
from fastclf.core.parameters import boolean, choice, count, fraction, positive
from fastclf.data.frames import Frame
from fastclf.data.native import with_column_shuffled
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.data.values import Factors
from fastclf.errors import ParameterError, listing
from fastclf.estimators.base import seed_of
from fastclf.estimators.bases import BasisTransformer, OwnBasis
from fastclf.estimators.inference import InferenceMethods
from fastclf.estimators.linear_terms import interaction_pairs, reference_codes
from fastclf.estimators.out_of_core import computed, is_out_of_core
from fastclf.models.base import Dataset
from fastclf.models.importance import Shuffler
from fastclf.models.linear import fit, statistics
from fastclf.models.linear.descent import SCHEDULES, Rates
from fastclf.models.linear.empty_classes import fit_present_classes
from fastclf.models.linear.families import Family
from fastclf.models.linear.model import LinearModel, check_offsets
from fastclf.models.linear.report import COV_TYPES, WEIGHT_TYPES
from fastclf.models.splines import Spline

MAX_FRACTION_OUTSIDE = 0.2
"""`partial_fit` warns if more of a column's values than this lie beyond a spline's knots."""

_OTHER_SOLVERS = {"newton-cholesky": "irls", **dict.fromkeys(["newton-cg", "liblinear", "sag", "saga"], "auto")}
"""scikit-learn's solver names, each with the solver that is used for it. All find the same optimum."""


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A fit did not converge. A filter for either fastclf's or scikit-learn's warning of this name catches it."""


def _check_groups(cov_type: str, has_groups: bool) -> None:
    if cov_type == "cluster" and not has_groups:
        raise ParameterError(
            'cov_type="cluster" needs each row\'s cluster. Pass groups to fit, or --cluster-by COLUMN.'
        )
    if has_groups and cov_type != "cluster":
        raise ParameterError(f'groups is for clustered standard errors, so set cov_type="cluster", not "{cov_type}".')


class LinearEstimator(InferenceMethods):
    """A linear model's estimator. A subclass implements `_family`, and inherits the settings that it does not take."""

    C: float = np.inf
    l1_ratio: float | None = 0.0
    fit_intercept: bool = True
    scale: bool = False
    basis: Any = None
    solver: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    learning_rate: float | str | Callable[[int], float] = "auto"
    schedule: str = "constant"
    warm_start: bool = False
    inference: bool | str = "auto"
    interactions: Any = None
    reference_levels: Any = None
    cov_type: str = "nonrobust"
    weight_type: str = "frequency"
    random_state: Any = None

    _can_fit_intercept_only = True
    _own_basis: OwnBasis | None = None
    _assigned: Mapping[str, Any] = {}
    """The attributes that have been set on an estimator that is not fitted."""

    def _family(self, training: Dataset) -> Family:
        raise NotImplementedError

    def _penalty(self) -> tuple[float, float]:
        return positive("C", self.C, or_infinite=True), fraction("l1_ratio", self.l1_ratio or 0)

    def _reference(self, training: Dataset) -> int | None:
        return None

    def _rates(self) -> Rates:
        rate = self.learning_rate
        decay = SCHEDULES[choice("schedule", self.schedule, SCHEDULES)]
        if callable(rate):
            return Rates(
                lambda k: positive(f"learning_rate({k})", rate(k), or_zero=True) * decay(k), is_automatic=False
            )
        if isinstance(rate, str):
            choice("learning_rate", rate, ["auto"])
            return Rates(decay, is_automatic=True)
        first = positive("learning_rate", rate)
        return Rates(lambda k: first * decay(k), is_automatic=False)

    def _settings(self, training: Dataset) -> fit.Settings:
        family = self._family(training)
        scale = boolean("scale", self.scale)
        basis = None
        if (offsets := training.source.example_batch.offsets) is not None:
            check_offsets(offsets, family)
        if isinstance(self.basis, BasisTransformer):
            basis = partial(self.basis._learn, scale=scale or boolean("scale", self.basis.scale))
        solver = choice("solver", self.solver, [*fit.MAX_ITERATIONS, *_OTHER_SOLVERS])
        cov_type = choice("cov_type", self.cov_type, COV_TYPES)
        inference = None if self.inference == "auto" else boolean('inference, unless "auto",', self.inference)
        C, l1_ratio = self._penalty()
        if cov_type != "nonrobust":
            if inference is False or (l1_ratio and np.inf > C):
                cause = "inference=False" if inference is False else "an L1 penalty"
                raise ParameterError(f'cov_type="{cov_type}" is for standard errors, and with {cause} there are none.')
            inference = True
        return fit.Settings(
            family,
            C,
            l1_ratio,
            has_intercept=boolean("fit_intercept", self.fit_intercept),
            scale=scale,
            basis=basis,
            reference=self._reference(training),
            solver=_OTHER_SOLVERS.get(solver, solver),
            tol=positive("tol", self.tol, or_zero=True),
            max_iter=None if self.max_iter is None else count("max_iter", self.max_iter),
            rates=self._rates(),
            seed=seed_of(self.random_state),
            inference=inference,
            cov_type=cov_type,
            weight_type=choice("weight_type", self.weight_type, WEIGHT_TYPES),
            has_class_weights=getattr(self, "class_weight", None) is not None,
            interactions=interaction_pairs(self.interactions, training.schema),
            reference_codes=reference_codes(self.reference_levels, training.schema),
        )

    def _fit_model(self, training: Dataset, frame: Frame) -> LinearModel:
        earlier = self._model if boolean("warm_start", self.warm_start) and "fitted_" in vars(self) else None
        source, n_classes = training.source, len(training.classes)
        settings = self._settings(training)
        _check_groups(settings.cov_type, has_groups=source.example_batch.groups is not None)
        may_lack_a_class = n_classes and source.example_batch.weights is not None
        if may_lack_a_class and not (totals := source.class_totals(n_classes)).all():
            model = fit_present_classes(source, training.schema, settings, np.flatnonzero(totals))
        else:
            model = fit.fit(source, training.schema, settings, earlier)
        for problem in model.report.problems(partial(model.term_names, training.schema)):
            is_unconverged = isinstance(problem, errors.ConvergenceWarning)
            warnings.warn(ConvergenceWarning(*problem.args) if is_unconverged else problem, stacklevel=5)
        has_errors = model.report.standard_errors is not None
        is_surprising = settings.cov_type != "nonrobust" or (has_errors and statistics.has_scaled_down_weights(model))
        if is_surprising and not model.report.error and (reason := statistics.why_tests_are_invalid(model)):
            warnings.warn(reason, errors.FitWarning, stacklevel=5)
        return model

    def _update_model(self, training: Dataset, frame: Frame, earlier: LinearModel | None) -> LinearModel:
        if earlier is not None and isinstance(earlier.basis, Spline):
            outside = earlier.basis.fractions_outside(training.rows.table.numbers) > MAX_FRACTION_OUTSIDE
            if outside.any():
                names = listing(column.name for column in compress(training.schema.numbers, outside))
                message = (
                    f"Many values of {names} lie beyond the knots, which the first call fixed, so they count as the "
                    "nearest end. Start with a larger or shuffled batch, or pass the whole file to fit."
                )
                warnings.warn(message, errors.FitWarning, stacklevel=4)
        return fit.update(training.source, training.schema, self._settings(training), earlier)

    @property
    def _has_own_basis(self) -> bool:
        return self.basis is not None and not isinstance(self.basis, BasisTransformer)

    def _expand_by_own_basis(
        self, X: Rows, arguments: Mapping[str, Any], own: OwnBasis | None = None
    ) -> tuple[OwnBasis, Frame, dict[str, Any]]:
        """Return the user's basis, fitted unless it is given; the rows that it makes; and each argument's values."""
        if is_out_of_core(X):
            raise ParameterError("A basis of your own needs the rows in memory. fastclf's bases do not.")
        frame, values = self._split_columns(X, arguments)
        y = values["y"].to_numpy() if isinstance(values["y"], Factors | nw.Series) else values["y"]
        own = own or OwnBasis.fit(self.basis, frame, y)
        return own, replace(Frame.of(own(frame)), roles=frame.roles), values

    def _fit(self, X: Rows, y: Any, sample_weight: Any, offset: Any = None, groups: Any = None) -> Self:
        own = None
        values = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        if self._has_own_basis:
            own, X, values = self._expand_by_own_basis(X, values)
        super()._fit(X, **values)
        self._own_basis = own
        return self

    def _partial_fit(self, X: Rows, y: Any, classes: Array, sample_weight: Any, offset: Any = None) -> Self:
        own = self._own_basis
        values = {"y": y, "sample_weight": sample_weight, "offset": offset}
        if own or (self._has_own_basis and "fitted_" not in vars(self)):
            own, X, values = self._expand_by_own_basis(X, values, own)
        super()._partial_fit(X, classes=classes, **values)
        self._own_basis = own
        return self

    def _encode(self, X: Rows) -> Table:
        return super()._encode(self._own_basis(X) if self._own_basis else X)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which `fastclf.load` and the command line read."""
        if self._own_basis is not None:
            basis = self._own_basis.basis
            what = f"a {type(basis).__name__}" if hasattr(basis, "transform") else "a function of your own"
            advice = "Use one of fastclf's bases, or pickle the estimator."
            if type(basis).__name__ == "BagOfWords":
                advice = "Pass it as text_encoder, and name the column in text_features."
            problem = f"This model cannot be saved: basis holds {what}, and a model file holds only data, never code."
            raise errors.ModelFileError(f"{problem} {advice}")
        super().save(path)

    def _own_columns(self, X: Rows, rows: Integers | None) -> tuple[Sequence[str], Shuffler] | None:
        if self._own_basis is None:
            return None
        if rows is None:
            raise ParameterError("A basis of your own needs the rows in memory. fastclf's bases do not.")
        inputs = self._own_basis.input_of(computed(X))

        def shuffled(position: int, orders: Sequence[Integers]) -> Iterator[Table]:
            return (self._encode(with_column_shuffled(inputs, rows, position, order)) for order in orders)

        return self._own_basis.schema.column_names, shuffled

    @property
    def _input_schema(self) -> Schema:
        return self._own_basis.schema if self._own_basis else super()._input_schema

    def _assign(self, name: str, value: Any) -> None:
        """Set an attribute. An unfitted estimator becomes a model of numbers once it has all that it needs."""
        if "fitted_" in vars(self):
            super()._assign(name, value)
            return
        self._assigned = assigned = {**self._assigned, name: value}
        needed = {"coef_": True, "intercept_": self.fit_intercept, "classes_": is_classifier(self)}
        if all(each in assigned for each, is_needed in needed.items() if is_needed):
            self._start_from_nothing(np.shape(assigned["coef_"])[-1], np.asarray(assigned.get("classes_", [1, 1])))
            del self._assigned
            for each in assigned.keys() - {"classes_"}:
                super()._assign(each, assigned[each])

    def _start_from_nothing(self, n_columns: int, targets: Array) -> None:
        """Become a model of number columns, each with mean 0, whose coefficients are all 0."""
        if self.basis is not None or self.categorical_features is not None or self.text_features is not None:
            raise ParameterError("A model with a basis, categories or text must be fitted before coef_ is set.")
        if is_classifier(self) and not np.array_equal(targets, np.unique(targets)):
            raise ParameterError("classes_ must be sorted, and list each class once.")
        rows = np.outer(np.tile([-1.0, 1.0], len(targets)), np.ones(n_columns))
        values = {"y": targets.repeat(2), "sample_weight": None, "offset": None}
        training, _ = self._build_dataset(Frame.of(rows), values)
        settings = replace(self._settings(training), max_iter=0)
        self._set_trained(training, fit.fit(training.source, training.schema, settings))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not isinstance(self.basis, BasisTransformer)
        return tags
