"""Count the rows of a table that were used, skipped or rejected, and warn about them once it has been read.

This module also checks that all chunks were read by the same convention: the same decimal mark and date order.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, NamedTuple

import polars as pl

from fastclf.data.parse_rules import DATE_ORDERS
from fastclf.data.parsing.column_parser import convention_options, written_as
from fastclf.data.schema import warn_of_unseen
from fastclf.data.values import ColumnType
from fastclf.errors import DataError, DataWarning, listing, quote
from fastclf.io.chunks import BadRow
from fastclf.io.output import Format, Writer, writing
from fastclf.io.tables import Files

Progress = Callable[[str, float | None], None]
"""A callback that takes a description of the work done so far, and its fraction of the whole if that is known."""

MAX_FILE_WARNINGS = 5
"""The most warnings about individual files that are shown. The rest are only counted."""

_REJECT_COLUMNS = {"file": pl.String, "line": pl.Int64, "column": pl.String, "problem": pl.String, "text": pl.String}


class ConventionUse(NamedTuple):
    """The decimal mark or date order by which a chunk's column was read, and one cell for which it mattered."""

    column: str
    name: str
    """The convention: "point", "comma", "day-first" or "month-first"."""
    is_certain: bool
    """Whether only this convention can read the cell. Otherwise the cell is ambiguous, as 1,234 is."""
    cell: str
    location: str


@dataclass
class ChunkStats:
    """The row counts and warnings from reading one chunk. Every field can be stored as JSON."""

    file: str
    n_rows: int
    """The number of rows that were used."""
    n_source_rows: int
    """The number of rows in the input, including those that were left out."""
    n_unlabelled: int = 0
    n_blank: int = 0
    """Blank rows, and the empty lines above the chunk's last row."""
    n_trailing_empty_lines: int = 0
    bad_rows: Sequence[BadRow] = ()
    extra_columns: Sequence[str] = ()
    """Columns that the first file lacks."""
    absent_columns: Sequence[str] = ()
    """Columns that no row of this chunk has, as JSON Lines allows."""
    joined_files: Sequence[str] = ()
    """The names of all the files, if several small ones were joined into this chunk."""
    conventions: list[ConventionUse] = field(default_factory=list)
    column_warnings: dict[str, str] = field(default_factory=dict)
    first_row_warning: str | None = None
    """A warning about a row of units. It is shown only if this chunk starts its file."""
    last_row_warning: str | None = None
    """A warning about a row of totals. It is shown only if this chunk ends its file."""
    unseen: Counter[str] = field(default_factory=Counter)
    """By column, the number of cells with a category that was not seen in training."""

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "ChunkStats":
        stats = cls(**saved)
        stats.bad_rows = [BadRow(*row) for row in stats.bad_rows]
        stats.conventions = [ConventionUse(*use) for use in stats.conventions]
        stats.unseen = Counter(stats.unseen)
        return stats


