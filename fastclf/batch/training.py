"""Read labelled rows once, from files or from a Dask data frame, into a store that a fit can pass over."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fastclf.arrays import Array
from fastclf.batch import levels
from fastclf.batch.decoding import Decoder, Notes
from fastclf.batch.drafts import Census, Draft, Recoding
from fastclf.batch.ledger import Ledger, Progress, keeping_ledger
from fastclf.batch.request import Request, Roles
from fastclf.batch.rows import StoredRows
from fastclf.batch.stores import OnDisk, Store, Stored
from fastclf.data.column import Column, in_order
from fastclf.data.frames import Frame
from fastclf.data.labels import encode_labels
from fastclf.data.schema import Schema
from fastclf.data.values import Kind, Level
from fastclf.errors import DataError, DataWarning, FitError, listing
from fastclf.io import chunks
from fastclf.io.chunks import Piece, Places, placing
from fastclf.io.header import is_nameless
from fastclf.io.tables import Files, Header, Part
from fastclf.kernels.threads import blocks, stream_map
from fastclf.limits import memory_bytes
from fastclf.models.base import NO_CLASSES

COPIES = 5
"""A fit that holds its rows takes about so many times their size."""


class _Drafted(NamedTuple):
    drafts: list[Draft]
    census: Census
    notes: Notes
    share: float | None


@dataclass(frozen=True)
class _Drafter:
    decoder: Decoder
    roles: Roles
    categorical: list[str]
    """The columns that were asked to be categories. Their spellings stay apart."""

    @classmethod
    def of(cls, files: Files, request: Request, header: Header, pieces: Iterator[Piece]) -> tuple["_Drafter", Any]:
        roles = request.roles(header, files.drop)
        forced = [roles.features[j] for j in sorted(roles.options["categorical_features"])]
        kinds: dict[str, Kind | None] = dict.fromkeys(roles.features) | dict.fromkeys(forced, Kind.CATEGORY)
        kinds |= {roles.features[j]: Kind.TEXT for j in roles.options["text_features"]}
        kinds |= dict.fromkeys(roles.others, Kind.NUMBER)
        if roles.target and not roles.is_regression:
            kinds[roles.target] = Kind.CATEGORY
        gaps = dict.fromkeys(header.typed, ("",))  # such a format has nulls, so "NA" is a level
        decoder, pieces = Decoder.settle(files, header, pieces, kinds, roles.target, gaps)
        forced += {roles.target}.intersection(header.columns(request.categorical, ""))
        return cls(decoder, roles, forced), pieces

    def draft(self, piece: Piece) -> _Drafted:
        chunk, typed, notes = self.decoder.decode(piece)
        nameless = filter(is_nameless, chunk.frame.columns)
        filled = [name for name in nameless if (chunk.frame[name].cast(pl.String).str.strip_chars() != "").any()]
        notes.strays = [*filled, *(name for name in notes.strays if not is_nameless(name))]
        return _Drafted(*Draft.of(typed, chunk.places, self.roles), notes, piece.share)


def read_files(
    files: Files, request: Request, part_bytes: int | None = None, progress: Progress | None = None
) -> StoredRows:
    """Given `part_bytes`, Dask's workers read the files, in parts of that size, and keep the rows."""
    census = Census()
    with keeping_ledger(files, request.target, progress) as ledger:

        def count(drafted: _Drafted) -> list[Draft]:
            ledger.add(drafted.notes)
            ledger.advance(drafted.notes.n_rows, drafted.share)
            with placing(files.name):
                census.add(drafted.census, request.target)
            _refuse_too_large(request.holder, census.n_bytes / (ledger.share_done or 1))
            return drafted.drafts

        drafter, drafts = _on_cluster(files, request, part_bytes, count) if part_bytes else _here(files, request, count)
    _report_strays(files.name, ledger)

    def spellings(counts: Counter[Level], column: str) -> Mapping[Level, Level]:
        is_text = column not in drafter.decoder.header.typed
        found = levels.whole_numbers(counts) if is_text else {}
        found = found or (levels.measurements(counts) if is_text and column == drafter.roles.target else {})
        found = found or ({} if column in drafter.categorical else levels.one_spelling(counts, column, files.name))
        if column == drafter.roles.target:
            levels.report_lone_label(counts, found, census.label_places)
        return found

    return _recoded(files.name, drafts, census, drafter.roles, spellings)


def _here(files: Files, request: Request, count: Callable[[_Drafted], list[Draft]]) -> tuple[_Drafter, Store[Draft]]:
    with files.open(request.wanted) as opened:
        drafter, pieces = _Drafter.of(files, request, *opened)
        return drafter, OnDisk(draft for drafted in stream_map(drafter.draft, pieces) for draft in count(drafted))


