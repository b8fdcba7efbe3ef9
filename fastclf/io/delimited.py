"""Read CSV, TSV and other delimited text as chunks of text cells.

A *block* is the bytes of some whole rows, and a *chunk* is its cells.
Polars parses each block. Python's `csv` module is used only to find the header, and to find the rows
with the wrong number of cells in a block that has some.
"""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from fastclf.data.scan import WHITESPACE
from fastclf.errors import DataError
from fastclf.io import lines
from fastclf.io.chunks import NO_HINTS, BadRow, Chunk, ColumnTypeHints, Locations, Reader, ReadRequest
from fastclf.io.layout import has_nonblank_cell, infer_layout, records
from fastclf.io.lines import QUOTE_PROBLEM, Lines, count_byte
from fastclf.io.quoting import with_single_spaces


def read_delimited(text: Lines, request: ReadRequest) -> Reader:
    """Open delimited text, inferring its separator and header from the first lines."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * lines.MAX_ROW_BYTES))
    layout = infer_layout(text, request)
    quoted = request.options.quoted
    text.skip(layout.n_lines_above_rows)
    # Each block gets a dummy header, so that Polars infers nothing from the block's first row or first bytes.
    dummy_header = layout.separator.join(f"c{j}" for j in range(len(layout.names))).encode() + b"\n"
    splitter = _BlockSplitter(text, layout.header, layout.names, layout.separator, quoted)
    blocks = text.blocks(
        splitter.chunk,
        layout.names,
        quoted=quoted,
        prefix=dummy_header,
        layout=(layout.separator, tuple(layout.header)),
    )
    return Reader(layout.names, lambda columns: blocks, partial(text.spans, quoted=quoted))


@dataclass(frozen=True)
class _BlockSplitter:
    """Turns the blocks of one delimited file into chunks."""

    text: Lines
    header: Sequence[str]
    """The cells of the header, as the file has them."""
    names: Sequence[str]
    """The column names: the header's cells, with duplicate and empty ones made unique."""
    separator: str
    quoted: bool

    def chunk(self, block: bytes, lines_before: int, hints: ColumnTypeHints) -> Chunk:
        """Split a block into cells. Its first line is the dummy header."""
        if self.separator == WHITESPACE:
            block = with_single_spaces(block, self.quoted)
        has_quotes = self.quoted and b'"' in block
        bad_rows: list[BadRow] = []
        lines_before -= 1  # the dummy header is not a line of the file
        original = block
        frame = self._split(block, has_quotes, hints)
        if frame is None and hints.number_types:
            frame = self._split(block, has_quotes)
        if has_quotes and (frame is None or self._has_padded_quotes(frame)):
            block = self._without_quote_padding(block)
            frame = self._split(block, has_quotes)
        if frame is None or self._may_have_short_rows(frame, block, has_quotes):
            block, bad_rows = self._without_ragged_rows(block, lines_before)
            frame = self._split(block, has_quotes)
        if frame is None:
            raise self._quote_error(block, lines_before)

        numbers = np.arange(frame.height) + (lines_before + 2)  # the line on which each row starts
        if has_quotes and count_byte(block, b"\n") != frame.height + 1:
            numbers[1:] += self._count_in_cells(frame, "\n").to_numpy()[:-1].cumsum(dtype=np.int64)
        frame.columns = list(self.names)
        blank, repeats = self._rows_without_data(frame)
        blank_lines = sorted(set(numbers[blank].tolist()).difference(row.number for row in bad_rows))
        blank_rows, empty_lines = self._classify_blank_lines(original, blank_lines, lines_before)
        if blank or repeats:
            kept = np.delete(np.arange(frame.height), [*blank, *repeats])
            frame, numbers = frame[kept], numbers[kept]
        separator = self.separator if frame.width > 1 else None
        return Chunk(
            frame,
            Locations(self.text.name, "line", numbers),
            separator=separator,
            bad_rows=bad_rows,
            blank_rows=blank_rows,
            empty_lines=empty_lines,
        )

    def _classify_blank_lines(self, block: bytes, lines: list[int], lines_before: int) -> tuple[list[int], list[int]]:
        """Separate blank lines into rows of empty cells, which have a separator, and empty lines.

        In a file with one column, they are all rows.
        """
        if len(self.names) == 1 or not lines:
            return lines, []
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")).tolist()
        rows: list[int] = []
        empty: list[int] = []
        for line in lines:
            index = line - lines_before - 1
            has_cells = block.find(self.separator.encode(), ends[index - 1], ends[index]) >= 0
            if has_cells:
                rows.append(line)
            else:
                empty.append(line)
        return rows, empty

    def _rows_without_data(self, frame: pl.DataFrame) -> tuple[list[int], list[int]]:
        """Return the indices of the blank rows, and of the rows that repeat the header, as concatenated files do.

        The last cell rules out most rows, so only the others are compared in full.
        """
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
        repeated_headers = rows.to_numpy()[repeats].tolist() if frame.width > 1 else []
        return rows.to_numpy()[blank].tolist(), repeated_headers

    def _split(self, block: bytes, has_quotes: bool, hints: ColumnTypeHints = NO_HINTS) -> pl.DataFrame | None:
        """Parse a block into a row for each record, even a blank or short one. Return None if Polars refuses it."""
        schema = {f"c{j}": hints.number_types.get(name, pl.String) for j, name in enumerate(self.names)}
        try:
            return pl.read_csv(block, separator=self.separator, quote_char='"' if has_quotes else None, schema=schema)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None

    @staticmethod
    def _has_padded_quotes(frame: pl.DataFrame) -> bool:
        """Tell whether any cell starts with a space, which may be padding before a quote."""
        return frame.select(pl.any_horizontal(False, pl.col(pl.String).str.starts_with(" ").any())).item()

    def _without_quote_padding(self, block: bytes) -> bytes:
        """Remove the spaces around quoted cells, since Polars would otherwise take their quotes for text."""
        separator = re.escape(self.separator).encode()
        return re.sub(rb'(?m)(^|%b) *+("[^"]*+(?:""[^"]*+)*+") *+(?=%b|$)' % (separator, separator), rb"\1\2", block)

    @staticmethod
    def _count_in_cells(frame: pl.DataFrame, character: str) -> pl.Series:
        """Return how often a character occurs within the cells of each row."""
        counts = pl.col(pl.String).str.count_matches(character, literal=True)
        return frame.select(pl.sum_horizontal(pl.zeros(frame.height, pl.UInt32), counts)).to_series()

    def _may_have_short_rows(self, frame: pl.DataFrame, block: bytes, has_quotes: bool) -> bool:
        """Tell whether some row may have too few cells.

        Polars pads a short row with nulls, so it shows only in the block having too few separators.
        """
        if not frame.to_series(frame.width - 1).has_nulls():
            return False
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        n_empty = np.count_nonzero(np.diff(ends, prepend=-1) == 1) if len(ends) == frame.height + 1 else 0
        in_cells = int(self._count_in_cells(frame, self.separator).sum()) if has_quotes else 0
        return bool(
            count_byte(block, self.separator.encode()) != (frame.height + 1 - n_empty) * (frame.width - 1) + in_cells
        )

    def _without_ragged_rows(self, block: bytes, lines_before: int) -> tuple[bytes, list[BadRow]]:
        """Return the block without the rows that have the wrong number of cells, and those rows.

        Their lines are left empty, so that the other rows keep their line numbers.
        """
        text = io.StringIO(self.text.decoded(block, lines_before), newline="\n").readlines()
        bad_rows = []
        for first, last, cells in records([line.replace("\r", " ") for line in text], self.separator, self.quoted):
            if len(cells) == len(self.names):
                continue
            row = "".join(text[first - 1 : last]).rstrip("\n")
            if self.quoted and (row.count('"') % 2 or last > first):  # it may have swallowed good rows
                raise DataError(QUOTE_PROBLEM, place=self.text.location(lines_before + first))
            if has_nonblank_cell(cells):
                problem = f"the row has {len(cells)} cell(s), but the header has {len(self.names)}."
                bad_rows.append(BadRow(self.text.name, "line", lines_before + first, None, problem, row))
            text[first - 1] = "\n"
        return "".join(text).encode(), bad_rows

    def _quote_error(self, block: bytes, lines_before: int) -> DataError:
        """Return an error that points to the first line whose quoting is invalid."""
        separator = re.escape(self.separator).encode()
        cell = rb'(?:"[^"]*+(?:""[^"]*+)*+"|[^"%b\n]*+)' % separator
        good = re.match(rb"(?:%b(?:%b%b)*+\n)*+" % (cell, separator, cell), block)
        n_good_lines = good[0].count(b"\n") if good else 0
        return DataError(QUOTE_PROBLEM, place=self.text.location(lines_before + 1 + n_good_lines))
