"""Parquet and Arrow, whose columns have their types.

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
    EmptyFileError,
    Hints,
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

SHORT_STRING_BYTES = 64
"""A dictionary whose strings are shorter on average is taken to make no chunk much larger than its cells suggest."""

_FORMATS: dict[bytes, type[ColumnarFile]] = {b"PAR1": ParquetFile, b"ARRO": ArrowFile}


@contextmanager
def _parsing(file: str, format: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, StorageError, FileNotFoundError):  # PyArrow's MemoryError is an ArrowException too
        raise
    except (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise DataError(f"the {format} data is damaged or cut short.", place=file) from None


def _readable_by_polars(column: Any) -> Any:
    """Before version 1.36, Polars refuses an extension type, such as a pandas period, but can read what it stores."""
    if isinstance(column, pa.ExtensionArray) and not hasattr(pl, "BaseExtension"):
        column = column.storage
    dtype = _type_for_polars(column.type)
    return column if dtype == column.type else column.cast(dtype)


def _type_for_polars(dtype: Any) -> Any:
    """Return a type that holds the same values, where Polars lacks this one."""
    if pa.types.is_timestamp(dtype) and (dtype.tz or "").startswith(("+", "-")):
        return pa.timestamp(dtype.unit, "UTC")
    if pa.types.is_decimal256(dtype):
        is_narrow = dtype.precision <= MAX_DECIMAL128_DIGITS
        return pa.decimal128(dtype.precision, dtype.scale) if is_narrow else pa.string()
    if pa.types.is_list(dtype) or pa.types.is_large_list(dtype):
        of_items = pa.list_ if pa.types.is_list(dtype) else pa.large_list
        return of_items(dtype.value_field.with_type(_type_for_polars(dtype.value_type)))
    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_type_for_polars(field.type)) for field in dtype])
    return dtype


def read_columnar(stream: Stream, request: ReadRequest) -> Reader:
    format = _FORMATS.get(stream.start[:4], ArrowStream)
    parsing, source = partial(_parsing, stream.name, format.name), stream.random_access()
    with parsing():
        file = format(source if isinstance(source, RemoteFile) else stream.keep_open(pa.OSFile(str(source))))
        header, types = file.schema.names, file.schema.types
    if not header:
        raise EmptyFileError("the file is empty.", place=stream.name)
    names = column_names(header, request.options.rename_duplicates, stream.name)

    def blocks(columns: Columns) -> Iterator[Block]:
        positions = [j for j, name in enumerate(names) if name not in columns.skipped] or [0]
        splitter = _Splitter(stream.name, format.name, {names[j]: types[j] for j in positions}, columns.kept)
        start = request.span.lines_before if request.span else 0
        max_rows = request.max_rows(len(positions))
        with parsing():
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
        with parsing():
            sizes = file.group_sizes()
        return [None] if sizes is None else _spans(sizes, n_bytes / (8 * max(1, len(names))))

    return Reader(names, blocks, spans)


def _rows_per_chunk(batch: Any, max_rows: int) -> int:
    """Return how many of a batch's rows fit a chunk, once their strings have been looked up in any dictionaries."""
    n_bytes = batch.get_total_buffer_size()
    for column in filter(_has_coded_strings, batch.columns):
        dictionary = column.dictionary
        if dictionary.get_total_buffer_size() > SHORT_STRING_BYTES * len(dictionary):
            dictionary.validate(full=True)
            lengths = pl.Series(dictionary).str.len_bytes().fill_null(0).to_numpy()
            n_bytes += int(np.append(lengths, 0)[_indices(column)].sum())
    if n_bytes <= 2 * chunks.CHUNK_BYTES:
        return max_rows
    return max(1, min(max_rows, batch.num_rows * chunks.CHUNK_BYTES // n_bytes))


@dataclass(frozen=True)
class _Splitter:
    """Turns the record batches of one file into chunks."""

    file: str
    format: str
    types: Mapping[str, Any]
    """Of the columns that are read, as the file declares them."""
    kept: Collection[str]

    def small_file(self, batch: Any, max_rows: int) -> SmallFile | None:
        """Describe the only batch of a file, if others may be joined to it."""
        size = max(batch.num_rows / max_rows, batch.get_total_buffer_size() / chunks.CHUNK_BYTES)
        if size > MAX_SMALL_FILE_SIZE:
            return None
        layout = tuple(self.types.items()), batch.schema.remove_metadata()
        return SmallFile(self.file, batch, 1, batch.num_rows, size, layout, self._split_joined)

    def _split_joined(self, files: Sequence[SmallFile], hints: Hints) -> Chunk:
        with _parsing(self.file, self.format):
            table = pa.Table.from_batches([file.content for file in files])
            table.validate(full=True)  # joining trusts the offsets and indices
            [batch] = table.combine_chunks().to_batches()
        return replace(self.chunk(batch, 0, hints), locations=Locations.of_joined(files, "row"))

    def chunk(self, batch: Any, start: int, hints: Hints = NO_HINTS) -> Chunk:
        cells, dictionaries, originals, as_text = [], {}, {}, []
        with _parsing(self.file, self.format):
            for (name, dtype), column in zip(self.types.items(), batch.columns, strict=True):
                is_coded = _has_coded_strings(column)
                (column.dictionary if is_coded else column).validate(full=True)
                indices = _indices(column) if is_coded else None
                if name in self.kept and "_view" not in str(dtype):  # PyArrow cannot take or slice every such type
                    originals[name] = _as_declared(column, dtype)
                if is_coded and name in hints.categories and len(column.dictionary) <= len(column):
                    dictionaries[name] = column.dictionary.to_pylist() + ([None] if column.null_count else [])
                    column = pl.Series(indices)
                elif is_coded and is_string(dtype):
                    column = pl.Series(column.dictionary).gather(pl.Series(column.indices))
                else:
                    column = _readable_by_polars(column)
                    if pa.types.is_decimal(dtype) and is_string(column.type):  # its digits are parsed as numbers
                        as_text.append(name)
                cells.append(column)
        frame = self._frame(cells)
        return Chunk(
            frame,
            Locations(self.file, "row", np.arange(start + 1, start + 1 + frame.height)),
            typed_columns=frozenset(self.types).difference(as_text),
            typed_numbers={name: np.ones(frame.height, bool) for name in as_text},
            dictionaries=dictionaries,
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
        return pl.DataFrame([frame[name] if name in arrays else own.alias(name) for name, own in by_name.items()])


def _from_arrow(arrays: Mapping[str, Any]) -> pl.DataFrame | None:
    """Return None if Polars lacks one of the types."""
    try:
        return pl.DataFrame(pl.from_arrow(pa.RecordBatch.from_pydict(arrays))) if arrays else pl.DataFrame()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowNotImplementedError, TypeError):
        return None


def _has_coded_strings(column: Any) -> bool:
    return isinstance(column, pa.DictionaryArray) and is_string(column.type.value_type)


def _as_declared(column: Any, dtype: Any) -> Any:
    """Return a column without the dictionary that Parquet stored its strings in. A categorical keeps its own."""
    if not pa.types.is_dictionary(dtype):
        return column if column.type == dtype else column.dictionary_decode().cast(dtype)
    if column.dictionary.null_count or pa.types.is_nested(dtype.value_type):  # Parquet could not hold it
        return column.dictionary_decode()
    # The width of the indices depends on the number of levels, and so differs between the files of one table.
    return pa.DictionaryArray.from_arrays(column.indices.cast(pa.int32()), column.dictionary, ordered=dtype.ordered)


def _indices(column: Any) -> Integers:
    """Check each row's index into its dictionary, far sooner than PyArrow would. A null gets the one after the last."""
    validity, data = column.indices.buffers()
    n_values, rows = len(column.dictionary), slice(column.offset, column.offset + len(column))
    stored = np.frombuffer(data, f"u{column.type.index_type.byte_width}", rows.stop)[rows]
    indices, null_rows = stored, np.empty(0, np.intp)
    if column.null_count:
        indices = stored.astype(np.min_scalar_type(n_values))
        is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")[rows]
        null_rows = np.flatnonzero(~is_valid.view(bool))
        indices[null_rows] = n_values
    if stored.max(initial=0) >= n_values and (np.delete(stored, null_rows) >= n_values).any():
        raise pa.ArrowInvalid("An index is outside its dictionary.")
    return indices


def _spans(group_sizes: list[int], n_rows: float) -> list[Span]:
    """Runs of groups, each with so many rows or more, except the last."""
    spans, start, before, total = [], 0, 0, 0
    for stop, size in enumerate(group_sizes, 1):
        total += size
        if total - before >= n_rows or stop == len(group_sizes):
            spans.append(Span(start, stop, before))
            start, before = stop, total
    return spans
