import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import tree as theirs

import fastclf
from fastclf import DecisionTreeClassifier
from fastclf.errors import ParameterError, UnseenCategoryWarning
from tests.samples import mixed_table, numeric_table, seeds

OBJECTS = pd.DataFrame(
    [("blue", shape, size, "yes") for shape, size in [("square", 10), ("circle", 25), ("star", 2), ("ellipse", 14)]]
    + [("red", "ellipse", 5, "yes"), ("red", "ellipse", 5, "no"), ("red", "star", 3, "no"), ("red", "square", 8, "no")]
    + [(colour, "circle", size, "yes") for colour, size in [("green", 1), ("yellow", 4), ("green", 7), ("yellow", 9)]]
    + [(("green", "yellow")[size % 2], "circle", size, "no") for size in (10, 13, 16, 21, 30)],
    columns=["colour", "shape", "size", "label"],
)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_the_seventeen_objects_get_their_five_probabilities(criterion):
    X, y = OBJECTS.drop(columns="label"), OBJECTS["label"]
    model = DecisionTreeClassifier(criterion=criterion).fit(X, y)
    assert model.predict_proba(X)[:, 1].tolist() == [1] * 4 + [0.5] * 2 + [0] * 2 + [1] * 4 + [0] * 5
    assert "|   colour in {blue}: 4/4 yes" in model.export_text().splitlines()
    assert model.set_params(smoothing=1).fit(X, y).predict_proba(X[:1]).tolist() == [[1 / 6, 5 / 6]]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 3, "min_samples_leaf": 20},
        {"min_samples_split": 0.1, "min_samples_leaf": 40},
        {"min_weight_fraction_leaf": 0.03},
        {"min_impurity_decrease": 0.004},
        {"ccp_alpha": 0.003, "min_samples_leaf": 25},
    ],
    ids=str,
)
def test_without_ties_the_tree_is_scikit_learns(n_classes, criterion, is_weighted, options):
    X, y = numeric_table(1, 3000, 4, n_classes)
    X, weights = X.astype("f4"), np.random.default_rng(0).exponential(size=len(y)) if is_weighted else None
    ours = DecisionTreeClassifier(criterion=criterion, **options).fit(X, y, weights)
    expected = theirs.DecisionTreeClassifier(criterion=criterion, random_state=0, **options).fit(X, y, weights)
    for name in ours.tree_.keys() - {"missing_go_to_left"}:
        np.testing.assert_allclose(ours.tree_[name], getattr(expected.tree_, name), atol=1e-11, err_msg=name)
    np.testing.assert_allclose(ours.feature_importances_, expected.feature_importances_, atol=1e-12)
    np.testing.assert_array_equal(ours.apply(X), expected.apply(X))
    assert (ours.decision_path(X) != expected.decision_path(X)).nnz == 0


def test_best_first_growth_missing_values_and_the_pruning_path_are_scikit_learns():
    X, y = numeric_table(2, 3000, 4)
    X, weights = X.astype("f4"), np.random.default_rng(0).exponential(size=len(y))
    X[::7, 1] = np.nan
    models = [
        tree(max_leaf_nodes=25).fit(X, y, weights) for tree in (DecisionTreeClassifier, theirs.DecisionTreeClassifier)
    ]
    np.testing.assert_allclose(*(model.predict_proba(X) for model in models))
    paths = [model.cost_complexity_pruning_path(X, y, weights) for model in models]
    np.testing.assert_allclose(*([path.ccp_alphas, path.impurities] for path in paths), atol=1e-12)
    sizes = [
        DecisionTreeClassifier(max_leaf_nodes=25, ccp_alpha=a).fit(X, y, weights).get_n_leaves()
        for a in paths[0].ccp_alphas
    ]
    assert sizes == sorted({25, *sizes, 1}, reverse=True)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([20250311, 20250311, 20250312, 20250312], [0, 0, 1, 1]),
        ([1e308, 1.6e308], [0, 1]),
        ([-1.7e308, 1.7e308], [0, 1]),
        ([1 + 2**-52, 1 + 2**-51], [0, 1]),
        ([0, 5e-324], [0, 1]),
        (np.array([16777215, 16777216], "f4"), [0, 1]),
    ],
)
def test_any_two_numbers_are_told_apart_by_a_finite_threshold(x, y):
    model = DecisionTreeClassifier().fit(np.array(x)[:, None], y)
    assert model.predict(np.array(x)[:, None]).tolist() == y
    assert np.isfinite(model.tree_.threshold).all()


