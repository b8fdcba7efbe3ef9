"""A forest's nodes against the oracles, and its grower against the single tree's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastclf import DecisionTreeClassifier, RandomForestClassifier
from fastclf.data.table import Table
from fastclf.models.forest.bootstrap import Bootstrap
from fastclf.models.sources import Batch
from fastclf.models.tree import rare_levels
from fastclf.reference import forest as oracle
from fastclf.reference import tree as tree_oracle
from tests.kernels.test_tree import table
from tests.samples import seeds

pytestmark = pytest.mark.filterwarnings("ignore::fastclf.errors.DataWarning")


def wide_table(rng, n_rows, n_classes, dtype="f8"):
    """Return columns of every kind, and labels that depend on two of them."""
    X = pd.concat([table(rng, n_rows, dtype).add_prefix(prefix) for prefix in "ab"], axis=1)
    signal = rng.normal(size=n_rows)
    X["signal"] = np.where(rng.random(n_rows) < rng.choice([0, 0.2]), np.nan, signal).astype(dtype)
    X["level"] = rng.integers(0, 4, n_rows).astype(str)
    noisy = signal + X["level"].astype(int) % 2 + rng.choice([0.1, 2]) * rng.normal(size=n_rows)
    return X, np.argsort(np.argsort(noisy)) * n_classes // n_rows


def samples_of(model, y, weights):
    rows = Batch(Table(np.empty((len(y), 0)), np.empty((len(y), 0), np.int32)), y, weights)
    bootstrap = Bootstrap(rows, model.random_state, len(y) if model.bootstrap else None, balances_classes=False)
    return [bootstrap.sample(tree) for tree in range(model.n_estimators)]


@settings(max_examples=2 * settings().max_examples)
@given(
    seeds,
    st.sampled_from([10, 60, 160]),
    st.sampled_from([2, 2, 3]),
    st.sampled_from(["gini", "gini", "entropy"]),
    st.sampled_from([1, 1, 4]),
    st.sampled_from([1, 8]),
    st.booleans(),
)
def test_every_split_is_the_best_of_its_drawn_columns(seed, n_rows, n_classes, criterion, min_rows, level_rows, draws):
    rng = np.random.default_rng(seed)
    X, y = wide_table(rng, n_rows, n_classes, rng.choice(["f4", "f8"]))
    weights = rng.integers(1, 4, n_rows) / 10 if rng.integers(2) else None
    options = {"criterion": criterion, "min_samples_leaf": min_rows, "min_samples_level": level_rows}
    model = RandomForestClassifier(2, max_depth=3, max_features=2, bootstrap=draws, random_state=seed, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rare_levels, "MAX_UNGUARDED_LEVELS", 0)
        model.fit(X, y, weights)
    rows = X.astype(object).to_numpy().tolist()
    leaves_by_tree = []
    for tree, sample in zip(model.estimators_, samples_of(model, y, weights), strict=True):
        nodes, passes, depths = tree.tree_, tree.decision_path(X).toarray().T[:, sample.rows] > 0, {0: 0}
        examples = [(rows[i], y[i], w * sample.weight_unit) for i, w in zip(sample.rows, sample.weights, strict=True)]
        by_node = [[examples[i] for i in np.flatnonzero(passed)] for passed in passes]
        leaves_by_tree.append([by_node[leaf] for leaf in tree.apply(X)])
        for node, own in enumerate(by_node):
            for j in np.flatnonzero([isinstance(value, str) for value in rows[0]]):
                own = oracle.with_rare_levels_merged(own, j, level_rows)
            drawn = oracle.drawn_columns(own, int(sample.rows[passes[node]][0]), sample.column_seed, 2)
            best = None
            if depths[node] < 3 and len({label for _, label, _ in own}) > 1 and drawn:
                narrowed = [([row[j] for j in drawn], label, weight) for row, label, weight in own]
                best = tree_oracle.best_split(narrowed, criterion, min_rows)
            children = [nodes.children_left[node], nodes.children_right[node]]
            assert (best is None) == (children[0] < 0)
            if best is not None:
                depths |= dict.fromkeys(children, depths[node] + 1)
                assert nodes.impurity[children] @ nodes.weighted_n_node_samples[children] == pytest.approx(best[0])
                assert nodes.feature[node] == drawn[best[1]]
                assert np.isnan(nodes.threshold[node]) or passes[children[0], passes[node]].tolist() == best[2]
    expected = [oracle.probabilities(leaves, n_classes) for leaves in zip(*leaves_by_tree, strict=True)]
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-14)


LIMITS = [
    {},
    {},
    {"min_samples_leaf": 7},
    {"min_weight_fraction_leaf": 0.01, "min_samples_split": 30},
    {"min_impurity_decrease": 0.001},
    {"max_leaf_nodes": 40},
    {"min_samples_level": 4},
    {"ccp_alpha": 0.001, "max_depth": 9},
]


@settings(max_examples=4 * settings().max_examples)
@given(
    seeds,
    st.sampled_from([300, 3000]),
    st.sampled_from([2, 2, 5, 30]),
    st.sampled_from(["gini", "gini", "entropy"]),
    st.sampled_from(LIMITS),
    st.booleans(),
)
def test_one_tree_on_every_row_and_column_is_the_single_tree(seed, n_rows, n_classes, criterion, limits, is_weighted):
    rng = np.random.default_rng(seed)
    X, y = wide_table(rng, n_rows, n_classes, rng.choice(["f4", "f8"]))
    X["many"] = pd.Series(rng.integers(0, 90, n_rows).astype(str)).mask(rng.random(n_rows) < 0.05)
    weights = rng.integers(1, 9, n_rows) / 4 if is_weighted else None  # their sums are exact
    forest = RandomForestClassifier(1, bootstrap=False, max_features=None, min_samples_level=1, criterion=criterion)
    forest.set_params(**limits).fit(X, y, weights)
    tree = DecisionTreeClassifier(criterion=criterion, **limits).fit(X, y, weights)
    assert forest.estimators_[0].export_text() == tree.export_text()
    new_rows = X.apply(lambda column: column.sample(frac=1, random_state=0).to_numpy()).mask(rng.random(X.shape) < 0.1)
    np.testing.assert_array_equal(forest.predict_proba(new_rows), tree.predict_proba(new_rows))


def least_risk(x, y, weights, criterion):
    """Return the least risk of any threshold, from the cumulative class weights."""
    order = np.argsort(x)  # missing values come last
    flags = np.eye(y.max() + 1)[y[order]] * weights[order, None]
    n_present = np.count_nonzero(~np.isnan(x))
    cuts = np.flatnonzero(np.diff(x[order])[:n_present] != 0)
    missing = flags[n_present:].sum(axis=0)
    left, right = flags.cumsum(axis=0)[cuts], flags[::-1].cumsum(axis=0)[::-1][cuts + 1]
    inner = cuts < n_present - 1

    def risk(counts):
        fractions = counts / counts.sum(axis=1, keepdims=True)
        terms = 1 - fractions if criterion == "gini" else -np.log2(np.where(fractions > 0, fractions, 1))
        return (counts * terms).sum(axis=1)

    missing_left = risk(left[inner] + missing) + risk(np.maximum(right[inner] - missing, 0))
    return np.r_[risk(left) + risk(right), missing_left].min()


@settings(max_examples=4 * settings().max_examples)
@given(seeds, st.sampled_from([200, 5000, 70_000]), st.sampled_from([2, 3, 12]), st.sampled_from(["gini", "entropy"]))
def test_a_histogram_never_rules_out_the_best_threshold(seed, n_rows, n_classes, criterion):
    rng = np.random.default_rng(seed)
    x = rng.exponential(size=n_rows).round(rng.choice([2, 12]))
    y = rng.integers(0, n_classes, n_rows)
    y[x < rng.choice([0, 10 / n_rows, 1])] = 0  # the best threshold is in noise, in the first bin, or in the middle
    x *= rng.choice([-1, 1])
    x[rng.random(n_rows) < rng.choice([0, 0.1])] = np.nan
    y[:n_classes] = np.arange(n_classes)
    weights = rng.lognormal(sigma=rng.choice([0, 1, 3]), size=n_rows)
    forest = RandomForestClassifier(1, bootstrap=False, max_depth=1, criterion=criterion).fit(x[:, None], y, weights)
    tree = DecisionTreeClassifier(max_depth=1, criterion=criterion).fit(x[:, None], y, weights)
    for nodes in (forest.estimators_[0].tree_, tree.tree_):
        found = nodes.impurity[1:] @ nodes.weighted_n_node_samples[1:]
        assert found == pytest.approx(least_risk(x, y, weights, criterion), rel=1e-10, abs=1e-9)
