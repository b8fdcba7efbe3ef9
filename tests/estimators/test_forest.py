import _thread
import itertools
import json
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import fastclf
from fastclf import RandomForestClassifier
from fastclf.core.progress import reporting_to
from fastclf.errors import DataError, FitError, FitWarning, ParameterError
from fastclf.models.forest import fit
from tests.samples import mixed_table, numeric_table

X, y = mixed_table()


def rules(model):
    return [tree.export_text() for tree in model.estimators_]


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced_subsample", "max_leaf_nodes": 20}], ids=str)
def test_the_forest_depends_on_the_seed_and_not_on_the_threads(options):
    forests = [rules(RandomForestClassifier(9, n_jobs=n_jobs, **options).fit(X, y)) for n_jobs in (1, 2, 5)]
    assert forests[0] == forests[1] == forests[2]
    assert len(set(forests[0])) == 9
    assert not set(forests[0]) & set(rules(RandomForestClassifier(9, random_state=1, **options).fit(X, y)))


def test_the_forests_attributes_are_those_of_its_trees():
    model = RandomForestClassifier(7).fit(X, y)
    trees = model.estimators_
    np.testing.assert_allclose(model.predict_proba(X), np.mean([tree.predict_proba(X) for tree in trees], axis=0))
    np.testing.assert_allclose(model.feature_importances_, np.mean([t.feature_importances_ for t in trees], axis=0))
    np.testing.assert_array_equal(model.apply(X), np.column_stack([tree.apply(X) for tree in trees]))
    paths, starts = model.decision_path(X)
    assert (paths[:, starts[3] : starts[4]] != trees[3].decision_path(X)).nnz == 0
    assert set(trees[0].predict(X)) == set(y)


def test_a_warm_start_gives_the_forest_of_one_fit():
    model = RandomForestClassifier(3, warm_start=True).fit(X, y)
    first = model.fitted_.model.trees[0]
    assert rules(model.set_params(n_estimators=8).fit(X, y)) == rules(RandomForestClassifier(8).fit(X, y))
    assert model.fitted_.model.trees[0] is first
    with pytest.warns(FitWarning, match="no new tree"):
        model.fit(X, y)
    with pytest.raises(ParameterError, match="at least the 8"):
        model.set_params(n_estimators=5).fit(X, y)
    with pytest.raises(ParameterError, match="same columns"):
        model.set_params(n_estimators=9).fit(X.iloc[:, 1:], y)


def test_out_of_bag_probabilities_come_from_the_trees_that_did_not_draw_the_row(tmp_path):
    # Every row has a class of its own, so a tree's root shows which rows it drew.
    rows, labels = np.arange(24.0)[:, None], np.arange(24)
    model = RandomForestClassifier(25, oob_score=True).fit(rows, labels)
    is_left_out = np.array([tree.tree_.value[0, 0] == 0 for tree in model.estimators_])[:, :, None]
    by_tree = np.array([tree.predict_proba(rows) for tree in model.estimators_])
    np.testing.assert_allclose(model.oob_decision_function_, (by_tree * is_left_out).sum(0) / is_left_out.sum(0))
    assert (model.oob_score_, model.score(rows, labels)) == (0, 1)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(fastclf.load(tmp_path / "model").oob_decision_function_, model.oob_decision_function_)


def test_the_out_of_bag_score_takes_a_function_and_keeps_the_users_row_numbers():
    weights = np.arange(len(y)) % 5 > 0

    def macro_f1(truth, predicted):
        return f1_score(truth, predicted, average="macro")

    model = RandomForestClassifier(40, oob_score=macro_f1).fit(X, y, weights)
    assert np.isnan(model.oob_decision_function_).all(axis=1).tolist() == (~weights).tolist()
    assert model.oob_score_ == macro_f1(y[weights], model.classes_[model.oob_decision_function_[weights].argmax(1)])
    with pytest.warns(FitWarning, match="drawn by every tree"):
        RandomForestClassifier(2, oob_score=True).fit(X, y)
    assert not hasattr(RandomForestClassifier(2).fit(X, y), "oob_score_")


def root_weights(model):
    return np.array([t.tree_.value[0, 0] * t.tree_.weighted_n_node_samples[0] for t in model.estimators_])


