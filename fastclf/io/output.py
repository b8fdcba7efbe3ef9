"""Write a table a chunk at a time, in the format that the file's extension names.

In CSV and TSV, a text cell that a spreadsheet would run as a formula is guarded: it gets a leading apostrophe.
"""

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

from fastclf.core.extras import requires_extra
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
"""The output format for each extension. An unknown extension means CSV."""

COMPRESSIONS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=3, mtime=0),
    ".zst": zstd.compress,
}
"""The compressor for each extension. Both formats allow a file to be a series of separately compressed parts."""

_UNSUPPORTED_SUFFIXES = ".npy", ".npz", ".json", ".xls", ".ods", ".zip", ".bz2", ".xz"

TYPES_WITHOUT_TEXT = pl.Binary, pl.Duration, getattr(pl, "BaseExtension", pl.Object)
"""Only Parquet and Arrow files can hold these. Polars has extension types from version 1.36 on."""


class Rendered(NamedTuple):
    """Some rows, ready to be written."""

    data: Any
    """Bytes for a text format, and otherwise a Polars frame."""
    n_rows: int
    n_escaped: int
    """The number of cells that got a leading apostrophe."""
    names: list[str]
    arrow_columns: Mapping[str, Any] = {}
    """In a Parquet or Arrow file, these replace the frame's columns of the same names."""


@dataclass(frozen=True)
class Format:
    """An output format. `name` is a value of `FORMATS`, and `compression` is a key of `COMPRESSIONS` or is empty."""

    name: str
    compression: str
    verbatim: bool
    """Whether to write text unchanged even if a spreadsheet would run it as a formula."""

    @classmethod
    def of(cls, path: str, verbatim: bool = False) -> "Format":
        """Return the format that a path's extension names, or raise an error if it cannot be written."""
        file = Path(path.lower())
        compression = file.suffix if file.suffix in COMPRESSIONS else ""
        suffix = Path(file.stem).suffix if compression else file.suffix
        format = cls(FORMATS.get(suffix, "csv"), compression, verbatim)
        if suffix in _UNSUPPORTED_SUFFIXES or (compression and not format.is_text):
            names = ".csv, .tsv or .jsonl, each also with .gz or .zst; .parquet, .arrow or .xlsx"
            raise ParameterError(f"fastclf cannot write {name_of(path)}. End its name in {names}.")
        if format.name == "xlsx":
            with requires_extra("xlsx", "Writing a workbook"):
                import xlsxwriter  # noqa: F401  # if it is missing, fail before any slow work
        return format

    @property
    def is_text(self) -> bool:
        return self.name in ("csv", "tsv", "jsonl")

    def render(self, frame: pl.DataFrame) -> Rendered:
        """Prepare rows for writing. This is the slow part, and any thread may do it."""
        buffer = io.BytesIO()
        n_escaped = 0
        for name, dtype in frame.schema.items():
            has_no_text_form = isinstance(dtype, TYPES_WITHOUT_TEXT)
            if (has_no_text_form or (dtype.is_nested() and self.name != "jsonl")) and self.name not in (
                "parquet",
                "arrow",
            ):
                raise DataError(f"{self.name.upper()} cannot hold {dtype} values. Write a .parquet file.", name)
        if not self.is_text:
            return Rendered(frame, n_rows=frame.height, n_escaped=0, names=frame.columns)
        if self.name == "jsonl":
            frame.write_ndjson(buffer)
        else:
            if not self.verbatim:
                frame, n_escaped = _guard_formulas(frame)
            frame.write_csv(buffer, separator="\t" if self.name == "tsv" else ",", include_header=False)
        data = COMPRESSIONS[self.compression](buffer.getvalue()) if self.compression else buffer.getvalue()
        return Rendered(data, n_rows=frame.height, n_escaped=n_escaped, names=frame.columns)


@dataclass
class Writer:
    """Appends rendered rows to an open output, and keeps running totals of what it has written."""

    format: Format
    put: Callable[[Rendered], object]
    n_parts: int = 0
    n_rows: int = 0
    n_escaped: int = 0

    def write(self, rows: Rendered) -> None:
        """Append rows. In CSV and TSV, the first call also writes the header."""
        if not self.n_parts and self.format.name in ("csv", "tsv"):
            header = self.format.render(pl.DataFrame([rows.names], orient="row"))
            self.put(header)
            self.n_escaped += header.n_escaped
        self.put(rows)
        self.n_parts += 1
        self.n_rows += rows.n_rows
        self.n_escaped += rows.n_escaped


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
    """Yield a writer for a table, which must be written to at least once.

    The file gets its name only if the `with` block succeeds. An existing file stays intact until then.
    """
    with _stream(path) as stream:
        if format.is_text:
            yield Writer(format, lambda rows: stream.write(rows.data))
        elif format.name == "xlsx":
            with sheet_sink(stream) as put:
                yield Writer(format, lambda rows: put(rows.data))
        else:
            from fastclf.io.columnar_sink import ColumnarSink  # imported late, as PyArrow is slow to import

            with ColumnarSink(stream, format.name) as sink:
                yield Writer(format, lambda rows: sink.put(rows.data, rows.arrow_columns))


@contextmanager
def writing_text(path: str) -> Iterator[Callable[[str], object]]:
    """Yield a function that writes UTF-8 text that is not a table. The file is replaced as in `writing`."""
    if Path(path.lower()).suffix in (*_UNSUPPORTED_SUFFIXES, *FORMATS.keys() - {".tsv", ".tab"}):
        raise ParameterError(
            f"The output is text, and no table, so it cannot be {name_of(path)}. Use an extension such as .txt."
        )
    compress = COMPRESSIONS.get(Path(path.lower()).suffix, bytes)
    with _stream(path) as stream:
        yield lambda text: stream.write(compress(text.encode()))


def warn_of_escaped_formulas(count: int, has_verbatim_flag: bool = True) -> None:
    """Warn that `count` cells got a leading apostrophe, unless there were none."""
    if count:
        message = f"{count:,} cell(s) that a spreadsheet would run got a leading apostrophe."
        if has_verbatim_flag:
            message += " --verbatim omits it."
        warnings.warn(message, DataWarning, stacklevel=2)


def _looks_like_formula(cells: pl.Series) -> pl.Series:
    """Return a mask of the cells that start with =, +, - or @, have more after that, and are not numbers."""
    suspect = cells.str.contains(r"(?s)^\s*[=+@-].").fill_null(False)
    if suspect.any():
        suspect &= ~cells.str.contains(r"^\s*[+-][\d.,]+([eE][+-]?\d+)?\s*$").fill_null(False)
    return suspect


def _guard_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Put an apostrophe before text that a spreadsheet would take for a formula, and count such cells."""
    guarded = []
    count = 0
    for column in (column for column in frame if column.dtype in (pl.String, pl.Categorical, pl.Enum)):
        if isinstance(column.dtype, pl.Enum) and not _looks_like_formula(column.dtype.categories).any():
            continue
        text = column.cast(pl.String)
        suspect = _looks_like_formula(text)
        if suspect.any():
            guarded.append(("'" + text).zip_with(suspect, text).alias(column.name))
            count += int(suspect.sum())
    return frame.with_columns(guarded) if guarded else frame, count
