"""The decision tree as an estimator."""

import math
from numbers import Integral
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.utils import Bunch

from fastclf.core.arrays import Floats, Integers, Rows
from fastclf.core.parameters import choice, count, fraction, positive
from fastclf.data.frames import Frame
from fastclf.errors import DataError, ParameterError, quote
from fastclf.estimators.base import seed_of
from fastclf.estimators.classifier import Classifier
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset
from fastclf.models.tree.growth import Limits, grow
from fastclf.models.tree.model import Tree, code_counts
from fastclf.models.tree.rules import graphviz, rule_lines

_CRITERIA = {"gini": "gini", "entropy": "entropy", "log_loss": "entropy"}
_NO_SPLIT = -2
"""scikit-learn's feature and threshold at a leaf."""


def _count_or_fraction(name: str, value: Any, whole: int, least: int, rounded: Any = math.ceil) -> int:
    if isinstance(value, Integral) or not isinstance(value, float | np.floating):
        return count(name, value, least)
    return max(least, rounded(fraction(name, positive(name, value)) * whole))


class DecisionTreeClassifier(Classifier):
    """Greedy binary splits, each the best of all: on a threshold, a set of levels, or whether a number is missing.

    Of equal splits, the lowest column's wins, and then the lowest threshold.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The last two are one.
    max_depth : int, optional
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        The least rows to split, and in a leaf: a count, or a share of all.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the weight in a leaf.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns each node draws, from those that vary there. By default, all.
    random_state : int, optional
        For that draw. By default it is fixed.
    max_leaf_nodes : int, optional
        The tree then grows where it gains most first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    ccp_alpha : float, default=0.0
        Prunes the subtrees that gain no more than this for each leaf. See `cost_complexity_pruning_path`.
    smoothing : float, default=0.0
        Added to each class's weight in a leaf. 1 is Laplace's rule.
    categorical_features : list of names, positions or booleans, optional
        Columns that are categories, besides those of strings, booleans or categoricals.
    text_features : None
        Text is refused: it is for `LogisticRegression` and `NaiveBayes`.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows.
    splitter, monotonic_cst
        Accepted for scikit-learn's sake. They must be "best" and None.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    feature_importances_, tree_, max_features_, n_classes_, n_outputs_, classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> rows = [["blue", 1], ["blue", 30], ["red", 2], ["red", 20], ["red", 25]]
    >>> print(DecisionTreeClassifier().fit(rows, ["yes", "yes", "yes", "no", "no"]).export_text())
    all rows: 3/5 yes
    |   x0 in {blue}: 2/2 yes
    |   x0 not in {blue}: 2/3 no
    |   |   x1 <= 11: 1/1 yes
    |   |   x1 > 11: 2/2 no
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        smoothing: float = 0.0,
        categorical_features: Any = None,
        text_features: Any = None,
        class_weight: Any = None,
        monotonic_cst: None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.smoothing = smoothing
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs

    def _n_drawn(self, width: int) -> int:
        if isinstance(self.max_features, str):
            name = choice("max_features", self.max_features, ["sqrt", "log2"])
            return max(1, int(math.sqrt(width) if name == "sqrt" else math.log2(width)))
        return (
            width
            if self.max_features is None
            else min(width, _count_or_fraction("max_features", self.max_features, width, 1, int))
        )

    def _limits(self, n_rows: int, width: int) -> Limits:
        choice("splitter", self.splitter, ["best"])
        if self.monotonic_cst is not None:
            raise ParameterError("monotonic_cst is not supported.")
        if (leaf_share := fraction("min_weight_fraction_leaf", self.min_weight_fraction_leaf)) > 0.5:
            raise ParameterError(f"min_weight_fraction_leaf must be at most 0.5, not {quote(leaf_share)}.")
        return Limits(
            criterion=_CRITERIA[choice("criterion", self.criterion, _CRITERIA)],
            depth=math.inf if self.max_depth is None else min(n_rows, count("max_depth", self.max_depth)),
            rows_to_split=min(n_rows + 1, _count_or_fraction("min_samples_split", self.min_samples_split, n_rows, 2)),
            rows_in_leaf=min(n_rows, _count_or_fraction("min_samples_leaf", self.min_samples_leaf, n_rows, 1)),
            weight_share_in_leaf=leaf_share,
            decrease=positive("min_impurity_decrease", self.min_impurity_decrease, or_zero=True),
            leaves=None if self.max_leaf_nodes is None else count("max_leaf_nodes", self.max_leaf_nodes, 2),
            features=self._n_drawn(width),
            seed=seed_of(self.random_state),
        )

    _requires_memory = "The tree"

    def _memory_need(self, is_on_dask: bool) -> str | None:
        if is_on_dask:
            raise ParameterError(
                "The tree needs the rows in memory. Fit it on X.compute(), or X.sample(frac=0.1).compute()."
            )
        return self._requires_memory

    def _fit_model(self, training: Dataset, frame: Frame) -> Tree:
        if frame.is_sparse:
            raise DataError("A tree needs dense rows, but X is sparse. Pass X.toarray().")
        limits = self._limits(len(training.rows), frame.width)
        alpha, smoothing = (positive(name, getattr(self, name), or_zero=True) for name in ("ccp_alpha", "smoothing"))
        return Tree(grow(training, limits), code_counts(training.schema), limits.criterion, smoothing).pruned(alpha)

    def cost_complexity_pruning_path(self, X: Rows, y: Any, sample_weight: Any = None) -> Any:
        """The `ccp_alphas` at which the tree for these rows loses a branch, and the `impurities` that remain."""
        tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._model
        alphas, added = tree.nodes.weakest_links(tree.criterion)[1].T
        unpruned = np.delete(tree.nodes.risks(tree.criterion), tree.nodes.splits).sum()
        return Bunch(ccp_alphas=np.r_[0, alphas], impurities=np.r_[unpruned, added].cumsum())

    @property
    def _model(self) -> Tree:
        return cast(Tree, self._fitted.model)

    def predict_log_proba(self, X: Rows) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def apply(self, X: Rows) -> Integers:
        """The leaf that each row ends in. Nodes are numbered depth first, from 0 at the root."""
        with limit_threads(self.n_jobs):
            return self._model.leaves(self._encode(X))

    def decision_path(self, X: Rows) -> Any:
        """A sparse matrix with a 1 for each node that each row passes."""
        path, starts = self._model.paths(self.apply(X))
        return csr_matrix((np.ones_like(path), path, starts), (len(starts) - 1, len(self._model.nodes.rows)))

    def export_text(self) -> str:
        """The rules. After each test come the weight of the commonest class, the whole weight, and that class."""
        return "\n".join(rule_lines(self._model.nodes, self._fitted.schema, self.classes_.tolist()))

    def export_graphviz(self) -> str:
        """The tree in Graphviz's DOT language."""
        return graphviz(self._model.nodes, self._fitted.schema, self.classes_.tolist())

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(self._model.nodes.depths.max())

    def get_n_leaves(self) -> int:
        """One more than the splits."""
        return len(self._model.nodes.splits) + 1

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the fall in impurity."""
        return self._model.importances(self._fitted.schema)

    @property
    def max_features_(self) -> int:
        """How many columns each node draws."""
        return self._n_drawn(self.n_features_in_)

    @property
    def n_classes_(self) -> int:
        """The length of `classes_`."""
        return len(self.classes_)

    @property
    def n_outputs_(self) -> int:
        """1: there is one label for each row."""
        return self.classes_.ndim

    @property
    def tree_(self) -> Any:
        """The nodes as scikit-learn's arrays. A split on a category has the threshold NaN."""
        tree, nodes = self._model, self._model.nodes
        weights, features = nodes.counts.totals, np.full(len(nodes.rows), _NO_SPLIT)
        features[nodes.splits] = tree.positions(self._fitted.schema)
        thresholds = np.where(nodes.columns < tree.n_numbers, nodes.thresholds, np.nan)
        return Bunch(
            node_count=len(weights),
            max_depth=self.get_depth(),
            n_leaves=self.get_n_leaves(),
            children_left=nodes.lefts,
            children_right=nodes.rights.copy(),
            feature=features,
            threshold=np.where(features == _NO_SPLIT, _NO_SPLIT, thresholds),
            missing_go_to_left=nodes.missing_go_left.astype(np.uint8),
            impurity=nodes.impurities(tree.criterion),
            n_node_samples=nodes.rows.copy(),
            weighted_n_node_samples=weights,
            value=(nodes.counts.dense() / weights[:, None])[:, None],
        )
