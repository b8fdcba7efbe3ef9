"""K nearest neighbours as an estimator."""

from typing import Any, Self

from fastclf.core.arrays import Rows
from fastclf.core.parameters import choice, positive
from fastclf.estimators.classifier import Classifier
from fastclf.estimators.neighbours import NeighbourSearch
from fastclf.models.knn.votes import Votes


class KNeighborsClassifier(NeighbourSearch, Classifier):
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
    metric : str, default="auto"
        "euclidean", "manhattan", "chebyshev" and "minkowski" take numbers. "cosine" is 1 minus the cosine
        similarity, and 1 for a row of zeros. "hamming" counts the columns that differ, numbers included. "mixed" is
        "hamming" over the categories plus "manhattan" over the numbers. "gower" divides each number by its training
        range, and averages over the columns that both rows have. With "precomputed", a row holds its distances to
        the training rows. "auto" is "euclidean" for numbers, "hamming" for categories, "mixed" for both, and
        "cosine" for text. Sparse matrices and text take "cosine" or "euclidean".
    feature_weights : list or dict, optional
        A weight on each column's term of the distance: one for every column, or some by name or
        position. 0 drops the column.
    scale : bool or "auto", default="auto"
        Whether to divide each numeric column by its training standard deviation. "auto" does so only for "mixed".
        Sparse columns and word counts are never scaled.
    categorical_features : list of names, positions or booleans, optional
        Columns to treat as categorical, besides those of strings, booleans or categoricals.
    text_features : list of names, positions or booleans, optional
        Columns of free text, each read as a bag of words.
    text_encoder : BagOfWords or str, optional
        How each text column is encoded: a `BagOfWords`, or one of the names "counts" (the default), "tfidf", "bigrams",
        "characters" and "character-pairs".
    class_weight : dict or "balanced", optional
        A multiplier for the weight of each class's rows.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The search method, which changes only the speed. Both tree names select the k-d tree, which is used only
        if every column is a dense number and the metric is not "gower".
    p : float, default=2
        The power of "minkowski", above 0. With metric "auto", any power but 2 selects that metric.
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
        text_encoder: Any = None,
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
        self.text_encoder = text_encoder
        self.class_weight = class_weight
        self.algorithm = algorithm
        self.p = p
        self.leaf_size = leaf_size
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    smoothing: float = 0.0  # for pickles from before this parameter
    _live_parameters = "n_neighbors", "weights", "smoothing"

    def _choices(self) -> dict[str, Any]:
        votes = "uniform" if self.weights is None else self.weights
        return super()._choices() | {
            "votes": votes if callable(votes) else choice("weights", votes, ("uniform", "distance")),
            "smoothing": positive("smoothing", self.smoothing, or_zero=True),
        }

    def partial_fit(self, X: Rows, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add more training rows, which are numbered after the earlier ones. They may bring new levels and words.

        The first call fixes the columns, and needs all the `classes`.
        """
        return self._partial_fit(X, y, self._partial_fit_classes(classes), sample_weight)
