"""Dates are parsed in the common formats, and a model remembers the order of day and month."""

import datetime as dt
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import fastclf
from fastclf.errors import DataError, DataWarning, ParameterError
from tests.reading.tables import column, fit, model_inputs, parsed_values, write


@pytest.fixture
def day_first():
    """Return a model that was trained on day-first dates, saved and loaded again."""
    fit(write(["25/03/2024", "01/04/2024"], "train.csv")).save("m.fclf")
    return fastclf.load("m.fclf")


def sources(cells):
    """Return the cells as the one column of each type of input."""
    records = [{"x": cell} for cell in cells]
    return [
        write(cells),
        {"x": cells},
        records,
        pd.DataFrame(records),
        pl.DataFrame(records),
        [[cell] for cell in cells],
    ]


def test_one_ambiguous_row_is_read_as_in_training(day_first):
    for source in [*sources(["03/11/2024"]), {"x": "03/11/2024"}]:
        assert model_inputs(day_first, source) == ["2024-11-03"]


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize("n_before", [1, 30])
def test_one_month_first_date_does_not_change_how_the_others_are_read(day_first, n_before):
    cells = ["03/11/2024", "04/11/2024"] * n_before + ["11/13/2024"]
    for source in sources(cells):
        where = f"line {len(cells) + 1}" if isinstance(source, str) else f"row {len(cells) - 1}"
        with pytest.raises(DataError, match=f'{where}, column "x": "11/13/2024" .*--dates'):
            day_first.predict(source)
    assert model_inputs(day_first, fastclf.scan("t.csv", dates="month-first"))[0] == "2024-03-11"
    with pytest.warns(DataWarning, match="set 1 row"):
        assert model_inputs(day_first, fastclf.scan("t.csv", dates="day-first", rejects="bad.csv"))[0] == "2024-11-03"


@pytest.mark.usefixtures("any_chunks")
def test_a_later_file_in_the_other_order_is_read_where_nothing_is_ambiguous(day_first):
    assert model_inputs(day_first, write(["11/13/2024", "2024-01-02"] * 20)) == ["2024-11-13", "2024-01-02"] * 20


def test_an_ambiguous_file_is_not_read_in_another_order_than_the_rest_of_its_folder(day_first):
    Path("in").mkdir()
    write(["03/01/2024"], "in/1.csv")
    write(["03/13/2024"], "in/2.csv", y=["b"])
    with pytest.raises(DataError, match=r'in/2.csv.*"03/13/2024" is month-first, but "03/01/2024" .in/1.csv'):
        day_first.predict("in")
    assert model_inputs(fit("in"), "in") == ["2024-03-01", "2024-03-13"]


def test_each_column_has_its_own_order():
    path = write(["25/03/2024", "01/04/2024"], shipped=["03/25/2024", "01/04/2024"])
    assert (model_inputs(fit(path), path)[1], model_inputs(fit(path), path, "shipped")[1]) == (
        "2024-04-01",
        "2024-01-04",
    )


def test_a_model_file_of_format_1_infers_the_date_order_from_the_cells():
    model = fastclf.load(Path(__file__).parents[1] / "saved/1/logistic-file.fclf")
    rows = pl.read_csv(Path(__file__).parents[1] / "saved/rows.csv", separator=";", infer_schema=False)[:2]
    [name] = [each.name for each in model.fitted_.schema.columns if each.type == "date"]
    rows.with_columns(pl.Series(name, ["03/11/2024", "11/13/2024"])).write_csv("t.csv", separator=";")
    assert model_inputs(model, "t.csv", name) == ["2024-03-11", "2024-11-13"]


def test_the_century_of_birth_dates_is_a_guess_until_it_is_given():
    births = ["14-Feb-52", "27-Nov-91"]
    with pytest.warns(DataWarning, match=r'line 2, column "x": "14-Feb-52" was read as the year 2052.*--century-start'):
        fit(write(births))
    assert parsed_values(births, century_start=1925) == ["1952-02-14", "1991-11-27"]
    assert parsed_values(["140252", "271191"], century_start=1925, date_formats={"x": "%d%m%y"}) == [
        "1952-02-14",
        "1991-11-27",
    ]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.10", "2.14.11"],
        ["1.0.12", "10.15.11"],
        ["3.11.7", "3.12.1"],
        ["10.11.12", "10.14.10"],
        ["1.2.10", "2.14.11", "1.2.3", "3.0.1"],
    ],
)
def test_versions_are_a_category(cells):
    assert parsed_values(cells) == cells


