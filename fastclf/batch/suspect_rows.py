"""Warn of rows that a spreadsheet's author added for human readers: units below the header, and totals at the end."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fastclf.core.arrays import Integers
from fastclf.data.column import Column
from fastclf.data.parse_rules import NUMBER_MARKERS
from fastclf.data.table import FIRST_LEVEL
from fastclf.data.values import ColumnType, Factors, Values
from fastclf.errors import listing, quote
from fastclf.io.chunks import Chunk

N_LAST_ROWS = 6
"""How many rows at the end are searched for a total, since an average or footnotes may follow it."""

_is_total = re.compile(
    r"(?i)\W*((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|average|mean|合计|合計)\W*"
    r"(\s(of|for|all|général)\b.*|\s*\(?\d.*)?|total( \w+){1,2}:?|all"
).fullmatch

_is_unit = re.compile(r"(?i)[(\[].*[)\]]|.*[%°/].*|[kmcµ]?[gmsl]|years?|days?|units?|text|code|usd|eur").fullmatch


def total_warning(chunk: Chunk, rows: Integers) -> str | None:
    """Return a warning if one of the last of these rows has a word such as "Total" that its column otherwise lacks."""
    last_rows = rows[-N_LAST_ROWS:].tolist()
    for row in last_rows if len(rows) else ():
        for j, cell in enumerate(chunk.cells.row(row)):
            if isinstance(cell, str) and len(cell) < 50 and cell.strip("-.0123456789") and _is_total(cell):
                column = chunk.cells.to_series(j)
                if (column.cast(pl.String) == cell).sum() == 1:
                    return (
                        f"{chunk.locations(row)}: this row has {quote(cell.strip())} in column {quote(column.name)}, "
                        "and was used like any other. If it is a row of totals, delete it."
                    )
    return None


def may_have_totals(chunk: Chunk, file_rows: Sequence[range]) -> bool:
    """Tell whether a word such as "Total" is in the last rows of any of the small files that a chunk joins."""
    last_rows = chunk.cells[[row for rows in file_rows for row in rows[-N_LAST_ROWS:]]]
    words = {cell for column in last_rows if column.dtype == pl.String for cell in column.to_list() if cell}
    return any(map(_is_total, words))


def _non_missing_cells(chunk: Chunk, row: int) -> list[str]:
    """Return a row's cells as stripped strings, without those that stand for a missing value."""
    cells = [str(cell).strip() for cell in chunk.cells.row(row) if cell is not None]
    return [cell for cell in cells if cell not in NUMBER_MARKERS]


def could_be_units(chunk: Chunk, row: int) -> bool:
    """Tell whether a row is the first of its chunk, and has words but no number."""
    words = _non_missing_cells(chunk, row) if row == 0 and not chunk.typed_columns else []
    return bool(words) and not any(word.lstrip("+-$([.")[:1].isdigit() for word in words)


def has_known_value(row: int, columns: Mapping[str, Column], values: Mapping[str, Values]) -> bool:
    """Tell whether a row has a number, a date, a vector, a text or a level that the model knows."""
    for name, column in columns.items():
        column_values = values[name]
        if isinstance(column_values, Factors) and column.levels:
            if column.code(column_values.distinct[column_values.indices[row]]) >= FIRST_LEVEL:
                return True
        elif column.type in (ColumnType.TEXT, ColumnType.VECTOR) or (
            isinstance(column_values, np.ndarray)
            and column_values.dtype.kind != "O"
            and column_values[row] == column_values[row]
        ):
            return True
    return False


def units_warning(chunk: Chunk, row: int, columns: Mapping[str, Column], values: Mapping[str, Values]) -> str | None:
    """Return a warning if a row has text, but no number and no level that the model knows.

    `row` is the index in the chunk of the first row that was used, which is therefore row 0 of `values`.
    """
    if has_known_value(0, columns, values):
        return None
    words = _non_missing_cells(chunk, row)
    if not (could_be_units(chunk, row) and (len(words) > 1 or _is_unit(words[0]))):
        return None
    return (
        f"{chunk.locations(row)}: this row ({listing(words, most=4)}) has no value that the model knows, "
        "and was scored like any other. If it is a row of units, delete it."
    )
