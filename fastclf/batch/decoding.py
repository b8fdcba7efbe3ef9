"""From a chunk's cells to typed columns. The first rows of a table settle how, for all its chunks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from fastclf.arrays import Integers
from fastclf.data.values import Factors, Kind, Values, gaps, plain
from fastclf.errors import DataError, quote
from fastclf.io import cells
from fastclf.io.cells import DATES, GAPS, NUMBERS, Read, Ways
from fastclf.io.chunks import Chunk, Fault, Hints, Piece, parsed, placing
from fastclf.io.tables import Files, Header

HEAD_ROWS = 20_000
"""The first rows are the chunks up to the one that has this row."""


@dataclass
class Notes:
    """What came of a chunk, besides its rows."""

    place: str
    ways: Ways
    n_rows: int
    """Those that were used."""
    n_unlabelled: int = 0
    faults: Sequence[Fault] = ()
    strays: Sequence[str] = ()
    """Columns that the first file lacks."""
    n_blank: int = 0
    unseen: Counter[str] = field(default_factory=Counter)


class Decoded(NamedTuple):
    """Without the rows that have a fault or no target."""

    chunk: Chunk
    typed: dict[str, Values]
    notes: Notes


@dataclass
class Decoder:
    header: Header
    kinds: Mapping[str, Kind | None]
    """The columns to read, and what their text stands for. With None, each chunk's own cells say."""
    ways: Ways
    target: str | None
    sets_aside: bool
    """Whether a fault is noted, and not raised."""
    inferred: frozenset[str]
    """The columns whose kind the user can overrule."""
    gaps: Mapping[str, Collection[str]]
    """For any category whose markers of a gap are not the usual."""
    hints: Hints = field(default_factory=dict)

    @classmethod
    def settle(
        cls,
        files: Files,
        header: Header,
        pieces: Iterator[Piece],
        kinds: Mapping[str, Kind | None],
        target: str | None,
        gaps: Mapping[str, Collection[str]],
        verbatim: Collection[str] = (),
    ) -> tuple["Decoder", Iterator[Piece]]:
        """Find the kinds that are None, and how numbers and dates are written. The pieces come back unused.

        A chunk will keep the text of the `verbatim` columns.
        """
        head: list[tuple[Chunk, float | None]] = []
        while sum(chunk.frame.height for chunk, _ in head) < HEAD_ROWS and (piece := next(pieces, None)):
            head.append((piece.parse(), piece.share))
        inferred, found = frozenset(name for name in kinds if kinds[name] is None), dict(kinds)
        for name in inferred:
            if text := [column for chunk, _ in head if (column := chunk.frame[name]).dtype == pl.String]:
                found[name] = _kind_of(pl.concat(text), name in header.typed)
        ways = Ways(files.dialect.decimal, files.dialect.dates)
        decoder = cls(header, found, ways, target, files.rejects is not None, inferred, gaps)
        for chunk, _ in head:
            with suppress(DataError):  # a later chunk may settle what this one leaves in doubt
                decoder.ways = Ways(*(read.way for read in decoder._read(chunk, decoder._text_kinds(chunk.frame))))
        if head and not decoder.sets_aside:  # a row that is set aside must keep its text
            decoder.hints = decoder._hints(head[-1][0].frame, verbatim)
        again = [Piece(parsed(chunk), share) for chunk, share in head]
        return decoder, chain(again, pieces)

    def _hints(self, frame: pl.DataFrame, verbatim: Collection[str]) -> Hints:
        """Numbers cost least if they are read as the row is split. A whole number is the same with either mark."""
        names = [name for name in self._text_kinds(frame)[Kind.NUMBER] if self.kinds[name] and name not in verbatim]
        dtype = pl.Float64 if self.ways.decimal == "point" else pl.Int64
        return {column.name: dtype for column in _text(frame, names) if cells.fits(column, dtype)}

    def _text_kinds(self, frame: pl.DataFrame) -> dict[Kind, list[str]]:
        names, schema = defaultdict(list), frame.schema
        for name, kind in self.kinds.items():
            if schema[name] == pl.String:
                names[kind or _kind_of(frame[name], name in self.header.typed) or Kind.NUMBER].append(name)
            elif schema[name] in (pl.Categorical, pl.Enum):
                names[kind or Kind.CATEGORY].append(name)
        return names

    def _read(self, chunk: Chunk, text: Mapping[Kind, list[str]]) -> tuple[Read, Read]:
        """The numbers and the dates that are text."""
        read_numbers = partial(cells.read_numbers, doubts_points=chunk.separator == ";")
        numbers = cells.read_columns(_text(chunk.frame, text[Kind.NUMBER]), read_numbers, self.ways.decimal)
        return numbers, cells.read_columns(_text(chunk.frame, text[Kind.DATE]), DATES.read, self.ways.dates)

    def _categories(self, column: pl.Series) -> Factors:
        return cells.read_categories(column, self.gaps.get(column.name, GAPS))

    def decode(self, piece: Piece) -> Decoded:
        chunk = piece.parse(self.hints)
        frame, text = chunk.frame, self._text_kinds(chunk.frame)
        with placing(chunk.places.file, chunk.places):
            numbers, dates = self._read(chunk, text)
            read: dict[str, Values] = {**numbers.values, **dates.values}
            read |= {column.name: self._categories(column) for column in _text(frame, text[Kind.CATEGORY])}
            typed = {name: read[name] if name in read else _plain(frame.get_column(name)) for name in self.kinds}

        ways, unlabelled = Ways(numbers.way, dates.way), np.empty(0, np.int64)
        wrong = _with_infinities(numbers.wrong | dates.wrong, typed)
        if self.target is not None:
            unlabelled = np.setdiff1d(np.flatnonzero(gaps(typed[self.target])), wrong.get(self.target, []))
        faults, faulty = self._faults(chunk, typed, {name: np.setdiff1d(wrong[name], unlabelled) for name in wrong})

        place = chunk.places(0) if frame.height else chunk.places.file
        strays = [name for name in frame.columns if name not in self.header.positions]
        if len(unlabelled) or faulty:
            kept = np.delete(np.arange(frame.height), [*unlabelled, *faulty])
            chunk, typed = chunk[kept], {name: column[kept] for name, column in typed.items()}
        return Decoded(
            chunk, typed, Notes(place, ways, chunk.frame.height, len(unlabelled), faults, strays, chunk.n_blank)
        )

    def _faults(
        self, chunk: Chunk, typed: Mapping[str, Any], wrong: Mapping[str, Integers]
    ) -> tuple[list[Fault], list[int]]:
        """All the chunk's, in order, and the rows of its frame that have one."""
        columns = {
            int(row): name for name in reversed(list(wrong)) for row in wrong[name][: None if self.sets_aside else 1]
        }
        problems, faults = dict[tuple[str, object], str](), list(chunk.faults)
        for row, name in columns.items():
            if (key := (name, chunk.frame[name][row])) not in problems:
                convention = DATES if typed[name].dtype.kind == "M" else NUMBERS
                is_infinite = convention is NUMBERS and np.isinf(typed[name][row])
                problems[key] = (
                    f"{key[1]} is not a finite number." if is_infinite else convention.problem(key[1].strip())
                )
            faults.append(chunk.fault(row, name, problems[key]))
        faults.sort(key=lambda fault: fault.number)
        if faults and not self.sets_aside:
            file, unit, number, column, problem, _ = faults[0]
            overrule = f"pass --categorical {quote(column)}, " if column in self.inferred else ""
            advice = f"Correct it, {overrule}or set such rows aside with --rejects FILE."
            raise DataError(f"{problem} {advice}", column, place=f"{file}, {unit} {number}")
        return faults, list(columns)


def _with_infinities(wrong: dict[str, Integers], typed: Mapping[str, Values]) -> dict[str, Integers]:
    for name, values in typed.items():
        if (
            isinstance(values, np.ndarray)
            and values.dtype.kind == "f"
            and len(rows := np.flatnonzero(np.isinf(values)))
        ):
            wrong[name] = np.union1d(wrong.get(name, rows), rows)
    return wrong


def _text(frame: pl.DataFrame, names: list[str]) -> list[pl.Series]:
    return [
        column if (column := frame.get_column(name)).dtype == pl.String else column.cast(pl.String) for name in names
    ]


def _plain(column: pl.Series) -> Values:
    return (
        column.to_numpy()
        if column.dtype.is_float() or column.dtype.is_integer()
        else plain(nw.from_native(column, series_only=True))
    )


def _kind_of(text: pl.Series, is_typed: bool) -> Kind | None:
    """Where a format has numbers, digits that were saved as text were meant as text."""
    kind = cells.kind_of(text)
    return Kind.CATEGORY if is_typed and kind is Kind.NUMBER and text.str.contains(r"^\d+$").all() else kind