def test_of_two_identical_columns_the_first_is_always_used():
    X, y = mixed_table()
    twice = pd.concat([X, X.add_suffix(" again")], axis=1)
    for weights in (None, np.random.default_rng(0).random(len(y))):
        assert DecisionTreeClassifier().fit(twice, y, weights).tree_.feature.max() < 4


def test_missing_values_are_split_off_or_go_the_better_way_or_with_the_most_weight():
    def rules(x, y):
        model = DecisionTreeClassifier().fit(np.c_[x], y)
        assert model.predict(np.c_[x]).tolist() == y
        return model.export_text(), model.predict([[np.nan], [1e300]]).tolist()

    assert rules([7, np.nan, 7, np.nan], [0, 1, 0, 1]) == (
        "all rows: 2/4 0\n|   x0 is not missing: 2/2 0\n|   x0 is missing: 2/2 1",
        [1, 0],
    )
    assert "x0 <= 1.5 or missing: 2/2 0" in rules([1, np.nan, 2, 3], [0, 0, 1, 1])[0]
    assert rules([1, 2, 3], [0, 0, 1])[1] == [0, 1]


@pytest.mark.parametrize("missing_label", [0, 1])
def test_an_unseen_level_goes_the_way_of_the_missing_values(missing_label):
    model = DecisionTreeClassifier().fit([["a"], ["a"], ["a"], ["b"], [None]], [0, 0, 0, 1, missing_label])
    with pytest.warns(UnseenCategoryWarning):
        assert model.predict([["new"], [None]]).tolist() == [missing_label] * 2


def test_one_split_separates_any_set_of_levels():
    levels = np.array(list("abcdef") * 5)
    model = DecisionTreeClassifier().fit(levels[:, None], np.isin(levels, list("acf")))
    assert model.get_n_leaves() == 2
    assert "in {a, c, f}" in model.export_text() or "in {b, d, e}" in model.export_text()


@pytest.mark.parametrize("n_classes", [2, 5])
def test_thousands_of_levels_need_a_leaf_for_each_class(n_classes):
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 5000, 40_000)
    y = rng.integers(0, n_classes, 5000)[levels]
    model = DecisionTreeClassifier(categorical_features=[0]).fit(levels[:, None], y)
    assert (model.get_n_leaves(), model.score(levels[:, None], y)) == (n_classes, 1)


def test_depth_has_no_limit(tmp_path):
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    DecisionTreeClassifier(ccp_alpha=1e-12).fit(X, y).save(tmp_path / "model")
    model = fastclf.load(tmp_path / "model")
    assert (model.get_depth(), model.score(X, y), model.decision_path(X[-1:]).nnz) == (2999, 1, 3000)
    assert "(depth 2999)" in model.export_text()
    assert model.export_graphviz().count("->") == 2 * 2999


@given(seeds, st.sampled_from(["gini", "entropy"]), st.sampled_from([1e-200, 1, 1e200]))
def test_a_weight_is_as_good_as_repeats_in_any_order_and_unit(seed, criterion, unit):
    rng, (X, y) = np.random.default_rng(seed), numeric_table(seed, 100, 3, 2 + seed % 2)
    weights, model = rng.integers(1, 4, len(y)), DecisionTreeClassifier(criterion=criterion)
    rows = rng.permutation(np.arange(len(y)).repeat(weights))
    np.testing.assert_allclose(
        model.fit(X, y, weights * unit).predict_proba(X + 0.1), model.fit(X[rows], y[rows]).predict_proba(X + 0.1)
    )


@pytest.mark.quick_sample(every=3)
@pytest.mark.parametrize("options", [{}, {"max_features": 2, "criterion": "entropy"}, {"max_leaf_nodes": 40}], ids=str)
def test_the_tree_is_the_same_for_any_thread_count(options):
    X, y = mixed_table(n_rows=70_000)
    trees = {DecisionTreeClassifier(n_jobs=n_jobs, **options).fit(X, y).export_text() for n_jobs in (1, 2, 5)}
    assert len(trees) == 1


