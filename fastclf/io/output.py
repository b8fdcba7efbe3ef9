"""Write a table chunk by chunk, as its name says: Parquet, or else CSV or TSV, gzipped or not."""

import gzip
import sys
import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from fastclf.errors import DataError, DataWarning
from fastclf.io.atomic import replacing
from fastclf.io.tables import STANDARD_STREAM


def write_table(frames: Iterable[pl.DataFrame], path: str, verbatim: bool = False) -> int:
    """Write the frames as one table, and count its rows. A failure leaves an earlier file as it was."""
    suffixes = Path(path.lower()).suffixes[-2:]
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer if path == STANDARD_STREAM else stack.enter_context(replacing(path))
        if suffixes[-1:] in ([".parquet"], [".pq"]):
            return _write_parquet(frames, stream)
        if suffixes[-1:] == [".gz"]:
            stream = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream))
        return _write_text(frames, stream, "\t" if ".tsv" in suffixes else ",", verbatim)


def _write_parquet(frames: Iterable[pl.DataFrame], stream: BinaryIO) -> int:
    """Polars cannot append to a Parquet file, so the chunks wait on disk."""
    with TemporaryDirectory() as folder:
        parts, n_rows = [], 0
        for i, frame in enumerate(frames):
            parts.append(Path(folder, f"{i}.arrow"))
            frame.write_ipc(parts[-1], compression="lz4")
            n_rows += frame.height
        pl.scan_ipc(parts).sink_parquet(stream)
    return n_rows


def _write_text(frames: Iterable[pl.DataFrame], stream: BinaryIO, separator: str, verbatim: bool) -> int:
    n_rows = n_guarded = 0
    for frame in frames:
        for name, dtype in frame.schema.items():
            if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
                raise DataError(f"CSV cannot hold {dtype} values. Write a .parquet file.", name)
        header = pl.DataFrame([frame.columns], orient="row")
        for part in [frame] if n_rows else [header, frame]:
            if not verbatim:
                part, count = _guard_formulas(part)
                n_guarded += count
            stream.write(part.write_csv(separator=separator, include_header=False).encode())
        n_rows += frame.height
    stream.flush()
    if n_guarded:
        message = f"{n_guarded:,} cell(s) that a spreadsheet would run got a leading apostrophe."
        warnings.warn(f"{message} --verbatim omits it.", DataWarning, stacklevel=2)
    return n_rows


def _guard_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Put an apostrophe before text that a spreadsheet would take for a formula, and count such cells."""
    columns, count = [], 0
    for column in frame:
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
            suspect = column.str.contains(r"(?s)^\s*[=+@-].").fill_null(False)
            if suspect.any():
                suspect &= ~column.str.contains(r"^\s*[+-][\d.,]+([eE][+-]?\d+)?\s*$").fill_null(False)
                column, count = (
                    ("'" + column).zip_with(suspect, column).alias(column.name),
                    count + int(suspect.sum()),
                )
        columns.append(column)
    return pl.DataFrame(columns), count
