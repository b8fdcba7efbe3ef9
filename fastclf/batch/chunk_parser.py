"""From a chunk's cells to a frame of typed columns, each by its own parse rules."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fastclf.batch import head, suspect_rows
from fastclf.batch.read_stats import ChunkStats, ConventionUse
from fastclf.core.arrays import Booleans, Integers
from fastclf.data.column import Column, without_markers
from fastclf.data.conversion import convert, without_numeric_markers
from fastclf.data.frames import Frame
from fastclf.data.parse_rules import POINT, Inferred
from fastclf.data.parsing.column_parser import ColumnParser, ParsedColumn
from fastclf.data.parsing.many_columns import parse_together
from fastclf.data.parsing.readings import read_categories
from fastclf.data.scan import ReadOptions
from fastclf.data.source_rows import SourceRows, locating
from fastclf.data.values import ColumnType, Factors, Values, factorize, missing_rows
from fastclf.errors import DataError, quote
from fastclf.io.chunks import (
    ALL_COLUMNS,
    NO_HINTS,
    BadRow,
    Block,
    Chunk,
    Columns,
    Hints,
    IrregularFilesError,
    Locations,
)
from fastclf.io.header import is_nameless
from fastclf.io.tables import Files, Header, ReadBlocks

Problems = dict[int, tuple[str, str]]
"""For each bad row of a chunk, the first column at fault and what is wrong with its cell."""


@dataclass
class ChunkParser:
    """Parses the chunks of one table, on any thread or worker."""

    header: Header
    options: ReadOptions
    columns: dict[str, Column]
    """The columns to read, by the table's names for them."""
    untyped: Sequence[str]
    """Those that have no value in the first rows. Each chunk infers their types."""
    inferred: frozenset[str]
    """The columns whose type the user can overrule."""
    target: str | None
    sets_aside: bool
    """Whether a bad row is noted, and not raised."""
    warnings: dict[str, str] = field(default_factory=dict)
    """From inference, by column."""
    first_file: str | None = None
    first_file_conventions: dict[str, str] = field(default_factory=dict)
    """By column, the decimal mark or date order that the first rows show. The rest of their file must keep to it."""
    selection: Columns = ALL_COLUMNS
    """What to ask of a reader."""
    hints: Hints = NO_HINTS

    @classmethod
    def of(
        cls,
        files: Files,
        header: Header,
        read_blocks: ReadBlocks,
        wanted: Mapping[str, Column | ColumnType | None],
        target: str | None,
        verbatim: Collection[str] = (),
    ) -> tuple["ChunkParser", Iterator[Block]]:
        """Look at the first rows, and return the parser and all the blocks.

        Each column that is `wanted` comes with the model's column, with its type, or with None to infer the type.
        A chunk will keep the text of the `verbatim` columns.
        """
        sets_aside = files.scan.rejects is not None  # such a row is written out whole
        needed = {*wanted, *verbatim}
        skipped = {name for name in header.names if not (sets_aside or name in needed or is_nameless(name))}
        selection = Columns(skipped, verbatim)
        chunks, has_more, blocks = head.read_head(read_blocks(selection))
        with locating(files.name):
            options = files.scan.options.for_columns(header.names)
            columns = {}
            for name, given in wanted.items():
                if isinstance(given, Column):
                    rules = options.override(given.rules, name, given.value_type)
                    columns[name] = Column(name, given.type, given.levels, rules)
                elif kind := options.forced_type(name) or given:
                    columns[name] = Column(name, kind, rules=head.base_rules(header, name, options, kind))
            inferred = head.infer_types(chunks, [name for name in wanted if name not in columns], header, options)
        columns |= _inferred_columns(inferred, options)
        parser = cls(
            header,
            options,
            {name: columns[name] for name in wanted},
            untyped=[name for name, found in inferred.items() if found.type is None],
            inferred=frozenset(inferred),
            target=target,
            sets_aside=sets_aside,
            selection=selection,
            warnings=_inference_warnings(inferred, files.name),
        )
        if has_more or len(chunks) > 1 or any(chunk.locations.joined_files for chunk in chunks):
            parser._learn_conventions(chunks, files.name)
        if has_more and not parser.sets_aside:  # a row that is set aside must keep its text
            parser.hints = parser._hints(chunks[-1], verbatim)
        return parser, blocks

    def _learn_conventions(self, chunks: Sequence[Chunk], table: str) -> None:
        """Let the first chunks decide together, as one of them may be ambiguous alone."""
        parsers, texts, typed_numbers = [], [], []
        for name, column in self.columns.items():
            parts = [chunk for chunk in chunks if chunk.columns[name].dtype == pl.String]
            if parts and name not in self.untyped and column.value_type in (ColumnType.NUMBER, ColumnType.DATE):
                parsers.append(ColumnParser.of(name, column.value_type, column.rules, self.options))
                n_rows = None if name in self.inferred else head.HEAD_ROWS  # no thread works until this ends
                cells = pl.concat([chunk.columns[name] for chunk in parts]) if parts[1:] else parts[0].columns[name]
                texts.append(cells if n_rows is None or len(cells) <= n_rows else cells[:n_rows])
                typed_numbers.append(_typed_numbers(parts, name, n_rows))
        if len({file for chunk in chunks for file in chunk.locations.joined_files or [chunk.locations.file]}) == 1:
            self.first_file = chunks[0].locations.file
        # The chunk that has a bad cell will raise the error, with its line.
        for j, parsed in parse_together(parsers, texts, typed_numbers, chunks[0].separator, skips_errors=True):
            parser, shown = parsers[j], parsed.convention
            if shown and parser.expected is None:
                for _, message in parsed.warnings:
                    self.warnings.setdefault(parser.name, f"{table}, column {quote(parser.name)}: {message}")
                self.columns[parser.name] = self.columns[parser.name].with_rules(parsed.rules)
            if shown and (parser.expected in (None, shown.name) or shown.outweighs_training):
                self.first_file_conventions[parser.name] = shown.name

    def _hints(self, chunk: Chunk, verbatim: Collection[str]) -> Hints:
        """Numbers cost least if they are read as the row is split. A whole number is the same with either mark."""
        number_types: dict[str, type[pl.DataType]] = {}
        for name, column in self.columns.items():
            cells = chunk.columns[name]
            is_number = column.value_type is ColumnType.NUMBER and name not in self.untyped
            if is_number and name not in verbatim and head.is_text(chunk, cells):
                dtype = pl.Float64 if column.rules.decimal == POINT else pl.Int64
                if cells.cast(dtype, strict=False).null_count() == cells.null_count():
                    number_types[name] = dtype
        categories = {name for name, column in self.columns.items() if column.value_type is ColumnType.CATEGORY}
        return Hints(number_types, categories.difference(verbatim))

    def parse(self, block: Block) -> tuple[Frame, Chunk, ChunkStats]:
        """Return the rows that can be used, with typed columns; the same rows as cells; and what became of the rest."""
        chunk = block.split(self.hints)
        file = chunk.locations.file
        stats = ChunkStats(file, chunk.cells.height, chunk.n_source_rows, column_warnings=dict(self.warnings))
        with locating(file, chunk.locations):
            columns = self._columns_of(chunk, stats)
            values, problems = self._parse_columns(chunk, columns, stats)

        unlabelled = np.empty(0, np.intp)
        if self.target is not None:
            bad_labels = [row for row, (name, _) in problems.items() if name == self.target]
            unlabelled = np.setdiff1d(np.flatnonzero(missing_rows(values[self.target])), bad_labels)
            problems = {row: problems[row] for row in np.setdiff1d(list(problems), unlabelled).astype(int).tolist()}
        if chunk.locations.joined_files and (problems or self._has_suspect_rows(chunk, columns, values)):
            raise IrregularFilesError
        stats.bad_rows = self._bad_rows(chunk, problems)
        stats.n_unlabelled = len(unlabelled)

        rows, source_rows, used = np.arange(chunk.cells.height), chunk.source_rows, chunk
        index = chunk.locations.index(source_rows)
        if len(unlabelled) or problems:
            rows = np.delete(rows, [*unlabelled, *problems])
            values = {name: own[rows] for name, own in values.items()}
            source_rows, used = source_rows[rows], chunk.take(rows)
        self._count_rows(stats, chunk, rows)
        if len(rows) and self._looks_for_units and not chunk.typed_columns:
            stats.first_row_warning = suspect_rows.units_warning(chunk, int(rows[0]), columns, values)
        origin = SourceRows(source_rows, chunk.n_source_rows, file, index)
        return Frame.of_columns(values, parsed=columns, source_rows=origin), used, stats

    def _has_suspect_rows(self, chunk: Chunk, columns: Mapping[str, Column], values: Mapping[str, Values]) -> bool:
        """Tell whether any of some joined files might start with units or end with totals."""
        if chunk.typed_columns:
            return False
        file_rows = chunk.locations.file_rows
        return suspect_rows.may_have_totals(chunk, file_rows) or (
            self._looks_for_units
            and not all(suspect_rows.has_known_value(rows[0], columns, values) for rows in file_rows)
        )

    @property
    def _looks_for_units(self) -> bool:
        return self.target is None and not self.inferred

    def _columns_of(self, chunk: Chunk, stats: ChunkStats) -> dict[str, Column]:
        """Return the type and rules of every column that is read, for this chunk."""
        inferred = head.infer_types([chunk], self.untyped, self.header, self.options)
        stats.column_warnings |= _inference_warnings(inferred, chunk.locations.file)
        return self.columns | _inferred_columns(inferred, self.options)

    def _parse_columns(
        self, chunk: Chunk, columns: dict[str, Column], stats: ChunkStats
    ) -> tuple[dict[str, Values], Problems]:
        """Return each column's values, and the bad rows. The columns get the rules that their cells show."""
        values: dict[str, Values] = {}
        parsers, texts = list[ColumnParser](), list[pl.Series]()
        for name, column in columns.items():
            cells = chunk.columns[name]
            if column.value_type not in (ColumnType.NUMBER, ColumnType.DATE):
                values[name] = self._categories(chunk, cells, column)
                if head.is_text(chunk, cells) and not (column.rules.from_text or column.levels):
                    columns[name] = column.with_rules(column.rules.of_text())
            elif isinstance(dtype := cells.dtype, pl.String | pl.Categorical | pl.Enum):
                parsers.append(self._column_parser(column, chunk.locations.file))
                texts.append(cells if isinstance(dtype, pl.String) else cells.cast(pl.String))
            else:
                values[name], _ = convert(head.typed_values(cells), column)
                if name in self.hints.number_types and not chunk.typed_columns:
                    stats.conventions += self._hinted_convention(chunk, name, values[name])

        bad_cells: dict[str, dict[int, str]] = {}
        typed_numbers = [chunk.typed_numbers.get(parser.name) for parser in parsers]
        for j, parsed in parse_together(parsers, texts, typed_numbers, chunk.separator):
            name = parsers[j].name
            if chunk.locations.joined_files and parsers[j].may_differ_by_file(parsed, chunk.separator):
                raise IrregularFilesError
            values[name] = without_numeric_markers(parsed.values, parsed.rules)
            columns[name] = columns[name].with_rules(parsed.rules.of_text())
            stats.conventions += _convention_uses(name, parsed, texts[j], chunk.locations)
            for row, message in parsed.warnings:
                stats.column_warnings.setdefault(name, f"{chunk.locations(row)}, column {quote(name)}: {message}")
            bad_cells[name] = parsed.problems

        problems: Problems = {}
        for name in sorted(columns, key=lambda name: name != self.target):
            for row, problem in (bad_cells.get(name, {}) | _infinities(values[name], chunk, name)).items():
                problems.setdefault(row, (name, problem))
        return {name: values[name] for name in columns}, problems

    def _column_parser(self, column: Column, file: str) -> ColumnParser:
        parser = ColumnParser.of(column.name, column.value_type, column.rules, self.options)
        if parser.required is None and file == self.first_file:
            return replace(parser, required=self.first_file_conventions.get(column.name))
        return parser

    def _hinted_convention(self, chunk: Chunk, name: str, values: Any) -> list[ConventionUse]:
        """Numbers that were read as the row was split had a decimal point, if they had any mark."""
        if values.dtype.kind != "f" or (
            chunk.locations.file == self.first_file and name in self.first_file_conventions
        ):
            return []
        rows = np.flatnonzero(np.floor(values) < values)[:1].tolist()
        return [ConventionUse(name, POINT, True, str(values[row]), chunk.locations(row)) for row in rows]

    def _categories(self, chunk: Chunk, cells: pl.Series, column: Column) -> Values:
        """Return a category with None for its missing values, or a text as it is."""
        if column.type is ColumnType.TEXT:
            return head.typed_values(cells)
        given = self.options.na_values
        markers = column.markers if given is None else frozenset(("", *given))
        if head.is_text(chunk, cells):
            return read_categories(cells, markers)
        if given is None and not column.levels:  # at fit: such a format has nulls, so "NA" is a level
            markers = frozenset([""])
        if cells.name in chunk.dictionaries:
            return without_markers(Factors(list(chunk.dictionaries[cells.name]), cells.to_numpy()), markers)
        return without_markers(factorize(head.typed_values(cells)), markers)

    def _bad_rows(self, chunk: Chunk, problems: Problems) -> list[BadRow]:
        """Return all of the chunk's, in order. Unless they are to be set aside, raise an error at the first."""
        rows = sorted(problems)[: None if self.sets_aside else 1]
        bad_rows = [*chunk.bad_rows, *(chunk.bad_row(row, *problems[row]) for row in rows)]
        bad_rows.sort(key=lambda row: row.number)
        if bad_rows and not self.sets_aside:
            file, unit, number, column, problem, _ = bad_rows[0]
            remedies = ["Correct it"]
            if column is not None and "is not a" in problem and "others are written" not in problem:
                remedies.append("list it in --na-values")
            if column in self.inferred:
                remedies.append(f"pass --categorical {quote(column)}")
            advice = f"{', '.join(remedies)}, or set such rows aside with --rejects FILE."
            if column is not None and suspect_rows.could_be_units(chunk, rows[0]):
                advice += " If it is a row of units, delete it."
            raise DataError(f"{problem} {advice}", column, place=f"{file}, {unit} {number}")
        return bad_rows

    def _count_rows(self, stats: ChunkStats, chunk: Chunk, used_rows: Integers) -> None:
        last_line = chunk.locations.numbers[-1] if chunk.cells.height else 0
        stats.n_rows = len(used_rows)
        stats.n_trailing_empty_lines = sum(int(line > last_line) for line in chunk.empty_lines)
        stats.n_blank = len(chunk.blank_rows) + len(chunk.empty_lines) - stats.n_trailing_empty_lines
        stats.extra_columns = [name for name in chunk.cells.columns if name not in self.header.positions]
        stats.joined_files = chunk.locations.joined_files
        stats.absent_columns = [name for name in chunk.absent_columns if name in self.columns]
        if not chunk.typed_columns:
            stats.last_row_warning = suspect_rows.total_warning(chunk, used_rows)


