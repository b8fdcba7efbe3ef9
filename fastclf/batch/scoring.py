"""Score a table of any size, a chunk at a time. Reading, scoring and writing overlap."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fastclf.batch.chunk_parser import ChunkParser
from fastclf.batch.read_stats import ChunkStats, Progress, collecting_stats
from fastclf.core.arrays import Floats
from fastclf.data.column import Column
from fastclf.data.frames import Frame
from fastclf.data.labels import finite_numbers, row_offsets, row_weights
from fastclf.data.scan import ReadOptions
from fastclf.data.source_rows import locating
from fastclf.data.spelling import Lookup, find_column, find_columns
from fastclf.data.table import Table
from fastclf.data.values import ColumnType, Values
from fastclf.errors import ParameterError, quote
from fastclf.io.chunks import Block, Chunk
from fastclf.io.output import Format, Rendered, warn_of_guarded, writing
from fastclf.io.small_files import stream_blocks
from fastclf.io.tables import Files, Header
from fastclf.metrics.scorecard import Scorecard
from fastclf.models.base import Fitted, offsets_not_supported

Advance = Callable[[int, float | None], None]
"""As `ReadStats.advance`."""

STEP_SECONDS = 0.25
"""A slow model scores a chunk in steps of about this long, so that progress shows and Ctrl-C acts."""

AS_IN_TRAINING = ""
"""As the name of the offsets: the column that training used, if the table has it."""

_PURPOSES = {"y": "with the true labels", "sample_weight": "of weights", "offset": "of offsets"}


class ScoredChunk(NamedTuple):
    frame: Frame
    chunk: Chunk
    stats: ChunkStats
    outputs: Floats
    """Each row's probabilities or, from a regression, its mean."""


@dataclass
class Scorer:
    """Scores the blocks of one table, on any thread or worker. It does not hold the model, which may be large."""

    parser: ChunkParser
    model_names: Mapping[str, str]
    """What the model calls each of the table's columns that it reads."""
    named: Mapping[str, str]
    """The table's column for each argument that names one, such as "offset"."""
    kept: Sequence[str]
    _step: int = 2048

    def values(self, frame: Frame, argument: str) -> Values | None:
        """Return the column that an argument names, if it names one."""
        return frame.values(frame.position(self.named[argument], argument)) if argument in self.named else None

    def encode(self, fitted: Fitted, block: Block) -> tuple[Table, Frame, Chunk, ChunkStats]:
        frame, chunk, stats = self.parser.parse(block)
        values = {name: frame.values(j) for j, name in enumerate(frame.all_names)}
        features = {name: values[own] for own, name in self.model_names.items()}
        options = ReadOptions(na_values=self.parser.options.na_values)
        with frame.locating():
            return fitted.encode(Frame.of_columns(features, options=options), stats.unseen), frame, chunk, stats

    def score(self, fitted: Fitted, block: Block, advance: Advance) -> ScoredChunk:
        table, frame, chunk, stats = self.encode(fitted, block)
        with frame.locating():
            offsets = row_offsets(self.values(frame, "offset"), len(table))
        parts, n_done = list[Floats](), 0
        while n_done < len(table) or not parts:
            started, rows = time.perf_counter(), slice(n_done, n_done + self._step)
            parts.append(fitted.outputs(table[rows], None if offsets is None else offsets[:, rows]))
            n_scored = len(parts[-1])
            n_done += n_scored
            if time.perf_counter() - started < STEP_SECONDS and n_scored == rows.stop - rows.start:
                self._step = 2 * n_scored
            advance(n_scored, block.fraction and block.fraction * n_scored / max(1, len(table)))
        return ScoredChunk(frame, chunk, stats, parts[0] if len(parts) == 1 else np.concatenate(parts))

    def rendered(self, fitted: Fitted, format: Format, advance: Advance, block: Block) -> tuple[Rendered, ChunkStats]:
        """The kept columns, `prediction`, and a `p_<class>` for each class."""
        _, chunk, stats, outputs = self.score(fitted, block, advance)
        _, *probability_names = _result_names(fitted)
        if probability_names:
            classes = _labels(fitted, as_spelled=format.name in ("csv", "tsv"))
            predictions = classes.gather(pl.Series(fitted.decision.decide(outputs).astype(np.uint32)))
            columns = [predictions, *map(pl.Series, probability_names, outputs.T)]
        else:
            columns = [pl.Series("prediction", outputs)]
        rows = format.render(pl.DataFrame([*map(chunk.cells.get_column, self.kept), *columns]))
        return rows._replace(arrow_columns=chunk.arrow_columns), stats


