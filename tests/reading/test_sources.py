"""A path, a data frame and a dict give the same model, the same labels and the same row numbers."""

import io
import json
import sys
from decimal import Decimal
from pathlib import Path
from types import ModuleType

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression as OtherLogisticRegression

import fastclf
from fastclf.errors import DataError, DataWarning, ParameterError
from tests.reading.tables import column, fit, model_inputs, write

rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "x": rng.normal(size=60).round(2),
        "colour": rng.choice(["red", "blue"], 60),
        "w": rng.integers(1, 4, 60),
        "exposure": rng.uniform(size=60).round(2),
        "y": rng.integers(0, 2, 60),
    }
)
X, y, w, exposure = TABLE["x", "colour"], TABLE["y"], TABLE["w"], TABLE["exposure"]

SOURCES = {
    "csv": lambda table: table.write_csv("t.csv") or "t.csv",
    "parquet": lambda table: table.write_parquet("t.parquet") or Path("t.parquet"),
    "polars": lambda table: table,
    "lazy": lambda table: table.lazy(),
    "pandas": lambda table: table.to_pandas(),
    "arrow": lambda table: table.to_arrow(),
    "dask": lambda table: dd.from_pandas(table.to_pandas(), npartitions=3),
    "dict": lambda table: table.to_dict(as_series=False),
    "records": lambda table: table.to_dicts(),
    "scan": lambda table: fastclf.scan(table.with_columns(id=1).to_pandas(), drop=["id"]),
}
every_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


@every_source
def test_fit_takes_column_names_for_the_target_the_weights_and_the_offsets(source):
    for model in (fastclf.LogisticRegression(), fastclf.GeneralizedLinearModel("poisson")):
        named = clone(model).fit(source(TABLE), "y", "w", offset="exposure")
        expected = model.fit(X, y, w, offset=exposure)
        assert named.feature_names_in_.tolist() == ["x", "colour"]
        np.testing.assert_allclose(named.coef_, expected.coef_, rtol=1e-6)
        found = np.asarray(expected.predict(source(TABLE), offset="exposure"))
        np.testing.assert_array_equal(found, expected.predict(X, offset=exposure))


@every_source
def test_scoring_takes_column_names(source):
    model = fastclf.LogisticRegression().fit(X, y)
    regression = fastclf.LinearRegression().fit(X, y)
    assert model.score(source(TABLE), "y") == model.score(X, y)
    assert model.score(source(TABLE), "y", "w") == pytest.approx(model.score(X, y, w))
    assert regression.score(source(TABLE), "y", "w") == pytest.approx(regression.score(X, y, w))
    found = model.evaluate(source(TABLE), "y", "w", offset="exposure")
    assert found.as_dict() == model.evaluate(X, y, w, offset=exposure).as_dict() != model.evaluate(X, y, w).as_dict()
    assert fastclf.inspect(source(TABLE), "y").classes == fastclf.inspect(X, y).classes


@every_source
def test_cross_validation_takes_column_names(source):
    table = TABLE.drop("colour", "exposure").with_columns(g=pl.int_range(60) % 7)
    groups = np.arange(60) % 7
    models = ["lda", "knn", OtherLogisticRegression()]
    expected = fastclf.compare(X[["x"]], y, models, groups=groups, sample_weight=w)
    found = fastclf.compare(source(table), "y", models, groups="g", sample_weight="w")
    assert [trial.failure for trial in found.trials] == [None] * 4
    assert [trial.scores for trial in found.trials] == [trial.scores for trial in expected.trials]
    assert fastclf.tune(source(table), "y", "lda", groups="g").best_estimator.fitted_.target == "y"


