"""A row that cannot be read raises an error with its line number or, with --rejects, is written there and counted."""

import io
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import fastclf
from fastclf.batch import head
from fastclf.io import lines
from tests.versions import needs

GOOD_ROWS = [f'{i},{i % 7}.50,"note, {i % 2}",{"ab"[i % 2]}' for i in range(400)]
FIT = "fit", "rows.csv", "--target", "y", "--drop", "id", "--model", "naive-bayes", "-o", "model.fclf"


@pytest.fixture(autouse=True)
def trained(cli, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 500)
    monkeypatch.setattr(head, "HEAD_ROWS", 50)
    write(GOOD_ROWS)
    cli(*FIT)


def write(rows):
    Path("rows.csv").write_text("\n".join(["id,x,note,y", *rows]) + "\n")


BAD_ROWS = {
    "9,1.50": "the row has 2 cell(s), but the header has 4.",
    "9,1.50,,a,more": "the row has 5 cell(s), but the header has 4.",
    "9,4O,,a": '"4O" is not a number.',
    '9,"1,5",,a': '"1,5" is not a number as the others are written: it would need --decimal comma.',
    "9,-inf,,a": "-inf is not a finite number.",
}
COMMANDS = [FIT, ("predict", "model.fclf", "rows.csv", "-o", "out.csv"), ("evaluate", "model.fclf", "rows.csv")]


@pytest.mark.quick_sample(every=4)
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize("row", BAD_ROWS)
def test_a_bad_row_in_a_late_chunk_is_reported_with_its_line(cli, command, row):
    write([*GOOD_ROWS[:300], '1,1.5,"two\nlines",a', "", row, *GOOD_ROWS[300:]])
    stderr = cli(*command, code=3).err
    assert stderr.startswith("error: rows.csv, line 305")
    assert BAD_ROWS[row] in stderr
    assert "--rejects FILE" in stderr


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_rejects_hold_every_bad_row_and_the_rest_give_the_clean_result(cli, command):
    def result(*flags):
        outcome = cli(*command, *flags)
        probabilities = fastclf.load("model.fclf").predict_proba([[3, "note, 1"]]).round(12).tolist()
        return outcome.err, (outcome.out, probabilities, "out.csv" in command and Path("out.csv").read_text())

    _, clean = result()
    rows = list(GOOD_ROWS)
    for index, row in zip([0, 100, 101, 250, 404], BAD_ROWS, strict=True):
        rows.insert(index, row)
    write(rows)
    stderr, found = result("--rejects", "bad.csv")
    assert found == clean
    assert "rows.csv: set 5 row(s) aside in bad.csv." in stderr
    expected = {"line": [2, 102, 103, 252, 406], "problem": list(BAD_ROWS.values()), "text": list(BAD_ROWS)}
    rejects = pl.read_csv("bad.csv")[list(expected)].with_columns(pl.col("problem").str.strip_prefix("'"))
    assert rejects.to_dict(as_series=False) == expected


def test_no_bad_row_gives_only_a_rejects_header_and_no_good_row_gives_no_output(cli):
    cli(*COMMANDS[1], "--rejects", "bad.csv")
    assert Path("bad.csv").read_text() == "file,line,column,problem,text\n"
    write(["9,4O,,a"] * 3)
    assert (
        "no row is left"
        in cli("predict", "model.fclf", "rows.csv", "-o", "new.csv", "--rejects", "bad.csv", code=3).err
    )
    assert (pl.read_csv("bad.csv").height, Path("new.csv").exists()) == (3, False)


def test_an_unclosed_quote_is_an_error_even_with_rejects(cli):
    write([*GOOD_ROWS[:300], '9,1.5,"open,a', *GOOD_ROWS[300:]])
    assert "line 302: a quote" in cli(*FIT, "--rejects", "bad.csv", code=3).err


@pytest.mark.parametrize("rejects", ["rows.csv", "model.fclf", "out.csv"])
def test_rejects_replace_no_other_file(cli, rejects):
    cli(*COMMANDS[1], "--rejects", rejects, code=2)


