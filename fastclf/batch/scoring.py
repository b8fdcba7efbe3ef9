"""Score a file of any size, a chunk at a time."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from fastclf.arrays import Floats
from fastclf.batch.training import labelled, report_unlabelled
from fastclf.data.schema import warn_of_unseen
from fastclf.data.table import Table
from fastclf.errors import ParameterError, quote
from fastclf.io.delimited import Chunk
from fastclf.io.tables import TableFile
from fastclf.metrics.scorecard import Scorecard
from fastclf.models.base import Fitted

Progress = Callable[[str, float | None], None]
"""Told the rows scored so far, and their share of the file where that is known."""

STEP_SECONDS = 0.25
"""A slow model scores a chunk in steps of about this long, so that progress shows."""


class Scorer:
    """Scores the chunks of one file with one model, and keeps count."""

    def __init__(self, fitted: Fitted, file: TableFile, progress: Progress) -> None:
        self.fitted, self.file, self.progress = fitted, file, progress
        self.unseen: Counter[str] = Counter()
        self._rows_done, self._share_done, self._step = 0, 0.0, 2048
        with file.placing_errors():
            positions = fitted.schema.locate(file.names, len(file.names))
        self._model_names = {file.names[position]: name for name, position in positions.items()}
        kinds = {column.name: column.kind for column in fitted.schema.columns}
        self._kinds = {own: kinds[name] for own, name in self._model_names.items()}

    def encode(self, chunk: Chunk) -> Table:
        with self.file.placing_errors(chunk):
            frame = self.file.cells.typed(chunk.frame, self._kinds)
            return self.fitted.encode(frame.rename(self._model_names), self.unseen)

    def outputs(self, chunk: Chunk) -> Floats:
        """Each row's probabilities or, from a regression, its mean."""
        model = self.fitted.model
        score = model.probabilities if len(self.fitted.classes) else model.expectations
        table, parts, done = self.encode(chunk), [], 0
        first_share, last_share = self._share_done, self.file.share_read()
        while done < len(table):
            started = time.perf_counter()
            parts.append(score(table[done : done + self._step]))
            done, self._rows_done = done + len(parts[-1]), self._rows_done + len(parts[-1])
            if time.perf_counter() - started < STEP_SECONDS and len(parts[-1]) == self._step:
                self._step *= 2
            if last_share is not None:
                self._share_done = first_share + (last_share - first_share) * done / len(table)
            self.progress(f"{self._rows_done:,} rows", None if last_share is None else self._share_done)
        return np.concatenate(parts)


def predictions(fitted: Fitted, file: TableFile, keep: Sequence[str], progress: Progress) -> Iterator[pl.DataFrame]:
    """The kept columns, `prediction`, and a `p_<class>` for each class, in the order of the input."""
    scorer = Scorer(fitted, file, progress)
    kept = list(dict.fromkeys(file.column(name, "to keep") for name in keep))
    classes = pl.Series("prediction", fitted.classes.tolist(), strict=False)
    names = [f"p_{label}" for label in classes.cast(pl.String)]
    for name in {classes.name, *names}.intersection(kept):
        raise ParameterError(f"Cannot keep {quote(name)}: the predictions have a column of that name. Rename it.")
    for chunk in file.chunks():
        outputs = scorer.outputs(chunk)
        if names:
            columns = [classes.gather(fitted.decision.decide(outputs)), *map(pl.Series, names, outputs.T)]
        else:
            columns = [pl.Series(classes.name, outputs)]
        yield pl.DataFrame([*map(chunk.frame.get_column, kept), *columns])
    warn_of_unseen(scorer.unseen)


def scorecard(fitted: Fitted, file: TableFile, target: str, positive: Any, progress: Progress) -> Scorecard:
    """Score the rows that have a label."""
    target, card = file.column(target, "with the true labels"), fitted.scorecard(positive)
    scorer, n_read, n_labelled = Scorer(fitted, file, progress), 0, 0
    for chunk in file.chunks():
        rows, truth = labelled(chunk, target)
        n_read, n_labelled = n_read + chunk.frame.height, n_labelled + len(truth)
        if len(truth):
            with file.placing_errors(rows):
                card.add(truth, scorer.outputs(rows))
    report_unlabelled(file, target, n_read, n_labelled)
    warn_of_unseen(scorer.unseen)
    return card


def row_at(fitted: Fitted, file: TableFile, number: int) -> Table:
    """One row, counted from 1, and encoded."""
    scorer, n_read = Scorer(fitted, file, lambda *_: None), 0
    for chunk in file.chunks():
        if (row := number - 1 - n_read) < chunk.frame.height:
            return scorer.encode(chunk)[row : row + 1]
        n_read += chunk.frame.height
    raise ParameterError(f"There is no row {number:,}: {file.name} has {n_read:,}.")
