"""Parquet files, Arrow files and Arrow streams, each as a series of record batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import pyarrow as pa
from pyarrow import parquet

from fastclf.core.spool import Spool
from fastclf.io import chunks
from fastclf.io.chunks import Span
from fastclf.io.remote import RemoteFile
from fastclf.kernels.threads import blocks, thread_count

MAX_BYTES_PER_CODE, MAX_DICTIONARY_BYTES = 3, 1 << 21
"""A column chunk that is larger than these allow has mostly plain values, which PyArrow would have to hash."""

N_PROBED_ROWS = 256
"""So many rows are read ahead to measure their size, where a dictionary hides it."""


MAX_OPEN_BYTES = 1 << 28
"""For the pages of all the columns that are being read. The columns of a wider table pass through a temporary file."""

PAGE_COPIES, MAX_OPEN_COLUMN_BYTES = 3, 3 << 20
"""A page is held as it is stored, decompressed and decoded. Writers keep pages and dictionaries to about 1 MB."""

MAX_PREFETCHED_BYTES = 1 << 27

MAX_PADDING_BYTES = 100
"""PyArrow reads so much past a column chunk, for the sake of old files."""


class ColumnarFile(Protocol):
    name: str
    schema: Any
    n_rows: int | None

    def __init__(self, file: Any) -> None: ...

    def group_sizes(self) -> list[int] | None:
        """Return the number of rows in each part of the file that can be read apart, or None if it has no parts."""

    def batches(self, span: Span | None, positions: Sequence[int], max_rows: int) -> Iterable[Any]:
        """Read the columns at these positions. A batch may be larger than asked, and strings may have a dictionary."""


class ParquetFile:
    """Its groups are row groups."""

    name = "Parquet"

    def __init__(self, file: Any) -> None:
        self._remote = file if isinstance(file, RemoteFile) else None
        self._open = partial(
            parquet.ParquetFile,
            file,
            buffer_size=1 << 16,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's 9999-12-31 would overflow
        )
        self._file = self._open()
        self.schema = self._file.schema_arrow
        self.n_rows: int | None = self._file.metadata.num_rows

    def group_sizes(self) -> list[int]:
        return [self._file.metadata.row_group(i).num_rows for i in range(self._file.num_row_groups)]

    def batches(self, span: Span | None, positions: Sequence[int], max_rows: int) -> Iterator[Any]:
        all_names, metadata = self.schema.names, self._file.metadata
        names = [all_names[j] for j in positions]
        if len(set(all_names)) < len(all_names):  # PyArrow chooses columns by name
            names, chosen = all_names, list(positions)
        else:
            chosen = names  # the name "a.b" also brings the field b of a struct a
        groups = range(span.start, span.stop) if span else range(metadata.num_row_groups)
        if metadata.num_rows <= N_PROBED_ROWS:
            self._prefetch(groups, names)
            yield from (batch.select(chosen) for batch in self._file.iter_batches(max_rows, groups, names, False))
            return
        leaves = self._leaves_of_unknown_size(names)
        for run in _runs(groups, metadata, max_rows):
            self._prefetch(run, names)
            file, bytes_per_row = self._reader_of(run, names, leaves)
            size = max(1, min(max_rows, int(chunks.CHUNK_BYTES / max(1, bytes_per_row))))
            # PyArrow's threads must not call Python, as one might then outlive the interpreter.
            use_threads = thread_count() > 1 and self._remote is None
            read = partial(file.iter_batches, size, run, use_threads=use_threads)
            first, *others = self._column_groups(run, names)
            batches = _side_by_side(read, [first, *others]) if others else read(names)
            yield from (batch.select(chosen) for batch in batches)

    def _column_groups(self, groups: Sequence[int], names: list[str]) -> list[list[str]]:
        """Split columns into groups that can be read together. Each open column holds a page and its dictionary."""
        if len(names) * MAX_OPEN_COLUMN_BYTES <= MAX_OPEN_BYTES or len(set(names)) < len(names):
            return [names]
        stored, leaves = list(map(self._file.metadata.row_group, groups)), self._leaves(names)
        sizes = (max(group.column(index).total_uncompressed_size for group in stored) for index in leaves)
        n_bytes = sum(min(PAGE_COPIES * size, MAX_OPEN_COLUMN_BYTES) for size in sizes)
        if n_bytes <= MAX_OPEN_BYTES:
            return [names]
        return [names[some] for some in blocks(len(names), max(1, len(names) * MAX_OPEN_BYTES // (4 * n_bytes)))]

    def _prefetch(self, groups: Sequence[int], names: Sequence[str]) -> None:
        """Fetch these columns of a remote file with a few requests at once, unless they are too large to hold."""
        if self._remote is None:
            return
        ranges, leaves = [], self._leaves(names)
        for group in map(self._file.metadata.row_group, groups):
            for part in map(group.column, leaves):
                start = min(filter(None, (part.dictionary_page_offset, part.data_page_offset)), default=0)
                ranges.append((start, start + part.total_compressed_size + MAX_PADDING_BYTES))
        if sum(stop - start for start, stop in ranges) <= MAX_PREFETCHED_BYTES:
            self._remote.prefetch(ranges)

    def _leaves(self, names: Sequence[str]) -> dict[int, Any]:
        """Return the stored columns that make up these ones, by their indices."""
        wanted = set(names)
        leaves = enumerate(self._file.schema)
        return {i: leaf for i, leaf in leaves if leaf.path in wanted or leaf.path.partition(".")[0] in wanted}

    def _leaves_of_unknown_size(self, names: Sequence[str]) -> dict[int, str]:
        """Return the index and path of each stored column that has strings or lists."""
        return {
            index: leaf.path
            for index, leaf in self._leaves(names).items()
            if leaf.physical_type.endswith("BYTE_ARRAY") or leaf.max_repetition_level
        }

    def _reader_of(self, groups: Sequence[int], names: Sequence[str], leaves: dict[int, str]) -> tuple[Any, float]:
        """Return the file, set to keep the dictionaries of these row groups, and the bytes that a row then takes."""
        stored = [self._file.metadata.row_group(i) for i in groups]
        strings = {field.name for field in self.schema if is_string(field.type)}
        coded, hidden, bytes_per_row = [], [], 0.0
        for index, path in leaves.items():
            parts = [(group.column(index), group.num_rows) for group in stored if group.num_rows]
            if path in strings and all(_has_mostly_codes(*part) for part in parts):
                coded.append(path)
                continue
            bytes_per_row += max((part.total_uncompressed_size / n_rows for part, n_rows in parts), default=0)
            if any(part.has_dictionary_page or "DELTA_BYTE_ARRAY" in part.encodings for part, _ in parts):
                hidden.append(path)
        if hidden:
            probe = next(self._file.iter_batches(N_PROBED_ROWS, groups, hidden, use_threads=False))
            bytes_per_row = max(bytes_per_row, probe.nbytes / probe.num_rows)
        return self._open(metadata=self._file.metadata, read_dictionary=coded) if coded else self._file, bytes_per_row


def _side_by_side(read: Callable[[list[str]], Iterable[Any]], column_groups: list[list[str]]) -> Iterator[Any]:
    """Read each group of columns in turn into a temporary file, and then yield the batches with all their columns."""
    spool, starts = Spool[Any](memory_fraction=0), [0]
    for names in column_groups:
        for batch in read(names):
            batch, sink = batch.select(names), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:  # far quicker than to pickle each column
                writer.write_batch(batch)
            spool.append(sink.getvalue(), 1 + batch.get_total_buffer_size())
        starts.append(len(spool))

    # PyArrow ends a batch early where a dictionary changes, so the groups' batches may differ in length.
    groups = [(pa.ipc.open_stream(spool[i]).read_next_batch() for i in range(*ends)) for ends in pairwise(starts)]
    all_names = [name for names in column_groups for name in names]
    parts: list[Any] = [next(group, None) for group in groups]
    while all(part is not None for part in parts):
        n_rows = min(map(len, parts))
        yield pa.RecordBatch.from_arrays([column for part in parts for column in part[:n_rows].columns], all_names)
        parts = [part[n_rows:] or next(group, None) for part, group in zip(parts, groups, strict=True)]


def _runs(groups: range, metadata: Any, min_rows: int) -> Iterator[range]:
    """Split row groups into runs that fill a batch, so that small groups are read together."""
    start, n_rows = groups.start, 0
    for index in groups:
        n_rows += metadata.row_group(index).num_rows
        if n_rows >= min_rows or (n_rows and index == groups[-1]):
            yield range(start, index + 1)
            start, n_rows = index + 1, 0


def is_string(dtype: Any) -> bool:
    return pa.types.is_string(dtype) or pa.types.is_large_string(dtype) or pa.types.is_string_view(dtype)


def _has_mostly_codes(part: Any, n_rows: int) -> bool:
    limit = MAX_BYTES_PER_CODE * n_rows + MAX_DICTIONARY_BYTES
    return part.has_dictionary_page and part.total_uncompressed_size <= limit and n_rows > N_PROBED_ROWS


class ArrowFile:
    """Its groups are record batches."""

    name = "Arrow"

    def __init__(self, file: Any) -> None:
        self._source = file
        self._file = pa.ipc.open_file(file)
        self.schema = self._file.schema
        self.n_rows: int | None = None

    def group_sizes(self) -> list[int]:
        return [batch.num_rows for batch in self.batches(None, [0], 0)]

    def batches(self, span: Span | None, positions: Sequence[int], max_rows: int) -> Iterable[Any]:
        file = pa.ipc.open_file(self._source, options=pa.ipc.IpcReadOptions(included_fields=list(positions)))
        return map(file.get_batch, range(span.start, span.stop) if span else range(file.num_record_batches))


class ArrowStream:
    """It can be read only from its start."""

    name = "Arrow"

    def __init__(self, file: Any) -> None:
        self._file = pa.ipc.open_stream(file)
        self.schema = self._file.schema
        self.n_rows: int | None = None

    def group_sizes(self) -> None:
        return None

    def batches(self, span: Span | None, positions: Sequence[int], max_rows: int) -> Iterable[Any]:
        return (batch.select(list(positions)) for batch in self._file)