def _labels(fitted: Fitted, as_spelled: bool) -> pl.Series:
    """Return the classes in their own type or, for text, as the training file spelled them."""
    labels, target = fitted.classes.tolist(), fitted.role("y")
    if as_spelled and target and target.levels:
        lookup = Lookup(target.levels)
        labels = [str(label) if (j := lookup.find(label)) is None else target.levels[j] for label in labels]
    classes = pl.Series("prediction", labels, strict=False)
    return classes.cast(pl.Enum(classes)) if classes.dtype == pl.String else classes


def _result_names(fitted: Fitted) -> list[str]:
    return ["prediction", *(f"p_{label}" for label in _labels(fitted, as_spelled=True).cast(pl.String))]


@contextmanager
def scorer_for(
    fitted: Fitted, files: Files, keep: Sequence[str] = (), named: Mapping[str, str | None] | None = None
) -> Iterator[tuple[Scorer, Iterator[Block]]]:
    """Open a table for a model. `named` has the columns of "y", "sample_weight" and "offset".

    Given the first, rows without a label are left out.
    """
    schema, named = fitted.schema, named or {}
    if named.get("offset") and not fitted.model.takes_offsets:
        raise offsets_not_supported(fitted.estimator)
    names = [*schema.positions, *filter(None, named.values())]
    with files.open(names, len(fitted.classes)) as (header, read_blocks):
        with locating(files.name):
            positions = schema.locate(header.names, len(header.names))
            schema.check_forced_types(files.scan.options.for_columns(header.names), header.names, positions)
            own_names = _named_columns(fitted, header, named)
            kept = find_columns(keep, header.names, "to keep")
        for name in kept:
            if name in _result_names(fitted):
                raise ParameterError(f"Cannot keep {quote(name)}: the predictions have such a column. Rename it.")
        model_names = {header.names[position]: name for name, position in positions.items()}
        wanted = {own: _role_column(fitted, argument) for argument, own in own_names.items()}
        wanted |= {own: schema.column(name) for own, name in model_names.items()}
        parser, blocks = ChunkParser.of(files, header, read_blocks, wanted, own_names.get("y"), verbatim=kept)
        yield Scorer(parser, model_names, own_names, kept), blocks


def _named_columns(fitted: Fitted, header: Header, named: Mapping[str, str | None]) -> dict[str, str]:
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


def write_predictions(
    fitted: Fitted,
    files: Files,
    keep: Sequence[str],
    offset: str | None,
    path: str,
    format: Format,
    progress: Progress | None,
) -> int:
    """Write the predictions in the order of the input, and return the number of rows."""
    with (
        scorer_for(fitted, files, keep, {"offset": offset}) as (scorer, blocks),
        writing(path, format) as writer,
        collecting_stats(files, None, progress) as stats,
    ):
        for rows, chunk_stats in stream_blocks(partial(scorer.rendered, fitted, format, stats.advance), blocks):
            stats.add(chunk_stats)
            if rows.n_rows:
                writer.write(rows)
    warn_of_guarded(writer.n_guarded)
    return writer.n_rows


def scorecard(
    fitted: Fitted, files: Files, named: Mapping[str, str | None], positive: Any, progress: Progress | None = None
) -> Scorecard:
    """Score the rows that have a label. `named` is as in `scorer_for`."""
    card = fitted.scorecard(positive)
    with (
        scorer_for(fitted, files, named=named) as (scorer, blocks),
        collecting_stats(files, named["y"], progress) as stats,
    ):
        for frame, _, chunk_stats, outputs in stream_blocks(
            partial(scorer.score, fitted, advance=stats.advance), blocks
        ):
            stats.add(chunk_stats)
            if len(outputs):
                with frame.locating():
                    weights = row_weights(scorer.values(frame, "sample_weight"), len(frame))
                    card.add(scorer.values(frame, "y"), outputs, weights)
    return card


def encoded(fitted: Fitted, files: Files, named: Mapping[str, str]) -> tuple[Table, dict[str, Floats]]:
    """Return all the rows in memory, and the columns of numbers that `named` gives by argument."""
    tables, parts = [], {argument: list[Any]() for argument in named}
    with (
        scorer_for(fitted, files, named=named) as (scorer, blocks),
        collecting_stats(files, named.get("y"), None) as stats,
    ):
        for table, frame, _, chunk_stats in stream_blocks(partial(scorer.encode, fitted), blocks):
            stats.add(chunk_stats)
            tables.append(table)
            for argument, own in parts.items():
                with frame.locating():
                    own.append(finite_numbers(scorer.values(frame, argument), argument, len(frame)))
    return Table.joined(tables), {argument: np.concatenate(own) for argument, own in parts.items()}


def row_at(fitted: Fitted, files: Files, row: int, first: int = 0) -> Table:
    """Return one encoded row. Rows count from `first`, and those that cannot be used count too."""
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