def _inferred_columns(inferred: Mapping[str, Inferred], options: ReadOptions) -> dict[str, Column]:
    """A column that has only missing values is read as numbers."""
    return {
        name: Column(name, kind or ColumnType.NUMBER, rules=options.override(rules, name, kind))
        for name, (kind, rules, _, _) in inferred.items()
    }


def _inference_warnings(inferred: Mapping[str, Inferred], table: str) -> dict[str, str]:
    return {
        name: f"{table}, column {quote(name)}: {found.warning}" for name, found in inferred.items() if found.warning
    }


def _convention_uses(name: str, parsed: ParsedColumn, cells: pl.Series, locations: Locations) -> list[ConventionUse]:
    """Among joined files, one whose cells are all ambiguous counts apart, as it would alone."""
    if (used := parsed.convention) is None:
        return []
    uses = [ConventionUse(name, used.name, used.n_certain > 0, used.cell, locations(used.row))]
    if locations.file_indices is not None and used.n_certain and used.n_ambiguous:
        row = parsed.first_unvouched_row(locations.file_indices)
        uses += [] if row is None else [ConventionUse(name, used.name, False, cells[row], locations(row))]
    return uses


def _typed_numbers(chunks: Sequence[Chunk], name: str, n_rows: int | None) -> Booleans | None:
    if not any(name in chunk.typed_numbers for chunk in chunks):
        return None
    masks = [chunk.typed_numbers.get(name, np.zeros(chunk.cells.height, bool)) for chunk in chunks]
    return np.concatenate(masks)[:n_rows]


def _infinities(values: Values, chunk: Chunk, name: str) -> dict[int, str]:
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "f"):
        return {}
    rows = np.isinf(values).nonzero()[0].tolist()
    return {row: f"{chunk.columns[name][row]} is not a finite number." for row in rows}
