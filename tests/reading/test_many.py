"""Small files that are read together, and columns that are parsed together, give what each gives alone."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.batch import head
from fastclf.data.parse_rules import ParseRules
from fastclf.data.parsing.column_parser import ColumnParser
from fastclf.data.parsing.many_columns import parse_together
from fastclf.data.parsing.text_types import infer_text_type, read_for_inference
from fastclf.data.values import ColumnType
from fastclf.errors import DataError
from fastclf.io import small_files
from fastclf.io.chunks import ALL_COLUMNS
from fastclf.io.tables import Files

HEADER = "id,x,day,colour,y\n"


def csv_rows(i, n_rows=4):
    return "".join(
        f"{i}-{j},{(i + j) / 4},2024-01-{j + 13},{'red' if j % 2 else 'blue'},{'ab'[j % 2]}\n" for j in range(n_rows)
    )


ODD_FILES = {
    "none": HEADER + csv_rows(0),
    "no last line end": HEADER + csv_rows(0).rstrip(),
    "empty lines at the end": HEADER + csv_rows(0) + "\n\n",
    "an empty line within": HEADER + csv_rows(0) + "\n" + csv_rows(1),
    "a blank row at the end": HEADER + csv_rows(0) + ",,,,\n",
    "Windows": (HEADER + csv_rows(0)).replace("\n", "\r\n"),
    "a title": "Report\n\n" + HEADER + csv_rows(0),
    "no rows": HEADER,
    "empty": "",
    "a short row": HEADER + csv_rows(0) + "z,1\n",
    "a bad number": HEADER + csv_rows(0) + "z,4O,2024-01-01,red,a\n",
    "an open quote": HEADER + csv_rows(0) + '"z,1,2024-01-01,red,a\n',
    "a quoted line end": HEADER + '"two\nlines",1,2024-01-01,red,a\n' + csv_rows(0),
    "decimal commas": HEADER + 'z,"1,5",2024-01-01,red,a\nw,"1,250",2024-01-01,red,b\n',
    "an ambiguous number": HEADER + 'z,"1,250",2024-01-01,red,a\n',
    "an ambiguous date": HEADER + "z,1,03/04/2024,red,a\n",
    "a day-first date": HEADER + "z,1,13/04/2024,red,a\n",
    "totals": HEADER + csv_rows(0) + "Total,9,,,\n",
    "units": HEADER + "text,,,code,\n" + csv_rows(0),
    "no label": HEADER + csv_rows(0) + "z,1,2024-01-01,red,\n",
    "a lone label": HEADER + csv_rows(0) + "z,1,2024-01-01,red,c\n",
    "another order": "y,colour,day,x,id\na,red,2024-01-01,1.5,z\n",
    "another case": HEADER.upper() + csv_rows(0),
    "an extra column": HEADER.rstrip() + ",extra\nz,1,2024-01-01,red,a,7\n",
}

COMMANDS = [
    ["predict", "model.fclf", "in", "--keep", "id,part"],
    ["predict", "model.fclf", "in", "--rejects", "bad.csv"],
    ["inspect", "in", "--target", "y", "--json"],
    ["explain", "model.fclf", "in", "--row", "17"],
]


def write_folder(contents, save=Path.write_bytes):
    shutil.rmtree("in", ignore_errors=True)
    for i, content in enumerate(contents):
        Path(f"in/part={i}").mkdir(parents=True)
        save(Path(f"in/part={i}/rows"), content.encode())


def outcomes(cli):
    """Return the result of each of `COMMANDS`, and the contents of the file of rejected rows."""
    results = [cli(*command, code=None) for command in COMMANDS]
    # A command that fails may stop at any row, so its partial output is not compared.
    results = [result._replace(out="") if result.code else result for result in results]
    rejects = Path("bad.csv").read_text() if results[1].code == 0 else None
    return results, rejects


def fit_model(cli):
    Path("train.csv").write_text(HEADER + csv_rows(0) + csv_rows(5))
    cli("fit", "train.csv", "--target", "y", "--drop", "id", "--model", "naive-bayes", "-o", "model.fclf")


@pytest.mark.quick_sample(every=3)
@pytest.mark.parametrize("is_in_head", [True, False])
@pytest.mark.parametrize("odd", ODD_FILES)
def test_an_odd_file_among_small_ones_is_read_as_it_is_alone(cli, monkeypatch, odd, is_in_head):
    fit_model(cli)
    write_folder([*(HEADER + csv_rows(i) for i in range(4)), ODD_FILES[odd], HEADER + csv_rows(9)])
    monkeypatch.setattr(head, "HEAD_ROWS", 1000 if is_in_head else 12)
    monkeypatch.setattr(small_files, "MAX_JOINED_FILES", 3)
    together = outcomes(cli)
    monkeypatch.setattr(small_files, "MAX_JOINED_FILES", 1)
    assert together == outcomes(cli)


def test_the_files_joined_with_an_ambiguous_one_do_not_resolve_its_decimal_mark(cli, monkeypatch):
    fit_model(cli)
    cells = ["0.5", "1.250", '"2,5"']
    write_folder([f"{HEADER}z,{cell},2024-01-01,red,a\n" for cell in cells])
    monkeypatch.setattr(small_files, "MAX_JOINED_FILES", 2)
    assert '"2,5" has a decimal comma, but "1.250"' in cli("predict", "model.fclf", "in", code=3).err


@pytest.mark.parametrize(
    ("separator", "first", "second"),
    [(",", "5%", "0.07"), (",", "13/04/2024", "03/04/2024"), (";", "0.5", "1,234"), (";", "0,5", "1.234")],
)
@pytest.mark.parametrize("is_trained_on_first", [False, True])
def test_units_and_ambiguous_cells_are_resolved_within_their_own_file(
    cli, monkeypatch, separator, first, second, is_trained_on_first
):
    Path("train.csv").write_text("x\ty\n" + "".join(f"{first if is_trained_on_first else 0.5}\t{y}\n" for y in "abab"))
    cli("fit", "train.csv", "--target", "y", "-o", "model.fclf")
    write_folder(["id,x,y\nz,#,a\nw,#,b\n".replace(",", separator).replace("#", cell) for cell in (first, second)])
    together = outcomes(cli)
    monkeypatch.setattr(small_files, "MAX_JOINED_FILES", 1)
    assert together == outcomes(cli)


@pytest.mark.parametrize("format", ["csv", "parquet", "ndjson"])
def test_small_files_of_a_format_are_one_chunk_that_knows_each_rows_file(cli, monkeypatch, format):
    def save(path, content):
        getattr(pl.read_csv(content, try_parse_dates=True), f"write_{format}")(path)

    fit_model(cli)
    write_folder([HEADER + csv_rows(i, 2 + i) for i in range(6)], save)
    with Files.of("in").open([]) as (_, read_blocks):
        [chunk] = [block.split() for block in read_blocks(ALL_COLUMNS)]
    assert chunk.cells["part"].to_list() == [str(i) for i in range(6) for _ in range(2 + i)]
    location = {"csv": "line 3", "parquet": "row 2", "ndjson": "line 2"}[format]
    assert chunk.locations(6) == chunk.locations.index(chunk.source_rows)(6) == f"{Path('in/part=2/rows')}, {location}"
    together = outcomes(cli)
    monkeypatch.setattr(small_files, "MAX_JOINED_FILES", 1)
    assert together == outcomes(cli)


PLAIN = [None, "NA", "7", "-1.5", "1.250", "2.500", "0.125", "1e3"]
ODD = [" 3.5", "1,5", "1,250", "$2", "5%", "007", "inf", "true", "x", "9007199254740993", "1.2.3"]
COLUMNS = st.lists(st.lists(st.sampled_from(4 * PLAIN + ODD), min_size=4, max_size=4), min_size=1, max_size=8)
DECIMAL_MARKS = st.sampled_from([None, None, "point", "comma"])


@given(
    COLUMNS, DECIMAL_MARKS, DECIMAL_MARKS, st.sampled_from([None, None, "%", "$"]), st.sampled_from([",", ";", None])
)
def test_columns_that_are_parsed_together_are_parsed_as_each_alone(cells, expected, required, unit, separator):
    columns = [
        pl.Series(column_cells, dtype=pl.String)
        for column_cells in [*cells, ["1.250"] * 4, ["1.5", "2.500", None, "7"], ["7"] * 4]
    ]
    parser = ColumnParser("x", ColumnType.NUMBER, ParseRules(decimal=required or expected, unit=unit), required)
    together = dict(
        parse_together([parser] * len(columns), columns, [None] * len(columns), separator, skip_errors=True)
    )
    for j, column in enumerate(columns):
        try:
            alone = parser.parse(column, parser.read(column), separator)
        except DataError:
            assert j not in together
        else:
            np.testing.assert_array_equal(together[j].values, alone.values)
            assert replace(together[j], values=None) == replace(alone, values=None)


@given(COLUMNS)
def test_the_fast_path_for_plain_numbers_agrees_with_full_inference(cells):
    columns = [pl.Series(column_cells, dtype=pl.String) for column_cells in [PLAIN[:4], *cells]]
    rules = ParseRules()
    plain = [(j, numbers) for j, numbers, is_plain in read_for_inference(columns, [rules] * len(columns)) if is_plain]
    assert plain[0][0] == 0
    for j, numbers in plain:
        assert infer_text_type("x", columns[j], numbers, rules, has_date_order=False) == (
            ColumnType.NUMBER,
            rules,
            None,
            False,
        )
