"""Append frames to a Parquet or Arrow file."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, BinaryIO, Self

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from fastclf.errors import DataError

N_SAMPLED_ROWS = 4096
MAX_DISTINCT_FRACTION = 0.5
"""A float column is dictionary-encoded only if at most this fraction of its first values are distinct.

A dictionary costs a lookup for each value. The first `N_SAMPLED_ROWS` rows are the sample.
"""


class ColumnarSink:
    """A Parquet or Arrow file that is written one frame at a time.

    The file has the column types of the first frame, which may have no rows. A Polars `Enum` is written as strings.
    """

    def __init__(self, stream: BinaryIO, format: str) -> None:
        self._stream = stream
        self._is_parquet = format == "parquet"
        self._writer: Any = None
        self._schema: Any = None
        self._enums: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self._start(pl.DataFrame())
            self._writer.close()
        elif self._writer is not None:
            with suppress(Exception):  # otherwise it is closed when collected, and prints an error
                self._writer.close()

    def put(self, frame: pl.DataFrame, arrow_columns: Mapping[str, Any]) -> None:
        """Write a frame. The `arrow_columns` replace its columns of the same names."""
        columns = [self._column(column, arrow_columns.get(column.name)) for column in frame]
        if self._schema is None:
            self._schema = pa.schema(zip(frame.columns, (column.type for column in columns), strict=True))
            self._enums = [each.name for each in frame if each.dtype == pl.Enum and each.name not in arrow_columns]
        if frame.height:
            self._start(frame)
            columns = [_cast_losslessly(column, field) for column, field in zip(columns, self._schema, strict=True)]
            self._writer.write_table(pa.Table.from_arrays(columns, schema=self._schema))

    def _start(self, first_rows: pl.DataFrame) -> None:
        """Create the writer, unless it exists already."""
        if self._writer is None and self._is_parquet:
            self._writer = _parquet_writer(self._stream, self._schema, first_rows, self._enums)
        elif self._writer is None:
            self._writer = pa.ipc.new_file(self._stream, self._schema)

    def _column(self, column: pl.Series, original: Any) -> Any:
        array = column.to_arrow() if original is None else original
        if pa.types.is_dictionary(array.type) and not self._is_parquet:
            return array.dictionary_decode()  # in an Arrow file, the dictionary could not change between batches
        if column.dtype == pl.Enum and original is None:  # a later frame may have more values, and so wider codes
            return pa.DictionaryArray.from_arrays(array.indices.cast(pa.int32()), array.dictionary, safe=False)
        return array


def _parquet_writer(stream: BinaryIO, schema: Any, first_rows: pl.DataFrame, enums: list[str]) -> Any:
    """Return a Parquet writer. The `enums` are written from their codes, but a reader sees plain strings."""
    sample = first_rows.head(N_SAMPLED_ROWS)
    mostly_distinct = {
        column.name
        for column in sample
        if column.dtype.is_float() and column.n_unique() > MAX_DISTINCT_FRACTION * len(column)
    }
    with_dictionary = [name for name in schema.names if name not in mostly_distinct]
    writer = parquet.ParquetWriter(
        stream,
        schema,
        use_dictionary=with_dictionary,
        write_statistics=[name for name in with_dictionary if name not in enums],  # useless for unsorted scores
        store_schema=False,
    )
    for_readers = pa.schema(field.with_type(pa.large_string()) if field.name in enums else field for field in schema)
    writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(for_readers.serialize())})
    return writer


def _cast_losslessly(column: Any, field: Any) -> Any:
    """Return an Arrow column in a field's type, provided that casting it back gives the same values."""
    if column.type == field.type:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    values = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    is_dictionary = pa.types.is_dictionary(field.type)
    with suppress(pa.ArrowException):
        cast = values.cast(field.type.value_type if is_dictionary else field.type)
        if _are_equal(cast.cast(values.type), values):
            return cast.dictionary_encode().cast(field.type) if is_dictionary else cast
    problem = f"it is {field.type} in the first file and {column.type} in a later one, so its values would change."
    advice = "Give it one type in every file. Or write a .csv file or, for lists and structs, a .jsonl file."
    raise DataError(f"{problem} {advice}", field.name)


def _are_equal(first: Any, second: Any) -> bool:
    """Tell whether two Arrow columns are equal. Unlike in PyArrow, NaN equals NaN."""
    has_floats = "float" in str(first.type) or "double" in str(first.type)
    return first.equals(second) or (has_floats and pl.Series(first).equals(pl.Series(second)))
