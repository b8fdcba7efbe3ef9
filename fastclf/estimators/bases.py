"""Basis expansions as scikit-learn transformers, and the wrapper for a basis that the user supplies."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NoReturn, Self, cast

import numpy as np
from sklearn.base import TransformerMixin, clone

from fastclf.core.arrays import Array, Floats, Rows
from fastclf.core.parameters import boolean, count, positive
from fastclf.data.column import Column
from fastclf.data.frames import Frame
from fastclf.data.native import as_native
from fastclf.data.schema import Schema
from fastclf.data.values import ColumnType
from fastclf.errors import DataError, ParameterError, quote
from fastclf.estimators.base import Estimator, input_names, seed_of
from fastclf.estimators.targets import Targets
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset
from fastclf.models.bases import Basis, Polynomial, Radial
from fastclf.models.sources import Source
from fastclf.models.splines import Spline


class BasisTransformer(TransformerMixin, Estimator):
    """The base class of the built-in basis expansions. A subclass implements `_learn`."""

    scale: bool

    def _learn(self, source: Source, schema: Schema, scale: bool) -> Polynomial | Radial | Spline:
        raise NotImplementedError

    def _targets(self, y: Any, weights: Floats | None, n_rows: int, classes: Array | None) -> Targets:
        return Targets.of(np.zeros(n_rows), weights)

    def _memory_need(self, is_on_dask: bool) -> NoReturn:
        raise ParameterError("On its own, a basis needs the rows in memory. Pass it to a linear model as basis=.")

    def _fit_model(self, training: Dataset, frame: Frame) -> Basis:
        return self._learn(training.source, training.schema, boolean("scale", self.scale))

    def fit(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn what the basis needs from the rows. `y` is ignored."""
        return self._fit(X, None, sample_weight)

    def transform(self, X: Rows) -> Floats:
        """Return the basis functions of the numeric columns, followed by the categorical columns, one-hot encoded.

        A missing or unseen category is all zeros.
        """
        with limit_threads(self.n_jobs):
            table = cast(Basis, self._fitted.model).expand(self._encode(X))
        categories = zip(table.codes.T, self._fitted.schema.categories, strict=True)
        one_hot = [codes[:, None] == np.arange(c.n_codes - len(c.levels), c.n_codes) for codes, c in categories]
        return np.hstack([table.numbers, *one_hot])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the name of each column that `transform` returns."""
        schema = self._fitted.schema
        name = input_names(schema, input_features)
        numbers = cast(Basis, self._fitted.model).names(
            [name.get(column.name, column.name) for column in schema.numbers]
        )
        levels = [f"{name[column.name]}={level}" for column in schema.categories for level in column.levels]
        return np.array([*numbers, *levels], object)


class PolynomialBasis(BasisTransformer):
    """Powers and products of the numeric columns, up to a degree. The constant is left to the model's intercept.

    Parameters
    ----------
    degree : int, default=2
        The highest total degree of a term.
    interaction_only : bool, default=False
        Whether to leave out the terms that use a column twice.
    scale : bool, default=False
        Whether to standardise the numbers first. A model with ``scale=True`` does so in any case.
    categorical_features : list of names, positions or booleans, optional
        Columns to treat as categorical, besides those of strings, booleans or categoricals.
        When this is a model's ``basis``, the model's setting applies instead.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.
        When this is a model's ``basis``, the model's setting applies instead.

    Examples
    --------
    >>> basis = PolynomialBasis(2).fit([[2, 3]])
    >>> basis.get_feature_names_out(["a", "b"]).tolist(), basis.transform([[2, 3]]).tolist()
    (['a', 'b', 'a^2', 'a b', 'b^2'], [[2.0, 3.0, 4.0, 6.0, 9.0]])
    """

    def __init__(
        self,
        degree: int = 2,
        *,
        interaction_only: bool = False,
        scale: bool = False,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.scale = scale
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _learn(self, source: Source, schema: Schema, scale: bool) -> Polynomial:
        degree = count("degree", self.degree)
        interaction_only = boolean("interaction_only", self.interaction_only)
        return Polynomial.fit(source, schema, scale, degree, interaction_only)


class SplineBasis(BasisTransformer):
    """Cubic B-splines of each numeric column. With it, a linear model is a generalised additive model (GAM).

    A column gives its own value, and the running sums of its B-splines, each a smooth step from 0 to 1. With an
    intercept, these make any cubic spline on its knots, and the model's penalty smooths it towards a straight line.
    Values beyond the training range count as the nearest end of that range.

    Parameters
    ----------
    n_knots : int, default=10
        The most knots in a column, counting its two ends. They are at quantiles, where a very frequent value counts
        for one knot at most. A column with up to ``n_knots + 2`` values gets a knot at each, and linear splines.
    scale : bool, default=False
        Whether to standardise the term that is the column's own value. A model with ``scale=True`` does so in any case.
    categorical_features : list of names, positions or booleans, optional
        Columns to treat as categorical, besides those of strings, booleans or categoricals.
        When this is a model's ``basis``, the model's setting applies instead.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.
        When this is a model's ``basis``, the model's setting applies instead.

    Examples
    --------
    >>> basis = SplineBasis(n_knots=3).fit([[x] for x in range(11)])
    >>> basis.knots_, basis.get_feature_names_out(["age"]).tolist()
    ([array([ 0.,  5., 10.])], ['age', 'age (spline 1)', 'age (spline 2)', 'age (spline 3)'])
    """

    def __init__(
        self, n_knots: int = 10, *, scale: bool = False, categorical_features: Any = None, n_jobs: int | None = None
    ) -> None:
        self.n_knots = n_knots
        self.scale = scale
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _learn(self, source: Source, schema: Schema, scale: bool) -> Spline:
        if schema.matrix_width:
            raise DataError("A basis needs dense columns of numbers, but X is sparse. Pass X.toarray().")
        return Spline.fit(source, schema, scale, count("n_knots", self.n_knots, minimum=2))

    @property
    def knots_(self) -> list[Floats]:
        """The knots of each numeric column, in the input's units."""
        basis = cast(Spline, self._fitted.model)
        return [basis.column_knots(j) for j in range(len(basis.degrees))]


