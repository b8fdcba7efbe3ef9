"""Read and parse many columns of text at once, so that a wide table costs little more than a long one."""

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
    """Yield the indices of columns that are read alike, all their cells, and readings with a row for each column."""
    groups = defaultdict(list)
    for j, (parser, column) in enumerate(zip(parsers, columns, strict=True)):
        rules = parser.rules
        groups[parser.type, rules.na_values, rules.date_format, rules.century_start, len(column)].append(j)
    for group in groups.values():
        cells = pl.concat([columns[j] for j in group], rechunk=True)
        yield group, cells, parsers[group[0]].read(cells).in_rows(len(group))


def are_plain(readings: Readings) -> Booleans:
    """Tell for each column whether all its cells are missing, or are numbers with no mark but a decimal point."""
    is_missing = readings.flags == MISSING
    is_number = ((readings.flags | HAS_POINT) == HAS_POINT) & np.isfinite(readings.first)
    return (is_missing | is_number).all(axis=1) & ~readings.units.any(axis=1)


def parse_together(
    parsers: Sequence[ColumnParser],
    columns: Sequence[pl.Series],
    typed_numbers: Sequence[Booleans | None],
    separator: str | None,
    skips_errors: bool = False,
) -> Iterator[tuple[int, ParsedColumn]]:
    """Yield each column's index and what its parser makes of it. `typed_numbers` are as in a `Chunk`.

    With `skips_errors`, a column that cannot be parsed is left out.
    """
    for group, cells, readings in read_in_groups(parsers, columns):
        is_number = parsers[group[0]].type is ColumnType.NUMBER
        for i, j in enumerate(group):
            if is_number and (is_typed := typed_numbers[j]) is not None:  # no decimal mark can change these
                np.copyto(readings.second[i], readings.first[i], where=is_typed)
                readings.flags[i, is_typed] &= ~np.uint8(HAS_POINT)
        plain = _plain_conventions(cells, readings) if is_number and len(cells) and separator != ";" else {}
        for i, j in enumerate(group):
            parser = parsers[j]
            if i in plain and COMMA not in (parser.required, parser.expected) and parser.rules.unit != "%":
                # `parse` could only choose the decimal point, and would have no bad cell and no warning.
                has_point = plain[i] is not None or parser.required == POINT
                rules = _with_decimal_point(parser.rules) if has_point else parser.rules
                own = readings[i]
                yield j, ParsedColumn(own.first, {}, plain[i], rules, own)
                continue
            try:
                parsed = parser.parse(columns[j], readings[i], separator)
            except DataError:
                if not skips_errors:
                    raise
            else:
                yield j, parsed


def _plain_conventions(cells: pl.Series, readings: Readings) -> dict[int, Convention | None]:
    """Return the convention of each plain column, by its index. It is None if no cell has a decimal point."""
    is_filled = ~np.isnan(readings.first)
    is_certain = is_filled & np.isnan(readings.second)
    is_ambiguous = is_filled & ~is_certain & (readings.first != readings.second)
    n_certain, n_ambiguous = np.count_nonzero(is_certain, axis=1), np.count_nonzero(is_ambiguous, axis=1)
    rows = np.where(n_certain > 0, is_certain.argmax(axis=1), is_ambiguous.argmax(axis=1))
    examples = strings_at(cells, np.arange(len(rows)) * readings.first.shape[1] + rows)
    found = zip(rows.tolist(), examples, n_certain.tolist(), n_ambiguous.tolist(), strict=True)
    return {
        i: Convention(POINT, row, str(cell), certain, ambiguous) if certain or ambiguous else None
        for i, (is_plain, (row, cell, certain, ambiguous)) in enumerate(zip(are_plain(readings), found, strict=True))
        if is_plain
    }


@lru_cache
def _with_decimal_point(rules: ParseRules) -> ParseRules:
    return replace(rules, decimal=POINT, has_thousands_separators=False)
