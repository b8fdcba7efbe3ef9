"""Make the first pass over a training table's files: parse each chunk once, summarise it, and store its frame.

The frames cannot be encoded yet, as that needs every category level. A streamed fit then makes its passes over the
stored chunks; any other fit joins them in memory.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fastclf.batch.chunk_parser import ChunkParser
from fastclf.batch.chunk_summary import ChunkSummary, frame_bytes
from fastclf.batch.column_roles import ColumnRequest, ColumnRoles
from fastclf.batch.read_stats import ChunkStats, Progress, ReadStats, collecting_stats
from fastclf.batch.stores import OnDisk, Store
from fastclf.core.limits import memory_bytes
from fastclf.data.frames import Frame
from fastclf.data.inference import infer_columns
from fastclf.data.labels import finite_numbers, refuse_missing_group, row_weights
from fastclf.data.schema import corpus_of
from fastclf.data.source_rows import SourceRows, TableIndex, locating
from fastclf.data.text import as_documents
from fastclf.data.text_encoding import N_SAMPLED_TEXTS
from fastclf.data.values import ColumnType, Factors, factorize
from fastclf.errors import DataError, DataWarning, FitError, listing, quote
from fastclf.io.chunks import Block
from fastclf.io.header import is_nameless
from fastclf.io.small_files import stream_blocks
from fastclf.io.tables import Files, Header, Part, ReadBlocks

MEMORY_FACTOR = 5
"""The memory that an in-memory fit needs, roughly, as a multiple of the size of its parsed rows."""


class ChunkResult(NamedTuple):
    """The result of the first pass for one chunk."""

    frames: list[Frame]
    """A list of the chunk's one frame, or an empty list if no row is left."""
    summary: ChunkSummary
    origin: SourceRows
    """Where the chunk is in its file. To save memory, it has the number of the first row only."""
    stats: ChunkStats | None = None
    fraction: float | None = None
    """The chunk's fraction of the whole input, if that is known."""


@dataclass
class TableSummary(ChunkSummary):
    """The sum of the summaries of all chunks so far, and the row at which each chunk starts."""

    n_source_rows: int = 0
    """The number of rows in the input, including those that were left out."""
    starts: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By `chunk_key`: how many source rows, and how many rows that were kept, come before the chunk."""
    index: TableIndex = field(default_factory=TableIndex)
    """Gives the file and line of any source row."""

    def add_chunk(self, result: ChunkResult, target: str | None) -> None:
        if result.summary.n_rows:
            self.starts[chunk_key(result.origin)] = self.n_source_rows, self.n_rows
            self.index.starts.append(self.n_source_rows)
            self.index.chunks.append(result.origin.locate_number)
        self.n_source_rows += result.origin.total
        self.add(result.summary, target)


def chunk_key(rows: SourceRows) -> str:
    """Return the file and line of a chunk's first row, which identify the chunk."""
    return rows.locate(0)


def prepare(frame: Frame, roles: ColumnRoles, is_streamed: bool) -> ChunkResult:
    """Check a parsed chunk's weights, offsets and numeric target, and count its levels.

    For a streamed fit, also drop the rows of weight 0, give the features the types that the estimator asks for, and
    count the words of the text columns.
    """
    with frame.locating():
        weights = None
        for argument, name in roles.named.items():
            values = frame.values(frame.position(name, argument))
            if argument == "sample_weight":
                weights = row_weights(values, len(frame))
            elif argument == "offset" or (argument == "y" and roles.types[name] is ColumnType.NUMBER):
                finite_numbers(values, quote(name), len(frame))
            elif argument == "groups" and is_streamed:
                refuse_missing_group(values)
    dropped = ChunkSummary()
    if is_streamed and weights is not None and not weights.all():
        if roles.target and roles.types[roles.target] is ColumnType.CATEGORY:  # their labels are still classes
            labels = factorize(frame.values(frame.position(roles.target, "y")))[np.flatnonzero(weights == 0)]
            dropped.levels[roles.target].update(labels.to_numpy().tolist())
        frame = frame.take(np.flatnonzero(weights))
    rows: Any = frame.source_rows
    origin = rows[np.arange(min(1, len(frame)))]
    if not len(frame):
        return ChunkResult([], dropped, origin)

    columns = dict(frame.parsed)
    values_by_name: dict[str, Any] = {name: frame.values(j) for j, name in enumerate(frame.all_names)}
    if is_streamed and roles.features:
        features = Frame.of_columns(
            {name: values_by_name[name] for name in roles.features}, parsed=frame.parsed, options=frame.options
        )
        with frame.locating():
            inferred, features = infer_columns(features, **roles.schema_options)
            for j, column in enumerate(inferred):
                columns[column.name] = column
                values_by_name[column.name] = (
                    corpus_of(features, j, column) if column.type is ColumnType.TEXT else features.values(j)
                )
    if roles.target and roles.types[roles.target] is ColumnType.CATEGORY:
        values_by_name[roles.target] = factorize(values_by_name[roles.target])
    for name, values in values_by_name.items():
        if isinstance(values, Factors):
            narrow_indices = values.indices.astype(np.min_scalar_type(len(values.distinct)))
            values_by_name[name] = replace(values, indices=narrow_indices)
    frame = Frame.of_columns(values_by_name, parsed=columns, source_rows=rows)
    summary = ChunkSummary.of(frame, rows, roles.target)
    summary.add(dropped, roles.target)
    return ChunkResult([frame], summary, origin)


