"""A sheet of an Excel workbook. Its cells are read as text, so that they get the kinds that CSV's would."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from fastclf.data.spelling import Lookup
from fastclf.errors import DataError, quote, suggestion
from fastclf.extras import needing
from fastclf.io import header
from fastclf.io.chunks import Ask, Chunk, Piece, Places, Reader, parsed
from fastclf.io.streams import Stream

MARKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
"""The first bytes of xlsx and of the older xls."""


def read_workbook(stream: Stream, ask: Ask) -> Reader:
    """The sheet that is named, or else the first with the most wanted names."""
    with needing("xlsx", "Reading a workbook"):
        from python_calamine import CalamineWorkbook

    with _parsing(stream.name), stream.on_disk().open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    titles, found = book.sheet_names, []
    if ask.dialect.sheet is not None:
        if (position := Lookup(titles).find(ask.dialect.sheet)) is None:
            problem = f"there is no sheet {quote(ask.dialect.sheet)}. {suggestion(ask.dialect.sheet, titles)}"
            raise DataError(problem, place=stream.name)
        titles = [titles[position]]
    for title in titles:
        with _parsing(stream.name):
            sheet = book.get_sheet_by_name(title)
            if head := list(islice(_rows(sheet), header.HEADER_ROWS)):
                found.append((header.best_header(head, ask.wanted), sheet))
    if not found:
        raise DataError("the file is empty.", place=stream.name)
    best, sheet = max(found, key=lambda pair: pair[0][:2])
    if ask.wanted and len(rivals := [other.name for each, other in found if each.found == len(set(ask.wanted))]) > 1:
        problem = f"sheets {quote(rivals[0])} and {quote(rivals[1])} both have the columns. Pass --sheet."
        raise DataError(problem, place=stream.name)
    names = header.column_names(best.names, ask.dialect.rename_duplicates, f"{stream.name}, row {best.line}")

    def pieces() -> Iterator[Piece]:
        rows = (row for row in _rows(sheet) if row[0] > best.line)
        while some := list(islice(rows, ask.most_rows(len(names)))):
            frame = pl.DataFrame([cells for _, cells in some], dict.fromkeys(names, pl.String), orient="row")
            places = Places(stream.name, "row", np.array([number for number, _ in some]))
            yield Piece(parsed(Chunk(frame.select(pl.all().replace("", None)), places)), len(some) / sheet.height)

    return Reader(names, pieces())


@contextmanager
def _parsing(file: str) -> Iterator[None]:
    from python_calamine import CalamineError

    try:
        yield
    except CalamineError:
        problem = "this is a zip file, or a workbook that is damaged or has a password. Save the table as xlsx or CSV."
        raise DataError(problem, place=file) from None


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Those that are not blank, with their numbers."""
    for number, row in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        cells = [str(cell).removesuffix(".0") if isinstance(cell, float) else _text(cell) for cell in row]
        if any(map(str.strip, cells)):
            yield number, cells


def _text(cell: object) -> str:
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
