"""The reasons of a batch job: the columns that push each row most toward its predicted class, with their values."""

import numpy as np
import polars as pl

from fastclf.core.arrays import Floats, Integers
from fastclf.data.column import Column
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.data.values import ColumnType
from fastclf.kernels.largest import NONE, largest_columns
from fastclf.models.base import Fitted
from fastclf.models.explaining import column_contributions
from fastclf.models.explanation import Question, for_each_entry

MISSING_TEXT = "(missing)"


def reason_columns(fitted: Fitted, question: Question, outputs: Floats, n_reasons: int) -> list[pl.Series]:
    """Return, for each rank, the name of the reason's column and the row's value in it, as text.

    Both are null where too few columns push toward the class. A regression's reasons may push either way.
    """
    schema = fitted.schema
    found = column_contributions(fitted, question, outputs)
    amounts = found.columns.toarray() if schema.matrix_width else found.columns
    positions = largest_columns(amounts if len(fitted.classes) else np.abs(amounts), n_reasons, above=0)
    names = as_enum(pl.Series([None, *schema.column_names], dtype=pl.String))
    texts, text_indices = _values(schema, question.rows, found.entries, positions)
    columns = []
    for name_indices, rank_indices in zip((positions - NONE).astype(np.uint32), text_indices, strict=True):
        columns += [names.gather(pl.Series(name_indices)), texts.gather(pl.Series(rank_indices))]
    return columns


def as_enum(texts: pl.Series) -> pl.Series:
    """Return strings as codes, which are much faster to gather and to write."""
    return texts.cast(pl.Enum(texts.drop_nulls().unique(maintain_order=True)))


def _values(schema: Schema, table: Table, entries: Floats, positions: Integers) -> tuple[pl.Series, Integers]:
    """Return texts, and for each ``positions[rank, row]`` the index of the text of that row's value in that column."""
    keys = (positions.ravel() - NONE).astype(np.min_scalar_type(schema.width))  # narrow, for a radix sort
    order = keys.argsort(kind="stable")
    rows = np.tile(np.arange(len(table)), len(positions))[order]
    ends = keys[order].searchsorted(np.arange(schema.width + 1, dtype=keys.dtype), "right")
    indices = np.zeros(len(keys), np.uint32)
    texts = [pl.Series([None], dtype=pl.String)]
    n_texts = 1
    for position in np.flatnonzero(np.diff(ends)).tolist():
        own = slice(ends[position], ends[position + 1])
        own_texts, own_indices = _column_values(schema, table, entries, position, rows[own])
        indices[order[own]] = n_texts + own_indices
        texts.append(own_texts)
        n_texts += len(own_texts)
    return as_enum(pl.concat(texts, rechunk=True)), indices.reshape(positions.shape)


def _distinct(codes: Integers) -> tuple[Integers, Integers]:
    """Return the distinct values among small integers from 0 up, and the index of each among those."""
    is_used = np.bincount(codes) > 0
    return np.flatnonzero(is_used), (is_used.cumsum() - 1).take(codes)


def _column_values(
    schema: Schema, table: Table, entries: Floats, position: int, rows: Integers
) -> tuple[pl.Series, Integers]:
    """Return texts, and the index among them of each row's value in one column. A vector has no text."""
    if schema.matrix_width:
        return _number_texts(table.sparse[:, [position]].toarray()[rows, 0])
    column = schema.columns[position]
    if column.type is ColumnType.VECTOR:
        return pl.Series([None], dtype=pl.String), np.zeros(len(rows), np.intp)
    if column.type is ColumnType.TEXT:
        words = _strongest_words(table, entries, schema.word_spans[schema.texts.index(column)])[rows]
        return pl.Series([column.term_label(j) for j in words.tolist()], dtype=pl.String), np.arange(len(rows))
    j = schema.table_positions.index(position)
    if column.type is ColumnType.CATEGORY:
        codes, indices = _distinct(table.codes[:, j - len(schema.numbers)][rows])
        return _decoded(column, codes), indices
    numbers = table.numbers[:, j][rows]
    if column.type is ColumnType.DATE:
        days, indices = np.unique(numbers, return_inverse=True)
        return _decoded(column, days), indices
    return _number_texts(numbers)


def _decoded(column: Column, encoded: Floats | Integers) -> pl.Series:
    values = map(column.value, encoded.tolist())
    return pl.Series([MISSING_TEXT if value is None else str(value) for value in values], dtype=pl.String)


def _number_texts(numbers: Floats) -> tuple[pl.Series, Integers]:
    """Return shortest texts, without a decimal point for a whole number, and each number's index among them."""
    if (numbers == np.clip(numbers, 0, 4 * len(numbers)).round()).all():  # counts repeat, and are formatted once each
        distinct, indices = _distinct(numbers.astype(np.intp))
        return pl.Series(distinct).cast(pl.String), indices
    texts = pl.Series(numbers + 0.0, nan_to_null=True).cast(pl.String)  # adding 0.0 turns -0.0 into 0.0
    return texts.str.strip_suffix(".0").fill_null(MISSING_TEXT), np.arange(len(numbers))


def _strongest_words(table: Table, entries: Floats, span: slice) -> Integers:
    """Return each row's word of the greatest contribution, as an index among the words of one text column."""
    words = table.sparse.indices
    own = np.flatnonzero((words >= span.start) & (words < span.stop))
    rows = for_each_entry(table, np.arange(len(table)))[own]
    greatest = np.full(len(table), -np.inf)
    np.maximum.at(greatest, rows, entries[own])
    is_greatest = entries[own] == greatest[rows]
    strongest = np.full(len(table), span.stop - 1)
    np.minimum.at(strongest, rows[is_greatest], words[own][is_greatest])
    return strongest - span.start
