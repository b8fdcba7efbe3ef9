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

MAX_BYTES_PER_CODE = 3
MAX_DICTIONARY_BYTES = 1 << 21
"""With `MAX_BYTES_PER_CODE` for each row, the size limit of a dictionary-encoded column chunk.

A larger one has mostly plain values, which PyArrow would have to hash to build a dictionary.
"""

N_PROBED_ROWS = 256
"""The number of rows that are decoded to measure the size of a row, where the encoding hides it."""

MAX_OPEN_BYTES = 1 << 28
"""The memory for the pages of all the columns being read. A wider table passes through a temporary file."""

PAGE_COPIES = 3
"""A page is in memory three times: as stored, decompressed and decoded."""

MAX_OPEN_COLUMN_BYTES = 3 << 20
"""The most memory that one open column is assumed to take. Writers keep pages and dictionaries to about 1 MB."""

MAX_PREFETCHED_BYTES = 1 << 27
"""The limit on the bytes of a remote file that are fetched ahead and held in memory."""

MAX_PADDING_BYTES = 100
"""PyArrow reads up to this many bytes past a column chunk, for the sake of old files."""


class ColumnarFile(Protocol):
    """An open Parquet or Arrow file. `name` is that of the format, and `n_rows` is None if it is unknown."""

    name: str
    schema: Any
    n_rows: int | None

    def __init__(self, file: Any) -> None: ...

    def group_sizes(self) -> list[int] | None:
        """Return the number of rows in each group that can be read on its own, or None if there are no groups."""

    def batches(self, span: Span | None, positions: Sequence[int], max_rows: int) -> Iterable[Any]:
        """Read the columns at these positions. A batch may be larger than asked, and strings may have a dictionary."""


