"""Make the first pass over a Dask data frame: parse and summarise each partition, as for any other data frame."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastclf.batch import cluster, head
from fastclf.batch.chunk_summary import frame_bytes
from fastclf.batch.column_roles import ColumnRequest, ColumnRoles
from fastclf.batch.first_pass import ChunkResult, TableSummary, prepare, refuse_too_large
from fastclf.batch.stores import Store
from fastclf.data.column import NO_RULES, Column, without_markers
from fastclf.data.conversion import convert
from fastclf.data.frames import Frame
from fastclf.data.inference import could_be_parsed, infer_column, infer_type
from fastclf.data.scan import ReadOptions, Scan
from fastclf.data.source_rows import LineIndex, SourceRows, locating
from fastclf.data.values import NUMERIC_TYPES, ColumnType, factorize, missing_rows
from fastclf.errors import DataError, DataWarning, quote
from fastclf.io import chunks
from fastclf.kernels.threads import blocks

NAME = "the Dask data frame"
"""What messages call the table, in place of a file name."""

_PRINTED_VECTOR = re.compile(r"\[\s*[-+\d.e]+([,\s]+[-+\d.e]+){2,}\s*\]")


def parse_dask_frame(
    scan: Scan, request: ColumnRequest, is_streamed: bool
) -> tuple[Store[Frame], TableSummary, ColumnRoles]:
    """Return the parsed frames, which stay on the cluster, with their summary and the columns' roles."""
    table = scan.source.rename(columns=str)
    with locating(NAME):
        roles = request.roles(list(table.columns), scan)
        options = scan.options.for_columns(list(table.columns))
    table = table[list(roles.types)]
    string_columns = _infer_string_columns(table, roles, options)

    def read(i: int, partition: Any) -> list[ChunkResult]:
        results = []
        for rows in blocks(len(partition), max(1, chunks.CHUNK_CELLS // len(roles.types))):
            numbers = np.arange(rows.stop - rows.start)
            name = f"partition {i}"
            index = LineIndex(file=name, unit="row", starts=np.zeros(1, int), offsets=np.array([rows.start]))
            origin = SourceRows(numbers, len(numbers), name, index)
            frame = replace(Frame.of(partition.iloc[rows]), options=options, parsed=string_columns, source_rows=origin)
            results.append(prepare(_parsed(frame, roles), roles, is_streamed))
        return results

    summary = TableSummary()
    store = cluster.OnCluster[ChunkResult](cluster.tasks(read, enumerate(table.to_delayed())))
    for result in store.each(lambda result: result._replace(frames=[])):
        summary.add_chunk(result, roles.target)
        refuse_too_large(request.requires_memory, summary.n_bytes)
    return store.flat_map(lambda result: result.frames, frame_bytes), summary, roles


def _infer_string_columns(table: Any, roles: ColumnRoles, options: ReadOptions) -> dict[str, Column]:
    """Infer the types of the string columns once for all partitions.

    Partitions could otherwise disagree, because one may lack a missing value marker, such as "?", that another has.
    """
    names = [
        name
        for name, dtype in table.dtypes.items()
        if roles.types[name] is None and dtype.kind in "OU" and dtype.name != "category"
    ]
    if not names:
        return {}

    def first_strings(partition: Any) -> dict[str, list[Any]]:
        distinct = {name: partition[name].iloc[: head.HEAD_ROWS].dropna().tolist() for name in names}
        return {name: list(dict.fromkeys(cells)) for name, cells in distinct.items() if set(map(type, cells)) == {str}}

    rules = options.override(NO_RULES, "", None)
    columns = {}
    for name, strings in cluster.run(first_strings, table.to_delayed()[0]).items():
        if could_be_parsed(strings, rules):
            is_marker = table[name].str.strip().isin(list(rules.markers(ColumnType.NUMBER)))
            strings += table[name][is_marker].unique().compute().tolist()
        values = np.array(strings, object)
        column_type, column_rules, warning, _ = infer_type(values, name, options)
        if all(map(_PRINTED_VECTOR.fullmatch, strings)):
            warning = (
                "its cells look like vectors that Dask has turned into text, so it was read as a category. Set "
                'dask.config.set({"dataframe.convert-string": False}) before making the frame.'
            )
        if warning:
            warnings.warn(f"column {quote(name)}: {warning}", DataWarning, stacklevel=2)
        if column_type in (ColumnType.NUMBER, ColumnType.DATE):
            try:
                _, column_rules = convert(values, Column(name, column_type, rules=column_rules), options)
            except DataError as error:  # its row number indexes the distinct strings, so it is dropped
                raise DataError(error.problem, name, place=NAME) from None
        columns[name] = Column(name, column_type or ColumnType.CATEGORY, rules=column_rules)
    return columns


def _parsed(frame: Frame, roles: ColumnRoles) -> Frame:
    """Return a chunk of a partition with every column typed, as `ChunkParser` does for a chunk of a file."""
    columns: dict[str, Column] = {}
    values: dict[str, Any] = {}
    with frame.locating():
        for j, name in enumerate(frame.all_names):
            column_type = roles.types[name]
            if column_type:
                column = Column(name, column_type, rules=frame.options.override(NO_RULES, name, column_type))
            else:
                column = infer_column(frame, j)
            values[name] = frame.values(j)
            if column.type in NUMERIC_TYPES:
                values[name], rules = convert(values[name], column, frame.options)
                column = replace(column, rules=rules)
            elif column.type is ColumnType.CATEGORY:
                values[name] = without_markers(factorize(values[name]), frame.options.typed_markers)
            columns[name] = column
        _refuse_missing_label(values, roles.target)
    return Frame.of_columns(values, parsed=columns, source_rows=frame.source_rows)


def _refuse_missing_label(values: Mapping[str, Any], target: str | None) -> None:
    if target is not None and (is_missing := missing_rows(values[target])).any():
        raise DataError("has no label here. Drop such rows.", target, int(is_missing.argmax()))
