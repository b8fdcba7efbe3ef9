"""A vector column, from any source, is the same to a model as so many number columns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastclf
from fastclf.errors import DataError, DataWarning
from fastclf.estimators.presets import preset
from fastclf.registry import PRESETS
from tests.samples import numeric_table

pytestmark = pytest.mark.usefixtures("in_fresh_folder")

X, y = numeric_table(n_rows=120, n_columns=6)
X = (8 * X).round() / 8  # which every float type and every format holds exactly


@pytest.fixture
def in_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, write):
    write(name)
    return name


def as_json_lines(cells):
    with Path("rows.jsonl").open("w") as file:
        file.writelines(json.dumps({"emb": cell, "y": int(label)}) + "\n" for cell, label in zip(cells, y, strict=True))
    return "rows.jsonl"


def as_pandas(cells):
    return pd.DataFrame({"emb": [cell and np.array(cell, float) for cell in cells], "y": y})


def as_polars(cells):
    return pl.DataFrame({"emb": pl.Series(cells, dtype=pl.List(pl.Float32)), "y": y})


SOURCES = {
    "pandas": as_pandas,
    "polars": as_polars,
    "arrow": lambda cells: pa.table({"emb": cells, "y": y}),
    "dict": lambda cells: {"emb": cells, "y": y.tolist()},
    "records": lambda cells: [{"emb": cell, "y": label} for cell, label in zip(cells, y.tolist(), strict=True)],
    "parquet": lambda cells: written("rows.parquet", as_polars(cells).write_parquet),
    "parquet from pandas": lambda cells: written("rows.parquet", as_pandas(cells).to_parquet),
    "arrow file": lambda cells: written("rows.arrow", as_polars(cells).write_ipc),
    "json lines": as_json_lines,
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("estimator", [fastclf.LogisticRegression, fastclf.KNeighborsClassifier])
def test_every_source_gives_the_model_of_the_matrix(source, estimator):
    cells = X.tolist()
    cells[3][2] = None
    matrix = np.array(cells, float)
    rows = SOURCES[source](cells)
    model = estimator().fit(rows, "y")
    expected = estimator().fit(matrix, y).predict_proba(matrix)
    assert (model.feature_names_in_.tolist(), model.n_features_in_) == (["emb"], 1)
    for queries in (rows, matrix, as_polars(cells)):
        np.testing.assert_allclose(model.predict_proba(queries), expected, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba({"emb": cells[5]}), expected[5:6], atol=1e-6)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("cell", "problem"), [(None, "the vector is missing"), ([1.0, 2.0], r"has 2 number\(s\), but should have 6")]
)
@pytest.mark.parametrize("row", [0, 70])
def test_a_null_vector_or_one_of_the_wrong_length_is_an_error_that_names_its_row(source, cell, problem, row):
    model = fastclf.LogisticRegression().fit(as_polars(X.tolist()), "y")
    cells = X.tolist()
    cells[row] = cell
    rows = SOURCES[source](cells)
    number = row + 1 if isinstance(rows, str) else row
    for call in (model.predict, lambda rows: fastclf.LogisticRegression().fit(rows, "y")):
        with pytest.raises(DataError, match=rf"(?i)(row|line) {number}\b.*emb.*{problem}"):
            call(rows)


@pytest.mark.parametrize("name", PRESETS)
def test_every_model_takes_a_vector_beside_other_columns_and_shows_it_as_one(name):
    others = {"size": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")}
    packed = pl.DataFrame({"emb": X[:, 2:], **others})
    flat = pl.DataFrame({f"emb[{j}]": column for j, column in enumerate(X[:, 2:].T)} | others)
    preset(name).fit(packed, y).save("model.fclf")
    model = fastclf.load("model.fclf")
    for rows in (packed, flat):
        np.testing.assert_allclose(model.predict_proba(rows), preset(name).fit(flat, y).predict_proba(flat), atol=1e-12)
    explanation = model.explain(packed)
    assert explanation.values["emb"] == X[0, 2:].tolist()
    assert "emb[" not in "".join(explanation.shares)
    assert name == "tree" or "emb[1]" not in str(model.summary())


@pytest.mark.parametrize("cells", [X.tolist(), list(X)], ids=["commas", "spaces and line breaks"])
def test_a_model_reads_its_vectors_from_a_csv_file_too(cells):
    model = fastclf.LogisticRegression().fit(as_polars(X.tolist()), "y")
    with np.printoptions(linewidth=20):
        pd.DataFrame({"emb": cells, "y": y}).to_csv("rows.csv", index=False)
    np.testing.assert_allclose(model.predict_proba("rows.csv"), model.predict_proba(X))


def test_a_vectors_contribution_is_the_sum_of_its_elements():
    packed, flat = (fastclf.LogisticRegression().fit(rows, y).explain(rows) for rows in (pl.DataFrame({"emb": X}), X))
    assert packed.shares == {"emb": pytest.approx(sum(flat.shares.values()))}


def test_inspect_shows_a_vector_as_one_column():
    [facts] = fastclf.inspect(as_polars(X.tolist()), "y").columns
    assert (facts.name, facts.type, facts.low, facts.high) == ("emb", "vector", X.min(), X.max())


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.float32])
def test_a_vector_keeps_its_size(dtype):
    matrix = (4 * X).astype(dtype)
    table = pa.table({"emb": pa.FixedSizeListArray.from_arrays(matrix.ravel(), 6), "y": y})
    pq.write_table(table, "rows.parquet")
    np.save("rows.npy", matrix)
    frame = pd.DataFrame({"emb": list(matrix), "y": y})
    for rows, labels in [(table, "y"), ("rows.parquet", "y"), (frame, "y"), ("rows.npy", y)]:
        fastclf.KNeighborsClassifier(metric="cosine").fit(rows, labels).save("model.fclf")
        stored = fastclf.load("model.fclf").fitted_.model.numbers
        assert stored.dtype == dtype
        np.testing.assert_array_equal(stored, matrix)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda matrix: matrix.astype(">f4")])
def test_a_npy_file_is_a_table_without_names(layout):
    np.save("rows.npy", layout(X))
    expected = fastclf.LinearDiscriminantAnalysis().fit(X, y).predict_proba(X)
    for model in (
        fastclf.LinearDiscriminantAnalysis().fit("rows.npy", y),
        fastclf.LinearDiscriminantAnalysis().fit(as_polars(X.tolist()), "y"),
    ):
        for rows in ("rows.npy", fastclf.scan("rows.npy")):
            np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("array", "problem"),
    [
        (np.zeros(5), r"has the shape \(5,\)"),
        (np.zeros((2, 2, 2)), r"has the shape \(2, 2, 2\)"),
        (np.array([["a"]]), "a table needs numbers"),
        (np.array([[None]]), "holds Python objects"),
    ],
)
def test_a_npy_file_that_is_no_table_is_refused(array, problem):
    np.save("rows.npy", array)
    for rows in ("rows.npy", fastclf.scan("rows.npy")):
        with pytest.raises(DataError, match=problem):
            fastclf.NearestNeighbors().fit(rows)


def test_a_summary_shows_the_norm_of_a_vectors_standardised_coefficients():
    matrix = X * [1, 1, 1, 1, 1, 1e-30]
    model = fastclf.LogisticRegression(scale=True).fit(pl.DataFrame({"emb": matrix}), y == 0)
    [_, (term, norm, *_)] = model.summary().sections[0].rows
    assert (term, norm) == ("emb (norm)", pytest.approx(np.linalg.norm(model.coef_ * matrix.std(axis=0))))


def test_vectors_that_are_too_long_are_never_cut_short():
    model = fastclf.KNeighborsClassifier().fit(as_polars(X.tolist()), "y")
    Path("parts").mkdir()
    np.save("parts/a.npy", X)
    np.save("parts/b.npy", np.hstack([X, X]))
    for call in (model.predict, fastclf.NearestNeighbors().fit):
        with pytest.raises(DataError, match=r"b\.npy: it has 12 columns, but the first file has 6"):
            call("parts")
    with pytest.raises(DataError, match="had only 6 numbers"):
        model.predict({f"emb[{j}]": [0.0] for j in range(7)})


def test_a_series_of_vectors_is_a_matrix():
    series = as_pandas(X.tolist())["emb"]
    expected = fastclf.GaussianNB().fit(X, y).predict_proba(X)
    for training in (series, series.to_numpy(), series.to_frame()):
        np.testing.assert_array_equal(fastclf.GaussianNB().fit(training, y).predict_proba(series), expected)
    with pytest.raises(DataError, match="pass them as a matrix"):
        fastclf.GaussianNB().fit(X, y).predict(series.to_frame())


def test_vectors_that_dask_has_turned_into_text_get_the_remedy_that_works():
    import dask
    import dask.dataframe as dd

    frame = as_pandas(X.tolist())
    with pytest.warns(DataWarning, match="dataframe.convert-string"):
        fastclf.LogisticRegression().fit(dd.from_pandas(frame, 2), "y")
    with dask.config.set({"dataframe.convert-string": False}):
        assert fastclf.LogisticRegression().fit(dd.from_pandas(frame, 2), "y").coef_.shape == (3, 6)
