"""The random forest as an estimator."""

import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.sparse import hstack

from fastclf.core.arrays import Array, Floats, Integers, Rows
from fastclf.core.parameters import boolean, count
from fastclf.core.progress import Progress, current_listener
from fastclf.data.frames import Frame
from fastclf.errors import FitWarning, ParameterError, listing, quote
from fastclf.estimators.base import seed_of
from fastclf.estimators.tree import DecisionTreeClassifier
from fastclf.estimators.tree_base import TreeEstimator, count_or_fraction
from fastclf.kernels.threads import limit_threads
from fastclf.metrics.decision import Decision
from fastclf.models.base import Dataset
from fastclf.models.forest.bootstrap import Bootstrap
from fastclf.models.forest.fit import grow_trees, out_of_bag_probabilities
from fastclf.models.forest.model import Forest
from fastclf.models.tree.model import Tree

MAX_DRAWS = 2**53
"""Up to this, a float counts the draws exactly."""


class RandomForestClassifier(TreeEstimator):
    """A random forest: the mean probabilities of exact trees, each grown on a bootstrap sample of the rows.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        The criterion and the limits of each tree. See `DecisionTreeClassifier`. A row that is drawn twice counts as one
        row of weight 2.
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        How many columns each node draws at random, from those that vary there. None is every column.
    max_leaf_nodes, min_impurity_decrease, ccp_alpha
        More limits of each tree. See `DecisionTreeClassifier`.
    bootstrap : bool, default=True
        Whether each tree draws rows with replacement, in proportion to their weights. If not, it gets every row.
    max_samples : int or float, optional
        How many rows each tree draws: a count, or a fraction of the total weight. By default, as many as there are.
    oob_score : bool or function, default=False
        Whether to score each row by the trees that did not draw it. The score is the accuracy, or this function of
        the true and the predicted labels.
    min_samples_level : int or "auto", default="auto"
        The guard against a category with many rare levels. See `DecisionTreeClassifier`. 1 turns it off.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that it has, and adds more up to `n_estimators`.
    class_weight : dict, "balanced" or "balanced_subsample", optional
        A factor on the weight of each class's rows. "balanced_subsample" balances each tree's own sample.
    categorical_features : list of names, positions or booleans, optional
        Columns that are categories, besides those of strings, booleans or categoricals.
    text_features : None
        Text is refused: use `LogisticRegression` or `NaiveBayes` for it.
    random_state : int, optional
        The seed of the samples and of the drawn columns. By default it is fixed.
    verbose : int, default=0
        Above 0, `fit` shows its progress on standard error.
    monotonic_cst : None
        Accepted for compatibility with scikit-learn. It must be None.
    n_jobs : int, optional
        The number of threads, which never changes the forest. By default, every core that the process may use.

    Examples
    --------
    >>> rows = [["red", 1], ["red", 2], ["blue", 8], ["blue", None]] * 5
    >>> model = RandomForestClassifier(20, oob_score=True).fit(rows, ["no", "no", "yes", "yes"] * 5)
    >>> model.predict([["blue", 7]]).tolist(), model.oob_score_
    (['yes'], 1.0)
    """

    _requires_memory = "The forest"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
        min_samples_level: int | str = "auto",
        categorical_features: Any = None,
        text_features: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.min_samples_level = min_samples_level
        self.categorical_features = categorical_features
        self.text_features = text_features

    @property
    def _balances_samples(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"

    @property
    def _table_class_weight(self) -> Any:
        if self.class_weight is None or isinstance(self.class_weight, Mapping) or str(self.class_weight) == "balanced":
            return self.class_weight
        if not self._balances_samples:
            raise ParameterError(
                f'class_weight cannot be {quote(self.class_weight)}. Use "balanced", "balanced_subsample" or a dict.'
            )
        return None

    def _bootstrap(self, training: Dataset, is_continued: bool) -> Bootstrap:
        rows = training.rows
        n_draws: int | None = len(rows)
        if not boolean("bootstrap", self.bootstrap):
            if self.max_samples is not None or self.oob_score:
                raise ParameterError("max_samples and oob_score need bootstrap=True.")
            n_draws = None
        elif self.max_samples is not None:
            n_draws = min(MAX_DRAWS, count_or_fraction("max_samples", self.max_samples, rows.total(), 1, int))
            if not isinstance(self.max_samples, int | np.integer) and rows.total() < len(rows) / 2:
                message = (
                    f"max_samples is a fraction of the total weight, {rows.total():.3g}, so each tree draws only "
                    f"{n_draws:,} of the {len(rows):,} rows. Give it as a count."
                )
                warnings.warn(message, FitWarning, stacklevel=5)
        keeps_seed = is_continued and isinstance(self.random_state, np.random.RandomState)  # which would give a new one
        return Bootstrap(
            rows, self._model.seed if keeps_seed else seed_of(self.random_state), n_draws, self._balances_samples
        )

    def _earlier_trees(self, training: Dataset, n_trees: int) -> list[Tree]:
        """Return the trees that a warm start keeps."""
        if not (boolean("warm_start", self.warm_start) and "fitted_" in vars(self)):
            return []
        if training.schema != self.fitted_.schema or training.classes.tolist() != self.classes_.tolist():
            raise ParameterError(
                "warm_start needs the same columns, levels and classes as the last fit. Set it to False to start anew."
            )
        trees = self._model.trees
        if n_trees < len(trees):
            raise ParameterError(f"With warm_start, n_estimators must be at least the {len(trees):,} fitted trees.")
        if n_trees == len(trees):
            message = "With warm_start, no new tree is grown unless n_estimators is raised."
            warnings.warn(message, FitWarning, stacklevel=5)
        return trees

    def _progress(self) -> Progress | None:
        def show(text: str, fraction: float) -> None:
            print(f"\r{text}", end="\n" if fraction == 1 else "", file=sys.stderr, flush=True)

        is_verbose = self.verbose is True or (self.verbose is not False and count("verbose", self.verbose, minimum=0))
        return show if is_verbose else current_listener()

    def _fit_model(self, training: Dataset, frame: Frame) -> Forest:
        n_trees = count("n_estimators", self.n_estimators)
        limits = self._limits(training)
        wants_oob = callable(self.oob_score) or boolean("oob_score", self.oob_score)
        trees = self._earlier_trees(training, n_trees)
        bootstrap = self._bootstrap(training, is_continued=bool(trees))
        is_one_sampling = not trees or self._model.sample_checksum == bootstrap.checksum
        if wants_oob and not is_one_sampling:
            raise ParameterError(
                "oob_score cannot tell which rows the earlier trees drew, as the rows, weights, max_samples, bootstrap "
                "or random_state have changed. Set warm_start or oob_score to False."
            )
        if new := range(len(trees), n_trees):
            trees = trees + grow_trees(training, limits, bootstrap, new, self._progress())
        forest = Forest(trees, len(training.rows), bootstrap.seed, bootstrap.checksum if is_one_sampling else None)
        return self._with_out_of_bag(forest, training, bootstrap) if wants_oob else forest

    def _with_out_of_bag(self, forest: Forest, training: Dataset, bootstrap: Bootstrap) -> Forest:
        rows = training.rows
        probabilities = out_of_bag_probabilities(forest.trees, bootstrap, len(training.classes))
        is_scored = ~np.isnan(probabilities[:, 0])
        unscored_classes = training.classes[np.setdiff1d(rows.targets, rows.targets[is_scored])]
        if len(unscored_classes):
            message = (
                f"Every row of {listing(unscored_classes.tolist())} was drawn by every tree, so the out-of-bag score "
                'is undefined. Raise n_estimators, lower max_samples, or use "balanced_subsample" for class weights.'
            )
            warnings.warn(message, FitWarning, stacklevel=5)
        elif not is_scored.all():
            message = (
                f"{np.count_nonzero(~is_scored):,} row(s) were drawn by every tree, so the out-of-bag score leaves "
                "them out. Raise n_estimators or lower max_samples."
            )
            warnings.warn(message, FitWarning, stacklevel=5)
        truth = training.classes[rows.targets[is_scored]]
        predicted = training.classes[probabilities[is_scored].argmax(axis=1)]
        if len(unscored_classes):
            score = np.nan
        elif callable(self.oob_score):
            score = self.oob_score(truth, predicted)
        else:
            score = np.mean(truth == predicted)
        if rows.source_rows is not None:
            by_source_row = np.full((training.n_source_rows or 0, len(training.classes)), np.nan)
            by_source_row[rows.source_rows] = probabilities
            probabilities = by_source_row
        return replace(forest, oob_score=float(score), oob_probabilities=probabilities)

    @property
    def _model(self) -> Forest:
        return cast(Forest, self._fitted.model)

    def apply(self, X: Rows) -> Integers:
        """Return the leaf that each row ends in, with a column for each tree."""
        with limit_threads(self.n_jobs):
            return self._model.leaves(self._encode(X))

    def decision_path(self, X: Rows) -> tuple[Any, Integers]:
        """Return a sparse matrix with a 1 for each node that each row passes, and where each tree's columns start."""
        paths = [tree.decision_paths(leaves) for tree, leaves in zip(self._model.trees, self.apply(X).T, strict=True)]
        return hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    @property
    def estimators_(self) -> tuple[DecisionTreeClassifier, ...]:
        """The trees. Each takes the same tables as the forest, and has the parameters of the last fit."""
        shared_names = DecisionTreeClassifier().get_params().keys() - {"class_weight"}
        parameters = {name: value for name, value in self._fitted.parameters.items() if name in shared_names}
        estimators = [DecisionTreeClassifier(**parameters) for _ in self._model.trees]
        all_parameters = estimators[0].get_params()
        for estimator, tree in zip(estimators, self._model.trees, strict=True):
            estimator.fitted_ = replace(
                self._fitted,
                model=tree,
                estimator=type(estimator).__name__,
                parameters=all_parameters,
                decision=Decision(),
                calibrator=None,
            )
        return tuple(estimators)

    def _out_of_bag(self, value: Any, name: str) -> Any:
        if value is None:
            raise AttributeError(f"{name} was not computed. Fit with oob_score=True.")
        return value

    @property
    def oob_score_(self) -> float:
        """With `oob_score`, the score of the out-of-bag predictions."""
        return self._out_of_bag(self._model.oob_score, "oob_score_")

    @property
    def oob_decision_function_(self) -> Floats:
        """With `oob_score`, each training row's out-of-bag probabilities; NaN if it has none, or had weight 0."""
        return self._out_of_bag(self._model.oob_probabilities, "oob_decision_function_")
