"""Read Parquet and Arrow files, whose columns are already typed.

PyArrow reads them, as it checks what it reads: a damaged file can make Polars abort the process.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fastclf.core.arrays import Integers
from fastclf.errors import DataError, StorageError
from fastclf.io import chunks
from fastclf.io.chunks import (
    MAX_SMALL_FILE_SIZE,
    NO_HINTS,
    Block,
    Chunk,
    Columns,
    ColumnTypeHints,
    EmptyFileError,
    Locations,
    Reader,
    ReadRequest,
    SmallFile,
    Span,
)
from fastclf.io.columnar_files import ArrowFile, ArrowStream, ColumnarFile, ParquetFile, is_string
from fastclf.io.header import column_names
from fastclf.io.remote import RemoteFile
from fastclf.io.streams import Stream

MAX_DECIMAL128_DIGITS = 38

TYPICAL_LIST_LENGTH = 256

SHORT_STRING_BYTES = 64
"""If a dictionary's strings are shorter than this on average, their decoded size is not worth measuring."""

_FORMATS: dict[bytes, type[ColumnarFile]] = {b"PAR1": ParquetFile, b"ARRO": ArrowFile}


@contextmanager
def _reporting_damage(file: str, format: str) -> Iterator[None]:
    """Turn an error from parsing the file into a `DataError` that calls the file damaged."""
    try:
        yield
    except (MemoryError, StorageError, FileNotFoundError):  # PyArrow's MemoryError is an ArrowException too
        raise
    except (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise DataError(
            f"the {format} data is damaged or truncated. Copy or export the file again.", place=file
        ) from None


def _readable_by_polars(column: Any) -> Any:
    """Return an Arrow column in a type that Polars can read.

    Before version 1.36, Polars refuses an extension type, such as a pandas period, but can read its storage type.
    """
    if isinstance(column, pa.ExtensionArray) and not hasattr(pl, "BaseExtension"):
        column = column.storage
    dtype = _type_for_polars(column.type)
    return column if dtype == column.type else column.cast(dtype)


def _type_for_polars(dtype: Any) -> Any:
    """Return a type that holds the same values, where Polars lacks this one."""
    if pa.types.is_timestamp(dtype) and (dtype.tz or "").startswith(("+", "-")):
        return pa.timestamp(dtype.unit, "UTC")
    if pa.types.is_decimal256(dtype):
        fits_128_bits = dtype.precision <= MAX_DECIMAL128_DIGITS
        return pa.decimal128(dtype.precision, dtype.scale) if fits_128_bits else pa.string()
    if pa.types.is_list(dtype) or pa.types.is_large_list(dtype):
        list_type = pa.list_ if pa.types.is_list(dtype) else pa.large_list
        return list_type(dtype.value_field.with_type(_type_for_polars(dtype.value_type)))
    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_type_for_polars(field.type)) for field in dtype])
    return dtype


def read_columnar(stream: Stream, request: ReadRequest) -> Reader:
    """Open a Parquet file, an Arrow file or an Arrow stream."""
    format = _FORMATS.get(stream.start[:4], ArrowStream)
    reporting_damage = partial(_reporting_damage, stream.name, format.name)
    source = stream.random_access()
    with reporting_damage():
        file = format(source if isinstance(source, RemoteFile) else stream.keep_open(pa.OSFile(str(source))))
        header = file.schema.names
        types = file.schema.types
    if not header:
        raise EmptyFileError("the file is empty.", place=stream.name)
    names = column_names(header, request.options.rename_duplicates, stream.name)

    def blocks(columns: Columns) -> Iterator[Block]:
        positions = [j for j, name in enumerate(names) if name not in columns.skipped] or [0]
        splitter = _BatchSplitter(stream.name, format.name, {names[j]: types[j] for j in positions}, columns.kept)
        start = request.span.lines_before if request.span else 0
        max_rows = request.max_rows(len(positions))
        with reporting_damage():
            for batch in file.batches(request.span, positions, max_rows):
                batch.validate()
                size = _rows_per_chunk(batch, max_rows)
                for part in (batch.slice(i, size) for i in range(0, batch.num_rows, size)):
                    fraction = part.num_rows / file.n_rows if file.n_rows else None
                    is_whole_file = part.num_rows == file.n_rows and not request.span
                    small_file = splitter.small_file(part, size) if is_whole_file else None
                    yield Block(partial(splitter.chunk, part, start), fraction, small_file)
                    start += part.num_rows

    def spans(n_bytes: int) -> Sequence[Span | None]:
        with reporting_damage():
            sizes = file.group_sizes()
        bytes_per_row = 8 * sum(map(_assumed_length, types))
        return [None] if sizes is None else _spans(sizes, n_bytes / bytes_per_row)

    return Reader(names, blocks, spans)


