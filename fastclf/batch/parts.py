"""Predict on a cluster. Each worker reads a part of the input, and writes a part of the output.

Beside each finished part is a receipt, which says from what it was made. A rerun skips the parts whose
receipts still hold, and removes all others, so a folder never mixes two runs.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from fastclf.batch import cluster
from fastclf.batch.decoding import Notes
from fastclf.batch.ledger import Progress, keeping_ledger
from fastclf.batch.scoring import Scorer, scorer_for
from fastclf.errors import ParameterError
from fastclf.io.atomic import replacing
from fastclf.io.cells import Ways
from fastclf.io.chunks import Chunk, Fault, Piece, Places, parsed
from fastclf.io.model_file import digest
from fastclf.io.output import Format, warn_of_guarded, writing
from fastclf.io.tables import Files, Part
from fastclf.kernels.threads import stream_map
from fastclf.models.base import Fitted

RECEIPTS, SUCCESS = "_receipts", "_SUCCESS"


class Receipt(NamedTuple):
    notes: list[Notes]
    n_guarded: int
    is_earlier: bool


@dataclass(frozen=True)
class Output:
    """One part of the output."""

    path: Path
    stamp: str
    """A hash of all that decides its content."""

    @property
    def _receipt(self) -> Path:
        return self.path.parent / RECEIPTS / f"{self.path.name}.json"

    def receipt(self) -> Receipt | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(self._receipt.read_bytes())
            if (saved["stamp"], saved["size"]) == (self.stamp, self.path.stat().st_size):
                notes = [Notes(**each) for each in saved["notes"]]
                for each in notes:
                    each.ways, each.unseen = Ways(*each.ways), Counter(each.unseen)
                    each.faults = [Fault(*fault) for fault in each.faults]
                return Receipt(notes, saved["n_guarded"], is_earlier=True)
        return None

    def sign(self, notes: list[Notes], n_guarded: int) -> Receipt:
        saved = {"stamp": self.stamp, "size": self.path.stat().st_size, "notes": list(map(vars, notes))}
        with replacing(self._receipt) as stream:
            stream.write(json.dumps(saved | {"n_guarded": n_guarded}).encode())
        return Receipt(notes, n_guarded, is_earlier=False)


def _plan(
    fitted: Fitted, files: Files, keep: Sequence[str], folder: Path, format: Format, part_bytes: int
) -> tuple[Scorer, list[tuple[Part, Output]]]:
    """Cut the input into parts, and leave in the folder only what is finished for them."""
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not (folder / RECEIPTS).is_dir()):
        raise ParameterError(f"With --scheduler the output is a folder of parts, and {folder} holds something else.")
    with scorer_for(fitted, files, keep) as (scorer, _):
        decoder = scorer.decoder
    job = [digest(fitted), asdict(files.dialect), decoder.ways, decoder.sets_aside, scorer.kept, asdict(format)]
    work = []
    for i, part in enumerate(files.parts(decoder.header, part_bytes)):
        status = Path(part.path).stat()
        stamp = hashlib.sha256(json.dumps([job, part, status.st_size, status.st_mtime_ns]).encode()).hexdigest()
        work.append((part, Output(folder / f"part-{i:05}.{format.name}{format.compression}", stamp)))
    (folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
    finished = {output.path.name for _, output in work if output.receipt()}
    for path in [folder / SUCCESS, *folder.glob("part-*"), *folder.glob(f"{RECEIPTS}/part-*")]:
        if path.name.removesuffix(".json") not in finished:
            path.unlink(missing_ok=True)
    return scorer, work


def _score(files: Files, scorer: Scorer, format: Format, fitted: Fitted, part: Part, output: Output) -> Receipt:
    if receipt := output.receipt():
        return receipt
    header, all_notes = scorer.decoder.header, []
    render = partial(scorer.rendered, fitted, format, lambda *_: None)
    with writing(str(output.path), format) as writer:
        for rows, notes in stream_map(render, files.pieces(part, header)):
            writer.write(rows)
            all_notes.append(notes)
        if not all_notes:
            nothing = (
                pl.DataFrame(schema=dict.fromkeys(header.names, pl.String)),
                Places(part.path, "", np.empty(0, int)),
            )
            writer.write(render(Piece(parsed(Chunk(*nothing)), None))[0])
    return output.sign(all_notes, writer.n_guarded)


def _finish(folder: Path) -> None:
    for left_by_a_kill in folder.rglob(".part-*.partial"):
        left_by_a_kill.unlink(missing_ok=True)
    (folder / SUCCESS).touch()


def write_parts(
    fitted: Fitted, files: Files, keep: Sequence[str], path: str, format: Format, part_bytes: int, progress: Progress
) -> tuple[int, int, int]:
    """Gives the number of rows, of parts, and of the parts that an earlier run had finished."""
    model, folder, remote = cluster.shared(fitted), Path(path).absolute(), files.for_workers()
    scorer, work = cluster.run(_plan, model, remote, keep, folder, format, part_bytes)
    n_guarded = n_earlier = 0
    with keeping_ledger(files, None, progress) as ledger:
        scoring = cluster.tasks(partial(_score, remote, scorer, format), ([model, *each] for each in work))
        for receipt in cluster.in_order(scoring):
            for notes in receipt.notes:
                ledger.add(notes)
            ledger.advance(sum(notes.n_rows for notes in receipt.notes), 1 / len(work))
            n_guarded, n_earlier = n_guarded + receipt.n_guarded, n_earlier + receipt.is_earlier
    cluster.run(_finish, folder)
    warn_of_guarded(n_guarded)
    return ledger.n_rows, len(work), n_earlier