def test_versions_that_could_all_be_dates_get_a_warning():
    with pytest.warns(DataWarning, match='"1.2.10" could be a version or a date.*--dates'):
        assert column(fit(write(["1.2.10", "13.4.11"]))).type == "category"
    assert (
        parsed_values(["1.2.10", "13.4.11"], dates="day-first")
        == parsed_values(["01.02.10", "13.04.11"])
        == ["2010-02-01", "2011-04-13"]
    )


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-10 09:00:00 UTC",
        "2024-03-10T09:00:00Z",
        "2024-03-10 09:00:00.000000 UTC",
        "2024-03-10 14:30:00+05:30",
        "2024-03-10 05:30:00 -0330",
        "2024-03-10 10:00:00+01",
        "2024-03-10 09:00:00 +0000 UTC",
        "2024/3/10 9:00 AM",
        "Sun, 10 Mar 2024 09:00:00 GMT",
        "Sunday, March 10th, 2024 9:00 am",
        "10MAR2024:09:00:00",
        "10/Mar/2024:09:00:00 +0000",
        "2024年3月10日 09:00",
    ],
)
def test_times_with_zones_and_words(cell):
    assert parsed_values([cell, cell]) == ["2024-03-10T09:00"] * 2


@pytest.mark.parametrize("cell", ["2024-03-10 09:00:00 CST", "10 März 2024"])
def test_dates_that_cannot_be_read_get_a_warning(cell):
    with pytest.warns(DataWarning, match=f'"{cell}" is not a date that fastclf can read.*--date-format'):
        fit(write([cell, cell]))


@pytest.mark.parametrize(
    "cell", ["2023-02-29", "2024-13-01", "2024-03-10 25:00", "2024-03-10 13:00 PM", "32 March 2024"]
)
def test_a_day_or_time_that_does_not_exist_is_an_error(day_first, cell):
    with pytest.raises(DataError, match=f'"{cell}" is not a date'):
        day_first.predict({"x": cell})


FORMATS = ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M:%S", "%d %B %Y %I:%M:%S %p", "%b %d, %Y %H:%M:%S", "%d.%m.%Y %H:%M:%S"]


@given(st.lists(st.datetimes(dt.datetime(1000, 1, 1)), min_size=1, max_size=20), st.sampled_from(FORMATS))
def test_every_date_is_read_as_strptime_reads_it(day_first, moments, format):
    cells = [moment.strftime(format) for moment in moments]
    expected = model_inputs(day_first, {"x": [dt.datetime.strptime(cell, format) for cell in cells]})
    assert model_inputs(day_first, {"x": cells}) == expected
    assert model_inputs(day_first, fastclf.scan({"x": cells}, date_formats={"x": format})) == expected


def test_a_forced_format_is_remembered_and_overrides_the_order(cli):
    write([20240310, 20241103], other=["03/04/2024"] * 2, third=["03/04/2024"] * 2)
    formats = "--date-format", "x=%Y%m%d", "--date-format", "Other=%m/%d/%Y", "--dates", "day-first"
    cli("fit", "t.csv", "--target", "y", *formats, "--model", "naive-bayes", "-o", "m.fclf")
    model = fastclf.load("m.fclf")
    for source in ("t.csv", pd.read_csv("t.csv"), pd.read_csv("t.csv").iloc[0].to_dict()):
        assert [model_inputs(model, source, name)[0] for name in ("x", "other", "third")] == [
            "2024-03-10",
            "2024-03-04",
            "2024-04-03",
        ]
    assert (
        "in the format %Y" in cli("inspect", "t.csv", "--date-format", "other=%Y", "--dates", "day-first", code=3).err
    )


@pytest.mark.parametrize("format", ["dd/mm/yyyy", "%Q", "%d%d", 7])
def test_scan_refuses_an_invalid_date_format(format):
    with pytest.raises(ParameterError, match="strptime"):
        fastclf.scan("t.csv", date_formats={"x": format})


def test_spark_int96_timestamps_in_distant_years_keep_their_year():
    moments = pa.array([dt.datetime(9999, 12, 31), dt.datetime(1500, 1, 1)], pa.timestamp("us"))
    table = pa.table({"x": moments, "y": [0, 1]})
    parquet.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert model_inputs(fit("t.parquet"), "t.parquet") == ["9999-12-31", "1500-01-01"]


def test_the_hamming_metric_parses_its_levels_as_in_training():
    path = write(["25/03/2024", "01/04/2024"], size=["1,5", "2,5"], separator=";")
    model = fastclf.KNeighborsClassifier(1, metric="hamming").fit(path, "y")
    for source in (path, {"x": ["25/03/2024", "01/04/2024"], "size": [1.5, 2.5]}):
        assert model.kneighbors(source)[0].tolist() == [[0], [0]]
