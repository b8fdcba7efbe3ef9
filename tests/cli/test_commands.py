"""The main commands agree with the library, and report errors in one line with the documented exit code."""

import io
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import fastclf
from fastclf.io import chunks, lines
from tests.samples import mixed_table

X, y = mixed_table()
TABLE = pl.from_pandas(X.assign(grade=y, id=[f"{i:07}" for i in range(len(y))]))
FIT = "fit", "train.csv", "--target", "grade", "--drop", "id", "--model", "knn", "-o", "model.fclf"


@pytest.fixture(autouse=True)
def trained(cli, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 300)
    TABLE.write_csv("train.csv")
    cli(*FIT, "--set", "n_neighbors=7")


def expected_probabilities():
    return fastclf.KNeighborsClassifier(7, scale=True, smoothing=1).fit(X, y).predict_proba(X)


@pytest.mark.quick_sample(every=2)
@pytest.mark.parametrize("source", ["train.csv", "train.parquet", "-"])
@pytest.mark.parametrize("output", ["-", "out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_predict_gives_the_librarys_answers_in_order(cli, source, output):
    TABLE.write_parquet("train.parquet", row_group_size=70)
    stdin = Path("train.csv").read_bytes()
    printed = cli("predict", "model.fclf", source, "--keep", "id", "-o", output, stdin=stdin).out
    if output.endswith("parquet"):
        scored = pl.read_parquet(output)
    else:
        options = {"separator": "\t" if "tsv" in output else ",", "schema_overrides": {"id": pl.String}}
        scored = pl.read_csv(io.StringIO(printed) if output == "-" else output, **options)
    assert scored.columns == ["id", "prediction", "p_a", "p_b", "p_c"]
    assert scored["id"].to_list() == TABLE["id"].to_list()
    np.testing.assert_array_equal(scored[:, 2:], expected_probabilities())
    assert scored["prediction"].to_list() == ["abc"[i] for i in expected_probabilities().argmax(axis=1)]


def test_evaluate_prints_a_table_or_json(cli):
    expected = fastclf.metrics.evaluate(y, expected_probabilities(), ["a", "b", "c"])
    assert cli("evaluate", "model.fclf", "train.csv").out == f"{expected}\n"
    assert json.loads(cli("evaluate", "model.fclf", "train.csv", "--json").out) == expected.as_dict()


def test_models_pass_between_the_library_and_the_command_line(cli):
    np.testing.assert_array_equal(fastclf.load("model.fclf").predict_proba(X), expected_probabilities())
    model = fastclf.KNeighborsClassifier(categorical_features=["count"]).fit(X, X["ripe"].to_numpy())
    model.save("library.fclf")
    assert "--target" in cli("evaluate", "library.fclf", "train.csv", code=2).err
    result = cli("evaluate", "library.fclf", "train.csv", "--target", "ripe", "--json")
    assert (json.loads(result.out)["accuracy"], result.err) == (model.score(X, X["ripe"]), "")


def test_fit_reads_parquet_and_takes_settings_of_every_type(cli):
    TABLE.write_parquet("train.parquet")
    settings = ["--set", "metric=gower", "--set", "scale=false", "--set", "feature_weights={'size': 2}"]
    cli("fit", "train.parquet", *FIT[2:], *settings, "--categorical", "count,ripe", "--threads", "1")
    model = fastclf.load("model.fclf")
    assert (model.metric, model.scale, model.feature_weights) == ("gower", False, {"size": 2})
    assert [column.name for column in model.fitted_.schema.numbers] == ["size"]


def test_unseen_categories_over_many_chunks_make_one_warning(cli):
    TABLE.with_columns(colour=pl.lit("pink")).write_csv("new.csv")
    assert cli("predict", "model.fclf", "new.csv").err == 'warning: Categories not seen in training: 300 in "colour".\n'


def test_text_that_a_spreadsheet_would_run_as_a_formula_is_escaped(cli):
    cells = ["=1+1", "@x", "+cmd", "-1.5", "-", "a=b"]
    TABLE[:6].with_columns(pl.Series("=id", cells)).write_csv("new.csv")
    result = cli("predict", "model.fclf", "new.csv", "--keep", "=id")
    assert [line.split(",")[0] for line in result.out.splitlines()] == ["'=id", "'=1+1", "'@x", "'+cmd", *cells[3:]]
    assert "4 cell(s)" in result.err
    verbatim = cli("predict", "model.fclf", "new.csv", "--keep", "=id", "--verbatim").out
    assert [line.split(",")[0] for line in verbatim.splitlines()] == ["=id", *cells]


def csv_with_size_cell(text):
    """Return the table as CSV, with this text in the column "size" on line 252."""
    return TABLE.with_columns(TABLE["size"].cast(pl.String).scatter(250, text)).write_csv()


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize(
    ("file", "content", "code", "message"),
    [
        ("train.csv", TABLE.drop("count").write_csv(), 3, 'train.csv: the training column "count" is missing'),
        ("train.csv", csv_with_size_cell("4O"), 3, 'train.csv, line 252, column "size": "4O" is not a number'),
        ("train.csv", csv_with_size_cell("inf"), 3, 'train.csv, line 252, column "size": inf is not a finite number'),
        ("train.csv", "", 3, "train.csv: the file is empty"),
        ("train.csv", None, 7, "train.csv: No such file"),
        ("model.fclf", "not a model", 4, "model.fclf is damaged"),
        ("model.fclf", "", 4, "model.fclf is damaged"),
        ("model.fclf", None, 7, "model.fclf: No such file"),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_an_error_prints_one_line_sets_the_exit_code_and_leaves_the_old_output(
    cli, file, content, code, message, output
):
    Path(output).write_text("earlier")
    if content is None:
        Path(file).unlink()
    else:
        Path(file).write_text(content)
    before = set(Path().iterdir())
    for command in (["predict", "model.fclf", "train.csv", "-o", output], ["evaluate", "model.fclf", "train.csv"]):
        result = cli(*command, code=code)
        assert result.err.startswith(f"error: {message}")
        assert (result.err.count("\n"), result.out) == (1, "")
    assert (Path(output).read_text(), set(Path().iterdir())) == ("earlier", before)


@pytest.mark.quick_sample(every=4)
@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--set", "n_neighbours=3"], 2, 'Did you mean "n_neighbors"'),
        (["--set", "n_neighbors"], 2, "NAME=VALUE"),
        (["--set", "n_neighbors=many"], 2, "whole number"),
        (["--set", "n_neighbors=301"], 2, "only 300 training rows"),
        (["--model", "boosting"], 2, "--model cannot be"),
        (["--encoding", "klingon"], 2, "not an encoding"),
        (["-o", "train.csv"], 2, "is an input"),
        (["--target", "grad"], 3, 'Did you mean "grade"'),
        (["--drop", "nothing"], 3, 'no column "nothing" to drop'),
        (["--target", "size"], 3, "continuous"),
        (["-o", "nowhere/model.fclf"], 7, "nowhere/model.fclf: No such file"),
    ],
)
def test_a_failed_fit_says_why_and_leaves_the_old_model(cli, arguments, code, message):
    before = Path("model.fclf").read_bytes()
    assert message in cli(*FIT, *arguments, code=code).err
    assert Path("model.fclf").read_bytes() == before


def test_predict_starts_without_scikit_learn(python):
    script = "import sys; from fastclf.cli.app import app; app(standalone_mode=False)\n"
    script += "print('sklearn' in sys.modules)"
    assert python("-c", script, "predict", "model.fclf", "train.csv", "-o", "out.csv") == "False\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_progress_bar_shows_on_a_terminal():
    reader, terminal = os.openpty()
    command = [sys.executable, "-m", "fastclf", "predict", "model.fclf", "train.csv", "-o", "out.csv"]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(reader, 4096):
                shown += more
    os.close(reader)
    assert b"100%" in shown
    assert b"300 rows" in shown


def test_the_default_is_logistic_and_describe_prints_its_summary(cli):
    X, y = mixed_table(n_classes=2)
    X.assign(grade=y).to_csv("rows.csv", index=False)
    cli("fit", "rows.csv", "--target", "grade", "--set", "C=inf", "-o", "model.fclf")
    assert cli("describe", "model.fclf").out == f"{fastclf.LogisticRegression(C=np.inf).fit(X, y).summary()}\n"
    described = json.loads(cli("describe", "model.fclf", "--json").out)
    assert described["tables"][0]["rows"][3]["term"] == "colour=green"


@pytest.mark.parametrize("settings", [["basis__degree=3", "basis=Polynomial"], ["basis=rbf", "basis__centers=4"]])
def test_a_basis_is_set_by_name(cli, settings):
    Path("xor.csv").write_text("a,b,y\n" + "0,0,no\n0,1,yes\n1,0,yes\n1,1,no\n" * 5)
    cli("fit", "xor.csv", "--target", "y", "-o", "model.fclf", *(f"--set={each}" for each in settings))
    assert json.loads(cli("evaluate", "model.fclf", "xor.csv", "--json").out)["accuracy"] == 1
    assert "basis=polynomial" in cli("fit", "xor.csv", "--target", "y", "-o", "m", "--set", "degree=2", code=2).err


@pytest.mark.parametrize("name", ["LogisticRegression", "MultinomialNB", "KNeighborsClassifier"])
def test_a_model_of_a_sparse_matrix_reads_a_file_of_its_columns(name, cli):
    X = np.random.default_rng(0).poisson(0.7, (40, 3)).astype(float)
    y = (X[:, 0] > 0).astype(int)
    model = getattr(fastclf, name)().fit(csr_array(X), y)
    model.save("model")
    pl.DataFrame(X, ["x0", "x1", "x2"]).with_columns(y=y).write_csv("rows.csv")
    cli("predict", "model", "rows.csv", "-o", "scored.csv")
    np.testing.assert_allclose(pl.read_csv("scored.csv")[:, 1:], model.predict_proba(csr_array(X)), atol=1e-6)
    assert json.loads(cli("evaluate", "model", "rows.csv", "--target=y", "--json").out)["accuracy"] == model.score(X, y)
    assert "x0" in cli("explain", "model", "rows.csv", "--row=1").out
    assert "expecting 3 features" in cli("predict", "model", "-", stdin="text\na b\n", code=3).err


def test_a_model_of_only_an_intercept_scores_every_row(cli):
    Path("rows.csv").write_text("y,z\n0,1\n1,2\n1,3\n1,4\n")
    cli("fit", "rows.csv", "--target=y", "--drop=z", "-o", "model")
    for options in ([], ["--keep=z"], ["--reasons=2"]):
        cli("predict", "model", "rows.csv", *options, "-o", "scored.csv")
        assert pl.read_csv("scored.csv")["p_1"].to_list() == pytest.approx([0.75] * 4)
    assert json.loads(cli("evaluate", "model", "rows.csv", "--json").out)["accuracy"] == 0.75
    assert "0.7500" in cli("explain", "model", "rows.csv", "--row=2").out
