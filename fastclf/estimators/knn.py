"""K nearest neighbours as an estimator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_matrix

from fastclf.core.arrays import Floats, Integers, Rows
from fastclf.core.parameters import choice, positive
from fastclf.data.frames import Frame
from fastclf.errors import ParameterError
from fastclf.estimators.classifier import Classifier
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset, Model
from fastclf.models.knn.metric import column_weights, metric_name, schema_options
from fastclf.models.knn.model import KnnModel
from fastclf.models.knn.shards import ShardedKnnModel
from fastclf.models.knn.votes import Votes

_USE_TREE = {"auto": None, "brute": False, "kd_tree": True, "ball_tree": True}


class KNeighborsClassifier(Classifier):
    """Classify a row by a vote of the K nearest training rows.

    The neighbours are exactly those of a float64 brute-force search, ordered by (distance, row number).

    Parameters
    ----------
    n_neighbors : int, default=5
        K, the number of neighbours that vote.
    weights : {"uniform", "distance"} or callable, default="uniform"
        A neighbour's vote: 1, or 1 / distance, or a function of the array of distances. Under
        "distance", rows at distance 0 split the whole vote. A row's weight scales its vote.
    smoothing : float, default=0.0
        The class priors vote too, with the weight of this many neighbours. Above 0, no probability is 0 or 1.
    metric : {"auto", "euclidean", "manhattan", "hamming", "mixed", "gower"}, default="auto"
        "hamming" counts the columns that differ, numbers included. "mixed" is "hamming" over the
        categories plus "manhattan" over the numbers. "gower" divides each number by its training
        range, and averages over the columns that both rows have. "auto" is "euclidean" for numbers,
        "hamming" for categories and "mixed" for both.
    feature_weights : list or dict, optional
        A weight on each column's term of the distance: one for every column, or some by name or
        position. 0 drops the column.
    scale : bool or "auto", default="auto"
        Whether to divide each numeric column by its training standard deviation. "auto" does so only for "mixed".
    categorical_features : list of names, positions or booleans, optional
        Columns to treat as categorical, besides those of strings, booleans or categoricals.
    text_features : None
        Text columns are not supported. Use `LogisticRegression` or `NaiveBayes` for them.
    class_weight : dict or "balanced", optional
        A multiplier for the weight of each class's rows.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The search method, which changes only the speed. Both tree names select the k-d tree, which is used only
        if every column is numeric and the metric is not "gower".
    p : {1, 2}, default=2
        With metric "auto" or "minkowski", 1 means "manhattan".
    leaf_size, metric_params
        Accepted for compatibility with scikit-learn. The first has no effect, and the second must be empty.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray
        The class labels, in the order of the columns of `predict_proba`.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The names of the input columns, if they had names.
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_ : str
        The metric in use, with "auto" resolved.

    Examples
    --------
    >>> rows = [["red", 2.4], ["red", 20.7], ["blue", None], ["blue", 10.0]]
    >>> model = KNeighborsClassifier(3).fit(rows, ["no", "no", "yes", "yes"])
    >>> model.predict_proba([["blue", 3.0]]).round(2)
    array([[0.33, 0.67]])
    >>> model.kneighbors([["blue", 3.0]], return_distance=False)
    array([[3, 2, 0]])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Votes | None = "uniform",
        smoothing: float = 0.0,
        metric: str = "auto",
        feature_weights: Any = None,
        scale: bool | str = "auto",
        categorical_features: Any = None,
        text_features: Any = None,
        class_weight: Any = None,
        algorithm: str = "auto",
        p: float = 2,
        leaf_size: int = 30,
        metric_params: None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.smoothing = smoothing
        self.metric = metric
        self.feature_weights = feature_weights
        self.scale = scale
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.algorithm = algorithm
        self.p = p
        self.leaf_size = leaf_size
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    smoothing: float = 0.0  # for pickles from before this parameter
    _requires_memory = "KNN"

    def _memory_need(self, is_on_dask: bool) -> str | None:
        return None if is_on_dask else self._requires_memory

    def _schema_options(self, frame: Frame) -> Mapping[str, Any]:
        return schema_options(frame, metric_name(self.metric, self.p), column_weights(frame, self.feature_weights))

    def _fit_model(self, training: Dataset, frame: Frame) -> Model:
        if self.metric_params:
            raise ParameterError("metric_params is not supported. To weight columns, use feature_weights.")
        votes = "uniform" if self.weights is None else self.weights
        model = KnnModel.fit(
            training,
            k=self.n_neighbors,
            votes=votes if callable(votes) else choice("weights", votes, ("uniform", "distance")),
            metric=metric_name(self.metric, self.p),
            feature_weights=column_weights(frame, self.feature_weights),
            scale=self.scale,
            use_tree=_USE_TREE[choice("algorithm", self.algorithm, _USE_TREE)],
        )
        model = replace(model, smoothing=positive("smoothing", self.smoothing, or_zero=True))
        return ShardedKnnModel.of(training.source, model) if training.source.is_remote else model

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