@dataclass(frozen=True)
class _BlockReader:
    """Turns each block of one table into a `ChunkResult`, on any thread or worker."""

    parser: ChunkParser
    roles: ColumnRoles
    is_streamed: bool

    @classmethod
    def of(
        cls, files: Files, request: ColumnRequest, is_streamed: bool, header: Header, read_blocks: ReadBlocks
    ) -> tuple["_BlockReader", Iterator[Block]]:
        with locating(files.name):
            roles = request.roles(header.names, files.scan)
        parser, blocks = ChunkParser.of(files, header, read_blocks, roles.types, roles.target)
        texts = [name for name in roles.features if roles.types[name] is ColumnType.TEXT]
        if texts and request.preview_text and (first := next(blocks, None)):
            with suppress(DataError):  # it is raised again, with its location, when the block is read
                cells = first.split().cells
                for name in (name for name in texts if name in cells.columns):
                    request.preview_text(name, as_documents(cells[name].head(N_SAMPLED_TEXTS).to_list()))
            roles = request.roles(header.names, files.scan)
            blocks = chain([first], blocks)
        return cls(parser, roles, is_streamed), blocks

    def read(self, block: Block) -> ChunkResult:
        frame, chunk, stats = self.parser.parse(block)
        nameless = filter(is_nameless, chunk.cells.columns)
        non_empty = [name for name in nameless if (chunk.cells[name].cast(pl.String).str.strip_chars() != "").any()]
        stats.extra_columns = [*non_empty, *(name for name in stats.extra_columns if not is_nameless(name))]
        return prepare(frame, self.roles, self.is_streamed)._replace(stats=stats, fraction=block.fraction)


def parse_files(
    files: Files, request: ColumnRequest, is_streamed: bool, part_bytes: int | None, progress: Progress | None
) -> tuple[Store[Frame], TableSummary, ColumnRoles]:
    """Parse a table's files, and return the stored frames, their summary and the columns' roles.

    Given `part_bytes`, Dask's workers read the files, in parts of that size, and keep the frames.
    """
    summary = TableSummary()
    target = request.named.get("y")
    with collecting_stats(files, target, progress) as stats:

        def record(result: ChunkResult, roles: ColumnRoles) -> list[Frame]:
            assert result.stats is not None
            stats.add(result.stats)
            stats.advance(result.stats.n_rows, result.fraction)
            with locating(files.name):
                summary.add_chunk(result, roles.target)
            refuse_too_large(request.requires_memory, summary.n_bytes / (stats.fraction_done or 1))
            return result.frames

        if part_bytes:
            frames, roles = _parse_on_cluster(files, request, is_streamed, part_bytes, record)
        else:
            with files.open(list(request.named.values())) as opened:
                reader, blocks = _BlockReader.of(files, request, is_streamed, *opened)
                roles = reader.roles
                results = stream_blocks(reader.read, blocks)
                frames = OnDisk((frame for result in results for frame in record(result, roles)), frame_bytes)
    _report_extra_columns(files.name, stats)
    return frames, summary, roles


def _parse_on_cluster(
    files: Files,
    request: ColumnRequest,
    is_streamed: bool,
    part_bytes: int,
    record: Callable[[ChunkResult, ColumnRoles], object],
) -> tuple[Store[Frame], ColumnRoles]:
    """Parse the files on Dask's workers, which keep the frames. `record` is called here with each chunk's summary."""
    from fastclf.batch import cluster

    files = files.for_workers()

    def plan() -> tuple[_BlockReader, list[Part]]:
        with files.open(list(request.named.values())) as (header, read_blocks):
            return _BlockReader.of(files, request, is_streamed, header, read_blocks)[0], files.parts(header, part_bytes)

    reader, parts = cluster.run(plan)
    if not parts:
        return OnDisk([], frame_bytes), reader.roles

    def read(part: Part) -> list[ChunkResult]:
        results = list(stream_blocks(reader.read, files.blocks(part, reader.parser.header, reader.parser.selection)))
        return [result._replace(fraction=1 / len(parts) / len(results)) for result in results]

    store = cluster.OnCluster[ChunkResult](cluster.tasks(read, zip(parts)))
    for result in store.each(lambda result: result._replace(frames=[])):
        record(result, reader.roles)
    return store.flat_map(lambda result: result.frames, frame_bytes), reader.roles


def refuse_too_large(requires_memory: str | None, n_bytes: float) -> None:
    """Raise an error if the step that `requires_memory` names could not hold `n_bytes` of parsed rows."""
    if requires_memory and MEMORY_FACTOR * n_bytes > memory_bytes():
        raise FitError(
            f"{requires_memory} needs the rows in memory: about {MEMORY_FACTOR * n_bytes / 1e9:.2g} GB, where there is "
            f"{memory_bytes() / 1e9:.2g} GB. Use a sample of the rows (on the command line, --sample N). "
            "Logistic regression, LDA, QDA and naive Bayes fit a table of any size."
        )


def _report_extra_columns(name: str, stats: ReadStats) -> None:
    """Warn of the columns that were left out because they have no name, or appear only after the first rows."""
    nameless = [int(column) for column in stats.extra_columns if is_nameless(column)]
    late = [column for column in stats.extra_columns if not is_nameless(column)]
    for columns, reason in ((nameless, "have no name"), (late, "the first rows lack")):
        if columns:
            warnings.warn(f"{name}: left out column(s) {listing(columns)}, which {reason}.", DataWarning, stacklevel=3)
