"""Append frames to an Excel workbook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from fastclf.errors import DataError, ParameterError

Sink = Callable[[pl.DataFrame], None]

SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH = 1_048_576, 16_384, 32_767
SHEET_DIGITS = 15


def _as_sheet_cell(cell: Any) -> Any:
    """A spreadsheet rounds a number to 15 digits, so a whole number or a decimal with more goes in as text."""
    is_exact_type = isinstance(cell, int | Decimal) and not isinstance(cell, bool)
    return str(cell) if is_exact_type and len(Decimal(cell).as_tuple().digits) > SHEET_DIGITS else cell


@contextmanager
def sheet_sink(stream: BinaryIO) -> Iterator[Sink]:
    """An xlsx workbook. Text is written as text, whatever it starts with."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True, "use_zip64": True}
    n_rows = 0

    def put(frame: pl.DataFrame) -> None:
        nonlocal n_rows
        rows = frame.rows() if n_rows else [frame.columns, *frame.rows()]
        if n_rows + len(rows) > SHEET_ROWS or frame.width > SHEET_COLUMNS:
            raise ParameterError(f"A sheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns. Write a .csv file.")
        for i, row in enumerate(rows, n_rows):
            for j, cell in enumerate(map(_as_sheet_cell, row)):
                if isinstance(cell, str) and len(cell) > CELL_LENGTH:
                    raise DataError(f"A sheet's cell holds {CELL_LENGTH:,} characters. Write a .csv file.")
                (sheet.write_string if isinstance(cell, str) else sheet.write)(i, j, cell)
        n_rows += len(rows)

    with TemporaryDirectory() as folder:
        book = Workbook(stream, options | {"tmpdir": folder, "default_date_format": "yyyy-mm-dd hh:mm:ss"})
        sheet = book.add_worksheet()
        yield put
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
