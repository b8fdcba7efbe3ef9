"""`scan`, which wraps a table or a path together with the user's options for reading it."""

import codecs
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fastclf.core.parameters import boolean, choice, count
from fastclf.data.parse_rules import CENTURY_START_YEARS, DATE_ORDERS, DECIMAL_MARKS, ParseRules, is_date_format
from fastclf.data.spelling import find_column, find_columns
from fastclf.data.values import ColumnType
from fastclf.errors import ParameterError, quote

WHITESPACE = " "
"""As a separator, this stands for any run of spaces and tabs."""

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "whitespace": WHITESPACE, "space": WHITESPACE}


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for reading a table. `scan` documents each one."""

    encoding: str = "utf-8"
    quoted: bool = True
    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None
    rename_duplicates: bool = False
    decimal: str | None = None
    dates: str | None = None
    na_values: tuple[str, ...] | None = None
    numeric: tuple[str, ...] = ()
    date_formats: Mapping[str, str] = field(default_factory=dict)
    century_start: int | None = None

    def for_columns(self, names: Sequence[str]) -> "ReadOptions":
        """Return the options with each column's name spelled as the table spells it."""
        numeric = tuple(find_columns(self.numeric, names, "to read as numbers"))
        formats = {find_column(name, names, "to read as dates"): format for name, format in self.date_formats.items()}
        for name in numeric:
            if name in formats:
                raise ParameterError(f"Column {quote(name)} cannot be both a number and a date.")
        return replace(self, numeric=numeric, date_formats=formats)

    @property
    def typed_markers(self) -> frozenset[str]:
        """The markers of a missing value among the strings of a typed source, such as a data frame.

        Such a source has real nulls, so by default "NA" is an ordinary level there.
        """
        return frozenset(("", *(self.na_values or ())))

    def forced_type(self, name: str) -> ColumnType | None:
        """Return the type that `numeric` or `date_formats` forces on a column, if any."""
        if name in self.date_formats:
            return ColumnType.DATE
        return ColumnType.NUMBER if name in self.numeric else None

    def override(self, rules: ParseRules, name: str, column_type: ColumnType | None) -> ParseRules:
        """Return a column's rules, overridden by each option that applies to its name and type."""
        if self.na_values is not None:
            rules = replace(rules, na_values=self.na_values)
        if column_type is ColumnType.NUMBER and self.decimal:
            rules = replace(rules, decimal=self.decimal)
        if column_type is ColumnType.NUMBER and name in self.numeric:
            rules = replace(rules, ignores_units=True)
        if column_type is ColumnType.DATE:
            date_format = self.date_formats.get(name, None if self.dates else rules.date_format)
            rules = replace(
                rules,
                date_format=date_format,
                date_order=self.dates or rules.date_order,
                century_start=self.century_start or rules.century_start,
            )
        return rules


NO_OPTIONS = ReadOptions()


@dataclass(frozen=True, eq=False)
class Scan:
    """Where a table is, and how to read it. `fastclf.scan` makes one."""

    source: Any
    """A path as a string, or any other input that an estimator takes."""
    options: ReadOptions = NO_OPTIONS
    rejects: str | None = None
    """The path to which unusable rows are written. If it is None, the first such row is an error."""
    drop: Sequence[str] = ()
    """The columns to leave out of the features."""

    @classmethod
    def of(cls, X: Any) -> "Scan":
        if isinstance(X, Scan):
            return X
        return cls(os.fspath(X) if isinstance(X, os.PathLike) else X)


def is_file_source(X: Any) -> bool:
    """Tell whether an input is a path, or a scan of one."""
    return isinstance(X.source if type(X) is Scan else X, (str, os.PathLike))


