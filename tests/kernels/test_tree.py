"""Every node of a grown tree against an oracle that tries every split."""

from itertools import compress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastclf import DecisionTreeClassifier
from fastclf.data.schema import Schema
from fastclf.models.tree import columns
from fastclf.reference import tree as oracle
from tests.samples import seeds


def table(rng, n_rows, dtype):
    draws = [
        lambda: rng.normal(size=n_rows).astype(dtype),
        lambda: rng.integers(-2, 3, n_rows) * np.array([-1, 1], dtype)[rng.integers(0, 2, n_rows)],
        lambda: np.where(rng.random(n_rows) < 0.3, np.nan, rng.integers(0, 9, n_rows)).astype(dtype),
        lambda: np.r_[-1e30, 1 + rng.integers(0, 20, n_rows - 1) * np.finfo(dtype).eps].astype(dtype),
        lambda: rng.choice(list("abcde"), n_rows),
    ]
    return pd.DataFrame(
        {f"c{j}": draws[kind]() for j, kind in enumerate(rng.integers(0, len(draws), rng.integers(1, 4)))}
    )


@settings(max_examples=4 * settings().max_examples)
@given(
    seeds,
    st.sampled_from([4, 20, 90]),
    st.sampled_from([2, 2, 4]),
    st.sampled_from(["gini", "gini", "entropy"]),
    st.sampled_from([1, 1, 3]),
    st.sampled_from(["f4", "f8"]),
)
def test_every_split_is_the_best_and_every_row_walks_to_its_leaf(seed, n_rows, n_classes, criterion, min_rows, dtype):
    rng = np.random.default_rng(seed)
    X, y = table(rng, n_rows, dtype), rng.permutation(np.arange(n_rows) % n_classes)
    weights = [np.ones(n_rows), np.ones(n_rows), rng.integers(1, 4, n_rows) / 10][rng.integers(3)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "BLOCK_CELLS", rng.choice([1, 1 << 19]))  # a group for each column, or one for all
        model = DecisionTreeClassifier(criterion=criterion, min_samples_leaf=min_rows, max_depth=4).fit(X, y, weights)
    nodes, passes, depths = model.tree_, model.decision_path(X).toarray().T > 0, {0: 0}
    examples = list(zip(X.astype(object).to_numpy().tolist(), y.tolist(), weights.tolist(), strict=True))
    np.testing.assert_allclose(
        nodes.value[:, 0] * nodes.weighted_n_node_samples[:, None], passes @ (np.eye(n_classes)[y].T * weights).T
    )
    for node, (left, right) in enumerate(zip(nodes.children_left, nodes.children_right, strict=True)):
        own = [examples[i] for i in np.flatnonzero(passes[node])]
        best = (
            oracle.best_split(own, criterion, min_rows) if depths[node] < 4 and len(set(y[passes[node]])) > 1 else None
        )
        assert (best is None) == (left < 0)
        if best is not None:
            depths[left] = depths[right] = depths[node] + 1
            assert nodes.impurity[[left, right]] @ nodes.weighted_n_node_samples[[left, right]] == pytest.approx(
                best[0]
            )
            assert nodes.feature[node] == best[1]
            assert np.isnan(nodes.threshold[node]) or passes[left, passes[node]].tolist() == best[2]


@given(seeds, st.sampled_from(["gini", "entropy"]))
@settings(max_examples=6)
def test_the_order_of_rates_finds_the_best_of_many_levels_for_two_classes(seed, criterion):
    rng = np.random.default_rng(seed)
    levels, y = rng.integers(0, 11, 80).astype(str).tolist(), rng.integers(0, 2, 80).tolist()
    nodes = DecisionTreeClassifier(criterion=criterion, max_depth=1).fit(np.array(levels)[:, None], y).tree_
    best = oracle.best_split([([level], label, 1.0) for level, label in zip(levels, y, strict=True)], criterion, 1)
    assert nodes.impurity[1:] @ nodes.n_node_samples[1:] == pytest.approx(best[0])


@given(
    seeds,
    st.sampled_from([11, 12, 25]),
    st.sampled_from([3, 4, 8, 12]),
    st.sampled_from(["gini", "entropy"]),
    st.sampled_from([1, 1, 30]),
    st.booleans(),
)
def test_many_levels_and_classes_get_the_best_cut_of_the_heaviest_classes_orders(
    seed, n_levels, n_classes, criterion, min_rows, is_weighted
):
    rng, n_rows = np.random.default_rng(seed), 120
    codes = rng.permutation(np.arange(n_rows) % n_levels)
    y = np.where(rng.random(n_rows) < 0.4, codes % n_classes, rng.integers(0, n_classes, n_rows))
    weights = rng.integers(1, 9, n_rows) / 4 if is_weighted else np.ones(n_rows)  # their sums are exact
    X = np.array([[f"level {code:02}"] for code in codes])
    model = DecisionTreeClassifier(criterion=criterion, max_depth=1, min_samples_leaf=min_rows).fit(X, y, weights)

    examples = list(zip(X.tolist(), y.tolist(), weights.tolist(), strict=True))
    leaves = model.apply(X)
    sides = [list(compress(examples, leaves == leaf)) for leaf in (1, 2)]
    found = oracle.risk(sides[0], criterion) + oracle.risk(sides[1], criterion)
    assert found == pytest.approx(oracle.best_ordered_split(examples, criterion, min_rows, n_orders=8), rel=1e-12)


@given(seeds, st.sampled_from([50, 3000]), st.sampled_from(["f4", "f8"]))
def test_the_sort_keys_hold_each_rows_rank_and_label(seed, n_rows, dtype):
    rng = np.random.default_rng(seed)
    (schema, rows), y = Schema.learn(table(rng, n_rows, dtype)), rng.integers(0, 3, n_rows, np.int32)
    found = columns.SortedColumns(schema, rows, y, 3)
    for sort_keys, values in zip(found.sort_keys, np.c_[rows.numbers, rows.codes].T[found.table_indices], strict=True):
        order = np.argsort(values, kind="stable")
        np.testing.assert_array_equal(sort_keys & 0xFFFFFFFF, order << 2 | y[order])
        np.testing.assert_array_equal(
            *(np.unique(keys, return_inverse=True)[1] for keys in (sort_keys >> 32, values[order]))
        )


def test_labels_that_do_not_fit_beside_the_rows_are_looked_up():
    y = np.arange(2**20 + 1) % 2049  # 21 bits and 12
    model = DecisionTreeClassifier(max_depth=1).fit((y == 7)[:, None] * 1.0, y)
    assert model.predict_proba([[1.0]])[0, 7] == 1
