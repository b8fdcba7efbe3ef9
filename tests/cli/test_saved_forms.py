"""A table saved in any common file format or dialect gives the same model and predictions as a clean CSV file."""

import bz2
import gzip
import io
import lzma
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import fastclf
from fastclf.io import lines
from fastclf.io.streams import zstd
from tests.samples import sorted_table


def as_csv(table, **options):
    return table.write_csv(**options).encode()


def written_by(method, **options):
    """Return a function that gives a table's bytes as this method of a Polars data frame writes them."""

    def save(table):
        getattr(table, method)(buffer := io.BytesIO(), **options)
        return buffer.getvalue()

    return save


def workbook(table):
    """Return an xlsx file with the table on its second sheet, below a title and after an empty column."""
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Made", "today"])
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "A title")
        for i, row in enumerate([table.columns, *table.rows()]):
            sheet.write_row(3 + i, 1, row)
    return buffer.getvalue()


def padded(table):
    cells = table.select(pl.all().cast(pl.String).str.replace_all('"', '""').fill_null(""))
    return "".join(" , ".join(f'"{cell}"' for cell in row) + " \n" for row in [table.columns, *cells.rows()]).encode()


def in_parts(*savers, name="part-{}".format):
    """Return a function that splits a table into one file for each saver, and gives their bytes by file name."""

    def save(table):
        size = math.ceil(table.height / len(savers))
        # Numbering from 9 checks that part-9 is read before part-10.
        files = {name(i + 9): saver(table[i * size : (i + 1) * size]) for i, saver in enumerate(savers)}
        return files | {"_SUCCESS": b""}

    return save


FORMS = {
    "tabs": lambda t: as_csv(t, separator="\t"),
    "bars": lambda t: as_csv(t, separator="|"),
    "semicolons and decimal commas": lambda t: as_csv(t, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y"),
    "quoted decimal commas": lambda t: as_csv(t, decimal_comma=True, datetime_format="%m/%d/%Y"),
    "from Excel": lambda t: as_csv(t, include_bom=True, line_terminator="\r\n", datetime_format="%d-%b-%y"),
    "CR": lambda t: as_csv(t, line_terminator="\r"),
    "title and empty rows": lambda t: b"Report, 2024\n\n" + as_csv(t).replace(b"\n", b"\n\n,,,\n", 40),
    "markers": lambda t: as_csv(t, null_value="N/A", quote_style="non_numeric"),
    "padded": padded,
    "capitals and another order": lambda t: as_csv(t.select(t.columns[-1:] + t.columns[:-1]).rename(str.upper)),
    "gzip": lambda t: gzip.compress(as_csv(t)),
    "zstd": lambda t: zstd.compress(as_csv(t, separator="\t")),
    "bzip2": lambda t: bz2.compress(as_csv(t)),
    "xz": lambda t: lzma.compress(as_csv(t)),
    "Parquet": written_by("write_parquet", row_group_size=100),
    "Parquet of categoricals": lambda t: written_by("write_parquet")(t.cast({pl.String: pl.Categorical})),
    "Arrow": written_by("write_ipc", compression="zstd"),
    "Arrow stream": written_by("write_ipc_stream"),
    "JSON Lines": written_by("write_ndjson"),
    "JSON Lines with blank lines": lambda t: gzip.compress(written_by("write_ndjson")(t).replace(b"\n", b"\r\n\r\n")),
    "xlsx": workbook,
    "folder": in_parts(as_csv, lambda t: as_csv(t.select(t.columns[::-1]).rename(str.upper), separator="\t"), as_csv),
    "folder of Parquet": in_parts(*[written_by("write_parquet")] * 3),
}


@pytest.fixture(params=["sample", *(pytest.param(name, marks=pytest.mark.slow) for name in ("titanic", "adult"))])
def table(request, monkeypatch):
    """Return a table whose last column is the target."""
    monkeypatch.setattr(lines, "BLOCK_BYTES", 20_000)
    if request.param == "sample":
        return sorted_table(600).select(pl.col("size").round(12), "count", "colour", "day", "grade")
    folder = request.getfixturevalue("public_data")
    if request.param == "titanic":
        return pl.read_csv(folder / "titanic.csv").select(pl.exclude("Survived"), "Survived")
    return pl.read_csv(folder / "adult_train.csv.gz", null_values="?")[:800]


def assert_same_as_clean_csv(cli, table, data, stdin=None):
    fit = "--target", table.columns[-1], "--model", "naive-bayes"
    Path("clean.csv").write_bytes(as_csv(table))
    cli("fit", "clean.csv", *fit, "-o", "clean.fclf")
    cli("fit", data, *fit, "-o", "own.fclf", stdin=stdin)
    expected = cli("predict", "clean.fclf", "clean.csv").out
    assert cli("predict", "clean.fclf", data, stdin=stdin).out == expected
    from_data, clean = (fastclf.load(name) for name in ("own.fclf", "clean.fclf"))
    assert from_data.classes_.tolist() == clean.classes_.tolist()
    np.testing.assert_allclose(from_data.predict_proba(table), clean.predict_proba(table), atol=1e-10)


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_model_and_predictions(cli, table, form):
    saved = FORMS[form](table)
    for name, content in saved.items() if isinstance(saved, dict) else [("", saved)]:
        Path("data", name).parent.mkdir(exist_ok=True)
        Path("data", name).write_bytes(content)
    assert_same_as_clean_csv(cli, table, "data")


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("form", ["zstd", "Parquet", "Arrow stream", "JSON Lines", "xlsx"])
@pytest.mark.parametrize("table", ["sample"], indirect=True)
def test_standard_input_gives_the_clean_model_and_predictions(cli, table, form):
    assert_same_as_clean_csv(cli, table, "-", stdin=FORMS[form](table))


@pytest.mark.quick_sample(every=4)
@pytest.mark.parametrize("table", ["sample"], indirect=True)
@pytest.mark.parametrize("data", ["data", "data/*/*.parquet", "data/**/*.parquet", "data/grade=*"])
def test_partition_folders_give_their_value_as_a_column(cli, table, data):
    for (grade,), part in table.group_by("grade"):
        Path(f"data/grade={grade}").mkdir(parents=True)
        part.drop("grade").write_parquet(f"data/grade={grade}/0.parquet")
    assert_same_as_clean_csv(cli, table, data)


def test_the_sms_collection_needs_the_no_quote_flag(cli, public_data):
    command = "inspect", public_data / "sms_spam.tsv"
    assert "--no-quote" in cli(*command, code=3).err
    assert cli(*command, "--no-quote").out.startswith("5,574 rows")
