"""Read JSON Lines, which has an object on each line.

Values are read as text, so that column types are inferred as they are for a CSV file.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from fastclf.core.arrays import Booleans
from fastclf.core.limits import refuse_many_columns
from fastclf.data.spelling import Lookup, fold
from fastclf.errors import DataError
from fastclf.io.chunks import BadRow, Block, Chunk, Columns, ColumnTypeHints, Locations, Reader, ReadRequest
from fastclf.io.lines import Lines, count_byte

NAMING_LINES = 10_000
"""The columns are the keys that occur in this many lines at the start of the file."""


class _FloatText(str):
    """The text of a JSON number that has a decimal point or an exponent."""

    __slots__ = ()


def read_json_lines(text: Lines, request: ReadRequest) -> Reader:
    """Open a JSON Lines file, taking its column names from the first lines."""
    objects = (_parse_object(line) or {} for _, line in zip(range(NAMING_LINES), text.head(), strict=False))
    names: dict[str, None] = {}
    folded: dict[str, str] = {}
    for keys in dict.fromkeys(map(tuple, objects)):
        for key in keys:  # keys that differ only in case are one column, unless an object has both
            if (first := folded.setdefault(fold(key), key)) == key or first in keys:
                names[key] = None
    if not names:
        raise DataError("JSON must have one whole object on each line. Save it as JSON Lines.", place=text.name)
    refuse_many_columns(len(names), text.name)

    def blocks(columns: Columns) -> Iterator[Block]:
        return text.blocks(partial(_chunk_with_names, text, list(names), columns.kept), list(names), quoted=False)

    return Reader(list(names), blocks, partial(text.spans, quoted=False), omits_missing_values=True)


def _parse_object(line: str) -> dict[str, object] | None:
    """Parse a line, keeping its numbers as the text that was written. Return None if it is not a JSON object."""
    with suppress(ValueError, RecursionError):
        value = json.loads(line, parse_float=_FloatText, parse_int=str, parse_constant=str)
        if "\\u" in line:
            json.dumps(value, ensure_ascii=False).encode()  # raises on an unpaired surrogate
        return value if isinstance(value, dict) else None
    return None


def _chunk_with_names(
    text: Lines, names: list[str], kept: Collection[str], block: bytes, lines_before: int, hints: ColumnTypeHints
) -> Chunk:
    """Split a block into cells, and merge keys that differ only in spelling into the column of `names`.

    Numbers in the `kept` columns, which are copied to the output, stay exactly as they were written.
    """
    chunk = _chunk(text, block, lines_before)
    lookup = Lookup(names)
    if not set(map(fold, kept)).isdisjoint(fold(name) for name, rows in chunk.typed_numbers.items() if rows.any()):
        chunk = _chunk_by_lines(text, block, lines_before)  # Polars would turn 1.50 into 1.5, and round a long number
    columns: dict[str, pl.Series] = {}
    typed_numbers: dict[str, Booleans] = {}
    for column in chunk.cells:
        name = column.name if (j := lookup.find(column.name)) is None else names[j]
        columns[name] = columns[name].fill_null(column) if name in columns else column
        if column.name in chunk.typed_numbers:
            typed_numbers[name] = chunk.typed_numbers[column.name] | typed_numbers.get(name, False)
    if not columns:  # every object is empty, and a frame without columns would have no rows
        columns[names[0]] = pl.Series([None] * len(chunk.locations), dtype=pl.String)
    list_columns = frozenset(name if (j := lookup.find(name)) is None else names[j] for name in chunk.list_columns)
    return replace(chunk, cells=pl.DataFrame(columns), typed_numbers=typed_numbers, list_columns=list_columns)


def _chunk(text: Lines, block: bytes, lines_before: int) -> Chunk:
    """Split a block with Polars if every line is an object that it can read, and otherwise line by line."""
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
        schema = pl.scan_ndjson(block, infer_schema_length=None).collect_schema()
        refuse_many_columns(len(schema), text.name)
        frame = pl.read_ndjson(block, schema=dict.fromkeys(schema, pl.String))
        if frame.height == count_byte(block, b"\n") == block.count(b"\n{") + block.startswith(b"{"):
            return Chunk(
                frame,
                Locations(text.name, "line", np.arange(frame.height) + (lines_before + 1)),
                typed_numbers=_typed_numbers(block, schema, frame),
                list_columns=frozenset(name for name, dtype in schema.items() if dtype == pl.List),
            )
    return _chunk_by_lines(text, block, lines_before)


def _typed_numbers(block: bytes, schema: pl.Schema, frame: pl.DataFrame) -> dict[str, Booleans]:
    """Find the cells that are JSON numbers. Only a column that mixes them with strings is read again for that."""
    typed = {name: np.ones(frame.height, bool) for name, dtype in schema.items() if dtype.is_float()}
    strings = (frame[name] for name, dtype in schema.items() if dtype == pl.String)
    if mixed := [column.name for column in strings if column.str.contains(r"^-?[0-9]+\.[0-9e+-]+$").any()]:
        numbers = pl.read_ndjson(block, schema=dict.fromkeys(mixed, pl.Float64), ignore_errors=True)
        typed |= {column.name: column.is_not_null().to_numpy() for column in numbers}
    return typed


def _chunk_by_lines(text: Lines, block: bytes, lines_before: int) -> Chunk:
    """Split a block with Python's `json`, which copes with blank or invalid lines, and with Python's NaN."""
    rows = []
    numbers = []
    bad_rows = []
    for number, line in enumerate(text.decoded(block, lines_before).split("\n"), lines_before + 1):
        if (row := _parse_object(line)) is not None:
            rows.append(row)
            numbers.append(number)
        elif line.strip():
            bad_rows.append(BadRow(text.name, "line", number, None, "the line is not a JSON object.", line))
    names = dict.fromkeys(chain.from_iterable(rows), pl.String)
    refuse_many_columns(len(names), text.name)
    columns = {name: [row.get(name) for row in rows] for name in names}
    return Chunk(
        pl.DataFrame({name: list(map(_as_text, cells)) for name, cells in columns.items()}, names),
        Locations(text.name, "line", np.array(numbers, np.int64)),
        bad_rows=bad_rows,
        typed_numbers={name: np.array([type(cell) is _FloatText for cell in cells]) for name, cells in columns.items()},
        list_columns=frozenset(name for name, cells in columns.items() if list in map(type, cells)),
    )


def _as_text(value: object) -> str | None:
    if value is None:
        return None
    return str(value) if isinstance(value, str) else json.dumps(value)
