"""Read training rows from files or from a Dask data frame: as a dataset to stream over, or as one frame in memory."""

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
from fastclf.errors import DataError, ParameterError
from fastclf.io.tables import Files
from fastclf.models.base import NO_CLASSES, Dataset
from fastclf.models.sources import Batch, sampled_rows


def read_dataset(
    X: Any, request: ColumnRequest, part_bytes: int | None = None, progress: Progress | None = None
) -> Dataset:
    """Return encoded rows that wait on disk or on a cluster. Given `part_bytes`, Dask's workers read the files."""
    frames, summary, table = _first_pass(X, request, True, part_bytes, progress)
    schema = Schema(tuple(table.columns[name] for name in table.roles.features), named=True)
    classes, class_indices = NO_CLASSES, dict[Level | None, int]()
    if (target := table.roles.target) and not request.is_regression:
        labels = table.columns[target].levels
        has_words = any(isinstance(label, str) for label in labels)
        with locating(table.name):
            classes, ranks = encode_labels(np.array(labels, object if has_words else None), target)
        class_indices = dict(zip(labels, ranks.tolist(), strict=True))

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
        with frame.locating():
            encoded = schema.encode(frame)
        yield Batch(encoded, targets, weights, offsets, start, rows.numbers)

    source = StoredBatches.of(frames, encode)
    locate = partial(locating, table.name, summary.index)
    return Dataset(schema, classes, source, summary.n_source_rows, table.role_columns, locate)


def read_frame(
    X: Any,
    request: ColumnRequest,
    part_bytes: int | None = None,
    progress: Progress | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> Frame:
    """Return the parsed columns in memory, those that the request names too. With `sample`, about so many rows."""
    if sample is not None:
        request = replace(request, requires_memory=None)
    frames, summary, table = _first_pass(X, request, False, part_bytes, progress)
    fraction = 1.0 if sample is None else sample / summary.n_rows

    def pick(frame: Frame) -> Frame:
        frame, start = table.aligned(frame)
        return frame if fraction >= 1 else frame.take(sampled_rows(start, len(frame), fraction, seed))

    parts = [part for part in frames.each(pick) if len(part)]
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
class _WholeTable:
    """What is known once every chunk has been seen."""

    name: str
    roles: ColumnRoles
    columns: Mapping[str, Column]
    """With their levels."""
    levels_of_cells: Mapping[str, Mapping[Any, Level]]
    class_spellings: tuple[str, ...]
    starts: Mapping[str, tuple[int, int]]

    @property
    def role_columns(self) -> dict[str, Column]:
        """As `Fitted.roles`."""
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
            values, column = frame.values(j), self.columns[name]
            if column.type is not frame.parsed[name].type:  # the chunk has only missing values there
                values = changed[j] = np.full(len(frame), np.nan)
                if column.type is ColumnType.DATE:
                    changed[j] = as_dates(values, name)
            if isinstance(values, Factors) and (own := self.levels_of_cells.get(name)):
                changed[j] = Factors([own.get(cell, cell) for cell in values.distinct], values.indices)

        def locate(number: int) -> str:
            return rows.locate_number(number - first_number)

        origin = replace(rows, numbers=rows.numbers + first_number, locate_number=locate)
        return replace(frame.with_values(changed), source_rows=origin), start


def _first_pass(
    X: Any, request: ColumnRequest, is_streamed: bool, part_bytes: int | None, progress: Progress | None
) -> tuple[Store[Frame], TableSummary, _WholeTable]:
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

    columns, levels_of_cells, spellings = {}, {}, tuple[str, ...]()
    for column in summary.columns.values():
        counts, is_target = summary.levels.get(column.name), column.name == roles.target
        own: Mapping[Level, Level] = {}
        if counts and column.type is not ColumnType.TEXT and is_from_files:
            own = levels.levels_of_cells(counts, column, name, is_target, column.name in roles.categorical)
            if is_target:
                levels.report_lone_label(counts, own, summary.lone_labels)
                spellings = levels.class_spellings(counts, own)
        levels_of_cells[column.name] = own
        columns[column.name] = replace(column, levels=in_order({own.get(cell, cell) for cell in counts or ()}))
    return frames, summary, _WholeTable(name, roles, columns, levels_of_cells, spellings, summary.starts)


def _joined(parts: list[Values], column: Column) -> Values:
    """Join the chunks of one column."""
    if column.type is ColumnType.TEXT:
        return np.array([document for part in parts for document in as_documents(part, column.name)], object)
    if column.type is not ColumnType.CATEGORY and not column.levels:
        return np.concatenate([np.asarray(part) for part in parts])
    indices: list[Array] = []
    for factors in map(factorize, parts):
        missing = len(column.levels)
        positions = [column.vocabulary.get(level, missing) for level in factors.distinct]  # type: ignore[arg-type]
        indices.append(np.array(positions, np.min_scalar_type(missing))[factors.indices])
    return Factors([*column.levels, None], np.concatenate(indices))
