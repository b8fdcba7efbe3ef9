"""What the reader of any format gives: blocks of a file, each of which splits into a chunk of cells."""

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
"""A chunk has about so many cells at most, counting those of its results."""

CHUNK_BYTES = 1 << 25
"""A chunk of Parquet or Arrow has about so many bytes at most, once it is decoded."""

WIDE_COLUMNS, MAX_CHUNK_SCALE = 4096, 4

MAX_SMALL_FILE_SIZE = 0.25
"""As a fraction of a chunk."""


class EmptyFileError(DataError):
    """A file has neither rows nor column names. Among other files, it is skipped."""


class IrregularFilesError(DataError):
    """Small files that were joined must be read one by one after all. A user never sees this error."""

    def __init__(self, problem: str = "The files cannot be read as one.", *details: Any) -> None:
        super().__init__(problem, *details)


class Span(NamedTuple):
    """Part of a file: bytes of text, or else groups of rows."""

    start: int
    stop: int
    lines_before: int = 0


class ReadRequest(NamedTuple):
    """What a reader is told."""

    wanted: Sequence[str]
    """Names that the header is known to hold."""
    options: ReadOptions
    span: Span | None = None
    result_width: int = 1
    """How many cells will be made for each row."""

    def max_rows(self, width: int) -> int:
        return max(1, int(chunk_scale(width) * CHUNK_CELLS) // max(width, self.result_width, 1))


def chunk_scale(width: int) -> float:
    """Return how many times larger than usual the chunks of a table are. Each column of each chunk takes time."""
    return min(max(1, width / WIDE_COLUMNS), MAX_CHUNK_SCALE)


@dataclass(frozen=True)
class Locations:
    """Where some rows are in their file."""

    file: str
    unit: str
    """Whether `numbers` count lines or rows."""
    numbers: Integers
    joined_files: Sequence[str] = ()
    """All the files, if the rows come from several. `file` is then the first."""
    file_indices: Integers | None = None
    """Each row's index among those."""

    @classmethod
    def of_joined(cls, files: Sequence["SmallFile"], unit: str) -> "Locations":
        names = [file.name for file in files]
        numbers = np.concatenate([np.arange(file.first_number, file.first_number + file.n_rows) for file in files])
        return cls(names[0], unit, numbers, names, np.arange(len(files)).repeat([file.n_rows for file in files]))

    def __call__(self, row: int) -> str:
        file = self.file if self.file_indices is None else self.joined_files[self.file_indices[row]]
        return f"{file}, {self.unit} {self.numbers[row]}"

    @property
    def file_rows(self) -> list[range]:
        """The rows of each file."""
        starts = [] if self.file_indices is None else (np.flatnonzero(np.diff(self.file_indices)) + 1).tolist()
        return [range(*ends) for ends in pairwise([0, *starts, len(self)])]

    def index(self, source_rows: Integers) -> Callable[[int], str]:
        """Return a function from a source row's number to its location, which holds little memory."""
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
    """A row that cannot be used."""

    file: str
    unit: str
    number: int
    column: str | None
    problem: str
    text: str


@dataclass(frozen=True)
class Chunk:
    """Some rows of one file, as cells."""

    cells: pl.DataFrame
    locations: Locations
    separator: str | None = None
    """Of delimited text with two columns or more."""
    bad_rows: Sequence[BadRow] = ()
    """The rows that could not be split into cells."""
    blank_rows: Sequence[int] = ()
    """The lines of the rows whose cells are all empty. They are left out, but they are rows of the file."""
    empty_lines: Sequence[int] = ()
    """These are not rows at all."""
    typed_columns: frozenset[str] = frozenset()
    """The columns whose format tells strings from numbers and from missing values."""
    typed_numbers: Mapping[str, Booleans] = field(default_factory=dict)
    """Which text cells are numbers that JSON or a workbook has typed, so that no decimal mark can change them."""
    list_columns: frozenset[str] = frozenset()
    """The columns whose text stands for JSON arrays."""
    absent_columns: Sequence[str] = ()
    """The table's columns that no row of this chunk has, as JSON allows. They are filled with missing values."""
    dictionaries: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """The columns whose cells are indices into these lists. There are none unless `Hints.categories` allowed it."""
    arrow_columns: Mapping[str, Any] = field(default_factory=dict)
    """The columns of `Columns.kept` as a Parquet or Arrow file has them. Polars lacks some of their types."""

    @cached_property
    def columns(self) -> Mapping[str, pl.Series]:
        """The cells by column. Polars takes longer to look up each."""
        return dict(zip(self.cells.columns, self.cells.get_columns(), strict=True))

    @property
    def n_source_rows(self) -> int:
        return self.cells.height + len(self.bad_rows) + len(self.blank_rows)

    @property
    def source_rows(self) -> Integers:
        """Each row's index among those of this part of the file, with the bad and the blank rows counted."""
        indices = np.arange(self.cells.height)
        others = sorted([*self.blank_rows, *(row.number for row in self.bad_rows)])
        return indices + np.searchsorted(others, self.locations.numbers) if others else indices

    def renamed(self, names: Mapping[str, str]) -> "Chunk":
        return replace(
            self,
            cells=self.cells.rename(names, strict=False),
            typed_columns=frozenset(names.get(name, name) for name in self.typed_columns),
            typed_numbers={names.get(name, name): rows for name, rows in self.typed_numbers.items()},
            list_columns=frozenset(names.get(name, name) for name in self.list_columns),
            dictionaries={names.get(name, name): own for name, own in self.dictionaries.items()},
            arrow_columns={names.get(name, name): own for name, own in self.arrow_columns.items()},
        )

    def take(self, rows: Integers) -> "Chunk":
        """Return the cells of some rows, and their locations."""
        arrow_columns = {name: column.take(rows) for name, column in self.arrow_columns.items()}
        return Chunk(self.cells[rows], self.locations[rows], arrow_columns=arrow_columns)

    def bad_row(self, row: int, column: str, problem: str) -> BadRow:
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator or ",").writerow(self.cells.row(row))
        file, unit, number = self.locations.file, self.locations.unit, int(self.locations.numbers[row])
        return BadRow(file, unit, number, column, problem, text.getvalue().removesuffix("\r\n"))