@pytest.mark.parametrize(("max_samples", "n_draws"), [(None, 1000), (0.25, 250), (70, 70), (5000, 5000)])
def test_each_tree_draws_max_samples_rows(max_samples, n_draws):
    model = RandomForestClassifier(3, max_samples=max_samples, criterion="entropy").fit(*numeric_table(0, 1000))
    np.testing.assert_allclose(root_weights(model).sum(axis=1), n_draws)


def test_rows_are_drawn_in_proportion_to_their_weights_and_samples_can_be_balanced():
    rows, labels = np.arange(1000.0)[:, None], np.arange(1000) % 10 == 0
    for options, weights in [({"class_weight": "balanced"}, None), ({}, 1 + 8 * labels)]:
        totals = root_weights(RandomForestClassifier(40, max_depth=1, **options).fit(rows, labels, weights))
        assert totals.mean(axis=0) == pytest.approx([500, 500], abs=10)  # four standard errors
    for bootstrap in (True, False):
        model = RandomForestClassifier(4, class_weight="balanced_subsample", bootstrap=bootstrap).fit(rows, labels)
        np.testing.assert_allclose(root_weights(model), 500)


def test_a_fraction_of_a_small_total_weight_is_pointed_out():
    with pytest.warns(FitWarning, match="draws only 1 of"):
        RandomForestClassifier(2, max_samples=0.5).fit(X, y, np.full(len(y), 1 / len(y)))


def test_rare_levels_do_not_take_over_but_frequent_ones_are_used():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 40, 4000)
    table = pd.DataFrame({"shop": shop, "noise": rng.integers(0, 900, 4000), "size": rng.normal(size=4000)})
    labels = shop % 2 + table["size"] + rng.normal(size=4000) > 0.5
    guarded, unguarded = (
        RandomForestClassifier(10, min_samples_level=rows, categorical_features=[0, 1]).fit(table, labels)
        for rows in ("auto", 1)
    )
    assert guarded.feature_importances_[1] == 0 < guarded.feature_importances_[0]
    assert unguarded.feature_importances_[1] > 0.3


def test_the_guard_lets_rare_levels_through_if_they_predict_the_labels():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 300, 4800)  # 8 training rows each
    table = pd.DataFrame({"shop": shop, "noise": rng.normal(size=4800)})
    labels = (shop % 2 == 0) ^ (rng.random(4800) < 0.05)
    automatic, strict = (
        RandomForestClassifier(30, min_samples_level=rows, min_samples_leaf=5, categorical_features=[0])
        .fit(table[:2400], labels[:2400])
        .score(table[2400:], labels[2400:])
        for rows in ("auto", 30)
    )
    assert automatic > 0.85
    assert strict < 0.55


def test_the_contributions_add_up_to_the_probability():
    model = RandomForestClassifier(10).fit(X.assign(constant=1), y)
    for row in range(8):
        explanation = model.explain(X.assign(constant=1), row, positive="b")
        total = explanation.baseline["base value"] + sum(explanation.contributions.values())
        assert total == pytest.approx(explanation.probabilities["b"], abs=1e-12)
        assert (explanation.contributions["constant"], explanation.log_odds) == (0, None)
    assert 'The probability of "b"' in str(explanation)
    stump = RandomForestClassifier(1, bootstrap=False, max_features=None).fit(
        [[5, 0], [5, 0], [5, 0], [5, 1]], [0] * 3 + [1]
    )
    assert stump.explain([[5, 1]]).as_dict()["contributions"] == {"x1": 0.75, "x0": 0}


def test_a_fit_reports_its_progress(capsys):
    reports = []
    with reporting_to(lambda *report: reports.append(report)):
        RandomForestClassifier(4).fit(X, y)
    assert reports == [(f"{i} of 4 trees", i / 4) for i in (1, 2, 3, 4)]
    RandomForestClassifier(2, verbose=1).fit(X, y)
    assert capsys.readouterr().err == "\r1 of 2 trees\r2 of 2 trees\n"


