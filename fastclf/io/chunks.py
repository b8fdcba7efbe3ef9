"""The types that the readers of all file formats share.

A `Reader` yields a file as a series of `Block`s, each of which holds whole rows that are not parsed yet. Splitting a
block gives a `Chunk`, which holds the same rows as a data frame of cells.
"""

import csv
import io
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from fastclf.core.arrays import Booleans, Integers
from fastclf.data.scan import ReadOptions
from fastclf.data.source_rows import LineIndex, TableIndex
from fastclf.errors import DataError

CHUNK_CELLS = 1 << 21
"""The approximate limit on the cells in a chunk, or in the results that are computed from it."""

CHUNK_BYTES = 1 << 25
"""The approximate limit on the decoded size of a chunk of Parquet or Arrow."""

WIDE_COLUMNS = 4096
"""A table with more columns than this gets proportionally larger chunks."""

MAX_CHUNK_SCALE = 4
"""The largest factor by which the chunks of a wide table grow."""

MAX_SMALL_FILE_SIZE = 0.25
"""A file up to this size, as a fraction of a chunk, may be joined with other small files."""


class EmptyFileError(DataError):
    """A file has neither rows nor column names. If it is one of several files, it is skipped."""


class IrregularFilesError(DataError):
    """Small files that were joined must be read one by one after all. A user never sees this error."""

    def __init__(self, problem: str = "The files cannot be read as one.", *details: Any) -> None:
        super().__init__(problem, *details)


class Span(NamedTuple):
    """A part of a file that can be read on its own: a range of bytes of text, or of row groups or record batches."""

    start: int
    stop: int
    lines_before: int = 0
    """The number of lines that precede it, or of rows in Parquet and Arrow."""


class ReadRequest(NamedTuple):
    """The arguments that every reader takes."""

    wanted: Sequence[str]
    """Column names that the header should hold. They help to find the header, the separator and the sheet."""
    options: ReadOptions
    span: Span | None = None
    """The part of the file to read, or None for all of it."""
    result_width: int = 1
    """The number of values that will be computed for each row. Wide results make chunks shorter."""

    def max_rows(self, width: int) -> int:
        """Return the largest number of rows in a chunk of a table with `width` columns."""
        return max(1, int(chunk_scale(width) * CHUNK_CELLS) // max(width, self.result_width, 1))


def chunk_scale(width: int) -> float:
    """Return the factor by which the chunks of a table with `width` columns are larger than usual.

    Each column of each chunk has a fixed cost, so a wide table is faster to read in fewer chunks.
    """
    return min(max(1, width / WIDE_COLUMNS), MAX_CHUNK_SCALE)


@dataclass(frozen=True)
class Locations:
    """The file and the line or row number that each row of a chunk came from."""

    file: str
    unit: str
    """What `numbers` count: "line" or "row"."""
    numbers: Integers
    joined_files: Sequence[str] = ()
    """All the files, if the rows come from several. `file` is then the first."""
    file_indices: Integers | None = None
    """For each row, the index of its file in `joined_files`."""

    @classmethod
    def of_joined(cls, files: Sequence["SmallFile"], unit: str) -> "Locations":
        """Return the locations of all the rows of some small files, in order."""
        names = [file.name for file in files]
        numbers = np.concatenate([np.arange(file.first_number, file.first_number + file.n_rows) for file in files])
        return cls(names[0], unit, numbers, names, np.arange(len(files)).repeat([file.n_rows for file in files]))

    def __call__(self, row: int) -> str:
        """Return a row's location as a message shows it, such as ``data.csv, line 7``."""
        file = self.file if self.file_indices is None else self.joined_files[self.file_indices[row]]
        return f"{file}, {self.unit} {self.numbers[row]}"

    @property
    def file_rows(self) -> list[range]:
        """The range of rows that came from each file."""
        starts = [] if self.file_indices is None else (np.flatnonzero(np.diff(self.file_indices)) + 1).tolist()
        return [range(*ends) for ends in pairwise([0, *starts, len(self)])]

    def index(self, source_rows: Integers) -> Callable[[int], str]:
        """Return a function from a source row's number to its location. It takes little memory."""
        indices = [
            LineIndex.of(file, self.unit, source_rows[: len(rows)], self.numbers[rows.start : rows.stop])
            for file, rows in zip(self.joined_files or [self.file], self.file_rows, strict=True)
        ]
        return TableIndex([rows.start for rows in self.file_rows], list(indices)) if self.joined_files else indices[0]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | Integers) -> "Locations":
        file_indices = None if self.file_indices is None else self.file_indices[rows]
        return replace(self, numbers=self.numbers[rows], file_indices=file_indices)