@pytest.mark.parametrize("source", ["csv", "pandas", "records"])
def test_partial_fit_and_a_custom_basis_take_column_names(source):
    table = SOURCES[source](TABLE.drop("exposure"))
    np.testing.assert_allclose(
        fastclf.NaiveBayes().partial_fit(table, "y", [0, 1], "w").theta_, fastclf.NaiveBayes().fit(X, y, w).theta_
    )
    if source != "csv":
        model = fastclf.LogisticRegression(basis=lambda rows: np.square(rows[["x"]].to_numpy())).fit(table, "y", "w")
        assert model.feature_names_in_.tolist() == ["x", "colour"]
        assert model.score(table, "y") == model.score(X, y)


def test_the_command_line_takes_weights_and_offsets(cli):
    TABLE.write_csv("t.csv")
    cli("fit", "t.csv", "--target", "y", "--weight", "w", "--offset", "exposure", "-o", "m")
    expected = fastclf.LogisticRegression(scale=True).fit(X, y, w, offset=exposure)
    TABLE.rename({"exposure": "e"}).write_csv("renamed.csv")
    for more in (["t.csv"], ["renamed.csv", "--offset", "e"]):
        scored = pl.read_csv(io.StringIO(cli("predict", "m", *more).out))
        np.testing.assert_allclose(scored["p_1"], expected.predict_proba(X, exposure)[:, 1], rtol=1e-6)
    assert "fitted with offsets" in cli("predict", "m", "renamed.csv").err
    result = json.loads(cli("evaluate", "m", "t.csv", "--weight", "w", "--json").out)
    assert result["log_loss"] == pytest.approx(expected.evaluate(X, y, w, offset=exposure).log_loss)

    given = "t.csv", "--target", "y", "--weight", "w", "--drop", "exposure", "--model", "lda"
    weighted = fastclf.compare(X, y, ["lda"], sample_weight=w).as_dict()["results"]
    assert [each["folds"] for each in json.loads(cli("compare", *given, "--json").out)["results"]] == [
        each["folds"] for each in weighted
    ]
    for command in (["tune"], ["fit", "--sample", 50], ["fit", "--sensitivity", 0.5]):
        cli(*command, *given, "-o", "m")
        assert fastclf.load("m").feature_names_in_.tolist() == ["x", "colour"]
    assert "takes no offsets" in cli("fit", *given, "--offset", "x", "-o", "m", code=2).err
    assert "takes no offsets" in cli("predict", "m", "t.csv", "--offset", "exposure", code=2).err


@pytest.mark.parametrize("marker", ["?", "-", " ", "\\N"])
def test_numbers_among_markers_give_one_model_by_path_and_through_a_library(marker):
    path = write([marker if i == 50 else f"{x:.2f}" for i, x in enumerate(X["x"])], y=y)
    expected = fit(path)
    frame = pd.read_csv(path)
    mixed = frame.assign(x=[cell if i >= 50 else float(cell) for i, cell in enumerate(frame["x"])])
    for source in (frame, mixed, pl.from_pandas(frame), frame.to_dict("records"), dd.from_pandas(frame, npartitions=3)):
        model = fit(source)
        assert model.fitted_.schema == expected.fitted_.schema
        np.testing.assert_allclose(np.asarray(model.predict_proba(source)), expected.predict_proba(path))
    by_folds = [fastclf.compare(source, "y", ["lda"]).trials[0].scores for source in (path, frame)]
    assert by_folds[0] == by_folds[1]


def test_a_models_markers_apply_to_a_frames_categories():
    path = write(["red", "?", "blue", "NA"])
    assert model_inputs(fit(path), pd.read_csv(path, keep_default_na=False)) == ["red", None, "blue", None]


@pytest.mark.parametrize(
    ("cells", "flag"),
    [(["1.5", "2.5"], "--numeric"), (["$1,200", "$7"], "--numeric"), (["2024-03-10", "2024-03-11"], "--date-format")],
)
def test_typed_strings_stay_categories_with_a_warning(cells, flag):
    table = pl.DataFrame({"x": cells, "y": [0, 1]})
    for name in ("parquet", "polars", "pandas", "dict", "dask"):
        with pytest.warns(DataWarning, match=f'column "x".*held as a string.*{flag}'):
            assert column(fit(SOURCES[name](table))).levels == tuple(cells)
        assert column(fit(SOURCES[name](table), categorical_features=["x"])).type == "category"
    for name in ("parquet", "polars", "pandas"):
        assert column(fit(SOURCES[name](table.cast({"x": pl.Categorical})))).type == "category"


