"""Rewrite two common dialects of delimited text as the standard one that Polars reads."""

import re
from collections.abc import Iterable, Iterator

MAX_CARRIED_BYTES = 1 << 20
"""An unfinished line of this length or more is not moved to the next part."""

_LINE_WITH_BACKSLASH_QUOTE = re.compile(rb'(?m)^.*\\".*')
_ESCAPE = re.compile(rb'\\[\\"]')


def _line_pattern(inside_quotes: bytes, after_quotes: bytes) -> re.Pattern[bytes]:
    """Match a line whose quotes open and close only at the edges of cells."""
    return re.compile(rb'(?:[^"]*+(?<![^,;\t| ])"(?:%b)*+"(?=%b|$))*+[^"]*+' % (inside_quotes, after_quotes))


_STANDARD_LINE = _line_pattern(rb'[^"]++|""', rb" *(?:[,;\t|\r]|$)")
_ESCAPED_LINE = _line_pattern(rb'[^"\\]++|\\.', rb"[,;\t|\r ]")  # R separates its cells by spaces


def with_doubled_quotes(parts: Iterable[bytes]) -> Iterator[bytes]:
    r"""Replace the \" of Spark and R by "", starting where a line is first valid only with such escapes.

    Both take two bytes, so positions in the file stay as they are. A cell such as "C:\temp\" is left alone.
    """
    uses_backslashes = False
    for part in _whole_lines(parts):
        if b"\\" in part and b'\\"' in part:
            uses_backslashes = uses_backslashes or any(map(_needs_escapes, _LINE_WITH_BACKSLASH_QUOTE.findall(part)))
            if uses_backslashes:
                part = _ESCAPE.sub(lambda escape: b'""' if escape[0] == b'\\"' else escape[0], part)
        yield part


def _needs_escapes(line: bytes) -> bool:
    """Tell whether a line is valid only with backslash escapes. A quoted cell may start above it, or end below."""
    if _STANDARD_LINE.fullmatch(line):
        return False
    pieces = [line + b'x"', b'"x' + line, b'"x' + line + b'x"']
    is_escaped_piece = any(map(_ESCAPED_LINE.fullmatch, pieces)) and not any(map(_STANDARD_LINE.fullmatch, pieces))
    return is_escaped_piece or bool(_ESCAPED_LINE.fullmatch(line))


def _whole_lines(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Move the unfinished last line of a part to the next part, if it has a quote."""
    carried = b""
    for part in parts:
        part = carried + part
        carried = b""
        cut = part.rfind(b"\n") + 1
        if len(part) - cut < MAX_CARRIED_BYTES and part.find(b'"', cut) >= 0:
            part, carried = part[:cut], part[cut:]
        if part:
            yield part
    if carried:
        yield carried


def with_single_spaces(text: bytes, quoted: bool) -> bytes:
    """Return whole lines with one space between their cells and none at their ends. Quoted cells stay as they are."""
    parts = text.split(b'"') if quoted else [text]
    for i in range(0, len(parts), 2):
        if parts[i] != b" ":
            spaced = re.sub(rb"  +", b" ", parts[i].replace(b"\t", b" "))
            parts[i] = spaced.replace(b" \n", b"\n").replace(b"\n ", b"\n")
    return b'"'.join(parts).lstrip(b" ")