def test_strings_in_parquet_are_a_category_with_a_warning_unless_they_are_forced(cli):
    pl.DataFrame({"x": ["1.5"] * 30 + ["4O"], "zip": "01234", "y": ["a", "b"] * 15 + ["a"]}).write_parquet("rows.csv")
    assert 'column "x": "4O" is not a number, though much of the column is' in cli("inspect", "rows.csv").err
    assert 'row 31, column "x": "4O" is not a number' in cli("inspect", "rows.csv", "--numeric", "x", code=3).err
    assert "zip     category" in cli("inspect", "rows.csv", "--numeric", "x", "--rejects", "bad.csv").out


def test_json_lines_may_omit_keys_but_must_be_complete_objects(cli):
    Path("rows.csv").write_text('{"x": 1, "y": "a", "note": [1]}\n{"y": "b", "x": NaN}\n\n{"x": 2\n[1]\n{"x": "3"}\n')
    assert "line 4: the line is not a JSON object" in cli(*COMMANDS[1], code=3).err
    assert "Wrote 3 predictions" in cli(*COMMANDS[1], "--rejects", "bad.csv").err
    Path("rows.csv").write_text('[\n  {\n    "x": 1\n  }\n]\n')
    assert "Save it as JSON Lines" in cli(*COMMANDS[1], code=3).err


def test_duplicate_column_names_can_be_renamed(cli):
    Path("rows.csv").write_text("x,x,x_2,y\n1,2,3,a\n")
    assert "--rename-duplicates" in cli("inspect", "rows.csv", code=3).err
    shown = cli("inspect", "rows.csv", "--rename-duplicates").out
    assert [line.split()[0] for line in shown.splitlines()[3:]] == ["x", "x_3", "x_2", "y"]


def test_a_point_before_three_digits_is_ambiguous_in_a_semicolon_separated_file(cli):
    Path("rows.csv").write_text("x;y\n1.234;a\n7;b\n")
    assert "could be 1.234 or 1234.0. Pass --decimal" in cli("inspect", "rows.csv", code=3).err


def test_two_sheets_with_the_needed_columns_require_the_sheet_option(cli):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        for title, x in [("Old", "oops"), ("New", 1e-17)]:
            sheet = book.add_worksheet(title)
            for i, row in enumerate([["x", "note"], [x, "note, 1"]]):
                sheet.write_row(2 + i, 0, row)
    Path("rows.csv").write_bytes(buffer.getvalue())
    assert "Pass --sheet" in cli(*COMMANDS[1], code=3).err
    assert 'row 4, column "x"' in cli(*COMMANDS[1], "--sheet", "old", code=3).err
    assert cli("predict", "model.fclf", "rows.csv", "--sheet", "New", "--keep", "x").out.split()[1].startswith("1e-17,")


def test_a_file_with_different_columns_is_named_in_the_message(cli):
    Path("in").mkdir()
    assert "no data files" in cli("inspect", "in", code=7).err
    Path("in/a.csv").write_text("x,y\n1,a\n")
    Path("in/b.csv").write_text("x,y,more\n1,a,2\n")
    assert 'left out column(s) "more"' in cli("inspect", "in").err
    Path("in/c.csv").write_text("x,z\n1,a\n")
    assert 'in/c.csv: its columns are not those of the first file: "y"' in cli("inspect", "in", code=3).err
    for data in ("in", "in/*.csv"):
        assert "among them" in cli("predict", "model.fclf", data, "-o", "in/out.csv", code=2).err


def scored(cli, data, *flags, model="model.fclf"):
    return cli("predict", model, data, *flags).out


@pytest.mark.quick_sample(every=6)
@pytest.mark.parametrize("cell", ["4 March 24", "04 Mar 24", '"Mar 4, 24"', "4-Mar-24", "4.3.24", "04/03/24 00:00"])
def test_a_year_of_two_digits_is_of_this_century(cli, cell):
    Path("rows.csv").write_text(f"day\n25/12/1999\n{cell}\n")
    assert "1999-12-25 to 2024-03-04" in cli("inspect", "rows.csv").out


def test_a_repeated_header_and_blank_rows_are_skipped_and_blank_rows_are_counted(cli):
    clean = scored(cli, "rows.csv")
    write([*GOOD_ROWS[:200], "\ufeffid,x,note,y", *GOOD_ROWS[200:204], ",,,", *GOOD_ROWS[204:], ",,,", ""])
    assert cli("predict", "model.fclf", "rows.csv")[1:] == (
        clean,
        "warning: rows.csv: skipped 2 blank row(s).\n",
    )
    assert "on 400 rows" in cli(*FIT).err


