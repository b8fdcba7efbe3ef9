"""Score a table of any size, a chunk at a time. Reading, scoring and writing overlap."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from fastclf.batch.chunk_parser import ChunkParser
from fastclf.batch.read_stats import ChunkStats, Progress, collecting_stats
from fastclf.batch.reasons import as_enum
from fastclf.batch.results import Predictions, Results
from fastclf.core.arrays import Floats
from fastclf.data.column import Column
from fastclf.data.frames import Frame
from fastclf.data.labels import finite_numbers, row_offsets, row_weights
from fastclf.data.scan import ReadOptions
from fastclf.data.schema import Schema
from fastclf.data.source_rows import locating
from fastclf.data.spelling import Lookup, find_column, find_columns
from fastclf.data.table import Table
from fastclf.data.values import ColumnType, Values
from fastclf.errors import ParameterError, quote
from fastclf.io.chunks import Block, Chunk
from fastclf.io.output import Format, Rendered, warn_of_escaped_formulas, writing
from fastclf.io.small_files import stream_blocks
from fastclf.io.tables import Files, Header
from fastclf.metrics.scorecard import Scorecard
from fastclf.models.base import Fitted, offsets_not_supported
from fastclf.models.importance import RowSample
from fastclf.models.sources import Batch

Advance = Callable[[int, float | None], None]
"""A progress callback. It takes the number of rows just scored, and their fraction of the input if that is known."""

Part = TypeVar("Part")

STEP_SECONDS = 0.25
"""A slow model scores a chunk in steps of about this long, so that progress shows and Ctrl-C acts."""

AS_IN_TRAINING = ""
"""A value for the offset column's name. It means the column that training used, if the table has it."""

_PURPOSES = {"y": "with the true labels", "sample_weight": "of weights", "offset": "of offsets"}
"""For each argument that names a column, the phrase that describes the column in the error if it is not found."""


class ScoredChunk(NamedTuple):
    """The usable rows of a chunk, both parsed and encoded, with the model's outputs for them."""

    frame: Frame
    table: Table
    stats: ChunkStats
    outputs: Floats
    """Each row's probabilities or, from a regression, its mean."""


@dataclass(frozen=True)
class Output:
    """What a job writes, and where."""

    path: str
    format: Format
    keep: Sequence[str] = ()
    """The columns to copy from the input."""
    results: Results = field(default_factory=Predictions)


@dataclass
class Scorer:
    """Scores the blocks of one table, on any thread or worker. It does not hold the model, which may be large."""

    parser: ChunkParser
    model_names: Mapping[str, str]
    """Maps the table's name for each feature to the model's name for it."""
    named: Mapping[str, str]
    """The table's column for each argument that names one, such as "offset"."""
    kept: Sequence[str]
    """The columns to copy to the output."""
    _step_rows: int = 2048
    """The number of rows to score at a time. It doubles whenever a full step takes less than `STEP_SECONDS`."""

    def values(self, frame: Frame, argument: str) -> Values | None:
        """Return the column that an argument names, if it names one."""
        return frame.values(frame.position(self.named[argument], argument)) if argument in self.named else None

    def encode(self, fitted: Fitted, block: Block) -> tuple[Table, Frame, Chunk, ChunkStats]:
        """Parse a block, and return its encoded features, its parsed columns, its cells and its statistics."""
        frame, chunk, stats = self.parser.parse(block)
        with frame.locating():
            return fitted.encode(self._features(frame), stats.unseen), frame, chunk, stats

    def _features(self, frame: Frame) -> Frame:
        """Return a parsed chunk's features, under the model's names for them."""
        if not self.model_names:
            return Frame(np.empty((len(frame), 0)), names=())
        values = {name: frame.values(j) for j, name in enumerate(frame.all_names)}
        features = {name: values[name_in_table] for name_in_table, name in self.model_names.items()}
        return Frame.of_columns(features, options=ReadOptions(na_values=self.parser.options.na_values))

    def _in_steps(
        self,
        compute: Callable[[Table, Floats | None], Part],
        table: Table,
        frame: Frame,
        block: Block,
        advance: Advance,
    ) -> list[Part]:
        """Apply a function to a block's rows and offsets in steps, and report progress after each step."""
        with frame.locating():
            offsets = row_offsets(self.values(frame, "offset"), len(table))
        parts: list[Part] = []
        n_done = 0
        while n_done < len(table) or not parts:
            started = time.perf_counter()
            rows = slice(n_done, n_done + self._step_rows)
            parts.append(compute(table[rows], None if offsets is None else offsets[:, rows]))
            n_scored = min(rows.stop, len(table)) - n_done
            n_done += n_scored
            if time.perf_counter() - started < STEP_SECONDS and n_done == rows.stop:
                self._step_rows = 2 * n_scored
            advance(n_scored, block.fraction and block.fraction * n_scored / max(1, len(table)))
        return parts

    def score(self, fitted: Fitted, block: Block, advance: Advance) -> ScoredChunk:
        """Compute the model's outputs for a block."""
        table, frame, _, stats = self.encode(fitted, block)
        parts = self._in_steps(fitted.outputs, table, frame, block, advance)
        return ScoredChunk(frame, table, stats, parts[0] if len(parts) == 1 else np.concatenate(parts))

    def _kept_columns(self, frame: Frame, chunk: Chunk, format: Format) -> Iterator[pl.Series]:
        """Yield the kept columns as they were read. A vector that was read as text is a list, if the format has any."""
        for name in self.kept:
            cells = chunk.cells.get_column(name)
            is_vector = name in frame.parsed and frame.parsed[name].type is ColumnType.VECTOR
            if is_vector and cells.dtype == pl.String and format.name in ("jsonl", "parquet", "arrow"):
                cells = pl.Series(name, np.asarray(frame.values(frame.position(name, "keep"))), nan_to_null=True)
            yield cells

    def rendered(self, fitted: Fitted, output: Output, advance: Advance, block: Block) -> tuple[Rendered, ChunkStats]:
        """Score a block, and return its kept columns and its results in the output format, with its statistics."""
        table, frame, chunk, stats = self.encode(fitted, block)
        names = output.results.names(fitted)

        def results(rows: Table, offsets: Floats | None) -> list[pl.Series]:
            return list(map(pl.Series, names, output.results.columns(fitted, rows, offsets, output.format)))

        columns = map(_joined, zip(*self._in_steps(results, table, frame, block, advance), strict=True))
        rows = output.format.render(pl.DataFrame([*self._kept_columns(frame, chunk, output.format), *columns]))
        return rows._replace(arrow_columns=chunk.arrow_columns), stats


