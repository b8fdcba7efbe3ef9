"""Convert the cells of a chunk to a frame of typed columns, each by its own parse rules.

A block is some bytes of a file, and a chunk is the same rows split into cells. Small files may be joined into one
chunk. If that could change how any of them is read, `IrregularFilesError` makes the caller read them one by one.

A convention is a decimal mark (point or comma) or a date order (day-first or month-first). A marker is a cell, such as
"NA", that stands for a missing value.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fastclf.batch import head, suspect_rows
from fastclf.batch.read_stats import ChunkStats, ConventionUse
from fastclf.core.arrays import Booleans, Integers, kernel_ready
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
from fastclf.data.vectors import Lists
from fastclf.errors import DataError, quote
from fastclf.io.chunks import (
    ALL_COLUMNS,
    NO_HINTS,
    BadRow,
    Block,
    Chunk,
    Columns,
    ColumnTypeHints,
    IrregularFilesError,
    Locations,
)
from fastclf.io.header import is_nameless
from fastclf.io.tables import Files, Header, ReadBlocks
from fastclf.kernels.columns import all_finite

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
    """The columns that have only missing values in the first rows. Their types are inferred anew for each chunk."""
    inferred: frozenset[str]
    """The columns whose type was inferred, and which the user can therefore override."""
    target: str | None
    collects_rejects: bool
    """Whether a bad row is recorded for the rejects file. Otherwise it raises an error."""
    warnings: dict[str, str] = field(default_factory=dict)
    """The warnings of type inference, by column."""
    first_file: str | None = None
    """The file that `first_file_conventions` applies to. It is set only if all the first rows come from one file."""
    first_file_conventions: dict[str, str] = field(default_factory=dict)
    """By column, the decimal mark or date order that the first rows show. The rest of their file must keep to it."""
    selection: Columns = ALL_COLUMNS
    """The columns that a reader may skip, and those that will be copied to the output."""
    hints: ColumnTypeHints = NO_HINTS
    """The column types that a reader may use to save work."""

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

        `wanted` maps each column to read to a fitted model's `Column`, to a type, or to None to infer the type.
        Chunks keep the original text of the `verbatim` columns.
        """
        collects_rejects = files.scan.rejects is not None  # a rejected row is written whole, so no column is skipped
        needed = {*wanted, *verbatim}
        skipped = {name for name in header.names if not (collects_rejects or name in needed or is_nameless(name))}
        selection = Columns(skipped, verbatim)
        chunks, has_more, blocks = head.read_head(read_blocks(selection))
        with locating(files.name):
            options = files.scan.options.for_columns(header.names)
            columns = {}
            for name, given in wanted.items():
                if isinstance(given, Column):
                    rules = options.override(given.rules, name, given.value_type)
                    columns[name] = Column(name, given.type, given.levels, rules)
                elif column_type := options.forced_type(name) or given:
                    columns[name] = Column(name, column_type, rules=head.base_rules(header, name, options, column_type))
            inferred = head.infer_types(chunks, [name for name in wanted if name not in columns], header, options)
        columns |= _inferred_columns(inferred, options)
        parser = cls(
            header=header,
            options=options,
            columns={name: columns[name] for name in wanted},
            untyped=[name for name, found in inferred.items() if found.type is None],
            inferred=frozenset(inferred),
            target=target,
            collects_rejects=collects_rejects,
            selection=selection,
            warnings=_inference_warnings(inferred, files.name),
        )
        if has_more or len(chunks) > 1 or any(chunk.locations.joined_files for chunk in chunks):
            parser._learn_conventions(chunks, files.name)
        if has_more and not parser.collects_rejects:  # a rejected row must keep its text
            parser.hints = parser._hints(chunks[-1], verbatim)
        return parser, blocks

    def _learn_conventions(self, chunks: Sequence[Chunk], table_name: str) -> None:
        """Infer each column's convention from the first chunks together, as one chunk alone may be ambiguous."""
        parsers, texts, typed_numbers = [], [], []
        for name, column in self.columns.items():
            text_chunks = [chunk for chunk in chunks if chunk.columns[name].dtype == pl.String]
            if text_chunks and name not in self.untyped and column.value_type in (ColumnType.NUMBER, ColumnType.DATE):
                parsers.append(ColumnParser.of(name, column.value_type, column.rules, self.options))
                # The rows are limited where possible, because the other threads wait until this step ends.
                n_rows = None if name in self.inferred else head.HEAD_ROWS
                pieces = [chunk.columns[name] for chunk in text_chunks]
                cells = pl.concat(pieces) if len(pieces) > 1 else pieces[0]
                texts.append(cells if n_rows is None or len(cells) <= n_rows else cells[:n_rows])
                typed_numbers.append(_typed_number_mask(text_chunks, name, n_rows))
        if len({file for chunk in chunks for file in chunk.locations.joined_files or [chunk.locations.file]}) == 1:
            self.first_file = chunks[0].locations.file
        # Errors are skipped here. A bad cell is reported with its line number when its own chunk is parsed.
        for j, parsed in parse_together(parsers, texts, typed_numbers, chunks[0].separator, skip_errors=True):
            parser = parsers[j]
            convention = parsed.convention
            if convention and parser.expected is None:
                for _, message in parsed.warnings:
                    self.warnings.setdefault(parser.name, f"{table_name}, column {quote(parser.name)}: {message}")
                self.columns[parser.name] = self.columns[parser.name].with_rules(parsed.rules)
            if convention and (parser.expected in (None, convention.name) or convention.outweighs_training):
                self.first_file_conventions[parser.name] = convention.name

    def _hints(self, chunk: Chunk, verbatim: Collection[str]) -> ColumnTypeHints:
        """Return the column types that let a reader save work, judged by one chunk.

        Numbers are cheapest to parse while the row is being split. A column that is not known to use a decimal point is
        hinted as integers only, because a whole number reads the same with either decimal mark.
        """
        number_types: dict[str, type[pl.DataType]] = {}
        for name, column in self.columns.items():
            cells = chunk.columns[name]
            is_number = column.value_type is ColumnType.NUMBER and name not in self.untyped
            if is_number and name not in verbatim and head.is_text(chunk, cells):
                dtype = pl.Float64 if column.rules.decimal == POINT else pl.Int64
                if cells.cast(dtype, strict=False).null_count() == cells.null_count():
                    number_types[name] = dtype
        categories = {name for name, column in self.columns.items() if column.value_type is ColumnType.CATEGORY}
        return ColumnTypeHints(number_types, categories.difference(verbatim))

    def parse(self, block: Block) -> tuple[Frame, Chunk, ChunkStats]:
        """Parse a block, and return its usable rows as a typed frame, the same rows as cells, and its statistics.

        Bad rows, and rows whose target is missing, are left out and counted in the statistics.
        """
        chunk = block.split(self.hints)
        file = chunk.locations.file
        stats = ChunkStats(
            file=file, n_rows=chunk.cells.height, n_source_rows=chunk.n_source_rows, column_warnings=dict(self.warnings)
        )
        with locating(file, chunk.locations):
            columns = self._columns_for_chunk(chunk, stats)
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

        rows = np.arange(chunk.cells.height)
        source_rows = chunk.source_rows
        used_chunk = chunk
        locate_row = chunk.locations.index(source_rows)
        if len(unlabelled) or problems:
            rows = np.delete(rows, [*unlabelled, *problems])
            values = {name: column_values[rows] for name, column_values in values.items()}
            source_rows = source_rows[rows]
            used_chunk = chunk.take(rows)
        self._count_rows(stats, chunk, rows)
        if len(rows) and self._checks_for_units_row and not chunk.typed_columns:
            stats.first_row_warning = suspect_rows.units_warning(chunk, int(rows[0]), columns, values)
        origin = SourceRows(source_rows, chunk.n_source_rows, file, locate_row)
        if not values:  # a model of only an intercept reads no column, but still scores every row
            return Frame(np.empty((len(rows), 0)), names=(), source_rows=origin), used_chunk, stats
        return Frame.of_columns(values, parsed=columns, source_rows=origin), used_chunk, stats

    def _has_suspect_rows(self, chunk: Chunk, columns: Mapping[str, Column], values: Mapping[str, Values]) -> bool:
        """Tell whether any of the chunk's joined files might start with a row of units or end with a row of totals."""
        if chunk.typed_columns:
            return False
        file_rows = chunk.locations.file_rows
        return suspect_rows.may_have_totals(chunk, file_rows) or (
            self._checks_for_units_row
            and not all(suspect_rows.has_known_value(rows[0], columns, values) for rows in file_rows)
        )

    @property
    def _checks_for_units_row(self) -> bool:
        """Whether to look for a row of units, which is done only when there is no target and no type to infer."""
        return self.target is None and not self.inferred

    def _columns_for_chunk(self, chunk: Chunk, stats: ChunkStats) -> dict[str, Column]:
        """Return the type and rules of every column that is read, for this chunk."""
        inferred = head.infer_types([chunk], self.untyped, self.header, self.options)
        stats.column_warnings |= _inference_warnings(inferred, chunk.locations.file)
        return self.columns | _inferred_columns(inferred, self.options)

    def _parse_columns(
        self, chunk: Chunk, columns: dict[str, Column], stats: ChunkStats
    ) -> tuple[dict[str, Values], Problems]:
        """Return each column's values, and the bad rows. Update `columns` with the parse rules that the cells show."""
        values: dict[str, Values] = {}
        parsers: list[ColumnParser] = []
        texts: list[pl.Series] = []
        bad_cells: dict[str, dict[int, str]] = {}
        for name, column in columns.items():
            cells = chunk.columns[name]
            if column.type is ColumnType.VECTOR:
                lists = Lists.of(head.typed_values(cells))
                values[name], bad_cells[name] = lists.as_matrix(column.rules.vector_length)
            elif column.value_type not in (ColumnType.NUMBER, ColumnType.DATE):
                values[name] = self._categories(chunk, cells, column)
                if name in chunk.declared_orders and column.type is ColumnType.CATEGORY and not column.levels:
                    values[name] = factorize(values[name]).in_declared_order(chunk.declared_orders[name].to_pylist())
                if head.is_text(chunk, cells) and not (column.rules.from_text or column.levels):
                    columns[name] = column.with_rules(column.rules.of_text())
            elif isinstance(dtype := cells.dtype, pl.String | pl.Categorical | pl.Enum):
                parsers.append(self._column_parser(column, chunk.locations.file))
                texts.append(cells if isinstance(dtype, pl.String) else cells.cast(pl.String))
            else:
                values[name], _ = convert(head.typed_values(cells), column)
                if name in self.hints.number_types and not chunk.typed_columns:
                    stats.conventions += self._hinted_convention(chunk, name, values[name])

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
        for name in sorted(columns, key=lambda name: name != self.target):  # the target comes first
            for row, problem in (bad_cells.get(name, {}) | _infinite_cells(values[name], chunk, name)).items():
                problems.setdefault(row, (name, problem))
        return {name: values[name] for name in columns}, problems

    def _column_parser(self, column: Column, file: str) -> ColumnParser:
        """Return the parser for a column. Within the first file, it requires the convention of the first rows."""
        parser = ColumnParser.of(column.name, column.value_type, column.rules, self.options)
        if parser.required is None and file == self.first_file:
            return replace(parser, required=self.first_file_conventions.get(column.name))
        return parser

    def _hinted_convention(self, chunk: Chunk, name: str, values: Any) -> list[ConventionUse]:
        """Record the use of a decimal point in a column that the reader has parsed as numbers already.

        The reader accepts no other decimal mark, so the first fractional value is the evidence.
        """
        if values.dtype.kind != "f" or (
            chunk.locations.file == self.first_file and name in self.first_file_conventions
        ):
            return []
        rows = np.flatnonzero(np.floor(values) < values)[:1].tolist()
        return [
            ConventionUse(name, POINT, is_certain=True, cell=str(values[row]), location=chunk.locations(row))
            for row in rows
        ]

    def _categories(self, chunk: Chunk, cells: pl.Series, column: Column) -> Values:
        """Return a category column with None for its missing values, or a text column unchanged."""
        if column.type is ColumnType.TEXT:
            return head.typed_values(cells)
        na_values = self.options.na_values
        markers = column.markers if na_values is None else frozenset(("", *na_values))
        if head.is_text(chunk, cells):
            return read_categories(cells, markers)
        if na_values is None and not column.levels:  # when fitting: a typed format has real nulls, so "NA" is a level
            markers = frozenset([""])
        if cells.name in chunk.dictionaries:
            return without_markers(Factors(list(chunk.dictionaries[cells.name]), cells.to_numpy()), markers)
        return without_markers(factorize(head.typed_values(cells)), markers)

    def _bad_rows(self, chunk: Chunk, problems: Problems) -> list[BadRow]:
        """Return the chunk's bad rows in order or, if there is no rejects file, raise an error for the first."""
        rows = sorted(problems)[: None if self.collects_rejects else 1]
        bad_rows = [*chunk.bad_rows, *(chunk.bad_row(row, *problems[row]) for row in rows)]
        bad_rows.sort(key=lambda row: row.number)
        if bad_rows and not self.collects_rejects:
            file, unit, number, column, problem, _ = bad_rows[0]
            remedies = ["Correct it"]
            if column is not None and "is not a" in problem and "others are written" not in problem:
                remedies.append("list it in --na-values")
            if column in self.inferred and self.columns[column].type is not ColumnType.VECTOR:
                remedies.append(f"pass --categorical {quote(column)}")
            advice = f"{', '.join(remedies)}, or set such rows aside with --rejects FILE."
            if column is not None and suspect_rows.could_be_units(chunk, rows[0]):
                advice += " If it is a row of units, delete it."
            raise DataError(f"{problem} {advice}", column, place=f"{file}, {unit} {number}")
        return bad_rows

    def _count_rows(self, stats: ChunkStats, chunk: Chunk, used_rows: Integers) -> None:
        """Record in `stats` the chunk's row counts, its extra and absent columns, and any row of totals."""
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
    """Return a `Column` for each inferred type. A column that has only missing values is read as numbers."""
    return {
        name: Column(name, column_type or ColumnType.NUMBER, rules=options.override(rules, name, column_type))
        for name, (column_type, rules, _, _) in inferred.items()
    }