def _on_cluster(
    files: Files, request: Request, part_bytes: int, count: Callable[[_Drafted], object]
) -> tuple[_Drafter, Store[Draft]]:
    from fastclf.batch import cluster

    files = files.for_workers()

    def plan() -> tuple[_Drafter, list[Part]]:
        with files.open(request.wanted) as (header, pieces):
            return _Drafter.of(files, request, header, pieces)[0], files.parts(header, part_bytes)

    drafter, parts = cluster.run(plan)

    def read(part: Part) -> list[_Drafted]:
        drafted = list(stream_map(drafter.draft, files.pieces(part, drafter.decoder.header)))
        return [each._replace(share=1 / len(parts) / len(drafted)) for each in drafted]

    store = cluster.OnCluster[_Drafted](cluster.tasks(read, zip(parts)))
    for drafted in store.each(lambda drafted: drafted._replace(drafts=[])) if parts else ():
        count(drafted)
    return drafter, store.expanded(lambda drafted: drafted.drafts) if parts else OnDisk([])


def read_dask_frame(frame: Any, request: Request) -> StoredRows:
    """Its values are taken as they are, as those of any data frame."""
    from fastclf.batch import cluster

    name, census, frame = "the Dask data frame", Census(), frame.rename(columns=str)
    roles = request.roles(Header(name, list(frame.columns)), ())
    used = [*roles.features, *roles.others]

    def read(i: int, rows: Any) -> list[tuple[list[Draft], Census]]:
        own, places = Frame.of(rows[used]), Places(f"partition {i}", "row", np.arange(len(rows)))
        columns = {name: own.values(j) for j, name in enumerate(used)}
        parts = blocks(len(rows), max(1, chunks.CHUNK_CELLS // len(used)))
        return [Draft.of({name: columns[name][part] for name in used}, places[part], roles) for part in parts]

    store = cluster.OnCluster[tuple[list[Draft], Census]](cluster.tasks(read, enumerate(frame.to_delayed())))
    for own in store.each(lambda pair: pair[1]):
        census.add(own, roles.target)
        _refuse_too_large(request.holder, census.n_bytes)
    return _recoded(name, store.expanded(lambda pair: pair[0]), census, roles, lambda counts, column: {})


def _refuse_too_large(holder: str | None, n_bytes: float) -> None:
    if holder and COPIES * n_bytes > memory_bytes():
        raise FitError(
            f"{holder} needs the rows in memory: about {COPIES * n_bytes / 1e9:.2g} GB, where there is "
            f"{memory_bytes() / 1e9:.2g} GB. Pass --sample ROWS. "
            "Logistic regression, LDA, QDA and naive Bayes fit a table of any size."
        )


def _report_strays(name: str, ledger: Ledger) -> None:
    nameless = [int(column) for column in ledger.strays if is_nameless(column)]
    late = [column for column in ledger.strays if not is_nameless(column)]
    for columns, reason in ((nameless, "have no name"), (late, "the first rows lack")):
        if columns:
            warnings.warn(f"{name}: left out column(s) {listing(columns)}, which {reason}.", DataWarning, stacklevel=3)


def _recoded(
    name: str,
    drafts: Store[Draft],
    census: Census,
    roles: Roles,
    spell: Callable[[Counter[Level], str], Mapping[Level, Level]],
) -> StoredRows:
    if not census.sizes:
        raise DataError("there is no row to learn from, or every weight is zero.", place=name)
    columns, spellings = [], {}
    for feature in roles.features:
        kind, counts = census.kinds[feature][0], census.levels[feature]
        spellings[feature] = own = spell(counts, feature) if counts and kind is Kind.CATEGORY else {}
        columns.append(Column(feature, kind, in_order({own.get(level, level) for level in counts})))
    classes, indices = NO_CLASSES, dict[Level, int]()
    if census.labels:
        own = spell(census.labels, str(roles.target))
        with placing(name):
            classes, ranks = encode_labels(_vector(own.get(label, label) for label in census.labels), str(roles.target))
        indices = dict(zip(census.labels, ranks.tolist(), strict=True))
    schema, starts = Schema(tuple(columns), named=True), accumulate(census.sizes.values(), initial=0)
    recoding = Recoding(schema, spellings, indices, dict(zip(census.sizes, starts, strict=False)))
    source = Stored(drafts.expanded(partial(Draft.recoded, recoding=recoding)), name)
    forced = [c.name for j, c in enumerate(columns) if j in roles.options["categorical_features"] or _has_numbers(c)]
    return StoredRows(schema, classes, source, sum(census.sizes.values()), roles.target, forced)


def _vector(labels: Iterable[Level]) -> Array:
    values = list(labels)
    return np.array(values, object if any(isinstance(value, str) for value in values) else None)


def _has_numbers(column: Column) -> bool:
    return bool(column.levels) and not isinstance(column.levels[0], str | bool)
