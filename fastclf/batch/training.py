"""Read training rows from files or from a Dask data frame: as a dataset to stream over, or as one frame in memory."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastclf.batch import levels
from fastclf.batch.column_roles import ColumnRequest, ColumnRoles
from fastclf.batch.first_pass import TableSummary, chunk_key, parse_files
from fastclf.batch.read_stats import Progress
from fastclf.batch.stores import Store, StoredBatches
from fastclf.core.arrays import Array
from fastclf.data.column import Column, in_order
from fastclf.data.frames import Frame, is_dask
from fastclf.data.labels import encode_labels
from fastclf.data.scan import Scan
from fastclf.data.schema import Schema
from fastclf.data.source_rows import SourceRows, locating
from fastclf.data.text import as_documents
from fastclf.data.values import ColumnType, Factors, Level, Values, as_dates, factorize
from fastclf.data.vectors import as_vectors
from fastclf.errors import DataError, ParameterError
from fastclf.io.tables import Files
from fastclf.models.base import NO_CLASSES, Dataset
from fastclf.models.sources import Batch, sampled_rows


def read_dataset(
    X: Any, request: ColumnRequest, part_bytes: int | None = None, progress: Progress | None = None
) -> Dataset:
    """Read and encode a training table into a dataset that is stored on disk or on a cluster.

    Given `part_bytes`, Dask's workers read the files, in parts of that size.
    """
    frames, summary, table = _first_pass(X, request, is_streamed=True, part_bytes=part_bytes, progress=progress)
    schema = Schema(tuple(table.columns[name] for name in table.roles.features), named=True)
    classes = NO_CLASSES
    class_indices: dict[Level | None, int] = {}
    rows_by_class = Counter[int]()
    if (target := table.roles.target) and not request.is_regression:
        labels = table.columns[target].levels
        has_strings = any(isinstance(label, str) for label in labels)
        with locating(table.name):
            classes, ranks = encode_labels(np.array(labels, object if has_strings else None), target)
        class_indices = dict(zip(labels, ranks.tolist(), strict=True))
        for cell, n_rows in summary.levels[target].items():
            rows_by_class[class_indices[table.levels_of_cells[target].get(cell, cell)]] += n_rows

    def encode(frame: Frame) -> Iterator[Batch]:
        frame, start = table.aligned(frame)
        rows: Any = frame.source_rows
        named: dict[str, Any] = {
            argument: frame.values(frame.position(name, argument)) for argument, name in table.roles.named.items()
        }
        targets = named.get("y", np.zeros(len(frame), np.int32))
        if isinstance(targets, Factors):
            targets = np.array([class_indices.get(label, 0) for label in targets.distinct], np.int32)[targets.indices]
        elif request.is_regression:
            targets = targets.astype(np.float64)
        weights = named["sample_weight"].astype(np.float64) if "sample_weight" in named else None
        offsets = named["offset"].astype(np.float64)[None] if "offset" in named else None
        groups = (
            _level_indices(named["groups"], table.columns[table.roles.named["groups"]]) if "groups" in named else None
        )
        with frame.locating():
            encoded = schema.encode(frame)
        yield Batch(encoded, targets, weights, offsets, start, rows.numbers, groups)

    source = StoredBatches.of(frames, encode)
    locate = partial(locating, table.name, summary.index)
    second_is_majority = len(classes) == 2 and rows_by_class[1] > rows_by_class[0]
    return Dataset(schema, classes, source, summary.n_source_rows, table.role_columns, locate, second_is_majority)


def read_frame(
    X: Any,
    request: ColumnRequest,
    part_bytes: int | None = None,
    progress: Progress | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> Frame:
    """Read a training table into one frame in memory, including the columns that the request names, such as "y".

    With `sample`, keep a random sample of about that many rows.
    """
    if sample is not None:
        request = replace(request, requires_memory=None)
    frames, summary, table = _first_pass(X, request, is_streamed=False, part_bytes=part_bytes, progress=progress)
    fraction = 1.0 if sample is None else sample / summary.n_rows

    def take_sample(frame: Frame) -> Frame:
        frame, start = table.aligned(frame)
        return frame if fraction >= 1 else frame.take(sampled_rows(start, len(frame), fraction, seed))

    parts = [part for part in frames.each(take_sample) if len(part)]
    if not parts:
        raise ParameterError("The sample has no rows. Take a larger one.")
    values = {
        name: _joined([part.values(j) for part in parts], table.columns[name])
        for j, name in enumerate(parts[0].all_names)
    }
    numbers = np.concatenate([part.source_rows.numbers for part in parts if part.source_rows])
    origin = SourceRows(numbers, summary.n_source_rows, table.name, summary.index)
    parsed = {name: replace(column, levels=()) for name, column in table.columns.items()}
    parsed |= {column.name: column for argument, column in table.role_columns.items() if argument == "y"}
    return Frame.of_columns(values, parsed=parsed, source_rows=origin)


@dataclass(frozen=True)
class _TableInfo:
    """The facts about a whole table that are known only once every chunk has been seen."""

    name: str
    roles: ColumnRoles
    columns: Mapping[str, Column]
    """Each column's type, parse rules and levels."""
    levels_of_cells: Mapping[str, Mapping[Any, Level]]
    """By column, a mapping from cells to levels. A cell that it lacks is its own level."""
    class_spellings: tuple[str, ...]
    """The file's spellings of the labels, such as +1, if they would print differently once typed."""
    starts: Mapping[str, tuple[int, int]]
    """By `chunk_key`: how many source rows, and how many rows that were kept, come before the chunk."""

    @property
    def role_columns(self) -> dict[str, Column]:
        """The column that each argument, such as "y", names. The levels of "y" are its `class_spellings`."""
        return {
            argument: replace(self.columns[name], levels=self.class_spellings if argument == "y" else ())
            for argument, name in self.roles.named.items()
        }

    def aligned(self, frame: Frame) -> tuple[Frame, int]:
        """Return a chunk with the whole table's levels, types and row numbers; and how many kept rows precede it."""
        rows: Any = frame.source_rows
        first_number, start = self.starts[chunk_key(rows)]
        changed: dict[int, Values] = {}
        for j, name in enumerate(frame.all_names):
            values = frame.values(j)
            column = self.columns[name]
            if column.type is ColumnType.VECTOR:  # a chunk that inferred its own type may have found another length
                with frame.locating():
                    changed[j] = as_vectors(values, name, column.rules.vector_length)
            elif column.type is not frame.parsed[name].type:  # the chunk has only missing values there
                values = changed[j] = np.full(len(frame), np.nan)
                if column.type is ColumnType.DATE:
                    changed[j] = as_dates(values, name)
            if isinstance(values, Factors) and (level_of_cell := self.levels_of_cells.get(name)):
                changed[j] = Factors([level_of_cell.get(cell, cell) for cell in values.distinct], values.indices)

        def locate(number: int) -> str:
            return rows.locate_number(number - first_number)

        origin = replace(rows, numbers=rows.numbers + first_number, locate_number=locate)
        return replace(frame.with_values(changed), source_rows=origin), start


