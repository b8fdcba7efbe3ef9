"""Append frames to a file of a format that is not text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from fastclf.errors import DataError, ParameterError

Sink = Callable[[pl.DataFrame], None]

SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH = 1_048_576, 16_384, 32_767
SHEET_DIGITS = 15


@contextmanager
def columnar_sink(stream: BinaryIO, format: str) -> Iterator[Sink]:
    """Parquet or Arrow, with the types of the first frame."""
    import pyarrow as pa
    from pyarrow import parquet

    opened: list[Any] = []

    def put(frame: pl.DataFrame) -> None:
        table = frame.cast({pl.selectors.enum() | pl.selectors.categorical(): pl.String}).to_arrow()
        if not opened:
            start = parquet.ParquetWriter if format == "parquet" else pa.ipc.new_file
            opened.extend([start(stream, table.schema), table.schema])
        columns = [_exactly_as(column, field) for column, field in zip(table.columns, opened[1], strict=True)]
        opened[0].write_table(pa.Table.from_arrays(columns, schema=opened[1]))

    try:
        yield put
    except BaseException:
        with suppress(Exception):  # or it would close itself later, and complain
            opened[0].close()
        raise
    opened[0].close()


def _exactly_as(column: Any, field: Any) -> Any:
    """Return an Arrow column in a field's type, provided that casting it back gives the same values."""
    import pyarrow as pa

    if column.type == field.type:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    with suppress(pa.ArrowException):
        cast = column.cast(field.type)
        if pl.Series(cast.cast(column.type)).equals(pl.Series(column)):
            return cast
    problem = f"it is {field.type} in the first file and {column.type} in a later one, so its values would change."
    raise DataError(f"{problem} Write a .csv file.", field.name)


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
