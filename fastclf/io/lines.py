"""Text as UTF-8 blocks of whole rows, which can be parsed in any order."""

import codecs
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from fastclf.errors import DataError
from fastclf.io.chunks import (
    MAX_SMALL_FILE_SIZE,
    NO_HINTS,
    Block,
    Chunk,
    Hints,
    IrregularFilesError,
    Locations,
    ReadRequest,
    SmallFile,
    Span,
    chunk_scale,
)
from fastclf.io.quoting import with_doubled_quotes
from fastclf.io.streams import Stream

BLOCK_BYTES = 1 << 23
READ_BYTES = 1 << 19
"""So much is still in the cache when its lines are counted."""
MAX_ROW_BYTES = 1 << 26
"""Bytes. A longer row is far more likely an unclosed quote, or not a table at all."""

QUOTE_PROBLEM = 'a quote (") is out of place. Correct it or, if quotes are plain text here, pass --no-quote.'

ENCODING_ADVICE = "name its encoding with --encoding, such as cp1252 (Western Windows) or utf-16 (UTF-16)."


def count(data: bytes, byte: bytes) -> int:
    """As `bytes.count`, but other threads may run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


class Lines:
    """Look at the first lines with `head`, `skip` those above the rows, and then take the blocks or the spans."""

    def __init__(self, stream: Stream, request: ReadRequest) -> None:
        self.name, self._stream, self._request = stream.name, stream, request
        self._is_utf8 = codecs.lookup(request.options.encoding).name in ("utf-8", "utf-8-sig")
        reads = stream.reads(min(BLOCK_BYTES, READ_BYTES))
        self._reads = reads if self._is_utf8 else self._transcoded(reads)
        self._unread, self._offset, self._line = b"", 0, 0
        self._has_ended = False
        while len(self._unread) < len(stream.start) and self._read_more():
            pass
        if self._unread.startswith(codecs.BOM_UTF8):
            self._skip_bytes(len(codecs.BOM_UTF8))
        self.start = self._unread
        self._end = b"\r" if self.start.count(b"\r") > 2 * self.start.count(b"\n") else b"\n"

    def _transcoded(self, reads: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from map(str.encode, codecs.iterdecode(reads, self._request.options.encoding))
        except UnicodeError:
            raise self._not_text(self.name) from None

    def _not_text(self, place: str) -> DataError:
        problem = f"this is not {self._request.options.encoding} text. Save it as UTF-8, or {ENCODING_ADVICE}"
        return DataError(problem, place=place)

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def decoded(self, data: bytes, lines_before: int) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            raise self._not_text(self.place(lines_before + 1 + data.count(b"\n", 0, error.start))) from None

    def _read_more(self) -> bool:
        self._unread += (more := next(self._reads, b""))
        return bool(more)

    def _skip_bytes(self, size: int) -> None:
        self._unread, self._offset = self._unread[size:], self._offset + size

    def _read_to_line_end(self, start: int) -> None:
        """Read on until the line that starts here has ended. Its parts are joined once, however long it is."""
        parts, length = [self._unread], len(self._unread) - start
        while length <= MAX_ROW_BYTES and (more := next(self._reads, b"")):
            parts.append(more)
            length += len(more)
            if self._end in more:
                break
        self._unread = b"".join(parts)
        self._refuse_long(self._unread[start:], self._unread.count(self._end, 0, start))

    def _raw_head(self) -> Iterator[bytes]:
        start = 0
        while True:
            if self._unread.find(self._end, start) < 0:
                self._read_to_line_end(start)
            stop = self._unread.find(self._end, start) + 1
            if not (line := self._unread[start : stop or None]):
                return
            yield line
            start += len(line)

    def head(self) -> Iterator[str]:
        """The lines, each with LF as its end, without using them up."""
        for i, line in enumerate(self._raw_head()):
            yield self.decoded(line, i).rstrip("\r\n").replace("\r", " ") + "\n"

    def skip(self, n_lines: int) -> None:
        self._skip_bytes(sum(len(line) for _, line in zip(range(n_lines), self._raw_head(), strict=False)))
        self._line += n_lines

    def _refuse_long(self, rest: bytes, lines_before: int) -> None:
        if len(rest) > MAX_ROW_BYTES and self._end not in rest[:MAX_ROW_BYTES]:
            problem = f"the line is over {MAX_ROW_BYTES:,} bytes long, which is the limit. Is this a table?"
            raise DataError(problem, place=self.place(lines_before + 1))

    def _last_row_end(self, data: bytes, n_quotes: int) -> int:
        """0 if there is none. `n_quotes` counts from the start of a row up to the end of the data."""
        cut = data.rfind(self._end) + 1
        n_quotes -= data.count(b'"', cut) if n_quotes else 0
        while cut and n_quotes % 2:  # the line ends within quotes, as does every line back to the one with a quote
            last_quote = max(0, data.rfind(b'"', 0, cut))
            cut, stop = data.rfind(self._end, 0, last_quote) + 1, cut
            n_quotes -= data.count(b'"', cut, stop)
        return cut

    def _rest(self, size: int) -> Iterator[bytes]:
        for data in chain([self._unread], self._reads):
            yield from (data[start : start + size] for start in range(0, len(data), size))

    def _cut(self, reads: Iterable[bytes], size: int, quoted: bool, line: int) -> Iterator[tuple[list[bytes], int]]:
        """Each in parts, with the number of lines before it. A block does not end within quotes."""
        parts, length, n_quotes, n_lines = list[bytes](), 0, 0, 0
        for part in with_doubled_quotes(reads) if quoted else reads:
            length += len(part)
            n_quotes += count(part, b'"') if quoted and b'"' in part else 0
            if length >= size and (cut := self._last_row_end(part, n_quotes)):
                yield [*parts, part[:cut]], line
                line, part = line + n_lines + count(part[:cut], self._end), part[cut:]
                parts, length, n_quotes, n_lines = [], len(part), part.count(b'"') * quoted, 0
            parts.append(part)
            n_lines += count(part, self._end)
            if length > size + MAX_ROW_BYTES:
                raise self._endless(b"".join(parts), quoted, line)
        self._has_ended = True
        if length:
            yield parts, line

    def _endless(self, data: bytes, quoted: bool, line: int) -> DataError:
        """Why no row ends at the end of this data."""
        cut = self._last_row_end(data, count(data, b'"') * quoted)
        line += data.count(self._end, 0, cut)
        self._refuse_long(data[cut:], line)
        return DataError(QUOTE_PROBLEM, place=self.place(line + 1))

    def blocks(
        self, split: Callable[..., Chunk], names: Sequence[str], quoted: bool, first: bytes = b"", layout: Hashable = ()
    ) -> Iterator[Block]:
        """`split` takes `first` and a block, with LF at the end of each line; the lines before it; and any hints.

        `layout` is all that it depends on, besides the names.
        """
        width, span = len(names), self._request.span
        usual_line = len(self.start) // (self.start.count(self._end) + 1)
        size = min(int(chunk_scale(width) * BLOCK_BYTES), self._request.max_rows(width) * max(usual_line, width))
        if span is None:
            blocks = self._cut(self._rest(size), size, quoted, self._line)
        else:
            blocks = self._cut(self._stream.reads_of(span, min(size, READ_BYTES)), size, quoted, span.lines_before)

        def chunk(parts: list[bytes], line: int, hints: Hints = NO_HINTS) -> Chunk:
            return split(self._with_line_feeds(b"".join([first, *parts])), line, hints)

        def split_joined(files: Sequence[SmallFile], hints: Hints) -> Chunk:
            locations = Locations.of_joined(files, "line")
            joined = split(b"".join([first, *(file.content for file in files)]), 0, hints)
            if joined.cells.height != len(locations):  # some line is not one row
                raise IrregularFilesError
            return replace(joined, locations=locations)

        for parts, line in blocks:
            small_file = None
            is_whole_file = span is None and line == self._line and self._has_ended
            if is_whole_file and sum(map(len, parts)) <= MAX_SMALL_FILE_SIZE * size:
                content, key = self._with_line_feeds(b"".join(parts)), (layout, tuple(names))
                if width > 1 and content.strip(b"\n"):  # empty lines at the end are then no rows
                    content = content.rstrip(b"\n") + b"\n"
                n_lines = content.count(b"\n")
                small_file = SmallFile(self.name, content, line + 1, n_lines, len(content) / size, key, split_joined)
            yield Block(partial(chunk, parts, line), self._stream.newly_read(), small_file)

    def numbered(self) -> Iterator[tuple[int, str]]:
        """Each line that is left, without its end."""
        for parts, line in self._cut(self._rest(READ_BYTES), READ_BYTES, False, self._line):
            text = self.decoded(self._with_line_feeds(b"".join(parts)), line)
            yield from enumerate(text.split("\n")[:-1], line + 1)

    def _with_line_feeds(self, block: bytes) -> bytes:
        block = block.replace(b"\r\n", b"\n").replace(self._end, b"\n") if b"\r" in block else block
        return block if block.endswith(b"\n") else block + b"\n"

    def spans(self, size: int, quoted: bool) -> list[Span | None]:
        if not (self._is_utf8 and self._stream.is_seekable):
            return [None]
        spans, start = list[Span | None](), self._offset
        for parts, line in self._cut(self._rest(size), size, quoted, self._line):
            spans.append(Span(start, start := start + sum(map(len, parts)), line))
        return spans
