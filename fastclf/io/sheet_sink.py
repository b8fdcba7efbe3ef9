"""Append frames to an Excel workbook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from fastclf.errors import DataError, ParameterError

Sink = Callable[[pl.DataFrame], None]

# The limits of Excel.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767
MAX_DIGITS = 15


def _as_sheet_cell(cell: Any) -> Any:
    """Return a cell's value, as text if it is an integer or a decimal that Excel would round to 15 digits."""
    is_exact_type = isinstance(cell, int | Decimal) and not isinstance(cell, bool)
    return str(cell) if is_exact_type and len(Decimal(cell).as_tuple().digits) > MAX_DIGITS else cell


@contextmanager
def sheet_sink(stream: BinaryIO) -> Iterator[Sink]:
    """Yield a function that appends a frame to an xlsx workbook. Text is never written as a formula."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True, "use_zip64": True}
    n_rows = 0

    def put(frame: pl.DataFrame) -> None:
        nonlocal n_rows
        rows = frame.rows() if n_rows else [frame.columns, *frame.rows()]
        if n_rows + len(rows) > MAX_ROWS or frame.width > MAX_COLUMNS:
            raise ParameterError(f"A sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Write a .csv file.")
        for i, row in enumerate(rows, n_rows):
            for j, cell in enumerate(map(_as_sheet_cell, row)):
                if isinstance(cell, str) and len(cell) > MAX_CELL_LENGTH:
                    raise DataError(f"A sheet's cell holds {MAX_CELL_LENGTH:,} characters. Write a .csv file.")
                write = sheet.write_string if isinstance(cell, str) else sheet.write
                write(i, j, cell)
        n_rows += len(rows)

    with TemporaryDirectory() as folder:
        book = Workbook(stream, options | {"tmpdir": folder, "default_date_format": "yyyy-mm-dd hh:mm:ss"})
        sheet = book.add_worksheet()
        yield put
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
