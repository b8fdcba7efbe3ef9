"""Parse many columns of text at once, so that a wide table costs little more than a long one with as many cells.

See `column_parser` for conventions, and for certain and ambiguous cells.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from fastclf.core.arrays import Booleans
from fastclf.data.parse_rules import COMMA, POINT, ParseRules
from fastclf.data.parsing.column_parser import ColumnParser, Convention, ParsedColumn
from fastclf.data.parsing.readings import HAS_POINT, MISSING, Readings
from fastclf.data.values import ColumnType, strings_at
from fastclf.errors import DataError


def read_in_groups(
    parsers: Sequence[ColumnParser], columns: Sequence[pl.Series]
) -> Iterator[tuple[list[int], pl.Series, Readings]]:
    """Group the columns that have the same type, length and options, and read each group in one call.

    For each group, yield the indices of its columns, their concatenated cells, and their readings with shape
    (n_columns, n_rows).
    """
    groups = defaultdict(list)
    for j, (parser, column) in enumerate(zip(parsers, columns, strict=True)):
        rules = parser.rules
        groups[parser.type, rules.na_values, rules.date_format, rules.century_start, len(column)].append(j)
    for group in groups.values():
        cells = pl.concat([columns[j] for j in group], rechunk=True)
        yield group, cells, parsers[group[0]].read(cells).split_by_column(len(group))


def are_plain(readings: Readings) -> Booleans:
    """Tell for each column whether it is plain: each cell is missing, or is a finite number with no comma or unit."""
    is_missing = readings.flags == MISSING
    is_number = ((readings.flags | HAS_POINT) == HAS_POINT) & np.isfinite(readings.first)
    return (is_missing | is_number).all(axis=1) & ~readings.units.any(axis=1)


def parse_together(
    parsers: Sequence[ColumnParser],
    columns: Sequence[pl.Series],
    typed_numbers: Sequence[Booleans | None],
    separator: str | None,
    skip_errors: bool = False,
) -> Iterator[tuple[int, ParsedColumn]]:
    """Yield the index of each column, and the result that its parser would give for it alone.

    `typed_numbers` has, for each column, None or a mask of the cells that JSON or a workbook stored as numbers. With
    `skip_errors`, a column whose parser raises `DataError` is left out.
    """
    for group, cells, readings in read_in_groups(parsers, columns):
        is_number = parsers[group[0]].type is ColumnType.NUMBER
        for i, j in enumerate(group):
            if is_number and (is_typed := typed_numbers[j]) is not None:  # No decimal mark can change these.
                np.copyto(readings.second[i], readings.first[i], where=is_typed)
                readings.flags[i, is_typed] &= ~np.uint8(HAS_POINT)
        plain = _plain_conventions(cells, readings) if is_number and len(cells) and separator != ";" else {}
        for i, j in enumerate(group):
            parser = parsers[j]
            if i in plain and COMMA not in (parser.required, parser.expected) and parser.rules.unit != "%":
                # Fast path: `parse` could only choose the decimal point, and would find no bad cell and no warning.
                has_point = plain[i] is not None or parser.required == POINT
                rules = _with_decimal_point(parser.rules) if has_point else parser.rules
                column_readings = readings[i]
                yield (
                    j,
                    ParsedColumn(
                        column_readings.first, problems={}, convention=plain[i], rules=rules, readings=column_readings
                    ),
                )
                continue
            try:
                parsed = parser.parse(columns[j], readings[i], separator)
            except DataError:
                if not skip_errors:
                    raise
            else:
                yield j, parsed


def _plain_conventions(cells: pl.Series, readings: Readings) -> dict[int, Convention | None]:
    """Return the convention of each plain column, by its index. It is None if no cell has a decimal point."""
    is_present = ~np.isnan(readings.first)
    is_certain = is_present & np.isnan(readings.second)
    is_ambiguous = is_present & ~is_certain & (readings.first != readings.second)
    n_certain = np.count_nonzero(is_certain, axis=1)
    n_ambiguous = np.count_nonzero(is_ambiguous, axis=1)
    rows = np.where(n_certain > 0, is_certain.argmax(axis=1), is_ambiguous.argmax(axis=1))
    examples = strings_at(cells, np.arange(len(rows)) * readings.first.shape[1] + rows)
    evidence = zip(rows.tolist(), examples, n_certain.tolist(), n_ambiguous.tolist(), strict=True)
    return {
        i: Convention(POINT, row, str(cell), certain, ambiguous) if certain or ambiguous else None
        for i, (is_plain, (row, cell, certain, ambiguous)) in enumerate(zip(are_plain(readings), evidence, strict=True))
        if is_plain
    }


@lru_cache
def _with_decimal_point(rules: ParseRules) -> ParseRules:
    return replace(rules, decimal=POINT, has_thousands_separators=False)
