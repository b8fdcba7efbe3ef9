"""No row, cell or column appears or vanishes unnoticed, and ordinary layouts are read."""

import datetime as dt
import io
import zipfile
from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

import fastclf
from fastclf.errors import DataError, DataWarning, ParameterError
from tests.reading.tables import fit, model_inputs, write

pytestmark = pytest.mark.usefixtures("any_chunks")

NOTES = ["plain", 'a 5" disk', 'said "hi", twice', "two words"] * 8
TABLE = pl.DataFrame({"x": np.arange(32) / 4, "note": NOTES, "y": list("ab") * 16})
CLEAN = TABLE.write_csv()


def escaped(text):
    """Escape the quotes within cells with backslashes, as R and Spark do."""
    return text.replace('5"" disk', '5\\" disk').replace('""hi""', '\\"hi\\"')


def as_r_writes(separator):
    """Return `TABLE` as R's write.table writes it, with row names that have no header."""
    header, *rows = escaped(TABLE.write_csv(separator=separator, quote_style="non_numeric")).splitlines()
    return "\n".join([header, *(f'"{i}"{separator}{row}' for i, row in enumerate(rows, 1))]) + "\n"


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def aligned():
    """Return `TABLE` with its columns aligned by runs of spaces."""
    quoted = TABLE.with_columns(note='"' + pl.col("note").str.replace_all('"', '""') + '"')
    return "".join(f"{x:>8}  {note:<24}{y:>3}  \n" for x, note, y in [TABLE.columns, *quoted.rows()])


