"""Ways in which a score, a requirement or a decision could quietly mislead."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit
from sklearn.tree import DecisionTreeClassifier

import fastclf
from fastclf import metrics
from fastclf.cli.settings import build_grid
from fastclf.errors import DataWarning, FitWarning, ParameterError
from fastclf.metrics.decision import Decision
from tests.samples import mixed_table

X, y = mixed_table(n_classes=2)


def test_a_setting_that_predicts_no_positives_in_most_folds_does_not_win():
    rng = np.random.default_rng(1)
    features = rng.normal(size=(1500, 3))
    rng.normal(size=1500)  # Skip these draws: the assertions depend on the noise that follows.
    labels = features[:, 0] + 1.5 * rng.normal(size=1500) > 2.8
    board = fastclf.tune(features, labels, "knn", {"n_neighbors": [1, 25]}, score="precision")
    first, last = board.ranked
    assert (first.settings, last.mean("ppv")) == ({"n_neighbors": 1}, 1)
    assert "From rank 2 on, ppv is undefined in some folds" in str(board)


def test_a_constant_model_fails_a_requirement_on_its_undefined_macro_precision():
    result = metrics.evaluate([0] * 90 + [1] * 5 + [2] * 5, [[0.8, 0.1, 0.1]] * 100)
    assert result.shortfalls("precision>=0.85") == ["ppv >= 0.85 is not met: it is undefined"]
    with pytest.raises(ParameterError, match="no costs"):
        result.shortfalls("loss<=0.5")


def test_costs_follow_the_positive_class_that_was_named_before():
    model = fastclf.LogisticRegression().fit(X, y).set_decision(positive="a").set_decision(loss={"fn": 5})
    assert model.fitted_.decision.losses.tolist() == [[0, 5], [1, 0]]
    assert model.evaluate(X.assign(grade=y), "grade").as_dict()["decision"]["positive"] == "a"
    assert "least expected loss" in str(model.explain(X))


def test_an_exact_tie_in_expected_loss_goes_to_the_first_class():
    for k in range(2, 21):
        for votes in range(1, k):
            decision = Decision.of([0, 1], loss={"fp": votes, "fn": k - votes})
            tied = [k - votes, votes]
            just_above = [k - votes - 1e-9, votes + 1e-9]
            assert decision.decide(np.array([tied, just_above]) / k).tolist() == [0, 1]


def test_the_threshold_is_printed_without_rounding():
    assert float(Decision(1, 2 / 3).describe([0, 1]).split()[-3]) == 2 / 3


def test_a_threshold_that_predicts_every_row_as_positive_warns():
    model = fastclf.KNeighborsClassifier(1).fit([[0], [9]], [0, 1])
    with pytest.warns(FitWarning, match="every row as positive"):
        model.choose_threshold([[0], [1], [9]], [0, 1, 1], sensitivity=1)


def test_compare_warns_of_leakage_and_of_costs_that_the_best_model_ignores():
    with pytest.warns(DataWarning, match='"copy" predicts the target'):
        fastclf.compare(X.assign(copy=y), y, ["tree"])
    board = fastclf.compare(X[["count"]], y, [DecisionTreeClassifier()], loss={"fn": 3})
    with pytest.warns(FitWarning, match="ignores the loss"):
        assert isinstance(board.best_estimator, DecisionTreeClassifier)


def test_a_copy_of_a_rare_target_and_an_id_with_a_repeat_are_found():
    rare = np.arange(1000) % 100 == 0
    table = pd.DataFrame({"copy": rare * 1, "id": np.r_[:999, 5], "y": rare})
    assert [(c.gives_away_target, c.looks_like_identifier) for c in fastclf.inspect(table, "y").columns] == [
        (True, False),
        (False, True),
    ]


def test_probability_columns_are_matched_to_classes_by_name():
    truth = ["died", "lived", "lived"]
    table = pd.DataFrame({"lived": [0.1, 0.7, 0.8], "died": [0.9, 0.3, 0.2]})
    assert metrics.evaluate(truth, table).auc == metrics.roc_auc(truth, table) == 1


def test_folds_may_be_listed_but_no_splitter_can_order_by_time():
    assert len(fastclf.compare(X, y, ["lda"], folds=[(range(200), range(200, 300))]).best.scores["auc"]) == 1
    with pytest.raises(ParameterError, match="folds is a number"):
        fastclf.compare(X, y, time="count", folds=TimeSeriesSplit(3))


def test_a_grid_combines_ranges_and_repeated_options():
    assert build_grid(["max_depth=1..3,5,none", "max_depth=9"]) == {"max_depth": [1, 2, 3, 5, None, 9]}
