"""What the reader of any format gives: pieces of a file, each of which parses to a chunk of rows."""

import codecs
import csv
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import polars as pl

from fastclf.arrays import Integers
from fastclf.errors import DataError, ParameterError, quote

CHUNK_CELLS = 1 << 21
"""A chunk has about so many cells at most, counting those of its results."""


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always say for itself."""

    encoding: str = "utf-8"
    quoted: bool = True
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    rename_duplicates: bool = False


def checked_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
        codecs.getincrementaldecoder(encoding)
    except (LookupError, UnicodeError):
        raise ParameterError(f"{quote(encoding)} is not an encoding. Try cp1252, latin-1 or utf-16.") from None
    return encoding


class Span(NamedTuple):
    """Part of a file: bytes of text, or else groups of rows."""

    start: int
    stop: int
    lines_before: int = 0


class Ask(NamedTuple):
    """What a reader is told."""

    wanted: Sequence[str]
    """Names that the header is known to hold."""
    dialect: Dialect
    span: Span | None = None
    result_width: int = 1
    """How many cells will be made for each row."""

    def most_rows(self, width: int) -> int:
        return max(1, CHUNK_CELLS // max(width, self.result_width, 1))


@dataclass(frozen=True)
class Places:
    """Where some rows are in their file."""

    file: str
    unit: str
    """Whether `numbers` count lines or rows."""
    numbers: Integers

    def __call__(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.numbers[row]}"

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | Integers) -> "Places":
        return replace(self, numbers=self.numbers[rows])


@contextmanager
def placing(whole: str, place: Callable[[int], str] | None = None) -> Iterator[None]:
    """Give any `DataError` in the block the place of its row, or else the name of the whole."""
    try:
        yield
    except DataError as error:
        if error.place is not None:
            raise
        raise error.at(whole if place is None or error.row is None else place(error.row)) from None


class Fault(NamedTuple):
    """A row that cannot be used."""

    file: str
    unit: str
    number: int
    column: str | None
    problem: str
    text: str


@dataclass(frozen=True)
class Chunk:
    """Some rows of one file."""

    frame: pl.DataFrame
    places: Places
    separator: str | None = None
    """Of delimited text."""
    faults: Sequence[Fault] = ()
    """Of the rows that could not be split into cells, and so are not in the frame."""
    n_blank: int = 0
    """How many blank rows were left out from above the last."""

    def __getitem__(self, rows: Integers) -> "Chunk":
        return replace(self, frame=self.frame[rows], places=self.places[rows])

    def fault(self, row: int, column: str, problem: str) -> Fault:
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator or ",").writerow(self.frame.row(row))
        file, unit, number = self.places.file, self.places.unit, int(self.places.numbers[row])
        return Fault(file, unit, number, column, problem, text.getvalue().removesuffix("\r\n"))


Hints = Mapping[str, type[pl.DataType]]
"""Types that some columns of text probably have. A parser may give those, if every cell fits."""

NO_HINTS: Hints = {}


class Parse(Protocol):
    def __call__(self, hints: Hints = ...) -> Chunk: ...


def parsed(chunk: Chunk) -> Parse:
    return lambda hints=NO_HINTS: chunk


class Piece(NamedTuple):
    """Reading a file takes one thread, but any thread may parse a piece."""

    parse: Parse
    share: float | None
    """Of the whole input; None from a pipe."""


class Reader(NamedTuple):
    """One open file. Either its pieces or its spans can be read, once."""

    names: Sequence[str]
    pieces: Iterator[Piece]
    spans: Callable[[int], Sequence[Span | None]] = lambda n_bytes: [None]
    """Cuts it into parts of about so many bytes, which can be read apart. None is all of it."""
    typed: frozenset[str] = frozenset()
    """The columns whose format tells text from numbers and from gaps."""
    omits_gaps: bool = False
    """Whether a column that a chunk lacks is all gaps."""
