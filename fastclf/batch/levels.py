"""Map the cells of a file's category and target columns to levels and classes, merging variant spellings."""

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
"""A column whose values are all this short is taken to hold codes, among which "a" and "A" may well differ."""

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]00?)?")
_INTEGER_LABEL = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})(,00?|\.0*)?|[+-]?[0-9]\.[0-9]+[eE]\+0[0-9]")
"""Matches an integer label. Unlike `_INTEGER`, it accepts the +1 of LIBSVM and the 1.000000e+00 that NumPy writes."""


def levels_of_cells(
    counts: Counter[Level], column: Column, table_name: str, is_target: bool, keeps_spellings: bool
) -> Mapping[Level, Level]:
    """Return a mapping from cells to their levels. A cell that the mapping lacks is its own level.

    A column of whole numbers or of booleans gets that type, as it has in a data frame. `keeps_spellings` is for a
    column that the user declared categorical, where 250 and 250.0 are two levels.
    """
    strings = Counter({cell: n for cell, n in counts.items() if isinstance(cell, str)})
    if not strings:
        return _floats_as_integers(counts) if is_target else {}
    if column.rules.from_text:
        typed = (
            _as_integers(strings, is_target)
            or _as_booleans(strings)
            or (_as_continuous_values(strings) if is_target else {})
        )
        if typed and not (keeps_spellings and len(set(typed.values())) < len(typed)):
            return typed
    merged = {} if keeps_spellings else _merge_spellings(strings, column, table_name)
    if len(strings) == len(counts):
        return merged
    # Other files of the table have typed values in this column.
    known = list({merged.get(string, string) for string in strings})
    lookup = Lookup(known)
    return merged | {cell: known[j] for cell in counts.keys() - strings if (j := lookup.find(cell)) is not None}


def class_spellings(counts: Counter[Level], levels: Mapping[Level, Level]) -> tuple[str, ...]:
    """Return the file's spellings of the labels, such as +1 and TRUE, if they would print differently once typed."""
    commonest: dict[Level, str] = {}
    for cell, _ in counts.most_common():
        if isinstance(cell, str) and isinstance(levels.get(cell), int):
            commonest.setdefault(levels[cell], cell)
    return () if all(map(_INTEGER.fullmatch, commonest.values())) else tuple(commonest.values())


def _floats_as_integers(counts: Counter[Level]) -> dict[Level, Level]:
    return {cell: int(cell) for cell in counts if isinstance(cell, float) and cell.is_integer()}


def _as_integers(strings: Mapping[str, int], is_target: bool) -> dict[Level, Level]:
    """Map the strings to integers if all are written as integers, or else return an empty dict. 007 stays text."""
    numbers: dict[Level, Level] = {}
    for string in strings:
        text = string.replace("\u2212", "-")
        if not (_INTEGER_LABEL if is_target else _INTEGER).fullmatch(text):
            return {}
        number = float(text) if "e" in text.lower() else int(re.split("[.,]", text)[0])
        if number % 1:
            return {}
        numbers[string] = int(number)
    return numbers


def _as_booleans(strings: Mapping[str, int]) -> dict[Level, Level]:
    """Map the strings to booleans if all spell true or false, or else return an empty dict."""
    is_boolean = all(string.lower() in BOOLEANS for string in strings)
    return {string: BOOLEANS[string.lower()] for string in strings} if is_boolean else {}


def _as_continuous_values(strings: Counter[str]) -> dict[Level, Level]:
    """Map labels to floats if they look like a continuous target, which the fit will then report.

    They do if there are many distinct values and some have a fractional part. Otherwise the result is empty.
    """
    with suppress(ValueError):
        numbers: dict[Level, Level] = {string: float(string) for string in strings}
        if len(strings) > max(20, strings.total() // 10) and any(float(number) % 1 for number in numbers.values()):
            return numbers
    return {}


def _merge_spellings(strings: Counter[str], column: Column, table_name: str) -> dict[Level, Level]:
    """Map strings that differ only in case to their commonest spelling, with a warning.

    Short codes, and the strings of a typed format such as Parquet, get the warning but are not merged.
    """
    spellings = defaultdict(list)
    for string in strings:
        spellings[fold(string)].append(string)
    groups = sorted(
        sorted(group, key=lambda string: (-strings[string], string)) for group in spellings.values() if len(group) > 1
    )
    if not groups:
        return {}
    is_merged = column.rules.from_text and max(map(len, spellings)) > MAX_CODE_LENGTH
    outcome = (
        f"were read as one. To keep them apart, pass --categorical {quote(column.name)}"
        if is_merged
        else "were kept apart. If they mean the same, correct the file"
    )
    message = f"{table_name}, column {quote(column.name)}: spellings such as {listing(groups[0])} {outcome}."
    warnings.warn(message, DataWarning, stacklevel=2)
    return {string: group[0] for group in groups for string in group} if is_merged else {}


def warn_of_singleton_label(
    counts: Counter[Level], levels: Mapping[Level, Level], locations: Mapping[Level, str]
) -> None:
    """Warn of a label that occurs once while others repeat. It is usually a total, a unit or a typing error."""
    totals = Counter[Level]()
    for label, count in counts.items():
        totals[levels.get(label, label)] += count
    singletons = [label for label in locations if totals[levels.get(label, label)] == 1]
    if 0 < len(singletons) <= min(3, counts.total() // 10):
        first = singletons[0]
        message = (
            f"{locations[first]}: no other row has the label {quote(levels.get(first, first))}. "
            "If it is a total, a unit or a typing error, correct it."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