@pytest.mark.parametrize("spelling", [("True", "False"), ("TRUE", "FALSE"), ("true", "false")])
def test_boolean_labels_are_booleans_and_keep_their_spelling_in_text(cli, spelling):
    path = write([1, 9, 2, 8], y=spelling * 2)
    model = fit(path)
    frame = pd.read_csv(path)
    assert model.classes_.dtype == bool
    assert (model.predict(frame) == frame["y"]).all()
    model.save("m")
    header, first, *_ = cli("predict", "m", path).out.splitlines()
    assert (header, first.split(",")[0]) == (f"prediction,p_{spelling[1]},p_{spelling[0]}", spelling[0])


def test_boolean_features_are_read_as_a_frames_are():
    path = write(["True", "False", "", "TRUE"], size=[1, 2, 3, 5])
    for model in (fastclf.NaiveBayes(), fastclf.GaussianNB(), fastclf.KNeighborsClassifier(2, metric="euclidean")):
        by_path = clone(model).fit(path, "y")
        by_frame = clone(model).fit(pd.read_csv(path), "y")
        assert by_path.fitted_.schema == by_frame.fitted_.schema
        np.testing.assert_allclose(by_frame.predict_proba(path), by_path.predict_proba(pd.read_csv(path)))


@pytest.mark.parametrize(
    "labels", [("+1", "-1"), ("+1.0", "\u22121.0"), ("1.000000e+00", "-1.000000e+00"), ("1.000", "-1.000")]
)
def test_signed_labels_are_numbers(cli, labels):
    path = write([1, 9, 2, 8], y=labels * 2)
    cli("fit", path, "--target", "y", "-o", "m")
    assert fastclf.load("m").classes_.tolist() == [-1, 1]
    result = json.loads(cli("evaluate", "m", path, "--json").out)
    assert (result["positive"], result["accuracy"]) == (1, 1)
    assert cli("predict", "m", path).out.startswith(f"prediction,p_{labels[1]},p_{labels[0]}\n{labels[0]},")


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.filterwarnings("ignore::fastclf.errors.DataWarning")
def test_neighbours_have_the_sources_row_numbers(cli):
    rows = [f"{i},{int(i % 5 != 1)},{'' if i % 7 == 2 else 'ab'[i % 2]}" for i in range(40)]
    rows[10] = ",,"
    rows[20] = "too,short"
    rows[24] = "oops,1,a"
    Path("t.csv").write_text("A title\nx,w,y\n" + "\n".join(rows).replace("\n30,", "\n\n30,") + "\n")
    model = fastclf.KNeighborsClassifier(1).fit(fastclf.scan("t.csv", rejects="bad.csv"), "y", "w")
    used = [i for i in range(40) if i % 5 != 1 and i % 7 != 2 and i not in (10, 20, 24)]
    model.save("m")
    for each in (model, fastclf.load("m")):
        assert each.kneighbors({"x": used})[1].ravel().tolist() == used
        assert each.kneighbors_graph({"x": [3]}).shape == (1, 40)
    found = json.loads(cli("explain", "m", "t.csv", "--row", 36, "--rejects", "bad.csv", "--json").out)
    assert (found["values"]["x"], found["neighbours"][0]["row"]) == (35, 36)
    assert "blank" in cli("explain", "m", "t.csv", "--row", 11, "--rejects", "bad.csv", code=2).err

    for command in (["fit", "--sample", 15], ["tune", "--grid", "n_neighbors=1"]):
        cli(
            *command,
            "t.csv",
            "--target",
            "y",
            "--drop",
            "w",
            "--model",
            "knn",
            "--set",
            "n_neighbors=1",
            "--rejects",
            "bad.csv",
            "-o",
            "m",
        )
        distances, neighbours = fastclf.load("m").kneighbors({"x": used})
        assert (neighbours[distances == 0] == np.array(used)[distances[:, 0] == 0]).all()
        assert (distances == 0).sum() > 5


