import warnings

import numpy as np
import pytest
from sklearn.base import clone

import fastclf
from fastclf.errors import FitWarning, ParameterError
from fastclf.estimators.presets import preset
from fastclf.models.knn.model import KnnModel
from fastclf.registry import PRESETS
from tests.samples import mixed_table


@pytest.mark.quick_sample(every=7)
@pytest.mark.parametrize("model_name", PRESETS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_tuned_scores_equal_those_of_plain_refits(model_name, is_weighted):
    X, y = mixed_table(n_rows=200)
    X["size"] = X["size"].round()  # so that neighbours tie
    options = {"folds": 2, "sample_weight": np.arange(len(y)) % 4 if is_weighted else None}
    model = preset("forest").set_params(n_estimators=10) if model_name == "forest" else model_name
    trials = fastclf.tune(X, y, model, **options).trials[:-1]
    models = [clone(trial.estimator).set_params(**trial.settings) for trial in trials]
    for tuned, refitted in zip(trials, fastclf.compare(X, y, models, **options).trials, strict=False):
        assert tuned.scores["accuracy"] == refitted.scores["accuracy"]
        assert tuned.scores["log_loss"] == pytest.approx(
            refitted.scores["log_loss"], 1e-5 if model_name in ("logistic", "gam") else 1e-12
        )


def test_every_k_comes_from_one_search_in_each_fold(monkeypatch):
    searches = []
    nearest = KnnModel.nearest
    monkeypatch.setattr(KnnModel, "nearest", lambda self, rows, k: searches.append(k) or nearest(self, rows, k))
    fastclf.tune(*mixed_table(), "knn", folds=3)
    assert searches == [50] * 3


def test_a_setting_that_fails_does_not_stop_the_others():
    board = fastclf.tune(*mixed_table(), "knn", {"n_neighbors": [0, 9, 10_000]})
    assert [trial.failure is None for trial in board.trials[:3]] == [False, True, False]
    assert board.best_estimator.n_neighbors == 9


@pytest.mark.parametrize("grid", [{"k": [1]}, {"C": 1}, {"C": []}, {"C": range(1, 10**9)}, {"C": [-1]}])
def test_a_bad_grid_is_refused(grid):
    with pytest.raises(ParameterError):
        fastclf.tune(*mixed_table(), "logistic", grid)


def test_the_estimate_of_a_grids_time_reads_its_settings():
    with warnings.catch_warnings(action="error"), pytest.raises(FitWarning, match="may take about"):
        fastclf.tune(*mixed_table(), "forest", {"n_estimators": np.array([10, 10**9])})
