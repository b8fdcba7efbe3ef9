"""One table gives one model, however it is written; and no column changes how another is read."""

import csv
import datetime as dt
import re
import warnings
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import fastclf
from fastclf.errors import DataError, DataWarning
from tests.reading.tables import fit, model_inputs, write
from tests.reading.test_sources import SOURCES
from tests.samples import seeds

AMBIGUITY_MESSAGE = re.compile(
    r'column "\w+": "[^"]+".*(could be|was read as if|others are written).*--(decimal|dates) '
)


def random_table(rng):
    """Return a random table. It is often short, with small numbers and days up to 12, which are ambiguous as text."""
    n_rows = int(rng.choice([4, 9, 60]))

    def with_nulls(values):
        return [None if i > 1 and rng.random() < 0.15 else value for i, value in enumerate(values)]

    amounts = rng.uniform(rng.choice([-1, 0.1]), 1, n_rows) * rng.choice([10, 900, 1e5, 1e7])
    days = [
        dt.date(2020, 1 + int(rng.integers(12)), 1 + int(rng.integers(rng.choice([12, 28])))) for _ in range(n_rows)
    ]
    return pl.DataFrame(
        {
            "amount": with_nulls(amounts.round(rng.choice([0, 2, 3])).tolist()),
            "count": with_nulls(rng.integers(0, rng.choice([9, 5000]), n_rows).tolist()),
            "day": with_nulls(days),
            "zip": with_nulls(["01040", *rng.choice(["01040", "00610", "30301"], n_rows - 1).tolist()]),
            "colour": with_nulls(rng.choice(["red", "sky blue", 'say "x", y', "grün"], n_rows).tolist()),
            "flag": with_nulls((rng.random(n_rows) < 0.5).tolist()),
            "y": pl.Series([[True, False], [1, -1], ["yes", "no"]][rng.integers(3)] * n_rows)[:n_rows],
        }
    )


def number_writer(rng, separator):
    """Return a function that writes numbers in one random format.

    A point separates thousands only in a semicolon-separated file. Elsewhere, no parser could tell that 1.250 is not
    1.25.
    """
    has_comma = rng.random() < 0.5
    grouping = "," if rng.random() < 0.5 and (separator == ";" or not has_comma) else ""
    patterns = ["{}", "{}", " {} ", "{} €"]
    if not has_comma:
        patterns.append("${}")
    pattern = rng.choice(patterns)
    in_parentheses = rng.random() < 0.3

    def write_number(value):
        text = format(abs(Decimal(str(value))), f"{grouping}f")
        text = pattern.format(text.translate(str.maketrans(",.", ".,")) if has_comma else text)
        if value >= 0:
            return text
        return f"({text.strip()})" if in_parentheses else f"-{text.strip()}"

    return write_number


def write_as_text(table, rng, path):
    """Write the table as delimited text, with random formats, markers of missing values and quoting."""
    separator = rng.choice(list(",;\t|"))
    marker = rng.choice(["", "NA", "?", "null", "\\N", "#N/A"])
    date_format = rng.choice(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%d 00:00:00 UTC"]
    )
    case = [str, str.upper, str.lower][rng.integers(3)]
    writers = {
        "amount": number_writer(rng, separator),
        "count": number_writer(rng, separator),
        "day": lambda day: day.strftime(date_format),
        "flag": lambda flag: case(str(flag)),
        "y": lambda label: f"{label:+}" if type(label) is int else str(label),
    }
    rows = [
        [marker if cell is None else writers.get(name, str)(cell) for name, cell in row.items()]
        for row in table.to_dicts()
    ]
    with Path(path).open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as file:
        file.write(rng.choice(["", "A title\n\n"]))
        quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][rng.integers(2)]
        line_end = rng.choice(["\n", "\r\n"])
        csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=line_end).writerows(
            [table.columns, *rows]
        )
    return path


def workbook(table):
    with xlsxwriter.Workbook("t.xlsx") as book:
        table.write_excel(book)
    return "t.xlsx"


def assert_same_model(model, table):
    expected = fit(table)
    assert model.fitted_.schema == expected.fitted_.schema
    assert (model.classes_.tolist(), model.classes_.dtype.kind) == (
        expected.classes_.tolist(),
        expected.classes_.dtype.kind,
    )
    np.testing.assert_allclose(model.theta_, expected.theta_, rtol=1e-12)
    np.testing.assert_allclose(model.predict_proba(table), expected.predict_proba(table), atol=1e-6)


TYPED_SOURCES = SOURCES | {"xlsx": workbook, "json": lambda table: table.write_ndjson("t.jsonl") or "t.jsonl"}


