"""From the cells of a file's categories and labels, as people spell them, to levels and classes."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

from fastclf.data.column import Column
from fastclf.data.spelling import BOOLEANS, Lookup, fold
from fastclf.data.values import Level
from fastclf.errors import DataWarning, listing, quote

MAX_CODE_LENGTH = 2
"""A column with no longer value holds codes, among which "a" and "A" may well be two."""

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]00?)?")
_WHOLE_LABEL = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})(,00?|\.0*)?|[+-]?[0-9]\.[0-9]+[eE]\+0[0-9]")
"""Also the +1 of LIBSVM, and the 1.000000e+00 that NumPy writes."""


def levels_of_cells(
    counts: Counter[Level], column: Column, table: str, is_target: bool, keeps_spellings: bool
) -> Mapping[Level, Level]:
    """Return the level of each cell that is not its own level.

    A column of whole numbers or of booleans gets that type, as it has in a data frame. `keeps_spellings` is for a
    column that the user made a category, where 250 and 250.0 are two levels.
    """
    words = Counter({cell: n for cell, n in counts.items() if isinstance(cell, str)})
    if not words:
        return _whole_floats(counts) if is_target else {}
    if column.rules.from_text:
        typed = _whole_numbers(words, is_target) or _booleans(words) or (_measurements(words) if is_target else {})
        if typed and not (keeps_spellings and len(set(typed.values())) < len(typed)):
            return typed
    merged = {} if keeps_spellings else _one_spelling(words, column, table)
    if len(words) == len(counts):
        return merged
    # Other files of the table have typed values in this column.
    known = list({merged.get(word, word) for word in words})
    lookup = Lookup(known)
    return merged | {cell: known[j] for cell in counts.keys() - words if (j := lookup.find(cell)) is not None}


def class_spellings(counts: Counter[Level], levels: Mapping[Level, Level]) -> tuple[str, ...]:
    """Return the labels, such as +1 and TRUE, that would print otherwise once they are typed."""
    commonest: dict[Level, str] = {}
    for cell, _ in counts.most_common():
        if isinstance(cell, str) and isinstance(levels.get(cell), int):
            commonest.setdefault(levels[cell], cell)
    return () if all(map(_WHOLE.fullmatch, commonest.values())) else tuple(commonest.values())


def _whole_floats(counts: Counter[Level]) -> dict[Level, Level]:
    return {cell: int(cell) for cell in counts if isinstance(cell, float) and cell.is_integer()}


def _whole_numbers(words: Mapping[str, int], is_target: bool) -> dict[Level, Level]:
    """Return the cells as integers if all are written so. 007 stays text."""
    numbers: dict[Level, Level] = {}
    for word in words:
        text = word.replace("\u2212", "-")
        if not (_WHOLE_LABEL if is_target else _WHOLE).fullmatch(text):
            return {}
        number = float(text) if "e" in text.lower() else int(re.split("[.,]", text)[0])
        if number % 1:
            return {}
        numbers[word] = int(number)
    return numbers


def _booleans(words: Mapping[str, int]) -> dict[Level, Level]:
    is_boolean = all(word.lower() in BOOLEANS for word in words)
    return {word: BOOLEANS[word.lower()] for word in words} if is_boolean else {}


def _measurements(words: Counter[str]) -> dict[Level, Level]:
    """Return labels as floats, if they are too many and too fine to be classes. The fit will then say so."""
    with suppress(ValueError):
        numbers: dict[Level, Level] = {word: float(word) for word in words}
        if len(words) > max(20, words.total() // 10) and any(float(number) % 1 for number in numbers.values()):
            return numbers
    return {}


def _one_spelling(words: Counter[str], column: Column, table: str) -> dict[Level, Level]:
    """Give words that differ only in case their commonest spelling. Short codes and typed strings stay apart."""
    spellings = defaultdict(list)
    for word in words:
        spellings[fold(word)].append(word)
    groups = sorted(sorted(group, key=lambda word: (-words[word], word)) for group in spellings.values() if group[1:])
    if not groups:
        return {}
    is_merged = column.rules.from_text and max(map(len, spellings)) > MAX_CODE_LENGTH
    outcome = (
        f"were read as one. To keep them apart, pass --categorical {quote(column.name)}"
        if is_merged
        else "were kept apart. If they are one, correct the file"
    )
    message = f"{table}, column {quote(column.name)}: spellings such as {listing(groups[0])} {outcome}."
    warnings.warn(message, DataWarning, stacklevel=2)
    return {word: group[0] for group in groups for word in group} if is_merged else {}


def report_lone_label(counts: Counter[Level], levels: Mapping[Level, Level], locations: Mapping[Level, str]) -> None:
    """Among labels that otherwise repeat, one that does not is usually a total, a unit or a typing error."""
    totals = Counter[Level]()
    for label, count in counts.items():
        totals[levels.get(label, label)] += count
    lone = [label for label in locations if totals[levels.get(label, label)] == 1]
    if 0 < len(lone) <= min(3, counts.total() // 10):
        message = (
            f"{locations[lone[0]]}: no other row has the label {quote(levels.get(lone[0], lone[0]))}. "
            "If it is a total, a unit or a typing error, correct it."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
