"""From text cells to gaps, numbers and dates, as people write them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from fastclf.arrays import Array, Integers
from fastclf.data.values import Factors, Kind, strings_at
from fastclf.errors import DataError, quote
from fastclf.kernels.strings import distinct_strings

Reading = Callable[[pl.Series], pl.Series]


def _spellings(*markers: str) -> frozenset[str]:
    return frozenset(spell(marker) for marker in markers for spell in (str, str.lower, str.upper, str.title))


GAPS = _spellings("", "?", "NA", "N/A", "#N/A", "NaN", "null", "<NA>")
_NUMBER_GAPS = _spellings("-", "--", ".", "none")
"""These are gaps among numbers or dates, but could be a real category."""

TYPO_SHARE = 0.1
"""A column with no more than this share of words among its numbers is a number column with errors."""

_DATE_LIKE = r"^(\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4}|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{2,4})"
_BEFORE_YEAR = r"^(\d{1,2}[/.-]\d{1,2}[/.-]|\d{1,2}[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d{1,2},? )"
_DATES = ["%Y-%m-%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"]
_TIMES = ["", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"]


def tidy(cells: pl.Series) -> pl.Series:
    """Strip the padding, and turn the usual markers of a gap into nulls."""
    return _without(cells.str.strip_chars(), GAPS)


def _without(cells: pl.Series, markers: frozenset[str]) -> pl.Series:
    return cells.set(cells.is_in(markers).fill_null(False), None)


def _numbers(decimal: str, group: str) -> Reading:
    marks = f"[{group} '\u00a0\u202f]"

    def read(cells: pl.Series) -> pl.Series:
        text = pl.first().str.replace("\u2212", "-", literal=True)
        is_grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({marks}\d{{3}})+(\{decimal}\d*)?$".replace(r"\,", ","))
        plain = (
            pl.when(is_grouped)
            .then(text.str.replace_all(marks, ""))
            .when(~text.str.contains(group, literal=True))
            .then(text)
        )
        return cells.to_frame().select(plain.str.replace(",", ".").cast(pl.Float64, strict=False)).to_series()

    return read


def _dates(day_and_month: str) -> Reading:
    def read(cells: pl.Series) -> pl.Series:
        text = (
            cells.str.replace(rf"{_BEFORE_YEAR}([0-6]\d)\b", "${1}20${2}")
            .str.replace(rf"{_BEFORE_YEAR}([7-9]\d)\b", "${1}19${2}")
            .str.replace(r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4})", f"${{3}}-{day_and_month}")
            .str.replace(r"^(\d{4})[/.](\d{1,2})[/.]", "${1}-${2}-")
            .str.replace(r"(\d)T(\d)", "${1} ${2}")
        )
        text = text.set(~text.str.contains(rf"^\d{{4}}-|{_BEFORE_YEAR}\d{{4}}").fill_null(False), None)
        moments = pl.Series(cells.name, dtype=pl.Datetime("us")).extend_constant(None, len(cells))
        for date, time in product(_DATES, _TIMES):
            if moments.null_count() > text.null_count():
                parsed = text.str.to_datetime(date + time, time_unit="us", strict=False)
                moments = moments.fill_null(parsed.dt.replace_time_zone(None))
        return moments

    return read


def _once_each(read: Reading) -> Reading:
    """Patterns are slow, and cells repeat."""

    def read_distinct(cells: pl.Series) -> pl.Series:
        distinct = cells.unique()
        values = read(_filled(distinct))
        return cells.replace_strict(distinct, values, return_dtype=values.dtype) if len(cells) else values

    return read_distinct


class Convention(NamedTuple):
    """Two ways to read the same cells. A table's own cells settle which, unless the user has."""

    kind: Kind
    flag: str
    readings: Mapping[str, Reading]

    def failures(self, cells: pl.Series) -> int:
        """How many of some cells, of which none is a gap, neither way can read."""
        first, second = (read(cells) for read in self.readings.values())
        return first.fill_null(second).null_count()

    def read(self, cells: pl.Series, chosen: str | None) -> tuple[pl.Series, str | None]:
        """The values, null where a cell is a gap or cannot be read; and the way, if it is settled."""
        if chosen is not None:
            return self.readings[chosen](cells), chosen
        ways = {way: read(cells) for way, read in self.readings.items()}
        best, other = sorted(ways, key=lambda way: ways[way].null_count())
        if ways[best].null_count() < ways[other].null_count():
            return ways[best], best
        first, second = ways.values()
        for row in (first != second).arg_true().head(1):
            problem = f"{quote(cells[row])} could be {first[row]} or {second[row]}. Pass {self.options}."
            raise DataError(problem.replace(" 00:00:00", ""), row=row)
        return first, None

    @property
    def options(self) -> str:
        return " or ".join(f"{self.flag} {way}" for way in self.readings)

    def problem(self, cell: str) -> str:
        ways = [way for way, read in self.readings.items() if not read(pl.Series([cell])).has_nulls()]
        remark = f" as the others are written: it would need {self.flag} {ways[0]}" if ways else ""
        return f"{quote(cell)} is not a {self.kind}{remark}."


