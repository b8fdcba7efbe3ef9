"""Fit one decision tree, or walk rows down one. Ours is exact; LightGBM's is binned, as is Snap ML's by default."""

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


def one_hot(data):
    if not isinstance(data.X, pd.DataFrame):
        return data
    return replace(data, X=np.ascontiguousarray(pd.get_dummies(data.X), np.float32))


def integer_codes(data):
    """A deep tree can isolate any level from codes too, and has far fewer columns to search."""
    codes = {name: column.cat.codes for name, column in data.X.select_dtypes("category").items()}
    return replace(data, X=np.ascontiguousarray(data.X.assign(**codes), np.float32))


# A fit's answer is the model, and for a peer the rows in its form too. Its training accuracy shows that it did the job.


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
    """One round of boosting, which with over two classes grows a tree for each."""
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


def walk(data, **options):
    """Return the probability of the second class."""
    return data.model.predict_proba(data.X, **options)[:, 1]


def verify(data, model):
    """The leaves' counts are those of the rows that reach them, and the root's split is the best of all."""
    nodes, leaves = model.tree_, model.apply(data.X)
    is_leaf = nodes.children_left < 0
    np.testing.assert_array_equal(
        np.bincount(leaves, minlength=nodes.node_count)[is_leaf], nodes.n_node_samples[is_leaf]
    )
    least, flags = np.inf, np.eye(data.y.max() + 1)[data.y]
    for column in np.asarray(one_hot(data).X).T:
        order = column.argsort()
        left = flags[order].cumsum(axis=0)[np.flatnonzero(np.diff(column[order]))]
        risks = sum(
            side.sum(axis=1) - (side**2).sum(axis=1) / side.sum(axis=1) for side in (left, flags.sum(axis=0) - left)
        )
        least = risks.min(initial=least)
    children = [1, nodes.children_right[0]]
    assert nodes.impurity[children] @ nodes.n_node_samples[children] <= least * (1 + 1e-12)


def agree(data, our_model, their_answer):
    their_model, their_rows = their_answer
    assert abs(our_model.score(data.X, data.y) - np.mean(their_model.predict(their_rows) == data.y)) < 0.01


def verify_walk(data, probabilities):
    """The rows are the training rows, so each leaf's frequencies are those of the rows that got them."""
    shares, groups = np.unique(probabilities[:, 1], return_inverse=True)
    np.testing.assert_allclose(np.bincount(groups, data.y) / np.bincount(groups), shares)


def agree_on_walk(data, ours, theirs):
    assert abs(np.mean(ours.argmax(axis=1) == data.y) - np.mean((theirs > 0.5) == data.y)) < 0.01


def fitter(name, fit, package, prepare=lambda data: data):
    return Contender(name, lambda data: (fit(data), data.X), package, prepare)


def fitters(prepare=lambda data: data, suffix=""):
    return [
        fitter(f"Snap ML{suffix}", snap_ml, "snapml", prepare),
        fitter(f"Snap ML, exact{suffix}", partial(snap_ml, use_histograms=False), "snapml", prepare),
        fitter(f"scikit-learn{suffix}", scikit_learn, "scikit-learn", prepare),
    ]


LIGHTGBM = fitter("LightGBM", lightgbm, "lightgbm")
fitting = partial(Workload, ours=ours, verify=verify, agree=agree, memory_floor=3)

WORKLOADS = [
    fitting(
        "tree",
        "500,000 × 28 float32; depth 12",
        partial(made, 500_000, 12),
        peers=[*fitters(), LIGHTGBM],
        floor=1.3,
        goal=4,
    ),
    fitting(
        "tree-deep",
        "200,000 × 28 float32; any depth",
        partial(made, 200_000, None),
        peers=[*fitters(), LIGHTGBM],
        floor=1.3,
        goal=4,
    ),
    fitting(
        "tree-adult",
        "Adult; any depth",
        partial(public, "adult_train.csv.gz", "income"),
        peers=[*fitters(one_hot, ", one-hot"), *fitters(integer_codes, ", integer codes"), LIGHTGBM],
        floor=1,
        memory_floor=None,
    ),
    fitting(
        "tree-letter",
        "Letter; any depth",
        partial(public, "letter.csv.gz", "letter"),
        peers=[*fitters(one_hot), LIGHTGBM],
        floor=1,
        memory_floor=None,
    ),
    Workload(
        "tree-predict",
        "The rows of `tree`, through it",
        lambda: with_model(ours, made(500_000, 12)),
        lambda data: data.model.predict_proba(data.X),
        [
            Contender(
                "XGBoost", lambda data: data.model.inplace_predict(data.X), "xgboost-cpu", partial(with_model, xgboost)
            ),
            Contender("Snap ML", partial(walk, n_jobs=thread_count()), "snapml", partial(with_model, snap_ml)),
            Contender("LightGBM", walk, "lightgbm", partial(with_model, lightgbm)),
            Contender("scikit-learn", walk, "scikit-learn", partial(with_model, scikit_learn)),
        ],
        verify_walk,
        agree_on_walk,
        floor=1,
    ),
]
