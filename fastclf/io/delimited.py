"""CSV and its kin, as blocks of text cells.

Polars parses each block. Python's `csv` module reads only to find the header and to say on which
line something is, which Polars cannot.
"""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

import polars as pl

from fastclf.data.spelling import Lookup
from fastclf.errors import DataError

SEPARATORS = ",;\t|"
HEADER_LINES = 50
"""The header must be among this many lines that are not blank."""
BLOCK_CHARACTERS = 1 << 23
LONGEST_ROW = 1 << 26
"""Characters. A longer row is far more likely an unclosed quote, or not a table at all."""


class Chunk(NamedTuple):
    """Some rows of a file."""

    frame: pl.DataFrame
    place: Callable[[int], str]
    """Where in the file a row of the frame is, as an error message says it."""


class DelimitedFile:
    """A stream of delimited text whose header is the line that holds the `wanted` names."""

    def __init__(self, stream: IO[bytes], name: str, wanted: Sequence[str], encoding: str, quoted: bool) -> None:
        self.name, self.quoted = name, quoted
        self._text = io.TextIOWrapper(stream, encoding)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        with self._decoding():
            lines = self._first_lines()
        self.separator, self.header, self._line = self._find_header(lines, wanted)
        self._unread = "".join(lines[self._line :])
        # Polars needs a name for every column, and no name that a user can ask for has padding.
        self.names = [name or f" {j + 1}" for j, name in enumerate(self.header)]
        if len(set(self.names)) < len(self.names):
            repeated = Counter(self.names).most_common(1)[0][0]
            raise DataError("appears twice. Rename one.", repeated, place=f"{name}, line {self._line}")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            problem = f"this is not {self._text.encoding} text. Name its encoding with --encoding."
            raise DataError(problem, place=self.name) from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise DataError("the gzip data is damaged or cut short.", place=self.name) from None

    def _read_line(self) -> str:
        line = self._text.readline(LONGEST_ROW)
        if len(line) == LONGEST_ROW:
            raise DataError(f"a line is over {LONGEST_ROW:,} characters long. Is it a table?", place=self.name)
        return line

    def _first_lines(self) -> list[str]:
        lines: list[str] = []
        filled = 0
        while filled < HEADER_LINES and (line := self._read_line()):
            lines.append(line if lines else line.removeprefix("\ufeff"))
            filled += bool(lines[-1].strip(f'{SEPARATORS}" \n'))
        if not filled:
            raise DataError("the file is empty.", place=self.name)
        if "\0" in lines[0]:
            raise DataError("this is neither CSV nor Parquet. If it is text, pass --encoding.", place=self.name)
        return lines

    def _records(self, lines: Sequence[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
        """The first line, last line and cells of each row that is not blank. Lines count from 1."""
        reader = csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE)
        first = 1
        for cells in reader:
            if any(map(str.strip, cells)):
                yield first, reader.line_num, cells
            first = reader.line_num + 1

    def _find_header(self, lines: Sequence[str], wanted: Sequence[str]) -> tuple[str, list[str], int]:
        """The first row with the most wanted names, preferring one as wide as the next, unlike a title."""
        candidates = []
        for separator in SEPARATORS:
            records = list(self._records(lines, separator))
            for (_, line, cells), following in zip(records, records[1:] + records[-1:], strict=True):
                names = [cell.strip() for cell in cells]
                lookup = Lookup(list(filter(None, names)))
                found = sum(lookup.find(name) is not None for name in wanted)
                is_title = sum(map(bool, names)) < 2
                rank = found, not is_title, len(following[2]) == len(names), -line, len(names)
                candidates.append((rank, (separator, names, line)))
        return max(candidates, key=lambda candidate: candidate[0])[1]

    def chunks(self) -> Iterator[Chunk]:
        while text := self._read_block():
            frame = self._parse(text)
            if frame.height:
                yield Chunk(frame, partial(self._place, text, self._line))
            self._line += text.count("\n")

    def _read_block(self) -> str:
        """Whole rows: a block does not end within quotes."""
        with self._decoding():
            parts, self._unread = [self._unread + self._text.read(BLOCK_CHARACTERS) + self._read_line()], ""
            in_quotes, extra = self.quoted and parts[0].count('"') % 2, 0
            while in_quotes and extra < LONGEST_ROW and (line := self._read_line()):
                parts.append(line)
                in_quotes, extra = not line.count('"') % 2, extra + len(line)
        return "".join(parts)

    def _parse(self, text: str) -> pl.DataFrame:
        width, header = len(self.names), self.separator.join(map(str, range(len(self.names))))
        try:
            frame = pl.read_csv(
                f"{header}\n{text}".encode(),
                separator=self.separator,
                quote_char='"' if self.quoted else None,
                infer_schema=False,
            )
        except pl.exceptions.PolarsError:
            self._check_widths(text)
            lines = text.split("\n")
            odd = (i for i, line in enumerate(lines) if line.count('"') % 2)
            line = next(odd, next((i for i, line in enumerate(lines) if '"' in line), 0))
            problem = 'a quote (") is out of place. Correct it or, if quotes are plain text here, pass --no-quote.'
            raise DataError(problem, place=f"{self.name}, line {self._line + line + 1}") from None

        def is_blank(cells: pl.Expr) -> pl.Expr:
            return cells.str.strip_chars().fill_null("") == ""

        # Polars pads a short row with nulls, so only a block with a blank last cell can hold one.
        if frame.select(is_blank(pl.nth(-1)).any()).item():
            in_cells = frame.select(pl.sum_horizontal(pl.all().str.count_matches(self.separator, literal=True).sum()))
            if text.count(self.separator) != frame.height * (width - 1) + in_cells.item():
                self._check_widths(text)
            frame = frame.filter(~pl.all_horizontal(is_blank(pl.all())))
        frame.columns = self.names
        return frame

    def _check_widths(self, text: str) -> None:
        for first, last, cells in self._records(_lines(text), self.separator):
            if len(cells) != len(self.names):
                advice = 'Check its quotes ("), or pass --no-quote.' if last > first else "Correct the row."
                problem = f"the row has {len(cells)} cell(s), but the header has {len(self.names)}. {advice}"
                raise DataError(problem, place=f"{self.name}, line {self._line + first}")

    def _place(self, text: str, lines_before: int, row: int) -> str:
        first, _, _ = next(islice(self._records(_lines(text), self.separator), row, None), (1, 1, []))
        return f"{self.name}, line {lines_before + first}"


def _lines(text: str) -> list[str]:
    return io.StringIO(text).readlines()  # str.splitlines would also split at a form feed