class ParquetFile:
    """A Parquet file. Each of its row groups can be read on its own."""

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
        all_names = self.schema.names
        metadata = self._file.metadata
        names = [all_names[j] for j in positions]
        if len(set(all_names)) < len(all_names):  # PyArrow chooses columns by name
            names = all_names
            chosen = list(positions)
        else:
            chosen = names  # the name "a.b" also brings the field b of a struct a
        groups = range(span.start, span.stop) if span else range(metadata.num_row_groups)
        if metadata.num_rows <= N_PROBED_ROWS:
            self._prefetch(groups, names)
            batches = self._file.iter_batches(max_rows, groups, names, use_threads=False)
            yield from (batch.select(chosen) for batch in batches)
            return
        leaves = self._leaves_of_unknown_size(names)
        for run in _row_group_runs(groups, metadata, max_rows):
            self._prefetch(run, names)
            file, bytes_per_row = self._reader_for(run, names, leaves)
            size = max(1, min(max_rows, int(chunks.CHUNK_BYTES / max(1, bytes_per_row))))
            # PyArrow's threads must not call Python, as one might then outlive the interpreter.
            use_threads = thread_count() > 1 and self._remote is None
            read = partial(file.iter_batches, size, run, use_threads=use_threads)
            first, *others = self._column_groups(run, names)
            batches = _read_by_column_groups(read, [first, *others]) if others else read(names)
            yield from (batch.select(chosen) for batch in batches)

    def _column_groups(self, groups: Sequence[int], names: list[str]) -> list[list[str]]:
        """Split columns into groups that can be read together. Each open column holds a page and its dictionary."""
        if len(names) * MAX_OPEN_COLUMN_BYTES <= MAX_OPEN_BYTES or len(set(names)) < len(names):
            return [names]
        stored = list(map(self._file.metadata.row_group, groups))
        leaves = self._leaves(names)
        sizes = (max(group.column(index).total_uncompressed_size for group in stored) for index in leaves)
        n_bytes = sum(min(PAGE_COPIES * size, MAX_OPEN_COLUMN_BYTES) for size in sizes)
        if n_bytes <= MAX_OPEN_BYTES:
            return [names]
        return [names[group] for group in blocks(len(names), max(1, len(names) * MAX_OPEN_BYTES // (4 * n_bytes)))]

    def _prefetch(self, groups: Sequence[int], names: Sequence[str]) -> None:
        """Fetch these columns of a remote file with a few requests at once, unless they are too large to hold."""
        if self._remote is None:
            return
        ranges = []
        leaves = self._leaves(names)
        for group in map(self._file.metadata.row_group, groups):
            for part in map(group.column, leaves):
                start = min(filter(None, (part.dictionary_page_offset, part.data_page_offset)), default=0)
                ranges.append((start, start + part.total_compressed_size + MAX_PADDING_BYTES))
        if sum(stop - start for start, stop in ranges) <= MAX_PREFETCHED_BYTES:
            self._remote.prefetch(ranges)

    def _leaves(self, names: Sequence[str]) -> dict[int, Any]:
        """Return, by index, the leaf columns that store these columns. A nested column may have several."""
        wanted = set(names)
        leaves = enumerate(self._file.schema)
        return {i: leaf for i, leaf in leaves if leaf.path in wanted or leaf.path.partition(".")[0] in wanted}

    def _leaves_of_unknown_size(self, names: Sequence[str]) -> dict[int, str]:
        """Return the index and path of each leaf column that has strings or lists."""
        return {
            index: leaf.path
            for index, leaf in self._leaves(names).items()
            if leaf.physical_type.endswith("BYTE_ARRAY") or leaf.max_repetition_level
        }

    def _reader_for(self, groups: Sequence[int], names: Sequence[str], leaves: dict[int, str]) -> tuple[Any, float]:
        """Return a reader for these row groups, and the estimated bytes of strings and lists in a row.

        The reader keeps the dictionary of each string column that is mostly dictionary-encoded. Such columns do not
        count towards the estimate.
        """
        stored = [self._file.metadata.row_group(i) for i in groups]
        strings = {field.name for field in self.schema if is_string(field.type)}
        kept_encoded = []
        to_probe = []  # their stored size says little about their decoded size
        bytes_per_row = 0.0
        for index, path in leaves.items():
            parts = [(group.column(index), group.num_rows) for group in stored if group.num_rows]
            if path in strings and all(_is_mostly_dictionary_encoded(*part) for part in parts):
                kept_encoded.append(path)
                continue
            bytes_per_row += max((part.total_uncompressed_size / n_rows for part, n_rows in parts), default=0)
            if any(part.has_dictionary_page or "DELTA_BYTE_ARRAY" in part.encodings for part, _ in parts):
                to_probe.append(path)
        if to_probe:
            probe = next(self._file.iter_batches(N_PROBED_ROWS, groups, to_probe, use_threads=False))
            bytes_per_row = max(bytes_per_row, probe.nbytes / probe.num_rows)
        file = self._open(metadata=self._file.metadata, read_dictionary=kept_encoded) if kept_encoded else self._file
        return file, bytes_per_row


def _read_by_column_groups(read: Callable[[list[str]], Iterable[Any]], column_groups: list[list[str]]) -> Iterator[Any]:
    """Read each group of columns in turn into a temporary file, and then yield the batches with all their columns."""
    spool = Spool[Any](memory_fraction=0)
    starts = [0]
    for names in column_groups:
        for batch in read(names):
            batch = batch.select(names)
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:  # much faster than pickling each column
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


def _row_group_runs(groups: range, metadata: Any, min_rows: int) -> Iterator[range]:
    """Split row groups into consecutive runs that fill a batch, so that small groups are read together."""
    start = groups.start
    n_rows = 0
    for index in groups:
        n_rows += metadata.row_group(index).num_rows
        if n_rows >= min_rows or (n_rows and index == groups[-1]):
            yield range(start, index + 1)
            start = index + 1
            n_rows = 0


def is_string(dtype: Any) -> bool:
    return pa.types.is_string(dtype) or pa.types.is_large_string(dtype) or pa.types.is_string_view(dtype)


def _is_mostly_dictionary_encoded(part: Any, n_rows: int) -> bool:
    """Tell whether a column chunk is worth reading as a dictionary and indices."""
    limit = MAX_BYTES_PER_CODE * n_rows + MAX_DICTIONARY_BYTES
    return part.has_dictionary_page and part.total_uncompressed_size <= limit and n_rows > N_PROBED_ROWS


class ArrowFile:
    """An Arrow IPC (Feather) file. Each of its record batches can be read on its own."""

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
    """An Arrow IPC stream, which can be read only from its start."""

    name = "Arrow"

    def __init__(self, file: Any) -> None:
        self._file = pa.ipc.open_stream(file)
        self.schema = self._file.schema
        self.n_rows: int | None = None

    def group_sizes(self) -> None:
        return None

    def batches(self, span: Span | None, positions: Sequence[int], max_rows: int) -> Iterable[Any]:
        return (batch.select(list(positions)) for batch in self._file)