def _first_pass(
    X: Any, request: ColumnRequest, is_streamed: bool, part_bytes: int | None, progress: Progress | None
) -> tuple[Store[Frame], TableSummary, _TableInfo]:
    """Parse and store every chunk, and then fix each column's levels from the counts of the whole table."""
    is_from_files = not is_dask(X)
    if is_from_files:
        name = Files.of(X).name
        frames, summary, roles = parse_files(Files.of(X), request, is_streamed, part_bytes, progress)
    else:
        from fastclf.batch import dask_frames

        name = dask_frames.NAME
        frames, summary, roles = dask_frames.parse_dask_frame(Scan.of(X), request, is_streamed)
    if not summary.n_rows:
        raise DataError("there is no row to learn from, or every weight is zero.", place=name)

    columns = {}
    levels_of_cells = {}
    spellings: tuple[str, ...] = ()
    for column in summary.columns.values():
        if column.type is ColumnType.TEXT and is_streamed:
            settings = roles.schema_options.get("text_settings")
            with locating(name):
                columns[column.name] = column.with_vocabulary(
                    settings, summary.term_frequencies(column.name), summary.n_rows
                )
            continue
        counts = summary.levels.get(column.name)
        is_target = column.name == roles.target
        level_of_cell: Mapping[Level, Level] = {}
        if counts and is_from_files:
            level_of_cell = levels.levels_of_cells(
                counts, column, name, is_target, keeps_spellings=column.name in roles.categorical
            )
            if is_target:
                levels.warn_of_singleton_label(counts, level_of_cell, summary.singleton_labels)
                spellings = levels.class_spellings(counts, level_of_cell)
        levels_of_cells[column.name] = level_of_cell
        columns[column.name] = column.with_levels(
            in_order({level_of_cell.get(cell, cell) for cell in counts or ()}),
            summary.declared_orders.get(column.name, ()),
        )
    return frames, summary, _TableInfo(name, roles, columns, levels_of_cells, spellings, summary.starts)


def _joined(parts: list[Values], column: Column) -> Values:
    """Join the chunks of one column."""
    if column.type is ColumnType.TEXT:
        return np.array([document for part in parts for document in as_documents(part, column.name)], object)
    if column.type is not ColumnType.CATEGORY and not column.levels:
        return np.concatenate([np.asarray(part) for part in parts])
    indices = np.concatenate([_level_indices(part, column) for part in parts])
    return Factors([*column.levels, None], indices)


def _level_indices(values: Values, column: Column) -> Array:
    """Return each row's index among a column's levels. A missing value gets the index after the last."""
    factors = factorize(values)
    missing_index = len(column.levels)
    indices = [column.vocabulary.get(level, missing_index) for level in factors.distinct]  # type: ignore[arg-type]
    return np.array(indices, np.min_scalar_type(missing_index))[factors.indices]
