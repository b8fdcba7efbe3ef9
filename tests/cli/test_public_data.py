"""Scores on public data sets, from the raw files."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fastclf import RandomForestClassifier
from fastclf.errors import UnseenCategoryWarning

TARGETS = {"adult": "income", "letter": "letter", "mushroom": "class", "spambase": "spam"}


@pytest.fixture
def score(cli, public_data):
    """Return a function that fits a model on a data set's training rows, and returns its metrics on the test rows."""

    def score(name, *options):
        if name == "adult":
            train, test = public_data / "adult_train.csv.gz", public_data / "adult_test.csv.gz"
        else:
            rows = pl.read_csv(next(public_data.glob(f"{name}.csv*")), infer_schema=False)
            is_test = np.arange(len(rows)) >= 16_000 if name == "letter" else np.arange(len(rows)) % 5 == 4
            train, test = "train.csv", "test.csv"
            rows.filter(~is_test).write_csv(train)
            rows.filter(is_test).write_csv(test)
        cli("fit", train, "--target", TARGETS[name], "-o", "model.fclf", *options)
        return json.loads(cli("evaluate", "model.fclf", test, "--json").out)

    return score


def test_knn_on_adult(score, cli, public_data):
    result = score("adult", "--model", "knn", "--set", "n_neighbors=15")
    assert result["accuracy"] > 0.84
    assert result["auc"] > 0.885
    cli("predict", "model.fclf", public_data / "adult_test.csv.gz", "-o", "scored.csv")
    assert len(Path("scored.csv").read_text().splitlines()) == 1 + 16_281


def test_knn_on_letter(score):
    assert score("letter", "--model", "knn", "--set", "n_neighbors=5")["accuracy"] >= 0.94


def test_knn_on_mushroom(score):
    assert score("mushroom", "--model", "knn", "--set", "metric=hamming")["accuracy"] == 1


@pytest.mark.parametrize(("name", "baseline"), [("adult", 0.8531), ("letter", 0.7730), ("spambase", 0.9217)])
def test_the_default_model_reaches_the_accuracy_of_scikit_learn_with_preprocessing(score, name, baseline):
    assert score(name)["accuracy"] >= baseline - 0.003


@pytest.mark.parametrize(
    ("model", "name", "baseline"),
    [
        *(("naive-bayes", *pair) for pair in zip(TARGETS, [0.8312, 0.6252, 0.9618, 0.8120], strict=True)),
        *(("lda", *pair) for pair in zip(TARGETS, [0.8437, 0.6883, 0.9994, 0.8891], strict=True)),
        ("qda", "letter", 0.8748),
        ("qda", "spambase", 0.8065),
    ],
)
def test_the_generative_models_reach_scikit_learns_accuracy(score, cli, model, name, baseline):
    assert score(name, "--model", model)["accuracy"] >= baseline - 0.005
    assert json.loads(cli("describe", "model.fclf", "--json").out)["tables"][1]["rows"]


def test_a_tree_of_depth_8_on_adult(score):
    assert score("adult", "--model", "tree", "--set", "max_depth=8", "--set", "ccp_alpha=0")["accuracy"] >= 0.857


@pytest.mark.parametrize(("name", "baseline"), [("adult", 0.8565), ("letter", 0.6090), ("spambase", 0.9141)])
def test_the_default_tree_is_as_good_as_scikit_learns_of_depth_8(score, name, baseline):
    assert score(name, "--model", "tree")["accuracy"] >= baseline - 0.005


def test_the_forest_on_adult_and_letter(score):
    adult = score("adult", "--model", "forest")
    assert adult["accuracy"] >= 0.86
    assert adult["auc"] >= 0.912
    assert score("letter", "--model", "forest")["accuracy"] >= 0.955


def test_a_random_column_of_5000_levels_costs_the_forest_little_on_adult(public_data):
    train, test = (pl.read_csv(public_data / f"adult_{part}.csv.gz") for part in ("train", "test"))
    rng = np.random.default_rng(0)
    noisy = [rows.with_columns(noise=rng.integers(0, 5000, len(rows)).astype(str)) for rows in (train, test)]
    clean_score = RandomForestClassifier().fit(train, "income").score(test, "income")
    with pytest.warns(UnseenCategoryWarning):
        assert RandomForestClassifier().fit(noisy[0], "income").score(noisy[1], "income") >= clean_score - 0.005


def test_the_additive_model_on_adult(score):
    assert score("adult", "--model", "gam")["auc"] >= 0.914


@pytest.mark.parametrize("dropped", [(), ("--drop", "PassengerId,Name,Ticket,Cabin")])
def test_the_presets_give_better_probabilities_than_the_baseline_on_titanic(cli, public_data, dropped):
    models = "--model", "tree,knn,forest,gam"
    board = json.loads(
        cli("compare", public_data / "titanic.csv", "--target", "Survived", *models, *dropped, "--json").out
    )
    assert max(board["results"], key=lambda result: result["log_loss"])["model"] == "baseline"
