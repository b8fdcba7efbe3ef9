"""Tables as plain text."""

from collections.abc import Sequence

from fastclf.errors import printable


def text_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    """Columns two spaces apart: the first aligned left, the others right."""
    lines = [[printable(str(cell)) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip() for line in lines
    )
