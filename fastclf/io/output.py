"""Write a table a chunk at a time, in the format that its name says."""

import gzip
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from fastclf.errors import DataError, DataWarning, ParameterError
from fastclf.extras import needing
from fastclf.io.atomic import replacing
from fastclf.io.paths import STANDARD_STREAM
from fastclf.io.streams import zstd

FORMATS = {
    ".csv": "csv",
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather", ".ipc"], "arrow"),
    ".xlsx": "xlsx",
}
"""Any other name is CSV."""

COMPRESSIONS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=3, mtime=0),
    ".zst": zstd.compress,
}
"""Both allow a file to be a series of parts that were compressed apart."""

_UNWRITTEN = ".json", ".xls", ".ods", ".zip", ".bz2", ".xz"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767


class Rendered(NamedTuple):
    """Some rows, ready to be written."""

    data: bytes
    n_rows: int
    n_guarded: int
    empty: pl.DataFrame
    """Their columns."""


@dataclass(frozen=True)
class Format:
    name: str
    compression: str
    verbatim: bool
    """Whether to leave text that a spreadsheet would run as it is."""

    @classmethod
    def of(cls, path: str, verbatim: bool = False) -> "Format":
        file = Path(path.lower())
        compression = file.suffix if file.suffix in COMPRESSIONS else ""
        suffix = Path(file.stem).suffix if compression else file.suffix
        format = cls(FORMATS.get(suffix, "csv"), compression, verbatim)
        if suffix in _UNWRITTEN or (compression and not format.is_text):
            names = ".csv, .tsv or .jsonl, each also with .gz or .zst; .parquet, .arrow or .xlsx"
            raise ParameterError(f"fastclf cannot write {path}. End its name in {names}.")
        if format.name == "xlsx":
            with needing("xlsx", "Writing a workbook"):
                import xlsxwriter  # noqa: F401  # now, so that its absence costs no wait
        return format

    @property
    def is_text(self) -> bool:
        return self.name in ("csv", "tsv", "jsonl")

    def render(self, frame: pl.DataFrame) -> Rendered:
        """The slow part of writing, which any thread may do."""
        buffer, n_guarded, empty = io.BytesIO(), 0, frame.clear()
        for name, dtype in frame.schema.items():
            is_plain = not (dtype.is_nested() and self.name != "jsonl") and dtype not in (pl.Binary, pl.Duration)
            if not is_plain and self.name not in ("parquet", "arrow"):
                raise DataError(f"{self.name.upper()} cannot hold {dtype} values. Write a .parquet file.", name)
        if not self.is_text:
            frame.cast({pl.selectors.enum(): pl.String}).write_ipc(buffer, compression="lz4")
        elif self.name == "jsonl":
            frame.write_ndjson(buffer)
        else:
            frame, n_guarded = (frame, 0) if self.verbatim else _guard_formulas(frame)
            frame.write_csv(buffer, separator="\t" if self.name == "tsv" else ",", include_header=False)
        data = COMPRESSIONS[self.compression](buffer.getvalue()) if self.compression else buffer.getvalue()
        return Rendered(data, frame.height, n_guarded, empty)


class Writer:
    """Of text. Its counts are of all that it has written."""

    def __init__(self, stream: BinaryIO, format: Format) -> None:
        self.stream, self.format = stream, format
        self.n_parts = self.n_rows = self.n_guarded = 0

    def write(self, rows: Rendered) -> None:
        if not self.n_parts and self.format.name in ("csv", "tsv"):
            header = self.format.render(pl.DataFrame([rows.empty.columns], orient="row"))
            self.stream.write(header.data)
            self.n_guarded += header.n_guarded
        self._put(rows)
        self.n_parts, self.n_rows = self.n_parts + 1, self.n_rows + rows.n_rows
        self.n_guarded += rows.n_guarded

    def _put(self, rows: Rendered) -> None:
        self.stream.write(rows.data)

    def finish(self) -> None:
        self.stream.flush()


class _StagedWriter(Writer):
    """Polars cannot append to the other formats, so their chunks wait in a folder."""

    def __init__(self, stream: BinaryIO, format: Format, folder: str) -> None:
        super().__init__(stream, format)
        self._folder = Path(folder)

    def _put(self, rows: Rendered) -> None:
        if self.format.name == "xlsx" and (
            self.n_rows + rows.n_rows > _SHEET_ROWS or rows.empty.width > _SHEET_COLUMNS
        ):
            raise ParameterError(f"A sheet holds {_SHEET_ROWS:,} rows at most. Write a .csv or .parquet file.")
        (self._folder / str(self.n_parts)).write_bytes(rows.data)

    def finish(self) -> None:
        parts = [pl.scan_ipc(self._folder / str(i), glob=False) for i in range(self.n_parts)]
        table, whole = pl.concat(parts, how="vertical_relaxed"), self._folder / "whole"
        if self.format.name == "xlsx":
            _write_sheet(table, whole)
        elif self.format.name == "arrow":
            table.sink_ipc(whole)
        else:
            table.sink_parquet(whole)
        with whole.open("rb") as file:  # Polars would turn the stream's own errors into its own
            self.stream.writelines(iter(partial(file.read, 1 << 20), b""))
        super().finish()


def _write_sheet(table: pl.LazyFrame, path: Path) -> None:
    """Text is written as text, whatever it starts with."""
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    frame = table.collect()
    with Workbook(path, options | {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([frame.columns, *frame.iter_rows()]):
            for j, cell in enumerate(row):
                if isinstance(cell, str) and len(cell) > _CELL_LENGTH:
                    raise DataError(f"A sheet's cell holds {_CELL_LENGTH:,} characters at most. Write a .csv file.")
                (sheet.write_string if isinstance(cell, str) else sheet.write)(i, j, cell)


@contextmanager
def writing(path: str, format: Format) -> Iterator[Writer]:
    """The file gets its name when the block ends well, after one write or more. An earlier one stays until then."""
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer if path == STANDARD_STREAM else stack.enter_context(replacing(path))
        if isinstance(stream, io.RawIOBase):  # under python -u, where one write may take only some of the bytes
            stream = stack.enter_context(io.BufferedWriter(io.FileIO(stream.fileno(), "w", closefd=False)))
        folder = None if format.is_text else stack.enter_context(TemporaryDirectory())
        writer = Writer(stream, format) if folder is None else _StagedWriter(stream, format, folder)
        yield writer
        writer.finish()


def warn_of_guarded(count: int) -> None:
    if count:
        message = f"{count:,} cell(s) that a spreadsheet would run got a leading apostrophe. --verbatim omits it."
        warnings.warn(message, DataWarning, stacklevel=2)


def _would_run(cells: pl.Series) -> pl.Series:
    suspect = cells.str.contains(r"(?s)^\s*[=+@-].").fill_null(False)
    if suspect.any():
        suspect &= ~cells.str.contains(r"^\s*[+-][\d.,]+([eE][+-]?\d+)?\s*$").fill_null(False)
    return suspect


def _guard_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Put an apostrophe before text that a spreadsheet would take for a formula, and count such cells."""
    guarded, count = [], 0
    for column in (column for column in frame if column.dtype in (pl.String, pl.Categorical, pl.Enum)):
        if isinstance(column.dtype, pl.Enum) and not _would_run(column.dtype.categories).any():
            continue
        if (suspect := _would_run(text := column.cast(pl.String))).any():
            guarded.append(("'" + text).zip_with(suspect, text).alias(column.name))
            count += int(suspect.sum())
    return frame.with_columns(guarded) if guarded else frame, count
