"""`fastclf neighbors`, and the other commands on a table with a vector column."""

import io
import json

import numpy as np
import polars as pl
import pytest

import fastclf
from fastclf.io import chunks
from tests.samples import numeric_table

X, CLASSES = numeric_table(n_rows=400, n_columns=12)
X = X.astype(np.float32)
LABELS = np.array(["cat", "dog", "=emu"])[CLASSES]


@pytest.fixture
def knn(cli, monkeypatch):
    """Write a table with a vector column and a cosine model of it, and return the library's equal model."""
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 1000)
    pl.DataFrame({"id": np.arange(400), "emb": X, "label": LABELS}).write_parquet("rows.parquet", row_group_size=150)
    cli("fit", "rows.parquet", "--target=label", "--drop=id", "--model=knn", "--set=metric=cosine", "-o", "knn.fclf")
    return fastclf.KNeighborsClassifier(metric="cosine").fit(X, LABELS)


def test_neighbors_writes_each_row_number_distance_and_label(cli, knn):
    np.save("rows.npy", X)
    distances, rows = knn.kneighbors(X, 2)
    for data in ("rows.parquet", "rows.npy"):
        assert "neighbours of 400 rows" in cli("neighbors", "knn.fclf", data, "-k", 2, "-o", "out.parquet").err
        found = pl.read_parquet("out.parquet")
        assert found.columns == ["neighbor_1", "distance_1", "label_1", "neighbor_2", "distance_2", "label_2"]
        np.testing.assert_array_equal(found["neighbor_1", "neighbor_2"], rows + 1)
        np.testing.assert_array_equal(found["distance_1", "distance_2"], distances)
        np.testing.assert_array_equal(found["label_1", "label_2"], LABELS[rows])


def test_neighbors_keeps_columns_and_escapes_formulas(cli, knn):
    found = pl.read_csv(io.StringIO(cli("neighbors", "knn.fclf", "rows.parquet", "--keep=id").out))
    assert found.width == 1 + 3 * 5
    assert found["id"].to_list() == list(range(400))
    assert set(found["label_5"]) == {"cat", "dog", "'=emu"}


def test_neighbors_are_numbered_as_in_the_training_file(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,a\n2,\n4,b\n")
    cli("fit", "rows.csv", "--target=y", "--model=knn", "--set=n_neighbors=1", "-o", "knn.fclf")
    assert pl.read_csv(io.StringIO(cli("neighbors", "knn.fclf", "rows.csv").out))["neighbor_1"].to_list() == [1, 1, 3]


def test_a_model_without_labels_finds_neighbours_but_cannot_predict(cli, knn):
    fastclf.NearestNeighbors(1).fit(fastclf.scan("rows.parquet", drop=["id", "label"])).save("search.fclf")
    assert cli("neighbors", "search.fclf", "rows.parquet").out.startswith("neighbor_1,distance_1\n1,0.0\n")
    assert "fastclf neighbors" in cli("predict", "search.fclf", "rows.parquet", code=4).err


def test_neighbors_refuses_other_models_and_too_many_neighbours(cli, knn):
    assert (
        "--neighbors is 401, but there are only 400"
        in cli("neighbors", "knn.fclf", "rows.parquet", "-k401", code=2).err
    )
    cli("fit", "rows.parquet", "--target=label", "--drop=id", "-o", "linear.fclf")
    assert "Fit one with --model knn" in cli("neighbors", "linear.fclf", "rows.parquet", code=2).err


@pytest.mark.parametrize("model", ["logistic", "qda", "naive-bayes", "forest"])
def test_every_command_takes_a_vector_column(cli, knn, model):
    table = "rows.parquet", "--target=label", "--drop=id"
    assert "a vector of 12 numbers" in cli("compare", *table, "--model", model, "--folds=2", "-o", "best.fclf").err
    cli("fit", *table, "--model", model, "-o", "model.fclf")
    cli("predict", "model.fclf", "rows.parquet", "--keep=emb", "-o", "out.parquet")
    found = pl.read_parquet("out.parquet")
    np.testing.assert_array_equal(found["emb"], X)
    np.testing.assert_allclose(found["p_cat"], fastclf.load("best.fclf").predict_proba(X)[:, 1], atol=1e-6)
    cli("evaluate", "model.fclf", "rows.parquet", "--report=report.html")
    values = json.loads(cli("explain", "model.fclf", "rows.parquet", "--json").out)["values"]
    np.testing.assert_array_equal(np.float32(values["emb"]), X[0])
    for command in (("describe", "model.fclf"), ("explain", "model.fclf", "rows.parquet"), ("inspect", *table)):
        assert "emb[" not in cli(*command).out


def test_a_bad_vector_can_be_rejected_like_any_bad_row(cli, knn):
    cells = X.tolist()
    cells[200], cells[300] = None, [1.0]
    pl.DataFrame({"emb": cells, "id": np.arange(400)}).write_parquet("bad.parquet")
    assert "row 201" in cli("neighbors", "knn.fclf", "bad.parquet", code=3).err
    cli("predict", "knn.fclf", "bad.parquet", "--keep=id", "--rejects=rejects.csv", "-o", "out.csv")
    assert set(range(400)) - set(pl.read_csv("out.csv")["id"]) == {200, 300}
    assert len(pl.read_csv("rejects.csv")) == 2


def test_a_kept_vector_of_json_lines_stays_a_list(cli, knn):
    pl.read_parquet("rows.parquet").write_ndjson("rows.jsonl")
    for name, read in (("out.jsonl", pl.read_ndjson), ("out.parquet", pl.read_parquet)):
        cli("predict", "knn.fclf", "rows.jsonl", "--keep=emb", "-o", name)
        assert read(name)["emb"].to_list() == pl.read_ndjson("rows.jsonl")["emb"].to_list()
    assert "cannot write out.npy" in cli("predict", "knn.fclf", "rows.jsonl", "-o", "out.npy", code=2).err
