"""Find the row that names the columns, below any title."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fastclf.data.spelling import Lookup
from fastclf.errors import DataError
from fastclf.limits import refuse_many_columns

HEADER_ROWS = 50
"""The header must be among this many rows that are not blank."""


class Candidate(NamedTuple):
    """A row that might be the header. The greatest is."""

    found: int
    """How many of the wanted names it has."""
    is_full: bool
    """Unlike a title."""
    fits_next: bool
    height: int
    """Minus the number of its last line."""
    width: int
    names: list[str]

    @property
    def line(self) -> int:
        return -self.height


def best_header(rows: Sequence[tuple[int, list[str]]], wanted: Sequence[str]) -> Candidate:
    """From the last line and the cells of each row that is not blank."""
    candidates, lookup = [], Lookup(wanted)
    for (line, cells), (_, following) in zip(rows, [*rows[1:], *rows[-1:]], strict=True):
        names = [cell.strip() for cell in cells]
        filled, found = sum(map(bool, names)), len({lookup.find(name) for name in names if name} - {None})
        is_full = filled >= 2 and 2 * filled > sum(bool(cell.strip()) for cell in following)
        candidates.append(Candidate(found, is_full, len(following) == len(names), -line, len(names), names))
        if candidates[-1][:3] == (len(set(wanted)), True, True):
            break
    return max(candidates)


def column_names(header: Sequence[str], rename_duplicates: bool, place: str) -> list[str]:
    """A column without a name gets its number, with padding, which no name that a user can ask for has."""
    refuse_many_columns(len(header), place)
    names, taken, counts = [], set(header), Counter[str]()
    for j, name in enumerate(header):
        counts[name] += 1
        if name and counts[name] > 1:
            if not rename_duplicates:
                raise DataError("appears twice. Rename one, or pass --rename-duplicates.", name, place=place)
            while f"{name}_{counts[name]}" in taken:
                counts[name] += 1
            taken.add(name := f"{name}_{counts[name]}")
        names.append(name or f" {j + 1}")
    return names


def is_nameless(name: str) -> bool:
    return name.startswith(" ") and name[1:].isdecimal()
