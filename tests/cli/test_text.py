"""Tests of free-text columns (--text) on the command line."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastclf
from fastclf.batch import head
from fastclf.core import limits
from fastclf.estimators.presets import preset
from fastclf.io import lines
from tests.samples import messages

X, y = messages(n_rows=400)
X = X.with_columns(body=pl.when(pl.int_range(pl.len()) > 150).then(pl.col("body") + ', "said"\nshe'))
FIT = "fit", "--target", "kind", "--text", "Subject,body", "-o", "m.fclf"


@pytest.fixture(autouse=True)
def rows(cli, monkeypatch):
    """Write the messages so that they are read in several chunks, of which the first ones have no body at all."""
    monkeypatch.setattr(lines, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(head, "HEAD_ROWS", 50)
    X.with_columns(kind=y).write_csv("rows.csv")
    X.with_columns(pl.col("subject").cast(pl.Categorical), kind=y).write_parquet("rows.parquet", row_group_size=90)


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("model", ["logistic", "naive-bayes"])
@pytest.mark.parametrize("arguments", [["rows.csv"], ["rows.parquet"], ["rows.csv", "--sample", 1000]])
def test_a_file_gives_the_model_of_its_rows_in_memory(cli, model, arguments):
    cli(*FIT, *arguments, "--model", model)
    expected = preset(model).set_params(text_features=["subject", "body"]).fit(X, y)
    found = fastclf.load("m.fclf")
    assert (found.fitted_.schema.texts, found.text_features) == (expected.fitted_.schema.texts, ["subject", "body"])
    scored = pl.read_csv(cli("predict", "m.fclf", arguments[0]).out.encode())
    np.testing.assert_allclose(scored["p_1"], expected.predict_proba(X)[:, 1], atol=1e-4)


def test_digits_and_missing_value_markers_are_words_in_a_text(cli):
    Path("digits.csv").write_text("subject,body,kind\n007,NA,a\n1.50,null,b\n")
    cli(*FIT, "digits.csv")
    assert [text.levels for text in fastclf.load("m.fclf").fitted_.schema.texts] == [("007", "1", "50"), ("na", "null")]


def test_every_command_takes_text(cli):
    given = "rows.csv", "--target", "kind", "--text", "subject", "--text", "body"
    assert json.loads(cli("inspect", *given, "--json").out)["columns"][2]["kind"] == "text"
    assert "naive-bayes" in cli("compare", *given).out
    cli("tune", *given, "--grid", "C=0.1,1", "-o", "m.fclf")
    assert "body: said" in cli("explain", "m.fclf", "rows.csv", "--row", X["body"].is_not_null().arg_max() + 1).out


def test_invalid_uses_give_clear_errors(cli, monkeypatch):
    for model in ("lda", "qda", "tree"):
        assert "cannot learn from text" in cli(*FIT, "rows.csv", "--model", model, code=2).err
    assert "the target or is dropped" in cli(*FIT, "rows.csv", "--drop", "body", code=2).err
    monkeypatch.setattr(limits, "MAX_LEVELS", 60)
    assert "distinct words" in cli(*FIT, "rows.csv", code=3).err


def test_naive_bayes_filters_the_sms_spam(cli, public_data):
    header, *rows = (public_data / "sms_spam.tsv").read_bytes().splitlines(keepends=True)
    Path("train.tsv").write_bytes(b"".join([header, *(row for i, row in enumerate(rows) if i % 5 != 4)]))
    Path("test.tsv").write_bytes(b"".join([header, *rows[4::5]]))
    cli("fit", "train.tsv", "--no-quote", "--target", "label", "--text", "text", "--model", "naive-bayes", "-o", "m")
    result = json.loads(cli("evaluate", "m", "test.tsv", "--no-quote", "--json").out)
    assert (result["rows"], result["positive"]) == (1114, "spam")
    assert result["accuracy"] >= 0.98
    assert result["f1"] >= 0.94