def scan(
    path: Any,
    *,
    drop: Sequence[str] = (),
    rejects: str | os.PathLike[str] | None = None,
    encoding: str = "utf-8",
    quoted: bool = True,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    rename_duplicates: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
    na_values: Iterable[Any] | None = None,
    numeric: Sequence[str] = (),
    date_formats: Mapping[str, str] | None = None,
    century_start: int | None = None,
) -> Scan:
    """Wrap a table with options for reading it, to pass as `X`. Nothing is read yet.

    Where the defaults will do, pass the path or the data frame itself. A model remembers `decimal` and the options
    listed after it, so they need not be repeated to predict.

    Parameters
    ----------
    path : file, folder, pattern, data frame, dict or list of dicts
        The table to read.
    drop : list of names
        Columns to leave out of the features.
    rejects : path, optional
        Where to write the rows of a file that cannot be read. Without it, the first such row is an error.
    encoding : str, default="utf-8"
        The text encoding of the file, such as "cp1252" or "utf-16".
    quoted : bool, default=True
        Whether cells may be quoted. If False, quotation marks are read as ordinary characters.
    separator : str, optional
        The delimiter: one character, "tab" or "whitespace". By default it is detected from the first lines.
    header : bool, optional
        Whether the file has a header row. False names the columns column_1, column_2 and so on. True accepts a
        header even if it looks like a row of data.
    sheet : str, optional
        The sheet of a workbook to read. By default, the one that has the columns.
    rename_duplicates : bool, default=False
        Rename duplicate column names: x, x_2, x_3.
    decimal : {"point", "comma"}, optional
        The decimal mark, where a cell such as 1,234 is ambiguous.
    dates : {"day-first", "month-first"}, optional
        The order of day and month, where a cell such as 03/04/2024 is ambiguous.
    na_values : list, optional
        The markers of a missing value, in place of the default ones. An empty list keeps "NA" as a value.
    numeric : list of names
        Columns to read as numbers, whatever they look like.
    date_formats : dict, optional
        Columns to read as dates, each with its `strptime` format. It overrides `dates`.
    century_start : int, optional
        The earliest year that a two-digit year can mean. By default 1970.

    Examples
    --------
    >>> import fastclf
    >>> prices = {"id": [1, 2], "price": ["0,50 €", "9,50 €"], "grade": ["cheap", "dear"]}
    >>> model = fastclf.LogisticRegression().fit(fastclf.scan(prices, drop=["id"], numeric=["price"]), "grade")
    >>> model.predict({"price": "1,250 €"}).tolist()
    ['cheap']
    """
    file_options = ReadOptions(
        encoding=checked_encoding(encoding),
        quoted=quoted,
        separator=None if separator is None else _checked_separator(separator),
        header=None if header is None else boolean("header", header),
        sheet=sheet,
        rename_duplicates=rename_duplicates,
    )
    if not is_file_source(path) and (rejects is not None or file_options != NO_OPTIONS):
        raise ParameterError(
            "rejects, encoding, quoted, separator, header, sheet and rename_duplicates are for files, "
            f"but the table is a {type(path).__name__}."
        )
    options = replace(
        file_options,
        decimal=decimal and choice("decimal", decimal, DECIMAL_MARKS),
        dates=dates and choice("dates", dates, DATE_ORDERS),
        na_values=None if na_values is None else tuple(marker.strip() for marker in _strings(na_values)),
        numeric=_strings(numeric),
        date_formats=_checked_date_formats(date_formats or {}),
        century_start=None if century_start is None else _checked_century_start(century_start),
    )
    return Scan(Scan.of(path).source, options, None if rejects is None else os.fspath(rejects), _strings(drop))


def _strings(given: Any) -> tuple[str, ...]:
    """Return one value, or an iterable of values, as a tuple of strings."""
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return tuple(map(str, [given] if is_one else given))


def checked_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
        codecs.getincrementaldecoder(encoding)
    except (LookupError, UnicodeError):
        raise ParameterError(f"{quote(encoding)} is not an encoding. Try cp1252, latin-1 or utf-16.") from None
    return encoding


def _checked_separator(separator: str) -> str:
    character = _SEPARATOR_NAMES.get(str(separator).lower(), str(separator))
    if len(character.encode()) != 1 or character in '"\r\n\0' or character.isalnum():
        raise ParameterError(
            f'The separator cannot be {quote(separator)}. Give one ASCII character such as ";", or tab, or whitespace.'
        )
    return character


def _checked_date_formats(formats: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(formats, Mapping):
        raise ParameterError('date_formats must be a dict, such as {"born": "%d/%m/%Y"}.')
    for name, format in formats.items():
        if not is_date_format(format):
            raise ParameterError(
                f"The date format of {quote(name)} cannot be {quote(format)}. Write it for strptime, as in %d/%m/%Y."
            )
    return {str(name): format for name, format in formats.items()}


def _checked_century_start(year: int) -> int:
    if count("century_start", year, minimum=CENTURY_START_YEARS.start) not in CENTURY_START_YEARS:
        raise ParameterError(f"century_start must be a year up to {CENTURY_START_YEARS[-1]}, not {year}.")
    return int(year)
