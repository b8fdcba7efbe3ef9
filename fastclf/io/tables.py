"""Read a data file in chunks: CSV, gzipped or not, or Parquet. The content tells which."""

import gzip
import io
import os
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import polars as pl

from fastclf.data.spelling import Lookup
from fastclf.errors import DataError, quote, suggestion
from fastclf.io.cells import CellReader
from fastclf.io.delimited import Chunk, DelimitedFile

STANDARD_STREAM = "-"
CHUNK_CELLS = 1 << 21


@dataclass(frozen=True)
class Dialect:
    """What a text file cannot always say for itself."""

    encoding: str = "utf-8"
    quoted: bool = True
    decimal: str | None = None
    dates: str | None = None


@dataclass(frozen=True)
class TableFile:
    """An open data file. Its chunks can be read once."""

    name: str
    names: Sequence[str]
    cells: CellReader
    is_text: bool
    _chunks: Iterator[Chunk]
    share_read: Callable[[], float | None]
    """From 0 to 1; None for a pipe."""

    def column(self, name: str, purpose: str) -> str:
        """The file's own spelling of a column's name."""
        position = Lookup(self.names).find(name)
        if position is None:
            problem = f"there is no column {quote(name)} {purpose}. {suggestion(name, self.names)}"
            raise DataError(problem, place=self.name)
        return self.names[position]

    def chunks(self) -> Iterator[Chunk]:
        first = next(self._chunks, None)
        if first is None:
            raise DataError("the file is empty: it has column names, but no rows.", place=self.name)
        yield first
        del first
        yield from self._chunks

    def whole(self) -> Chunk:
        chunks = list(self.chunks())
        starts = [0, *accumulate(chunk.frame.height for chunk in chunks)]

        def place(row: int) -> str:
            i = bisect_right(starts, row) - 1
            return chunks[i].place(row - starts[i])

        return Chunk(pl.concat([chunk.frame for chunk in chunks]), place)

    @contextmanager
    def placing_errors(self, chunk: Chunk | None = None) -> Iterator[None]:
        """Give any `DataError` in the block this file's name, and the line of the chunk's row."""
        try:
            yield
        except DataError as error:
            if error.place is not None:
                raise
            raise error.at(self.name if chunk is None or error.row is None else chunk.place(error.row)) from None


@contextmanager
def open_table(path: str, wanted: Sequence[str], dialect: Dialect) -> Iterator[TableFile]:
    """Open a file, or standard input. In a text file, the header is the line with the `wanted` names."""
    with ExitStack() as stack:
        name = "standard input" if path == STANDARD_STREAM else path
        # A second buffer waits for a full read, so that a slow pipe's first bytes can be peeked at.
        source: Any = sys.stdin.buffer if path == STANDARD_STREAM else io.FileIO(path)
        stream = stack.enter_context(io.BufferedReader(source))
        start, cells = stream.peek(4)[:4], CellReader(dialect.decimal, dialect.dates)
        if start == b"PAR1":
            yield _open_parquet(stream if stream.seekable() else io.BytesIO(stream.read()), name, cells)
            return
        if start == b"PK\x03\x04":
            raise DataError("this is a zip file or a spreadsheet. Save the table as CSV or Parquet.", place=name)
        size = 0 if path == STANDARD_STREAM else os.fstat(stream.fileno()).st_size
        plain: Any = gzip.GzipFile(fileobj=stream) if start.startswith(b"\x1f\x8b") else stream
        text = DelimitedFile(plain, name, wanted, dialect.encoding, dialect.quoted)
        yield TableFile(name, text.names, cells, True, text.chunks(), lambda: stream.tell() / size if size else None)


def _open_parquet(stream: Any, name: str, cells: CellReader) -> TableFile:
    @contextmanager
    def parsing() -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise DataError("the Parquet data is damaged or cut short.", place=name) from None

    with parsing():
        table = pl.scan_parquet(stream)
        names, n_rows = table.collect_schema().names(), table.select(pl.len()).collect().item()
    rows_read = 0

    def chunks() -> Iterator[Chunk]:
        nonlocal rows_read
        with parsing():
            for frame in table.collect_batches(chunk_size=CHUNK_CELLS // max(1, len(names))):
                first, rows_read = rows_read, rows_read + frame.height
                if frame.height:
                    yield Chunk(frame, lambda row, first=first: f"{name}, row {first + row + 1}")  # type: ignore[misc]

    return TableFile(name, names, cells, False, chunks(), lambda: rows_read / n_rows)
