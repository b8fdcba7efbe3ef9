"""The search for nearest neighbours as an estimator, and as the base of the KNN classifier."""

from collections.abc import Mapping
from typing import Any, Self, cast

import numpy as np
from scipy.sparse import csr_matrix

from fastclf.core.arrays import Array, Floats, Integers, Rows
from fastclf.core.parameters import choice, count
from fastclf.data.frames import Frame
from fastclf.errors import ParameterError
from fastclf.estimators.base import Estimator
from fastclf.estimators.targets import Targets
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import NO_CLASSES, Dataset, Model
from fastclf.models.knn.metric import METRICS
from fastclf.models.knn.model import KnnModel
from fastclf.models.knn.settings import MetricSettings
from fastclf.models.knn.shards import ShardedKnnModel
from fastclf.models.sources import Source

_USE_TREE = {"auto": None, "brute": False, "kd_tree": True, "ball_tree": True}


class NeighbourSearch(Estimator):
    """An estimator that stores its training rows, and finds the nearest of them."""

    n_neighbors: int
    metric: str
    feature_weights: Any
    scale: bool | str
    algorithm: str
    p: float
    metric_params: None

    accepts_text = True
    _learns_new_levels = True
    _live_parameters: tuple[str, ...] = ("n_neighbors",)
    _requires_memory = "KNN"

    def _memory_need(self, is_on_dask: bool) -> str | None:
        return None if is_on_dask else self._requires_memory

    def _metric_settings(self, frame: Frame) -> MetricSettings:
        if self.metric_params:
            raise ParameterError("metric_params is not supported. To weight columns, use feature_weights.")
        return MetricSettings.of(frame, self.metric, self.p, self.feature_weights, self.scale)

    def _schema_options(self, frame: Frame) -> Mapping[str, Any]:
        return self._metric_settings(frame).schema_options()

    def _choices(self) -> dict[str, Any]:
        """Return the model's fields that do not depend on the rows."""
        use_tree = _USE_TREE[choice("algorithm", self.algorithm, _USE_TREE)]
        return {"k": count("n_neighbors", self.n_neighbors), "use_tree": use_tree, "votes": "uniform"}

    def _with_live_parameters(self, model: Any) -> Model:
        choices = self._choices()
        del choices["use_tree"]
        return model.with_choices(**choices)

    def _fit_model(self, training: Dataset, frame: Frame) -> Model:
        model = KnnModel.fit(training, self._metric_settings(frame), **self._choices())
        return ShardedKnnModel.of(training.source, model) if training.source.is_remote else model

    def _update_model(self, training: Dataset, frame: Frame, earlier: Any) -> Model:
        if self.metric == "precomputed" or (earlier is not None and earlier.is_on_cluster):
            raise ParameterError("Rows cannot be added to precomputed distances, or to a model on a cluster. Call fit.")
        if earlier is None:
            return self._fit_model(training, frame)
        schema = self._fitted.schema
        # These rows may have their columns in another order, and the weights are in that of the first rows.
        columns = Frame.named([column.name for column in schema.columns]) if schema.columns else frame
        return cast(KnnModel, earlier).extended(training, self._metric_settings(columns), schema, **self._choices())

    @property
    def _model(self) -> KnnModel:
        return cast(KnnModel, self._fitted.model)

    def _encode(self, X: Rows) -> Any:
        """Encode the rows, but pass on None, which queries the training rows, each excluding itself."""
        return None if X is None else super()._encode(X)

    def kneighbors(
        self, X: Rows = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Integers] | Integers:
        """Find each row's nearest training rows.

        Parameters
        ----------
        X : array or table, optional
            The query rows. By default the training rows, none of which is then its own neighbour.
        n_neighbors : int, optional
            The number of neighbours to find. By default, the model's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances as well as the row indices.

        Returns
        -------
        distances, rows : ndarray of shape (rows of X, n_neighbors)
            The distances and the indices of the training rows, sorted by distance and then by index. If
            `return_distance` is False, only `rows` is returned.
        """
        with limit_threads(self.n_jobs):
            distances, rows = self._model.nearest(
                self._encode(X), self._model.k if n_neighbors is None else n_neighbors
            )
        return (distances, self._model.users_rows(rows)) if return_distance else self._model.users_rows(rows)

    def kneighbors_graph(self, X: Rows = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """Return each row's nearest training rows as a sparse matrix.

        Parameters
        ----------
        X : array or table, optional
            The query rows. By default the training rows, none of which is then its own neighbour.
        n_neighbors : int, optional
            The number of neighbours to find. By default, the model's `n_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether a neighbour's entry is 1 or its distance.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (rows of X, training rows)
            A row for each query, with an entry for each of its neighbours.
        """
        choice("mode", mode, ("connectivity", "distance"))
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return csr_matrix((values, rows.ravel(), starts), shape=(len(rows), self.n_samples_fit_))

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows, including those with no label or a weight of 0."""
        return self._model.n_rows

    @property
    def effective_metric_(self) -> str:
        """The metric in use, with "auto" resolved."""
        return self._model.metric

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        metric = METRICS.get(str(self.metric))
        tags.input_tags.sparse = metric.takes_sparse or (self.metric == "minkowski" and self.p == 2) if metric else True
        if self.metric == "precomputed":
            tags.input_tags.pairwise = tags.input_tags.positive_only = True
            tags.input_tags.allow_nan = tags.input_tags.string = False
        return tags


class NearestNeighbors(NeighbourSearch):
    """Find each row's nearest training rows. It is the search of `KNeighborsClassifier`, without labels.

    Parameters
    ----------
    n_neighbors : int, default=5
        K, the number of neighbours that `kneighbors` finds by default.
    metric, p, feature_weights, scale, algorithm, leaf_size, metric_params, n_jobs
        As in `KNeighborsClassifier`.
    categorical_features, text_features, text_encoder
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    n_features_in_, feature_names_in_, n_samples_fit_, effective_metric_
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> search = NearestNeighbors(n_neighbors=2, metric="cosine").fit([[1, 0], [0, 5], [3, 4]])
    >>> distances, rows = search.kneighbors([[0, 1]])
    >>> distances.round(2).tolist(), rows.tolist()
    ([[0.0, 0.2]], [[1, 2]])
    """

    _needs_target = False

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: str = "auto",
        feature_weights: Any = None,
        scale: bool | str = "auto",
        categorical_features: Any = None,
        text_features: Any = None,
        text_encoder: Any = None,
        algorithm: str = "auto",
        p: float = 2,
        leaf_size: int = 30,
        metric_params: None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.feature_weights = feature_weights
        self.scale = scale
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.text_encoder = text_encoder
        self.algorithm = algorithm
        self.p = p
        self.leaf_size = leaf_size
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _targets(self, y: Any, weights: Floats | None, n_rows: int, classes: Array | None) -> Targets:
        return Targets.of(np.zeros(n_rows, np.int32), None)

    def _stored_targets(self, dataset: Dataset) -> Source:
        return dataset.source

    def fit(self, X: Rows, y: Any = None) -> Self:
        """Store the rows to search.

        Parameters
        ----------
        X : array, sparse matrix, table, path, `fastclf.scan` or Dask data frame
            The rows. Every column counts, so leave out identifiers and labels, as with ``scan(path, drop=[...])``.
        y : ignored
            It is accepted so that the estimator works in a pipeline.
        """
        return self._fit(X, None, None)

    def partial_fit(self, X: Rows, y: Any = None) -> Self:
        """Add more rows to search. They are numbered after the earlier ones."""
        return self._partial_fit(X, None, NO_CLASSES, None)
