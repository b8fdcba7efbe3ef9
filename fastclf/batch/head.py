"""Infer the types of a file's columns from its first rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import narwhals as nw
import numpy as np
import polars as pl

from fastclf.data.column import NO_RULES
from fastclf.data.inference import infer_type
from fastclf.data.parse_rules import NUMBER_MARKERS, Inferred, ParseRules
from fastclf.data.parsing.readings import MISSING, Readings
from fastclf.data.parsing.text_types import infer_text_type, read_for_inference
from fastclf.data.scan import ReadOptions
from fastclf.data.values import AS_LEVELS_ADVICE, ONE_VALUE_EXPECTED, Kind, Values, plain
from fastclf.errors import DataError
from fastclf.io.chunks import Block, Chunk
from fastclf.io.tables import Header

HEAD_ROWS = 20_000
"""The first rows are the chunks up to the one that has this row."""

MAX_MARKERS_SHOWN = 8


def read_head(blocks: Iterator[Block]) -> tuple[list[Chunk], bool, Iterator[Block]]:
    """Return the first chunks, whether more follow, and all the blocks again."""
    chunks, again = list[Chunk](), list[Block]()
    n_rows = 0
    for block in blocks:
        if n_rows >= HEAD_ROWS:
            return chunks, True, chain(again, [block], blocks)
        chunks.append(block.split())
        again.append(Block.of(chunks[-1], block.fraction))
        n_rows += chunks[-1].cells.height
    return chunks, False, iter(again)


def is_text(chunk: Chunk, column: pl.Series) -> bool:
    """Tell whether a column's cells are text that may stand for anything, unlike the strings of Parquet."""
    return column.dtype == pl.String and column.name not in chunk.typed_columns


def typed_values(column: pl.Series) -> Values:
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.has_nulls()):
        return column.to_numpy()
    return plain(nw.from_native(column, series_only=True))


def base_rules(header: Header, name: str, options: ReadOptions, kind: Kind | None = None) -> ParseRules:
    """Return the rules of a column before its cells are seen. A folder named ``k=NA`` gives the level NA."""
    rules = replace(NO_RULES, na_values=()) if name in header.partition_values else NO_RULES
    return options.override(rules, name, kind)


def infer_types(
    chunks: Sequence[Chunk], names: Sequence[str], header: Header, options: ReadOptions
) -> dict[str, Inferred]:
    """Infer each column's type from its own cells in these chunks."""
    inferred, texts = dict[str, Inferred](), dict[str, pl.Series]()
    for name in names:
        if any(name in chunk.list_columns for chunk in chunks):
            raise DataError(f"holds lists, {ONE_VALUE_EXPECTED} {AS_LEVELS_ADVICE}", name)
        columns = [(chunk, chunk.cells.get_column(name)) for chunk in chunks]
        filled = [(chunk, column) for chunk, column in columns if column.null_count() < len(column)]
        if name in header.partition_values and all(is_text(*each) for each in filled):
            texts[name] = pl.Series(header.partition_values[name], dtype=pl.String)
        elif text := [column for chunk, column in filled if is_text(chunk, column)]:
            texts[name] = pl.concat(text) if len(text) > 1 else text[0]
        elif filled:
            inferred[name] = infer_type(typed_values(filled[0][1]), name, options, may_parse=False)
        else:
            inferred[name] = Inferred(None, base_rules(header, name, options))

    all_rules = [replace(base_rules(header, name, options), from_text=True) for name in texts]
    for name, rules, numbers in zip(texts, all_rules, read_for_inference(list(texts.values()), all_rules), strict=True):
        found = infer_text_type(name, texts[name], numbers, rules, has_date_order=options.dates is not None)
        if name in header.partition_values and NUMBER_MARKERS.intersection(texts[name]) - rules.markers(None):
            found = Inferred(Kind.CATEGORY, rules)
        markers = _markers_found(texts[name], numbers, rules.markers(found.kind))
        inferred[name] = found._replace(rules=replace(found.rules, markers_found=markers))
    return inferred


def _markers_found(cells: pl.Series, numbers: Readings, markers: frozenset[str]) -> tuple[str, ...]:
    is_missing = numbers.has(MISSING)
    if np.count_nonzero(is_missing) == cells.null_count():
        return ()
    found = cells.filter(is_missing).drop_nulls().unique().str.strip_chars()
    return tuple(sorted(markers.intersection(found) - {""})[:MAX_MARKERS_SHOWN])