def _convention(kind: Kind, flag: str, readings: Mapping[str, Reading]) -> Convention:
    return Convention(kind, flag, {way: _once_each(read) for way, read in readings.items()})


NUMBERS = _convention(Kind.NUMBER, "--decimal", {"point": _numbers(".", ","), "comma": _numbers(",", ".")})
DATES = _convention(Kind.DATE, "--dates", {"day-first": _dates("${2}-${1}"), "month-first": _dates("${1}-${2}")})


class Ways(NamedTuple):
    """How a table writes its NUMBERS and its DATES, where that is known."""

    decimal: str | None = None
    dates: str | None = None


def _filled(cells: pl.Series) -> pl.Series:
    """As `tidy`, for numbers and dates."""
    return _without(tidy(cells), _NUMBER_GAPS)


def fits(cells: pl.Series, dtype: type[pl.DataType]) -> bool:
    return cells.cast(dtype, strict=False).null_count() == cells.null_count()


def kind_of(cells: pl.Series) -> Kind | None:
    """A number or a date if nearly every cell is one, so that a typing error makes no category. None for all gaps."""
    if (plain := cells.cast(pl.Float64, strict=False)).null_count() == cells.null_count():
        return None if np.isnan(plain.to_numpy()).all() else Kind.NUMBER
    unread = cells.gather(np.flatnonzero(np.isnan(plain.to_numpy())))
    others = strings_at(unread, distinct_strings(unread)[0][:100])
    if (
        len(unread) < len(cells)
        and len(others) < 100
        and {(cell or "").strip() for cell in others} <= GAPS | _NUMBER_GAPS
    ):
        return Kind.NUMBER
    cells = tidy(cells).drop_nulls()
    values = _without(cells, _NUMBER_GAPS).drop_nulls()
    if values.is_empty():
        return None if cells.is_empty() else Kind.CATEGORY
    allowed = min(max(1, TYPO_SHARE * len(values)), (len(values) - 1) // 2)
    words = values.filter(values.cast(pl.Float64, strict=False).is_null())
    if len(words) - words.str.contains(r"\d").sum() > allowed:
        return Kind.CATEGORY
    if NUMBERS.failures(words.str.replace_all(r"\s*[$€£%]\s*", "")) <= allowed:
        return Kind.NUMBER
    if (~values.str.contains(_DATE_LIKE)).sum() <= allowed and DATES.failures(values) <= allowed:
        return Kind.DATE
    return Kind.CATEGORY


def read_numbers(cells: pl.Series, chosen: str | None, doubts_points: bool) -> tuple[pl.Series, str | None]:
    """As `Convention.read`. Most cells are plain numbers, which need no patterns.

    Among those, 1.234 is in doubt only where other signs, such as semicolons, suggest decimal commas.
    """
    has_point, text = cells.str.contains(".", literal=True), cells
    if chosen == "comma":
        text = cells.set(has_point.fill_null(False), None).str.replace(",", ".", literal=True)
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        rows = (values.is_null() & cells.is_not_null()).arg_true()
        others = _filled(cells.gather(rows))
        if chosen is None and not fits(others, pl.Float64):
            return NUMBERS.read(cells, None)
        values.scatter(rows, NUMBERS.readings[chosen](others) if chosen else others.cast(pl.Float64))
    if chosen or not (has_point & values.is_not_null()).any():
        return values, chosen
    return NUMBERS.read(cells, None) if doubts_points else (values, "point")


class Read(NamedTuple):
    values: dict[str, Array]
    wrong: dict[str, Integers]
    """The rows whose cell is not a gap, and yet gave no value."""
    way: str | None


def read_columns(
    columns: Sequence[pl.Series], read: Callable[[pl.Series, str | None], tuple[pl.Series, str | None]], way: str | None
) -> Read:
    """Read several columns end to end, so that a wide table costs no more than a long one."""
    if not columns or not (n_rows := len(columns[0])):
        return Read({column.name: np.empty(0) for column in columns}, {}, way)
    cells = pl.concat(columns, rechunk=True)
    try:
        values, way = read(cells, way)
    except DataError as error:
        j, row = divmod(error.row or 0, n_rows)
        raise DataError(error.problem, columns[j].name, row) from None
    wrong = {}
    if values.null_count() > cells.null_count():
        nulls = (values.is_null() & cells.is_not_null()).arg_true()
        owners, rows = np.divmod(nulls.filter(_filled(cells.gather(nulls)).is_not_null()).to_numpy(), n_rows)
        wrong = {columns[j].name: rows[owners == j] for j in np.unique(owners).tolist()}
    return Read(dict(zip((c.name for c in columns), values.to_numpy().reshape(-1, n_rows), strict=True)), wrong, way)


def read_categories(cells: pl.Series, gaps: Collection[str]) -> Factors:
    """As `tidy`, but once for each distinct cell."""
    rows, indices = distinct_strings(cells)
    stripped = (cell and cell.strip() for cell in strings_at(cells, rows))
    return Factors([None if cell in gaps else cell for cell in stripped], indices)
