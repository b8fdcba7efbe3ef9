"""Tables as plain text."""

import re
from collections.abc import Sequence

from fastclf.errors import printable

_FIGURE = re.compile(r"[-+<]?([\d.,]+(e[-+]?\d+)?%?|inf)?|undefined")


def holds_figures(column: Sequence[str]) -> bool:
    """Whether cells should line up on the right."""
    return all(_FIGURE.fullmatch(cell) for cell in column)


def text_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    """Columns two spaces apart: the first and those of words aligned left, those of figures right."""
    columns = [[printable(str(cell)) for cell in column] for column in zip(header, *rows, strict=True)]
    for j, column in enumerate(columns):
        align, width = str.rjust if j and holds_figures(column[1:]) else str.ljust, max(map(len, column))
        column[:] = [align(cell, width) for cell in column]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
