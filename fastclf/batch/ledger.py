"""Keep count of what became of a table's rows, and say so at the end."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import polars as pl

from fastclf.batch.decoding import Notes
from fastclf.data.schema import warn_of_unseen
from fastclf.errors import DataError, DataWarning, quote
from fastclf.io.cells import DATES, NUMBERS
from fastclf.io.output import Format, Writer, writing
from fastclf.io.tables import Files

Progress = Callable[[str, float | None], None]
"""Told what has been done, and its share of the whole where that is known."""

_REJECT_COLUMNS = {"file": pl.String, "line": pl.Int64, "column": pl.String, "problem": pl.String, "text": pl.String}


class Ledger:
    """Takes the notes of each chunk, in order."""

    def __init__(self, rejects: Writer | None, progress: Progress | None) -> None:
        self._rejects, self._progress, self._lock = rejects, progress, Lock()
        self.n_rows = self.n_unlabelled = self.n_blank = self._n_done = 0
        self.share_done = 0.0
        self.unseen, self.strays = Counter[str](), dict[str, None]()
        self._ways: dict[str, tuple[str, str]] = {}
        self.is_closed = False

    def add(self, notes: Notes) -> None:
        self.n_rows, self.n_unlabelled = self.n_rows + notes.n_rows, self.n_unlabelled + notes.n_unlabelled
        self.n_blank += notes.n_blank
        self.unseen.update(notes.unseen)
        self.strays |= dict.fromkeys(notes.strays)
        for convention, way in zip((NUMBERS, DATES), notes.ways, strict=True):
            if way and (first := self._ways.setdefault(convention.flag, (way, notes.place)))[0] != way:
                problem = (
                    f'{convention.kind}s are written the "{way}" way below here, but "{first[0]}" below {first[1]}.'
                )
                raise DataError(f"{problem} Pass {convention.options}.", place=notes.place)
        if self._rejects and (notes.faults or not self._rejects.n_parts):
            rows = [(file, *rest) for file, _, *rest in notes.faults]
            self._rejects.write(self._rejects.format.render(pl.DataFrame(rows, _REJECT_COLUMNS, orient="row")))

    def advance(self, n_rows: int, share: float | None) -> None:
        """Show progress. Any thread may call it, and one that works on after a failure is stopped here."""
        if self.is_closed:
            raise InterruptedError
        with self._lock:
            self._n_done, self.share_done = self._n_done + n_rows, self.share_done + (share or 0)
            if self._progress:
                self._progress(f"{self._n_done:,} rows", None if share is None else self.share_done)


@contextmanager
def keeping_ledger(files: Files, target: str | None, progress: Progress | None) -> Iterator[Ledger]:
    """Around one reading of a table."""
    name = files.name
    with ExitStack() as stack:
        rejects = stack.enter_context(writing(files.rejects, Format.of(files.rejects))) if files.rejects else None
        ledger = Ledger(rejects, progress)
        stack.callback(setattr, ledger, "is_closed", True)
        yield ledger
        n_rejected = rejects.n_rows if rejects else 0
        if not (ledger.n_rows or ledger.n_unlabelled or n_rejected):
            raise DataError("the file is empty: it has column names, but no rows.", place=name)
    if n_rejected:
        warnings.warn(f"{name}: set {n_rejected:,} row(s) aside in {files.rejects}.", DataWarning, stacklevel=3)
    if not ledger.n_rows:
        raise DataError("has no label in any row." if ledger.n_unlabelled else "no row is left.", target, place=name)
    if ledger.n_unlabelled:
        message = f"{name}: left out {ledger.n_unlabelled:,} row(s) with no value in {quote(target)}."
        warnings.warn(message, DataWarning, stacklevel=3)
    if ledger.n_blank and target is None:  # or results that are joined by position would slip unnoticed
        warnings.warn(f"{name}: skipped {ledger.n_blank:,} blank row(s) between others.", DataWarning, stacklevel=3)
    warn_of_unseen(ledger.unseen)
