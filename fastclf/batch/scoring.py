"""Score a table of any size, a chunk at a time. Reading, scoring and writing overlap."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fastclf.arrays import Floats
from fastclf.batch.decoding import Decoded, Decoder, Notes
from fastclf.batch.ledger import Ledger, Progress, keeping_ledger
from fastclf.data.frames import Frame
from fastclf.data.table import Table
from fastclf.data.values import Kind
from fastclf.errors import ParameterError, quote
from fastclf.io.cells import GAPS
from fastclf.io.chunks import Piece, placing
from fastclf.io.output import Format, Rendered, warn_of_guarded, writing
from fastclf.io.tables import Files
from fastclf.kernels.threads import stream_map
from fastclf.metrics.scorecard import Scorecard
from fastclf.models.base import Fitted

Advance = Callable[[int, float | None], None]
"""As `Ledger.advance`."""

STEP_SECONDS = 0.25
"""A slow model scores a chunk in steps of about this long, so that progress shows and Ctrl-C acts."""


@dataclass
class Scorer:
    """Scores the pieces of one table, on any thread or worker. It does not hold the model, which may be large."""

    decoder: Decoder
    model_names: Mapping[str, str]
    """What the model calls each of the table's columns that it reads."""
    kept: Sequence[str]
    _step: int = 2048

    def encode(self, fitted: Fitted, piece: Piece) -> tuple[Decoded, Table]:
        chunk, typed, notes = decoded = self.decoder.decode(piece)
        with placing(chunk.places.file, chunk.places):
            rows = Frame.of_columns({name: typed[own] for own, name in self.model_names.items()})
            return decoded, fitted.encode(rows, notes.unseen)

    def outputs(self, fitted: Fitted, piece: Piece, advance: Advance) -> tuple[Decoded, Floats]:
        """Each row's probabilities or, from a regression, its mean."""
        decoded, table = self.encode(fitted, piece)
        score = fitted.model.probabilities if len(fitted.classes) else fitted.model.expectations
        parts, done = list[Floats](), 0
        while done < len(table) or not parts:
            started, step = time.perf_counter(), self._step
            parts.append(score(table[done : done + step]))
            done += len(parts[-1])
            if time.perf_counter() - started < STEP_SECONDS and len(parts[-1]) == step:
                self._step = 2 * step
            advance(len(parts[-1]), piece.share and piece.share * len(parts[-1]) / max(1, len(table)))
        return decoded, parts[0] if len(parts) == 1 else np.concatenate(parts)

    def rendered(self, fitted: Fitted, format: Format, advance: Advance, piece: Piece) -> tuple[Rendered, Notes]:
        """The kept columns, `prediction`, and a `p_<class>` for each class."""
        (chunk, _, notes), outputs = self.outputs(fitted, piece, advance)
        classes, (_, *names) = _labels(fitted), _result_names(fitted)
        if names:
            columns = [
                classes.gather(pl.Series(fitted.decision.decide(outputs).astype(np.uint32))),
                *map(pl.Series, names, outputs.T),
            ]
        else:
            columns = [pl.Series(classes.name, outputs)]
        return format.render(pl.DataFrame([*map(chunk.frame.get_column, self.kept), *columns])), notes


def _labels(fitted: Fitted) -> pl.Series:
    classes = pl.Series("prediction", fitted.classes.tolist(), strict=False)
    return classes.cast(pl.Enum(classes)) if classes.dtype == pl.String else classes


def _result_names(fitted: Fitted) -> list[str]:
    return ["prediction", *(f"p_{label}" for label in _labels(fitted).cast(pl.String))]


@contextmanager
def scorer_for(
    fitted: Fitted, files: Files, keep: Sequence[str] = (), target: str | None = None
) -> Iterator[tuple[Scorer, Iterator[Piece]]]:
    """Open a table for a model. Given a `target`, rows without one are left out."""
    schema = fitted.schema
    with files.open([*schema.positions, *filter(None, [target])], len(fitted.classes)) as (header, pieces):
        with placing(header.name):
            positions = schema.locate(header.names, len(header.names))
        model_names = {header.names[position]: name for name, position in positions.items()}
        kinds = {own: schema.columns[schema.positions[name]].kind for own, name in model_names.items()}
        if target := target and header.column(target, "with the true labels"):
            kinds.setdefault(target, Kind.CATEGORY)
        kept = header.columns(keep, "to keep")
        for name in set(_result_names(fitted)).intersection(kept):
            raise ParameterError(f"Cannot keep {quote(name)}: the predictions have a column of that name. Rename it.")
        levels = {own: schema.columns[schema.positions[name]].levels for own, name in model_names.items()}
        levels |= {target: tuple(fitted.classes.tolist())} if target else {}
        gaps = {own: GAPS.difference(known) for own, known in levels.items() if known}
        decoder, pieces = Decoder.settle(files, header, pieces, kinds, target, gaps, verbatim=kept)
        yield Scorer(decoder, model_names, kept), pieces


def write_predictions(
    fitted: Fitted, files: Files, keep: Sequence[str], path: str, format: Format, progress: Progress | None
) -> int:
    """In the order of the input. Gives the number of rows."""
    with (
        scorer_for(fitted, files, keep) as (scorer, pieces),
        writing(path, format) as writer,
        keeping_ledger(files, None, progress) as ledger,
    ):
        for rows, notes in stream_map(partial(scorer.rendered, fitted, format, ledger.advance), pieces):
            ledger.add(notes)
            if rows.n_rows:
                writer.write(rows)
    warn_of_guarded(writer.n_guarded)
    return writer.n_rows


def scorecard(fitted: Fitted, files: Files, target: str, positive: Any, progress: Progress | None) -> Scorecard:
    """Score the rows that have a label."""
    card = fitted.scorecard(positive)
    with (
        scorer_for(fitted, files, target=target) as (scorer, pieces),
        keeping_ledger(files, target, progress) as ledger,
    ):
        for (chunk, typed, notes), outputs in stream_map(
            partial(scorer.outputs, fitted, advance=ledger.advance), pieces
        ):
            ledger.add(notes)
            if len(outputs):
                with placing(chunk.places.file, chunk.places):
                    card.add(typed[str(scorer.decoder.target)], outputs)
    return card


def _tables(fitted: Fitted, scorer: Scorer, pieces: Iterator[Piece], ledger: Ledger) -> Iterator[Table]:
    for decoded, table in stream_map(partial(scorer.encode, fitted), pieces):
        ledger.add(decoded.notes)
        yield table


def encoded(fitted: Fitted, files: Files) -> Table:
    """All the rows, in memory."""
    with scorer_for(fitted, files) as opened, keeping_ledger(files, None, None) as ledger:
        tables = list(_tables(fitted, *opened, ledger))
    return Table.joined(tables)


def row_at(fitted: Fitted, files: Files, number: int) -> Table:
    """One row, counted from 1, and encoded."""
    with scorer_for(fitted, files) as opened, keeping_ledger(files, None, None) as ledger:
        for table in _tables(fitted, *opened, ledger):
            ledger.unseen.clear()
            if (row := number - 1 - ledger.n_rows + len(table)) < len(table):
                return table[row : row + 1]
    raise ParameterError(f"There is no row {number:,}: the table has {ledger.n_rows:,}.")