def test_drawn_columns_follow_the_seed_and_are_never_constant():
    X, y = numeric_table()
    X = np.c_[np.zeros((len(y), 20)), X]
    models = [DecisionTreeClassifier(max_features=1, random_state=seed).fit(X, y) for seed in (0, 0, 1)]
    assert models[0].export_text() == models[1].export_text() != models[2].export_text()
    assert [model.score(X, y) for model in models] == [1, 1, 1]


def test_a_tree_with_nothing_to_split_on_gives_the_priors():
    model = DecisionTreeClassifier(ccp_alpha=0.1).fit([[1, "a", None]] * 4, [0, 0, 0, 1])
    assert model.predict_proba([[5, "a", 2]]).tolist() == [[0.75, 0.25]]
    assert model.feature_importances_.tolist() == [0, 0, 0]
    assert "all rows: 3/4 0" in str(model.summary())


def test_rules_show_dates_as_dates():
    X = pd.DataFrame({"day": pd.to_datetime(["2024-03-01", "2024-03-03"])})
    assert "day <= 2024-03-02: 1/1 a" in DecisionTreeClassifier().fit(X, ["a", "b"]).export_text()


AWKWARD = pd.DataFrame({'a"]; 7 -> 8 [x="\\': ["<b>, \\N &lt;\n", "plain", "plain"]}), ['"yes"', "no", "no"]


def test_names_stay_text():
    model = DecisionTreeClassifier().fit(*AWKWARD)
    assert '0 -> 1 [label=" a\\"]; 7 -> 8 [x=\\"\\\\ in {\\"<b>, \\\\N &amp;lt;\\\\n\\"} "];' in model.export_graphviz()
    assert "<b>" not in model.summary()._repr_html_()
    assert len(model.export_text().splitlines()) == 3


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_the_names_as_they_are():
    model = DecisionTreeClassifier().fit(*AWKWARD)
    graph = json.loads(
        subprocess.run(
            ["dot", "-Tjson"], input=model.export_graphviz(), text=True, capture_output=True, check=True
        ).stdout
    )
    drawn = [part["text"].strip() for edge in graph["edges"] for part in edge["_ldraw_"] if "text" in part]
    assert drawn == [line.removeprefix("|   ").rpartition(": ")[0] for line in model.export_text().splitlines()[1:]]


def test_the_command_line_fits_describes_and_draws_a_tree(cli):
    OBJECTS.to_csv("objects.csv", index=False)
    cli("fit", "objects.csv", "--target", "label", "--model", "tree", "-o", "model.fclf")
    assert "colour in {blue}: 4/4" in cli("describe", "model.fclf").out
    assert cli("describe", "model.fclf", "--dot").out == fastclf.load("model.fclf").export_graphviz()
    assert json.loads(cli("evaluate", "model.fclf", "objects.csv", "--json").out)["accuracy"] == 16 / 17


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "mse"},
        {"max_depth": 0},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.5},
        {"min_weight_fraction_leaf": 0.6},
        {"max_features": "all"},
        {"max_leaf_nodes": 1},
        {"ccp_alpha": -1},
        {"smoothing": -1},
        {"splitter": "random"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        DecisionTreeClassifier(**options).fit(*numeric_table())


@pytest.mark.parametrize(
    "options", [{}, {"smoothing": 0.5, "max_features": 2, "criterion": "entropy", "random_state": 0}]
)
def test_a_tree_of_many_classes_is_the_same_when_few_counts_may_be_dense(monkeypatch, options):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(1500, 3)), rng.integers(300, size=1500), rng.random(1500)
    whole = DecisionTreeClassifier(**options).fit(X, y, weights)
    expected = whole.export_text(), whole.predict_proba(X).tolist(), whole.feature_importances_.tolist()
    monkeypatch.setattr("fastclf.models.tree.class_counts.MAX_DENSE_CELLS", 2000)
    in_parts = DecisionTreeClassifier(**options).fit(X, y, weights)
    assert (
        in_parts.export_text(),
        in_parts.predict_proba(X).tolist(),
        in_parts.feature_importances_.tolist(),
    ) == expected


def test_the_guard_keeps_a_column_of_names_out_of_the_tree():
    X, y = mixed_table()
    named = X.assign(name=[f"person {i}" for i in range(len(y))])
    assert DecisionTreeClassifier().fit(named, y).feature_importances_[-1] > 0.5
    guarded = DecisionTreeClassifier(min_samples_level="auto").fit(named, y)
    assert guarded.export_text() == DecisionTreeClassifier().fit(X, y).export_text()