def test_a_file_of_empty_json_objects_keeps_its_rows(cli):
    Path("in").mkdir()
    Path("in/1.jsonl").write_text('{"x": 3, "note": "note, 1"}\n')
    Path("in/2.jsonl").write_text('{"x": 3, "note": "note, 1"}\n' + "{}\n\n" * 2000)
    assert len(scored(cli, "in").splitlines()) == 1 + 2002


def test_json_keys_match_in_any_case_but_an_unrelated_file_does_not(cli):
    Path("in").mkdir()
    Path("in/1.jsonl").write_text('{"x": 3, "note": "note, 1"}\n{"X": 3, "Note": "note, 1"}\n{}\n\n')
    Path("in/_meta.json").write_text('{"rows": 1}\n')
    _, first, second, _ = scored(cli, "in/*").splitlines()
    assert first == second
    Path("in/_meta.json").rename("in/meta.json")
    assert "meta.json: its columns are not" in cli("predict", "model.fclf", "in", code=3).err


def test_a_format_with_nulls_may_have_na_as_a_level_and_a_class(cli):
    table = pl.DataFrame({"region": ["NA", "EU", None] * 9, "y": ["NA", "EU", "EU"] * 9})
    table.write_parquet("rows.parquet")
    table.write_csv("rows.csv")
    cli("fit", "rows.parquet", "--target", "y", "-o", "model.fclf")
    for data in ("rows.parquet", "rows.csv"):
        assert pl.read_csv(scored(cli, data).encode())["prediction"].equals(table["y"])
        assert cli("evaluate", "model.fclf", data).out.startswith("27 rows")


@needs("polars", "2.0", "does not keep the extension types of pandas")
def test_partitioned_parquet_from_pandas_keeps_its_column_types(cli):
    table = pd.DataFrame({"x": [1.5, 2], "note": "note, 1", "month": pd.period_range("2024-01", periods=2, freq="M")})
    table.assign(zip=["01234", "A1"]).set_axis([7, 3]).to_parquet("in", partition_cols=["zip"])
    cli("predict", "model.fclf", "in", "--keep", "zip", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["zip"].to_list() == ["01234", "A1"]
    assert "CSV cannot hold" in cli("predict", "model.fclf", "in", "--keep", "month", code=3).err


UNUSUAL_COLUMNS = {
    "period": pd.period_range("2024-01", periods=4, freq="M"),
    "interval": pd.interval_range(0, 4),
    "duration": pd.to_timedelta([1, 2, None, 4], "D"),
    "zoned": pd.date_range("2024-01-01", periods=4, tz="Asia/Tokyo"),
    "time": pd.date_range("2024-01-01", periods=4, freq="h").time,
    "decimal": list(map(Decimal, ["1.5", "2", "3", "4"])),
    "bytes": [b"a", b"\xff", b"a", None],
    "list": [[1], [2], [], None],
    "null": [None] * 4,
    "flag": [True, None, False, True],
    "coded": pd.Categorical([1, 2, None, 1]),
}


@pytest.mark.quick_sample(every=4)
@pytest.mark.parametrize("name", UNUSUAL_COLUMNS)
def test_a_column_of_any_type_is_used_or_named_in_an_error(cli, name):
    pd.DataFrame({name: UNUSUAL_COLUMNS[name], "x": [1.0, 2, 3, 4], "y": [0, 1] * 2}).to_parquet("rows.parquet")
    outcomes = [cli("fit", "rows.parquet", "--target", "y", "-o", "model.fclf", code=None)]
    if not outcomes[0].code:
        cli("predict", "model.fclf", "rows.parquet", "--keep", name, "-o", "out.parquet")
        for output in ("out.csv", "out.jsonl", "out.xlsx"):
            outcomes.append(cli("predict", "model.fclf", "rows.parquet", "--keep", name, "-o", output, code=None))
    assert all(code == 0 or (code == 3 and f'column "{name}"' in err) for code, _, err in outcomes)
