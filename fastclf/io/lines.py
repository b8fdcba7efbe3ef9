"""Text as UTF-8 blocks of whole rows, which can be parsed in any order."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from fastclf.errors import DataError
from fastclf.io.chunks import Ask, Chunk, Piece, Span
from fastclf.io.streams import Stream

BLOCK_BYTES = 1 << 23
LONGEST_ROW = 1 << 26
"""Bytes. A longer row is far more likely an unclosed quote, or not a table at all."""

QUOTE_PROBLEM = 'a quote (") is out of place. Correct it or, if quotes are plain text here, pass --no-quote.'


def count(data: bytes, byte: bytes) -> int:
    """As `bytes.count`, but other threads may run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


class Lines:
    """Look at the first lines with `head`, `skip` those above the rows, and then take the pieces or the spans."""

    def __init__(self, stream: Stream, ask: Ask) -> None:
        self.name, self._stream, self._ask = stream.name, stream, ask
        self._is_utf8 = codecs.lookup(ask.dialect.encoding).name in ("utf-8", "utf-8-sig")
        reads = stream.reads(min(BLOCK_BYTES, 1 << 20))
        self._reads = reads if self._is_utf8 else self._transcoded(reads)
        self._unread, self._offset, self._line = b"", 0, 0
        while len(self._unread) < len(stream.start) and self._read_more():
            pass
        if self._unread.startswith(codecs.BOM_UTF8):
            self._skip_bytes(len(codecs.BOM_UTF8))
        self.start = self._unread
        self._end = b"\r" if self.start.count(b"\r") > 2 * self.start.count(b"\n") else b"\n"

    def _transcoded(self, reads: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from map(str.encode, codecs.iterdecode(reads, self._ask.dialect.encoding))
        except UnicodeError:
            raise self._not_text(self.name) from None

    def _not_text(self, place: str) -> DataError:
        problem = f"this is not {self._ask.dialect.encoding} text. Name its encoding with --encoding."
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

    def _raw_head(self) -> Iterator[bytes]:
        start = 0
        while True:
            while not (stop := self._unread.find(self._end, start) + 1):
                self._refuse_long(self._unread[start:], self._unread.count(self._end, 0, start))
                if not self._read_more():
                    break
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
        if len(rest) > LONGEST_ROW and self._end not in rest[:LONGEST_ROW]:
            problem = f"the line is over {LONGEST_ROW:,} bytes long, which is the limit. Is this a table?"
            raise DataError(problem, place=self.place(lines_before + 1))

    def _last_row_end(self, data: bytes, quoted: bool) -> int:
        cut = data.rfind(self._end) + 1
        is_open = quoted and b'"' in data and (count(data, b'"') - data.count(b'"', cut)) % 2
        while is_open:
            cut, stop = data.rfind(self._end, 0, cut - 1) + 1, cut
            is_open = not data.count(b'"', cut, stop) % 2
        return cut

    def _rest(self, size: int) -> Iterator[bytes]:
        for data in chain([self._unread], self._reads):
            yield from (data[start : start + size] for start in range(0, len(data), size))

    def _blocks(self, reads: Iterable[bytes], size: int, quoted: bool, line: int) -> Iterator[tuple[bytes, int]]:
        """Each with the number of lines before it. A block does not end within quotes."""
        parts, wanting = [], size
        for part in reads:
            parts.append(part)
            if (wanting := wanting - len(part)) > 0:
                continue
            data = b"".join(parts)
            cut = self._last_row_end(data, quoted)
            if cut:
                yield (block := data[:cut]), line
                line += count(block, self._end)
            parts, wanting = [data[cut:]], size
            self._refuse_long(parts[0], line)
            if len(parts[0]) > LONGEST_ROW:
                raise DataError(QUOTE_PROBLEM, place=self.place(line + 1))
        if data := b"".join(parts):
            yield data, line

    def pieces(self, parse: Callable[[bytes, int], Chunk], width: int, quoted: bool) -> Iterator[Piece]:
        """`parse` takes a block, with LF at the end of each line, and the number of lines before it."""
        usual_line = len(self.start) // (self.start.count(self._end) + 1)
        size, span = min(BLOCK_BYTES, self._ask.most_rows(width) * max(usual_line, width)), self._ask.span
        if span is None:
            blocks = self._blocks(self._rest(size), size, quoted, self._line)
        else:
            blocks = self._blocks(self._stream.reads_of(span, size), size, quoted, span.lines_before)

        def parsed(block: bytes, line: int) -> Chunk:
            block = block.replace(b"\r\n", b"\n").replace(self._end, b"\n") if b"\r" in block else block
            return parse(block if block.endswith(b"\n") else block + b"\n", line)

        for block in blocks:
            yield Piece(partial(parsed, *block), self._stream.newly_read())

    def spans(self, size: int, quoted: bool) -> list[Span | None]:
        if not (self._is_utf8 and self._stream.is_seekable):
            return [None]
        spans, start = list[Span | None](), self._offset
        for block, line in self._blocks(self._rest(size), size, quoted, self._line):
            spans.append(Span(start, start + len(block), line))
            start += len(block)
        return spans