def _inference_warnings(inferred: Mapping[str, Inferred], table_name: str) -> dict[str, str]:
    return {
        name: f"{table_name}, column {quote(name)}: {found.warning}"
        for name, found in inferred.items()
        if found.warning
    }


def _convention_uses(name: str, parsed: ParsedColumn, cells: pl.Series, locations: Locations) -> list[ConventionUse]:
    """Return the records of the convention by which a column was read, for comparison with other chunks.

    A joined file whose own cells are all ambiguous adds an uncertain record, as it would if it were read alone.
    """
    if (convention := parsed.convention) is None:
        return []
    uses = [
        ConventionUse(
            name,
            convention.name,
            is_certain=convention.n_certain > 0,
            cell=convention.cell,
            location=locations(convention.row),
        )
    ]
    if locations.file_indices is not None and convention.n_certain and convention.n_ambiguous:
        row = parsed.first_unconfirmed_row(locations.file_indices)
        if row is not None:
            uses.append(
                ConventionUse(name, convention.name, is_certain=False, cell=cells[row], location=locations(row))
            )
    return uses


def _typed_number_mask(chunks: Sequence[Chunk], name: str, n_rows: int | None) -> Booleans | None:
    """Return a mask of a column's first cells that JSON or a workbook stored as numbers, or None for other formats."""
    if not any(name in chunk.typed_numbers for chunk in chunks):
        return None
    masks = [chunk.typed_numbers.get(name, np.zeros(chunk.cells.height, bool)) for chunk in chunks]
    return np.concatenate(masks)[:n_rows]


def _infinite_cells(values: Values, chunk: Chunk, name: str) -> dict[int, str]:
    """Return an error message for each infinite value of a column, by row."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "f"):
        return {}
    if values.ndim == 2:
        cells = [] if all_finite(kernel_ready(values)) else np.argwhere(np.isinf(values)).tolist()
        return {row: f"the vector holds {values[row, j]}, which is no finite number." for row, j in cells}
    rows = np.isinf(values).nonzero()[0].tolist()
    return {row: f"{chunk.columns[name][row]} is not a finite number." for row in rows}
