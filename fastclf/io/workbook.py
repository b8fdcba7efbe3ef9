"""Read a sheet of an Excel workbook.

Cells are read as text, so that column types are inferred as they are for a CSV file.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from fastclf.core.extras import requires_extra
from fastclf.data.spelling import Lookup
from fastclf.errors import DataError, quote, suggestion
from fastclf.io import header
from fastclf.io.chunks import Block, Chunk, EmptyFileError, Locations, Reader, ReadRequest
from fastclf.io.streams import Stream

MAGIC_BYTES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
"""The first bytes of xlsx and of the older xls."""


def read_workbook(stream: Stream, request: ReadRequest) -> Reader:
    """Open a workbook, choosing its sheet and finding the header."""
    sheet, best, head = _choose_sheet(stream, request)
    if request.options.header is False:
        header_row = head[0][0] - 1  # just above the first row that is not blank
        names = header.numbered_names(best.width)
    else:
        header_row = best.line
        location = f"{stream.name}, row {best.line}"
        header.refuse_data_as_header(best, head, request, location)
        names = header.column_names(best.names, request.options.rename_duplicates, location)

    def blocks() -> Iterator[Block]:
        rows = _rows_below(sheet, header_row)
        previous = header_row
        while chunk_rows := list(islice(rows, request.max_rows(len(names)))):
            yield Block.of(_chunk(stream.name, names, chunk_rows, previous), len(chunk_rows) / sheet.height)
            previous = chunk_rows[-1][0]

    return Reader(names, lambda columns: blocks())


def _choose_sheet(stream: Stream, request: ReadRequest) -> tuple[Any, header.Candidate, list[header.Row]]:
    """Return a sheet, its header and its first non-blank rows.

    The sheet is the one that the user named, or else the first of those with the most wanted column names.
    """
    with requires_extra("xlsx", "Reading a workbook"):
        from python_calamine import CalamineWorkbook

    with _reporting_damage(stream.name), stream.on_disk().open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    titles = book.sheet_names
    named = request.options.sheet
    if named is not None:
        if (position := Lookup(titles).find(named)) is None:
            raise DataError(f"there is no sheet {quote(named)}. {suggestion(named, titles)}", place=stream.name)
        titles = [titles[position]]
    found = []
    for title in titles:
        with _reporting_damage(stream.name):
            sheet = book.get_sheet_by_name(title)
            rows = enumerate(sheet.iter_rows() if sheet.height else (), 1)
            filled = ((number, list(map(_text, row))) for number, row in rows if _is_filled(row))
            if head := list(islice(filled, header.HEADER_ROWS)):
                found.append((sheet, header.best_header(head, request.wanted), head))
    if not found:
        raise EmptyFileError("the file is empty.", place=stream.name)
    matching = [sheet.name for sheet, best, _ in found if best.n_found == len(set(request.wanted))]
    if request.wanted and len(matching) > 1:
        problem = f"sheets {quote(matching[0])} and {quote(matching[1])} both have the columns."
        raise DataError(f"{problem} Pass --sheet (sheet= in fastclf.scan) to choose one.", place=stream.name)
    return max(found, key=lambda each: each[1][:2])


@contextmanager
def _reporting_damage(file: str) -> Iterator[None]:
    """Turn an error from parsing the workbook into a `DataError`."""
    from python_calamine import CalamineError

    try:
        yield
    except CalamineError:
        problem = "this is a zip file or a workbook that is damaged, or has a password. Save the table as xlsx or CSV."
        raise DataError(problem, place=file) from None


def _rows_below(sheet: Any, header_row: int) -> Iterator[tuple[int, list[Any]]]:
    """Yield the rows that are not blank, with their numbers. Each cell of a merged range has the range's value."""
    first_column = sheet.start[1]
    merged_by_top_row = defaultdict(list)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if top >= header_row and 0 <= left - first_column < sheet.width:
            merged_by_top_row[top].append(
                (bottom, range(left - first_column, min(right - first_column + 1, sheet.width)))
            )
    merged: list[tuple[int, range, Any]] = []
    for index, row in islice(enumerate(sheet.iter_rows()), header_row, None):
        merged = [each for each in merged if each[0] >= index]
        merged += [(bottom, columns, row[columns.start]) for bottom, columns in merged_by_top_row.get(index, ())]
        for _, columns, value in merged:
            row[columns.start : columns.stop] = [value] * len(columns)
        if _is_filled(row):
            yield index + 1, row


def _chunk(file: str, names: list[str], rows: list[tuple[int, list[Any]]], previous_row: int) -> Chunk:
    """Return numbered rows as a chunk. Any row after `previous_row` that they skip is counted as blank."""
    numbers = np.array([number for number, _ in rows])
    columns = dict(zip(names, zip(*(cells for _, cells in rows), strict=True), strict=True))
    text = {name: [_text(cell) or None for cell in cells] for name, cells in columns.items()}
    return Chunk(
        pl.DataFrame(text, dict.fromkeys(names, pl.String)),
        Locations(file, "row", numbers),
        blank_rows=np.setdiff1d(np.arange(previous_row + 1, numbers[-1]), numbers).tolist(),
        typed_numbers={name: np.array([type(cell) is float for cell in cells]) for name, cells in columns.items()},
    )


def _is_filled(row: list[Any]) -> bool:
    return any(not isinstance(cell, str) or cell.strip() for cell in row)


def _text(cell: object) -> str:
    """Return a cell as a CSV file would have it, with whole numbers as 1 and booleans as true or false."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
