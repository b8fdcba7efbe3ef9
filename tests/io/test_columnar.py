"""Parquet and Arrow: which columns are read, in what pieces, and what becomes of those that --keep copies."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import fastclf
from fastclf.batch import head
from fastclf.io import chunks, columnar_files
from fastclf.io.chunks import ALL_COLUMNS, Columns
from fastclf.io.tables import Files
from tests.samples import sorted_table

ROWS = sorted_table(3000).select("size", "count", "colour", "day", "grade").to_arrow()


@pytest.fixture
def model(cli, monkeypatch):
    """Fit and save a model. Chunks are made small, so that most come after type inference and get dictionary codes."""
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 2000)
    monkeypatch.setattr(head, "HEAD_ROWS", 100)
    model = fastclf.LogisticRegression().fit(ROWS, "grade")
    model.save("model.fclf")
    return model


def chunks_of(path, columns=ALL_COLUMNS):
    with Files.of(path).open([]) as (_, read_blocks):
        return [block.split() for block in read_blocks(columns)]


WRITERS = {
    "dictionaries": lambda table, path: parquet.write_table(table, path, row_group_size=700),
    "small groups": lambda table, path: parquet.write_table(table, path, row_group_size=290),
    "plain": lambda table, path: parquet.write_table(table, path, use_dictionary=False),
    "dictionary overflow": lambda table, path: parquet.write_table(
        table, path, dictionary_pagesize_limit=1, write_batch_size=9
    ),
    "categorical": lambda table, path: table.to_pandas().astype({"colour": "category"}).to_parquet(path),
    "Polars": lambda table, path: pl.from_arrow(table).write_parquet(path, row_group_size=1000),
    "Arrow": lambda table, path: feather.write_feather(table, path, chunksize=500),
    "Arrow dictionary": lambda table, path: table.to_pandas().astype({"colour": "category"}).to_feather(path),
}


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("writer", WRITERS)
def test_every_encoding_gives_the_same_results_as_a_table_in_memory(model, monkeypatch, writer, is_wide):
    if is_wide:
        monkeypatch.setattr(columnar_files, "MAX_OPEN_BYTES", 1000)
    WRITERS[writer](ROWS, "rows")
    np.testing.assert_array_equal(model.predict_proba("rows"), model.predict_proba(ROWS))
    streamed = fastclf.LogisticRegression().fit("rows", "grade")
    assert streamed.fitted_.schema.columns == model.fitted_.schema.columns
    np.testing.assert_allclose(streamed.predict_proba(ROWS), model.predict_proba(ROWS), atol=1e-4)


def test_a_level_that_only_the_dictionary_has_is_neither_learned_nor_unseen(model):
    frame = ROWS.to_pandas()
    frame["colour"] = pd.Categorical(frame["colour"], ["mauve", "red", "green", "blue"])
    frame.to_parquet("rows")
    assert model.predict("rows").shape == (3000,)
    assert fastclf.NaiveBayes().fit("rows", "grade").fitted_.schema.column("colour").levels == ("blue", "green", "red")


def test_a_column_that_is_not_needed_is_not_read(cli, model):
    parquet.write_table(ROWS.append_column("note", pa.array(map(str, range(3000)))), "rows", write_page_checksum=True)
    note = parquet.read_metadata("rows").row_group(0).column(5)
    content = bytearray(Path("rows").read_bytes())
    content[note.dictionary_page_offset + 100] ^= 0xFF
    Path("rows").write_bytes(content)
    assert cli("predict", "model.fclf", "rows").out.count("\n") == 3001
    cli("fit", "rows", "--target", "grade", "--drop", "note", "-o", "other.fclf")
    assert "damaged" in cli("predict", "model.fclf", "rows", "--keep", "note", code=3).err


def test_names_with_dots_or_duplicates_choose_the_right_columns(cli):
    table = pa.Table.from_arrays([[{"b": 1}] * 300, range(300), ["x"] * 300], ["a", "a.b", "c"])
    parquet.write_table(table, "dots")
    assert chunks_of("dots", Columns(skipped={"a"}))[0].cells.row(7) == (7, "x")
    parquet.write_table(table.rename_columns(["a", "a", "a"]), "duplicates")
    [chunk] = chunks_of(fastclf.scan("duplicates", rename_duplicates=True), Columns(skipped={"a", "a_3"}))
    assert chunk.cells.to_dict(as_series=False) == {"a_2": list(range(300))}


def test_a_rejected_row_keeps_the_columns_that_the_model_does_not_read(cli, model):
    rows = pl.from_arrow(ROWS).with_columns(note=pl.lit("mine"))
    rows.with_columns(rows["size"].scatter(2500, np.inf)).write_parquet("rows")
    cli("predict", "model.fclf", "rows", "--keep", "note", "--rejects", "bad.csv", "-o", "out.parquet")
    assert pl.read_csv("bad.csv")["text"].item().endswith(f",{rows['colour'][2500]},{rows['day'][2500]},c,mine")
    assert pl.read_parquet("out.parquet")["note"].to_list() == ["mine"] * 2999


@pytest.mark.parametrize("writer", ["dictionaries", "plain", "Arrow", "large dictionary"])
@pytest.mark.parametrize("n_distinct", [3, 3000])
def test_long_strings_make_chunks_of_fewer_rows(cli, monkeypatch, writer, n_distinct):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100_000)
    if (
        writer == "large dictionary"
    ):  # the dictionary counts as too large to keep, so the strings are decoded as they are read
        monkeypatch.setattr(columnar_files, "MAX_DICTIONARY_BYTES", -10_000)
    notes = [f"{i % n_distinct:04}" * 250 for i in range(3000)]
    WRITERS["dictionaries" if writer == "large dictionary" else writer](pa.table({"note": notes}), "rows")
    parts = [chunk.cells["note"] for chunk in chunks_of("rows")]
    assert pl.concat(parts).to_list() == notes
    assert max(map(len, parts)) <= 200


def test_running_out_of_memory_is_not_called_damage(cli, model, monkeypatch):
    def fail(*_):
        raise pa.ArrowMemoryError

    parquet.write_table(ROWS, "rows")
    monkeypatch.setattr(columnar_files.ParquetFile, "batches", fail)
    assert "not enough memory" in cli("predict", "model.fclf", "rows", code=5).err


def test_an_index_outside_its_dictionary_is_damage(cli, model):
    indices = pa.array([0] * 2999 + [7], pa.int8())
    colour = pa.DictionaryArray.from_arrays(indices, ["red"], safe=False)
    feather.write_feather(ROWS.set_column(2, "colour", colour), "rows")
    assert "damaged" in cli("predict", "model.fclf", "rows", code=3).err


KEPT = {
    "string": pa.array(["007", None, ""]),
    "categorical": pa.DictionaryArray.from_arrays(
        pa.array([1, None, 0], pa.int8()), ["z", "a", "unused"], ordered=True
    ),
    "offset": pa.array([dt.datetime(2024, 1, 2, 3), None, dt.datetime(1900, 1, 1)], pa.timestamp("us", "+05:30")),
    "wide decimal": pa.array([Decimal("1.50"), None, Decimal("9" * 50)], pa.decimal256(60, 2)),
    "narrow decimal": pa.array([Decimal("1.50"), None, Decimal(0)], pa.decimal256(10, 2)),
    "float32": pa.array([0.1, None, -0.0], pa.float32()),
    "uint64": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "time": pa.array([dt.time(1, 2, 3), None, dt.time()], pa.time32("ms")),
    "bytes": pa.array([b"\xff\0", None, b"ab"], pa.binary(2)),
    "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int8())),
    "period": pa.array(pd.Series(pd.period_range("2024-01", periods=3, freq="M"))),
}


@pytest.mark.parametrize("name", KEPT)
def test_a_kept_column_has_its_type_and_its_values(cli, model, name):
    parquet.write_table(ROWS.append_column("kept", KEPT[name].take(np.arange(3000) % 3)), "rows", row_group_size=700)
    original = parquet.read_table("rows")["kept"]
    for output, read in (("out.parquet", parquet.read_table), ("out.arrow", feather.read_table)):
        cli("predict", "model.fclf", "rows", "--keep", "kept", "-o", output)
        kept = read(output)["kept"]
        assert kept.to_pylist() == original.to_pylist()
        categorical = pa.dictionary(pa.int32(), pa.string(), ordered=True) if output == "out.parquet" else pa.string()
        assert kept.type == (categorical if name == "categorical" else original.type)


@pytest.mark.parametrize("output", ["out.parquet", "out.arrow"])
def test_columns_that_polars_wrote_as_views_are_kept_beside_a_rejected_row(cli, model, output):
    rows = pl.from_arrow(ROWS).with_columns(a="grade", b=pl.col("grade").cast(pl.Categorical), c=pl.struct("grade"))
    rows.with_columns(rows["size"].clone().scatter(2999, np.inf)).write_ipc("rows")
    cli("predict", "model.fclf", "rows", "--keep", "a,b,c", "--rejects", "bad.csv", "-o", output)
    written = (pl.read_parquet if output == "out.parquet" else pl.read_ipc)(output)
    assert written.select("a", "b", "c").rows() == rows.select("a", "b", "c")[:2999].rows()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array(pd.Categorical(["a"] * 300)), pa.array(pd.Categorical(map(str, range(300))))),
        (pa.array([[1.0]] * 300), pa.array([[np.nan]] * 300, pa.large_list(pa.float64()))),
        (pa.DictionaryArray.from_arrays([0, 1] * 150, ["a", None]), pa.array(["b"] * 300)),
        (pa.DictionaryArray.from_arrays([0] * 300, [{"left": 1}]), pa.array([{"left": 2}] * 300)),
    ],
)
def test_kept_types_that_differ_between_files_but_hold_the_same_values_are_joined(cli, model, first, second):
    Path("in").mkdir()
    for i, kept in enumerate([first, second]):
        feather.write_feather(ROWS[:300].append_column("kept", kept), f"in/{i}")
    cli("predict", "model.fclf", "in", "--keep", "kept", "-o", "out.parquet")
    assert repr(parquet.read_table("out.parquet")["kept"].to_pylist()) == repr(first.to_pylist() + second.to_pylist())


def test_a_type_that_cannot_be_read_is_named_and_is_not_called_damage(cli, model):
    feather.write_feather(ROWS.append_column("runs", pa.RunEndEncodedArray.from_arrays([3000], [1])), "rows")
    cli("predict", "model.fclf", "rows")
    assert (
        'column "runs": fastclf cannot read the type'
        in cli("predict", "model.fclf", "rows", "--keep", "runs", code=3).err
    )


def test_predictions_are_plain_strings_to_any_reader(cli, model):
    parquet.write_table(ROWS, "rows")
    cli("predict", "model.fclf", "rows", "-o", "out.parquet")
    assert parquet.read_table("out.parquet")["prediction"].type == pa.large_string()
    assert pl.read_parquet("out.parquet")["prediction"].equals(
        pl.Series(model.predict(ROWS).tolist()), check_dtypes=True
    )


def test_a_kept_json_number_is_copied_as_it_was_written(cli, model):
    numbers = ["1.50", "1e3", "0.12345678901234567890123", "123456789012345678901234567890123456789012"]
    lines = (f'{{"size": 1.0, "count": 2, "colour": "red", "day": "2024-01-01", "id": {each}}}\n' for each in numbers)
    Path("rows.jsonl").write_text("".join(lines))
    written = cli("predict", "model.fclf", "rows.jsonl", "--keep", "id").out.splitlines()[1:]
    assert [line.partition(",")[0] for line in written] == numbers
