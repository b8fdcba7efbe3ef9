"""From the cells of a file's categories and labels, as people spell them, to levels and classes."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

from fastclf.data.spelling import fold
from fastclf.data.values import Level
from fastclf.errors import DataWarning, listing, quote

LONGEST_CODE = 2
"""A column with no longer value holds codes, among which "a" and "A" may well be two."""

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]00?)?")


def whole_numbers(counts: Counter[Level]) -> dict[Level, Level]:
    """If that is how every cell is written, so that they sort and print as numbers. 007 stays text."""
    numbers: dict[Level, Level] = {}
    for cell in counts:
        if not (match := _WHOLE.fullmatch(str(cell))):
            return {}
        numbers[cell] = int(match[1])
    return numbers


def measurements(counts: Counter[Level]) -> dict[Level, Level]:
    """Labels as floats, if they are too many and too fine to be classes. The fit will then say so."""
    with suppress(ValueError):
        numbers = {cell: float(cell) for cell in counts}
        if len(counts) > max(20, counts.total() // 10) and any(number % 1 for number in numbers.values()):
            return dict(numbers)
    return {}


def one_spelling(counts: Counter[Level], column: str, table: str) -> dict[Level, Level]:
    """Give words that differ only in case their commonest spelling. Short codes may differ on purpose."""
    spellings = defaultdict(list)
    for word in counts:
        if isinstance(word, str):
            spellings[fold(word)].append(word)
    groups = sorted(sorted(group, key=lambda word: (-counts[word], word)) for group in spellings.values() if group[1:])
    if not groups:
        return {}
    merged = len(max(spellings, key=len)) > LONGEST_CODE
    outcome = (
        f"were read as one. To keep them apart, pass --categorical {quote(column)}"
        if merged
        else "were kept apart. If they are one, correct the file"
    )
    message = f"{table}, column {quote(column)}: spellings such as {listing(groups[0])} {outcome}."
    warnings.warn(message, DataWarning, stacklevel=2)
    return {word: group[0] for group in groups for word in group} if merged else {}


def report_lone_label(counts: Counter[Level], spellings: Mapping[Level, Level], places: Mapping[Level, str]) -> None:
    """Among labels that otherwise repeat, one that does not is usually a total, a unit or a typing error."""
    totals = Counter[Level]()
    for label, count in counts.items():
        totals[spellings.get(label, label)] += count
    lone = [label for label in places if totals[spellings.get(label, label)] == 1]
    if 0 < len(lone) <= min(3, counts.total() // 10):
        message = (
            f"{places[lone[0]]}: no other row has the label {quote(spellings.get(lone[0], lone[0]))}. "
            "If it is a total, a unit or a typing error, correct it."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
