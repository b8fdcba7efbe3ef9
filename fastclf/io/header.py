"""Find the row that names the columns, below any title."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from fastclf.core.limits import refuse_many_columns
from fastclf.data.parse_rules import NUMBER_MARKERS
from fastclf.data.spelling import Lookup
from fastclf.errors import DataError
from fastclf.io.chunks import ReadRequest

HEADER_ROWS = 50
"""The header must be among this many non-blank rows at the start of the file."""

NO_HEADER_ADVICE = (
    "If the file has no header, pass --no-header (header=False in fastclf.scan): "
    "its columns are then column_1, column_2 and so on."
)

Row = tuple[int, list[str]]
"""The number of a row's last line, and its cells."""

_is_number_or_date = re.compile(
    r"[+-]?[0-9.,]*[0-9][0-9.,]*([eE][+-]?[0-9]+)?|[0-9]{1,4}[-/][0-9]{1,2}[-/][0-9].*"
).fullmatch

_is_like_a_name = re.compile(r"[^\W\d]+( [^\W\d]+)?").fullmatch


class Candidate(NamedTuple):
    """A row that might be the header. Candidates compare as tuples, and the greatest is chosen."""

    n_found: int
    """How many of the wanted column names it has."""
    is_full: bool
    """Whether it has two non-empty cells or more, and over half as many as the next row. A title does not."""
    fits_next: bool
    """Whether its number of cells suits the next row."""
    negated_line: int
    """Minus the number of its last line, so that an earlier row wins a tie."""
    width: int
    names: list[str]

    @property
    def line(self) -> int:
        return -self.negated_line


def best_header(rows: Sequence[Row], wanted: Sequence[str]) -> Candidate:
    """Return the most likely header among the first non-blank rows, given the column names that are wanted."""
    candidates = []
    lookup = Lookup(wanted)
    for (line, cells), (_, following) in zip(rows, [*rows[1:], *rows[-1:]], strict=True):
        names = [cell.strip() for cell in cells]
        n_filled = sum(map(bool, names))
        n_found = len({lookup.find(name) for name in names if name} - {None})
        is_full = n_filled >= 2 and 2 * n_filled > sum(bool(cell.strip()) for cell in following)
        candidates.append(
            Candidate(
                n_found=n_found,
                is_full=is_full,
                fits_next=_fits(names, following),
                negated_line=-line,
                width=len(names),
                names=names,
            )
        )
        if candidates[-1][:3] == (len(set(wanted)), True, True):
            break  # no later row can rank higher
    return max(candidates)


def _fits(names: list[str], following: list[str]) -> bool:
    """Tell whether a header suits the next row, which may differ by a row name or by a separator at the end."""
    if len(following) == len(names) + 1:
        return not following[-1].strip() or any(_is_number_or_date(cell.strip()) for cell in following)
    return len(following) == len(names) or (len(following) == len(names) - 1 and (names[0] == "#" or not names[-1]))


def refuse_data_as_header(header: Candidate, rows: Sequence[Row], request: ReadRequest, location: str) -> None:
    """Raise an error if the chosen header looks like data. That row, and any above it, would be lost."""
    n_wanted = len(set(request.wanted))
    if request.options.header or (n_wanted > 1 and header.n_found == n_wanted):
        return
    same_width = [(line, [cell.strip() for cell in cells]) for line, cells in rows if len(cells) == header.width]
    below = [cells for line, cells in same_width if line > header.line and cells != header.names]
    above = [cells for line, cells in same_width if line < header.line and 2 * sum(map(bool, cells)) > header.width]
    if _looks_like_data(header.names, below + above, request.wanted) and (
        above or not _are_numeric_names(header.names)
    ):
        problem = f"this looks like a row of data, and not like column names. {NO_HEADER_ADVICE}"
        raise DataError(f"{problem} If these are the names, pass --header (header=True).", place=location)


def _looks_like_data(names: list[str], rows: list[list[str]], wanted: Sequence[str]) -> bool:
    """Tell whether a row's cells resemble those of their columns: numbers above numbers, or words that recur."""
    evidence = 0.0
    lookup = Lookup(wanted)
    for name, column in zip(names, zip(*rows, strict=True), strict=False):
        filled = [cell for cell in column if cell not in NUMBER_MARKERS]
        if name in NUMBER_MARKERS or not filled:
            continue
        if 2 * sum(map(bool, map(_is_number_or_date, filled))) > len(filled):
            if not _is_number_or_date(name):
                return False
            evidence += 1
        elif name in filled:
            evidence += 1 if len(name) > 1 else 0.5  # a column called y may well hold y and n
        elif lookup.find(name) is not None:
            return False
        elif 2 * len(set(filled)) <= len(filled) or _is_like_a_name(name):
            evidence -= 1
    return evidence >= 1


def _are_numeric_names(names: list[str]) -> bool:
    """Tell whether the numbers in a row are plausible column names.

    They are if they are years, a long rising series such as wavelengths, or a count from 0 or 1 as pandas writes.
    """
    numbers = [float(name) for name in names if re.fullmatch(r"[0-9]+(\.[0-9]+)?", name)]
    if numbers and all(1900 <= number <= 2100 and number.is_integer() for number in numbers):
        return len(numbers) == sum(map(bool, map(_is_number_or_date, names)))
    if len(numbers) < 2 or any(a >= b for a, b in pairwise(numbers)):
        return False
    return len(numbers) >= 8 or numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))


def numbered_names(width: int) -> list[str]:
    """Return the names of the columns of a file that has no header."""
    return [f"column_{j}" for j in range(1, width + 1)]


def column_names(header: Sequence[str], rename_duplicates: bool, location: str) -> list[str]:
    """Return a unique name for each cell of a header. A duplicate is renamed if allowed, and otherwise refused.

    A column without a name is called by a space and its number, which cannot clash with a name that a user asks for.
    """
    refuse_many_columns(len(header), location)
    names = []
    taken = set(header)
    counts = Counter[str]()
    for j, name in enumerate(header):
        counts[name] += 1
        if name and counts[name] > 1:
            if not rename_duplicates:
                advice = f" {NO_HEADER_ADVICE}" if _is_number_or_date(name) else ""
                problem = "appears twice. Rename one, or pass --rename-duplicates"
                raise DataError(f"{problem} (rename_duplicates=True in fastclf.scan).{advice}", name, place=location)
            while f"{name}_{counts[name]}" in taken:
                counts[name] += 1
            name = f"{name}_{counts[name]}"
            taken.add(name)
        names.append(name or f" {j + 1}")
    return names


def is_nameless(name: str) -> bool:
    """Tell whether a name is the placeholder that `column_names` gives to a column without one."""
    return name.startswith(" ") and name[1:].isdecimal()
