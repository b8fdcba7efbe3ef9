"""Read a NumPy .npy file in blocks. Its columns have no names, and are called x0, x1 and so on, as in an array."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from fastclf.core.arrays import Array
from fastclf.core.limits import refuse_many_columns
from fastclf.data.npy import mapped_matrix
from fastclf.io.chunks import NO_HINTS, Block, Chunk, Columns, ColumnTypeHints, Locations, Reader, ReadRequest, Span
from fastclf.io.streams import Stream
from fastclf.kernels import threads


def read_npy(stream: Stream, request: ReadRequest) -> Reader:
    # Each block maps the file anew, so that the pages of earlier blocks do not stay in the process's memory.
    mapped = partial(mapped_matrix, stream.on_disk(), stream.name)
    n_rows, width = mapped().shape
    refuse_many_columns(width, stream.name)
    names = [f"x{j}" for j in range(width)]

    def chunk(rows: Array, start: int, hints: ColumnTypeHints = NO_HINTS) -> Chunk:
        cells = pl.from_numpy(rows, names, orient="row")
        return Chunk(
            cells, Locations(stream.name, "row", start + 1 + np.arange(len(rows))), typed_columns=frozenset(names)
        )

    def blocks(columns: Columns) -> Iterator[Block]:
        first, stop, _ = request.span or Span(0, n_rows)
        for part in threads.blocks(stop - first, request.max_rows(width)):
            rows = mapped()[first:stop][part]
            rows = rows.astype(_type_for_polars(rows.dtype))
            yield Block(partial(chunk, rows, first + part.start), len(rows) / n_rows)

    def spans(n_bytes: int) -> Sequence[Span]:
        return [Span(rows.start, rows.stop) for rows in threads.blocks(n_rows, max(1, n_bytes // (8 * width)))]

    return Reader(names, blocks, spans, has_names=False)


def _type_for_polars(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """Return the type in this machine's byte order, or the nearest that Polars has."""
    if dtype.kind == "f" and dtype.itemsize == 2 and not hasattr(pl, "Float16"):
        return np.dtype(np.float32)
    return np.dtype(np.float64) if dtype.itemsize > 8 else dtype.newbyteorder("=")