class ReadStats:
    """Accumulates the statistics of a table's chunks, which are added in order, and writes the rejected rows."""

    def __init__(self, rejects: Writer | None, progress: Progress | None) -> None:
        self.n_rows = 0
        self.n_source_rows = 0
        self.n_unlabelled = 0
        self.n_blank = 0
        self.fraction_done = 0.0
        self.unseen = Counter[str]()
        self.extra_columns: dict[str, None] = {}
        self.is_closed = False
        self._rejects = rejects
        self._progress = progress
        self._lock = Lock()
        self._n_done = 0
        self._n_empty_lines = Counter[str]()
        self._absent_columns: dict[str, list[str]] = {}
        self._warnings: dict[tuple[str, str], str | None] = {}
        self._conventions = defaultdict[str, dict[tuple[str, bool], tuple[str, ConventionUse]]](dict)

    def add(self, chunk: ChunkStats) -> None:
        self.n_rows += chunk.n_rows
        self.n_source_rows += chunk.n_source_rows
        self.n_unlabelled += chunk.n_unlabelled
        self.n_blank += chunk.n_blank
        if chunk.n_rows:  # empty lines count only if a row follows them
            self.n_blank += self._n_empty_lines.pop(chunk.file, 0)
            self._note_rows(chunk)
        self._n_empty_lines[chunk.file] += chunk.n_trailing_empty_lines
        self.unseen.update(chunk.unseen)
        self.extra_columns |= dict.fromkeys(chunk.extra_columns)
        for column, message in chunk.column_warnings.items():
            self._warnings.setdefault(("column", column), message)
        for use in chunk.conventions:
            self._check_convention(use, chunk.file)
        if self._rejects and (chunk.bad_rows or not self._rejects.n_parts):
            rows = [(row.file, row.number, row.column, row.problem, row.text) for row in chunk.bad_rows]
            self._rejects.write(self._rejects.format.render(pl.DataFrame(rows, _REJECT_COLUMNS, orient="row")))

    def _note_rows(self, chunk: ChunkStats) -> None:
        """Update each file's first-row and last-row warnings, and the columns that none of its rows has had so far."""
        self._warnings.setdefault(("first row", chunk.file), chunk.first_row_warning)
        self._warnings["last row", chunk.file] = chunk.last_row_warning
        for file in chunk.joined_files or [chunk.file]:
            absent_so_far = self._absent_columns.get(file, chunk.absent_columns)
            self._absent_columns[file] = [name for name in absent_so_far if name in chunk.absent_columns]

    def _check_convention(self, use: ConventionUse, file: str) -> None:
        """Raise an error if a column was read by two conventions.

        Two different files may differ, provided that neither convention was used on ambiguous cells alone.
        """
        earlier_uses = self._conventions[use.column]
        for earlier_file, earlier in earlier_uses.values():
            if earlier.name != use.name and (earlier_file == file or not (earlier.is_certain and use.is_certain)):
                conflicting, other = (use, earlier) if use.is_certain else (earlier, use)
                column_type = ColumnType.DATE if use.name in DATE_ORDERS else ColumnType.NUMBER
                problem = (
                    f"{quote(conflicting.cell)} {written_as(conflicting.name)}, "
                    f"but {quote(other.cell)} ({other.location}) was read as if it {written_as(other.name)}. "
                    f"Correct it, or pass {convention_options(column_type)}."
                )
                raise DataError(problem, use.column, place=conflicting.location)
        earlier_uses[use.name, use.is_certain] = file, use

    def advance(self, n_rows: int, fraction: float | None) -> None:
        """Report progress, from any thread. Once reading has ended or failed, raise an error to stop that thread."""
        if self.is_closed:
            raise InterruptedError
        with self._lock:
            self._n_done += n_rows
            self.fraction_done += fraction or 0
            if self._progress:
                self._progress(f"{self._n_done:,} rows", None if fraction is None else self.fraction_done)

    def warnings(self) -> list[str]:
        """Return all the warnings about columns, and the first few about individual files."""
        messages = [message for (topic, _), message in self._warnings.items() if message and topic == "column"]
        about_files = [message for (topic, _), message in self._warnings.items() if message and topic != "column"]
        about_files += [
            f"{file}: no row has the column(s) {listing(names)}, so their values count as missing."
            for file, names in self._absent_columns.items()
            if names
        ]
        if len(about_files) > MAX_FILE_WARNINGS:
            n_more = len(about_files) - MAX_FILE_WARNINGS
            about_files[MAX_FILE_WARNINGS:] = [f"There are {n_more:,} more such warnings about other files."]
        return messages + about_files


@contextmanager
def collecting_stats(files: Files, target: str | None, progress: Progress | None) -> Iterator[ReadStats]:
    """Yield a `ReadStats` for one pass over a table, and warn at the end of any rows that were not used."""
    name = files.name
    rejects_path = files.scan.rejects
    with ExitStack() as stack:
        rejects = stack.enter_context(writing(rejects_path, Format.of(rejects_path))) if rejects_path else None
        stats = ReadStats(rejects, progress)
        stack.callback(setattr, stats, "is_closed", True)
        yield stats
        n_rejected = rejects.n_rows if rejects else 0
        if not (stats.n_rows or stats.n_unlabelled or n_rejected):
            raise DataError("the file is empty: it has column names, but no rows.", place=name)
    if n_rejected:
        warnings.warn(f"{name}: set {n_rejected:,} row(s) aside in {rejects_path}.", DataWarning, stacklevel=3)
    if not stats.n_rows:
        raise DataError("has no label in any row." if stats.n_unlabelled else "no row is left.", target, place=name)
    messages = stats.warnings()
    if stats.n_unlabelled:
        messages.append(f"{name}: left out {stats.n_unlabelled:,} row(s) with no value in {quote(target)}.")
    # Without this warning, predictions that are joined to the input by position would be misaligned unnoticed.
    if stats.n_blank and target is None:
        messages.append(f"{name}: skipped {stats.n_blank:,} blank row(s).")
    for message in messages:
        warnings.warn(message, DataWarning, stacklevel=3)
    warn_of_unseen(stats.unseen)
