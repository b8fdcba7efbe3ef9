"""Fit one decision tree, or walk rows down one. Ours is exact; Snap ML's and LightGBM's are binned."""

from dataclasses import dataclass, replace
from functools import cache, partial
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
    """Already fitted, where only prediction is timed."""

    @property
    def nbytes(self):
        return int(self.X.memory_usage().sum()) if isinstance(self.X, pd.DataFrame) else self.X.nbytes


def made(n_rows, depth):
    X, y = datasets.make_classification(n_rows, 28, n_informative=14, random_state=0)
    return Labelled(np.ascontiguousarray(X, np.float32), y, depth)


def public(name, target):
    rows = pd.read_csv(public_file(name))
    y = pd.factorize(rows.pop(target), sort=True)[0]
    return Labelled(rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category")), y)


@cache
def grown():
    data = made(500_000, 12)
    return replace(data, model=ours(data))


def one_of_k(data):
    return replace(data, X=pd.get_dummies(data.X).to_numpy(np.float32)) if isinstance(data.X, pd.DataFrame) else data


# A fit's answer is the model. Its training accuracy shows that it did the job.


def ours(data):
    return DecisionTreeClassifier(max_depth=data.depth).fit(data.X, data.y)


def scikit_learn(data):
    return tree.DecisionTreeClassifier(max_depth=data.depth, random_state=0).fit(data.X, data.y)


def snap_ml(data):
    import snapml

    return snapml.DecisionTreeClassifier(max_depth=data.depth, n_jobs=thread_count()).fit(data.X, data.y)


def lightgbm(data):
    from lightgbm import LGBMClassifier

    shape = {"max_depth": data.depth, "num_leaves": 2**data.depth, "min_child_samples": 1}
    return LGBMClassifier(n_estimators=1, learning_rate=1, verbose=-1, **shape).fit(data.X, data.y)


def xgboost(data):
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=1, learning_rate=1, max_depth=data.depth).fit(data.X, data.y)
    return replace(data, model=model.get_booster())


def verify(data, model):
    """The leaves' counts are those of the rows that reach them, and the root's split is the best of all."""
    nodes, leaves = model.tree_, model.apply(data.X)
    is_leaf = nodes.children_left < 0
    np.testing.assert_array_equal(
        np.bincount(leaves, minlength=nodes.node_count)[is_leaf], nodes.n_node_samples[is_leaf]
    )
    least, flags = np.inf, np.eye(data.y.max() + 1)[data.y]
    for column in np.asarray(one_of_k(data).X).T:
        order = column.argsort()
        left = flags[order].cumsum(axis=0)[np.flatnonzero(np.diff(column[order]))]
        risks = sum(
            side.sum(axis=1) - (side**2).sum(axis=1) / side.sum(axis=1) for side in (left, flags.sum(axis=0) - left)
        )
        least = risks.min(initial=least)
    children = [1, nodes.children_right[0]]
    assert nodes.impurity[children] @ nodes.n_node_samples[children] <= least * (1 + 1e-12)


def agree(data, our_model, their_model):
    assert abs(our_model.score(data.X, data.y) - np.mean(their_model.predict(one_of_k(data).X) == data.y)) < 0.01


def verify_walk(data, probabilities):
    """The rows are the training rows, so each leaf's frequencies are those of the rows that got them."""
    shares, groups = np.unique(probabilities[:, 1], return_inverse=True)
    np.testing.assert_allclose(np.bincount(groups, data.y) / np.bincount(groups), shares)


def agree_on_walk(data, ours, theirs):
    assert abs(np.mean(ours.argmax(axis=1) == data.y) - np.mean((theirs > 0.5) == data.y)) < 0.01


SCIKIT_LEARN = Contender("scikit-learn", scikit_learn, "scikit-learn", one_of_k)
fitting = partial(Workload, ours=ours, verify=verify, agree=agree, memory_floor=3)

WORKLOADS = [
    fitting(
        "tree",
        "500,000 × 28 float32; depth 12",
        partial(made, 500_000, 12),
        peers=[Contender("Snap ML", snap_ml, "snapml"), Contender("LightGBM", lightgbm, "lightgbm")],
        floor=1.3,
        goal=3,
    ),
    fitting(
        "tree-deep", "200,000 × 28 float32; any depth", partial(made, 200_000, None), peers=[SCIKIT_LEARN], floor=5
    ),
    fitting(
        "tree-adult",
        "Adult; any depth",
        partial(public, "adult_train.csv.gz", "income"),
        peers=[SCIKIT_LEARN],
        floor=1,
        memory_floor=None,
    ),
    fitting(
        "tree-letter",
        "Letter; any depth",
        partial(public, "letter.csv.gz", "letter"),
        peers=[SCIKIT_LEARN],
        floor=1,
        memory_floor=None,
    ),
    Workload(
        "tree-predict",
        "The rows of `tree`, through it",
        grown,
        lambda data: data.model.predict_proba(data.X),
        [Contender("XGBoost", lambda data: data.model.inplace_predict(data.X), "xgboost-cpu", xgboost)],
        verify_walk,
        agree_on_walk,
        floor=1,
    ),
]