class BadRow(NamedTuple):
    """A row that cannot be used, with its location, the reason and its text."""

    file: str
    unit: str
    number: int
    column: str | None
    problem: str
    text: str


@dataclass(frozen=True)
class Chunk:
    """Some rows of one file, or of several joined small files, as a data frame of cells."""

    cells: pl.DataFrame
    locations: Locations
    separator: str | None = None
    """The separator, if the file is delimited text with two columns or more."""
    bad_rows: Sequence[BadRow] = ()
    """The rows that could not be split into cells."""
    blank_rows: Sequence[int] = ()
    """The line numbers of rows whose cells are all empty. They are not in `cells`, but count as rows of the file."""
    empty_lines: Sequence[int] = ()
    """The numbers of the empty lines, which do not count as rows."""
    typed_columns: frozenset[str] = frozenset()
    """The columns whose file format distinguishes strings from numbers and from missing values."""
    typed_numbers: Mapping[str, Booleans] = field(default_factory=dict)
    """By column, a mask of the text cells that the file stored as numbers, to which no decimal mark applies."""
    list_columns: frozenset[str] = frozenset()
    """The columns whose text stands for JSON arrays."""
    absent_columns: Sequence[str] = ()
    """The table's columns that no row of this chunk has, as JSON allows. They are filled with missing values."""
    dictionaries: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """The values of each dictionary-encoded column, whose cells are indices. See `ColumnTypeHints.categories`."""
    declared_orders: Mapping[str, Any] = field(default_factory=dict)
    """The levels of each ordered categorical column, in their order, as an Arrow array."""
    arrow_columns: Mapping[str, Any] = field(default_factory=dict)
    """The columns of `Columns.kept` as a Parquet or Arrow file has them. Polars lacks some of their types."""

    @cached_property
    def columns(self) -> Mapping[str, pl.Series]:
        """The cells by column name. A lookup here is faster than one in the Polars frame."""
        return dict(zip(self.cells.columns, self.cells.get_columns(), strict=True))

    @property
    def n_source_rows(self) -> int:
        """The number of rows in this part of the file, including the bad and the blank rows."""
        return self.cells.height + len(self.bad_rows) + len(self.blank_rows)

    @property
    def source_rows(self) -> Integers:
        """Each row's index among those of this part of the file, with the bad and the blank rows counted."""
        indices = np.arange(self.cells.height)
        left_out = sorted([*self.blank_rows, *(row.number for row in self.bad_rows)])
        return indices + np.searchsorted(left_out, self.locations.numbers) if left_out else indices

    def renamed(self, names: Mapping[str, str]) -> "Chunk":
        """Return the chunk with its columns renamed by a mapping from old names to new ones."""
        return replace(
            self,
            cells=self.cells.rename(names, strict=False),
            typed_columns=frozenset(names.get(name, name) for name in self.typed_columns),
            typed_numbers={names.get(name, name): rows for name, rows in self.typed_numbers.items()},
            list_columns=frozenset(names.get(name, name) for name in self.list_columns),
            dictionaries={names.get(name, name): values for name, values in self.dictionaries.items()},
            declared_orders={names.get(name, name): levels for name, levels in self.declared_orders.items()},
            arrow_columns={names.get(name, name): array for name, array in self.arrow_columns.items()},
        )

    def take(self, rows: Integers) -> "Chunk":
        """Return the cells of some rows, and their locations."""
        arrow_columns = {name: column.take(rows) for name, column in self.arrow_columns.items()}
        return Chunk(self.cells[rows], self.locations[rows], arrow_columns=arrow_columns)

    def bad_row(self, row: int, column: str, problem: str) -> BadRow:
        """Return a `BadRow` for one of the rows, with its cells written out as delimited text."""
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator or ",").writerow(self.cells.row(row))
        return BadRow(
            file=self.locations.file,
            unit=self.locations.unit,
            number=int(self.locations.numbers[row]),
            column=column,
            problem=problem,
            text=text.getvalue().removesuffix("\r\n"),
        )


