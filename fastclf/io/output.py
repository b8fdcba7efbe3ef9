"""Write a table a chunk at a time, in the format that its name says."""

import gzip
import io
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from fastclf.core.extras import needing
from fastclf.errors import DataError, DataWarning, ParameterError
from fastclf.io.atomic import replacing
from fastclf.io.paths import STANDARD_STREAM, name_of
from fastclf.io.sheet_sink import sheet_sink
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

TYPES_WITHOUT_TEXT = pl.Binary, pl.Duration, getattr(pl, "BaseExtension", pl.Object)
"""Only Parquet and Arrow files can hold these. Polars has extension types from version 1.36 on."""


class Rendered(NamedTuple):
    """Some rows, ready to be written."""

    data: Any
    """Bytes for a text format, and otherwise a Polars frame."""
    n_rows: int
    n_guarded: int
    names: list[str]
    arrow_columns: Mapping[str, Any] = {}
    """A Parquet or Arrow file gets these in the place of the frame's columns of the same names."""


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
            raise ParameterError(f"fastclf cannot write {name_of(path)}. End its name in {names}.")
        if format.name == "xlsx":
            with needing("xlsx", "Writing a workbook"):
                import xlsxwriter  # noqa: F401  # now, so that its absence costs no wait
        return format

    @property
    def is_text(self) -> bool:
        return self.name in ("csv", "tsv", "jsonl")

    def render(self, frame: pl.DataFrame) -> Rendered:
        """The slow part of writing, which any thread may do."""
        buffer, n_guarded = io.BytesIO(), 0
        for name, dtype in frame.schema.items():
            is_odd = isinstance(dtype, TYPES_WITHOUT_TEXT)
            if (is_odd or (dtype.is_nested() and self.name != "jsonl")) and self.name not in ("parquet", "arrow"):
                raise DataError(f"{self.name.upper()} cannot hold {dtype} values. Write a .parquet file.", name)
        if not self.is_text:
            return Rendered(frame, frame.height, 0, frame.columns)
        if self.name == "jsonl":
            frame.write_ndjson(buffer)
        else:
            frame, n_guarded = (frame, 0) if self.verbatim else _guard_formulas(frame)
            frame.write_csv(buffer, separator="\t" if self.name == "tsv" else ",", include_header=False)
        data = COMPRESSIONS[self.compression](buffer.getvalue()) if self.compression else buffer.getvalue()
        return Rendered(data, frame.height, n_guarded, frame.columns)


@dataclass
class Writer:
    """Its counts are of all that it has written."""

    format: Format
    put: Callable[[Rendered], object]
    n_parts: int = 0
    n_rows: int = 0
    n_guarded: int = 0

    def write(self, rows: Rendered) -> None:
        if not self.n_parts and self.format.name in ("csv", "tsv"):
            header = self.format.render(pl.DataFrame([rows.names], orient="row"))
            self.put(header)
            self.n_guarded += header.n_guarded
        self.put(rows)
        self.n_parts, self.n_rows = self.n_parts + 1, self.n_rows + rows.n_rows
        self.n_guarded += rows.n_guarded


@contextmanager
def _stream(path: str) -> Iterator[Any]:
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer if path == STANDARD_STREAM else stack.enter_context(replacing(path))
        if isinstance(stream, io.FileIO):  # under python -u, where one write may take only some of the bytes
            stream = stack.enter_context(io.BufferedWriter(io.FileIO(stream.fileno(), "w", closefd=False)))
        stack.callback(stream.flush)
        yield stream


@contextmanager
def writing(path: str, format: Format) -> Iterator[Writer]:
    """The file gets its name when the block ends well, after one write or more. An earlier one stays until then."""
    with _stream(path) as stream:
        if format.is_text:
            yield Writer(format, lambda rows: stream.write(rows.data))
        elif format.name == "xlsx":
            with sheet_sink(stream) as put:
                yield Writer(format, lambda rows: put(rows.data))
        else:
            from fastclf.io.columnar_sink import ColumnarSink  # only now, as PyArrow would slow every start

            with ColumnarSink(stream, format.name) as sink:
                yield Writer(format, lambda rows: sink.put(rows.data, rows.arrow_columns))


@contextmanager
def writing_text(path: str) -> Iterator[Callable[[str], object]]:
    """As `writing`, for UTF-8 that is no table."""
    if Path(path.lower()).suffix in (*_UNWRITTEN, *FORMATS.keys() - {".tsv", ".tab"}):
        raise ParameterError(
            f"The output is text, and no table, so it cannot be {name_of(path)}. Give it another ending."
        )
    compress = COMPRESSIONS.get(Path(path.lower()).suffix, bytes)
    with _stream(path) as stream:
        yield lambda text: stream.write(compress(text.encode()))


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