def _joined(parts: Sequence[pl.Series]) -> pl.Series:
    """Concatenate the steps of a column. Each step may be an `Enum` of its own values."""
    if any(part.dtype != parts[0].dtype for part in parts):
        return as_enum(pl.concat([part.cast(pl.String) for part in parts]))
    return pl.concat(parts, rechunk=True)


@contextmanager
def scorer_for(
    fitted: Fitted, files: Files, keep: Sequence[str] = (), named: Mapping[str, str | None] | None = None
) -> Iterator[tuple[Scorer, Iterator[Block]]]:
    """Open a table for a model, and yield a `Scorer` and the table's blocks.

    `named` maps the arguments "y", "sample_weight" and "offset" to column names. If it names "y", rows without a label
    are left out. `keep` lists the columns to copy to the output.
    """
    schema = fitted.schema
    named = named or {}
    if named.get("offset") and not fitted.model.takes_offsets:
        raise offsets_not_supported(fitted.estimator)
    names = [*schema.positions, *filter(None, named.values())]
    with files.open(names, len(fitted.classes)) as (header, read_blocks):
        with locating(files.name):
            schema, positions = _located(schema, header)
            schema.check_forced_types(files.scan.options.for_columns(header.names), header.names, positions)
            named_columns = _named_columns(fitted, header, named)
            kept = find_columns(keep, header.names, "to keep")
        model_names = {header.names[position]: name for name, position in positions.items()}
        wanted = {name_in_table: _role_column(fitted, argument) for argument, name_in_table in named_columns.items()}
        wanted |= {name_in_table: schema.column(name) for name_in_table, name in model_names.items()}
        parser, blocks = ChunkParser.of(files, header, read_blocks, wanted, named_columns.get("y"), verbatim=kept)
        yield Scorer(parser, model_names, named_columns, kept), blocks


@contextmanager
def scorer_writing(
    fitted: Fitted, files: Files, offset: str | None, output: Output
) -> Iterator[tuple[Scorer, Iterator[Block]]]:
    """Open a table as `scorer_for` does, for a job that writes this output."""
    with scorer_for(fitted, files, output.keep, {"offset": offset}) as (scorer, blocks):
        for name in scorer.kept:
            if name in output.results.names(fitted):
                raise ParameterError(f"Cannot keep {quote(name)}: the output has a column of that name. Rename it.")
        yield scorer, blocks


def _located(schema: Schema, header: Header) -> tuple[Schema, Mapping[str, int]]:
    """Return the schema by which to read a table, and the position in the table of each of its columns."""
    if schema.matrix_width:  # a file holds the matrix's columns as numbers
        schema = Schema(tuple(Column(name, ColumnType.NUMBER) for name in schema.column_names), named=False)
    has_training_names = schema.named and header.positions.keys() >= schema.positions.keys()
    names = header.names if header.has_names or has_training_names else None
    schema = schema.for_table(names)
    return schema, schema.locate(names, len(header.names))