LAYOUTS = {
    "R": as_r_writes(" "),
    "R with tabs": as_r_writes("\t"),
    "R with commas": as_r_writes(","),
    "rows end in a separator": CLEAN.replace("\n", ",\n").replace("y,\n", "y\n", 1),
    "the header ends in a separator": CLEAN.replace("y\n", "y,\n", 1),
    "between spaces": aligned(),
    "Spark": escaped(CLEAN),
    "zip": zipped(**{"data/t.csv": CLEAN, "__MACOSX/data/._t.csv": "junk"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_ordinary_layout_gives_the_clean_table(cli, layout):
    content = LAYOUTS[layout]
    Path("data").write_bytes(content if isinstance(content, bytes) else content.encode())
    model = fit("data")
    assert model.fitted_.schema == fit(TABLE).fitted_.schema
    assert (model_inputs(model, "data"), model_inputs(model, "data", "note")) == (TABLE["x"].to_list(), NOTES)
    assert cli("inspect", "-", stdin=Path("data").read_bytes()).out.startswith("32 rows, 3 columns")


def test_a_backslash_before_a_closing_quote_is_text():
    paths = ["C:\\temp\\", 'say \\"hi\\", then']
    pl.DataFrame({"x": paths, "y": [0, 1]}).write_csv("t.csv", quote_style="always")
    assert model_inputs(fit("t.csv"), "t.csv") == paths


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1,5,a\n7,25,b\n3,5,a\n",
        "id,y,x\n1,p,0,5\n2,q,1,5\n3,p,2,5\n",
        "id\ty\tx\n100\tp\t0\tnote\n101\tq\t1\tnote\n102\tp\t2\tnote\n",
        'who,x,y\n"n0",0,p,0\n"n1",1,q,0\n"n2",1,q,0\n',
        "who;y\nn1;1;5\n",
    ],
)
def test_an_extra_cell_is_not_taken_for_a_row_name_without_evidence(content):
    Path("t.csv").write_text(content)
    with pytest.raises(DataError, match=r"line 2: the row has . cell"):
        fit("t.csv")


def test_unquoted_row_names_between_tabs_get_a_warning():
    Path("t.csv").write_text("x\ty\nTP53\t1\ta\nEGFR\t2\tb\nMYC\t3\ta\n")
    with pytest.warns(DataWarning, match='such as "TP53", was taken for a row name'):
        assert model_inputs(fit("t.csv"), "t.csv") == [1, 2, 3]


def test_numpys_header_is_read():
    np.savetxt("t.csv", [[1.5, 0], [2.5, 1]], header="x y")
    assert (model_inputs(fit("t.csv"), "t.csv"), fit("t.csv").classes_.tolist()) == ([1.5, 2.5], [0, 1])


@pytest.mark.parametrize("cell", ['a "b"\nc', '5" disk\nnew', 'new\n5" disk'])
def test_sparks_quotes_in_a_cell_of_several_lines(cell):
    Path("t.csv").write_text('x,y\n"' + cell.replace('"', '\\"') + '",p\nplain,q\n')
    assert model_inputs(fit("t.csv"), "t.csv") == [cell, "plain"]


@pytest.mark.parametrize("name", ["text", "first name"])
def test_a_label_may_equal_the_name_of_the_target_column(name):
    Path("t.csv").write_text(f"{name},spam\nAnn,spam\nBo,ham\nCy,spam\n")
    assert fit("t.csv", "spam").classes_.tolist() == ["ham", "spam"]


def test_a_single_column_may_hold_spaces():
    model = fit({"full name": ["Ann Lee", "Bo Chan"], "y": [0, 1]})
    Path("t.csv").write_text("full name\nAnn Lee\nBo Chan\n")
    assert model.predict("t.csv").tolist() == [0, 1]


@pytest.mark.parametrize(("given", "character"), [(":", ":"), ("tab", "\t"), ("whitespace", " "), ("\x01", "\x01")])
def test_any_separator_can_be_named(cli, given, character):
    write([1, 2], separator=character)
    assert cli("inspect", "t.csv", "--separator", given).out.startswith("2 rows, 2 columns")
    cli("inspect", "t.csv", "--separator", "::", code=2)


HEADERLESS = {
    "1": "5.1,3.5,0\n4.9,3.0,1\n4.7,3.2,0\n4.6,3.1,1\n",
    "0": "5.1,3.5,0\n4.9,3.0,1\n4.7,3.2,0\n4.6,3.1,1\n",
    "good": "5,1;red;good\n4,9;blue;bad\n4,7;red;good\n4,6;blue;bad\n",
    "ham": "see you at noon\tx\tham\nwin a prize\tx\tspam\nrunning late\tx\tham\nfree money\tx\tspam\n",
    "2": "0 7 1\n1 8 2\n0 9 1\n1 6 2\n",
}


@pytest.mark.parametrize("target", HEADERLESS)
def test_a_row_of_data_is_not_taken_for_the_header(cli, target):
    Path("t.csv").write_text(HEADERLESS[target])
    for command in [
        ("fit", "t.csv", "--target", target, "-o", "m"),
        ("fit", "t.csv", "--target", "class", "-o", "m"),
        ("inspect", "t.csv"),
    ]:
        assert "--no-header" in cli(*command, code=3).err
    assert "on 4 rows" in cli("fit", "t.csv", "--no-header", "--target", "column_3", "-o", "m").err
    assert len(cli("predict", "m", "t.csv", "--no-header").out.splitlines()) == 1 + 4
    assert "--no-header" in cli("predict", "m", "t.csv", code=3).err


def test_a_model_without_names_does_not_lose_the_first_row():
    model = fit(np.array([[1.0, 2], [3, 4]]), [0, 1])
    Path("t.csv").write_text("1.5,2\n3,4.5\n")
    with pytest.raises(DataError, match="--no-header"):
        model.predict("t.csv")
    assert len(model.predict(fastclf.scan("t.csv", header=False))) == 2


@pytest.mark.parametrize("names", ["0,1,2", "2019,2020,2021", "400.5,407.25,class"])
def test_names_may_be_numbers(names):
    Path("t.csv").write_text(f"{names}\n5.1,3.5,7\n4.9,3.0,8\n4.7,3.2,7\n")
    assert fit("t.csv", names.split(",")[-1]).n_features_in_ == 2


def test_a_header_that_looks_like_data_can_be_confirmed(cli):
    Path("t.csv").write_text("7,3,1\n5.1,3.5,0\n4.9,3.0,1\n")
    assert "--header" in cli("inspect", "t.csv", code=3).err
    assert cli("inspect", "t.csv", "--header").out.startswith("2 rows")


@pytest.mark.parametrize(
    ("ending", "n_blank"), [(",,\n" * 40, 40), ("\n,,\n\n", 1), ("\n" * 90 + "1,plain,a\n\n", 90), ("\n\n", 0)]
)
def test_blank_rows_are_counted_but_empty_lines_at_the_end_are_not(cli, ending, n_blank):
    fit(TABLE).save("m")
    Path("t.csv").write_text(CLEAN + ending)
    assert cli("predict", "m", "t.csv").err == (f"warning: t.csv: skipped {n_blank} blank row(s).\n" if n_blank else "")


@pytest.mark.parametrize("word", ["Total", "TOTALS:", "Grand Total", "Sum", "Average", "Total sales", "All"])
def test_a_row_of_totals_gets_a_warning(word):
    table = TABLE.with_columns(id=pl.lit("r"))
    Path("t.csv").write_text(table.write_csv() + f"124,,,{word}\n\n")
    with pytest.warns(DataWarning, match=f't.csv, line 34: this row has "{word}" in column "id"'):
        fit(TABLE).predict("t.csv")


def test_a_row_of_units_gets_a_warning_or_an_error():
    header, rest = TABLE.with_columns(height=1).write_csv().split("\n", 1)
    Path("t.csv").write_text(f"{header}\n-,,,(cm)\n{rest}")
    with pytest.warns(DataWarning, match=r't.csv, line 2: this row .*"\(cm\)".*row of units'):
        fit(TABLE).predict("t.csv")
    Path("t.csv").write_text(f"{header}\nkg,,,cm\n{rest}")
    with pytest.raises(DataError, match=r't.csv, line 2, column "x": "kg" is not a number.*row of units'):
        fit(TABLE).predict("t.csv")


def test_merged_cells_have_the_merged_value():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range(0, 2, 0, 5, "A title")
        sheet.write_row(1, 2, ["x", "low", "high", "y"])
        for i in range(24):
            sheet.write_row(2 + i, 3, [i, i + 1, i % 2])
        sheet.merge_range(2, 2, 20, 2, "north")
        sheet.merge_range(21, 2, 25, 2, "south")
        sheet.merge_range(3, 3, 3, 4, 9.5)
    model = fit("t.xlsx")
    assert model_inputs(model, "t.xlsx") == ["north"] * 19 + ["south"] * 5
    assert model_inputs(model, "t.xlsx", "high")[:3] == [1, 9.5, 3]


def test_a_json_file_that_lacks_a_column_altogether_gets_a_warning():
    Path("in").mkdir()
    TABLE.write_ndjson("in/1.jsonl")
    Path("in/2.jsonl").write_text(TABLE.drop("note").write_ndjson() + TABLE[:1].write_ndjson())
    TABLE.drop("note").write_ndjson("in/3.jsonl")
    with pytest.warns(DataWarning, match='in/3.jsonl: no row has the column.s. "note"') as caught:
        assert len(fit(TABLE).predict("in")) == 97
    assert len(caught) == 1


def test_a_stored_index_is_not_a_feature():
    frame = TABLE.to_pandas().set_axis(np.arange(32)[::-1] ** 2)
    dd.from_pandas(frame, npartitions=2).to_parquet("dask")
    frame.to_parquet("pandas.parquet")
    for source in ("dask", "pandas.parquet", parquet.read_table("dask"), pa.Table.from_pandas(frame)):
        assert fit(source).feature_names_in_.tolist() == ["x", "note"]


@pytest.mark.parametrize("cell", [np.eye(2), ["a", "b"], (1, "b"), {"a": 1}])
def test_cells_that_hold_several_values_are_refused(cell):
    for source in (pd.DataFrame({"x": [None, cell], "y": [0, 1]}), [{"x": None, "y": 0}, {"x": cell, "y": 1}]):
        with pytest.raises(DataError, match='row 1, column "x": the cell is a'):
            fit(source)


def test_lists_in_files_get_a_message():
    pl.DataFrame({"x": [["a"], ["b", "c"]], "y": [0, 1]}, strict=False).write_ndjson("t.jsonl")
    with pytest.raises(DataError, match='column "x": holds lists'):
        fit("t.jsonl")
    with pytest.warns(DataWarning, match='column "x": .* is a list'):
        fit(write(["[0.1, 0.2, 0.3]", "[1 2 3]"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"% Iris\n\n@RELATION iris\n@attribute x real\n@attribute y {a,b}\n@data\n1,a\n", "ARFF.*loadarff"),
        (b"+1 1:0.5 3:1\n-1 2:1e-3\n", "LIBSVM.*load_svmlight_file"),
        (CLEAN.encode("utf-16"), "--encoding.*cp1252.*utf-16"),
        (CLEAN.encode("utf-16-le"), "--encoding.*cp1252.*utf-16"),
        (CLEAN.replace("plain", "café").encode("cp1252"), "--encoding.*cp1252.*utf-16"),
        (b"SQLite format 3\0", "SQLite"),
        (zipped(**{"train.csv": CLEAN, "test.csv": CLEAN}), 'holds 2 files .*"test.csv".*Unpack'),
    ],
    ids=range(7),
)
def test_an_unsupported_format_is_named_in_the_error(content, message):
    Path("data").write_bytes(content)
    with pytest.raises(DataError, match=message):
        fit("data")


@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")]
)
@pytest.mark.parametrize("path", ["lake/t", "lake", "lake/t/**/*.parquet", "lake/t/data/k=1"])
def test_delta_lake_and_iceberg_tables_are_refused(log, name, path):
    for file in (log, "data/k=1/0.parquet"):
        Path("lake/t", file).parent.mkdir(parents=True)
        TABLE.write_parquet(Path("lake/t", file))
    with pytest.raises(DataError, match=f"{name}.*polars.scan_"):
        fit(TABLE).predict(path)


