"""Tables as plain text."""

import re
from collections.abc import Sequence

from fastclf.errors import printable

_NUMERIC_CELL = re.compile(r"[-+<]?([\d.,]+(e[-+]?\d+)?%?|inf)?|undefined")


def is_numeric_column(column: Sequence[str]) -> bool:
    """Return whether every cell is a number or a placeholder for one, so that the column is aligned right."""
    return all(_NUMERIC_CELL.fullmatch(cell) for cell in column)


def text_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    """Format a table with two spaces between columns. Numeric columns other than the first are aligned right."""
    columns = [[printable(str(cell)) for cell in column] for column in zip(header, *rows, strict=True)]
    for j, column in enumerate(columns):
        align = str.rjust if j > 0 and is_numeric_column(column[1:]) else str.ljust
        width = max(map(len, column))
        column[:] = [align(cell, width) for cell in column]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