@pytest.mark.parametrize("source", TYPED_SOURCES)
@given(seed=seeds)
def test_every_source_gives_the_same_model(source, seed):
    table = random_table(np.random.default_rng(seed))
    if source == "dask":  # Dask would turn columns of Python objects into strings.
        table = table.with_columns(pl.col("day").cast(pl.Datetime), pl.col("flag").fill_null(False))
    model = fit(TYPED_SOURCES[source](table))
    assert_same_model(model, table)
    np.testing.assert_array_equal(
        np.asarray(model.predict_proba(TYPED_SOURCES[source](table))), model.predict_proba(table)
    )


@pytest.mark.usefixtures("any_chunks")
def test_every_way_of_writing_gives_the_same_model_or_names_the_ambiguity():
    outcomes = []

    @given(seeds)
    def check(seed):
        rng = np.random.default_rng(seed)
        table = random_table(rng)
        path = write_as_text(table, rng, "t.csv")
        try:
            model = fit(path)
        except (DataError, DataWarning) as error:  # the tests turn warnings into errors
            outcomes.append(str(error))
            return
        assert_same_model(model, table)
        as_strings = pl.read_csv(
            path,
            separator=re.search(r'amount"?(.)', Path(path).read_text())[1],
            infer_schema=False,
            skip_rows=2 if "title" in Path(path).read_text() else 0,
        )
        for source in (path, as_strings, as_strings.to_dicts()):
            np.testing.assert_array_equal(model.predict_proba(source), model.predict_proba(table))
        for i, record in enumerate(as_strings.to_dicts()[:4]):
            np.testing.assert_array_equal(model.predict_proba(record), model.predict_proba(table[i]))
        outcomes.append(None)

    check()
    assert None in outcomes
    assert [error for error in outcomes if error and not AMBIGUITY_MESSAGE.search(error)] == []


CELLS = [
    "1.250",
    "2.375",
    "1,250",
    "1,2",
    "2.5",
    "1.234,5",
    "1,234.5",
    "$7",
    "12%",
    "03/04/2024",
    "25/03/2024",
    "03/25/2024",
    "007",
    "7",
    "red",
    "?",
    "",
    "true",
]
columns = st.lists(st.sampled_from(CELLS), min_size=1, max_size=3).map(lambda cells: (cells * 6)[:6])


def outcome(path, model=None):
    """Return how column x is read, or the error about it. Return None for an error about another column."""
    with warnings.catch_warnings(action="ignore"):
        try:
            model = model or fit(path)
            return model.fitted_.schema.column("x").rules, model_inputs(model, path)
        except DataError as error:
            return error.problem.removesuffix(" If it is a row of units, delete it.") if error.column == "x" else None


@given(st.lists(st.tuples(columns, columns, columns), min_size=5, max_size=5), st.sampled_from(",;\t"))
def test_changing_one_column_never_changes_how_another_is_read(cases, separator):
    for cells, others, later in cases:
        alone = outcome(write(cells, "alone.csv", separator))
        assert outcome(write(cells, "beside.csv", separator, other=others)) in (alone, None)
        if isinstance(alone, tuple):
            with warnings.catch_warnings(action="ignore"):
                model = fit("alone.csv")
            assert outcome(write(later, "beside.csv", separator, other=others), model) == outcome(
                write(later, "alone.csv", separator), model
            )


VALUES = st.one_of(
    st.sampled_from(
        [
            *CELLS,
            None,
            np.nan,
            True,
            "2024-03-04",
            "2024-03-04T05:06:07.5Z",
            "2024-02-30",
            "2024-03-04 05:06+05:30",
            "+1.5e3",
            "1.250e1",
            "0.250",
            "RED ",
            -999,
            "-999",
            10**400,
        ]
    ),
    st.integers(-9, 9),
    st.floats(),
    st.floats(-1e6, 1e6).map(str),
    st.dates(),
    st.datetimes(
        timezones=st.sampled_from([None, dt.timezone(dt.timedelta(hours=2))]), min_value=dt.datetime(1900, 1, 1)
    ),
    st.sampled_from([np.float32(0.1), np.int64(7), Decimal("1.5")]),
)


@pytest.mark.parametrize(
    "cells", [["1.5", "2"], ["1,5", "2"], ["25/03/2024", "01/04/2024"], ["red", "7"], ["true", "false"]]
)
@pytest.mark.parametrize("na_values", [None, [-999]])
@pytest.mark.filterwarnings("ignore::fastclf.errors.DataWarning")
def test_the_fast_path_for_one_record_gives_what_a_frame_would(cells, na_values):
    model = fit(fastclf.scan(write(cells), na_values=na_values))

    def encoded(record):
        try:
            table = model.fitted_.encode(record)
        except DataError as error:
            return str(error)
        return str((table.numbers.astype(float).tolist(), table.codes.tolist()))

    @given(st.lists(VALUES, min_size=6, max_size=6))
    def check(values):
        for value in values:
            assert encoded({"x": value}) == encoded(MappingProxyType({"x": value}))

    check()
