"""The decision tree as an estimator."""

from typing import Any, cast

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from fastclf.core.arrays import Integers, Rows
from fastclf.core.parameters import choice, positive
from fastclf.data.frames import Frame
from fastclf.errors import ParameterError
from fastclf.estimators.base import seed_of
from fastclf.estimators.tree_base import TreeEstimator
from fastclf.estimators.tree_structure import TreeStructure
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset
from fastclf.models.tree.drawing import BoxStyle, boxes, graphviz
from fastclf.models.tree.growth import grow
from fastclf.models.tree.model import Tree, code_counts
from fastclf.models.tree.rules import rule_lines


class DecisionTreeClassifier(TreeEstimator):
    """A decision tree. Each split is the best of all: on a threshold, a subset of levels, or missing values.

    Of equal splits, the one on the first column wins, and then the one with the lowest threshold.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that a split minimises. The last two are the same.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows at which a node is split: a count, or a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf, in the same way.
    min_weight_fraction_leaf : float, default=0.0
        The least fraction of the total weight in a leaf.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns each node draws at random, from those that vary there. By default it searches all.
    random_state : int, optional
        The seed of that draw. By default it is fixed.
    max_leaf_nodes : int, optional
        The most leaves. The tree then splits the node with the greatest gain first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's fraction of the weight, for which a node is split.
    ccp_alpha : float, default=0.0
        Prunes the subtrees that gain no more than this for each leaf. See `cost_complexity_pruning_path`.
    smoothing : float, default=0.0
        Added to each class's weight in a leaf. 1 is Laplace smoothing.
    min_samples_level : int or "auto", default=1
        Guards against a category with many rare levels, which could fit any labels. In a category of more than 32
        levels, those with fewer rows than this at a node are not told apart there. "auto" asks for up to 30 rows, and
        for fewer the better that the column predicts the labels. 1 is no guard.
    categorical_features : list of names, positions or booleans, optional
        Columns that are categories, besides those of strings, booleans or categoricals.
    text_features : None
        Text is refused: use `LogisticRegression` or `NaiveBayes` for it.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. "balanced" goes by their number, whatever their sample weights.
    splitter, monotonic_cst
        Accepted for compatibility with scikit-learn. They must be "best" and None.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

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
        min_samples_level: int | str = 1,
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
        self.min_samples_level = min_samples_level
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs

    _requires_memory = "The tree"
    _balances_weights = False

    def _memory_need(self, is_on_dask: bool) -> str | None:
        if is_on_dask:
            raise ParameterError(
                "The tree needs the rows in memory. Fit it on X.compute(), or X.sample(frac=0.1).compute()."
            )
        return self._requires_memory

    def _fit_model(self, training: Dataset, frame: Frame) -> Tree:
        choice("splitter", self.splitter, ["best"])
        limits = self._limits(training)
        smoothing = positive("smoothing", self.smoothing, or_zero=True)
        nodes = grow(training, limits, seed_of(self.random_state))
        return Tree(nodes, code_counts(training.schema), limits.criterion, smoothing).pruned(limits.ccp_alpha)

    def cost_complexity_pruning_path(self, X: Rows, y: Any, sample_weight: Any = None) -> Any:
        """Return the `ccp_alphas` at which the tree for these rows loses a branch, and the remaining `impurities`."""
        tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._model
        alphas, added = tree.nodes.weakest_links(tree.criterion)[1].T
        unpruned = np.delete(tree.nodes.risks(tree.criterion), tree.nodes.splits).sum()
        return Bunch(ccp_alphas=np.r_[0, alphas], impurities=np.r_[unpruned, added].cumsum())

    @property
    def _model(self) -> Tree:
        return cast(Tree, self._fitted.model)

    def apply(self, X: Rows) -> Integers:
        """Return the leaf that each row ends in. Nodes are numbered depth first, from 0 at the root."""
        with limit_threads(self.n_jobs):
            return self._model.leaves(self._encode(X))

    def decision_path(self, X: Rows) -> Any:
        """Return a sparse matrix with a 1 for each node that each row passes."""
        return self._model.decision_paths(self.apply(X))

    def export_text(self) -> str:
        """Return the rules. Each test is followed by the majority class's weight, the total weight, and that class."""
        return "\n".join(rule_lines(self._model.nodes, self._fitted.schema, self.classes_.tolist()))

    def export_graphviz(self) -> str:
        """Return the tree in Graphviz's DOT language."""
        return graphviz(boxes(self._model, self._fitted.schema, self.classes_.tolist(), BoxStyle()))

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        return int(self._model.nodes.depths.max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return len(self._model.nodes.splits) + 1

    @property
    def max_features_(self) -> int:
        """How many columns each node draws."""
        return self._max_features(self._fitted.schema)

    @property
    def tree_(self) -> TreeStructure:
        """The nodes as scikit-learn's arrays, which are read-only. A split on a category has the threshold NaN."""
        return TreeStructure.of(self._model, self._fitted.schema)
