"""CSV and its kin, as chunks of text cells.

Polars parses each block. Python's `csv` module reads only to find the header, and the rows of the wrong
width in a block that has some.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fastclf.errors import DataError
from fastclf.io import header, lines
from fastclf.io.chunks import NO_HINTS, Ask, Chunk, Fault, Hints, Places, Reader
from fastclf.io.lines import QUOTE_PROBLEM, Lines, count

SEPARATORS = ",;\t|"


def read_delimited(text: Lines, ask: Ask) -> Reader:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * lines.LONGEST_ROW))
    head, quoted = _head(text), ask.dialect.quoted
    candidates = {
        separator: header.best_header(rows, ask.wanted)
        for separator in SEPARATORS
        if (rows := [(last, cells) for _, last, cells in _records(head, separator, quoted) if _is_filled(cells)])
    }
    separator = max(candidates, key=lambda separator: candidates[separator][:-1])
    best = candidates[separator]
    names = header.column_names(best.names, ask.dialect.rename_duplicates, text.place(best.line))
    text.skip(best.line)
    # Below a header of ours, Polars does not take a block's first row, or its first bytes, as a sign of anything.
    first = separator.join(f"c{j}" for j in range(len(names))).encode() + b"\n"
    pieces = text.pieces(_Parser(text, best.names, names, separator, quoted).chunk, len(names), quoted, first)
    return Reader(names, pieces, partial(text.spans, quoted=quoted))


def _head(text: Lines) -> list[str]:
    head, filled = list[str](), 0
    for line in text.head():
        if "\0" in line:
            raise DataError(
                "there is a NUL byte, so this is not a table that fastclf reads. If it is text, pass --encoding.",
                place=text.place(len(head) + 1),
            )
        head.append(line)
        if (filled := filled + bool(re.search(rf'[^{SEPARATORS}"\s]', line))) == header.HEADER_ROWS:
            break
    if not filled:
        raise DataError("the file is empty.", place=text.name)
    return head


def _is_filled(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def _records(text: Iterable[str], separator: str, quoted: bool) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, last line and cells of each row. Lines count from 1."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader, first = csv.reader(text, delimiter=separator, quoting=quoting, skipinitialspace=True), 1
    for cells in reader:
        yield first, reader.line_num, cells
        first = reader.line_num + 1


@dataclass(frozen=True)
class _Parser:
    text: Lines
    header: Sequence[str]
    names: Sequence[str]
    """The same, each made its own."""
    separator: str
    quoted: bool

    def chunk(self, block: bytes, lines_before: int, hints: Hints) -> Chunk:
        """The block's first line is a header."""
        has_quotes, faults, lines_before = self.quoted and b'"' in block, list[Fault](), lines_before - 1
        frame = self._split(block, has_quotes, hints)
        if frame is None and hints:
            frame = self._split(block, has_quotes)
        if has_quotes and (frame is None or self._has_padded_quotes(frame)):
            block = self._unpadded(block)
            frame = self._split(block, has_quotes)
        if frame is None or self._may_have_short_rows(frame, block, has_quotes):
            block, faults = self._without_ragged_rows(block, lines_before)
            frame = self._split(block, has_quotes)
        if frame is None:
            raise self._quote_error(block, lines_before)

        numbers = np.arange(frame.height) + (lines_before + 2)
        if has_quotes and count(block, b"\n") != frame.height + 1:
            numbers[1:] += self._in_cells(frame, "\n").to_numpy()[:-1].cumsum(dtype=np.int64)
        frame.columns = list(self.names)
        blank, repeats = self._rows_without_data(frame)
        kept = np.delete(np.arange(frame.height), [*blank, *repeats]) if blank or repeats else None
        chunk = Chunk(frame, Places(self.text.name, "line", numbers), self.separator, faults)
        if kept is None:
            return chunk
        above_last = {int(numbers[row]) for row in blank if len(kept) and row < kept[-1]}
        return replace(chunk[kept], n_blank=len(above_last - {fault.number for fault in faults}))

    def _rows_without_data(self, frame: pl.DataFrame) -> tuple[list[int], list[int]]:
        """The blank ones, and those that repeat the header, as joined files do. Their last cell gives most away."""
        last = frame.to_series(frame.width - 1)  # text that sorts before "!" is empty, or starts with a space
        suspect = (
            ((last < "!") | (last == self.header[-1])).fill_null(True) if last.dtype == pl.String else last.is_null()
        )
        if not suspect.any():
            return [], []
        rows = suspect.arg_true()
        cells = (
            pl.concat([column.cast(pl.String) for column in frame[rows]])
            .str.strip_chars(" \t\r\n\xa0\ufeff")
            .fill_null("")
        )
        header = pl.Series(self.header).gather(np.arange(frame.width).repeat(len(rows)))
        blank, repeats = ((cells == other).to_numpy().reshape(frame.width, -1).all(axis=0) for other in ("", header))
        return rows.to_numpy()[blank].tolist(), rows.to_numpy()[repeats].tolist() if frame.width > 1 else []

    def _split(self, block: bytes, has_quotes: bool, hints: Hints = NO_HINTS) -> pl.DataFrame | None:
        """A row for each record, blank or short ones too. None if Polars refuses the block."""
        schema = {f"c{j}": hints.get(name, pl.String) for j, name in enumerate(self.names)}
        try:
            return pl.read_csv(block, separator=self.separator, quote_char='"' if has_quotes else None, schema=schema)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None

    @staticmethod
    def _has_padded_quotes(frame: pl.DataFrame) -> bool:
        return frame.select(pl.any_horizontal(False, pl.col(pl.String).str.starts_with(" ").any())).item()

    def _unpadded(self, block: bytes) -> bytes:
        """Without spaces around quoted cells, as Polars would take their quotes for text."""
        edge = re.escape(self.separator).encode()
        return re.sub(rb'(?m)(^|%b) *+("[^"]*+(?:""[^"]*+)*+") *+(?=%b|$)' % (edge, edge), rb"\1\2", block)

    @staticmethod
    def _in_cells(frame: pl.DataFrame, character: str) -> pl.Series:
        counts = pl.col(pl.String).str.count_matches(character, literal=True)
        return frame.select(pl.sum_horizontal(pl.zeros(frame.height, pl.UInt32), counts)).to_series()

    def _may_have_short_rows(self, frame: pl.DataFrame, block: bytes, has_quotes: bool) -> bool:
        """Polars pads a short row with nulls. The separators then fall short too."""
        if not frame.to_series(frame.width - 1).has_nulls():
            return False
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        n_empty = np.count_nonzero(np.diff(ends, prepend=-1) == 1) if len(ends) == frame.height + 1 else 0
        in_cells = int(self._in_cells(frame, self.separator).sum()) if has_quotes else 0
        return bool(
            count(block, self.separator.encode()) != (frame.height + 1 - n_empty) * (frame.width - 1) + in_cells
        )

    def _without_ragged_rows(self, block: bytes, lines_before: int) -> tuple[bytes, list[Fault]]:
        """Their lines stay, empty, so that the others keep their numbers."""
        text, faults = io.StringIO(self.text.decoded(block, lines_before), newline="\n").readlines(), []
        for first, last, cells in _records([line.replace("\r", " ") for line in text], self.separator, self.quoted):
            if len(cells) == len(self.names):
                continue
            row = "".join(text[first - 1 : last]).rstrip("\n")
            if self.quoted and (row.count('"') % 2 or last > first):  # it may have swallowed good rows
                raise DataError(QUOTE_PROBLEM, place=self.text.place(lines_before + first))
            if _is_filled(cells):
                problem = f"the row has {len(cells)} cell(s), but the header has {len(self.names)}."
                faults.append(Fault(self.text.name, "line", lines_before + first, None, problem, row))
            text[first - 1] = "\n"
        return "".join(text).encode(), faults

    def _quote_error(self, block: bytes, lines_before: int) -> DataError:
        edge = re.escape(self.separator).encode()
        cell = rb'(?:"[^"]*+(?:""[^"]*+)*+"|[^"%b\n]*+)' % edge
        good = re.match(rb"(?:%b(?:%b%b)*+\n)*+" % (cell, edge, cell), block)
        return DataError(QUOTE_PROBLEM, place=self.text.place(lines_before + 1 + (good[0].count(b"\n") if good else 0)))