class RBFBasis(BasisTransformer):
    """Gaussian radial basis functions: exp(-‖x - μ‖² / 2σ²) for each prototype μ.

    Parameters
    ----------
    centers : int or array of shape (prototypes, numbers), default=50
        The prototypes, in the input's units, or how many k-means should find.
    sigma : float, optional
        The width σ, in standardised units if the numbers are standardised. By default, the typical distance from
        one prototype to the nearest other.
    scale : bool, default=False
        Whether to standardise the numbers first. A model with ``scale=True`` does so in any case.
    random_state : int, optional
        The seed for k-means. By default it is fixed, so fits are reproducible.
    categorical_features : list of names, positions or booleans, optional
        Columns to treat as categorical, besides those of strings, booleans or categoricals.
        When this is a model's ``basis``, the model's setting applies instead.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.
        When this is a model's ``basis``, the model's setting applies instead.

    Attributes
    ----------
    centers_ : ndarray of shape (prototypes, numbers)
        The prototypes, in the input's units.
    sigma_ : float
        The width in use.

    Examples
    --------
    >>> RBFBasis([[0.0], [2.0]], sigma=1).fit_transform([[0.0], [1.0]]).round(3)
    array([[1.   , 0.135],
           [0.607, 0.607]])
    """

    def __init__(
        self,
        centers: Any = 50,
        sigma: float | None = None,
        *,
        scale: bool = False,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.centers = centers
        self.sigma = sigma
        self.scale = scale
        self.random_state = random_state
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _learn(self, source: Source, schema: Schema, scale: bool) -> Radial:
        sigma = None if self.sigma is None else positive("sigma", self.sigma)
        return Radial.fit(source, schema, scale, self._checked_centers(), sigma, seed_of(self.random_state))

    def _checked_centers(self) -> int | Floats:
        if isinstance(self.centers, Integral) or not np.ndim(self.centers):
            return count("centers", self.centers)
        centers = np.asarray(self.centers)
        if centers.dtype.kind not in "biuf" or not centers.size or not np.isfinite(centers).all():
            raise ParameterError("centers must be a count, or a table of finite numbers with a row for each.")
        return centers.astype(np.float64)

    @property
    def centers_(self) -> Floats:
        """The prototypes, in the input's units."""
        return cast(Radial, self._fitted.model).prototypes

    @property
    def sigma_(self) -> float:
        """The width in use."""
        return cast(Radial, self._fitted.model).sigma


@dataclass(frozen=True)
class OwnBasis:
    """A user's basis: a function or a fitted transformer. It gets the training columns of the rows, unencoded."""

    basis: Any
    schema: Schema
    """The schema of its input. Only the columns' names are meaningful."""

    @classmethod
    def fit(cls, basis: Any, X: Rows, y: Any) -> "OwnBasis":
        if not (callable(basis) or hasattr(basis, "transform")):
            raise ParameterError(
                f"basis must be one of fastclf's bases, a transformer or a function, not {quote(basis)}."
            )
        frame = Frame.of(X)
        schema = Schema(
            tuple(Column(frame.name(j), ColumnType.NUMBER) for j in range(frame.width)), frame.names is not None
        )
        own = cls(basis, schema)
        return cls(clone(basis).fit(own.input_of(X), y), schema) if hasattr(basis, "transform") else own

    def input_of(self, X: Rows) -> Rows:
        frame = Frame.of(X)
        return as_native(frame, list(self.schema.locate(frame.names, frame.width).values()))

    def __call__(self, X: Rows) -> Rows:
        rows = self.input_of(X)
        expanded = getattr(self.basis, "transform", self.basis)(rows)
        shape: Any = np.shape(expanded) if isinstance(expanded, list) else getattr(expanded, "shape", ())
        if len(shape) != 2 or shape[0] != rows.shape[0]:
            raise DataError(
                f"basis must give a table with a row for each of the {rows.shape[0]:,} rows; its shape is {shape}."
            )
        return expanded
