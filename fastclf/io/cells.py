"""From text cells to gaps, numbers and dates, as people write them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import polars as pl

from fastclf.data.values import Kind
from fastclf.errors import DataError, quote

MISSING_MARKERS = ["", "?", "na", "n/a", "#n/a", "nan", "null", "<na>"]
NUMBER_MISSING_MARKERS = ["-", "--", ".", "none"]
"""These are gaps among numbers or dates, but could be a real category."""

TYPO_SHARE = 0.1
"""A column with no more than this share of words among its numbers is a number column with errors."""

_DATE_LIKE = r"^(\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4}|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4})"
_DATES = ["%Y-%m-%d", "%d %B %Y", "%d-%B-%y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"]
_TIMES = ["", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"]


def tidy(cells: pl.Series) -> pl.Series:
    """Strip the padding, and turn the usual markers of a gap into nulls."""
    return _without(cells.str.strip_chars(), MISSING_MARKERS)


def _without(cells: pl.Series, markers: Sequence[str]) -> pl.Series:
    spellings = {spell(marker) for marker in markers for spell in (str.lower, str.upper, str.title)} | {"NaN"}
    return cells.set(cells.is_in(spellings).fill_null(False), None)


def _numbers(decimal: str, group: str) -> Callable[[pl.Series], pl.Series]:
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


def _dates(day_and_month: str) -> Callable[[pl.Series], pl.Series]:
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


@dataclass
class Convention:
    """Two ways to read the same cells. A file's own cells settle which, unless the user has."""

    kind: Kind
    flag: str
    readings: Mapping[str, Callable[[pl.Series], pl.Series]]
    chosen: str | None

    def failures(self, cells: pl.Series) -> int:
        """How many cells neither way can read."""
        first, second = (read(cells) for read in self.readings.values())
        return first.fill_null(second).null_count() - cells.null_count()

    def read(self, columns: Sequence[pl.Series]) -> list[pl.Series]:
        if self.chosen is not None:
            results = [self.readings[self.chosen](cells) for cells in columns]
        else:
            results = self._settle(columns)
        for cells, values in zip(columns, results, strict=True):
            for row in (values.is_null() & cells.is_not_null()).arg_true().head(1):
                raise DataError(f"{quote(cells[row])} is not a {self.kind}. Correct it.", cells.name, row)
        return results

    def _settle(self, columns: Sequence[pl.Series]) -> list[pl.Series]:
        ways = {way: [read(cells) for cells in columns] for way, read in self.readings.items()}
        failures = {way: sum(values.null_count() for values in results) for way, results in ways.items()}
        best, other = sorted(ways, key=failures.__getitem__)
        if failures[best] < failures[other]:
            self.chosen = best
            return ways[best]
        for cells, first, second in zip(columns, *ways.values(), strict=True):
            for row in (first != second).arg_true().head(1):
                options = " or ".join(f"{self.flag} {way}" for way in ways)
                problem = f"{quote(cells[row])} could be {first[row]} or {second[row]}. Pass {options}."
                raise DataError(problem.replace(" 00:00:00", ""), cells.name, row)
        return ways[best]


class CellReader:
    """Gives the text columns of one file their types, a chunk at a time."""

    def __init__(self, decimal: str | None = None, dates: str | None = None) -> None:
        number_readings = {"point": _numbers(".", ","), "comma": _numbers(",", ".")}
        date_readings = {"day-first": _dates("${2}-${1}"), "month-first": _dates("${1}-${2}")}
        self._numbers = Convention(Kind.NUMBER, "--decimal", number_readings, decimal)
        self._dates = Convention(Kind.DATE, "--dates", date_readings, dates)

    def kind_of(self, cells: pl.Series) -> Kind:
        """A number or a date if nearly every cell is one, so that a typing error makes no category."""
        cells = tidy(cells).drop_nulls()
        values = _without(cells, NUMBER_MISSING_MARKERS).drop_nulls()
        if values.is_empty():
            return Kind.NUMBER if cells.is_empty() else Kind.CATEGORY
        allowed = min(max(1, TYPO_SHARE * len(values)), (len(values) - 1) // 2)
        words = values.filter(values.cast(pl.Float64, strict=False).is_null())
        if len(words) - words.str.contains(r"\d").sum() > allowed:
            return Kind.CATEGORY
        if self._numbers.failures(words.str.replace_all(r"\s*[$€£%]\s*", "")) <= allowed:
            return Kind.NUMBER
        if (~values.str.contains(_DATE_LIKE)).sum() <= allowed and self._dates.failures(values) <= allowed:
            return Kind.DATE
        return Kind.CATEGORY

    def typed(self, frame: pl.DataFrame, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        """These columns of the frame, with text read as their kind."""
        text = {kind: [n for n in kinds if kinds[n] is kind and frame.schema[n] == pl.String] for kind in Kind}

        def values(kind: Kind) -> list[pl.Series]:
            return [_without(tidy(frame[name]), NUMBER_MISSING_MARKERS) for name in text[kind]]

        columns = [tidy(frame[name]) for name in text[Kind.CATEGORY]]
        columns += self._read_numbers(values(Kind.NUMBER)) + self._dates.read(values(Kind.DATE))
        typed = {column.name: column for column in columns}
        return pl.DataFrame([typed[name] if name in typed else frame[name] for name in kinds])

    def _read_numbers(self, columns: Sequence[pl.Series]) -> list[pl.Series]:
        """Most files hold only plain numbers, which need no patterns. Among those, 1.234 is not in doubt."""
        if self._numbers.chosen != "comma":
            plain = [cells.cast(pl.Float64, strict=False) for cells in columns]
            if all(a.null_count() == b.null_count() for a, b in zip(plain, columns, strict=True)):
                if self._numbers.chosen is None and any(
                    cells.str.contains(".", literal=True).any() for cells in columns
                ):
                    self._numbers.chosen = "point"
                return plain
        return self._numbers.read(columns)