def _assumed_length(dtype: Any) -> int:
    """Return about how many values a cell of this type holds. A list of no fixed length is taken for an embedding."""
    return getattr(dtype, "list_size", TYPICAL_LIST_LENGTH if pa.types.is_nested(dtype) else 1) or 1


def _rows_per_chunk(batch: Any, max_rows: int) -> int:
    """Return how many of a batch's rows fit a chunk, once their strings have been looked up in any dictionaries."""
    n_bytes = batch.get_total_buffer_size()
    for column in filter(_is_string_dictionary, batch.columns):
        dictionary = column.dictionary
        if dictionary.get_total_buffer_size() > SHORT_STRING_BYTES * len(dictionary):
            dictionary.validate(full=True)
            lengths = pl.Series(dictionary).str.len_bytes().fill_null(0).to_numpy()
            n_bytes += int(np.append(lengths, 0)[_checked_indices(column)].sum())
    if n_bytes <= 2 * chunks.CHUNK_BYTES:
        return max_rows
    return max(1, min(max_rows, batch.num_rows * chunks.CHUNK_BYTES // n_bytes))


@dataclass(frozen=True)
class _BatchSplitter:
    """Turns the record batches of one file into chunks."""

    file: str
    format: str
    types: Mapping[str, Any]
    """The type that the file declares for each column that is read."""
    kept: Collection[str]
    """The columns that will be copied to the output."""

    def small_file(self, batch: Any, max_rows: int) -> SmallFile | None:
        """Return a file's only batch as a `SmallFile`, or None if it is too large to be joined with others."""
        size = max(batch.num_rows / max_rows, batch.get_total_buffer_size() / chunks.CHUNK_BYTES)
        if size > MAX_SMALL_FILE_SIZE:
            return None
        layout = tuple(self.types.items()), batch.schema.remove_metadata()
        return SmallFile(
            name=self.file,
            content=batch,
            first_number=1,
            n_rows=batch.num_rows,
            size=size,
            layout=layout,
            split_joined=self._split_joined,
        )

    def _split_joined(self, files: Sequence[SmallFile], hints: ColumnTypeHints) -> Chunk:
        with _reporting_damage(self.file, self.format):
            table = pa.Table.from_batches([file.content for file in files])
            table.validate(full=True)  # combine_chunks does not check the offsets and indices
            [batch] = table.combine_chunks().to_batches()
        return replace(self.chunk(batch, 0, hints), locations=Locations.of_joined(files, "row"))

    def chunk(self, batch: Any, start: int, hints: ColumnTypeHints = NO_HINTS) -> Chunk:
        """Validate a record batch and return it as a chunk. `start` is the number of rows before it in the file."""
        cells = []
        dictionaries = {}
        declared_orders = {}
        originals = {}
        decimals_as_text = []
        with _reporting_damage(self.file, self.format):
            for (name, dtype), column in zip(self.types.items(), batch.columns, strict=True):
                is_dictionary = _is_string_dictionary(column)
                (column.dictionary if is_dictionary else column).validate(full=True)
                indices = _checked_indices(column) if is_dictionary else None
                if is_dictionary and getattr(dtype, "ordered", False):
                    declared_orders[name] = column.dictionary
                if name in self.kept and "_view" not in str(dtype):  # PyArrow cannot take or slice every such type
                    originals[name] = _as_declared(column, dtype)
                if is_dictionary and name in hints.categories and len(column.dictionary) <= len(column):
                    dictionaries[name] = column.dictionary.to_pylist() + ([None] if column.null_count else [])
                    column = pl.Series(indices)
                elif is_dictionary and is_string(dtype):
                    column = pl.Series(column.dictionary).gather(pl.Series(column.indices))
                else:
                    column = _readable_by_polars(column)
                    if pa.types.is_decimal(dtype) and is_string(column.type):  # to be parsed as numbers later
                        decimals_as_text.append(name)
                cells.append(column)
        frame = self._frame(cells)
        return Chunk(
            frame,
            Locations(self.file, "row", np.arange(start + 1, start + 1 + frame.height)),
            typed_columns=frozenset(self.types).difference(decimals_as_text),
            typed_numbers={name: np.ones(frame.height, bool) for name in decimals_as_text},
            dictionaries=dictionaries,
            declared_orders=declared_orders,
            arrow_columns=originals,
        )

    def _frame(self, columns: list[Any]) -> pl.DataFrame:
        """Join Polars series and Arrow arrays. One call for all the arrays is far quicker than one for each."""
        by_name = dict(zip(self.types, columns, strict=True))
        arrays = {name: column for name, column in by_name.items() if not isinstance(column, pl.Series)}
        if (frame := _from_arrow(arrays)) is None:
            name = next((name for name, array in arrays.items() if _from_arrow({name: array}) is None), None)
            dtype = "its type" if name is None else f"the type {self.types[name]}"
            raise DataError(f"fastclf cannot read {dtype}. Leave the column out, or convert it.", name, place=self.file)
        if len(arrays) == len(columns):
            return frame
        return pl.DataFrame([frame[name] if name in arrays else series.alias(name) for name, series in by_name.items()])


def _from_arrow(arrays: Mapping[str, Any]) -> pl.DataFrame | None:
    """Convert Arrow arrays to a Polars frame. Return None if Polars lacks one of their types."""
    try:
        return pl.DataFrame(pl.from_arrow(pa.RecordBatch.from_pydict(arrays))) if arrays else pl.DataFrame()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowNotImplementedError, TypeError):
        return None


def _is_string_dictionary(column: Any) -> bool:
    return isinstance(column, pa.DictionaryArray) and is_string(column.type.value_type)


def _as_declared(column: Any, dtype: Any) -> Any:
    """Return a column in the type that its file declares, without the dictionary that Parquet stored strings in.

    A column that is declared as categorical keeps its dictionary.
    """
    if not pa.types.is_dictionary(dtype):
        return column if column.type == dtype else column.dictionary_decode().cast(dtype)
    if column.dictionary.null_count or pa.types.is_nested(dtype.value_type):  # Parquet could not hold it
        return column.dictionary_decode()
    # The width of the indices depends on the number of levels, and so differs between the files of one table.
    return pa.DictionaryArray.from_arrays(column.indices.cast(pa.int32()), column.dictionary, ordered=dtype.ordered)


def _checked_indices(column: Any) -> Integers:
    """Return each row's index into its dictionary, after a bounds check that is much faster than PyArrow's.

    A null gets the index after the last value.
    """
    validity, data = column.indices.buffers()
    n_values = len(column.dictionary)
    rows = slice(column.offset, column.offset + len(column))
    stored = np.frombuffer(data, f"u{column.type.index_type.byte_width}", rows.stop)[rows]
    indices = stored
    null_rows = np.empty(0, np.intp)
    if column.null_count:
        indices = stored.astype(np.min_scalar_type(n_values))
        is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")[rows]
        null_rows = np.flatnonzero(~is_valid.view(bool))
        indices[null_rows] = n_values
    if stored.max(initial=0) >= n_values and (np.delete(stored, null_rows) >= n_values).any():
        raise pa.ArrowInvalid("An index is outside its dictionary.")
    return indices


def _spans(group_sizes: list[int], n_rows: float) -> list[Span]:
    """Combine consecutive row groups into spans that, except for the last, have at least `n_rows` rows."""
    spans = []
    start = rows_before = total = 0
    for stop, size in enumerate(group_sizes, 1):
        total += size
        if total - rows_before >= n_rows or stop == len(group_sizes):
            spans.append(Span(start, stop, rows_before))
            start = stop
            rows_before = total
    return spans