class Columns(NamedTuple):
    """What is known of the columns before any row is read. Only Parquet and Arrow files can make use of it."""

    skipped: Collection[str] = ()
    """These are not needed, and a chunk may lack them."""
    kept: Collection[str] = ()
    """These will be copied to the output."""


ALL_COLUMNS = Columns()


class Hints(NamedTuple):
    """What the first rows have shown of the columns. A reader may use it to save work."""

    number_types: Mapping[str, type[pl.DataType]] = {}
    """Columns of text that may be given as numbers of these types, if every cell fits."""
    categories: Collection[str] = ()
    """Columns of strings that may be given as indices into a dictionary."""


NO_HINTS = Hints()


class Split(Protocol):
    def __call__(self, hints: Hints = ...) -> Chunk: ...


class SmallFile(NamedTuple):
    """All the rows of a file, which may be split together with those of others."""

    name: str
    content: Any
    first_number: int
    """That of its first row's line, or of the row itself."""
    n_rows: int
    size: float
    """As a fraction of a chunk."""
    layout: Hashable
    """Equal for files that `split_joined` can take together."""
    split_joined: Callable[[Sequence["SmallFile"], Hints], Chunk]


class Block(NamedTuple):
    """Some bytes of a file. Reading a file takes one thread, but any thread may split a block into cells."""

    split: Split
    fraction: float | None
    """Of the whole input; None from a pipe."""
    small_file: SmallFile | None = None
    parts: Sequence["Block"] = ()
    """The small files that it joins, if any."""

    def then(self, change: Callable[[Chunk], Chunk], layout: Hashable) -> "Block":
        """Return the block with a change to its chunk. Files with an equal `layout` must need the same change."""
        changed = self._replace(split=lambda hints=NO_HINTS: change(self.split(hints)))
        if (file := self.small_file) is None:
            return changed

        def split_joined(files: Sequence[SmallFile], hints: Hints) -> Chunk:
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
    """Cuts it into parts of about so many bytes, which can be read apart. None is all of it."""
    omits_missing_values: bool = False
    """Whether a chunk may lack a column, whose values are then all missing."""
