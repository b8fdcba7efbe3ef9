"""From text cells to gaps, numbers and dates, as people write them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import polars as pl

from fastclf.data.values import Factors, Kind, strings_at
from fastclf.errors import DataError, quote
from fastclf.kernels.strings import distinct_strings

Reading = Callable[[pl.Series], pl.Series]


def _spellings(*markers: str) -> frozenset[str]:
    return frozenset(spell(marker) for marker in markers for spell in (str, str.lower, str.upper, str.title))


_GAPS = _spellings("", "?", "NA", "N/A", "#N/A", "NaN", "null", "<NA>")
_NUMBER_GAPS = _spellings("-", "--", ".", "none")
"""These are gaps among numbers or dates, but could be a real category."""

TYPO_SHARE = 0.1
"""A column with no more than this share of words among its numbers is a number column with errors."""

_DATE_LIKE = r"^(\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4}|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4})"
_DATES = ["%Y-%m-%d", "%d %B %Y", "%d-%B-%y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"]
_TIMES = ["", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"]


def tidy(cells: pl.Series) -> pl.Series:
    """Strip the padding, and turn the usual markers of a gap into nulls."""
    return _without(cells.str.strip_chars(), _GAPS)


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
            cells.str.replace(r"^(\d{1,2}[/-]\d{1,2}[/-]|\d\d\.\d\d\.)([0-6]\d)\b", "${1}20${2}")
            .str.replace(r"^(\d{1,2}[/-]\d{1,2}[/-]|\d\d\.\d\d\.)([7-9]\d)\b", "${1}19${2}")
            .str.replace(r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4})", f"${{3}}-{day_and_month}")
            .str.replace(r"^(\d{4})[/.](\d{1,2})[/.]", "${1}-${2}-")
            .str.replace(r"(\d)T(\d)", "${1} ${2}")
        )
        text = text.set(~text.str.contains(r"^\d{4}-|[A-Za-z]{3}").fill_null(False), None)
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
        values = read(_without(tidy(distinct), _NUMBER_GAPS))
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

    def read(self, columns: Sequence[pl.Series], chosen: str | None) -> tuple[list[pl.Series], str | None]:
        """The values, null where a cell is a gap or cannot be read; and the way, if it is settled."""
        if chosen is not None:
            return [self.readings[chosen](cells) for cells in columns], chosen
        ways = {way: [read(cells) for cells in columns] for way, read in self.readings.items()}
        failures = {way: sum(values.null_count() for values in results) for way, results in ways.items()}
        best, other = sorted(ways, key=failures.__getitem__)
        if failures[best] < failures[other]:
            return ways[best], best
        for cells, first, second in zip(columns, *ways.values(), strict=True):
            for row in (first != second).arg_true().head(1):
                problem = f"{quote(cells[row])} could be {first[row]} or {second[row]}. Pass {self.options}."
                raise DataError(problem.replace(" 00:00:00", ""), cells.name, row)
        return ways[best], None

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


def filled(cells: pl.Series) -> pl.Series:
    """Whether each cell of a number or date column is other than a gap."""
    return _without(tidy(cells), _NUMBER_GAPS).is_not_null()


def kind_of(cells: pl.Series) -> Kind | None:
    """A number or a date if nearly every cell is one, so that a typing error makes no category. None for all gaps."""
    if not cells.cast(pl.Float64, strict=False).fill_nan(None).has_nulls():
        return Kind.NUMBER if len(cells) else None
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


def read_numbers(cells: pl.DataFrame, chosen: str | None, doubts_points: bool) -> tuple[list[pl.Series], str | None]:
    """As `Convention.read`. Most tables hold only plain numbers, which need no patterns.

    Among those, 1.234 is in doubt only where other signs, such as semicolons, suggest decimal commas.
    """
    if not cells.width:
        return [], chosen
    text = pl.all()
    if chosen == "comma":
        text = pl.when(~text.str.contains(".", literal=True)).then(text.str.replace(",", ".", literal=True)).name.keep()
    plain = cells.select(text.cast(pl.Float64, strict=False))
    missed = {j for j, (a, b) in enumerate(zip(plain, cells, strict=True)) if a.null_count() > b.null_count()}
    if missed:  # perhaps only by their padding and their gaps
        cells = cells.with_columns(_without(tidy(cells[:, j]), _NUMBER_GAPS) for j in missed)
        plain = plain.with_columns(cells[:, sorted(missed)].select(text.cast(pl.Float64, strict=False)))
        missed = {j for j in missed if plain[:, j].null_count() > cells[:, j].null_count()}
    if chosen is not None:
        return [NUMBERS.readings[chosen](cells[:, j]) if j in missed else own for j, own in enumerate(plain)], chosen
    if missed:
        return NUMBERS.read(cells.get_columns(), None)
    if not cells.select(pl.any_horizontal(pl.all().str.contains(".", literal=True).any())).item():
        return plain.get_columns(), None
    return NUMBERS.read(cells.get_columns(), None) if doubts_points else (plain.get_columns(), "point")


def read_categories(cells: pl.Series) -> Factors:
    """As `tidy`, but once for each distinct cell."""
    rows, indices = distinct_strings(cells)
    stripped = (cell and cell.strip() for cell in strings_at(cells, rows))
    return Factors([None if cell in _GAPS else cell for cell in stripped], indices)