def test_ctrl_c_stops_every_thread_within_a_tree(monkeypatch):
    finished, check, n_checks = [], fit._ForestGrower._check_stopped, itertools.count()

    def interrupt_soon(grower):
        if next(n_checks) == 0:  # on whichever thread starts a tree first
            _thread.interrupt_main()
        check(grower)

    monkeypatch.setattr(fit._ForestGrower, "_check_stopped", interrupt_soon)
    model, rng = RandomForestClassifier(1000, n_jobs=2), np.random.default_rng(0)
    with reporting_to(lambda *report: finished.append(report)), pytest.raises(KeyboardInterrupt):
        model.fit(rng.random((300_000, 4)), rng.integers(0, 2, 300_000))
    assert not finished
    assert not hasattr(model, "fitted_")


def test_a_forest_that_would_not_fit_in_memory_stops_at_its_first_trees(monkeypatch):
    monkeypatch.setattr(fit, "memory_bytes", lambda: 2e9)
    finished = []
    with reporting_to(lambda *report: finished.append(report)), pytest.raises(FitError, match=r"GB of memory.* 2.0 GB"):
        RandomForestClassifier(300_000).fit(X, y)
    assert not finished


def test_the_command_line_fits_tunes_describes_and_explains_a_forest(cli):
    X.assign(label=y).to_csv("rows.csv", index=False)
    rows = "rows.csv", "--target", "label", "--model", "forest", "--set", "n_estimators=5"
    cli("fit", *rows, "--loss", "a:b=9", "-o", "m.fclf")
    described = json.loads(cli("describe", "m.fclf", "--json").out)
    assert described["facts"]["trees"] == 5
    assert "base value" in cli("explain", "m.fclf", "rows.csv", "--row", 3).out
    cli("predict", "m.fclf", "rows.csv", "-o", "scored.csv")
    assert pd.read_csv("scored.csv")["prediction"].tolist() == fastclf.load("m.fclf").predict(X).tolist()
    assert set(json.loads(cli("tune", *rows, "--json").out)["best_settings"]) == {"max_features", "min_samples_split"}


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"bootstrap": "yes"},
        {"max_samples": 1.5},
        {"max_samples": 10, "bootstrap": False},
        {"oob_score": True, "bootstrap": False},
        {"min_samples_level": 0},
        {"class_weight": "even"},
        {"max_features": 0},
        {"verbose": "no"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        RandomForestClassifier(**options).fit(X, y)


def test_a_warm_start_never_counts_a_trees_own_rows_as_out_of_bag():
    rng = np.random.default_rng(0)
    rows, noise = rng.normal(size=(300, 4)), rng.integers(2, size=300)
    model = RandomForestClassifier(40, warm_start=True, oob_score=True, random_state=np.random.RandomState(0))
    assert model.fit(rows, noise).set_params(n_estimators=45).fit(rows, noise).oob_score_ < 0.6
    for changed in ({"random_state": 1}, {"max_samples": 0.2}, {"class_weight": "balanced"}):
        with pytest.raises(ParameterError, match="which rows the earlier trees drew"):
            deepcopy(model).set_params(n_estimators=50, **changed).fit(rows, noise)
    model.set_params(n_estimators=50, oob_score=False).fit(rows[::-1], noise)
    with pytest.raises(ParameterError, match="which rows the earlier trees drew"):
        model.set_params(n_estimators=55, oob_score=True).fit(rows[::-1], noise)


def test_an_out_of_bag_score_without_one_of_the_classes_is_undefined():
    rows, labels = np.arange(300.0)[:, None], np.where(np.arange(300) % 60, "common", "rare")
    with pytest.warns(FitWarning, match=r'Every row of "rare".*balanced_subsample'):
        assert np.isnan(RandomForestClassifier(oob_score=True, class_weight="balanced").fit(rows, labels).oob_score_)


def test_what_a_forest_cannot_do_is_refused():
    with pytest.raises(ParameterError, match="not against"):
        RandomForestClassifier(2).fit(X, y).explain(X, against="b")
    with pytest.raises(DataError, match="too large to add up"):
        RandomForestClassifier(bootstrap=False).fit(X, y, np.full(len(y), 1e308))
    with pytest.raises(FitError, match="GB of memory"):
        RandomForestClassifier(10**30).fit(X, y)