def _named_columns(fitted: Fitted, header: Header, named: Mapping[str, str | None]) -> dict[str, str]:
    """Return the table's own spelling of the column that each argument names."""
    found = {argument: find_column(name, header.names, _PURPOSES[argument]) for argument, name in named.items() if name}
    trained = fitted.role("offset")
    if named.get("offset") == AS_IN_TRAINING and trained and (j := Lookup(header.names).find(trained.name)) is not None:
        found["offset"] = header.names[j]
    return found


def _role_column(fitted: Fitted, argument: str) -> Column:
    """Return how to read the labels, weights or offsets: as in training, if that named their column."""
    rules = (fitted.role(argument) or Column(argument, ColumnType.NUMBER)).rules
    if argument == "y" and len(fitted.classes):
        is_numeric = (trained := fitted.role("y")) is not None and trained.type is ColumnType.NUMBER
        return Column(
            argument, ColumnType.NUMBER if is_numeric else ColumnType.CATEGORY, tuple(fitted.classes.tolist()), rules
        )
    return Column(argument, ColumnType.NUMBER, rules=rules)


def write_results(fitted: Fitted, files: Files, offset: str | None, output: Output, progress: Progress | None) -> int:
    """Write each row's results in the order of the input, and return the number of rows."""
    with (
        scorer_writing(fitted, files, offset, output) as (scorer, blocks),
        writing(output.path, output.format) as writer,
        collecting_stats(files, None, progress) as stats,
    ):
        for rows, chunk_stats in stream_blocks(partial(scorer.rendered, fitted, output, stats.advance), blocks):
            stats.add(chunk_stats)
            if rows.n_rows:
                writer.write(rows)
    warn_of_escaped_formulas(writer.n_escaped)
    return writer.n_rows


def scorecard(
    fitted: Fitted,
    files: Files,
    named: Mapping[str, str | None],
    positive: Any,
    progress: Progress | None = None,
    sample: RowSample | None = None,
) -> Scorecard:
    """Accumulate the metrics of the rows that have a label, and offer those rows to any `sample`.

    `named` maps "y", and optionally "sample_weight" and "offset", to column names.
    """
    card = fitted.scorecard(positive)
    with (
        scorer_for(fitted, files, named=named) as (scorer, blocks),
        collecting_stats(files, named["y"], progress) as stats,
    ):
        for frame, table, chunk_stats, outputs in stream_blocks(
            partial(scorer.score, fitted, advance=stats.advance), blocks
        ):
            stats.add(chunk_stats)
            if len(outputs):
                with frame.locating():
                    weights = row_weights(scorer.values(frame, "sample_weight"), len(frame))
                    truth = card.add(scorer.values(frame, "y"), outputs, weights)
                    if sample is not None:
                        sample.add(
                            Batch(table, truth, weights, row_offsets(scorer.values(frame, "offset"), len(frame)))
                        )
    return card


def encoded(fitted: Fitted, files: Files, named: Mapping[str, str]) -> tuple[Table, dict[str, Floats]]:
    """Return all the encoded rows in memory, and the numeric column that `named` gives for each argument."""
    tables = []
    parts: dict[str, list[Any]] = {argument: [] for argument in named}
    with (
        scorer_for(fitted, files, named=named) as (scorer, blocks),
        collecting_stats(files, named.get("y"), None) as stats,
    ):
        for table, frame, _, chunk_stats in stream_blocks(partial(scorer.encode, fitted), blocks):
            stats.add(chunk_stats)
            tables.append(table)
            for argument, arrays in parts.items():
                with frame.locating():
                    arrays.append(finite_numbers(scorer.values(frame, argument), argument, len(frame)))
    return Table.joined(tables), {argument: np.concatenate(arrays) for argument, arrays in parts.items()}


def row_at(fitted: Fitted, files: Files, row: int, first: int = 0) -> Table:
    """Return one encoded row. Rows are numbered from `first`, and blank or unreadable rows are counted too."""
    with scorer_for(fitted, files) as (scorer, blocks), collecting_stats(files, None, None) as stats:
        for table, frame, _, chunk_stats in stream_blocks(partial(scorer.encode, fitted), blocks):
            number = row - first - stats.n_source_rows
            stats.add(chunk_stats)
            stats.unseen.clear()
            stats.n_blank = 0
            if number < chunk_stats.n_source_rows and frame.source_rows is not None:
                found = np.flatnonzero(frame.source_rows.numbers == number)
                if not len(found):
                    raise ParameterError(f"Row {row:,} is blank, or cannot be read. Choose another.")
                return table[found]
    raise ParameterError(f"There is no row {row:,}: the table has {stats.n_source_rows:,}, counted from {first}.")
