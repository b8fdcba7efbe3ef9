"""Regression tables, reasons, importance and calibration on the command line."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastclf
from fastclf.io import lines
from tests.estimators.test_regression_tables import ROWS
from tests.samples import messages, mixed_table, sorted_table


def read(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


@pytest.fixture
def orders(cli, monkeypatch):
    """Write a table whose rare class sorts first, to be read in many chunks, and return it."""
    monkeypatch.setattr(lines, "BLOCK_BYTES", 2000)
    X, y = mixed_table(n_rows=500)
    rows = pl.from_pandas(X).with_columns(status=np.where(y == "c", "late", "on_time"))
    rows.write_csv("orders.csv")
    return rows


@pytest.mark.parametrize("more", [(), ("--sample=1000",), ("--recall=0.8",)], ids=["streamed", "sampled", "threshold"])
def test_fit_takes_interactions_reference_levels_and_clusters(cli, monkeypatch, more):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 2000)
    rows = ROWS[["age", "dose", "sex", "site", "binomial"]]
    rows.to_csv("trial.csv", index=False)
    settings = "C=inf", "interactions=sex:age", "interactions=dose:sex", "reference_levels=dose:placebo,sex=m"
    cli(
        "fit",
        "trial.csv",
        "--target=binomial",
        "--cluster-by=site",
        *(f"--set={each}" for each in settings),
        *more,
        "-o",
        "model",
    )
    described = json.loads(cli("describe", "model", "--json").out)
    expected = fastclf.LogisticRegression(
        C=np.inf,
        interactions=[("sex", "age"), ("dose", "sex")],
        reference_levels={"dose": "placebo", "sex": "m"},
        cov_type="cluster",
    ).fit(rows, "binomial", groups="site")
    for found, row in zip(
        described["tables"][0]["rows"], expected.summary().as_dict()["tables"][0]["rows"], strict=True
    ):
        assert found.pop("term") == row.pop("term")
        assert found == pytest.approx(row, rel=1e-5)
    assert described["facts"]["clusters"] == 35
    np.testing.assert_allclose(fastclf.load("model").covariance_, expected.covariance_, rtol=1e-5)


def test_the_summary_and_the_report_give_the_log_odds_of_the_positive_class(cli, orders):
    cli("fit", "orders.csv", "--target=status", "--positive=late", "-o", "late")
    cli("fit", "orders.csv", "--target=status", "-o", "plain")
    late, plain = (json.loads(cli("describe", name, "--json").out)["tables"][0] for name in ("late", "plain"))
    assert late["title"] == 'Log-odds of "late" against "on_time"'
    assert [row["coefficient"] for row in late["rows"]] == [-row["coefficient"] for row in plain["rows"]]
    assert late["title"] in cli("describe", "plain", "--positive=late").out
    cli("evaluate", "plain", "orders.csv", "--positive=late", "--report=page.html")
    assert "Log-odds of &quot;late&quot;" in Path("page.html").read_text("utf-8")
    for command in (("fit", "orders.csv", "--target=status"), ("decide", "plain"), ("predict", "plain", "orders.csv")):
        assert 'If you mean "late"' in cli(*command, "--loss=fn=4", "-o", "out").err
        assert "If you mean" not in cli(*command, "--loss=fn=4", "--positive=late", "-o", "out").err


@pytest.mark.parametrize("name", ["logistic", "gam", "qda", "naive-bayes", "tree"])
def test_reasons_are_the_largest_contributions_toward_the_prediction(cli, orders, name):
    cli("fit", "orders.csv", "--target=status", "--model", name, "--positive=late", "--threshold=0.3", "-o", "model")
    found = read(cli("predict", "model", "orders.csv", "--reasons=3").out)
    assert found.columns[3:] == [f"reason_{rank}{suffix}" for rank in (1, 2, 3) for suffix in ("", "_value")]
    model = fastclf.load("model")
    by_class = {label: model.contributions("orders.csv", positive=label)[:, :-1] for label in model.classes_}
    cells = read(Path("orders.csv").read_text()).fill_null("(missing)")
    for i, row in enumerate(found.iter_rows(named=True)):
        amounts = by_class[row["prediction"]][i]
        for rank, j in enumerate(np.argsort(-amounts, kind="stable")[:3].tolist(), 1):
            expected = (orders.columns[j], cells[i, j].removesuffix(".0").lower()) if amounts[j] > 0 else (None, None)
            value = row[f"reason_{rank}_value"]
            assert (row[f"reason_{rank}"], value and value.lower()) == expected


def test_the_value_of_a_text_is_its_strongest_word_and_that_of_a_date_is_a_date(cli):
    X, y = messages()
    days = np.datetime64("2024-01-01") + 300 * y + np.arange(200)
    X.select("body", day=days, emb=np.column_stack([y, y]) + X["size"].to_numpy()[:, None], y=y).write_parquet(
        "mail.parquet"
    )
    cli("fit", "mail.parquet", "--target=y", "--text=body", "-o", "model")
    found = read(cli("predict", "model", "mail.parquet", "--reasons=9").out)
    model = fastclf.load("model")
    assert found.width == 3 + 2 * 3
    for i, row in enumerate(found[:30].iter_rows(named=True)):
        values = {row[f"reason_{rank}"]: row[f"reason_{rank}_value"] for rank in (1, 2, 3)}
        assert values.get("emb") is None
        assert values.get("day", str(days[i])) == str(days[i])
        if "body" in values:
            words = model.explain("mail.parquet", i, positive=row["prediction"]).contributions
            assert f"body: {values['body']}" == max((word for word in words if word.startswith("body")), key=words.get)


def test_reasons_stay_text_in_a_spreadsheet_and_knn_gives_neighbours(cli):
    pl.DataFrame({"=name": ["=1+1", "b"] * 9, "y": [0, 1] * 9}).write_csv("rows.csv")
    cli("fit", "rows.csv", "--target=y", "-o", "model")
    assert read(cli("predict", "model", "rows.csv", "--reasons=1").out).row(0)[-2:] == ("'=name", "'=1+1")
    cli("fit", "rows.csv", "--target=y", "--model=knn", "-o", "model")
    found = read(cli("predict", "model", "rows.csv", "--reasons=2").out)
    assert found[:, 3:].equals(read(cli("neighbors", "model", "rows.csv", "-k", 2).out))


def test_top_writes_the_most_probable_classes(cli):
    sorted_table(200).write_parquet("rows.parquet")
    cli("fit", "rows.parquet", "--target=grade", "-o", "model")
    cli("predict", "model", "rows.parquet", "--top=2", "-o", "top.parquet")
    found, model = pl.read_parquet("top.parquet"), fastclf.load("model")
    assert found.columns == ["prediction", "class_1", "probability_1", "class_2", "probability_2"]
    probabilities = model.predict_proba("rows.parquet")
    np.testing.assert_array_equal(found["class_1", "class_2"], model.classes_[np.argsort(-probabilities)[:, :2]])
    np.testing.assert_array_equal(found["probability_1", "probability_2"], -np.sort(-probabilities)[:, :2])
    assert read(cli("predict", "model", "rows.parquet", "--top=9").out).width == 7


def test_evaluate_gives_the_librarys_importance(cli, orders):
    cli("fit", "orders.csv", "--target=status", "-o", "model")
    found = json.loads(cli("evaluate", "model", "orders.csv", "--importance", "--score=auc", "--json").out)
    assert found["importance"] == fastclf.load("model").permutation_importance(orders, "status", score="auc").as_dict()
    assert "fall in accuracy" in cli("evaluate", "model", "orders.csv", "--importance").out
    assert "--importance" in cli("evaluate", "model", "orders.csv", "--score=auc", code=2).err


def test_decide_calibrates_and_picks_the_threshold_of_least_loss(cli, orders):
    def mean_loss(model):
        return json.loads(cli("evaluate", model, "orders.csv", "--json").out)["loss"]

    cli("fit", "orders.csv", "--target=status", "--set=C=0.002", "--positive=late", "--loss=fn=4", "-o", "model")
    assert "from the costs alone" in cli("decide", "model", "orders.csv", "--loss=fn=4", "-o", "chosen").err
    assert mean_loss("chosen") < mean_loss("model") - 0.1
    expected = fastclf.load("model").choose_threshold(orders, "status", loss={"fn": 4}).threshold_
    assert fastclf.load("chosen").threshold_ == expected

    assert "least expected loss" in cli("decide", "model", "orders.csv", "--calibrate=isotonic", "-o", "calibrated").err
    assert mean_loss("calibrated") == pytest.approx(mean_loss("chosen"), abs=0.01)
    assert "isotonic" in cli("describe", "calibrated").out
    cli("decide", "calibrated", "--calibrate=none", "-o", "restored")
    assert Path("restored").read_bytes().count(b"isotonic") == 0
    assert mean_loss("restored") == mean_loss("model")
    cli("decide", "model", "orders.csv", "--calibrate=sigmoid", "--recall=0.9", "-o", "both")
    assert 0.9 <= json.loads(cli("evaluate", "both", "orders.csv", "--json").out)["sensitivity"] < 0.91
    assert "needs DATA" in cli("decide", "model", "--calibrate=sigmoid", "-o", "out", code=2).err