def test_parquet_types_that_polars_lacks_are_read():
    moment = dt.datetime(2024, 3, 10, 9, tzinfo=dt.UTC)
    zoned = pa.timestamp("us", "+05:30")
    columns = {
        "zoned": pa.array([moment] * 32, zoned),
        "wide": pa.array([Decimal("1.125")] * 32, pa.decimal256(60, 3)),
        "narrow": pa.array([Decimal("1.125")] * 32, pa.decimal256(20, 3)),
        "nested": pa.array([{"at": [moment]}] * 32, pa.struct([("at", pa.list_(zoned))])),
    }
    parquet.write_table(pa.table(TABLE.to_dict(as_series=False) | columns), "t.parquet")
    assert len(fit(TABLE).predict("t.parquet")) == 32
    model = fit(fastclf.scan("t.parquet", drop="nested"))
    assert [model_inputs(model, "t.parquet", name)[0] for name in ("zoned", "wide", "narrow")] == [
        "2024-03-10T09:00",
        1.125,
        1.125,
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_empty_parts_and_partitions_with_an_underscore_are_read(suffix):
    for day in ("mon", "tue"):
        Path(f"in/_day={day}").mkdir(parents=True)
        getattr(TABLE, f"write_{suffix}")(f"in/_day={day}/part-1.{suffix}")
        Path(f"in/_day={day}/part-0.{suffix}").touch()
    for path in ("in", f"in/*/*.{suffix}"):
        assert model_inputs(fit(path), path, "_day") == ["mon"] * 32 + ["tue"] * 32
    with pytest.raises(DataError, match="every file is empty"):
        fit("in/*/part-0.*")


def test_options_for_files_are_refused_for_a_frame():
    with pytest.raises(ParameterError, match="are for files"):
        fastclf.scan(TABLE, separator=";")
