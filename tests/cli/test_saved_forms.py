"""A real table, saved in any usual form, gives the clean file's model and predictions."""

import bz2
import gzip
import io
import lzma
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import fastclf
from fastclf.io import lines
from fastclf.io.streams import zstd
from tests.samples import sorted_table


def text(table, **options):
    return table.write_csv(**options).encode()


def binary(method, **options):
    def save(table):
        getattr(table, method)(buffer := io.BytesIO(), **options)
        return buffer.getvalue()

    return save


def workbook(table):
    """Below a title and to the right of a margin, on a second sheet."""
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
    def save(table):
        size = -(-table.height // len(savers))
        return {name(i + 9): saver(table[i * size : (i + 1) * size]) for i, saver in enumerate(savers)} | {
            "_SUCCESS": b""
        }

    return save


FORMS = {
    "tabs": lambda t: text(t, separator="\t"),
    "bars": lambda t: text(t, separator="|"),
    "semicolons and decimal commas": lambda t: text(t, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y"),
    "quoted decimal commas": lambda t: text(t, decimal_comma=True, datetime_format="%m/%d/%Y"),
    "from Excel": lambda t: text(t, include_bom=True, line_terminator="\r\n", datetime_format="%d-%b-%y"),
    "CR": lambda t: text(t, line_terminator="\r"),
    "title and empty rows": lambda t: b"Report, 2024\n\n" + text(t).replace(b"\n", b"\n\n,,,\n", 40),
    "markers": lambda t: text(t, null_value="N/A", quote_style="non_numeric"),
    "padded": padded,
    "capitals and another order": lambda t: text(t.select(t.columns[-1:] + t.columns[:-1]).rename(str.upper)),
    "gzip": lambda t: gzip.compress(text(t)),
    "zstd": lambda t: zstd.compress(text(t, separator="\t")),
    "bzip2": lambda t: bz2.compress(text(t)),
    "xz": lambda t: lzma.compress(text(t)),
    "Parquet": binary("write_parquet", row_group_size=100),
    "Parquet of categoricals": lambda t: binary("write_parquet")(t.cast({pl.String: pl.Categorical})),
    "Arrow": binary("write_ipc", compression="zstd"),
    "Arrow stream": binary("write_ipc_stream"),
    "JSON Lines": binary("write_ndjson"),
    "JSON Lines with blank lines": lambda t: gzip.compress(binary("write_ndjson")(t).replace(b"\n", b"\r\n\r\n")),
    "xlsx": workbook,
    "folder": in_parts(text, lambda t: text(t.select(t.columns[::-1]).rename(str.upper), separator="\t"), text),
    "folder of Parquet": in_parts(*[binary("write_parquet")] * 3),
}


@pytest.fixture(params=["sample", *(pytest.param(name, marks=pytest.mark.slow) for name in ("titanic", "adult"))])
def table(request, monkeypatch):
    """With the target last."""
    monkeypatch.setattr(lines, "BLOCK_BYTES", 20_000)
    if request.param == "sample":
        return sorted_table(600).select(pl.col("size").round(12), "count", "colour", "day", "grade")
    folder = request.getfixturevalue("public_data")
    if request.param == "titanic":
        return pl.read_csv(folder / "titanic.csv").select(pl.exclude("Survived"), "Survived")
    return pl.read_csv(folder / "adult_train.csv.gz", null_values="?")[:800]


def results(cli, table, data, stdin=None):
    fit = "--target", table.columns[-1], "--model", "naive-bayes"
    Path("clean.csv").write_bytes(text(table))
    cli("fit", "clean.csv", *fit, "-o", "clean.fclf")
    cli("fit", data, *fit, "-o", "own.fclf", stdin=stdin)
    expected = cli("predict", "clean.fclf", "clean.csv").out
    assert cli("predict", "clean.fclf", data, stdin=stdin).out == expected
    own, clean = (fastclf.load(name) for name in ("own.fclf", "clean.fclf"))
    assert own.classes_.tolist() == clean.classes_.tolist()
    np.testing.assert_allclose(own.predict_proba(table), clean.predict_proba(table), atol=1e-10)


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_model_and_predictions(cli, table, form):
    saved = FORMS[form](table)
    for name, content in saved.items() if isinstance(saved, dict) else [("", saved)]:
        Path("data", name).parent.mkdir(exist_ok=True)
        Path("data", name).write_bytes(content)
    results(cli, table, "data")


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("form", ["zstd", "Parquet", "Arrow stream", "JSON Lines", "xlsx"])
@pytest.mark.parametrize("table", ["sample"], indirect=True)
def test_so_does_standard_input(cli, table, form):
    results(cli, table, "-", stdin=FORMS[form](table))


@pytest.mark.quick_sample(every=4)
@pytest.mark.parametrize("table", ["sample"], indirect=True)
@pytest.mark.parametrize("data", ["data", "data/*/*.parquet", "data/**/*.parquet", "data/grade=*"])
def test_folders_named_for_a_value_give_it_as_a_column(cli, table, data):
    for (grade,), part in table.group_by("grade"):
        Path(f"data/grade={grade}").mkdir(parents=True)
        part.drop("grade").write_parquet(f"data/grade={grade}/0.parquet")
    results(cli, table, data)


def test_the_sms_collection_needs_no_quote(cli, public_data):
    command = "inspect", public_data / "sms_spam.tsv"
    assert "--no-quote" in cli(*command, code=3).err
    assert cli(*command, "--no-quote").out.startswith("5,574 rows")