def test_neighbours_on_dask_have_the_sources_row_numbers():
    table = pl.DataFrame({"x": range(30), "w": np.arange(30) % 3, "y": np.arange(30) % 2})
    model = fastclf.KNeighborsClassifier(1).fit(SOURCES["dask"](table), "y", "w")
    assert (model.kneighbors({"x": [1, 14, 29]})[1].ravel().tolist(), model.n_samples_fit_) == ([1, 14, 29], 30)


def test_a_dict_is_one_record_if_any_value_is_a_scalar():
    model = fastclf.LogisticRegression().fit(X, y)
    expected = model.predict_proba(X[:1])
    record = X.row(0, named=True)
    for source in (
        record,
        record | {"tags": ["a", "b"]},
        [record],
        {name.upper(): [value] for name, value in record.items()},
    ):
        np.testing.assert_array_equal(model.predict_proba(source), expected)
    np.testing.assert_array_equal(
        model.predict_proba([record, {"x": 1}])[1:], model.predict_proba({"x": 1, "colour": None})
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"x": 1}, 'column "colour" is missing'),
        ({"x": [1, 2], "colour": "red"}, r'column "x": \[1, 2\] is not a number'),
        ({"x": 1, "colour": ["red", "blue"]}, 'column "colour": the cell is a list'),
        ({"x": float("inf"), "colour": "red"}, "not a finite number"),
        ({"x": "4O", "colour": "red"}, '"4O" is not a number'),
        ({"x": [1, 2], "colour": ["red"]}, 'has 1 value.*but "x" has 2'),
        ([{"x": 1, "colour": "red"}, [1, "red"]], "row 1: this is a list"),
        ({}, "empty dict"),
    ],
)
def test_a_bad_record_is_refused(source, message):
    with pytest.raises(DataError, match=message):
        fastclf.LogisticRegression().fit(X, y).predict(source)


def test_a_column_name_is_refused_for_a_table_without_names():
    with pytest.raises(ParameterError, match="X has no column names"):
        fit(np.zeros((2, 2)), [0, 1]).score(np.zeros((2, 2)), "y")


def test_rows_that_are_left_out_still_count_in_row_numbers():
    with pytest.warns(DataWarning, match="left out 1 row"):
        model = fastclf.KNeighborsClassifier(1).fit(write([1, 2, 3], y=["a", "", "b"]), "y")
    _, neighbours = model.kneighbors()
    assert neighbours.tolist() == [[2], [0]]


def test_codes_among_empty_strings_stay_a_category():
    assert column(fit({"x": ["10001", "94110", "", "60601"], "y": [0, 1, 0, 1]})).levels == ("10001", "60601", "94110")
    assert column(fit({"x": ["1.5", "", "2.5"], "y": [0, 1, 0]})).type == "number"


def test_a_marker_among_a_frames_numeric_labels_gets_a_warning():
    with pytest.warns(DataWarning, match='y has "[?]" among numbers'):
        fit(pd.read_csv(write([1, 2, 3], y=[0, 1, "?"])))


def test_records_may_spell_a_key_in_another_case():
    assert model_inputs(fit(write([1, 2])), [{"x": 1}, {"X": 19}, {}]) == [1, 19, None]


@pytest.mark.parametrize("module", ["dask.dataframe", "scipy.sparse", "pandas"])
def test_a_module_that_another_thread_is_still_importing_does_no_harm(monkeypatch, module):
    model = fit({"x": [1, 2], "y": [0, 1]})
    monkeypatch.setitem(sys.modules, module, ModuleType(module))
    assert model.predict({"x": [Decimal(1), 2]}).tolist() == [0, 1]
