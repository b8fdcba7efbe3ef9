"""JSON Lines: an object on each line. Its values are read as text, so that they get the kinds that CSV's would."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from fastclf.data.spelling import Lookup, fold
from fastclf.errors import DataError
from fastclf.io.chunks import Ask, Chunk, Fault, Hints, Places, Reader
from fastclf.io.lines import Lines, count
from fastclf.limits import refuse_many_columns

NAMING_LINES = 10_000
"""The columns are the keys of so many first lines."""


def read_json_lines(text: Lines, ask: Ask) -> Reader:
    objects = (_object(line) or {} for _, line in zip(range(NAMING_LINES), text.head(), strict=False))
    names, folded = dict[str, None](), dict[str, str]()
    for keys in dict.fromkeys(map(tuple, objects)):
        for key in keys:  # one that differs only in case is the same column, unless an object has both
            if (first := folded.setdefault(fold(key), key)) == key or first in keys:
                names[key] = None
    if not names:
        raise DataError("JSON must have one whole object on each line. Save it as JSON Lines.", place=text.name)
    refuse_many_columns(len(names), text.name)
    pieces = text.pieces(partial(_respelled, text, list(names)), len(names), quoted=False)
    return Reader(list(names), pieces, partial(text.spans, quoted=False), omits_gaps=True)


def _object(line: str) -> dict[str, object] | None:
    """With its numbers as they were written."""
    with suppress(ValueError, RecursionError):
        value = json.loads(line, parse_float=str, parse_int=str, parse_constant=str)
        if "\\u" in line:
            json.dumps(value, ensure_ascii=False).encode()  # refuses half of a character
        return value if isinstance(value, dict) else None
    return None


def _respelled(text: Lines, names: list[str], block: bytes, lines_before: int, hints: Hints) -> Chunk:
    chunk, lookup = _chunk(text, block, lines_before), Lookup(names)
    columns: dict[str, pl.Series] = {}
    for column in chunk.frame:
        name = column.name if (j := lookup.find(column.name)) is None else names[j]
        columns[name] = columns[name].fill_null(column) if name in columns else column
    if not columns:  # every object is empty, and a frame without columns would have no rows
        columns[names[0]] = pl.Series([None] * len(chunk.places.numbers), dtype=pl.String)
    return replace(chunk, frame=pl.DataFrame(columns))


def _chunk(text: Lines, block: bytes, lines_before: int) -> Chunk:
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
        schema = pl.scan_ndjson(block, infer_schema_length=None).collect_schema()
        refuse_many_columns(len(schema), text.name)
        frame = pl.read_ndjson(block, schema=dict.fromkeys(schema, pl.String))
        if frame.height == count(block, b"\n") == block.count(b"\n{") + block.startswith(b"{"):
            return Chunk(frame, Places(text.name, "line", np.arange(frame.height) + (lines_before + 1)))
    return _chunk_by_lines(text, block, lines_before)


def _chunk_by_lines(text: Lines, block: bytes, lines_before: int) -> Chunk:
    """For a block with blank or faulty lines, or with the NaN that Python writes."""
    rows, numbers, faults = [], [], []
    for number, line in enumerate(text.decoded(block, lines_before).split("\n"), lines_before + 1):
        if (row := _object(line)) is not None:
            rows.append({k: v if v is None or isinstance(v, str) else json.dumps(v) for k, v in row.items()})
            numbers.append(number)
        elif line.strip():
            faults.append(Fault(text.name, "line", number, None, "the line is not a JSON object.", line))
    names = dict.fromkeys(chain.from_iterable(rows), pl.String)
    refuse_many_columns(len(names), text.name)
    frame = pl.DataFrame({name: [row.get(name) for row in rows] for name in names}, names)
    return Chunk(frame, Places(text.name, "line", np.array(numbers, np.int64)), faults=faults)
