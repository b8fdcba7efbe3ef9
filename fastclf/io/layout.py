"""Infer the layout of delimited text from its first lines: the separator, the header and the columns."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fastclf.data.scan import WHITESPACE, ReadOptions
from fastclf.errors import DataWarning, quote
from fastclf.io import header
from fastclf.io.chunks import EmptyFileError, ReadRequest
from fastclf.io.formats import refuse_other_text_format
from fastclf.io.header import Candidate, Row
from fastclf.io.lines import Lines
from fastclf.io.quoting import with_doubled_quotes, with_single_spaces

SEPARATORS = ",;\t|"

ROW_NAMES = "__index_level_0__"
"""The column name for R's row names. It is that of a stored pandas index, so neither is used as a feature."""

_IDENTIFIER_NAME = re.compile(r"(?i)(.*[\W_])?(id|no|nr|index|row|key|name)")


class Layout(NamedTuple):
    """How a delimited file is laid out."""

    separator: str
    n_lines_above_rows: int
    header: list[str]
    """The cells of the header, which concatenated files repeat."""
    names: list[str]
    """A unique column name for each cell of a row."""


def infer_layout(text: Lines, request: ReadRequest) -> Layout:
    """Split the first lines at each possible separator, and return the layout that fits them best."""
    options = request.options
    head = _head(text, options)
    separators = [options.separator] if options.separator else [*SEPARATORS, WHITESPACE]
    all_tables = ((each, rows) for each in separators if (rows := _filled_rows(head, each, options.quoted)))
    if options.header is False:
        separator, rows = max(all_tables, key=lambda table: _regularity(*table))
        [(width, _)] = Counter(len(cells) for _, cells in rows).most_common(1)
        names = header.column_names(header.numbered_names(width), rename_duplicates=False, location=text.name)
        return Layout(separator, n_lines_above_rows=0, header=names, names=names)

    tables: dict[str, list[Row]] = {}
    candidates: dict[str, Candidate] = {}
    for separator, rows in all_tables:
        found = header.best_header(rows, request.wanted)
        tables[separator] = rows
        candidates[separator] = found
        if request.wanted and found[:4] == (len(set(request.wanted)), True, True, -1):
            break  # the first line has every wanted name, so no other separator can do better
    if len(candidates) > 1 and not _is_whitespace_separated(candidates, tables):
        candidates.pop(WHITESPACE, None)
    separator = max(candidates, key=lambda each: candidates[each][:-1])
    best = candidates[separator]
    location = text.location(best.line)
    header.refuse_data_as_header(best, tables[separator], request, location)
    below = [(line, cells) for line, cells in tables[separator] if line > best.line]
    cells = _header_matching_rows(best, below, head, separator, location)
    return Layout(separator, best.line, cells, header.column_names(cells, options.rename_duplicates, location))


def _head(text: Lines, options: ReadOptions) -> list[str]:
    """Return enough of the first lines to hold the header. Refuse a file that is empty or is not delimited text."""
    head: list[str] = []
    n_filled = 0
    has_content = re.compile(rf'[^{re.escape(options.separator or SEPARATORS)}"\s]').search
    for line in text.head():
        if "\0" in line:
            raise text.not_text_error(text.location(len(head) + 1))
        head.append(line)
        n_filled += bool(has_content(line))
        if n_filled == header.HEADER_ROWS:
            break
    if not n_filled:
        raise EmptyFileError("the file is empty.", place=text.name)
    if not options.separator:
        refuse_other_text_format(text.start, text.name)
    if options.quoted:
        return [line.decode() for line in with_doubled_quotes(line.encode() for line in head)]
    return head


def has_nonblank_cell(cells: Sequence[str]) -> bool:
    """Tell whether a row has any cell that is not blank."""
    return any(map(str.strip, cells))


def records(text: Iterable[str], separator: str, quoted: bool) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first line, last line and cells of each row. Lines count from 1."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(text, delimiter=separator, quoting=quoting, skipinitialspace=True)
    first = 1
    for cells in reader:
        yield first, reader.line_num, cells
        first = reader.line_num + 1


def _filled_rows(head: list[str], separator: str, quoted: bool) -> list[Row]:
    """Split lines at a separator, and return the rows that are not blank."""
    if separator == WHITESPACE:
        head = with_single_spaces("".join(head).encode(), quoted).decode().split("\n")[:-1]
        head = [line + "\n" for line in head]
    return [(last, cells) for _, last, cells in records(head, separator, quoted) if has_nonblank_cell(cells)]


def _regularity(separator: str, rows: list[Row]) -> tuple[float, int]:
    """Rank a separator, for a file with no header, by the fraction of rows that have the commonest width.

    Commas and spaces lose ties, as they also occur within cells.
    """
    [(width, n_rows)] = Counter(len(cells) for _, cells in rows).most_common(1)
    fraction = n_rows / len(rows)
    if width == 1 or (separator == WHITESPACE and fraction < 1):
        return 0, separator != WHITESPACE
    penalty = 0.25 if separator == WHITESPACE else 0.0
    return round(fraction + 0.05, 1) - penalty, separator != ","


def _is_whitespace_separated(candidates: dict[str, Candidate], tables: dict[str, list[Row]]) -> bool:
    """Tell whether whitespace may be the separator.

    Spaces also occur within cells, so they count only if they give every row the same width and no other separator does
    as well.
    """
    if WHITESPACE not in candidates:
        return False
    spaced = candidates[WHITESPACE]
    widths = {len(cells) for line, cells in tables[WHITESPACE] if line > spaced.line}
    n_names = spaced.width - 1 if spaced.names[0] == "#" else spaced.width
    if spaced.width < 2 or widths not in ({n_names}, {spaced.width + 1}):
        return False
    rivals = [candidate for separator, candidate in candidates.items() if separator != WHITESPACE]
    return all(rival.n_found < spaced.n_found or rival.width == 1 or rival.line > spaced.line for rival in rivals)


def _header_matching_rows(
    best: Candidate, rows: list[Row], head: list[str], separator: str, location: str
) -> list[str]:
    """Return a header with as many cells as the rows have, where all of them differ from it in one known way."""
    names = best.names
    widths = {len(cells) for _, cells in rows}
    if widths == {len(names) - 1} and not names[-1]:
        return names[:-1]
    if widths == {len(names) - 1} and names[0] == "#":  # as NumPy writes it
        return names[1:]
    if widths != {len(names) + 1}:
        return names

    # The extra cell may be a row name, but also a note or half of a number such as 1,5. Row names need evidence.
    first_cells = [cells[0].strip() for _, cells in rows]
    could_be_names = len(set(first_cells)) == len(first_cells) and not _IDENTIFIER_NAME.fullmatch(names[0])
    are_row_numbers = any(first_cells == [str(start + i) for i in range(len(rows))] for start in (0, 1))
    is_quoted = all(head[line - 1].lstrip().startswith('"') for line in (best.line, rows[0][0]))
    if not any(cells[-1].strip() for _, cells in rows) and not (could_be_names and are_row_numbers and is_quoted):
        return [*names, ""]
    if len(set(first_cells)) == len(first_cells) and is_quoted and (are_row_numbers or could_be_names):
        return [ROW_NAMES, *names]
    if could_be_names and len(rows) > 2 and (are_row_numbers or separator == "\t"):
        if not are_row_numbers:
            message = (
                f"the header is one cell short, so each row's first cell, such as {quote(first_cells[0])}, was taken"
            )
            warnings.warn(
                f"{location}: {message} for a row name. If not, add the missing name.", DataWarning, stacklevel=2
            )
        return [ROW_NAMES, *names]
    return names
