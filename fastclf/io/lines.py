"""Read text as UTF-8 blocks of whole rows, which can be parsed in any order."""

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
    ColumnTypeHints,
    IrregularFilesError,
    Locations,
    ReadRequest,
    SmallFile,
    Span,
    chunk_scale,
)
from fastclf.io.formats import is_binary
from fastclf.io.quoting import with_doubled_quotes
from fastclf.io.streams import Stream

BLOCK_BYTES = 1 << 23
"""The usual size of a block of text."""
READ_BYTES = 1 << 19
"""The size of one read. It is small enough to be still in the CPU cache when its lines are counted."""
MAX_ROW_BYTES = 1 << 26
"""The limit on a row's length. A longer one far more likely has an unclosed quote, or is not from a table."""

QUOTE_PROBLEM = (
    'a quote (") is out of place. Correct it or, if quotes are plain text here, '
    "pass --no-quote (quoted=False in fastclf.scan)."
)

ENCODING_ADVICE = "name its encoding with --encoding (encoding= in Python), such as cp1252 (Western Windows) or utf-16."

BINARY_PROBLEM = (
    "this holds binary data (NUL bytes), and is not text. If it is an archive, unpack it. "
    "Otherwise export it as text, such as CSV for a table, from the program that wrote it."
)


def count_byte(data: bytes, byte: bytes) -> int:
    """Count the occurrences of one byte. Unlike `bytes.count`, this releases the GIL."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


class Lines:
    """The lines of a text file, converted to UTF-8.

    Look at the first lines with `head`, `skip` those above the data, and then call one of `blocks`, `spans` and
    `numbered`. `start` holds the first bytes, without any byte-order mark.
    """

    def __init__(self, stream: Stream, request: ReadRequest) -> None:
        self.name = stream.name
        self._stream = stream
        self._request = request
        self._is_utf8 = codecs.lookup(request.options.encoding).name in ("utf-8", "utf-8-sig")
        reads = stream.reads(min(BLOCK_BYTES, READ_BYTES))
        self._reads = reads if self._is_utf8 else self._transcoded(reads)
        self._unread = b""  # taken from the stream, but not consumed yet
        self._offset = 0  # the number of bytes consumed
        self._line = 0  # the number of lines consumed
        self._has_ended = False
        while len(self._unread) < len(stream.start) and self._read_more():
            pass
        if self._unread.startswith(codecs.BOM_UTF8):
            self._skip_bytes(len(codecs.BOM_UTF8))
        self.start = self._unread
        self._line_end = b"\r" if self.start.count(b"\r") > 2 * self.start.count(b"\n") else b"\n"

    def _transcoded(self, reads: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from map(str.encode, codecs.iterdecode(reads, self._request.options.encoding))
        except UnicodeError:
            raise self.not_text_error(self.name) from None

    def not_text_error(self, location: str) -> DataError:
        """Return the error for bytes that are not text. It suggests an encoding only where one might help."""
        if is_binary(self._stream.start):
            return DataError(BINARY_PROBLEM, place=location)
        problem = f"this is not {self._request.options.encoding} text."
        return DataError(f"{problem} If it is text, save it as UTF-8, or {ENCODING_ADVICE}", place=location)

    def location(self, line: int) -> str:
        """Return a line's location as a message shows it."""
        return f"{self.name}, line {line}"

    def decoded(self, data: bytes, lines_before: int) -> str:
        """Decode UTF-8, or raise an error that names the first invalid line."""
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            raise self.not_text_error(self.location(lines_before + 1 + data.count(b"\n", 0, error.start))) from None

    def _read_more(self) -> bool:
        more = next(self._reads, b"")
        self._unread += more
        return bool(more)

    def _skip_bytes(self, size: int) -> None:
        self._unread = self._unread[size:]
        self._offset += size

    def _read_to_line_end(self, start: int) -> None:
        """Read until the line at offset `start` has ended. Its parts are joined once, however long it is."""
        parts = [self._unread]
        length = len(self._unread) - start
        while length <= MAX_ROW_BYTES and (more := next(self._reads, b"")):
            parts.append(more)
            length += len(more)
            if self._line_end in more:
                break
        self._unread = b"".join(parts)
        self._refuse_long_line(self._unread[start:], self._unread.count(self._line_end, 0, start))

    def _raw_head(self) -> Iterator[bytes]:
        start = 0
        while True:
            if self._unread.find(self._line_end, start) < 0:
                self._read_to_line_end(start)
            stop = self._unread.find(self._line_end, start) + 1
            if not (line := self._unread[start : stop or None]):
                return
            yield line
            start += len(line)

    def head(self) -> Iterator[str]:
        """Yield the lines, each ending in LF, without consuming them."""
        for i, line in enumerate(self._raw_head()):
            yield self.decoded(line, i).rstrip("\r\n").replace("\r", " ") + "\n"

    def skip(self, n_lines: int) -> None:
        self._skip_bytes(sum(len(line) for _, line in zip(range(n_lines), self._raw_head(), strict=False)))
        self._line += n_lines

    def _refuse_long_line(self, rest: bytes, lines_before: int) -> None:
        if len(rest) > MAX_ROW_BYTES and self._line_end not in rest[:MAX_ROW_BYTES]:
            problem = f"the line is over {MAX_ROW_BYTES:,} bytes long, which is the limit. Check its line breaks."
            raise DataError(problem, place=self.location(lines_before + 1))

    def _last_row_end(self, data: bytes, n_quotes: int) -> int:
        """Return the offset just after the last line end that is outside quotes, or 0 if there is none.

        `n_quotes` is the number of quotes from the start of some row up to the end of the data.
        """
        cut = data.rfind(self._line_end) + 1
        n_quotes -= data.count(b'"', cut) if n_quotes else 0
        while cut and n_quotes % 2:  # the line ends within quotes, as does every line back to the one with a quote
            last_quote = max(0, data.rfind(b'"', 0, cut))
            stop = cut
            cut = data.rfind(self._line_end, 0, last_quote) + 1
            n_quotes -= data.count(b'"', cut, stop)
        return cut

    def _remaining_reads(self, size: int) -> Iterator[bytes]:
        """Yield the bytes that have not been consumed, in parts of up to `size`."""
        for data in chain([self._unread], self._reads):
            yield from (data[start : start + size] for start in range(0, len(data), size))

    def _cut_into_blocks(
        self, reads: Iterable[bytes], size: int, quoted: bool, line: int
    ) -> Iterator[tuple[list[bytes], int]]:
        """Yield blocks of about `size` bytes, each as a list of parts, with the number of lines before it.

        A block ends at the end of a line, and never within quotes. `line` is the number of lines before the first
        block.
        """
        parts: list[bytes] = []
        length = n_quotes = n_lines = 0
        for part in with_doubled_quotes(reads) if quoted else reads:
            length += len(part)
            n_quotes += count_byte(part, b'"') if quoted and b'"' in part else 0
            if length >= size and (cut := self._last_row_end(part, n_quotes)):
                yield [*parts, part[:cut]], line
                line += n_lines + count_byte(part[:cut], self._line_end)
                part = part[cut:]
                parts = []
                length = len(part)
                n_quotes = part.count(b'"') if quoted else 0
                n_lines = 0
            parts.append(part)
            n_lines += count_byte(part, self._line_end)
            if length > size + MAX_ROW_BYTES:
                raise self._unending_row_error(b"".join(parts), quoted, line)
        self._has_ended = True
        if length:
            yield parts, line

    def _unending_row_error(self, data: bytes, quoted: bool, line: int) -> DataError:
        """Return the error for a row with an unclosed quote, or raise that for a line that is too long."""
        cut = self._last_row_end(data, count_byte(data, b'"') if quoted else 0)
        line += data.count(self._line_end, 0, cut)
        self._refuse_long_line(data[cut:], line)
        return DataError(QUOTE_PROBLEM, place=self.location(line + 1))

    def blocks(
        self,
        split: Callable[..., Chunk],
        names: Sequence[str],
        quoted: bool,
        prefix: bytes = b"",
        layout: Hashable = (),
    ) -> Iterator[Block]:
        """Yield the rest of the file, or the requested span, as blocks that `split` turns into chunks.

        `split` takes three arguments: `prefix` followed by the block's bytes, with LF at the end of each line; the
        number of lines before the block; and the hints. `layout` must hold everything besides `names` that `split`
        depends on, because small files with equal layouts are joined.
        """
        width = len(names)
        span = self._request.span
        mean_line_bytes = len(self.start) // (self.start.count(self._line_end) + 1)
        size = min(int(chunk_scale(width) * BLOCK_BYTES), self._request.max_rows(width) * max(mean_line_bytes, width))
        if span is None:
            blocks = self._cut_into_blocks(self._remaining_reads(size), size, quoted, self._line)
        else:
            blocks = self._cut_into_blocks(
                self._stream.span_reads(span, min(size, READ_BYTES)), size, quoted, span.lines_before
            )

        def chunk(parts: list[bytes], line: int, hints: ColumnTypeHints = NO_HINTS) -> Chunk:
            return split(self._with_line_feeds(b"".join([prefix, *parts])), line, hints)

        def split_joined(files: Sequence[SmallFile], hints: ColumnTypeHints) -> Chunk:
            locations = Locations.of_joined(files, "line")
            joined = split(b"".join([prefix, *(file.content for file in files)]), 0, hints)
            if joined.cells.height != len(locations):  # some line is not one row
                raise IrregularFilesError
            return replace(joined, locations=locations)

        for parts, line in blocks:
            small_file = None
            is_whole_file = span is None and line == self._line and self._has_ended
            if is_whole_file and sum(map(len, parts)) <= MAX_SMALL_FILE_SIZE * size:
                content = self._with_line_feeds(b"".join(parts))
                if width > 1 and content.strip(b"\n"):  # with several columns, empty lines are not rows
                    content = content.rstrip(b"\n") + b"\n"
                small_file = SmallFile(
                    name=self.name,
                    content=content,
                    first_number=line + 1,
                    n_rows=content.count(b"\n"),
                    size=len(content) / size,
                    layout=(layout, tuple(names)),
                    split_joined=split_joined,
                )
            yield Block(partial(chunk, parts, line), self._stream.fraction_newly_read(), small_file)

    def numbered(self) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each remaining line, without its line end."""
        for parts, line in self._cut_into_blocks(
            self._remaining_reads(READ_BYTES), READ_BYTES, quoted=False, line=self._line
        ):
            text = self.decoded(self._with_line_feeds(b"".join(parts)), line)
            yield from enumerate(text.split("\n")[:-1], line + 1)

    def _with_line_feeds(self, block: bytes) -> bytes:
        block = block.replace(b"\r\n", b"\n").replace(self._line_end, b"\n") if b"\r" in block else block
        return block if block.endswith(b"\n") else block + b"\n"

    def spans(self, size: int, quoted: bool) -> list[Span | None]:
        """Cut the rest of the file into spans of about `size` bytes.

        Return ``[None]``, which stands for the whole file, unless it is UTF-8 and seekable.
        """
        if not (self._is_utf8 and self._stream.is_seekable):
            return [None]
        spans: list[Span | None] = []
        start = self._offset
        for parts, line in self._cut_into_blocks(self._remaining_reads(size), size, quoted, self._line):
            stop = start + sum(map(len, parts))
            spans.append(Span(start, stop, line))
            start = stop
        return spans
