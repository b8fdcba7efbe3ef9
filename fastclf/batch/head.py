"""Infer the types of a file's columns from its head: the first chunks of rows."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import narwhals as nw
import numpy as np
import polars as pl

from fastclf.data.column import NO_RULES
from fastclf.data.inference import infer_type, infer_vector
from fastclf.data.parse_rules import NUMBER_MARKERS, Inferred, ParseRules
from fastclf.data.parsing.readings import MISSING, Readings
from fastclf.data.parsing.text_types import infer_text_type, read_for_inference
from fastclf.data.scan import ReadOptions
from fastclf.data.values import AS_LEVELS_ADVICE, ONE_VALUE_EXPECTED, ColumnType, Values, plain
from fastclf.data.vectors import Lists
from fastclf.errors import DataError
from fastclf.io.chunks import Block, Chunk
from fastclf.io.small_files import apply_with_fallback
from fastclf.io.tables import Header

HEAD_ROWS = 20_000
"""The head ends with the chunk that brings it to this many rows."""

HEAD_BYTES = 1 << 26
"""The head also ends with the chunk that brings it to this size, since all of it is held in memory at once."""

N_MEASURED_VECTORS = 100
"""The length of the vectors in a JSON file is the usual one among so many."""

MAX_MARKERS_SHOWN = 8
"""The most missing value markers, such as "NA", that are recorded for one column to show to the user."""


def read_head(blocks: Iterator[Block]) -> tuple[list[Chunk], bool, Iterator[Block]]:
    """Return the chunks of the head, whether more follow, and an iterator over all the blocks from the start."""
    chunks: list[Chunk] = []
    replay: deque[Block] = deque()
    n_rows = n_bytes = 0
    has_more = False
    for block in blocks:
        has_more = n_rows >= HEAD_ROWS or n_bytes >= HEAD_BYTES
        if has_more:
            replay.append(block)
            break
        for part, chunk in apply_with_fallback(lambda part: part.split(), block):
            chunks.append(chunk)
            replay.append(Block.of(chunk, part.fraction, part.parts))
            n_rows += chunk.cells.height
            n_bytes += 8 * chunk.cells.height * chunk.cells.width + int(chunk.cells.estimated_size())
    # Each block is dropped from the queue as it is read, which frees its memory.
    return chunks, has_more, chain((replay.popleft() for _ in range(len(replay))), blocks)


def is_text(chunk: Chunk, column: pl.Series) -> bool:
    """Tell whether a column's cells are unparsed text, as in CSV, rather than typed strings, as in Parquet."""
    return column.dtype == pl.String and column.name not in chunk.typed_columns


def typed_values(column: pl.Series) -> Values:
    """Return the values of a Polars column without parsing any text."""
    dtype = column.dtype
    if dtype.is_float() or (dtype.is_integer() and not column.has_nulls()):
        return column.to_numpy()
    return plain(nw.from_native(column, series_only=True), allows_vectors=True)


def base_rules(header: Header, name: str, options: ReadOptions, column_type: ColumnType | None = None) -> ParseRules:
    """Return the parse rules of a column before its cells are seen.

    A column that comes from partition folders has no default missing value markers, so ``k=NA`` gives the level NA.
    """
    rules = replace(NO_RULES, na_values=()) if name in header.partition_values else NO_RULES
    return options.override(rules, name, column_type)


def infer_types(
    chunks: Sequence[Chunk], names: Sequence[str], header: Header, options: ReadOptions
) -> dict[str, Inferred]:
    """Infer each column's type from its own cells in these chunks."""
    inferred: dict[str, Inferred] = {}
    texts: dict[str, pl.Series] = {}
    all_cells = [chunk.columns for chunk in chunks] if names else []
    list_columns = frozenset[str]().union(*(chunk.list_columns for chunk in chunks))
    for name in names:
        columns = [(chunk, cells[name]) for chunk, cells in zip(chunks, all_cells, strict=True)]
        non_empty = [(chunk, column) for chunk, column in columns if column.null_count() < len(column)]
        if name in list_columns:
            first_cells = typed_values(non_empty[0][1].drop_nulls().head(N_MEASURED_VECTORS))
            if not Lists.of(first_cells).usual_length:
                raise DataError(f"holds lists, {ONE_VALUE_EXPECTED} {AS_LEVELS_ADVICE}", name)
            inferred[name] = infer_vector(first_cells, name, base_rules(header, name, options))
        elif name in header.partition_values and all(is_text(*each) for each in non_empty):
            texts[name] = pl.Series(header.partition_values[name], dtype=pl.String)
        elif text := [column for chunk, column in non_empty if is_text(chunk, column)]:
            texts[name] = pl.concat(text) if len(text) > 1 else text[0]
        elif non_empty:
            inferred[name] = infer_type(typed_values(non_empty[0][1]), name, options, may_parse=False)
        else:
            inferred[name] = Inferred(None, base_rules(header, name, options))
    return inferred | _infer_text_types(texts, header, options)


def _infer_text_types(texts: Mapping[str, pl.Series], header: Header, options: ReadOptions) -> dict[str, Inferred]:
    """Infer the types of columns of unparsed text, and record the missing value markers in each."""
    names = list(texts)
    inferred: dict[str, Inferred] = {}
    all_rules = [base_rules(header, name, options).of_text() for name in names]
    for j, numbers, is_plainly_numeric in read_for_inference(list(texts.values()), all_rules):
        name = names[j]
        rules = all_rules[j]
        found = Inferred(ColumnType.NUMBER, rules)
        if not is_plainly_numeric:
            found = infer_text_type(name, texts[name], numbers, rules, has_date_order=options.dates is not None)
        if name in header.partition_values and NUMBER_MARKERS.intersection(texts[name]) - rules.markers(None):
            found = Inferred(ColumnType.CATEGORY, rules)
        if markers := _markers_found(texts[name], numbers, rules.markers(found.type)):
            found = found._replace(rules=replace(found.rules, markers_found=markers))
        inferred[name] = found
    return {name: inferred[name] for name in names}


def _markers_found(cells: pl.Series, numbers: Readings, markers: frozenset[str]) -> tuple[str, ...]:
    """Return the first few, in sorted order, of the missing value markers that occur among the cells."""
    is_missing = numbers.has(MISSING)
    if np.count_nonzero(is_missing) == cells.null_count():
        return ()
    found = cells.filter(is_missing).drop_nulls().unique().str.strip_chars()
    return tuple(sorted(markers.intersection(found) - {""})[:MAX_MARKERS_SHOWN])
