"""An out-of-core fit over a file's chunks gives the same model as a fit of the same rows in memory."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import fastclf
from fastclf.batch import first_pass
from fastclf.core import limits
from fastclf.errors import DataError, DataWarning, FitError, ParameterError
from tests.samples import STREAMING, scores_of, sorted_table

pytestmark = pytest.mark.usefixtures("small_chunks")

TABLE = sorted_table(900)
X = TABLE.drop("grade", "visits", "weight", "exposure")


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("name", STREAMING)
@pytest.mark.parametrize("file", ["rows.csv", "rows.parquet"])
def test_every_model_equals_its_fit_in_memory(name, file):
    estimator, target = STREAMING[name]
    table = X.with_columns(TABLE[target])
    if file.endswith("csv"):
        table.write_csv(file)
    else:
        table.write_parquet(file)
    streamed = clone(estimator).fit(file, target)
    in_memory = clone(estimator).fit(X, TABLE[target])
    assert (streamed.fitted_.schema, streamed.fitted_.target) == (in_memory.fitted_.schema, target)
    np.testing.assert_allclose(scores_of(streamed, file), scores_of(in_memory, X), rtol=1e-6, atol=1e-8)


def test_weights_and_offsets_are_columns():
    TABLE.write_csv("rows.csv")
    model = fastclf.GeneralizedLinearModel("poisson")
    streamed = clone(model).fit(fastclf.scan("rows.csv", drop=["grade"]), "visits", "weight", offset="exposure")
    model.fit(X, TABLE["visits"], TABLE["weight"], offset=TABLE["exposure"])
    for name in ("coef_", "standard_errors_", "deviance_", "null_deviance_", "aic_"):
        np.testing.assert_allclose(getattr(streamed, name), getattr(model, name), rtol=1e-6)


def test_a_warm_start_from_a_sample_reaches_the_same_optimum(monkeypatch):
    monkeypatch.setattr("fastclf.io.chunks.CHUNK_CELLS", 20_000)
    table = sorted_table(30_000).drop("visits", "weight", "exposure")
    table.write_parquet("rows.parquet")
    streamed = fastclf.LogisticRegression().fit("rows.parquet", "grade")
    in_memory = fastclf.LogisticRegression().fit(table.drop("grade"), table["grade"])
    np.testing.assert_allclose(streamed.predict_proba(table), in_memory.predict_proba(table), atol=1e-5)


def test_the_number_of_threads_does_not_change_the_coefficients():
    TABLE.write_csv("rows.csv")
    one, three = (fastclf.LogisticRegression(n_jobs=n).fit("rows.csv", "grade").coef_ for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize(
    ("model", "target"),
    [(fastclf.NaiveBayes({"visits": "poisson"}), "grade"), (fastclf.GeneralizedLinearModel("poisson"), "visits")],
)
def test_a_value_that_a_model_refuses_is_reported_with_its_line(model, target):
    TABLE.with_columns(TABLE["visits"].clone().scatter(700, -1)).write_csv("rows.csv")
    with pytest.raises(DataError, match=r"rows\.csv, line 702"):
        model.fit("rows.csv", target)


def fitted_column(*cells):
    """Fit on a file whose column "late" has these cells, and return that column of the model's schema."""
    Path("rows.csv").write_text("x,late,y\n" + "".join(f"{i},{cell},{'ab'[i % 2]}\n" for i, cell in enumerate(cells)))
    return fastclf.NaiveBayes().fit("rows.csv", "y").fitted_.schema.columns[1]


def test_a_column_that_starts_empty_takes_the_type_of_its_later_cells():
    assert fitted_column(*[""] * 1000, "red", "blue").levels == ("blue", "red")
    assert fitted_column(*[""] * 1000, "2024-03-01", "2024-03-02").type == "date"
    with pytest.raises(DataError, match=r'line 2003, column "late": this is a category, but rows\.csv, line 1002 has'):
        fitted_column(*[""] * 1000, "7", *[""] * 1000, "red")


def test_two_decimal_marks_far_apart_are_an_error():
    with pytest.raises(DataError, match=r'line 2003.*"2,5" has a decimal comma.*"1.5" .rows.csv, line 1002.*--decimal'):
        fitted_column(*["1"] * 1000, "1.5", *["1"] * 1000, '"2,5"')


def test_spellings_are_merged_across_chunks():
    with pytest.warns(DataWarning, match="read as one"):
        assert fitted_column(*["Red"] * 400, *["red"] * 600, "blue").levels == ("blue", "red")


def test_limits_stop_the_reading(monkeypatch):
    """The bad row at the end is never reached."""
    monkeypatch.setattr(limits, "MAX_LEVELS", 500)
    with pytest.raises(DataError, match=r'column "late": has over 500 levels.*drop it'):
        fitted_column(*(f"id{i}" for i in range(9000)), "a,b")
    monkeypatch.setattr(limits, "MAX_CLASSES", 500)
    with pytest.raises(DataError, match="the limit is 500 classes"):
        fastclf.NaiveBayes().fit(fastclf.scan("rows.csv", drop="late"), "x")
    monkeypatch.setattr(limits, "MAX_COLUMNS", 2)
    with pytest.raises(DataError, match="3 columns; the limit is 2"):
        fastclf.NaiveBayes().fit("rows.csv", "y")


@pytest.mark.quick_sample(every=2)
@pytest.mark.parametrize("model_name", ["knn", "tree"])
def test_a_model_that_needs_its_rows_in_memory_suggests_a_sample(cli, monkeypatch, model_name):
    monkeypatch.setattr(first_pass, "memory_bytes", lambda: 50_000)
    TABLE.write_csv("rows.csv")
    fit = "fit", "rows.csv", "--target", "grade", "-o", "model.fclf"
    assert "needs the rows in memory" in (refusal := cli(*fit, "--model", model_name, code=5).err)
    assert "--sample" in refusal
    assert 160 < int(cli(*fit, "--model", model_name, "--sample", 200).err.split(" rows")[0].split()[-1]) < 240
    assert "on 900 rows" in cli(*fit).err
    with pytest.raises(FitError, match="needs the rows in memory"):
        fastclf.KNeighborsClassifier().fit("rows.csv", "grade")


def test_settings_that_cannot_be_fitted_out_of_core_are_refused():
    TABLE.write_csv("rows.csv")
    for model, y, message in [
        (fastclf.LogisticRegression(), TABLE["grade"], "y is the name of one of its columns"),
        (fastclf.LogisticRegression(basis=np.square), "grade", "needs the rows in memory"),
        (fastclf.LogisticRegression(class_weight={"a": 0}), "grade", "needs the rows in memory"),
        (fastclf.PolynomialBasis(), None, "needs the rows in memory"),
    ]:
        with pytest.raises(ParameterError, match=message):
            model.fit("rows.csv", y)


def test_nothing_is_left_on_disk(monkeypatch, tmp_path):
    TABLE.write_csv("rows.csv")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fastclf.LogisticRegression().fit("rows.csv", "grade")
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_numbers_that_float32_would_round_keep_their_digits():
    pl.DataFrame({"x": [16_777_216, 16_777_217] * 500, "y": [0, 1] * 500}).write_csv("rows.csv")
    assert fastclf.GaussianNB().fit("rows.csv", "y").theta_.ravel().tolist() == [16_777_216, 16_777_217]
