"""A schema infers column types and levels from training rows, and encodes later rows in the same way."""

import datetime as dt
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastclf.data.schema import Schema
from fastclf.data.table import FIRST_LEVEL, MISSING, UNSEEN
from fastclf.errors import DataError, ParameterError

every_library = pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])


@every_library
def test_types_levels_and_missing_values(library):
    schema, table = Schema.learn(
        library(
            {
                "n": [1, None, 3],
                "price": [Decimal("1.5"), None, Decimal("2.5")],
                "day": [dt.date(1970, 1, 3), None, dt.date(1969, 12, 31)],
                "time": [dt.datetime(1970, 1, 1, 13, tzinfo=dt.timezone(dt.timedelta(hours=1))), None, None],
                "wait": [dt.timedelta(hours=6), None, dt.timedelta(days=2)],
                "word": ["b", None, "a"],
                "flag": [True, None, False],
            }
        )
    )
    assert [column.type for column in schema.columns] == ["number"] * 2 + ["date"] * 2 + ["number"] + ["category"] * 2
    assert [column.levels for column in schema.categories] == [("a", "b"), (False, True)]
    np.testing.assert_array_equal(table.numbers, [[1, 1.5, 2, 0.5, 0.25], [np.nan] * 5, [3, 2.5, -1, np.nan, 2]])
    assert table.codes.tolist() == [[FIRST_LEVEL + 1] * 2, [MISSING] * 2, [FIRST_LEVEL] * 2]


@every_library
def test_an_all_missing_column_is_accepted_as_any_type(library):
    schema, _ = Schema.learn(library({"n": [1.0], "day": [dt.date(2020, 1, 1)], "word": ["a"]}))
    for missing in (None, np.nan):
        table = schema.encode(library({"n": [missing], "day": [missing], "word": [missing]}))
        assert np.isnan(table.numbers).all()
        assert table.codes.tolist() == [[MISSING]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_c_ordered_float_array_is_not_copied_or_made_read_only(dtype):
    X = np.ones((5, 3), dtype)
    assert np.shares_memory(Schema.learn(X)[1].numbers, X)
    assert X.flags.writeable


def test_integers_too_large_for_float32_become_float64():
    X = pd.DataFrame({"a": np.float32([1]), "b": np.int32([2**24 + 1])})
    assert Schema.learn(X)[1].numbers.tolist() == [[1, 2**24 + 1]]


def test_levels_match_by_value_whatever_their_type_or_spelling():
    schema, _ = Schema.learn(pd.DataFrame({"n": [1, 2], "word": ["Red", "blue"], "flag": [False, True]}), ["n"])
    later = pd.DataFrame({" N": ["2", 1.0, 9], "WORD": ["BLUE ", "red", "teal"], "flag": ["TRUE", 0, "maybe"]})
    unseen = Counter()
    assert schema.encode(later, unseen).codes.tolist() == [[FIRST_LEVEL + 1] * 3, [FIRST_LEVEL] * 3, [UNSEEN] * 3]
    assert unseen == {"n": 1, "word": 1, "flag": 1}


def test_a_spelling_that_could_be_two_things_matches_neither():
    schema, _ = Schema.learn(pd.DataFrame({"ab": ["mb", "MB"], "AB": [1, 2]}))
    assert schema.encode(pd.DataFrame({"ab": ["Mb"], "AB": [1]}), Counter()).codes.tolist() == [[UNSEEN]]
    for names in (["ab"], ["Ab"]):
        with pytest.raises(DataError, match="missing"):
            schema.encode(pd.DataFrame([[1]], columns=names))


def test_columns_match_by_position_if_either_table_has_no_names():
    rows = [[1.0, 2.0]]
    assert Schema.learn(rows)[0].encode(pd.DataFrame(rows, columns=["b", "a"])).numbers.tolist() == rows
    assert Schema.learn(pd.DataFrame(rows, columns=["b", "a"]))[0].encode(rows).numbers.tolist() == rows
    assert Schema.learn(pd.DataFrame(rows))[0].encode(pd.DataFrame(rows)[[1, 0]]).numbers.tolist() == rows


@pytest.mark.parametrize("choice", [["b"], "b", [1], [-1], [False, True], np.array([1])])
def test_categorical_features_are_given_by_name_position_or_mask(choice):
    schema, _ = Schema.learn(pd.DataFrame({"a": [1.0, 2.0], "b": [7.0, 5.0]}), choice)
    assert [(column.name, column.levels) for column in schema.categories] == [("b", (5, 7))]


@pytest.mark.parametrize(("choice", "message"), [(["c"], "no column"), ([2], "has 2 columns"), ([True], "1 booleans")])
def test_categorical_features_must_be_columns(choice, message):
    with pytest.raises(ParameterError, match=message):
        Schema.learn(pd.DataFrame({"a": [1], "b": [2]}), choice)


def test_a_masked_value_is_missing():
    assert np.isnan(Schema.learn(np.ma.masked_equal([[1, -9]], -9))[1].numbers).tolist() == [[False, True]]


def test_a_sparse_matrix_fills_the_sparse_block():
    X = sparse.coo_array(([1, 2, 5], ([0, 0, 1], [3, 3, 0])), shape=(2, 4))
    schema, table = Schema.learn(X)
    assert (
        table.sparse.toarray().tolist() == schema.encode(X.toarray()).sparse.toarray().tolist() == X.toarray().tolist()
    )
    with pytest.raises(DataError, match='row 1, column "x2": inf'):
        schema.encode(sparse.csr_array([[0, 1, 0, 0], [0, 0, np.inf, 0]]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"age": [1, "4O"]}), 'column "age": mixes the category "4O" and number 1'),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), 'column "a": appears twice'),
        (pl.DataFrame({"a": [["b", "c"]]}), 'column "a": holds List'),
        ([[1, 2], [3]], "rows differ in length"),
        ([1, 2], "Reshape"),
    ],
)
def test_what_is_not_a_table_is_refused(X, message):
    with pytest.raises(DataError, match=message):
        Schema.learn(X)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (1.0, ["2", "4O"], 'row 1, column "a": "4O" is not a number'),
        (1.0, [dt.datetime(2020, 1, 1)], "is not a number"),
        (dt.date(2020, 1, 1), ["2021-03-04", "soon"], 'row 1, column "a": "soon" is not a date'),
        (dt.date(2020, 1, 1), [20210304], "20210304 is not a date"),
    ],
)
@every_library
def test_a_value_of_the_wrong_type_is_reported_with_its_location(library, first, later, message):
    with pytest.raises(DataError, match=message):
        Schema.learn(library({"a": [first]}))[0].encode(library({"a": later}))


@pytest.mark.parametrize("missing_cells", [[], [None]])
@pytest.mark.parametrize("n_levels", [2, 126, 127, 128, 300])
def test_a_pandas_category_is_coded_as_its_text_would_be(n_levels, missing_cells):
    cells = [*(f"level {i}" for i in range(n_levels)), *missing_cells]
    schema, table = Schema.learn(pd.DataFrame({"a": pd.Series(cells, dtype="category")}))
    expected, expected_table = Schema.learn(pd.DataFrame({"a": pd.Series(cells, dtype=object)}))
    assert schema == expected
    np.testing.assert_array_equal(table.codes, expected_table.codes)
