"""Numbers are parsed in the common formats, and codes that only look like numbers stay categorical."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import fastclf
from fastclf.errors import DataError, DataWarning, ParameterError, UnseenCategoryWarning
from tests.reading.tables import column, fit, model_inputs, parsed_values, write

WEIGHTS = [1.25, 2.375, 4.5, 3.125]


@pytest.mark.parametrize("other", ["1,2", "1.234,5", "12,50 €"])
def test_a_comma_in_one_column_leaves_another_alone(other):
    path = write(["1.250", "2.375", "4.500", "3.125"], note=[other] * 4)
    assert model_inputs(fit(path), path) == WEIGHTS


def typed_files(others):
    """Return `WEIGHTS` as column x of each source that stores numbers as numbers and not as text."""
    table = pl.DataFrame({"x": WEIGHTS, "note": others, "y": list("abab")})
    table.write_ndjson("t.jsonl")
    Path("spaced.jsonl").write_text(table.write_ndjson().replace("\n", "\n\n"))
    table.write_parquet("t.parquet")
    with xlsxwriter.Workbook("t.xlsx") as book:
        table.write_excel(book)
    return ["t.jsonl", "spaced.jsonl", "t.parquet", "t.xlsx", table]


def test_typed_numbers_are_never_parsed_again():
    with_commas = fit(write(["1,5", "2.000,25", "3", "4"], separator=";", note=list("pqpq")))
    for source in typed_files(list("pqpq")):
        assert model_inputs(with_commas, source) == WEIGHTS
        assert model_inputs(fit(fastclf.scan(source, decimal="comma")), source) == WEIGHTS


@pytest.mark.parametrize("line_end", ["\n", "\n\n"])
def test_json_may_mix_numbers_with_strings_of_another_convention(line_end):
    cells = ["1.125", '"2,5"', '"1.000"', '"n/a"']
    Path("t.jsonl").write_text("".join(f'{{"x": {x}, "y": {i % 2}}}{line_end}' for i, x in enumerate(cells)))
    assert model_inputs(fit("t.jsonl"), "t.jsonl") == [1.125, 2.5, 1000, None]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200", "$950"], [1200, 950]),
        (["$1,200.50", "-$3", "$-4", "($5.25)", "$ (6)"], [1200.5, -3, -4, -5.25, -6]),
        (["£1,200", "£ 7"], [1200, 7]),
        (["₹1,20,000", "₹12,34,567.5"], [120_000, 1_234_567.5]),
        (["12%", "7.5 %", "-3%", "0"], [12, 7.5, -3, 0]),
        (["12,50 €", "1.234,50\u00a0€"], [12.5, 1234.5]),
        (["EUR 12,5", "EUR 3"], [12.5, 3]),
        (["(12.50)", "3"], [-12.5, 3]),
        (["1 234,5", "\u22127,25"], [1234.5, -7.25]),
        (["1'234.5", "1e3", " 7 ", "+.5"], [1234.5, 1000, 7, 0.5]),
        (["1,5e3", "2"], [1500, 2]),
        (["0,250", "1,250"], [0.25, 1.25]),
        (["1,250,000", "1,250"], [1_250_000, 1250]),
    ],
)
def test_formatted_numbers(cells, values):
    assert parsed_values(cells) == values


def test_inspect_shows_each_columns_rules(cli):
    write(["12%", "?"], price=["1.234,5 €", "2 €"], day=["25/03/2024", "1/4/2024"])
    lines = cli("inspect", "t.csv").out.splitlines()
    assert 'percent (12% is 12); missing: "?"' in lines[3]
    assert "decimal comma; thousands separators; in €" in lines[4]
    assert "day-first" in lines[5]
    assert fastclf.inspect("t.csv", "y").as_dict()["columns"][1]["rules"]["decimal"] == "comma"


@pytest.mark.parametrize("marker", ["\\N", "#DIV/0!", "#VALUE!", "#REF!", "?", "-", "unknown", "N.A.", "\u2014"])
def test_a_sixth_of_the_numbers_may_be_missing(marker):
    ages = [None if i % 6 == 0 else 20 + i for i in range(60)]
    assert parsed_values([marker if age is None else age for age in ages]) == ages


@pytest.mark.parametrize("cell", ["<5", "$56.7M", ">100", "12 kg", "not measured"])
@pytest.mark.parametrize("n_cells", [2, 20, 45])
def test_other_cells_among_numbers_get_a_message(cell, n_cells):
    path = write([*range(10, 70 - n_cells), *[cell] * n_cells])
    for source in (path, pd.read_csv(path)):
        with pytest.raises((DataError, DataWarning)) as raised:  # the tests turn warnings into errors
            fit(source)
        assert all(part in str(raised.value) for part in ('column "x"', f'"{cell}"', "--na-values", "--categorical"))
        assert column(fit(source, categorical_features=["x"])).type == "category"
        assert model_inputs(fit(fastclf.scan(source, na_values=[cell])), source)[-1] is None


def test_a_few_odd_cells_do_not_multiply_the_others_by_a_thousand():
    with pytest.raises(DataError, match=r'line 5.*"1,2" has a decimal comma.*"1.250" could be.*--decimal'):
        parsed_values(["1.250", "2.375", "4.500", "1,2"])


@pytest.mark.usefixtures("any_chunks")
def test_unambiguous_cells_decide_the_decimal_mark_and_otherwise_training_does():
    with_points = fit(write(["1,200.5", "2.5"]))
    with_commas = fit(write(["1.200,5", "2,5"], separator=";"))
    assert model_inputs(with_points, write(["1,5", "2,25"] * 20, separator=";")) == [1.5, 2.25] * 20
    assert model_inputs(with_commas, write(["1.5", "2.25"] * 20)) == [1.5, 2.25] * 20
    for source in (
        write(["1,250", "1.250"], separator="\t"),
        {"x": ["1,250", "1.250"]},
        pl.DataFrame({"x": ["1,250", "1.250"]}),
    ):
        assert (model_inputs(with_points, source), model_inputs(with_commas, source)) == ([1250, 1.25], [1.25, 1250])
    with pytest.raises(DataError, match=r'line 42, column "x": "2,5".*--decimal'):
        model_inputs(with_points, write(["1,250"] * 40 + ["2,5"], separator=";"))
    assert model_inputs(with_points, fastclf.scan("t.csv", decimal="comma"))[-2:] == [1.25, 2.5]


@pytest.mark.usefixtures("any_chunks")
def test_many_unambiguous_cells_overrule_the_training_decimal_mark_with_a_warning():
    model = fit(write(["7.25", "7.925"]))
    with pytest.warns(DataWarning, match=r'line 42, column "x": "7,925".*decimal comma.*--decimal'):
        assert model_inputs(model, write(["7,25"] * 40 + ["7,925"], separator=";"))[-1] == 7.925


def test_a_comma_in_a_semicolon_file_is_ambiguous_if_training_had_no_thousands_separators():
    model = fit(write(["1.5", "2.25"]))
    with pytest.raises(DataError, match=r'"1,250" could be 1250.0 or 1.25. Pass --decimal'):
        model_inputs(model, write(["1,250"], separator=";"))


@pytest.mark.usefixtures("any_chunks")
def test_the_files_of_a_folder_may_differ_in_decimal_mark_unless_a_cell_is_ambiguous():
    model = fit(write(["1.5", "2.25"]))
    Path("in").mkdir()
    write(["1.5"] * 30, "in/1.csv")
    write(["2,5"] * 30, "in/2.csv", ";")
    assert model_inputs(model, "in") == model_inputs(fit("in"), "in") == [1.5] * 30 + [2.5] * 30
    write(["1,250"], "in/3.csv", "\t")
    with pytest.raises(DataError, match=r'in/2.csv.*"2,5" has a decimal comma.*"1,250"'):
        model_inputs(model, "in")


def test_a_percent_sign_that_training_lacked_is_not_dropped_unasked():
    model = fit(write(["0.12", "0.5"]))
    with pytest.raises(DataError, match=r'"12%" has another unit.*--numeric "x"'):
        model.predict({"x": "12%"})
    assert model_inputs(model, fastclf.scan({"x": ["12%"]}, numeric="x")) == [12]
    assert model_inputs(model, {"x": ["$3"]}) == [3]


@pytest.mark.usefixtures("any_chunks")
def test_the_users_markers_replace_the_defaults_and_are_remembered():
    path = write([1, -999, 3] * 20, region=["NA", "EU", "none given"] * 20, y=["NA", "EU"] * 30)
    model = fit(fastclf.scan(path, na_values=[-999, "none given"]))
    model.save("m.fclf")
    model = fastclf.load("m.fclf")
    assert model.classes_.tolist() == ["EU", "NA"]
    for source in (path, pd.read_csv(path, keep_default_na=False)):
        assert (model_inputs(model, source)[:3], model_inputs(model, source, "region")[:3]) == (
            [1, None, 3],
            ["NA", "EU", None],
        )
    assert model_inputs(model, {"x": -999.0, "region": "EU"}) == [None]
    assert np.sum(model.evaluate(path, "y").confusion) == 60


def test_numeric_markers_apply_to_arrays():
    model = fit(fastclf.scan({"x": [1.0, -999, 3, 4], "y": [0, 1, 0, 1]}, na_values=[-999]))
    rows = np.array([[-999.0], [2]])
    assert (model_inputs(model, rows), rows[0, 0]) == ([None, 2], -999)


def test_empty_na_values_keep_na_as_a_level(cli):
    write(["NA", "EU", ""] * 2)
    cli("fit", "t.csv", "--target", "y", "--na-values", "", "-o", "m.fclf")
    assert column(fastclf.load("m.fclf")).levels == ("EU", "NA")


@pytest.mark.parametrize(
    ("levels", "later"),
    [(["042", "3.1"], ["0042", "3.10"]), (["42", "7"], ["042", "7e0"]), (["250", "V1"], ["250.0", "250.00"])],
)
def test_codes_that_are_equal_as_numbers_are_unseen(levels, later):
    model = fit(write(levels), categorical_features=["x"])
    for source in (write(later), {"x": later}, pd.DataFrame({"x": later})):
        with pytest.warns(UnseenCategoryWarning, match='2 in "x"'):
            assert model_inputs(model, source) == ["(unseen)"] * 2


def test_levels_are_case_sensitive_if_two_training_levels_differ_only_in_case():
    model = fit({"x": ["mb", "MB", "kb", "kb"], "y": [0, 1, 0, 1]})
    with pytest.warns(UnseenCategoryWarning):
        assert model_inputs(model, {"x": ["KB", " kb"]}) == ["(unseen)", "kb"]


def test_a_forced_category_keeps_every_spelling():
    assert column(fit(write(["250", "250.0", "250.00"]), categorical_features=["x"])).levels == (
        "250",
        "250.0",
        "250.00",
    )
    assert column(fit(write(["10", "9"]), categorical_features=["x"])).levels == (9, 10)


def test_postcodes_are_a_category_also_where_pandas_drops_their_zeros():
    codes = ["01040", "00610", "30301", "30301"]
    assert parsed_values(codes) == model_inputs(fit("t.csv"), pd.read_csv("t.csv")) == codes
    assert parsed_values(codes, numeric=["x"]) == [1040, 610, 30301, 30301]


@pytest.mark.parametrize(
    ("cells", "column_type", "flag"),
    [
        (["07", "123", "5"], "category", "--numeric"),
        (["042", "3.1"], "number", "--categorical"),
        (["00", "23"], "number", "--categorical"),
    ],
)
def test_an_inconclusive_leading_zero_gets_a_warning(cells, column_type, flag):
    with pytest.warns(DataWarning, match=f'"{cells[0]}" has a leading zero.*{flag} "x"'):
        assert column(fit(write(cells))).type == column_type


@pytest.mark.parametrize("names", [["NA", "EU"], ["01234", "55555"], ["NA", "1"], ["null", "?"]])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_partition_folders_give_levels(names, suffix):
    for name in [*names, "__HIVE_DEFAULT_PARTITION__"]:
        Path(f"in/k={name}").mkdir(parents=True)
        getattr(pl.DataFrame({"x": [1, 2], "y": [0, 1]}), f"write_{suffix}")(f"in/k={name}/0.{suffix}")
    model = fit("in")
    assert column(model, "k").levels == tuple(sorted(names))
    assert set(model_inputs(model, "in", "k")) == {*names, None}


LARGE_CODES = [2**53, 2**53 + 1, None, 2**53]


@pytest.mark.parametrize("form", ["pandas", "polars", "arrow", "parquet", "dict", "records", "csv"])
def test_large_codes_stay_distinct_beside_missing_values(form):
    table = pl.DataFrame({"x": LARGE_CODES, "y": list("abab")})
    table.write_parquet("t.parquet")
    table.write_csv("t.csv")
    source = {
        "pandas": pd.DataFrame({"x": pd.array(LARGE_CODES, "Int64"), "y": list("abab")}),
        "polars": table,
        "arrow": pa.table(table.to_dict(as_series=False)),
        "parquet": "t.parquet",
        "csv": "t.csv",
        "dict": table.to_dict(as_series=False),
        "records": table.to_dicts(),
    }[form]
    assert model_inputs(fit(source, categorical_features=["x"]), source) == LARGE_CODES


def test_large_codes_stay_distinct_in_a_list_of_rows():
    rows = [[2**53, 0.5], [2**53 + 1, 1.5]]
    assert column(fit(rows, [0, 1], categorical_features=[0]), "x0").levels == (2**53, 2**53 + 1)


def test_an_option_cannot_change_a_fitted_columns_type():
    model = fit(write(["001", "002"]))
    for source in ("t.csv", {"x": ["01"]}):
        with pytest.raises(ParameterError, match="was a category in training"):
            model.predict(fastclf.scan(source, numeric=["x"]))
    with pytest.raises(ParameterError, match="both a number and a category"):
        fit(fastclf.scan("t.csv", numeric=["x"]), categorical_features=["x"])


def test_identifiers_of_which_some_have_letters_get_no_warning():
    assert column(fit(write([*range(1000, 1090), *(f"PC {i}" for i in range(30))]))).type == "category"


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize(("cell", "odd"), [("{},200", "1,25"), ("{}/11/2024", "11/13/2024")])
def test_a_fit_warns_if_one_cell_decides_how_many_ambiguous_ones_are_read(cell, odd):
    with pytest.warns(DataWarning, match=f'only because of 1 cell.*"{odd}".*pass --d'):
        fit(write([*map(cell.format, range(1, 13)), odd]))


def test_fractions_in_a_column_of_percentages_get_a_warning():
    model = fit(write(["12%", "50%"]))
    with pytest.warns(DataWarning, match='line 2, column "x": training read 12% as 12.*"0.12"'):
        model.predict(write([0.12, 0.5]))
    assert model_inputs(model, write([0.5, 40])) == [0.5, 40]


def test_numbers_that_lose_digits_get_a_warning():
    with pytest.warns(DataWarning, match="more digits than a number keeps.*--categorical"):
        fit(write([2**53, 2**53 + 1]))
