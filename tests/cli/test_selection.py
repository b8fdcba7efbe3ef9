"""Tests of the commands that select a model, set its decision rule, and inspect or explain it."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastclf
from tests.samples import mixed_table

ROWS = "rows.csv", "--target", "grade"


@pytest.fixture(autouse=True)
def rows(cli):
    X, y = mixed_table(n_classes=2)
    X.assign(grade=y).to_csv("rows.csv", index=False)
    return X.assign(grade=y)


def predictions(cli, *arguments):
    return pd.read_csv(io.StringIO(cli("predict", "m.fclf", "rows.csv", *arguments).out))


def evaluation(cli, *arguments):
    return json.loads(cli("evaluate", "m.fclf", "rows.csv", "--json", *arguments).out)


def test_compare_saves_the_winner_refitted(cli):
    leaderboard = json.loads(cli("compare", *ROWS, "--json", "-o", "m.fclf").out)
    cli("fit", *ROWS, "--model", leaderboard["best"], "-o", "plain.fclf")
    assert len(leaderboard["results"]) == 9
    assert cli("predict", "m.fclf", "rows.csv").out == cli("predict", "plain.fclf", "rows.csv").out


@pytest.mark.parametrize(("flag", "description"), [("--group", "by group"), ("--time", "by time")])
def test_a_column_can_set_the_folds(cli, rows, flag, description):
    rows.assign(day=[f"{1 + i % 28}/01/2024" for i in range(len(rows))]).to_csv("rows.csv", index=False)
    assert description in cli("compare", *ROWS, flag, "day", "--model", "lda,tree", "-o", "m.fclf").out
    assert "day" not in fastclf.load("m.fclf").feature_names_in_


def test_tune_takes_a_grid_beside_fixed_settings(cli):
    arguments = "--model", "knn", "--grid", "n_neighbors=3..9", "--set", "weights=distance", "--score", "auc"
    leaderboard = json.loads(cli("tune", *ROWS, *arguments, "--json", "-o", "m.fclf").out)
    model = fastclf.load("m.fclf")
    assert (len(leaderboard["results"]), leaderboard["score"]) == (8, "auc")
    assert (model.n_neighbors, model.weights) == (leaderboard["best_settings"]["n_neighbors"], "distance")


@pytest.mark.parametrize(
    "rule", [("--threshold", 0.2), ("--loss", "fn=4"), ("--loss", "b:a=4"), ("--loss", "[[0,1],[4,0]]")]
)
def test_predict_obeys_a_decision_whether_it_is_saved_or_given(cli, rule):
    cli("fit", *ROWS, *rule, "-o", "m.fclf")
    saved = predictions(cli)
    assert (saved["prediction"] == np.where(saved["p_b"] > 0.2, "b", "a")).all()
    cli("decide", "m.fclf", "-o", "m.fclf")
    assert (predictions(cli)["prediction"] == np.where(saved["p_b"] > 0.5, "b", "a")).all()
    assert predictions(cli, *rule).equals(saved)


def test_a_threshold_is_chosen_on_validation_rows(cli):
    assert "validation rows: recall 0.9" in cli("fit", *ROWS, "--sensitivity", 0.9, "-o", "m.fclf").err
    assert fastclf.load("m.fclf").threshold_ < 0.45
    cli("decide", "m.fclf", "rows.csv", "--precision", 0.9, "--positive", "A", "-o", "m.fclf")
    result = evaluation(cli)
    assert result["positive"] == "a"
    assert result["ppv"] >= 0.9


def test_a_requirement_that_is_not_met_exits_with_6_after_the_results(cli):
    cli("fit", *ROWS, "-o", "m.fclf")
    auc = evaluation(cli)["auc"]
    cli("evaluate", "m.fclf", "rows.csv", "--require", f"auc>={auc}", "--require", "log_loss<1")
    failed = cli("evaluate", "m.fclf", "rows.csv", "--require", f"auc>{auc}", "--report", "r.html", code=6)
    assert "not met" in failed.err
    assert "accuracy" in failed.out
    assert Path("r.html").exists()
    cli("evaluate", "m.fclf", "rows.csv", "--require", "auc", code=2)


def test_explain_counts_rows_from_one(cli, rows):
    cli("fit", *ROWS, "--model", "knn", "-o", "m.fclf")
    found = json.loads(cli("explain", "m.fclf", "rows.csv", "--row", 7, "--json").out)
    assert (found["neighbours"][0]["row"], found["values"]["count"]) == (7, rows["count"][6])
    assert "300" in cli("explain", "m.fclf", "rows.csv", "--row", 301, code=2).err


def test_inspect_and_fit_warn_of_an_identifier_and_of_target_leakage(cli, rows):
    rows.assign(id=range(len(rows)), verdict=rows["grade"] + "!").to_csv("rows.csv", index=False)
    for printed in (cli("inspect", *ROWS).out, cli("fit", *ROWS, "-o", "m.fclf").err):
        assert '"id" looks like an identifier' in printed
        assert '"verdict" predicts the target almost perfectly' in printed
    assert "warning" not in cli("fit", *ROWS, "--drop", "id,verdict", "-o", "m.fclf").err
    assert len(json.loads(cli("inspect", "rows.csv", "--json").out)["columns"]) == 7


@pytest.mark.parametrize(
    ("name", "options", "min_accuracy"),
    [
        ("adult_test.csv.gz", ["--target", "income"], 0.84),
        ("titanic.csv", ["--target", "Survived", "--drop", "PassengerId,Name,Ticket,Cabin"], 0.79),
        ("letter.csv.gz", ["--target", "letter"], 0.94),
    ],
)
def test_three_commands_lead_from_a_raw_file_to_an_understood_model(cli, public_data, name, options, min_accuracy):
    data = public_data / name
    leaderboard = json.loads(cli("compare", data, *options, "--json").out)
    assert [result["error"] for result in leaderboard["results"]] == [None] * 9
    fewer_trees = ("--set", "n_estimators=30") if leaderboard["best"] == "forest" else ()
    tuned = json.loads(
        cli("tune", data, *options, *fewer_trees, "--model", leaderboard["best"], "--json", "-o", "m.fclf").out
    )
    assert min(leaderboard["results"][0]["mean"], tuned["results"][0]["mean"]) > min_accuracy
    assert "Row 1" in cli("explain", "m.fclf", data).out
    cli("evaluate", "m.fclf", data, "--report", "report.html", "--require", f"accuracy>{min_accuracy}")
