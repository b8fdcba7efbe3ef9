"""A file as people really save it gives the clean file's rows, or a message that names the cause."""

import datetime as dt
import gzip
import io
import pickle
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fastclf import scan
from fastclf.batch.column_roles import ColumnRequest
from fastclf.batch.training import read_frame
from fastclf.data.native import as_native
from fastclf.errors import DataError, DataWarning
from fastclf.io import header, lines
from tests.versions import needs

CLEAN = "size,day,colour,y\n1234.5,2024-03-25,red,a\n,2024-01-02,,b\n-0.25,,green,a\n"
EXPECTED = pl.DataFrame(
    {
        "size": [1234.5, None, -0.25],
        "day": [dt.datetime(2024, 3, 25), dt.datetime(2024, 1, 2), None],
        "colour": ["red", None, "green"],
    }
)


@pytest.fixture(params=[1, lines.BLOCK_BYTES], ids=["row by row", "one block"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(header, "HEADER_ROWS", 4)
    monkeypatch.chdir(tmp_path)

    def read(content, categorical=(), **dialect):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        table = as_native(read_frame(scan("t.csv", **dialect), ColumnRequest({"y": "y"}, categorical=categorical)))
        return SimpleNamespace(X=table[:, :-1], y=table[:, -1])

    return read


def with_dates(first, second):
    return CLEAN.replace("2024-03-25", first).replace("2024-01-02", second)


FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "no last newline": CLEAN.strip(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "padded": CLEAN.replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "title": "Y, by size\n\n" + CLEAN,
    "padded title": "y,,,\n,,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("a\n", "a\n\n,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "capital target": CLEAN.replace(",y\n", ",Y\n"),
    "markers": CLEAN.replace("\n,", "\nNA,").replace("02,,", "02,?,").replace("25,,", "25,-,"),
    "day first": with_dates("25/03/2024", "2/1/2024"),
    "month first": with_dates("3/25/24", "01/02/24"),
    "dotted dates": with_dates("25.03.2024", "02.01.2024"),
    "month names": with_dates("25 Mar 2024", '"January 2, 2024"'),
    "spreadsheet dates": with_dates("25-Mar-24", "2-Jan-2024"),
    "times": with_dates("2024-03-25T01:00:00+01:00", "2024/01/02 00:00"),
}


@pytest.mark.quick_sample(every=5)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_rows(read, form):
    rows = read(FORMS[form])
    assert_frame_equal(rows.X.cast({"colour": pl.String}), EXPECTED)
    assert rows.y.to_list() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("content", "message", "option", "values"),
    [
        ("x;y\n1,234;a\n", "could be 1234.0 or 1.234. Pass --decimal", {"decimal": "comma"}, [1.234]),
        (
            "x,y\n03/04/2024,a\n",
            "2024-04-03 or 2024-03-04. Pass --dates",
            {"dates": "month-first"},
            [dt.datetime(2024, 3, 4)],
        ),
        ("x,y\ncafé,a\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, ["café"]),
        ("x,y\ncafé,a\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, ["café"]),
        ('x,y\n5" disk,b\nbig,a\n', "line 2: a quote.*--no-quote", {"quoted": False}, ['5" disk', "big"]),
        pytest.param(
            'x,y\nbig,a\n5" disk,b\n',
            "line 3: a quote.*--no-quote",
            {"quoted": False},
            ["big", '5" disk'],
            marks=needs("polars", "2.0", "reads a stray quote in the last row as text"),
        ),
        ('x,y\n"open,a\nshut,b\n', "line 2.*--no-quote", {"quoted": False}, ['"open', "shut"]),
        (
            "x,y\n1,a\n2,a\n3+,b\n",
            'line 4, column "x": "3\\+" is not a number.*--categorical "x"',
            {"categorical": ["x"]},
            ["1", "2", "3+"],
        ),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_flag_that_resolves_it(read, content, message, option, values):
    with pytest.raises(DataError, match=message):
        read(content)
    assert read(content, **option).X["x"].to_list() == values


ROWS = 'x,note,y\n1,"two\nlines, quoted",a\n\n2,,b\n3,,a\n4,,b\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROWS + "5,b\n6,,a\n", "t.csv, line 8: the row has 2 cell"),
        (ROWS + "5,,b,7\n", "t.csv, line 8: the row has 4 cell"),
        ("Title\n" + ROWS + "4O,,a\n", 't.csv, line 9, column "x": "4O" is not a number'),
        ("x,y\n$5,a\n$6,a\n€7,b\n", 'line 4, column "x": "€7" has another unit.*--numeric "x"'),
        ("x,y\n2024-01-01,a\n2024-02-30,a\n2024-03-01,b\n", 'line 3, column "x": "2024-02-30" is not a date'),
        ("x,x,y\n1,2,a\n", 'line 1, column "x": appears twice'),
        ("x,z\n1,a\n", 'no column "y".*Choose from "x", "z"'),
        ("x,y\n1,\n", "no label in any row"),
        ("y\na\n", "no column to learn from"),
        ("", "the file is empty"),
        ("\n \n,,\n", "the file is empty"),
        ("x,y\n\n", "no rows"),
        (gzip.compress(ROWS.encode(), mtime=0)[:-12], "gzip data is damaged"),
        (b"PAR1 and no more", "Parquet data is damaged"),
        (b"PK\x03\x04", "zip file"),
    ],
)
def test_an_error_names_its_cause_and_location(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def saved_by(save, *arrays):
    buffer = io.BytesIO()
    save(buffer, *arrays)
    return buffer.getvalue()


BINARY_FILES = {
    "npy": (saved_by(np.save, np.ones(3)), "numbers in rows and columns"),
    "npz": (saved_by(np.savez, np.eye(3), np.ones(3)), "numpy.load"),
    "pickle": (pickle.dumps(np.eye(3)), "binary data"),
    "raw floats": (np.eye(3).tobytes(), "binary data"),
    "raw integers": (np.arange(100).tobytes(), "binary data"),
}


@pytest.mark.parametrize("name", BINARY_FILES)
def test_a_binary_file_is_not_told_to_try_another_encoding(read, name):
    content, message = BINARY_FILES[name]
    with pytest.raises(DataError, match=message) as caught:
        read(content)
    assert "--encoding" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"])
def test_text_with_nul_bytes_is_told_to_name_its_encoding(read, encoding):
    content = "x,y\ncafé,a\n".encode(encoding)
    with pytest.raises(DataError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).X["x"].to_list() == ["café"]


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(lines, "MAX_ROW_BYTES", 100)
    with pytest.raises(DataError, match="over 100 bytes"):
        read("x,y\n" + "1" * 1000)


def test_what_is_left_out_is_counted(read):
    with pytest.warns(DataWarning, match='1 row.* no value in "y"'):
        assert read("x,y\n1,a\n2,NA\n3,b\n").X["x"].to_list() == [1, 3]
    with pytest.warns(DataWarning, match="column.* 1, which have no name"):
        assert read(",x,y\n0,5,y\n1,6,n\n").X.to_dicts() == [{"x": 5}, {"x": 6}]


@pytest.mark.parametrize(("labels", "expected"), [(["2", "10"], [2, 10]), (["02", "10"], ["02", "10"])])
def test_labels_are_numbers_only_if_that_keeps_their_spelling(read, labels, expected):
    assert read("x,y\n" + "".join(f"1,{label}\n" for label in labels)).y.to_list() == expected


def test_words_that_differ_in_case_are_one_level_unless_asked(read):
    content = "sex,y\nmale,yes\nMale,no\nmale,YES\nfemale,yes\n"
    with pytest.warns(DataWarning, match="read as one") as caught:
        rows = read(content)
    assert rows.X["sex"].to_list() == ["male", "male", "male", "female"]
    assert rows.y.to_list() == ["yes", "no", "yes", "yes"]
    assert '"male", "Male"' in str(caught[0].message)
    assert read(content, categorical=["sex", "y"]).X["sex"].n_unique() == 3


def test_short_codes_that_differ_in_case_stay_apart_with_a_warning(read):
    with pytest.warns(DataWarning, match='"A", "a" were kept apart'):
        assert read("code,y\na,1\nA,0\n").X["code"].to_list() == ["a", "A"]


def test_labels_such_as_1_point_0_are_integers(read):
    assert read("x,y\n1,0.0\n2,1.0\n3,1\n").y.to_list() == [0, 1, 1]


def test_a_row_of_totals_is_pointed_out(read):
    with pytest.warns(DataWarning, match="t.csv, line 22: no other row has the label 10"):
        read("x,y\n" + "1,0\n1,1\n" * 10 + "20,10\n")
