"""Fit one decision tree, or predict with one.

Our splits are exact. LightGBM bins the values first, and so does Snap ML by default.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets, tree

from bench.public import public_file
from bench.workload import Contender, Workload
from fastclf import DecisionTreeClassifier
from fastclf.kernels.threads import thread_count


@dataclass(frozen=True)
class Labelled:
    X: Any
    y: np.ndarray
    depth: int | None = None
    model: Any = None
    """A fitted model, for a workload that times only prediction."""

    @property
    def nbytes(self):
        return int(self.X.memory_usage().sum()) if isinstance(self.X, pd.DataFrame) else self.X.nbytes


def synthetic(n_rows, depth):
    X, y = datasets.make_classification(n_rows, 28, n_informative=14, random_state=0)
    return Labelled(np.ascontiguousarray(X, np.float32), y, depth)


def public_data(name, target):
    rows = pd.read_csv(public_file(name))
    y = pd.factorize(rows.pop(target), sort=True)[0]
    return Labelled(rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category")), y)


def one_hot(data):
    if not isinstance(data.X, pd.DataFrame):
        return data
    return replace(data, X=np.ascontiguousarray(pd.get_dummies(data.X), np.float32))


def integer_codes(data):
    """Encode categories as integers. A deep tree can still isolate any level, and searches far fewer columns."""
    codes = {name: column.cat.codes for name, column in data.X.select_dtypes("category").items()}
    return replace(data, X=np.ascontiguousarray(data.X.assign(**codes), np.float32))


# The answer of a fit is the model. A peer also returns the rows in its own form, to check its training accuracy.


def ours(data):
    return DecisionTreeClassifier(max_depth=data.depth).fit(data.X, data.y)


def scikit_learn(data):
    return tree.DecisionTreeClassifier(max_depth=data.depth, random_state=0).fit(data.X, data.y)


def snap_ml(data, use_histograms=True):
    import snapml

    model = snapml.DecisionTreeClassifier(max_depth=data.depth, use_histograms=use_histograms, n_jobs=thread_count())
    return model.fit(data.X, data.y)


LIGHTGBM_MAX_LEAVES = 1 << 17


def lightgbm(data):
    """Fit one round of boosting. With more than two classes, that grows a tree for each class."""
    from lightgbm import LGBMClassifier

    n_leaves = 2**data.depth if data.depth else min(LIGHTGBM_MAX_LEAVES, len(data.y) // 4)
    shape = {"max_depth": data.depth or -1, "num_leaves": n_leaves, "min_child_samples": 1}
    categories = {"min_data_per_group": 1, "cat_smooth": 0, "cat_l2": 0}
    return LGBMClassifier(n_estimators=1, learning_rate=1, verbose=-1, **shape, **categories).fit(data.X, data.y)


def xgboost(data):
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=1, learning_rate=1, max_depth=data.depth).fit(data.X, data.y).get_booster()


def with_model(fit, data):
    return replace(data, model=fit(data))


def predict_positive(data, **options):
    """Return the probability of the second class."""
    return data.model.predict_proba(data.X, **options)[:, 1]


def verify(data, model):
    """Check that each leaf's count is the number of rows that reach it, and that the root has the best Gini split."""
    nodes = model.tree_
    leaves = model.apply(data.X)
    is_leaf = nodes.children_left < 0
    np.testing.assert_array_equal(
        np.bincount(leaves, minlength=nodes.node_count)[is_leaf], nodes.n_node_samples[is_leaf]
    )
    best_impurity = np.inf
    class_indicators = np.eye(data.y.max() + 1)[data.y]
    for column in np.asarray(one_hot(data).X).T:
        order = column.argsort()
        left = class_indicators[order].cumsum(axis=0)[np.flatnonzero(np.diff(column[order]))]
        impurities = sum(
            side.sum(axis=1) - (side**2).sum(axis=1) / side.sum(axis=1)
            for side in (left, class_indicators.sum(axis=0) - left)
        )
        best_impurity = impurities.min(initial=best_impurity)
    children = [1, nodes.children_right[0]]
    assert nodes.impurity[children] @ nodes.n_node_samples[children] <= best_impurity * (1 + 1e-12)


def agree(data, our_model, their_answer):
    their_model, their_rows = their_answer
    assert abs(our_model.score(data.X, data.y) - np.mean(their_model.predict(their_rows) == data.y)) < 0.01


def verify_predictions(data, probabilities):
    """Check that each predicted probability is the class frequency among the training rows that received it."""
    leaf_probabilities, groups = np.unique(probabilities[:, 1], return_inverse=True)
    np.testing.assert_allclose(np.bincount(groups, data.y) / np.bincount(groups), leaf_probabilities)


def predictions_agree(data, ours, theirs):
    assert abs(np.mean(ours.argmax(axis=1) == data.y) - np.mean((theirs > 0.5) == data.y)) < 0.01


def fitting_peer(name, fit, package, prepare=lambda data: data):
    return Contender(name, lambda data: (fit(data), data.X), package, prepare)


def fitting_peers(prepare=lambda data: data, suffix=""):
    return [
        fitting_peer(f"Snap ML{suffix}", snap_ml, "snapml", prepare),
        fitting_peer(f"Snap ML, exact{suffix}", partial(snap_ml, use_histograms=False), "snapml", prepare),
        fitting_peer(f"scikit-learn{suffix}", scikit_learn, "scikit-learn", prepare),
    ]


LIGHTGBM = fitting_peer("LightGBM", lightgbm, "lightgbm")
fitting = partial(Workload, ours=ours, verify=verify, agree=agree, memory_floor=3)

WORKLOADS = [
    fitting(
        "tree",
        "500,000 × 28 float32; depth 12",
        partial(synthetic, 500_000, 12),
        peers=[*fitting_peers(), LIGHTGBM],
        floor=1.3,
        goal=4,
    ),
    fitting(
        "tree-deep",
        "200,000 × 28 float32; any depth",
        partial(synthetic, 200_000, None),
        peers=[*fitting_peers(), LIGHTGBM],
        floor=1.3,
        goal=4,
    ),
    fitting(
        "tree-adult",
        "Adult; any depth",
        partial(public_data, "adult_train.csv.gz", "income"),
        peers=[*fitting_peers(one_hot, ", one-hot"), *fitting_peers(integer_codes, ", integer codes"), LIGHTGBM],
        floor=1,
        memory_floor=None,
    ),
    fitting(
        "tree-letter",
        "Letter; any depth",
        partial(public_data, "letter.csv.gz", "letter"),
        peers=[*fitting_peers(one_hot), LIGHTGBM],
        floor=1,
        memory_floor=None,
    ),
    Workload(
        "tree-predict",
        "The rows of `tree`, through it",
        lambda: with_model(ours, synthetic(500_000, 12)),
        lambda data: data.model.predict_proba(data.X),
        [
            Contender(
                "XGBoost", lambda data: data.model.inplace_predict(data.X), "xgboost-cpu", partial(with_model, xgboost)
            ),
            Contender(
                "Snap ML", partial(predict_positive, n_jobs=thread_count()), "snapml", partial(with_model, snap_ml)
            ),
            Contender("LightGBM", predict_positive, "lightgbm", partial(with_model, lightgbm)),
            Contender("scikit-learn", predict_positive, "scikit-learn", partial(with_model, scikit_learn)),
        ],
        verify_predictions,
        predictions_agree,
        floor=1,
    ),
]
