import json
import warnings

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import ttest_rel
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

import fastclf
from fastclf.errors import DataError, DataWarning, FitWarning, ParameterError
from fastclf.estimators.presets import preset
from fastclf.registry import PRESETS
from fastclf.selection import duration
from fastclf.selection.folds import Folds
from tests.samples import mixed_table


def test_every_model_scores_as_in_scikit_learn_cross_validation_on_the_same_folds():
    X, y = mixed_table()
    board = fastclf.compare(X, y, seed=3)
    folds = StratifiedKFold(5, shuffle=True, random_state=3)
    assert [trial.name for trial in board.trials] == [*PRESETS, "baseline"]
    for trial in board.trials:
        model = preset(trial.name) if trial.name in PRESETS else DummyClassifier()
        expected = cross_val_score(model, X, y, cv=folds)
        assert (trial.mean("accuracy"), trial.spread("accuracy")) == pytest.approx((expected.mean(), expected.std()))
    assert board.best.mean("accuracy") == max(trial.mean("accuracy") for trial in board.trials)
    np.testing.assert_array_equal(
        board.best_estimator.predict_proba(X), preset(board.best.name).fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas, pa.table])
def test_any_table_can_name_its_target(convert):
    X, y = mixed_table()
    board = fastclf.compare(convert(X.assign(grade=y)), "grade", ["lda"])
    assert board.best.scores == fastclf.compare(X, y, ["lda"]).best.scores
    assert board.best_estimator.fitted_.target == "grade"


def test_a_model_that_fails_shows_its_reason_and_is_not_ranked():
    board = fastclf.compare(*mixed_table(), {"greedy": fastclf.KNeighborsClassifier(1000), "lda": "lda"})
    assert [trial.name for trial in board.ranked] == ["lda", "baseline"]
    assert "greedy failed" in str(board)
    failed = json.loads(json.dumps(board.as_dict(), allow_nan=False))["results"][-1]
    assert (failed["rank"], failed["mean"]) == (None, None)
    assert "n_neighbors" in failed["error"]


def test_a_loss_ranks_the_models_and_stays_with_the_best():
    board = fastclf.compare(*mixed_table(n_classes=2), ["logistic", "tree"], loss={"fn": 4})
    assert board.best.mean("loss") == min(trial.mean("loss") for trial in board.trials)
    assert board.best_estimator.threshold_ == 0.2


def test_a_group_stays_in_one_fold_and_its_column_is_not_a_feature():
    X, y = mixed_table()
    folds = Folds.of(
        X.assign(patient=np.arange(len(y)) % 23), y, sample_weight=None, folds=4, groups="patient", time=None, seed=0
    )
    assert sorted(np.concatenate([test for _, test in folds.splits])) == list(range(len(y)))
    for fold in folds:
        assert not set(fold.train.rows % 23) & set(fold.test.rows % 23)
        assert "patient" not in fold.train.frame.names


def test_folds_by_time_learn_only_from_the_past():
    X, y = mixed_table()
    days = np.datetime64("2024-01-01") + np.random.default_rng(0).geometric(0.2, len(y))
    splits = Folds.of(X, y, sample_weight=None, folds=4, groups=None, time=days, seed=0).splits
    assert len(splits) == 4
    assert all(days[train].max() < days[test].min() for train, test in splits)


def test_a_class_missing_from_a_training_fold_warns_and_is_still_scored():
    X, y = mixed_table()
    y[0] = "aa"
    with pytest.warns(DataWarning, match='"aa"'):
        assert fastclf.compare(X, y, ["logistic"]).best.mean("accuracy") > 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": 1}, "folds"),
        ({"models": ["boosting"]}, "boosting"),
        ({"score": "speed"}, "speed"),
        ({"groups": "ripe"}, "2 group"),
        ({"time": "size"}, "no time"),
        ({"groups": "count", "time": "count"}, "not by both"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ParameterError, DataError), match=message):
        fastclf.compare(*mixed_table(), **arguments)


def test_an_identifier_keeps_lda_and_qda_out_unless_they_are_named():
    rng = np.random.default_rng(0)
    X = {"id": [f"c{i}" for i in range(510)], "x": rng.normal(size=510)}
    with pytest.warns(DataWarning, match="identifier"):
        board = fastclf.compare(X, np.arange(510) % 2, folds=2)
    assert {trial.name for trial in board.trials if trial.failure} == {"lda", "qda"}
    assert 'The 510 levels of "id"' in str(board)
    with pytest.warns(DataWarning, match="identifier"):
        assert fastclf.compare(X, np.arange(510) % 2, ["lda"], folds=2).trials[0].failure is None


def test_a_lead_is_within_the_noise_by_the_corrected_t_test():
    X, y = mixed_table()
    board = fastclf.compare(X, y, ["logistic", "lda", "tree"])
    best = board.best.scores["accuracy"]
    expected = []
    for trial in board.ranked[1:]:
        t = ttest_rel(best, trial.scores["accuracy"]).statistic / np.sqrt(
            1 + 5 / 4
        )  # the variance grows by k / (k - 1)
        if not abs(t) > 2.776:
            expected.append(trial.name)
    assert [trial.name for trial in board.within_noise] == expected
    assert expected
    assert "baseline" not in expected
    assert f"The lead of {board.best.name} over {expected[0]}" in str(board)
    assert [row["model"] for row in board.as_dict()["results"] if row["within_noise"]] == expected
    assert "noise" not in str(fastclf.compare(X, y, ["logistic"]))


def test_a_slow_comparison_says_so_before_it_starts(monkeypatch):
    monkeypatch.setattr(duration, "NANOSECOND", 1e-4)
    monkeypatch.setattr(duration, "thread_count", lambda: 2)
    X, y = mixed_table(n_rows=3000)
    steps = []
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(FitWarning, match=r"forest is the slowest.*--sample 1000"),
    ):
        fastclf.compare(X, y, progress=lambda *step: steps.append(step))
    assert not steps


def test_the_additive_model_is_left_out_without_numbers_and_skipped_with_very_many():
    X, y = mixed_table()
    few = {"folds": 2}
    assert "gam" not in [trial.name for trial in fastclf.compare(X.select_dtypes(exclude="number"), y, **few).trials]
    wide = fastclf.compare(np.random.default_rng(0).normal(size=(20, 201)), np.arange(20) % 2, **few)
    assert "gam failed: A curve for each of 201 columns" in str(wide)
