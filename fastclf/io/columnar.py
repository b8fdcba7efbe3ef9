"""Parquet and Arrow, whose columns have their types."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from fastclf.io.chunks import Ask, Chunk, Piece, Places, Reader, Span, parsed, parsing
from fastclf.io.streams import Stream
from fastclf.limits import refuse_many_columns

FORMATS: dict[bytes, tuple[str, Callable[[Path], pl.LazyFrame]]] = {
    b"PAR1": ("Parquet", partial(pl.scan_parquet, glob=False)),
    b"ARROW1": ("Arrow", partial(pl.scan_ipc, glob=False)),
    b"\xff\xff\xff\xff": ("Arrow", lambda path: pl.read_ipc_stream(path).lazy()),
}
"""By their first bytes."""


def read_columnar(stream: Stream, ask: Ask) -> Reader:
    format, scan = next(entry for mark, entry in FORMATS.items() if stream.start.startswith(mark))
    path = stream.on_disk()
    with parsing(stream.name, format):
        table = scan(path)
        names, n_rows = table.collect_schema().names(), table.select(pl.len()).collect().item()
    refuse_many_columns(len(names), stream.name)

    def pieces() -> Iterator[Piece]:
        start, stop, _ = ask.span or Span(0, n_rows)
        with parsing(stream.name, format):
            for frame in table.slice(start, stop - start).collect_batches(chunk_size=ask.most_rows(len(names))):
                places = Places(stream.name, "row", np.arange(frame.height) + (start + 1))
                yield Piece(parsed(Chunk(frame, places)), frame.height / max(1, n_rows))
                start += frame.height

    def spans(n_bytes: int) -> list[Span]:
        size = max(1, n_bytes // (8 * max(1, len(names))))
        return [Span(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]

    return Reader(names, pieces(), spans, is_typed=True)
