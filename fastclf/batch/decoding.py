"""From a chunk's cells to typed columns. The first rows of a table settle how, for all its chunks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from fastclf.data.values import Kind
from fastclf.errors import DataError, quote
from fastclf.io import cells
from fastclf.io.cells import DATES, NUMBERS, Vocabulary, Ways
from fastclf.io.chunks import Chunk, Fault, Piece, placing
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
    unseen: Counter[str] = field(default_factory=Counter)


class Decoded(NamedTuple):
    """Without the rows that have a fault or no target."""

    chunk: Chunk
    typed: pl.DataFrame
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
    _vocabularies: defaultdict[str, Vocabulary] = field(default_factory=lambda: defaultdict(Vocabulary))

    @classmethod
    def settle(
        cls, files: Files, header: Header, pieces: Iterator[Piece], kinds: Mapping[str, Kind | None], target: str | None
    ) -> tuple["Decoder", Iterator[Piece]]:
        """Find the kinds that are None, and how numbers and dates are written. The pieces come back unused."""
        head: list[tuple[Chunk, float | None]] = []
        while sum(chunk.frame.height for chunk, _ in head) < HEAD_ROWS and (piece := next(pieces, None)):
            head.append((piece.parse(), piece.share))
        inferred, found = frozenset(name for name in kinds if kinds[name] is None), dict(kinds)
        for name in inferred:
            if text := [column for chunk, _ in head if (column := chunk.frame[name]).dtype == pl.String]:
                found[name] = _kind_of(pl.concat(text), header.is_typed)
        ways = Ways(files.dialect.decimal, files.dialect.dates)
        decoder = cls(header, found, ways, target, files.rejects is not None, inferred)
        for chunk, _ in head:
            with suppress(DataError):  # a later chunk may settle what this one leaves in doubt
                decoder.ways = decoder._values(chunk, decoder._text_kinds(chunk.frame))[1]
        again = [Piece(partial(lambda chunk: chunk, chunk), share) for chunk, share in head]
        return decoder, chain(again, pieces)

    def _text_kinds(self, frame: pl.DataFrame) -> dict[Kind, list[str]]:
        names, schema = defaultdict(list), frame.schema
        for name, kind in self.kinds.items():
            if schema[name] == pl.String:
                names[kind or _kind_of(frame[name], self.header.is_typed) or Kind.NUMBER].append(name)
            elif schema[name] in (pl.Categorical, pl.Enum):
                names[kind or Kind.CATEGORY].append(name)
        return names

    def _values(self, chunk: Chunk, text: Mapping[Kind, list[str]]) -> tuple[list[pl.Series], Ways]:
        number_cells, date_cells = (_text(chunk.frame, text[kind]) for kind in (Kind.NUMBER, Kind.DATE))
        numbers, decimal = cells.read_numbers(number_cells, self.ways.decimal, doubts_points=chunk.separator == ";")
        dates, order = DATES.read(date_cells.get_columns(), self.ways.dates)
        return numbers + dates, Ways(decimal, order)

    def decode(self, chunk: Chunk) -> Decoded:
        frame, text = chunk.frame, self._text_kinds(chunk.frame)
        with placing(chunk.places.file, chunk.places):
            values, ways = self._values(chunk, text)
        read = {column.name: column for column in values}
        read |= {c.name: self._vocabularies[c.name].read(c) for c in _text(frame, text[Kind.CATEGORY])}
        typed = pl.DataFrame([read[name] if name in read else frame[name] for name in self.kinds])

        wrong = self._wrong_cells(frame, typed, values)
        unlabelled = np.empty(0, np.int64)
        if self.target is not None:
            labels = typed[self.target]
            unlabelled = (labels.fill_nan(None) if labels.dtype.is_float() else labels).is_null().arg_true().to_numpy()
            unlabelled = np.setdiff1d(unlabelled, wrong.get(self.target, []))
        faults, faulty = self._faults(chunk, typed, {name: np.setdiff1d(wrong[name], unlabelled) for name in wrong})

        place = chunk.places(0) if frame.height else chunk.places.file
        strays = [name for name in frame.columns if name not in self.header.positions]
        if len(unlabelled) or faulty:
            kept = np.delete(np.arange(frame.height), [*unlabelled, *faulty])
            chunk, typed = chunk[kept], typed[kept]
        return Decoded(chunk, typed, Notes(place, ways, typed.height, len(unlabelled), faults, strays))

    @staticmethod
    def _wrong_cells(frame: pl.DataFrame, typed: pl.DataFrame, values: list[pl.Series]) -> dict[str, np.ndarray]:
        """By column, the rows whose cell is not a gap, and yet gave no finite value."""
        wrong = {}
        for column in values:
            if column.null_count() > frame[column.name].null_count():
                rows = column.is_null().arg_true()
                wrong[column.name] = rows.filter(
                    cells.filled(frame[column.name].gather(rows).cast(pl.String))
                ).to_numpy()
        for column in typed.select(pl.selectors.float().is_infinite()):
            if column.any():
                wrong[column.name] = np.union1d(wrong.get(column.name, np.empty(0, np.int64)), column.arg_true())
        return wrong

    def _faults(
        self, chunk: Chunk, typed: pl.DataFrame, wrong: Mapping[str, np.ndarray]
    ) -> tuple[list[Fault], list[int]]:
        """All the chunk's, in order, and the rows of its frame that have one."""
        columns = {
            int(row): name for name in reversed(list(wrong)) for row in wrong[name][: None if self.sets_aside else 1]
        }
        problems, faults = dict[tuple[str, object], str](), list(chunk.faults)
        for row, name in columns.items():
            if (key := (name, chunk.frame[name][row])) not in problems:
                convention = DATES if typed[name].dtype == pl.Datetime else NUMBERS
                is_infinite = typed[name][row] is not None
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


def _text(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return pl.DataFrame(
        [column if (column := frame[name]).dtype == pl.String else column.cast(pl.String) for name in names]
    )


def _kind_of(text: pl.Series, is_typed: bool) -> Kind | None:
    """Where a format has numbers, digits that were saved as text were meant as text."""
    kind = cells.kind_of(text)
    return Kind.CATEGORY if is_typed and kind is Kind.NUMBER and text.str.contains(r"^\d+$").all() else kind
