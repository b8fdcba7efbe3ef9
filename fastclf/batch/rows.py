"""Labelled rows that have been read, and wait in a store."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from fastclf.arrays import Array
from fastclf.batch.stores import Stored
from fastclf.data.column import Column
from fastclf.data.schema import Schema
from fastclf.data.values import Kind
from fastclf.errors import ParameterError
from fastclf.models.inspection import Inspection, inspection
from fastclf.models.sources import Batch

_DAY_MICROSECONDS = 86_400e6


class RowsInMemory(NamedTuple):
    X: pl.DataFrame
    y: pl.Series
    place: Callable[[int], str] | None
    """Of a row in its file."""


@dataclass(frozen=True)
class StoredRows:
    schema: Schema
    classes: Array
    source: Stored
    n_rows: int
    target: str | None
    categorical: list[str]
    """The columns that were asked to be categories, or that would otherwise be taken for numbers."""

    @property
    def kinds(self) -> dict[str, list[str] | None]:
        """The arguments with which an estimator would read the columns so."""
        return {
            "categorical_features": self.categorical or None,
            "text_features": [t.name for t in self.schema.texts] or None,
        }

    def inspection(self) -> Inspection:
        return inspection(self.source, self.schema, self.classes)

    def sampled(self, n_rows: int | None, seed: int) -> "StoredRows":
        """About so many of the rows, or all."""
        if n_rows is None or n_rows >= self.n_rows:
            return self
        source = cast(Stored, self.source.sample(n_rows / self.n_rows, seed))
        if not source.n_rows:
            raise ParameterError("The sample has no rows. Take a larger one.")
        return replace(self, source=source, n_rows=source.n_rows)

    def in_memory(self) -> RowsInMemory:
        """As a table again. A text has its words, but no longer their order."""
        source = self.source
        items = source.store.together(list)
        batch = Batch.joined(packed.batch for packed in items)
        places, starts = [packed.places for packed in items], [0, *accumulate(len(packed.narrow) for packed in items)]

        def place(row: int) -> str:
            own = places[i := bisect_right(starts, row) - 1]
            return own(row - starts[i]) if own else source.name

        encoded = zip(
            (*self.schema.numbers, *self.schema.categories), (*batch.table.numbers.T, *batch.table.codes.T), strict=True
        )
        columns = {column.name: _series(column, values) for column, values in encoded}
        texts = zip(self.schema.texts, self.schema.term_counts(batch.table), strict=True)
        columns |= {text.name: pl.Series(text.name, counts.documents()) for text, counts in texts}
        labels = pl.Series(self.target, self.classes.tolist()).gather(batch.targets)
        return RowsInMemory(pl.DataFrame([columns[name] for name in self.schema.positions]), labels, place)


def _series(column: Column, encoded: Array) -> pl.Series:
    if column.kind is Kind.CATEGORY:
        levels = pl.Series(column.name, [None, None, *column.levels], strict=False)
        return (levels.cast(pl.Enum(levels.drop_nulls().unique())) if levels.dtype == pl.String else levels).gather(
            encoded
        )
    if column.kind is Kind.DATE:
        moments = pl.Series(column.name, np.rint(encoded * _DAY_MICROSECONDS), nan_to_null=True)
        return moments.cast(pl.Int64).cast(pl.Datetime("us"))
    return pl.Series(column.name, encoded, nan_to_null=True)
