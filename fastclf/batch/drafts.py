"""One reading of training rows. Each chunk is encoded by its own levels, and recoded once all are known."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastclf.arrays import Array, Integers
from fastclf.batch.request import Roles
from fastclf.batch.stores import Packed
from fastclf.data.column import Column
from fastclf.data.frames import Frame
from fastclf.data.labels import finite_numbers, row_offsets, row_weights
from fastclf.data.schema import Schema
from fastclf.data.table import FIRST_LEVEL, MISSING, UNSEEN, Table
from fastclf.data.text import side_by_side
from fastclf.data.values import Kind, Level, Values, factorize, gaps
from fastclf.errors import DataError, quote
from fastclf.io.chunks import Places, placing
from fastclf.limits import refuse_many_classes, refuse_many_levels, refuse_many_words
from fastclf.models.sources import Batch


@dataclass
class Census:
    """What some rows hold. Those of several chunks add up."""

    sizes: dict[str, int] = field(default_factory=dict)
    """The rows of each chunk, by the place of its first."""
    n_bytes: int = 0
    kinds: dict[str, tuple[Kind, str | None]] = field(default_factory=dict)
    """With the place of a value that shows it; None while a column has only gaps."""
    levels: defaultdict[str, Counter[Level]] = field(default_factory=lambda: defaultdict(Counter))
    labels: Counter[Level] = field(default_factory=Counter)
    label_places: dict[Level, str] = field(default_factory=dict)
    """Of the labels that only one row of a chunk has."""

    def add(self, other: "Census", target: str | None) -> None:
        self.sizes |= other.sizes
        self.n_bytes += other.n_bytes
        for name, (kind, place) in other.kinds.items():
            known, first = self.kinds.setdefault(name, (kind, place))
            if place and not first:
                self.kinds[name] = kind, place
            elif place and kind is not known:
                advice = f"Correct it, or pass --categorical {quote(name)}."
                raise DataError(f"this is a {kind}, but {first} has a {known}. {advice}", name, place=place)
        for name, counts in other.levels.items():
            self.levels[name].update(counts)
            refuse = refuse_many_words if self.kinds[name][0] is Kind.TEXT else refuse_many_levels
            refuse(len(self.levels[name]), name)
        self.labels.update(other.labels)
        self.label_places |= other.label_places
        refuse_many_classes(len(self.labels), quote(target))


@dataclass(frozen=True)
class Recoding:
    """From any chunk's levels to those of the whole table."""

    schema: Schema
    spellings: Mapping[str, Mapping[Level, Level]]
    class_indices: Mapping[Level, int]
    starts: Mapping[str, int]
    """How many rows come before each chunk."""

    def codes(self, own: Column, column: Column) -> Integers:
        spellings = self.spellings[column.name]
        return np.array(
            [UNSEEN, MISSING, *(column.code(spellings.get(level, level)) for level in own.levels)], np.int32
        )


@dataclass(frozen=True)
class Draft:
    schema: Schema
    labels: Sequence[Any]
    """What the batch's targets index, if they are classes."""
    packed: Packed
    key: str

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes + 64 * sum(len(column.levels) for column in self.schema.columns)

    @classmethod
    def of(cls, columns: Mapping[str, Values], places: Places, roles: Roles) -> tuple[list["Draft"], Census]:
        """None, if there is no row of any weight."""
        with placing(places.file, places):
            weights = row_weights(columns[roles.weight], len(places)) if roles.weight else None
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            columns, places, weights = (
                {name: column[kept] for name, column in columns.items()},
                places[kept],
                weights[kept],
            )
        if not len(places):
            return [], Census()
        with placing(places.file, places):
            schema, table = Schema.learn(
                Frame.of_columns({name: columns[name] for name in roles.features}), **roles.options
            )
            labels, targets = _targets(columns, len(places), roles)
            offsets = row_offsets(columns[roles.offset], len(places)) if roles.offset else None
        batch = Batch(table, targets, weights, offsets)
        return [cls(schema, labels, Packed.of(batch, places), places(0))], _census(schema, labels, batch, places)

    def recoded(self, recoding: Recoding) -> Iterator[Packed]:
        """A column of gaps may have been taken for another kind."""
        batch, schema = self.packed.batch, recoding.schema
        numbers = batch.table.numbers
        if (own := [c.name for c in self.schema.numbers]) != (names := [c.name for c in schema.numbers]):
            columns = dict(zip(own, numbers.T, strict=True))
            numbers = np.full((len(batch), len(names)), np.nan)
            for j, name in enumerate(names):
                numbers[:, j] = columns.get(name, np.nan)
        codes = np.full((len(batch), len(schema.categories)), MISSING, np.int32)
        drafted = {column.name: (j, column) for j, column in enumerate(self.schema.categories)}
        for j, column in enumerate(schema.categories):
            if column.name in drafted:
                position, own_column = drafted[column.name]
                codes[:, j] = recoding.codes(own_column, column).take(batch.table.codes[:, position])
        targets = batch.targets
        if self.labels:
            targets = np.array([recoding.class_indices.get(label, 0) for label in self.labels], np.int32).take(targets)
        table = Table(numbers, codes, side_by_side(list(self._words(batch.table, schema))))
        yield Packed.of(
            replace(batch, table=table, targets=targets, start=recoding.starts[self.key]), self.packed.places
        )

    def _words(self, table: Table, schema: Schema) -> Iterator[Any]:
        """The counts of each text, over the words of the whole table."""
        for text, counts in zip(schema.texts, self.schema.term_counts(table), strict=True):
            yield counts.over(text.vocabulary)


def _targets(columns: Mapping[str, Values], n_rows: int, roles: Roles) -> tuple[Sequence[Any], Array]:
    if roles.target is None:
        return (), np.zeros(n_rows, np.int32)
    if roles.is_regression:
        return (), finite_numbers(columns[roles.target], quote(roles.target), n_rows)
    factors = factorize(columns[roles.target])
    for row in np.flatnonzero(gaps(factors))[:1]:
        raise DataError("has no label here. Drop such rows.", roles.target, int(row))
    return factors.distinct, factors.indices.astype(np.int32)


def _census(schema: Schema, labels: Sequence[Any], batch: Batch, places: Places) -> Census:
    table = batch.table
    census = Census({places(0): len(batch)}, sum(array.nbytes for array in (table.numbers, table.codes, *table.csr)))
    census.kinds = {column.name: (column.kind, None) for column in schema.columns}
    found = table.moments()
    for j in np.flatnonzero(found.low <= found.high):
        row = int(np.isnan(table.numbers[:, j]).argmin()) if np.isnan(table.numbers[0, j]) else 0
        census.kinds[schema.numbers[j].name] = schema.numbers[j].kind, places(row)
    for column, codes in zip(schema.categories, table.codes.T, strict=True):
        if column.levels:
            census.kinds[column.name] = column.kind, places(int(np.argmax(codes >= FIRST_LEVEL)))
            counts = np.bincount(codes)[FIRST_LEVEL:].tolist()
            census.levels[column.name] = Counter(dict(zip(column.levels, counts, strict=True)))
    census.levels |= {text.name: Counter(text.levels) for text in schema.texts}
    if labels:
        counts = np.bincount(batch.targets, minlength=len(labels))
        for k in np.flatnonzero(counts).tolist():
            census.labels[labels[k]] += int(counts[k])
        lone = np.flatnonzero(counts[batch.targets] == 1).tolist()
        census.label_places = {labels[batch.targets[row]]: places(row) for row in lone}
    return census
