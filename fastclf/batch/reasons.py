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
    names = pl.Series(schema.column_names, dtype=pl.String)
    names = names.cast(pl.Enum(names)).extend_constant(None, 1)  # the index NONE takes the last element
    texts, text_indices = _values(schema, question.rows, found.entries, positions)
    columns = []
    for rank_positions, rank_indices in zip(positions, text_indices, strict=True):
        columns += [names.gather(rank_positions), texts.gather(rank_indices)]
    return columns


def _values(schema: Schema, table: Table, entries: Floats, positions: Integers) -> tuple[pl.Series, Integers]:
    """Return texts, and for each ``positions[rank, row]`` the index of the text of that row's value in that column."""
    chosen = positions.ravel()
    indices = np.zeros(len(chosen), np.uint32)
    texts = [pl.Series([None], dtype=pl.String)]
    n_texts = 1
    for position in np.flatnonzero(np.bincount(chosen - NONE)[1:]).tolist():
        reasons = np.flatnonzero(chosen == position)
        own_texts, own_indices = _column_values(schema, table, entries, position, reasons % len(table))
        indices[reasons] = n_texts + own_indices
        texts.append(own_texts)
        n_texts += len(own_texts)
    return pl.concat(texts, rechunk=True), indices.reshape(positions.shape)


def _column_values(
    schema: Schema, table: Table, entries: Floats, position: int, rows: Integers
) -> tuple[pl.Series, Integers]:
    """Return texts, and the index among them of each row's value in one column. A vector has no text."""
    if schema.matrix_width:
        return _number_texts(table.sparse[:, [position]].toarray()[rows, 0]), np.arange(len(rows))
    column = schema.columns[position]
    if column.type is ColumnType.VECTOR:
        return pl.Series([None], dtype=pl.String), np.zeros(len(rows), np.intp)
    if column.type is ColumnType.TEXT:
        words = _strongest_words(table, entries, schema.word_spans[schema.texts.index(column)])[rows]
        return pl.Series([column.levels[j] for j in words.tolist()], dtype=pl.String), np.arange(len(rows))
    j = schema.table_positions.index(position)
    if column.type is ColumnType.CATEGORY:
        codes = table.codes[rows, j - len(schema.numbers)]
        is_used = np.bincount(codes) > 0
        return _decoded(column, np.flatnonzero(is_used)), (is_used.cumsum() - 1)[codes]
    numbers = table.numbers[rows, j]
    if column.type is ColumnType.DATE:
        days, indices = np.unique(numbers, return_inverse=True)
        return _decoded(column, days), indices
    return _number_texts(numbers), np.arange(len(rows))


def _decoded(column: Column, encoded: Floats | Integers) -> pl.Series:
    values = map(column.value, encoded.tolist())
    return pl.Series([MISSING_TEXT if value is None else str(value) for value in values], dtype=pl.String)


def _number_texts(numbers: Floats) -> pl.Series:
    """Return each number's shortest text, without a decimal point if it is whole."""
    if (numbers == np.clip(numbers, -1e15, 1e15).round()).all():  # integers are formatted several times as fast
        return pl.Series(numbers.astype(np.int64)).cast(pl.String)
    return pl.Series(numbers, nan_to_null=True).cast(pl.String).str.strip_suffix(".0").fill_null(MISSING_TEXT)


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
