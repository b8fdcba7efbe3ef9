"""Parquet and Arrow, whose columns have their types.

PyArrow reads them, as it checks what it reads: a damaged file can make Polars abort the process.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import parquet

from fastclf.errors import DataError
from fastclf.io.chunks import NO_HINTS, Block, Chunk, EmptyFileError, Hints, Locations, Reader, ReadRequest, Span
from fastclf.io.header import column_names
from fastclf.io.streams import Stream
from fastclf.kernels.threads import thread_count

MAX_DECIMAL128_DIGITS = 38


class _Parquet:
    """Its groups are row groups."""

    name = "Parquet"

    def __init__(self, file: Any) -> None:
        self._file = parquet.ParquetFile(
            file,
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's 9999-12-31 would overflow
        )
        self.schema, self.n_rows = self._file.schema_arrow, self._file.metadata.num_rows

    def group_sizes(self) -> list[int]:
        return [self._file.metadata.row_group(i).num_rows for i in range(self._file.num_row_groups)]

    def batches(self, span: Span | None, size: int) -> Iterable[Any]:
        return self._file.iter_batches(size, span and range(span.start, span.stop), use_threads=thread_count() > 1)


class _ArrowFile:
    """Its groups are record batches."""

    name = "Arrow"

    def __init__(self, file: Any) -> None:
        self._file = pa.ipc.open_file(file)
        self.schema, self.n_rows = self._file.schema, None

    def group_sizes(self) -> list[int]:
        return [batch.num_rows for batch in self.batches(None, 0)]

    def batches(self, span: Span | None, size: int) -> Iterable[Any]:
        return map(self._file.get_batch, range(*span[:2]) if span else range(self._file.num_record_batches))


class _ArrowStream:
    """It can be read only from its start."""

    name = "Arrow"

    def __init__(self, file: Any) -> None:
        self._file = pa.ipc.open_stream(file)
        self.schema, self.n_rows = self._file.schema, None

    def group_sizes(self) -> None:
        return None

    def batches(self, span: Span | None, size: int) -> Iterable[Any]:
        return self._file


@contextmanager
def _parsing(file: str, format: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:  # PyArrow's is an ArrowException too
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
    kind: Any = {b"PAR1": _Parquet, b"ARRO": _ArrowFile}.get(stream.start[:4], _ArrowStream)
    parsing, path = partial(_parsing, stream.name, kind.name), stream.on_disk()
    with parsing():
        file = kind(stream.keep_open(pa.OSFile(str(path))))
        header, types = file.schema.names, file.schema.types
    if not header:
        raise EmptyFileError("the file is empty.", place=stream.name)
    names = column_names(header, request.options.rename_duplicates, stream.name)
    # Decimals that are too wide for Polars arrive as their digits, and are parsed as numbers.
    decimals = [name for name, dtype in zip(names, types, strict=True) if pa.types.is_decimal(dtype)]
    as_text = [name for name in decimals if _type_for_polars(types[names.index(name)]) == pa.string()]
    typed_columns = frozenset(names).difference(as_text)
    size = request.max_rows(len(names))

    def chunk(batch: Any, start: int, hints: Hints = NO_HINTS) -> Chunk:
        with parsing():
            batch.validate(full=True)
            columns = [_readable_by_polars(column) for column in batch.columns]
            frame = pl.DataFrame(pl.from_arrow(pa.RecordBatch.from_arrays(columns, names)))
        return Chunk(
            frame,
            Locations(stream.name, "row", np.arange(frame.height) + (start + 1)),
            typed_columns=typed_columns,
            typed_numbers={name: np.ones(frame.height, bool) for name in as_text},
        )

    def blocks() -> Iterator[Block]:
        start = request.span.lines_before if request.span else 0
        with parsing():
            for batch in file.batches(request.span, size):
                batch.validate()
                for part in (batch.slice(i, size) for i in range(0, batch.num_rows, size)):
                    yield Block(partial(chunk, part, start), part.num_rows / file.n_rows if file.n_rows else None)
                    start += part.num_rows

    def spans(n_bytes: int) -> Sequence[Span | None]:
        with parsing():
            sizes = file.group_sizes()
        return [None] if sizes is None else _spans(sizes, n_bytes / (8 * max(1, len(names))))

    return Reader(names, blocks(), spans)


def _spans(group_sizes: list[int], n_rows: float) -> list[Span]:
    """Runs of groups, each with so many rows or more, except the last."""
    spans, start, before, total = [], 0, 0, 0
    for stop, size in enumerate(group_sizes, 1):
        total += size
        if total - before >= n_rows or stop == len(group_sizes):
            spans.append(Span(start, stop, before))
            start, before = stop, total
    return spans