class Columns(NamedTuple):
    """How the caller will use the columns, so that a reader can skip some and preserve others exactly."""

    skipped: Collection[str] = ()
    """The columns that are not needed. A chunk of Parquet or Arrow may lack them."""
    kept: Collection[str] = ()
    """The columns that will be copied to the output."""


ALL_COLUMNS = Columns()


class ColumnTypeHints(NamedTuple):
    """What the first rows have shown of the columns. A reader may use it to save work."""

    number_types: Mapping[str, type[pl.DataType]] = {}
    """Text columns that the reader may return as numbers of these types, if every cell fits."""
    categories: Collection[str] = ()
    """String columns that the reader may return as indices into a dictionary."""


NO_HINTS = ColumnTypeHints()


class Split(Protocol):
    """A function that splits one block into cells."""

    def __call__(self, hints: ColumnTypeHints = ...) -> Chunk: ...


class SmallFile(NamedTuple):
    """All the rows of a small file, which may be split into cells together with those of other files."""

    name: str
    content: Any
    """The rows, as bytes of text or as an Arrow record batch."""
    first_number: int
    """The line number or row number of the first row."""
    n_rows: int
    size: float
    """The size as a fraction of a chunk."""
    layout: Hashable
    """A key that is equal for files that `split_joined` can take together."""
    split_joined: Callable[[Sequence["SmallFile"], ColumnTypeHints], Chunk]


class Block(NamedTuple):
    """Some whole rows of a file, not yet split into cells. One thread reads a file, but any may split a block."""

    split: Split
    fraction: float | None
    """The fraction of the whole input that the block holds, or None if that is unknown, as for a pipe."""
    small_file: SmallFile | None = None
    """Set if the block is a whole file that is small enough to be joined with others."""
    parts: Sequence["Block"] = ()
    """The blocks of the single files, if this block joins several small files."""

    def then(self, change: Callable[[Chunk], Chunk], layout: Hashable) -> "Block":
        """Return a block that applies `change` to its chunk after splitting.

        Small files with an equal `layout` may be joined, so they must need the same change.
        """
        changed = self._replace(split=lambda hints=NO_HINTS: change(self.split(hints)))
        if (file := self.small_file) is None:
            return changed

        def split_joined(files: Sequence[SmallFile], hints: ColumnTypeHints) -> Chunk:
            return change(file.split_joined(files, hints))

        return changed._replace(small_file=file._replace(layout=(file.layout, layout), split_joined=split_joined))

    @classmethod
    def of(cls, chunk: Chunk, fraction: float | None, parts: Sequence["Block"] = ()) -> "Block":
        """Return a block that has been split already."""
        return cls(lambda hints=NO_HINTS: chunk, fraction, parts=parts)


class Reader(NamedTuple):
    """One open file. Either its blocks or its spans can be read, once."""

    names: Sequence[str]
    blocks: Callable[[Columns], Iterator[Block]]
    spans: Callable[[int], Sequence[Span | None]] = lambda n_bytes: [None]
    """Cuts the file into spans of about the given number of bytes. None stands for the whole file."""
    omits_missing_values: bool = False
    """Whether a chunk may lack a column, whose values are then all missing."""
    has_names: bool = True
    """False if the format has no names for its columns, so that a model may match them by position."""
